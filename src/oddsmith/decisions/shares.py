"""Bounds on a share of rows, such as recall, where rows have weights or come in groups.

The right and the wrong rows are two weighted Poisson counts, each taken as a gamma variable (Fay
and Feuer). With equal weights this is exactly Clopper-Pearson. Each side keeps its own weights: one
effective number for both would miss the heavy negatives that a sample happened not to draw.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.arrays import Array

_MANY_GROUPS = 100
# How passes, false alarms, misses and hits count as right, and as wrong, in each figure.
SHARES = {
    "flagged": ((0, 1, 0, 1), (1, 0, 1, 0)),
    "accuracy": ((1, 0, 0, 1), (0, 1, 1, 0)),
    "precision": ((0, 0, 0, 1), (0, 1, 0, 0)),
    "recall": ((0, 0, 0, 1), (0, 0, 1, 0)),
    "f1": ((0, 0, 0, 2), (0, 1, 1, 0)),
    "negative_f1": ((2, 0, 0, 0), (0, 1, 1, 0)),
    "miss_rate": ((0, 0, 1, 0), (0, 0, 0, 1)),
    "false_alarm_rate": ((0, 1, 0, 0), (1, 0, 0, 0)),
    "positive_rate": ((0, 0, 1, 1), (1, 1, 0, 0)),
}


@dataclass(frozen=True)
class Count:
    """The sum of some rows' weights and of their squares. One more such row would weigh `unit`."""

    total: Any
    squares: Any
    unit: float


def typical_weight(weights: Array) -> float:
    """The total over the effective number of rows (Kish)."""
    return float(weights @ weights / weights.sum()) if weights.any() else 1.0


def lower_bound(right: Count, wrong: Count, risk: float, design_effect: float = 1.0) -> Any:
    from scipy.special import betaincinv

    found = np.maximum(right.total, 1e-9 * right.unit)
    found_scale = design_effect * np.where(right.total > 0, right.squares / found, right.unit)
    unseen = design_effect * wrong.unit
    missed = wrong.total + unseen
    missed_scale = (design_effect * wrong.squares + unseen**2) / missed
    share = betaincinv(found / found_scale, missed / missed_scale, risk)
    return found_scale * share / (found_scale * share + missed_scale * (1 - share))


def few_groups_factor(sizes: Array) -> float:
    """How much wider an interval is for having its spread judged from groups of these sizes."""
    groups = max(float(sizes.sum() / typical_weight(sizes)), 2.0)
    if groups > _MANY_GROUPS:
        return 1.0
    from scipy.special import stdtrit

    return float(stdtrit(groups - 1, 0.975) / 1.96 * np.sqrt(groups / (groups - 1)))


class Confusion:
    """Passes, false alarms, misses and hits, and how far chance could move each of `SHARES`."""

    def __init__(
        self, labels: Array, weights: Array | None, flagged: Array, groups: Array | None = None
    ) -> None:
        self._cells, self._groups = 2 * labels.astype(np.intp) + flagged, groups
        self._weights = np.ones(len(labels)) if weights is None else weights
        self.totals = np.bincount(self._cells, self._weights, 4)
        self._squares = np.bincount(self._cells, self._weights**2, 4)

    def _by(self, parts: Array) -> Array:
        size = 4 * (int(parts.max()) + 1)
        return np.bincount(4 * parts.astype(np.intp) + self._cells, self._weights, size).reshape(
            -1, 4
        )

    @cached_property
    def _of_groups(self) -> Array | None:
        return None if self._groups is None else self._by(self._groups)

    def _counts(self, figure: str) -> list[Count]:
        squares, totals = (v.reshape(2, 2).sum(axis=1) for v in (self._squares, self.totals))
        units = np.repeat(np.divide(squares, totals, out=np.ones(2), where=totals > 0), 2)
        return [
            Count(self.totals @ side, self._squares @ side**2, (units * side).max())
            for side in np.array(SHARES[figure])
        ]

    def value(self, figure: str) -> float:
        """0 for a share of nothing."""
        right, wrong = np.array(SHARES[figure]) @ self.totals
        return float(right / (right + wrong)) if right else 0.0

    def design_effect(self, figure: str) -> float:
        """How many times more the share varies than if each row stood alone."""
        (right, wrong), share = np.array(SHARES[figure]), self.value(figure)
        if self._of_groups is None or not self.totals @ (right + wrong):
            return 1.0
        # With no row right or none wrong, nothing shows how alike a group's rows are.
        residual = right - share * (right + wrong) if 0 < share < 1 else right + wrong
        summed = self._of_groups @ residual
        widening = few_groups_factor(self._of_groups @ (right + wrong)) ** 2
        return max(1.0, float(summed @ summed / (self._squares @ residual**2)) * widening)

    def interval(self, figure: str, widen: float = 1.0) -> list[float]:
        """At 95%."""
        (right, wrong), effect = self._counts(figure), self.design_effect(figure) * widen**2
        low, rest = (
            lower_bound(*sides, 0.025, effect) for sides in ((right, wrong), (wrong, right))
        )
        return [min(float(low), self.value(figure)), max(1 - float(rest), self.value(figure))]

    def agreement(self, figure: str, periods: Array) -> float:
        """The p-value of a chi-squared test that the share is the same in each period."""
        from scipy.special import chdtrc

        found, missed = np.array(SHARES[figure]) @ self._by(periods).T
        sizes, share = found + missed, self.value(figure)
        found, sizes = found[sizes > 0], sizes[sizes > 0]
        if len(sizes) < 2 or not 0 < share < 1:
            return 1.0
        right, wrong = (count.squares / count.total for count in self._counts(figure))
        spread = share * (1 - share) * ((1 - share) * right + share * wrong) * sizes
        statistic = ((found - share * sizes) ** 2 / spread).sum() / self.design_effect(figure)
        return float(chdtrc(len(sizes) - 1, statistic))
