// Folds long lists, searches the ads and the pages, and shows one ad's view. pageKey and its kin come from keys.js.
const FOLDED_ROWS = 5;
const ROWS_AT_ONCE = 10;
const MOST_PRINTED = 1000; // unless the reader has asked to see all

const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const percent = (share) => (share < 0.005 ? "<1%" : share >= 0.995 && share < 1 ? ">99%" : `${Math.round(share * 100)}%`);
const plain = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/[‘’]/g, "'").toLowerCase().replace(/\s+/g, " ").trim();
const spaced = (...texts) => ` ${plain(texts.join(" ")).replace(/[^\p{L}\p{M}\p{N}]+/gu, " ")} `;

// Text goes in as text, never as markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}
const name = (text) => make("bdi", {}, text);
const small = (className, ...parts) => {
  const shown = parts.filter(Boolean).flatMap((part, place) => (place ? [" · ", name(part)] : [name(part)]));
  return shown.length ? make("small", { className }, ...shown) : null;
};
const adLink = (ad) => make("a", { href: `#ad=${encodeURIComponent(ad.id)}`, dir: "auto" }, ad.title);
const adCell = (ad) => make("td", {}, adLink(ad), small("", ad.id, ad.advertiser));
const pageLink = (page) => (page.link ? make("a", { href: page.link, dir: "auto" }, page.title || page.key) : name(page.title || page.key));

// A cell for each of the table's columns of numbers. On a phone it carries its heading.
function numbers(table, values) {
  return [...table.querySelectorAll("th.number")].map(({ textContent: label }, place) => {
    const cell = make("td", { className: "number" }, values[label] ?? values[place] ?? "–");
    cell.dataset.label = label;
    return cell;
  });
}

function readLookup() {
  const { texts, sites, kept, ...rows } = JSON.parse(byId("lookup").textContent);
  const ads = rows.ads.map(([id, title, advertiser, stopped, bid, pages, views]) => (
    { id, title, advertiser: texts[advertiser], stopped: texts[stopped], bid: texts[bid], pages, views, places: [] }
  ));
  for (const [ad, needsAttention, ...rest] of rows.views) {
    const days = rest.pop().map(([day, ...measures]) => [texts[day], measures]);
    const [product, terms, accepts, goal, why, nextStep] = rest.map((text) => texts[text].replaceAll("`", ""));
    Object.assign(ads[ad], { needsAttention, product, terms, accepts, goal, why, nextStep, days });
  }
  const pages = rows.pages.map(([key, title, link, category, views, why, places]) => {
    const page = { key, title, link: typeof link === "number" ? texts[link] + key : link, category: texts[category], views };
    page.unsold = why?.map((text) => texts[text]);
    page.places = places.map(([ad, share, how, fit, words, relevance, rate, score]) => (
      { page, ad: ads[ad], share, how: capital(texts[how]), fit: texts[fit], words: texts[words], relevance, rate, score }
    ));
    page.places.forEach((place) => place.ad.places.push(place));
    return page;
  });
  return { ads: ads.sort((a, b) => b.views - a.views || b.pages - a.pages), pages, sites, kept };
}

// Searching

// A word finds those that start with it, and a number only itself. Scripts without spaces are searched anywhere.
function holding(query, items, textsOf) {
  const words = spaced(query).split(" ").filter(Boolean);
  const sought = words.map((word) => (/^\d+$/.test(word) ? ` ${word} ` : /[\u0e00-\u{10ffff}]/u.test(word) ? word : ` ${word}`));
  return items.filter((item) => sought.length && sought.every((word) => (item.text ??= spaced(...textsOf(item))).includes(word)));
}

function adsNamed(query, ads) {
  const wanted = plain(query);
  const tests = [(ad) => ad.id === query, (ad) => plain(ad.id) === wanted, (ad) => plain(ad.title) === wanted || plain(ad.advertiser) === wanted];
  return tests.map((test) => ads.filter(test)).find((found) => found.length);
}

const findAds = (query, { ads }) => adsNamed(query, ads) ?? holding(query, ads, (ad) => [ad.id, ad.title, ad.advertiser]);

function findPages(query, { ads, pages, sites, kept }) {
  if (query.startsWith("/") || splitUrl(query)[0]) {
    const key = pageKey(query, sites, kept);
    const loosely = (spelt) => spelt.toLowerCase().replace(/\.html?(?=$|\?)/, "");
    for (const wanted of [key, sameArticle(key), cut(key, "?")[0]].filter(Boolean)) {
      const found = pages.find((page) => page.key === wanted) ?? pages.find((page) => loosely(page.key) === loosely(wanted));
      if (found) return [found];
    }
    const below = loosely(key.replace(/\*$/, ""));
    return pages.filter((page) => loosely(page.key).startsWith(below));
  }
  const named = new Set(adsNamed(query, ads));
  if (named.size) return pages.filter((page) => page.places.some(({ ad }) => named.has(ad)));
  return holding(query, pages, (page) => [page.key, page.title, page.category, ...page.places.flatMap(({ ad }) => [ad.title, ad.advertiser])]);
}

