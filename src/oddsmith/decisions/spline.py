"""Calibration that bends: a smooth, strictly increasing map from log odds to truer log odds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.decisions.calibration import fit_to_counts
from oddsmith.decisions.shares import typical_weight

_KNOTS = 9
_CELLS = 300
_LEAST_SLOPE = 0.1


@dataclass(frozen=True)
class Spline:
    """Its slope runs straight from each knot's to the next one's, and stays level past the ends.

    `start` is its value at the first knot.
    """

    knots: Array
    slopes: Array
    start: float

    @classmethod
    def fit(cls, log_odds: Array, labels: Array, weights: Array, stiffness: float) -> Self:
        """`stiffness` is the penalty on each squared change of slope, in rows' log loss."""
        low, high = log_odds.min(), log_odds.max()
        cells = ((log_odds - low) * (_CELLS / (high - low + 1e-9))).astype(np.intp)
        unit = min(typical_weight(weights[labels == label]) for label in (0, 1))
        rows, positives, summed = (
            np.bincount(cells, weights * values) / unit for values in (1, labels, log_odds)
        )
        filled = rows > 0
        rows, positives, middles = rows[filled], positives[filled], summed[filled] / rows[filled]
        # Knots span both classes, so that they reach the few high scores where decisions are made.
        shares = (
            np.cumsum(side) / max(side.sum(), 1e-300) for side in (positives, rows - positives)
        )
        first, last = np.interp([0.02, 1.98], sum(shares), middles)
        knots = np.linspace(first, max(last, first + 1e-3), _KNOTS)
        basis = np.column_stack([cls(knots, one, 0.0)(middles) for one in np.eye(_KNOTS)])
        changes = np.diff(np.eye(_KNOTS), axis=0)
        fit = fit_to_counts(basis, positives, rows, stiffness * changes.T @ changes, _LEAST_SLOPE)
        return cls(knots, fit.slopes, fit.intercept)

    @cached_property
    def _pieces(self) -> tuple[Array, Array]:
        """The value at each knot, and half the second derivative after it."""
        widths = np.diff(self.knots)
        rises = np.cumsum(widths * (self.slopes[1:] + self.slopes[:-1]) / 2)
        return self.start + np.append(0, rises), np.append(np.diff(self.slopes) / widths / 2, 0)

    def __call__(self, log_odds: Array) -> Array:
        (heights, bends), piece = self._pieces, self.knots[1:].searchsorted(log_odds, "right")
        past = log_odds - self.knots[piece]
        return heights[piece] + past * (self.slopes[piece] + bends[piece] * np.maximum(past, 0))
