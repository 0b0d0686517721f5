"""Bins by quantiles."""

from typing import Any

import numpy as np

from oddsmith.arrays import Array


def quantile_edges(values: Array, shares: Any, weights: Array | None = None) -> Array:
    """The distinct values at those shares of the rows that have one."""
    if values.dtype.kind == "f" and not (known := ~np.isnan(values)).all():
        values, weights = values[known], None if weights is None else weights[known]
    if not len(values):
        return values
    return np.unique(np.quantile(values, shares, method="inverted_cdf", weights=weights))


def evenly(bins: int) -> Array:
    """The shares that part rows into that many bins."""
    return np.arange(1, bins) / bins


def bins_of(values: Array, edges: Array) -> Array:
    """The number of edges below each value. Missing values have the last bin."""
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
