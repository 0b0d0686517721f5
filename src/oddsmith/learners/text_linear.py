"""Ridge logistic regression on a text's terms or its embedding. Each round eases the penalty."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from oddsmith.arrays import Array, logit, mean_log_loss
from oddsmith.decisions.calibration import calibrate
from oddsmith.learners.base import (
    EarlyStopping,
    Learner,
    Predictor,
    Settings,
    Snapshots,
    TrainingSet,
)
from oddsmith.learners.linear import ridge_step

_PENALTY_STEP = 3.0
_SPREAD = 1.5  # Of the larger class's log odds.


@dataclass(frozen=True)
class TextWeights(Predictor):
    """A weight for each column of the blocks, end to end. `centre` is the mean row's sum."""

    weights: Array
    centre: float
    base: float
    kind: Literal["text-weights"] = "text-weights"

    def predict(self, inputs: Any) -> Array:
        return (inputs @ self.weights).astype(np.float64) - self.centre + self.base

    def contributions(self, inputs: Any, players: Array, points: int) -> tuple[Array, float]:
        """Its blocks read the same text, so they have one part."""
        return self.predict(inputs)[:, None] - self.base, self.base

    @classmethod
    def mean_of(cls, others: Sequence["TextWeights"]) -> "TextWeights":
        centre, base = np.mean([(other.centre, other.base) for other in others], axis=0).tolist()
        return cls(np.mean([other.weights for other in others], axis=0), centre, base)


def _fit(training: TrainingSet, settings: Settings, stopping: EarlyStopping) -> Snapshots:
    """Classes are balanced, which ranks best when one is tiny, so scores need a scale of their own.

    They are spread alike in every fold and round, and the stack then calibrates them.
    """
    rows, valid = training.train, training.valid
    matrix: Any = rows.inputs
    totals = np.bincount(rows.labels, rows.weights)
    weights = (rows.weights * (totals.sum() / 2 / totals)[rows.labels]).astype(np.float32)
    scale: Any = (
        _contrast(matrix, rows.labels) ** settings["contrast"] if settings["contrast"] else 1
    )
    if settings["contrast"]:
        matrix = type(matrix)(
            (matrix.data * scale[matrix.indices], matrix.indices, matrix.indptr), matrix.shape
        )
    squares = type(matrix)((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)
    fit, predictors = np.zeros(matrix.shape[1] + 1), list[TextWeights]()
    while True:
        penalty = settings["first_penalty"] / _PENALTY_STEP ** len(predictors)
        fit = ridge_step(matrix, rows.labels, weights, penalty, fit, squares)
        scores = matrix @ fit[:-1].astype(np.float32)
        stretch = _SPREAD / max(float(scores[rows.labels == totals.argmax()].std()), 1e-6)
        own = (fit[:-1] * scale * stretch).astype(np.float32)
        base = float(logit(totals[1] / totals.sum()))
        predictors.append(TextWeights(own, float(scores.mean()) * stretch, base))
        loss = np.nan
        if valid:
            log_odds = predictors[-1].predict(valid.inputs)
            affine = calibrate(log_odds, valid.labels, valid.weights.astype(float))
            loss = mean_log_loss(affine(log_odds[:, None]), valid.labels, valid.weights)
        if not stopping.goes_on(loss):
            return Snapshots(predictors)


def _contrast(matrix: Any, labels: Array) -> Array:
    """How far apart the classes are in each term, as a multiple of the typical term's distance."""
    rates = [matrix.T @ (labels == c).astype(np.float32) / np.sum(labels == c) for c in (0, 1)]
    floor = float(matrix.data.mean()) / np.bincount(labels).min()
    distance = np.abs(np.log((rates[1] + floor) / (rates[0] + floor))) + 0.1
    return (distance / np.average(distance, weights=rates[0] + rates[1] + 1e-12)).astype(np.float32)


LEARNER = Learner(
    _fit,
    {"first_penalty": 3.0, "contrast": 0.0},
    rounds=4,
    patience=2,
    cost=0.06,
    setup=1,
    fewest_rounds=1,
    most_cells=8e7,
)
