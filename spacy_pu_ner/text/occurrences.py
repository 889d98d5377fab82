"""Find the other occurrences of token sequences."""

import numpy as np
from numpy.typing import NDArray

from .spans import SpanTable
from .tokens import TokenTable

# Odd, so that the polynomial hash modulo 2**64 loses no information at each step.
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


def find_occurrences(
    tokens: TokenTable, token_ids: NDArray, spans: SpanTable
) -> tuple[SpanTable, NDArray, NDArray]:
    """Find every span within a line whose tokens have the same ids as one of `spans`.

    RETURNS (tuple[SpanTable, NDArray, NDArray]): The occurrences, which may overlap, sorted by
        start; the string id of each; and the string id of each of `spans`. Ids count from 0.
    """
    hashes, span_hashes = np.zeros(len(tokens), np.uint64), np.zeros(len(spans), np.uint64)
    values, line = token_ids.astype(np.uint64) + 1, tokens.is_line_start.cumsum()
    rows = [np.empty((3, 0), np.int64)]
    for length in range(1, spans.length.max(initial=0) + 1):
        hashes = hashes[: len(tokens) - length + 1] * _HASH_BASE + values[length - 1 :]
        if (mask := spans.length == length).any():
            span_hashes[mask] = hashes[spans.start[mask]]
            start = np.flatnonzero(np.isin(hashes, span_hashes[mask]))
            start = start[line[start] == line[start + length - 1]]
            rows.append(np.array([start, start + length, hashes[start].view(np.int64)]))
    found = np.hstack(rows)
    start, end, found_hashes = found[:, found[0].argsort(kind="stable")]
    distinct, span_ids = np.unique(span_hashes.view(np.int64), return_inverse=True)
    occurrences = SpanTable(start, end, np.zeros_like(start), np.ones(len(start)))
    return occurrences, distinct.searchsorted(found_hashes), span_ids


def find_full_names(tokens: TokenTable, token_ids: NDArray, names: SpanTable) -> NDArray:
    """For each token, the index of the last of `names` in its document that ends with the same id,
    or -1. It links "Lovelace" to "Ada Lovelace"."""
    keys = (tokens.doc << 32 | token_ids).tolist()
    indices = {keys[end - 1]: index for index, end in enumerate(names.end.tolist())}
    return np.array([indices.get(key, -1) for key in keys], dtype=np.int64)
