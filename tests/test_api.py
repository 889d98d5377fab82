"""Training the accurate preset, through each of its interfaces."""

import csv
import os
import subprocess
import sys
from importlib.metadata import distribution

import pandas as pd
import pytest
import spacy
import srsly
from spacy.cli.debug_config import debug_config
from spacy.tokens import DocBin

from spacy_pu_ner import InputError, check_terms, read_terms, train
from spacy_pu_ner.cli.app import main
from spacy_pu_ner.models import losses, soft_targets

CANARY = "zqxcanary"
LEARNER = "components.pu_self_trainer.learner"
QUICK = {
    f"{LEARNER}.steps": 10,
    f"{LEARNER}.votes": 1,
    "components.pu_self_trainer.max_rounds": 1,
    "components.pu_self_trainer.hidden_share": 0,
}


def get_weights(nlp):
    return nlp.get_pipe("pu_ner").to_bytes()


def run_python(*arguments, hash_seed):
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def texts(sample_texts):
    return [*sample_texts[:20], f"The {CANARY} sang, and the {CANARY} flew away."]


@pytest.fixture(scope="module")
def terms():
    """Lists that are too short to hold out any term, so that training takes one round."""
    return {
        "PERSON": ["Ingrid Solbakken", "Marcus Oyelaran", "Margaret Ellwood", "Arthur", "Judith"],
        "PLACE": ["Athens", "Oslo", "Norway"],
    }


@pytest.fixture(scope="module")
def inputs(texts, terms, tmp_path_factory):
    directory = tmp_path_factory.mktemp("private-inputs")
    srsly.write_jsonl(directory / "texts.jsonl", ({"text": text} for text in texts))
    srsly.write_json(directory / "terms.json", terms)
    return directory / "texts.jsonl", directory / "terms.json"


@pytest.fixture(scope="module")
def presets(shorten_presets):
    return shorten_presets(60)


@pytest.fixture(scope="module")
def from_command(inputs, tiny_encoder, presets, tmp_path_factory):
    directory = tmp_path_factory.mktemp("command")
    options = "-o", directory, "--encoder", tiny_encoder, "--seed", 3
    program = (
        "from pathlib import Path; from spacy_pu_ner import api; "
        f"api._PRESETS = Path({str(presets)!r}); from spacy_pu_ner.cli.app import main; main()"
    )
    assert "Round 1" in run_python("-c", program, "train", *inputs, *options, hash_seed=1)
    return directory


@pytest.fixture(scope="module")
def from_spacy(inputs, tiny_encoder, presets, tmp_path_factory):
    directory = tmp_path_factory.mktemp("spacy")
    options = [
        *(presets / "accurate.cfg", "-o", directory, "--system.seed", 3),
        *("--paths.texts", inputs[0], "--paths.terms", inputs[1], "--paths.encoder", tiny_encoder),
    ]
    assert "Round 1" in run_python("-m", "spacy", "train", *options, hash_seed=2)
    return directory


@pytest.fixture(scope="module")
def train_briefly(tiny_encoder, terms):
    def run_training(texts, terms=terms, **options):
        return train(texts, terms, encoder=tiny_encoder, overrides=QUICK, **options)

    return run_training


def test_all_interfaces_give_the_same_weights(
    texts, terms, tiny_encoder, presets, from_command, from_spacy, monkeypatch
):
    monkeypatch.setattr("spacy_pu_ner.api._PRESETS", presets)
    expected = get_weights(train(texts, terms, encoder=tiny_encoder, seed=3))
    for directory in from_command / "model", from_spacy / "model-last":
        assert (directory / "pu_ner" / "state.msgpack").read_bytes() == expected


def test_the_command_saves_what_it_learned(from_command):
    trainer = spacy.load(from_command / "model").get_pipe("pu_self_trainer")
    with (from_command / "learned_terms.csv").open(encoding="utf-8-sig") as file:
        labels = [row["label"] for row in csv.DictReader(file)]
    metrics = srsly.read_json(from_command / "metrics.json")
    for label, row in metrics["labels"].items():
        assert labels.count(label) == row["learned_terms"]
    assert len(metrics["rounds"]) == len(trainer.history)


