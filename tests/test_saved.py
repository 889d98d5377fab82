"""Pipelines that earlier releases saved must open whole. Never regenerate the files in saved/.

They were trained on part of the sample data, with a random encoder and very small networks.
"""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import spacy
import srsly
from build import ProjectBuilder
from spacy.cli.package import package

from spacy_pu_ner import train
from spacy_pu_ner.training.term_selection import LearnedTerm

ARCHIVES = sorted(Path(__file__).parent.glob("saved/*/*.zip"))
CANARY = "zqxcanary"


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_it_tags_as_it_did_when_it_was_saved(archive, tmp_path, caplog):
    recorded = srsly.read_json(archive.with_name("expected.json"))
    expected = recorded[archive.stem]
    shutil.unpack_archive(archive, tmp_path)
    nlp = spacy.load(tmp_path)
    doc, trainer = nlp(recorded["text"]), nlp.get_pipe("pu_self_trainer")
    assert {span.text: span.label_ for span in doc.ents} == expected["mentions"] != {}
    # The precision of the arithmetic depends on the processor.
    assert doc.spans[trainer.tagger].attrs["scores"] == pytest.approx(expected["scores"], abs=0.03)
    assert [span.text for span in doc.spans["pu_gazetteer"]] == expected["matches"]
    kb_ids = {span.text: span.kb_id_ for span in doc.ents if span.kb_id_}
    assert kb_ids == expected.get("kb_ids", {})
    assert len(trainer.history) == expected["rounds"]
    assert len(trainer.learned_terms) == expected["learned_terms"]
    resaved = spacy.load(tmp_path).from_bytes(nlp.to_bytes())
    scores = resaved(recorded["text"]).spans[trainer.tagger].attrs["scores"]
    assert scores == doc.spans[trainer.tagger].attrs["scores"]
    assert resaved.get_pipe("pu_self_trainer").history == trainer.history
    assert resaved.get_pipe("pu_self_trainer").learned_terms == []
    assert ("are not saved again" in caplog.text) == bool(expected["learned_terms"])


@pytest.mark.parametrize("preset", ["accurate", "fast", "paper", "crf"])
def test_a_saved_pipeline_has_no_training_text_and_no_training_imports(
    preset, assets, sample_texts, tiny_encoder, tmp_path
):
    texts = [*sample_texts[:10], f"In Oslo the {CANARY} sang, and the {CANARY} flew."]
    learner = "components.pu_self_trainer.learner"
    trainer = {"accurate": learner, "fast": f"{learner}.teacher"}.get(preset)
    overrides = {
        "components.pu_self_trainer.max_rounds": 1,
        f"{learner}.{'iterations' if preset == 'crf' else 'steps'}": 10,
    }
    if trainer:
        overrides |= {f"{trainer}.{key}": 1 for key in ("steps", "votes")}
    encoder = None if preset == "crf" else tiny_encoder
    nlp = train(texts, assets / "terms", preset=preset, encoder=encoder, overrides=overrides)
    nlp.get_pipe("pu_self_trainer").learned_terms.append(LearnedTerm(CANARY, "PERSON", 2, 0.9))
    nlp.to_disk(tmp_path / "model")
    if preset in ("fast", "crf"):
        program = "import sys, spacy; spacy.load(sys.argv[1]); print(*sys.modules)"
        modules = subprocess.check_output([sys.executable, "-c", program, tmp_path / "model"])
        assert {b"sklearn", b"scipy.special"}.isdisjoint(modules.split())
    package(tmp_path / "model", tmp_path, create_sdist=False)
    [project] = tmp_path.glob("en_*")
    with zipfile.ZipFile(ProjectBuilder(project).build("wheel", tmp_path)) as wheel:
        content = b"".join(map(wheel.read, wheel.namelist()))
    assert b"Oslo" in content
    assert CANARY.encode() not in content
