"""The fast preset: a student of the accurate one."""

import pickle
import shutil
from collections import Counter

import numpy as np
import pytest
import spacy
import torch
from spacy.training import Example

from spacy_pu_ner import InputError, train
from spacy_pu_ner.corpus.mention_replacement import replace_mentions
from spacy_pu_ner.models import student
from spacy_pu_ner.models.student_layers import compute_windows
from spacy_pu_ner.models.tagger import TaggerInput
from spacy_pu_ner.text.spans import SpanTable
from spacy_pu_ner.text.tokens import TokenTable
from spacy_pu_ner.training import distillation, pseudo_label_trainer

LEARNER = "components.pu_self_trainer.learner"
QUICK = {
    f"{LEARNER}.steps": 150,
    f"{LEARNER}.teacher.steps": 200,
    f"{LEARNER}.teacher.votes": 1,
    "components.pu_ner.model.width": 32,
    "components.pu_self_trainer.max_rounds": 1,
}
RNG = np.random.default_rng(0)
CANARY = "zqxcanary"
TEXTS = [
    "Margaret Ellwood of the Red Cross flew from Oslo to Athens with Quilda Vex.",
    "",
    " \n\t ",
    "Oslo",
    "  Later,\n\nHalvorsen  Marine left Norway.",
]


def get_approximate_mentions(docs):
    """Each document's mentions with their scores."""
    return [
        [
            (span.text, span.label_, pytest.approx(score, abs=1e-4))
            for span, score in zip(doc.ents, doc.spans["pu_ner"].attrs["scores"], strict=True)
        ]
        for doc in docs
    ]


def get_mentions(docs):
    return [
        [(text, label, score.expected) for text, label, score in doc]
        for doc in get_approximate_mentions(docs)
    ]


@pytest.fixture(scope="module")
def run(assets, sample_texts, tiny_encoder, tmp_path_factory):
    """A pipeline whose encoder has since been deleted, and the arguments of each distillation."""
    encoder = shutil.copytree(tiny_encoder, tmp_path_factory.mktemp("private-place") / "encoder")
    texts = [*sample_texts, f"In Oslo the {CANARY} sang, and the {CANARY} flew."]
    calls, train_student = [], distillation.train_student
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            distillation, "train_student", lambda *args: (calls.append(args), train_student(*args))
        )
        nlp = train(
            texts, assets / "terms", preset="fast", encoder=encoder, never=["Rome"], overrides=QUICK
        )
    shutil.rmtree(encoder)
    return nlp, calls


@pytest.fixture(scope="module")
def saved(run, tmp_path_factory):
    run[0].to_disk(directory := tmp_path_factory.mktemp("saved"))
    return directory


@pytest.fixture(scope="module")
def expected(run):
    results = get_mentions(run[0].pipe(TEXTS))
    assert ("Oslo", "PLACE") in [mention[:2] for mention in results[0]]
    return results


def test_the_student_is_trained_once_and_agrees_with_its_teacher(run, sample_texts):
    nlp, [(_, _, teacher_spans, *_)] = run
    assert nlp.get_pipe("pu_self_trainer").history[0].score is not None
    _, spans = nlp.get_pipe("pu_ner").predict(spacy.blank("en").pipe(sample_texts))
    actual, expected = set(spans.to_rows()), set(teacher_spans.to_rows())
    assert len(actual & expected) > 0.8 * max(len(actual), len(expected))


def test_the_teacher_trains_on_a_sample_and_tags_all_the_text_for_the_student(
    assets, sample_texts, tiny_encoder, monkeypatch
):
    monkeypatch.setattr(pseudo_label_trainer, "_MAX_ENCODED_TOKENS", 2_000)
    calls, options = [], {"lang": "en", "encoder": tiny_encoder}
    monkeypatch.setattr(distillation, "train_student", lambda *args: calls.append(args))
    shared = {"components.pu_self_trainer.max_rounds": 1}
    overrides = {f"{LEARNER}.teacher_tokens": 3_000, f"{LEARNER}.teacher.steps": 40}
    train(sample_texts, assets / "terms", preset="fast", overrides=shared | overrides, **options)
    overrides = {"corpora.train.max_tokens": 3_000, f"{LEARNER}.steps": 40}
    accurate = train(sample_texts, assets / "terms", overrides=shared | overrides, **options)

    [(_, inputs, mentions, *_)] = calls
    tokens, spans = accurate.get_pipe("pu_ner").predict(map(accurate.make_doc, sample_texts))
    assert len(tokens) > 6_000
    assert Counter(inputs.tokens.text) == Counter(tokens.text)
    actual, expected = Counter(inputs.tokens.get_texts(mentions)), Counter(tokens.get_texts(spans))
    # Training rounds the vectors to bfloat16, which changes a few low-confidence mentions.
    assert (actual & expected).total() > 0.97 * (actual | expected).total()


def test_never_terms_hold(run):
    assert "Rome" not in [span.text for span in run[0]("They sailed from Oslo to Rome.").ents]


def test_nothing_saved_holds_the_training_text_or_the_encoders_directory(run, saved):
    files = [path.read_bytes() for path in saved.rglob("*") if path.is_file()]
    for data in *files, pickle.dumps(run[0].get_pipe("pu_ner").model.shims[0]._model):
        assert CANARY.encode() not in data
        assert b"private-place" not in data


