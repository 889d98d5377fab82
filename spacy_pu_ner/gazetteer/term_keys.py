"""The keys of terms. The key of a text is its normalised words, each after a space."""

from array import array
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple, Self
from unicodedata import unidata_version

import numpy as np
from numpy.typing import NDArray
from spacy.strings import hash_string  # type: ignore[attr-defined]

from ..text.accents import strip_accents
from ..text.normalization import (
    normalize_term,
    normalize_text,
    replace_inner_hyphens,
    split_normalized_words,
)

type Stemmer = Callable[[str], str]

_SAVED_DTYPE = "<u8"


class TermKeys(NamedTuple):
    """The hashes of the keys of a term list. They are saved, as they take long to compute."""

    hashes: NDArray  # sorted, with a row for each key of each term
    term_indices: NDArray  # of each row
    prefix_hashes: NDArray  # of the keys without their last words
    word_hashes: NDArray

    @classmethod
    def from_terms(cls, terms: Iterable[str], reduce_words: Stemmer | None = None) -> Self:
        """Compute the keys of `terms`, and with `reduce_words` those of their stems too."""
        hashes, term_indices = array("Q"), array("Q")
        prefixes, words = set[str](), set[str]()
        for index, term in enumerate(terms):
            for key in _compute_term_keys(term, reduce_words):
                hashes.append(hash_string(key))
                term_indices.append(index)
                words.update(key.split())
                prefix = key
                while (prefix := prefix.rpartition(" ")[0]) and prefix not in prefixes:
                    prefixes.add(prefix)
        order = np.argsort(hashes, kind="stable")
        rows = (np.asarray(column)[order] for column in (hashes, term_indices))
        return cls(*rows, *map(_hash_strings, (prefixes, words)))

    def to_state(self) -> list[Any]:
        """The arrays as bytes, after the versions that they depend on."""
        return [_get_versions(), *(column.astype(_SAVED_DTYPE).tobytes() for column in self)]

    @classmethod
    def from_state(cls, state: list[Any] | None) -> Self | None:
        """The inverse of `to_state`, or None if other versions, whose keys may differ, saved it."""
        if not state or state[0] != _get_versions():
            return None
        return cls(*(np.frombuffer(data, _SAVED_DTYPE) for data in state[1:]))


def compute_key(text: str) -> str:
    """The key of `text`, which is empty if it has no visible character."""
    words = split_normalized_words(text if text.isascii() else strip_accents(normalize_text(text)))
    return " " + " ".join(words) if words else ""


def _compute_term_keys(term: str, reduce_words: Stemmer | None) -> Iterable[str]:
    if term.isascii() and "-" not in term and not reduce_words:
        return (compute_key(term),)
    spellings = {term}
    if reduce_words:
        # The lemma of a word can depend on its case, and a base form can be its own stem.
        spellings.update(map(reduce_words, {term, term.lower(), term.title()}))
    # In the text, only a hyphen that directly joins two words counts as a space.
    variants = {v for s in spellings for v in (s, replace_inner_hyphens(s), normalize_term(s))}
    return set(map(compute_key, variants))


def _hash_strings(strings: Iterable[str]) -> NDArray:
    return np.sort(np.fromiter(map(hash_string, strings), np.uint64))


@cache
def _get_versions() -> str:
    return f"spacy-pu-ner {version('spacy-pu-ner')}, Unicode {unidata_version}"
