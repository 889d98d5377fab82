"""Learn interchangeable words from a vocabulary's synonyms.

If one concept is named both "renal failure" and "kidney failure", that is evidence that "renal"
can stand for "kidney" in other names too.
"""

import numpy as np
from numpy.typing import NDArray

from .ragged import RaggedArray, sort_unique

_MAX_NAMES = 250_000
_MAX_GROUP_SIZE = 8
_MAX_SUBSTITUTES = 8
_MAX_SIMILARITY, _MIN_SIMILARITY = 0.8, 0.2
_SMOOTHING = 3
_SCALE = 1.5


class SubstitutionTable:
    """For each stem, those that replace it between otherwise equal names of one concept."""

    def __init__(
        self, names: RaggedArray, concepts: NDArray, hashes: NDArray, frequencies: NDArray
    ) -> None:
        """Count the substitutions.

        names (RaggedArray): The stems of each name. A concept has no two with the same stems.
        concepts (NDArray): The concept of each name.
        hashes (NDArray): A random 64-bit integer for each stem.
        frequencies (NDArray): The number of concepts that have each stem.
        """
        has_synonyms = np.bincount(concepts)[concepts] > 1
        # A large vocabulary is sampled, which bounds the time and memory.
        stride = 1 + has_synonyms.sum() // _MAX_NAMES
        sample = np.flatnonzero(has_synonyms & (concepts % stride == 0))
        names, concepts = names.select_rows(sample), concepts[sample]
        rows = names.get_row_indices()
        # Occurrences with the same context have the same concept and the same other stems.
        contexts = (names.sum_rows(hashes) + concepts.astype(np.uint64))[rows]
        contexts -= hashes[names.values]
        order = contexts.argsort()
        contexts, stems, owners = contexts[order], names.values[order], concepts[rows[order]]
        first = np.arange(len(contexts))
        pairs, pair_owners = [], []
        for distance in range(1, _MAX_GROUP_SIZE):
            first = first[first + distance < len(contexts)]
            first = first[contexts[first] == contexts[first + distance]]
            left, right = stems[first], stems[first + distance]
            pairs += [left << 32 | right, right << 32 | left]
            pair_owners += [owners[first]] * 2
        unique_pairs, pair_indices = np.unique(np.concatenate(pairs), return_inverse=True)
        counts = np.bincount(sort_unique(pair_indices << 32 | np.concatenate(pair_owners)) >> 32)
        left, right = unique_pairs >> 32, unique_pairs & 0xFFFFFFFF
        cosines = counts / (np.sqrt(frequencies[left] * frequencies[right]) / stride + _SMOOTHING)
        # One concept's names say nothing about other concepts.
        similarities = np.minimum(_SCALE * np.sqrt(cosines), _MAX_SIMILARITY) * (counts > 1)
        is_kept = similarities >= _MIN_SIMILARITY
        self._stems, self._substitutes = left[is_kept], right[is_kept]
        self._similarities = similarities[is_kept]

    def get_substitutes(self, stem: int) -> dict[int, float]:
        """The indices of the best substitutes of `stem`, with similarities below 1."""
        start, end = self._stems.searchsorted([stem, stem + 1])
        best = start + np.argsort(-self._similarities[start:end], stable=True)[:_MAX_SUBSTITUTES]
        pairs = zip(
            self._substitutes[best].tolist(), self._similarities[best].tolist(), strict=True
        )
        return dict(pairs)
