"""Find the concepts whose names are nearest to a mention. docs/method.md has the method."""

from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..io.term_lists import Concept
from .ragged import sort_unique
from .substitutions import SubstitutionTable
from .words import StemTable, split_words

# The score of a name that differs only in inflection, word order or spacing. Others score less.
VARIANT_SCORE = 0.98
_MAX_INEXACT_SCORE = 0.97
# A mention may be more specific than its concept, so a name's unmatched words cost more.
_PRECISION_WEIGHT = 0.7
_MIN_COVERAGE = 0.7
_SYNONYM_CREDIT = 0.8
_NUMBER_PENALTY = 0.7
# The edit similarity that earns no credit. A word that no name has is more likely a misspelling.
_KNOWN_WORD_BASELINE, _UNKNOWN_WORD_BASELINE = 0.6, 0.5
_SHORTLIST_SIZE = 48
_MAX_MENTION_LENGTH = 500
_CACHE_SIZE = 20_000


class NameMatch(NamedTuple):
    """A concept, by its position in the index, with its name that is nearest to a mention."""

    concept: int
    name: str
    score: float


class _Expansion(NamedTuple):
    """A mention's word, as the stems that it may stand for and their similarities to it."""

    weight: float
    stem: int | None
    stems: list[int]
    similarities: list[float]


