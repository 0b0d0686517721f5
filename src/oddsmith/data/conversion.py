"""A column of any type or spelling as numbers, dates or text."""

import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.dates import as_utc, order_shown, read_dates
from oddsmith.data.levels import as_keys
from oddsmith.data.numbers import decimal_shown, read_numbers
from oddsmith.data.spelling import Spelling, first_row, require_read
from oddsmith.data.table import Kind
from oddsmith.errors import DataError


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
    for column in (column.head(rows) for column in frame if column.dtype == pl.String):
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
