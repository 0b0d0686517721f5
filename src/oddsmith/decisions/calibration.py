"""Small logistic regressions on log odds: the affine calibration, and the stack."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array, logit, mean_log_loss, sigmoid


@dataclass(frozen=True)
class Affine:
    """`log_odds @ slopes + intercept`."""

    slopes: Array
    intercept: float

    def __call__(self, log_odds: Array) -> Array:
        return log_odds @ self.slopes + self.intercept


def fit_logistic(
    inputs: Array, labels: Array, weights: Array, penalty: Array, signed: bool = False
) -> Affine:
    """Minimise the summed log loss plus `slopes @ penalty @ slopes / 2`, by Newton's method.

    Unless `signed`, no slope is negative: each step is then a non-negative least squares.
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

    fit = Affine(np.zeros(inputs.shape[1]), float(logit(np.average(targets, weights=weights))))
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
        if signed:
            slopes = np.linalg.solve(hessian, pull @ centred)
        else:
            root = np.linalg.cholesky(hessian)
            slopes = nnls(root.T, np.linalg.solve(root, pull @ centred))[0]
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
