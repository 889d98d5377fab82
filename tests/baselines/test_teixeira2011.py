import pickle
from importlib.resources import files
from itertools import product

import numpy as np
import pycrfsuite
import pytest
import spacy
import srsly
from spacy.cli.train import train as spacy_train
from spacy.tokens import Span
from spacy.training import Example

from spacy_pu_ner import InputError, train
from spacy_pu_ner.baselines.teixeira2011.annotation import Annotator
from spacy_pu_ner.baselines.teixeira2011.crf import (
    OFFSETS,
    LinearChainCrf,
    build_windows,
    tags_to_spans,
)
from spacy_pu_ner.baselines.teixeira2011.features import ABSENT, LexicalAttributes, extract_features
from spacy_pu_ner.corpus.training_corpus import TrainingCorpus
from spacy_pu_ner.gazetteer.matcher import TermMatcher
from spacy_pu_ner.text.spans import SpanTable
from spacy_pu_ner.text.tokens import TokenTable

PEOPLE = ["Ana Lima", "Boris Petrov", "Chloe Dubois", "Dev Patel", "Eva Novak", "Femi Okafor"]
PLACES = ["Oslo", "Quito", "Hanoi", "Dakar", "Porto"]
TERMS = {"PER": PEOPLE, "LOC": PLACES}
CANARY = "zqxcanary"
TEXTS = [
    *(f"Then {who} said that she lives in {where} now." for who in PEOPLE for where in PLACES),
    *(f"We asked {who} about it. The Town Council met in the town." for who in PEOPLE * 3),
    *["Then Greta Holm said that it rains."] * 4,
    *["Then Hugo Marsh said that it rains."] * 3,
    f"The {CANARY} is not a name.",
]
TEXT = "Then Ivo Kovac said that she lives in Tunis now."
EXPECTED = [("Ivo Kovac", "PER"), ("Tunis", "LOC")]
NOTHING = SpanTable.from_rows([])


@pytest.fixture(scope="module")
def nlp():
    return train(TEXTS, TERMS, preset="crf")


@pytest.fixture(scope="module")
def saved(nlp, tmp_path_factory):
    nlp.to_disk(directory := tmp_path_factory.mktemp("crf"))
    return directory


def get_entities(doc):
    return [(span.text, span.label_) for span in doc.ents]


def get_scores(doc):
    return doc.spans["pu_crf"].attrs["scores"]


def make_corpus(texts, terms):
    return TrainingCorpus(list(spacy.blank("en").pipe(texts)), TermMatcher(terms))


def test_marginals_equal_brute_force():
    random = np.random.default_rng(0)
    weights = random.normal(size=(4, 5, 3)) * np.array([0, 1, 1, 1])[:, None, None]
    known = np.array([ABSENT, 5, 7, 2**63 + 1], dtype=np.uint64)
    chain = LinearChainCrf(known, weights, random.normal(size=3), random.normal(size=(3, 3)))
    features = random.choice(np.array([*known, 6, 2**63], dtype=np.uint64), size=(9, 2))
    rows = dict(zip(known.tolist(), weights, strict=True))
    expected = np.zeros((9, 3))
    for sentence in (range(5), range(5, 6), range(6, 9)):
        for tags in product(range(3), repeat=len(sentence)):
            total = chain.transitions[tags[:-1], tags[1:]].sum() + chain.bias[list(tags)].sum()
            for (word, tag), offset in product(zip(sentence, tags, strict=True), OFFSETS):
                near = features[word + offset].tolist() if word + offset in sentence else []
                total += sum(rows[feature][offset + 2, tag] for feature in near if feature in rows)
            expected[sentence, tags] += np.exp(total)
    marginals = chain.compute_marginals(features, np.isin(range(9), [0, 5, 6]))
    assert marginals == pytest.approx(expected / expected.sum(1, keepdims=True))


