"""A Gaussian-process sampler for Optuna that needs no PyTorch."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState
from scipy.special import ndtr
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Kernel, Matern, WhiteKernel

from oddsmith.arrays import Array
from oddsmith.recipes.schema import Range
from oddsmith.recipes.spaces import from_unit, to_unit

RANDOM_TRIALS = 8
_MOST_POINTS = 120  # The surrogate sees the best and the latest trials, so its cost stays flat.
_CANDIDATES = 600


def distribution(allowed: Range) -> BaseDistribution:
    if allowed.choices is not None:
        return CategoricalDistribution(allowed.choices)
    if isinstance(allowed.low, int) and isinstance(allowed.high, int):
        return IntDistribution(allowed.low, allowed.high, log=allowed.log)
    return FloatDistribution(float(allowed.low), float(allowed.high), log=allowed.log)


def expected_improvement(mean: Array, deviation: Array, best: float) -> Array:
    z = (mean - best) / np.maximum(deviation, 1e-12)
    return (mean - best) * ndtr(z) + deviation * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


class GaussianProcessSampler(optuna.samplers.RandomSampler):
    """Proposes the candidate with the highest expected improvement.

    The kernel's own parameters are refitted only as the trials double, and candidates are scored
    in one batch instead of by gradient ascent. Both are where a plain loop spends its time.
    """

    def __init__(self, space: Mapping[str, Range], seed: int) -> None:
        super().__init__(seed)
        self._space, self._generator = space, np.random.default_rng(seed)
        lengths = Matern(np.ones(len(space)), (0.2, 10), nu=2.5)
        self._kernel: Kernel = ConstantKernel(1, (0.1, 10)) * lengths + WhiteKernel(0.05, (1e-3, 1))
        self._refit_at = 2 * RANDOM_TRIALS

    def infer_relative_search_space(self, study: Any, trial: Any) -> dict[str, BaseDistribution]:
        return {name: distribution(allowed) for name, allowed in self._space.items()}

    def sample_relative(self, study: Any, trial: Any, search_space: Any) -> dict[str, Any]:
        done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        if len(done) < RANDOM_TRIALS:
            return {}
        ranked = sorted(done, key=lambda one: -one.value)
        shown = list(
            {t.number: t for t in ranked[: _MOST_POINTS // 2] + done[-_MOST_POINTS // 2 :]}.values()
        )
        points = np.array(
            [[to_unit(a, t.params[n]) for n, a in self._space.items()] for t in shown]
        )
        # Failures are all alike; left as they are, they would hide the differences near the top.
        values = np.array([one.value for one in shown])
        values = np.maximum(values, 2 * np.quantile(values, 0.4) - values.max())
        refit = len(done) >= self._refit_at
        process = GaussianProcessRegressor(
            self._kernel, optimizer="fmin_l_bfgs_b" if refit else None, normalize_y=True
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            process.fit(points, values)
        if refit:
            self._kernel, self._refit_at = process.kernel_, 2 * len(done)

        rng, shape = self._generator, (_CANDIDATES // 2, len(self._space))
        near = points[rng.integers(min(5, len(points)), size=shape[0])]
        near = near + rng.normal(size=shape) * rng.choice([0.0, 0.07, 0.2], shape)
        candidates = np.vstack([near.clip(0, 1), rng.random(shape)])
        mean, deviation = process.predict(candidates, return_std=True)
        noise = process.kernel_.k2.noise_level * values.var()
        gains = expected_improvement(mean, np.sqrt(np.maximum(deviation**2 - noise, 0)), mean.max())
        chosen = zip(self._space.items(), candidates[gains.argmax()], strict=True)
        return {name: from_unit(allowed, place) for (name, allowed), place in chosen}
