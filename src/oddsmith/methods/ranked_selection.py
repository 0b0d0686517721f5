"""Ranking features by ANOVA's F, and adding them in order while that helps."""

from collections.abc import Callable

import numpy as np

from oddsmith.arrays import Array
from oddsmith.execution import Deadline


def f_scores(inputs: Array, labels: Array) -> Array:
    """Missing values are left out, column by column."""
    sides = [np.ma.masked_invalid(inputs[labels == label].astype(float)) for label in (0, 1)]
    (n0, n1), (mean0, mean1) = [s.count(axis=0) for s in sides], [s.mean(axis=0) for s in sides]
    within = (n0 * sides[0].var(axis=0) + n1 * sides[1].var(axis=0)) / np.maximum(n0 + n1 - 2, 1)
    between = n0 * n1 / np.maximum(n0 + n1, 1) * (mean0 - mean1) ** 2
    return np.ma.filled(between / (within + 1e-300), 0.0)


def forward_count(
    score: Callable[[int], float], most: int, patience: int, deadline: Deadline
) -> int | None:
    """How many of the ranked features to keep: add them until `score` has stopped rising.

    Past twenty, they are added a tenth at a time. All are kept if that scores better. None if
    the deadline came first.
    """
    best, best_score, misses, count = most, -np.inf, 0, 0
    while count < most and misses < patience:
        count = min(most, count + max(1, count // 10))
        value = score(count)
        if not deadline.left:
            return None
        best, best_score, misses = (
            (count, value, 0) if value > best_score else (best, best_score, misses + 1)
        )
    # A flat start, which accuracy often has, must not cost the features that come after it.
    return most if count < most and score(most) > best_score else best
