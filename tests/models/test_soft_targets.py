"""The head's targets and losses, against values computed from their formulas."""

from dataclasses import replace
from math import log

import numpy as np
import pytest
import torch

from spacy_pu_ner.models.soft_targets import (
    compute_cross_entropies,
    compute_label_risks,
    compute_soft_targets,
)
from spacy_pu_ner.text.spans import SpanTable


def build_logits(rows):
    """Logits for rows of P(entity), P(begin | entity), and P(label | entity) for each label."""
    probabilities = torch.tensor(rows)
    return torch.cat([probabilities[:, :2].logit(), probabilities[:, 2:].log()], dim=1)


def test_soft_targets_are_the_mean_of_the_votes():
    first = replace(SpanTable.from_rows([(0, 2, 0), (3, 4, 1)]), score=np.array([0.8, 0.4]))
    second = replace(SpanTable.from_rows([(1, 2, 1)]), score=np.array([0.6]))
    expected = [[0.4, 0.4, 0.4, 0], [0.7, 0.3, 0.4, 0.3], [0, 0, 0, 0], [0.2, 0.2, 0, 0.2]]
    np.testing.assert_allclose(compute_soft_targets([first, second], 4, 2), expected, atol=1e-6)


def test_cross_entropies_weight_the_label_and_begin_terms_by_the_entity_target():
    logits = build_logits([[0.8, 0.6, 0.75, 0.25], [0.1, 0.9, 0.5, 0.5]])
    targets = torch.tensor([[0.7, 0.3, 0.4, 0.3], [0, 0, 0, 0]])
    entity = -(0.7 * log(0.8) + 0.3 * log(0.2) + log(0.9))
    label = -(0.4 * log(0.75) + 0.3 * log(0.25))
    begin = -(0.3 * log(0.6) + 0.4 * log(0.4))
    losses = [loss.item() for loss in compute_cross_entropies(logits, targets)]
    assert losses == pytest.approx([(entity + label) / 2, begin / 2], abs=1e-5)


@pytest.mark.parametrize(("kind", "negative_risk"), [("bnPU", 0), ("buPU", 0.25 - 0.5 * 0.6)])
def test_each_label_has_its_own_prior_and_non_negativity_correction(kind, negative_risk):
    # The joint probabilities are 0.6, 0.1, 0.05 for label 0, and 0.2, 0.4, 0.15 for label 1.
    logits = build_logits([[0.8, 0.5, 0.75, 0.25], [0.5, 0.5, 0.2, 0.8], [0.2, 0.5, 0.25, 0.75]])
    targets = torch.tensor([[0.9, 0.9, 0.9, 0], [0.8, 0.8, 0.1, 0.7], [0.4, 0.4, 0, 0.4]])
    first = 2 * 0.5 * (1 - 0.6) + negative_risk
    second = 2 * 0.1 * (1 - 0.4) + (0.25 - 0.1 * 0.4)
    risk = compute_label_risks(logits, targets, torch.tensor([0.5, 0.1]), 2.0, kind)
    assert risk.item() == pytest.approx(first + second, abs=1e-4)


@pytest.mark.parametrize("kind", ["bnPU", "buPU", "uPU"])
def test_saturated_logits_and_a_label_without_positives_give_finite_gradients(kind):
    logits = torch.tensor([[200.0, 0, 200, -200], [-200, 0, 0, 0]], requires_grad=True)
    targets = torch.tensor([[1.0, 1, 1, 0], [0, 0, 0, 0]])
    compute_label_risks(logits, targets, torch.tensor([0.5, 0]), 1.0, kind).backward()
    assert logits.grad.isfinite().all()
