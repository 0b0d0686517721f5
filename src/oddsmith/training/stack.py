"""Combining the members' log odds into one calibrated probability."""

from dataclasses import replace

import numpy as np

from oddsmith.arrays import Array, logit, sigmoid
from oddsmith.decisions.calibration import calibrate, fit_logistic
from oddsmith.model.stack import Stack
from oddsmith.recipes import schema
from oddsmith.training.splits import Fold

_MOST_STRETCH = 1.05
_OVER_TIME = 50
_LEAST_SHARE = 0.04  # A member with less of the weight is not worth its scoring time.


def fit_stack(
    log_odds: Array, labels: Array, weights: Array, settings: schema.Stack, refitted: bool
) -> Stack:
    """With `refitted`, the stack will be given the scores of models that learnt from more rows.

    Those are bolder than the ones validated, so stretching them as well would overshoot.
    """
    if refitted:  # Which member did best in one period says little of the next.
        settings = settings.model_copy(update={"shrinkage": _OVER_TIME * settings.shrinkage})
    stack = _fit(log_odds, labels, weights, settings)
    stretch = stack.weights.sum() / _MOST_STRETCH
    if not refitted or stretch <= 1 or stack.quantiles is not None:
        return stack
    held, intercept = Stack(stack.weights / stretch, 0.0), 0.0
    combined, wanted = held(log_odds), logit(np.average(labels, weights=weights))
    for _ in range(30):
        intercept += float(
            wanted - logit(np.average(sigmoid(combined + intercept), weights=weights))
        )
    return replace(held, intercept=intercept)


def _fit(log_odds: Array, labels: Array, weights: Array, settings: schema.Stack) -> Stack:
    members = log_odds.shape[1]
    if settings.method == "logistic":
        return _logistic(log_odds, labels, weights, settings.shrinkage)
    even = Stack(np.full(members, 1 / members), 0.0)
    if settings.method == "rank":
        # Shares crowd at the ends, where a rare outcome's decisions are made.
        shares = sigmoid(np.linspace(-1, 1, 513) * np.log(2 * weights.sum() / weights.min()))
        knots = [np.quantile(z, shares, weights=weights, method="inverted_cdf") for z in log_odds.T]
        even = replace(even, quantiles=np.array(knots) + np.arange(513) * 1e-5, shares=shares)
    affine = calibrate(even(log_odds), labels, weights)
    return replace(even, weights=even.weights * affine.slopes[0], intercept=affine.intercept)


def _logistic(log_odds: Array, labels: Array, weights: Array, shrinkage: float) -> Stack:
    """Non-negative weights, shrunk toward each other. Their sum and the intercept calibrate."""

    def fitted(members: Array) -> Stack:
        count = int(members.sum())
        spread = log_odds[:, members].std(axis=0) + 1e-9
        spread /= spread.mean()  # What is shrunk is each member's say, whatever its scale.
        penalty = shrinkage * (np.eye(count) - 1 / count) * np.outer(spread, spread)
        fit = fit_logistic(log_odds[:, members], labels, weights, penalty)
        slopes = np.zeros(len(members))
        slopes[members] = fit.slopes
        return Stack(slopes, fit.intercept)

    whole = fitted(np.ones(log_odds.shape[1], bool))
    useful = whole.weights >= _LEAST_SHARE * whole.weights.sum()
    return fitted(useful) if whole.weights[~useful].any() and useful.any() else whole


def cross_fitted(
    log_odds: Array,
    labels: Array,
    weights: Array,
    settings: schema.Stack,
    refitted: bool,
    folds: list[Fold],
) -> Array:
    """Each row's probability from a stack that did not see it."""
    probabilities = np.empty(len(labels))
    for fold in folds:
        stack = fit_stack(
            log_odds[fold.train], labels[fold.train], weights[fold.train], settings, refitted
        )
        probabilities[fold.valid] = sigmoid(stack(log_odds[fold.valid]))
    return probabilities
