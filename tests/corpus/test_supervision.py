"""Training with a blocklist, gold and earlier results."""

import json
import pickle
import sys
from dataclasses import replace

import pytest
import spacy
import srsly
from spacy.tokens import DocBin, Span
from spacy.training.initialize import init_nlp

from spacy_pu_ner import InputError, read_terms, train
from spacy_pu_ner.api import load_preset
from spacy_pu_ner.cli.app import main
from spacy_pu_ner.gazetteer.blocklist import Blocklist
from spacy_pu_ner.io import annotations as gold_module
from spacy_pu_ner.io.annotations import read_gold
from spacy_pu_ner.io.term_lists import read_blocklist

LABELS = ("LOC", "PER")
TEXT = "Ana Silva flew to Lima ."
SPANS = [{"start": 0, "end": 9, "label": "PER"}, {"start": 18, "end": 22, "label": "LOC"}]
CANARY = "Zqxcanary"
ONE_FIT = {
    "components.pu_self_trainer.max_rounds": 1,
    "components.pu_self_trainer.hidden_share": 0,
    "components.pu_self_trainer.learner.votes": 1,
}
STEPS = "components.pu_self_trainer.learner.steps"
BLANK = spacy.blank("en")


def write_file(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def format_conll(tags):
    return "".join(f"{word}\t{tag}\n" for word, tag in zip(TEXT.split(), tags.split(), strict=True))


def describe_gold(source):
    """The mentions, the rejected spans and the words that are known to be outside."""
    gold = read_gold(source, LABELS, BLANK.tokenizer)
    return (
        gold.mentions.to_rows(),
        gold.rejected.to_rows(),
        " ".join(gold.tokens.text[gold.is_outside]),
    )


def get_entities(nlp, texts):
    return [(span.text, span.label_) for doc in nlp.pipe(texts) for span in doc.ents]


def fail_on_read():
    """Texts that must not be reached."""
    yield pytest.fail("The corpus was read first.")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.jsonl", {"text": TEXT, "spans": SPANS}),
        ("g.jsonl", {"text": TEXT, "ents": SPANS[::-1]}),
        ("g.jsonl", {"text": TEXT, "entities": [[0, 10, "per"], [4, 9, "LOC"], [19, 22, "Loc"]]}),
        ("g.jsonl", {"text": TEXT, "spans": [*SPANS, [10, 14, "VERB"]]}),
        ("g.conll", "-DOCSTART- -X- O O\n\n" + format_conll("B-PER I-PER O O B-LOC O")),
        (
            "g.conll",
            format_conll("I-PER I-PER O O I-LOC O").replace("\t", " NN ").replace("\n", "\r\n"),
        ),
        ("g.conll", format_conll("B-PER L-PER O O U-LOC O")),
        ("g.conll", format_conll("B-PER E-PER O O S-LOC O")),
    ],
)
def test_every_form_of_gold_reads_alike(tmp_path, name, content):
    assert describe_gold(write_file(tmp_path / name, content)) == (
        [(0, 2, 1), (4, 5, 0)],
        [],
        "flew to .",
    )


def test_docs_say_which_words_are_unknown(tmp_path):
    complete, partial, spancat = BLANK.pipe([TEXT] * 3)
    complete.ents = [Span(complete, 4, 5, "LOC")]
    partial.set_ents([Span(partial, 4, 5, "LOC")], outside=[partial[2:4]], default="missing")
    spancat.spans["sc"] = [Span(spancat, 4, 5, "LOC")]
    rest = "Ana Silva flew to ."
    for doc, outside in (complete, rest), (partial, "flew to"), (spancat, rest):
        DocBin(docs=[doc]).to_disk(tmp_path / "g.spacy")
        assert describe_gold(tmp_path) == describe_gold([doc]) == ([(4, 5, 0)], [], outside)


