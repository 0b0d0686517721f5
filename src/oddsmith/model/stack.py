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
        ranks = [
            np.interp(scores, knots, self.shares)
            for scores, knots in zip(log_odds.T, self.quantiles, strict=True)
        ]
        return logit(np.mean(ranks, axis=0)) * self.weights.sum() + self.intercept
