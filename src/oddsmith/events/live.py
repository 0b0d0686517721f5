"""A log that grows one event at a time, with the same formulas as a batch."""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.frames import as_row
from oddsmith.data.labels import UNLABELLED
from oddsmith.data.levels import as_keys, key_of
from oddsmith.data.records import as_moment, read_time
from oddsmith.data.schema import steadied
from oddsmith.data.spelling import Spelling
from oddsmith.data.times import NEVER, Clock
from oddsmith.errors import DataError
from oddsmith.events.engine import carried_array, key_columns, needs
from oddsmith.events.formulas import evaluate
from oddsmith.events.history import History, LogReader, as_floats
from oddsmith.events.partition import Name
from oddsmith.events.runs import Runs
from oddsmith.recipes.event_features import Ties

_ODD = 0x9E3779B97F4A7C15
Event = dict[Name, Any]
"""A value for each carried array. Under ("code", column) it has the key, not yet its code."""


class _OneRun(Runs):
    """The events of one key, of which one is wanted."""

    def __init__(self, log: "LiveLog", rows: Array, wanted: int, ties: Ties) -> None:
        times = log.arrays["time"][rows]
        if (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable")
            rows, times = rows[order], times[order]
        self._log, self._bucket, self._rows, self._ties = log, log.arrays, rows, ties
        self._arrays, self._derived = {"time": times}, {}
        self.ids = np.zeros(len(rows), np.int32)
        self.place = np.flatnonzero(rows == wanted).astype(np.int32)
        self.first, self.end = np.array([[0], [len(rows)]], np.int32)

    def codes(self, column: str) -> tuple[Array, int]:
        return self.array(("code", column)), len(self._log.codes[column]) + 2


class _Index:
    """The rows of each value of some key columns."""

    def __init__(self, codes: list[Array]) -> None:
        hashes = np.zeros(len(codes[0]), np.uint64)
        for column in codes:
            hashes = hashes * np.uint64(_ODD) + column.astype(np.uint64)
        self._order = np.argsort(hashes, kind="stable").astype(np.int32)
        self._hashes = hashes[self._order]
        self.added: dict[int, array[int]] = {}

    def rows(self, key: int) -> Array:
        start, stop = (
            self._hashes.searchsorted(np.uint64(key), side) for side in ("left", "right")
        )
        return np.append(self._order[start:stop], np.array(self.added.get(key, ()), np.int32))


class LiveLog:
    """Not safe for two threads at once."""

    def __init__(self, history: History, reader: LogReader, logs: Sequence[pl.DataFrame]) -> None:
        self._history, self._reader = history, reader
        self._past = log = reader.merge(logs)[0].sort(reader.time, maintain_order=True)
        self._clock, self.size = Clock.of(log.get_column(reader.time), "us"), log.height
        self._kinds = {column.name: column.kind for column in reader.schema.modelled}
        self.arrays = {
            n: carried_array(n, log, self._clock, Spelling()) for n in needs(history.specs)
        }
        self.codes: dict[str, dict[str, int]] = {}
        for name in {name for one in history.specs for name in key_columns(one)}:
            values = log.get_column(name)
            distinct = values.drop_nulls().unique()
            codes = self.codes[name] = {}
            numbers = [codes.setdefault(k, len(codes) + 1) if k else 0 for k in as_keys(distinct)]
            coded = values.replace_strict(distinct, numbers, default=0, return_dtype=pl.Int32)
            self.arrays["code", name] = coded.to_numpy()
        self._indexes = {
            keys: _Index([self.arrays["code", name] for name in keys])
            for keys in {tuple(one.keys) for one in history.specs}
        }
        self._claimed: set[int] = set()
        self._grow()

    def event(self, record: Mapping[str, Any], typed: Mapping[str, Any]) -> Event:
        """What the log keeps of a record. `typed` is the record from `read_record`."""
        time, event = self._reader.time, Event()
        now = typed[time] if time in typed else read_time(self._reader.schema, record)
        for name in self.arrays:
            use, column = name if isinstance(name, tuple) else (name, "")
            if use in ("time", "label", "arrival"):
                event[name] = {"time": now, "label": UNLABELLED, "arrival": NEVER}[str(use)]
                continue
            kind = self._kinds.get(column)
            as_typed = kind is not None and (use == "code" or kind in ("number", "date"))
            try:
                value = (typed if as_typed else record)[column]
                if isinstance(value, list | dict):
                    raise TypeError
                if use == "code":
                    event[name] = _key(kind, value, record.get(column))
                elif value is None or kind == "date":
                    event[name] = np.nan if value is None else (now - value) / 1e6
                else:
                    event[name] = float(steadied(np.array(float(value))))
            except (KeyError, TypeError, ValueError):
                raise DataError(
                    "the history features need a single value here. Give one.", column
                ) from None
        return event

    def place(self, record: Mapping[str, Any], event: Event, keep: bool) -> int:
        """The event's row: the one that the history has for it, or else a new one.

        A row that is not kept lasts until the next call.
        """
        if (known := self._in_history(record, event["time"])) is not None:
            self._claimed |= {known} if keep else set()
            return known
        if self.size == len(self.arrays["time"]):
            self._grow()
        row = self.size
        for name, value in event.items():
            if isinstance(name, tuple) and name[0] == "code":
                codes = self.codes[name[1]]
                find = codes.setdefault if keep else codes.get
                value = find(value, len(codes) + 1) if value else 0
            self.arrays[name][row] = value
        if keep:
            self.size += 1
            for keys, index in self._indexes.items():
                if key := self._key(keys, row):
                    index.added.setdefault(key, array("i")).append(row)
        return row

    def values(self, row: int) -> list[float]:
        runs: dict[tuple[str, ...], _OneRun] = {}
        for keys, index in self._indexes.items():
            if key := self._key(keys, row):
                rows = np.append(index.rows(key), np.array([row] * (row == self.size), np.int32))
                runs[keys] = _OneRun(self, rows, row, self._history.ties)
        return [
            as_floats(evaluate(one, run, self._clock))[0]
            if (run := runs.get(tuple(one.keys)))
            else np.nan
            for one in self._history.specs
        ]

    def _key(self, keys: tuple[str, ...], row: int) -> int:
        """0 where part of the key is missing."""
        key = 0
        for name in keys:
            if not (code := int(self.arrays["code", name][row])):
                return 0
            key = (key * _ODD + code) % 2**64
        return key

    def _in_history(self, record: Mapping[str, Any], now: int) -> int | None:
        span = (self._clock.ticks.searchsorted(now, side) for side in ("left", "right"))
        rows = [row for row in range(*span) if row not in self._claimed]
        if not rows:
            return None
        # A field that only tells events apart may hold anything, and must not stop this one.
        plain = {n: str(v) if isinstance(v, list | dict) else v for n, v in record.items()}
        own = self._reader.read(as_row(plain, self._past.columns), Spelling(), labelled=False)
        place = int(self._reader.merge([self._past[rows], own])[1][0])
        return rows[place] if place < len(rows) else None

    def _grow(self) -> None:
        for name, values in self.arrays.items():
            self.arrays[name] = np.pad(values, (0, 1024 + len(values) // 4))


def _key(kind: str | None, value: Any, given: Any) -> str | None:
    """A typed value's key, as the log has it. A long integer is exact only as it was `given`."""
    if kind == "number" and value is not None:
        whole = abs(value) >= 2**53 and isinstance(given, int | np.integer | str)
        return key_of(given if whole else float(steadied(np.array(value))))
    return key_of(as_moment(value) if kind == "date" and value is not None else value)
