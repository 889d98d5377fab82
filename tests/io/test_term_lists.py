import csv
import datetime
import gzip
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spacy_pu_ner.errors import InputError
from spacy_pu_ner.io.tables import write_csv
from spacy_pu_ner.io.term_lists import Concept, read_concepts, read_terms, read_vocabulary

TERMS = {"LOC": ["São Paulo", "Zürich", "'s-Hertogenbosch"], "ORG": ["NA", "None", "007", "A, B"]}
ROWS = [(term, label) for label, terms in TERMS.items() for term in terms]


def write_file(path, text, encoding="utf-8"):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def format_table(header="term,label", row='"{0}",{1}', end="\n"):
    return end.join([header, *(row.format(*cells) for cells in ROWS)]) + end


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        format_table(),
        format_table(end="\r\n"),
        format_table(end="\r"),
        format_table("term;label", "{0};{1}"),
        format_table("term\tlabel", "{0}\t{1}"),
        format_table("term|label", "{0}|{1}"),
        format_table('"term";"label"', '"{0}";"{1}"'),
        format_table("term, label", '"{0}", {1}'),
        format_table("label, term", '{1}, "{0}"'),
        format_table(" Term ;LABEL ", " {0} ; {1}\xa0"),
        format_table(",Label,count,Term,", '0,{1},3,"{0}",'),
        format_table(row='"{0}",{1},'),
        format_table(end="\n\n,\n  \n"),
        "sep=;\nOur term list, by label;\n;\n" + format_table("term;label", "{0};{1}"),
        format_table() + "\ufeff" + format_table(),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read_terms(write_file(tmp_path / "terms.CSV", text)) == TERMS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_encodings(tmp_path, encoding):
    assert read_terms(write_file(tmp_path / "terms.csv", format_table(), encoding)) == TERMS


@pytest.mark.parametrize("term", ["é", "中", "~{ab~}", "a +AGEAYgBj- b", "%PDF-é", "\x1b[1mUS"])
def test_utf8_that_looks_like_something_else(tmp_path, term):
    assert read_terms(write_file(tmp_path / "X.txt", term)) == {"X": [term]}


@pytest.mark.parametrize(
    ("encoding", "terms"),
    [
        ("cp1251", ["Москва", "Нижний Новгород", "Российская академия наук", "Новая газета"]),
        ("gb18030", ["北京大学", "中国人民银行", "上海市人民政府", "新华社", "国务院"]),
    ],
)
def test_legacy_encoding_is_used_if_given(tmp_path, encoding, terms):
    path = write_file(tmp_path / "X.txt", "\n".join(terms), encoding)
    unicode_path = write_file(tmp_path / "Y.txt", "Łódź")
    assert read_terms(path, unicode_path, encoding=encoding) == {"X": terms, "Y": ["Łódź"]}


@pytest.mark.parametrize("encoding", ["cp1250", "iso8859-2", "mac-latin2"])
@pytest.mark.parametrize("line_count", [0, 100])
def test_uncertain_encoding_is_refused(tmp_path, sample_texts, encoding, line_count):
    lines = [text[:80].encode("ascii", "ignore").decode() for text in sample_texts[:line_count]]
    path = write_file(tmp_path / "X.txt", "\n".join([*lines, "Wrocław"]), encoding)
    with pytest.raises(InputError, match=r"line \d+: the encoding .* --encoding"):
        read_terms(path)


@pytest.mark.parametrize("encoding", ["nonsense", "zip"])
def test_unknown_encoding_is_refused(tmp_path, encoding):
    with pytest.raises(InputError, match="--encoding must be"):
        read_terms(write_file(tmp_path / "X.txt", "a"), encoding=encoding)


def test_directory_of_every_format(tmp_path):
    write_file(tmp_path / "LOC.txt", "Oslo \r\n\r\nNA\0\nOslo")
    write_file(tmp_path / "EMPTY.txt", "")
    write_file(tmp_path / "a.json", '{"LOC": ["Rome"], "ORG": [3.10], "ORG": ["None"]}')
    patterns = [
        {"label": "LOC", "pattern": "Lima", "id": "lima"},
        {"label": "LOC", "pattern": [{"LOWER": "san"}, {"orth": "José"}]},
    ]
    write_file(tmp_path / "more" / "b.jsonl", "\n".join(map(json.dumps, patterns)))
    (tmp_path / "PER.txt.gz").write_bytes(gzip.compress(b"Ana\n"))
    for clutter in [".DS_Store", "~$a.xlsx", ".~lock.a.csv#", "LOC.txt~", "README.txt"]:
        write_file(tmp_path / clutter, "clutter")
    assert read_terms(str(tmp_path)) == {
        "EMPTY": [],
        "LOC": ["Oslo", "NA", "Rome", "Lima", patterns[1]["pattern"]],
        "ORG": ["3.10", "None"],
        "PER": ["Ana"],
    }


