"""What classification knows of each candidate span."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..text.arrays import count_occurrences
from ..text.spans import SpanTable
from .estimators import normalize_rows
from .features import WIDTH, blend_strings, compute_string_ids, gather_neighbors, pool_tokens
from .protocols import StepInput

_LAST_TOKEN_WEIGHT, _NEIGHBOR_WEIGHT, _FREQUENCY_POWER = 0.4, 0.7, -0.65


@dataclass(frozen=True)
class CandidateTable:
    """Each array has a row per candidate, except the two of the unseen terms."""

    vectors: NDArray  # of its tokens and neighbours, with unit mean variance
    listed: NDArray  # the labels of a match in equal parts, shape (candidates, labels)
    is_rejected: NDArray  # whether the user says that it is no mention
    string_ids: NDArray
    weight: NDArray  # lower for a frequent string
    unseen_vectors: NDArray
    unseen_labels: NDArray

    @property
    def is_listed(self) -> NDArray:
        return self.listed.any(1)

    @classmethod
    def from_spans(cls, inputs: StepInput, spans: SpanTable) -> Self:
        """Describe the non-overlapping `spans`."""
        components, ids = inputs.encoded.components, compute_string_ids(inputs.corpus, spans)
        is_rejected = spans.has_same_bounds(inputs.rejected[inputs.rejected.score == 1])
        matches = inputs.matches[inputs.matches.has_same_bounds(spans)]
        listed = np.zeros((len(spans), len(inputs.corpus.labels)), dtype=np.float32)
        listed[spans.start.searchsorted(matches.start), matches.label] = 1
        listed /= listed.sum(1, keepdims=True).clip(1)
        weight = count_occurrences(ids).astype(np.float32) ** _FREQUENCY_POWER
        neighbors = gather_neighbors(inputs.corpus.tokens, components[:, : WIDTH // 2], spans)
        rows = np.hstack([_pool_spans(components, spans), _NEIGHBOR_WEIGHT * np.hstack(neighbors)])
        rows = blend_strings(rows - np.average(rows, 0, weight), ids)
        unseen, unseen_labels = _pool_spans(*inputs.unseen_terms), inputs.unseen_terms[1].label
        unseen = np.pad(unseen, ((0, 0), (0, rows.shape[1] - unseen.shape[1])))
        # A term with no context is offset from its mentions, about equally for all labels.
        membership = listed * weight[:, None]
        means = membership.T @ rows / membership.sum(0).clip(1e-6)[:, None]
        unseen += (means[unseen_labels] - unseen).sum(0) / max(len(unseen), 1)
        rows, unseen = (normalize_rows(part) * rows.shape[1] ** 0.5 for part in (rows, unseen))
        return cls(rows, listed, is_rejected, ids, weight, unseen, unseen_labels)


def _pool_spans(components: NDArray, spans: SpanTable) -> NDArray:
    mean, last = pool_tokens(components[:, :WIDTH], spans), components[spans.end - 1, :WIDTH]
    return mean + _LAST_TOKEN_WEIGHT * (last - mean)
