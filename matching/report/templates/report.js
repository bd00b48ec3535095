// The report is whole without this script, which only hides rows: it folds long lists, and searches and pages one table.
"use strict";

const FOLDED_ROWS = 5;
const PAGES_AT_ONCE = 10;
const number = (count) => count.toLocaleString("en");
const plain = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/[‘’]/g, "'").toLowerCase();

function foldList(table) {
  const rows = [...table.tBodies[0].rows];
  if (rows.length <= FOLDED_ROWS + 2) return;
  const button = Object.assign(document.createElement("button"), { type: "button", className: "unfold" });
  const show = (all) => {
    rows.slice(FOLDED_ROWS).forEach((row) => row.classList.toggle("folded", !all));
    button.textContent = all ? "Show fewer" : `Show ${rows.length - FOLDED_ROWS} more`;
    button.setAttribute("aria-expanded", all);
    button.onclick = () => show(!all);
  };
  table.after(button);
  show(false);
}

function highlight(groups, words) {
  const ranges = [];
  for (const group of groups) {
    const texts = document.createTreeWalker(group, NodeFilter.SHOW_TEXT);
    for (let node; (node = texts.nextNode()); ) {
      const text = plain(node.data);
      // Where taking accents off changes the length, places in the plain text are not places in the real one.
      for (const word of text.length === node.length ? words : []) {
        const start = text.indexOf(word);
        if (start < 0) continue;
        ranges.push(new StaticRange({ startContainer: node, startOffset: start, endContainer: node, endOffset: start + word.length }));
      }
    }
  }
  CSS.highlights?.set("found", new Highlight(...ranges));
}

function searchPages(table, search, pager) {
  const pages = [...table.tBodies].map((group) => ({ group, text: null }));
  const [input, select] = search.querySelectorAll("input, select");
  const [status, previous, next] = pager.children;
  let words, found, first, shown = [];

  const show = () => {
    shown.forEach((group) => group.classList.remove("shown"));
    shown = found.slice(first, first + PAGES_AT_ONCE).map((page) => page.group);
    shown.forEach((group) => group.classList.add("shown"));
    highlight(shown, words);
    const last = first + shown.length;
    const among = found.length < pages.length ? ` found among ${number(pages.length)}` : "";
    status.textContent = found.length
      ? `Pages ${number(first + 1)}–${number(last)} of ${number(found.length)}${among}`
      : `No page${among}`;
    previous.disabled = first === 0;
    next.disabled = last === found.length;
    previous.hidden = next.hidden = found.length <= PAGES_AT_ONCE;
  };
  const find = () => {
    words = plain(input.value).split(/\s+/).filter(Boolean);
    // The link is searched too, so that a whole address can be pasted in.
    const holds = (page, word) => (page.text ??= plain(`${page.group.textContent} ${page.group.querySelector("a")?.href ?? ""}`)).includes(word);
    found = pages.filter((page) => page.group.matches(select.value) && words.every((word) => holds(page, word)));
    first = 0;
    show();
  };
  previous.onclick = next.onclick = (event) => {
    first += event.target.value * PAGES_AT_ONCE;
    show();
    search.scrollIntoView();
  };
  search.oninput = find;
  find();
}

// Set before the body is read, so that thousands of rows are never laid out.
document.documentElement.classList.add("scripted");
document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll("table.list").forEach(foldList);
  searchPages(...["pages", "search", "pager"].map((id) => document.getElementById(id)));
});
