import re
from importlib.resources import files

import pytest
import srsly
from spacy.util import load_config
from typer.testing import CliRunner

from spacy_pu_ner import InputError
from spacy_pu_ner.cli.app import app
from spacy_pu_ner.evaluation.term_checks import (
    SAMPLE_SEED,
    SAMPLE_TOKENS,
    Coverage,
    TermWarning,
    check_terms,
)

TEXTS = [
    "We met Rose and Ana in Paris",
    "Prices rose in Paris and rose in New York",
    "They will fly from Paris to Paris with Ana",
    "So did Washington with Will from Paris",
]
TERMS = {
    "PER": ["Ana", "ANA", "Rose", "Will", "Washington", "Zelda"],
    "LOC": ["Paris", "New York", "washington"],
    "ORG": ["Acme"],
}


def run_check(*arguments):
    result = CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return re.sub(" +", " ", result.output)


def test_coverage_equals_manual_counts():
    report = check_terms(TEXTS, TERMS)
    assert report.token_count == 32
    assert "<td>too few</td>" in report._repr_html_()
    assert report.labels == {
        "LOC": Coverage(terms=3, matched_terms=3, matches=7, rate=8 / 32),
        "ORG": Coverage(terms=1, matched_terms=0, matches=0, rate=0),
        "PER": Coverage(terms=5, matched_terms=4, matches=5, rate=5 / 32),
    }


@pytest.mark.parametrize("convert_case", [str, str.lower, str.upper])
def test_warnings_do_not_depend_on_the_case_of_terms(convert_case):
    report = check_terms(
        TEXTS, {label: list(map(convert_case, terms)) for label, terms in TERMS.items()}
    )
    assert report.ambiguous == [TermWarning(convert_case("washington"), "LOC", 1, "also under PER")]
    assert report.common_words == [
        TermWarning(convert_case("Rose"), "PER", 1, "mostly in lower case"),
        TermWarning(convert_case("Will"), "PER", 1, "a stop word"),
    ]
    assert report.dominant == [
        TermWarning(convert_case("Paris"), "LOC", 5, "71% of the label's matches")
    ]


def test_lower_case_is_expected_for_common_nouns():
    report = check_terms(["She has asthma and gout"], {"DISEASE": ["Asthma", "gout"]})
    assert report.labels["DISEASE"].matches == 2
    assert not report.common_words


def test_the_language_is_identified_and_the_stream_is_read_whole(tmp_path):
    texts = ["Muutin viime vuonna Tampereelta Ouluun, koska sain sieltä töitä."] * 1_100
    report = check_terms(iter(texts), {"LOC": ["Oulu"]}, match_inflections=True)
    assert (report.lang, report.labels["LOC"][:3]) == ("fi", (1, 1, 1_100))
    srsly.write_jsonl(tmp_path / "texts.jsonl", [{"text": texts[0]}])
    srsly.write_json(tmp_path / "terms.json", {"LOC": ["Oulu"]})
    paths = tmp_path / "texts.jsonl", tmp_path / "terms.json"
    assert "language fi" in run_check(*paths)
    assert "Language" not in run_check(*paths, "--lang", "fi")


def test_patterns_and_glued_terms_are_counted():
    terms = {"DRUG": ["heparin", [{"TEXT": {"REGEX": r"^Z\d+$"}}]]}
    report = check_terms(["heparin+Z12 or Z12 or Z7"], terms, "en")
    assert report.labels["DRUG"] == Coverage(terms=2, matched_terms=3, matches=4, rate=4 / 7)


def test_the_sample_is_that_of_the_default_preset():
    config = load_config(files("spacy_pu_ner.configs") / "accurate.cfg", interpolate=True)
    corpus = config["corpora"]["train"]
    assert (corpus["max_tokens"], corpus["seed"]) == (SAMPLE_TOKENS, SAMPLE_SEED)


def test_good_lists_pass(assets):
    output = run_check(assets / "texts.jsonl", assets / "terms")
    assert (output.count(" yes"), output.count(": none.")) == (3, 3)


def test_the_command_names_each_problem(tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    srsly.write_json(tmp_path / "terms.json", TERMS | {"A": ["\x1b[2J"], "B": ["\x1b[2J"]})
    output = run_check(tmp_path / "texts.txt", tmp_path / "terms.json")
    for line in (
        "LOC 3 3 7 25.00% too few",
        "ORG 1 0 0 0.00% no match",
        "washington LOC 1 also under PER",
        r"'\x1b[2J' A 0 also under B",
        "Will PER 1 a stop word",
        "Paris LOC 5 71% of",
    ):
        assert line in output
    output = run_check(tmp_path / "texts.txt", tmp_path / "terms.json", "--show", 1)
    assert "--show 2 lists all" in output
    assert "Will" not in output


@pytest.mark.parametrize(
    ("texts", "lang", "message"), [([" "], "en", "no text"), (TEXTS, "klingon", "no language")]
)
def test_bad_input_is_refused(texts, lang, message):
    with pytest.raises(InputError, match=message):
        check_terms(texts, TERMS, lang)
