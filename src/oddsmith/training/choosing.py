"""Search and selection for one learner on one set of folds."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.execution import Cluster, Deadline, each
from oddsmith.learners.base import Learner, Lesson
from oddsmith.model.record import Trial
from oddsmith.recipes.schema import Ranking, Search, Select
from oddsmith.training.objective import LearnerObjective
from oddsmith.training.ranking import forward_count, importances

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
    lessons: list[Lesson],
    asked: Search | None,
    select: Select | None,
    deadline: Deadline,
    threads: int,
    seed: int,
    cluster: Cluster | None = None,
) -> Choice:
    """Rank and keep the top features, search, then add features to the tuned model one by one."""
    if not lessons or not deadline.left:
        return Choice({}, [], [], ["search"] * bool(asked) + ["selection"] * bool(select))
    forward = select if select and select.method == "forward" else None
    names, trials, short = [], [], []
    best: dict[str, Any] = {}
    if select:
        names = _ranked(select.rank, lessons, deadline.within(deadline.left / 2), threads)[
            : select.keep
        ]
        lessons = [lesson.keeping(names) for lesson in lessons]
    if asked:
        from oddsmith.training.search import search  # Optuna takes a while to load.

        objective = LearnerObjective(library, base, lessons, asked.metric, asked.space)
        limit = deadline.within(deadline.left * (1 - _SELECTION_PART * bool(forward)))
        found = search(
            asked,
            objective,
            len(lessons),
            limit,
            cluster or threads,
            seed,
            {**library.defaults, **base},
        )
        best, trials = dict(found.best.settings) if found.best else {}, found.trials
        short += ["search"] * found.cut_short
    if forward:

        def score(kept: int) -> float:
            narrowed = [lesson.keeping(names[:kept]) for lesson in lessons]
            objective = LearnerObjective(library, {**base, **best}, narrowed, forward.metric)
            return float(
                np.mean(each(lambda n: objective({}, n, deadline), range(len(lessons)), threads))
            )

        kept = forward_count(score, len(names), forward.patience, deadline)
        short += ["selection"] * (kept is None)
        names = names[:kept]
    return Choice(best, names, trials, short)


def _ranked(ranking: Ranking, lessons: list[Lesson], deadline: Deadline, threads: int) -> list[str]:
    """Feature names by their mean share of importance over two of the folds."""
    lessons, shares = (
        [replace(lesson, valid=None, prepared={}) for lesson in lessons[:2]],
        Counter[str](),
    )
    found = each(lambda lesson: importances(ranking, lesson, deadline), lessons, threads)
    for lesson, values in zip(lessons, found, strict=True):
        names = (feature.name for feature in lesson.features)
        shares.update(dict(zip(names, values / (values.sum() or 1), strict=True)))
    return [name for name, _ in shares.most_common()]
