"""Leftmost-longest matching of term lists against Docs."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from copy import deepcopy
from operator import itemgetter
from typing import Any, Self
from weakref import WeakKeyDictionary

from spacy.attrs import ORTH, SPACY
from spacy.tokens import Doc, Span

from ..errors import InputError
from ..text.accents import has_same_letters, strip_accents
from ..text.casing import CaseProfile, LetterCase, get_contextual_cases, is_capitalized
from ..text.normalization import replace_surrogates, strip_whitespace
from ..text.spans import Match
from ..text.tokens import TokenTable
from .case_rules import CorpusRules, Mention, ShapeRules
from .inflection import get_inflector
from .patterns import PatternIndex, TokenPattern, validate_pattern
from .term_index import Entry, Occurrence, TermIndex
from .term_keys import TermKeys

type TermLists = Mapping[str, Iterable[str | TokenPattern]]
# The start token, the end token, and the term that matched under each label, sorted by label.
# A pattern's term is None.
type TermMatch = tuple[int, int, Mapping[str, str | None]]

CASE_MODES = ("smart", "exact", "ignore")
MAX_TERMS = 10_000_000
MAX_TERM_LENGTH = 1_000
MAX_LABELS = 200
_MAX_CACHED_LABELS = 100_000
# Each Doc's last scan, and all that it depends on. A pipeline's gazetteer and tagger have a matcher
# each, usually of the same terms, and then one scan serves both.
_LAST_SCANS: WeakKeyDictionary[Doc, tuple[Hashable, list[TermMatch]]] = WeakKeyDictionary()


class TermMatcher:
    """Finds terms on token boundaries: leftmost first, then longest, across all labels at once.

    Unicode form, white space, typography, inner hyphens and optional marks make no difference.
    """

    def __init__(
        self,
        terms: TermLists | None = None,
        *,
        case: str = "smart",
        match_inflections: bool = False,
        stop_words: Collection[str] | None = None,
    ) -> None:
        """Create a matcher.

        terms (TermLists | None): The terms and token patterns of each label.
        case (str): "exact", "ignore", or "smart", under which "Japan" matches "JAPAN" and
            "Breast Cancer" matches "breast cancer", but "US" does not match "us".
        match_inflections (bool): Whether a term also matches its inflected forms.
        stop_words (Collection[str] | None): Words that smart case never treats as proper
            names. By default, those of each Doc's language.
        """
        if case not in CASE_MODES:
            raise InputError(f"case must be 'smart', 'exact' or 'ignore', got {case!r}.")
        self.case, self.match_inflections = case, match_inflections
        self._shape_rules = ShapeRules(stop_words)
        self._corpus_rules: CorpusRules | None = None
        self._terms: dict[str, list[str]] = {}
        self._patterns: dict[str, list[TokenPattern]] = {}
        self._terms_hash = 0
        self._index: TermIndex | None = None
        self._pattern_index: PatternIndex | None = None
        self._inflection_indexes: dict[str, TermIndex] = {}  # by language, built on first use
        self._label_cache: dict[Hashable, dict[str, str]] = {}
        if terms is not None:
            self.add_terms(terms)

    @property
    def terms(self) -> dict[str, list[str]]:
        """A copy of each label's terms, unnormalised and in insertion order."""
        return {label: list(terms) for label, terms in self._terms.items()}

    @property
    def patterns(self) -> dict[str, list[TokenPattern]]:
        """A copy of the token patterns of each label that has any."""
        return deepcopy(self._patterns)

    @property
    def term_lists(self) -> dict[str, list[str | TokenPattern]]:
        """A copy of each label's terms and then its token patterns, as `add_terms` takes them."""
        patterns = self.patterns
        return {label: [*terms, *patterns.get(label, ())] for label, terms in self._terms.items()}

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels, sorted."""
        return tuple(sorted(self._terms))

    @property
    def profile(self) -> CaseProfile | None:
        """The case counts of the corpus, if smart case has been adapted to one."""
        return self._corpus_rules.profile if self._corpus_rules else None

    def __len__(self) -> int:
        """The number of terms and patterns, over all labels."""
        return sum(map(len, self._terms.values())) + sum(map(len, self._patterns.values()))

    def add_terms(self, terms: TermLists) -> None:
        """Add terms, skipping blank and repeated ones. If any is invalid, none is added.

        terms (TermLists): The terms of each label. Each call takes time in
            proportion to all the terms held, so add many at once.
        """
        if not isinstance(terms, Mapping):
            raise InputError(f"terms must be {{label: [term, ...]}}, not a {type(terms).__name__}.")
        if (count := len(self._terms.keys() | terms.keys())) > MAX_LABELS:
            raise InputError(
                f"There are {count:,} labels and the limit is {MAX_LABELS}. "
                "Merge some, or check that terms and labels have not been swapped."
            )
        new_terms = {label: self._select_new_terms(label, terms[label]) for label in terms}
        if (count := len(self) + sum(len(added) for added, _ in new_terms.values())) > MAX_TERMS:
            raise InputError(
                f"There are {count:,} terms and the limit is {MAX_TERMS:,}. Shorten the lists."
            )
        for label, (added, patterns) in new_terms.items():
            self._terms.setdefault(label, []).extend(added)
            for pattern in patterns:
                if pattern not in self._patterns.setdefault(label, []):
                    self._patterns[label].append(pattern)
        hashes = frozenset((label, sum(map(hash, terms))) for label, terms in self._terms.items())
        self._terms_hash = hash((hashes, repr(self._patterns)))
        self._pattern_index = PatternIndex(self._patterns) if self._patterns else None
        self._index, self._inflection_indexes, self._label_cache = None, {}, {}

    def build_index(self, keys: TermKeys | None = None) -> TermIndex:
        """Index the terms if they have changed. Otherwise the next scan does.

        keys (TermKeys | None): Those of an earlier index of the same terms, in the same order.
        """
        if self._index is None:
            self._index = TermIndex(self._terms, keys=keys)
        return self._index

    def __call__(self, doc: Doc) -> list[Match]:
        """Find the terms in a document.

        doc (Doc): The document, which is left as it is.
        RETURNS (list[Match]): In order. Matches do not overlap, except that a term under several
            labels gives one for each.
        """
        matches = self.find_terms(doc)
        return [Match(start, end, label) for start, end, labels in matches for label in labels]

    def find_terms(self, doc: Doc) -> list[TermMatch]:
        """The same matches as a call gives, with the term that caused each."""
        rules = self.case, self.match_inflections, self._shape_rules.stop_words, self._corpus_rules
        key = self._terms_hash, rules, doc.to_array([ORTH, SPACY]).tobytes()
        last_key, matches = _LAST_SCANS.get(doc, (None, []))
        if key != last_key:
            _LAST_SCANS[doc] = key, (matches := self._scan_doc(doc))
        return matches.copy()

    def with_terms(self, terms: TermLists) -> Self:
        """Create a matcher of other terms with the same settings and case rules."""
        other = type(self)(terms, case=self.case, match_inflections=self.match_inflections)
        other._shape_rules, other._corpus_rules = self._shape_rules, self._corpus_rules
        return other

    def adapt_to_corpus(self, docs: Iterable[Doc]) -> Self:
        """Create a copy whose smart case uses the case statistics of a corpus.

        docs (Iterable[Doc]): The corpus. Only its text is read.
        RETURNS (TermMatcher): A matcher to which terms can be added without changing this one.
        """
        adapted = self.with_terms(self.term_lists)
        if self.case == "smart":
            docs = list(docs)
            profile = CaseProfile.from_tokens(TokenTable.from_docs(docs))
            mentions = self._iter_mentions(docs)
            adapted._corpus_rules = CorpusRules(profile, self._shape_rules, self._terms, mentions)
        return adapted

    def __getstate__(self) -> dict[str, Any]:
        # The index is far larger than the terms, and the caches hold hashes of the text seen.
        indexes: dict = {"_index": None, "_pattern_index": None, "_inflection_indexes": {}}
        return {**vars(self), **indexes, "_label_cache": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _terms={})
        self.add_terms(state["_terms"])

    def _select_new_terms(
        self, label: str, terms: Iterable[str | TokenPattern]
    ) -> tuple[list[str], list[TokenPattern]]:
        if not isinstance(label, str) or not label.strip():
            raise InputError(f"A label must be a non-empty string such as 'PER', got {label!r}.")
        if isinstance(terms, str | bytes) or not isinstance(terms, Iterable):
            raise InputError(f"terms[{label!r}] must be a list of strings, got {terms!r:.40}.")
        literals, patterns = [], []
        for term in terms:
            if isinstance(term, str):
                if term.strip() if (is_ascii := term.isascii()) else strip_whitespace(term):
                    literals.append(term if is_ascii else replace_surrogates(term))
            elif isinstance(term, list | tuple):
                patterns.append(validate_pattern(label, term))
            else:
                raise InputError(
                    f"A term of {label} must be a string or a token pattern, got {term!r:.40}."
                )
        if len(longest := max(literals, key=len, default="")) > MAX_TERM_LENGTH:
            raise InputError(
                f"A term of {label} has {len(longest):,} characters and the limit is "
                f"{MAX_TERM_LENGTH:,}: {longest[:40]!r}... Split it or remove it."
            )
        known = self._terms.get(label, [])
        return list(dict.fromkeys(known + literals))[len(known) :], patterns

    def _scan_doc(self, doc: Doc) -> list[TermMatch]:
        index = self.build_index()
        occurrences = index.find_occurrences(doc)
        if self._corpus_rules and occurrences:
            cases = _get_cases(doc)
            candidates: list[TermMatch] = [
                (s, e, self._select_terms(doc[s:e], index.get_entries(row), cases[s:e]))
                for s, e, row, _ in occurrences
            ]
        else:
            candidates = self._select_cached_terms(doc, occurrences)
        if self._pattern_index:
            spans = self._pattern_index.find_spans(doc)
            candidates = _merge_labels(
                [*candidates, *((s, e, {label: None}) for s, e, label in spans)]
            )
        if self.match_inflections:
            # Listed last, so that a literal match with the same bounds takes precedence.
            candidates += self._find_inflected_terms(doc, {(s, e) for s, e, _, _ in occurrences})
        return _select_leftmost_longest([candidate for candidate in candidates if candidate[2]])

    def _select_cached_terms(self, doc: Doc, occurrences: list[Occurrence]) -> list[TermMatch]:
        if len(self._label_cache) >= _MAX_CACHED_LABELS:
            self._label_cache = {}
        cache, lang, get_string = self._label_cache, doc.lang, doc.vocab.strings.__getitem__
        get_entries = self.build_index().get_entries
        candidates: list[TermMatch] = []
        for start, end, row, orths in occurrences:
            if (terms := cache.get(key := (lang, row, orths))) is None:
                entries = get_entries(row)
                if len(entries) == 1 and entries[0][1] == " ".join(map(get_string, orths)):
                    terms = dict(entries)  # An exact spelling passes every rule.
                else:
                    terms = self._select_terms(doc[start:end], entries, [])
                cache[key] = terms
            candidates.append((start, end, terms))
        return candidates

    def _select_terms(
        self, span: Span, entries: Iterable[Entry], cases: list[LetterCase]
    ) -> dict[str, str]:
        """The term of each label that `span` matches in accents and case."""
        text, lang = span.text, span.doc.lang_
        return {
            label: term
            for label, term in entries
            if has_same_letters(text, term, lang) and self._is_case_match(span, cases, label, term)
        }

    def _is_case_match(self, span: Span, cases: list[LetterCase], label: str, term: str) -> bool:
        if self._corpus_rules:
            return self._corpus_rules.is_match(span, cases, label, term)
        if self.case == "ignore" or _get_cased_key(span.text) == _get_cased_key(term):
            return True
        return self.case == "smart" and self._shape_rules.is_match(span, term)

    def _find_inflected_terms(
        self, doc: Doc, literal_bounds: Collection[tuple[int, int]]
    ) -> Iterator[TermMatch]:
        inflector = get_inflector(doc.lang_)
        if (index := self._inflection_indexes.get(doc.lang_)) is None:
            index = TermIndex(self._terms, inflector.reduce_words)
            self._inflection_indexes[doc.lang_] = index
        occurrences = [o for o in index.find_occurrences(doc) if o[:2] not in literal_bounds]
        cases = _get_cases(doc) if occurrences else []
        for start, end, row, _ in occurrences:
            span = doc[start:end]
            yield (
                start,
                end,
                {
                    label: term
                    for label, term in index.get_entries(row)
                    if inflector.is_inflection(span.text, term)
                    and self._is_inflected_case_match(span, cases[start:end], label, term)
                },
            )

    def _is_inflected_case_match(
        self, span: Span, cases: list[LetterCase], label: str, term: str
    ) -> bool:
        if self.case == "exact":
            return is_capitalized(span.text) == is_capitalized(term.strip())
        if (
            self.case == "smart"
            and not self._corpus_rules
            and len(span) == 1
            and not term.islower()
        ):
            # Without corpus counts, only an informative capital separates "Roses" from "roses".
            inflector = get_inflector(span.doc.lang_)
            is_common = cases[0] is LetterCase.FORCED and inflector.is_common_word(span.text)
            if is_common or cases[0] is LetterCase.LOWER:
                return False
        return self._is_case_match(span, cases, label, term)

    def _iter_mentions(self, docs: Iterable[Doc]) -> Iterator[Mention]:
        index = self.build_index()
        for doc in docs:
            occurrences = index.find_occurrences(doc)
            cases = _get_cases(doc) if occurrences else []
            for start, end, row, _ in _select_leftmost_longest(occurrences):
                span = doc[start:end]
                for label, term in index.get_entries(row):
                    if has_same_letters(span.text, term, doc.lang_):
                        yield span, cases[start:end], label, term


def _select_leftmost_longest[T: tuple[Any, ...]](candidates: list[T]) -> list[T]:
    """Greedily select non-overlapping (start, end, ...) tuples. The first of a tie is kept."""
    candidates.sort(key=itemgetter(1), reverse=True)
    candidates.sort(key=itemgetter(0))
    selected, previous_end = [], 0
    for candidate in candidates:
        if candidate[0] >= previous_end:
            selected.append(candidate)
            previous_end = candidate[1]
    return selected


def _merge_labels(candidates: Iterable[TermMatch]) -> list[TermMatch]:
    merged: dict[tuple[int, int], dict[str, str | None]] = {}
    for start, end, terms in candidates:
        merged[start, end] = {**terms, **merged.get((start, end), {})}
    return [(*bounds, dict(sorted(terms.items()))) for bounds, terms in merged.items()]


def _get_cased_key(text: str) -> str:
    return strip_accents(strip_whitespace(text)).replace("-", "")


def _get_cases(doc: Doc) -> list[LetterCase]:
    return get_contextual_cases(
        list(map(doc.vocab.strings.__getitem__, doc.to_array(ORTH).tolist()))
    )
