"""Key columns of any type as fields of bits in 64-bit words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.spelling import select
from oddsmith.events import kernels
from oddsmith.events.grouping import Numbering
from oddsmith.execution import spans

_HASHED_AT_ONCE = 2**15


@dataclass(frozen=True)
class Codes:
    """`values - offset` is a number of at most `bits` bits for each row, and 0 where missing."""

    values: pl.Series
    offset: int
    bits: int
    has_missing: bool

    @classmethod
    def of(cls, values: pl.Series) -> Self:
        if values.dtype.is_float():
            values = values.fill_nan(None)
        elif values.dtype == pl.Boolean:
            values = values.cast(pl.UInt8)
        elif values.dtype == pl.String and (values == "").any():
            values = select(values, pl.when(pl.first() != "").then(pl.first()))
        values = values.to_physical()
        if values.dtype.is_integer() and values.dtype not in (pl.Int128, pl.UInt128):
            low, high = int(values.min() or 0), int(values.max() or 0)  # type: ignore[arg-type]
            if high - low < 2**31 - 1 and -(2**62) < low < 2**62:
                return cls(values, low - 1, (high - low + 1).bit_length(), values.has_nulls())
        # Two of a billion distinct values share a 64-bit hash in about one log in forty.
        numbering, ids = Numbering(), np.empty(len(values), np.int32)
        for span in spans(len(values), _HASHED_AT_ONCE):
            ids[span] = numbering.add(values[span].hash().to_numpy())
        if values.has_nulls():
            ids[values.is_null().to_numpy()] = -1
        return cls(pl.Series(ids), -1, numbering.count.bit_length(), values.has_nulls())

    def piece(self, span: slice) -> Array:
        values = self.values[span]
        if values.has_nulls():
            values = values.cast(pl.Int64).fill_null(self.offset)
        return values.to_numpy()

    def concentration(self) -> float:
        """The chance that two rows share a value, from a sample."""
        sample = self.values.gather_every(1 + len(self.values) // 5000).to_numpy()
        counts = np.unique(sample, return_counts=True)[1]
        return float(counts @ (counts - 1)) / max(len(sample), 1) ** 2


class Layout:
    """Which word, and which bits of it, hold each column."""

    def __init__(self, columns: dict[str, Codes]) -> None:
        self.columns, self._places = columns, {}
        used: list[int] = []
        for name, codes in columns.items():
            word = next((w for w, bits in enumerate(used) if bits + codes.bits <= 64), len(used))
            used += [0] * (word == len(used))
            self._places[name] = word, used[word]
            used[word] += codes.bits
        self.words = len(used)

    def pack(self, span: slice) -> list[Array]:
        words = [np.zeros(span.stop - span.start, np.uint64) for _ in range(self.words)]
        for name, (word, shift) in self._places.items():
            codes = self.columns[name]
            kernels.pack(words[word], codes.piece(span), codes.offset, shift)
        return words

    def key(self, word_at: Callable[[int], Array], names: Sequence[str]) -> Array:
        """One value for each row: the named fields, or their hash if they span several words."""
        masks: dict[int, int] = {}
        for name in names:
            word, shift = self._places[name]
            masks[word] = masks.get(word, 0) | ((1 << self.columns[name].bits) - 1) << shift
        key, *others = (word_at(word) & np.uint64(mask) for word, mask in masks.items())
        for other in others:
            for odd in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
                key = (key ^ (key >> np.uint64(31))) * np.uint64(odd)
            key ^= other
        return key

    def field(self, word_at: Callable[[int], Array], name: str) -> Array:
        word, shift = self._places[name]
        return (word_at(word) >> np.uint64(shift)) & np.uint64((1 << self.columns[name].bits) - 1)
