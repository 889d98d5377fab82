import json

import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import Doc

from spacy_pu_ner import InputError
from spacy_pu_ner.io.annotations import read_gold
from spacy_pu_ner.io.gold_formats import read_annotations
from spacy_pu_ner.io.offsets import Utf16Offsets

TEXT = "Eva Lind saw Graz"
SPANS = [(0, 8, "PER"), (13, 17, "LOC")]
OBJECTS = [{"start": start, "end": end, "label": label} for start, end, label in SPANS]
VALUES = [{"start": a, "end": b, "text": TEXT[a:b], "labels": [label]} for a, b, label in SPANS]
RESULT = [*({"value": value} for value in VALUES), {"type": "relation"}, {"value": {"choices": []}}]


def read_file(directory, name, content):
    path = directory / name
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return list(read_annotations(path))


def format_conll(template, tags):
    pairs = enumerate(zip(TEXT.split(), tags.split(), strict=True), 1)
    return "".join(template.format(i=i, word=word, tag=tag) + "\n" for i, (word, tag) in pairs)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.jsonl", {"text": TEXT, "spans": OBJECTS, "answer": "accept", "label": "X"}),
        ("g.jsonl", {"text": TEXT, "spans": [[0.0, 9.0, "PER"], [12, 17, "LOC"]]}),
        ("g.jsonl", {"id": 4, "text": TEXT, "label": SPANS, "Comments": []}),
        ("g.jsonl", {"data": TEXT, "labels": SPANS}),
        (
            "g.jsonl",
            {
                "text": TEXT,
                "entities": [
                    {"id": a + 1, "start_offset": a, "end_offset": b, "label": label}
                    for a, b, label in SPANS
                ],
            },
        ),
        ("g.json", [{"text": TEXT, "ner": VALUES, "annotation_id": 1}]),
        (
            "g.json",
            [
                {"data": {"text": "Not annotated"}, "annotations": [], "predictions": [{}]},
                {
                    "data": {"body": TEXT},
                    "annotations": [
                        {"result": []},
                        {"result": RESULT},
                        {"result": [], "was_cancelled": True},
                    ],
                },
            ],
        ),
        ("g.txt", format_conll("{word} -X- _ {tag}", "B-PER I-PER O B-LOC")),
        ("g.conll", format_conll("{word} NN I-NP {tag}", "I-PER I-PER O I-LOC")),
        ("g.conll", format_conll("{word} {tag} 0", "B_PER E_PER O S_LOC")),
        ("g.tsv", "word\tlabel\n" + format_conll("{word}\t{tag}", "PER PER O LOC")),
        ("g.tsv", format_conll("{i}\t{word}\t{tag}\tO", "B-PER I-PER O B-LOC")),
        ("g.iob2", format_conll("{i}\t{word}\t{tag}\t-\tme", "B-PER I-PER O B-LOC")),
        ("g.conllu", format_conll("{i}\t{word}\t_\t{tag}", "NER=B-PER A=b|NER=E-PER _ NER=S-LOC")),
        ("g.conllu", "1\tEva Lind\tB-PER\n2\tsaw\tO\n3-4\tGraz\t_\n3\tG\tO\n4\traz\tB-LOC\n"),
    ],
)
def test_formats_give_the_same_offsets(tmp_path, name, content):
    assert read_file(tmp_path, name, content) == [(TEXT, [(*span, ()) for span in SPANS], [], [])]


def test_prodigy_answers():
    rows = [
        {"text": TEXT, "answer": "accept"},
        {"text": TEXT, "answer": "ignore", "spans": OBJECTS},
        {"text": TEXT, "answer": "accept", "spans": OBJECTS[:1], "_view_id": "ner"},
    ]
    counts = [(len(doc.accepted), len(doc.unknown)) for doc in read_annotations(rows)]
    assert counts == [(0, 0), (0, 1), (1, 1)]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({"ids": ["a", "b"]}, ("a", "b")), ({"id": 7}, ("7",)), ({"kb_id": "Q1", "id": "x"}, ("Q1",))],
)
def test_concept_ids_are_kept(fields, expected):
    [document] = read_annotations([{"text": TEXT, "spans": [OBJECTS[0] | fields]}])
    assert document.accepted[0].ids == expected


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (
            "😀😀 to Graz by rail",
            {"spans": [{"start": 8, "end": 12, "label": "X", "text": "Graz"}]},
        ),
        ("😀😀 to Graz by rail", {"spans": [[8, 12, "X"]]}),
        ("😀😀 to Graz by rail", {"spans": [[6, 10, "X"]]}),
        ("😀😀 to Graz by rail", {"label": [[6, 10, "X"]]}),
        ("😀去格拉茨的火车", {"label": [[3, 6, "X"]]}),
        ("😀去格拉茨的火车", {"spans": [[2, 5, "X"]]}),
    ],
)
def test_utf16_offsets_are_detected(text, fields):
    [document] = read_annotations([{"text": text, **fields}])
    assert [text[span.start : span.end] for span in document.accepted] in (["Graz"], ["格拉茨"])


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.text("a é😀𠮷"))
def test_utf16_offsets_match_the_codec(text):
    offsets = Utf16Offsets(text)
    for index in range(len(text) + 1):
        expected = len(text[:index].encode("utf-16-le")) // 2
        assert (offsets.encode(index), offsets.decode(expected)) == (expected, index)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"text": TEXT, "spans": [OBJECTS[1] | {"text": "Linz"}]}, "'Graz', not 'Linz'.* offsets"),
        ({"text": TEXT, "spans": [[0.5, 3, "X"]]}, "a span is"),
        ({"text": TEXT, "label": "positive"}, 'no list of "spans"'),
        ({"body": TEXT, "spans": []}, "--text-column"),
        ({"data": {"text": TEXT}, "annotations": [1]}, "Label Studio"),
    ],
)
def test_invalid_row_is_located(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"g\.jsonl, line 1: .*{message}"):
        read_file(tmp_path, "g.jsonl", content)


def test_gold_is_aligned_when_the_tokenizer_changes_whitespace():
    rows = [{"text": "\n\nEva\n\n\n\nsaw  Graz now", "spans": [[2, 5, "PER"], [14, 18, "LOC"]]}]
    gold = read_gold(rows, ["LOC", "PER"], lambda text: Doc(spacy.Vocab(), text.split()))
    assert gold.mentions.to_rows() == [(0, 1, 1), (2, 3, 0)]
