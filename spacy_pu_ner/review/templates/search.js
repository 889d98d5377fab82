// The review page's search of the corpus.

import { showMessage } from "app.js";
import { createButton, createElement, createHeading, createNote, formatCount } from "dom.js";
import { createMentionRow } from "mentions.js";
import { hasOverlap, isSameSpan, replaceSpans } from "spans.js";

export const getSearchHash = (query) => `#search?${new URLSearchParams({ query })}`;

/** A row that shows the answers given through it. */
function createResultRow(question, client) {
  async function addAnswer(target, spans) {
    await client.addAnswer(target, spans);
    question.spans = replaceSpans(question.spans, target, spans);
    if (!hasOverlap(target, question)) return;
    question.verdict = spans.some((span) => isSameSpan(span, question)) ? "accept" : "reject";
  }
  return createMentionRow(() => question, { addAnswer });
}

function renderResults(query, questions, client) {
  if (!questions.length) {
    return createElement("p.panel.empty", {}, `The training text has no “${query}”.`);
  }

  async function blockTerm() {
    await client.blockTerm(query);
    showMessage(`“${query}” will never be tagged.`);
  }

  const total = Math.max(questions.length, questions[0].occurrenceCount);
  const prefix = total > questions.length ? `${questions.length} of ` : "";
  const status = createElement("span.status", {}, prefix + formatCount(total, "occurrence"));
  return [
    createElement("div.toolbar", {}, status, createButton("Never tag this term", blockTerm)),
    createElement(
      "ul.panel",
      {},
      questions.map((question) => createResultRow(question, client)),
    ),
  ];
}

export async function createSearchView(client, query) {
  const field = createElement("input", {
    type: "search",
    dir: "auto",
    value: query,
    placeholder: "A word or a name",
    ariaLabel: "Search",
    autofocus: !query,
  });

  function onsubmit(event) {
    event.preventDefault();
    location.hash = getSearchHash(field.value.trim());
  }

  return createElement(
    "section",
    {},
    createHeading("Search"),
    createNote("See how a term is tagged in the training text, and correct it there."),
    createElement("form.toolbar", { onsubmit }, field, createElement("button", {}, "Search")),
    query && renderResults(query, await client.searchCorpus(query), client),
  );
}
