"""Results for each period, and for each value of a column."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.binning import bins_of, evenly, quantile_edges
from oddsmith.data.labels import UNLABELLED
from oddsmith.data.levels import as_levels, by_frequency
from oddsmith.decisions import curve
from oddsmith.decisions.metrics import auc
from oddsmith.masking import last_four, masked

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


@dataclass(frozen=True)
class Scored:
    probabilities: Array
    flagged: Array
    labels: Array
    weights: Array

    def of_each(self, names: pl.Series, order: list[Any]) -> list[dict[str, Any]]:
        rows = (np.flatnonzero(names == name) for name in order)
        return [
            {"group": str(n), **self._of(r)}
            for n, r in zip(order, rows, strict=True)
            if self.weights[r].any()
        ]

    def _of(self, rows: Array) -> dict[str, Any]:
        def mean(values: Array, among: Array) -> float | None:
            weights = self.weights[among]
            return float(np.average(values[among], weights=weights)) if weights.any() else None

        labelled = rows[self.labels[rows] != UNLABELLED]
        positives, negatives = (rows[self.labels[rows] == label] for label in (1, 0))
        both = self.weights[positives].any() and self.weights[negatives].any()
        given = self.probabilities[labelled], self.labels[labelled], self.weights[labelled]
        return {
            "rows": len(rows),
            "flagged": mean(self.flagged, rows),
            "mean_probability": mean(self.probabilities, labelled if len(labelled) else rows),
            "positive_rate": mean(self.labels, labelled),
            "miss_rate": mean(~self.flagged, positives),
            "false_alarm_rate": mean(self.flagged, negatives),
            "auc": auc(curve(*given)) if both else None,
        }


def by_period(scored: Scored, times: pl.Series) -> list[dict[str, Any]]:
    """By the shortest period that gives few enough; failing that, the latest years."""
    for length, layout in _PERIODS.items():
        starts = times.dt.truncate(length)
        order = starts.drop_nulls().unique().sort().tail(_MOST_PERIODS).dt.strftime(layout)
        if starts.n_unique() <= _MOST_PERIODS:
            break
    return scored.of_each(starts.dt.strftime(layout).fill_null("missing"), [*order, "missing"])


def by_value(scored: Scored, values: pl.Series, is_private: bool) -> list[dict[str, Any]]:
    """A number with many values is cut in fifths. Past the largest groups, the rest are pooled."""
    numbers = (
        values.cast(pl.Float64, strict=False)
        if (values.dtype.is_numeric() or values.dtype == pl.String) and not is_private
        else None
    )
    if (
        numbers is not None
        and numbers.count() == values.count()
        and numbers.n_unique() > _MOST_GROUPS
    ):
        array = numbers.to_numpy()
        edges = quantile_edges(array, evenly(5))
        order = [*bin_names([f"{edge:g}" for edge in edges]), "missing"]
        return scored.of_each(pl.Series(order).gather(bins_of(array, edges)), order)
    levels = as_levels(values).fill_null("missing")
    order = by_frequency(levels)[:_MOST_GROUPS]
    spelled = values.cast(pl.String).fill_null("missing")
    shown = [spelled[int((levels == level).arg_max() or 0)] for level in order]
    names = levels.replace_strict(order, shown, default="all others")
    hidden = dict(zip(shown, map(last_four if is_private else masked, shown), strict=True))
    found = scored.of_each(names, [*shown, "all others"])
    return [one | {"group": hidden.get(one["group"], one["group"])} for one in found]


def bin_names(edges: list[str]) -> list[str]:
    if not edges:
        return ["present"]
    between = [f"over {low}, to {high}" for low, high in pairwise(edges)]
    return [f"up to {edges[0]}", *between, f"over {edges[-1]}"]
