"""Comparing models across data sets by their ranks: Friedman's test and Nemenyi's difference."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.errors import OddsmithError


@dataclass(frozen=True)
class Friedman:
    """Rank 1 is the best."""

    mean_ranks: list[float]
    statistic: float
    p_value: float


def friedman(scores: Any) -> Friedman:
    """`scores` has a row for each data set and a column for each model; higher is better."""
    from scipy.stats import chi2, rankdata

    scores = np.asarray(scores, float)
    if scores.ndim != 2 or scores.shape[1] < 2 or not np.isfinite(scores).all():
        raise OddsmithError(
            "Friedman's test needs a finite score for two or more models on each set."
        )
    ranks = rankdata(-scores.round(12), axis=1)
    sets, models = ranks.shape
    centred = ranks - (models + 1) / 2
    spread = float((centred**2).sum())  # Less than its usual value when there are ties.
    statistic = (models - 1) * float((centred.sum(axis=0) ** 2).sum()) / spread if spread else 0.0
    return Friedman(
        (ranks.sum(axis=0) / sets).tolist(), statistic, float(chi2.sf(statistic, models - 1))
    )


def nemenyi(models: int, sets: int, alpha: float = 0.05) -> tuple[float, float]:
    """q, and the critical difference: mean ranks further apart than that differ."""
    from scipy.stats import studentized_range

    q = float(studentized_range.ppf(1 - alpha, models, np.inf) / np.sqrt(2))
    return q, q * float(np.sqrt(models * (models + 1) / (6 * sets)))
