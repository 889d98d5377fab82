"""Join the parts of a long name, which a scorer that has seen mostly short matches splits."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from spacy.util import registry

from ..text.arrays import compute_group_mean, count_occurrences
from ..text.spans import SpanTable
from .estimators import normalize_rows
from .features import WIDTH, compute_string_ids, get_left_similarity
from .protocols import StepInput

_MAX_GAP, _MIN_SCORE = 2, -0.5
# The weights of the columns of `_describe_gaps`.
_WEIGHTS = np.array([8.2, -1.1, 0.5, 3.1])


@registry.misc("spacy_pu_ner.NameJoiner.v1")
@dataclass(frozen=True)
class NameJoiner:
    """Joins capitalised candidates across a hyphen, or across stop words as in "Bank of Spain".

    threshold (float): The minimum evidence that the stop words are inside a name.
    """

    threshold: float = 7.0

    def refine_spans(self, inputs: StepInput, spans: SpanTable, rng: Generator) -> SpanTable:
        tokens, is_capital = inputs.corpus.tokens, inputs.corpus.is_capitalized
        parts = spans[is_capital[spans.start] | is_capital[spans.end - 1]]
        score = np.maximum(parts.score[:-1], parts.score[1:])
        gaps = SpanTable(parts.end[:-1], parts.start[1:], parts.label[1:], score)
        before, after, line = gaps.start - 1, gaps.end, tokens.is_line_start.cumsum()
        is_possible = (gaps.length > 0) & (gaps.length <= _MAX_GAP) & (line[before] == line[after])
        is_possible &= is_capital[before] & is_capital[after]
        has_space = tokens.follows_space[gaps.start] | tokens.follows_space[after]
        is_joined = is_possible & (gaps.length == 1) & ~has_space
        is_linked = is_possible & tokens.is_stop[gaps.start] & tokens.is_stop[after - 1]
        if is_linked.any():
            evidence = _describe_gaps(inputs, parts, gaps, is_linked) @ _WEIGHTS
            is_joined[is_linked] = evidence > self.threshold
        is_joined &= gaps.score > _MIN_SCORE
        if not is_joined.any():
            return spans
        first = np.flatnonzero(np.append(True, ~is_joined))
        end, score = (np.maximum.reduceat(values, first) for values in (parts.end, parts.score))
        names = SpanTable(parts.start[first], end, parts.label[first], score)
        return names | spans[~spans.has_overlap(names)]


def _describe_gaps(
    inputs: StepInput, parts: SpanTable, gaps: SpanTable, is_linked: NDArray
) -> NDArray:
    """A row of evidence for each of the `gaps` between `parts` that `is_linked` selects."""
    corpus, vectors = inputs.corpus, inputs.encoded.components[:, :WIDTH]
    gaps, ids, is_stop = gaps[is_linked], corpus.token_ids, corpus.tokens.is_stop
    # Inside a name, what sets a stop word apart from its other uses resembles its neighbours.
    residuals = np.zeros_like(vectors)
    residuals[is_stop] = normalize_rows(
        vectors[is_stop] - compute_group_mean(vectors[is_stop], ids[is_stop])
    )
    similarity = sum(
        (residuals[inner] * normalize_rows(vectors[outer])).sum(1)
        for inner, outer in ((gaps.start, gaps.start - 1), (gaps.end - 1, gaps.end))
    )
    # Between capitals, how often this stop word is inside a candidate already.
    is_between = np.roll(corpus.is_capitalized, 1) & np.roll(corpus.is_capitalized, -1)
    inside_count = np.bincount(ids, is_between & parts.get_token_mask(len(ids)))
    inside_rate = (inside_count + 0.1) / (np.bincount(ids, is_between) + 2)
    # How often the left part is linked elsewhere, as "Ministry" usually is.
    string_ids = compute_string_ids(corpus, parts)[:-1]
    link_rate = compute_group_mean(is_linked, string_ids) - 0.7 / count_occurrences(string_ids)
    right_similarity = get_left_similarity(inputs.token_features)[gaps.end]
    return np.column_stack(
        [similarity, right_similarity, np.log(inside_rate[ids[gaps.start]]), link_rate[is_linked]]
    )
