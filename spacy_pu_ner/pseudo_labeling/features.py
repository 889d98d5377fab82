"""The features and sample weights of tokens and spans."""

from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from ..corpus.training_corpus import TrainingCorpus
from ..models.encoded_corpus import EncodedCorpus
from ..text.arrays import compute_group_mean, count_occurrences, factorize_values
from ..text.shapes import PUNCTUATION
from ..text.spans import SpanTable
from ..text.tokens import TokenTable
from .estimators import normalize_rows, standardize_values

WIDTH = 192
# Under an L2 penalty, these scales let a few features count beside the embedding's many.
_FLAG_SCALE, _SIMILARITY_SCALE = 4.0, 2.0


def compute_token_features(encoded: EncodedCorpus) -> NDArray:
    """Each token's leading components, its shape, and its similarity to its two neighbours."""
    tokens, components = encoded.corpus.tokens, encoded.components[:, :WIDTH]
    shapes = [encoded.corpus.initials == initial for initial in "Aa0" + PUNCTUATION]
    flags = np.column_stack(
        [*shapes, tokens.is_stop, tokens.follows_space, tokens.is_sentence_start]
    )
    # The tokens of one mention have similar vectors, whatever its label.
    directions = normalize_rows(components)
    cosine = np.einsum("ij,ij->i", directions, np.roll(directions, 1, 0)) * ~tokens.is_line_start
    similarity = standardize_values(np.column_stack([cosine, np.roll(cosine, -1)]))
    columns = (
        components / max(components.std(), 1e-6),
        _FLAG_SCALE * (flags - flags.mean(0)),
        _SIMILARITY_SCALE * similarity,
    )
    return np.hstack(columns, dtype=np.float32, casting="same_kind")


def get_left_similarity(token_features: NDArray) -> NDArray:
    """The standardised similarity of each token to its predecessor."""
    return token_features[:, -2] / _SIMILARITY_SCALE


def gather_neighbors(
    tokens: TokenTable, values: NDArray, spans: SpanTable
) -> tuple[NDArray, NDArray]:
    """The rows of `values` before and after each span, or zeros at the edge of a line."""
    after = spans.end % len(tokens)
    return (
        values[spans.start - 1] * ~tokens.is_line_start[spans.start, None],
        values[after] * ~tokens.is_line_start[after, None],
    )


def pool_tokens(values: NDArray, spans: SpanTable) -> NDArray:
    """The mean of each span's rows of `values`."""
    return spans.pool_mean(torch.from_numpy(values)).numpy()


def compute_string_ids(corpus: TrainingCorpus, spans: SpanTable) -> NDArray:
    """An id for each span, equal for texts that differ only in case."""
    ids = corpus.token_ids[spans.expand_tokens()[0]].tolist()
    bounds = pairwise([0, *spans.length.cumsum().tolist()])
    return factorize_values(tuple(ids[start:end]) for start, end in bounds)


def blend_strings(values: NDArray, string_ids: NDArray) -> NDArray:
    """Average each row with the mean of its string's rows, since a string mostly has one sense."""
    return (values + compute_group_mean(values, string_ids)) / 2


def compute_span_weights(corpus: TrainingCorpus, spans: SpanTable, power: float = 0.75) -> NDArray:
    """Weights that sum to 1, under which no frequent string or large label dominates."""
    weight = count_occurrences(compute_string_ids(corpus, spans)) ** -power
    weight /= np.bincount(spans.label, weight)[spans.label] ** 0.25
    return weight / weight.sum()