def test_trained_chain_agrees_with_crfsuite_and_never_gives_an_unseen_tag(tmp_path):
    random = np.random.default_rng(0)
    features, tags = random.integers(6, size=(60, 2)).astype(np.uint64), random.integers(3, size=60)
    opens = np.arange(60) % 6 == 0
    chain = LinearChainCrf.train(features, tags, opens, tag_count=4, iterations=50, l2=0.5)
    sentences = [list(build_windows(rows)) for rows in np.split(features, 10)]
    settings = {"max_iterations": 50, "c2": 0.5, "feature.possible_transitions": True}
    trainer, tagger = pycrfsuite.Trainer("lbfgs", settings, verbose=False), pycrfsuite.Tagger()
    for items, sentence_tags in zip(sentences, np.split(tags, 10), strict=True):
        trainer.append(items, list(map(str, sentence_tags)))
    trainer.train(str(tmp_path / "model"))
    tagger.open(str(tmp_path / "model"))
    expected = []
    for items in sentences:
        tagger.set(items)
        expected += [[*(tagger.marginal(tag, word) for tag in "012"), 0] for word in range(6)]
    assert chain.compute_marginals(features, opens) == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("threshold", "rows", "confidence"),
    [
        (0.3, [(0, 2, 0), (2, 4, 1)], [0.8, 0.5]),
        (0.5, [(0, 2, 0), (2, 3, 1)], [0.8, 0.6]),
        (0.75, [(0, 2, 0)], [0.8]),
    ],
)
def test_threshold_trades_recall_for_precision(threshold, rows, confidence):
    marginals = np.array(
        [[0.1, 0.9, 0, 0, 0], [0.3, 0, 0.6, 0.1, 0], [0.4, 0, 0.1, 0.5, 0], [0.6, 0, 0, 0, 0.4]]
    )
    mentions = tags_to_spans(marginals, np.zeros(4, dtype=bool), threshold)
    assert mentions.to_rows() == rows
    assert mentions.score == pytest.approx(confidence)


def test_features():
    tokens = TokenTable.from_docs([spacy.blank("en")("NATO told John F. it. Go")])
    in_list = np.array([[text == "John"] for text in tokens.text])
    attributes = LexicalAttributes("NVNNN.V", ["", "tell", "", "", "", "", "go"])
    lemma, word, length, capital, acronym, kind, end, listed = extract_features(
        tokens, attributes, in_list
    ).T
    assert tokens.text[lemma != ABSENT].tolist() == ["told", "Go"]
    assert len(set(word)) == 7
    assert length[0] == length[1] != length[3]
    assert kind[1] == kind[6] != kind[0]
    present = [tokens.text[flags != ABSENT].tolist() for flags in (capital, acronym, end, listed)]
    assert present == [["NATO", "John", "F.", "Go"], ["NATO"], [".", "Go"], ["John"]]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["We met Barack Obama. Then Obama left."], ["Barack Obama PER", "Obama PER"]),
        (["We met Barack Obama.", "Then Obama left."], ["Barack Obama PER"]),
        (["We met Michelle Obama and Michelle."], ["Michelle Obama PER", "Michelle PER"]),
        (["We met Barack Obama Junior."], ["Barack Obama Junior PER"]),
        (["We met Barack van Gogh."], ["Barack van Gogh PER"]),
        (["The bill of President Barack Obama, a president"], ["Barack Obama PER"]),
        (["We saw the Obama Library, a library."], []),
        (["We saw Obama Town."], []),
        (["We saw Cape Town Barack Obama."], ["Cape Town LOC", "Barack Obama PER"]),
        (["We saw Georgia."], []),
        (["We saw Gogh Springs."], []),
        (["We met Ana Obama of Obama.", *["We flew to Obama."] * 9], ["Ana Obama PER"]),
        (["We met Kenya Barack Obama.", *["We flew to Kenya."] * 10], ["Barack Obama PER"]),
    ],
)
def test_exact_and_soft_matches(texts, expected):
    terms = {"PER": ["Barack Obama", "Theo van Gogh", "Georgia"], "LOC": ["Cape Town", "Georgia"]}
    corpus = make_corpus(texts, terms)
    names = Annotator(corpus, np.random.default_rng(0)).annotate_names(
        terms, corpus.find_matches(terms)
    )
    found = zip(corpus.tokens.get_texts(names), names.label, strict=True)
    assert [f"{text} {corpus.labels[label]}" for text, label in found] == expected


