"""The concept index: variants of names, scores, and its arrays against brute force."""

import random

import numpy as np
import pytest

from spacy_pu_ner import Concept
from spacy_pu_ner.linking.index import VARIANT_SCORE, ConceptIndex
from spacy_pu_ner.linking.ragged import RaggedArray


def build_index(*names, lang="en"):
    """Each argument is a concept's names, separated by "|"."""
    rows = [row.split("|") for row in names]
    return ConceptIndex([Concept(row[0], "X", row[0], tuple(row[1:])) for row in rows], lang)


def get_scores(index, text):
    return {index.concepts[match.concept].id: match.score for match in index.find_matches(text)}


@pytest.mark.parametrize(
    ("lang", "name", "mention", "expected"),
    [
        ("en", "Crohn's Disease", "CROHN’S  disease", 1),
        ("en", "Crohn's Disease", "Crohn disease", 1),
        ("en", "Diabetes Mellitus, Type 2", "type II diabetes mellitus", VARIANT_SCORE),
        ("en", "alpha-Thalassemia", "α thalassemias", VARIANT_SCORE),
        ("en", "Coca-Cola", "CocaCola", VARIANT_SCORE),
        ("en", "PlayStation 5", "play station5", VARIANT_SCORE),
        ("en", "!!!", "!!!", 1),
        ("fr", "L'Oréal", "OREAL", 1),
        ("es", "Banco Central", "bancos centrales", VARIANT_SCORE),
        ("ru", "Московский университет", "Московского университета", VARIANT_SCORE),
        ("zh", "北京大学", "北京 大学", 1),
    ],
)
def test_a_variant_of_a_name_matches_it(lang, name, mention, expected):
    index = build_index("Other name", name, "Crohn Foundation", "PlayStation 4", lang=lang)
    assert index.find_best_matches(mention) == [(1, name, expected)]


def test_the_score_is_the_weighted_geometric_mean_of_both_coverages():
    index = build_index("red fox", "red deer", "grey wolf")
    common, rare = 1 + np.log(3 / 2), 1 + np.log(3)
    precision, recall = rare / (rare + common), 1 / 2
    expected = 0.97 * precision**0.7 * recall**0.3
    assert get_scores(index, "grey fox")["red fox"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("mention", ["haemophilia", "hemophillia", "emophilia"])
def test_a_misspelling_finds_the_nearest_name(mention):
    best, *_ = build_index("Hemorrhage", "Hemophilia", "Pedophilia").find_matches(mention)
    assert best.name == "Hemophilia"
    assert 0.75 < best.score < VARIANT_SCORE


def test_numbers_and_symbols_distinguish_names():
    index = build_index("Falcon 1200", "Release 1.2", "C", "C++", "C#")
    assert get_scores(index, "Falcon 1201")["Falcon 1200"] < 0.5
    assert get_scores(index, "Release 2.1")["Release 1.2"] < VARIANT_SCORE
    for name in ("C", "C++", "C#"):
        assert [match.name for match in index.find_best_matches(name)] == [name]


def test_synonyms_teach_which_words_are_interchangeable():
    others = "kidney stone", "gall stone"
    synonyms = "renal failure|kidney failure", "renal cyst|kidney cyst"
    before = get_scores(build_index(*others, "renal failure", "renal cyst"), "renal stone")
    after = get_scores(build_index(*others, *synonyms), "renal stone")
    assert before["kidney stone"] == before["gall stone"]
    assert after["kidney stone"] > 0.75 > after["gall stone"]


@pytest.mark.parametrize("mention", ["", "?", "zebra", "fox " * 1_000])
def test_an_unrelated_or_overlong_mention_has_no_match(mention):
    assert build_index("red fox", "!").find_matches(mention) == []


def test_every_name_finds_exactly_the_concepts_that_list_its_words():
    generator = random.Random(0)
    words = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove"]
    rows = [
        [" ".join(generator.sample(words, generator.randint(1, 3))) for _ in range(3)]
        for _ in range(300)
    ]
    index = build_index(*map("|".join, rows))
    for name in {name for row in rows for name in row}:
        key = set(name.split())
        expected = {i for i, row in enumerate(rows) if any(set(x.split()) == key for x in row)}
        assert {match.concept for match in index.find_best_matches(name)} == expected


def test_ragged_array_agrees_with_lists():
    generator = random.Random(0)
    rows = [generator.choices(range(9), k=generator.randrange(5)) for _ in range(40)]
    values = np.array([value for row in rows for value in row])
    array = RaggedArray.from_lengths(values, np.array(list(map(len, rows))))
    selected, transposed = array.select_rows(np.array([7, 0, 7, 39])), array.transpose(10)
    assert [selected[i].tolist() for i in range(4)] == [rows[i] for i in (7, 0, 7, 39)]
    assert array.sum_rows(np.arange(9) * 2).tolist() == [2 * sum(row) for row in rows]
    for value in range(10):
        assert transposed[value].tolist() == [i for i, row in enumerate(rows) if value in row]
