"""The paper preset: its vectors, its network, its learner and the pipeline that it gives."""

import pickle
import random
import shutil
from itertools import groupby

import numpy as np
import pytest
import spacy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.cli.init_pipeline import init_vectors_cli
from spacy.cli.train import train as spacy_train
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vectors import Vectors

from spacy_pu_ner import train
from spacy_pu_ner.api import load_preset
from spacy_pu_ner.baselines.peng2019 import trainer as trainer_module
from spacy_pu_ner.baselines.peng2019.classifier import (
    TokenClassifier,
    build_layout,
    encode_characters,
)
from spacy_pu_ner.baselines.peng2019.tagger import get_classifiers, join_logits
from spacy_pu_ner.errors import InputError
from spacy_pu_ner.models.decoding import decode
from spacy_pu_ner.models.vectors import WordVectors, load_vectors
from spacy_pu_ner.text.casing import get_letter_case
from spacy_pu_ner.text.spans import SpanTable
from spacy_pu_ner.text.tokens import TokenTable

PEOPLE = ["Anna", "Boris", "Clara", "David", "Elena", "Felix", "Greta", "Hugo"]
CITIES = ["Oslo", "Paris", "Quito", "Rome", "Sofia", "Tunis", "Utrecht", "Vienna"]
TERMS = {"PER": PEOPLE[:6], "CITY": CITIES[:6]}
CANARY = "zyxqwvcanary"
LEARNER = "components.pu_self_trainer.learner"
QUICK = {f"{LEARNER}.steps": 40, f"{LEARNER}.batch_words": 200}
UNTRAINED = {f"{LEARNER}.steps": 1, "components.pu_self_trainer.max_rounds": 1}


@pytest.fixture(scope="module")
def texts():
    choose = random.Random(0).choice
    frames = [
        "we heard that {person} said no to the plan at first .",
        "the train to {city} was late again on that day .",
        "it seems that {person} has a flat in {city} now .",
        "nothing much came of it , and all went home .",
    ]
    drawn = [choose(frames).format(person=choose(PEOPLE), city=choose(CITIES)) for _ in range(200)]
    return [*drawn, f"the password is {CANARY} ."]


@pytest.fixture(scope="module")
def glove(tmp_path_factory):
    """A GloVe file, in lower case as most are, converted by `spacy init vectors`."""
    directory, generator = tmp_path_factory.mktemp("glove"), np.random.default_rng(0)
    groups = [*PEOPLE, "Ingrid"], [*CITIES, "Warsaw"], ["the", "to"]
    rows = [
        " ".join([word.lower(), *map(str, generator.normal(centre, 0.1))])
        for centre, tokens in zip(generator.normal(size=(3, 50)), groups, strict=True)
        for word in tokens
    ]
    (directory / "glove.txt").write_text(f"{len(rows)} 50\n" + "\n".join(rows))
    options = {"prune": -1, "truncate": 0, "name": None, "verbose": False, "jsonl_loc": None}
    init_vectors_cli(
        "en", directory / "glove.txt", directory / "vectors", mode="default", attr="ORTH", **options
    )
    return directory / "vectors"


@pytest.fixture(scope="module")
def run(texts, glove):
    def run_training(overrides=(), encoder=glove, **options):
        overrides = QUICK | dict(overrides)
        return train(texts, TERMS, preset="paper", encoder=encoder, overrides=overrides, **options)

    return run_training


@pytest.fixture(scope="module")
def paper(run):
    return run()


@pytest.fixture
def risks(monkeypatch):
    """The settings with which the learner computes each risk."""
    calls, compute_pu_risk = [], trainer_module.compute_pu_risk

    def record_risk(*logits, **options):
        calls.append(options)
        return compute_pu_risk(*logits, **options)

    monkeypatch.setattr(trainer_module, "compute_pu_risk", record_risk)
    return calls


def compute_fraction(texts, names):
    return np.isin(" ".join(texts).split(), names).mean()


def get_entities(doc):
    return [(span.text, span.label_) for span in doc.ents]


def compute_logits(nlp, *texts):
    classifiers = get_classifiers(nlp.get_pipe("pu_ner").model).eval()
    return classifiers(TokenTable.from_docs(map(nlp.make_doc, texts))).detach()[:, 2:]


