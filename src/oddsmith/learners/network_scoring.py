"""A fitted network: its inputs, its scores, and each column's part in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.jit import kernel
from oddsmith.learners.base import Predictor, TrainingSet
from oddsmith.learners.normal_scores import NormalScores

_ONE_HOT_LEVELS = 12
_NO_SUCH_EVENT = 3.0


@dataclass(frozen=True)
class Inputs:
    """Scaled numbers and their ramps, flags for missing values, and the commonest levels one-hot.

    A missing number takes its column's `fill`: the mean, which is 0 on this scale. A missing
    gap means that there was no such event, so it counts as longer than any other.
    """

    numbers: NormalScores
    fill: Array
    flagged: Array
    hot_columns: Array
    hot_codes: Array

    @classmethod
    def fit(cls, training: TrainingSet, ranked: bool = True, ramps: int = 0) -> Self:
        inputs, features = training.train.inputs, training.features
        numbers = np.flatnonzero([not feature.levels for feature in features])
        hot = [
            (column, code)
            for column, feature in enumerate(features)
            for code in range(min(feature.levels, _ONE_HOT_LEVELS))
        ]
        normal = NormalScores.fit(inputs, numbers)
        own = np.array([features[column].role == "number" for column in numbers], bool)
        parts = [normal if ranked else normal.straightened(), *normal.ramps(ramps, own)]
        scores = NormalScores.joined([(np.arange(len(features)), part) for part in parts])
        fill = np.concatenate(
            [np.full(len(numbers), _NO_SUCH_EVENT), *(part.scores[:, -1] for part in parts[1:])]
        )
        gaps = [features[column].nature == "gap" for column in scores.columns]
        return cls(
            scores,
            np.where(gaps, fill, 0).astype(np.float32),
            np.flatnonzero(np.isnan(inputs).any(axis=0)),
            *np.array(hot, np.int32).reshape(-1, 2).T,
        )

    @property
    def owners(self) -> list[Array]:
        """The input column behind each value, for each of the three kinds."""
        return [self.numbers.columns, self.flagged, self.hot_columns]

    def transform(self, inputs: Array) -> Array:
        scores = self.numbers.transform(inputs)
        parts = [
            np.where(np.isnan(scores), self.fill, scores),
            np.isnan(inputs[:, self.flagged]),
            inputs[:, self.hot_columns] == self.hot_codes,
        ]
        return np.concatenate(parts, axis=1, dtype=np.float32)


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
        inputs = Inputs(
            NormalScores.joined([(places, part.inputs.numbers) for places, part in parts]),
            np.concatenate([part.inputs.fill for _, part in parts]),
            np.concatenate([places[part.inputs.flagged] for places, part in parts]),
            np.concatenate([places[part.inputs.hot_columns] for places, part in parts]),
            np.concatenate([part.inputs.hot_codes for _, part in parts]),
        )
        owners = [part.inputs.owners for _, part in parts]
        whose = np.concatenate(
            [np.full(len(o[k]), n) for k in range(3) for n, o in enumerate(owners)]
        )
        picks = _padded([np.flatnonzero(whose == number) for number in range(len(parts))])
        depths = zip(*(part.layers for _, part in parts), strict=True)
        layers = [
            (_padded([m[:-1] for m in same]), _padded([m[-1] for m in same])) for same in depths
        ]

        def score(matrix: Array) -> Array:
            values = inputs.transform(matrix).take(picks, axis=1)
            for weights, biases in layers:
                if weights.shape[1:] != (values.shape[2], biases.shape[1]):
                    raise ValueError("the layers do not fit each other")
                out = np.empty((len(matrix), *biases.shape), np.float32)
                places = np.empty(values.shape[2] + 4, np.int64)
                _layer(values, weights, biases, weights is not layers[-1][0], places, out)
                values = out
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
        parts = np.zeros(inputs.shape[::-1])
        np.add.at(parts, np.concatenate(self.inputs.owners), (gradient * moved).T)
        return parts.T, float(usual @ self.layers[-1][:-1, 0] + self.layers[-1][-1, 0])


def _padded(arrays: Sequence[Array]) -> Array:
    """Stacked, with zeros where one is smaller than the largest."""
    stacked = np.zeros((len(arrays), *np.max([a.shape for a in arrays], axis=0)), arrays[0].dtype)
    for out, array in zip(stacked, arrays, strict=True):
        out[tuple(map(slice, array.shape))] = array
    return stacked


@kernel
def _layer(
    values: Array, weights: Array, biases: Array, rectify: bool, places: Array, out: Array
) -> None:
    """Unlike BLAS, this adds in one order whatever the batch, and skips the many zeros."""
    for part in range(len(weights)):
        for row in range(len(values)):
            given, sums, count = values[row, part], out[row, part], 0
            for unit in range(len(sums)):
                sums[unit] = biases[part, unit]
            for place in range(len(given)):
                places[count] = place
                count += given[place] != 0
            for step in range(0, count - 3, 4):
                i, j, k, m = places[step], places[step + 1], places[step + 2], places[step + 3]
                a, b, c, d = weights[part, i], weights[part, j], weights[part, k], weights[part, m]
                w, x, y, z = given[i], given[j], given[k], given[m]
                for unit in range(len(sums)):
                    sums[unit] += (w * a[unit] + x * b[unit]) + (y * c[unit] + z * d[unit])
            for step in range(count - count % 4, count):
                a, w = weights[part, places[step]], given[places[step]]
                for unit in range(len(sums)):
                    sums[unit] += w * a[unit]
            if rectify:
                for unit in range(len(sums)):
                    sums[unit] = max(sums[unit], np.float32(0))
