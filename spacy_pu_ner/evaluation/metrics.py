"""Metrics of a training result that need no gold labels. None of them is an accuracy."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..pipeline.serialization import serialize_round
from ..training.self_training import TrainingResult

logger = logging.getLogger(__name__)

_CONFIDENCE_BINS = 10
# The warnings are for gross failures, so these thresholds have wide margins.
_MIN_AGREEMENT = 1 / 3
_MIN_HELD_OUT_RECALL, _MIN_HELD_OUT_COUNT = 0.25, 5
_MAX_RATE, _MAX_STOP_WORD_FRACTION, _MAX_GROWTH = 0.2, 0.1, 5


def compute_metrics(result: TrainingResult) -> dict[str, Any]:
    """The contents of metrics.json, which docs/review.md describes. They hold none of the text."""
    corpus, matches, spans = result.corpus, result.matches, result.predictions
    tokens, is_new = corpus.tokens, find_unlisted_predictions(result)
    keys = np.array(corpus.get_keys(spans), dtype=object)
    has_content = np.isin(range(len(spans)), spans.get_span_indices(len(tokens))[~tokens.is_stop])
    # A term under several labels cannot be tagged as all of them.
    unambiguous = matches[~matches.is_ambiguous]
    agrees = np.append(spans.label, -1)[spans.find_containing(unambiguous)] == unambiguous.label
    validation = [entry for entry in result.history if entry.is_accepted][-1].label_metrics
    rates, match_rates = corpus.compute_rates(spans), corpus.compute_rates(matches)
    labels = {}
    for index, label in enumerate(corpus.labels):
        mask = spans.label == index
        histogram, _ = np.histogram(spans.score[mask].clip(0, 1), _CONFIDENCE_BINS, (0, 1))
        row = {
            "mentions": int(mask.sum()),
            "listed_mentions": int((mask & ~is_new).sum()),
            "new_mentions": int((mask & is_new).sum()),
            "new_strings": len(set(keys[mask & is_new])),
            "learned_terms": sum(entry.label == label for entry in result.learned_terms),
            "hidden_terms": validation[label].held_out_count,
            "hidden_recall": validation[label].held_out_recall,
            "rate": rates[label],
            "list_rate": match_rates[label],
            "list_agreement": _compute_mean(agrees[unambiguous.label == index]),
            "stop_word_share": _compute_mean((~has_content & is_new)[mask]),
            "mean_confidence": _compute_mean(spans.score[mask]),
            "confidence": histogram.tolist(),
        }
        first_count = result.history[0].label_metrics[label].mention_count
        warnings = [*_detect_collapse(row), *_detect_drift(row, first_count)]
        labels[label] = row | {"warnings": warnings}
    rounds = list(map(serialize_round, result.history))
    return {"documents": len(corpus.docs), "words": len(tokens), "labels": labels, "rounds": rounds}


def log_warnings(result: TrainingResult) -> None:
    """Log the warnings that the report shows."""
    for label, row in compute_metrics(result)["labels"].items():
        for warning in row["warnings"]:
            logger.warning(f"Warning for {label!r}. {warning}")


def find_unlisted_predictions(result: TrainingResult) -> NDArray:
    """For each prediction, whether the user's term lists lack its text."""
    known = set(result.corpus.get_keys(result.matches))
    return np.array([key not in known for key in result.corpus.get_keys(result.predictions)], bool)


def _compute_mean(values: NDArray) -> float | None:
    return float(values.mean()) if len(values) else None


def _detect_collapse(row: dict[str, Any]) -> Iterator[str]:
    hint = "Add more, and more varied, terms that occur in the text."
    if not row["mentions"]:
        yield f"Collapsed: nothing is tagged. {hint}"
    elif row["list_agreement"] is not None and row["list_agreement"] < _MIN_AGREEMENT:
        yield (
            f"Collapsed: only {row['list_agreement']:.0%} of the list's matches get this label. "
            "Look for wrong terms, or for another label that means much the same."
        )
    elif not row["new_mentions"]:
        yield f"Collapsed to the list: nothing new is found. {hint}"
    elif row["hidden_terms"] >= _MIN_HELD_OUT_COUNT and row["hidden_recall"] < _MIN_HELD_OUT_RECALL:
        yield f"Weak: only {row['hidden_recall']:.0%} of the hidden terms were found. {hint}"


def _detect_drift(row: dict[str, Any], first_count: int) -> Iterator[str]:
    hint = "Run `pu-ner check`, and remove common words from the list."
    if row["rate"] > max(_MAX_RATE, 2 * row["list_rate"]):
        yield f"Run away: {row['rate']:.0%} of all words get this label. {hint}"
    elif (row["stop_word_share"] or 0) > _MAX_STOP_WORD_FRACTION:
        yield f"Run away: {row['stop_word_share']:.0%} of the mentions are stop words. {hint}"
    elif row["mentions"] > _MAX_GROWTH * first_count > 0:
        yield (
            f"May have run away: the mentions grew from {first_count:,} to {row['mentions']:,} "
            "over the rounds. Inspect the learned terms."
        )
