// The first screen: the status of each label, and the next step.

import { createChip, createElement, createNote, formatCount, formatPercent } from "dom.js";

// Equal to the thresholds in estimation.py.
export const GOOD_SCORE = 0.7;
export const MIN_COUNT = 10;
const MAX_NAMED_LABELS = 4;
const STATUS_NAMES = { poor: "Poor", good: "Good", unchecked: "Unchecked" };
const METRIC_NAMES = { precision: "Precision", recall: "Recall" };

// A score is {label, status, count, precision, recall}. `count` is the number of checked mentions.
// Each metric is {value, low, high}, null if it is not known yet, or absent if it is not measured.
const getMetrics = (score) => Object.keys(METRIC_NAMES).filter((metric) => metric in score);

function summarizeStatuses(scores) {
  const groups = Object.groupBy(scores, (score) => score.status);
  if (groups.unchecked?.length === scores.length) return "No label is checked yet.";
  const sentences = Object.keys(STATUS_NAMES)
    .filter((status) => groups[status])
    .map((status) => {
      const labels = groups[status].map((score) => score.label);
      const subject =
        labels.length > MAX_NAMED_LABELS
          ? formatCount(labels.length, "label")
          : new Intl.ListFormat("en-GB").format(labels);
      return `${subject} ${labels.length === 1 ? "is" : "are"} ${status}.`;
    });
  return sentences.join(" ");
}

function renderInterval(interval) {
  if (!interval) return createElement("span.note", {}, "–");
  const { value, low, high } = interval;
  const bar = createElement("span.interval");
  for (const [name, fraction] of Object.entries({ value, low, high })) {
    bar.style.setProperty(`--${name}`, fraction);
  }
  const range = createElement("small", {}, ` ${formatPercent(low)} to ${formatPercent(high)}`);
  return [createElement("strong", {}, formatPercent(value)), range, bar];
}

export function renderScoreTable(scores) {
  const metrics = getMetrics(scores[0]);
  const names = ["Label", "Status", ...metrics.map((metric) => METRIC_NAMES[metric]), "Checked"];
  const rows = scores.map((score) => {
    const metricCells = metrics.map((metric) => {
      const cell = createElement(`td.metric.${metric}`, {}, renderInterval(score[metric]));
      cell.dataset.name = METRIC_NAMES[metric];
      return cell;
    });
    return createElement(
      `tr.${score.status}`,
      {},
      createElement("th", { scope: "row" }, createChip(score.label)),
      createElement("td", {}, createElement("span.label-status", {}, STATUS_NAMES[score.status])),
      metricCells,
      createElement("td.count", {}, score.count),
    );
  });
  const header = createElement(
    "tr",
    {},
    names.map((name) => createElement("th", {}, name)),
  );
  const sections = [createElement("thead", {}, header), createElement("tbody", {}, rows)];
  return createElement("div.panel", {}, createElement("table.scores", {}, sections));
}

/** `step` is {title, text, action, command}, and `method` says where the scores come from. */
export function renderOverview(scores, step, warnings, method) {
  const getRank = (score) => Object.keys(STATUS_NAMES).indexOf(score.status);
  const renderWarning = ({ label, text }) =>
    createElement("p.warning", {}, label && [createChip(label), " "], text);
  return createElement(
    "section",
    {},
    createElement("h2.summary", {}, summarizeStatuses(scores)),
    createElement(
      "div.panel.next-step",
      {},
      createElement("h3", {}, `Next: ${step.title}`),
      createElement("p", {}, step.text),
      step.command && createElement("pre", {}, step.command),
      step.action,
    ),
    warnings.map(renderWarning),
    renderScoreTable(scores.toSorted((a, b) => getRank(a) - getRank(b))),
    createNote(
      `${method} Ranges are 95% intervals. A label is good with ${formatPercent(GOOD_SCORE)} or `,
      `more on at least ${MIN_COUNT} mentions, and poor with less.`,
    ),
  );
}

export const createActionLink = (text, href) => createElement("a.button.primary", { href }, text);
