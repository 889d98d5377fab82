"""Estimate precision and recall from a random sample of passages that the user has corrected."""

import hashlib
import math
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..corpus.training_corpus import TrainingCorpus
from ..evaluation.display import Table
from ..text.spans import SpanTable
from ..text.tokens import TokenTable, split_into_chunks
from .questions import Mention

_MAX_PASSAGE_TOKENS = 50
_SAMPLE_FRACTION, _MAX_SAMPLE_SIZE = 0.2, 1_000
_GOOD_SCORE, _MIN_COUNT = 0.7, 10
_Z_95 = 1.96


class Interval(NamedTuple):
    """An estimate from 0 to 1, with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.0%} ({self.low:.0%} to {self.high:.0%})"


class LabelEstimate(NamedTuple):
    """A label's scores on the corrected sample. A score is None if its count is 0."""

    precision: Interval | None
    recall: Interval | None
    prediction_count: int
    mention_count: int
    status: Literal["good", "poor", "unchecked"]


class Estimates(Table, dict[str, LabelEstimate]):
    """The estimate of each label: a dict that prints as a table."""

    def get_rows(self) -> list[list[str]]:
        rows = [
            [label, str(e.precision or "–"), str(e.recall or "–"), f"{e.mention_count:,}", e.status]
            for label, e in self.items()
        ]
        return [["label", "precision", "recall", "mentions", "status"], *rows]


def split_passages(tokens: TokenTable) -> SpanTable:
    """Split the text into passages of whole sentences, where possible."""
    is_sentence_start = tokens.is_sentence_start
    return SpanTable.from_rows(
        (part.start + start, part.start + end, 0)
        for part in tokens.get_passages()
        for start, end in split_into_chunks(
            np.arange(part.stop - part.start) + 1, _MAX_PASSAGE_TOKENS, is_sentence_start[part]
        )
    )


def reserve_passages(corpus: TrainingCorpus) -> tuple[SpanTable, NDArray]:
    """The sample's passages in random order, and the mask of the tokens that they reserve.

    The order is that of a hash of the document, so that it survives retraining on more text.
    """
    tokens, passages = corpus.tokens, split_passages(corpus.tokens)
    digests = [hashlib.sha256(doc.text.encode()).digest() for doc in corpus.docs]
    messages = (digests[tokens.doc[i]] + b"%d" % tokens.token[i] for i in passages.start)
    keys = np.array([int.from_bytes(hashlib.sha256(message).digest()[:7]) for message in messages])
    distinct, firsts = np.unique(keys, return_index=True)
    count = min(math.ceil(_SAMPLE_FRACTION * len(distinct)), _MAX_SAMPLE_SIZE)
    # A document's duplicates are reserved with it, since an answer applies to all of them.
    is_reserved = passages[keys <= distinct[count - 1]].get_token_mask(len(tokens))
    return passages[firsts[:count]], is_reserved


def estimate_scores(
    passages: Sequence[tuple[Collection[Mention], Collection[Mention]]], labels: Sequence[str]
) -> Estimates:
    """Estimate each label's scores from the predicted and the true mentions of each passage."""
    counts = np.zeros((3, len(labels), len(passages)))
    for column, (predicted, true) in enumerate(passages):
        for row, mentions in enumerate((set(predicted) & set(true), predicted, true)):
            for mention in mentions:
                counts[row, labels.index(mention.label), column] += 1
    estimates = Estimates()
    for label, correct, predicted_count, true_count in zip(labels, *counts, strict=True):
        scores = compute_interval(correct, predicted_count), compute_interval(correct, true_count)
        totals = int(predicted_count.sum()), int(true_count.sum())
        estimates[label] = LabelEstimate(*scores, *totals, _get_status(scores, totals))
    return estimates


def compute_interval(successes: NDArray, trials: NDArray) -> Interval | None:
    """Wilson's interval of a ratio of sums over passages, at the effective sample size."""
    if not (size := trials.sum()):
        return None
    value, passage_count = successes.sum() / size, np.count_nonzero(trials)
    # Errors cluster within a passage. If none or all are errors, assume that they do fully.
    if 0 < value < 1 and passage_count > 1:
        variance = np.square(successes - value * trials).sum() / size**2
        variance *= passage_count / (passage_count - 1)
        size = value * (1 - value) / max(variance, value * (1 - value) / size)
    else:
        size = size**2 / np.square(trials).sum()
    centre = value * size + _Z_95**2 / 2
    radius = _Z_95 * math.sqrt(size * value * (1 - value) + _Z_95**2 / 4)
    low, high = ((centre + sign * radius) / (size + _Z_95**2) for sign in (-1, 1))
    return Interval(float(value), float(np.clip(low, 0, value)), float(np.clip(high, value, 1)))


def _get_status(
    scores: Sequence[Interval | None], counts: Sequence[int]
) -> Literal["good", "poor", "unchecked"]:
    """A score is judged by its value if it has enough mentions, and otherwise by its interval."""
    for score, count in zip(scores, counts, strict=True):
        if score and (score.value if count >= _MIN_COUNT else score.high) < _GOOD_SCORE:
            return "poor"
    return "good" if min(counts) >= _MIN_COUNT else "unchecked"
