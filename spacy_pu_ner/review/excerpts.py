"""Excerpts of the corpus, in the JSON form that the front end renders."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Span

from ..text.spans import SpanTable
from ..text.tokens import split_into_chunks
from ..training.self_training import TrainingResult

_MAX_EXCERPT_TOKENS = 80


def serialize_excerpt(excerpt: Span) -> dict[str, Any]:
    """The text of `excerpt`, and its non-space tokens as code point offsets into that text."""
    offset = excerpt.start_char
    tokens = [(t.idx - offset, t.idx + len(t) - offset) for t in excerpt if not t.is_space]
    return {"text": excerpt.text, "tokens": tokens}


class ExcerptTable:
    """Partitions a corpus into sentences, and collects in `rows` those that questions refer to.

    Each mention lies in exactly one excerpt, so it has one identity wherever the report shows it.
    """

    def __init__(self, result: TrainingResult) -> None:
        self.rows: list[dict[str, Any]] = []
        self._corpus, self._predictions = result.corpus, result.predictions
        self._bounds = _find_excerpt_bounds(result)
        self._row_indices: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def add_mention(self, spans: SpanTable, span_index: int) -> dict[str, Any]:
        """Return a question about one of `spans`, and add its excerpt to `rows`."""
        index = int(self._bounds.searchsorted(spans.start[span_index], "right")) - 1
        span = self._serialize_span(spans, span_index, self._get_excerpt(index))
        return {"excerpt": self._add_row(index), **span}

    def add_passage(self, index: int) -> dict[str, Any]:
        """Return a question about the whole excerpt at `index`, and add it to `rows`."""
        row_index = self._add_row(index)
        end = len(self.rows[row_index]["text"])
        return {"excerpt": row_index, "start": 0, "end": end, "label": None, "isPassage": True}

    def _add_row(self, index: int) -> int:
        if index not in self._row_indices:
            excerpt, predictions = self._get_excerpt(index), self._predictions
            span_indices = range(*predictions.start.searchsorted(self._bounds[index : index + 2]))
            spans = [self._serialize_span(predictions, i, excerpt) for i in span_indices]
            self._row_indices[index] = len(self.rows)
            self.rows.append(serialize_excerpt(excerpt) | {"spans": spans})
        return self._row_indices[index]

    def _get_excerpt(self, index: int) -> Span:
        return self._get_doc_span(self._bounds[index], self._bounds[index + 1])

    def _get_doc_span(self, start: int, end: int) -> Span:
        tokens = self._corpus.tokens
        return self._corpus.docs[tokens.doc[start]][tokens.token[start] : tokens.token[end - 1] + 1]

    def _serialize_span(self, spans: SpanTable, index: int, excerpt: Span) -> dict[str, Any]:
        span = self._get_doc_span(spans.start[index], spans.end[index])
        return {
            "start": span.start_char - excerpt.start_char,
            "end": span.end_char - excerpt.start_char,
            "label": self._corpus.labels[spans.label[index]],
        }


def _find_excerpt_bounds(result: TrainingResult) -> NDArray:
    """The first token of each excerpt, then the token count. No bound is inside a mention."""
    tokens = result.corpus.tokens
    can_split = np.ones(len(tokens), dtype=bool)
    for spans in result.predictions, result.matches:
        positions, span_indices = spans.expand_tokens()
        can_split[positions[positions > spans.start[span_indices]]] = False
    sentence_starts = np.flatnonzero(tokens.is_sentence_start & can_split).tolist()
    starts = [
        start + offset
        for start, end in pairwise([*sentence_starts, len(tokens)])
        for offset, _ in split_into_chunks(
            np.arange(end - start) + 1, _MAX_EXCERPT_TOKENS, can_split[start:end]
        )
        if can_split[start + offset]
    ]
    return np.array([*starts, len(tokens)])
