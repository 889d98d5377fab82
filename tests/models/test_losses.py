from math import log

import numpy as np
import pytest
import torch

from spacy_pu_ner.corpus.supervision import check_priors
from spacy_pu_ner.errors import InputError
from spacy_pu_ner.models.losses import (
    Targets,
    compute_class_weight,
    compute_pu_risk,
    compute_robust_loss,
    compute_tagger_loss,
)
from spacy_pu_ner.text.spans import SpanTable


def make_logits(*probabilities):
    return torch.tensor(probabilities, dtype=torch.float64).logit().requires_grad_()


def compute_risk_and_gradients(positive, unlabelled, **settings):
    positive, unlabelled = make_logits(*positive), make_logits(*unlabelled)
    risk = compute_pu_risk(positive, unlabelled, **settings)
    risk.backward()
    return [risk.item(), *positive.grad.tolist(), *unlabelled.grad.tolist()]


@pytest.mark.parametrize("kind", ["bnPU", "buPU"])
def test_bounded_risk(kind):
    # 2 × 0.2 × 0.3 + (0.3 − 0.2 × 0.7). The slope of a probability p is p(1 − p).
    actual = compute_risk_and_gradients([0.8, 0.6], [0.1, 0.5], prior=0.2, gamma=2, kind=kind)
    assert actual == pytest.approx([0.28, -0.6 * 0.16 / 2, -0.6 * 0.24 / 2, 0.09 / 2, 0.25 / 2])


def test_a_negative_risk_below_zero_is_clipped_only_in_bnpu():
    # The negative risk is 0.1 − 0.5 × 0.8 = −0.3.
    given = {"positive": [0.8], "unlabelled": [0.1], "prior": 0.5, "gamma": 3}
    assert compute_risk_and_gradients(**given) == pytest.approx([0.3, -1.5 * 0.16, 0])
    assert compute_risk_and_gradients(**given, kind="buPU") == pytest.approx([0, -2 * 0.16, 0.09])


def test_the_weighted_risk_has_no_pu_term():
    # 3 × 0.5 × 0.2 + 0.1
    actual = compute_risk_and_gradients([0.8], [0.1], prior=0.5, gamma=3, kind="weighted")
    assert actual == pytest.approx([0.4, -1.5 * 0.16, 0.09])


def test_unbounded_risk():
    risk = -1.5 * log(0.8) - log(0.9) + 0.5 * log(0.2)
    actual = compute_risk_and_gradients([0.8], [0.1], prior=0.5, gamma=3, kind="uPU")
    assert actual == pytest.approx([risk, -1.5 * 0.2 - 0.5 * 0.8, 0.1])


def test_a_batch_may_lack_either_class():
    assert compute_risk_and_gradients([], [0.5], prior=0.2) == pytest.approx([0.5, 0.25])
    assert compute_risk_and_gradients([0.5], [], prior=0.2) == pytest.approx([0.1, -0.05])


def test_robust_loss():
    assert compute_robust_loss(torch.tensor([1, 0.25, 0]).log()).tolist() == pytest.approx(
        [0, 1, 2]
    )


def test_an_ambiguous_span_has_no_label_target():
    targets = Targets.from_spans(SpanTable.from_rows([(0, 2, 1), (2, 3, 0), (2, 3, 1)]), 4)
    assert targets.is_entity.tolist() == [1, 1, 1, 0]
    assert targets.begins.tolist() == [1, 0, 1, -1]
    assert targets.label.tolist() == [1, 1, -1, -1]


def test_tagger_loss_sums_its_parts_and_skips_what_is_unknown():
    given = torch.tensor([[log(4), log(0.64 / 0.36), 0, log(3)], [0, 5, 5, 0], [9, 9, 9, 0]])
    targets = Targets(np.array([1, 0, -1]), np.array([1, -1, -1]), np.array([0, -1, -1]))
    loss = compute_tagger_loss(given.requires_grad_(), targets, prior=0.25, gamma=2)
    risk, begin, label = 0.5 * 0.2 + (0.5 - 0.25 * 0.8), 2 * (1 - 0.8), 2 * (1 - 0.5)
    assert loss.item() == pytest.approx(4 * risk + (begin + label) / 3)
    loss.backward()
    assert given.grad[0].tolist() == pytest.approx([-0.48, -0.8 * 0.36 / 3, -0.125, 0.125])
    assert given.grad[1:].flatten().tolist() == pytest.approx([1, 0, 0, 0, 0, 0, 0, 0])


def test_rarer_classes_weigh_the_same_in_all():
    assert 0.01 * compute_class_weight(0.01) == pytest.approx(0.1 * compute_class_weight(0.1))
    assert compute_class_weight(0.9) == compute_class_weight(0) == 1


@pytest.mark.parametrize(
    ("priors", "cause"),
    [({"C": 0.1}, "labels are A, B"), ({"A": 4}, "between 0 and 1"), ({"A": 0.6, "B": 0.5}, "1.1")],
)
def test_impossible_priors_are_refused(priors, cause):
    with pytest.raises(InputError, match=cause):
        check_priors(priors, ["A", "B"])
