"""Combining the members' log odds into one calibrated probability."""

import numpy as np

from oddsmith.arrays import Array, sigmoid
from oddsmith.decisions.calibration import Affine, fit_logistic
from oddsmith.recipes.schema import Stack
from oddsmith.training.splits import Fold

_LEAST_SHARE = 0.02  # A member with less of the weight is not worth its scoring time.


def fit_stack(log_odds: Array, labels: Array, weights: Array, settings: Stack) -> Affine:
    """Non-negative weights, shrunk toward each other. Their sum and the intercept calibrate."""

    def fitted(members: Array) -> Affine:
        count = int(members.sum())
        penalty = settings.shrinkage * (np.eye(count) - 1 / count)
        fit = fit_logistic(log_odds[:, members], labels, weights, penalty)
        slopes = np.zeros(len(members))
        slopes[members] = fit.slopes
        return Affine(slopes, fit.intercept)

    whole = fitted(np.ones(log_odds.shape[1], bool))
    useful = whole.slopes >= _LEAST_SHARE * whole.slopes.sum()
    return fitted(useful) if whole.slopes[~useful].any() and useful.any() else whole


def cross_fitted(
    log_odds: Array, labels: Array, weights: Array, settings: Stack, folds: list[Fold]
) -> Array:
    """Each row's probability from a stack that did not see it."""
    probabilities = np.empty(len(labels))
    for fold in folds:
        stack = fit_stack(log_odds[fold.train], labels[fold.train], weights[fold.train], settings)
        probabilities[fold.valid] = sigmoid(stack(log_odds[fold.valid]))
    return probabilities
