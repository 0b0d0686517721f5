"""AUC, average precision and log loss, with 95% intervals.

Intervals come from each row's influence on the figure (for AUC, DeLong's method). That matches a
bootstrap for the cost of one sort, and rows that belong together are summed before squaring.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Array, logit, sigmoid
from oddsmith.decisions.curve import Curve, checked, curve
from oddsmith.decisions.shares import SHARES, Confusion, few_groups_factor
from oddsmith.errors import OddsmithError

_Z95 = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def spanning(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value, min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True)
class Figures:
    auc: Estimate
    average_precision: Estimate
    log_loss: Estimate


def auc(ranked: Curve) -> float:
    area = np.trapezoid(ranked.true_positives, ranked.false_positives)
    return float(area / (ranked.positives * ranked.negatives))


def work_saved(ranked: Curve, recall: float = 0.95) -> float:
    """WSS: `recall` less the share of rows read, best first, to find that share of the positives.

    Tied rows count as read in random order.
    """
    wanted = recall * ranked.positives * (1 - 1e-12)
    entry = max(int(np.searchsorted(ranked.true_positives, wanted)), 1)
    (found, reached), (read, through) = (
        v[entry - 1 : entry + 1] for v in (ranked.true_positives, ranked.flagged)
    )
    tied = max(round((reached - found) / ranked.units[1]), 1)
    each = (reached - found) / tied
    read += np.ceil((wanted - found) / each) * (through - read + each) / (tied + 1)
    return float(recall - read / ranked.flagged[-1])


def at_cut(labels: Array, weights: Array | None, flagged: Array) -> dict[str, Any]:
    """The confusion matrix and its usual ratios; a ratio of nothing is 0."""
    confusion = Confusion(labels, weights, flagged)
    passes, alarms, misses, hits = confusion.totals.tolist()
    found = {name: confusion.value(name) for name in SHARES}
    found["macro_f1"] = (found["f1"] + found.pop("negative_f1")) / 2
    counts = {
        "true_positives": hits,
        "false_positives": alarms,
        "false_negatives": misses,
        "true_negatives": passes,
    }
    return {"confusion": counts, **found}


def intervals_at_cut(
    labels: Array, weights: Array, flagged: Array, groups: Array | None = None, widen: float = 1.0
) -> dict[str, list[float]]:
    """The 95% interval of each ratio of `at_cut`."""
    confusion = Confusion(labels, weights, flagged, groups)
    found = {name: confusion.interval(name, widen) for name in SHARES}
    found["macro_f1"] = np.mean([found["f1"], found.pop("negative_f1")], axis=0).tolist()
    return found


def mean_of(
    values: Array, weights: Array, groups: Array | None = None, widen: float = 1.0
) -> Estimate:
    """Of values that are not negative, such as losses. Their skew is met on a log scale."""
    mean = float(np.average(values, weights=weights))
    margin = _margin((values - mean) / weights.sum(), weights, groups) * widen
    stretch = float(np.exp(min(margin / max(mean, 1e-300), 30)))
    return Estimate(mean, mean / stretch, mean * stretch)


def _margin(influence: Array, weights: Array, groups: Array | None) -> float:
    weighted = influence * weights
    if groups is None:
        return float(_Z95 * np.sqrt(weighted @ weighted))
    summed = np.bincount(groups, weighted)
    few = few_groups_factor(np.bincount(groups, np.abs(weighted)))
    return float(_Z95 * few * np.sqrt(summed @ summed))


def figures(
    probabilities: Any, labels: Any, weights: Any = None, groups: Any = None, widen: float = 1.0
) -> Figures:
    """`groups` are integer codes of rows that are not independent; `widen` scales the intervals."""
    ranked = curve(probabilities, labels, weights)
    if not (ranked.positives and ranked.negatives):
        raise OddsmithError("The labels hold only one class. These figures need both.")
    probabilities = checked(probabilities, "probabilities", len(probabilities), most=1)
    positive = np.asarray(labels) == 1
    weights = np.ones(len(positive)) if weights is None else np.asarray(weights, np.float64)
    entries = ranked.entry(probabilities)
    rarer = min(ranked.negatives / ranked.units[0], ranked.positives / ranked.units[1])
    area, area_influence = _auc_influence(ranked, entries, positive)
    precision, precision_influence = _precision_influence(ranked, entries, positive)
    losses = -np.log(np.maximum(np.where(positive, probabilities, 1 - probabilities), 1e-15))
    return Figures(
        _share(area, widen * _margin(area_influence, weights, groups), rarer),
        _share(precision, widen * _margin(precision_influence, weights, groups), rarer),
        mean_of(losses, weights, groups, widen),
    )


def _auc_influence(ranked: Curve, entries: Array, positive: Array) -> tuple[float, Array]:
    area = auc(ranked)
    hits, alarms = ranked.true_positives, ranked.false_positives
    negatives_below = 1 - (alarms[entries] + alarms[entries - 1]) / (2 * ranked.negatives)
    positives_above = (hits[entries] + hits[entries - 1]) / (2 * ranked.positives)
    return area, np.where(
        positive,
        (negatives_below - area) / ranked.positives,
        (positives_above - area) / ranked.negatives,
    )


def _precision_influence(ranked: Curve, entries: Array, positive: Array) -> tuple[float, Array]:
    flagged = np.maximum(ranked.flagged, 1e-300)
    precision = ranked.true_positives / flagged
    found = np.diff(ranked.true_positives, prepend=0)
    average = float(found @ precision / ranked.positives)

    def from_here_down(values: Array) -> Array:
        return np.cumsum((found * values / flagged)[::-1])[::-1][entries]

    own = precision[entries] - average + from_here_down(np.ones(1))
    return average, (positive * own - from_here_down(precision)) / ranked.positives


def _share(value: float, margin: float, rarer_rows: float) -> Estimate:
    """An interval that stays inside 0 to 1, and does not vanish on a perfect score."""
    if value > 1 - 1e-12:
        return Estimate(1.0, 0.025 ** (1 / rarer_rows), 1.0)
    reach = min(margin / max(value * (1 - value), 1e-12), 30)
    low, high = sigmoid(logit(value) + np.array([-reach, reach]))
    return Estimate(value, float(min(low, value)), float(high))
