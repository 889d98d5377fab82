// Mentions as the rows of a list.

import { createButton, createElement, replaceChildren } from "dom.js";
import { openEditorDialog } from "editor.js";
import { copySpan, hasOverlap, renderText, replaceSpans } from "spans.js";

const refreshers = new WeakMap();

/** Render every row again, since one mention can be in several. */
export function refreshMentionRows() {
  for (const row of document.querySelectorAll("li.mention")) refreshers.get(row)();
}

/**
 * `getQuestion()` returns the question with its excerpt's current spans and its `verdict`:
 * "accept", "reject" (which includes a correction) or a falsy value.
 */
export function createMentionRow(getQuestion, store) {
  const row = createElement("li.mention");

  async function addAnswer(question, spans) {
    await store.addAnswer(question, spans);
    refreshMentionRows();
  }

  async function editAnswer(question) {
    await openEditorDialog({ ...question }, store);
    refreshMentionRows();
  }

  function render() {
    const question = getQuestion();
    const { verdict, label } = question;
    const overlaps = question.spans.filter((span) => hasOverlap(span, question));
    const showsOverlaps = overlaps.length > 0 && (verdict || label === null);
    const mention = { ...copySpan(question), className: verdict ? "rejected" : "" };
    const context = question.spans.map((span) => ({ ...span, className: "context" }));
    const spans = replaceSpans(context, question, showsOverlaps ? overlaps : [mention]);
    const isCorrected = verdict === "reject" && overlaps.length > 0;
    const createVerdictButton = (text, className, answer) => {
      const ariaPressed = verdict === className && !isCorrected;
      const onclick = () => ariaPressed || addAnswer(question, answer);
      return createButton(text, onclick, { className, ariaPressed });
    };
    const editText = label === null ? "Label" : "Edit";
    const buttons = [
      label !== null && createVerdictButton("Right", "accept", [copySpan(question)]),
      createVerdictButton("Not an entity", "reject", []),
      createButton(isCorrected ? "Corrected" : editText, () => editAnswer(question), {
        className: "accept",
        ariaPressed: isCorrected,
      }),
    ];
    replaceChildren(row, renderText(question, spans), createElement("div.verdicts", {}, buttons));
  }

  refreshers.set(row, render);
  render();
  return row;
}
