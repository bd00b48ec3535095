// Drawing an ad, and counting it. matching/logs/ad_urls.py reads the counts from the server's log.
const VIEWABLE_SHARE = 0.5;
const VIEWABLE_MS = 1000;
const USUAL_HEIGHT = 120;

// Every colour comes from the page's own text, so a card suits a light page and a dark one.
const STYLE = `
:host { display: block !important; height: 100% !important; container-type: size; }
* { box-sizing: border-box; min-width: 0; }
.ad { position: relative; display: flex; align-items: center; gap: 14px; height: 100%; padding: 10px 16px; overflow: hidden;
  border: 1px solid color-mix(in srgb, currentColor 20%, transparent); border-radius: 10px; color: inherit;
  background: color-mix(in srgb, currentColor 4%, transparent); font: 14px/1.35 system-ui, sans-serif;
  text-align: start; text-indent: 0; text-transform: none; letter-spacing: normal; white-space: normal;
  text-decoration: none; overflow-wrap: anywhere; }
a.ad:hover { background: color-mix(in srgb, currentColor 8%, transparent); }
a.ad:focus-visible { outline: 2px solid; outline-offset: -2px; }
.words { display: grid; gap: 3px; flex: 1; }
.by, .title, .text { display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 1; overflow: hidden; }
.by { font-size: 12px; line-height: 18px; opacity: .8; }
.label { margin-inline-end: 7px; padding: 0 5px; border: 1px solid; border-radius: 4px; font-size: 11px; font-weight: 600; }
.title { font-size: 16px; font-weight: 650; line-height: 1.25; }
.text { opacity: .85; }
.site { flex: none; max-width: 100%; padding: 7px 14px; overflow: hidden; border-radius: 20px; font-size: 13px; font-weight: 600;
  background: color-mix(in srgb, currentColor 11%, transparent); text-overflow: ellipsis; white-space: nowrap; }
img { height: 100%; max-width: 33%; object-fit: contain; border-radius: 6px; }
.banner { padding: 0; border: 0; border-radius: 0; background: none; }
.banner img { width: 100%; max-width: none; border-radius: 0; }
.banner .label { position: absolute; top: 3px; left: 3px; border: 0; background: #222; color: #fff; }
@container (height < 180px) and (width < 680px) { .site { display: none; } }
@container (height < 70px) { .ad:not(.banner) { padding: 2px 10px; } .words { gap: 0; } .text { display: none; } .title { font-size: 14px; } }
@container (70px <= height < 110px) and (width < 480px) { .text { display: none; } .title { -webkit-line-clamp: 2; } }
@container (height >= 110px) { .text { -webkit-line-clamp: 2; } .ad:not(.banner) { padding-block: 6px; } }
@container (height >= 180px) {
  .ad:not(.banner) { flex-direction: column; align-items: start; justify-content: center; gap: 12px; padding: 16px 20px; }
  .words { flex: none; gap: 7px; }
  .title { font-size: 20px; -webkit-line-clamp: 3; }
  .text { -webkit-line-clamp: 3; }
  .pictured img { flex: 1; align-self: center; height: 0; max-width: 100%; max-height: 240px; }
  .pictured .title { font-size: 16px; -webkit-line-clamp: 2; }
}
@container (180px <= height < 400px) { .pictured .text, .pictured .site { display: none; } }
@container (height >= 400px) { .title { -webkit-line-clamp: 6; } .text { -webkit-line-clamp: 10; } }
@container (width < 200px) { .ad:not(.banner) { padding-inline: 12px; } .title { font-size: 17px; } .by { -webkit-line-clamp: 2; } }`;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

// Null if the picture is missing or slow, so that the ad's words take its place.
function pictureOf(ad) {
  if (!ad.image) return null;
  const picture = make("img", { referrerPolicy: "origin", alt: "", src: ad.image });
  return new Promise((resolve) => {
    Object.assign(picture, { onload: () => resolve(picture), onerror: () => resolve(null) });
    setTimeout(resolve, PATIENCE_MS, null);
  });
}

function cardOf(ad, picture, hasSize, label) {
  const span = (className, ...children) => children.some(Boolean) && make("span", { className, dir: "auto" }, ...children);
  const title = ad.title || ad.description || ad.advertiser;
  const link = ad.url && make("a", { href: ad.url, rel: "sponsored noopener", referrerPolicy: "origin" });
  const card = link || make("div");
  if (picture && ((hasSize && ad.size) || !title)) {
    picture.alt = title || label;
    card.className = "ad banner";
    card.append(span("label", label), picture);
  } else if (title) {
    const by = span("by", span("label", label), ad.advertiser && ` ${ad.advertiser}`);
    const words = span("words", by, span("title", title), span("text", ad.title && ad.description));
    card.className = picture ? "ad pictured" : "ad";
    card.append(...[picture, words, span("site", link && link.hostname.replace(/^www\./, ""))].filter(Boolean));
  }
  return card.className ? card : null;
}