def test_no_saved_pipeline_holds_the_training_text(from_command, from_spacy):
    files = [*(from_command / "model").rglob("*"), *from_spacy.rglob("*")]
    assert sum(file.name == "strings.json" for file in files) > 1
    assert [file for file in files if file.is_file() and CANARY.encode() in file.read_bytes()] == []


def test_no_saved_state_holds_a_path(from_command, tmp_path_factory):
    private = tmp_path_factory.getbasetemp().name.encode()
    files = [file for file in (from_command / "model").rglob("*") if file.is_file()]
    assert [file.name for file in files if private in file.read_bytes()] == []


def test_the_seed_decides_the_result_and_the_cache_does_not(
    train_briefly, texts, tmp_path, monkeypatch
):
    monkeypatch.setenv("PU_NER_CACHE", str(tmp_path))
    cold, warm, other = (get_weights(train_briefly(texts, seed=seed)) for seed in (0, 0, 1))
    assert cold == warm != other


def test_annotation_in_the_input_changes_nothing(train_briefly, texts, tmp_path):
    marker = spacy.blank("en")
    marker.add_pipe("pu_gazetteer", config={"annotate_ents": True}).add_terms({"PLACE": ["the"]})
    docs = list(marker.pipe(texts))
    DocBin(docs=docs).to_disk(tmp_path / "texts.spacy")
    srsly.write_jsonl(tmp_path / "texts.jsonl", (doc.to_json() for doc in docs))
    sources = texts, docs, tmp_path / "texts.spacy", tmp_path / "texts.jsonl"
    assert len({get_weights(train_briefly(source)) for source in sources}) == 1


def test_the_threshold_applies_to_every_output(texts, terms, tiny_encoder, tmp_path):
    counts = []
    for threshold in 0.0, 1.0:
        overrides = {
            f"{LEARNER}.steps": 200,
            "components.pu_ner.threshold": threshold,
            "components.pu_self_trainer.min_count": 1,
            "components.pu_self_trainer.min_word_score": 0.0,
        }
        options = {"overrides": QUICK | overrides}
        train(texts, terms, encoder=tiny_encoder, output_directory=tmp_path, export=True, **options)
        docs = DocBin().from_disk(tmp_path / "annotated.spacy").get_docs(spacy.blank("en").vocab)
        labels = srsly.read_json(tmp_path / "metrics.json")["labels"].values()
        rows = (tmp_path / "learned_terms.csv").read_text("utf-8-sig").splitlines()
        assert rows[0] == '"term","label","mentions","score"'
        exported, reported = sum(len(d.ents) for d in docs), sum(r["mentions"] for r in labels)
        counts.append((exported, reported, len(rows) - 1))
    assert min(counts[0]) > 0
    assert counts[1] == (0, 0, 0)


def test_the_seed_selects_the_corpus_sample(tmp_path):
    texts, samples = [f"we saw Oslo on day {number}" for number in range(200)], []
    options = {"overrides": {"corpora.train.max_tokens": 60}, "export": True}
    for seed in 0, 0, 1:
        train(texts, {"X": ["Oslo"]}, preset="crf", seed=seed, output_directory=tmp_path, **options)
        docs = DocBin().from_disk(tmp_path / "annotated.spacy").get_docs(spacy.blank("en").vocab)
        samples.append([doc.text for doc in docs])
    assert samples[0] == samples[1] != samples[2]


def test_the_loss_applies_to_the_head(texts, terms, tiny_encoder, monkeypatch):
    kinds = set()

    def record_risk(*logits, **options):
        kinds.add(options.get("kind"))
        return losses.compute_pu_risk(*logits, **options)

    monkeypatch.setattr(soft_targets, "compute_pu_risk", record_risk)
    train(texts, terms, encoder=tiny_encoder, overrides=QUICK | {"components.pu_ner.loss": "uPU"})
    assert kinds == {"uPU"}


