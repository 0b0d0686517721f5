"""pandas, Polars and NumPy in; Polars out."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl

from oddsmith.errors import AbsentColumnError, listed, suggestion

# What bibliographic databases and reference managers call each field, folded.
REFERENCE_FIELDS = {
    "title": ("title", "articletitle", "documenttitle", "primarytitle", "itemtitle", "ti", "t1"),
    "abstract": ("abstract", "abstractnote", "notesabstract", "ab", "n2"),
    "authors": ("authors", "author", "authornames", "au"),
    "year": ("year", "publicationyear", "pubyear", "publishedyear", "py"),
    "journal": ("journal", "sourcetitle", "publicationtitle", "journal/book", "source", "so"),
    "doi": ("doi", "di"),
    "pmid": ("pmid", "pubmedid", "medlinepmid", "pm"),
    "volume": ("volume", "vl"),
    "issue": ("issue", "is"),
    "pages": ("pages", "startpage", "pagestart", "firstpage", "bp"),
    "date": ("dateofpublication", "publicationdate", "pd"),
    "keywords": ("keywords", "authorkeywords", "de"),
    "url": ("url", "link"),
}


def has_names(rows: Any) -> bool:
    """Whether columns are known by name. Otherwise they are known by position."""
    if isinstance(rows, pl.DataFrame | pl.LazyFrame):
        return True
    return hasattr(rows, "columns") and any(isinstance(name, str) for name in rows.columns)


def as_frame(rows: Any, names: list[str] | None = None) -> pl.DataFrame:
    """A frame or a two-dimensional array as Polars; unnamed columns take `names`, or x0, x1..."""
    if isinstance(rows, pl.DataFrame | pl.LazyFrame):
        return without_patterns(rows.collect() if isinstance(rows, pl.LazyFrame) else rows)
    if has_names(rows):
        names, _ = distinct_names([str(name) for name in rows.columns])
    columns = [values for _, values in rows.items()] if hasattr(rows, "columns") else rows.T
    names = names or [f"x{position}" for position in range(len(columns))]
    return pl.DataFrame([as_series(*pair) for pair in zip(columns, names, strict=True)])


def plain_name(name: str) -> str:
    """Polars takes `^a$` for a pattern. With a space after it, it is a name, and still matches."""
    return f"{name} " if name.startswith("^") and name.endswith("$") else name


def without_patterns(frame: pl.DataFrame, undo: bool = False) -> pl.DataFrame:
    if "^" not in "".join(frame.columns):
        return frame
    renamed = frame.clone()
    restored = {plain_name(n.rstrip()): n.rstrip() for n in frame.columns}
    renamed.columns = [restored.get(n, n) if undo else plain_name(n) for n in frame.columns]
    return renamed


def as_records(rows: Any, names: list[str]) -> list[dict[str, Any]]:
    """A few rows of a frame or array as mappings; unnamed columns take `names`."""
    if isinstance(rows, pl.DataFrame):
        return rows.to_dicts()
    if has_names(rows):
        names, _ = distinct_names([str(name) for name in rows.columns.tolist()])
    cells = rows.to_numpy(object) if hasattr(rows, "columns") else rows
    return [dict(zip(names, row, strict=True)) for row in cells]


def as_row(record: Mapping[str, Any], names: Iterable[str]) -> pl.DataFrame:
    """A frame of one row, with those of the named fields that the record has."""
    return pl.DataFrame([as_series(np.array([record[n]], object), n) for n in names if n in record])


def as_series(values: Any, name: str) -> pl.Series:
    name = plain_name(name)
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
        return pl.Series(name, np.column_stack([array.real, array.imag]))
    if array.dtype.kind == "S":
        array = array.astype(object)
    if array.dtype.kind != "O":
        return pl.Series(name, array, nan_to_null=True)
    # pandas' own marks for missing can only be there if it has been imported.
    absent = sys.modules["pandas"].isna(array) if "pandas" in sys.modules else array != array
    cells = np.where(absent, np.array(None), array).tolist()
    try:
        series = pl.Series(name, cells)
        if series.dtype != pl.Object:
            return series
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):  # Mixed types.
        pass
    return pl.Series(name, [None if cell is None else _text(cell) for cell in cells], pl.String)


def _text(cell: object) -> str:
    """pandas turns an interval's whole ends into floats wherever its column has a gap."""
    return re.sub(r"\.0\b", "", str(cell)) if hasattr(cell, "closed_left") else str(cell)


def distinct_names(names: list[str]) -> tuple[list[str], list[str]]:
    """Repeated names are all numbered, so that none is taken for the other; and a note of that."""
    repeated = [name for name, times in Counter(names).items() if times > 1]
    found, taken = list(names), set(names)
    for place, name in enumerate(names if repeated else []):
        if name in repeated:
            found[place] = next(new for n in count(1) if (new := f"{name}_{n}") not in taken)
            taken.add(found[place])
    note = f"More than one column is named {listed(repeated)}, so they end in _1, _2 and on."
    return found, [note] * bool(repeated)


def reference_columns(columns: Iterable[str]) -> dict[str, str]:
    """The column of each bibliographic field. Empty unless there are a title and an abstract."""
    own = {folded_name(name): name for name in columns}
    found = {
        field: own[name]
        for field, names in REFERENCE_FIELDS.items()
        for name in reversed(names)
        if name in own
    }
    return found if {"title", "abstract"} <= found.keys() else {}


def folded_name(name: str) -> str:
    return "".join(normalize("NFKC", name).casefold().replace("_", " ").split())


def find_columns(frame: pl.DataFrame, names: Iterable[str]) -> dict[str, str | None]:
    """The column of each name, or the only one that differs in case, spaces or underscores.

    In a table of references, any database's name for a field finds it.
    """
    present = set(frame.columns)
    found = {name: name if name in present else None for name in names}
    if unmatched := [name for name, match in found.items() if match is None]:
        alike: dict[str, str | None] = {}
        for column in present:
            folded = folded_name(column)
            alike[folded] = None if folded in alike else column
        for field, column in reference_columns(frame.columns).items():
            alike = dict.fromkeys(REFERENCE_FIELDS[field], column) | alike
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