def test_spellings_of_a_label_join_the_usual_one(tmp_path):
    text = "term,label\na,org\nb,ORG\nc,ORG\nd,ＯＲＧ.\ne,Cafe\u0301\nf,Café\n"
    assert read_terms(write_file(tmp_path / "t.csv", text)) == {
        "ORG": [*"abcd"],
        "Café": ["e", "f"],
    }


def test_workbook_with_notes_and_several_sheets(tmp_path):
    path = save_workbook(
        tmp_path / "terms.xlsx",
        notes=[["Read me"]],
        main=[["Title"], [], [None, "Label", "Term"], *([None, b, a, "note"] for a, b in ROWS)],
        more=[["term", "label"], [747, "X"], [], [True, "X"], [7, "X"]],
    )
    book = openpyxl.load_workbook(path)
    book["more"]["A5"].number_format = "000"
    book.save(path)
    assert read_terms(path) == TERMS | {"X": ["747", "TRUE", "007"]}


@pytest.mark.parametrize("value", [datetime.date(2020, 9, 2), "#NAME?"])
def test_term_that_the_spreadsheet_rewrote(tmp_path, value):
    path = save_workbook(tmp_path / "t.xlsx", genes=[["term", "label"], [], [value, "GENE"]])
    with pytest.raises(InputError, match="sheet 'genes', row 3: a cell was converted"):
        read_terms(path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", 'Title\nterm,label\n"a\nb",X\nSmith, John,PER\n', "line 5: 3 cells"),
        ("t.csv", "term,label,note\nSmith, John,PER,\n", "line 2: 4 cells"),
        ("t.csv", "term,label\na,X\nb,\n", "line 3: the label is missing"),
        ("t.csv", "term,label\n,X\n", "line 2: the term is missing"),
        pytest.param("X.txt", "a\n" + "b" * 1_001, "line 2: the term is longer", id="long term"),
        ("t.csv", 'term,label\na,"X\nY"\n', "line 2: .* control character"),
        ("t.csv", 'term,label\n"a,X\nb,X\n', "line 2: .* unmatched quote"),
        ("t.csv", "term,label,Term\na,X,b\n", "both 'term' and 'Term'"),
        ("t.csv", "name,kind\na,X\n", "no 'term' and 'label' columns.* --label-column"),
        ("t.csv", "name,word,type\na,b,X\n", "both 'name' and 'word'"),
        ("t.csv", "Begriff,Art\nOslo,Ort\nLima,Ort\nBonn,Ort\n", "line 1: cannot identify"),
        ("t.csv", "Oslo,Norway\nLima,Peru\n", "line 1: cannot identify"),
        ("LOC.csv", "Lyon,FR\nNice,FR\nLima,PE\n", "line 1: cannot identify"),
        ("t.csv", "CITY\nOslo\nLima\n", "line 1: cannot identify"),
        ("t.csv", 'term,label,synonyms\na,X,"b, c"\n', "line 2: .* one synonym or several"),
        ("t.json", '{"X\\udc00": ["a"]}', "a surrogate"),
        ("t.jsonl", '{"label": "X", "pattern": "a \\ud83d"}', "line 1: .* lone surrogate"),
        ("X.obo", "[Term]\nno colon\n", "as OBO"),
        ("t.parquet", "term,label", "as Parquet"),
        ("t.csv", "term,label\n", "holds no terms"),
        ("X.txt", "\n \n", "holds no terms"),
        ("X.txt", "a\nb\tX\n", "line 2: the line has several columns"),
        ("t.json", '{\n"X": ["a",]}', "line 2: invalid JSON"),
        ("t.json", '"a"', "not a JSON object"),
        ("t.json", '{"X": "abc"}', "key 'X': the value is not a list"),
        ("t.jsonl", '\n{"pattern": "a"}', "line 2: the label is missing"),
        ("t.jsonl", '{"label": "X", "pattern": [{"COLOUR": "red"}]}', "line 1: invalid token"),
        ("t.jsonl", '{"label": "X", "pattern": [{"TEXT": {"REGEX": "("}}]}', "invalid regular"),
        ("t.xlsx", "term,label", "Cannot read the workbook"),
        ("t.pdf", "a", "unknown suffix"),
    ],
)
def test_bad_input_names_the_file_and_the_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message) as caught:
        read_terms(write_file(tmp_path / name, text))
    assert name in str(caught.value)