def test_case_features():
    tokens = ["NATO", "Paris", "plan", "iPhone", "McCoy", "1996", "北京"]
    assert [get_letter_case(word) for word in tokens] == [0, 1, 2, 3, 3, 4, 4]


def test_the_character_cnn_equals_a_convolution_over_the_padded_words():
    torch.manual_seed(0)
    classifier = TokenClassifier(1, 1, 1, dropout=0, case_scale=1)
    words = ["一", "统一了", *("abcdefghijklmnopqrstuvwxyz"[:length] for length in range(1, 23))]
    characters = torch.as_tensor(encode_characters(words))
    expected = classifier.convolve(classifier.characters(characters).mT).amax(2).tanh()
    torch.testing.assert_close(classifier._apply_character_cnn(characters), expected)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 150), min_size=1, max_size=8))
def test_layout_has_a_row_for_each_sentence_or_part_of_one(lengths):
    sentences = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    opens = np.concatenate([sentence == sentence[0] for sentence in sentences])
    grids, cells = build_layout(opens, torch.device("cpu"))
    parts = [tokens[i : i + 64].tolist() for tokens in sentences for i in range(0, len(tokens), 64)]
    assert sorted(row[row >= 0].tolist() for grid in grids for row in grid) == parts
    assert torch.cat([grid.flatten() for grid in grids])[cells].tolist() == list(range(len(opens)))


@pytest.mark.parametrize("seed", range(10))
def test_the_surest_label_wins_and_its_neighbours_join(seed):
    logits = torch.randn(40, 3, generator=torch.Generator().manual_seed(seed))
    winners = [row.index(max(row)) if max(row) > 0 else None for row in logits.tolist()]
    runs = [(label, list(run)) for label, run in groupby(range(40), winners.__getitem__)]
    expected = [(run[0], run[-1] + 1, label) for label, run in runs if label is not None]
    tokens = TokenTable.from_docs([Doc(spacy.vocab.Vocab(), ["word"] * 40)])
    assert decode(join_logits(logits), tokens, threshold=0).to_rows() == expected


def test_spacy_vectors_fall_back_on_lower_case(glove):
    expected = spacy.load(glove).vocab["anna"]
    found = load_vectors("en", str(glove), 100)(["anna", "ANNA", "unheard"])
    np.testing.assert_allclose(found[:2], [expected.vector / expected.vector_norm] * 2, atol=1e-6)
    assert not found[2].any()


def test_wide_spacy_vectors_are_reduced_to_principal_components(glove):
    rows = spacy.load(glove).vocab.vectors.data
    left, spread, _ = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    reduced = load_vectors("en", str(glove), 1).table.data
    np.testing.assert_allclose(abs(reduced), abs(left[:, :1] * spread[0]), atol=1e-3)


def test_floret_vectors_survive_saving_without_their_words():
    data = np.random.default_rng(0).normal(size=(50, 4)).astype("float32")
    table = Vectors(data=data, mode="floret", minn=2, maxn=3, hash_count=2)
    vectors, expected = WordVectors(table), table.get_batch([CANARY])
    np.testing.assert_allclose(vectors([CANARY]), expected / np.linalg.norm(expected), atol=1e-6)
    assert CANARY.encode() not in vectors.to_bytes()
    assert (WordVectors.from_bytes(vectors.to_bytes())([CANARY]) == vectors([CANARY])).all()


def test_derived_vectors_are_principal_components_of_the_embedding_table(tiny_encoder):
    from transformers import AutoModel

    rows = AutoModel.from_pretrained(tiny_encoder).get_input_embeddings().weight.detach().numpy()
    left, spread, _ = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    vectors = load_vectors("en", str(tiny_encoder), 1)
    np.testing.assert_allclose(abs(vectors.table.data), abs(left[:, :1] * spread[0]), atol=0.01)


def test_a_pipeline_without_vectors_is_refused(run, tmp_path):
    spacy.blank("en").to_disk(tmp_path)
    with pytest.raises(InputError, match="has no word vectors"):
        run(encoder=tmp_path)


def test_finds_names_that_neither_the_lists_nor_the_text_have(paper):
    doc = paper("it seems that Ingrid has a flat in Warsaw now .")
    assert get_entities(doc) == [("Ingrid", "PER"), ("Warsaw", "CITY")]
    assert [get_entities(doc) for doc in paper.pipe(["", " \n"])] == [[], []]


