// The card on which a question is answered, by keyboard, mouse or touch.

import { focusMain, showMessage } from "app.js";
import { Draft } from "draft.js";
import {
  createButton,
  createChip,
  createElement,
  createKey,
  formatCount,
  getLabelClass,
  pageData,
  replaceChildren,
} from "dom.js";
import { findNearestToken, renderText, replaceSpans, sliceText, sortSpans } from "spans.js";

// The keyboard's rows, without the keys of the other actions.
const LABEL_KEYS = [..."1234567890qwertyuiopdfghjklcvbm"];

/**
 * `store` has `addAnswer(question, spans)` and, if it supports never-terms, `blockTerm(text)`.
 * `onAnswered` is awaited after `question` has been answered and stored.
 */
export function createEditor(question, store, onAnswered) {
  const draft = new Draft(question);
  const element = createElement("div.editor.panel.shortcuts", {
    handleKey,
    onpointerdown: handlePointerDown,
    onclick: handleClick,
  });
  let textElement, anchorToken;

  /** Run `storeAnswer`. Input is ignored meanwhile, and a failure leaves the draft as it is. */
  async function submit(spans, storeAnswer = () => store.addAnswer(draft.target, spans)) {
    if (element.ariaBusy) return;
    element.ariaBusy = true;
    try {
      await storeAnswer();
      if (draft.target === question) return await onAnswered();
      question.spans = replaceSpans(question.spans, draft.target, spans);
      draft.setTarget(question);
      render();
      showMessage("Saved. Back to the question.");
    } finally {
      element.ariaBusy = null;
    }
  }

  function acceptDraft() {
    const spans = draft.getAnswer();
    if (spans) submit(spans);
    else showMessage("Choose a label for the mention marked “?”, or reject it.");
  }

  function rejectSpan() {
    if (question.isPassage) updateDraft(() => draft.removeActiveSpan());
    else submit([]);
  }

  function setLabel(label) {
    if (!draft.activeSpan) return showMessage("Select the words of a mention first.");
    updateDraft(() => (draft.activeSpan.label = label));
    if (!question.isPassage) acceptDraft();
  }

  function blockTerm() {
    const text = sliceText(question.text, draft.target);
    submit([], async () => {
      await store.blockTerm(text);
      showMessage(`“${text}” will never be tagged.`);
    });
  }

  function updateDraft(update) {
    if (element.ariaBusy) return;
    update();
    render();
  }

  const canBlock = Boolean(store.blockTerm) && !question.isPassage;
  const isRightToLeft = () => textElement.matches(":dir(rtl)");

  function handleKey(key, { shiftKey }) {
    const moveBoundary = (step) =>
      draft.moveBoundary(shiftKey ? "start" : "end", isRightToLeft() ? -step : step);
    const actions = {
      Enter: acceptDraft,
      a: acceptDraft,
      x: rejectSpan,
      n: canBlock && blockTerm,
      ArrowLeft: () => updateDraft(() => moveBoundary(-1)),
      ArrowRight: () => updateDraft(() => moveBoundary(1)),
      ArrowUp: question.isPassage && (() => updateDraft(() => draft.activateNextSpan(-1))),
      ArrowDown: question.isPassage && (() => updateDraft(() => draft.activateNextSpan(1))),
      Escape: draft.target !== question && (() => updateDraft(() => draft.setTarget(question))),
    };
    const label = pageData.labels[LABEL_KEYS.indexOf(key)];
    const action = label === undefined ? actions[key] : () => setLabel(label);
    if (action) action();
    return Boolean(action);
  }

  function handlePointerDown(event) {
    anchorToken = event.target.closest(".excerpt") && findNearestToken(textElement, event);
  }

  /** A drag ends with a click too, on the common ancestor of its two ends. */
  function handleClick(event) {
    if (!anchorToken || event.target.closest("button")) return;
    const [first, last] = sortSpans([anchorToken, findNearestToken(textElement, event)]);
    if (first !== last || !getSelection().isCollapsed) {
      updateDraft(() => draft.selectRange({ start: first.start, end: last.end }));
    } else if (event.target.closest(".token, mark")) {
      updateDraft(() => draft.selectToken(first));
    }
  }

  function renderBoundaryButtons(side, name) {
    const createStepButton = (step, symbol, direction) =>
      createButton(symbol, () => updateDraft(() => draft.moveBoundary(side, step)), {
        ariaLabel: `Move the ${side} one word ${direction}`,
        disabled: !draft.activeSpan,
      });
    // The browser mirrors these two characters in right-to-left text.
    const buttons = [createStepButton(-1, "‹", "back"), name, createStepButton(1, "›", "forward")];
    return createElement("span.stepper", {}, buttons);
  }

  function renderLabelButton(label, index) {
    const ariaPressed = draft.activeSpan?.label === label;
    return createElement(
      `button.${getLabelClass(label)}`,
      { onclick: () => setLabel(label), ariaPressed },
      LABEL_KEYS[index] && createKey(LABEL_KEYS[index]),
      createElement("bdi", {}, label),
    );
  }

  function renderAnswerButtons() {
    const rejectText = question.isPassage ? "Remove mention" : "Not an entity";
    return [
      createButton(getAcceptText(draft), acceptDraft, {
        key: "A",
        className: "accept",
        disabled: !draft.getAnswer(),
      }),
      createButton(rejectText, rejectSpan, {
        key: "X",
        className: "reject",
        disabled: !draft.activeSpan,
      }),
      canBlock && createButton("Never tag", blockTerm, { key: "N" }),
    ];
  }

  function render() {
    const hadFocus = element.contains(document.activeElement);
    const context = draft.getContextSpans().map((span) => ({ ...span, className: "context" }));
    const edited = draft.spans.map((span) => ({
      ...span,
      className: span === draft.activeSpan ? "active" : "",
    }));
    textElement = renderText(question, [...context, ...edited]);
    const steppers = [renderBoundaryButtons("start", "Start"), renderBoundaryButtons("end", "End")];
    const boundaryElement = createElement("div.steppers", {}, steppers);
    replaceChildren(
      element,
      createElement("p.prompt", {}, renderPrompt(draft)),
      createElement("div.excerpt", {}, textElement),
      createElement("div.actions", {}, renderAnswerButtons(), boundaryElement),
      createElement("div.palette", { role: "group" }, pageData.labels.map(renderLabelButton)),
      createElement("p.hint", {}, renderHint(question)),
    );
    boundaryElement.dir = isRightToLeft() ? "rtl" : "ltr";
    if (hadFocus) focusMain();
  }

  render();
  return element;
}

