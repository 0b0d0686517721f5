"""A model's event features, and the one log that its history and scored rows make together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal
from zlib import crc32

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.conversion import convert
from oddsmith.data.frames import find_column, find_columns, require_column
from oddsmith.data.labels import UNLABELLED, Classes, as_column, as_flags
from oddsmith.data.levels import as_keys
from oddsmith.data.rows import Rows
from oddsmith.data.schema import Column, Schema, steadied
from oddsmith.data.spelling import Spelling
from oddsmith.data.steps import RowStep
from oddsmith.data.table import Feature, Kind, Table
from oddsmith.data.times import NEVER, Clock, as_times
from oddsmith.errors import DataError
from oddsmith.events.engine import compute_arrays
from oddsmith.recipes import event_features as spec
from oddsmith.recipes.durations import delay_parts, seconds
from oddsmith.recipes.event_features import EventFeature, Ties

_GAPS = (spec.SincePrevious, spec.UntilNext)


@dataclass(frozen=True)
class LogReader:
    """Takes any frame of events down to what history needs, typed as it was at fit.

    Labels are read only where a `delay` says when they are known.
    """

    schema: Schema
    target: str
    classes: Classes
    needed: Sequence[str]
    delay: str | None

    @property
    def arrival(self) -> str | None:
        return delay_parts(self.delay)[0] if self.delay else None

    @property
    def time(self) -> str:
        return str(self.schema.time)

    def read(self, frame: pl.DataFrame, spelling: Spelling, labelled: bool) -> pl.DataFrame:
        """Other columns of the model are kept where present: they tell events apart."""
        arrival: dict[str, Kind] = {self.arrival: "date"} if self.arrival and labelled else {}
        spelling = self.schema.spelling_of(frame, spelling, arrival)
        columns = {self.time: as_times(require_column(frame, self.time, "the time"), spelling)}
        matches = find_columns(frame, (column.name for column in self.schema.columns))
        for column in self.schema.columns:
            if column.name in self.needed:
                values = require_column(frame, column.name, "the history features")
            elif column.kind != "ignored" and (found := matches[column.name]):
                values = frame.get_column(found)
            else:
                continue
            if column.name != self.time:
                columns[column.name] = _typed(values, column, spelling, column.name in self.needed)
        if self.delay:
            columns |= self._labels(frame, spelling, labelled)
        return pl.DataFrame([values.alias(name) for name, values in columns.items()])

    def _labels(
        self, frame: pl.DataFrame, spelling: Spelling, labelled: bool
    ) -> dict[str, pl.Series]:
        labels = np.full(frame.height, UNLABELLED, np.int8)
        if labelled and (found := find_column(frame, self.target)):
            labels = self.classes.encode(frame.get_column(found))
        columns = {self.target: as_column(labels, self.target)}
        if self.arrival:
            arrivals = pl.repeat(None, frame.height, dtype=pl.Datetime("us"), eager=True)
            if (labels != UNLABELLED).any():
                arrivals = require_column(frame, self.arrival, "when labels arrive")
            columns[self.arrival] = as_times(arrivals, spelling, complete=False).cast(
                pl.Datetime("us")
            )
        return columns

    def forgetting(self, log: pl.DataFrame, drawn: int | None, end: int = NEVER) -> pl.DataFrame:
        """With only the labels that were known when `drawn`, of rows before the `end`.

        A 0 that was drawn too early is no label, however long the log is kept. Times are in
        microseconds.
        """
        if drawn is None or not self.delay:
            return log
        clock, duration = Clock.of(log.get_column(self.time), "us"), delay_parts(self.delay)[1]
        known = clock.ticks <= drawn - clock.span(seconds(duration or "0s"))
        if self.arrival:
            arrivals = Clock.of(log.get_column(self.arrival), "us").ticks
            known = np.where(arrivals == NEVER, known, arrivals <= drawn)
        labels = as_flags(log.get_column(self.target))
        labels = np.where(known & (clock.ticks < end), labels, np.int8(UNLABELLED))
        return log.with_columns(as_column(labels, self.target))

    def drawn(self, logs: Iterable[pl.DataFrame], at_fit: int | None) -> int | None:
        """The latest moment at which the labels are known to have been drawn."""
        if at_fit is None or not self.delay:
            return None
        for log in logs:
            labelled = log.get_column(self.target).is_not_null()
            for name in filter(None, [self.time, self.arrival]):
                latest = log.get_column(name).filter(labelled).dt.epoch("us").max()
                at_fit = max(at_fit, latest) if isinstance(latest, int) else at_fit
        return at_fit

    def matured(self, logs: list[pl.DataFrame], at_fit: int | None) -> list[pl.DataFrame]:
        drawn = self.drawn(logs, at_fit)
        return [self.forgetting(log, drawn) for log in logs]

    def merge(self, parts: Sequence[pl.DataFrame]) -> tuple[pl.DataFrame, Array]:
        """One log with no event twice, and where the last part's rows lie in it.

        Events are the same when they agree in time, in what the features read, and in their ids
        or, with no ids, in all the model's columns. Copies within one part are separate events.
        """
        shared = [name for name in parts[0].columns if all(name in part for part in parts)]
        ids = [c.name for c in self.schema.columns if c.kind == "id" and c.name in shared]
        labels = [name for name in (self.target, self.arrival) if name in shared]
        telling = [self.time, *self.needed, *(ids or (n for n in shared if n not in labels))]
        identity = list(dict.fromkeys(telling))
        aligned = [_alike([part.get_column(n) for part in parts]) for n in (*identity, *labels)]
        log, *others = (pl.DataFrame(list(columns)) for columns in zip(*aligned, strict=True))
        places = np.arange(log.height)
        for part in others:
            here, there = _same_events(part, log, self.time, identity)
            new = np.ones(part.height, bool)
            new[here] = False
            places = log.height + np.cumsum(new) - 1
            places[here] = there
            if labels:
                told = part.get_column(self.target).gather(here).is_not_null().to_numpy()
                for name in labels if told.any() else []:
                    news = part.get_column(name).gather(here[told])
                    log = log.with_columns(log.get_column(name).clone().scatter(there[told], news))
            log = pl.concat([log, part.filter(new) if len(here) else part], rechunk=False)
        return log, places


def _typed(values: pl.Series, column: Column, spelling: Spelling, needed: bool) -> pl.Series:
    if column.kind == "number":
        numbers = convert(values, "number", spelling)
        if numbers.dtype.is_integer():
            return numbers
        return pl.Series(steadied(numbers.cast(pl.Float64).to_numpy()), nan_to_null=True)
    if column.kind == "date":
        return convert(values, "date", spelling)
    if values.dtype.is_integer():
        return values
    return as_keys(values) if needed or column.kind != "level" else column.spell(values)


def _alike(columns: list[pl.Series]) -> list[pl.Series]:
    """The same column of several logs, in one type. The longest keeps its own where it can."""
    kept = max(columns, key=len).dtype
    if kept.is_integer():
        narrowed = [c if c.dtype == kept else c.cast(kept, strict=False) for c in columns]
        pairs = zip(narrowed, columns, strict=True)
        if all(new is old or as_keys(new).equals(as_keys(old)) for new, old in pairs):
            return narrowed
    if any(column.dtype == pl.String for column in columns):
        return [column if column.dtype == pl.String else as_keys(column) for column in columns]
    if all(column.dtype == pl.Datetime for column in columns):
        units = ["ms", "us", "ns"]
        kept = max((column.dtype for column in columns), key=lambda t: units.index(t.time_unit))  # type: ignore[attr-defined]
    else:
        kept = pl.concat([c.clear().to_frame() for c in columns], how="vertical_relaxed").dtypes[0]
    return [column.cast(kept) for column in columns]


def _same_events(
    part: pl.DataFrame, log: pl.DataFrame, time: str, identity: list[str]
) -> tuple[Array, Array]:
    """Rows of `part` and of `log` that pair up: the n-th copy in one with the n-th in the other."""

    def numbered(frame: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
        times, bounds = frame.get_column(time), other.get_column(time)
        rows = np.flatnonzero(times.is_between(bounds.min(), bounds.max()).fill_null(False))
        events = pl.DataFrame([frame.get_column(name).gather(rows) for name in identity])
        found = pl.DataFrame({"row": rows, "event": events.hash_rows()})
        return found.with_columns(copy=pl.col("row").cum_count().over("event"))

    pairs = numbered(part, log).join(numbered(log, part), ["event", "copy"]).sort("row_right")
    return pairs["row"].to_numpy(), pairs["row_right"].to_numpy()


@dataclass(frozen=True)
class History(RowStep):
    """The event features of a model, and when its labels were drawn, in microseconds."""

    specs: list[EventFeature]
    ties: Ties
    labels_as_of: int | None = None
    kind: Literal["history"] = "history"

    @cached_property
    def features(self) -> list[Feature]:
        return [
            Feature(
                one.name,
                "number",
                one.columns,
                nature="gap" if isinstance(one, _GAPS) else "history",
            )
            for one in self.specs
        ]

    def widened(self, table: Table, rows: Rows, threads: int | None) -> Table:
        """The rows bring the `values`, since those need the whole log."""
        return table.widened(self.features, np.asarray(rows.history).T)

    def reader(self, schema: Schema, target: str, classes: Classes) -> LogReader:
        delay = next((one.delay for one in self.specs if isinstance(one, spec.Labelled)), None)
        needed = list(dict.fromkeys(name for one in self.specs for name in one.columns))
        return LogReader(schema, target, classes, needed, delay)

    def values(self, log: pl.DataFrame, time: str, rows: Array, threads: int | None) -> list[Array]:
        """A float32 column for each feature, for those rows of the log."""
        wanted = np.zeros(log.height, bool)
        wanted[rows] = True
        columns = compute_arrays(
            log, self.specs, time, wanted, self.ties, Spelling(), threads, np.float32
        )
        order = None if (rows[1:] > rows[:-1]).all() else np.unique(rows, return_inverse=True)[1]
        for place, one in enumerate(self.specs):
            values = as_floats(columns[place])
            if isinstance(one, spec.TopValue):
                rows_of = log.get_column(one.of).gather(columns[place].clip(0))
                values = np.where(np.isnan(values), values, _stand_ins(rows_of).astype(np.float32))
            columns[place] = values if order is None else values[order]
        return columns


def as_floats(values: Array) -> Array:
    """A feature as finite float32, with NaN where it has no value."""
    if values.dtype.kind == "i":
        return np.where(values < 0, np.float32(np.nan), values.astype(np.float32))
    return values.clip(-1e37, 1e37).astype(np.float32, copy=False)


def _stand_ins(values: pl.Series) -> Array:
    """A number for each value that is the same in every log and release."""
    keys = as_keys(values).fill_null("")
    distinct = keys.unique()
    return keys.replace_strict(distinct, [crc32(key.encode()) >> 8 for key in distinct]).to_numpy()


def missing_history() -> DataError:
    return DataError(
        "this model's features read each row's past, and no history was given. Pass the earlier "
        "events with --history LOG (in Python, oddsmith.load(path, history=log)). If the rows to "
        "score are their own whole past, pass that same file."
    )
