"""What each column was taken for at fit, replayed on every row that is scored."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self
from zlib import crc32

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.ambiguity import settled
from oddsmith.data.conversion import convert
from oddsmith.data.frames import find_columns
from oddsmith.data.identifiers import names_people
from oddsmith.data.levels import as_keys, as_levels, by_frequency, key_of, level_of
from oddsmith.data.spelling import MISSING_MARKS, Spelling, read_each
from oddsmith.data.table import UNMODELLED, Feature, Kind, Table
from oddsmith.data.times import as_times
from oddsmith.errors import AbsentColumnError, listed
from oddsmith.execution import each
from oddsmith.masking import IDENTIFIER, is_identifier, last_four, masked

_TRUTH = {"true": ("yes", "y", "t", "1"), "false": ("no", "n", "f", "0")}
_MOST_RANKED_LEVELS = 255
_CELLS_WORTH_THREADS, _CELLS_WORTH_NARROWING = 100_000, 5_000_000
_LARGEST = 1e37  # Infinities keep their order, and stay finite in 32 bits.
MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True)
class Column:
    """`levels` are in order of frequency; an `exact` column keeps their case and spaces."""

    name: str
    kind: Kind
    levels: list[str] = field(default_factory=list)
    exact: bool = False
    trend: int = 0

    @classmethod
    def of_levels(cls, values: pl.Series, exact: bool, with_identifiers: bool) -> Self:
        """A column with no value at all is ignored. An identifier that is left out is unseen."""
        levels = pl.Series(
            by_frequency(as_keys(values) if exact else as_levels(values)), dtype=pl.String
        )
        kept = levels if with_identifiers else levels.filter(~levels.str.contains(IDENTIFIER))
        return cls(values.name, "level" if len(kept) else "ignored", kept.to_list(), exact)

    @cached_property
    def is_private(self) -> bool:
        """An entity that names people, and is in the model because the user or recipe asked."""
        return self.exact and names_people(pl.Series(self.levels, dtype=pl.String))

    def shown(self, level: str) -> str:
        return last_four(level) if self.is_private or is_identifier(level) else level

    @cached_property
    def codes(self) -> dict[str, float]:
        """The code of each level, and of other spellings that can only mean the same."""
        codes = dict.fromkeys(MISSING_MARKS, np.nan)
        for word, others in _TRUTH.items():
            spellings = (word, *others)
            if len(self.levels) <= 2 and (known := set(spellings) & set(self.levels)):
                codes |= dict.fromkeys(spellings, float(self.levels.index(min(known))))
        for code, level in reversed(list(enumerate(self.levels))):
            if level.startswith("0") and level.isdecimal():  # Spreadsheets drop leading zeros.
                codes[level.lstrip("0") or "0"] = float(code)
        for code, level in enumerate(self.levels):
            if "." in level:  # As a number, 12.30 is 12.3.
                with suppress(ValueError):
                    codes.setdefault(key_of(float(level)) or level, float(code))
        return codes | {level: float(code) for code, level in enumerate(self.levels)}

    def spell(self, values: pl.Series) -> pl.Series:
        return as_keys(values) if self.exact else as_levels(values)

    def code(self, key: str | None) -> float:
        level = key if self.exact else level_of(key)
        return self.codes.get(level, len(self.levels)) if level else np.nan

    def encode(self, values: pl.Series) -> Array:
        """A text gives only a checksum, which tells rows apart."""
        if self.kind == "level":
            if not (values.dtype.is_integer() or values.dtype == pl.String):
                values = as_keys(values)
            seen = values.drop_nulls().unique()
            codes = [float(self.code(key_of(value))) for value in seen.to_list()]
            coded = values.replace_strict(seen, codes, default=None, return_dtype=pl.Float64)
            return coded.to_numpy()
        if self.kind == "text":
            return np.array([crc32(text.encode()) if text else np.nan for text in values.to_list()])
        if self.kind == "date":
            return values.dt.epoch("us").cast(pl.Float64).to_numpy() / MICROSECONDS_A_DAY
        return steadied(values.cast(pl.Float64).to_numpy())


def _fits_32_bits(column: Column, values: pl.Series) -> bool:
    """Whether half the memory holds the column exactly."""
    if column.kind != "number":
        return column.kind == "level" and len(column.levels) < 2**24
    return bool(values.cast(pl.Float64).abs().le(2**24).all())


def steadied(numbers: Array) -> Array:
    """Fractions rounded to 32 bits, so that 0.1 is one value whichever format carried it."""
    held = np.clip(numbers, -_LARGEST, _LARGEST) + 0.0  # Adding zero turns -0.0 into 0.0.
    return np.where(held == np.rint(held), held, held.astype(np.float32))


@dataclass(frozen=True)
class Schema:
    columns: list[Column]
    spelling: Spelling = field(default_factory=Spelling)
    time: str | None = None

    @cached_property
    def modelled(self) -> list[Column]:
        return [column for column in self.columns if column.kind not in UNMODELLED]

    @cached_property
    def features(self) -> list[Feature]:
        return [self._feature(column) for column in self.modelled]

    @cached_property
    def plain_numbers(self) -> list[str]:
        """Columns that a reader may parse by itself, since a point in them is a decimal mark."""
        has_comma = "," in (self.spelling.decimal, *self.spelling.columns.values())
        return [] if has_comma else [c.name for c in self.columns if c.kind == "number"]

    def _feature(self, column: Column) -> Feature:
        name, levels = column.name, len(column.levels)
        if column.kind == "text":
            return Feature(name, "checksum", (name,), nature="text")
        if column.kind == "date":
            return Feature(name, "number", (name,), nature="date")
        if column.kind == "number":
            return Feature(name, "number", (name,), trend=column.trend)
        # The rank of a rare level tells how often it comes later, so over time it is only a code.
        ranked = self.time is None or levels <= _MOST_RANKED_LEVELS
        return Feature(name, "level" if ranked else "code", (name,), levels)

    def written(self, feature: Feature, value: float) -> str:
        """A feature's value as the user would write it."""
        if np.isnan(value):
            return "missing"
        if feature.levels:
            levels = next(column.levels for column in self.columns if column.name == feature.name)
            return levels[int(value)] if value < len(levels) else "unseen"
        if feature.nature == "date":
            moment = np.datetime64(round(value * 86_400), "s")
            return str(moment).removesuffix("T00:00:00").replace("T", " ")
        if feature.name.startswith("year-month("):
            return str(np.datetime64(int(value), "M"))
        return f"{value:.0f}" if value == round(value) else str(np.float32(value))

    def shown(self, feature: Feature, value: float) -> str:
        """`written`, for a screen or a page."""
        written = self.written(feature, value)
        if not value < feature.levels:
            return written
        return next(c for c in self.columns if c.name == feature.name).shown(written)

    def masked(self, text: str) -> str:
        """A name such as `card = 4242 and hour = 3`, for a screen or a page."""
        for column in (column for column in self.columns if column.is_private):
            named = rf"(?<={re.escape(column.name)} = ).+?(?= and \S.* = |$)"
            text = re.sub(named, lambda found: last_four(found[0]), text)
        return masked(text)

    def spelling_of(
        self, frame: pl.DataFrame, option: Spelling, also: Mapping[str, Kind] | None = None
    ) -> Spelling:
        """How the frame's modelled columns, its time and those `also` are to be read."""
        kinds: dict[str, str] = {column.name: column.kind for column in self.modelled}
        kinds |= {**({self.time: "date"} if self.time else {}), **(also or {})}
        found = find_columns(frame, kinds).items()
        columns = ((frame.get_column(match), kinds[name]) for name, match in found if match)
        return settled(columns, option, self.spelling)

    def conform(self, frame: pl.DataFrame, spelling: Spelling | None = None) -> pl.DataFrame:
        """The columns that the model reads, under their stored names and kinds."""
        found = find_columns(frame, (column.name for column in self.modelled))
        if absent := [name for name, match in found.items() if match is None]:
            error = AbsentColumnError(
                f"the model needs {listed(absent)}, which the data lacks (it has "
                f"{listed(frame.columns)}). Add what is missing; its cells may be empty."
            )
            error.wanted = absent[0]
            raise error
        given = [frame.get_column(str(match)).alias(name) for name, match in found.items()]
        kinds = {column.name: column.kind for column in self.modelled}
        used = settled(((v, kinds[v.name]) for v in given), spelling or Spelling(), self.spelling)

        def read(values: pl.Series) -> pl.Series:
            if values.name == self.time:
                return as_times(values, used)
            return convert(values, kinds[values.name], used)

        return read_each(read, given, self.time)

    def encode(
        self, typed: pl.DataFrame, rows: Array | None = None, threads: int | None = 1
    ) -> Table:
        height = typed.height if rows is None else len(rows)
        narrow = height * len(self.modelled) > _CELLS_WORTH_NARROWING and all(
            _fits_32_bits(column, typed.get_column(column.name)) for column in self.modelled
        )
        values = np.empty((height, len(self.modelled)), np.float32 if narrow else float, order="F")

        def fill(position: int) -> None:
            series = typed.get_column((column := self.modelled[position]).name)
            values[:, position] = column.encode(series if rows is None else series.gather(rows))

        each(fill, range(values.shape[1]), threads if values.size > _CELLS_WORTH_THREADS else 1)
        return Table(self.features, values)
