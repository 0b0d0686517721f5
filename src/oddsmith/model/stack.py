"""How members' log odds become the model's."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, logit


@dataclass(frozen=True)
class Stack:
    """A weighted sum of log odds; or, with `quantiles`, an affine map of the mean rank's log odds.

    `quantiles` has a row for each member: its validation scores at the `shares` of rows, so that a
    rank never depends on the batch.
    """

    weights: Array
    intercept: float
    quantiles: Array | None = None
    shares: Array | None = None

    def __call__(self, log_odds: Array) -> Array:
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
        if self.quantiles is None:
            return np.broadcast_to(self.weights, log_odds.shape)

        def ratio(top: Array, bottom: Array) -> Array:
            return top / np.where(bottom == 0, 1, bottom)

        moved = self._ranks(log_odds) - self._ranks(usual[None])
        worth = ratio(self(log_odds) - self(usual[None]), moved.sum(axis=1))
        return worth[:, None] * ratio(moved, log_odds - usual)
