// Finding what the export says of a page. matching/exports/public_data.py and unread.py write it.
const PATIENCE_MS = 5000;
const LONGEST_HISTORY = 50;
const OWN_HISTORY = "admatch.history";

const utf8 = (text) => new TextEncoder().encode(text);

function crc32(bytes) {
  let crc = -1;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc >>> 0;
}

// The export's files, each fetched once. No request tells a server more of the page than its origin.
async function openExport(from, cache, signal) {
  const fetched = new Map();
  function read(name, cache) {
    const url = new URL(name, from);
    const answer = (response) => (response.ok ? response.json() : Promise.reject(Error(`${url}: ${response.status}`)));
    if (!fetched.has(name)) fetched.set(name, fetch(url, { cache, signal, referrerPolicy: "origin" }).then(answer));
    return fetched.get(name);
  }
  const index = await read("index.json", cache);
  function fileOf(versions, letter, key) {
    const number = crc32(utf8(key)) % versions.length;
    return read(`data/admatch-${versions[number]}-${letter}${number}.json`, "default");
  }
  function keyOf(url) {
    // A browser spells a host in Punycode, and the run as the user did.
    const site = splitUrl(url)[0];
    const named = index.sites.find((name) => new URL(`https://${name}`).host === site);
    return named ? named + pageKey(url, [], index.kept) : pageKey(url, index.sites, index.kept);
  }
  return {
    index,
    keyOf,
    partWith: (key) => fileOf(index.files, "", key),
    unreadWith: (spelling) => fileOf(index.unread, "u", spelling),
  };
}

// `named` is the key under which the export names the page. No other address is ever sent anywhere.
async function entryOf(files, key) {
  const { pages, ads } = await files.partWith(key);
  if (pages[key]) return { named: key, entry: pages[key], catalogue: ads };
  const article = sameArticle(key);
  if (article) {
    const { pages, ads } = await files.partWith(article);
    if (pages[article]?.variants) return { named: article, entry: pages[article], catalogue: ads };
  }
  return files.index.unread ? unreadEntry(files, key, article) : {};
}

// A page that the run never saw gets the ads that accept `unread`. One that it saw, and does not name, gets none.
async function unreadEntry(files, key, article) {
  let file;
  for (const address of article ? [key, article] : [key]) {
    const spelling = address.toLowerCase().replace(/\.(?:s?html?|php|aspx?)(\?|$)/, "$1");
    file = await files.unreadWith(spelling);
    const mark = crc32(utf8(spelling)) % 2 ** file.bits;
    let sum = 0;
    if (file.steps.some((step) => (sum += step) === mark)) return {};
  }
  const spellings = [key, key.replace(patterns.ampMark, "$1$2")].map((text) => utf8(text.toLowerCase()));
  const covers = (hashed) => hashed.some((pieces) => spellings.some((bytes) => fits(pieces, bytes, file.piece_bits)));
  if (covers(file.closed) || new RegExp(file.never, "i").test(key.slice(key.indexOf("/")))) return {};

  const allowed = (id) => !covers(file.banned[id] ?? []);
  const tiers = file.tiers.map((tier) => tier.filter((id) => allowed(id) && (!file.targets[id] || covers(file.targets[id]))));
  const [sponsors, , house] = tiers;
  const first = tiers.find((tier) => tier.length) ?? [];
  const shares = Object.fromEntries(first.map((id) => [id, 1 / first.length]));
  const segments = Object.entries(file.segments).map(([segment, ids]) => [segment, ids.filter(allowed)]);
  const entry = { ads: tiers.flat(), shares, booked: sponsors, house, segments: Object.fromEntries(segments) };
  return { entry, catalogue: file.ads };
}

// A pattern is the [length, hash] of each piece between its stars. It covers what lies below it, unless it ends in `/`.
function fits(pieces, bytes, bits) {
  let at = 0;
  return pieces.every(([length, hash], place) => {
    for (const last = place ? bytes.length - length : 0; at <= last; at++) {
      const end = at + length;
      const endsWell = end === bytes.length || ("/?&".includes(String.fromCharCode(bytes[end])) && bytes[end - 1] !== 47);
      if ((place < pieces.length - 1 || endsWell) && crc32(bytes.subarray(at, end)) % 2 ** bits === hash) {
        at = end;
        return true;
      }
    }
    return false;
  });
}

// The twin of VisitorModel.segment in matching/segments/visitors.py. Null unless an earlier page says something.
async function segmentOf(files, key, history) {
  const { visitors } = files.index;
  const keys = [...new Set([key, ...history.map(files.keyOf).reverse()])].slice(0, LONGEST_HISTORY);
  if (!visitors || keys.length < 2) return null;
  const evidence = await Promise.all(keys.map(async (seen) => (await files.partWith(seen)).pages[seen]?.evidence));
  if (!evidence.slice(1).some(Boolean)) return null;
  const rows = evidence.filter(Boolean).slice(0, visitors.fading.length);
  const beliefs = visitors.log_prior.map((prior, place) =>
    rows.reduce((sum, row, age) => sum + visitors.fading[age] * row[place], prior),
  );
  return visitors.segments[beliefs.indexOf(Math.max(...beliefs))];
}

// The history of a site that asks for one. It holds only pages that tell of a segment, so no sensitive one.
function ownHistory(remember, found) {
  try {
    if (remember === false) localStorage.removeItem(OWN_HISTORY);
    if (!remember) return [];
    const earlier = JSON.parse(localStorage.getItem(OWN_HISTORY) ?? "[]").filter((key) => typeof key === "string");
    if (found.entry?.evidence) {
      const keys = [...earlier.filter((key) => key !== found.named), found.named];
      localStorage.setItem(OWN_HISTORY, JSON.stringify(keys.slice(-found.index.visitors.fading.length)));
    }
    return earlier;
  } catch {
    return []; // storage is switched off, full or spoilt
  }
}

// Never fails: without its files, a page has no ads.
async function lookUp({ url = location.href, segment, history, remember, from = script?.src }) {
  const signal = AbortSignal.timeout?.(PATIENCE_MS);
  remember ??= { true: true, false: false }[script?.dataset?.remember];
  if (remember === false) ownHistory(false);
  async function attempt(cache) {
    const files = await openExport(from, cache, signal);
    const key = files.keyOf(String(url));
    const found = { index: files.index, key, from, ...(await entryOf(files, key)) };
    const seen = [...ownHistory(remember, found), ...[history ?? []].flat().map(String)];
    // Where only an earlier page's file is missing, the page still gets its own ads.
    const placed = () => segmentOf(files, key, seen).catch((error) => (cache === "reload" || signal?.aborted ? null : Promise.reject(error)));
    return { ...found, segment: segment ?? (await placed()) };
  }
  return attempt("default")
    .catch(() => attempt("reload")) // a cached index may name files that later exports have removed
    .catch((error) => (console.warn("admatch:", error), {}));
}