def test_partial_gold_and_verdicts_settle_only_what_they_say(tmp_path):
    tags = write_file(tmp_path / "g.conll", format_conll("- - O O B-LOC -"))
    assert describe_gold(tags) == ([(4, 5, 0)], [], "flew to")
    spans = [SPANS[0] | {"answer": "accept"}, SPANS[1] | {"answer": "reject"}]
    verdicts = write_file(tmp_path / "v.jsonl", {"text": TEXT, "partial": True, "spans": spans})
    assert describe_gold(verdicts) == ([(0, 2, 1)], [(4, 5, 0)], "")


def test_what_may_be_another_name_for_a_label_is_not_labelled_outside(tmp_path, caplog):
    path = write_file(tmp_path / "g.conll", format_conll("B-PERSON I-PERSON O O B-LOC O"))
    assert describe_gold(path) == ([(4, 5, 0)], [], "flew to .")
    assert "PERSON are not learned from" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.jsonl", {"text": TEXT}, 'line 1: there is no list of "spans"'),
        ("g.jsonl", {"text": TEXT, "spans": [[18, 99, "LOC"]]}, "line 1: the span from 18 to 99"),
        ("g.jsonl", {"text": TEXT, "spans": [{"start": 0}]}, "line 1: a span is"),
        ("g.jsonl", {"text": TEXT, "spans": SPANS, "answer": "yes"}, 'line 1: "answer"'),
        ("g.jsonl", {"text": TEXT, "spans": SPANS, "partial": "no"}, 'line 1: "partial"'),
        ("g.jsonl", {"text": TEXT, "spans": [[0, 3, "NAME"]]}, "Rename its labels: NAME"),
        ("g.jsonl", "", "no annotation"),
        ("g.conll", format_conll("- - - - - -"), "no annotation"),
        ("g.conll", format_conll("O O VERB O O O"), "Rename its labels: VERB"),
        ("g.conll", format_conll("B-PER O O O B-LOC O") * 2, "12 words and the limit is 10"),
        ("g.csv", "text", "unknown suffix"),
    ],
)
def test_faults_in_gold_are_named(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(gold_module, "MAX_GOLD_TOKENS", 10)
    with pytest.raises(InputError, match=message):
        describe_gold(write_file(tmp_path / name, content))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("never.txt", "\ufeffMay \r\n\r\nNA\r\n", {"*": ["May", "NA"]}),
        ("per.txt", "May", {"PER": ["May"]}),
        ("n.csv", "Term\nMay, June\n", {"*": ["May, June"]}),
        ("n.csv", "Term;Label\nMay;per\nNA;\nNo;*\nSo", {"PER": ["May"], "*": ["NA", "No", "So"]}),
        ("n.json", {"*": ["NA"], "LOC": ["May"]}, {"*": ["NA"], "LOC": ["May"]}),
    ],
)
def test_every_form_of_never_terms(tmp_path, name, content, expected):
    assert read_blocklist(write_file(tmp_path / name, content), LABELS).terms == expected


def test_never_terms_ban_whole_mentions_in_any_case():
    never = read_blocklist({"per": ["washington"], "*": ["O’Clock"]}, LABELS)
    assert never.is_blocked("WASHINGTON", "PER") and never.is_blocked("o'clock", "LOC")
    assert not never.is_blocked("Washington", "LOC") and not never.is_blocked(
        "George Washington", "PER"
    )


@pytest.fixture(scope="module")
def supervised(trained, assets, sample_texts, tiny_encoder, tmp_path_factory):
    """The `trained` pipeline again, with never-terms and with gold that the lists contradict."""
    text = f"We met {CANARY} in town."
    row = {"text": text, "spans": [[7, 7 + len(CANARY), "ORG"]]}
    gold = tmp_path_factory.mktemp("private-gold") / "gold.jsonl"
    srsly.write_jsonl(gold, [row] * 20)
    never = {"*": ["oslo", "Athens"], "PERSON": ["Arthur"]}
    options = {"encoder": tiny_encoder, "overrides": ONE_FIT | {STEPS: 400}}
    nlp = train(sample_texts, assets / "terms", never=never, gold=gold, **options)
    # Saved at once, since spaCy keeps the words of whatever the tests go on to tag.
    nlp.to_disk(directory := tmp_path_factory.mktemp("supervised"))
    return nlp, text, directory


