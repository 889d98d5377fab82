"""The `tagger` option of the crf preset, with a tiny tagger."""

import logging
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spacy
import srsly
from spacy.cli.train import train as spacy_train
from spacy.training import Example
from spacy.util import fix_random_seed
from spacy.vectors import Vectors
from typer.testing import CliRunner

from spacy_pu_ner import InputError, train
from spacy_pu_ner.api import load_preset
from spacy_pu_ner.baselines.teixeira2011.lexicon import Lexicon
from spacy_pu_ner.cli.app import app
from spacy_pu_ner.text.tokens import TokenTable

PEOPLE = [f"{initial}{ending}" for initial in "BCDFGH" for ending in ("ana", "oris")]
THINGS = [f"{initial}{ending}" for initial in "JKLMNP" for ending in ("ana", "oris")]
CANARY = "zqxcanary"
# Names and non-names have the same contexts and shapes, so only their vectors tell them apart.
TEXTS = [
    *(f"we {verb} {word} there" for verb in ("saw", "met", "left") for word in PEOPLE + THINGS),
    *(f"we saw a {word.lower()} there" for word in THINGS),
    f"the {CANARY} left",
]
TERMS = {"PER": PEOPLE}
TEXT = "we saw Rana there. we saw Sana there"
RECOGNIZER_LABEL = "ZQXLABEL"


def build_tagger():
    fix_random_seed(0)
    nlp = spacy.blank("en")
    encoder = {"@architectures": "spacy.HashEmbedCNN.v2", "width": 8, "depth": 1, "embed_size": 50}
    encoder |= {"window_size": 1, "maxout_pieces": 2, "subword_features": False}
    nlp.add_pipe("tok2vec", config={"model": encoder | {"pretrained_vectors": None}})
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 8, "upstream": "*"}
    for factory in ("tagger", "ner"):
        nlp.add_pipe(factory, config={"model": {"tok2vec": listener}})
    gold = {"tags": ["X"], "entities": [f"U-{RECOGNIZER_LABEL}"]}
    nlp.initialize(lambda: [Example.from_dict(nlp.make_doc("a"), gold)])
    attributes = {"POS": "VERB", "LEMMA": "see", "MORPH": "Tense=Past"}
    nlp.add_pipe("attribute_ruler").add([[{"LOWER": "saw"}]], attributes)
    nlp.add_pipe("entity_ruler").add_patterns([{"label": RECOGNIZER_LABEL, "pattern": "Sana"}])
    return nlp


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    nlp = build_tagger()
    for words, vector in (([*PEOPLE, "Rana"], [1, 0]), ([*THINGS, "Sana"], [0, 1])):
        for word in words:
            nlp.vocab.set_vector(word, np.array(vector, dtype=np.float32))
    nlp.to_disk(directory := tmp_path_factory.mktemp("private") / "tiny")
    return directory


@pytest.fixture(scope="module")
def nlp(tagger):
    return train(TEXTS, TERMS, lang="en", preset="crf", tagger=tagger)


def get_mentions(doc):
    return list(zip(map(str, doc.ents), doc.spans["pu_crf"].attrs["scores"], strict=True))


def analyze_texts(directory, *texts):
    tokens = TokenTable.from_docs(spacy.blank("en").pipe(texts))
    return Lexicon.from_pipeline(str(directory), "en").analyze_tokens(tokens)


def test_attributes_align_with_the_tokens(tagger):
    attributes = analyze_texts(tagger, " Bana \n saw", "", "RANA Sana")
    assert attributes.word_classes == ["X", "VERB", "X", "X"]
    assert attributes.lemmas == ["", "see", "", ""]
    assert attributes.morphologies == ["", "Tense=Past", "", ""]
    assert len(attributes.clusters) == 2
    for person, unknown, upper_case_person, thing in attributes.clusters:
        assert person == upper_case_person
        assert len({person, unknown, thing}) == 3


