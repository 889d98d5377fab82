"""The default labeler and head through `train`: accuracy on unlisted mentions, and edge cases."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from spacy_pu_ner import train
from spacy_pu_ner.models.tagger import get_head
from spacy_pu_ner.pseudo_labeling.classification import PuClassifier

TRAINER = "components.pu_self_trainer"
# All in lower case, so that only the vectors identify a mention.
WORDS = {
    stem: [f"{stem}{index}" for index in range(100)]
    for stem in ("drug", "body", "illness", "noun", "verb")
}
LONG_TERM = " ".join(WORDS["drug"][:40])


@pytest.fixture(scope="module")
def clustered_encoder(tmp_path_factory):
    """A directory with a random BERT whose embeddings have one cluster for each key of WORDS."""
    from transformers import BertConfig, BertModel, BertTokenizer

    pieces = [word for words in WORDS.values() for word in words]
    pieces += ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "and", "of", "."]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    sizes = {"hidden_size": 32, "intermediate_size": 32, "max_position_embeddings": 64}
    config = BertConfig(vocab_size=len(pieces), num_hidden_layers=2, num_attention_heads=2, **sizes)
    torch.manual_seed(0)
    network, directory = BertModel(config), tmp_path_factory.mktemp("clustered-encoder")
    centroids = 0.04 * torch.randn(len(WORDS), 32).repeat_interleave(100, 0)
    network.embeddings.word_embeddings.weight.data[: len(centroids)] += centroids
    network.save_pretrained(directory)
    BertTokenizer(vocabulary, model_max_length=64).save_pretrained(directory)
    return directory


@pytest.fixture(scope="module")
def train_once(clustered_encoder):
    def train_one_round(texts, terms, steps=5):
        settings = {"max_rounds": 1, "hidden_share": 0, "learner.votes": 1, "learner.steps": steps}
        overrides = {f"{TRAINER}.{key}": value for key, value in settings.items()}
        return train(texts, terms, lang="en", encoder=clustered_encoder, overrides=overrides)

    return train_one_round


def generate_sentences(count, indices):
    """Each text with its mentions, from the words at `indices` in each list of WORDS."""
    generator = random.Random(0)
    for _ in range(count):
        drug, body, illness, noun, verb = (generator.choice(w[indices]) for w in WORDS.values())
        phrases = [drug, f"{body} {illness}", noun]
        generator.shuffle(phrases)
        text = "the {} {verb} the {} and {verb} of {} .".format(*phrases, verb=verb)
        yield text, {(drug, "DRUG"), (f"{body} {illness}", "DISEASE")}


def test_mentions_that_are_in_neither_the_lists_nor_the_corpus_are_found(train_once):
    texts, mentions = zip(*generate_sentences(300, slice(70)), strict=True)
    listed = sorted(set().union(*mentions[:20]))
    terms = {label: [t for t, other in listed if other == label] for label in ("DISEASE", "DRUG")}
    nlp = train_once(texts, terms, steps=100)
    correct_count = total_count = 0
    for text, expected in generate_sentences(50, slice(70, None)):
        doc = nlp(text)
        assert not doc.spans["pu_gazetteer"]
        correct_count += len(expected & {(span.text, span.label_) for span in doc.ents})
        total_count += len(expected) + len(doc.ents)
    assert 2 * correct_count / total_count > 0.9


TEXTS = [text for text, _ in generate_sentences(30, slice(10))]
EDGE_CASES = {
    "one token": (["drug0"], {"A": ["drug0"]}),
    "one short sentence": (["the drug0 verb0 ."], {"A": ["drug0"]}),
    "one sentence that is one match": (["body0 illness0"], {"A": ["body0 illness0"]}),
    "one-token documents": (WORDS["drug"][:9] + WORDS["noun"][:9], {"A": WORDS["drug"][:3]}),
    "identical documents": (["drug0"] * 20, {"A": ["drug0"]}),
    "one label": (TEXTS, {"A": WORDS["drug"][:5]}),
    "50 labels": (
        [f"the {word} verb0 ." for word in WORDS["drug"]],
        {f"L{index:02}": [word] for index, word in enumerate(WORDS["drug"][:50])},
    ),
    "a label with one match": ([*TEXTS, "the noun99 ."], {"A": WORDS["drug"], "B": ["noun99"]}),
    "a match of 40 tokens": ([*TEXTS, f"the {LONG_TERM} ."], {"A": [LONG_TERM], "B": ["noun0"]}),
    "only a match of 40 tokens": ([LONG_TERM], {"A": [LONG_TERM]}),
    "a term under two labels": (TEXTS, {"A": WORDS["drug"][:5], "B": ["drug0", "noun0"]}),
    "identical lists": (TEXTS, {"A": ["drug0"], "B": ["drug0"]}),
}


def assert_finite_model(nlp, texts):
    head = get_head(nlp.get_pipe("pu_ner").model)
    assert all(weights.isfinite().all() for weights in head.parameters())
    for doc in nlp.pipe(texts):
        assert all(0 <= score <= 1 for score in doc.spans["pu_ner"].attrs["scores"])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("texts", "terms"), EDGE_CASES.values(), ids=EDGE_CASES)
def test_an_edge_case_gives_a_finite_model(texts, terms, train_once):
    nlp = train_once(texts, terms)
    assert nlp.pipe_labels["pu_ner"] == sorted(terms)
    assert_finite_model(nlp, texts)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("span_count", [0, None], ids=["no spans", "zero scores"])
def test_without_accepted_pseudo_labels_nothing_is_tagged(span_count, train_once, monkeypatch):
    def reject_spans(self, inputs, candidates, rng):
        return replace(candidates, score=np.zeros(len(candidates)))[:span_count]

    monkeypatch.setattr(PuClassifier, "classify_spans", reject_spans)
    nlp = train_once(TEXTS, {"A": WORDS["drug"][:5]})
    assert_finite_model(nlp, TEXTS)
    assert not any(doc.ents for doc in nlp.pipe(TEXTS))
