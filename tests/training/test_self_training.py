"""Self-training, term selection and validation, with a stub trainer."""

from dataclasses import replace

import numpy as np
import pytest
import spacy

from spacy_pu_ner.corpus.supervision import Supervision
from spacy_pu_ner.corpus.training_corpus import TrainingCorpus
from spacy_pu_ner.errors import InputError
from spacy_pu_ner.gazetteer.matcher import TermMatcher
from spacy_pu_ner.text.spans import SpanTable
from spacy_pu_ner.training.self_training import SelfTrainingConfig, run_self_training
from spacy_pu_ner.training.term_selection import LearnedTerm, SelectionCriteria, select_terms
from spacy_pu_ner.training.trainer import Trainer
from spacy_pu_ner.training.validation import (
    HeldOutTerms,
    LabelMetrics,
    compute_validation_score,
    evaluate_held_out_terms,
    sample_held_out_terms,
)

nlp = spacy.blank("en")
CRITERIA = SelectionCriteria(min_count=2, min_fraction=0.9, min_score=0.7, min_word_score=0.9)
LISTED = [f"Port{letter}" for letter in "abcdefghij"]
TERMS = {"LOC": LISTED}
TEXTS = [f"we sailed to {name} today" for name in [*LISTED, "Oslo", "Bergen", "Friday"] * 2]


def make_corpus(texts, terms):
    return TrainingCorpus(list(nlp.pipe(texts)), TermMatcher(terms))


def run_rounds(*answers, terms=TERMS, max_rounds=9, hidden_share=0.2, min_growth=0):
    """Self-train a stub that predicts each of `answers` in turn, and then repeats the last."""
    corpus, calls = make_corpus(TEXTS, terms), []

    class StubTrainer(Trainer):
        def fit(self, supervision, rng):
            learned_terms = (supervision.learned_terms or {}).get("LOC", [])
            calls.append((supervision.terms["LOC"], sorted(learned_terms)))
            return {"LOC": answers[min(len(calls), len(answers)) - 1]}

        def predict_spans(self, state):
            return corpus.find_matches(state)

    trainer = StubTrainer()
    trainer.corpus = corpus
    config = SelfTrainingConfig(CRITERIA, max_rounds, hidden_share, min_growth)
    rng = np.random.default_rng(0)
    result = run_self_training(trainer, Supervision(terms), corpus.find_matches(terms), config, rng)
    return calls, sorted(new.term for new in result.learned_terms), result.history


def test_a_worse_round_is_reverted():
    calls, learned, history = run_rounds([*LISTED, "Oslo"], ["Oslo", "Friday"], [*LISTED, "Bergen"])
    assert [entry.is_accepted for entry in history] == [True, False]
    assert len(calls[0][0]) == 8
    assert "Oslo" in calls[1][1]
    assert calls[2:] == [(LISTED, [])]
    assert learned == ["Bergen"]
    assert "reverted" in history[1].format_summary()


def test_a_better_round_is_kept_and_the_rounds_stop_when_nothing_is_new():
    calls, learned, history = run_rounds(["Oslo"], [*LISTED, "Oslo", "Bergen"], [*LISTED, "Oslo"])
    assert [(entry.learned_term_count, entry.is_accepted) for entry in history] == [
        (0, 1),
        (1, 1),
        (4, 1),
    ]
    assert calls[3:] == [(LISTED, ["Bergen", "Oslo"])]
    assert learned == ["Oslo"]


def test_finding_more_of_the_text_and_no_more_held_out_terms_is_worse():
    _, _, history = run_rounds([*LISTED, "Oslo"], [*LISTED, "Oslo", "Friday", "today"])
    assert [entry.is_accepted for entry in history] == [True, False]


def test_max_rounds():
    calls, _, history = run_rounds(["Oslo"], [*LISTED, "Oslo", "Bergen"], max_rounds=2)
    assert (len(history), calls[2:]) == (2, [(LISTED, ["Oslo"])])


def test_with_nothing_held_out_rounds_go_on_until_no_term_is_new():
    calls, learned, _ = run_rounds(["Oslo"], ["Oslo", "Bergen"], hidden_share=0)
    assert calls == [(LISTED, []), (LISTED, ["Oslo"]), (LISTED, ["Bergen", "Oslo"])]
    assert learned == ["Bergen", "Oslo"]


@pytest.mark.parametrize(("min_growth", "round_count"), [(0.07, 3), (0.1, 2), (0.2, 1)])
def test_rounds_end_when_new_terms_have_too_few_mentions(min_growth, round_count):
    # The new terms have 4 of 24 mentions in round 1, and 2 of 26 in round 2.
    first = [*LISTED, "Oslo", "Bergen"]
    _, _, history = run_rounds(first, [*first, "Friday"], hidden_share=0, min_growth=min_growth)
    assert len(history) == round_count


