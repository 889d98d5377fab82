"""Statistics of the term lists' matches in a corpus, computed without training."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

from spacy.tokens import Span

from ..corpus.sampling import sample_docs
from ..gazetteer.inflection import resolve_inflections
from ..gazetteer.matcher import TermLists, TermMatcher
from ..io.tables import Source, is_source
from ..io.term_lists import read_terms
from ..io.texts import iter_texts
from ..text.casing import CaseProfile
from ..text.languages import create_blank_pipeline, resolve_language
from ..text.normalization import normalize_term
from ..text.tokens import TokenTable
from .display import Table

# Empirical minimums for training a label.
MIN_MATCHED_TERMS = 20
MIN_MATCHES = 50
_MIN_DOMINANT_FRACTION = 0.2
_MIN_DOMINANT_MATCHES = 5
# The default preset's sample.
SAMPLE_TOKENS, SAMPLE_SEED = 120_000, 0


class TermWarning(NamedTuple):
    """A term that is likely to produce wrong matches."""

    term: str
    label: str
    matches: int
    reason: str


class Coverage(NamedTuple):
    """The counts of one label's terms and matches."""

    terms: int
    matched_terms: int
    matches: int
    rate: float  # the fraction of the tokens that the matches cover

    @property
    def is_sufficient(self) -> bool:
        """Whether the label has enough matches for training."""
        return self.matched_terms >= MIN_MATCHED_TERMS and self.matches >= MIN_MATCHES

    @property
    def status(self) -> str:
        """`is_sufficient` in words."""
        return "yes" if self.is_sufficient else "too few" if self.matches else "no match"


@dataclass(frozen=True, repr=False)
class TermReport(Table):
    """The result of `check_terms`. Warnings are sorted by descending match count."""

    lang: str
    token_count: int
    labels: dict[str, Coverage]
    ambiguous: list[TermWarning]
    common_words: list[TermWarning]
    dominant: list[TermWarning]

    def get_rows(self) -> list[list[str]]:
        rows = [
            [label, *map("{:,}".format, row[:3]), f"{row.rate:.2%}", row.status]
            for label, row in self.labels.items()
        ]
        return [["label", "terms", "in text", "matches", "coverage", "enough?"], *rows]

    def get_notes(self) -> list[str]:
        return [
            f"{name} ({len(warnings):,}): {', '.join(repr(entry.term) for entry in warnings[:10])}"
            for name in ("ambiguous", "common_words", "dominant")
            if (warnings := getattr(self, name))
        ]


class _TermCounts(NamedTuple):
    """A label's original terms and their match counts, both by normalised term."""

    label: str
    terms: dict[str, str]
    matches: Counter[str]
    is_capitalized: bool  # in the corpus, whatever the case of the list

    def create_warning(self, key: str, reason: str) -> TermWarning:
        return TermWarning(self.terms.get(key, key), self.label, self.matches[key], reason)


def check_terms(
    texts: Source | Iterable[str],
    terms: Source | TermLists,
    lang: str | None = None,
    *,
    match_inflections: bool | str = "auto",
    encoding: str | None = None,
    text_column: str | None = None,
    term_column: str | None = None,
    label_column: str | None = None,
) -> TermReport:
    """Match the terms as training does, in the sample of the corpus that it uses.

    texts (Source | Iterable[str]): The corpus, of any size: a path, a DataFrame or the texts.
    terms (Source | TermLists): A path, a DataFrame, or the terms and token patterns of each label.
    lang (str | None): The spaCy language code. By default it is identified from `texts`.
    match_inflections (bool | str): As in `pu_gazetteer`. The default is that of the presets.
    encoding, text_column, term_column, label_column (str | None): As for the readers.
    RETURNS (TermReport): Each label's coverage, and the terms that are likely to match wrongly.
    """
    if is_source(terms):
        terms = read_terms(
            terms, encoding=encoding, term_column=term_column, label_column=label_column
        )
    texts, lang = resolve_language(iter_texts(texts, encoding, text_column), lang)
    matcher = TermMatcher(
        cast(TermLists, terms), match_inflections=resolve_inflections(match_inflections, lang)
    )
    nlp = create_blank_pipeline(lang)
    docs = sample_docs(texts, nlp.tokenizer, matcher, SAMPLE_TOKENS, SAMPLE_SEED)
    tokens, adapted = TokenTable.from_docs(docs), matcher.adapt_to_corpus(docs)
    matches: dict[str, list[tuple[Span, str | None]]] = {label: [] for label in matcher.labels}
    for doc in docs:
        for start, end, matched_terms in adapted.find_terms(doc):
            for label, term in matched_terms.items():
                matches[label].append((doc[start:end], term))
    lists, labels, all_terms, patterns = [], {}, matcher.terms, matcher.patterns
    for label, pairs in matches.items():
        lists.append(counts := _count_terms(label, all_terms[label], pairs))
        rate = sum(not token.is_space for span, _ in pairs for token in span) / len(tokens)
        term_count = len(counts.terms) + len(patterns.get(label, ()))
        labels[label] = Coverage(term_count, len(counts.matches), len(pairs), rate)
    stop_words = set(map(normalize_term, nlp.Defaults.stop_words))
    warnings = (
        _find_ambiguous_terms(lists),
        _find_common_words(lists, CaseProfile.from_tokens(tokens), stop_words),
        _find_dominant_terms(lists),
    )
    ranked = (sorted(group, key=lambda warning: -warning.matches) for group in warnings)
    return TermReport(lang, len(tokens), labels, *ranked)


def _count_terms(
    label: str, terms: Iterable[str], matches: list[tuple[Span, str | None]]
) -> _TermCounts:
    """Each distinct string that a pattern matches counts as a matched term."""
    spellings = {span.text for span, _ in matches}
    is_capitalized = 2 * sum(text != text.lower() for text in spellings) > len(spellings)
    counts = Counter(normalize_term(term or span.text) for span, term in matches)
    return _TermCounts(label, {normalize_term(t): t for t in terms}, counts, is_capitalized)


def _find_ambiguous_terms(lists: list[_TermCounts]) -> Iterator[TermWarning]:
    for key, label_count in Counter(key for counts in lists for key in counts.terms).items():
        if label_count > 1:
            containing = [counts for counts in lists if key in counts.terms]
            first, *others = sorted(containing, key=lambda counts: -counts.matches[key])
            yield first.create_warning(key, f"also under {', '.join(c.label for c in others)}")


def _find_common_words(
    lists: list[_TermCounts], profile: CaseProfile, stop_words: Collection[str]
) -> Iterator[TermWarning]:
    for counts in lists:
        for key in counts.terms:
            if key in stop_words:
                yield counts.create_warning(key, "a stop word")
            elif counts.is_capitalized and profile.is_common_word(key, is_stop=False):
                yield counts.create_warning(key, "mostly in lower case")


def _find_dominant_terms(lists: list[_TermCounts]) -> Iterator[TermWarning]:
    for counts in lists:
        total = counts.matches.total()
        for key, count in counts.matches.items():
            if count >= max(_MIN_DOMINANT_MATCHES, _MIN_DOMINANT_FRACTION * total):
                yield counts.create_warning(key, f"{count / total:.0%} of the label's matches")
