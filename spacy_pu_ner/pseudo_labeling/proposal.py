"""Span proposal: one linear scorer of all spans, shared by the labels."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from spacy.util import registry

from ..text.spans import SpanTable
from ..text.tokens import TokenTable
from .estimators import FOLD_COUNT, SAMPLE_SIZE, assign_word_folds, fit_folds
from .features import compute_span_weights, gather_neighbors, pool_tokens
from .protocols import StepInput
from .selection import select_spans

_LENGTH_BINS, _LENGTH_SCALE = 6, 10.0
# A rejected span counts as this many random ones, until they outweigh those.
_REJECTED_WEIGHT = 10.0


@registry.misc("spacy_pu_ner.LinearProposer.v1")
@dataclass(frozen=True)
class LinearProposer:
    """Learns the matches against random spans and against spans that overlap a match.

    In later rounds of self-training, the previous predictions are positives too.

    l2_penalty (float): For the matches alone. It is divided by the total weight of the positives.
    prediction_weight (float): The weight of the previous predictions, where the matches have 1.
    """

    l2_penalty: float = 0.1
    prediction_weight: float = 2.0

    def propose_spans(self, inputs: StepInput, rng: Generator) -> SpanTable:
        tokens, features = inputs.corpus.tokens, inputs.token_features
        max_length = np.clip(inputs.matches.length.max() + 2, _LENGTH_BINS, 32)
        word_folds = assign_word_folds(inputs.corpus.token_ids, rng)
        weights = self._fit_scorers(inputs, word_folds, max_length, rng)
        logits = _score_all_spans(tokens, features, weights.mean(0), max_length)
        candidates = select_spans(inputs, logits)
        # Scored by a model that never saw their string, matches are comparable with the rest.
        scores, fold = np.empty(len(candidates)), _assign_folds(candidates, word_folds)
        for batch in np.array_split(np.arange(len(candidates)), len(candidates) // 2_000 + 1):
            rows = _extract_features(tokens, features, candidates[batch])
            scores[batch] = np.einsum("ij,ij->i", rows, weights[fold[batch]])
        return replace(candidates, score=scores)

    def _fit_scorers(
        self, inputs: StepInput, word_folds: NDArray, max_length: int, rng: Generator
    ) -> NDArray:
        """The weights of a scorer for each fold."""
        corpus, tokens = inputs.corpus, inputs.corpus.tokens
        positives, weight = inputs.matches, compute_span_weights(corpus, inputs.matches)
        weight *= inputs.matches.score / (weight @ inputs.matches.score)
        if (previous := inputs.supervision.previous_predictions) and self.prediction_weight:
            extra = self.prediction_weight * compute_span_weights(corpus, previous, power=0.5)
            positives, weight = positives.append_spans(previous), np.append(weight, extra)
        sample = rng.choice(len(positives), SAMPLE_SIZE, p=weight / weight.sum())
        index, count = np.unique(sample, return_counts=True)
        fold = _assign_folds(positives, word_folds)
        shifted, is_valid = _shift_boundaries(tokens, positives[source := np.tile(sample, 2)], rng)
        is_valid &= is_valid.cumsum() <= SAMPLE_SIZE
        negatives = _sample_spans(tokens, max_length, rng).append_spans(
            _sample_rejected(inputs, rng)
        )
        groups = (
            (positives[index], count, fold[index]),
            (shifted[is_valid], np.ones(is_valid.sum()), fold[source[is_valid]]),
            (negatives, negatives.score, np.full(len(negatives), -1)),
        )
        models = fit_folds(
            [(_extract_features(tokens, inputs.token_features, s), w, f) for s, w, f in groups],
            self.l2_penalty / np.sqrt(weight.sum()),
        )
        # Each span has one length bin, so the bins can absorb the intercept.
        models[:, -_LENGTH_BINS - 1 : -1] += models[:, -1:] / _LENGTH_SCALE
        return models[:, :-1]


def _assign_folds(spans: SpanTable, word_folds: NDArray) -> NDArray:
    """A string's fold is a hash of its outer words and its length."""
    return (2 * word_folds[spans.start] + word_folds[spans.end - 1] + spans.length) % FOLD_COUNT


def _sample_rejected(inputs: StepInput, rng: Generator) -> SpanTable:
    """Spans that the user says are no mentions, with their weights as scores."""
    spans = inputs.rejected[
        rng.permutation(np.flatnonzero(inputs.rejected.score == 1))[:SAMPLE_SIZE]
    ]
    weight = compute_span_weights(inputs.corpus, spans) if spans else spans.score
    return replace(spans, score=(SAMPLE_SIZE * weight).clip(max=_REJECTED_WEIGHT))


def _sample_spans(tokens: TokenTable, max_length: int, rng: Generator) -> SpanTable:
    frequency = np.arange(1, max_length + 1) ** -1.3
    start = rng.integers(len(tokens), size=SAMPLE_SIZE)
    length = 1 + rng.choice(max_length, SAMPLE_SIZE, p=frequency / frequency.sum())
    return SpanTable(start, (start + length).clip(max=len(tokens)), 0 * start, np.ones(len(start)))


def _shift_boundaries(
    tokens: TokenTable, spans: SpanTable, rng: Generator
) -> tuple[SpanTable, NDArray]:
    """Move one boundary or both, and say which results overlap the original within its line."""
    shift = rng.geometric(0.55, (2, len(spans))) * rng.choice([-1, 1], (2, len(spans)))
    side = rng.integers(3, size=len(spans))
    start, end = spans.start + shift[0] * (side != 1), spans.end + shift[1] * (side != 0)
    is_valid = (start >= 0) & (end <= len(tokens)) & (start < end)
    is_valid &= (start < spans.end) & (end > spans.start)
    line = tokens.is_line_start.cumsum()
    is_valid[is_valid] = line[start[is_valid]] == line[end[is_valid] - 1]
    return replace(spans, start=start, end=end), is_valid


def _extract_features(tokens: TokenTable, features: NDArray, spans: SpanTable) -> NDArray:
    """The first and last token, the two neighbours, the sum over √length, and the length."""
    length = spans.length.astype(np.float32)[:, None]
    length_bin = np.eye(_LENGTH_BINS, dtype=np.float32)[spans.length.clip(max=_LENGTH_BINS) - 1]
    return np.hstack(
        [
            features[spans.start],
            features[spans.end - 1],
            *gather_neighbors(tokens, features, spans),
            pool_tokens(features, spans) * np.sqrt(length),
            _LENGTH_SCALE * length_bin,
        ]
    )


def _score_all_spans(
    tokens: TokenTable, features: NDArray, weights: NDArray, max_length: int
) -> NDArray:
    """`_extract_features(...) @ weights` for each start and length, in time linear in tokens."""
    first, last, before, after, inside = weights[:-_LENGTH_BINS].reshape(5, -1) @ features.T
    first += np.roll(before, 1) * ~tokens.is_line_start
    last += np.roll(after * ~tokens.is_line_start, -1)
    total, line = np.append(0, inside.cumsum(dtype=float)), tokens.is_line_start.cumsum()
    logits = np.full((len(tokens), max_length), -np.inf, dtype=np.float32)
    for length in range(1, min(max_length, len(tokens)) + 1):
        count = len(tokens) - length + 1
        scores = first[:count] + last[length - 1 :] + (total[length:] - total[:count]) / length**0.5
        scores += _LENGTH_SCALE * weights[-_LENGTH_BINS:][min(length, _LENGTH_BINS) - 1]
        logits[:count, length - 1] = np.where(line[:count] == line[length - 1 :], scores, -np.inf)
    return logits
