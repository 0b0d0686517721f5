"""What each column was taken for at fit, replayed on every row that is scored."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.dates import as_utc, order_shown, read_dates
from oddsmith.data.frames import find_column
from oddsmith.data.levels import as_keys, as_levels
from oddsmith.data.numbers import decimal_shown, read_numbers
from oddsmith.data.spelling import MISSING_MARKS, Spelling, first_row, require_read
from oddsmith.data.table import UNSEEN, Feature, Kind, Table
from oddsmith.errors import DataError, listed

_TRUTH = {"true": ("yes", "y", "t", "1"), "false": ("no", "n", "f", "0")}
_LARGEST = 1e37  # Infinities keep their order, and stay finite in 32 bits.
_MICROSECONDS_A_DAY = 86_400e6


def convert(values: pl.Series, kind: Kind, spelling: Spelling) -> pl.Series:
    """A column as its kind. A value that cannot be read so is an error, never a missing value."""
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary):
        raise DataError(
            f"values of type {values.dtype} cannot be modelled. Flatten the column, or leave it "
            f"out with --ignore {values.name}.",
            values.name,
        )
    if kind == "number":
        if isinstance(values.dtype, pl.Duration):
            return values.dt.total_seconds(fractional=True)
        if values.dtype == pl.Time:
            return values.cast(pl.Int64) / 1e9
        if values.dtype.is_integer() or values.dtype.is_float():
            return values
        if values.dtype == pl.Boolean or values.dtype.is_decimal():
            return values.cast(pl.Float64)
        written = values.cast(pl.String)
        return require_read(written, read_numbers(written, spelling.decimal), "a number")
    if kind == "date":
        if values.dtype in (pl.Date, pl.Datetime):
            return as_utc(values)
        written = as_keys(values) if values.dtype != pl.String else values
        digits_apart = written
        if written.drop_nulls().head(100).str.contains(r"^\d{8}$").any():
            digits_apart = written.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
        return require_read(written, read_dates(digits_apart, spelling.date_order), "a date")
    return values.cast(pl.String) if kind == "text" else values


def spelling_shown(frame: pl.DataFrame, rows: int = 1000) -> Spelling:
    """What a file's columns show between them, for those that could be read in two ways."""
    decimals, orders = set(), set()
    for column in frame.head(rows).select(pl.selectors.string()):
        marked = column.filter(column.str.contains(r"^\D{0,4}\d[\d.,' ]*[.,]\d+\D{0,4}$"))
        if not marked.is_empty() and 4 * len(marked) > column.str.contains(r"[^\d]").sum():
            plain = marked.str.contains(r"^-?\d+\.(\d{1,2}|\d{4,})$").any()
            decimals.add("." if plain else decimal_shown(marked))
        if column.str.contains(r"^\s*\d\d?[-/.]\d\d?[-/.]\d").any():
            orders.add(order_shown(column))
    decimals.discard(None)
    orders.discard(None)
    return Spelling(
        decimals.pop() if len(decimals) == 1 else None, orders.pop() if len(orders) == 1 else None
    )


@dataclass(frozen=True)
class Column:
    """`levels` are in order of frequency; an `exact` column keeps their case and spaces."""

    name: str
    kind: Kind
    levels: list[str] = field(default_factory=list)
    exact: bool = False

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
        return codes | {level: float(code) for code, level in enumerate(self.levels)}

    def spell(self, values: pl.Series) -> pl.Series:
        return as_keys(values) if self.exact else as_levels(values)

    def encode(self, values: pl.Series) -> Array:
        if self.kind == "level":
            levels = self.spell(values)
            seen = levels.drop_nulls().unique()
            codes = [self.codes.get(level, UNSEEN) for level in seen]
            coded = levels.replace_strict(seen, codes, default=None, return_dtype=pl.Float64)
            return coded.to_numpy()
        if self.kind == "date":
            return values.dt.epoch("us").cast(pl.Float64).to_numpy() / _MICROSECONDS_A_DAY
        return steadied(values.cast(pl.Float64).to_numpy())


def steadied(numbers: Array) -> Array:
    """Fractions rounded to 32 bits, so that 0.1 is one value whichever format carried it."""
    held = np.clip(numbers, -_LARGEST, _LARGEST) + 0.0  # Adding zero turns -0.0 into 0.0.
    return np.where(held == np.rint(held), held, held.astype(np.float32))


@dataclass(frozen=True)
class Schema:
    columns: list[Column]
    spelling: Spelling = field(default_factory=Spelling)

    @cached_property
    def modelled(self) -> list[Column]:
        return [column for column in self.columns if column.kind in ("number", "level", "date")]

    @cached_property
    def features(self) -> list[Feature]:
        return [
            Feature(c.name, "level" if c.kind == "level" else "number", (c.name,), len(c.levels))
            for c in self.modelled
        ]

    def conform(self, frame: pl.DataFrame, spelling: Spelling | None = None) -> pl.DataFrame:
        """The columns that the model reads, under their stored names and kinds."""
        found = {c.name: find_column(frame, c.name) for c in self.modelled}
        if absent := [name for name, match in found.items() if match is None]:
            raise DataError(
                f"the model needs {listed(absent)}, which the data lacks (it has "
                f"{listed(frame.columns)}). Add what is missing; its cells may be empty."
            )
        given = [frame.get_column(str(match)).alias(name) for name, match in found.items()]
        parsed = [v for v, c in zip(given, self.modelled, strict=True) if c.kind != "level"]
        spelling = (spelling or Spelling()).over(spelling_shown(pl.DataFrame(parsed)))
        spelling = spelling.over(self.spelling)
        return pl.DataFrame(
            convert(values, column.kind, spelling)
            for values, column in zip(given, self.modelled, strict=True)
        )

    def encode(self, typed: pl.DataFrame, rows: Array | None = None) -> Table:
        height = typed.height if rows is None else len(rows)
        values = np.empty((height, len(self.modelled)), order="F")
        for position, column in enumerate(self.modelled):
            series = typed.get_column(column.name)
            values[:, position] = column.encode(series if rows is None else series.gather(rows))
        return Table(self.features, values)


def amounts(values: pl.Series, what: str, spelling: Spelling) -> Array:
    """A column of weights or costs: finite, not negative, and never missing."""
    numbers = convert(values, "number", spelling).cast(pl.Float64)
    bad = ~(numbers.is_finite() & (numbers >= 0)).fill_null(False)
    if bad.any():
        row = first_row(bad)
        found = "an empty cell" if values[row] is None else repr(values[row])
        raise DataError(
            f"{found} is not a {what}. Give every row a number of 0 or more.", values.name, row
        )
    return numbers.to_numpy()
