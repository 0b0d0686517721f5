"""Logistic regression on a Laplace kernel. Each round eases the penalty.

Distances are learnt as in a recursive feature machine (Radhakrishnan and others, 2024): a small fit
comes first, and the inputs are then stretched in the directions in which that fit is steep.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from oddsmith.arrays import Array, logit, mean_log_loss
from oddsmith.data.dataset import balanced
from oddsmith.features.keys import scrambled
from oddsmith.learners.base import (
    EarlyStopping,
    Examples,
    Learner,
    Settings,
    Snapshots,
    TrainingSet,
)
from oddsmith.learners.dense import Inputs
from oddsmith.learners.kernel_scoring import KernelMachine, nearness, slopes, squared_distances
from oddsmith.learners.linear import ridge_step

FEWEST_IN_A_CLUSTER = 3
_MOST_IN_A_CLUSTER = 8  # On average. More rows would not place a centre any better.
_PENALTY_STEP = 2.5
_TRIAL_ROWS, _TRIAL_LANDMARKS, _TRIAL_PENALTY = 6000, 200, 0.75
_MEASURED_ROWS = 2000


def centres(points: Array, count: int) -> Array:
    """Of at most that many clusters of distinct rows, so that none is anybody's row."""
    points = points[: _MOST_IN_A_CLUSTER * count]
    points = points[np.sort(np.unique(scrambled(points.astype(float)).sum(axis=1), True)[1])]
    found = points[: min(count, len(points) // FEWEST_IN_A_CLUSTER)]
    for fewest in (1, FEWEST_IN_A_CLUSTER) if len(found) else ():
        own = (squares := squared_distances(points, found)).argmin(axis=1)
        for least in range(2, fewest + 1):
            small = np.bincount(own, minlength=len(found)) < least
            own[small[own]] = np.where(small, np.inf, squares[small[own]]).argmin(axis=1)
        _, starts, sizes = np.unique(np.sort(own), return_index=True, return_counts=True)
        sums = np.add.reduceat(points[np.argsort(own, kind="stable")], starts)
        found = sums / sizes[:, None].astype(np.float32)
    return found


def _landmarks(rows: Examples, most: int) -> Array:
    """For each class apart, and the mean row. The rows are in random order."""
    counts = balanced(np.bincount(rows.labels) // FEWEST_IN_A_CLUSTER, most).astype(int)
    found = [centres(rows.inputs[rows.labels == label], n) for label, n in enumerate(counts)]
    return np.vstack([np.zeros_like(rows.inputs[:1]), *found])


def _path(rows: Examples, landmarks: Array, penalty: float) -> Iterator[tuple[Array, float]]:
    """The landmarks' weights and the intercept, under ever smaller penalties."""
    from scipy.linalg import eigh

    # On the kernel's own axes the penalty is a plain ridge, and the steps converge quickly.
    among = nearness(squared_distances(landmarks, landmarks))
    strengths, axes = eigh(among, driver="evd", check_finite=False)
    kept = strengths > 1e-6 * strengths[-1]
    whitening = axes[:, kept] / np.sqrt(strengths[kept])
    matrix = nearness(squared_distances(rows.inputs, landmarks)) @ whitening
    matrix -= (means := matrix.mean(axis=0))
    fit = np.append(np.zeros(len(means)), logit(np.average(rows.labels, weights=rows.weights)))
    squares = matrix**2
    while True:
        fit = ridge_step(matrix, rows.labels, rows.weights, penalty, fit, squares)
        yield (whitening @ fit[:-1]).astype(np.float32), float(fit[-1] - means @ fit[:-1])
        penalty /= _PENALTY_STEP


def _axes(values: Array, stretched: Array, most: int) -> Array:
    """The main axes of the stretched values, scaled so that two rows are about 1 apart."""
    points = values[:_MEASURED_ROWS] @ stretched
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    spread = np.sqrt(2 * max(variances[-most:].sum(), 1e-30))
    return (stretched @ axes[:, -most:] / spread).astype(np.float32)


def _stretched(rows: Examples, owners: Array, settings: Settings) -> Array:
    """By a power of the mean outer product of a small fit's slopes.

    That is shrunk toward its diagonal, on which the values of one column share their mean.
    """
    values, some = rows.inputs[:_TRIAL_ROWS], slice(_TRIAL_ROWS)
    axes = _axes(values, np.eye(len(owners)), 2 * settings["axes"])
    trial = Examples(values @ axes, rows.labels[some], rows.weights[some])
    landmarks = _landmarks(trial, _TRIAL_LANDMARKS)
    weights, _ = next(islice(_path(trial, landmarks, _TRIAL_PENALTY), 1, None))
    steep = slopes(trial.inputs[:_MEASURED_ROWS], landmarks, weights) @ axes.T
    outer, variances = (steep.T @ steep).astype(float), values.var(axis=0) + 1e-9
    totals, sizes = (
        np.bincount(owners, v)[owners] for v in (np.diag(outer) * variances, variances)
    )
    outer = settings["rotation"] * outer + (1 - settings["rotation"]) * np.diag(totals / sizes)
    strengths, directions = np.linalg.eigh(outer)
    return directions * np.maximum(strengths, 0) ** (settings["stretch"] / 2)


def _fit(training: TrainingSet, settings: Settings, stopping: EarlyStopping) -> Snapshots:
    given, valid = training.train, training.valid
    inputs = Inputs.fit(training, settings["ranked"], settings["ramps"], settings["most_levels"])
    order = np.random.default_rng(training.seed).permutation(len(given.labels))
    values = inputs.transform(given.inputs[order])
    values -= (means := values.mean(axis=0))
    rows = Examples(values, given.labels[order], given.weights[order])
    stretched = np.eye(len(means))
    if settings["stretch"]:
        stretched = _stretched(rows, np.concatenate(inputs.owners), settings)
    axes = _axes(values, stretched, settings["axes"])
    landmarks = _landmarks(rows := replace(rows, inputs=values @ axes), settings["landmarks"])
    if valid:
        near = nearness(
            squared_distances((inputs.transform(valid.inputs) - means) @ axes, landmarks)
        )
    machines = []
    for weights, intercept in _path(rows, landmarks, settings["first_penalty"]):
        machines.append(KernelMachine(inputs, means, axes, landmarks, weights, intercept))
        loss = (
            mean_log_loss(near @ weights + intercept, valid.labels, valid.weights)
            if valid
            else np.nan
        )
        if not stopping.goes_on(loss):
            break
    return Snapshots(machines)


LEARNER = Learner(
    _fit,
    {
        "ranked": True,
        "ramps": 0,
        "most_levels": 32,
        "stretch": 0.3,
        "rotation": 0.5,
        "axes": 64,
        "landmarks": 700,
        "first_penalty": 0.5,
    },
    rounds=7,
    patience=1,
    cost=0.12,
    setup=4,
    fewest_rounds=2,
    most_cells=1.2e7,
)