def test_missing_path_empty_directory_and_stray_file(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_terms(tmp_path / "terms")
    with pytest.raises(InputError, match="has no files"):
        read_terms(tmp_path)
    write_file(tmp_path / "LOC.txt", "Oslo")
    write_file(tmp_path / "ORG.docx", "UN")
    with pytest.raises(InputError, match=r"ORG\.docx has an unknown suffix"):
        read_terms(tmp_path)


def test_written_text_stays_text_in_a_spreadsheet(tmp_path):
    risky = ["=1+1", "+44", "-ase", "@ana", " =A1", "\tx", "'=A1", "007", "1/2", "SEPT2", "true"]
    safe = ["Oslo", "'90s", "'96", "NA", "3M"]
    path = tmp_path / "out.csv"
    write_csv(path, ["term", "score"], [(term, -0.5) for term in risky + safe])
    with path.open(encoding="utf-8-sig", newline="") as stream:
        _, *rows = csv.reader(stream, quoting=csv.QUOTE_NONNUMERIC)
    assert rows == [[f"'{term}", -0.5] for term in risky] + [[term, -0.5] for term in safe]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.text("'\"=+-@,;|\t\r\n 07/eé中\\", min_size=1).map(str.strip).filter(bool),
        min_size=1,
        unique=True,
    )
)
def test_written_terms_read_back_exactly(tmp_path_factory, terms):
    path = tmp_path_factory.getbasetemp() / "learned_terms.csv"
    write_csv(path, ["term", "label", "count"], [(term, "=X", 3) for term in terms])
    assert read_terms(path) == {"=X": terms}


CITIES = {"CITY": ["Lyon", "Porto", "Graz"], "FIRM": ["Acme"]}


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("t.csv", "Entity,Entity Type\nLyon,CITY\nPorto,CITY\nGraz,CITY\nAcme,FIRM", {}),
        ("t.csv", "Lyon;CITY\nPorto;CITY\nGraz;CITY\nAcme;FIRM", {}),
        ("t.tsv", "FIRM\tAcme\nCITY\tLyon\nCITY\tPorto\nCITY\tGraz", {}),
        ("t.csv", "Our lists\n\nCITY,FIRM\nLyon,Acme\nPorto\nGraz,", {}),
        ("t.tsv", "term\tlabel\ta, b\nLyon\tCITY\nPorto\tCITY\nGraz\tCITY\nAcme\tFIRM", {}),
        ("t.csv", "term,label,Alias 1,Alias 2\nLyon,CITY,Porto,Graz\nAcme,FIRM,,", {}),
        ("t.csv", "term,label,synonyms\nLyon,CITY,Porto; Graz\nAcme,FIRM,", {}),
        ("t.csv", "term,label,synonyms\nLyon,CITY,\"['Porto', 'Graz']\"\nAcme,FIRM,[]", {}),
        (
            "t.csv",
            "label,Art,name\nLyon,CITY,a\nPorto,CITY,b\nGraz,CITY,c\nAcme,FIRM,d",
            {"term_column": "label", "label_column": "art"},
        ),
        (
            "t.json",
            '[{"name": "Lyon", "type": "CITY", "aliases": ["Porto", "Graz"]},'
            '{"name": "Acme", "type": "FIRM"}]',
            {},
        ),
    ],
)
def test_table_layouts(tmp_path, name, text, options):
    assert read_terms(write_file(tmp_path / name, text), **options) == CITIES


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("CITY.csv", "Lyon\nPorto\n", {}),
        ("CITY.csv", "city\nLyon\nPorto\n", {}),
        ("CITY.csv", "id,name,description\n1,Lyon,a\n2,Porto,b\n", {}),
        ("CITY.csv", "Stadt,Land\nLyon,FR\nPorto,PT\n", {"term_column": "Stadt"}),
        ("CITY.json", '["Lyon", "Porto"]', {}),
    ],
)
def test_file_name_is_the_default_label(tmp_path, name, text, options):
    assert read_terms(write_file(tmp_path / name, text), **options) == {"CITY": ["Lyon", "Porto"]}


def test_selected_column_must_exist_unless_there_are_several_files(tmp_path):
    learned = write_file(tmp_path / "learned.csv", "term,label,count\nAcme,FIRM,3")
    cities = write_file(tmp_path / "CITY.csv", "Stadt,Land\nLyon,FR\nPorto,PT\nGraz,AT")
    assert read_terms(cities, learned, term_column="Stadt") == CITIES
    with pytest.raises(InputError, match="no term column 'Stadt'"):
        read_terms(learned, term_column="Stadt")