def test_an_output_directory_must_not_overwrite_an_input(tmp_path):
    (terms := tmp_path / "learned_terms.csv").write_text("term,label\nOslo,PLACE\n")
    with pytest.raises(InputError, match="would overwrite"):
        train(["We left Oslo."], terms, output_directory=tmp_path)
    with pytest.raises(InputError, match="needs an output_directory"):
        train(["We left Oslo."], terms, export=True)


@pytest.mark.parametrize("preset", ["accurate", "fast", "paper", "crf"])
def test_spacy_debug_config_accepts_each_preset(preset, assets, capsys):
    debug_config(assets.parent / "configs" / f"{preset}.cfg")
    assert "Config is valid" in capsys.readouterr().out


def test_a_preset_uses_the_tokenizer_of_its_language(tmp_path):
    train(["我在北京。"], {"LOC": ["北京"]}, lang="zh", preset="crf", output_directory=tmp_path)
    assert len(spacy.load(tmp_path / "model")("我在北京")) == 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs fork.")
def test_only_building_a_tagger_registers_the_fork_hook():
    program = """
import os, spacy, torch, spacy_pu_ner

def get_child_thread_count():
    if not (pid := os.fork()):
        os._exit(torch.get_num_threads())
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

torch.set_num_threads(2)
nlp = spacy.blank("en")
assert get_child_thread_count() == 2
nlp.add_pipe("pu_ner")
assert get_child_thread_count() == 1
"""
    run_python("-c", program, hash_seed=0)


def test_one_label(sample_texts, assets, tiny_encoder):
    terms = {"PLACE": read_terms(assets / "terms")["PLACE"]}
    overrides = QUICK | {f"{LEARNER}.steps": 300}
    nlp = train(sample_texts, terms, encoder=tiny_encoder, overrides=overrides)
    found = [span for doc in nlp.pipe(sample_texts) for span in doc.ents]
    assert {span.label_ for span in found} == {"PLACE"}
    assert len({span.text for span in found} & set(terms["PLACE"])) > 40