def test_gold_is_learned(trained, supervised):
    nlp, text, _ = supervised
    assert get_entities(trained, [text]) != get_entities(nlp, [text]) == [(CANARY, "ORG")]


@pytest.mark.parametrize(
    "row", [{"spans": []}, {"partial": True, "spans": [SPANS[1] | {"answer": "reject"}]}]
)
def test_gold_may_say_only_what_is_wrong(tiny_encoder, tmp_path, row):
    given = [TEXT, "Bo left Oslo for Lima ."] * 5, {"PER": ["Bo"], "LOC": ["Oslo", "Lima"]}
    options = {"encoder": tiny_encoder, "overrides": ONE_FIT | {STEPS: 100}}
    srsly.write_jsonl(gold := tmp_path / "g.jsonl", [{"text": TEXT, **row}] * 20)
    assert ("Lima", "LOC") in get_entities(train(*given, **options), [TEXT])
    assert ("Lima", "LOC") not in get_entities(train(*given, gold=gold, **options), [TEXT])


def test_gold_is_not_saved(supervised):
    nlp, _, directory = supervised
    saved = [file.read_bytes() for file in directory.rglob("*") if file.is_file()]
    for data in (*saved, pickle.dumps(nlp.get_pipe("pu_self_trainer"))):
        assert CANARY.lower().encode() not in data.lower() and b"private-gold" not in data


def test_never_terms_change_the_weights(trained, supervised, sample_texts, monkeypatch):
    nlp, *_ = supervised
    tagger = nlp.get_pipe("pu_ner")
    monkeypatch.setattr(tagger, "state", replace(tagger.state, blocklist=Blocklist()))
    before, after = (
        sum(text in ("Oslo", "Athens") for text, _ in get_entities(model, sample_texts))
        for model in (trained, nlp)
    )
    assert after < before


def test_a_sourced_recognizer_enforces_never_terms(trained, sample_texts, tmp_path, monkeypatch):
    texts = sample_texts[:10]
    before = get_entities(trained, texts)
    (text, label), (other, _) = before[0], before[-1]
    with monkeypatch.context() as patch:
        tagger, blocklist = trained.get_pipe("pu_ner"), Blocklist({label: [text], "*": [other]})
        patch.setattr(tagger, "state", replace(tagger.state, blocklist=blocklist))
        trained.to_disk(tmp_path)
    nlp = spacy.blank("en")
    nlp.add_pipe("pu_ner", source=spacy.load(tmp_path))
    assert get_entities(nlp, texts) == [e for e in before if e != (text, label) and e[0] != other]


