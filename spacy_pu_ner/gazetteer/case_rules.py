"""Smart case: whether a span that differs from a term only in letter case matches it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from statistics import fmean

from spacy.tokens import Span, Token

from ..text.casing import CaseProfile, LetterCase, is_acronym
from ..text.normalization import normalize_term

# Names are often homographs of common words ("Bill"), but common words are seldom capitalised,
# so a fraction well under half identifies a proper name.
_MIN_NAME_TITLE_FRACTION = 0.2

# A case-insensitive match: the span, the case of each token, the label and the term.
type Mention = tuple[Span, list[LetterCase], str, str]


class ShapeRules:
    """Smart case without a corpus, from the term's shape and the stop words."""

    def __init__(self, stop_words: Collection[str] | None = None) -> None:
        """stop_words (Collection[str] | None): By default, those of each Doc's language."""
        self.stop_words = None if stop_words is None else frozenset(map(normalize_term, stop_words))

    def is_match(self, span: Span, term: str) -> bool:
        """Whether a span that differs from `term` only in case matches it."""
        if term.islower():
            return True
        return not (self.has_only_stop_words(span) or (is_acronym(term) and span.text.islower()))

    def has_only_stop_words(self, tokens: Iterable[Token]) -> bool:
        """Whether every token is a stop word, punctuation or white space."""
        words = (token for token in tokens if not (token.is_punct or token.is_space))
        if self.stop_words is None:
            return all(word.is_stop for word in words)
        return all(normalize_term(word.text) in self.stop_words for word in words)


class CorpusRules:
    """Smart case from the statistics of a corpus, since term lists come in any case.

    A span with an informative capital always matches. Any other matches only if the corpus
    usually has that list's terms in lower case, and never for a stop word or an acronym.
    """

    def __init__(
        self,
        profile: CaseProfile,
        shape_rules: ShapeRules,
        terms: Mapping[str, Collection[str]],
        mentions: Iterable[Mention],
    ) -> None:
        """
        profile (CaseProfile): The case counts of the corpus.
        shape_rules (ShapeRules): The source of stop words.
        terms (Mapping[str, Collection[str]]): The terms of each label.
        mentions (Iterable[Mention]): The case-insensitive matches in the corpus.
        """
        self.profile = profile
        self._has_only_stop_words = shape_rules.has_only_stop_words
        self._votes = _CaseVotes(mentions, shape_rules)
        self._uppercase_labels = {label for label in terms if _is_uppercase_list(terms[label])}

    def is_match(self, span: Span, cases: list[LetterCase], label: str, term: str) -> bool:
        """Whether a span, whose tokens have these contextual `cases`, matches `term`."""
        if all(case is LetterCase.CASELESS for case in cases):
            return True
        if any(map(self._has_informative_capital, span, cases, strict=True)):
            return True
        if self._has_only_stop_words(span) or self._requires_capitals(span, label, term):
            return False
        return self._votes.is_common_noun(label, term)

    def _has_informative_capital(self, token: Token, case: LetterCase) -> bool:
        if case is not LetterCase.FORCED:
            return case in (LetterCase.TITLE, LetterCase.UPPER)
        return not self.profile.is_common_word(token.text, self._has_only_stop_words([token]))

    def _requires_capitals(self, span: Span, label: str, term: str) -> bool:
        """Whether the term is an acronym, by its shape or by its case in the corpus."""
        if self.profile.is_cased and label not in self._uppercase_labels and is_acronym(term):
            return True
        return (self.profile.get_fraction(span.text, LetterCase.UPPER) or 0) >= 0.5


class _CaseVotes:
    """Whether terms are common nouns, from their informative capitals in the corpus.

    Each matched term has one vote. Acronyms occur in both kinds of list and do not vote.
    """

    def __init__(self, mentions: Iterable[Mention], shape_rules: ShapeRules) -> None:
        entries: defaultdict[tuple[str, bool, str], list[bool]] = defaultdict(list)
        for span, cases, label, term in mentions:
            is_name = LetterCase.TITLE in cases
            if is_name or (LetterCase.LOWER in cases and not shape_rules.has_only_stop_words(span)):
                entries[label, term.islower(), normalize_term(term)].append(is_name)
        self._title_fractions = {entry: fmean(flags) for entry, flags in entries.items()}
        # The margin for common nouns, by label and by whether the terms are listed in lower case.
        self._margins: Counter[tuple[str, bool]] = Counter()
        for (label, is_lowercase, _), fraction in self._title_fractions.items():
            self._margins[label, is_lowercase] += -1 if fraction >= _MIN_NAME_TITLE_FRACTION else 1

    def is_common_noun(self, label: str, term: str) -> bool:
        """Whether `term` matches in lower case."""
        margins, group = self._margins, (label, term.islower())
        if margins[label, True] + margins[label, False] > 0:
            # Few terms may be listed in the same case as this one, so they cannot outvote it.
            fraction = self._title_fractions.get((*group, normalize_term(term)), 0)
            return margins[group] > 0 or fraction < 0.5
        # Among names, lower-case terms vote separately: "ibuprofen" matches among brand names.
        return term.islower() and margins.get(group, 1) > 0


def _is_uppercase_list(terms: Collection[str]) -> bool:
    """Whether a list is mostly in upper case, so that case does not identify its acronyms."""
    is_upper = [term.isupper() for term in terms if not is_acronym(term)]
    return 2 * sum(is_upper) > len(is_upper)
