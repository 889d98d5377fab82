"""report.html: select the mentions, sentences and strings that it shows."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..text.normalization import normalize_term
from ..text.spans import SpanTable
from ..training.self_training import TrainingResult
from .excerpts import ExcerptTable
from .page import render_template

_SAMPLE_SIZE_PER_LABEL, _LEAST_CONFIDENT_COUNT, _PASSAGE_COUNT = 30, 25, 30
_STRINGS_PER_LABEL, _CONTEXTS_PER_STRING = 50, 2


def render_page(metrics: dict[str, Any], result: TrainingResult) -> str:
    """Render `result` and its `compute_metrics` as HTML that loads nothing and escapes all text."""
    warnings = [
        {"label": label, "text": text}
        for label, row in metrics["labels"].items()
        for text in row["warnings"]
    ]
    data = build_report_data(result) | {"warnings": warnings}
    return render_template("report.html", data, **metrics)


def build_report_data(result: TrainingResult) -> dict[str, Any]:
    """The questions of each view and the excerpts that they index. The draws are seeded."""
    excerpts, predictions, rng = ExcerptTable(result), result.predictions, np.random.default_rng(0)
    shuffled = predictions[rng.permutation(len(predictions))]
    untagged = result.matches[~result.matches.has_overlap(predictions)]
    least_confident = np.argsort(predictions.score, kind="stable")[:_LEAST_CONFIDENT_COUNT]
    passage_indices = rng.permutation(len(excerpts))[:_PASSAGE_COUNT].tolist()
    learned = {(normalize_term(entry.term), entry.label) for entry in result.learned_terms}
    return {
        "labels": list(result.corpus.labels),
        "sample": [excerpts.add_mention(shuffled, i) for i in _interleave_labels(shuffled)],
        "doubtful": [excerpts.add_mention(predictions, index) for index in least_confident],
        "passages": list(map(excerpts.add_passage, passage_indices)),
        "strings": {
            "tagged": _list_strings(result, excerpts, shuffled),
            "learned": _list_strings(result, excerpts, shuffled, learned),
            "untagged": _list_strings(result, excerpts, untagged[rng.permutation(len(untagged))]),
        },
        "excerpts": excerpts.rows,
    }


def _interleave_labels(shuffled: SpanTable) -> Iterator[int]:
    """Indices of a sample of each label in round-robin order, so that each prefix is a sample."""
    samples = (np.flatnonzero(shuffled.label == label) for label in np.unique(shuffled.label))
    ranked = (pair for sample in samples for pair in enumerate(sample[:_SAMPLE_SIZE_PER_LABEL]))
    return (int(index) for _, index in sorted(ranked))


def _list_strings(
    result: TrainingResult,
    excerpts: ExcerptTable,
    spans: SpanTable,
    allowed_keys: set[tuple[str, str]] | None = None,
) -> list[dict[str, Any]]:
    """The most frequent strings of each label in `spans`, each with its first few mentions."""
    corpus, groups = result.corpus, defaultdict(list)
    for index, key in enumerate(corpus.get_keys(spans)):
        groups[key, corpus.labels[spans.label[index]]].append(index)
    listed_keys, texts = set(corpus.get_keys(result.matches)), corpus.tokens.get_texts(spans)
    rows, row_counts = [], dict.fromkeys(corpus.labels, 0)
    for (key, label), indices in sorted(groups.items(), key=lambda item: -len(item[1])):
        is_allowed = allowed_keys is None or (key, label) in allowed_keys
        if is_allowed and row_counts[label] < _STRINGS_PER_LABEL:
            row_counts[label] += 1
            mentions = [excerpts.add_mention(spans, i) for i in indices[:_CONTEXTS_PER_STRING]]
            row = {"text": texts[indices[0]], "label": label, "count": len(indices)}
            rows.append(row | {"isListed": key in listed_keys, "mentions": mentions})
    return rows
