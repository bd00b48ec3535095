// admatch: finds the current page's ads among the files beside this script.
//   const { ads, pick, gam, ortb2 } = await admatch.page();
(() => {
  "use strict";
  const home = globalThis.document?.currentScript?.src;

  // The page key. Each function here has a twin in matching/urls.py, which also supplies the patterns.
  const patterns = Object.fromEntries(
    Object.entries(PATTERNS_OF_THE_PIPELINE).map(([name, [source, flags]]) => [name, new RegExp(source, flags)]),
  );
  const more = "(?:%[89ab][0-9a-f])";
  const oneCharacter = new RegExp(
    `%[cd][0-9a-f]${more}|%e[0-9a-f]${more}{2}|%f[0-7]${more}{3}|%[0-9a-f]{2}|[^]`,
    "giu",
  );
  const trimmed = (text) => text.replace(new RegExp(patterns.outerSpace, "gu"), "");
  const cut = (text, mark) => {
    const at = text.indexOf(mark);
    return at < 0 ? [text, ""] : [text.slice(0, at), text.slice(at + 1)];
  };

  function siteOf(host) {
    return trimmed(host).toLowerCase().replace(/(:\d*|\.)+$/, "").replace(/^(www\.)+/, "");
  }

  function splitUrl(url) {
    url = trimmed(url);
    const origin = patterns.schemeAndHost.exec(url) ?? patterns.bareHost.exec(url);
    return origin ? [siteOf(origin[1]), url.slice(origin[0].length)] : [null, url];
  }

  function respelt(text, unsafe) {
    const plain = text.replace(oneCharacter, (spelt) => {
      try {
        const character = spelt.length > 2 ? decodeURIComponent(spelt) : spelt;
        return unsafe.test(character) ? encodeURIComponent(character) : character;
      } catch {
        return spelt.toUpperCase(); // bytes that are not UTF-8
      }
    });
    return plain.replace(/%..|[^%]+/g, (run) => run.normalize("NFC"));
  }

  function plainPath(path) {
    const segments = [];
    for (const spelt of path.split("/")) {
      const segment = respelt(spelt, patterns.unsafeInPath).replace(patterns.sessionInPath, "");
      if (segment === "..") segments.pop();
      else if (segment !== "" && segment !== ".") segments.push(segment);
    }
    while (patterns.sameAsParent.test("/" + segments.slice(-2).join("/"))) segments.pop();
    return "/" + segments.join("/");
  }

  function contentQuery(query, selecting) {
    const kept = new Set();
    for (const spelt of query.replaceAll("+", " ").split("&")) {
      const [escaped, value] = cut(spelt, "=").map((part) => respelt(part, patterns.unsafeInQuery));
      const name = escaped.replace(patterns.escapedAmpersand, "");
      const parameter = value ? `${name}=${value}` : name;
      const selects = selecting.includes(name) || !patterns.ignored.test(parameter);
      if (name && selects && !patterns.email.test(parameter)) kept.add(parameter);
    }
    // Python sorts by code point, and JavaScript by UTF-16 unit.
    const order = (text) => Array.from(text, (character) => character.codePointAt(0).toString(16).padStart(6)).join("");
    return [...kept].sort((a, b) => (order(a) < order(b) ? -1 : 1)).join("&");
  }

  function pageKey(url, sites = [], kept = {}) {
    const [site, target] = splitUrl(url);
    const [beforeFragment, fragment] = cut(target, "#");
    const [speltPath, speltQuery] = cut(beforeFragment, "?");
    const path = plainPath(speltPath);
    const selecting = kept[path] ?? [];
    const query = contentQuery(speltQuery, selecting);
    const route = selecting.includes("#") && /^[/!]/.test(fragment) ? pageKey("/" + fragment.replace(/^!/, "")) : "/";
    return (sites.length > 1 ? site || sites[0] : "") + path + (query && `?${query}`) + (route === "/" ? "" : `#${route}`);
  }

  function sameArticle(key) {
    const [spelt, query] = cut(key.replace(patterns.ampMark, "$1$2"), "?");
    const path = spelt.replace(patterns.laterPage, "");
    return path !== key && patterns.article.test(path) && !patterns.selectsContent.test(query) ? path : null;
  }

  function crc32(text) {
    let crc = -1;
    for (const byte of new TextEncoder().encode(text)) {
      crc ^= byte;
      for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc >>> 0;
  }

  function sitesDay(now, index) {
    if (!index.timezone) return new Date(+now + index.utc_offset_minutes * 60000).toISOString().slice(0, 10);
    const format = new Intl.DateTimeFormat("en", { timeZone: index.timezone, year: "numeric", month: "2-digit", day: "2-digit" });
    const { year, month, day } = Object.fromEntries(format.formatToParts(now).map((part) => [part.type, part.value]));
    return `${year}-${month}-${day}`;
  }

  async function read(name, from, cache) {
    const response = await fetch(new URL(name, from), { cache });
    if (!response.ok) throw new Error(`${response.url}: ${response.status}`);
    return response.json();
  }

  async function lookUp(url, from, cache) {
    const index = await read("index.json", from, cache);
    // A browser spells a host in Punycode, and the run as the user did.
    const site = splitUrl(url)[0];
    const named = index.sites.find((name) => new URL(`https://${name}`).host === site);
    const key = named ? named + pageKey(url, [], index.kept) : pageKey(url, index.sites, index.kept);
    const partWith = (page) => read(`${index.prefix}${crc32(page) % index.files}.json`, from, "default");
    const part = await partWith(key);
    const article = part.pages[key] ? null : sameArticle(key);
    if (article) {
      const { pages, ads } = await partWith(article);
      if (pages[article]?.variants) return { index, key, entry: pages[article], catalogue: ads };
    }
    return { index, key, entry: part.pages[key] ?? {}, catalogue: part.ads };
  }

  // Never fails: without its files, a page has no ads.
  async function page({ url = location.href, segment, now = new Date(), from = home } = {}) {
    const { index, key = null, entry = {}, catalogue } = await lookUp(url, from, "default")
      .catch(() => lookUp(url, from, "reload")) // a cached index may name files that a later export has removed
      .catch((error) => (console.warn("admatch:", error), {}));
    const day = index && sitesDay(now, index);
    const running = (ids = []) => ids.map((id) => catalogue[id]).filter((ad) => !(ad.end < day || ad.start > day));
    const forSegment = running(entry.segments?.[segment]);
    const ads = forSegment.length ? forSegment : running(entry.ads);
    const gam = { ...entry.gam };
    for (const ad of ads) for (const [name, value] of Object.entries(ad.gam)) (gam[name] ??= []).push(value);

    // One ad for this view, by the delivery plan. A view that the plan leaves open goes to an ad with no cap.
    function pick(draw = Math.random()) {
      const planned = Object.entries(entry.shares ?? {}).find(([, share]) => (draw -= share) < 0);
      return running(planned?.slice(0, 1))[0] ?? ads.find((ad) => !ad.capped) ?? null;
    }
    return { key, ads, pick, gam, ortb2: entry.ortb2 ?? {} };
  }

  globalThis.admatch = { page, pageKey };
})();
