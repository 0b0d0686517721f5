"""Small logistic regressions on log odds: calibration, and the stack."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, logit, mean_log_loss, sigmoid
from oddsmith.jit import kernel


@dataclass(frozen=True)
class Affine:
    """`log_odds @ slopes + intercept`."""

    slopes: Array
    intercept: float

    def __call__(self, log_odds: Array) -> Array:
        return log_odds @ self.slopes + self.intercept


def fit_logistic(
    inputs: Array, labels: Array, weights: Array, penalty: Array, least: float | None = 0.0
) -> Affine:
    """Minimise the summed log loss plus `slopes @ penalty @ slopes / 2`, by Newton's method.

    Where no slope may be under `least`, each step is a non-negative least squares.
    """
    from scipy.optimize import nnls

    weights = weights / weights.mean()
    # Half a row of each class is given to the other, so slopes stay finite if classes separate.
    positives, negatives = weights @ labels, weights @ (1 - labels)
    given = 0.5 * weights.min()
    targets = np.where(
        labels == 1, 1 - given / max(positives, given), given / max(negatives, given)
    )

    def objective(fit: Affine) -> float:
        loss = mean_log_loss(fit(inputs), targets, weights) * len(labels)
        return loss + float(fit.slopes @ penalty @ fit.slopes) / 2

    slopes = np.full(inputs.shape[1], least or 0.0)
    start = logit(np.average(targets, weights=weights)) - weights @ inputs @ slopes / len(labels)
    fit = Affine(slopes, float(start))
    loss = objective(fit)
    for _ in range(50):
        log_odds = fit(inputs)
        fitted = sigmoid(log_odds)
        curvature = weights * np.maximum(fitted * (1 - fitted), 1e-12)
        pull = curvature * log_odds + weights * (targets - fitted)
        centre = curvature @ inputs / curvature.sum()
        centred = inputs - centre
        hessian = centred.T @ (centred * curvature[:, None]) + penalty
        hessian += np.eye(len(centre)) * (1e-9 * np.trace(hessian) + 1e-9)
        if least is None:
            slopes = np.linalg.solve(hessian, pull @ centred)
        else:
            root = np.linalg.cholesky(hessian)
            wanted = np.linalg.solve(root, pull @ centred - least * hessian.sum(axis=1))
            slopes = least + nnls(root.T, wanted)[0]
        step = Affine(slopes, float(pull.sum() / curvature.sum() - centre @ slopes))
        for _ in range(20):
            if (stepped_loss := objective(step)) <= loss:
                break
            step = Affine((step.slopes + fit.slopes) / 2, (step.intercept + fit.intercept) / 2)
        fit, gain, loss = step, loss - stepped_loss, stepped_loss
        if gain < 1e-7 * loss:
            break
    return fit


def calibrate(log_odds: Array, labels: Array, weights: Array) -> Affine:
    """The affine map that makes one column of log odds true, and keeps its order."""
    return fit_logistic(log_odds[:, None], labels, weights, np.zeros((1, 1)))


def fit_to_counts(
    inputs: Array, positives: Array, rows: Array, penalty: Array, least: float | None
) -> Affine:
    """`fit_logistic`, where each line of `inputs` stands for that many rows and positives."""
    weights = np.append(positives, np.maximum(rows - positives, 0))
    labels, held = np.repeat([1.0, 0.0], len(rows)), weights > 1e-9
    both = np.vstack([inputs, inputs])[held]
    return fit_logistic(both, labels[held], weights[held], penalty / weights[held].mean(), least)


@kernel
def rescaled_loss(log_odds: Array, labels: Array, weights: Array) -> float:
    """The mean log loss once the log odds are calibrated by a rising line.

    A member is stacked before it is used, so being too sure of itself is no reason to stop it.
    """
    slope, shift, least, total = 1.0, 0.0, np.inf, weights.sum()
    slope_step, shift_step = 0.0, 0.0
    for _ in range(30):
        loss, by_slope, by_shift, xx, x1, ones = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for row in range(len(labels)):
            x, weight = np.float64(log_odds[row]), weights[row] / total
            z = (slope + slope_step) * x + shift + shift_step
            small = np.exp(-abs(z))
            loss += weight * (max(z, 0) + np.log(1 + small) - labels[row] * z)
            error = weight * (labels[row] - (1 if z > 0 else small) / (1 + small))
            curvature = weight * small / (1 + small) ** 2
            by_slope, by_shift = by_slope + error * x, by_shift + error
            xx, x1, ones = xx + curvature * x * x, x1 + curvature * x, ones + curvature
        if not loss < least:
            slope_step, shift_step = slope_step / 2, shift_step / 2
            continue
        slope, shift, least = slope + slope_step, shift + shift_step, loss
        slope_step = (by_slope - by_shift * x1 / ones) / (xx - x1 * x1 / ones + 1e-12)
        slope_step = min(max(slope_step, 0.1 - slope), 3 - slope)
        shift_step = (by_shift - x1 * slope_step) / ones
        gain = (by_slope * slope_step + by_shift * shift_step) / 2
        if gain < 3e-4 * loss:
            return loss - gain
    return least
