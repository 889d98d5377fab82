"""Select learned terms from a tagger's predictions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from ..corpus.training_corpus import TrainingCorpus
from ..gazetteer.matcher import MAX_TERM_LENGTH
from ..text.spans import SpanTable


class LearnedTerm(NamedTuple):
    """A term that the lists lacked, with the number of its mentions and their mean confidence."""

    term: str
    label: str
    mention_count: int
    score: float


@dataclass(frozen=True)
class SelectionCriteria:
    """The thresholds for a learned term.

    min_count (int): Its minimum number of mentions under the label.
    min_fraction (float): The minimum fraction of its occurrences that have that label.
    min_score (float): The mean confidence of those mentions must exceed this.
    min_word_score (float): The same, for a single token.
    """

    min_count: int
    min_fraction: float
    min_score: float
    min_word_score: float


def select_terms(
    corpus: TrainingCorpus,
    predictions: SpanTable,
    known: Collection[str],
    criteria: SelectionCriteria,
) -> list[LearnedTerm]:
    """Select the predicted texts that meet `criteria` and whose normalised form is not `known`.

    RETURNS (list[LearnedTerm]): Each in its most common spelling, the most frequent first.
    """
    groups: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    keys, strings = corpus.get_keys(predictions), corpus.tokens.get_texts(predictions)
    for index, (key, label) in enumerate(zip(keys, predictions.label.tolist(), strict=True)):
        if key and key not in known and len(strings[index]) <= MAX_TERM_LENGTH:
            groups[key, label].append(index)
    proposed: dict[str, LearnedTerm] = {}
    for (key, label), members in sorted(groups.items(), key=lambda item: -len(item[1])):
        score = fmean(predictions.score[members])
        is_single_token = predictions.length[members[0]] == 1
        is_confident = score > (criteria.min_word_score if is_single_token else criteria.min_score)
        if len(members) >= criteria.min_count and is_confident:
            [(term, _)] = Counter(strings[index] for index in members).most_common(1)
            proposed.setdefault(key, LearnedTerm(term, corpus.labels[label], len(members), score))
    # An occurrence inside a longer mention is not evidence for or against a term.
    matches = corpus.find_matches(group_by_label(proposed.values()))
    container = predictions.find_containing(matches)
    is_standalone = (container < 0) | (predictions.length[container] == matches.length)
    total = Counter(corpus.get_keys(matches[is_standalone]))
    return [
        new
        for key, new in proposed.items()
        if new.mention_count >= criteria.min_fraction * total[key]
    ]


def group_by_label(learned: Iterable[LearnedTerm]) -> dict[str, list[str]]:
    """Learned terms as term lists."""
    terms: dict[str, list[str]] = {}
    for new in learned:
        terms.setdefault(new.label, []).append(new.term)
    return terms
