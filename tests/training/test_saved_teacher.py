"""Distillation from a trained accurate pipeline."""

import numpy as np
import pytest
import spacy

from spacy_pu_ner import InputError, train
from spacy_pu_ner.models.transformer import TransformerEncoder
from spacy_pu_ner.training import distillation
from spacy_pu_ner.training.pseudo_label_trainer import PseudoLabelTrainer


@pytest.fixture(scope="module")
def teacher(trained, tmp_path_factory):
    trained.to_disk(directory := tmp_path_factory.mktemp("private-teacher"))
    return directory


def test_the_student_gets_the_teachers_predictions_without_fitting_or_encoding(
    trained, teacher, assets, sample_texts, monkeypatch
):
    calls, history = [], trained.get_pipe("pu_self_trainer").history
    monkeypatch.delattr(PseudoLabelTrainer, "fit_head")
    monkeypatch.delattr(TransformerEncoder, "encode")
    monkeypatch.setattr(distillation, "train_student", lambda *args: calls.append(args))
    nlp = train(sample_texts, assets / "terms", preset="fast", teacher=teacher, never=["Zqx"])
    [(_, _, mentions, *_)] = calls
    expected = [metrics.mention_count for metrics in history[-1].label_metrics.values()]
    assert np.bincount(mentions.label).tolist() == expected
    assert nlp.get_pipe("pu_self_trainer").history == history
    assert nlp.get_pipe("pu_ner").state.blocklist.terms == {"*": ["Zqx"]}
    assert b"private-teacher" not in nlp.to_bytes()


def test_an_unsuitable_teacher_is_refused(teacher, tmp_path):
    spacy.blank("en").to_disk(tmp_path)
    for preset, directory, cause in [
        ("crf", teacher, "Only the fast preset"),
        ("fast", tmp_path / "missing", "Cannot load the teacher"),
        ("fast", tmp_path, "not a pipeline of the accurate preset"),
        ("fast", teacher, r"but this run has en and \['CITY'\]"),
    ]:
        with pytest.raises(InputError, match=cause):
            train(["To Oslo."], {"CITY": ["Oslo"]}, lang="en", preset=preset, teacher=directory)
