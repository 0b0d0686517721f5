"""One spelling for each level, whichever type or file carried it."""

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.spelling import select


def as_keys(values: pl.Series) -> pl.Series:
    """Values as exact strings: 7, 7.0 and "7" agree, and an empty string is missing."""
    if values.dtype.is_float():
        values = values.fill_nan(None)
    if values.dtype.is_temporal() and values.dtype != pl.Time:
        return values.dt.to_string("iso").str.replace(r"( 00:00:00)?\.0+$", "")
    key = pl.first().cast(pl.String).str.replace(r"^(-?\d+)\.0+$", "${1}")
    return select(values, pl.when(key != "").then(key))


def as_levels(values: pl.Series) -> pl.Series:
    """Keys, with letter case and spaces folded."""
    keys = as_keys(values) if values.dtype != pl.String else values
    distinct = keys.drop_nulls().unique()
    folded = as_keys(distinct.str.strip_chars().str.to_lowercase().str.replace_all(r"\s+", " "))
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
