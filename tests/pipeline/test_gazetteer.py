import pickle
import subprocess
import sys

import pytest
import spacy
import srsly
from spacy.tokens import Span
from spacy.training import Example

from spacy_pu_ner.errors import InputError
from spacy_pu_ner.gazetteer import term_keys
from spacy_pu_ner.gazetteer.matcher import TermMatcher

TERMS = {"PER": ["Georgia", "Zoë"], "LOC": ["Georgia", "Cape Town"]}
TEXT = "Zoë left CAPE TOWN for Georgia."
SPANS = [("Zoë", "PER"), ("CAPE TOWN", "LOC"), ("Georgia", "LOC"), ("Georgia", "PER")]


def create_pipeline(terms=TERMS, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("pu_gazetteer", config=config).add_terms(terms)
    return nlp


def get_spans(doc):
    return [(span.text, span.label_) for span in doc.spans["pu_gazetteer"]]


def test_writes_spans_and_leaves_entities_alone():
    nlp = create_pipeline()
    doc = nlp(TEXT)
    assert get_spans(doc) == SPANS
    assert not doc.has_annotation("ENT_IOB")
    assert nlp.pipe_labels["pu_gazetteer"] == ["LOC", "PER"]


def test_no_terms_and_no_text():
    assert get_spans(create_pipeline({})(TEXT)) == get_spans(create_pipeline()("")) == []


def test_annotate_ents_keeps_earlier_entities():
    nlp = create_pipeline(annotate_ents=True)
    doc = nlp.make_doc(TEXT)
    doc.ents = [Span(doc, 3, 4, "ORG")]
    doc = nlp(doc)
    assert [(ent.text, ent.label_) for ent in doc.ents] == [SPANS[0], ("TOWN", "ORG"), SPANS[2]]
    assert get_spans(doc) == SPANS


def test_annotated_entities_are_scored():
    nlp = create_pipeline(annotate_ents=True)
    example = Example.from_dict(nlp.make_doc(TEXT), {"entities": [(0, 3, "PER")]})
    scores = nlp.evaluate([example])
    assert (scores["ents_p"], scores["ents_r"]) == (pytest.approx(1 / 3), 1)


def test_initialize_keeps_terms_unless_given_others():
    nlp = create_pipeline()
    nlp.initialize()
    assert nlp.get_pipe("pu_gazetteer").terms == TERMS
    nlp.config["initialize"]["components"]["pu_gazetteer"] = {"terms": {"ACT": ["left"]}}
    nlp.initialize()
    assert get_spans(nlp(TEXT)) == [("left", "ACT")]


def test_bytes_pickle_and_source():
    nlp = create_pipeline()
    assert get_spans(create_pipeline({"OLD": ["left"]}).from_bytes(nlp.to_bytes())(TEXT)) == SPANS
    assert get_spans(pickle.loads(pickle.dumps(nlp))(TEXT)) == SPANS
    other = spacy.blank("en")
    other.add_pipe("pu_gazetteer", source=nlp)
    assert get_spans(other(TEXT)) == SPANS


def test_loads_without_an_import_and_takes_overrides(tmp_path):
    create_pipeline().to_disk(tmp_path)
    assert get_spans(spacy.load(tmp_path)(TEXT)) == SPANS
    program = (
        "import spacy, sys;"
        "nlp = spacy.load(sys.argv[1], config={'components.pu_gazetteer.case': 'exact'});"
        "doc = nlp('CAPE TOWN is Cape Town'); print(*doc.spans['pu_gazetteer'])"
    )
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert output.strip() == "Cape Town"


def test_saves_terms_and_nothing_of_the_corpus():
    nlp = create_pipeline()
    gazetteer = nlp.get_pipe("pu_gazetteer")
    gazetteer.matcher = gazetteer.matcher.adapt_to_corpus([nlp("a canary in Georgia")])
    state = srsly.msgpack_loads(gazetteer.to_bytes())
    assert state == {
        "format_version": 2,
        "terms": TERMS,
        "keys": TermMatcher(TERMS).build_index().keys.to_state(),
        "ids": {},
        "pattern_ids": [],
        "checksum": state["checksum"],
    }


def test_any_damaged_byte_is_detected():
    gazetteer = create_pipeline().get_pipe("pu_gazetteer")
    saved = gazetteer.to_bytes()
    for index, byte in enumerate(saved):
        for value in {0, 1, 0xFF, byte ^ 1} - {byte}:
            with pytest.raises(InputError, match="damaged"):
                gazetteer.from_bytes(saved[:index] + bytes([value]) + saved[index + 1 :])


@pytest.mark.parametrize(("lang", "expected"), [("fi", True), ("pl", True), ("en", False)])
def test_automatic_inflections_follow_the_language(lang, expected):
    def is_enabled(**config):
        return spacy.blank(lang).add_pipe("pu_gazetteer", config=config).matcher.match_inflections

    assert (is_enabled(match_inflections="auto"), is_enabled()) == (expected, False)
    with pytest.raises(InputError, match="match_inflections must be"):
        is_enabled(match_inflections="always")


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (srsly.msgpack_dumps({"format_version": 3}), "format 3"),
        (srsly.msgpack_dumps({"format_version": 2, "terms": TERMS}), "damaged"),
        (srsly.msgpack_dumps({"format_version": 1, "terms": TERMS})[:-3], "damaged"),
        (srsly.msgpack_dumps([]), "damaged"),
        (b"", "damaged"),
    ],
)
def test_unreadable_data_is_refused(saved, cause):
    gazetteer = create_pipeline().get_pipe("pu_gazetteer")
    with pytest.raises(InputError, match=cause):
        gazetteer.from_bytes(saved)
    assert gazetteer.terms == TERMS


