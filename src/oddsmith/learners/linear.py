"""Ridge logistic regression on one-hot levels and soft bins. Each round eases the penalty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from oddsmith.arrays import Array, logit, mean_log_loss, sigmoid
from oddsmith.learners.base import (
    EarlyStopping,
    Learner,
    Predictor,
    Settings,
    Snapshots,
    TrainingSet,
)
from oddsmith.learners.normal_scores import NormalScores

_BINS = 7  # Evenly spaced on the normal scale, from -3 to 3.
_SLOTS = _BINS + 2  # A number's slope, its bins, and its missing flag.
_PENALTY_STEP = 2.5


@dataclass(frozen=True)
class Design:
    """Where each row's values fall among the coefficients."""

    numbers: NormalScores
    level_columns: Array
    level_counts: Array
    bin_scale: float

    @cached_property
    def _level_starts(self) -> Array:
        """Each level column has a slot for missing, one for each code, and one for unseen."""
        return len(self.numbers.columns) * _SLOTS + np.cumsum([0, *(self.level_counts + 2)])

    @property
    def width(self) -> int:
        return int(self._level_starts[-1])

    @property
    def owners(self) -> Array:
        """The input column of each coefficient."""
        levels = np.repeat(self.level_columns, self.level_counts + 2)
        return np.append(np.repeat(self.numbers.columns, _SLOTS), levels)

    def entries(self, inputs: Array) -> tuple[Array, Array]:
        """The slots and values of each row's non-zero entries, the same number for every row."""
        scores = self.numbers.transform(inputs)
        missing = np.isnan(scores)
        scores[missing] = 0
        position = np.clip(scores + _BINS // 2, 0, _BINS - 1.001)
        lower = position.astype(np.int32)
        upper_part = (position - lower.astype(np.float32)) * ~missing
        first = np.arange(scores.shape[1], dtype=np.int32) * _SLOTS
        codes = np.fmax(inputs[:, self.level_columns], -1).astype(np.int32)
        slots = [
            np.broadcast_to(first, scores.shape),
            first + 1 + np.where(missing, _BINS, lower),
            first + 2 + lower,
            codes + 1 + self._level_starts[:-1].astype(np.int32),
        ]
        values = [
            scores,
            np.where(missing, 2, (1 - upper_part) * self.bin_scale),
            upper_part * self.bin_scale,
            np.ones(codes.shape, np.float32),
        ]
        return np.concatenate(slots, axis=1), np.concatenate(values, axis=1)

    def matrix(self, inputs: Array) -> Any:
        from scipy.sparse import csr_array

        slots, values = self.entries(inputs)
        starts = np.arange(len(inputs) + 1, dtype=np.int32) * slots.shape[1]
        return csr_array((values.ravel(), slots.ravel(), starts), (len(inputs), self.width))


@dataclass(frozen=True)
class Additive(Predictor):
    """`centres` has each input column's mean term."""

    design: Design
    coefficients: Array
    intercept: float
    centres: Array
    kind: Literal["additive"] = "additive"

    def predict(self, inputs: Array) -> Array:
        slots, values = self.design.entries(inputs)
        return (self.coefficients[slots] * values).sum(axis=1, dtype=np.float64) + self.intercept

    @staticmethod
    def together(parts: Sequence[tuple[Array, "Additive"]]) -> Callable[[Array], Array]:
        design = Design(
            NormalScores.joined([(places, part.design.numbers) for places, part in parts]),
            np.concatenate([places[part.design.level_columns] for places, part in parts]),
            np.concatenate([part.design.level_counts for _, part in parts]),
            1.0,
        )
        numbers, levels = [], []
        for _, part in parts:
            own, rest = np.split(part.coefficients, [len(part.design.numbers.columns) * _SLOTS])
            numbers.append(
                (own.reshape(-1, _SLOTS) * [1, *[part.design.bin_scale] * _BINS, 1]).ravel()
            )
            levels.append(rest)
        coefficients = np.concatenate(numbers + levels) / len(parts)
        intercept = float(np.mean([part.intercept for _, part in parts]))
        return Additive(design, coefficients, intercept, np.zeros(0)).predict

    def contributions(self, inputs: Array, players: Array, points: int) -> tuple[Array, float]:
        slots, values = self.design.entries(inputs)
        cells = self.design.owners[slots] + inputs.shape[1] * np.arange(len(inputs))[:, None]
        terms = np.bincount(cells.ravel(), (self.coefficients[slots] * values).ravel(), inputs.size)
        return terms.reshape(inputs.shape) - self.centres, self.intercept + float(
            self.centres.sum()
        )


def ridge_step(
    matrix: Any, labels: Array, weights: Array, penalty: float, start: Array, squares: Any
) -> Array:
    """Coefficients, then the intercept: two Newton steps by preconditioned conjugate gradients.

    Starting from the last penalty's answer, that is as close as validation can tell.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    penalties = np.append(np.full(matrix.shape[1], penalty), 1e-6)
    shape, transposed = (len(start), len(start)), matrix.T

    def forward(vector: Array) -> Array:
        return matrix @ vector[:-1].astype(np.float32) + np.float32(vector[-1])

    def backward(rows: Array, through: Any = transposed) -> Array:
        return np.append(through @ rows, rows.sum(dtype=np.float64))

    def loss(vector: Array) -> float:
        fit = mean_log_loss(forward(vector).astype(np.float64), labels, weights) * weights.sum()
        return float(fit + penalties @ vector**2 / 2)

    current = start
    for _ in range(2):
        fitted = sigmoid(forward(current))
        curvature = weights * fitted * (1 - fitted)
        diagonal = backward(curvature, squares.T) + penalties
        step, _ = cg(
            LinearOperator(
                shape, lambda v, c=curvature: backward(c * forward(v)) + penalties * v, dtype=float
            ),
            backward(weights * (labels - fitted)) - penalties * current,
            rtol=0.03,
            maxiter=15,
            M=LinearOperator(shape, lambda v, d=diagonal: v / d, dtype=float),
        )
        before = loss(current)
        current = next(
            (
                current + size * step
                for size in (1, 0.5, 0.2, 0.05)
                if loss(current + size * step) < before
            ),
            current,
        )
    return current


def _fit(training: TrainingSet, settings: Settings, stopping: EarlyStopping) -> Snapshots:
    rows, valid = training.train, training.valid
    levels = np.array([feature.levels for feature in training.features])
    numbers = NormalScores.fit(rows.inputs, np.flatnonzero(levels == 0))
    design = Design(numbers, np.flatnonzero(levels), levels[levels > 0], settings["bin_scale"])
    matrix = design.matrix(rows.inputs)
    squares = matrix.copy()
    squares.data **= 2
    valid_matrix = design.matrix(valid.inputs) if valid else None
    fit = np.append(np.zeros(design.width), logit(np.average(rows.labels, weights=rows.weights)))
    predictors: list[Additive] = []
    means = matrix.T @ rows.weights / rows.weights.sum()
    while True:
        penalty = settings["first_penalty"] / _PENALTY_STEP ** len(predictors)
        fit = ridge_step(matrix, rows.labels, rows.weights, penalty, fit, squares)
        centres = np.bincount(design.owners, fit[:-1] * means, len(levels))
        predictors.append(Additive(design, fit[:-1].astype(np.float32), float(fit[-1]), centres))
        loss = np.nan
        if valid:
            log_odds = valid_matrix @ predictors[-1].coefficients + fit[-1]
            loss = mean_log_loss(log_odds, valid.labels, valid.weights)
        if not stopping.goes_on(loss):
            return Snapshots(predictors)


LEARNER = Learner(
    _fit,
    {"first_penalty": 150.0, "bin_scale": 1.0},
    rounds=9,
    patience=1,
    cost=0.12,
    setup=1,
    fewest_rounds=3,
    most_cells=1.2e7,
)
