"""The contract of the trainers, their random streams and their gradient loop."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import spacy
import torch

from spacy_pu_ner import read_terms, train
from spacy_pu_ner.api import load_preset
from spacy_pu_ner.corpus.supervision import Supervision
from spacy_pu_ner.corpus.training_corpus import TrainingCorpus
from spacy_pu_ner.gazetteer.matcher import TermMatcher
from spacy_pu_ner.models.optimization import minimize_loss
from spacy_pu_ner.models.randomness import derive_rng
from spacy_pu_ner.pseudo_labeling.labeler import build_default_labeler
from spacy_pu_ner.text.spans import SpanTable
from spacy_pu_ner.training.pseudo_label_trainer import PseudoLabelTrainerFactory
from spacy_pu_ner.training.update_trainer import UpdateTrainerFactory

LEARNER = "components.pu_self_trainer.learner"


def label_matches(encoded, supervision, rng):
    return encoded.corpus.find_matches(supervision.terms)


@pytest.mark.parametrize("steps", [0, 1, 2, 3, 4, 10, 20])
@pytest.mark.parametrize("warmup_fraction", [None, 0.1, 0.3])
def test_the_gradient_loop_runs_any_number_of_steps(steps, warmup_fraction):
    weight, values = torch.zeros(1, requires_grad=True), []

    def backpropagate_loss(step):
        values.append(weight.item())
        weight.sum().backward()

    optimizer = torch.optim.Adam([weight], 0.1)
    minimize_loss(backpropagate_loss, optimizer, steps, warmup_fraction=warmup_fraction)
    assert len(values) == steps
    assert values == sorted(set(values), reverse=True)


def test_a_derived_generator_depends_only_on_the_seed_and_the_name():
    def draw_value(rng, name):
        return derive_rng(rng, name).random()

    rng, used = np.random.default_rng(0), np.random.default_rng(0)
    used.random(), draw_value(used, "other")
    assert draw_value(rng, "a") == draw_value(used, "a")
    others = (rng, "b"), (np.random.default_rng(1), "a"), (derive_rng(rng, "a"), "a")
    assert draw_value(rng, "a") not in [draw_value(*other) for other in others]


@pytest.mark.parametrize(
    "factory", [UpdateTrainerFactory(3), PseudoLabelTrainerFactory(3, 1, label_matches)]
)
def test_a_fit_depends_only_on_its_arguments_and_leaves_the_component_unchanged(factory, trained):
    is_update = isinstance(factory, UpdateTrainerFactory)
    tagger = spacy.blank("en").add_pipe("pu_ner") if is_update else trained.get_pipe("pu_ner")
    terms, before = {"LOC": ["Oslo"]}, tagger.model.to_bytes()
    corpus = TrainingCorpus([spacy.blank("en")("we left Oslo for Lima")], TermMatcher(terms))
    trainer, supervision = (
        factory.build_trainer(tagger.get_training_config(), corpus),
        Supervision(terms),
    )
    other = replace(supervision, terms={"LOC": ["Lima"]})
    calls = (supervision, 0), (other, 0), (supervision, 1), (supervision, 0)
    states = [trainer.fit(argument, np.random.default_rng(seed)) for argument, seed in calls]
    inputs = states[0].build_input(corpus.tokens)
    first, *others, repeated = (state.model.predict(inputs).tolist() for state in states)
    assert first == repeated not in others
    assert tagger.model.to_bytes() == before


def test_each_fit_pseudo_labels_again_and_only_the_last_has_all_terms(
    assets, sample_texts, tiny_encoder
):
    terms, calls = read_terms(assets / "terms"), []

    def record_terms(encoded, supervision, rng):
        calls.append((supervision.terms == terms, supervision.previous_predictions is not None))
        is_capitalized = encoded.corpus.is_capitalized
        return SpanTable.from_flags(is_capitalized, is_capitalized)

    spacy.registry.misc.register("tests.RecordingLabeler.v1", func=lambda: record_terms)
    overrides = {
        f"{LEARNER}.labeler": {"@misc": "tests.RecordingLabeler.v1"},
        f"{LEARNER}.steps": 100,
        f"{LEARNER}.votes": 2,
        "components.pu_ner.threshold": 0.0,
        "components.pu_self_trainer.min_count": 1,
        "components.pu_self_trainer.max_rounds": 2,
        "components.pu_self_trainer.min_word_score": 0.0,
    }
    nlp = train(sample_texts, terms, encoder=tiny_encoder, overrides=overrides)
    assert len(nlp.get_pipe("pu_self_trainer").history) == 2
    assert calls == [call for call in product((False, True), repeat=2) for _ in range(2)]


def test_the_presets_spell_out_the_default_labeler():
    accurate, fast = (
        spacy.registry.resolve({"learner": config["components"]["pu_self_trainer"]["learner"]})
        for config in (load_preset(name, {}).interpolate() for name in ("accurate", "fast"))
    )
    for labeler in accurate["learner"].labeler, fast["learner"].teacher["labeler"]:
        assert labeler == build_default_labeler()
        assert list(labeler.refiners) == list(build_default_labeler().refiners)


@pytest.mark.parametrize("preset", ["accurate", "fast"])
def test_patterns_and_inflections_are_trained_on_and_saved(
    preset, assets, sample_texts, tiny_encoder, tmp_path
):
    terms = read_terms(assets / "terms") | {"PART": ["gasket", [{"TEXT": {"REGEX": r"^Z\d+$"}}]]}
    texts = [*sample_texts[:10], "We fitted Z100 and Z200 with gaskets."]
    trainer = LEARNER if preset == "accurate" else f"{LEARNER}.teacher"
    overrides = {f"{trainer}.{key}": 1 for key in ("steps", "votes")} | {
        f"{LEARNER}.steps": 2,
        "components.pu_gazetteer.match_inflections": True,
        "components.pu_self_trainer.max_rounds": 1,
    }
    train(texts, terms, preset=preset, encoder=tiny_encoder, overrides=overrides).to_disk(tmp_path)
    nlp = spacy.load(tmp_path)
    matches = nlp.get_pipe("pu_ner").state.matcher(nlp.make_doc("Z7 has gaskets"))
    assert matches == [(0, 1, "PART"), (2, 3, "PART")]
