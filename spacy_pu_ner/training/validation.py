"""Validation without gold labels, by the recall of held-out terms."""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..corpus.supervision import Terms
from ..corpus.training_corpus import TrainingCorpus
from ..models.randomness import draw_seed
from ..text.arrays import count_occurrences, factorize_values
from ..text.normalization import normalize_term
from ..text.spans import SpanTable

# With a square, the score would estimate precision × recall (Lee and Liu 2003). Held-out terms are
# easier to find than other mentions, so their recall gets a higher power.
_RECALL_POWER = 3
# No term is held out from a label with fewer matched terms.
_MIN_TERM_COUNT = 8


class LabelMetrics(NamedTuple):
    """The validation metrics of one label."""

    mention_count: int
    token_fraction: float  # covered by the mentions, which estimates the label's prior
    held_out_count: int
    held_out_recall: float | None


class HeldOutTerms(NamedTuple):
    """A split of the term lists for validation."""

    remaining_terms: Terms
    matches: SpanTable  # those of the held-out terms that `remaining_terms` do not match too
    keys: NDArray  # the normalised term of each match


def sample_held_out_terms(
    corpus: TrainingCorpus, terms: Terms, fraction: float, rng: Generator
) -> HeldOutTerms:
    """Hold out `fraction` of each label's matched terms, in all their forms, but no pattern."""
    (matches, keys), seed = corpus.find_term_matches(terms), draw_seed(rng)
    held_out: set[str] = set()
    for label in range(len(corpus.labels)):
        if len(label_keys := set(keys[matches.label == label])) >= _MIN_TERM_COUNT:
            # Ordering by hash keeps the sample stable when a list is edited.
            ordered = sorted((zlib.crc32(f"{key} {seed}".encode()), key) for key in label_keys)
            held_out.update(key for _, key in ordered[: round(fraction * len(ordered))])
    remaining_terms = remove_terms(terms, held_out)
    mask = np.array([key in held_out for key in keys], dtype=bool)
    if mask.any():
        # A pattern, or another listed form of the term, may still match the same tokens.
        mask &= corpus.find_matches(remaining_terms).find_containing(matches) < 0
    return HeldOutTerms(remaining_terms, matches[mask], keys[mask])


def remove_terms(terms: Terms, keys: set[str]) -> Terms:
    """`terms` without those whose normalised form is in `keys`."""
    return {
        label: [t for t in entries if not (isinstance(t, str) and normalize_term(t) in keys)]
        for label, entries in terms.items()
    }


def evaluate_held_out_terms(
    corpus: TrainingCorpus, predictions: SpanTable, held_out: HeldOutTerms
) -> dict[str, LabelMetrics]:
    """Compute each label's metrics from the matches of held-out terms. Each term counts once."""
    _, matches, keys = held_out
    predicted_label = np.append(predictions.label, -1)[predictions.find_containing(matches)]
    term_ids = factorize_values(zip(keys, matches.label.tolist(), strict=True))
    weight, metrics = 1 / count_occurrences(term_ids), {}
    for index, (label, rate) in enumerate(corpus.compute_rates(predictions).items()):
        mask, count = matches.label == index, int((predictions.label == index).sum())
        is_recalled = predicted_label[mask] == index
        recall = float(np.average(is_recalled, weights=weight[mask])) if mask.any() else None
        metrics[label] = LabelMetrics(count, rate, round(weight[mask].sum()), recall)
    return metrics


def compute_validation_score(metrics: dict[str, LabelMetrics]) -> float | None:
    """Held-out recall³ / tagged fraction over all labels, or None if no term is held out.

    It is not an accuracy, and is comparable only for the same corpus and held-out terms.
    """
    rows = metrics.values()
    if not (term_count := sum(row.held_out_count for row in rows)):
        return None
    recall = sum(row.held_out_count * (row.held_out_recall or 0) for row in rows) / term_count
    fraction = sum(row.token_fraction for row in rows)
    return recall**_RECALL_POWER / fraction if fraction else 0.0
