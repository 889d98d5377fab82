// The entry point of report.html.

import { startRouter } from "app.js";
import { createButton, createElement, createHeading, createLabelFilter, pageData } from "dom.js";
import { createMentionRow, refreshMentionRows } from "mentions.js";
import {
  createActionLink,
  GOOD_SCORE,
  MIN_COUNT,
  renderOverview,
  renderScoreTable,
} from "overview.js";
import { createQueue } from "queue.js";
import { createStringsView } from "strings.js";
import { VerdictStore } from "verdicts.js";

const RECENT_ANSWER_COUNT = 10;
const store = new VerdictStore();
const saveButton = document.querySelector("#save");
let savedVerdicts = "";

/** Wilson's 95% interval, which holds for small samples and for fractions near 0 or 1. */
function computeInterval(successCount, count) {
  const z = 1.96;
  const center = successCount + z ** 2 / 2;
  const radius = z * Math.sqrt((successCount * (count - successCount)) / count + z ** 2 / 4);
  const [low, high] = [center - radius, center + radius].map((bound) => bound / (count + z ** 2));
  return { value: successCount / count, low: Math.max(low, 0), high };
}

/** The rule of estimation.py: with few mentions, only a low interval decides. */
function getStatus(precision, count) {
  if (count >= MIN_COUNT) return precision.value < GOOD_SCORE ? "poor" : "good";
  return precision?.high < GOOD_SCORE ? "poor" : "unchecked";
}

/** Only the answered prefix of a label's sample counts, since other views select mentions. */
function estimateScores() {
  const samples = Map.groupBy(pageData.sample, (reference) => reference.label);
  return pageData.labels.map((label) => {
    const verdicts = (samples.get(label) ?? []).map((item) => store.getQuestion(item).verdict);
    const count = [...verdicts, false].indexOf(false);
    const successCount = verdicts.slice(0, count).filter((verdict) => verdict === "accept").length;
    const precision = count ? computeInterval(successCount, count) : null;
    const isExhausted = count === verdicts.length;
    return { label, status: getStatus(precision, count), count, precision, isExhausted };
  });
}

function getNextStep(scores) {
  if (scores.some((score) => score.status === "unchecked" && !score.isExhausted)) {
    return {
      title: "mark a random sample",
      text:
        "Ten to thirty marks measure a label's precision. To also measure recall, and to retrain " +
        "as you answer, run this on the output directory instead:",
      command: "pu-ner review DIR",
      action: createActionLink("Mark the sample", "#sample"),
    };
  }
  const isGood = scores.every((score) => score.status === "good");
  return {
    title: isGood ? "check what the model misses" : "correct the model",
    text: "Save your verdicts and train with them. Then measure recall, and answer more questions.",
    command: "pu-ner train TEXTS TERMS --gold verdicts.jsonl -o DIR\npu-ner review DIR",
    action: createButton("Save verdicts.jsonl", saveVerdicts, { className: "primary" }),
  };
}

function createOverview() {
  const scores = estimateScores();
  const method =
    "Precision is the fraction of tagged mentions that are right, from your marks on the random " +
    "sample. Missed mentions do not count here.";
  return renderOverview(scores, getNextStep(scores), pageData.warnings, method);
}

function renderRecentAnswers() {
  const rows = store.answers
    .filter((answer) => !answer.isPassage)
    .slice(-RECENT_ANSWER_COUNT)
    .map((answer) => createMentionRow(() => store.getQuestion(answer), store));
  const list = createElement("ul.panel", {}, rows.toReversed());
  return rows.length > 0 && [createHeading("Recently marked"), list];
}

/** A queue of the unanswered `references`. The sample must be answered in order, so has no skip. */
function createReportQueue(references, { isSample, ...options }) {
  const skipped = new Set();

  async function getNext() {
    const unanswered = references.filter((reference) => !store.getQuestion(reference).verdict);
    const reference = unanswered.find((item) => !skipped.has(item));
    return {
      question: reference && { ...store.getQuestion(reference), reference },
      status: `${references.length - unanswered.length} of ${references.length} marked`,
      footer: [isSample && renderScoreTable(estimateScores()), renderRecentAnswers()],
    };
  }

  const onSkip = isSample ? undefined : (question) => skipped.add(question.reference);
  return createQueue({ store, getNext, onSkip, ...options });
}

function createSampleQueue(parameters) {
  const label = parameters.get("label");
  const setLabel = (value) =>
    (location.hash = value === null ? "sample" : `sample?${new URLSearchParams({ label: value })}`);
  const references = pageData.sample.filter((item) => (label ?? item.label) === item.label);
  return createReportQueue(references, {
    title: "Random sample",
    description:
      "A mention is right if both its label and its extent are. Stop when you know enough.",
    filter: createLabelFilter(label, setLabel),
    isSample: true,
  });
}

function saveVerdicts() {
  savedVerdicts = store.formatVerdicts();
  const href = URL.createObjectURL(new Blob([savedVerdicts], { type: "application/jsonl" }));
  createElement("a", { href, download: "verdicts.jsonl" }).click();
}

function handleChange() {
  saveButton.disabled = !store.answers.length;
  refreshMentionRows();
  document
    .querySelector("table.scores")
    ?.parentNode.replaceWith(renderScoreTable(estimateScores()));
}

saveButton.onclick = saveVerdicts;
store.addEventListener("change", handleChange);
addEventListener("beforeunload", (event) => {
  if (!store.isPersistent && store.formatVerdicts() !== savedVerdicts) event.preventDefault();
});
handleChange();
startRouter({
  overview: createOverview,
  sample: createSampleQueue,
  doubtful: () =>
    createReportQueue(pageData.doubtful, {
      title: "Doubtful mentions",
      description: "Those with the lowest confidence. They are no random sample, so give no score.",
    }),
  passages: () =>
    createReportQueue(pageData.passages, {
      title: "Passages",
      description: "Random sentences. They show what was missed, which precision does not.",
    }),
  strings: () => createStringsView(store),
  training: () => createElement("div"), // report.html has this view's content.
});
