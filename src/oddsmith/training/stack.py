"""Combining the members' log odds into one calibrated probability."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Array, log_losses, sigmoid
from oddsmith.decisions.calibration import calibrate, fit_logistic
from oddsmith.decisions.spline import Spline
from oddsmith.learners.text_linear import TextWeights
from oddsmith.model.stack import Stack
from oddsmith.recipes import schema
from oddsmith.training.cross_validation import Fitting, TrainedMember
from oddsmith.training.folds import Fold

_OVER_TIME = 50
_MANY_OF_A_CLASS = 500
# Stiffnesses to try, and the standard errors by which the best must beat a straight line.
_ON_FEW, _ON_MANY = ((100.0, 10.0, 1.0), 0.5), ((4.0, 1.0), -2.0)
_LUCKY_VARIANCES = 3
_LEAST_SLOPE = 0.5
_LEAST_SHARE = 0.04  # A member with less of the weight is not worth its scoring time.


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
    forward: bool,
    folds: list[Fold],
) -> tuple[Stack, Array]:
    """The stack, and each row's log odds from one that did not see it."""
    if forward:  # Which member did best in one period says little of the next.
        settings = settings.model_copy(update={"shrinkage": _OVER_TIME * settings.shrinkage})
    combined = np.empty(len(labels))
    for fold in folds:
        stack = _fit(log_odds[fold.train], labels[fold.train], weights[fold.train], settings)
        combined[fold.valid] = stack(log_odds[fold.valid])
    return _fit(log_odds, labels, weights, settings), combined


def kept_parts(
    trained: list[TrainedMember], weights: Array, most: int | None
) -> list[list[Fitting]]:
    """The predictors to score with: about `most` in all, shared out by the members' weights.

    That is where each one's time steadies the model most. Members take the folds in turn, so that
    every row still has its say. A text's weights are merged into one, so all are kept.
    """
    kept, start = [], 0
    for one, weight in zip(trained, weights, strict=True):
        parts = one.parts if weight else []
        if parts and most and not isinstance(parts[0][1], TextWeights):
            count = min(len(parts), max(2, round(most * weight / weights.sum())))
            parts = [parts[(start + step) % len(parts)] for step in range(count)]
            start += count
        kept.append(parts)
    return kept


@dataclass(frozen=True)
class Calibration:
    """A straight line, or else a spline."""

    slope: float = 1.0
    intercept: float = 0.0
    spline: Spline | None = None

    def __call__(self, log_odds: Array) -> Array:
        return self.spline(log_odds) if self.spline else self.slope * log_odds + self.intercept

    def after(self, stack: Stack) -> Stack:
        intercept = self.slope * stack.intercept + self.intercept
        weights = self.slope * stack.weights
        return replace(stack, weights=weights, intercept=intercept, spline=self.spline)


def calibrated(
    log_odds: Array, labels: Array, weights: Array, folds: list[Fold], shift: float
) -> tuple[Calibration, Array]:
    """The map from aligned log odds to true ones plus `shift`, and each row's probability.

    On few labels it bends only where that lowers the loss of rows that it did not see, by more than
    luck would. On many it bends unless that harms: the top rows are too few to sway the loss.
    Every row goes through the one map, or the folds' own maps would blur where a cut falls.
    """
    line = fit_logistic(log_odds[:, None], labels, weights, np.zeros((1, 1)), _LEAST_SLOPE)
    tried, margin = _ON_MANY if np.bincount(labels).min() >= _MANY_OF_A_CLASS else _ON_FEW
    straight, bent = line(log_odds[:, None]), np.empty((len(tried), len(labels)))
    for fold in folds:
        taught = log_odds[fold.train], labels[fold.train], weights[fold.train]
        for place, stiffness in enumerate(tried):
            bent[place, fold.valid] = Spline.fit(*taught, stiffness)(log_odds[fold.valid])
    gains = weights * (log_losses(straight, labels) - log_losses(bent, labels))
    best = int(gains.sum(axis=1).argmax())
    if gains[best].sum() <= margin * gains[best].std() * np.sqrt(len(labels)):
        return Calibration(float(line.slopes[0]), line.intercept + shift), sigmoid(straight + shift)
    spline = Spline.fit(log_odds, labels, weights, tried[best])
    spline = replace(spline, start=spline.start + shift)
    return Calibration(spline=spline), sigmoid(spline(log_odds))


def luck_of_period(labels: Array, weights: Array, validated: Array) -> float:
    """The log odds by which the validated rows' rate is above that of all rows by chance alone.

    Calibration sees only their rate, and just the part of that gap which is drift should stay.
    """

    def log_odds(rows: Array | slice) -> tuple[float, float]:
        totals, squares = (np.bincount(labels[rows], weights[rows] ** n, 2) for n in (1, 2))
        return float(np.log(totals[1] / totals[0])), float((squares / totals**2).sum())

    (later, its_variance), (overall, variance) = log_odds(validated), log_odds(slice(None))
    gap, by_chance = later - overall, max(its_variance - variance, 0)
    return gap * min(1, _LUCKY_VARIANCES * by_chance / max(gap**2, 1e-300))
