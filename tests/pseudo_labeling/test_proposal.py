"""Span scoring and selection, against brute force."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import spacy

from spacy_pu_ner.pseudo_labeling.proposal import (
    LinearProposer,
    _extract_features,
    _score_all_spans,
)
from spacy_pu_ner.pseudo_labeling.selection import select_spans
from spacy_pu_ner.text.spans import SpanTable
from spacy_pu_ner.text.tokens import TokenTable


@pytest.mark.parametrize("texts", [["a"], ["a b"], ["a b c d e f g h i j\nk l", "m", "n o p"]])
def test_all_span_scores_equal_the_product_of_features_and_weights(texts, rng):
    tokens, max_length = TokenTable.from_docs(spacy.blank("en").pipe(texts)), 8
    features = rng.normal(size=(len(tokens), 3)).astype(np.float32)
    spans = SpanTable.from_rows(
        (start, end, 0)
        for start in range(len(tokens))
        for end in range(start + 1, min(start + max_length, len(tokens)) + 1)
        if not tokens.is_line_start[start + 1 : end].any()
    )
    rows = _extract_features(tokens, features, spans)
    weights = rng.normal(size=rows.shape[1])
    expected = np.full((len(tokens), max_length), -np.inf)
    expected[spans.start, spans.length - 1] = rows @ weights
    logits = _score_all_spans(tokens, features, weights, max_length)
    np.testing.assert_allclose(logits, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_selected_spans_are_disjoint_and_contain_every_match_whole(seed, build_inputs):
    rng, token_count, max_length = np.random.default_rng(seed), 80, 6
    bounds = np.sort(rng.choice(token_count + 1, 20, replace=False)).tolist()
    matches = SpanTable.from_rows((*pair, 0) for pair in pairwise(bounds) if rng.random() < 0.5)
    logits = rng.normal(scale=3, size=(token_count, max_length))
    logits[np.add.outer(np.arange(token_count), np.arange(max_length)) >= token_count] = -np.inf
    inputs = build_inputs(
        [" ".join(rng.choice(list("abc"), token_count - 1)) + " xy"], {"X": ["xy"]}
    )
    selected = select_spans(replace(inputs, matches=matches), logits).to_rows()
    assert all(left[1] <= right[0] for left, right in pairwise(selected))
    for match_start, match_end, _ in matches.to_rows():
        assert any(start <= match_start and match_end <= end for start, end, _ in selected)


@pytest.mark.parametrize(("logit", "expected"), [(0.1, (1, 2, 0)), (4.0, (1, 3, 0))])
def test_a_longer_span_replaces_a_match_only_with_a_clearly_higher_logit(
    logit, expected, build_inputs
):
    logits = np.full((4, 2), -9.0)
    logits[1] = 0, logit
    selected = select_spans(build_inputs(["a b bb c"], {"X": ["b"]}), logits)
    assert selected.to_rows() == [expected]


def test_unlisted_mentions_are_proposed_with_their_boundaries(build_inputs, rng):
    names = [f"first{index} last{index}" for index in range(100)]
    inputs = build_inputs([f"we met {name} at the old house" for name in names], {"X": names[:25]})
    candidates = LinearProposer().propose_spans(inputs, rng)
    assert inputs.corpus.tokens.get_texts(candidates[candidates.score > 0]) == names


def test_previous_predictions_are_positives(build_inputs, rng):
    texts = [f"we met name{index} at the quay{index} on Sunday" for index in range(100)]
    inputs = build_inputs(texts, {"X": [f"name{index}" for index in range(25)]})
    previous = inputs.corpus.find_matches({"X": [f"quay{index}" for index in range(50)]})
    counts = []
    for supervision in (
        inputs.supervision,
        replace(inputs.supervision, previous_predictions=previous),
    ):
        candidates = LinearProposer().propose_spans(replace(inputs, supervision=supervision), rng)
        accepted = inputs.corpus.tokens.get_texts(candidates[candidates.score > 0])
        counts.append(sum(f"quay{index}" in accepted for index in range(50, 100)))
    assert counts[0] < 5 and counts[1] > 45


def test_rejected_spans_lower_the_scores_of_similar_ones(build_inputs):
    texts = [f"we met name{index} at the quay{index} on Sunday" for index in range(100)]
    inputs = build_inputs(
        texts, {"X": [f"{stem}{i}" for stem in ("name", "quay") for i in range(9)]}
    )
    rejected = inputs.corpus.find_matches({"X": [f"quay{index}" for index in range(9, 60)]})
    means = []
    for variant in (inputs, replace(inputs, rejected=rejected)):
        candidates = LinearProposer().propose_spans(variant, np.random.default_rng(0))
        means.append(
            candidates.score[(candidates.start % 8 == 5) & (candidates.start > 480)].mean()
        )
    assert means[1] < means[0] - 0.5
