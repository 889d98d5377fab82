"""The pretrained input of the fast preset's network: a small table of wordpiece vectors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray
from spacy.vectors import Vectors
from tokenizers import Tokenizer

from ..text.tokens import TokenTable
from .vectors import WordVectors

# The standard deviation of a pretrained table in int8, which then holds four of them.
_TABLE_SCALE = 32.0
_MAX_WIDTH, _MAX_LEVEL, _BATCH_ROWS = 512, 127, 10_000
# A run of unknown characters is one piece, and would be looked up once for each of them.
_MAX_PIECE_LENGTH = 16


def load_piece_vectors(lang: str, encoder: str | None, has_characters: bool) -> WordVectors:
    """Load a transformer's reduced embedding table."""
    # The default Chinese encoder has vectors only for characters, and the multilingual for words.
    return WordVectors.from_transformer("xx" if has_characters else lang, encoder, _MAX_WIDTH)


def quantize_vectors(vectors: WordVectors) -> WordVectors:
    """Convert the table to int8, at the scale that `embed_words` expects."""
    rows = vectors.table.data.astype(np.float32)
    rows *= _TABLE_SCALE / rows.std()
    return _replace_table(vectors, rows)


def embed_words(vectors: WordVectors, words: Sequence[str]) -> NDArray:
    """Pool each word's wordpieces. It is linear in the table, so a projection can be folded in."""
    sums, counts = vectors.sum_pieces(words)
    return sums / (_TABLE_SCALE * np.sqrt(np.maximum(counts, 1), dtype=np.float32))[:, None]


def project_vectors(vectors: WordVectors, weights: NDArray) -> tuple[WordVectors, NDArray]:
    """Compute `table @ weights.T` in int8, and the factors that restore each column's scale."""
    batches = np.array_split(vectors.table.data, len(vectors.table.data) // _BATCH_ROWS + 1)
    rows = np.concatenate([batch.astype(np.float32) @ weights.T for batch in batches])
    factors = np.abs(rows).max(0).clip(1e-9) / _MAX_LEVEL
    return _replace_table(vectors, rows / factors), factors


def _replace_table(vectors: WordVectors, rows: NDArray) -> WordVectors:
    levels = rows.round(out=rows).clip(-_MAX_LEVEL, _MAX_LEVEL, out=rows)
    return replace(vectors, table=Vectors(data=levels.astype(np.int8)))


def has_character_tokens(tokens: TokenTable) -> bool:
    """Whether most tokens are single letters, as in Chinese and Korean."""
    return 2 * sum(len(text) == 1 and text.isalpha() for text in tokens.text) > len(tokens)


def find_enclosing_pieces(tokens: TokenTable, vectors: WordVectors) -> list[tuple[str, str, str]]:
    """Split the running text into wordpieces, which approximate the words of an unspaced script.

    RETURNS (list[tuple[str, str, str]]): For each token, the text of its pieces before it, the
        token, and the text of its pieces after it.
    """
    parts, tokenizer = [], cast(Tokenizer, vectors.tokenizer)
    for passage in tokens.get_passages():
        text, starts, ends = tokens[passage].reconstruct_text()
        # The sentinels serve the characters that the tokenizer drops at either end.
        offsets = (0, 0), *tokenizer.encode(text, add_special_tokens=False).offsets
        piece_starts, piece_ends = np.array([*offsets, (len(text), len(text))]).T
        lefts = piece_starts[piece_ends.searchsorted(starts, "right")].clip(
            starts - _MAX_PIECE_LENGTH
        )
        rights = piece_ends[piece_starts.searchsorted(ends) - 1].clip(max=ends + _MAX_PIECE_LENGTH)
        parts += [
            (text[left:start].strip(), text[start:end], text[end:right].strip())
            for left, start, end, right in np.column_stack([lefts, starts, ends, rights]).tolist()
        ]
    return parts
