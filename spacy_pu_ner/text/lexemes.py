"""Faster equivalents of spaCy's lexical attribute getters, which run once for each new word."""

from collections.abc import Callable
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any

from spacy.lang import lex_attrs
from spacy.vocab import Vocab

_CHARACTER_CLASSES = str.maketrans(
    ascii_uppercase + ascii_lowercase + digits, "X" * 26 + "x" * 26 + "0" * 10
)
_get_cached_shape = lru_cache(maxsize=10_000)(lex_attrs.word_shape)


def get_word_shape(text: str) -> str:
    """spaCy's `word_shape`. Most words share their character classes with an earlier one."""
    return _get_cached_shape(text.translate(_CHARACTER_CLASSES))


def _is_like_url(text: str) -> bool:
    return not text.isalnum() and lex_attrs.like_url(text)


def _is_like_email(text: str) -> bool:
    return "@" in text and lex_attrs.like_email(text)


_EQUIVALENTS: dict[Callable[[str], Any], Callable[[str], Any]] = {
    lex_attrs.is_alpha: str.isalpha,
    lex_attrs.is_ascii: str.isascii,
    lex_attrs.is_digit: str.isdigit,
    lex_attrs.is_lower: str.islower,
    lex_attrs.is_space: str.isspace,
    lex_attrs.is_title: str.istitle,
    lex_attrs.is_upper: str.isupper,
    lex_attrs.like_email: _is_like_email,
    lex_attrs.like_url: _is_like_url,
    lex_attrs.lower: str.lower,
    lex_attrs.word_shape: get_word_shape,
}


def replace_attribute_getters(vocab: Vocab) -> None:
    """Replace the default getters of `vocab`. Those that its language overrides are kept."""
    getters = vocab.lex_attr_getters  # type: ignore[attr-defined]
    getters.update({key: _EQUIVALENTS.get(getter, getter) for key, getter in getters.items()})