function getAcceptText(draft) {
  if (draft.question.isPassage) return "All correct now";
  if (draft.getHiddenPredictions().length) return "Model is right";
  return draft.isUnchanged && draft.target.label !== null ? "Right" : "Save";
}

function renderPrompt(draft) {
  const { question, target } = draft;
  if (question.isPassage) return "Correct this passage until every mention is marked.";
  if (target !== question)
    return "Label your selection, or reject it. Esc returns to the question.";
  const predictions = draft
    .getHiddenPredictions()
    .map((span) => [` “${sliceText(question.text, span)}” `, createChip(span.label)]);
  if (predictions.length) {
    const note = createElement("small", {}, " The model tags", predictions);
    return ["If this is the right extent, choose its label.", note];
  }
  const prompt =
    question.label === null ? "If this is a mention, choose its label." : "Is this right?";
  const count = question.occurrenceCount;
  return [prompt, count > 1 && createElement("small", {}, ` Occurs ${formatCount(count, "time")}`)];
}

function renderHint({ isPassage }) {
  const keyHints = [
    [createKey("←"), createKey("→"), " move the end, and with "],
    [createKey("Shift"), " the start. "],
    isPassage && [createKey("↑"), createKey("↓"), " choose a mention. "],
  ];
  return [
    createElement("span.keyboard-only", {}, keyHints),
    "Select any words to add a missed mention.",
  ];
}

/** Show an editor in a modal dialog. Resolves when the dialog has closed. */
export function openEditorDialog(question, store) {
  const { promise, resolve } = Promise.withResolvers();
  const closeDialog = () => dialog.close();
  const onclose = () => {
    dialog.remove();
    resolve();
  };
  const dialog = createElement(
    "dialog",
    { onclose, tabIndex: -1 },
    createEditor(question, store, closeDialog),
    createButton("×", closeDialog, { className: "close", ariaLabel: "Close" }),
  );
  document.body.append(dialog);
  dialog.showModal();
  dialog.focus();
  return promise;
}
