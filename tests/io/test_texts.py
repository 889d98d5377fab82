import gzip
import json
import textwrap
import tracemalloc

import pandas as pd
import pytest
import spacy
from spacy.tokens import DocBin, Span

from spacy_pu_ner.errors import InputError
from spacy_pu_ner.io.files import SAMPLE_BYTES
from spacy_pu_ner.io.texts import MAX_DOCUMENT_LENGTH, read_rows, read_texts

TEXTS = ["Ana foi a São Paulo , não é ?", "NA"]
FORMS = {
    "t.jsonl": '{"text": "Ana foi a São Paulo , não é ?"}\r\n\r\n{"text": "NA"}',
    "array.json": '[\n{"text": "Ana foi a São Paulo , não é ?"},\n{"Text": "NA"}]',
    "lines.json": '{"text": "Ana foi a São Paulo , não é ?"}\n{"text": "NA"}',
    "t.txt": "Ana foi a São Paulo , não é ?\r\n \r\nNA\r\n",
    "t.csv": 'Export\n\nid,Text\n1,"Ana foi a São Paulo , não é ?"\n,\n2,NA\n',
    "one-column.csv": 'text\nAna foi a São Paulo , não é ?\n"NA"\n',
    "t.tsv": "text\tid\nAna foi a São Paulo , não é ?\t1\nNA\t2\n",
    "t.conll": "\n".join("".join(f"{word} X O\n" for word in text.split()) for text in TEXTS),
}


def write_file(path, content):
    data = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_text_format(tmp_path, name, suffix, encoding):
    path = write_file(tmp_path / (name + suffix), FORMS[name].encode(encoding))
    assert list(read_texts(path, encoding="cp1252")) == TEXTS
    assert encoding == "cp1252" or list(read_texts(path)) == TEXTS


def test_rows_keep_their_other_fields(tmp_path):
    rows = [{"id": 2**70, "text": " a\u2028b ", "meta": {"x": None}}, {"text": ""}]
    jsonl = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    assert list(read_rows(write_file(tmp_path / "t.jsonl", jsonl))) == rows
    assert list(read_rows(write_file(tmp_path / "t.csv", 'ID;TEXT;note\n007;"a\n""b"""\n'))) == [
        {"ID": "007", "text": 'a\n"b"', "note": ""}
    ]


def test_lone_surrogate_is_replaced_in_place(tmp_path):
    path = write_file(tmp_path / "t.jsonl", r'{"text": "\ud83d\ude00 a \ud83d"}')
    assert list(read_texts(path)) == ["😀 a \ufffd"]


def test_directory_is_sorted_and_each_txt_is_one_document(tmp_path):
    for name in ["c.txt.gz", "a.TXT", "b/z.txt", ".hidden.txt", ".git/x", "~$a.txt", "#a.txt#"]:
        write_file(tmp_path / name, f"{name}\r\nend")
    write_file(tmp_path / "d.jsonl", '{"text": "1"}\n{"text": "2"}')
    assert list(read_texts(tmp_path)) == ["a.TXT\nend", "b/z.txt\nend", "c.txt.gz\nend", "1", "2"]
    files = [row.get("file") for row in read_rows(tmp_path)]
    assert files == ["a.TXT", "b/z.txt", "c.txt.gz", None, None]


