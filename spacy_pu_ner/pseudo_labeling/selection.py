"""From the scores of all spans to candidates that do not overlap."""

from dataclasses import replace

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..text.spans import SpanTable
from .features import blend_strings, compute_string_ids, get_left_similarity
from .protocols import StepInput

_MIN_LOGIT = -2.0
# A whole match gains this logit, and a probable fragment loses about as much.
_MATCH_LOGIT = 1.5


def select_spans(inputs: StepInput, logits: NDArray) -> SpanTable:
    """Greedily take the best spans. None cuts a match, but a longer span may contain one.

    logits (NDArray): For each start and length - 1.
    """
    (token_count, max_length), matches = logits.shape, inputs.matches
    is_inner = np.zeros(token_count + max_length, dtype=bool)
    is_inner[replace(matches, start=matches.start + 1).expand_tokens()[0]] = True
    cuts_match = is_inner[:token_count, None] | sliding_window_view(is_inner[1:], max_length)
    start, column = np.nonzero((logits > _MIN_LOGIT) & ~cuts_match)
    spans = SpanTable(start, start + column + 1, 0 * start, 0.0 * start).append_spans(matches)
    score = logits[spans.start, spans.length.clip(max=max_length) - 1].clip(4 * _MIN_LOGIT)
    score = blend_strings(score, compute_string_ids(inputs.corpus, spans))
    score += _compute_cohesion(inputs, spans)
    score[len(start) :] += _MATCH_LOGIT * (2 * matches.score - 1)
    rows, is_taken = [], bytearray(token_count)
    for first, end, _ in spans[np.argsort(-score, kind="stable")].to_rows():
        if not any(is_taken[first:end]):
            is_taken[first:end] = b"\1" * (end - first)
            rows.append((first, end, 0))
    return SpanTable.from_rows(rows)


def _compute_cohesion(inputs: StepInput, spans: SpanTable) -> NDArray:
    """Favour longer spans, unless a token resembles neither the matches nor its predecessor."""
    outside = np.cumulative_sum(
        scipy.special.expit(-2 * (inputs.token_logits + 1)), dtype=float, include_initial=True
    )
    gaps = np.cumulative_sum(
        get_left_similarity(inputs.token_features).clip(max=0), dtype=float, include_initial=True
    )
    penalty = outside[spans.end] - outside[spans.start] + gaps[spans.start + 1] - gaps[spans.end]
    return np.log(spans.length.clip(max=4)) - penalty
