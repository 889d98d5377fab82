"""Span classification: each candidate's label, and the probability that it is a mention."""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # Its submodules load on first use, so they do not slow `spacy.load` down.
from numpy.random import Generator
from numpy.typing import NDArray
from spacy.util import registry

from ..text.arrays import count_occurrences
from ..text.spans import SpanTable
from .candidates import CandidateTable
from .estimators import standardize_values
from .features import blend_strings, gather_neighbors, pool_tokens
from .mixtures import compute_label_similarity, fit_mixture
from .protocols import StepInput
from .thresholds import estimate_thresholds

# The weights of the evidence in a candidate's final logit.
_BIAS, _LISTED_WEIGHT, _MARGIN_WEIGHT, _SCORE_WEIGHT = -1.15, 2.0, 0.8, 0.3
_NEIGHBOR_WEIGHT, _FREQUENCY_WEIGHT = -2.0, -0.2
_SIMILARITY_FRACTION = 0.25
# The weight of a match in the labels' mixture, where another candidate has at most 1.
_KNOWN_WEIGHT = 2.0


@registry.misc("spacy_pu_ner.PuClassifier.v1")
@dataclass(frozen=True)
class PuClassifier:
    """Labels by a Gaussian mixture, and accepts by the bnPU risk under estimated class priors.

    iterations (int): The number of EM iterations.
    gamma (float): The cost of a missed mention, where a spurious one costs 1.
    mixture_weight (float): The most that a mixture with a background class changes a logit.
    capital_weight (float): What capitals add to a logit, if they set the label's matches apart.
        A list of names holds the most typical ones, so its estimated prior is too low.
    """

    iterations: int = 6
    gamma: float = 1.85
    mixture_weight: float = 2.0
    capital_weight: float = 2.3

    def classify_spans(self, inputs: StepInput, candidates: SpanTable, rng: Generator) -> SpanTable:
        if not candidates.has_same_bounds(inputs.matches).any():
            return inputs.matches.drop_duplicates()
        table = CandidateTable.from_spans(inputs, candidates)
        token_logits = inputs.token_logits[:, None]
        score = (2 * candidates.score + pool_tokens(token_logits, candidates)[:, 0]) / 3
        initial_logit = 2 * blend_strings(score, table.string_ids)
        initial_probability = scipy.special.expit(initial_logit)
        weight = table.weight * np.where(table.is_listed, _KNOWN_WEIGHT, initial_probability**2)
        posterior = scipy.special.softmax(fit_mixture(table, weight, self.iterations), axis=1)
        spans = replace(candidates, label=posterior.argmax(1), score=score)
        capitals = _compute_capital_evidence(inputs, spans, table)
        affinity = self._compare_with_background(table, posterior, initial_logit, capitals)
        # Beside a token that resembles the matches, an unlisted span is probably cut short.
        token_probabilities = scipy.special.expit(2 * token_logits)
        neighbors = gather_neighbors(inputs.corpus.tokens, token_probabilities, spans)
        logit = (
            _BIAS
            + _MARGIN_WEIGHT * self._compute_margins(spans, table)
            + _SCORE_WEIGHT * score
            + _NEIGHBOR_WEIGHT * ~table.is_listed * np.add(*neighbors)[:, 0]
            # A frequent string that nobody listed is probably no term, unless it is a name.
            + _FREQUENCY_WEIGHT * (1 - capitals) * np.log(count_occurrences(table.string_ids))
            + self.mixture_weight * affinity
            + np.where(table.is_listed, _LISTED_WEIGHT, self.capital_weight * capitals.clip(0) ** 2)
        )
        return _apply_stated_priors(inputs, replace(spans, score=scipy.special.expit(logit)))

    def _compute_margins(self, spans: SpanTable, table: CandidateTable) -> NDArray:
        """Each candidate's standardised score minus the bnPU threshold of its label."""
        similarity = compute_label_similarity(table)[np.arange(len(spans)), spans.label]
        scores = standardize_values(spans.score)
        scores += _SIMILARITY_FRACTION * (similarity - scores)
        blended = blend_strings(scores, table.string_ids)
        scores, blended = np.array([scores, blended]) / max(blended.std(), 1e-6)
        thresholds = estimate_thresholds(
            blended, table.is_listed, spans.label, table.string_ids, self.gamma
        )
        # One occurrence of a listed string may have another sense, so it is judged by itself.
        return np.where(table.is_listed, scores, blended) - thresholds

    def _compare_with_background(
        self, table: CandidateTable, posterior: NDArray, logit: NDArray, capitals: NDArray
    ) -> NDArray:
        """From -1 to 1, whether each candidate clusters with a label rather than with the rest."""
        prior = scipy.special.expit(logit + capitals)[:, None]
        is_known = table.is_listed | table.is_rejected
        weight = table.weight * np.where(is_known, 2 * _KNOWN_WEIGHT, scipy.special.expit(logit))
        initial = np.hstack([posterior * prior, 1 - prior])
        logits = fit_mixture(table, weight, self.iterations, initial)
        log_odds = scipy.special.logsumexp(logits[:, :-1], axis=1) - logits[:, -1]
        # The log-odds are overconfident, and the more so the more labels there are.
        scale = np.sqrt(np.average(log_odds**2, weights=weight))
        return blend_strings(np.tanh(log_odds / max(scale, 1e-6)), table.string_ids)


def _compute_capital_evidence(
    inputs: StepInput, spans: SpanTable, table: CandidateTable
) -> NDArray:
    """For a capitalised span, the rate of capitals in its label's matches less that elsewhere."""
    tokens, shapes = inputs.corpus.tokens, inputs.corpus.shapes
    is_capital, is_counted = inputs.corpus.is_capitalized, ~tokens.is_sentence_start
    is_name = is_capital[spans.start] & is_capital[spans.end - 1]
    weight = table.weight * table.is_listed * is_counted[spans.start]
    rate = np.bincount(spans.label, weight * is_name) / (np.bincount(spans.label, weight) + 1e-6)
    is_counted &= np.isin(shapes, ["A", "a"]) & ~spans[spans.score > 0].get_token_mask(len(tokens))
    return is_name * (rate[spans.label] - is_capital[is_counted].sum() / (is_counted.sum() + 1))


def _apply_stated_priors(inputs: StepInput, spans: SpanTable) -> SpanTable:
    """A label with a stated prior takes its best spans, up to that fraction of the tokens."""
    score = spans.score.copy()
    for label, prior in inputs.supervision.priors.items():
        ranked = np.flatnonzero(spans.label == inputs.corpus.labels.index(label))
        ranked = ranked[np.argsort(-score[ranked], kind="stable")]
        score[ranked] = spans.length[ranked].cumsum() <= prior * len(inputs.corpus.tokens)
    return replace(spans, score=score)
