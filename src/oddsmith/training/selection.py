"""Keeping only the added features that improve a quick model on validation rows.

Each candidate is tried as a step function added to the log odds so far. One that repeats what is
already known gains nothing, and one that merely marks the date loses.
"""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from oddsmith.arrays import Array, logit, sigmoid
from oddsmith.execution import Deadline
from oddsmith.learners import learner
from oddsmith.learners.base import Lesson, Rows, Watch
from oddsmith.training.sample import Sample
from oddsmith.training.splits import Fold

Candidate = TypeVar("Candidate")

_BASELINE = {"learning_rate": 0.15, "num_leaves": 20, "lambda_l2": 10.0, "categorical": True}
BINS = 12
_SHARES = sigmoid(np.linspace(-4, 4, BINS - 1))


def helpful_numbers(
    sample: Sample,
    fold: Fold,
    candidates: dict[Candidate, Array],
    seed: int,
    deadline: Deadline,
    z: dict[Candidate, float],
) -> Iterator[Candidate]:
    bins = {candidate: binned(values, fold.train) for candidate, values in candidates.items()}
    return _greedily(sample, fold, bins, _baseline(sample, fold, 100, seed, deadline), 20, z)


def helpful_keys(
    sample: Sample, fold: Fold, candidates: dict[Candidate, Array], seed: int
) -> Iterator[Candidate]:
    """Each candidate is a group number for each row. A short baseline leaves them errors to fit."""
    log_odds = _baseline(sample, fold, 25, seed, Deadline())
    return _greedily(sample, fold, candidates, log_odds, 3, dict.fromkeys(candidates, 1.2))


def _baseline(sample: Sample, fold: Fold, rounds: int, seed: int, deadline: Deadline) -> Array:
    columns = {f: v for f, v in sample.columns().items() if f.role in ("number", "level")}
    if not columns:
        return np.full(len(sample.labels), logit(sample.labels[fold.train].mean()))
    matrix = np.column_stack(list(columns.values())).astype(np.float32)
    train, valid = (
        Rows(matrix[rows], sample.labels[rows], sample.weights[rows].astype(np.float32))
        for rows in (fold.train, fold.valid)
    )
    library, watch = learner("lightgbm"), Watch(rounds, 10, deadline.within(deadline.left / 2))
    stages = library.fit(
        Lesson(list(columns), train, valid, seed), {**library.defaults, **_BASELINE}, watch
    )
    return stages.after(int(np.argmin(watch.losses)) + 1).predict(matrix)


def _greedily(
    sample: Sample,
    fold: Fold,
    candidates: dict[Candidate, Array],
    log_odds: Array,
    ridge: float,
    z: dict[Candidate, float],
) -> Iterator[Candidate]:
    learn, judge = sides = [
        Residuals(rows, sample, log_odds[rows]) for rows in (fold.train, fold.valid)
    ]
    waiting = {
        c: (bins[fold.train], bins[fold.valid], int(bins.max()) + 1)
        for c, bins in candidates.items()
    }
    while waiting:
        steps = {c: learn.step(bins, size, ridge) for c, (bins, _, size) in waiting.items()}
        gains = {c: judge.gain(bins, steps[c], z[c]) for c, (_, bins, _) in waiting.items()}
        best = max(gains, key=gains.__getitem__)
        if gains[best] <= 0:
            return
        for side, bins in zip(sides, waiting.pop(best)[:2], strict=True):
            side.add(steps[best][bins])
        yield best


def binned(values: Array, rows: Array | slice) -> Array:
    """Bins by the quantiles of `rows`, finer at the ends. Missing values have the last."""
    known = np.sort(values[rows][~np.isnan(values[rows])])
    edges = np.unique(known[(_SHARES * (len(known) - 1)).astype(int)]) if len(known) else known
    return np.where(np.isnan(values), BINS, np.searchsorted(edges, values))


class Residuals:
    """The slope and curvature of the log loss at some rows' current log odds."""

    def __init__(self, rows: Array, sample: Sample, log_odds: Array) -> None:
        self.labels, self.weights, self.log_odds = (
            sample.labels[rows],
            sample.weights[rows],
            log_odds,
        )
        self.add(0.0)

    def add(self, change: Array | float) -> None:
        self.log_odds = self.log_odds + change
        fitted = sigmoid(self.log_odds)
        self.curvature = self.weights * fitted * (1 - fitted) + 1e-12
        errors = self.weights * (self.labels - fitted)
        # A shift of the base rate is no feature's doing.
        self.errors = errors - self.curvature * errors.sum() / self.curvature.sum()

    def step(self, bins: Array, size: int, ridge: float) -> Array:
        return np.bincount(bins, self.errors, size) / (
            np.bincount(bins, self.curvature, size) + ridge
        )

    def gain(self, bins: Array, step: Array, z: float) -> float:
        """The fall in loss, or 0 unless these rows agree with the step by `z` deviations."""
        errors, curvature = (np.bincount(bins, v, len(step)) for v in (self.errors, self.curvature))
        step = step - step @ curvature / curvature.sum()
        agreement, size = step @ errors, step**2 @ curvature
        return float(agreement - size / 2) if agreement > z * np.sqrt(size) + 1e-9 else 0.0
