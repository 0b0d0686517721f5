"""Keys: the exact values of one or more columns, taken together as a category."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.arrays import Array

Key = tuple[int, ...]
_ODD = np.uint64(0x9E3779B97F4A7C15)


def scrambled(values: Array) -> Array:
    """Well-mixed 64 bits for each float. Distinct values never collide, and all NaNs agree."""
    bits = np.where(np.isnan(values), np.float64(np.nan), values).view(np.uint64)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(32))


def hashes(values: Array, key: Key) -> Array:
    """One hash for each row's values in the key's columns."""
    combined = np.zeros(len(values), np.uint64)
    for column in key:
        combined = combined * _ODD + scrambled(values[:, column])
    return combined


@dataclass(frozen=True)
class Groups:
    """Each row's group. `hashes` are sorted, and a group's number is its place among them."""

    hashes: Array
    of_row: Array

    @classmethod
    def of(cls, row_hashes: Array) -> Self:
        distinct, of_row = np.unique(row_hashes, return_inverse=True)
        return cls(distinct, of_row.astype(np.int32))

    def __len__(self) -> int:
        return len(self.hashes)

    def total(self, rows: Array, values: Array | None = None) -> Array:
        return np.bincount(self.of_row[rows], None if values is None else values[rows], len(self))