class ConceptIndex:
    """An inverted index from stems to the names of one label's concepts."""

    def __init__(self, concepts: Sequence[Concept], lang: str) -> None:
        self.concepts = concepts
        self._positions: dict[str, int] | None = None
        self._names = [name for concept in concepts for name in (concept.name, *concept.synonyms)]
        name_counts = np.fromiter((1 + len(concept.synonyms) for concept in concepts), int)
        self._name_concepts = np.arange(len(concepts)).repeat(name_counts)
        self._table = StemTable(self._names, lang)
        stem_count, name_stems = len(self._table), self._table.name_stems

        # The sum of random integers identifies a name's stems, whatever their order.
        self._hashes = np.random.default_rng(0).integers(2**64, size=stem_count, dtype=np.uint64)
        keys = name_stems.sum_rows(self._hashes)
        self._key_order = keys.argsort()
        self._sorted_keys = keys[self._key_order]

        # Of a concept's names with the same stems, only the first is searched: one row each.
        _, distinct = np.unique(keys + self._name_concepts.astype(np.uint64), return_index=True)
        self._row_names = np.sort(distinct)
        self._row_concepts = self._name_concepts[self._row_names]
        self._concept_offsets = self._row_concepts.searchsorted(np.arange(len(concepts) + 1))
        self._rows = name_stems.select_rows(self._row_names)
        self._postings = self._rows.transpose(stem_count)

        owners = self._row_concepts[self._postings.values]
        pairs = sort_unique(self._postings.get_row_indices() << 32 | owners)
        frequencies = np.bincount(pairs >> 32, minlength=stem_count)
        self._weights = 1 + np.log(len(concepts) / frequencies)
        self._unknown_weight = 1 + np.log(len(concepts))
        self._row_weights = self._rows.sum_rows(self._weights)
        self._row_scales = np.maximum(self._row_weights, 1) ** -_PRECISION_WEIGHT
        self._substitutions = SubstitutionTable(
            self._rows, self._row_concepts, self._hashes, frequencies
        )
        self.find_best_matches = lru_cache(_CACHE_SIZE)(self._find_best_matches)
        self._expand_stem = lru_cache(_CACHE_SIZE)(self._compute_expansion)
        self._get_chunk_stems = lru_cache(_CACHE_SIZE)(self._compute_chunk_stems)

    def find_matches(self, text: str) -> list[NameMatch]:
        """The nearest concepts, best first."""
        words = split_words(text)
        exact = self._find_exact_matches(text, words)
        return merge_matches([*exact, *self._find_inexact_matches(text, words)])

    def find_concept(self, concept_id: str) -> int | None:
        """The position of the concept with this id."""
        if self._positions is None:
            self._positions = {concept.id: index for index, concept in enumerate(self.concepts)}
        return self._positions.get(concept_id)

    def find_context_stems(self, text: str) -> set[int]:
        """The vocabulary's stems in a document, without short words: "an" is not the name AN."""
        chunks = (chunk for chunk in set(text.split()) if len(chunk) > 3 or chunk[1:].isupper())
        return set().union(*map(self._get_chunk_stems, chunks))

    def compute_support(self, match: NameMatch, context: Set[int]) -> float:
        """The evidence for a concept from those of its other names that `context` nearly has.

        It is the weight of their rarest word that is not in `match.name`, less an allowance for
        chance, which grows with the number of names.
        """
        shared, weight = set(self._get_chunk_stems(match.name)), 0.0
        rows = range(*self._concept_offsets[match.concept : match.concept + 2])
        for row in rows:
            stems = set(self._rows[row].tolist()) - shared
            if found := list(stems & context):
                weights = self._weights[found]
                if weights.sum() >= _MIN_COVERAGE * self._weights[list(stems)].sum():
                    weight = max(weight, weights.max())
        return max(0.0, weight - np.log(len(rows)) / 2)

    def _find_best_matches(self, text: str) -> list[NameMatch]:
        """As `find_matches`, but a listed name has no inexact runners-up, which is faster."""
        words = split_words(text)
        matches = self._find_exact_matches(text, words) or self._find_inexact_matches(text, words)
        return merge_matches(matches)

    def _find_exact_matches(self, text: str, words: list[str]) -> list[NameMatch]:
        names = self._find_names(words)
        if not names and len(text) <= _MAX_MENTION_LENGTH:
            variants = self._table.generate_spacing_variants(words)
            names = [name for variant in variants for name in self._find_names(variant)]
        matches = []
        for index in names:
            name = self._names[index]
            name_words = split_words(name)
            if _list_numbers(name_words) == _list_numbers(words) and (words or name == text):
                score = 1.0 if name_words == words else VARIANT_SCORE
                matches.append(NameMatch(int(self._name_concepts[index]), name, score))
        return sorted(matches, key=lambda match: match.name != text)

    def _find_names(self, words: list[str]) -> list[int]:
        """The names that have the stems of `words`, in any order."""
        stems = [self._table.indices.get(stem, -1) for stem in self._table.stem_words(words)]
        if -1 in stems:
            return []
        key, keys = self._hashes[stems].sum(), self._sorted_keys
        return sorted(self._key_order[keys.searchsorted(key) : keys.searchsorted(key, "right")])

    def _find_inexact_matches(self, text: str, words: list[str]) -> list[NameMatch]:
        if len(text) > _MAX_MENTION_LENGTH:
            return []
        mention_stems = list(dict.fromkeys(self._table.stem_words(words)))
        expansions = list(map(self._expand_stem, mention_stems))
        if not len(rows := self._select_shortlist(expansions)):
            return []
        has_number = np.array([stem.isdigit() for stem in mention_stems])
        word_scores = self._align_words(expansions, has_number, rows)
        names = [self._names[index] for index in self._row_names[rows].tolist()]
        scores = (_MAX_INEXACT_SCORE * word_scores).round(4)
        return list(
            map(NameMatch, self._row_concepts[rows].tolist(), names, scores.tolist(), strict=True)
        )

    def _select_shortlist(self, expansions: list[_Expansion]) -> NDArray:
        """The rows with the best approximate scores, from the postings of the similar stems."""
        postings = [self._postings[stem] for word in expansions for stem in word.stems]
        if not postings:
            return np.empty(0, int)
        weights = [word.weight * value for word in expansions for value in word.similarities]
        totals = np.bincount(np.concatenate(postings), np.repeat(weights, list(map(len, postings))))
        rows = np.flatnonzero(totals > 0)
        if len(rows) <= _SHORTLIST_SIZE:
            return rows
        scores = totals[rows] * self._row_scales[rows]
        return np.sort(rows[scores.argpartition(-_SHORTLIST_SIZE)[-_SHORTLIST_SIZE:]])

    def _align_words(
        self, expansions: list[_Expansion], is_number: NDArray, rows: NDArray
    ) -> NDArray:
        """Score each row by how much of it the mention covers, and how much of the mention it does.

        Each word counts with its inverse document frequency, times its similarity to the nearest
        word on the other side.
        """
        names = self._rows.select_rows(rows)
        starts = names.offsets[:-1]
        concepts = self._row_concepts[rows]
        bounds = self._concept_offsets[[concepts, concepts + 1]]
        similarity = np.zeros((len(expansions), len(names.values)))
        is_in_synonym = np.zeros((len(expansions), len(rows)), bool)
        for index, word in enumerate(expansions):
            if word.stems:
                similarity[index] = word.similarities @ np.equal.outer(word.stems, names.values)
            if word.stem is not None:
                first, last = self._postings[word.stem].searchsorted(bounds)
                is_in_synonym[index] = first < last
        name_credit = similarity.max(axis=0)
        mention_credit = np.maximum(
            np.maximum.reduceat(similarity, starts, axis=1), _SYNONYM_CREDIT * is_in_synonym
        )
        weights = np.array([word.weight for word in expansions])
        recall = weights @ mention_credit / weights.sum()
        precision = np.add.reduceat(name_credit * self._weights[names.values], starts)
        precision /= self._row_weights[rows]
        # "Model 3" is not "Model 5", however many other words they share.
        is_unmatched = self._table.is_number[names.values] & (name_credit == 0)
        has_conflict = np.logical_or.reduceat(is_unmatched, starts)
        has_conflict &= (mention_credit[is_number] == 0).any(axis=0)
        scores = precision**_PRECISION_WEIGHT * recall ** (1 - _PRECISION_WEIGHT)
        return np.where(has_conflict, _NUMBER_PENALTY * scores, scores)

    def _compute_expansion(self, stem: str) -> _Expansion:
        index = self._table.indices.get(stem)
        baseline = _UNKNOWN_WORD_BASELINE if index is None else _KNOWN_WORD_BASELINE
        similar = {
            variant: (similarity - baseline) / (1 - baseline)
            for variant, similarity in self._table.find_spelling_variants(stem).items()
        }
        if index is not None:
            for substitute, similarity in self._substitutions.get_substitutes(index).items():
                if not (stem.isdigit() and self._table.is_number[substitute]):
                    similar[substitute] = max(similarity, similar.get(substitute, 0))
            similar[index] = 1.0
        weight = self._unknown_weight if index is None else self._weights[index]
        return _Expansion(weight, index, list(similar), list(similar.values()))

    def _compute_chunk_stems(self, chunk: str) -> tuple[int, ...]:
        stems, indices = self._table.stem_words(split_words(chunk)), self._table.indices
        return tuple(indices[stem] for stem in stems if stem in indices)


def merge_matches(matches: Iterable[NameMatch]) -> list[NameMatch]:
    """The best match of each concept, best first."""
    best: dict[int, NameMatch] = {}
    for match in sorted(matches, key=lambda match: -match.score):
        best.setdefault(match.concept, match)
    return list(best.values())


def _list_numbers(words: list[str]) -> list[str]:
    """Numbers keep their order: version 1.2 is not version 2.1."""
    return list(filter(str.isdigit, words))
