"""Numbers put on one scale, for the learners that are not trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.jit import kernel

_KNOTS = 32
_MOST_ROWS = 20_000
_PLACES = np.linspace(-3, 3, _KNOTS)
_DENSITY = np.exp(-(_PLACES**2) / 2) / np.exp(-(_PLACES**2) / 2).sum()  # Rows near each knot.
_OUTLYING = 3  # Knots at each end, beyond which lie about 1% of rows.
_FARTHEST = 5


@dataclass(frozen=True)
class NormalScores:
    """Maps each of `columns` through its quantiles onto a standard normal. NaN stays NaN."""

    columns: Array
    knots: Array
    scores: Array

    @classmethod
    def fit(cls, inputs: Array, columns: Array) -> Self:
        from scipy.special import ndtr, ndtri

        shares = ndtr(_PLACES)
        knots, scores = np.zeros((2, len(columns), _KNOTS), np.float32)
        for place, column in enumerate(columns):
            values = np.sort(inputs[:: 1 + len(inputs) // _MOST_ROWS, column])
            if len(values := values[~np.isnan(values)]):
                knots[place] = values[(shares * len(values)).astype(int)]
                ranks = sum(np.searchsorted(values, knots[place], s) for s in ("left", "right"))
                scores[place] = ndtri(ranks / (2 * len(values)))
        return cls(columns, knots, scores)

    def straightened(self) -> Self:
        """In standard deviations instead, which keeps sums and differences of columns straight.

        Outliers are held in: hard for the mean and the deviation, and softly in the scores.
        """
        knots = self.knots.astype(float)
        low, high = knots[:, [_OUTLYING]], knots[:, [-1 - _OUTLYING]]
        held = np.where(low < high, knots.clip(low, high), knots)
        mean = (held @ _DENSITY)[:, None]
        deviation = np.sqrt((held - mean) ** 2 @ _DENSITY)[:, None]
        scores = (knots - mean) / np.where(np.ptp(held, axis=1)[:, None] > 0, deviation, np.inf)
        return replace(self, scores=(scores / np.hypot(1, scores / _FARTHEST)).astype(np.float32))

    def ramps(self, count: int, chosen: Array) -> list[Self]:
        """The chosen columns again, each time rising over one stretch of the scale."""
        chosen = chosen & (np.count_nonzero(np.diff(self.knots), axis=1) >= count)
        found = []
        for middle in np.linspace(-2, 2, 2 * count + 1)[1::2]:
            scores = np.clip((self.scores[chosen] - middle) * count / 2, -1, 1)
            scores = (scores - (scores @ _DENSITY)[:, None]).astype(np.float32)
            found.append(type(self)(self.columns[chosen], self.knots[chosen], scores))
        return found

    @classmethod
    def joined(cls, parts: Sequence[tuple[Array, "NormalScores"]]) -> Self:
        """Side by side, for a matrix in which each part's inputs are the given columns."""
        return cls(
            np.concatenate([places[part.columns] for places, part in parts]),
            np.concatenate([part.knots for _, part in parts]),
            np.concatenate([part.scores for _, part in parts]),
        )

    def transform(self, inputs: Array) -> Array:
        values = np.take(inputs, self.columns, axis=1)
        if not self.knots.shape == self.scores.shape == (len(self.columns), _KNOTS):
            raise ValueError("the knots do not match the columns")
        _interpolate(values, self.knots, self.scores)
        return values


@kernel
def _interpolate(values: Array, knots: Array, scores: Array) -> None:
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            value = values[row, column]
            below, step = 0, _KNOTS // 2
            while step:
                below += step * (knots[column, below + step] <= value)
                step //= 2
            above = min(below + 1, _KNOTS - 1)
            past, gap = value - knots[column, below], knots[column, above] - knots[column, below]
            part = past / gap if (past > 0) & (gap > 0) else np.float32(0)
            score = scores[column, below] + part * (scores[column, above] - scores[column, below])
            values[row, column] = score if value == value else value
