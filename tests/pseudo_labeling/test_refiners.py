"""The reliability of matches, and the refiners of matches and of pseudo-labels."""

from dataclasses import replace

import numpy as np

from spacy_pu_ner.pseudo_labeling.abbreviations import AbbreviationRefiner
from spacy_pu_ner.pseudo_labeling.fragments import FragmentRefiner
from spacy_pu_ner.pseudo_labeling.name_joining import NameJoiner
from spacy_pu_ner.text.spans import SpanTable

# Both parts of a name have the same initial, so their vectors are in one cluster.
NAMES = [f"Pat{index} Price{index}" for index in range(40)]
FIRST_NAMES = [name.split()[0] for name in NAMES]
# As in real text, few tokens are in names, and other adjacent tokens have similar vectors too.
TEXTS = [f"we met {name} at the house" for name in NAMES]
TEXTS += ["we were at an old oak in the town"] * 300


def refine_matches(inputs, rng):
    spans = FragmentRefiner().refine_spans(inputs, inputs.matches, rng)
    return list(zip(inputs.corpus.tokens.get_texts(spans), spans.score.tolist(), strict=True))


def test_an_entry_in_capitals_is_unreliable_only_in_a_list_of_mixed_case(build_inputs):
    def get_scores(terms):
        corpus = build_inputs(["we saw Boston and Acme"], {"ORG": terms}).corpus
        return corpus.find_matches({"ORG": terms}).score.tolist()

    assert get_scores(["BOSTON", "Acme"]) == [0, 1]
    assert get_scores(["BOSTON", "ACME"]) == get_scores(["boston", "acme"]) == [1, 1]


def test_first_names_are_extended_to_whole_names(build_inputs, rng):
    inputs = build_inputs(TEXTS, {"PER": FIRST_NAMES})
    assert refine_matches(inputs, rng) == [(name, 1) for name in NAMES]


def test_a_last_name_is_matched_only_in_the_document_of_its_whole_name(build_inputs, rng):
    texts = [*TEXTS, "we met Pat0 Price0 and then Price0 and Price1 left"]
    matches = refine_matches(build_inputs(texts, {"PER": FIRST_NAMES}), rng)
    assert matches[len(NAMES) :] == [("Pat0 Price0", 1), ("Price0", 1)]


def test_whole_names_are_not_extended_and_a_nested_match_has_a_low_score(build_inputs, rng):
    inputs = build_inputs([*TEXTS, "we saw the Pat0 Price0 Prize there"], {"PER": NAMES})
    *whole, (nested_text, nested_score) = refine_matches(inputs, rng)
    assert whole == [(name, 1) for name in NAMES]
    assert nested_text == "Pat0 Price0"
    assert nested_score < 0.5


def test_a_head_noun_after_a_modifier_has_a_low_score(build_inputs, rng):
    texts = [
        *TEXTS,
        "we saw the cells there",
        "we saw the nerve cells there",
        "the glial cells grew",
    ]
    matches = refine_matches(build_inputs(texts, {"PART": ["cells", "nerve cells"]}), rng)
    assert [(text, score < 0.5) for text, score in matches] == [
        ("cells", False),
        ("nerve cells", False),
        ("cells", True),
    ]


def test_an_abbreviation_follows_its_long_form_in_all_documents_unless_listed(build_inputs, rng):
    texts = ["heart failure (HF) and blood pressure (BP) and liver cancer (LC)", "HF BP LC"]
    inputs = build_inputs(texts, {"A": ["heart failure", "liver cancer"], "B": ["LC"]})
    spans = inputs.corpus.find_matches(
        {"A": ["heart failure", "blood pressure", "liver cancer"], "B": ["LC", "BP"]}
    )
    spans = replace(spans, score=np.array([0.9, 0.1, 0.8, 0.7, 0.6, 0.8, 0.6]))
    refined = AbbreviationRefiner().refine_spans(inputs, spans, rng)
    assert inputs.corpus.tokens.get_texts(refined)[-3:] == ["HF", "BP", "LC"]
    assert refined.label[-3:].tolist() == [0, 0, 1]
    assert refined.score[-3:].tolist() == [0.9, 0.1, 0.6]


def join_names(inputs, rows, scores, rng):
    candidates = replace(SpanTable.from_rows(rows), score=np.array(scores, dtype=float))
    spans = NameJoiner().refine_spans(inputs, candidates, rng)
    return list(zip(inputs.corpus.tokens.get_texts(spans), spans.score.tolist(), strict=True))


def test_capitalised_parts_are_joined_across_a_hyphen_but_not_a_dash(build_inputs, rng):
    inputs = build_inputs(["Rolls-Royce saw Oslo - Rome"], {"ORG": ["Oslo"]})
    rows = [(0, 1, 0), (1, 2, 0), (2, 3, 0), (4, 5, 0), (6, 7, 0)]
    expected = [("Rolls-Royce", 2), ("Oslo", 1), ("Rome", 1)]
    assert join_names(inputs, rows, [2, -1, 0, 1, 1], rng) == expected


def test_a_stop_word_joins_two_parts_only_where_its_vector_resembles_them(build_inputs, rng):
    inputs = build_inputs(["Bank of Bern", "Bob of Bath", *["one of two"] * 20], {"X": ["Bob"]})
    inputs.encoded.components[1] += 3 * inputs.encoded.components[0]
    rows = [(0, 1, 0), (2, 3, 0), (3, 4, 0), (5, 6, 0)]
    expected = [("Bank of Bern", 2), ("Bob", 1), ("Bath", 1)]
    assert join_names(inputs, rows, [0, 2, 1, 1], rng) == expected