def test_docbin_gives_only_text(tmp_path):
    doc = spacy.blank("en")("Ana  left.")
    doc.ents = [Span(doc, 0, 1, "PER")]
    DocBin(docs=[doc]).to_disk(tmp_path / "t.spacy")
    assert list(read_rows(tmp_path / "t.spacy")) == [{"text": "Ana  left."}]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("-DOCSTART- O\n\nA B-X\nb O\n\n\n# O\n-DOCSTART- O\nd O", ["A b\n#", "d"]),
        ("# id = 1\nNew York\tB-LOC\n\n1\tO\n2\tO\n", ["New York", "1 2"]),
        ("1\tVa\tO\n2-3\tal\t_\n2\ta\tO\n3\tel\tO\n3.1\tx\tO\n\n1\tSí\tO\n", ["Va al", "Sí"]),
        ("2024 CD O\n\nIt PRP O\nis VBZ O\n", ["2024", "It is"]),
        ("token\ttag\n#note\n# a note\n#Oslo\tB-X\n#\tO\nb\tO\n", ["#Oslo # b"]),
        ("# a note\nNew York B-X\n  O\nb O\nc O\nd O\n", ["New York   b c d"]),
        ("#\turl\t[date]\n1\ta\tO\n2\t#\tO\n", ["a #"]),
        ("# text = Hi,  you\n1\tHi\tO\n2\t,\tO\n3\tyou\tO\n", ["Hi,  you"]),
        ("1\tHi\tSpaceAfter=No\n2\t,\t_\n3\tyou\t_\n", ["Hi, you"]),
        ("北 B-LOC\n京 I-LOC\n2 O\n0 O\n\n東京 B-LOC\nの O\nJR O\n", ["北京20", "東京のJR"]),
    ],
)
def test_conll_gives_only_text(tmp_path, content, texts):
    assert list(read_rows(write_file(tmp_path / "t.conll", content))) == [
        {"text": t} for t in texts
    ]


def test_utf8_that_starts_late_or_is_cut_by_the_sample(tmp_path):
    for start in ["a" * SAMPLE_BYTES, "a" * (SAMPLE_BYTES - 1), "a" + "é" * SAMPLE_BYTES]:
        assert list(read_texts(write_file(tmp_path / "t.txt", start + "é"))) == [start + "é"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"text": "a"}\n\n{"text": "b', "line 3: invalid JSON"),
        ("t.jsonl", '[{"text": "a"}, 1]', "line 1, item 2: this is not a JSON object"),
        ("t.jsonl", '{"body": "a"}', 'line 1: there is no "text" key'),
        ("t.jsonl", '{"text": null}', 'line 1: "text" is not a string'),
        ("t.csv", "id,body\n1,a\n", "no header with a 'text' column"),
        ("t.csv", "id,text\n1,Hello, Ana\n", "line 2: 3 cells"),
        ("t.csv", "id,text\n1,Hello\nAna\n", "line 3: .* no 'text' cell"),
        ("t.csv", 'id,text\n1,a\n2,"Hi," I said\n', "line 3: .* quote"),
        ("t.tsv", 'id\ttext\tnote\n1\t"a\n2\tb"\n', "line 2: .* several rows"),
        ("t.tsv", 'text\n"a\nb"\n', "line 2: .* several rows"),
        ("t.csv", "kind,body\nimage,a\ntext,b\ntext,c\n", "--text-column"),
        ("t.csv", "body\nhello\ntext\nmore\n", "--text-column"),
        ("t.jsonl", '{"text": "a", "n": 1e999}', "line 1: a number is too large"),
        pytest.param("t.json", "\n[" + "7" * 5_000 + "]", "line 2: a number is too", id="integer"),
        pytest.param("t.json", "[" * 1_000_000, "line 1: .* nested", id="unclosed nesting"),
        pytest.param("t.jsonl", '{"a":' * 200 + "1" + "}" * 200, "nested", id="nesting"),
        (
            "t.txt",
            "São Tomé\nZürich\n".encode() + b"caf\xe9 \n",
            "line 3: the encoding is not UTF-8",
        ),
        ("t.conllu", "1\ta\t_\n2\n", "line 2: expected a token index"),
        ("t.spacy", "not a DocBin", "as a DocBin"),
        ("t.docx", "a", "unknown suffix"),
    ],
)
def test_bad_input_names_the_file_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        list(read_rows(write_file(tmp_path / name, content)))
    assert name in str(caught.value)


