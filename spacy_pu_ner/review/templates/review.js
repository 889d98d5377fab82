// The entry point of the page that `pu-ner review` serves.

import { showMessage, startRouter } from "app.js";
import { renderChanges } from "changes.js";
import { ReviewClient } from "client.js";
import { createButton, createElement, formatCount, formatPercent, replaceChildren } from "dom.js";
import { createActionLink, renderOverview, renderScoreTable } from "overview.js";
import { createQueue } from "queue.js";
import { createSearchView } from "search.js";

const client = new ReviewClient();
const retrainButton = document.querySelector("#retrain");
const changesElement = createElement("section");
const skippedIds = [];
let wasRetraining = false;

async function startRetraining() {
  await client.startRetraining();
  location.hash = "changes";
}

function getNextStep(scores, { counts, canRetrain, modelArgument }) {
  const hasStatus = (status) => scores.some((score) => score.status === status);
  const questionsLink = createActionLink("Answer questions", "#questions");
  if (canRetrain && counts.pending) {
    return {
      title: `retrain with ${formatCount(counts.pending, "new answer")}`,
      text: "The saved model and these scores do not reflect them yet.",
      action: createButton("Retrain now", startRetraining, { className: "primary" }),
    };
  }
  if (hasStatus("poor")) {
    return {
      title: "answer questions, then retrain",
      text: "The answers that change the model most come first. A poor label may also need more terms:",
      command: "pu-ner check TEXTS TERMS",
      action: questionsLink,
    };
  }
  if (hasStatus("unchecked")) {
    questionsLink.classList.remove("primary");
    return {
      title: "correct a random sample",
      text: "That measures each label's precision and recall. If you have annotated text, run:",
      command: `pu-ner evaluate ${modelArgument} GOLD`,
      action: [createActionLink("Correct the sample", "#sample"), " ", questionsLink],
    };
  }
  return {
    title: "tag your texts",
    text: "Every label is good.",
    command: `pu-ner tag ${modelArgument} TEXTS -o tagged.jsonl`,
  };
}

async function createOverview() {
  const [scores] = await Promise.all([client.getScores(), client.refreshState()]);
  const method =
    "Precision is the fraction of tagged mentions that are right, and recall the fraction of true " +
    "mentions that are tagged, in the random sample that you corrected.";
  const warnings = client.state.warnings.map((text) => ({ text }));
  return renderOverview(scores, getNextStep(scores, client.state), warnings, method);
}

function createQuestionQueue() {
  async function getNext() {
    const { answers, blocked_terms } = client.state.counts;
    const question = await client.getQuestion(false, skippedIds);
    return { question, status: `${formatCount(answers + blocked_terms, "answer")} saved` };
  }
  return createQueue({
    title: "Questions",
    description: "The answers that change the model most come first. Retrain after a few dozen.",
    store: client,
    getNext,
    onSkip: (question) => skippedIds.push(question.id),
  });
}

function createSampleQueue() {
  async function getNext() {
    const [question, scores] = await Promise.all([
      client.getQuestion(true, []),
      client.getScores(),
    ]);
    const status = `${formatCount(client.state.counts.sample_passages, "passage")} corrected`;
    return { question, status, footer: renderScoreTable(scores) };
  }
  return createQueue({
    title: "Random sample",
    description: "These passages measure the model, so it is never trained on your corrections.",
    store: client,
    getNext,
  });
}

function handleChange() {
  const { isRetraining, progress, counts, canRetrain } = client.state;
  const status = isRetraining ? formatPercent(progress.fraction) : counts.pending;
  const badge = Boolean(status) && createElement("span.counter", {}, status);
  replaceChildren(retrainButton, isRetraining ? "Retraining" : "Retrain", badge);
  retrainButton.disabled = isRetraining || !canRetrain;
  replaceChildren(changesElement, renderChanges(client.state));
  if (wasRetraining && !isRetraining) {
    if (progress.error) showMessage(`Retraining failed: ${progress.error}`, { isError: true });
    else showMessage("The new model is saved.");
    if (document.body.dataset.view === "overview") showView();
  }
  wasRetraining = isRetraining;
}

retrainButton.onclick = startRetraining;
client.addEventListener("change", handleChange);
await client.refreshState();
// Another tab may have answered or started retraining.
addEventListener("focus", () => client.refreshState());
const showView = startRouter({
  overview: createOverview,
  sample: createSampleQueue,
  questions: createQuestionQueue,
  search: (parameters) => createSearchView(client, parameters.get("query") ?? ""),
  changes: () => changesElement,
});