def test_lists_grow_until_nothing_changes(paper):
    trainer = paper.get_pipe("pu_self_trainer")
    expected = {("Greta", "PER"), ("Hugo", "PER"), ("Utrecht", "CITY"), ("Vienna", "CITY")}
    assert {new[:2] for new in trainer.learned_terms} == expected
    assert trainer.history[0].learned_term_count == 0
    assert trainer.history[-1].learned_term_count == 4
    assert len(trainer.history) < trainer.config.max_rounds


@pytest.mark.parametrize(
    ("min_name_share", "transform", "expected"),
    [(0.3, str, {"Anna Byron"}), (None, str, {"Anna"}), (0.3, str.lower, {"anna"})],
)
def test_only_capitalised_terms_are_completed(
    glove, monkeypatch, min_name_share, transform, expected
):
    predictions = SpanTable.from_rows([(2, 3, 0), (6, 7, 0)])
    monkeypatch.setattr(trainer_module.PaperTrainer, "predict_spans", lambda *_: predictions)
    texts = list(map(transform, ["we met Anna Byron", "so did Anna Byron", "and then Boris Lund"]))
    overrides = UNTRAINED | {f"{LEARNER}.min_name_share": min_name_share}
    terms = {"PER": [transform("Boris")]}
    nlp = train(texts, terms, lang="en", preset="paper", encoder=glove, overrides=overrides)
    assert {new.term for new in nlp.get_pipe("pu_self_trainer").learned_terms} == expected


def test_a_later_round_continues_a_copy_with_weights_by_prior(run, risks, monkeypatch):
    states, continue_fit = [], trainer_module.PaperTrainer.continue_fit

    def record_states(trainer, state, supervision, rng):
        before = state.model.to_bytes()
        states.extend([state, continue_fit(trainer, state, supervision, rng)])
        assert state.model.to_bytes() == before
        return states[-1]

    monkeypatch.setattr(trainer_module.PaperTrainer, "continue_fit", record_states)
    settings = {f"{LEARNER}.refit_steps": 1, f"{LEARNER}.refit_gamma": 2}
    run(settings | {"components.pu_self_trainer.max_rounds": 2}, priors={"CITY": 0.1, "PER": 0.2})
    first, second = (get_classifiers(state.model).by_label[0].output.weight for state in states)
    assert 0 < (first * trainer_module._REFIT_LOGIT_SCALE - second).abs().max() < 0.02
    assert [risk["gamma"] * risk["prior"] for risk in risks[-2:]] == pytest.approx([0.2, 0.4])


def test_the_positive_weight_falls_from_one_during_warmup(run, risks):
    settings = {"steps": 4, "warmup_fraction": 0.5, "positive_weight": 0.4}
    overrides = {f"{LEARNER}.{name}": value for name, value in settings.items()}
    run(UNTRAINED | overrides, priors={"CITY": 0.1, "PER": 0.1})
    weights = [risk["gamma"] * risk["prior"] for risk in risks[::2]]
    assert weights == pytest.approx([1, 0.7, 0.4, 0.4])


def test_the_log_recommends_word_vectors_only_if_there_are_none(run, tiny_encoder, caplog):
    caplog.set_level("INFO", "spacy_pu_ner")
    run(UNTRAINED)
    assert "--encoder" not in caplog.text
    run(UNTRAINED, encoder=tiny_encoder)
    assert caplog.text.count("--encoder en_core_web_lg") == 1


def test_priors_are_estimated_from_predictions(run, texts, monkeypatch):
    tagged, predict_spans = [], trainer_module.PaperTrainer.predict_spans

    def record_rates(trainer, state):
        spans = predict_spans(trainer, state)
        tagged.append(np.bincount(spans.label, spans.length) / len(trainer.corpus.tokens))
        return spans

    monkeypatch.setattr(trainer_module.PaperTrainer, "predict_spans", record_rates)
    priors = run({"components.pu_self_trainer.max_rounds": 1}).get_pipe("pu_ner").cfg["priors"]
    assert list(priors.values()) == pytest.approx(tagged[0])
    assert priors["PER"] > compute_fraction(texts, TERMS["PER"])