@pytest.mark.parametrize(
    "corpus",
    [["Oslo"], ["", "We left Oslo.", " "], ["we left oslo and oslo"], ["We left Oslo. " * 1_500]],
    ids=["one word", "one sentence", "lower case", "one long document"],
)
def test_odd_corpora(train_briefly, corpus):
    nlp = train_briefly(corpus, {"PLACE": ["Oslo"]})
    assert nlp.pipe_labels["pu_ner"] == ["PLACE"]
    assert "pu_ner" in nlp("We left Oslo.").spans


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"texts": []}, "no text"),
        ({"texts": [None]}, "One of the texts"),
        ({"terms": {}}, "no terms"),
        ({"terms": {"PLACE": ["Oslo"], "SHIP": ["Fram"]}}, "No term of SHIP"),
        ({"priors": {"SHIP": 0.1}}, "SHIP"),
    ],
)
def test_unusable_input_is_named(train_briefly, given, cause):
    with pytest.raises(InputError, match=cause):
        train_briefly(**{"texts": ["We left Oslo."], "terms": {"PLACE": ["Oslo"]}} | given)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.jsonl terms.json -o out", "missing.jsonl"),
        ("texts.txt missing -o out", "missing"),
        ("broken.jsonl terms.json -o out", "broken.jsonl"),
        ("texts.txt terms.json -o texts.txt/out", "Choose another -o"),
        ("texts.txt terms.json -o out --lang klingon", "klingon"),
        ("texts.txt terms.json -o out --preset best", "accurate"),
        ("texts.txt terms.json -o out --prior PLACE", "LABEL=SHARE"),
        ("texts.txt terms.json -o out --encoder ./nowhere", "./nowhere"),
        ("texts.txt terms.json -o out --gpu-id 99", "GPU 99"),
    ],
)
def test_errors_of_the_command_are_short(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.txt").write_text("We left Oslo.")
    (tmp_path / "broken.jsonl").write_text('{"text": ')
    srsly.write_json("terms.json", {"PLACE": ["Oslo"]})
    monkeypatch.setattr(sys, "argv", ["pu-ner", "train", *arguments.split()])
    with pytest.raises(SystemExit) as stop:
        main()
    # Python prints a string that is given as the code, and exits with 1.
    assert cause in stop.value.code
    assert len(stop.value.code.splitlines()) <= 2
    assert not (tmp_path / "out").exists()


def test_an_error_exits_with_1_and_no_traceback(tmp_path):
    command = [sys.executable, "-m", "spacy_pu_ner", "train", "none.txt", "none", "-o", "out"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)


@pytest.mark.parametrize("entry", distribution("spacy-pu-ner").entry_points, ids=lambda e: e.name)
def test_every_entry_point_loads_under_its_own_name(entry):
    function = entry.load()
    assert callable(function)
    if entry.group not in ("console_scripts", "spacy_factories"):
        assert spacy.registry.get(entry.group.removeprefix("spacy_"), entry.name) is function


POLISH = ["Wczoraj pojechaliśmy do Krakowa, a potem wróciliśmy.", "Miasto Chełm leży na wschodzie."]


def test_dataframes_are_read_in_their_language_with_inflections(caplog):
    texts = pd.DataFrame({"number": [1, 2], "treść": POLISH})
    terms = pd.DataFrame({"nazwa": ["Kraków", "Chełm"], "rodzaj": ["LOC", "LOC"]})
    columns = {"text_column": "treść", "term_column": "nazwa", "label_column": "rodzaj"}
    with caplog.at_level("INFO", "spacy_pu_ner"):
        nlp = train(texts, terms, preset="crf", **columns)
    assert nlp.lang == nlp.config["nlp"]["lang"] == "pl"
    assert "Language: pl" in caplog.text
    matches = [span.text for doc in nlp.pipe(POLISH) for span in doc.spans["pu_gazetteer"]]
    assert matches == ["Krakowa", "Chełm"]
    assert check_terms(texts, terms, **columns).labels["LOC"].matches == 2


@pytest.mark.parametrize("command", ["check", "train -o out --preset crf --word-lists JOB.txt"])
def test_commands_take_the_input_options(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.csv").write_text(f'id,opis\n1,"{POLISH[1]}"\n', "cp1250")
    (tmp_path / "terms.csv").write_text("rodzaj,nazwa\nLOC,Chełm\n", "cp1250")
    (tmp_path / "JOB.txt").write_text("sołtys\n", "cp1250")
    options = "--encoding cp1250 --text-column opis --term-column nazwa --label-column rodzaj"
    arguments = f"pu-ner {command} texts.csv terms.csv --lang xx {options}"
    monkeypatch.setattr(sys, "argv", arguments.split())
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    if command == "check":
        assert "LOC 1 1 1" in " ".join(capsys.readouterr().out.split())
    else:
        nlp = spacy.load("out/model")
        assert nlp.get_pipe("pu_gazetteer").terms == {"LOC": ["Chełm"]}
        assert nlp.get_pipe("pu_crf").word_lists.terms == {"JOB": ["sołtys"]}


def test_the_warnings_of_the_report_are_logged(caplog, tmp_path):
    train(["We left Oslo."], {"LOC": ["Oslo"]}, preset="crf", output_directory=tmp_path)
    [warning] = srsly.read_json(tmp_path / "metrics.json")["labels"]["LOC"]["warnings"]
    assert f"Warning for 'LOC'. {warning}" in caplog.text


def test_english_settings_warn_of_text_in_another_language(caplog):
    train(POLISH, {"LOC": ["Chełm", "Krakowa"]}, lang="en", preset="crf")
    assert "identified as 'pl'" in caplog.text