function highlight() {
  const ranges = [];
  for (const id of ["ads", "pages"]) {
    const words = spaced(byId(`${id}-search`).querySelector("input").value).split(" ").filter(Boolean);
    const texts = document.createTreeWalker(byId(`${id}-table`), NodeFilter.SHOW_TEXT);
    for (let node; words.length && (node = texts.nextNode()); ) {
      for (const word of node.parentElement.matches("a, bdi") ? words : []) {
        const start = node.data.search(new RegExp(`(?<![\\p{L}\\p{N}])${word}`, "iu"));
        if (start >= 0) ranges.push(new StaticRange({ startContainer: node, startOffset: start, endContainer: node, endOffset: start + word.length }));
      }
    }
  }
  CSS.highlights?.set("found", new Highlight(...ranges));
}

// Tables

// What the reader has chosen is kept in the browser's history, so that Back and a reload find the same rows.
let chosen = history.state ?? {};
const remembered = (id) => chosen[id] ?? {};
const remember = (id, state) => history.replaceState((chosen = { ...chosen, [id]: { ...remembered(id), ...state } }), "");

// Gives a function that shows some items, from the first that was remembered.
function pagedTable(id, noun, rowsOf) {
  const table = byId(`${id}-table`);
  const [status, previous, next, all] = byId(`${id}-pager`).children;
  let items = [], among = "", first = 0, whole = false;

  const draw = (printing) => {
    const [start, size] = whole ? [0, items.length] : printing ? [0, MOST_PRINTED] : [first, ROWS_AT_ONCE];
    const shown = items.slice(start, start + size);
    table.replaceChildren(table.tHead, ...shown.map((item) => make("tbody", {}, ...rowsOf(item, table))));
    status.parentElement.hidden = !among && items.length <= ROWS_AT_ONCE;
    status.textContent = items.length
      ? `${capital(noun)}s ${number(start + 1)}–${number(start + shown.length)} of ${number(items.length)}${among}`
      : `No ${noun}${among}`;
    previous.disabled = start === 0;
    next.disabled = start + shown.length === items.length;
    all.hidden = items.length <= ROWS_AT_ONCE;
    previous.hidden = next.hidden = all.hidden || whole;
    all.textContent = whole ? "Show ten" : "Show all";
    highlight();
  };
  const turn = (to, toWhole) => {
    remember(id, { first: (first = to), whole: (whole = toWhole) });
    draw();
    // The new rows start at the top, so the keyboard goes on from there.
    table.focus({ preventScroll: true });
    table.scrollIntoView();
  };
  previous.onclick = () => turn(first - ROWS_AT_ONCE, false);
  next.onclick = () => turn(first + ROWS_AT_ONCE, false);
  all.onclick = () => turn(0, !whole);
  addEventListener("beforeprint", () => draw(true));
  addEventListener("afterprint", () => draw());
  return (found, total = found.length) => {
    [items, among] = [found, found.length < total ? ` found among ${number(total)}` : ""];
    ({ first = 0, whole = false } = remembered(id));
    if (first >= items.length) first = 0;
    draw();
  };
}

// Gives a function that goes back to the remembered search.
function searchTable(id, noun, items, find, filters, rowsOf) {
  const [input, select] = byId(`${id}-search`).querySelectorAll("input, select");
  const show = pagedTable(id, noun, rowsOf);
  const search = () => show((input.value.trim() ? find(input.value.trim()) : items).filter(filters[select.value] ?? Boolean), items.length);
  byId(`${id}-search`).oninput = () => {
    remember(id, { query: input.value, filter: select.value, first: 0, whole: false });
    search();
  };
  return () => {
    ({ query: input.value = "", filter: select.value = "all" } = remembered(id));
    search();
  };
}

function adRow(ad, table) {
  const standing = ad.stopped || (ad.needsAttention && ad.why) || (ad.pages ? "Served" : ad.why || "No views");
  const cell = make("td", {}, standing, ad.needsAttention && small("next-step", ad.nextStep));
  return [make("tr", {}, adCell(ad), cell, ...numbers(table, [number(ad.pages), number(ad.views)]))];
}

const whyCell = ({ fit, how, words }) => make("td", {}, fit, small("", how || "Ranked, with no share", words && `both say: ${words}`));

function pageRows(page, table) {
  const colSpan = table.tHead.rows[0].cells.length;
  const about = small("", page.title && page.key, page.category, page.views !== null && counted(page.views, "page view"));
  const places = page.places.map((place) => {
    const values = {
      Share: place.share ? percent(place.share) : null,
      Relevance: place.relevance?.toFixed(2),
      "Click rate": place.rate === null ? null : `${(place.rate * 100).toFixed(2)}%`,
      Bid: place.ad.bid || null,
      Score: place.score?.toLocaleString("en", { maximumSignificantDigits: 2 }),
    };
    return make("tr", { className: place.share ? "" : "unserved" }, adCell(place.ad), whyCell(place), ...numbers(table, values));
  });
  const [why, cause, nextStep] = page.unsold ?? [];
  const unsold = why && make("td", { colSpan }, make("span", { className: "risk" }, why), small("", cause), small("next-step", nextStep));
  return [make("tr", {}, make("th", { colSpan, scope: "rowgroup" }, pageLink(page), about)), ...places, unsold && make("tr", {}, unsold)];
}

