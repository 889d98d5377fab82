"""A bare `pu_ner`, trained by hand and by the self-trainer."""

import random
from functools import partial

import numpy as np
import pytest
import spacy
import srsly
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import fix_random_seed, minibatch

from spacy_pu_ner import read_terms
from spacy_pu_ner.errors import InputError
from spacy_pu_ner.text.tokens import TokenTable

SMALL = {"model": {"hidden_width": 32, "encoder": {"width": 32, "depth": 1, "rows": 500}}}
SENTENCE = "we asked {} about it , and she flew to {} again . "


def invent_names(generator, count):
    return ["".join(generator.choices("abcdefghilmnoprstu", k=6)).title() for _ in range(count)]


generator = random.Random(0)
PEOPLE, PLACES = invent_names(generator, 60), invent_names(generator, 60)
TERMS = {"PER": PEOPLE[:30], "LOC": PLACES[:30]}
TEXTS = [
    SENTENCE.format(generator.choice(PEOPLE), generator.choice(PLACES))
    + "nobody knew what the weather would be like over there in the spring ."
    for _ in range(120)
]
UNSEEN = invent_names(generator, 40), invent_names(generator, 40)


def get_entities(doc):
    return [(span.text, span.label_) for span in doc.ents]


def compute_f1(nlp, names=UNSEEN):
    """By default, on names that are in neither the lists nor the text."""
    pairs = list(zip(*names, strict=True))
    predicted = {
        row for doc in nlp.pipe(SENTENCE.format(*p) for p in pairs) for row in get_entities(doc)
    }
    gold = {row for pair in pairs for row in zip(pair, ("PER", "LOC"), strict=True)}
    return 2 * len(predicted & gold) / (len(predicted) + len(gold))


def build_pipeline(terms=None, **config):
    fix_random_seed(0)
    nlp = spacy.blank("en")
    if terms:
        nlp.add_pipe("pu_gazetteer").add_terms(terms)
    nlp.add_pipe("pu_ner", config=SMALL | config)
    return nlp


def make_raw_examples(nlp, texts=TEXTS):
    return [Example(nlp.make_doc(text), nlp.make_doc(text)) for text in texts]


def make_annotated_examples(nlp, terms=TERMS):
    marker = spacy.blank("en")
    marker.add_pipe("pu_gazetteer", config={"annotate_ents": True}).add_terms(terms)
    return [Example(nlp.make_doc(text), marker(text)) for text in TEXTS]


def update(nlp, examples, epochs=10, **options):
    optimizer = nlp.create_optimizer()
    optimizer.learn_rate = 0.003
    for batch in minibatch(examples * epochs, 20):
        nlp.update(batch, sgd=optimizer, drop=0.2, **options)


@pytest.mark.parametrize("loss", ["buPU", "uPU"])
def test_the_other_losses_learn_the_listed_names(loss):
    nlp = build_pipeline(TERMS, loss=loss)
    nlp.initialize(lambda: make_raw_examples(nlp))
    update(nlp, make_raw_examples(nlp))
    names = PEOPLE[0], PLACES[0]
    assert tuple(span.text for span in nlp(SENTENCE.format(*names)).ents) == names


def test_learns_unlisted_names_from_a_gazetteer():
    nlp = build_pipeline(TERMS)
    examples = make_raw_examples(nlp)
    nlp.initialize(lambda: examples)
    assert compute_f1(nlp) < 0.5
    update(nlp, examples)
    assert compute_f1(nlp) > 0.75


def test_the_default_model_beats_lookup_on_the_sample(assets, sample_texts):
    fix_random_seed(0)
    nlp = spacy.blank("en")
    nlp.add_pipe("pu_gazetteer").add_terms(read_terms(assets / "terms"))
    nlp.add_pipe("pu_ner")
    examples = make_raw_examples(nlp, sample_texts)
    optimizer = nlp.initialize(lambda: examples)
    for batch in minibatch(examples * 3, 8):
        nlp.update(batch, sgd=optimizer, drop=0.2)
    rows = list(srsly.read_jsonl(assets / "evaluation.jsonl"))
    docs = list(nlp.pipe(row["text"] for row in rows))
    gold = {
        (index, span["start"], span["end"], span["label"])
        for index, row in enumerate(rows)
        for span in row["spans"]
    }
    f1 = {}
    for key in "pu_gazetteer", "pu_ner":
        predicted = {
            (index, span.start_char, span.end_char, span.label_)
            for index, doc in enumerate(docs)
            for span in doc.spans[key]
        }
        f1[key] = 2 * len(predicted & gold) / (len(predicted) + len(gold))
    assert f1["pu_ner"] > f1["pu_gazetteer"] + 0.2


