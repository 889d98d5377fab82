"""Labelled token spans, stored as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray


class Match(NamedTuple):
    """A labelled span of a Doc, from token `start` up to token `end`."""

    start: int
    end: int
    label: str


@dataclass(frozen=True)
class SpanTable:
    """Spans over a `TokenTable`, in order. Each label is an index, each end exclusive."""

    start: NDArray
    end: NDArray
    label: NDArray
    score: NDArray

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[int, int, int]]) -> Self:
        """Create spans of score 1 from (start, end, label) rows."""
        start, end, label = np.array(sorted(rows), dtype=np.int64).reshape(-1, 3).T
        return cls(start, end, label, np.ones(len(start)))

    @classmethod
    def from_flags(cls, inside: NDArray, begins: NDArray) -> Self:
        """Create a span of each run of `inside` tokens, split before each that `begins`."""
        continues = np.zeros(len(inside) + 1, dtype=bool)
        continues[1:-1] = inside[1:] & inside[:-1] & ~begins[1:]
        start = (inside & ~continues[:-1]).nonzero()[0]
        end = (inside & ~continues[1:]).nonzero()[0] + 1
        return cls(start, end, np.zeros(len(start), dtype=np.int64), np.ones(len(start)))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, index: NDArray) -> Self:
        return type(self)(*(field[index] for field in vars(self).values()))

    def __or__(self, other: Self) -> Self:
        """The spans of both, sorted by start."""
        both = self.append_spans(other)
        return both[np.argsort(both.start, kind="stable")]

    def append_spans(self, other: Self) -> Self:
        """The spans of `other` after these, unsorted."""
        fields = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, fields))

    @property
    def length(self) -> NDArray:
        """The number of tokens in each span."""
        return self.end - self.start

    @property
    def is_ambiguous(self) -> NDArray:
        """Whether each span has the same start as another, as a term under several labels does."""
        repeats = np.diff(self.start, prepend=-1, append=-1) == 0
        return repeats[:-1] | repeats[1:]

    def to_rows(self) -> list[tuple[int, int, int]]:
        """The (start, end, label) of each span."""
        return list(zip(self.start.tolist(), self.end.tolist(), self.label.tolist(), strict=True))

    def expand_tokens(self) -> tuple[NDArray, NDArray]:
        """The position of every token in every span, and the index of that span."""
        length = self.length
        span, offset = np.arange(len(length)).repeat(length), self.end - length.cumsum()
        return np.arange(len(span)) + offset[span], span

    def broadcast_to_tokens(self, token_count: int, values: NDArray, default: float = 0) -> NDArray:
        """For each token, the value of the span that it lies in."""
        token_values = np.full(token_count, default, dtype=values.dtype)
        token, span = self.expand_tokens()
        token_values[token] = values[span]
        return token_values

    def get_span_indices(self, token_count: int) -> NDArray:
        """For each token, the index of the span that it lies in, or -1."""
        return self.broadcast_to_tokens(token_count, np.arange(len(self)), -1)

    def get_token_mask(self, token_count: int) -> NDArray:
        """For each token, whether it lies in a span."""
        return self.get_span_indices(token_count) >= 0

    def pool_mean(self, values: torch.Tensor) -> torch.Tensor:
        """Average a row for each token into a row for each span."""
        if not len(self):
            return values[:0].float()
        token = torch.as_tensor(self.expand_tokens()[0], device=values.device)
        length = torch.as_tensor(self.length, device=values.device)
        return torch.segment_reduce(values[token].float(), "mean", lengths=length, unsafe=True)

    def find_containing(self, others: Self) -> NDArray:
        """For each of `others`, the index of the span here that contains it, or -1."""
        nearest = np.searchsorted(self.start, others.start, side="right") - 1
        return np.where(np.append(self.end, 0)[nearest] >= others.end, nearest, -1)

    def has_overlap(self, others: Self) -> NDArray:
        """For each span here, whether it shares a token with any of `others`."""
        first_ending_after = np.searchsorted(others.end, self.start, side="right")
        return first_ending_after < np.searchsorted(others.start, self.end)

    def has_same_bounds(self, others: Self) -> NDArray:
        """For each span here, whether one of `others` has the same start and end."""
        return np.isin(self.start << 32 | self.end, others.start << 32 | others.end)

    def drop_duplicates(self) -> Self:
        """One span for each start, where a term under several labels gave several."""
        return self[np.unique(self.start, return_index=True)[1]]

    def trim_edges(self, may_be_edge: NDArray) -> Self:
        """Shrink each span to its outermost tokens that may be an edge; drop it if it has none."""
        edges = may_be_edge.nonzero()[0]
        first, stop = edges.searchsorted(self.start), edges.searchsorted(self.end)
        kept = first < stop
        start, end = edges[first[kept]], edges[stop[kept] - 1] + 1
        return type(self)(start, end, self.label[kept], self.score[kept])
