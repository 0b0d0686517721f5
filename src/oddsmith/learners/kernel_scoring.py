"""A fitted kernel machine: its scores, and each column's part in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddsmith.arrays import Array
from oddsmith.execution import spans
from oddsmith.learners.base import Predictor
from oddsmith.learners.dense import Inputs, Layer, padded

_SOFTNESS = np.float32(1e-3)  # It rounds the kernel's peak, where the slope would have no value.
_STEPS = 4


def distances(squares: Array) -> Array:
    """In place. Rounding may have left a square just below 0."""
    squares += _SOFTNESS
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def nearness(squares: Array) -> Array:
    """The Laplace kernel, in place."""
    return np.exp(np.negative(distances(squares), out=squares), out=squares)


def squared_distances(points: Array, landmarks: Array) -> Array:
    squares = points @ (-2 * landmarks.T)
    squares += (landmarks**2).sum(axis=1)
    squares += (points**2).sum(axis=1, keepdims=True)
    return squares


def slopes(points: Array, landmarks: Array, weights: Array) -> Array:
    """Of the weighted kernels' sum, at each point."""
    apart = distances(squared_distances(points, landmarks))
    pull = np.exp(-apart) / apart * weights
    return pull @ landmarks - pull.sum(axis=1, keepdims=True) * points


@dataclass(frozen=True)
class KernelMachine(Predictor):
    """Inputs less their `means`, times `axes`, are a point. It scores by the `landmarks` near."""

    inputs: Inputs
    means: Array
    axes: Array
    landmarks: Array
    weights: Array
    intercept: float
    kind: Literal["kernel"] = "kernel"

    def predict(self, inputs: Array) -> Array:
        return self.together([(np.arange(inputs.shape[1]), self)])(inputs)

    @staticmethod
    def together(parts: Sequence[tuple[Array, "KernelMachine"]]) -> Callable[[Array], Array]:
        inputs = Inputs.together([(places, part.inputs) for places, part in parts])
        machines = [part for _, part in parts]
        # Not by BLAS, whose last digits may depend on its threads.
        origins = [(m.means[:, None] * m.axes).sum(axis=0) for m in machines]
        placed = Layer([np.vstack([m.axes, -at]) for m, at in zip(machines, origins, strict=True)])
        apart = Layer([np.vstack([-2 * m.landmarks.T, (m.landmarks**2).sum(1)]) for m in machines])
        weights = padded([m.weights for m in machines])
        intercept = np.mean([m.intercept for m in machines])

        def score(matrix: Array) -> Array:
            found = np.empty(len(matrix))
            for span in spans(len(matrix), 128):  # Pieces that stay in cache.
                squares = apart(points := placed(inputs(matrix[span])))
                squares += (points**2).sum(axis=2, keepdims=True)
                terms = np.multiply(nearness(squares), weights, out=squares)
                found[span] = terms.sum(axis=2).sum(axis=1, dtype=np.float64)
            return found / len(parts) + intercept

        return score

    def contributions(self, inputs: Array, players: Array, points: int) -> tuple[Array, float]:
        """The slope along each input, averaged over the line from the mean input to the row."""
        moved, given = self.inputs.transform(inputs) - self.means, (self.landmarks, self.weights)
        ends, rule = moved @ self.axes, np.polynomial.legendre.leggauss(_STEPS)
        steps = zip(*(values.astype(np.float32) / 2 for values in rule), strict=True)
        mean = sum(share * slopes((0.5 + at) * ends, *given) for at, share in steps)
        base = nearness((self.landmarks**2).sum(axis=1)) @ self.weights + self.intercept
        return self.inputs.by_column(mean @ self.axes.T * moved, inputs.shape[1]), float(base)
