// A view that asks one question after another.

import { showMessage } from "app.js";
import { createButton, createElement, createHeading, createNote, replaceChildren } from "dom.js";
import { createEditor } from "editor.js";

/**
 * `getNext()` resolves to {question, status, footer}, with no question if none is left.
 * `store.undoAnswer()` resolves to a description of what it undid, or null.
 */
export async function createQueue({ title, description, store, getNext, onSkip, filter }) {
  const statusElement = createElement("span.status");
  const cardElement = createElement("div");
  const footerElement = createElement("div");
  let currentQuestion;

  async function showQuestion(requestedQuestion) {
    const { question, status, footer } = await getNext();
    currentQuestion = requestedQuestion ?? question;
    statusElement.textContent = status;
    const card = currentQuestion
      ? createEditor(currentQuestion, store, showQuestion)
      : createElement("p.panel.empty", {}, "No question is left here. ", createOverviewLink());
    replaceChildren(cardElement, card);
    replaceChildren(footerElement, footer);
  }

  /** Run `action` unless another request of this view is in progress. */
  async function runExclusively(action) {
    const card = cardElement.firstChild;
    if (card.ariaBusy) return;
    card.ariaBusy = true;
    await action().finally(() => (card.ariaBusy = null));
  }

  const undoAnswer = () =>
    runExclusively(async () => {
      const undone = await store.undoAnswer();
      await showQuestion(undone?.question);
      showMessage(undone ? `Undid the answer on “${undone.text}”.` : "There is nothing to undo.");
    });

  const skipQuestion = () =>
    runExclusively(async () => {
      if (currentQuestion) onSkip(currentQuestion);
      await showQuestion();
    });

  function handleKey(key) {
    const action = { z: undoAnswer, s: onSkip && skipQuestion }[key];
    action?.();
    return Boolean(action);
  }

  await showQuestion();
  const toolbar = createElement(
    "div.toolbar",
    {},
    statusElement,
    filter,
    createButton("Undo", undoAnswer, { key: "Z" }),
    onSkip && createButton("Skip", skipQuestion, { key: "S" }),
  );
  const children = [createHeading(title), createNote(description), toolbar, cardElement];
  return createElement("section.shortcuts", { handleKey }, children, footerElement);
}

const createOverviewLink = () => createElement("a", { href: "#overview" }, "See the next step.");
