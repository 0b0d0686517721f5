"""A bucket's rows arranged so that each key's events lie together, in time order."""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from oddsmith.arrays import Array
from oddsmith.events import kernels
from oddsmith.events.grouping import Numbering, arranged, taken
from oddsmith.events.packing import Layout
from oddsmith.events.partition import Name
from oddsmith.recipes.event_features import Ties


class Runs:
    """Only keys that have a wanted row are kept, so a small sample leaves little to do.

    `place`, `first` and `end` have an entry for each wanted row: where it lies, and where its
    key's run starts and ends. A `parent` on some of these keys has already narrowed the rows.
    """

    place: Array

    def __init__(
        self,
        bucket: dict[Name, Array],
        layout: Layout,
        keys: Sequence[str],
        ties: Ties,
        parent: "Runs | None" = None,
    ) -> None:
        self._bucket, self.layout, self.keys, self._ties = bucket, layout, keys, ties
        self._arrays: dict[Name, Array] = {}
        self._derived: dict[str, Array] = {}
        source = parent.array if parent else bucket.__getitem__
        packed = layout.key(source, keys)
        wanted = parent.place if parent else np.flatnonzero(bucket["slot"] >= 0).astype(np.int32)
        if len(wanted) == len(packed):
            numbering = Numbering()
            ids = numbering.add(packed)
            order, self.starts = arranged(ids, numbering.count)
            self.ids = taken(ids, order)
        else:
            numbering = Numbering(spare_bits=4 if len(wanted) < 8192 else 1)
            numbering.add(taken(packed, wanted))
            rows, ids = numbering.find(packed)
            order, self.starts = arranged(ids, numbering.count)
            self.ids, order = taken(ids, order), taken(rows, order)
        self._rows: Array = taken(parent._rows, order) if parent else order
        slots = self.array("slot")
        if len(wanted) == len(order):
            self.place, self.slots, ids = np.arange(len(order), dtype=np.int32), slots, self.ids
        else:
            self.place = np.flatnonzero(slots >= 0).astype(np.int32)
            self.slots, ids = taken(slots, self.place), taken(self.ids, self.place)
        self.first, self.end = taken(self.starts, ids), taken(self.starts[1:], ids)
        self.keyless = self._keyless()

    def array(self, name: Name) -> Array:
        if name not in self._arrays:
            self._arrays[name] = taken(self._bucket[name], self._rows)
        return self._arrays[name]

    @property
    def times(self) -> Array:
        return self.array("time")

    @property
    def now(self) -> Array:
        everyone = len(self.place) == len(self._rows)
        return self._once("now", lambda: self.times if everyone else taken(self.times, self.place))

    @property
    def before(self) -> Array:
        """Where the events that a wanted row may look back on end."""
        if self._ties == "row-order":
            return self.place
        return self._once("before", lambda: self.seek(self.now))

    @property
    def after(self) -> Array:
        """Where the events that are later than a wanted row start."""
        if self._ties == "row-order":
            return self.place + 1
        return self._once("after", lambda: self.seek(self.now + 1))

    def _once(self, name: str, make: Callable[[], Array]) -> Array:
        # Before Python 3.12, `cached_property` holds one lock for all objects and threads.
        if name not in self._derived:
            self._derived[name] = make()
        return self._derived[name]

    def seek(self, moments: Array, times: Array | None = None) -> Array:
        """For each wanted row, the first place in its run at that moment or later."""
        out = np.empty(len(moments), np.int32)
        kernels.seek(self.times if times is None else times, self.first, self.end, moments, out)
        return out

    def everyone(self) -> "Runs":
        """The same runs, with every row wanted."""
        runs = copy(self)
        runs._derived = {}
        runs.place = np.arange(len(self.ids), dtype=np.int32)
        runs.first, runs.end = taken(self.starts, self.ids), taken(self.starts[1:], self.ids)
        return runs

    def codes(self, column: str) -> tuple[Array, int]:
        """Small numbers for a key column's values, 0 where missing, and how many there can be."""
        field = self.layout.field(self.array, column)
        if (size := 1 << self.layout.columns[column].bits) <= max(4096, 4 * len(field)):
            return field.astype(np.int32), size
        numbering = Numbering()
        numbering.add(np.zeros(1, np.uint64))
        return numbering.add(field), numbering.count

    def _keyless(self) -> Array | None:
        """The wanted rows that miss part of the key, if any can."""
        missing = [
            self.layout.field(self.array, name)[self.place] == 0
            for name in self.keys
            if self.layout.columns[name].has_missing
        ]
        return np.logical_or.reduce(missing) if missing else None
