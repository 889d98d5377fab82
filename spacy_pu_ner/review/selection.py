"""Select the questions whose answers change the model most.

A string's value grows with its frequency and with the probability that the model is wrong about
it. A Gaussian process over the strings' vectors updates that probability from the answers, and
its variance discounts the strings that resemble one that was asked.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from ..corpus.training_corpus import TrainingCorpus
from ..io.annotations import Gold
from ..text.arrays import factorize_values
from ..text.spans import SpanTable

_VECTOR_WIDTH = 192
_KERNEL_SHARPNESS, _NOISE_VARIANCE = 3.0, 0.5
_MAX_ANSWER_COUNT = 1_000
_FREQUENCY_EXPONENT = 0.6
# The probability that an untagged span is a mention, at least, and if it matches a term.
_MIN_MISS_PROBABILITY, _MATCH_MISS_PROBABILITY = 0.1, 0.5


@dataclass(frozen=True)
class CandidatePool:
    """The spans that may be asked about. Each array has a row per span."""

    spans: SpanTable  # scored by the probability that the model is wrong
    is_predicted: NDArray
    string_ids: NDArray
    vectors: NDArray  # of length 1, or 0 if there is no encoder

    @classmethod
    def from_spans(
        cls,
        corpus: TrainingCorpus,
        components: NDArray,
        predictions: SpanTable,
        pseudo_labels: SpanTable,
        matches: SpanTable,
    ) -> Self:
        """Pool the `predictions` with the `pseudo_labels` and `matches` that they leave untagged.

        components (NDArray): The vector of each token.
        """
        scores = dict(zip(pseudo_labels.to_rows(), pseudo_labels.score.tolist(), strict=True))
        agreement = np.array([scores.get(row, 0.0) for row in predictions.to_rows()])
        predictions = replace(predictions, score=1 - predictions.score * (1 + agreement) / 2)
        matches = replace(matches, score=np.full(len(matches), _MATCH_MISS_PROBABILITY))
        matches = matches[~matches.has_overlap(predictions)].drop_duplicates()
        misses = pseudo_labels[~pseudo_labels.has_overlap(predictions | matches)]
        misses = replace(misses, score=np.maximum(misses.score, _MIN_MISS_PROBABILITY))
        spans = predictions | matches | misses
        means = spans.pool_mean(torch.from_numpy(components[:, :_VECTOR_WIDTH]))
        vectors = torch.nn.functional.normalize(means - means.mean(0)).numpy()
        string_ids = factorize_values(corpus.get_keys(spans))
        return cls(spans, spans.has_same_bounds(predictions), string_ids, vectors)

    def select_spans(self, gold: Gold, is_allowed: NDArray, count: int) -> SpanTable:
        """Up to `count` of the spans that are `is_allowed` and unanswered, the best first."""
        spans, ids = self.spans, self.string_ids
        is_answered = gold.find_known(spans) | spans.has_same_bounds(gold.rejected)
        # Each string is asked about once, where the model is most probably wrong about it.
        indices = np.flatnonzero(is_allowed & ~np.isin(ids, ids[is_answered]))
        indices = indices[np.argsort(-spans.score[indices], kind="stable")]
        indices = indices[np.unique(ids[indices], return_index=True)[1]]
        if not len(indices):
            return spans[indices]
        frequency = np.bincount(ids)[ids[indices]]
        error = np.bincount(ids, spans.score)[ids[indices]] / frequency
        answered = np.flatnonzero(is_answered)
        answered = answered[:: len(answered) // _MAX_ANSWER_COUNT + 1]
        vectors, known = self.vectors[indices], self.vectors[answered]
        covariance = _compute_kernel(known, known) + _NOISE_VARIANCE * np.eye(len(known))
        cholesky = np.linalg.cholesky(covariance)
        factors = solve_triangular(cholesky, _compute_kernel(known, vectors), lower=True)
        residual = self._find_errors(gold, answered) - spans.score[answered]
        error += solve_triangular(cholesky, residual, lower=True) @ factors
        value = error.clip(0.02, 1) * frequency**_FREQUENCY_EXPONENT
        return spans[indices[_select_varied(value, vectors, factors, count)]]

    def _find_errors(self, gold: Gold, indices: NDArray) -> NDArray:
        """Whether the model is wrong about each of the answered spans at `indices`."""
        spans, mentions = self.spans[indices], set(gold.mentions.to_rows())
        is_wrong = np.array([row not in mentions for row in spans.to_rows()], dtype=bool)
        return np.where(self.is_predicted[indices], is_wrong, spans.has_overlap(gold.mentions))


def _compute_kernel(left: NDArray, right: NDArray) -> NDArray:
    return np.exp(_KERNEL_SHARPNESS * (left @ right.T - 1))


def _select_varied(value: NDArray, vectors: NDArray, factors: NDArray, count: int) -> list[int]:
    """Greedily maximise `value` times the posterior variance, given the earlier selections.

    factors (NDArray): The Cholesky factors of the answers' covariance with each row of `vectors`.
    """
    count, row_count, selected = min(count, len(value)), len(factors), []
    variance, value = 1 - np.square(factors).sum(0), value.copy()
    factors = np.vstack([factors, np.zeros((count, len(value)))], dtype=np.float32)
    for row in range(row_count, row_count + count):
        selected.append(index := int(np.argmax(value * variance.clip(1e-6))))
        covariance = _compute_kernel(vectors[index], vectors) - factors[:row, index] @ factors[:row]
        factors[row] = covariance / np.sqrt(variance[index] + _NOISE_VARIANCE)
        variance -= np.square(factors[row])
        value[index] = -1
    return selected
