"""From a tagger's logits to mentions."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..text.abbreviations import resolve_in_documents
from ..text.arrays import compute_group_mean, factorize_values
from ..text.shapes import may_be_edge
from ..text.spans import SpanTable
from ..text.tokens import TokenTable
from .losses import BEGIN, ENTITY, LABELS

# With calibrated confidence, the threshold of the best F1 is a little under a half.
DEFAULT_THRESHOLD = 0.45
_POOLING_WEIGHT = 0.7


def decode(
    logits: Tensor | NDArray,
    tokens: TokenTable,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    has_boundaries: bool = False,
    edge_shapes: Collection[str] | None = None,
) -> SpanTable:
    """Join entity tokens into mentions, and give each one label and a confidence.

    logits (Tensor | NDArray): Shape (tokens, 2 + labels).
    tokens (TokenTable): The tokens.
    threshold (float): The minimum confidence of a mention.
    has_boundaries (bool): Whether the tagger has learned where mentions end. If so, a mention
        extends to its abbreviations, and its confidence includes its boundaries and label.
        Otherwise that is its tokens' mean probability.
    edge_shapes (Collection[str] | None): Only pipelines saved in format 1 have these. Their
        mentions are trimmed to these shapes, and include an attached "#".
    RETURNS (SpanTable): The mentions, which do not overlap.
    """
    # On a short text the time goes on calls, and NumPy's are several times quicker than torch's.
    scores = logits if isinstance(logits, np.ndarray) else logits.float().numpy(force=True)
    # The threshold drops whole mentions. Applied to tokens, it would leave fragments.
    inside = scores[:, ENTITY] > 0
    spans = SpanTable.from_flags(inside, (scores[:, BEGIN] > 0) | tokens.is_line_start)
    if not len(spans):
        return spans
    if edge_shapes is not None:
        inside[inside] = may_be_edge(tokens[inside], edge_shapes)
        spans = spans.trim_edges(inside)
    token, length = spans.expand_tokens()[0], spans.length.astype(np.float32)
    firsts = token.searchsorted(spans.start)
    probabilities = 0.5 + 0.5 * np.tanh(0.5 * scores[:, : LABELS.start])  # the sigmoid
    entity = probabilities[token, ENTITY]
    by_label = np.add.reduceat(scores[token, LABELS], firsts) / length[:, None]
    if has_boundaries:
        label_probability = 1 / np.exp(by_label - by_label.max(1, keepdims=True)).sum(1)
        extent = np.minimum.reduceat(entity, firsts) * _compute_boundary_probability(
            spans, probabilities, tokens
        )
        score = label_probability * extent
    else:
        score = np.add.reduceat(entity, firsts) / length
    start = spans.start if edge_shapes is None else spans.start - _has_hash_sign(spans, tokens)
    mentions = SpanTable(start, spans.end, by_label.argmax(1), score)[score >= threshold]
    return resolve_in_documents(tokens, mentions) if has_boundaries else mentions


def pool_label_logits(logits: NDArray, tokens: TokenTable) -> None:
    """Move each entity token's label logits towards their mean over its word in its passage.

    A name keeps its label within a text, which a tagger with a narrow context cannot see.
    """
    rows = (logits[:, ENTITY] > 0).nonzero()[0]
    words = list(map(str.lower, tokens.text[rows].tolist()))
    if len(set(words)) < len(words):
        passages = tokens.is_passage_start.cumsum()[rows].tolist()
        by_label, ids = logits[rows, LABELS], factorize_values(zip(passages, words, strict=True))
        logits[rows, LABELS] += _POOLING_WEIGHT * (compute_group_mean(by_label, ids) - by_label)


def _compute_boundary_probability(
    spans: SpanTable, probabilities: NDArray, tokens: TokenTable
) -> NDArray:
    """The probability of the less certain boundary of each span."""
    # The extra element represents the position beyond either end of the text.
    begins, outside = np.ones((2, len(tokens) + 1))
    begins[:-1] = np.maximum(probabilities[:, BEGIN], tokens.is_line_start)
    outside[:-1] = 1 - probabilities[:, ENTITY]
    left = np.maximum(begins[spans.start], outside[spans.start - 1])
    right = np.maximum(begins[spans.end], outside[spans.end])
    # A boundary that was trimmed for its shape gets at least 0.5.
    return np.maximum(np.minimum(left, right), 0.5)


def _has_hash_sign(spans: SpanTable, tokens: TokenTable) -> NDArray:
    """A hashtag is one token, though tokenizers split off its sign."""
    is_attached = ~(tokens.follows_space | tokens.is_line_start)[spans.start]
    is_attached[1:] &= spans.start[1:] > spans.end[:-1]
    return (tokens.text[spans.start - 1] == "#") & is_attached & (spans.start > 0)
