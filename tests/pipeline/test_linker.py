"""The `pu_linker` component, behind an entity ruler."""

import pickle
import subprocess
import sys

import pytest
import spacy
from spacy.tokens import Doc, DocBin, Span

from spacy_pu_ner import Concept, InputError
from spacy_pu_ner.pipeline.linker import find_linker

CONCEPTS = [
    Concept("D1", "Disease", "Diabetes Mellitus, Type 2", ("T2DM",)),
    Concept("D2", "Disease", "Diabetes Mellitus", ("DM", "Sugar Sickness")),
    Concept("D3", "Disease", "Myotonic Dystrophy", ("DM", "Steinert Disease")),
    Concept("P1", "PERSON", "Marie Curie"),
    Concept("P2", "PERSON", "Pierre Curie"),
    Concept("L1", "LOC", "Springfield, Illinois", ("Springfield",)),
    Concept("L2", "LOC", "Springfield, Missouri", ("Springfield",)),
]
MENTIONS = {
    "DISEASE": ["type 2 diabetes mellitus", "DM", "Steinert disease", "MDY", "gout"],
    "PERSON": ["Pierre Curie", "Curie", "T2DM"],
    "LOC": ["Springfield"],
}
TEXT = "Pierre Curie had gout and type 2 diabetes mellitus."


def create_pipeline(**config):
    nlp = spacy.blank("en")
    patterns = [{"label": label, "pattern": x} for label in MENTIONS for x in MENTIONS[label]]
    nlp.add_pipe("entity_ruler").add_patterns(patterns)
    nlp.add_pipe("pu_linker", config=config).add_concepts(CONCEPTS)
    return nlp


@pytest.fixture(scope="module")
def nlp():
    return create_pipeline()


def get_ids(doc):
    return [entity.kb_id_ for entity in doc.ents]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TEXT, ["P2", "", "D1"]),
        ("T2DM is tagged as a person.", [""]),
        ("She has myotonic dystrophy (MDY). MDY is rare.", ["D3", "D3"]),
        ("Not Steinert disease, but diabetes mellitus (DM).", ["D3", "D2"]),
        ("DM, which is Steinert disease, is rare.", ["D3", "D3"]),
        ("DM was once called sugar sickness.", ["D2"]),
        ("Springfield is in Missouri.", ["L2"]),
        ("Springfield is in Illinois.", ["L1"]),
        ("Pierre Curie spoke, and Curie left.", ["P2", "P2"]),
        ("", []),
    ],
)
def test_mentions_are_linked_in_their_document(nlp, text, expected):
    assert get_ids(nlp(text)) == expected


def test_scores_names_and_runners_up(nlp):
    doc = nlp(TEXT)
    (restored,) = DocBin().from_bytes(DocBin(docs=[doc]).to_bytes()).get_docs(nlp.vocab)
    group = restored.spans["pu_linker"]
    assert [span.kb_id_ for span in group] == ["P2", "D1"]
    assert group.attrs == {"kb_scores": [1, 0.98], "kb_names": ["Pierre Curie", CONCEPTS[0].name]}
    linker = find_linker(nlp)
    best, second = linker.get_candidates(doc.ents[2], limit=2)
    assert best == ("D1", CONCEPTS[0].name, 0.98)
    assert second.id == "D2"
    assert 0 < second.score < best.score
    assert linker.get_candidates(doc.ents[1]) == linker.get_candidates(doc[:1]) == []


def test_only_entities_of_its_labels_change(nlp):
    doc = Doc(nlp.vocab, ["gout", "Acme", "and", "Curies"])
    spans = [Span(doc, 0, 1, "Disease", kb_id="stale"), Span(doc, 1, 2, "ORG", kb_id="Q1")]
    doc.set_ents([*spans, Span(doc, 3, 4, "PERSON", span_id="P2")], default="missing")
    assert get_ids(nlp.get_pipe("pu_linker")(doc)) == ["", "Q1", "P2"]
    assert doc[2].ent_iob_ == ""


def test_added_concepts_merge_and_invalid_ones_change_nothing():
    nlp = create_pipeline()
    linker = find_linker(nlp)
    assert get_ids(nlp("gout")) == [""]
    for invalid in ("gout", Concept(4, "X", "x"), ("D4", "X", "x", "xy"), ("D4", "X", "\ud800")):
        with pytest.raises(InputError, match="non-empty id"):
            linker.add_concepts([Concept("D4", "Disease", "Gout"), invalid])
    assert linker.concepts == CONCEPTS
    linker.add_concepts([("D2", "disease", "Gout", ["DM"])])
    assert linker.concepts[1] == CONCEPTS[1]._replace(synonyms=("DM", "Sugar Sickness", "Gout"))
    assert get_ids(nlp("gout")) == ["D2"]


def test_invalid_settings_are_refused():
    nlp = spacy.blank("en")
    with pytest.raises(InputError, match=r"threshold must be in \[0, 1\], got 60"):
        nlp.add_pipe("pu_linker", config={"threshold": 60})
    nlp.add_pipe("pu_linker")
    with pytest.raises(InputError, match="no concepts"):
        nlp("Text.")


def test_it_survives_saving_sourcing_and_workers(nlp, tmp_path):
    expected = get_ids(nlp(TEXT))
    nlp.to_disk(tmp_path)
    loaded = spacy.load(tmp_path)
    assert loaded.get_pipe("pu_linker").concepts == CONCEPTS
    other = spacy.blank("en")
    for name in loaded.pipe_names:
        other.add_pipe(name, source=loaded)
    with other.memory_zone():
        assert get_ids(other(TEXT)) == expected
    assert list(map(get_ids, other.pipe([TEXT] * 2, n_process=2, batch_size=1))) == [expected] * 2
    # A spawned worker receives the component in this way.
    spawned = pickle.loads(pickle.dumps(nlp.get_pipe("pu_linker")))
    assert get_ids(spawned(nlp(TEXT, disable=["pu_linker"]))) == expected
    strict = spacy.load(tmp_path, config={"components.pu_linker.threshold": 1.0})
    assert get_ids(strict(TEXT)) == ["P2", "", ""]


def test_a_pipeline_without_a_linker_does_not_import_its_libraries():
    code = "import spacy, sys; spacy.blank('en'); print({'rapidfuzz', 'Stemmer'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
