"""Settling how each column spells values that can be read in two ways: `2.500` and `03/04/2021`.

An option is never overruled. At fit, a column's own values decide, and then the other columns'. At
scoring the spelling met at fit holds, unless the file plainly has another throughout. So a stray
value is an error in its own row, and never changes how the others are read.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.dates import NEEDS_ORDER, date_readings
from oddsmith.data.frames import folded_name
from oddsmith.data.numbers import number_readings
from oddsmith.data.spelling import Spelling
from oddsmith.errors import Note, listed

WORDS = {
    ".": "with a decimal point",
    ",": "with a decimal comma",
    "dmy": "day first",
    "mdy": "month first",
    "ymd": "year first",
}
_SAMPLE = 2000
_SEVERAL = 3  # Different values.
_READERS: dict[str, tuple[str, Callable[[pl.Series], dict[str, pl.Series]], set[str]]] = {
    "number": ("[.,]", number_readings, {".", ","}),
    "date": (NEEDS_ORDER, date_readings, {"dmy", "mdy", "ymd"}),
}


@dataclass(frozen=True)
class _Tally:
    """For a column's distinct values: their `rows`, and which of them each spelling can `read`."""

    rows: Array
    read: dict[str, Array]
    has_two_ways: bool

    @classmethod
    def of(cls, values: pl.Series, kind: str) -> Self | None:
        """None if no value depends on the spelling."""
        pattern, readings, _ = _READERS[kind]
        marked = values.filter(values.str.contains(pattern)).alias("value")
        if marked.is_empty():
            return None
        for some in (marked.gather_every(1 + len(marked) // _SAMPLE), marked):
            distinct, rows = some.value_counts()
            found = readings(distinct)
            read = {way: one.is_not_null().to_numpy() for way, one in found.items()}
            differ = any(
                (a != b).any() for a in found.values() for b in found.values() if a is not b
            )
            tally = cls(rows.to_numpy().astype(np.int64), read, differ)
            if len(tally.best) == 1 or len(some) == len(marked):
                break
        return tally

    @property
    def best(self) -> list[str]:
        counts = {way: self.rows @ read for way, read in self.read.items()}
        return [way for way, count in counts.items() if count == max(counts.values())]

    def shows(self, known: str | None, at_fit: bool) -> tuple[str | None, bool]:
        """The spelling that the values point to, and whether too many do for it to be a slip."""
        if len(self.best) > 1:
            return None, False
        way = self.best[0]
        if way == known or (way == "." and not known):
            return way, True
        rival = known or max(self.read.keys() - {way}, key=lambda w: (self.rows @ self.read[w], w))
        telling, against = self.read[way] & ~self.read[rival], self.read[rival] & ~self.read[way]
        if not at_fit and self.rows @ telling < 9 * (self.rows @ against):
            return None, False
        share, several = self.rows @ telling / self.rows.sum(), telling.sum() >= _SEVERAL
        if known:
            return way, bool(several and share >= 0.15)
        return way, bool(several or share >= (0.05 if at_fit else 0.25))


def settled(
    columns: Iterable[tuple[pl.Series, str]], option: Spelling, fitted: Spelling | None = None
) -> Spelling:
    """`option`, with a spelling for each of these columns of a kind. What it has already stays."""
    written = [(values, kind) for values, kind in columns if values.dtype == pl.String]
    found: dict[str, Any] = {}
    for kind in _READERS:
        open_ones = [
            values
            for values, own in written
            if own == kind
            and not (option.of(values.name, kind) or folded_name(values.name) in option.columns)
        ]
        chosen = _chosen(open_ones, kind, option, fitted) if open_ones else {}
        found |= {folded_name(name): way for name, way in chosen.items()}
    unit = option.time_unit or (fitted.time_unit if fitted else None)
    return replace(option, time_unit=unit, columns=option.columns | found)


def _only(ways: Iterable[str | None], kind: str) -> str | None:
    distinct = set(ways) & _READERS[kind][2]
    return distinct.pop() if len(distinct) == 1 else None


def _chosen(
    columns: list[pl.Series], kind: str, option: Spelling, fitted: Spelling | None
) -> dict[str, str | None]:
    usual = _only((fitted or option).columns.values(), kind)
    known = {c.name: fitted.of(c.name, kind) or usual if fitted else None for c in columns}
    tallies = {c.name: tally for c in columns if (tally := _Tally.of(c, kind))}
    harmless = not any(tally.has_two_ways for tally in tallies.values())
    shown = {}
    for name, tally in tallies.items():
        way, is_plain = tally.shows(known[name], fitted is None)
        if way and (is_plain or harmless):
            shown[name] = way
    of_file = _only((way for name, way in shown.items() if way != known[name]), kind)
    of_file = of_file or (None if fitted else usual)

    def way_of(name: str) -> str | None:
        follows = of_file and (name not in tallies or of_file in tallies[name].best)
        return shown.get(name) or (of_file if follows else known[name])

    chosen = {column.name: way_of(column.name) for column in columns}
    changed = [name for name in tallies if chosen[name] not in (None, known[name] or ".")]
    for way in sorted({str(chosen[name]) for name in changed}) if fitted else []:
        names = listed(name for name in changed if chosen[name] == way)
        note = f"Read {names} {WORDS[way]}, as these rows are written, and not as at fit."
        warnings.warn(note, Note, stacklevel=2)
    return chosen
