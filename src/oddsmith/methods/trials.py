"""Trials of settings, as `credit-gp` searches them: for any objective and any sampler."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna

from oddsmith.arrays import Array
from oddsmith.errors import OddsmithError
from oddsmith.execution import Deadline, Workers, as_finished
from oddsmith.methods.gaussian_process import RANDOM_TRIALS, GaussianProcessSampler, distribution
from oddsmith.recipes.schema import Range, Search
from oddsmith.recipes.spaces import Trial, grid, stops

Objective = Callable[[Mapping[str, Any], int, Deadline], Array]
"""Scores of some settings on one fold; higher is better. With `rounds`, one for each of `stops`."""

_TRIALS_BEFORE_PRUNING = 4


@dataclass(frozen=True)
class Findings:
    trials: list[Trial]
    cut_short: bool

    @property
    def best(self) -> Trial | None:
        """Of those that ran on every fold."""
        return max((t for t in self.trials if not t.stopped), key=lambda t: t.score, default=None)


@dataclass(frozen=True)
class _Run:
    """One trial. It stops once its folds so far trail the best trial's by more than chance."""

    number: int
    settings: dict[str, Any]
    objective: Objective
    space: Mapping[str, Range]
    folds: int
    deadline: Deadline
    rival: Trial | None
    noise: float

    def __call__(self) -> Trial | None:
        settings, scores = self.settings, []
        for fold in range(self.folds):
            scores.append(self.objective(settings, fold, self.deadline))
            if not self.deadline.left:
                return None
            stop = int(np.mean(scores, axis=0).argmax())
            own = [float(one[stop]) for one in scores]
            score, left = float(np.mean(own)), self.folds - len(own)
            if self.rival and left:
                lead = score - float(np.mean(self.rival.fold_scores[: len(own)]))
                if lead < -self.noise * math.sqrt(left / (len(own) * self.folds)):
                    return Trial(settings, own, self.rival.score + lead, True, self.deadline.spent)
        if rounds := stops(settings, self.space):
            settings = {**settings, "rounds": rounds[stop]}
        return Trial(settings, own, score, False, self.deadline.spent)


def search(
    settings: Search,
    objective: Objective,
    folds: int,
    deadline: Deadline,
    workers: Workers,
    seed: int,
    start: Mapping[str, Any] | None = None,
) -> Findings:
    """Trials run side by side. `start` holds settings known to be good, which are tried first."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=_sampler(settings, seed))
    distributions = {name: distribution(one) for name, one in settings.space.items()}
    count, failure = settings.trials, None
    trials: list[Trial] = []
    if settings.sampler == "grid":
        points = _grid_points(settings, np.random.default_rng(seed))
        count = len(points)
    else:
        points = [{n: v for n, v in (start or {}).items() if _allows(settings.space.get(n), v)}]

    def runs() -> Iterator[_Run]:
        for number in range(count):
            if not deadline.left:
                return
            if number < len(points):
                study.enqueue_trial(points[number])
            judged = settings.prune and len(trials) >= _TRIALS_BEFORE_PRUNING
            rival = Findings(trials, False).best if judged else None
            asked = study.ask(distributions)
            yield _Run(
                asked.number,
                asked.params,
                objective,
                settings.space,
                folds,
                deadline,
                rival,
                _noise(trials),
            )

    finished = 0
    for run, future in as_finished(runs(), workers):
        failure = future.exception() or failure
        trial = None if future.exception() else future.result()
        finished += bool(trial or future.exception())
        if trial and math.isfinite(trial.score):
            trials.append(trial)
            study.tell(run.number, trial.score)
        else:
            study.tell(run.number, state=optuna.trial.TrialState.FAIL)
    if failure and not trials:
        raise OddsmithError(f"Every trial failed: {str(failure).strip().splitlines()[0]}")
    return Findings(trials, cut_short=finished < count)


def _noise(trials: list[Trial]) -> float:
    """How much two good trials differ on one fold by chance."""
    whole = sorted((t for t in trials if not t.stopped), key=lambda trial: -trial.score)[:10]
    if len(whole) < 2 or len(whole[0].fold_scores) < 2:
        return math.inf
    scores = np.array([trial.fold_scores for trial in whole])
    return float(np.median(np.std(scores[1:] - scores[0], axis=1, ddof=1)))


def _allows(allowed: Range | None, value: Any) -> bool:
    if allowed is None:
        return False
    return value in allowed.choices if allowed.choices else allowed.low <= value <= allowed.high


def _grid_points(settings: Search, rng: np.random.Generator) -> list[dict[str, Any]]:
    """In random order, so that a grid that is cut short is still spread out."""
    axes = grid(settings.space)
    shape = [len(values) for values in axes.values()]
    cells = rng.choice(math.prod(shape), min(math.prod(shape), settings.trials), replace=False)
    places = zip(*np.unravel_index(cells, shape), strict=True)
    return [{n: axes[n][at] for n, at in zip(axes, place, strict=True)} for place in places]


def _sampler(settings: Search, seed: int) -> optuna.samplers.BaseSampler:
    if settings.sampler == "gp":
        return GaussianProcessSampler(settings.space, seed)
    if settings.sampler == "tpe":
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    return optuna.samplers.RandomSampler(seed)  # A grid's points are all queued beforehand.
