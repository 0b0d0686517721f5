"""A column of any type or spelling as numbers, dates or text."""

from contextlib import suppress

import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.ambiguity import WORDS, settled
from oddsmith.data.dates import as_utc, read_dates
from oddsmith.data.levels import as_keys
from oddsmith.data.numbers import read_numbers
from oddsmith.data.spelling import Spelling, first_row, require_read
from oddsmith.data.table import Kind
from oddsmith.errors import DataError

_LARGEST_AMOUNT = 1e30  # Their squares are summed.


def convert(values: pl.Series, kind: Kind, spelling: Spelling) -> pl.Series:
    """A column as its kind. A value that cannot be read so is an error, never a missing value."""
    if values.dtype == pl.Binary:  # As pandas reads the text of a SAS file.
        with suppress(pl.exceptions.PolarsError):
            values = values.cast(pl.String)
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
        return _read(written, written, kind, spelling)
    if kind == "date":
        if values.dtype in (pl.Date, pl.Datetime):
            return as_utc(values)
        written = as_keys(values) if values.dtype != pl.String else values
        digits_apart = written
        if (written.str.len_bytes() == 8).any():
            digits_apart = written.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
        return _read(written, digits_apart, kind, spelling)
    return values.cast(pl.String) if kind == "text" else values


def _read(written: pl.Series, values: pl.Series, kind: Kind, spelling: Spelling) -> pl.Series:
    """A column that `spelling` has not settled is settled by itself."""
    way = settled([(values, kind)], spelling).of(values.name, kind)
    read = (read_numbers if kind == "number" else read_dates)(values, way)
    option = "--decimal" if kind == "number" else "--date-order"
    remedy = (
        f" It was read {WORDS[way]}: if the file is written another way, give {option}."
        if way
        else ""
    )
    return require_read(written, read, f"a {kind}", remedy)


def amounts(values: pl.Series, what: str, spelling: Spelling) -> Array:
    """A column of weights or costs: finite, not negative, and never missing."""
    numbers = convert(values, "number", spelling).cast(pl.Float64)
    bad = ~numbers.is_between(0, _LARGEST_AMOUNT).fill_null(False)
    if bad.any():
        row = first_row(bad)
        found = "an empty cell" if values[row] is None else repr(values[row])
        raise DataError(
            f"{found} is not a {what}. Give every row a number from 0 to 1e30.", values.name, row
        )
    return numbers.to_numpy()


def weights_in(values: pl.Series, spelling: Spelling) -> Array:
    if not (weights := amounts(values, "weight", spelling)).any():
        raise DataError("every weight is zero. Give some rows a weight above 0.", values.name)
    return weights
