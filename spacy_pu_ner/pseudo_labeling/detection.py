"""Token-level detection: how much each token resembles the tokens of the matches."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..corpus.training_corpus import TrainingCorpus
from ..text.spans import SpanTable
from .estimators import SAMPLE_SIZE, assign_word_folds, fit_folds
from .features import compute_span_weights

_L2_PENALTY = 0.15


def compute_token_logits(
    corpus: TrainingCorpus, features: NDArray, matches: SpanTable, rng: Generator
) -> NDArray:
    """Classify the tokens of `matches` against random tokens, and score each word out of fold."""
    token, span = matches.expand_tokens()
    weight, fold = (
        compute_span_weights(corpus, matches)[span],
        assign_word_folds(corpus.token_ids, rng),
    )
    samples = (
        rng.choice(token, SAMPLE_SIZE, p=weight / weight.sum()),
        rng.integers(len(features), size=2 * SAMPLE_SIZE),
    )
    groups = (np.unique(sample, return_counts=True) for sample in samples)
    models = fit_folds([(features[rows], count, fold[rows]) for rows, count in groups], _L2_PENALTY)
    return (features @ models[:, :-1].T + models[:, -1])[np.arange(len(fold)), fold]
