"""Rank the concepts of a document's mentions, using its abbreviations and its other words."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from .definitions import Definitions
from .index import VARIANT_SCORE, ConceptIndex, NameMatch, merge_matches
from .words import split_words

# Concepts that score within this margin of the best are settled by the document.
_TIE_MARGIN = 0.01
_ANTECEDENT_SCORE = 0.85


class Candidate(NamedTuple):
    """A concept that a mention may refer to, with its preferred name and a score in [0, 1]."""

    id: str
    name: str
    score: float


class Mention(NamedTuple):
    """A range of characters, the index of its label, and the id that a rule gave it, or ""."""

    start: int
    end: int
    concepts: ConceptIndex
    rule_id: str = ""


class _Query(NamedTuple):
    """What the mentions of a document that get the same concept have in common."""

    concepts: ConceptIndex
    text: str
    rule_id: str


class DocumentResolver:
    """Ranks the candidates of the mentions of one document."""

    def __init__(self, text: str, mentions: Sequence[Mention]) -> None:
        self._text = text
        self._definitions = Definitions(text, (mention[:2] for mention in mentions))
        queries = dict.fromkeys(map(self._create_query, mentions))
        self._matches = {query: self._find_matches(query) for query in queries}
        self._ranked_ties: dict[_Query, list[NameMatch]] = {}
        self._contexts: dict[ConceptIndex, set[int]] = {}
        # An anchor is a mention that is a name of exactly one concept. These are keyed by its
        # concept, and by each of its words.
        self._anchor_concepts: set[tuple[ConceptIndex, int]] = set()
        self._anchor_words: defaultdict[tuple[ConceptIndex, str], set[int]] = defaultdict(set)
        for query, matches in self._matches.items():
            if _has_exact_match(matches) and len(_select_ties(matches)) == 1:
                self._anchor_concepts.add((query.concepts, matches[0].concept))
                for word in split_words(query.text):
                    self._anchor_words[query.concepts, word].add(matches[0].concept)

    def select_best(self, mention: Mention) -> Candidate | None:
        """The first of `rank_candidates`, found without searching for runners-up."""
        ties = self._get_ranked_ties(self._create_query(mention))
        return _create_candidate(mention.concepts, ties[0]) if ties else None

    def rank_candidates(self, mention: Mention) -> list[Candidate]:
        """The nearest concepts, best first."""
        query = self._create_query(mention)
        ties = self._get_ranked_ties(query)
        tied = {match.concept for match in ties}
        nearest = query.concepts.find_matches(self._definitions.expand_mention(query.text))
        others = [m for m in merge_matches(self._matches[query] + nearest) if m.concept not in tied]
        return [_create_candidate(query.concepts, match) for match in ties + others]

    def _create_query(self, mention: Mention) -> _Query:
        return _Query(mention.concepts, self._text[mention.start : mention.end], mention.rule_id)

    def _find_matches(self, query: _Query) -> list[NameMatch]:
        index, text, rule_id = query
        # A rule's id holds, unless it comes from a listed name, which other concepts may share.
        if rule_id and (concept := index.find_concept(rule_id)) is not None:
            literal = index.find_best_matches(text)
            if not (_has_exact_match(literal) and concept in (m.concept for m in literal)):
                return [NameMatch(concept, text, 1.0)]
        expanded = self._definitions.expand_mention(text)
        matches = index.find_best_matches(expanded)
        if expanded != text and not _has_exact_match(matches):
            # A concept that lists the abbreviation is halfway from its long form's score to 1.
            scores = {match.concept: match.score for match in matches}
            listed = [
                match._replace(score=round((1 + scores.get(match.concept, 0)) / 2, 4))
                for match in index.find_best_matches(text)
                if match.score >= VARIANT_SCORE
            ]
            matches = merge_matches(matches + listed)
        return matches

    def _find_antecedents(self, query: _Query) -> list[NameMatch]:
        """The concepts of anchors that have all of a mention's words: "Curie", "Marie Curie"."""
        index, text, _ = query
        if _has_exact_match(self._matches[query]) or not (words := split_words(text)):
            return []
        concepts = set.intersection(*(self._anchor_words[index, word] for word in words))
        return [NameMatch(concept, text, _ANTECEDENT_SCORE) for concept in sorted(concepts)]

    def _get_ranked_ties(self, query: _Query) -> list[NameMatch]:
        if query not in self._ranked_ties:
            matches = self._matches[query]
            if antecedents := self._find_antecedents(query):
                matches = merge_matches(matches + antecedents)
            if len(ties := _select_ties(matches)) > 1:
                ties.sort(key=partial(self._compute_rank, query), reverse=True)
            self._ranked_ties[query] = ties
        return self._ranked_ties[query]

    def _compute_rank(self, query: _Query, match: NameMatch) -> tuple[float, ...]:
        """The document's evidence comes first, and then the vocabulary's."""
        index, concept = query.concepts, query.concepts.concepts[match.concept]
        if index not in self._contexts:
            self._contexts[index] = index.find_context_stems(self._text)
        return (
            (index, match.concept) in self._anchor_concepts,
            index.compute_support(match, self._contexts[index]),
            match.score,
            match.name == query.text,
            match.name == concept.name,
            len(concept.synonyms),
        )


def _has_exact_match(matches: list[NameMatch]) -> bool:
    return bool(matches) and matches[0].score >= VARIANT_SCORE


def _select_ties(matches: list[NameMatch]) -> list[NameMatch]:
    return [match for match in matches if match.score >= matches[0].score - _TIE_MARGIN]


def _create_candidate(index: ConceptIndex, match: NameMatch) -> Candidate:
    concept = index.concepts[match.concept]
    return Candidate(concept.id, concept.name, match.score)
