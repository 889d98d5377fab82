import contextvars
import csv
import gzip
import json
import logging
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pandas as pd
import psutil
import pytest
import spacy
import srsly
from distributed import Client, LocalCluster
from spacy.tokens import Doc, DocBin
from spacy.training.converters import conll_ner_to_docs
from typer.testing import CliRunner

from spacy_pu_ner.cli.app import app
from spacy_pu_ner.errors import InputError
from spacy_pu_ner.inference import job
from spacy_pu_ner.inference.checkpoints import open_checkpoint_store
from spacy_pu_ner.io.gold_formats import read_annotations
from spacy_pu_ner.io.texts import read_texts

TERMS = {"PLACE": ["Oslo", "São Paulo"], "ODD": ["=SUM"]}
ROWS = [
    {"id": "007", "text": "🙂 From São Paulo to Oslo. It rained.", "meta": {"tags": [1, None]}},
    {"id": 2, "text": ""},
    {"text": "=SUM\u2028\r\n in  Oslo", "spans": ["stale"], "cut": "\ud83d"},
]
SPANS = [[(7, 16, "PLACE"), (20, 24, "PLACE")], [], [(0, 4, "ODD"), (12, 16, "PLACE")]]


def save_model(directory, terms=TERMS):
    nlp = spacy.blank("xx")
    nlp.add_pipe("pu_gazetteer", config={"annotate_ents": True}).add_terms(terms)
    nlp.to_disk(directory)
    return directory


def save_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def make_rows(count, padding=0):
    """Rows with Oslo at a known offset. Padding fills batches and takes no time to tag."""
    return [{"text": f"w{number} Oslo", "padding": "x" * padding} for number in range(count)]


def assert_tagged(path, rows, label="PLACE"):
    expected = [
        row | {"spans": [{"start": end - 4, "end": end, "label": label, "score": None}]}
        for row in rows
        for end in [len(row["text"])]
    ]
    assert list(srsly.read_jsonl(path)) == expected


