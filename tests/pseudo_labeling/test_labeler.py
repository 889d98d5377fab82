"""The contract of the default labeler, on small random corpora."""

from dataclasses import replace

import numpy as np
import pytest

from spacy_pu_ner.pseudo_labeling.labeler import build_default_labeler

WORDS = ["Ada", "Ann", "Abel", "Bo", "AB", "big", "ant", "of", "(", ")", ",", "7", "\n"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(12))
def test_pseudo_labels_are_disjoint_and_have_probabilities(seed, build_inputs):
    rng = np.random.default_rng(seed)
    words = WORDS[: rng.integers(3, len(WORDS) + 1)]
    texts = [" ".join(rng.choice(words, rng.integers(1, 15))) for _ in range(rng.integers(1, 20))]
    terms = {"A": ["Ada", "Ann"], "B": ["Ann", "Abel Ada"], "C": ["Bo"]}
    inputs = build_inputs([*texts, "Ada Ann of Bo"], terms)
    previous = None
    for _ in range(2):
        supervision = replace(inputs.supervision, previous_predictions=previous)
        spans = build_default_labeler()(inputs.encoded, supervision, rng)
        assert (spans.length > 0).all()
        assert (spans.end[:-1] <= spans.start[1:]).all()
        assert ((spans.score >= 0) & (spans.score <= 1 + 1e-6)).all()
        previous = spans[spans.score > 0.5]
