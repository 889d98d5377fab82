"""Linear estimators. scikit-learn is imported on use, because `spacy.load` imports this module."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

FOLD_COUNT = 4
# The number of rows that are drawn for each class of a logistic regression.
SAMPLE_SIZE = 3_000


def assign_word_folds(token_ids: NDArray, rng: Generator) -> NDArray:
    """A random fold for each token, equal for equal `token_ids`."""
    return rng.integers(FOLD_COUNT, size=token_ids.max() + 1)[token_ids]


def fit_folds(groups: Sequence[tuple[NDArray, NDArray, NDArray]], l2_penalty: float) -> NDArray:
    """Fit a logistic regression for each fold, to the rows of the other folds.

    groups: The rows, weights and folds of the positives and then of each kind of negative. Each
        group has the same total weight.
    l2_penalty (float): The loss is the mean log loss + `l2_penalty` · ‖w‖² / 2.
    RETURNS (NDArray): For each fold, the coefficients and then the intercept.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    rows = np.vstack([rows for rows, _, _ in groups])
    is_positive, models = np.arange(len(rows)) < len(groups[0][0]), []
    for index in range(FOLD_COUNT):
        # The small constant keeps a group whose rows are all in this fold.
        weights = [weight * ((fold != index) + 1e-6) for _, weight, fold in groups]
        weight = np.concatenate([weight / weight.sum() for weight in weights])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(alpha=l2_penalty, tol=3e-3).fit(rows, is_positive, weight)
        models.append(np.append(model.coef_, model.intercept_))
    return np.array(models, dtype=np.float32)


def normalize_rows(rows: NDArray) -> NDArray:
    """Scale each row to length 1."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)


def standardize_values(values: NDArray) -> NDArray:
    """Shift and scale each column to mean 0 and standard deviation 1."""
    return (values - values.mean(0)) / values.std(0).clip(1e-6)
