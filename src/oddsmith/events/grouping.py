"""Numbering and arranging rows by key: the array-level face of the kernels."""

import numpy as np

from oddsmith.arrays import Array
from oddsmith.events import kernels


class Numbering:
    """Numbers 64-bit keys from 0 in order of first sight, over any number of calls."""

    def __init__(self, spare_bits: int = 1) -> None:
        self.count, self._bits, self._spare_bits = 0, 0, spare_bits
        self._table, self._distinct = np.empty(0, np.int32), np.empty(0, np.uint64)

    @property
    def keys(self) -> Array:
        return self._distinct[: self.count]

    def add(self, keys: Array) -> Array:
        if self.count + len(keys) >= len(self._distinct):
            known = self.keys
            self._bits = (self.count + len(keys)).bit_length() + self._spare_bits
            self._table = np.full(1 << self._bits, -1, np.int32)
            self._distinct = np.empty(1 << (self._bits - self._spare_bits), np.uint64)
            self.count = 0
            self.add(known)
        ids = np.empty(len(keys), np.int32)
        self.count = kernels.number(keys, self._table, self._distinct, self.count, self._bits, ids)
        return ids

    def find(self, keys: Array) -> tuple[Array, Array]:
        """The places of the keys that have a number, and their numbers."""
        rows, ids = np.empty((2, len(keys)), np.int32)
        kept = kernels.match(keys, self._table, self._distinct, self._bits, rows, ids)
        return rows[:kept], ids[:kept]


def arranged(ids: Array, count: int) -> tuple[Array, Array]:
    """The stable order of rows by id, and where each id starts in it (and the last one ends)."""
    starts, order = np.zeros(count + 2, np.int32), np.empty(len(ids), np.int32)
    kernels.arrange(ids, starts, order)
    return order, starts[:-1]


def taken(source: Array, rows: Array) -> Array:
    """`source[rows]` without NumPy's widening and checking of the indices."""
    out = np.empty(len(rows), source.dtype)
    kernels.take(bits_of(source), rows, bits_of(out))
    return out


def bits_of(array: Array) -> Array:
    """A view by width alone, so that one compiled kernel moves every type of that width."""
    return array.view(f"i{array.itemsize}")
