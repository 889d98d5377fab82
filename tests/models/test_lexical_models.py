"""The models that hash words: what they store, and their independence of batches and threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spacy
from spacy.strings import get_string_id
from thinc.api import fix_random_seed

from spacy_pu_ner.baselines.peng2019.tagger import build_bilstm_tagger_v1, get_classifiers
from spacy_pu_ner.models.decoding import pool_label_logits
from spacy_pu_ner.models.hash_encoder import build_hash_encoder_v1
from spacy_pu_ner.models.student import build_student_tagger_v1
from spacy_pu_ner.models.tagger import TaggerInput, build_tagger_v1
from spacy_pu_ner.text.tokens import TokenTable

nlp = spacy.blank("en")
TEXTS = [f"Ada paid 4417123 to {name} today" for name in ("Bo", "Cy", "Di", "Zqx Vex")]


def build_inputs(*texts):
    tokens = TokenTable.from_docs(map(nlp, texts))
    return TaggerInput(tokens, np.zeros((len(tokens), 3), dtype=np.float32))


@pytest.fixture(scope="module")
def builders(tiny_encoder):
    return {
        "paper": lambda: build_bilstm_tagger_v1("en", str(tiny_encoder), 8, 8, dropout=0.6),
        "fast": lambda: build_student_tagger_v1("en", str(tiny_encoder), 8, [1, 2]),
        "hash": lambda: build_tagger_v1(build_hash_encoder_v1(8, 2, 100), 8),
    }


@pytest.mark.parametrize("name", ["paper", "fast", "hash"])
def test_logits_are_independent_of_batches_saving_and_threads(builders, name):
    inputs = build_inputs(*TEXTS, "[SEP] So")
    model = builders[name]().initialize(X=inputs)
    expected = np.concatenate([model.predict(build_inputs(text)) for text in (*TEXTS, "[SEP] So")])
    with ThreadPoolExecutor(4) as pool:
        for logits in pool.map(
            builders[name]().from_bytes(model.to_bytes()).predict, [inputs] * 40
        ):
            np.testing.assert_allclose(logits, expected, atol=1e-4)


def test_the_student_predicts_in_numpy_as_it_trains_in_torch(builders):
    inputs = build_inputs(*TEXTS * 60, "So")
    inputs.gazetteer_features[::3] = 1
    model = builders["fast"]().initialize(X=inputs)
    predicted, expected = model.predict(inputs), model.begin_update(inputs)[0].copy()
    pool_label_logits(expected, inputs.tokens)
    np.testing.assert_allclose(predicted, expected, atol=1e-4)


def test_the_bilstm_applies_dropout_in_training(builders):
    inputs = build_inputs(*TEXTS)
    model = builders["paper"]().initialize(X=inputs)
    model.predict(inputs)
    assert not np.allclose(model.begin_update(inputs)[0], model.begin_update(inputs)[0])


def test_the_bilstm_stores_no_hash_of_a_number_or_a_rare_word(builders):
    model = builders["paper"]().initialize(X=build_inputs(*TEXTS))
    loaded = get_classifiers(builders["paper"]().from_bytes(model.to_bytes()))
    assert loaded.rows.keys() == set(map(get_string_id, ["ada", "paid", "to", "today"]))


def compute_updated_rows(build_model, text):
    """Return a mask of the hashed embedding rows that training on `text` would update."""
    fix_random_seed(0)
    inputs = build_inputs(text)
    model = build_model().initialize(X=inputs)
    logits, backprop = model.begin_update(inputs)
    backprop(np.ones_like(logits))
    if model.shims:
        return model.shims[0]._model.hashed.grad.numpy().any(axis=1)
    tables = [node.get_grad("E") for node in model.walk() if node.has_param("E")]
    return np.concatenate(tables).any(axis=1)


@pytest.mark.parametrize("name", ["fast", "hash"])
def test_the_updated_rows_are_independent_of_digit_values(builders, name):
    texts = "to 4417123 AB12", "to 9058466 AB77", "to 4417123 XY12"
    first, second, third = (compute_updated_rows(builders[name], text) for text in texts)
    assert (first == second).all() and (first != third).any()
