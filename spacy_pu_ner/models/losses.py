"""The PU risks of Peng et al. (2019), and the loss of a whole tagger built on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from ..text.spans import SpanTable

PU_LOSSES = ("bnPU", "buPU", "uPU", "weighted")
# The columns of a tagger's logits.
ENTITY, BEGIN, LABELS = 0, 1, slice(2, None)
# Mean absolute error has at most a quarter of the gradient of the other two losses.
_ENTITY_WEIGHT = 4.0
# At this γ·π a token is tagged if it is about twice as frequent among the positives as overall.
# With much less, a new network converges to predicting nothing.
_POSITIVE_WEIGHT = 0.3


def compute_pu_risk(
    positive: Tensor,
    unlabelled: Tensor,
    *,
    prior: float | Tensor,
    gamma: float = 1.0,
    kind: str = "bnPU",
    weight: Tensor | None = None,
) -> Tensor:
    """Peng et al., eq. 13:  γ·π·R⁺(positive) + max(0, R⁻(unlabelled) − π·R⁻(positive)).

    R⁺ and R⁻ are the mean losses against the labels 1 and 0. The mean of no tokens is 0.

    positive (Tensor): The logits of the positive tokens, shape (positives,).
    unlabelled (Tensor): The logits of the others, shape (unlabelled,).
    prior (float | Tensor): π, the fraction of entity tokens among the unlabelled.
    gamma (float): γ, the weight of the positive class.
    kind (str): "bnPU" uses the mean absolute error. "buPU" does too, but leaves out the max.
        "uPU" leaves it out and uses cross-entropy, which has no bound. "weighted" is "buPU"
        without π·R⁻(positive): a class-weighted classifier whose negatives are the unlabelled.
    weight (Tensor | None): Of each element of `positive`. The default is 1.
    RETURNS (Tensor): The risk: a scalar, or one per column if the logits and `prior` have columns.
    """
    loss_as_negative = softplus if kind == "uPU" else torch.sigmoid
    positive_risk = _compute_mean(loss_as_negative(-positive), weight)
    negative_risk = _compute_mean(loss_as_negative(unlabelled))
    if kind != "weighted":
        negative_risk = negative_risk - prior * _compute_mean(loss_as_negative(positive), weight)
    if kind == "bnPU":
        negative_risk = negative_risk.clamp(min=0)
    return gamma * prior * positive_risk + negative_risk


def compute_class_weight(prior: float) -> float:
    """The γ that compensates for the rarity of the positive class."""
    return max(1.0, _POSITIVE_WEIGHT / prior) if prior else 1.0


def compute_robust_loss(log_probability: Tensor, q: float = 0.5) -> Tensor:
    """Generalised cross-entropy, (1 − pᑫ) / q, which down-weights probably wrong targets."""
    return (1 - torch.exp(q * log_probability)) / q


@dataclass(frozen=True)
class Targets:
    """The targets of each token. The loss ignores a target of -1."""

    is_entity: NDArray  # 1 for a positive token, 0 for an unlabelled one
    begins: NDArray
    label: NDArray

    @classmethod
    def from_spans(cls, spans: SpanTable, token_count: int) -> Self:
        """Take each span for a whole mention. One with several labels has no label target."""
        label = spans.broadcast_to_tokens(
            token_count, np.where(spans.is_ambiguous, -1, spans.label), -1
        )
        begins = spans.broadcast_to_tokens(token_count, np.zeros_like(spans.start), -1)
        begins[spans.start] = 1
        return cls(spans.get_token_mask(token_count).astype(np.int64), begins, label)

    def __getitem__(self, index: slice | NDArray) -> Self:
        return type(self)(*(field[index] for field in vars(self).values()))

    def to_tensors(self, device: torch.device) -> list[Tensor]:
        """`is_entity`, `begins` and `label` on `device`."""
        return [torch.as_tensor(field, device=device) for field in vars(self).values()]


def compute_tagger_loss(
    logits: Tensor, targets: Targets, *, prior: float, gamma: float, kind: str = "bnPU"
) -> Tensor:
    """The PU risk of the entity logit, plus robust losses of the begin and label logits.

    logits (Tensor): Shape (tokens, 2 + labels).
    targets (Targets): For the same tokens.
    prior, gamma, kind: As in `compute_pu_risk`.
    RETURNS (Tensor): The loss, a scalar.
    """
    is_entity, begins, label = targets.to_tensors(logits.device)
    entity = logits[:, ENTITY]
    risk = compute_pu_risk(
        entity[is_entity == 1], entity[is_entity == 0], prior=prior, gamma=gamma, kind=kind
    )
    begin_log_probability = logsigmoid(logits[:, BEGIN] * (2 * begins - 1))[begins >= 0]
    label_log_probability = (
        logits[label >= 0, LABELS].log_softmax(1).gather(1, label[label >= 0, None])
    )
    total = (
        compute_robust_loss(begin_log_probability).sum()
        + compute_robust_loss(label_log_probability).sum()
    )
    return _ENTITY_WEIGHT * risk + total / max(1, len(logits))


def _compute_mean(losses: Tensor, weight: Tensor | None = None) -> Tensor:
    if weight is None:
        return losses.sum(0) / max(1, len(losses))
    return (losses * weight).sum(0) / weight.sum(0).clamp(min=1e-6)
