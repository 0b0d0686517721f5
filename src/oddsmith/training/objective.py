"""Scoring a learner's settings and columns on prepared folds."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Array, mean_log_loss
from oddsmith.decisions import curve
from oddsmith.decisions.metrics import at_cut, auc
from oddsmith.execution import Deadline
from oddsmith.learners.base import Learner, Lesson, Rows, Watch
from oddsmith.recipes.schema import Metric, Range
from oddsmith.training.attempt import best_rounds

_STOPS = np.array([0.2, 0.35, 0.5, 0.65, 0.8, 1.0])


def stops(settings: Mapping[str, Any], space: Mapping[str, Range]) -> list[int]:
    """The numbers of rounds at which a trial is scored: one fit tries the shorter ones for free."""
    allowed = space.get("rounds")
    if allowed is None or allowed.choices is not None:
        return [settings["rounds"]] if allowed else []
    return np.unique((_STOPS * settings["rounds"]).clip(allowed.low).astype(int)).tolist()


def measure(metric: Metric, log_odds: Array, rows: Rows) -> float:
    """Higher is better. Accuracy and F1 are taken at even odds."""
    if metric == "auc":
        return auc(curve(log_odds, rows.labels, rows.weights))
    if metric == "log-loss":
        return -mean_log_loss(log_odds, rows.labels, rows.weights)
    return float(at_cut(rows.labels, rows.weights, log_odds >= 0)[metric])


@dataclass(frozen=True)
class LearnerObjective:
    """Each thread bins each fold once, and keeps it for all its trials."""

    learner: Learner
    settings: Mapping[str, Any]
    lessons: Sequence[Lesson]
    metric: Metric
    space: Mapping[str, Range] = field(default_factory=dict)
    _own: threading.local = field(default_factory=threading.local, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.learner, self.settings, self.lessons, self.metric, self.space)

    def __call__(self, tried: Mapping[str, Any], fold: int, deadline: Deadline) -> Array:
        library, whole = self.learner, self.lessons[fold]
        settings = {**library.defaults, **self.settings, **tried}
        rounds = settings.pop("rounds", None)
        kept = vars(self._own).setdefault(str(fold), {})
        lesson = replace(whole, valid=None if rounds else whole.valid, prepared=kept)
        watch = Watch(rounds or library.rounds, library.patience // 2 + 1, deadline)
        stages = library.fit(lesson, settings, watch)
        at = stops(tried, self.space) or [best_rounds([watch.losses])]
        assert whole.valid
        scored = stages.log_odds(whole.valid.inputs, [min(n, len(watch.losses)) for n in at])
        return np.array([measure(self.metric, log_odds, whole.valid) for log_odds in scored])
