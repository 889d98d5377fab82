"""Lists of integers of unequal length, in compressed sparse row layout."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class RaggedArray:
    """Row `i` is `values[offsets[i] : offsets[i + 1]]`."""

    values: NDArray
    offsets: NDArray

    @classmethod
    def from_lengths(cls, values: NDArray, lengths: NDArray) -> Self:
        return cls(values, np.concatenate([[0], lengths.cumsum()]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> NDArray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def get_row_indices(self) -> NDArray:
        """The row of each value."""
        return np.arange(len(self)).repeat(np.diff(self.offsets))

    def select_rows(self, rows: NDArray) -> RaggedArray:
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = np.concatenate([[0], lengths.cumsum()])
        indices = (starts - offsets[:-1]).repeat(lengths)
        indices += np.arange(len(indices))
        return RaggedArray(self.values[indices], offsets)

    def sum_rows(self, table: NDArray) -> NDArray:
        """The sum of `table[value]` over each row. Unsigned integers wrap around."""
        totals = np.zeros(len(self.values) + 1, table.dtype)
        np.cumsum(table[self.values], out=totals[1:])
        return np.diff(totals[self.offsets])

    def transpose(self, column_count: int) -> RaggedArray:
        """For each value below `column_count`, the distinct rows that hold it, in order."""
        pairs = sort_unique(self.values << 32 | self.get_row_indices())
        lengths = np.bincount(pairs >> 32, minlength=column_count)
        return RaggedArray.from_lengths(pairs & 0xFFFFFFFF, lengths)


def sort_unique(values: NDArray) -> NDArray:
    """`np.unique` by sorting, which is several times faster than its hash table on millions."""
    values = np.sort(values)
    return values[np.diff(values, prepend=values[:1] - 1) != 0]
