"""Single records, without the milliseconds that building a frame takes.

Values that need no parsing go straight to their numbers. Any other is read as a frame's would be.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from oddsmith.data.frames import as_row
from oddsmith.data.levels import key_of
from oddsmith.data.schema import MICROSECONDS_A_DAY, Column, Schema, steadied
from oddsmith.data.table import Table
from oddsmith.errors import DataError

_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
# Whole numbers, which no spelling reads as another number.
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.0)?")
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[-+]\d\d:\d\d)?)?")


def read_record(schema: Schema, record: Mapping[str, Any]) -> dict[str, Any]:
    """Each modelled column as a float, a key or text, or microseconds since 1970; or None."""
    try:
        values = {column.name: _plain(column, record[column.name]) for column in schema.modelled}
        if values.get(schema.time, 0) is not None:  # type: ignore[arg-type]
            return values
    except (KeyError, TypeError, ValueError, OverflowError):
        pass
    for name, value in record.items():
        if isinstance(value, list | dict) and any(c.name == name for c in schema.modelled):
            raise DataError("this is a list or an object. Give a single value.", name)
    single = [name for name, value in record.items() if not isinstance(value, list | dict)]
    typed = schema.conform(as_row(record, single)).row(0, named=True)
    return {column.name: _plain(column, typed[column.name], True) for column in schema.modelled}


def read_time(schema: Schema, record: Mapping[str, Any]) -> int:
    """Microseconds since 1970, for a time column that is not modelled."""
    name = str(schema.time)
    return int(read_record(replace(schema, columns=[Column(name, "date")]), record)[name])


def as_moment(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def _plain(column: Column, value: Any, typed: bool = False) -> Any:
    if isinstance(value, np.generic):
        if value.dtype.kind not in "biuU" and value.dtype != np.float64:
            raise TypeError
        value = value.item()
    if value is None or value != value:
        return None
    is_written = isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value)
    if column.kind == "number" and (is_written or isinstance(value, int | float)):
        return float(value)
    if column.kind == "level" and (typed or isinstance(value, str | int | float)):
        return key_of(value)
    if column.kind == "text" and isinstance(value, str):
        return value
    if column.kind == "date" and isinstance(value, str) and _ISO.fullmatch(value):
        value = datetime.fromisoformat(value)
    if column.kind != "date" or not isinstance(value, date):
        raise TypeError
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    if value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return (value - _EPOCH) // _MICROSECOND


def as_table(schema: Schema, records: Sequence[Mapping[str, Any]]) -> Table:
    """What `Schema.encode` gives, for records from `read_record`."""
    columns = schema.modelled

    def number(column: Column, value: Any) -> float:
        if column.kind == "level":
            return column.code(value)
        if value is None or column.kind == "text":
            return np.nan
        return value / MICROSECONDS_A_DAY if column.kind == "date" else value

    values = np.array([[number(c, record[c.name]) for c in columns] for record in records], float)
    is_number = [column.kind == "number" for column in columns]
    return Table(schema.features, np.where(is_number, steadied(values), values))


def as_frame_of(schema: Schema, records: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """What `Schema.conform` gives, for records from `read_record`."""
    types: dict[str, Any] = {"number": pl.Float64, "date": pl.Datetime("us")}
    return pl.DataFrame(
        [
            pl.Series(c.name, [record[c.name] for record in records], types.get(c.kind, pl.String))
            for c in schema.modelled
        ]
    )