def tag(*arguments):
    result = CliRunner().invoke(app, ["tag", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def start_tagging(*arguments):
    program = "from spacy_pu_ner.cli.app import main; main()"
    command = [sys.executable, "-c", program, "tag", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def texts(tmp_path):
    return save_rows(tmp_path / "texts.jsonl", ROWS)


@pytest.fixture
def batches(monkeypatch):
    """Makes each row a batch, records those that are tagged, and fails at number `fail_at`."""

    class Batches(list):
        fail_at = None

    def tag_batch(self, batch, original=job.Job.tag_batch):
        if batch.first == seen.fail_at:
            raise MemoryError
        seen.append(batch.first)
        return original(self, batch)

    seen = Batches()
    monkeypatch.setattr(job, "BATCH_LENGTH", 1)
    monkeypatch.setattr(job.Job, "tag_batch", tag_batch)
    return seen


def test_a_jsonl_row_is_the_input_row_with_spans(model, texts, tmp_path):
    tag(model, texts, "-o", tmp_path / "new" / "out.jsonl")
    lines = (tmp_path / "new" / "out.jsonl").read_text("utf-8").splitlines()
    for line, row, spans in zip(lines, ROWS, SPANS, strict=True):
        spans = [{"start": a, "end": b, "label": label, "score": None} for a, b, label in spans]
        assert json.loads(line) == row | {"spans": spans}
    assert list_names(tmp_path / "new") == ["out.jsonl"]


def test_scores_are_those_of_the_trained_pipeline(
    trained, sample_texts, tmp_path, batches, monkeypatch
):
    monkeypatch.setattr(job, "_CACHED_LEXEME_COUNT", 0)
    trained.to_disk(tmp_path / "model")
    texts = save_rows(tmp_path / "texts.jsonl", [{"text": text} for text in sample_texts[:5]])
    tag(tmp_path / "model", texts, "-o", tmp_path / "out.jsonl")
    docs = map(spacy.load(tmp_path / "model"), sample_texts[:5])
    for row, doc in zip(srsly.read_jsonl(tmp_path / "out.jsonl"), docs, strict=True):
        found = [(span["start"], span["end"], span["label"]) for span in row["spans"]]
        assert found == [(span.start_char, span.end_char, span.label_) for span in doc.ents] != []
        scores = [span["score"] for span in row["spans"]]
        assert scores == pytest.approx(doc.spans["pu_ner"].attrs["scores"], abs=1e-4)


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("OUT.TSV.gz", "\t")])
def test_a_table_has_a_row_for_each_mention(model, texts, tmp_path, batches, name, delimiter):
    tag(model, texts, "-o", tmp_path / name)
    open_file = gzip.open if name.endswith(".gz") else open
    with open_file(tmp_path / name, "rt", encoding="utf-8-sig") as stream:
        assert list(csv.reader(stream, delimiter=delimiter)) == [
            ["document", "id", "start", "end", "label", "score", "text", "meta", "spans", "cut"],
            ["1", "007", "7", "16", "PLACE", "", "São Paulo", '{"tags": [1, null]}', "", ""],
            ["1", "007", "20", "24", "PLACE", "", "Oslo", '{"tags": [1, null]}', "", ""],
            ["3", "", "0", "4", "ODD", "", "'=SUM", "", '["stale"]', "\ufffd"],
            ["3", "", "12", "16", "PLACE", "", "Oslo", "", '["stale"]', "\ufffd"],
        ]


def test_a_table_names_the_file_that_a_mention_is_in(model, tmp_path):
    (tmp_path / "texts/news").mkdir(parents=True)
    (tmp_path / "texts/news/día 1.txt").write_text("To Oslo")
    tag(model, tmp_path / "texts", "-o", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as stream:
        assert [row["id"] for row in csv.DictReader(stream)] == ["news/día 1.txt"]


def test_a_docbin_joins_batches_from_several_memory_zones(
    model, texts, tmp_path, batches, monkeypatch
):
    monkeypatch.setattr(job, "_CACHED_LEXEME_COUNT", 0)
    tag(model, texts, "-o", tmp_path / "out.spacy")
    docs = list(DocBin().from_disk(tmp_path / "out.spacy").get_docs(spacy.Vocab()))
    assert [doc.text for doc in docs] == [row["text"] for row in ROWS]
    assert [[(e.start_char, e.end_char, e.label_) for e in doc.ents] for doc in docs] == SPANS


def test_conll_is_read_by_spacy_and_by_us(model, tmp_path):
    texts, output = save_rows(tmp_path / "texts.jsonl", ROWS[::2]), tmp_path / "out.conll"
    tag(model, texts, "-o", output)
    assert list(read_texts(output)) == ["🙂 From São Paulo to Oslo .\nIt rained .", "= SUM in Oslo"]
    docs = conll_ner_to_docs(output.read_text("utf-8"), n_sents=0, no_print=True)
    entities = [[entity.text for entity in doc.ents] for doc in docs]
    assert entities == [["São Paulo", "Oslo"], ["= SUM", "Oslo"]]


def test_an_installed_pipeline_is_found_by_name(texts, tmp_path, monkeypatch):
    package = tmp_path / "xx_places"
    save_model(package)
    (package / "__init__.py").write_text(
        "import pathlib, spacy\nload = lambda **_: spacy.load(pathlib.Path(__file__).parent)"
    )
    (tmp_path / "xx_places-1.dist-info").mkdir()
    (tmp_path / "xx_places-1.dist-info" / "METADATA").write_text("Name: xx_places")
    monkeypatch.syspath_prepend(tmp_path)
    tag("xx_places", save_rows(texts, make_rows(2)), "-o", tmp_path / "out.jsonl")
    assert_tagged(tmp_path / "out.jsonl", make_rows(2))


def test_a_document_may_pass_spacys_length_limit(model, tmp_path):
    rows = [{"text": f"{'x' * 99} " * 10_001 + "Oslo"}]
    tag(model, save_rows(tmp_path / "texts.jsonl", rows), "-o", tmp_path / "out.jsonl")
    assert_tagged(tmp_path / "out.jsonl", rows)


def test_neither_rows_nor_new_words_pile_up(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "_CACHED_LEXEME_COUNT", 0)
    model = save_model(tmp_path / "model")
    texts = save_rows(tmp_path / "texts.jsonl", make_rows(1_000, padding=20_000))
    strings = job._load_cached_pipeline(job.Model.from_name(str(model)), -1, None).vocab.strings
    before = len(strings)
    tracemalloc.start()
    tag(model, texts, "-o", tmp_path / "out.jsonl")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < texts.stat().st_size / 3
    assert len(strings) < before + 20


def test_a_failed_run_keeps_the_old_output_and_is_resumed(model, tmp_path, batches, caplog):
    texts, output = save_rows(tmp_path / "texts.jsonl", make_rows(5)), tmp_path / "out.jsonl"
    output.write_text("old")
    batches.fail_at = 4
    with pytest.raises(MemoryError):
        tag(model, texts, "-o", output)
    assert output.read_text() == "old"
    batches.fail_at = None
    tag(model, texts, "-o", output)
    assert batches == [1, 2, 3, 4, 5]
    assert "Resuming: 3 of 5" in caplog.text
    assert_tagged(output, make_rows(5))
    assert list_names(tmp_path) == ["out.jsonl", "texts.jsonl"]


def test_work_is_not_reused_for_another_model_or_input(tmp_path, batches):
    model, rows, output = save_model(tmp_path / "model"), make_rows(4), tmp_path / "out.jsonl"
    texts = save_rows(tmp_path / "texts.jsonl", rows)
    batches.fail_at = 4
    with pytest.raises(MemoryError):
        tag(model, texts, "-o", output)
    save_model(model, {"CITY": ["Oslo"]})
    with pytest.raises(MemoryError):
        tag(model, texts, "-o", output)
    rows[1]["text"] = "Oslo"
    batches.fail_at = None
    tag(model, save_rows(texts, rows), "-o", output)
    assert batches == [1, 2, 3, 1, 2, 3, 2, 4]
    assert_tagged(output, rows, "CITY")


def test_input_that_changes_midway_is_refused(model, tmp_path, monkeypatch):
    texts = save_rows(tmp_path / "texts.jsonl", make_rows(2))

    def change_and_open(path):
        save_rows(texts, make_rows(3))
        return open_checkpoint_store(path)

    monkeypatch.setattr("spacy_pu_ner.inference.runner.open_checkpoint_store", change_and_open)
    with pytest.raises(InputError, match="changed while"):
        tag(model, texts, "-o", tmp_path / "out.jsonl")


def test_processes_end_with_a_killed_run_which_is_then_resumed(model, tmp_path, caplog):
    rows = make_rows(500, padding=job.BATCH_LENGTH)
    texts, output = save_rows(tmp_path / "texts.jsonl", rows), tmp_path / "out.jsonl"
    log = Path(f"{output}.partial-wal")
    with start_tagging(model, texts, "-o", output, "--n-process", 2) as process:
        wait_until(lambda: log.exists() and log.stat().st_size > 5 * job.BATCH_LENGTH)
        assert len(psutil.Process(process.pid).children()) >= 2
        process.kill()
        process.communicate(timeout=60)  # The pipe closes when the last worker has ended.
    assert not output.exists()
    tag(model, texts, "-o", output)
    assert "Resuming" in caplog.text
    assert_tagged(output, rows)
    assert list_names(tmp_path) == ["out.jsonl", "texts.jsonl"]


def test_a_cluster_finishes_though_a_worker_is_killed(model, tmp_path, monkeypatch):
    rows, output = make_rows(60), tmp_path / "out.jsonl"
    monkeypatch.setattr(job, "BATCH_LENGTH", 1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        Client(cluster) as client,
    ):
        victim, survivor = (nanny.process.pid for nanny in cluster.workers.values())

        def split_batches(self, rows, original=job.Job.split_batches):
            passes.append(self)
            for batch in original(self, rows):
                if len(passes) == 2 and batch.first == 30:
                    psutil.Process(victim).kill()
                yield batch

        passes = []
        monkeypatch.setattr(job.Job, "split_batches", split_batches)
        texts = save_rows(tmp_path / "texts.jsonl", rows)
        tag(model, texts, "-o", output, "--scheduler", cluster.scheduler_address)
        [worker] = (n.worker_address for n in cluster.workers.values() if n.pid == survivor)
        loads = client.run(lambda: job._load_cached_pipeline.cache_info().misses, workers=[worker])
    assert not psutil.pid_exists(victim)
    assert loads == {worker: 1}
    assert_tagged(output, rows)


def test_a_worker_refuses_another_copy_of_the_model(model):
    stale = job.Job(job.Model(str(model), "another digest"), ".jsonl", -1)
    with pytest.raises(InputError, match="another copy"):
        stale.tag_batch(next(stale.split_batches(ROWS)))


def test_two_runs_cannot_share_an_output(model, texts, tmp_path):
    with (
        open_checkpoint_store(tmp_path / "out.jsonl.partial"),
        pytest.raises(InputError, match="Another"),
    ):
        tag(model, texts, "-o", tmp_path / "out.jsonl")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model texts.jsonl -o texts.jsonl", "would overwrite"),
        ("model link.jsonl -o directory/../texts.jsonl", "would overwrite"),
        ("model directory -o directory/out.jsonl", "inside the input"),
        ("model texts.jsonl -o model/out.jsonl", "inside the input"),
        ("model texts.jsonl -o directory", "is a directory"),
        ("model texts.jsonl -o empty.txt/out.jsonl", "Cannot write"),
        ("model texts.jsonl -o out.xml", "one of .jsonl"),
        ("model texts.jsonl -o out.spacy.gz", "one of .jsonl"),
        ("model texts.jsonl -o taken.jsonl", "not a database"),
        ("model texts.jsonl -o out.parquet.gz", "one of .jsonl"),
        ("model texts.jsonl -o out.jsonl --format brat", "must be one of prodigy"),
        ("model texts.jsonl -o out.jsonl --format label-studio", "ends in .json,"),
        ("model texts.jsonl -o out.jsonl --threshold 1.5", r"must be in \[0, 1\]"),
        ("model texts.jsonl -o out.jsonl --threshold 0.5", "needs a pu_ner"),
        ("model texts.jsonl -o out.jsonl --text-column body", 'no "body" key'),
        ("model missing.jsonl -o out.jsonl", "does not exist"),
        ("model empty.txt -o out.jsonl", "no documents"),
        ("model bad.jsonl -o out.jsonl", "bad.jsonl, line 2"),
        ("directory texts.jsonl -o out.jsonl", "no pipeline at directory"),
        ("spacy-pu-ner texts.jsonl -o out.jsonl", "no pipeline at"),
        ("damaged texts.jsonl -o out.jsonl", "Cannot load"),
        ("model texts.jsonl -o out.jsonl --gpu-id 99", "Cannot use GPU 99"),
        ("model texts.jsonl -o out.jsonl --scheduler nonsense://", "No Dask scheduler"),
        ("model texts.jsonl -o out.jsonl --scheduler x --n-process 2", "only one"),
    ],
)
def test_a_refusal_changes_no_file(model, texts, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("model").symlink_to(model)
    Path("link.jsonl").symlink_to(texts)
    Path("directory").mkdir()
    Path("damaged").mkdir()
    contents = {"directory/a.txt": "Oslo", "damaged/meta.json": "{}", "empty.txt": "\n"}
    contents |= {"bad.jsonl": '{"text": ""}\n{', "taken.jsonl.partial": "The user's own notes."}
    for name, content in contents.items():
        Path(name).write_text(content)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=message):
        tag(*arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_csv_output_joins_to_the_input(model, tmp_path):
    ids = ["100", "007", "-5", "1e5", "2024-01-02", "'7", "=1+1", "-1+cmd|x"]
    frame = pd.DataFrame({"ID": ids, "body": "Oslo", "Label": "old", "=note": "@x"})
    frame.to_csv(tmp_path / "in.csv", index=False, encoding="utf-16")
    tag(model, tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--text-column", "body")
    output = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert list(output["ID"]) == [*ids[:-2], "'=1+1", "'-1+cmd|x"]
    assert list(output.columns[-2:]) == ["input_Label", "'=note"]
    assert list(output.iloc[0, -3:]) == ["Oslo", "old", "'@x"]


def test_parquet_output_keeps_types(model, tmp_path, batches):
    columns = {"id": [100, 2**60, 3], "text": ["=SUM", "to Oslo", None], "weight": [None, 0.5, 1]}
    pd.DataFrame(columns | {"day": pd.Timestamp("2024-01-02")}).to_parquet(tmp_path / "in.parquet")
    tag(model, tmp_path / "in.parquet", "-o", tmp_path / "out.parquet")
    output = pd.read_parquet(tmp_path / "out.parquet")
    assert output[["id", "start", "text"]].to_numpy().tolist() == [
        [100, 0, "=SUM"],
        [2**60, 3, "Oslo"],
    ]
    assert (output["weight"][1], output["day"][0]) == (0.5, "2024-01-02 00:00:00")


@pytest.mark.parametrize(
    ("tool", "name", "expected"),
    [
        (
            "prodigy",
            "out.jsonl",
            {
                "text": "🙂 Oslo",
                "spans": [{"start": 2, "end": 6, "label": "PLACE", "score": None}],
                "meta": {"id": 7, "label": "old"},
            },
        ),
        (
            "doccano",
            "out.jsonl",
            {"text": "🙂 Oslo", "label": [[3, 7, "PLACE"]], "id": 7, "input_label": "old"},
        ),
    ],
)
def test_pre_annotations_read_back_as_gold(model, tmp_path, tool, name, expected):
    texts = save_rows(tmp_path / "texts.jsonl", [{"id": 7, "body": "🙂 Oslo", "label": "old"}])
    tag(model, texts, "-o", tmp_path / name, "--format", tool, "--text-column", "body")
    assert list(srsly.read_jsonl(tmp_path / name)) == [expected]
    assert next(read_annotations(tmp_path / name)).accepted == [(2, 6, "PLACE", ())]


def test_label_studio_tasks(model, texts, tmp_path, batches):
    tag(model, texts, "-o", tmp_path / "out.json", "--format", "label-studio")
    tasks = json.loads((tmp_path / "out.json").read_text("utf-8"))
    assert [task["data"] for task in tasks] == ROWS
    assert tasks[0]["predictions"][0]["result"][1] == {
        **{"id": "1-1", "from_name": "label", "to_name": "text", "type": "labels"},
        "value": {"start": 20, "end": 24, "text": "Oslo", "labels": ["PLACE"]},
    }
    accepted = [{"data": task["data"], "annotations": task["predictions"]} for task in tasks]
    assert [[span[:3] for span in doc.accepted] for doc in read_annotations(accepted)] == SPANS


def test_threshold_filters_by_score(trained, sample_texts, tmp_path):
    trained.to_disk(tmp_path / "model")
    texts = save_rows(tmp_path / "texts.jsonl", [{"text": text} for text in sample_texts[:5]])

    def get_scores(threshold):
        tag(tmp_path / "model", texts, "-o", tmp_path / "out.jsonl", "--threshold", threshold)
        rows = srsly.read_jsonl(tmp_path / "out.jsonl")
        return sorted(span["score"] for row in rows for span in row["spans"])

    scores = get_scores(0)
    median = scores[len(scores) // 2]
    filtered = get_scores(median)
    assert 0 < len(filtered) < len(scores)
    assert filtered[0] >= median


def test_offsets_are_those_of_the_input_when_the_tokenizer_changes_whitespace(
    tmp_path, monkeypatch
):
    model = save_model(tmp_path / "model", {"PLACE": ["Oslo", "Bern"]})
    nlp = spacy.load(model)
    nlp.tokenizer = lambda text: Doc(nlp.vocab, text.split())
    monkeypatch.setattr(spacy, "load", lambda name: nlp)
    rows = [{"text": "\n News\n\n\n\nfrom\t Oslo"}]
    tag(model, save_rows(tmp_path / "texts.jsonl", rows), "-o", tmp_path / "out.jsonl")
    assert_tagged(tmp_path / "out.jsonl", rows)


def test_gpu_is_selected_in_the_context_of_every_batch(model, monkeypatch):
    device = contextvars.ContextVar("device")
    monkeypatch.setattr(job, "select_gpu", device.set)
    gpu_job = job.Job(job.Model.from_name(str(model)), ".jsonl", gpu_id=1)
    for context in contextvars.Context(), contextvars.Context():
        context.run(gpu_job.tag_batch, next(gpu_job.split_batches(ROWS)))
        assert context[device] == 1


def test_replaced_output_keeps_its_permissions(model, texts, tmp_path):
    (output := tmp_path / "out.jsonl").touch(mode=0o600)
    tag(model, texts, "-o", output)
    assert output.stat().st_size and output.stat().st_mode & 0o777 == 0o600
