// The editable answer to a question. It has no DOM.
//
// A question is an excerpt {text, tokens, spans} with the {start, end, label} that it asks about.
// Its answer is the true spans that overlap that range. If `isPassage`, the range has many spans.

import { pageData } from "dom.js";
import { copySpan, hasOverlap, isSameSpan, replaceSpans, sortSpans } from "spans.js";

export class Draft {
  constructor(question) {
    this.question = question;
    this.setTarget(question);
  }

  /** Answer `target`: the question, or another mention that the user selected in its excerpt. */
  setTarget(target) {
    this.target = target;
    const overlaps = target.spans.filter((span) => hasOverlap(span, target));
    const isAnswered = target === this.question && target.verdict && overlaps.length > 0;
    this.spans = (target.isPassage || isAnswered ? overlaps : [target]).map(copySpan);
    this.activeSpan = this.spans[0];
  }

  get isUnchanged() {
    const { spans, target } = this;
    return spans.length === 1 && isSameSpan(spans[0], target);
  }

  /** The predictions that an untouched question about other bounds displaces on screen. */
  getHiddenPredictions() {
    const { question, target } = this;
    const isCandidate = target === question && question.label === null && !question.isPassage;
    if (!isCandidate || !this.isUnchanged) return [];
    return question.spans.filter((span) => hasOverlap(span, question));
  }

  /** The spans that accepting the draft submits, or null if one of them needs a label. */
  getAnswer() {
    const predictions = this.getHiddenPredictions();
    if (predictions.length) return predictions;
    const [onlyLabel] = pageData.labels.length === 1 ? pageData.labels : [];
    const spans = this.spans.map((span) => ({ ...span, label: span.label ?? onlyLabel }));
    return spans.every((span) => span.label) ? spans : null;
  }

  /** The spans of the excerpt that are not being edited. */
  getContextSpans() {
    const { question, target } = this;
    const spans =
      target === question
        ? question.spans
        : replaceSpans(question.spans, question, [copySpan(question)]);
    return spans.filter((span) => ![target, ...this.spans].some((s) => hasOverlap(span, s)));
  }

  /** Activate the span at the token `range`, or create one there. */
  selectToken(range) {
    const span = this.spans.find((other) => hasOverlap(other, range));
    if (span) this.activeSpan = span;
    else this.selectRange(this.getContextSpans().find((s) => hasOverlap(s, range)) ?? range);
  }

  /** Give the span that `range` overlaps these bounds, or create one. */
  selectRange(range) {
    const { question, target } = this;
    const overlaps = (span) => hasOverlap(span, range);
    if (overlaps(target)) {
      const label = this.spans.find(overlaps)?.label ?? null;
      this.#insertSpan({ start: range.start, end: range.end, label });
    } else if (!question.isPassage) {
      const previous = this.getContextSpans().find(overlaps) ?? { ...range, label: null };
      this.setTarget(overlaps(question) ? question : { ...question, ...copySpan(previous) });
      this.#insertSpan({ start: range.start, end: range.end, label: this.activeSpan.label });
    }
  }

  /** Move the "start" or "end" of the active span by `step` tokens, if it still is an answer. */
  moveBoundary(side, step) {
    if (!this.activeSpan) return;
    const offsets = this.question.tokens.map((token) => token[side === "start" ? 0 : 1]);
    const current = this.activeSpan[side];
    const offset =
      step > 0 ? offsets.find((o) => o > current) : offsets.findLast((o) => o < current);
    const moved = { ...this.activeSpan, [side]: offset };
    if (moved.start < moved.end && hasOverlap(moved, this.target)) this.#insertSpan(moved);
  }

  activateNextSpan(step) {
    const index = this.spans.indexOf(this.activeSpan) + step;
    this.activeSpan = this.spans.at(index % this.spans.length);
  }

  removeActiveSpan() {
    const index = this.spans.indexOf(this.activeSpan);
    this.spans = this.spans.filter((span) => span !== this.activeSpan);
    this.activeSpan = this.spans[index] ?? this.spans.at(-1);
  }

  /** A span that was selected and left without a label is dropped. */
  #insertSpan(span) {
    const kept = this.spans.filter((other) => other.label !== null && !hasOverlap(other, span));
    this.spans = sortSpans([...kept, span]);
    this.activeSpan = span;
  }
}
