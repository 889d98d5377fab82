"""Training and tagging on a GPU. A choice of device lasts, so each runs in a process of its own."""

import subprocess
import sys

import pytest
import spacy
import srsly
from thinc.compat import has_cupy_gpu, has_torch_cuda_gpu

pytestmark = pytest.mark.skipif(not (has_cupy_gpu and has_torch_cuda_gpu), reason="Needs a GPU.")

TRAIN = """
import sys, spacy_pu_ner, torch

texts, terms, preset, encoder, gold, output = sys.argv[1:]
trainer = "components.pu_self_trainer"
overrides = {f"{trainer}.max_rounds": 2, f"{trainer}.learner.steps": 200}
if preset == "fast":
    overrides[f"{trainer}.learner.teacher"] = {"steps": 200}
nlp = spacy_pu_ner.train(
    texts, terms, preset=preset, encoder=encoder, gold=gold or None, gpu_id=0,
    overrides=overrides, output_directory=output,
)
assert torch.cuda.memory_allocated()
"""
PREFER = """
import sys, spacy, torch

assert spacy.prefer_gpu()
assert spacy.load(sys.argv[1])(sys.argv[2]).ents
assert torch.cuda.memory_allocated()
"""


def run_python(*arguments):
    run = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3_000:]


@pytest.mark.parametrize("preset", ["accurate", "fast", "paper"])
def test_what_a_gpu_trained_tags_alike_on_a_cpu(
    preset, assets, sample_texts, tiny_encoder, tmp_path
):
    texts, model, tagged = assets / "texts.jsonl", tmp_path / "out/model", tmp_path / "tagged.jsonl"
    row = {"text": "We left Oslo.", "spans": [{"start": 8, "end": 12, "label": "PLACE"}]}
    srsly.write_jsonl(gold := tmp_path / "gold.jsonl", [row])
    gold = "" if preset == "paper" else gold
    run_python("-c", TRAIN, texts, assets / "terms", preset, tiny_encoder, gold, model.parent)
    run_python("-m", "spacy_pu_ner", "tag", model, texts, "-o", tagged, "--gpu-id", 0)
    run_python("-c", PREFER, model, " ".join(sample_texts[:5]))
    on_gpu = {
        (number, span["start"], span["end"], span["label"])
        for number, row in enumerate(srsly.read_jsonl(tagged))
        for span in row["spans"]
    }
    on_cpu = {
        (number, span.start_char, span.end_char, span.label_)
        for number, doc in enumerate(spacy.load(model).pipe(sample_texts))
        for span in doc.ents
    }
    # The two round differently, which changes a few low-confidence mentions.
    assert len(on_gpu & on_cpu) > 0.9 * len(on_gpu | on_cpu)
