"""A member's search and selection, nested inside the validation.

Folds are taken in a few groups. Each group's choices are made on rows that none of its folds
validates on, so they cannot flatter the reported figures.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from oddsmith.arrays import Array, mean_log_loss
from oddsmith.decisions import curve
from oddsmith.decisions.metrics import at_cut, auc
from oddsmith.execution import Cluster, Deadline, each
from oddsmith.execution.run import Run
from oddsmith.learners.base import Examples, Learner, TrainingSet
from oddsmith.learners.registry import learner
from oddsmith.methods.ranked_selection import forward_count
from oddsmith.recipes.schema import Member, Metric, Range, Search, Select
from oddsmith.recipes.spaces import Trial, stops
from oddsmith.training.cross_validation import cross_validate, fit_fold, training_set
from oddsmith.training.folds import Fold, inner_folds
from oddsmith.training.pipeline import FoldEncoder
from oddsmith.training.selection import ranked

_SELECTION_PART = 0.25


@dataclass(frozen=True)
class Choice:
    """`inputs` are feature names, or none for all. `cut_short` names the steps that were."""

    settings: dict[str, Any]
    inputs: list[str]
    trials: list[Trial]
    cut_short: list[str]


def choose(
    library: Learner,
    base: Mapping[str, Any],
    folds: list[TrainingSet],
    asked: Search | None,
    select: Select | None,
    deadline: Deadline,
    threads: int,
    seed: int,
    cluster: Cluster | None = None,
) -> Choice:
    """Rank and keep the top features, search, then add features to the tuned model one by one."""
    if not folds or not deadline.left:
        return Choice({}, [], [], ["search"] * bool(asked) + ["selection"] * bool(select))
    forward = select if select and select.method == "forward" else None
    names, trials, short = [], [], []
    best: dict[str, Any] = {}
    if select:
        names = ranked(select.rank, folds, deadline.within(deadline.left / 2), threads)
        names = names[: select.keep]
        folds = [fold.keeping(names) for fold in folds]
    if asked:
        from oddsmith.methods.trials import search  # Optuna takes a while to load.

        objective = LearnerObjective(library, base, folds, asked.metric, asked.space)
        limit = deadline.within(deadline.left * (1 - _SELECTION_PART * bool(forward)))
        found = search(
            asked,
            objective,
            len(folds),
            limit,
            cluster or threads,
            seed,
            {**library.defaults, **base},
        )
        best, trials = dict(found.best.settings) if found.best else {}, found.trials
        short += ["search"] * found.cut_short
    if forward:

        def score(kept: int) -> float:
            narrowed = [fold.keeping(names[:kept]) for fold in folds]
            fits = cross_validate(library, {**base, **best}, narrowed, deadline, threads)
            pairs = zip(fits, narrowed, strict=True)
            scores = [measure(forward.metric, z, f.valid) for (_, z), f in pairs if f.valid]
            return float(np.mean(scores))

        kept = forward_count(score, len(names), forward.patience, deadline)
        short += ["selection"] * (kept is None)
        names = names[:kept]
    return Choice(best, names, trials, short)


def measure(metric: Metric, log_odds: Array, rows: Examples) -> float:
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
    folds: Sequence[TrainingSet]
    metric: Metric
    space: Mapping[str, Range] = field(default_factory=dict)
    _own: threading.local = field(default_factory=threading.local, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.learner, self.settings, self.folds, self.metric, self.space)

    def __call__(self, tried: Mapping[str, Any], fold: int, deadline: Deadline) -> Array:
        whole = self.folds[fold]
        own = replace(whole, prepared=vars(self._own).setdefault(str(fold), {}))
        fitted = fit_fold(self.learner, {**self.settings, **tried}, own, deadline)
        assert whole.valid
        scored = fitted.log_odds(whole.valid.inputs, stops(tried, self.space))
        return np.array([measure(self.metric, log_odds, whole.valid) for log_odds in scored])


@dataclass
class Tuner:
    encoder: FoldEncoder
    folds: list[Fold]
    run: Run
    trials: dict[str, list[Trial]] = field(default_factory=dict)

    def tuned(self, member: Member, deadline: Deadline) -> Member:
        """The member with settings and inputs for each fold, and nothing left to choose."""
        groups, trials = self._groups(member.nests), self.trials.setdefault(member.name, [])
        choices: list[Choice] = []
        for number, group in enumerate(groups):
            rows = reduce(np.intersect1d, (fold.train for fold in group))
            own = deadline.within(deadline.left / (len(groups) - number))
            choices += [self._choose(member, rows, number, own)] * len(group)
            trials += choices[-1].trials
        for step in sorted({step for choice in choices for step in choice.cut_short}):
            done = f" after {len(trials)} trials in all" if step == "search" else ""
            self.run.notes.append(f"The {step} for {member.name} was cut short{done}.")
        chosen = {
            "fitted_settings": member.search and [choice.settings for choice in choices],
            "fitted_inputs": member.select and [choice.inputs for choice in choices],
        }
        return member.model_copy(update={"search": None, "select": None, **chosen})

    def _groups(self, nests: int) -> list[list[Fold]]:
        if self.encoder.forward:
            return [self.folds]
        size = len(self.folds) // self.encoder.recipe.validation.repeats or 1
        nests = min(nests, size)
        return [
            [self.folds[start + place] for place in places]
            for start in range(0, len(self.folds), size)
            for places in np.array_split(np.arange(size), nests)
        ]

    def _choose(self, member: Member, rows: Array, nest: int, deadline: Deadline) -> Choice:
        sample, seed = self.encoder.sample, self.encoder.seed + nest
        count = member.search.folds if member.search else 3
        folds = (
            inner_folds(sample, rows, count, np.random.default_rng([seed, 6]))
            if deadline.left
            else []
        )

        def prepared(number: int) -> TrainingSet:
            data = self.encoder.for_fold(1000 * (nest + 1) + number, folds[number], {})
            return training_set(member, sample, data, data.read_by(member), True, seed)[0]

        prepared_folds = each(prepared, range(len(folds)), self.run.threads)
        base = {**member.settings, **({"rounds": member.rounds} if member.rounds else {})}
        steps = member.search, member.select
        return choose(
            learner(member.learner),
            base,
            prepared_folds,
            *steps,
            deadline,
            self.run.threads,
            seed,
            self.run.cluster,
        )