function placeRow(place, table) {
  const { page, share } = place;
  const values = [share ? percent(share) : null, page.views?.toLocaleString("en")];
  return [make("tr", {}, make("td", {}, pageLink(page), small("", page.title && page.key)), whyCell(place), ...numbers(table, values))];
}

// Gives a function that shows the ad that the address names, if any.
function adView(ads) {
  const view = byId("ad-view");
  const showPlaces = pagedTable("ad-pages", "page", placeRow);
  const close = () => (remembered("view").cameByLink ? history.back() : location.replace("#ads"));
  byId("ad-close").onclick = close;
  view.oncancel = (event) => (event.preventDefault(), close());

  return () => {
    const ad = location.hash.startsWith("#ad=") && ads.find(({ id }) => id === new URLSearchParams(location.hash.slice(1)).get("ad"));
    if (!ad) return view.close();
    const facts = {
      Served: ad.pages ? `On ${counted(ad.pages, "page")}${ad.views ? `, with ${counted(ad.views, "view")} a day` : ""}` : "On no page",
      Product: ad.product,
      "Sold as": ad.terms && capital(ad.terms),
      Accepts: ad.accepts,
      "Goal or cap": ad.goal,
      "Held back by": ad.terms ? ad.why || "Nothing" : "admatch explain --ad says what. This file has room for that only for some ads.",
      "Next step": ad.nextStep,
    };
    byId("ad-title").replaceChildren(name(ad.title), small("", ad.id, ad.advertiser));
    byId("ad-facts").replaceChildren(...Object.entries(facts).flatMap(([label, text]) => (text ? [make("dt", {}, label), make("dd", {}, text)] : [])));

    const missing = ad.pages - ad.places.filter((place) => place.share).length;
    const weight = ({ share, page }) => share * (page.views ?? 1);
    byId("ad-pages-cut").textContent = missing ? `This file lacks ${number(missing)} of its pages. admatch export --table allocations has every public one.` : "";
    byId("ad-where").hidden = !ad.places.length && !missing;
    showPlaces([...ad.places].sort((a, b) => weight(b) - weight(a)));

    const days = byId("ad-days-table");
    const rows = (ad.days ?? []).map(([day, measures]) => make("tr", {}, make("td", {}, day), ...numbers(days, measures)));
    days.replaceChildren(days.tHead, make("tbody", {}, ...rows));
    byId("ad-results").hidden = !rows.length;
    if (!view.open) view.showModal();
  };
}

function foldList(table) {
  const rows = [...table.tBodies[0].rows];
  const shown = table.matches(".measures") ? 7 : FOLDED_ROWS;
  if (rows.length <= shown + 2) return;
  const [id, button] = [table.getAttribute("aria-labelledby"), make("button", { type: "button", className: "unfold" })];
  const show = (open) => {
    rows.slice(shown).forEach((row) => row.classList.toggle("folded", !open));
    button.textContent = open ? "Show fewer" : `Show ${rows.length - shown} more`;
    button.setAttribute("aria-expanded", open);
    button.onclick = () => (remember(id, { open: !open }), show(!open), open && button.scrollIntoView({ block: "nearest" }));
  };
  table.after(button);
  show(remembered(id).open ?? false);
}

document.documentElement.classList.add("scripted");
document.addEventListener("DOMContentLoaded", () => {
  const lookup = readLookup();
  const adFilters = { served: (ad) => ad.pages, idle: (ad) => !ad.pages && !ad.stopped, stopped: (ad) => ad.stopped };
  const pageFilters = { sold: (page) => !page.unsold, unsold: (page) => page.unsold };
  const searches = {
    ads: searchTable("ads", "ad", lookup.ads, (query) => findAds(query, lookup), adFilters, adRow),
    pages: searchTable("pages", "page", lookup.pages, (query) => findPages(query, lookup), pageFilters, pageRows),
  };
  const showAd = adView(lookup.ads);
  document.querySelectorAll("table.list:not(.searchable)").forEach(foldList);
  [searches.ads, searches.pages, showAd].forEach((restore) => restore());
  history.replaceState(chosen, "");

  // A link within the report starts an entry in the history, which takes over the reader's choices.
  addEventListener("popstate", () => {
    const [before, isNew] = [chosen, !history.state];
    chosen = history.state ?? { ...before, "ad-pages": {}, view: { cameByLink: true } };
    if (isNew) history.replaceState(chosen, "");
    // Drawing the same rows again would take the focus from the link that opened an ad.
    for (const [id, restore] of Object.entries(searches)) {
      if (JSON.stringify(before[id]) !== JSON.stringify(chosen[id])) restore();
    }
    showAd();
  });
});
