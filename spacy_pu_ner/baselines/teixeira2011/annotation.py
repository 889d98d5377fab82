"""Annotation by dictionary (Teixeira et al. 2011, section 3.2), and sentence selection."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ...corpus.supervision import Terms
from ...corpus.training_corpus import TrainingCorpus
from ...gazetteer.patterns import remove_patterns
from ...text.arrays import compute_group_mean, count_occurrences, factorize_values
from ...text.casing import LetterCase, compute_cases, find_common_words, is_all_caps, is_capitalized
from ...text.spans import SpanTable

# A word with a higher lower-case fraction is not treated as part of a name.
_MAX_NAME_LOWERCASE_FRACTION = 0.1
# In sampling, a sentence with no capitalised run counts as having a string of this frequency.
_PLAIN_SENTENCE_COUNT = 30
# A rarer untagged string is as likely to be a missed name as a non-name.
_MIN_NEGATIVE_COUNT = 4
_MIN_STANDALONE_COUNT = 10


class Annotator:
    """Annotates the runs of capitalised tokens in a corpus, which are the name candidates."""

    def __init__(self, corpus: TrainingCorpus, rng: Generator) -> None:
        self._tokens = tokens = corpus.tokens
        self._labels = corpus.labels
        self._is_start = tokens.is_sentence_start
        self._sentence = self._is_start.cumsum() - 1
        self._draws = rng.random(len(tokens))
        has_capital, is_upper = (
            np.fromiter(map(test, tokens.text), bool, len(tokens))
            for test in (is_capitalized, is_all_caps)
        )
        is_forced = compute_cases(tokens) == LetterCase.FORCED
        self._is_capital = has_capital & ~(is_forced & (find_common_words(tokens) | tokens.is_stop))
        self._is_non_name = is_upper | find_common_words(tokens, _MAX_NAME_LOWERCASE_FRACTION)
        self._runs = SpanTable.from_flags(self._is_capital, self._is_start)
        self._run_strings = factorize_values(tokens.get_texts(self._runs))
        word, run = self._runs.expand_tokens()
        self._is_common_run = np.bincount(run, ~self._is_non_name[word]) == 0
        self._is_standalone = self._find_standalone_words(corpus.token_ids)

    def annotate_names(self, terms: Terms, matches: SpanTable) -> SpanTable:
        """The unambiguous exact `matches` of `terms`, and their soft matches."""
        exact = matches[matches.score > 0]
        exact = exact[~exact.is_ambiguous]
        longer = self._find_soft_matches(exact, terms)
        # A soft match may extend an exact one, but not split it.
        longer = longer[~longer.has_overlap(exact[longer.find_containing(exact) < 0])]
        names = longer | exact[~exact.has_overlap(longer)]
        parts = self._find_name_parts(names)
        return names | parts[~self._is_standalone[parts.start]]

    def guess_negatives(self) -> SpanTable:
        """The capitalised runs that are non-names: those of only common words and acronyms."""
        return self._runs[self._is_common_run]

    def find_negatives(self, predictions: SpanTable) -> SpanTable:
        """The guessed negatives, and the frequent runs that a tagger has mostly left untagged."""
        runs, strings = self._runs, self._run_strings
        is_untagged = compute_group_mean(runs.has_overlap(predictions), strings) < 0.5
        is_frequent = count_occurrences(strings) >= _MIN_NEGATIVE_COUNT
        return runs[self._is_common_run | (is_untagged & is_frequent)]

    def choose_sentences(self, names: SpanTable, negatives: SpanTable, max_words: int) -> NDArray:
        """For each token, whether its sentence is selected for training.

        names (SpanTable): The annotated names.
        negatives (SpanTable): The annotated non-names.
        max_words (int): The token budget. Sentences with rarer strings are sampled first.
        RETURNS (NDArray): True only in sentences whose capitalised words are all annotated.
        """
        token_count = len(self._sentence)
        is_unannotated = (
            self._is_capital
            & ~names.get_token_mask(token_count)
            & ~negatives.get_token_mask(token_count)
        )
        is_complete = np.bincount(self._sentence, is_unannotated) == 0
        rank = np.full(len(is_complete), np.inf)
        for spans in (names, negatives[~negatives.has_overlap(names)]):
            counts = count_occurrences(factorize_values(self._tokens.get_texts(spans)))
            np.minimum.at(rank, self._sentence[spans.start], counts * self._draws[spans.start])
        rank = np.where(rank < np.inf, rank, _PLAIN_SENTENCE_COUNT * self._draws[self._is_start])
        order = np.argsort(rank)
        sizes = (np.bincount(self._sentence) * is_complete)[order]
        is_complete[order[sizes.cumsum() - sizes >= max_words]] = False
        return is_complete[self._sentence]

    def _find_standalone_words(self, token_ids: NDArray) -> NDArray:
        """For each token, whether its word is a frequent name in itself, such as "Brazil".

        Unlike a surname, it mostly occurs alone in documents that have no longer run with it.
        """
        runs = self._runs
        single = runs[runs.length == 1]
        is_part = single.has_overlap(self._find_name_parts(runs[runs.length > 1]))
        ids = token_ids[single.start]
        is_frequent = count_occurrences(ids) >= _MIN_STANDALONE_COUNT
        return np.isin(token_ids, ids[is_frequent & (compute_group_mean(is_part, ids) < 0.5)])

    def _find_soft_matches(self, exact: SpanTable, terms: Terms) -> SpanTable:
        """Runs of two or more words that start or end as a term does: "Michelle Obama"."""
        text = self._tokens.text
        entries = [
            (term.split(), label)
            for label, name in enumerate(self._labels)
            for term in remove_patterns(terms[name])
        ]
        word_labels = _get_unambiguous_labels(
            (word, label) for words, label in entries for word in words
        )
        is_first, is_last = (
            np.fromiter(map(edges.__contains__, text.tolist()), bool, len(text))
            for edges in ({words[index] for words, _ in entries if words} for index in (0, -1))
        )
        label = np.array([word_labels.get(word, -1) for word in text.tolist()])
        is_listed = (label >= 0) & self._is_capital
        is_excluded = self._is_non_name | (self._is_standalone & ~is_first)
        inside = self._is_capital & (~is_excluded | exact.get_token_mask(len(text)))
        # A listed word continues a name even if it is a common word, or after a particle.
        is_particle = (label >= 0) & ~self._is_capital
        inside |= is_particle & _shift_right(inside & is_listed) & _shift_left(is_listed)
        inside |= is_listed & _shift_right(inside)
        runs = SpanTable.from_flags(inside, self._is_start).trim_edges(self._is_capital)
        runs = runs[
            (runs.length > 1) & ~_shift_left(self._is_capital & ~self._is_start)[runs.end - 1]
        ]
        runs = runs[is_first[runs.start] | is_last[runs.end - 1]]
        word, run = runs.expand_tokens()
        word, run = word[is_listed[word]], run[is_listed[word]]
        labels = _get_unambiguous_labels(zip(run.tolist(), label[word].tolist(), strict=True))
        return _assign_labels(runs, [labels.get(run, -1) for run in range(len(runs))])

    def _find_name_parts(self, names: SpanTable) -> SpanTable:
        """Single words that are part of a name in the same document: "Obama"."""
        tokens = self._tokens
        word, name = names.expand_tokens()
        keys = zip(tokens.doc[word].tolist(), tokens.text[word], strict=True)
        labels = _get_unambiguous_labels(zip(keys, names.label[name].tolist(), strict=True))
        single = self._runs[(self._runs.length == 1) & ~self._runs.has_overlap(names)]
        keys = zip(tokens.doc[single.start].tolist(), tokens.text[single.start], strict=True)
        return _assign_labels(single, [labels.get(key, -1) for key in keys])


def _get_unambiguous_labels(pairs: Iterable[tuple[Hashable, int]]) -> dict[Hashable, int]:
    """The label of each key that has only one."""
    labels = defaultdict(set)
    for key, label in pairs:
        labels[key].add(label)
    return {key: values.pop() for key, values in labels.items() if len(values) == 1}


def _assign_labels(spans: SpanTable, labels: Sequence[int]) -> SpanTable:
    """Give the spans these labels, and drop those whose label is -1."""
    spans = replace(spans, label=np.array(labels, dtype=np.int64))
    return spans[spans.label >= 0]


def _shift_right(flags: NDArray) -> NDArray:
    return np.append(False, flags[:-1])


def _shift_left(flags: NDArray) -> NDArray:
    return np.append(flags[1:], False)
