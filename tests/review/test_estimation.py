"""The intervals and the status of a label."""

import numpy as np
import pytest
from scipy.stats import binomtest

from spacy_pu_ner.review.estimation import compute_interval, estimate_scores
from spacy_pu_ner.review.questions import Mention


@pytest.mark.parametrize("successes", [0, 27, 30])
def test_independent_mentions_get_wilsons_interval(successes):
    expected = binomtest(successes, 30).proportion_ci(method="wilson")
    interval = compute_interval(np.arange(30) < successes, np.ones(30))
    assert interval == pytest.approx((successes / 30, *expected), abs=0.005)


def test_the_interval_covers_the_score_when_errors_cluster():
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(500):
        trials = rng.poisson(4, 40)
        interval = compute_interval(rng.binomial(trials, rng.beta(0.8, 0.2, 40)), trials)
        is_covered.append(interval.low <= 0.8 <= interval.high)
    assert 0.92 < np.mean(is_covered) < 0.98


@pytest.mark.parametrize(
    ("found", "missed", "expected"),
    [(9, 3, "unchecked"), (10, 3, "good"), (10, 6, "poor"), (0, 3, "poor"), (0, 0, "unchecked")],
)
def test_a_label_has_a_status_once_there_is_enough_evidence(found, missed, expected):
    mentions = [Mention(0, 1, "A")]
    passages = [(mentions, mentions)] * found + [([], mentions)] * missed
    assert estimate_scores(passages, ["A"])["A"].status == expected