// An impression is half of the ad in view for a second, or a click. Each is sent once.
function count(card, found, ad, arm) {
  const id = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
  const sent = new Set();
  function send(event) {
    if (sent.has(event)) return;
    sent.add(event);
    const fields = { event, ad: ad.ad_id, page: found.named, site: location.hostname, arm, id };
    const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
    const options = { keepalive: true, cache: "no-store", referrerPolicy: "origin" };
    fetch(new URL(`NAME_OF_THE_BEACON?${query}`, found.from), options).catch(() => {});
  }
  let isInView, timer;
  function watch() {
    if (isInView && !document.hidden) timer ??= setTimeout(send, VIEWABLE_MS, "view");
    else timer = clearTimeout(timer);
  }
  const seen = (changes) => ((isInView = changes.at(-1).intersectionRatio >= VIEWABLE_SHARE), watch());
  new IntersectionObserver(seen, { threshold: VIEWABLE_SHARE }).observe(card);
  document.addEventListener("visibilitychange", watch);
  for (const type of card.href ? ["click", "auxclick"] : []) {
    card.addEventListener(type, (event) => event.isTrusted && event.button < 2 && ["view", "click"].forEach(send));
  }
}

// Takes the slot's room at once, so that nothing moves when the ad comes. Of several sizes, the first that fits counts.
function reserve(slot, wanted) {
  const sizes = [...String(wanted ?? "").matchAll(/(\d+)\s*[x×]\s*(\d+)/gi)].map(([, width, height]) => [+width, +height]);
  const size = sizes.find(([width]) => width <= slot.parentElement?.clientWidth) ?? sizes.at(-1);
  slot.style.removeProperty("display");
  if (getComputedStyle(slot).display === "inline") slot.style.display = "block";
  slot.style.height = `${size?.[1] ?? (slot.offsetHeight || USUAL_HEIGHT)}px`;
  if (size) Object.assign(slot.style, { width: `${size[0]}px`, maxWidth: "100%" });
  return size?.join("x");
}

let view; // of the current address: what was found, and what each slot got

async function fill(slot, options, { ready }) {
  const size = reserve(slot, options.size ?? slot.dataset.admatch);
  // A slot that the page hides, as on phones, must not take the plan's ad.
  if (!slot.getClientRects().length) await new Promise((resolve) => {
    const observer = new ResizeObserver(() => slot.getClientRects().length && (observer.disconnect(), resolve()));
    observer.observe(slot);
  });
  const { found, adFor } = await ready;
  const { ad, arm } = adFor(size);
  const label = options.label ?? script?.dataset?.label ?? "Ad";
  const card = ad && cardOf(ad, await pictureOf(ad), Boolean(size), label);
  if (view.ready !== ready) return null; // the page has moved on to another address
  if (!card) return collapse(slot);
  const holder = make("admatch-ad", { role: "group", ariaLabel: label });
  // A sheet made by a script needs no exception in the page's content security policy.
  const [root, sheet] = [holder.attachShadow({ mode: "open" }), new CSSStyleSheet()];
  sheet.replaceSync(STYLE);
  root.adoptedStyleSheets = [sheet];
  root.append(card);
  slot.replaceChildren(holder);
  count(card, found, ad, arm);
  return ad;
}

function collapse(slot) {
  slot?.replaceChildren?.();
  slot?.style?.setProperty("display", "none", "important");
  return null;
}

// Never fails. Answers with the ad that it drew, or null. A page view's first call gives the options of `page`.
async function show(element, options = {}) {
  let slot;
  try {
    slot = typeof element === "string" ? document.querySelector(element) : element;
    const address = String(options.url ?? location.href.replace(/#(?![/!]).*/, ""));
    if (view?.address !== address) {
      const ready = lookUp(options).then((found) => ({ found, adFor: slotFiller(found, options.now) }));
      view = { address, ready, slots: new WeakMap() };
    }
    if (!view.slots.has(slot)) view.slots.set(slot, (slot.replaceChildren(), fill(slot, options, view)));
    return await view.slots.get(slot);
  } catch (error) {
    console.warn("admatch:", error);
    return collapse(slot);
  }
}
