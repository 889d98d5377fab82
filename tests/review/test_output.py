from pathlib import Path

import pytest
import spacy
import srsly
from spacy.training import Corpus, Example

from spacy_pu_ner import InputError, read_terms
from spacy_pu_ner.review.output import check_output, write_output
from spacy_pu_ner.training.term_selection import group_by_label

NAMES = ["model", "learned_terms.csv", "metrics.json", "report.html"]


def read_contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture(scope="module")
def run(assets, sample_texts):
    """A trained pipeline and its TrainingResult."""
    nlp = spacy.blank("en")
    nlp.add_pipe("pu_gazetteer").add_terms(read_terms(assets / "terms"))
    nlp.add_pipe("pu_crf")
    config = {"tagger": "pu_crf", "learner": {"@misc": "spacy_pu_ner.CrfLearner.v1"}}
    trainer = nlp.add_pipe("pu_self_trainer", config=config | {"max_rounds": 1})
    examples = [Example(doc, doc.copy()) for doc in spacy.blank("en").pipe(sample_texts)]
    return nlp, trainer.initialize(lambda: examples, nlp=nlp)


@pytest.fixture(scope="module")
def saved(run, tmp_path_factory):
    write_output(*run, directory := tmp_path_factory.mktemp("saved") / "new", export=True)
    return directory


@pytest.fixture
def earlier(tmp_path):
    """A directory with an earlier run's results and a file of the user's."""
    (tmp_path / "model").mkdir()
    for name in ("model/config.cfg", "model/stale", *NAMES[1:], "notes.txt"):
        (tmp_path / name).write_text("earlier")
    return tmp_path


def test_the_results_describe_the_saved_model(run, saved, sample_texts):
    docs = list(spacy.load(saved / "model").pipe(sample_texts))
    report = (saved / "report.html").read_text("utf-8")
    for label, row in srsly.read_json(saved / "metrics.json")["labels"].items():
        mentions = sum(entity.label_ == label for doc in docs for entity in doc.ents)
        assert row["mentions"] == pytest.approx(mentions, rel=0.05)
        assert f"<td>{row['listed_mentions']}\n        <td>{row['new_mentions']}\n" in report
    learned = run[1].learned_terms
    assert read_terms(saved / "learned_terms.csv") == group_by_label(learned)


def test_stock_components_learn_from_the_export(run, saved, sample_texts):
    nlp = spacy.blank("en")
    ner, spancat = nlp.add_pipe("ner"), nlp.add_pipe("spancat")
    examples = list(Corpus(saved / "annotated.spacy")(nlp))
    corpus, predictions = run[1].corpus, run[1].predictions
    assert tuple(example.text for example in examples) == sample_texts
    exported = [entity.text for example in examples for entity in example.reference.ents]
    assert exported == corpus.tokens.get_texts(predictions)
    assert not any(doc.ents for doc in corpus.docs)
    optimizer = nlp.initialize(lambda: examples)
    assert set(ner.labels) == set(spancat.labels) == set(corpus.labels)
    weights = ner.model.to_bytes()
    losses = nlp.update(examples[:2], sgd=optimizer)
    assert min(losses["ner"], losses["spancat"]) > 0
    assert ner.model.to_bytes() != weights


def test_only_earlier_results_are_replaced(run, earlier):
    check_output(earlier, [earlier / "notes.txt"])
    write_output(*run, earlier)
    kept = ["learned_terms.backup-1.csv", "notes.txt"]
    assert sorted(path.name for path in earlier.iterdir()) == sorted([*NAMES, *kept])
    untouched = [path for path, data in read_contents(earlier).items() if data == b"earlier"]
    assert sorted(path.name for path in untouched) == kept


def test_retraining_keeps_edits_and_permissions_and_removes_stale_files(run, tmp_path, caplog):
    write_output(*run, tmp_path, export=True)
    (tmp_path / "report.html").chmod(0o600)
    (tmp_path / ".saving-0123abcd" / "new").mkdir(parents=True)
    write_output(*run, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(NAMES)
    assert (tmp_path / "report.html").stat().st_mode & 0o777 == 0o600
    for number in 1, 2:
        (tmp_path / "learned_terms.csv").write_text(f"edit {number}")
        write_output(*run, tmp_path)
    backups = sorted(tmp_path.glob("learned_terms.backup-*.csv"))
    assert [path.read_text() for path in backups] == ["edit 1", "edit 2"]
    assert f"kept as {backups[1]}" in caplog.text


def test_an_export_that_is_an_input_or_was_edited_is_not_lost(run, tmp_path):
    (export := tmp_path / "annotated.spacy").write_text("edited")
    write_output(*run, tmp_path, [export])
    assert export.read_text() == "edited"
    write_output(*run, tmp_path)
    assert not export.exists()
    assert (tmp_path / "annotated.backup-1.spacy").read_text() == "edited"


@pytest.mark.parametrize("failing_move", [1, 2, 5, 8])
def test_an_interrupted_save_leaves_earlier_results(run, earlier, monkeypatch, failing_move):
    before, moves = read_contents(earlier), iter(range(1, 100))

    def move_path(path, target, replace=Path.replace):
        if next(moves) == failing_move:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", move_path)
    with pytest.raises(KeyboardInterrupt):
        write_output(*run, earlier)
    assert read_contents(earlier) == before


@pytest.mark.parametrize(
    ("directory", "given", "message"),
    [
        (".", "learned_terms.csv", "would overwrite"),
        (".", "model/stale", "would overwrite"),
        ("new/out", ".", "inside the input"),
        ("notes.txt/out", "report.html", "Cannot write"),
        ("a", "notes.txt", "not a pipeline"),
        ("b", "notes.txt", "report.html is a"),
    ],
)
def test_a_directory_where_data_would_be_lost_is_refused(earlier, directory, given, message):
    (earlier / "a" / "model").mkdir(parents=True)
    (earlier / "b" / "report.html").mkdir(parents=True)
    with pytest.raises(InputError, match=message):
        check_output(earlier / directory, iter([earlier / given]))


def test_an_export_may_be_the_input_unless_it_would_be_replaced(saved):
    check_output(saved, [saved / "annotated.spacy"])
    with pytest.raises(InputError, match="would overwrite"):
        check_output(saved, [saved / "annotated.spacy"], export=True)
