"""Group-by operations on NumPy arrays."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray


def factorize_values(values: Iterable[Hashable]) -> NDArray:
    """Map the values to integer ids from 0, with the same id for equal values."""
    ids: dict[Hashable, int] = {}
    return np.array([ids.setdefault(value, len(ids)) for value in values], dtype=np.int64)


def count_occurrences(ids: NDArray) -> NDArray:
    """For each element, the number of elements equal to it."""
    _, group, counts = np.unique(ids, return_inverse=True, return_counts=True)
    return counts[group]


def compute_group_mean(values: NDArray, ids: NDArray) -> NDArray:
    """For each row of `values`, the mean of the rows that have its id."""
    _, group, counts = np.unique(ids, return_inverse=True, return_counts=True)
    if not len(values):
        return values.astype(float)
    sums = np.add.reduceat(values[np.argsort(group)].astype(np.float32), counts.cumsum() - counts)
    return (sums.T / counts.astype(np.float32)).T[group]
