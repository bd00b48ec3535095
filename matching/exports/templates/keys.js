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
