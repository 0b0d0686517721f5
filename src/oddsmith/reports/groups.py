"""Results for each period, and for each value of a column."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.binning import bins_of, evenly, quantile_edges
from oddsmith.data.labels import UNLABELLED
from oddsmith.data.levels import as_levels, by_frequency
from oddsmith.decisions.held_out import Labelled
from oddsmith.decisions.metrics import auc
from oddsmith.masking import last_four, masked

Results = list[dict[str, Any]]
CAVEAT = "Differences between groups are a diagnostic to look into, and not a legal verdict."
GROUP_FIGURES = {
    "Rows": ("rows", ","),
    "Flagged": ("flagged", ".1%"),
    "Predicted": ("mean_probability", ".2%"),
    "Actual": ("positive_rate", ".2%"),
    "Missed": ("miss_rate", ".1%"),
    "False alarms": ("false_alarm_rate", ".1%"),
    "AUC": ("auc", ".3f"),
}
_MOST_GROUPS = 30
_MOST_PERIODS = 16
_PERIODS = {
    "1h": "%F %H:00",
    "1d": "%F",
    "1w": "week of %F",
    "1mo": "%Y-%m",
    "1q": "%Y Q%q",
    "1y": "%Y",
}


def _of_each(scored: Labelled, flagged: Array, names: pl.Series, order: list[Any]) -> Results:
    found = {str(name): np.flatnonzero(names == name) for name in order}
    return [
        {"group": name, **_figures(scored.part(rows), flagged[rows])}
        for name, rows in found.items()
        if scored.weights[rows].any()
    ]


def _figures(rows: Labelled, flagged: Array) -> dict[str, Any]:
    def mean(values: Array, among: Any) -> float | None:
        weights = rows.weights[among]
        return float(np.average(values[among], weights=weights)) if weights.any() else None

    known = rows.part(labelled := rows.labels != UNLABELLED)
    return {
        "rows": len(flagged),
        "flagged": mean(flagged, ...),
        "mean_probability": mean(rows.scores, labelled if labelled.any() else ...),
        "positive_rate": mean(rows.labels, labelled),
        "miss_rate": mean(~flagged, rows.labels == 1),
        "false_alarm_rate": mean(flagged, rows.labels == 0),
        "auc": auc(known.curve) if known.rarer else None,
    }


def by_period(scored: Labelled, flagged: Array, times: pl.Series) -> Results:
    """By the shortest period that gives few enough; failing that, the latest years."""
    for length, layout in _PERIODS.items():
        starts = times.dt.truncate(length)
        order = starts.drop_nulls().unique().sort().tail(_MOST_PERIODS).dt.strftime(layout)
        if starts.n_unique() <= _MOST_PERIODS:
            break
    return _of_each(
        scored, flagged, starts.dt.strftime(layout).fill_null("missing"), [*order, "missing"]
    )


def by_value(scored: Labelled, flagged: Array, values: pl.Series, is_private: bool) -> Results:
    """A number with many values is cut in fifths. Past the largest groups, the rest are pooled."""
    may_count = (values.dtype.is_numeric() or values.dtype == pl.String) and not is_private
    numbers = values.cast(pl.Float64, strict=False) if may_count else values.clear()
    if numbers.count() == values.count() and numbers.n_unique() > _MOST_GROUPS:
        array = numbers.to_numpy()
        edges = quantile_edges(array, evenly(5))
        order = [*bin_names([f"{edge:g}" for edge in edges]), "missing"]
        return _of_each(scored, flagged, pl.Series(order).gather(bins_of(array, edges)), order)
    levels = as_levels(values).fill_null("missing")
    order = by_frequency(levels)[:_MOST_GROUPS]
    spelled = values.cast(pl.String).fill_null("missing")
    shown = [spelled[int((levels == level).arg_max() or 0)] for level in order]
    names = levels.replace_strict(order, shown, default="all others")
    hidden = dict(zip(shown, map(last_four if is_private else masked, shown), strict=True))
    found = _of_each(scored, flagged, names, [*shown, "all others"])
    return [one | {"group": hidden.get(one["group"], one["group"])} for one in found]


def bin_names(edges: list[str]) -> list[str]:
    if not edges:
        return ["present"]
    between = [f"over {low}, to {high}" for low, high in pairwise(edges)]
    return [f"up to {edges[0]}", *between, f"over {edges[-1]}"]
