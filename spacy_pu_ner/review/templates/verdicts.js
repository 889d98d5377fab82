// The report's answers. They are kept in localStorage, as offsets without any of the text.

import { showMessage } from "app.js";
import { pageData, pageDigest } from "dom.js";
import { copySpan, hasOverlap, isSameSpan, replaceSpans, sliceText, sortSpans } from "spans.js";

const STORAGE_KEY = `pu-ner-report:${pageDigest}`;

export class VerdictStore extends EventTarget {
  #answers = []; // {excerpt, start, end, label, isPassage, spans}, oldest first
  #annotations = new Map(); // {accepted, rejected, isComplete} by the text of the excerpt
  isPersistent = true;

  constructor() {
    super();
    this.#accessStorage(() => this.#loadAnswers());
    addEventListener("storage", ({ key }) => key === STORAGE_KEY && this.#loadAnswers());
  }

  get answers() {
    return this.#answers;
  }

  /** `reference` with its excerpt, the answers given on that text, and its verdict. */
  getQuestion(reference) {
    const excerpt = pageData.excerpts[reference.excerpt];
    const { accepted = [], rejected = [], isComplete } = this.#annotations.get(excerpt.text) ?? {};
    const isRejected = (span) =>
      isComplete ||
      rejected.some((other) => isSameSpan(other, span)) ||
      accepted.some((other) => hasOverlap(other, span));
    const isAccepted = reference.isPassage
      ? isComplete
      : accepted.some((span) => isSameSpan(span, reference));
    const spans = sortSpans([...excerpt.spans.filter((span) => !isRejected(span)), ...accepted]);
    const verdict = isAccepted
      ? "accept"
      : !reference.isPassage && isRejected(reference) && "reject";
    return { ...reference, ...excerpt, spans, verdict };
  }

  async addAnswer(question, spans) {
    const { excerpt, isPassage } = question;
    const answer = { excerpt, isPassage, ...copySpan(question), spans: spans.map(copySpan) };
    this.#saveAnswers([...this.#answers, answer]);
  }

  async undoAnswer() {
    const answer = this.#answers.at(-1);
    if (!answer) return null;
    this.#saveAnswers(this.#answers.slice(0, -1));
    const question = this.getQuestion(answer);
    return { question, text: sliceText(question.text, question) };
  }

  /** The content of verdicts.jsonl, from the same annotations as the verdicts on screen. */
  formatVerdicts() {
    const lines = [...this.#annotations].map(([text, { accepted, rejected, isComplete }]) => {
      const spans = sortSpans([
        ...accepted.map((span) => ({ ...span, answer: "accept" })),
        ...rejected.map((span) => ({ ...span, answer: "reject" })),
      ]);
      return `${JSON.stringify({ text, partial: !isComplete, spans })}\n`;
    });
    return lines.join("");
  }

  #loadAnswers() {
    this.#setAnswers(JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? []);
  }

  #saveAnswers(answers) {
    this.#accessStorage(() => localStorage.setItem(STORAGE_KEY, JSON.stringify(answers)));
    this.#setAnswers(answers);
  }

  #accessStorage(access) {
    try {
      access();
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
      this.isPersistent = false;
      const text = "This browser denies storage to the report. Save verdicts before you close it.";
      showMessage(text, { isError: true });
    }
  }

  #setAnswers(answers) {
    this.#answers = answers;
    this.#annotations = new Map();
    for (const answer of answers) this.#applyAnswer(answer);
    this.dispatchEvent(new Event("change"));
  }

  /** Of two answers on the same words, the later holds. */
  #applyAnswer(answer) {
    const { text } = pageData.excerpts[answer.excerpt];
    const previous = this.#annotations.get(text) ?? { accepted: [], rejected: [] };
    const accepted = replaceSpans(previous.accepted, answer, answer.spans);
    const asked = answer.label === null ? [] : [copySpan(answer)];
    // Rejecting words that had no label says that no label fits them.
    const isRejectedForAll = answer.label === null && !answer.isPassage && !answer.spans.length;
    const allLabels = pageData.labels.map((label) => ({ ...copySpan(answer), label }));
    const candidates = [...previous.rejected, ...(isRejectedForAll ? allLabels : asked)];
    const rejected = candidates.filter(
      (span, index) =>
        ![...accepted, ...candidates.slice(0, index)].some((s) => isSameSpan(s, span)),
    );
    const isComplete = previous.isComplete || answer.isPassage;
    this.#annotations.set(text, { accepted, rejected, isComplete });
  }
}
