"""Class-prior estimation, and the score above which an unlisted candidate is a mention."""

import numpy as np
import scipy
from numpy.typing import NDArray

from ..text.arrays import count_occurrences

# Scores are standardised, so one grid of thresholds and one kernel width suit all data.
_GRID, _BANDWIDTH = np.linspace(-3.5, 3.5, 71), 0.2
# A label with this many listed strings gets the mean of its own threshold and the common one.
_SHRINKAGE_COUNT = 25
_RISK_TEMPERATURE = 0.08


def estimate_thresholds(
    scores: NDArray,
    is_listed: NDArray,
    labels: NDArray,
    string_ids: NDArray,
    gamma: float,
) -> NDArray:
    """The threshold of each candidate's label.

    scores (NDArray): Standardised, and computed for a listed string as if it were unlisted.
    gamma (float): The class weight of the bnPU risk.
    """
    weight = is_listed / count_occurrences(string_ids)
    common = _minimize_risk(scores, weight, gamma)
    thresholds = np.full(len(scores), common)
    for label in np.unique(labels[is_listed]):
        mask = labels == label
        string_count = weight[mask].sum()
        difference = _minimize_risk(scores[mask], weight[mask], gamma) - common
        thresholds[mask] += difference * string_count / (string_count + _SHRINKAGE_COUNT)
    return thresholds


def estimate_mention_count(recall: NDArray, accepted_count: NDArray) -> float:
    """The number of unlisted mentions, from the values at each threshold of the grid.

    Few candidates above the median listed score are wrong, so those candidates are the same
    fraction of the unlisted mentions as the recall is of the listed ones.
    """
    is_central = abs(recall - 0.5) <= max(0.2, abs(recall - 0.5).min())
    return float(np.mean(accepted_count[is_central] / recall[is_central].clip(1e-3)))


def _minimize_risk(scores: NDArray, weight: NDArray, gamma: float) -> float:
    """The threshold of least bnPU risk under the estimated prior. Unlisted rows have weight 0."""
    listed, unlisted = scores[weight > 0], np.sort(scores[weight == 0])
    above = scipy.special.expit((listed - _GRID[:, None]) / _BANDWIDTH)
    recall = above @ weight[weight > 0] / weight.sum()
    accepted_count = len(unlisted) - unlisted.searchsorted(_GRID)
    mention_count = estimate_mention_count(recall, accepted_count) + 1
    risk = gamma * (1 - recall) + (accepted_count / mention_count - recall).clip(0)
    # With few terms the exact minimum is noisy, so average over the near-minima.
    return float(scipy.special.softmax(-risk / (1 + gamma) / _RISK_TEMPERATURE) @ _GRID)
