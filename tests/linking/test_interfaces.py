"""Ids through the gazetteer, training, `pu-ner tag` and `pu-ner evaluate`."""

import csv

import pandas as pd
import pytest
import spacy
import srsly
from spacy.tokens import DocBin
from spacy.training.converters import conll_ner_to_docs
from spacy.training.initialize import init_nlp
from typer.testing import CliRunner

from spacy_pu_ner import Concept, evaluate, read_concepts
from spacy_pu_ner.api import load_preset
from spacy_pu_ner.cli.app import app
from spacy_pu_ner.io.gold_formats import read_annotations
from spacy_pu_ner.pipeline.gazetteer import create_vocabulary_reader_v1

CONCEPTS = [
    Concept("007", "PLACE", "New York City", ("New York",)),
    Concept("Q2", "PLACE", "=Oslo", ("Oslo",)),
    Concept("Q3", "PLACE", "Bergen"),
]
TEXT = "New York, Lima and Oslo"
LINKS = [("007", "New York City", 1), (None, None, None), ("Q2", "=Oslo", 1)]
FIELDS = ["kb_id", "kb_name", "kb_score"]


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def select_links(records):
    return [tuple(record[key] for key in FIELDS) for record in records]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    nlp = spacy.blank("en")
    gazetteer = nlp.add_pipe("pu_gazetteer", config={"annotate_ents": True})
    gazetteer.add_concepts(CONCEPTS)
    gazetteer.add_terms({"PLACE": ["Lima"]})
    nlp.add_pipe("pu_linker").add_concepts(CONCEPTS)
    nlp.to_disk(directory := tmp_path_factory.mktemp("model"))
    return directory


@pytest.fixture
def tag_text(model, tmp_path):
    def run_tagging(name, *options, text=TEXT):
        srsly.write_jsonl(tmp_path / "texts.jsonl", [{"text": text, "kb_id": "row"}])
        run_command("tag", model, tmp_path / "texts.jsonl", "-o", tmp_path / name, *options)
        return tmp_path / name

    return run_tagging


def test_gazetteer_matches_have_the_ids_that_the_ruler_gives(tmp_path):
    patterns = [
        {"label": "PLACE", "pattern": "Oslo", "id": "Q2"},
        {"label": "PLACE", "pattern": [{"LOWER": "new"}, {"LOWER": "york"}], "id": "007"},
        {"label": "PLACE", "pattern": "Lima"},
        {"label": "PLACE", "pattern": [{"TEXT": {"REGEX": "^a.d$"}}], "id": "R1"},
    ]
    srsly.write_jsonl(path := tmp_path / "patterns.jsonl", patterns)
    reference, nlp = spacy.blank("en"), spacy.blank("en")
    reference.add_pipe("entity_ruler").add_patterns(patterns)
    gazetteer = nlp.add_pipe("pu_gazetteer", config={"annotate_ents": True})
    gazetteer.initialize(nlp=nlp, terms=create_vocabulary_reader_v1(path))
    nlp.to_disk(tmp_path / "model")
    doc = spacy.load(tmp_path / "model")(TEXT)
    expected = [span.id_ for span in reference(TEXT).ents]
    assert [span.id_ for span in doc.spans["pu_gazetteer"]] == expected
    assert [(span.id_, span.kb_id_) for span in doc.ents] == [(id_, id_) for id_ in expected]


def test_json_outputs_have_links(tag_text):
    for options in ((), ("--format", "prodigy")):
        (row,) = srsly.read_jsonl(tag_text("out.jsonl", *options))
        assert select_links(row["spans"]) == LINKS
    (row,) = srsly.read_jsonl(tag_text("out.jsonl", "--format", "doccano"))
    assert select_links(row["links"]) == LINKS
    (task,) = srsly.read_json(tag_text("out.json", "--format", "label-studio"))
    notes = [result.get("meta") for result in task["predictions"][0]["result"]]
    assert notes == [{"text": ["007", "New York City"]}, None, {"text": ["Q2", "=Oslo"]}]


def test_tables_have_links(tag_text):
    rows = read_csv(tag_text("out.csv"))
    expected = [("007", "New York City", "1.0"), ("", "", ""), ("Q2", "'=Oslo", "1.0")]
    assert select_links(rows) == expected
    assert rows[0]["input_kb_id"] == "row"
    table = pd.read_parquet(tag_text("out.parquet"))
    assert select_links(table.dropna(subset="kb_id").to_dict("records")) == LINKS[::2]
    assert list(pd.read_parquet(tag_text("empty.parquet", text="No place"))) == list(rows[0])