def test_learns_from_the_references_entities_and_is_scored():
    nlp = build_pipeline()
    examples = make_annotated_examples(nlp)
    nlp.initialize(lambda: examples)
    update(nlp, examples)
    assert compute_f1(nlp) > 0.75
    assert (
        nlp.evaluate(make_annotated_examples(nlp, {"PER": PEOPLE, "LOC": PLACES}))["ents_f"] > 0.75
    )


def test_a_gazetteer_overrides_the_reference():
    nlp = build_pipeline({"PER": TERMS["PER"]})
    examples = make_annotated_examples(nlp, {"WRONG": ["weather"]})
    nlp.initialize(lambda: examples)
    update(nlp, examples)
    assert nlp.pipe_labels["pu_ner"] == ["PER"]
    assert (PEOPLE[0], "PER") in get_entities(nlp(SENTENCE.format(PEOPLE[0], "it")))
    assert get_entities(nlp("what the weather would be")) == []


def test_learns_if_initialised_without_examples():
    nlp = build_pipeline(TERMS)
    nlp.initialize()
    update(nlp, make_raw_examples(nlp))
    assert compute_f1(nlp) > 0.75


def test_goes_on_learning_from_the_gazetteer_after_loading(tmp_path):
    nlp = build_pipeline(TERMS)
    nlp.initialize(lambda: make_raw_examples(nlp))
    nlp.to_disk(tmp_path)
    nlp = spacy.load(tmp_path)
    update(nlp, make_raw_examples(nlp))
    assert compute_f1(nlp) > 0.75


def test_after_loading_the_gazetteer_still_overrides_the_reference(tmp_path):
    def compute_loss(nlp, make_examples):
        return nlp.update(make_examples(nlp), sgd=False)["pu_ner"]

    nlp = build_pipeline(TERMS)
    nlp.initialize(lambda: make_raw_examples(nlp))
    nlp.to_disk(tmp_path)
    expected = pytest.approx(compute_loss(nlp, make_raw_examples))
    annotate = partial(make_annotated_examples, terms={"PER": ["weather"]})
    assert compute_loss(nlp, annotate) == compute_loss(spacy.load(tmp_path), annotate) == expected
    # A pipeline that sources only the tagger has no gazetteer, and so uses the reference.
    source, added = spacy.load(tmp_path), spacy.blank("en")
    added.add_pipe("pu_ner", source=source)
    config = {
        "nlp": {"lang": "en", "pipeline": ["pu_ner"]},
        "components": {"pu_ner": {"source": str(tmp_path)}},
    }
    configured = spacy.util.load_model_from_config(config, auto_fill=True)
    assert compute_loss(added, annotate) == compute_loss(configured, annotate) != expected


def test_priors_are_counted_or_stated():
    nlp = build_pipeline({"PER": ["Ada Lee"], "LOC": ["Oslo"]})
    tagger, examples = nlp.get_pipe("pu_ner"), make_raw_examples(nlp, ["Ada Lee is in Oslo"])
    tagger.initialize(lambda: examples, nlp=nlp, priors={"LOC": 0.05})
    assert tagger.cfg["priors"] == {"LOC": 0.05, "PER": 0.4}
    with pytest.raises(InputError, match="labels are LOC, PER"):
        tagger.initialize(lambda: examples, nlp=nlp, priors={"ORG": 0.05})


def test_get_loss_gives_the_gradient_of_its_loss():
    nlp = build_pipeline(TERMS)
    examples, tagger = make_raw_examples(nlp, TEXTS[:3]), nlp.get_pipe("pu_ner")
    nlp.initialize(lambda: examples)
    tokens = TokenTable.from_docs(example.predicted for example in examples)
    scores = tagger.model.predict(tagger.state.build_input(tokens)).astype(float)
    step = np.random.normal(scale=1e-6, size=scores.shape)
    loss, gradient = tagger.get_loss(examples, scores)
    change = tagger.get_loss(examples, scores + step)[0] - loss
    assert change == pytest.approx((gradient * step).sum(), rel=1e-3)


