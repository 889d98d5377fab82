"""Prior estimation, the mixtures and the classifier, on synthetic data with known labels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from spacy_pu_ner.pseudo_labeling.candidates import CandidateTable
from spacy_pu_ner.pseudo_labeling.classification import PuClassifier, _apply_stated_priors
from spacy_pu_ner.pseudo_labeling.mixtures import compute_label_similarity, fit_mixture
from spacy_pu_ner.pseudo_labeling.thresholds import estimate_mention_count, estimate_thresholds
from spacy_pu_ner.text.arrays import compute_group_mean
from spacy_pu_ner.text.spans import SpanTable


def build_table(vectors, listed, string_ids, weight):
    no_terms = vectors[:0], string_ids[:0]
    return CandidateTable(
        vectors, listed, np.zeros(len(listed), bool), string_ids, weight, *no_terms
    )


def test_group_mean_agrees_with_brute_force(rng):
    values, ids = rng.random((50, 3)), rng.integers(9, size=50) * 7
    expected = [values[ids == group_id].mean(0) for group_id in ids]
    assert np.allclose(compute_group_mean(values, ids), expected, atol=1e-6)


@pytest.mark.parametrize("mention_count", [500, 2_000, 8_000])
def test_the_number_of_unlisted_mentions_is_recovered(mention_count, rng):
    scores = np.append(rng.normal(1, 0.5, mention_count), rng.normal(-1, 0.5, 10_000))
    thresholds = np.linspace(-3.5, 3.5, 71)
    recall, accepted_count = norm.sf(thresholds, 1, 0.5), (scores > thresholds[:, None]).sum(1)
    assert estimate_mention_count(recall, accepted_count) == pytest.approx(mention_count, rel=0.1)


def test_each_label_gets_a_threshold_between_its_mentions_and_the_other_candidates(rng):
    labels, is_mention = rng.integers(2, size=6_000), rng.random(6_000) < 0.4
    scores = rng.normal(np.where(is_mention, 0.5, -1.5) + 1.5 * labels, 0.3)
    is_listed = is_mention & (rng.random(6_000) < 0.3)
    thresholds = estimate_thresholds(scores, is_listed, labels, np.arange(6_000), gamma=1.85)
    assert np.mean((scores > thresholds) == is_mention) > 0.97


def test_label_similarity_leaves_out_the_matches_of_the_same_string(rng):
    ids, vectors = rng.integers(20, size=60), rng.normal(size=(60, 5))
    listed = np.eye(4)[ids % 4, :2]
    weight = np.bincount(ids)[ids] ** -0.5
    centered = vectors - weight @ vectors / weight.sum()
    covariance = np.cov(vectors.T, aweights=weight, bias=True)
    covariance += np.eye(5) * (0.3 * np.trace(covariance) / 5 + 1e-3)
    expected = np.empty((60, 2))
    for row, label in np.ndindex(expected.shape):
        others = (listed[:, label] == 1) & (ids != ids[row])
        mean = np.average(centered[others], 0, weight[others])
        expected[row, label] = centered[row] @ np.linalg.solve(covariance, mean)
    similarity = compute_label_similarity(build_table(vectors, listed, ids, weight))
    np.testing.assert_allclose(similarity, expected / expected.std(0), atol=1e-4)


def test_the_label_mixture_labels_unlisted_candidates_and_overrules_wrong_entries(rng):
    labels, weight = rng.integers(3, size=900), np.ones(900)
    vectors = 2 * rng.normal(size=(3, 32))[labels] + rng.normal(size=(900, 32))
    listed = np.eye(3)[labels] * (np.arange(900) < 90)[:, None]
    listed[:3] = np.roll(listed[:3], 1, axis=1)
    table = build_table(vectors, listed, np.arange(900), weight)
    assert fit_mixture(table, weight, 3).argmax(1).tolist() == labels.tolist()


NAMES = [[f"{stem}{index}" for index in range(300)] for stem in ("Ann", "Bay", "Cup")]


def classify_names(build_inputs, rng, terms, cup_logit=2):
    """Classify 300 names of each of three clusters. The first two have a proposer logit of 2."""
    inputs = build_inputs([f"we saw {name} there" for cluster in NAMES for name in cluster], terms)
    candidates = SpanTable.from_rows((4 * index + 2, 4 * index + 3, 0) for index in range(900))
    candidates = replace(candidates, score=rng.normal(np.repeat([2, 2, cup_logit], 300), 0.3))
    spans = PuClassifier().classify_spans(inputs, candidates, rng)
    assert spans.start.tolist() == candidates.start.tolist()
    return spans.label.reshape(3, -1), spans.score.reshape(3, -1)


def test_listed_clusters_are_accepted_and_an_unlisted_cluster_is_rejected(build_inputs, rng):
    terms = {"A": NAMES[0][:90], "B": NAMES[1][:90]}
    labels, scores = classify_names(build_inputs, rng, terms, cup_logit=0.5)
    assert (labels[:2] == [[0], [1]]).all()
    assert np.mean(scores[:2] > 0.5) > 0.95
    assert np.mean(scores[2] > 0.5) < 0.05


@pytest.mark.parametrize("label", ["A", "B"])
def test_terms_that_the_corpus_lacks_label_their_cluster(label, build_inputs, rng):
    terms = {"A": NAMES[0][:90], "B": NAMES[1][:90]}
    terms[label] += [f"Cupola{index}" for index in range(100)]
    assert (classify_names(build_inputs, rng, terms)[0][2] == "AB".index(label)).all()


@pytest.mark.parametrize("rejected_cluster", [1, 2])
def test_rejected_candidates_move_their_cluster_to_the_background(rejected_cluster, rng):
    cluster, is_known = np.arange(900) % 3, np.arange(900) < 90
    vectors = 2 * rng.normal(size=(3, 32))[cluster] + rng.normal(size=(900, 32))
    is_rejected = is_known & (cluster == rejected_cluster)
    table = build_table(vectors, (is_known & ~is_rejected)[:, None] * 1.0, np.arange(900), None)
    initial = np.tile([0.9, 0.1], (900, 1))
    logits = fit_mixture(replace(table, is_rejected=is_rejected), np.ones(900), 6, initial)
    assert logits.argmax(1).tolist() == (cluster == rejected_cluster).tolist()


@pytest.mark.parametrize(
    ("priors", "expected"),
    [
        ({}, [0.3, 0.9, 0.1, 0.6, 0.7]),
        ({"X": 0.15}, [0, 1, 0, 0, 0.7]),
        ({"X": 0.35}, [0, 1, 0, 1, 0.7]),
        ({"X": 0.45, "Y": 0.05}, [1, 1, 0, 1, 0]),
    ],
)
def test_a_stated_prior_limits_the_tokens_of_its_label(priors, expected, build_inputs):
    inputs = build_inputs(["a b c d e f g h i j"], {"X": ["a"], "Y": ["j"]}, priors=priors)
    spans = SpanTable.from_rows([(0, 1, 0), (1, 2, 0), (2, 3, 0), (3, 5, 0), (9, 10, 1)])
    spans = replace(spans, score=np.array([0.3, 0.9, 0.1, 0.6, 0.7]))
    assert _apply_stated_priors(inputs, spans).score.tolist() == expected
