"""AUC, average precision and log loss, with 95% intervals.

Intervals come from each row's influence on the figure (for AUC, DeLong's method). That matches a
bootstrap for the cost of one sort, and rows that belong together are summed before squaring.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Array, logit, sigmoid
from oddsmith.decisions.curve import Curve, checked, curve
from oddsmith.errors import OddsmithError

_Z95 = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Figures:
    auc: Estimate
    average_precision: Estimate
    log_loss: Estimate


def auc(ranked: Curve) -> float:
    area = np.trapezoid(ranked.true_positives, ranked.false_positives)
    return float(area / (ranked.positives * ranked.negatives))


def ks(ranked: Curve) -> float:
    """The largest gap between the shares of positives and of negatives that a cut flags."""
    gaps = ranked.true_positives / ranked.positives - ranked.false_positives / ranked.negatives
    return float(np.abs(gaps).max())


def work_saved(ranked: Curve, recall: float = 0.95) -> float:
    """WSS: `recall` less the share of rows read, best first, to find that share of the positives.

    Tied rows count as read in random order.
    """
    wanted = min(np.ceil(recall * ranked.positives - 1e-9), ranked.positives)
    entry = int(np.searchsorted(ranked.true_positives, wanted))
    (found, reached), (read, through) = (
        v[entry - 1 : entry + 1] for v in (ranked.true_positives, ranked.flagged)
    )
    read += (wanted - found) * (through - read + 1) / (reached - found + 1)
    return float(recall - read / ranked.flagged[-1])


def at_cut(labels: Array, weights: Array | None, flagged: Array) -> dict[str, Any]:
    """The confusion matrix and its usual ratios; a ratio of nothing is 0."""
    passes, alarms, misses, hits = map(float, np.bincount(2 * labels + flagged, weights, 4))
    rows = passes + alarms + misses + hits

    def share(part: float, whole: float) -> float:
        return part / whole if whole else 0.0

    return {
        "confusion": {
            "true_positives": hits,
            "false_positives": alarms,
            "false_negatives": misses,
            "true_negatives": passes,
        },
        "flagged": share(hits + alarms, rows),
        "accuracy": share(hits + passes, rows),
        "precision": share(hits, hits + alarms),
        "recall": share(hits, hits + misses),
        "f1": share(2 * hits, 2 * hits + alarms + misses),
        "macro_f1": share(hits, 2 * hits + alarms + misses)
        + share(passes, 2 * passes + alarms + misses),
        "miss_rate": share(misses, hits + misses),
        "false_alarm_rate": share(alarms, alarms + passes),
    }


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

    def margin(influence: Array) -> float:
        weighted = influence * weights
        summed = weighted if groups is None else np.bincount(groups, weighted)
        return float(_Z95 * widen * np.sqrt(summed @ summed))

    rarer = int(min(positive.sum(), (~positive).sum()))
    area, area_influence = _auc_influence(ranked, entries, positive)
    precision, precision_influence = _precision_influence(ranked, entries, positive)
    losses = -np.log(np.maximum(np.where(positive, probabilities, 1 - probabilities), 1e-15))
    loss = max(float(np.average(losses, weights=weights)), 1e-15)
    stretch = float(np.exp(margin((losses - loss) / weights.sum()) / loss))
    return Figures(
        _share(area, margin(area_influence), rarer),
        _share(precision, margin(precision_influence), rarer),
        Estimate(loss, loss / stretch, loss * stretch),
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


def _share(value: float, margin: float, rarer_rows: int) -> Estimate:
    """An interval that stays inside 0 to 1, and does not vanish on a perfect score."""
    if value > 1 - 1e-12:
        return Estimate(1.0, 0.025 ** (1 / rarer_rows), 1.0)
    reach = min(margin / max(value * (1 - value), 1e-12), 30)
    low, high = sigmoid(logit(value) + np.array([-reach, reach]))
    return Estimate(value, float(min(low, value)), float(high))
