"""Splitting a log by key into buckets that fit in cache.

Each chunk of rows is sorted by bucket where it lies, so writes stay local and chunks run side by
side. A bucket is then one stretch from each chunk, which keeps its rows in the log's order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock

import numpy as np

from oddsmith.arrays import Array
from oddsmith.events import kernels
from oddsmith.events.grouping import arranged, bits_of, taken
from oddsmith.events.packing import Layout
from oddsmith.execution import each, spans

BUCKET_ROWS = 2**18
PASS_BYTES = 2**30
_MOST_BITS = 12
_STRETCH_ROWS = 256

Name = str | tuple[str, str] | int
"""A carried array: "time", "slot", a (use, column) pair, or the number of a word of keys."""


@dataclass(frozen=True)
class Chunk:
    """Its rows in bucket order. `order` is kept when results are written in that order too."""

    span: slice
    starts: Array
    order: Array | None


class Partition:
    """Buckets of rows that agree in the `shared` columns. A large log takes several passes."""

    def __init__(
        self,
        layout: Layout,
        shared: Sequence[str],
        carried: dict[Name, Array],
        wanted: Array | None,
        threads: int | None,
    ) -> None:
        self.layout, self.shared, self.carried = layout, shared, carried
        self.wanted, self.threads = wanted, threads
        rows = len(carried["time"])
        self.bits = min(_MOST_BITS, (rows // BUCKET_ROWS).bit_length())
        self.spans = spans(rows, max(BUCKET_ROWS, _STRETCH_ROWS << self.bits))
        row_bytes = 4 + 8 * layout.words + sum(array.itemsize for array in carried.values())
        count = min(1 << self.bits, 1 + rows * row_bytes // PASS_BYTES)
        self.passes = [range(p[0], p[-1] + 1) for p in np.array_split(range(1 << self.bits), count)]
        # With every row wanted, writing results in bucket order and then putting each chunk back
        # is several times faster than a cache miss for each value.
        self.in_bucket_order = wanted is None and count == 1
        counts = [
            s.stop - s.start if wanted is None else np.count_nonzero(wanted[s]) for s in self.spans
        ]
        self._first_slots = np.cumsum([0, *counts])
        self._arrays: dict[Name, Array] = {}
        self._chunks: list[Chunk] = []

    def load(self, buckets: range) -> None:
        """Sort these buckets' rows. Memory past their share of the arrays is never touched."""
        dtypes: dict[Name, np.dtype] = {name: array.dtype for name, array in self.carried.items()}
        dtypes |= dict.fromkeys(range(self.layout.words), np.dtype(np.uint64))
        dtypes["slot"] = np.dtype(np.int32)
        self._arrays.clear()
        self._arrays = {name: np.empty(self.spans[-1].stop, kind) for name, kind in dtypes.items()}
        self._used, self._lock = 0, Lock()
        self._chunks = each(lambda c: self._sort(c, buckets), range(len(self.spans)), self.threads)
        self._starts = np.array([chunk.starts for chunk in self._chunks]).T.copy()

    def _sort(self, number: int, buckets: range) -> Chunk:
        span = self.spans[number]
        words = self.layout.pack(span)
        ids = np.empty(span.stop - span.start, np.int32)
        kernels.spread(self.layout.key(words.__getitem__, self.shared), self.bits, ids)
        order, starts = arranged(ids, 1 << self.bits)
        order = order[starts[buckets.start] : starts[buckets.stop]]
        with self._lock:
            first = span.start if self.in_bucket_order else self._used
            self._used += len(order)
        here = slice(first, first + len(order))
        sources: dict[Name, Array] = {name: array[span] for name, array in self.carried.items()}
        sources.update(enumerate(words))
        if self.in_bucket_order:
            self._arrays["slot"][here] = np.arange(span.start, span.stop, dtype=np.int32)
        else:
            rows = slice(None) if self.wanted is None else np.flatnonzero(self.wanted[span])
            ids[:] = -1
            ids[rows] = np.arange(*self._first_slots[number : number + 2])
            sources["slot"] = ids
        for name, source in sources.items():
            kernels.take(bits_of(source), order, bits_of(self._arrays[name][here]))
        starts = starts.astype(np.int64) - starts[buckets.start] + first
        return Chunk(span, starts, order if self.in_bucket_order else None)

    def bucket(self, number: int) -> dict[Name, Array]:
        """The bucket's rows in time order, and in the log's order among equal times."""
        starts, ends = self._starts[number], self._starts[number + 1]
        size = int((ends - starts).sum())
        bucket = {name: np.empty(size, array.dtype) for name, array in self._arrays.items()}
        for name, array in bucket.items():
            kernels.collect(bits_of(self._arrays[name]), starts, ends, bits_of(array))
        times = bucket["time"]
        if (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable").astype(np.int32)
            return {name: taken(array, order) for name, array in bucket.items()}
        return bucket

    def restore(self, results: list[Array]) -> None:
        """Put results that were written in bucket order back in the log's order."""

        def put_back(chunk: Chunk) -> None:
            if chunk.order is None:
                return
            for result in results:
                values = bits_of(result[chunk.span])
                kernels.put(values, chunk.order, values.copy())

        self._arrays.clear()
        each(put_back, self._chunks, self.threads)
