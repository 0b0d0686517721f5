"""pandas, Polars and NumPy in; Polars out."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl

from oddsmith.errors import AbsentColumnError, DataError, listed, suggestion


def has_names(rows: Any) -> bool:
    """Whether columns are known by name. Otherwise they are known by position."""
    if isinstance(rows, pl.DataFrame | pl.LazyFrame):
        return True
    return hasattr(rows, "columns") and any(isinstance(name, str) for name in rows.columns)


def as_frame(rows: Any, names: list[str] | None = None) -> pl.DataFrame:
    """A frame or a two-dimensional array as Polars; unnamed columns take `names`, or x0, x1..."""
    if isinstance(rows, pl.DataFrame | pl.LazyFrame):
        return rows.lazy().collect() if isinstance(rows, pl.LazyFrame) else rows
    if has_names(rows):
        names = [str(name) for name in rows.columns]
        require_distinct(names)
    columns = [values for _, values in rows.items()] if hasattr(rows, "columns") else rows.T
    names = names or [f"x{position}" for position in range(len(columns))]
    return pl.DataFrame([as_series(*pair) for pair in zip(columns, names, strict=True)])


def as_records(rows: Any, names: list[str]) -> list[dict[str, Any]]:
    """A few rows of a frame or array as mappings; unnamed columns take `names`."""
    if isinstance(rows, pl.DataFrame):
        return rows.to_dicts()
    if has_names(rows):
        require_distinct(names := [str(name) for name in rows.columns.tolist()])
    cells = rows.to_numpy(object) if hasattr(rows, "columns") else rows
    return [dict(zip(names, row, strict=True)) for row in cells]


def as_row(record: Mapping[str, Any], names: Iterable[str]) -> pl.DataFrame:
    """A frame of one row, with those of the named fields that the record has."""
    return pl.DataFrame([as_series(np.array([record[n]], object), n) for n in names if n in record])


def as_series(values: Any, name: str) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if getattr(getattr(values, "dtype", None), "tz", None) is not None:
        values = values.dt.tz_convert("UTC").dt.tz_localize(None)
    array = np.asarray(values)
    if (
        array.dtype.kind == "f"
        and getattr(getattr(values, "dtype", array.dtype), "kind", "f") != "f"
    ):
        array = np.asarray(values.astype(object))  # With a gap, pandas' long integers would round.
    if array.dtype.kind == "M":
        return pl.Series(name, array.astype("datetime64[us]"))
    if array.dtype.kind == "m":
        return pl.Series(name, array.astype("timedelta64[us]"))
    if array.dtype.kind == "c":
        raise DataError("Complex data not supported. Split it into two columns.", name)
    if array.dtype.kind != "O":
        return pl.Series(name, array, nan_to_null=True)
    # pandas' own marks for missing can only be there if it has been imported.
    absent = sys.modules["pandas"].isna(array) if "pandas" in sys.modules else array != array
    cells = np.where(absent, np.array(None), array).tolist()
    try:
        series = pl.Series(name, cells)
    except (TypeError, OverflowError, pl.exceptions.PolarsError):  # Mixed types.
        series = pl.Series(name, [None if cell is None else str(cell) for cell in cells])
    return series


def require_distinct(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"more than one column is named {listed(repeated)}. Rename them.")


def folded_name(name: str) -> str:
    return "".join(normalize("NFKC", name).casefold().replace("_", " ").split())


def find_columns(frame: pl.DataFrame, names: Iterable[str]) -> dict[str, str | None]:
    """The column of each name, or the only one that differs in case, spaces or underscores."""
    present = set(frame.columns)
    found = {name: name if name in present else None for name in names}
    if unmatched := [name for name, match in found.items() if match is None]:
        alike: dict[str, str | None] = {}
        for column in present:
            folded = folded_name(column)
            alike[folded] = None if folded in alike else column
        found |= {name: alike.get(folded_name(name)) for name in unmatched}
    return found


def find_column(frame: pl.DataFrame, name: str | None) -> str | None:
    return None if name is None else find_columns(frame, [name])[name]


def require_column(frame: pl.DataFrame, name: str, purpose: str) -> pl.Series:
    found = find_column(frame, name)
    if found is None:
        error = AbsentColumnError(
            f"there is no column {name!r} for {purpose}. {suggestion(name, frame.columns)}"
        )
        error.wanted = name
        raise error
    return frame.get_column(found)
