import csv
import json

import pytest
import spacy
from spacy.tokens import Doc
from spacy.training import Example
from typer.testing import CliRunner

from spacy_pu_ner import InputError, evaluate
from spacy_pu_ner.cli.app import app

TEXT = "Graz and Lyon met Eva Lind near =Porto or Bonn"
SPANS = [[0, 4, "LOC"], [9, 13, "ORG"], [18, 26, "PER"], [42, 46, "LOC"]]
GOLD = [{"text": TEXT, "spans": SPANS}, {"text": "", "spans": []}]
PATTERNS = {"Graz": "LOC", "Lyon": "LOC", "Eva": "PER", "=Porto": "ORG"}


def build_pipeline(patterns=PATTERNS):
    nlp = spacy.blank("en")
    ruler = nlp.add_pipe("entity_ruler")
    ruler.add_patterns([{"pattern": text, "label": label} for text, label in patterns.items()])
    return nlp


def test_scores_equal_those_of_spacy():
    nlp = build_pipeline()
    expected = nlp.evaluate([Example.from_dict(nlp.make_doc(TEXT), {"entities": SPANS})])
    result = evaluate(nlp, GOLD)
    for key in "ents_p", "ents_r", "ents_f", "ents_per_type":
        assert result[key] == expected[key]
    assert result["ents_f"] == pytest.approx(0.25)


def test_errors_are_classified():
    errors = evaluate(build_pipeline(), GOLD)["errors"]
    assert {key: [(e["text"], e["gold_text"]) for e in errors[key]] for key in errors} == {
        "wrong_label": [("Lyon", "Lyon")],
        "wrong_boundary": [("Eva", "Eva Lind")],
        "missed": [(None, "Bonn")],
        "spurious": [("=Porto", None)],
    }


def test_baselines_are_scored_and_printed():
    other = build_pipeline({"Graz": "loc", "Bonn": "loc", "Eva Lind": "per"})
    result = evaluate(build_pipeline(), GOLD, {"LOC": ["Bonn"]}, compare=other)
    rows = [line.split() for line in repr(result).splitlines()]
    assert ["LOC", "2", "50.0", "50.0", "50.0", "66.7", "100.0"] in rows
    assert ["all", "4", "25.0", "25.0", "25.0", "40.0", "85.7"] in rows


def test_labels_without_a_list_are_left_out_only_with_terms(caplog):
    nlp = build_pipeline({"Graz": "LOC"})
    assert evaluate(nlp, GOLD)["ents_r"] == 1 / 4
    assert evaluate(nlp, GOLD, {"LOC": ["Bonn"]})["ents_r"] == 1 / 2
    assert "['ORG', 'PER'], so those gold spans are not scored" in caplog.text


def test_partial_gold_scores_only_what_it_annotates():
    spans = [SPANS[0], {"start": 9, "end": 13, "label": "LOC", "answer": "reject"}]
    result = evaluate(build_pipeline(), [{"text": TEXT, "spans": spans, "partial": True}])
    assert (result["ents_p"], result["ents_r"], result["unscored_count"]) == (0.5, 1, 2)


def test_offsets_are_those_of_the_text_when_the_tokenizer_changes_whitespace():
    nlp = build_pipeline()
    nlp.tokenizer = lambda text: Doc(nlp.vocab, text.split())
    assert evaluate(nlp, [{"text": "to\n\n\n Graz", "spans": [[6, 10, "LOC"]]}])["ents_f"] == 1


def test_gold_does_not_enter_the_vocabulary():
    nlp = build_pipeline()
    evaluate(nlp, GOLD, {"CITY": ["Graz"]})
    assert "Lind" not in list(nlp.vocab.strings)
    assert [span.label_ for span in nlp("Graz").ents] == ["LOC"]


def test_trained_pipeline_is_unchanged_by_evaluation(trained, assets):
    first, second = (evaluate(trained, assets / "evaluation.jsonl", assets / "terms") for _ in "12")
    assert first == second
    assert first["ents_r"] > first["lookup"]["ents_r"] > 0
    assert sum(first["support"].values()) == 265


def test_empty_gold_is_refused():
    with pytest.raises(InputError, match="no annotated document"):
        evaluate(build_pipeline(), [])


def test_command(tmp_path, monkeypatch):
    def run_command(arguments):
        result = CliRunner().invoke(app, ["evaluate", *arguments.split()], catch_exceptions=False)
        return result.output

    monkeypatch.chdir(tmp_path)
    build_pipeline().to_disk("model")
    (tmp_path / "gold.json").write_text(json.dumps(GOLD))
    (tmp_path / "LOC.txt").write_text("Bonn")
    output = run_command("model gold.json --terms LOC.txt --compare model -o errors.csv")
    assert "lookup F1" in output and "compare F1" in output and "1 wrong boundary" in output
    with (tmp_path / "errors.csv").open(encoding="utf-8-sig") as stream:
        rows = [(row["error"], row["text"]) for row in csv.DictReader(stream)]
    assert rows[2:] == [("missed", ""), ("spurious", "'=Porto")]
    run_command("model gold.json -o result.json")
    assert json.loads((tmp_path / "result.json").read_text())["ents_p"] == 0.25
    with pytest.raises(InputError, match="would overwrite"):
        run_command("model gold.json -o gold.json")