def test_conll_and_docbin_have_links(tag_text):
    path = tag_text("out.conll")
    assert "York\t007\tNew_York_City\tI-PLACE\n,\t_\t_\tO\n" in path.read_text()
    (document,) = read_annotations(path)
    assert [document.text[s.start : s.end] for s in document.accepted] == [
        "New York",
        "Lima",
        "Oslo",
    ]
    (doc,) = conll_ner_to_docs(path.read_text(), n_sents=0, no_print=True)
    assert [span.text for span in doc.ents] == ["New York", "Lima", "Oslo"]
    (doc,) = DocBin().from_disk(tag_text("out.spacy")).get_docs(spacy.blank("en").vocab)
    assert [span.kb_id_ for span in doc.ents] == ["007", "", "Q2"]
    assert doc.spans["pu_linker"].attrs["kb_names"] == ["New York City", "=Oslo"]


def test_evaluate_scores_links(model, tmp_path):
    def create_row(text, *ids):
        return {"text": text, "spans": [{"start": 0, "end": 4, "label": "PLACE", "ids": ids}]}

    gold = [
        create_row("Oslo", "Q9", "Q2"),
        create_row("Oslo", "Q3"),
        create_row("Oslo"),
        create_row("Lima", "Q4"),
        create_row("Rome, Oslo", "Q5"),
    ]
    nlp = spacy.load(model)
    result = evaluate(nlp, gold)
    scores = [result[f"nel_{key}"] for key in ("micro_p", "micro_r", "micro_f", "accuracy")]
    assert scores == pytest.approx([1 / 3, 1 / 4, 2 / 7, 1 / 3])
    assert "nel_micro_f" not in evaluate(nlp, gold[2:3])
    srsly.write_jsonl(path := tmp_path / "gold.jsonl", gold)
    (terms := tmp_path / "terms.csv").write_text("id,term,label\nQ4,Lima,PLACE\n")
    output = run_command("evaluate", model, path, "--terms", terms, "-o", tmp_path / "errors.csv")
    assert "Links: precision 33.3, recall 25.0, F1 28.6, lookup F1 40.0." in output
    keys = "error", "kb_id", "gold_ids", "gold_names"
    assert [tuple(map(row.get, keys)) for row in read_csv(tmp_path / "errors.csv")] == [
        ("missed", "", "Q5", ""),
        ("spurious", "Q2", "", ""),
        ("wrong_id", "Q2", "Q3", "Bergen"),
        ("wrong_id", "", "Q4", ""),
    ]


def test_training_adds_a_linker_and_suggests_synonyms(tmp_path):
    ports = ["Port Alba", "Port Brim", "Port Cato", "Port Dune", "Port Elm", "Port Fen"]
    sentences = ["we sailed to {} at dawn .", "the ship left {} at night .", "they like {} a lot ."]
    texts = [s.format(port) for port in [*ports, "Port Albas"] for s in sentences * 4]
    srsly.write_jsonl(tmp_path / "texts.jsonl", ({"text": text} for text in texts))
    vocabulary = tmp_path / "vocabulary.csv"
    vocabulary.write_text("id,term,label\n" + "".join(f"P{x[5]},{x},PLACE\n" for x in ports))
    options = "--preset", "crf", "--lang", "en", "-o", tmp_path / "out"
    run_command("train", tmp_path / "texts.jsonl", vocabulary, *options)
    nlp = spacy.load(tmp_path / "out" / "model")
    assert [span.kb_id_ for span in nlp("we sailed to Port Albas at dawn .").ents] == ["PA"]
    learned = tmp_path / "out" / "learned_terms.csv"
    assert select_links(read_csv(learned)) == [("PA", "Port Alba", "0.98")]
    assert read_concepts(vocabulary, learned)[0].synonyms == ("Port Albas",)

    paths = {"paths.texts": str(tmp_path / "texts.jsonl"), "paths.terms": str(vocabulary)}
    config = load_preset("crf", paths)
    assert init_nlp(config).get_pipe("pu_linker").to_bytes() == nlp.get_pipe("pu_linker").to_bytes()
