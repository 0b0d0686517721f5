"""How new rows differ from those that the model learnt from. No label is needed."""

from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.binning import bins_of, evenly, quantile_edges
from oddsmith.data.table import Table
from oddsmith.model.model import Model

SOME, MUCH = 0.1, 0.25
_LEAST_SHARE = 1e-4


def psi(expected: Array, found: Array) -> float:
    """The population stability index of two sets of shares."""
    expected, found = (
        np.maximum(shares / shares.sum(), _LEAST_SHARE) for shares in (expected, found)
    )
    return float((found - expected) @ np.log(found / expected))


def score_psi(model: Model, probabilities: Array, weights: Array) -> float:
    """Over the tenths of the validation scores."""
    step = 1 + len(model.validation.labels) // 200_000
    known, worth = model.validation.probabilities[::step], model.validation.weights[::step]
    edges = quantile_edges(known, evenly(10), worth)
    pairs = (known, worth), (probabilities, weights)
    return psi(*(np.bincount(np.searchsorted(edges, p), w, len(edges) + 1) for p, w in pairs))


def drift(model: Model, table: Table, probabilities: Array, weights: Array) -> dict[str, Any]:
    """Columns come from the most changed. Time always moves on, so it is left out."""
    columns: list[dict[str, Any]] = []
    for known, feature, values in zip(
        model.profile.columns, table.features, table.values.T, strict=True
    ):
        if feature.name != model.schema.time:
            shares = (
                np.bincount(bins_of(values, known.edges), weights, len(known.shares))
                / weights.sum()
            )
            unseen = np.average(values == feature.levels, weights=weights) if feature.levels else 0
            columns.append(
                {
                    "column": known.name,
                    "psi": psi(known.shares, shares),
                    "unseen": float(unseen),
                    "missing": float(shares[-1]),
                    "missing_at_fit": float(known.shares[-1]),
                }
            )
    columns.sort(key=lambda column: -column["psi"])
    return {"score_psi": score_psi(model, probabilities, weights), "columns": columns}
