"""What the README and the guide tell users to type, and the links between the pages."""

import re
import shlex
from pathlib import Path

import pytest
import spacy
import srsly
from typer.testing import CliRunner

from spacy_pu_ner import train
from spacy_pu_ner.cli.app import app
from spacy_pu_ner.models.transformer import DEFAULT_ENCODERS
from spacy_pu_ner.text.languages import create_blank_pipeline

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "benchmarks/README.md"]


def run_snippets(page):
    """Run the `python` and `sh` blocks in order. `console` ones install things, and are not run."""
    names = {}
    for kind, code in re.findall(r"```(python|sh)\n(.*?)```", (ROOT / page).read_text(), re.S):
        if kind == "python":
            exec(code, names)
            continue
        for program, *arguments in map(shlex.split, code.splitlines()):
            assert program == "pu-ner"
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
    return names


@pytest.fixture
def checkout(assets, tiny_encoder, shorten_presets, tmp_path, monkeypatch):
    """A working directory with the sample, and small stubs for what a user would download."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(DEFAULT_ENCODERS, "en", str(tiny_encoder))
    monkeypatch.setattr("spacy_pu_ner.api._PRESETS", shorten_presets(300))
    Path("assets").symlink_to(assets)
    other = spacy.blank("en")
    other.add_pipe("entity_ruler", "ner").add_patterns([{"label": "DATE", "pattern": "today"}])
    other.to_disk("en_core_web_sm")


def test_readme(checkout, capsys):
    run_snippets("README.md")
    assert "('Oslo', 'PLACE')" in capsys.readouterr().out


def test_guide(checkout, sample_texts, capsys):
    mentions = run_snippets("docs/guide.md")["mentions"]
    assert mentions.query("text == 'Oslo'")["id"].str.isdigit().tolist()[0]
    assert "Oslo PLACE" in capsys.readouterr().out
    assert tuple(row["text"] for row in srsly.read_jsonl("tagged.jsonl")) == sample_texts
    doc = spacy.load("combined")("They sail to Oslo today.")
    assert {("Oslo", "PLACE"), ("today", "DATE")} <= {(e.text, e.label_) for e in doc.ents}


def test_the_token_patterns_in_the_input_page():
    nlp = create_blank_pipeline("en")
    gazetteer = nlp.add_pipe("pu_gazetteer", config={"annotate_ents": True})
    gazetteer.add_terms(run_snippets("docs/input.md")["terms"])
    doc = nlp("Version 1.2-3 replaces 1.1.0 - 4 fixes.")
    assert [span.text for span in doc.ents] == ["1.2-3", "1.1.0"]


def test_the_step_in_the_architecture_page(checkout, sample_texts, assets):
    overrides = run_snippets("docs/architecture.md")["overrides"]
    overrides["components.pu_self_trainer.hidden_share"] = 0
    overrides["components.pu_self_trainer.max_rounds"] = 1
    nlp = train(texts := sample_texts[:30], assets / "terms", overrides=overrides)
    lengths = [len(span) for doc in nlp.pipe(texts) for span in doc.ents]
    assert lengths.count(1) > 0.95 * len(lengths)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