def test_only_completely_annotated_sentences_are_selected():
    texts = [
        'The "Big day" of Ana Lima, a big one',
        "Ana Lima saw Tunis",
        "Ana Lima saw NATO",
        "ok",
        *["Ana Lima saw Lagos"] * 4,
        "Ana Lima saw Dana Day",
    ]
    corpus = make_corpus(texts, TERMS)
    annotator = Annotator(corpus, np.random.default_rng(0))
    names = annotator.annotate_names(TERMS, corpus.find_matches(TERMS))

    def get_selected_docs(others):
        return set(corpus.tokens.doc[annotator.choose_sentences(names, others, 1_000)])

    assert get_selected_docs(NOTHING) == {0, 3}
    assert get_selected_docs(annotator.guess_negatives()) == {0, 2, 3}
    assert get_selected_docs(annotator.find_negatives(names)) == {0, 2, 3, 4, 5, 6, 7}


def test_the_budget_goes_to_rare_names():
    corpus = make_corpus(["We saw Ana Lima"] * 200 + [f"We saw {who}" for who in PEOPLE[1:]], TERMS)
    annotator = Annotator(corpus, np.random.default_rng(0))
    chosen = annotator.choose_sentences(
        annotator.annotate_names(TERMS, corpus.find_matches(TERMS)), NOTHING, 48
    )
    assert chosen.sum() == 48
    assert chosen[-20:].all()


def test_finds_unlisted_names_of_each_label(nlp):
    doc = nlp(TEXT)
    assert get_entities(doc) == EXPECTED
    assert list(doc.spans["pu_crf"]) == list(doc.ents)
    assert all(type(score) is float and 0.5 <= score <= 1 for score in get_scores(doc))
    assert get_entities(nlp("The Town Council met.")) == []


def test_learns_names_that_occur_four_times_until_there_are_no_more(nlp):
    trainer = nlp.get_pipe("pu_self_trainer")
    assert [new[:3] for new in trainer.learned_terms] == [("Greta Holm", "PER", 4)]
    assert [past.learned_term_count for past in trainer.history] == [0, 1]


def test_learns_a_label_that_has_no_capitals():
    drugs = ["aspirin", "heparin", "insulin", "codeine", "warfarin", "morphine"]
    texts = [f"she took {drug} for pain. she went home for tea." for drug in drugs * 5]
    nlp = train(texts, {"DRUG": drugs}, preset="crf")
    assert get_entities(nlp("she took digoxin for pain.")) == [("digoxin", "DRUG")]


def test_seed_decides_the_weights():
    overrides = {"components.pu_self_trainer.learner.max_words": 200}
    first, again, other = (
        train(TEXTS, TERMS, preset="crf", seed=seed, overrides=overrides).get_pipe("pu_crf")
        for seed in (1, 1, 2)
    )
    assert first.to_bytes() == again.to_bytes() != other.to_bytes()


def test_spacy_train_gives_the_same_tagger(nlp, tmp_path):
    srsly.write_jsonl(tmp_path / "texts.jsonl", ({"text": text} for text in TEXTS))
    srsly.write_json(tmp_path / "terms.json", TERMS)
    paths = {"paths.texts": f"{tmp_path}/texts.jsonl", "paths.terms": f"{tmp_path}/terms.json"}
    spacy_train(str(files("spacy_pu_ner.configs") / "crf.cfg"), tmp_path, overrides=paths)
    assert get_scores(spacy.load(tmp_path / "model-last")(TEXT)) == get_scores(nlp(TEXT))


def test_survives_saving_sourcing_and_pickling(nlp, saved):
    sourced, restored = spacy.blank("en"), spacy.blank("en")
    sourced.add_pipe("pu_crf", source=spacy.load(saved))
    restored.add_pipe("pu_crf").from_bytes(nlp.get_pipe("pu_crf").to_bytes())
    for copy in (sourced, restored, pickle.loads(pickle.dumps(nlp))):
        for _ in range(2):
            with copy.memory_zone():
                doc = copy(TEXT)
                assert (get_entities(doc), get_scores(doc)) == (EXPECTED, get_scores(nlp(TEXT)))


@pytest.mark.parametrize("options", [{}, {"batch_size": 1}, {"batch_size": 2, "n_process": 2}])
def test_batches_and_empty_documents(nlp, options):
    docs = list(nlp.pipe(["", TEXT, " \n", "", f"{TEXT}\n" * 300], **options))
    assert list(map(get_entities, docs)) == [[], EXPECTED, [], [], EXPECTED * 300]
    assert list(get_scores(docs[1])) == pytest.approx(get_scores(nlp(TEXT)))


