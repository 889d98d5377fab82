"""Token shapes."""

from collections.abc import Collection, Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .casing import LetterCase, get_letter_case
from .tokens import TokenTable

PUNCTUATION = "."
_LETTER_SHAPES = {LetterCase.UPPER: "A", LetterCase.LOWER: "a"}


def compute_shapes(tokens: TokenTable) -> NDArray:
    """Each token's first character as "A", "a", "x" (caseless), "0" or ".", and "!" if it is a
    stop word."""
    return np.array(list(_iter_shapes(tokens)), dtype="U3")


def may_be_edge(tokens: TokenTable, edge_shapes: Collection[str]) -> NDArray:
    """For each token, whether it has one of these shapes."""
    return np.array([shape in edge_shapes for shape in _iter_shapes(tokens)], dtype=bool)


def _iter_shapes(tokens: TokenTable) -> Iterator[str]:
    for text, is_stop in zip(tokens.text.tolist(), tokens.is_stop.tolist(), strict=True):
        yield _classify_character(text[0]) + "!" * is_stop


@cache
def _classify_character(character: str) -> str:
    if character.isalpha():
        return _LETTER_SHAPES.get(get_letter_case(character), "x")
    return "0" if character.isdigit() else PUNCTUATION
