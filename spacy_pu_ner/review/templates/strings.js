// The report's lists of strings, with a search field and a label filter.

import {
  createButton,
  createChip,
  createElement,
  createHeading,
  createLabelFilter,
  createNote,
  formatCount,
  pageData,
  replaceChildren,
} from "dom.js";
import { createMentionRow } from "mentions.js";

const LISTS = {
  tagged: ["Most tagged", "The most frequent strings of each label. A wrong one costs the most."],
  learned: [
    "New terms",
    "The most frequent strings of learned_terms.csv: unlisted, and tagged surely and consistently.",
  ],
  untagged: [
    "Listed but untagged",
    "Your terms, where the model tagged nothing. Right means that the label shown belongs there.",
  ],
};

const normalizeText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function renderString({ text, label, count, isListed, mentions }, store) {
  const list = createElement("ul");
  // Thousands of rows would be slow to build in advance.
  const ontoggle = () =>
    replaceChildren(
      list,
      mentions.map((m) => createMentionRow(() => store.getQuestion(m), store)),
    );
  const summary = createElement(
    "summary",
    {},
    createElement("bdi", {}, text),
    createChip(label),
    !isListed && createElement("small", {}, "new"),
    createElement("span.status", {}, formatCount(count, "time")),
  );
  return createElement("details.string", { ontoggle }, summary, list);
}

export function createStringsView(store) {
  const filters = { listName: "tagged", label: null, query: "" };
  const tabsElement = createElement("div.tabs");
  const noteElement = createNote();
  const listElement = createElement("div.panel");

  function updateFilters(changes) {
    const { listName, label, query } = Object.assign(filters, changes);
    const tabs = Object.entries(LISTS).map(([name, [title]]) =>
      createButton(title, () => updateFilters({ listName: name }), {
        ariaPressed: name === listName,
      }),
    );
    const rows = pageData.strings[listName]
      .filter(
        (row) => (label ?? row.label) === row.label && normalizeText(row.text).includes(query),
      )
      .map((row) => renderString(row, store));
    replaceChildren(tabsElement, tabs);
    replaceChildren(noteElement, LISTS[listName][1]);
    replaceChildren(listElement, rows.length ? rows : createElement("p.empty", {}, "No strings."));
  }

  const searchField = createElement("input", {
    type: "search",
    dir: "auto",
    placeholder: "Search these strings",
    ariaLabel: "Search",
    oninput: () => updateFilters({ query: normalizeText(searchField.value.trim()) }),
  });
  const labelFilter = createLabelFilter(null, (label) => updateFilters({ label }));
  const toolbar = createElement("div.toolbar", {}, searchField, labelFilter);
  updateFilters({});
  const children = [createHeading("Strings"), tabsElement, noteElement, toolbar, listElement];
  return createElement("section", {}, children);
}
