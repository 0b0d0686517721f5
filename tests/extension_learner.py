"""A whole learner in one file: the difference between the classes' means. See `conftest.py`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddsmith.arrays import Array
from oddsmith.learners.base import Learner, Predictor, Snapshots


@dataclass(frozen=True)
class Centroids(Predictor):
    means: Array
    slopes: Array
    kind: Literal["centroids"] = "centroids"

    def contributions(self, inputs, players, points):
        return np.nan_to_num(inputs - self.means) * self.slopes, 0.0

    def predict(self, inputs):
        return self.contributions(inputs, None, 0)[0].sum(axis=1)


def fit(training, settings, stopping):
    inputs, labels = training.train.inputs.astype(float), training.train.labels
    apart = np.nanmean(inputs[labels == 1], axis=0) - np.nanmean(inputs[labels == 0], axis=0)
    fitted = Centroids(np.nanmean(inputs, axis=0), apart / (np.nanvar(inputs, axis=0) + 1e-9))
    while stopping.goes_on():
        pass
    return Snapshots([fitted] * len(stopping.losses))


LEARNER = Learner(
    fit, {}, rounds=1, patience=1, cost=0.01, setup=0, fewest_rounds=1, most_cells=1e8
)
