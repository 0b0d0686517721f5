"""What networks and kernel machines share: their inputs, and layers that score folds together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.jit import kernel
from oddsmith.learners.base import TrainingSet
from oddsmith.learners.normal_scores import NormalScores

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
    def fit(cls, training: TrainingSet, ranked: bool, ramps: int, most_levels: int) -> Self:
        inputs, features = training.train.inputs, training.features
        numbers = np.flatnonzero([not feature.levels for feature in features])
        hot = [
            (column, code)
            for column, feature in enumerate(features)
            for code in range(min(feature.levels, most_levels))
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

    @classmethod
    def together(cls, parts: Sequence[tuple[Array, "Inputs"]]) -> Callable[[Array], Array]:
        """From one matrix to each row's values for each part, which reads its own columns."""
        joined = cls(
            NormalScores.joined([(places, part.numbers) for places, part in parts]),
            np.concatenate([part.fill for _, part in parts]),
            np.concatenate([places[part.flagged] for places, part in parts]),
            np.concatenate([places[part.hot_columns] for places, part in parts]),
            np.concatenate([part.hot_codes for _, part in parts]),
        )
        sizes = np.array([list(map(len, part.owners)) for _, part in parts])
        whose = np.repeat(np.tile(np.arange(len(parts)), 3), sizes.T.ravel())
        picks = padded([np.flatnonzero(whose == number) for number in range(len(parts))])
        return lambda matrix: joined.transform(matrix).take(picks, axis=1)

    def by_column(self, parts: Array, width: int) -> Array:
        """Each row's parts for these values, summed for the columns behind them."""
        summed = np.zeros((width, len(parts)))
        np.add.at(summed, np.concatenate(self.owners), parts.T)
        return summed.T


class Layer:
    """The same layer of several folds. Each is a matrix whose last row is the bias."""

    def __init__(self, layers: Sequence[Array], rectify: bool = False) -> None:
        self._weights, self._rectify = padded([layer[:-1] for layer in layers]), rectify
        self._biases = padded([layer[-1] for layer in layers])

    def __call__(self, values: Array) -> Array:
        """`values` has an axis for the rows, the folds and the inputs."""
        if values.shape[1:] != self._weights.shape[:2]:
            raise ValueError("the layers do not fit each other")
        out = np.empty((len(values), *self._biases.shape), np.float32)
        places = np.empty(values.shape[2] + 4, np.int64)
        _layer(values, self._weights, self._biases, self._rectify, places, out)
        return out


def padded(arrays: Sequence[Array]) -> Array:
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
