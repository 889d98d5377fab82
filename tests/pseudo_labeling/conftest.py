"""Synthetic input for the pseudo-labelling steps."""

from types import SimpleNamespace

import numpy as np
import pytest
import spacy

from spacy_pu_ner.corpus.supervision import Supervision
from spacy_pu_ner.corpus.training_corpus import TrainingCorpus
from spacy_pu_ner.gazetteer.matcher import TermMatcher
from spacy_pu_ner.pseudo_labeling.labeler import build_step_input

WIDTH = 48


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def build_inputs(rng):
    """A function that builds a `StepInput` with one Gaussian cluster for each initial letter."""
    nlp = spacy.blank("en")

    def build_synthetic_input(texts, terms, **supervision):
        corpus = TrainingCorpus(list(nlp.pipe(texts)), TermMatcher(terms))
        initials, cluster = np.unique([text[0] for text in corpus.tokens.text], return_inverse=True)
        centroids = rng.normal(size=(len(initials), WIDTH))
        components = centroids[cluster] + 0.5 * rng.normal(size=(len(cluster), WIDTH))
        encoded = SimpleNamespace(
            corpus=corpus,
            components=components.astype(np.float32),
            project_tokens=lambda tokens: np.array(
                [centroids[initials.searchsorted(text[0])] for text in tokens.text], np.float32
            ).reshape(-1, WIDTH),
        )
        return build_step_input(encoded, Supervision(terms, **supervision), rng)

    return build_synthetic_input
