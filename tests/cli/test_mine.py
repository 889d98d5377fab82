import subprocess
import sys

import pytest
import spacy

from spacy_pu_ner import InputError, read_terms
from spacy_pu_ner.baselines.teixeira2011.mining import mine_names
from spacy_pu_ner.cli.mine import mine

ROLES = ["president", "chief executive", "senator"]
TEXTS = ["Ana Lima, president, spoke."] * 4 + ["They met Zoë Ball, senator for Ohio."]


@pytest.fixture(scope="module")
def tokenize():
    return spacy.blank("en").tokenizer


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS), "utf-8")
    (tmp_path / "roles.txt").write_text("\r\n".join(ROLES), "utf-8-sig")
    return tmp_path / "texts.txt", tmp_path / "roles.txt"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ana Lima, president of the club", ["Ana Lima"]),
        ("said Ana Maria Lima, Chief  Executive.", ["Ana Maria Lima"]),
        ("said Ana  Lima ,\tpresident", ["Ana Lima"]),
        ("said E\u0301mile Zola, senator", ["Émile Zola"]),
        ("said Jean-Paul van der Berg, senator", ["Jean-Paul van der Berg"]),
        ("said John F. Doe, senator", ["John F. Doe"]),
        ("But Ana Lima, president, left", ["Ana Lima"]),
        ("Senator Ana Lima, president, left", ["Ana Lima"]),
        ("Yesterday Ana Lima, president, left. It was yesterday.", ["Ana Lima"]),
        ("told the BBC Ana Lima, president", ["Ana Lima"]),
        ("Club News\nAna Lima, president, left", ["Ana Lima"]),
        ("Bill Lima, senator, wrote a bill with Bill Doe.", ["Bill Lima"]),
        ("Tom Ball and Ana Lima, president", ["Ana Lima"]),
        ("At the High Court, president Lima lost. The court is high.", []),
        ("said Lima, president", []),
        ("said Senator Lima, president", []),
        ("said Smith-Jones, president", []),
        ("said Ana Lima president", []),
        ("said Ana Lima, presidential hopeful", []),
        (", president", []),
        ("", []),
    ],
)
def test_pattern(tokenize, text, expected):
    assert list(mine_names([tokenize(text)], ROLES, 1)) == expected


def test_only_occurrences_in_the_pattern_count(tokenize):
    docs = [tokenize(text) for text in [*["Zoë Ball sang."] * 5, *reversed(TEXTS)]]
    assert list(mine_names(docs, ROLES, 1).items()) == [("Ana Lima", 4), ("Zoë Ball", 1)]
    assert mine_names(docs, ROLES, 4) == {"Ana Lima": 4}
    assert mine_names(docs, ROLES, 5) == {}


@pytest.mark.parametrize(
    ("name", "given", "label"),
    [
        ("new/PERSON.txt", None, "PERSON"),
        ("names.csv", None, "PER"),
        ("names.json", "WHO", "WHO"),
        ("names.jsonl", "WHO", "WHO"),
    ],
)
def test_output_reads_as_terms(inputs, tmp_path, name, given, label):
    mine(*inputs, tmp_path / name, min_count=1, label=given)
    assert read_terms(tmp_path / name) == {label: ["Ana Lima", "Zoë Ball"]}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("texts.txt", {}, "would overwrite"),
        ("roles.txt", {}, "would overwrite"),
        ("names.doc", {}, "ends in one of"),
        ("PER.txt", {"label": "WHO"}, "Call it WHO.txt"),
        ("PER.txt", {"lang": "zz"}, "no language 'zz'"),
        ("PER.txt", {"min_count": 5}, "Lower --min-count"),
    ],
)
def test_refusals_change_nothing(inputs, tmp_path, name, options, message):
    (tmp_path / "PER.txt").write_text("Earlier Name\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        mine(*inputs, tmp_path / name, **options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_command_asks_for_four_occurrences(inputs, tmp_path):
    texts, roles = inputs
    program = [sys.executable, "-c", "from spacy_pu_ner.cli.app import main; main()"]
    command = [*program, "mine", texts, "--roles", roles, "-o", tmp_path / "PER.txt"]
    subprocess.run(command, check=True, capture_output=True)
    assert (tmp_path / "PER.txt").read_text() == "Ana Lima\n"
