"""A fitted network: its scores, and each column's part in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddsmith.arrays import Array
from oddsmith.learners.base import Predictor
from oddsmith.learners.dense import Inputs, Layer


@dataclass(frozen=True)
class Network(Predictor):
    """Each layer is a matrix whose last row is the bias. `means` is the mean training input."""

    inputs: Inputs
    layers: list[Array]
    means: Array
    kind: Literal["network"] = "network"

    def predict(self, inputs: Array) -> Array:
        return self.together([(np.arange(inputs.shape[1]), self)])(inputs)

    @staticmethod
    def together(parts: Sequence[tuple[Array, "Network"]]) -> Callable[[Array], Array]:
        inputs = Inputs.together([(places, part.inputs) for places, part in parts])
        *hidden, last = zip(*(part.layers for _, part in parts), strict=True)
        layers = [*(Layer(same, rectify=True) for same in hidden), Layer(last)]

        def score(matrix: Array) -> Array:
            values = inputs(matrix)
            for layer in layers:
                values = layer(values)
            return values[:, :, 0].sum(axis=1, dtype=np.float64) / len(parts)

        return score

    def contributions(self, inputs: Array, players: Array, points: int) -> tuple[Array, float]:
        """DeepLIFT's rescale rule, against the mean input: each unit passes on its mean slope."""
        moved = self.inputs.transform(inputs).astype(float) - self.means
        change, usual, slopes = moved, self.means.astype(float), []
        for layer in self.layers[:-1]:
            before, usual = change @ layer[:-1], usual @ layer[:-1] + layer[-1]
            change = np.maximum(usual + before, 0) - (usual := np.maximum(usual, 0))
            slopes.append(change / np.where(before == 0, 1, before))
        gradient = self.layers[-1][:-1].T
        for layer, slope in zip(self.layers[-2::-1], slopes[::-1], strict=True):
            gradient = (gradient * slope) @ layer[:-1].T
        base = float(usual @ self.layers[-1][:-1, 0] + self.layers[-1][-1, 0])
        return self.inputs.by_column(gradient * moved, inputs.shape[1]), base
