"""The training text. It holds no gold and no term list, so neither can leak through it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc

from ..gazetteer.matcher import TermMatcher
from ..gazetteer.patterns import remove_patterns
from ..io.annotations import Gold
from ..text.arrays import factorize_values
from ..text.normalization import normalize_term, strip_whitespace
from ..text.shapes import compute_shapes
from ..text.spans import Match, SpanTable
from ..text.tokens import TokenTable
from .supervision import Supervision, Terms


class TrainingCorpus:
    """Tokenised documents, their `TokenTable` and the labels."""

    def __init__(
        self, docs: Sequence[Doc], matcher: TermMatcher, extra_docs: Sequence[Doc] = ()
    ) -> None:
        """
        docs (Sequence[Doc]): The documents. Only their text is read.
        matcher (TermMatcher): Supplies the labels and settings. Its term lists are not kept.
        extra_docs (Sequence[Doc]): Text that only distillation reads. It is not in `tokens`.
        """
        self.docs, self.extra_docs = docs, extra_docs
        self.tokens = TokenTable.from_docs(docs)
        self.lang = docs[0].lang_ if docs else "xx"
        self.labels = matcher.labels
        self.match_inflections = matcher.match_inflections
        self._empty_matcher = matcher.adapt_to_corpus(docs).with_terms({})

    @cached_property
    def token_ids(self) -> NDArray:
        """An id for each token, equal for texts that differ only in case."""
        return factorize_values(text.casefold() for text in self.tokens.text)

    @cached_property
    def shapes(self) -> NDArray:
        """The shape of each token."""
        return compute_shapes(self.tokens)

    @cached_property
    def initials(self) -> NDArray:
        """The shape of each token's first character, whether or not it is a stop word."""
        return self.shapes.astype("U1")

    @cached_property
    def is_capitalized(self) -> NDArray:
        """Whether each token starts with a capital."""
        return self.initials == "A"

    def get_keys(self, spans: SpanTable) -> list[str]:
        """The normalised text of each span."""
        texts = self.tokens.get_texts(spans)
        keys = {text: normalize_term(text) for text in set(texts)}
        return [keys[text] for text in texts]

    def find_matches(self, terms: Terms) -> SpanTable:
        """Match `terms`. The score is 0 if a match's case makes its label unreliable, else 1."""
        matcher = self._empty_matcher.with_terms(terms)
        matches = self.tokens.align_matches(map(matcher, self.docs), self.labels)
        return replace(matches, score=self._score_matches(matches, terms))

    def find_term_matches(self, terms: Terms) -> tuple[SpanTable, NDArray]:
        """The matches of literal terms, and for each the normalised term that caused it."""
        matcher = self._empty_matcher.with_terms(terms)
        ids: dict[tuple[str, str], str] = {}
        doc_matches = [
            [
                Match(start, end, ids.setdefault((label, normalize_term(term)), str(len(ids))))
                for start, end, matched_terms in matcher.find_terms(doc)
                for label, term in matched_terms.items()
                if term is not None
            ]
            for doc in self.docs
        ]
        matches = self.tokens.align_matches(doc_matches, list(ids.values()))
        label_ids = np.array([self.labels.index(label) for label, _ in ids], dtype=np.int64)
        keys = np.array([key for _, key in ids], dtype=object)
        return replace(matches, label=label_ids[matches.label]), keys[matches.label]

    def compute_rates(self, spans: SpanTable) -> dict[str, float]:
        """The fraction of the tokens that each label's spans cover."""
        lengths = np.bincount(spans.label, spans.length, len(self.labels))
        return dict(zip(self.labels, (lengths / len(self.tokens)).tolist(), strict=True))

    def _score_matches(self, matches: SpanTable, terms: Terms) -> NDArray:
        """In a mixed-case list, "BOSTON" may be the team, so the text "Boston" is unreliable."""
        texts = np.array(list(map(strip_whitespace, self.tokens.get_texts(matches))), dtype=object)
        is_exact, is_unreliable = np.zeros((2, len(matches)), dtype=bool)
        for index, label in enumerate(self.labels):
            spellings = set(map(strip_whitespace, remove_patterns(terms.get(label, ()))))
            mask = matches.label == index
            is_exact[mask] = [text in spellings for text in texts[mask]]
            if is_in_mixed_case(spellings):
                is_unreliable[mask] = [
                    not t.islower() and t.upper() in spellings for t in texts[mask]
                ]
        has_exact_match = np.isin(matches.start, matches.start[is_exact])
        return (is_exact | ~(is_unreliable | has_exact_match)).astype(float)


def build_corpus(
    docs: Sequence[Doc],
    matcher: TermMatcher,
    supervision: Supervision,
    extra_docs: Sequence[Doc] = (),
) -> tuple[TrainingCorpus, Supervision]:
    """Append the gold documents that `docs` lacks, and align the gold to the resulting corpus."""
    if gold := supervision.gold:
        texts = {doc.text for doc in docs}
        docs = [*docs, *(e.doc for text, e in gold.annotations.items() if text not in texts)]
        gold = Gold.from_annotations(gold.annotations, matcher.labels, docs)
    corpus = TrainingCorpus(docs, matcher.with_terms(supervision.terms), extra_docs)
    return corpus, replace(supervision, gold=gold)


def is_in_mixed_case(terms: Collection[str]) -> bool:
    """Whether a term list preserves case, as opposed to being all upper or all lower case."""
    return sum(not (term.isupper() or term.islower()) for term in terms) > len(terms) / 4