@pytest.mark.parametrize("loss", ["weighted", "uPU", "buPU", "bnPU"])
def test_each_risk_has_its_labels_share_of_the_unlabelled_words(run, texts, risks, loss):
    settings = {"components.pu_ner.loss": loss, f"{LEARNER}.positive_weight": 0.5}
    priors = {"CITY": 0.1, "PER": 0.25}
    run(UNTRAINED | settings, priors=priors)
    for risk, label in zip(risks, priors, strict=True):
        listed = compute_fraction(texts, TERMS[label])
        prior = (priors[label] - listed) / (1 - listed)
        assert risk == pytest.approx({"prior": prior, "gamma": 0.5 / prior, "kind": loss})


def test_a_prior_below_the_lists_own_share_leaves_a_small_one(run, risks):
    run(UNTRAINED, priors={"CITY": 0.001, "PER": 0.001})
    assert risks and all(0 < risk["prior"] < 0.01 for risk in risks)


def test_estimation_starts_from_the_table_or_the_default(run, risks):
    run(UNTRAINED | {f"{LEARNER}.default_prior": 0.07})
    assert [risk["prior"] for risk in risks[:2]] == [0.07, 0.04]


def test_a_stated_prior_is_not_estimated(run):
    assert run(UNTRAINED, priors={"PER": 0.25}).get_pipe("pu_ner").cfg["priors"]["PER"] == 0.25


def test_each_label_fine_tunes_the_vectors_of_seen_words_only(paper):
    classifiers = get_classifiers(paper.get_pipe("pu_ner").model)
    rows = classifiers.extract_features(TokenTable.from_docs([paper.make_doc("Anna Ingrid")])).row
    (seen, unseen), (other, _) = (classifier.tuning(rows) for classifier in classifiers.by_label)
    assert seen.any() and not unseen.any() and not seen.equal(other)


def test_a_sentence_is_read_apart_from_the_others(paper):
    text = "the train to Rome was late ."
    among_others = compute_logits(paper, "word " * 100, f"{text} Anna said no")[100:107]
    torch.testing.assert_close(among_others, compute_logits(paper, text), atol=1e-4, rtol=1e-4)


def test_a_saved_tagger_needs_nothing_else_and_holds_no_text(run, tiny_encoder, tmp_path):
    encoder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    trained, text = run(UNTRAINED, encoder=encoder), "Anna went to Vienna ."
    trained.to_disk(tmp_path / "model")
    shutil.rmtree(encoder)
    saved = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert saved and not any(CANARY.encode() in content for content in saved)
    other = spacy.blank("en")
    other.add_pipe("pu_ner", source=spacy.load(tmp_path / "model"))
    for nlp in (other, pickle.loads(pickle.dumps(other))):
        assert compute_logits(nlp, text).equal(compute_logits(trained, text))


def test_spacy_train_gives_what_train_does(run, texts, glove, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    (tmp_path / "terms").mkdir()
    for label, terms in TERMS.items():
        (tmp_path / "terms" / f"{label}.txt").write_text("\n".join(terms))
    load_preset("paper", QUICK | UNTRAINED).to_disk(tmp_path / "paper.cfg", interpolate=False)
    paths = {"texts": tmp_path / "texts.txt", "terms": tmp_path / "terms", "encoder": glove}
    overrides = {f"paths.{name}": str(path) for name, path in paths.items()}
    spacy_train(tmp_path / "paper.cfg", tmp_path / "out", overrides=overrides)
    loaded = spacy.load(tmp_path / "out" / "model-last")
    assert compute_logits(loaded, texts[0]).equal(compute_logits(run(UNTRAINED), texts[0]))


def test_the_tagger_trains_with_nlp_update(glove, texts):
    config = load_preset("paper", QUICK | {"paths.encoder": str(glove)}).interpolate()
    nlp = spacy.blank("en")
    nlp.add_pipe("pu_gazetteer").add_terms(TERMS)
    nlp.add_pipe("pu_ner", config={"model": config["components"]["pu_ner"]["model"]})
    examples = [Example(nlp.make_doc(text), nlp.make_doc(text)) for text in texts[:20]]
    optimizer = nlp.initialize(lambda: examples)
    losses = [nlp.update(examples, sgd=optimizer)["pu_ner"] for _ in range(20)]
    assert losses[-1] < 0.9 * losses[0]
