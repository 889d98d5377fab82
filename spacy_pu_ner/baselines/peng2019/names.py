"""Whole proper names from a token classifier's predictions, as candidates for new terms.

The classifier often tags part of a name. Once that part is a term, the rest is trained as
unlabelled wherever the name occurs, so no later round corrects the error.
"""

import numpy as np
from numpy.typing import NDArray

from ...corpus.training_corpus import TrainingCorpus
from ...text.arrays import factorize_values
from ...text.casing import LetterCase, compute_cases, find_common_words
from ...text.occurrences import find_full_names
from ...text.spans import SpanTable


class NameCompleter:
    """Maps predictions in one corpus to the runs of capitalised tokens that contain them."""

    def __init__(self, corpus: TrainingCorpus) -> None:
        self.tokens = tokens = corpus.tokens
        self._text_ids = factorize_values(tokens.text)
        is_common = find_common_words(tokens)
        is_forced = compute_cases(tokens) == LetterCase.FORCED
        self._is_capitalized = corpus.is_capitalized
        self._is_name = self._is_capitalized & ~(is_forced & is_common)
        self._uncommon_words = SpanTable.from_flags(~is_common, tokens.is_line_start)

    def find_name_labels(self, matches: SpanTable) -> NDArray:
        """The indices of the labels whose `matches` mostly start with a capital."""
        return _find_majority_labels(matches, self._is_capitalized[matches.start])

    def complete_names(self, predictions: SpanTable, matches: SpanTable) -> SpanTable:
        """The names whose tokens are all predicted under one of the name labels.

        Half of the tokens suffice if that label's `matches` are mostly parts of names, as those of
        a list of first names are. A name needs a word that the corpus seldom has in lower case.
        """
        tokens = self.tokens
        predictions = predictions[np.isin(predictions.label, self.find_name_labels(matches))]
        token, span = predictions.expand_tokens()
        inside = self._is_name.copy()
        inside[token] |= (self._is_capitalized & ~tokens.is_stop)[token]
        runs = SpanTable.from_flags(inside, tokens.is_line_start)
        runs = runs[self._is_name[runs.start] & self._is_name[runs.end - 1]]
        runs = runs[runs.has_overlap(self._uncommon_words)]
        # The extra row collects the predicted tokens that are outside every run.
        counts, scores = np.zeros((2, len(runs) + 1, predictions.label.max(initial=0) + 1))
        cell = runs.get_span_indices(len(tokens))[token], predictions.label[span]
        np.add.at(counts, cell, 1)
        np.add.at(scores, cell, predictions.score[span])
        label = scores[:-1].argmax(1)
        container = runs.find_containing(matches)
        is_part = np.append(runs.length, 0)[container] > matches.length
        min_fraction = np.where(np.isin(label, _find_majority_labels(matches, is_part)), 0.5, 1)
        label[counts[:-1].max(1) < min_fraction * runs.length] = -1
        names = SpanTable(runs.start, runs.end, label, scores[:-1].max(1) / runs.length)
        self._label_short_forms(names)
        return names[names.label >= 0]

    def _label_short_forms(self, names: SpanTable) -> None:
        """Copy the label and score of "Ada Byron" to each "Byron" in its document, in place."""
        full = names[(names.length > 1) & (names.label >= 0)]
        source = find_full_names(self.tokens, self._text_ids, full)[names.start]
        mask = (names.length == 1) & (source >= 0)
        names.label[mask], names.score[mask] = full.label[source[mask]], full.score[source[mask]]


def _find_majority_labels(spans: SpanTable, mask: NDArray) -> NDArray:
    """The indices of the labels for which `mask` holds on more than half of the `spans`."""
    return np.flatnonzero(np.bincount(spans.label, np.where(mask, 1, -1)) > 0)