def test_the_config_and_the_command_apply_supervision_as_train_does(
    tiny_encoder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    files = {
        "texts": write_file(tmp_path / "texts.txt", f"{TEXT}\nBo left Oslo."),
        "terms": write_file(tmp_path / "terms.json", {"PER": ["Bo"], "LOC": ["Oslo", "Lima"]}),
        "never": write_file(tmp_path / "never.txt", "Lima"),
        "gold": write_file(tmp_path / "gold.conll", format_conll("B-PER I-PER O O B-LOC O")),
        "encoder": tiny_encoder,
    }
    quick = ONE_FIT | {STEPS: 20}
    expected = train(**files, overrides=quick).get_pipe("pu_ner")
    assert expected.state.blocklist.terms == {"*": ["Lima"]}
    assert expected.state.matcher.terms == {"PER": ["Bo"], "LOC": ["Oslo"]}
    paths = {f"paths.{name}": str(path) for name, path in files.items()}
    from_config = init_nlp(load_preset("accurate", quick | paths))
    assert from_config.get_pipe("pu_ner").to_bytes() == expected.to_bytes()
    monkeypatch.setattr(
        "spacy_pu_ner.api.load_preset", lambda name, more: load_preset(name, quick | more)
    )
    options = f"--never never.txt --gold gold.conll --encoder {tiny_encoder}"
    assert run_command(f"texts.txt terms.json -o out {options}", monkeypatch) == 0
    assert (tmp_path / "out/model/pu_ner/state.msgpack").read_bytes() == expected.to_bytes()


def run_command(arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["pu-ner", "train", *arguments.split()])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "crf", "never": ["May"]}, "cannot use never-terms"),
        ({"preset": "crf", "gold": "g.conll"}, "cannot use gold"),
        ({"preset": "paper", "gold": "g.conll"}, "cannot use gold"),
        ({"word_lists": "g.conll"}, "no word lists"),
        ({"never": {"ORG": ["May"]}}, "'ORG', which has no term list"),
        ({"never": "missing.txt"}, "does not exist"),
        ({"gold": [TEXT]}, "Give each as a Doc"),
    ],
)
def test_refusals_come_before_the_corpus_is_read(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path / "g.conll", format_conll("B-PER I-PER O O B-LOC O"))
    with pytest.raises(InputError, match=message):
        train(fail_on_read(), {"PER": ["Bo"], "LOC": ["Oslo"]}, lang="en", **options)


def test_a_tokenizer_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sudachipy", None)
    with pytest.raises(InputError, match="pip install sudachipy"):
        train(fail_on_read(), {"LOC": ["東京"]}, lang="ja")


@pytest.mark.parametrize("option", ["never", "gold"])
def test_no_config_ignores_an_option(assets, option):
    paths = {"texts": assets / "texts.jsonl", "terms": assets / "terms", option: assets / "terms"}
    config = load_preset("crf", {f"paths.{name}": str(path) for name, path in paths.items()})
    with pytest.raises(InputError, match=f"does not read paths.{option}"):
        init_nlp(config)


@pytest.mark.parametrize("learner", ["UpdateLearner", "StagedLearner"])
def test_a_learner_refuses_the_wrong_tagger(learner):
    settings = {"@misc": f"spacy_pu_ner.{learner}.v1", "steps": 1}
    nlp = spacy.blank("en")
    nlp.add_pipe("pu_gazetteer").add_terms({"LOC": ["Lima"]})
    nlp.add_pipe("pu_crf")
    nlp.add_pipe("pu_self_trainer", config={"tagger": "pu_crf", "learner": settings})
    with pytest.raises(InputError, match="trains a pu_ner"):
        nlp.initialize(lambda: [spacy.training.Example.from_dict(nlp.make_doc(TEXT), {})])


def test_learned_terms_go_back_in_beside_the_lists(assets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    edited = "term;label;mentions;score\r\n'007;place;2;0,9\r\nBergen;PLACE;;\r\n"
    learned = write_file(tmp_path / "out" / "learned_terms.csv", edited)
    lists = write_file(tmp_path / "classes.json", {"JOB": ["mayor"]})
    given = f"{assets / 'texts.jsonl'} {assets / 'terms'} {learned} --preset crf"
    assert "would overwrite" in run_command(f"{given} -o out", monkeypatch)
    assert "would overwrite" in run_command(f"t.txt {lists} --never {learned} -o out", monkeypatch)
    assert run_command(f"{given} -o next --word-lists {lists}", monkeypatch) == 0
    nlp = spacy.load("next/model")
    expected = {"007", "Bergen", *read_terms(assets / "terms")["PLACE"]}
    assert set(nlp.get_pipe("pu_gazetteer").terms["PLACE"]) == expected
    assert nlp.get_pipe("pu_crf").word_lists.terms == {"JOB": ["mayor"]}
    assert nlp.config["paths"]["word_lists"] == "classes.json"
