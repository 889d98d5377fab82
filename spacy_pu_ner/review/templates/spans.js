// Spans are {start, end, label}. All offsets count code points, as Python does.

import { createElement, getLabelClass } from "dom.js";

export const hasOverlap = (a, b) => a.start < b.end && b.start < a.end;
export const isSameSpan = (a, b) => a.start === b.start && a.end === b.end && a.label === b.label;
export const copySpan = ({ start, end, label }) => ({ start, end, label });
export const sortSpans = (spans) => spans.toSorted((a, b) => a.start - b.start);
export const sliceText = (text, { start, end }) => [...text].slice(start, end).join("");

/** `spans`, with `replacements` instead of those that overlap `range` or a replacement. */
export function replaceSpans(spans, range, replacements) {
  const ranges = [range, ...replacements];
  const kept = spans.filter((span) => !ranges.some((other) => hasOverlap(span, other)));
  return sortSpans([...kept, ...replacements]);
}

/**
 * Render an excerpt with disjoint `spans`, each of which may have a `className`. Labels are CSS
 * content, so the element's text is exactly the excerpt's. Each token has its `range`.
 */
export function renderText({ text, tokens }, spans) {
  const characters = [...text];
  const getText = (start, end) => characters.slice(start, end).join("");

  function renderRange(rangeStart, rangeEnd) {
    const nodes = [];
    let offset = rangeStart;
    for (const [start, end] of tokens) {
      if (start < rangeStart || end > rangeEnd) continue;
      const token = createElement("span.token", { range: { start, end } }, getText(start, end));
      nodes.push(getText(offset, start), token);
      offset = end;
    }
    return [nodes, getText(offset, rangeEnd)];
  }

  const nodes = [];
  let offset = 0;
  for (const { start, end, label, className = "" } of sortSpans(spans)) {
    const selector = `mark.${label === null ? "unlabeled" : getLabelClass(label)}`;
    const mark = createElement(selector, { className }, renderRange(start, end));
    mark.dataset.label = label ?? "?";
    nodes.push(renderRange(offset, start), mark);
    offset = end;
  }
  return createElement("p.text", { dir: "auto" }, nodes, renderRange(offset, characters.length));
}

/** The range of the token of `textElement` that is nearest to a pointer, on its line if possible. */
export function findNearestToken(textElement, { clientX, clientY }) {
  const getDistance = ({ left, right, top, bottom }) =>
    Math.max(0, left - clientX, clientX - right) +
    innerWidth * Math.max(0, top - clientY, clientY - bottom);
  const tokens = [...textElement.querySelectorAll(".token")];
  const distances = tokens.map((token) =>
    Math.min(...[...token.getClientRects()].map(getDistance)),
  );
  return tokens[distances.indexOf(Math.min(...distances))].range;
}
