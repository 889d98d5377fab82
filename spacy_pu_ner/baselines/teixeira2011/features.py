"""The CRF's features (Teixeira et al. 2011, table 1), as hashes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy.strings import hash_string  # type: ignore[attr-defined]

from ...text.casing import is_all_caps, is_capitalized
from ...text.privacy import find_savable_tokens
from ...text.tokens import TokenTable

ABSENT = 0
# The lemma and the word.
_PRIVATE_COLUMNS = slice(2)


class LexicalAttributes(NamedTuple):
    """What a tagger gives each token. A sequence is empty if there is no source for it."""

    word_classes: Sequence[str]
    lemmas: Sequence[str] = ()
    morphologies: Sequence[str] = ()
    clusters: Sequence[Sequence[str]] = ()  # a sequence for each partition of the word vectors


def extract_features(
    tokens: TokenTable, attributes: LexicalAttributes, in_lists: NDArray
) -> NDArray:
    """Each token's features. The CRF adds those of its neighbours.

    tokens (TokenTable): The tokens.
    attributes (LexicalAttributes): Their syntactic and semantic classes.
    in_lists (NDArray): Shape (tokens, lists): whether it is in a term of each word list, which
        may be a semantic class or a list of names.
    RETURNS (NDArray): Shape (tokens, features): a hash, or ABSENT.
    """
    ends_sentence = np.append(tokens.is_sentence_start, True)[1:]
    lists = _hash_names([f"list={index}" for index in range(in_lists.shape[1])])
    optional = {f"cluster{index}": ids for index, ids in enumerate(attributes.clusters)}
    optional["morphology"] = attributes.morphologies
    return np.column_stack(
        [
            _hash_attribute("lemma", attributes.lemmas or [""] * len(tokens)),
            _hash_features(tokens.text.tolist(), _get_spelling_features),
            _hash_features(attributes.word_classes, lambda name: [f"class={name}"]),
            ends_sentence * _hash_names(["end"]),
            in_lists * lists,
            *(_hash_attribute(name, values) for name, values in optional.items() if values),
        ]
    )


def remove_private_words(features: NDArray, tokens: TokenTable) -> NDArray:
    """The `features` of a training corpus, without the words and lemmas that must not be saved."""
    features = features.copy()
    features[~find_savable_tokens(tokens), _PRIVATE_COLUMNS] = ABSENT
    return features


def guess_word_classes(tokens: TokenTable) -> list[str]:
    """Approximate part-of-speech classes: one for stop words, otherwise the suffix."""
    suffixes = {text: text[-2:].lower() if text[0].isalpha() else "" for text in set(tokens.text)}
    return np.where(tokens.is_stop, "stop", [suffixes[text] for text in tokens.text]).tolist()


def _get_spelling_features(text: str) -> list[str]:
    return [
        f"word={text}",
        f"length={len(text)}",
        "capitalized" * is_capitalized(text),
        "acronym" * is_all_caps(text),
    ]


def _hash_attribute(name: str, values: Sequence[str]) -> NDArray:
    """A column of hashes, which is ABSENT where a value is empty."""
    return _hash_features(values, lambda value: [value and f"{name}={value}"])


def _hash_features(values: Sequence[str], get_features: Callable[[str], list[str]]) -> NDArray:
    """A row of hashes for each value. Each distinct value is hashed once."""
    rows = {value: row for row, value in enumerate(set(values))}
    table = _hash_names([name for value in rows for name in get_features(value)])
    return table.reshape(len(rows), -1 if rows else 0)[[rows[value] for value in values]]


def _hash_names(names: list[str]) -> NDArray:
    return np.array([hash_string(name) if name else ABSENT for name in names], dtype=np.uint64)
