"""Extend the matches of a list that holds parts of mentions, such as first names."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from spacy.util import registry

from ..corpus.training_corpus import TrainingCorpus
from ..text.occurrences import find_full_names
from ..text.shapes import PUNCTUATION
from ..text.spans import SpanTable
from .estimators import normalize_rows
from .features import compute_span_weights
from .protocols import StepInput

# A token may continue a match if it passes this logit, and is about as close to the match's
# label as to any other.
_MIN_LOGIT, _COSINE_MARGIN = -1.0, 0.1
_MAX_EXTENSION = 4
_NESTED_SCORE = 0.15


@registry.misc("spacy_pu_ner.FragmentRefiner.v1")
@dataclass(frozen=True)
class FragmentRefiner:
    """Measures how often a label's matches adjoin tokens that resemble them, on each side.

    The score of a result is its probability of being a whole mention.

    min_rate, max_rate (float): Between these rates, the fraction of the label's matches that are
        extended on that side rises from 0 to 1.
    """

    min_rate: float = 0.35
    max_rate: float = 0.55

    def refine_spans(self, inputs: StepInput, spans: SpanTable, rng: Generator) -> SpanTable:
        corpus, weight = inputs.corpus, compute_span_weights(inputs.corpus, spans)
        is_entity, is_similar = _find_similar_tokens(inputs, spans, weight)
        runs = _extend_spans(corpus, spans, is_similar)
        draw, bounds, is_fragment = rng.random(len(spans)), [], np.zeros(len(spans), dtype=bool)
        for old, new in ((spans.start, runs.start), (spans.end, runs.end)):
            totals = np.bincount(spans.label, weight).clip(1e-9)
            rate = (np.bincount(spans.label, weight * (old != new)) / totals)[spans.label]
            is_drawn = draw < (rate - self.min_rate) / (self.max_rate - self.min_rate)
            bounds.append(np.where(is_drawn, new, old))
            is_fragment |= is_drawn
        refined = replace(spans, start=bounds[0], end=bounds[1])
        # A fragment on its own is often another word, such as the month "April".
        kept = refined[~is_fragment | (refined.length > 1)]
        aliases = _find_aliases(corpus, refined[refined.length > spans.length], is_similar)
        aliases = aliases[~kept.get_token_mask(len(corpus.tokens))[aliases.start]]
        spans = SpanTable.from_rows(set(kept.to_rows() + aliases.to_rows()) or spans.to_rows())
        is_nested = _find_nested_spans(corpus, spans, is_entity)
        is_nested |= _find_modified_spans(corpus, spans, is_entity)
        return replace(spans, score=np.where(is_nested, _NESTED_SCORE, 1.0))


def _find_nested_spans(corpus: TrainingCorpus, spans: SpanTable, is_entity: NDArray) -> NDArray:
    """Whether each span is part of a longer capitalised run, as in "Bank of Portugal"."""
    tokens = corpus.tokens
    is_edge = corpus.is_capitalized & ~tokens.is_stop
    is_separator = corpus.initials == PUNCTUATION
    is_separator &= tokens.follows_space | np.roll(tokens.follows_space, -1)
    runs = SpanTable.from_flags(is_entity & ~is_separator, tokens.is_line_start).trim_edges(is_edge)
    return np.append(runs.length, 0)[runs.find_containing(spans)] > spans.length


def _find_modified_spans(corpus: TrainingCorpus, spans: SpanTable, is_entity: NDArray) -> NDArray:
    """Whether each span is in lower case and probably has a modifier, as in "tumour cells"."""
    before, last = spans.start - 1, corpus.token_ids[spans.end - 1]
    follows_content = (
        ~corpus.tokens.is_line_start[spans.start] & _find_content_words(corpus)[before]
    )
    # A word that ends a longer term is known to take modifiers.
    is_head = (spans.length == 1) & np.isin(last, last[spans.length > 1])
    is_lower = corpus.initials[spans.start] == "a"
    return is_lower & follows_content & (is_head | is_entity[before])


def _find_content_words(corpus: TrainingCorpus) -> NDArray:
    return ~corpus.tokens.is_stop & (corpus.initials != PUNCTUATION)


def _find_similar_tokens(
    inputs: StepInput, spans: SpanTable, weight: NDArray
) -> tuple[NDArray, NDArray]:
    """Whether each token resembles those of `spans`, and whether it may continue each label."""
    corpus, features = inputs.corpus, inputs.token_features
    token, span = spans.expand_tokens()
    weight, is_entity = weight[span], inputs.token_logits > _MIN_LOGIT
    is_content = is_entity & _find_content_words(corpus)
    centroids = np.zeros((len(corpus.labels), features.shape[1]), dtype=np.float32)
    np.add.at(centroids, spans.label[span], features[token] * weight[:, None])
    cosine = normalize_rows(features) @ normalize_rows(centroids).T
    is_close = cosine >= cosine.max(1, keepdims=True) - _COSINE_MARGIN
    return is_entity, is_content[:, None] & is_close


def _extend_spans(corpus: TrainingCorpus, spans: SpanTable, is_similar: NDArray) -> SpanTable:
    start, end, is_line_start = spans.start, spans.end, corpus.tokens.is_line_start
    for _ in range(_MAX_EXTENSION):
        after = end % len(is_line_start)
        start = start - (~is_line_start[start] & is_similar[start - 1, spans.label])
        end = end + (~is_line_start[after] & is_similar[after, spans.label])
    return replace(spans, start=start, end=end)


def _find_aliases(corpus: TrainingCorpus, mentions: SpanTable, is_similar: NDArray) -> SpanTable:
    """Other uses of a mention's last token in its document: "Lovelace" after "Ada Lovelace"."""
    source = find_full_names(corpus.tokens, corpus.token_ids, mentions)
    start = np.flatnonzero(source >= 0)
    aliases = SpanTable(start, start + 1, mentions.label[source[start]], np.ones(len(start)))
    is_last = _extend_spans(corpus, aliases, is_similar).end == aliases.end
    return aliases[is_last & is_similar[aliases.start, aliases.label]]
