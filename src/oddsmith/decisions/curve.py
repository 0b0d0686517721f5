"""The confusion matrix at every distinct score."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.decisions.shares import typical_weight
from oddsmith.errors import OddsmithError


@dataclass(frozen=True)
class Curve:
    """Entry i flags the rows that score `scores[i]` or more. Entry 0 flags none.

    `units` are the typical weights of one negative and of one positive.
    """

    scores: Array
    true_positives: Array
    false_positives: Array
    units: tuple[float, float] = (1.0, 1.0)

    @property
    def positives(self) -> float:
        return float(self.true_positives[-1])

    @property
    def negatives(self) -> float:
        return float(self.false_positives[-1])

    @property
    def flagged(self) -> Array:
        return self.true_positives + self.false_positives

    def recall_at(self, shares: Array) -> Array:
        """The share of the positives that is among each of those shares of the rows."""
        reached = self.flagged
        return np.interp(shares * reached[-1], reached, self.true_positives) / self.positives

    def entry(self, threshold: Any) -> Any:
        """The entry that flags the rows scoring `threshold` or more."""
        return np.maximum(len(self.scores) - 1 - np.searchsorted(self.scores[::-1], threshold), 0)

    def nearest(self, flagged: Any) -> Any:
        """The entry that flags closest to that many rows. Tied rows are never split."""
        reached = self.flagged
        return np.searchsorted((reached[1:] + reached[:-1]) / 2, flagged)

    def threshold(self, entry: int) -> float:
        """Halfway to the next score down, so that rounding cannot move a row across."""
        if entry == 0:
            return float(max(1.0, self.scores[1]) + max(1e-9, abs(self.scores[1]) * 1e-9))
        lowest = float(self.scores[entry])
        if entry == len(self.scores) - 1:
            return min(0.0, lowest)
        below = float(self.scores[entry + 1])
        halfway = (lowest + below) / 2
        return halfway if halfway > below else lowest


def checked(values: Any, what: str, length: int | None = None, most: float = np.inf) -> Array:
    """Finite numbers in one dimension; beside scores (`length`), from 0 to `most`."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise OddsmithError(f"The {what} must be numbers.") from None
    if array.ndim != 1 or not len(array) or length not in (None, len(array)):
        raise OddsmithError(f"The {what} have shape {array.shape}. Give one value for each row.")
    least = -np.inf if length is None else 0
    low, high = array.min(), array.max()
    if not (np.isfinite([low, high]).all() and least <= low and high <= most):
        row = np.argmin(np.isfinite(array) & (array >= least) & (array <= most))
        raise OddsmithError(
            f"The {what} hold {array[row]} at position {row}. "
            f"Each must be a finite number from {least} to {most}."
        )
    return array


def curve(scores: Any, labels: Any, weights: Any = None) -> Curve:
    """The exact curve. Labels are 0 or 1; probabilities in their place give the expected curve."""
    scores = checked(scores, "scores")
    labels = checked(labels, "labels", len(scores), most=1)
    if weights is None and np.count_nonzero(labels == 1) == np.count_nonzero(labels):
        # Sorting values is several times faster than sorting indices.
        ascending = np.sort(scores)
        hits = np.searchsorted(ascending, np.sort(scores[labels == 1]))
        positive = np.bincount(hits, minlength=len(scores))[::-1]
        return _accumulated(ascending[::-1], positive, 1 - positive)
    order = np.argsort(scores)[::-1]
    weights = 1.0 if weights is None else checked(weights, "weights", len(scores))[order]
    positive = labels[order] * weights
    negative = weights - positive
    units = typical_weight(negative), typical_weight(positive)
    return replace(_accumulated(scores[order], positive, negative), units=units)


def _accumulated(descending: Array, positive: Array, negative: Array) -> Curve:
    columns = np.empty((3, len(descending) + 1))
    columns[:, 0] = np.inf, 0, 0
    columns[0, 1:] = descending
    np.cumsum(positive, out=columns[1, 1:])
    np.cumsum(negative, out=columns[2, 1:])
    ends_tie = np.append(columns[0, :-1] != columns[0, 1:], True)
    scores, hits, alarms = columns if ends_tie.all() else (column[ends_tie] for column in columns)
    return Curve(scores, hits, alarms)
