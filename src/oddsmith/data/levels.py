"""One spelling for each level, whichever type or file carried it."""

import re
from unicodedata import normalize

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.spelling import select

_WHOLE = re.compile(r"^(-?\d+)\.0+$")
_LONGEST_TYPED = 12


def key_of(value: object) -> str | None:
    """`as_keys` for one value."""
    if isinstance(value, str):
        return _WHOLE.sub(r"\1", value) or None
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and 0 < abs(value) < 1e15:
        return str(int(value))
    return None if value is None or value != value else as_keys(pl.Series([value]))[0]


def level_of(key: str | None) -> str | None:
    """A key with its letter case, spaces and Unicode form folded."""
    return key and key_of(" ".join(normalize("NFKC", key).strip("\0").lower().split()))


def as_keys(values: pl.Series) -> pl.Series:
    """Values as exact strings: 7, 7.0 and "7" agree, and an empty string is missing."""
    if values.dtype.is_float():
        values = _as_written(values.fill_nan(None))
    if values.dtype.is_temporal() and values.dtype != pl.Time:
        return values.dt.to_string("iso").str.replace(r"( 00:00:00)?\.0+$", "")
    key = pl.first().cast(pl.String).str.replace(_WHOLE.pattern, "${1}")
    return select(values, pl.when(key != "").then(key))


def _as_written(numbers: pl.Series) -> pl.Series:
    """A 32-bit 12.34 that was widened to 12.340000152587891 is still 12.34."""
    written, narrow = numbers.cast(pl.String), numbers.cast(pl.Float32)
    widened = (narrow == numbers) & (numbers % 1 != 0) & (written.str.len_bytes() > _LONGEST_TYPED)
    return narrow.cast(pl.String).zip_with(widened.fill_null(False), written)


def as_levels(values: pl.Series) -> pl.Series:
    """Keys, with letter case and spaces folded."""
    keys = as_keys(values) if values.dtype != pl.String else values
    distinct = keys.drop_nulls().unique()
    folded = pl.Series([level_of(key) or None for key in distinct.to_list()], dtype=pl.String)
    if folded.equals(distinct):
        return keys
    return keys.replace_strict(distinct, folded, default=None, return_dtype=pl.String)


def group_numbers(groups: pl.Series) -> Array:
    """A number for each row's group. A row with no group is a group of its own."""
    ranks = as_keys(groups).rank("dense").fill_null(0).to_numpy().astype(np.int64)
    return np.where(ranks > 0, ranks, len(ranks) + 1 + np.arange(len(ranks)))


def by_frequency(levels: pl.Series) -> list[str]:
    counts = levels.drop_nulls().alias("level").value_counts()
    return counts.sort("count", "level", descending=[True, False])["level"].to_list()