def test_texts_do_not_depend_on_their_batch(saved, expected):
    assert get_approximate_mentions(map(spacy.load(saved), TEXTS)) == expected


def test_pickle(run, expected):
    assert get_approximate_mentions(pickle.loads(pickle.dumps(run[0])).pipe(TEXTS)) == expected


def test_sourced_alone_and_saved_again(saved, expected, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("pu_ner", source=spacy.load(saved))
    nlp.to_disk(tmp_path)
    assert get_approximate_mentions(spacy.load(tmp_path).pipe(TEXTS)) == expected


def test_tagging_builds_no_transformer(saved, monkeypatch):
    monkeypatch.setattr(distillation, "build_transformer_encoder_v1", None)
    monkeypatch.setattr(student.WordVectors, "from_transformer", None)
    nlp = spacy.load(saved)
    assert nlp(TEXTS[0]).ents
    assert [layer.name for layer in nlp.get_pipe("pu_ner").model.walk()] == [student.NAME]


def test_the_cache_of_words_is_bounded_and_changes_nothing(saved, expected, monkeypatch):
    monkeypatch.setattr(student, "_MAX_CACHED_TOKENS", 20)
    nlp = spacy.load(saved)
    for number in range(50):
        with nlp.memory_zone():
            nlp(f"new{number} word{number}")
        assert len(student.get_student(nlp.get_pipe("pu_ner").model)._cache[1]) < 22
    assert get_approximate_mentions(nlp.pipe(TEXTS)) == expected


def test_further_updates_show_at_once(saved, expected):
    nlp = spacy.load(saved)
    assert get_approximate_mentions(nlp.pipe(TEXTS)) == expected
    optimizer = nlp.resume_training()
    for _ in range(5):
        nlp.update([Example(nlp.make_doc(TEXTS[0]), nlp.make_doc(TEXTS[0]))], sgd=optimizer)
    updated = get_mentions(nlp.pipe(TEXTS))
    assert updated != expected
    assert (
        get_approximate_mentions(spacy.load(saved).from_bytes(nlp.to_bytes()).pipe(TEXTS))
        == updated
    )


def test_a_long_document_is_tagged_to_its_end(run):
    doc = run[0]("They sailed to Oslo. " * 3_000)
    assert [span.text for span in doc.ents].count("Oslo") == 3_000


@pytest.mark.parametrize("odd", ["x" * 5_000, "\u200b \x00", "[SEP] [PAD]", "😀 東京"])
def test_odd_words_do_not_hide_what_follows(run, odd):
    assert "Oslo" in [span.text for span in run[0](f"{odd} and then they sailed to Oslo.").ents]


def test_windows_stay_inside_their_passage():
    tokens = TokenTable.from_docs(map(spacy.blank("en"), ["a b c", "d"]))
    assert compute_windows(tokens.is_passage_start, (1, 2)).tolist() == [
        [0, 0, 1, 0, 1, 2, 1, 2, 2, 3, 3, 3],
        [0, 0, 2, 1, 1, 1, 0, 2, 2, 3, 3, 3],
    ]


def test_each_mention_is_replaced_by_one_of_the_same_label():
    tokens = TokenTable.from_docs([spacy.blank("en")("Ada Lee left (Oslo) for\nCape Town, Bo IBM")])
    mentions = SpanTable.from_rows([(0, 2, 0), (4, 5, 1), (7, 9, 1), (10, 11, 0), (11, 12, 2)])
    old, new = distillation.sample_replacements(mentions, mentions[np.array([2, 3])], 1, RNG)
    result, spans, source = replace_mentions(tokens, old, tokens, new)
    assert result.reconstruct_text()[0] == "Bo left (Cape Town) for\nCape Town, Bo IBM"
    assert source.tolist() == [10, 2, 3, 7, 8, 5, 6, 7, 8, 9, 10, 11]
    assert spans.to_rows() == [(0, 1, 0), (3, 5, 1), (7, 9, 1), (10, 11, 0)]


@pytest.mark.parametrize(("rows", "expected"), [([], [0.1, 0.3]), ([(1, 2, 0)], [0.1, 0.9])])
def test_the_teachers_probabilities_are_learned_with_few_mentions_or_none(saved, rows, expected):
    network = student.get_student(spacy.load(saved).get_pipe("pu_ner").model)
    tokens = TokenTable.from_docs([spacy.blank("en")("to Oslo")])
    inputs = TaggerInput(tokens, np.zeros((2, 4), dtype=np.float32))
    logits = torch.tensor(expected).logit()[:, None].expand(2, 5)
    distillation.train_student(network, inputs, SpanTable.from_rows(rows), logits, 30, RNG)
    assert network(inputs)[:, 0].sigmoid().tolist() == pytest.approx(expected, abs=0.1)


def test_the_learner_refuses_another_model():
    config = spacy.blank("en").add_pipe("pu_ner").get_training_config()
    with pytest.raises(InputError, match="StudentTagger"):
        distillation.DistillationTrainerFactory(None, 1).build_trainer(config, None)
