"""Keeping only the features that help."""

from collections.abc import Iterator

import numpy as np

from oddsmith.arrays import Array, logit, sigmoid
from oddsmith.data.table import Feature
from oddsmith.execution import Deadline
from oddsmith.learners.base import Watch
from oddsmith.recipes.schema import Member
from oddsmith.training.attempt import Attempt, best_rounds
from oddsmith.training.fold_features import FeatureMaker
from oddsmith.training.job import Job
from oddsmith.training.sample import Sample
from oddsmith.training.splits import Fold

_BASELINE = Member(
    name="baseline",
    learner="lightgbm",
    inputs=["number", "level"],
    settings={"learning_rate": 0.15, "num_leaves": 20, "lambda_l2": 10.0, "categorical": True},
)
_BINS = 12
_CLEAR_Z = 1.2


def helpful(
    sample: Sample, fold: Fold, candidates: dict[Feature, Array], job: Job, deadline: Deadline
) -> Iterator[Feature]:
    """Candidates in the order that they improve a quick model on the fold's later rows.

    Each is tried as a step function added to the log odds so far. One that repeats what is
    already known gains nothing, and one that merely marks the date loses.
    """
    plain = job.recipe.model_copy(update={"encodings": None})
    data = FeatureMaker(sample, plain, job.seed).for_fold(0, fold, {})
    log_odds = np.full(len(sample.labels), logit(sample.labels[fold.train].mean()))
    if data.having(_BASELINE.inputs):
        watch = Watch(100, 10, deadline.within(deadline.left / 2))
        outcome = Attempt(_BASELINE, 0, sample, data, watch, True, job.seed)()
        forest = outcome.stages.after(best_rounds([outcome.losses]))
        log_odds = forest.predict(data.matrix(outcome.features, np.arange(len(log_odds))))
    sides = [_Side(rows, sample, log_odds[rows]) for rows in (fold.train, fold.valid)]
    learn, judge = sides
    waiting = {feature: _binned(values, fold) for feature, values in candidates.items()}
    while waiting:
        steps = {feature: learn.step(bins[0]) for feature, bins in waiting.items()}
        gains = {feature: judge.gain(bins[1], steps[feature]) for feature, bins in waiting.items()}
        best = max(gains, key=gains.__getitem__)
        if gains[best] <= 0:
            return
        for side, bins in zip(sides, waiting.pop(best), strict=True):
            side.add(steps[best][bins])
        yield best


def _binned(values: Array, fold: Fold) -> tuple[Array, Array]:
    """Bins of the training and validation rows. Missing values have the last."""
    known = values[fold.train][~np.isnan(values[fold.train])]
    shares = sigmoid(np.linspace(-4, 4, _BINS - 1))
    edges = np.unique(np.quantile(known, shares, method="lower")) if len(known) else known
    bins = np.where(np.isnan(values), _BINS, np.searchsorted(edges, values))
    return bins[fold.train], bins[fold.valid]


class _Side:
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
        self.curvature = self.weights * fitted * (1 - fitted)
        errors = self.weights * (self.labels - fitted)
        # A shift of the base rate is no feature's doing.
        self.errors = errors - self.curvature * errors.sum() / self.curvature.sum()

    def _totals(self, bins: Array) -> tuple[Array, Array]:
        return np.bincount(bins, self.errors, _BINS + 1), np.bincount(
            bins, self.curvature, _BINS + 1
        )

    def step(self, bins: Array) -> Array:
        errors, curvature = self._totals(bins)
        return errors / (curvature + 20)

    def gain(self, bins: Array, step: Array) -> float:
        """The fall in loss, or 0 unless these rows clearly agree with the step."""
        errors, curvature = self._totals(bins)
        step = step - step @ curvature / curvature.sum()
        agreement, size = step @ errors, step**2 @ curvature
        return float(agreement - size / 2) if agreement > _CLEAR_Z * np.sqrt(size) + 1e-9 else 0.0
