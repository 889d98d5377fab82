"""Probabilistic pseudo-labels as token targets, and the head's loss on them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from ..text.spans import SpanTable
from .losses import BEGIN, ENTITY, LABELS, compute_pu_risk


def compute_soft_targets(votes: Sequence[SpanTable], token_count: int, label_count: int) -> Tensor:
    """The mean over `votes` of each token's probabilities, in the columns of a tagger's logits.

    The begin and label columns are joint probabilities with being in an entity.
    """
    targets = np.zeros((token_count, 2 + label_count), dtype=np.float32)
    for spans in votes:
        token, span = spans.expand_tokens()
        targets[token, ENTITY] += spans.score[span]
        targets[spans.start, BEGIN] += spans.score
        targets[token, LABELS.start + spans.label[span]] += spans.score[span]
    return torch.from_numpy(targets / len(votes))


def compute_cross_entropies(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The mean cross-entropy of the entity and label logits, and that of the begin logit."""
    entity, begin = targets[:, ENTITY], targets[:, BEGIN]
    label_loss = -(targets[:, LABELS] * logits[:, LABELS].log_softmax(1)).sum(1).mean()
    begins, continues = logsigmoid(logits[:, BEGIN]), logsigmoid(-logits[:, BEGIN])
    begin_loss = -(begin * begins + (entity - begin) * continues).mean()
    return binary_cross_entropy_with_logits(logits[:, ENTITY], entity) + label_loss, begin_loss


def compute_label_risks(
    logits: Tensor, targets: Tensor, priors: Tensor, gamma: float, kind: str
) -> Tensor:
    """The sum of each label's PU risk. Every token is unlabelled data, and the probable positives.

    priors (Tensor): The fraction of all tokens that has each label.
    """
    log_probability = logsigmoid(logits[:, [ENTITY]]) + logits[:, LABELS].log_softmax(1)
    label_logits = log_probability - torch.log(1e-6 - torch.expm1(log_probability))
    is_positive = (targets[:, LABELS] > 0.5).float()
    return compute_pu_risk(
        label_logits, label_logits, prior=priors, gamma=gamma, kind=kind, weight=is_positive
    ).sum()