def test_lists_too_short_to_judge_by_get_one_round():
    calls, _, history = run_rounds(["Oslo"], terms={"LOC": LISTED[:3]})
    assert calls == [(LISTED[:3], [])]
    assert len(history) == 1


@pytest.mark.parametrize(("max_rounds", "hidden_share"), [(0, 0.1), (1, -0.1), (1, 0.9)])
def test_invalid_settings_are_refused(max_rounds, hidden_share):
    with pytest.raises(InputError, match=r"(max_rounds|hidden_share) must be"):
        SelfTrainingConfig(CRITERIA, max_rounds, hidden_share)


@pytest.mark.parametrize(
    ("text", "rows", "score", "expected"),
    [
        ("Oslo , OSLO , Oslo", [(0, 1, 0), (2, 3, 0), (4, 5, 0)], 1, [("Oslo", "LOC", 3, 1)]),
        pytest.param("Oslo", [(0, 1, 0)], 1, [], id="rare"),
        pytest.param("Porta , Porta", [(0, 1, 0), (2, 3, 0)], 1, [], id="known"),
        pytest.param("Oslo , Oslo , Oslo", [(0, 1, 0), (2, 3, 0)], 1, [], id="often untagged"),
        pytest.param("Oslo " * 4, [(i, i + 1, i % 2) for i in range(4)], 1, [], id="two labels"),
        pytest.param("Oslo , Oslo", [(0, 1, 0), (2, 3, 0)], 0.75, [], id="unsure word"),
        ("Oslo Bank Oslo Bank", [(0, 2, 1), (2, 4, 1)], 0.75, [("Oslo Bank", "ORG", 2, 0.75)]),
        ("Oslo Oslo Oslo Bank", [(0, 1, 0), (1, 2, 0), (2, 4, 1)], 1, [("Oslo", "LOC", 2, 1)]),
    ],
)
def test_select_terms(text, rows, score, expected):
    corpus = make_corpus([text], {"LOC": ["Porta"], "ORG": ["Acme"]})
    predictions = replace(SpanTable.from_rows(rows), score=np.full(len(rows), score))
    known = ["porta"]
    assert select_terms(corpus, predictions, known, CRITERIA) == [
        LearnedTerm(*new) for new in expected
    ]


def test_held_out_terms_are_a_seeded_fraction_of_those_in_the_text():
    terms = {"LOC": [*LISTED, "Absent"], "DAY": ["Friday"]}
    corpus = make_corpus(TEXTS, terms)
    draws = [
        sample_held_out_terms(corpus, terms, 0.3, np.random.default_rng(seed)).remaining_terms
        for seed in (0, 0, 1)
    ]
    assert draws[0] == draws[1] != draws[2]
    shown = draws[0]
    assert (len(shown["LOC"]), shown["LOC"][-1], shown["DAY"]) == (8, "Absent", ["Friday"])


def test_validation_counts_each_held_out_term_once():
    corpus = make_corpus(["Oslo Oslo Oslo Oslo Port Bergen x x"], {"LOC": ["Oslo"], "ORG": ["x"]})
    held_out = HeldOutTerms({}, *corpus.find_term_matches({"LOC": ["Oslo", "Bergen"]}))
    metrics = evaluate_held_out_terms(
        corpus, SpanTable.from_rows([(0, 1, 0), (1, 2, 1), (4, 6, 0)]), held_out
    )
    recall = (1 / 4 + 1) / 2
    assert metrics == {"LOC": (2, 3 / 8, 2, recall), "ORG": (1, 1 / 8, 0, None)}
    assert compute_validation_score(metrics) == pytest.approx(recall**3 / 0.5)
    assert compute_validation_score({"LOC": LabelMetrics(3, 0.1, 0, None)}) is None
    assert compute_validation_score({"LOC": LabelMetrics(0, 0.0, 2, 0.0)}) == 0


def test_a_held_out_term_leaves_training_in_all_its_forms():
    nouns = ["ulcer", "tumor", "lesion", "cyst", "burn", "wound", "fracture", "blister"]
    pattern = [{"LOWER": "red"}, {"LOWER": {"IN": nouns}}]
    terms = {"DIS": [*nouns, pattern, [{"LOWER": {"IN": nouns}}]]}
    docs = list(nlp.pipe(f"two {noun}s , a {noun} and a red {noun}" for noun in nouns))
    corpus = TrainingCorpus(docs, TermMatcher(terms, match_inflections=True))
    assert not len(corpus.find_matches({}))
    split = sample_held_out_terms(corpus, terms, 0.25, np.random.default_rng(0))
    held_out = [noun for noun in nouns if noun not in split.remaining_terms["DIS"]]
    assert list(split.keys) == held_out
    assert len(held_out) == 2
    assert pattern in split.remaining_terms["DIS"]
    # A pattern still matches the singular, so only the plural is unseen.
    assert corpus.get_keys(split.matches) == [f"{noun}s" for noun in held_out]
