// The progress of retraining, and what it changed.

import { createChip, createElement, createHeading, createNote, formatCount } from "dom.js";
import { getSearchHash } from "search.js";

const CHANGE_TITLES = {
  gained: "Newly tagged",
  lost: "No longer tagged",
  relabelled: "Relabelled",
};

function renderChange({ text, old_label, new_label, mention_count }) {
  const chips = [old_label, new_label].filter((label) => label !== null).map(createChip);
  return createElement(
    "li.change",
    {},
    createElement("a", { href: getSearchHash(text), dir: "auto" }, text),
    chips.length === 2 ? [chips[0], "→", chips[1]] : chips,
    createElement("span.status", {}, formatCount(mention_count, "time")),
  );
}

function renderChangeGroup(title, { mentionCount, strings }) {
  const count = createElement("small", {}, ` ${formatCount(mentionCount, "mention")}`);
  const list = strings.length > 0 && createElement("ul.panel", {}, strings.map(renderChange));
  return createElement("div.change-group", {}, createElement("h3", {}, title, count), list);
}

export function renderChanges({ isRetraining, progress, changes }) {
  if (isRetraining) {
    return [
      createHeading("Retraining"),
      createNote("You can go on answering. The previous model stays until the new one is whole."),
      createElement("progress", { value: progress.fraction, ariaLabel: "Retraining" }),
      createNote(progress.step),
    ];
  }
  if (progress.error) {
    return [createHeading("Retraining failed"), createElement("p.warning", {}, progress.error)];
  }
  if (!changes) {
    return [createHeading("Changes"), createNote("Retrain to see what your answers change.")];
  }
  return [
    createHeading("What retraining changed"),
    createNote("In the training text, the most frequent strings first. Open one to check it."),
    Object.entries(CHANGE_TITLES).map(([kind, title]) => renderChangeGroup(title, changes[kind])),
  ];
}