def test_saves_no_training_text(saved):
    content = b"".join(path.read_bytes() for path in saved.rglob("*") if path.is_file())
    assert TERMS["PER"][0].encode() in content
    assert b"Greta Holm" not in content  # a learned term
    assert CANARY.encode() not in content
    assert b"Marsh" not in content


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [("Kovac", "OLD"), EXPECTED[1]]),
        ({"overwrite": True}, EXPECTED),
        ({"threshold": 1.0}, [("Kovac", "OLD")]),
    ],
)
def test_settings_can_be_overridden_on_loading(saved, settings, expected):
    nlp = spacy.load(saved, config={"components": {"pu_crf": settings}})
    doc = nlp.make_doc(TEXT)
    doc.ents = [Span(doc, 2, 3, "OLD")]
    assert get_entities(nlp(doc)) == expected


def test_word_lists_carry_over_to_unseen_words(tmp_path):
    jobs, things = ["judge", "nurse", "pilot", "baker"], ["hotel", "river", "motor", "table"]
    srsly.write_json(tmp_path / "lists.json", {"job": [*jobs, "mayor"]})
    names = [f"{initial}{ending}" for initial in "BCDFGHJK" for ending in ("ax", "ox", "ux")]
    texts = [f"we saw {job} {name} there" for job in jobs for name in names]
    texts += [f"we saw {thing} {name.upper()}X there" for thing in things for name in names]
    overrides = {"paths.word_lists": str(tmp_path / "lists.json")}
    train(texts, {"PER": names}, preset="crf", overrides=overrides).to_disk(tmp_path / "model")
    (tmp_path / "lists.json").unlink()
    nlp = spacy.load(tmp_path / "model", config={"components.pu_crf.threshold": 0.01})
    assert get_scores(nlp("we saw mayor Zed there")) > get_scores(nlp("we saw manor Zed there"))


def test_word_classes_come_from_an_earlier_tagger(tmp_path):
    nlp = spacy.blank("en")
    ruler = nlp.add_pipe("attribute_ruler")
    tagger = nlp.add_pipe("tagger")
    tagger.add_label("X")
    tagger.initialize(lambda: [Example.from_dict(nlp.make_doc("a"), {"tags": ["X"]})])
    ruler.add([[{"LOWER": {"IN": ["said", "wrote"]}}]], {"POS": "VERB"})
    nlp.add_pipe("pu_gazetteer").add_terms(TERMS)
    nlp.add_pipe("pu_crf", config={"threshold": 0.1})
    learner = {"@misc": "spacy_pu_ner.CrfLearner.v1"}
    config = {"tagger": "pu_crf", "learner": learner, "hidden_share": 0, "max_rounds": 1}
    nlp.add_pipe("pu_self_trainer", config=config)
    examples = [Example(doc, doc.copy()) for doc in spacy.blank("en").pipe(TEXTS)]
    with nlp.select_pipes(disable=["attribute_ruler", "tagger"]):
        nlp.initialize(lambda: examples)
    assert CANARY not in list(nlp.vocab.strings)
    nlp.to_disk(tmp_path)
    nlp = spacy.load(tmp_path)
    assert get_scores(nlp("Then Ivo Kovac wrote that")) > get_scores(
        nlp("Then Ivo Kovac wrute that")
    )
    with nlp.select_pipes(enable="pu_crf"), pytest.raises(InputError, match="Put that tagger"):
        nlp(TEXT)


def test_errors_name_the_fix():
    nlp = spacy.blank("en")
    with pytest.raises(InputError, match="from 0 to 1"):
        nlp.add_pipe("pu_crf", config={"threshold": 2})
    tagger = nlp.add_pipe("pu_crf")
    with pytest.raises(InputError, match="--preset crf"):
        tagger.from_bytes(tagger.to_bytes())(nlp.make_doc(TEXT))
    with pytest.raises(InputError, match="no priors"):
        train(TEXTS, TERMS, preset="crf", priors={"PER": 0.1})
    with pytest.raises(InputError, match="Add terms or text"):
        train(["We saw Ana Lima in Tunis."], {"PER": PEOPLE}, preset="crf")
