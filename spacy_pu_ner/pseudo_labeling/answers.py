"""How gold, answers and the blocklist enter pseudo-labelling."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..corpus.supervision import Supervision
from ..corpus.training_corpus import TrainingCorpus
from ..gazetteer.blocklist import ANY_LABEL, Blocklist
from ..io.annotations import Gold
from ..models.encoded_corpus import EncodedCorpus
from ..text.arrays import factorize_values
from ..text.occurrences import find_occurrences
from ..text.spans import SpanTable
from .protocols import StepInput

# A pseudo-label has this weight against the answers about its string, which have 1 each.
_PSEUDO_LABEL_WEIGHT = 0.25
# The score of a rejected span that may still be a mention of another label.
_WRONG_LABEL_SCORE = 0.5


def add_answers(inputs: StepInput) -> StepInput:
    """Add the gold mentions to the matches and the previous predictions, and set `rejected`."""
    supervision, corpus = inputs.supervision, inputs.corpus
    gold, previous = supervision.gold, supervision.previous_predictions
    rejected = _find_blocked_spans(corpus, supervision.blocklist)
    if not gold:
        return replace(inputs, rejected=rejected)
    # A run of outside tokens with no other annotation around it is a rejected question.
    runs = SpanTable.from_flags(gold.is_known, corpus.tokens.is_line_start)
    runs = runs[~runs.has_overlap(gold.mentions) & (runs.length <= inputs.matches.length.max())]
    suspects = runs | inputs.matches | gold.rejected | (previous or runs)
    wrong = SpanTable.from_rows({(*row[:2], 0) for row in suspects.to_rows()})
    wrong = wrong[gold.find_conflicts(wrong)]
    excluded = gold.rejected[~gold.rejected.has_same_bounds(wrong | gold.mentions)]
    rejected |= wrong | replace(excluded, score=np.full(len(excluded), _WRONG_LABEL_SCORE))
    if previous is not None:
        previous = spread_answers(corpus, gold, previous)
        supervision = replace(supervision, previous_predictions=previous[previous.score > 0.3])
    # The steps after this one need at least one positive.
    matches = gold.correct_spans(inputs.matches) or inputs.matches
    return replace(inputs, supervision=supervision, matches=matches, rejected=rejected)


def apply_answers(encoded: EncodedCorpus, gold: Gold | None, spans: SpanTable) -> SpanTable:
    """Correct the pseudo-labels `spans` by any `gold`."""
    return spread_answers(encoded.corpus, gold, spans) if gold else spans


def spread_answers(corpus: TrainingCorpus, gold: Gold, spans: SpanTable) -> SpanTable:
    """Replace `spans` by the gold where there is some, and let it vote on equal strings."""
    token_ids = factorize_values(corpus.tokens.text)
    queries = spans.append_spans(gold.mentions).append_spans(gold.rejected)
    found, found_ids, ids = find_occurrences(corpus.tokens, token_ids, queries)
    span_ids, mention_ids, rejected_ids = np.split(ids, [len(spans), len(ids) - len(gold.rejected)])
    # For each string, its number of gold mentions of each label, and last of its rejections.
    votes = np.zeros((ids.max(initial=0) + 1, len(corpus.labels) + 1))
    np.add.at(votes, (mention_ids, gold.mentions.label), 1)
    # "Portugal" within "Bank of Portugal" says nothing about "Portugal" on its own.
    is_wrong = gold.find_conflicts(found) & (gold.mentions.find_containing(found) < 0)
    np.add.at(votes[:, -1], found_ids[is_wrong], 1)
    np.add.at(votes[:, -1], rejected_ids[~gold.is_known[gold.rejected.start]], 1)
    prior = np.zeros((len(spans), votes.shape[1]))
    prior[range(len(spans)), spans.label], prior[:, -1] = spans.score, 1 - spans.score
    spans = _count_votes(spans, votes[span_ids] + _PSEUDO_LABEL_WEIGHT * prior)
    votes[:, -1] += _PSEUDO_LABEL_WEIGHT
    added = _count_votes(found, votes[found_ids])
    added = added[(added.score > 0.5) & ~gold.find_conflicts(added)]
    return gold.correct_spans(_merge_spans(spans, added, len(corpus.tokens)))


def find_answered_tokens(corpus: TrainingCorpus, supervision: Supervision) -> NDArray:
    """For each token, whether the gold or the blocklist says something about it."""
    blocked = _find_blocked_spans(corpus, supervision.blocklist)
    is_answered = blocked.get_token_mask(len(corpus.tokens))
    if gold := supervision.gold:
        is_answered |= gold.is_known | gold.rejected.get_token_mask(len(corpus.tokens))
    return is_answered


def _count_votes(spans: SpanTable, votes: NDArray) -> SpanTable:
    """Give each span the label with the most `votes`, whose last column is for no mention."""
    label = np.where(votes[:, :-1].any(1), votes[:, :-1].argmax(1), spans.label)
    return replace(spans, label=label, score=1 - votes[:, -1] / votes.sum(1))


def _merge_spans(spans: SpanTable, added: SpanTable, token_count: int) -> SpanTable:
    """Insert `added`, longest first. Each displaces all but a probable span that is not in it."""
    probable = spans[spans.score > 0.5]
    is_inner = np.zeros(token_count + 1, dtype=bool)
    is_inner[replace(probable, start=probable.start + 1).expand_tokens()[0]] = True
    added = added[~is_inner[added.start] & ~is_inner[added.end] & ~added.has_same_bounds(probable)]
    is_taken, indices = np.zeros(token_count, dtype=bool), []
    for index in np.argsort(-added.length, kind="stable"):
        if not (window := is_taken[added.start[index] : added.end[index]]).any():
            window[:] = True
            indices.append(index)
    added = added[np.sort(np.array(indices, dtype=np.int64))]
    return added | spans[~spans.has_overlap(added)]


def _find_blocked_spans(corpus: TrainingCorpus, blocklist: Blocklist) -> SpanTable:
    rejected = SpanTable.from_rows([])
    for label, terms in blocklist.terms.items():
        spans = corpus.find_matches({corpus.labels[0]: terms})
        score = 1.0 if label == ANY_LABEL else _WRONG_LABEL_SCORE
        rejected |= replace(spans, score=np.full(len(spans), score))
    return rejected
