"""Fit a head to targets, on precomputed token vectors."""

import math

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from .hardware import enable_mixed_precision, get_compute_dtype
from .head import Head
from .losses import LABELS
from .optimization import minimize_loss
from .soft_targets import compute_cross_entropies, compute_label_risks
from .tagger import TaggerInput

_CHUNK_COUNT, _CHUNK_TOKENS = 64, 16
# Up to this many chunks of a batch are centred on an answered token, which has this weight.
_ANSWERED_CHUNK_COUNT, _ANSWER_WEIGHT = 8, 2
_LEARN_RATE, _WEIGHT_DECAY = 5e-3, 0.1
_DROPOUT, _FEATURE_DROPOUT = 0.3, 0.15
# The head cannot see the errors of its pseudo-labels, so it is overconfident.
_TEMPERATURE = 1.6
_BATCH_TOKENS = 2_000
# On a small corpus, further epochs gain nothing.
_MAX_EPOCHS, _MIN_STEPS = 10, 150


def train_head(
    head: Head,
    components: Tensor,
    inputs: TaggerInput,
    targets: Tensor,
    rng: Generator,
    *,
    steps: int,
    loss: str,
    pu_weight: float,
    cross_entropy_weight: float,
    is_answered: NDArray,
) -> None:
    """Train `head` in place for up to `steps` updates, on random chunks of the corpus.

    components (Tensor): The input vector of each token.
    inputs (TaggerInput): The tokens and their gazetteer features, which some chunks drop.
    targets (Tensor): From `compute_soft_targets`. Their means are the class priors.
    loss (str): The kind of PU risk.
    pu_weight, cross_entropy_weight (float): The weights of the two losses of entity and label.
    is_answered (NDArray): The tokens whose targets the user gave, which count for more.
    """
    tokens, features = inputs
    device, priors = components.device, targets[:, LABELS].mean(0).to(components.device)
    offset = np.tile(np.arange(_CHUNK_TOKENS), _CHUNK_COUNT)
    # The first and last token of a chunk lack a neighbour.
    inner: NDArray = np.flatnonzero((offset > 0) & (offset < _CHUNK_TOKENS - 1))
    initial_gamma = 1 / max(priors.sum().item(), 1e-3)
    answered = np.flatnonzero(is_answered)
    steps = min(steps, max(_MIN_STEPS, _MAX_EPOCHS * len(tokens) // len(offset)))

    def backpropagate_loss(step: int) -> None:
        starts = rng.integers(len(tokens), size=_CHUNK_COUNT)
        if count := min(_ANSWERED_CHUNK_COUNT, math.isqrt(len(answered))):
            starts[:count] = rng.choice(answered, count) - _CHUNK_TOKENS // 2
        rows = (starts.repeat(_CHUNK_TOKENS) + offset) % len(tokens)
        has_features = (rng.random((_CHUNK_COUNT, 1)) > _FEATURE_DROPOUT).repeat(_CHUNK_TOKENS, 0)
        chunks = components[torch.as_tensor(rows, device=device).view(_CHUNK_COUNT, -1)]
        chunks *= torch.nn.functional.dropout(torch.ones_like(chunks[:, :1]), _DROPOUT)
        is_start = tokens.is_line_start[rows] | (offset == 0)
        logits = _apply_head(head, chunks.flatten(0, 1), features[rows] * has_features, is_start)
        scored: NDArray = inner.repeat(np.where(is_answered[rows[inner]], _ANSWER_WEIGHT, 1))
        batch = logits[scored], targets[rows[scored]].to(device)
        # The classes start with equal weights, or a bounded loss converges to predicting nothing.
        gamma = max(1, initial_gamma * (1 - 3 * step / steps))
        cross_entropy, begin_loss = compute_cross_entropies(*batch)
        risk = compute_label_risks(*batch, priors, gamma, loss)
        (pu_weight * risk + cross_entropy_weight * cross_entropy + begin_loss).backward()

    optimizer = torch.optim.AdamW(
        head.parameters(), _LEARN_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )
    minimize_loss(backpropagate_loss, optimizer, steps, warmup_fraction=0.15)
    head.scale_temperature(_TEMPERATURE)


def predict_logits(head: Head, vectors: Tensor, inputs: TaggerInput) -> Tensor:
    """The logits of all tokens, on the CPU."""
    tokens, features = inputs
    logits = torch.empty(len(tokens), head.output.out_features)
    with torch.no_grad():
        for batch in tokens.iter_batches(_BATCH_TOKENS):
            is_start = tokens.is_line_start[batch]
            logits[batch] = _apply_head(head, vectors[batch], features[batch], is_start)
    return logits


def _apply_head(head: Head, vectors: Tensor, features: NDArray, is_line_start: NDArray) -> Tensor:
    extras = (torch.as_tensor(array, device=vectors.device) for array in (features, is_line_start))
    with enable_mixed_precision():
        return head(vectors.to(get_compute_dtype()), *extras)