def test_dataframes_and_parquet(tmp_path):
    columns = {"id": [7, None], "term": ["Lyon", "Acme"], "label": ["CITY", "FIRM"]}
    frame = pd.DataFrame(columns | {"synonyms": [["Porto", "Graz"], None]})
    frame.to_parquet(path := tmp_path / "t.parquet")
    expected = CITIES, [Concept("7", "CITY", "Lyon", ("Porto", "Graz"))], ()
    for source in frame, frame.set_index("id"), path, pd.read_parquet(path), pa.table(frame):
        assert read_vocabulary(source) == expected
    wide = pd.DataFrame({"CITY": CITIES["CITY"], "FIRM": ["Acme", None, None]})
    assert read_terms(wide) == CITIES
    with pytest.raises(InputError, match="no 'label' column"):
        read_terms(frame[["term"]])


def test_json_label_can_be_a_column_name(tmp_path):
    terms = {"name": ["Eva"], "type": ["b"]}
    assert read_terms(write_file(tmp_path / "t.json", json.dumps(terms))) == terms


def test_wrong_encoding_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 1: the encoding is not utf-16"):
        read_terms(write_file(tmp_path / "X.txt", "a\n"), encoding="utf-16")


def test_sheet_per_label(tmp_path):
    sheets = {label: [[term] for term in terms] for label, terms in CITIES.items()}
    assert read_terms(save_workbook(tmp_path / "t.xlsx", **sheets)) == CITIES


def test_workbook_escapes_and_formulas(tmp_path):
    rows = [["term", "label", "note"], ["Lyon_x000D_", "CITY", "=1+1"], ["a_xD83D__xDE00_", "CITY"]]
    assert read_terms(save_workbook(tmp_path / "t.xlsx", a=rows)) == {"CITY": ["Lyon", "a😀"]}
    with pytest.raises(InputError, match="row 4: a cell is a formula with no stored result"):
        read_terms(save_workbook(tmp_path / "t.xlsx", a=[*rows, ["=A2", "=B2"]]))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["CITY/a.txt", "CITY/b.txt", "FIRM/a.txt"], {"CITY": ["0", "1"], "FIRM": ["2"]}),
        (["new/CITY.txt", "old/CITY.txt"], {"CITY": ["0", "1"]}),
        (["city.txt", "more/city.txt"], {"city": ["0", "1"]}),
        (["LICENSE.txt", "README/a.txt"], {"LICENSE": ["0"], "README": ["1"]}),
        (["city/list.txt", "firm/list.txt"], None),
        (["CITY/US.txt"], None),
    ],
)
def test_label_directories(tmp_path, names, expected):
    for index, name in enumerate(names):
        write_file(tmp_path / name, str(index))
    if expected:
        assert read_terms(tmp_path) == expected
    else:
        with pytest.raises(InputError, match="could be"):
            read_terms(tmp_path)


def test_licence_notice_is_skipped_with_a_warning(tmp_path, caplog):
    write_file(tmp_path / "X.txt", "a")
    write_file(tmp_path / "LICENSE.txt", "You may use these lists for any purpose if you say so.\n")
    assert read_terms(tmp_path) == {"X": ["a"]}
    assert "LICENSE.txt" in caplog.text


def test_patterns_are_unchanged_and_their_ids_are_concepts(tmp_path):
    rule = [{"TEXT": {"REGEX": r"^v\d+$"}}, {"LENGTH": 2, "OP": "?"}]
    literal = [{"LOWER": "big"}, {"LOWER": "apple"}]
    rows = [
        {"label": "X", "pattern": "New York", "id": "nyc"},
        {"label": "X", "pattern": rule, "id": "version"},
        {"label": "X", "pattern": rule},
        {"label": "x", "pattern": literal, "id": "nyc"},
    ]
    path = write_file(tmp_path / "t.jsonl", "\n".join(map(json.dumps, rows)))
    assert read_terms(path) == {"X": ["New York", rule, literal]}
    assert read_concepts(path) == [
        Concept("nyc", "X", "New York", ("big apple",)),
        Concept("version", "X", "version"),
    ]


def test_rows_with_one_id_are_one_concept(tmp_path):
    text = "code,term,label,synonyms\n007,a,X,b|c; d\n007,e,X,a\n,f,X,\n"
    path = write_file(tmp_path / "t.csv", text)
    assert read_concepts(path, id_column="code") == [Concept("007", "X", "a", ("b", "c; d", "e"))]
    assert read_vocabulary(path).concepts == []
    with pytest.raises(InputError, match="has no ids"):
        read_concepts(path)


def test_obo(tmp_path):
    text = r"""format-version: 1.4
[Term]
id: A:1
name: liver ! a comment
synonym: "the \"hepar\"" EXACT [] {source="x"}
synonym: "organ" BROAD []
exact_synonym: "iecur" []
[Term]
id: A:2
name: old
is_obsolete: true

[Typedef]
id: part_of
name: part of
"""
    concepts = read_concepts(write_file(tmp_path / "ORGAN.obo", text))
    assert concepts == [Concept("A:1", "ORGAN", "liver", ('the "hepar"', "iecur"))]
