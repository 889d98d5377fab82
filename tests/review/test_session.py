"""The review of an output directory, through `open_review`."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import spacy
import srsly

from spacy_pu_ner import InputError, evaluate, open_review, train
from spacy_pu_ner.io.gold_formats import read_annotations
from spacy_pu_ner.io.term_lists import read_blocklist
from spacy_pu_ner.review.questions import BlockedTerm, Question
from spacy_pu_ner.training import distillation

CANARY = "zqxcanary"
PRIVATE_TEXT = f"😀 The {CANARY} sang <b>for</b> Arthur in Oslo."
TERMS = {
    "PERSON": ["Ingrid Solbakken", "Marcus Oyelaran", "Margaret Ellwood", "Arthur", "Judith"],
    "PLACE": ["Athens", "Oslo", "Norway"],
}
LEARNER = "components.pu_self_trainer.learner"
ONE_FIT = {"components.pu_self_trainer.max_rounds": 1, "components.pu_self_trainer.hidden_share": 0}
QUICK = ONE_FIT | {f"{LEARNER}.steps": 40, f"{LEARNER}.votes": 1}


def get_entities(nlp, text):
    return [(span.start_char, span.end_char, span.label_) for span in nlp(text).ents]


def get_string(question):
    return question.text[question.start : question.end]


def find_span(text, string, label):
    return text.index(string), text.index(string) + len(string), label


@pytest.fixture(scope="module")
def texts(sample_texts):
    return [*sample_texts[:12], PRIVATE_TEXT]


@pytest.fixture(scope="module")
def initial(texts, tiny_encoder, tmp_path_factory):
    directory = tmp_path_factory.mktemp("initial")
    train(
        texts, TERMS, lang="en", encoder=tiny_encoder, overrides=QUICK, output_directory=directory
    )
    return directory


@pytest.fixture(scope="module")
def shared_review(initial, tmp_path_factory):
    """A review of a moved directory, whose model stays as it is."""
    return open_review(shutil.copytree(initial, tmp_path_factory.mktemp("shared") / "moved"))


@pytest.fixture
def review(shared_review):
    for path in shared_review.directory.glob("*.jsonl"):
        path.unlink()
    return shared_review


def test_questions_are_distinct_and_reflect_the_answers(review, texts):
    questions = review.get_questions(10)
    assert len({get_string(question).casefold() for question in questions}) == 10
    nlp = spacy.load(review.directory / "model")
    for question in questions:
        labels = {span[:2]: span[2] for span in get_entities(nlp, question.text)}
        assert question.text in texts
        assert question.label == labels.get((question.start, question.end))
    review.add_answer(questions[0], [])
    review.block_term(get_string(questions[1]).upper())
    remaining = set(map(get_string, review.get_questions(1_000)))
    assert remaining & set(map(get_string, questions[:3])) == {get_string(questions[2])}


def test_answers_are_gold_and_are_undone_in_reverse_order(review):
    [question], path = review.search_corpus(CANARY.upper()), review.directory / "answers.jsonl"
    span = find_span(PRIVATE_TEXT, f"The {CANARY}", "PERSON")
    review.add_answer(question, [span])
    review.block_term("Oslo", "PLACE")
    [passage] = review.get_sample_questions(1)
    review.add_answer(passage, [])
    [row] = read_annotations(path)
    assert (row.text, [mention[:3] for mention in row.accepted]) == (PRIVATE_TEXT, [span])
    assert read_blocklist(review.directory / "never.jsonl", TERMS).terms == {"PLACE": ["Oslo"]}
    assert review.count_answers() == (1, 1, 1, 2)
    assert review.undo_answer().is_sample
    assert review.undo_answer() == BlockedTerm("Oslo", "PLACE")
    assert get_string(review.undo_answer()) == CANARY
    assert (review.undo_answer(), review.count_answers()) == (None, (0, 0, 0, 0))


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([(0, 99, "PLACE")], "within the text's 9 characters"),
        ([(0.5, 4, "PLACE")], "must be \\(start, end, label\\)"),
        ([(0, 4, "CITY")], "label must be one of PERSON, PLACE"),
        ([(0, 4, "PLACE"), (3, 9, "PERSON")], "must not overlap"),
    ],
)
def test_an_invalid_answer_is_not_saved(review, spans, message):
    with pytest.raises(InputError, match=message):
        review.add_answer(Question("Oslo wins", 0, 4), spans)
    assert review.count_answers().answers == 0


def test_concurrent_sessions_lose_no_answer(review):
    reviews, questions = [review, open_review(review.directory)], review.get_questions(12)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda pair: reviews[pair[0] % 2].add_answer(pair[1], []), enumerate(questions)
            )
        )
    assert [each.count_answers().answers for each in reviews] == [12, 12]


def test_the_sample_is_scored_as_evaluate_does_and_is_never_asked_about(review):
    passages, questions = review.get_sample_questions(100), review.get_questions(1_000)
    for passage in passages:
        assert not any(
            q.text == passage.text and passage.start <= q.start < passage.end for q in questions
        )
        review.add_answer(passage, passage.predictions[1:])
    assert review.get_sample_questions(1) == []
    assert review.count_answers().pending == 0
    expected = evaluate(spacy.load(review.directory / "model"), review.directory / "sample.jsonl")
    estimates = review.estimate_scores()
    assert 0 < expected["ents_p"] < 1
    for label, scores in expected["ents_per_type"].items():
        assert estimates[label].precision.value == pytest.approx(scores["p"])
        assert estimates[label].mention_count == expected["support"][label]


def test_results_are_readable_in_a_notebook(review):
    [question] = review.search_corpus(CANARY)
    assert f"The [{CANARY}] sang" in repr(question)
    assert "&lt;b&gt;for" in question._repr_html_()
    assert "<td>unchecked</td>" in review._repr_html_()
    assert "0 answers" in repr(review)


def test_retraining_honours_the_answers_and_keeps_the_text_private(
    initial, texts, tiny_encoder, tmp_path, caplog
):
    directory = shutil.copytree(initial, tmp_path / "out")
    review, other, fractions = open_review(directory), open_review(directory), []
    span = find_span(PRIVATE_TEXT, CANARY, "PLACE")
    review.add_answer(review.search_corpus(CANARY)[0], [span])
    rejected = next(question for question in review.get_questions(50) if question.label)
    review.add_answer(rejected, [])
    review.block_term("Oslo")

    def check_pipeline(nlp):
        entities = get_entities(nlp, PRIVATE_TEXT)
        assert span in entities and find_span(PRIVATE_TEXT, "Oslo", "PLACE") not in entities
        assert not nlp(rejected.text).char_span(rejected.start, rejected.end).ents

    check_pipeline(review.retrain(lambda fraction, step: fractions.append(fraction)))
    assert fractions == sorted(fractions) and fractions[-1] == 1
    assert (CANARY, None, "PLACE", 1) in review.changes.gained
    assert get_string(rejected) in [change.text for change in review.changes.lost]
    assert other.count_answers().pending == 0
    assert other.search_corpus(CANARY)[0].label == "PLACE"
    assert get_string(rejected) not in map(get_string, review.get_questions(100))
    # The first pipeline has since tagged the private text.
    review.retrain()
    saved = b"".join(path.read_bytes() for path in directory.glob("model/**") if path.is_file())
    assert CANARY.encode() not in saved and str(tiny_encoder).encode() not in saved
    check_pipeline(nlp := spacy.load(directory / "model"))
    assert evaluate(nlp, directory / "answers.jsonl")["ents_f"] == 1
    assert "scores may be too high" in caplog.text
    # The private text is now known only from its answer, and no report may quote it.
    options = {"lang": "en", "encoder": tiny_encoder, "overrides": QUICK}
    check_pipeline(train(texts[:-1], TERMS, output_directory=directory, **options))
    assert CANARY not in (directory / "report.html").read_text("utf-8")


def test_a_model_that_a_killed_process_moved_aside_is_restored(initial, tmp_path):
    directory = shutil.copytree(initial, tmp_path / "out")
    (staging := directory / ".saving-0123abcd" / "old").mkdir(parents=True)
    (directory / "model").rename(staging / "model")
    assert open_review(directory).labels == tuple(TERMS)


def test_retraining_needs_a_term_that_is_not_blocked(review):
    for term in TERMS["PLACE"]:
        review.block_term(term, "PLACE")
    with pytest.raises(InputError, match="Every term of PLACE"):
        review.retrain()


def test_the_fast_preset_retrains_on_the_text_beyond_its_teachers_sample(
    texts, tiny_encoder, tmp_path, monkeypatch
):
    calls = []
    monkeypatch.setattr(distillation, "train_student", lambda *args: calls.append(args[1].tokens))
    overrides = ONE_FIT | {f"{LEARNER}.teacher_tokens": 500, f"{LEARNER}.teacher.steps": 3}
    options = {"lang": "en", "encoder": tiny_encoder, "overrides": overrides}
    train(texts, TERMS, preset="fast", output_directory=tmp_path, **options)
    for _ in range(2):
        open_review(tmp_path).retrain()
    assert len(calls[0]) > 1_000
    assert [tokens.text.tolist() for tokens in calls] == [calls[0].text.tolist()] * 3


def test_the_fast_preset_retrains_through_its_teacher(texts, tiny_encoder, tmp_path):
    overrides = ONE_FIT | {f"{LEARNER}.steps": 3, f"{LEARNER}.teacher.steps": 3}
    overrides[f"{LEARNER}.teacher.votes"] = 1
    options = {"lang": "en", "encoder": tiny_encoder, "overrides": overrides}
    train(texts, TERMS, preset="fast", output_directory=tmp_path, **options)
    review, span = open_review(tmp_path), find_span(PRIVATE_TEXT, CANARY, "PLACE")
    review.add_answer(review.search_corpus(CANARY)[0], [span])
    assert span in get_entities(review.retrain(), PRIVATE_TEXT)
    assert str(tiny_encoder) not in (tmp_path / "model/config.cfg").read_text("utf-8")


def test_changed_inputs_and_a_preset_that_cannot_retrain_are_reported(texts, tmp_path, caplog):
    srsly.write_jsonl(texts_path := tmp_path / "texts.jsonl", ({"text": text} for text in texts))
    (terms_path := tmp_path / "terms.json").write_text(json.dumps(TERMS))
    options = {"lang": "en", "preset": "crf", "output_directory": tmp_path / "out"}
    train(texts_path, [terms_path], overrides=ONE_FIT, **options)
    texts_path.write_text("{}")
    terms_path.unlink()
    review = open_review(tmp_path / "out")
    expected = "texts.jsonl has changed", "terms.json is missing", "cannot learn from answers"
    assert all(map(str.__contains__, review.warnings, expected, strict=True))
    review.add_answer(review.get_questions(1)[0], [])
    with pytest.raises(InputError, match="accurate or fast"):
        review.retrain()
    train(texts, TERMS, overrides=ONE_FIT, **options)
    assert "cannot use the 1 answers" in caplog.text


def test_a_directory_without_a_snapshot_is_explained(tmp_path):
    with pytest.raises(InputError, match="is not an output directory"):
        open_review(tmp_path)
    (tmp_path / "model").mkdir()
    with pytest.raises(InputError, match=r"release 0\.1\.0.*Run `pu-ner train"):
        open_review(tmp_path)
    Path(tmp_path, "training_sample.json").write_text("{")
    with pytest.raises(InputError, match=r"Cannot read.*Run `pu-ner train"):
        open_review(tmp_path)
