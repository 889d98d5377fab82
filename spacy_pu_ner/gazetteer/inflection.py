"""Inflected forms of terms: simplemma's dictionary for known words, Snowball stems for others."""

import re
from functools import cache, lru_cache
from typing import Any

from ..errors import InputError
from ..text.casing import is_acronym, is_capitalized
from ..text.normalization import MARK, normalize_text

# Finnish and Swedish inflect an abbreviation after a colon: "EU:n".
_WORD = re.compile(rf"((?:[^\W_]|{MARK})+)(?::[a-zåäö]+\b)?")
_MIN_STEM_LENGTH = 3
_SIMPLEMMA_CODES = {"hr": "hbs", "sr": "hbs"}
_SNOWBALL_CODES = {"nb": "no", "nn": "no", "hr": "sr"}
# Languages that inflect proper names for grammatical case, beyond a genitive -s.
_CASE_INFLECTING_LANGUAGES = frozenset().union(
    ("et", "fi", "hu"),  # Uralic
    ("az", "ky", "tr", "tt"),  # Turkic
    ("cs", "dsb", "hr", "hsb", "lt", "lv", "pl", "ru", "sk", "sl", "sr", "uk"),  # Balto-Slavic
    ("kn", "ml", "ta", "te"),  # Dravidian
    ("bn", "el", "eu", "fo", "ga", "gd", "grc", "hy", "is", "la", "mr", "sa", "sq"),
)


def resolve_inflections(match_inflections: bool | str, lang: str) -> bool:
    """The setting as a bool. "auto" is true if language `lang` inflects names for case."""
    if match_inflections == "auto":
        return lang in _CASE_INFLECTING_LANGUAGES
    if isinstance(match_inflections, str):
        raise InputError(
            f"match_inflections must be true, false or 'auto', got {match_inflections!r}."
        )
    return match_inflections


def create_stemmer(lang: str) -> Any:
    """The Snowball stemmer of `lang`, or None if it has none."""
    import Stemmer  # Most pipelines need none.

    try:
        # Callers cache the results, and the stemmer's own cache slows it on distinct words.
        return Stemmer.Stemmer(_SNOWBALL_CODES.get(lang, lang), maxCacheSize=0)
    except KeyError:
        return None


class Inflector:
    """Reduces words to keys that their inflected forms share. Either library may lack `lang`."""

    def __init__(self, lang: str) -> None:
        # Imported here, so that pipelines without match_inflections load faster.
        from simplemma.strategies import DictionaryLookupStrategy
        from simplemma.strategies.dictionaries import dictionary_factory

        self._lang = _SIMPLEMMA_CODES.get(lang, lang)
        has_dictionary = self._lang in dictionary_factory.SUPPORTED_LANGUAGES
        self._dictionary = DictionaryLookupStrategy() if has_dictionary else None
        self._stemmer = create_stemmer(lang)
        self._get_key = lru_cache(maxsize=100_000)(self._compute_key)

    def reduce_words(self, text: str) -> str:
        """Replace each word by its key. Different words may share one: see `is_inflection`."""
        return _WORD.sub(lambda match: self._get_key(match[1]), normalize_text(text))

    def is_inflection(self, text: str, term: str) -> bool:
        """Whether a text with the same keys as `term` inflects it, and is not a derived word."""
        words, term_words = (_WORD.findall(normalize_text(string)) for string in (text, term))
        if len(words) != len(term_words):
            return False
        # "Rey" and "Paulo" share a lemma with the names "Reyes" and "Paula", but are not forms.
        is_name = len(words) == 1 and is_capitalized(term_words[0])
        pairs = zip(words, term_words, strict=True)
        return all(self._is_word_form(*pair, is_name) for pair in pairs)

    def is_common_word(self, word: str) -> bool:
        """Whether the dictionary has `word` as a form of a lower-case lemma."""
        return (self._get_lemma(word.lower()) or "").islower()

    def _is_word_form(self, word: str, term_word: str, is_name: bool) -> bool:
        if word.casefold() == term_word.casefold():
            return True
        if is_acronym(term_word):
            return word.startswith(term_word)
        if not (lemmas := self._get_lemmas(word)):
            return not is_name or len(word) >= len(term_word)
        if is_name and len(word) <= len(term_word):
            return term_word.lower() in lemmas
        return not lemmas.isdisjoint({term_word.lower(), *self._get_lemmas(term_word)})

    def _get_lemmas(self, word: str) -> set[str]:
        lemmas = map(self._get_lemma, (word, word.lower()))
        return {normalize_text(lemma).lower() for lemma in lemmas if lemma}

    def _get_lemma(self, word: str) -> str | None:
        return self._dictionary.get_lemma(word, self._lang) if self._dictionary else None

    def _compute_key(self, word: str) -> str:
        lemma = (self._get_lemma(word) or word).lower()
        stem = self._stemmer.stemWord(lemma) if self._stemmer else lemma
        return stem if len(stem) >= _MIN_STEM_LENGTH else lemma


get_inflector = cache(Inflector)
