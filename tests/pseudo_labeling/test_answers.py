"""How answers correct the matches and the pseudo-labels."""

from dataclasses import replace

import numpy as np
import pytest
import spacy

from spacy_pu_ner.gazetteer.blocklist import Blocklist
from spacy_pu_ner.io.annotations import Gold, read_gold
from spacy_pu_ner.pseudo_labeling.answers import add_answers, spread_answers
from spacy_pu_ner.text.occurrences import find_occurrences
from spacy_pu_ner.text.spans import SpanTable

TEXTS = ["May saw the Beatles in Lima", "May met the Beatles at Lima Bank in Lima"]
TERMS = {"LOC": ["Lima"], "ORG": ["Lima Bank"], "PER": ["May"]}
TOKENIZER = spacy.blank("en").tokenizer


def create_answer(subject, *mentions):
    """An answer about the string `subject` of the first text."""
    text, start = TEXTS[0], TEXTS[0].index(subject)
    spans = [[text.index(x), text.index(x) + len(x), label] for x, label in mentions]
    bounds = [start, start + len(subject)]
    return {"text": text, "spans": spans, "partial": True, "annotated_range": bounds}


def build_gold(corpus, *answers):
    annotations = read_gold(answers, corpus.labels, TOKENIZER).annotations
    return Gold.from_annotations(annotations, corpus.labels, corpus.docs)


def describe_spans(corpus, spans):
    pairs = zip(corpus.tokens.get_texts(spans), spans.label, strict=True)
    return ", ".join(f"{text}/{corpus.labels[label]}" for text, label in pairs)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (
            [create_answer("May")],
            "the Beatles/PER, Lima/LOC, the Beatles/PER, Lima Bank/ORG",
        ),
        (
            [create_answer("the Beatles", ("Beatles", "ORG"))],
            "May/PER, Beatles/ORG, Lima/LOC, May/PER, Beatles/ORG, Lima Bank/ORG",
        ),
        (
            # The later answer holds. It tags the missed occurrence, but not the one in a mention.
            [create_answer("Lima"), create_answer("Lima", ("Lima", "PER"))],
            "May/PER, the Beatles/PER, Lima/PER, May/PER, the Beatles/PER, Lima Bank/ORG, Lima/PER",
        ),
    ],
)
def test_an_answer_spreads_to_equal_strings(build_inputs, answers, expected):
    corpus = build_inputs(TEXTS, TERMS).corpus
    spans = SpanTable.from_rows(
        [(0, 1, 2), (2, 4, 2), (5, 6, 0), (6, 7, 2), (8, 10, 2), (11, 13, 1)]
    )
    spans = spread_answers(corpus, build_gold(corpus, *answers), spans)
    assert describe_spans(corpus, spans[spans.score > 0.5]) == expected


def test_answers_join_the_matches_and_what_they_contradict_is_rejected(build_inputs):
    inputs = build_inputs(TEXTS, TERMS, blocklist=Blocklist({"*": ["met"]}))
    corpus = inputs.corpus
    gold = build_gold(corpus, create_answer("May"), create_answer("Beatles", ("Beatles", "ORG")))
    previous = SpanTable.from_rows([(2, 4, 2)])
    supervision = replace(inputs.supervision, gold=gold, previous_predictions=previous)
    inputs = add_answers(replace(inputs, supervision=supervision))
    assert corpus.tokens.get_texts(inputs.rejected) == ["May", "the Beatles", "met"]
    assert (
        describe_spans(corpus, inputs.matches[inputs.matches.start < 6]) == "Beatles/ORG, Lima/LOC"
    )


def test_occurrences_equal_those_of_brute_force(build_inputs, rng):
    texts = [" ".join(rng.choice(["x", "y", "z"], 12)) for _ in range(8)]
    corpus = build_inputs(texts, {"A": ["x"]}).corpus
    words, starts = corpus.tokens.text.tolist(), np.arange(1, 96, 12)
    spans = SpanTable.from_rows((start, start + rng.integers(1, 5), 0) for start in starts)
    found, found_ids, span_ids = find_occurrences(corpus.tokens, corpus.token_ids, spans)
    for (start, end, _), string_id in zip(spans.to_rows(), span_ids, strict=True):
        size = end - start
        expected = [
            i for i in range(96) if i % 12 + size <= 12 and words[i : i + size] == words[start:end]
        ]
        assert found.start[found_ids == string_id].tolist() == expected
