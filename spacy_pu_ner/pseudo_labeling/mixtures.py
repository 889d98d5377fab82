"""Semi-supervised Gaussian mixtures of the candidates, with one covariance for all components."""

import numpy as np
import scipy
from numpy.typing import NDArray

from ..text.arrays import compute_group_mean, count_occurrences
from .candidates import CandidateTable

_SHRINKAGE, _TEMPERATURE = 0.3, 1.3
# With the whole log-prior, a large component absorbs its neighbours over the iterations.
_PRIOR_WEIGHT = 0.5
# Being listed adds this to the logit of the label, so only strong evidence relabels a match.
_LISTED_LOGIT = 4.0


def fit_mixture(
    table: CandidateTable, weight: NDArray, iterations: int, initial: NDArray | None = None
) -> NDArray:
    """Each candidate's logit for each component after EM. Matches and unseen terms stay fixed.

    weight (NDArray): The weight of each candidate. An unseen term has 1.
    initial (NDArray | None): Each candidate's probability of each label and, last, of the
        background, where the rejected stay fixed. With None there is no background, and the
        fixed rows alone start EM.
    """
    count, fixed = len(weight), table.listed
    if initial is not None:
        fixed = np.column_stack([fixed * ~table.is_rejected[:, None], table.is_rejected])
    fixed = np.vstack([fixed, np.eye(fixed.shape[1], dtype=np.float32)[table.unseen_labels]])
    vectors, is_fixed = np.vstack([table.vectors, table.unseen_vectors]), fixed.any(1)[:, None]
    weight = np.append(weight, np.ones(len(fixed) - count)).astype(np.float32)[:, None]
    if initial is None:
        scatter = _compute_scatter(vectors, weight * is_fixed)
        log_likelihoods = _compute_log_likelihoods(vectors, fixed * weight, scatter)
        membership = scipy.special.softmax(log_likelihoods, axis=1)
    else:
        membership = np.vstack([initial.astype(np.float32), fixed[count:]])
    scatter = _compute_scatter(vectors, weight)
    for _ in range(iterations):
        membership = np.where(is_fixed, fixed, membership) * weight
        logits = _compute_log_likelihoods(vectors, membership, scatter)
        logits += _PRIOR_WEIGHT * np.log(membership.sum(0).clip(1e-20))
        membership = scipy.special.softmax(logits, axis=1)
    return (logits + _LISTED_LOGIT * (fixed > 0))[:count]


def compute_label_similarity(table: CandidateTable) -> NDArray:
    """Each candidate's whitened product with the mean of each label's matches of other strings."""
    weight, ids = table.weight, table.string_ids
    vectors = table.vectors - np.average(table.vectors, 0, weight)
    covariance = _shrink_covariance(_compute_scatter(vectors, weight[:, None]) / weight.sum())
    whitened, membership = vectors @ np.linalg.inv(covariance), table.listed * weight[:, None]
    same_string = compute_group_mean(membership, ids) * count_occurrences(ids)[:, None]
    self_product = (whitened * compute_group_mean(vectors, ids)).sum(1, keepdims=True)
    products = whitened @ (vectors.T @ membership) - same_string * self_product
    products /= (membership.sum(0) - same_string).clip(0.1)
    return products / products.std(0).clip(1e-6)


def _compute_scatter(vectors: NDArray, weight: NDArray) -> NDArray:
    rows = vectors * np.sqrt(weight)
    return rows.T @ rows


def _compute_log_likelihoods(vectors: NDArray, membership: NDArray, scatter: NDArray) -> NDArray:
    """Linear discriminant analysis. scikit-learn's takes neither row weights nor soft classes.

    membership (NDArray): The weight of each row in each component, shape (rows, components).
    scatter (NDArray): From `_compute_scatter`, with each row's total membership as its weight.
    """
    mass = membership.sum(0).clip(1e-20)
    means = membership.T @ vectors / mass[:, None]
    covariance = (scatter - (means.T * mass) @ means) / mass.sum()
    directions = np.linalg.solve(_shrink_covariance(covariance), means.T)
    return (vectors @ directions - (means * directions.T).sum(1) / 2) / _TEMPERATURE


def _shrink_covariance(covariance: NDArray) -> NDArray:
    identity = np.eye(len(covariance), dtype=covariance.dtype)
    return covariance + identity * (_SHRINKAGE * covariance.diagonal().mean() + 1e-3)
