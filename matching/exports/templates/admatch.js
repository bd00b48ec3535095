// admatch: shows the current page's ads, from the files beside this script.
//   <div data-admatch="300x250"></div>, or admatch.show(element), or const { pick, gam, ortb2 } = await admatch.page();
(() => {
"use strict";
const script = globalThis.document?.currentScript;

PARTS_OF_THE_SNIPPET

globalThis.admatch = { page, pageKey, show };

const showMarked = () => document.querySelectorAll("[data-admatch]").forEach((slot) => show(slot));
if (globalThis.document?.readyState) {
  showMarked();
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", showMarked);
}
})();
