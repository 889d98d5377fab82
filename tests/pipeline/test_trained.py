"""A trained pipeline, wherever spaCy may take it."""

import pickle

import pytest
import spacy
import torch
from spacy.tokens import DocBin

TEXTS = [
    "Margaret Ellwood of the Red Cross flew from Oslo to Athens with Quilda Vex.",
    "",
    " \n\t ",
    "nothing is listed in this one",
    "  Later,\n\nHalvorsen  Marine left Norway.",
]


def get_mentions(docs):
    """Each document's mentions, and their scores."""
    results = []
    for doc in docs:
        group = doc.spans["pu_ner"]
        assert list(group) == list(doc.ents)
        results.append(([(span.text, span.label_) for span in group], list(group.attrs["scores"])))
    return results


def assert_same(docs, expected):
    for (mentions, scores), (expected_mentions, expected_scores) in zip(
        get_mentions(docs), expected, strict=True
    ):
        assert mentions == expected_mentions
        # Batches are padded, so a score varies a little with its batch.
        assert scores == pytest.approx(expected_scores, abs=0.02)


@pytest.fixture(scope="module")
def expected(trained):
    results = get_mentions(trained.pipe(TEXTS))
    assert ("Oslo", "PLACE") in results[0][0]
    assert [mentions for mentions, _ in results[1:4]] == [[], [], []]
    return results


@pytest.fixture(scope="module")
def saved(trained, tmp_path_factory):
    trained.to_disk(directory := tmp_path_factory.mktemp("saved"))
    return directory


def test_every_mention_has_a_confidence(trained, sample_texts):
    threshold = trained.get_pipe("pu_ner").threshold
    for doc in trained.pipe(sample_texts[:5]):
        scores = doc.spans["pu_ner"].attrs["scores"]
        assert len(scores) == len(doc.ents) > 0
        assert all(type(score) is float and threshold <= score <= 1 for score in scores)


def test_one_by_one(trained, expected):
    assert_same(map(trained, TEXTS), expected)


def test_disk(saved, expected):
    assert_same(spacy.load(saved).pipe(TEXTS), expected)


def test_bytes(trained, expected):
    fresh = spacy.util.load_model_from_config(trained.config)
    assert_same(fresh.from_bytes(trained.to_bytes()).pipe(TEXTS), expected)


def test_pickle(trained, expected):
    copy = pickle.loads(pickle.dumps(trained))
    assert_same(copy.pipe(TEXTS), expected)


def test_sourced_alone_and_saved_again(saved, expected, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("pu_ner", source=spacy.load(saved))
    assert_same(nlp.pipe(TEXTS), expected)
    nlp.to_disk(tmp_path)
    assert_same(spacy.load(tmp_path).pipe(TEXTS), expected)


def test_two_processes_after_the_parent_has_used_threads(trained, expected):
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        torch.ones(512, 512) @ torch.ones(512, 512)
        assert_same(trained.pipe(TEXTS, n_process=2, batch_size=2), expected)
    finally:
        torch.set_num_threads(thread_count)


def test_scores_survive_a_docbin(trained, expected):
    stored = DocBin(docs=trained.pipe(TEXTS)).to_bytes()
    assert_same(DocBin().from_bytes(stored).get_docs(trained.vocab), expected)


def test_memory_zone(saved, expected):
    nlp = spacy.load(saved)
    for _ in range(2):
        with nlp.memory_zone():
            assert_same(nlp.pipe(TEXTS), expected)
            nlp("They met Ephemera.")
    assert "Ephemera" not in nlp.vocab.strings
    assert_same(nlp.pipe(TEXTS), expected)


def test_the_threshold_can_be_overridden_on_loading(saved, sample_texts):
    counts = []
    for threshold in 0.01, 0.5, 0.999:
        nlp = spacy.load(saved, config={"components.pu_ner.threshold": threshold})
        docs = nlp.pipe(sample_texts[:30])
        scores = [score for doc in docs for score in doc.spans["pu_ner"].attrs["scores"]]
        assert min(scores, default=1) >= threshold
        counts.append(len(scores))
    assert counts[0] >= counts[1] > counts[2]


@pytest.mark.parametrize(("overwrite", "label"), [(False, "CAPITAL"), (True, "PLACE")])
def test_overwrite(saved, overwrite, label):
    nlp = spacy.load(saved, config={"components.pu_ner.overwrite": overwrite})
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "CAPITAL", "pattern": "Oslo"}])
    labels = {span.text: span.label_ for span in nlp(TEXTS[0]).ents}
    assert (labels["Oslo"], labels["Athens"]) == (label, "PLACE")


@pytest.mark.parametrize("sentence", ["They sailed to Oslo. ", "and on to Oslo "])
def test_a_long_document_is_tagged_to_its_end(trained, sentence):
    assert [span.text for span in trained(sentence * 3_000).ents].count("Oslo") == 3_000


@pytest.mark.parametrize("odd", ["x" * 5_000, "1-" * 500, "\u200b \x00", "[SEP] [PAD]", "😀 東京"])
def test_odd_words_do_not_hide_what_follows(trained, odd):
    assert "Oslo" in [span.text for span in trained(f"{odd} and then they sailed to Oslo.").ents]