@pytest.mark.parametrize("texts", [[], [""], [" \n"], ["no match here", ""], [PEOPLE[0]]])
def test_updates_on_odd_batches_stay_finite(texts):
    nlp = build_pipeline(TERMS)
    optimizer = nlp.initialize(lambda: make_raw_examples(nlp))
    assert np.isfinite(nlp.update(make_raw_examples(nlp, texts), sgd=optimizer).get("pu_ner", 0))
    assert np.isfinite(nlp.update(make_raw_examples(nlp, TEXTS[:2]), sgd=optimizer)["pu_ner"])


def test_untrained_it_says_how_to_get_a_trained_one(tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("pu_ner")
    nlp.to_disk(tmp_path)
    for untrained in nlp, spacy.load(tmp_path):
        with pytest.raises(InputError, match="pu-ner train"):
            untrained(TEXTS[0])
    with pytest.raises(InputError, match="nothing to learn from"):
        nlp.initialize()


@pytest.mark.parametrize("setting", [{"loss": "hinge"}, {"threshold": 50.0}])
def test_wrong_settings_are_refused(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} is"):
        build_pipeline(**setting)


def test_the_self_trainer_trains_it_and_keeps_its_history(tmp_path):
    nlp = build_pipeline(TERMS)
    trainer = nlp.add_pipe("pu_self_trainer", config={"learner": {"steps": 100}})
    nlp.initialize(lambda: make_raw_examples(nlp))
    assert compute_f1(nlp) > 0.75
    assert 1 < len(trainer.history) < trainer.config.max_rounds
    unlisted = {"PER": PEOPLE[30:], "LOC": PLACES[30:]}
    assert len(trainer.learned_terms) > 10
    assert all(new.term in unlisted[new.label] for new in trainer.learned_terms)
    nlp.to_disk(tmp_path)
    loaded = spacy.load(tmp_path)
    assert compute_f1(loaded) == compute_f1(nlp)
    assert loaded.get_pipe("pu_self_trainer").history == trainer.history
    assert loaded.get_pipe("pu_self_trainer").learned_terms == []


def test_the_self_trainer_needs_its_components():
    nlp = spacy.blank("en")
    nlp.add_pipe("pu_self_trainer")
    with pytest.raises(InputError, match="Add a pu_gazetteer"):
        nlp.initialize()


PUNCTUATED = "Ana (a nurse) left Oslo, then Lima. " * 20


@spacy.registry.tokenizers("tests.WhitespaceTokenizer.v1")
def create_whitespace_tokenizer():
    return lambda nlp: Tokenizer(nlp.vocab)


def create_blank(tokenizer):
    return spacy.blank("en", config={"nlp": {"tokenizer": {"@tokenizers": tokenizer}}})


def initialize_recognizer(nlp):
    nlp.add_pipe("pu_gazetteer").add_terms({"PER": ["Ana"]})
    nlp.add_pipe("pu_ner", config=SMALL)
    nlp.initialize(lambda: make_raw_examples(nlp, [PUNCTUATED]))
    return nlp


def test_a_pipeline_that_splits_text_differently_is_refused(tmp_path):
    source = initialize_recognizer(create_blank("spacy_pu_ner.Tokenizer.v1"))
    other = create_blank("tests.WhitespaceTokenizer.v1")
    other.add_pipe("pu_ner", source=source)
    other.to_disk(tmp_path)
    for nlp in other, spacy.load(tmp_path):
        with pytest.raises(InputError, match="tokens differ"):
            nlp(PUNCTUATED)


def test_the_stock_tokenizer_and_pretokenized_docs_are_accepted(tmp_path):
    source = initialize_recognizer(create_blank("spacy_pu_ner.Tokenizer.v1"))
    stock = spacy.blank("en")
    stock.add_pipe("pu_ner", source=source)
    stock.to_disk(tmp_path)
    glued = "cisplatin/5-FU codeine(30 <b>Dakar</b> " * 30
    assert len(source.make_doc(glued)) > 1.5 * len(stock(glued))
    for nlp in source, spacy.load(tmp_path):
        assert "pu_ner" in nlp(Doc(nlp.vocab, PUNCTUATED.split())).spans


def test_an_assigned_tokenizer_is_not_compared_with_the_config():
    source, other = spacy.blank("en"), spacy.blank("en")
    for nlp in source, other:
        nlp.tokenizer = Tokenizer(nlp.vocab)
    other.add_pipe("pu_ner", source=initialize_recognizer(source))
    assert "pu_ner" in other(PUNCTUATED).spans
