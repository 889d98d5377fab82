"""The definitions of letter case, acronym, forced capital and common word.

Sentence starts are `TokenTable.is_sentence_start`, from the same `SENTENCE_ENDS`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .normalization import normalize_term, normalize_text
from .tokens import SENTENCE_ENDS, TokenTable

_MAX_ACRONYM_LETTERS = 6
# A corpus with a smaller fraction of capitalised tokens has been converted to lower case.
_MIN_CASED_FRACTION = 0.005
# The next word may start a sentence, a quotation or a list item.
_CLAUSE_DELIMITERS = SENTENCE_ENDS | frozenset("\n\r\u2028\u2029:¿¡•*|\"'")


class LetterCase(IntEnum):
    """The case of a token. Saved models use the first five values as indices."""

    UPPER = 0
    TITLE = 1
    LOWER = 2
    MIXED = 3
    CASELESS = 4
    FORCED = 5  # only in context: capitals that a sentence start or a headline requires


def get_letter_case(text: str) -> LetterCase:
    """The case of a token out of context."""
    tests = text.isupper(), text.istitle(), text.islower(), text != text.lower(), True
    return LetterCase(tests.index(True))


def is_capitalized(text: str) -> bool:
    """Whether the first character is a capital."""
    return text[0].istitle()


def is_all_caps(text: str) -> bool:
    """Whether a token is in upper case and is longer than an initial."""
    return text.isupper() and len(text.rstrip(".")) > 1


@lru_cache(maxsize=10_000)
def is_acronym(text: str) -> bool:
    """Whether a term has the shape of "US", "U.S.", "K" or "AChE"."""
    letters = "".join(filter(str.isalpha, text))
    is_short = len(letters) <= _MAX_ACRONYM_LETTERS and len(text.split()) == 1
    return is_short and (sum(map(str.isupper, letters)) > 1 or letters.isupper())


def get_contextual_cases(
    texts: Sequence[str], is_line_start: Sequence[bool] | None = None
) -> list[LetterCase]:
    """The case of each token, or FORCED. Mixed case and a single capital count as TITLE.

    texts (Sequence[str]): Consecutive tokens.
    is_line_start (Sequence[bool] | None): Required if `texts` lacks the white-space tokens.
    """
    cases: list[LetterCase] = []
    clauses: list[list[int]] = [[]]
    for index, (case, is_word, is_delimiter) in enumerate(map(_classify_token, texts)):
        cases.append(case)
        if is_delimiter or (is_line_start and is_line_start[index]):
            clauses.append([])
        if is_word:
            clauses[-1].append(index)
    for clause in filter(None, clauses):
        if all(texts[index].isupper() for index in clause):
            for index in clause:
                cases[index] = LetterCase.FORCED
        elif cases[clause[0]] is LetterCase.TITLE:
            cases[clause[0]] = LetterCase.FORCED
    return cases


def compute_cases(tokens: TokenTable) -> NDArray:
    """`get_contextual_cases` of a table, as an array to compare with `LetterCase` members."""
    return np.array(get_contextual_cases(tokens.text.tolist(), tokens.is_line_start.tolist()), int)


def _classify_token(text: str) -> tuple[LetterCase, bool, bool]:
    """The token's case, whether it has a letter, and whether it delimits a clause."""
    if text.islower():
        return LetterCase.LOWER, True, False
    case, is_word = get_letter_case(text), any(map(str.isalpha, text))
    if case is LetterCase.MIXED or (case is LetterCase.UPPER and len(text) == 1):
        case = LetterCase.TITLE
    if is_word or any(map(str.isdigit, text)):
        return case, is_word, False
    return case, False, not _CLAUSE_DELIMITERS.isdisjoint(normalize_text(text))


class CaseProfile:
    """Counts of each word's unforced cases. It holds corpus words, so it is never saved."""

    def __init__(self, tokens: Iterable[tuple[str, int]]) -> None:
        """tokens (Iterable[tuple[str, int]]): The text and contextual case of each token."""
        self._counts: dict[str, Counter[int]] = {}
        totals: Counter[int] = Counter()
        for (text, case), count in Counter(tokens).items():
            if case not in (LetterCase.CASELESS, LetterCase.FORCED):
                self._counts.setdefault(normalize_term(text), Counter())[case] += count
                totals[case] += count
        self.is_cased = totals[LetterCase.LOWER] <= (1 - _MIN_CASED_FRACTION) * totals.total()

    @classmethod
    def from_tokens(cls, tokens: TokenTable) -> Self:
        """Count the tokens of a table."""
        return cls(zip(tokens.text.tolist(), compute_cases(tokens).tolist(), strict=True))

    def get_fraction(self, word: str, case: LetterCase) -> float | None:
        """The fraction of a word's unforced occurrences in `case`, or None if there are none."""
        counts = self._counts.get(normalize_term(word))
        return counts[case] / counts.total() if counts else None

    def is_common_word(self, word: str, is_stop: bool, threshold: float = 0.5) -> bool:
        """Whether a word's lower-case fraction exceeds `threshold`; `is_stop` if it has none."""
        fraction = self.get_fraction(word, LetterCase.LOWER)
        return is_stop if fraction is None else fraction > threshold


def find_common_words(tokens: TokenTable, threshold: float = 0.5) -> NDArray:
    """For each token, `CaseProfile.is_common_word` by the counts of the table itself."""
    profile = CaseProfile.from_tokens(tokens)
    keys = list(zip(tokens.text.tolist(), tokens.is_stop.tolist(), strict=True))
    is_common = {key: profile.is_common_word(*key, threshold) for key in set(keys)}
    return np.array([is_common[key] for key in keys], dtype=bool)