def test_two_processes():
    docs = create_pipeline().pipe([TEXT, "", TEXT], n_process=2, batch_size=1)
    assert [get_spans(doc) for doc in docs] == [SPANS, [], SPANS]


def test_memory_zone():
    nlp = create_pipeline({})
    with nlp.memory_zone():
        nlp.get_pipe("pu_gazetteer").add_terms({"HARBOUR": ["Walvis Bay"]})
        assert get_spans(nlp("to Walvis Bay")) == [("Walvis Bay", "HARBOUR")]
    assert "HARBOUR" in nlp.vocab.strings
    with nlp.memory_zone():
        assert get_spans(nlp("from Walvis Bay")) == [("Walvis Bay", "HARBOUR")]


def test_patterns_and_inflections_survive_initialization_and_saving(tmp_path):
    nlp = create_pipeline({}, match_inflections=True)
    terms = {"PART": ["valve"], "CODE": [[{"TEXT": {"REGEX": r"^V\d+$"}}]]}
    nlp.config["initialize"]["components"]["pu_gazetteer"] = {"terms": terms}
    nlp.initialize()
    nlp.config["initialize"]["components"].clear()
    nlp.to_disk(tmp_path)
    assert get_spans(spacy.load(tmp_path)("V12 valves")) == [("V12", "CODE"), ("valves", "PART")]


def test_one_scan_serves_equal_matchers_until_the_terms_or_tokens_change(monkeypatch):
    doc = create_pipeline()(TEXT)
    with monkeypatch.context() as patch:
        patch.setattr(TermMatcher, "build_index", None)
        assert len(TermMatcher(dict(reversed(TERMS.items())))(doc)) == len(SPANS)
    assert len(TermMatcher(TERMS, case="exact")(doc)) == len(SPANS) - 1
    matcher = TermMatcher({"PER": TERMS["LOC"], "LOC": TERMS["PER"]})
    assert matcher(doc)[:2] == [(0, 1, "LOC"), (2, 4, "PER")]
    matcher.add_terms({"PER": [[{"LOWER": "left"}]]})
    assert matcher(doc)[1] == (1, 2, "PER")
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[2:4])
    assert matcher(doc)[2] == (2, 3, "PER")


def test_saved_keys_are_reused_by_the_same_versions_only(monkeypatch):
    nlp, current = create_pipeline(), create_pipeline().to_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(term_keys, "_get_versions", lambda: "a release with other keys")
        patch.setattr(term_keys, "compute_key", str.upper)
        outdated = create_pipeline().to_bytes()
    assert get_spans(nlp.from_bytes(outdated)(TEXT)) == SPANS
    monkeypatch.setattr(term_keys.TermKeys, "from_terms", None)
    assert get_spans(nlp.from_bytes(current)(TEXT)) == SPANS
