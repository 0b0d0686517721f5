"""How members' log odds become the model's."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, logit
from oddsmith.decisions.spline import Spline


@dataclass(frozen=True)
class Stack:
    """A weighted sum of log odds; or, with `quantiles`, an affine map of the mean rank's log odds.

    `quantiles` has a row for each member: its validation scores at the `shares` of rows, so that a
    rank never depends on the batch. A `spline` then maps either to the final log odds.
    """

    weights: Array
    intercept: float
    quantiles: Array | None = None
    shares: Array | None = None
    spline: Spline | None = None

    def __call__(self, log_odds: Array) -> Array:
        combined = self._combined(log_odds)
        return self.spline(combined) if self.spline else combined

    def _combined(self, log_odds: Array) -> Array:
        if self.quantiles is None or self.shares is None:
            return (log_odds * self.weights).sum(axis=1) + self.intercept
        return logit(self._ranks(log_odds).mean(axis=1)) * self.weights.sum() + self.intercept

    def _ranks(self, log_odds: Array) -> Array:
        assert self.quantiles is not None
        assert self.shares is not None
        pairs = zip(log_odds.T, self.quantiles, strict=True)
        return np.column_stack([np.interp(scores, knots, self.shares) for scores, knots in pairs])

    def slopes(self, log_odds: Array, usual: Array) -> Array:
        """What each member's move from its `usual` log odds is worth in each row."""
        here, there = self._combined(log_odds), self._combined(usual[None])
        slopes = np.broadcast_to(self.weights, log_odds.shape)
        if self.quantiles is not None:
            moved = self._ranks(log_odds) - self._ranks(usual[None])
            worth = _ratio(here - there, moved.sum(axis=1))
            slopes = worth[:, None] * _ratio(moved, log_odds - usual)
        if self.spline is None:
            return slopes
        # The spline's mean slope over the move is above 0, so every part keeps its sign.
        here = np.where(np.abs(here - there) < 1e-7, there + 1e-7, here)
        return slopes * ((self.spline(here) - self.spline(there)) / (here - there))[:, None]


def _ratio(top: Array, bottom: Array) -> Array:
    return top / np.where(bottom == 0, 1, bottom)