@pytest.mark.parametrize("has_vectors", [False, True])
def test_a_tagger_with_no_vectors_or_with_floret_vectors(has_vectors, tmp_path):
    nlp = build_tagger()
    if has_vectors:
        data = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
        nlp.vocab.vectors = Vectors(data=data, mode="floret", minn=2, maxn=3, hash_count=1)
    nlp.to_disk(tmp_path)
    attributes = analyze_texts(tmp_path, f"saw {CANARY}")
    assert attributes.word_classes == ["VERB", "X"]
    assert ["-1" in ids for ids in attributes.clusters] == [False, False] * has_vectors


def test_vectors_separate_unseen_words(nlp):
    assert [(span.text, span.label_) for span in nlp(TEXT).ents] == [("Rana", "PER")]


def test_the_command_saves_a_self_contained_pipeline(nlp, tagger, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    srsly.write_jsonl("texts.jsonl", ({"text": text} for text in TEXTS))
    srsly.write_json("terms.json", TERMS)
    copy = str(shutil.copytree(tagger, tmp_path / "private" / "tiny"))
    arguments = ["train", "texts.jsonl", "terms.json", "-o", "out", "--preset", "crf"]
    result = CliRunner().invoke(app, [*arguments, "--lang", "en", "--tagger", copy])
    assert result.exit_code == 0, result.output
    paths = {"paths.texts": "texts.jsonl", "paths.terms": "terms.json", "paths.tagger": copy}
    load_preset("crf", paths).to_disk("crf.cfg")
    spacy_train("crf.cfg", "out")
    shutil.rmtree(copy)
    for directory in ("out/model", "out/model-last"):
        assert get_mentions(spacy.load(directory)(TEXT)) == get_mentions(nlp(TEXT))
    saved = (path for path in (tmp_path / "out/model").rglob("*") if path.is_file())
    content = b"".join(path.read_bytes() for path in saved)
    assert CANARY.encode() not in content
    assert str(tmp_path).encode() not in content


def test_no_entity_recognizer_is_kept(nlp):
    assert nlp.component_names == ["pu_gazetteer", "pu_crf", "pu_self_trainer"]
    config = spacy.util.load_config_from_str(nlp.get_pipe("pu_crf").lexicon.state["config"])
    assert set(config["components"]) == {"tok2vec", "tagger", "attribute_ruler"}


def test_sourcing_pickling_batches_and_threads(nlp):
    sourced = spacy.blank("en")
    sourced.add_pipe("pu_crf", source=pickle.loads(pickle.dumps(nlp)))
    texts, expected = ["", TEXT, " \n", TEXT], [[], get_mentions(nlp(TEXT))] * 2
    for batch_size in (1, 4):
        with sourced.memory_zone():
            assert list(map(get_mentions, sourced.pipe(texts, batch_size=batch_size))) == expected
    with ThreadPoolExecutor(4) as executor:
        assert list(map(get_mentions, executor.map(nlp, texts * 10))) == expected * 10


def test_the_log_recommends_a_tagger_only_if_there_is_none(tagger, caplog):
    caplog.set_level(logging.INFO, "spacy_pu_ner")
    for name in (tagger, None):
        train(TEXTS, TERMS, lang="en", preset="crf", tagger=name)
        assert caplog.text.count("add --tagger") == (name is None)


def test_unusable_taggers_are_refused(tagger, tmp_path):
    spacy.blank("en").to_disk(tmp_path / "blank")
    for options, message in [
        ({"tagger": "en_missing_md"}, "Cannot load the tagger en_missing_md.*spacy download"),
        ({"tagger": tmp_path}, "Cannot load the tagger"),
        ({"tagger": tmp_path / "blank"}, "assigns no word classes"),
        ({"tagger": tagger, "lang": "pt"}, "language 'en', and the text's is 'pt'"),
        ({"tagger": tagger, "preset": "fast"}, "fast preset has no tagger"),
    ]:
        with pytest.raises(InputError, match=message):
            train(TEXTS, TERMS, **{"lang": "en", "preset": "crf"} | options)