def test_missing_path_is_refused_before_reading(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_texts(tmp_path / "t.jsonl")


def test_truncated_gzip(tmp_path):
    path = tmp_path / "t.txt.gz"
    path.write_bytes(gzip.compress(b"Some text\n")[:-9])
    with pytest.raises(InputError, match="truncated"):
        list(read_texts(path))


@pytest.mark.parametrize(
    ("name", "form"),
    [("t.txt", "%s\n"), ("t.csv", "text\n%s"), ("t.jsonl", '{"text": "%s"}'), ("d/t.txt", "%s")],
)
def test_document_limit(tmp_path, name, form):
    path = tmp_path / name.split("/")[0]
    write_file(tmp_path / name, form % ("a" * MAX_DOCUMENT_LENGTH))
    assert [len(text) for text in read_texts(path)] == [MAX_DOCUMENT_LENGTH]
    write_file(tmp_path / name, form % ("a" * (MAX_DOCUMENT_LENGTH + 1)))
    with pytest.raises(InputError, match=r"line \d: the document is longer than 10,000,000"):
        list(read_texts(path))


@pytest.mark.parametrize(("name", "form"), [("t.csv", "%s\n"), ("t.jsonl", '{"text": "%s"}\n')])
def test_memory_does_not_grow_with_the_corpus(tmp_path, name, form):
    path = write_file(tmp_path / name, form % "text" + form % ("Olá Ana " * 2000) * 1500)
    tracemalloc.start()
    count = sum(text != "text" for text in read_texts(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 1500
    assert peak < path.stat().st_size / 2


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('1\t"Go.\n2\tNow."\n3\t"Yes"\n', ['"Go.', 'Now."', '"Yes"']),
        ('1\t"Hi," I said\n2\t5" nail\n', ['"Hi," I said', '5" nail']),
        ('1\t"Go.\nNow."\n2\t"a ""b""\tc"\n', ["Go.\nNow.", 'a "b"\tc']),
        ("1\t'-ase is a suffix\n", ["'-ase is a suffix"]),
    ],
)
def test_plain_and_quoted_tsv(tmp_path, content, expected):
    assert list(read_texts(write_file(tmp_path / "t.tsv", f"id\ttext\n{content}"))) == expected


def test_selected_column_in_every_tabular_source(tmp_path):
    frame = pd.DataFrame({"id": [1, 2], "text": ["x", "y"], "body": ["Hi, Ana", None]})
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx")
    frame.fillna("").to_json(tmp_path / "t.json", orient="records", indent=2)
    for source in frame, *tmp_path.iterdir():
        assert list(read_texts(source, text_column="body")) == ["Hi, Ana", ""]
        assert [row["text"] for row in read_rows(source, text_column="body")] == ["x", "y"]


def test_dataframe_gives_a_text_for_every_row():
    assert list(read_texts(pd.DataFrame({"text": ["a", None, 7]}))) == ["a", "", "7"]


def test_repeated_column_names_are_kept(tmp_path):
    rows = read_rows(write_file(tmp_path / "t.csv", "n,text,n\n1,a,2"))
    assert list(rows) == [{"n": "1", "text": "a", "n.1": "2"}]


def test_markdown_file_is_one_document(tmp_path):
    text = "# Trip\n\n- **Oslo**\n- Lima\n"
    assert list(read_rows(write_file(tmp_path / "t.md", text))) == [{"file": "t.md", "text": text}]


@pytest.mark.parametrize("width", [50, 72, 100])
def test_wrapped_prose_is_joined_with_the_same_offsets(tmp_path, sample_texts, width):
    paragraphs = [" ".join(text.split()) for text in sample_texts[:20]]
    options = {"break_on_hyphens": False, "break_long_words": False}
    content = "\n\n".join(textwrap.fill(text, width, **options) for text in paragraphs)
    assert list(read_texts(write_file(tmp_path / "t.txt", content))) == paragraphs
    assert list(read_texts(tmp_path)) == ["\n\n".join(paragraphs)]


@pytest.mark.parametrize(
    "template",
    ["Order {} was shipped to the depot in Lyon.", "play track {} from my evening list in the car"],
)
def test_lines_of_equal_length_stay_separate(tmp_path, template):
    lines = [template.format(number) for number in range(30)]
    assert list(read_texts(write_file(tmp_path / "t.txt", "\n".join(lines)))) == lines
