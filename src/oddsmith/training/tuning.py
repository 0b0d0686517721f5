"""A member's search and selection, nested inside the validation.

Folds are taken in a few groups. Each group's choices are made on rows that none of its folds
validates on, so they cannot flatter the reported figures.
"""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from oddsmith.arrays import Array
from oddsmith.execution import Cluster, Deadline, each
from oddsmith.learners import learner
from oddsmith.learners.base import Lesson
from oddsmith.model.record import Trial
from oddsmith.recipes.schema import Member
from oddsmith.training.attempt import lesson_for
from oddsmith.training.choosing import Choice, choose
from oddsmith.training.fold_features import FeatureMaker
from oddsmith.training.splits import Fold, inner_folds


@dataclass
class Tuner:
    maker: FeatureMaker
    folds: list[Fold]
    threads: int
    notes: list[str]
    cluster: Cluster | None = None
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
            self.notes.append(f"The {step} for {member.name} was cut short{done}.")
        chosen = {
            "fitted_settings": member.search and [choice.settings for choice in choices],
            "fitted_inputs": member.select and [choice.inputs for choice in choices],
        }
        return member.model_copy(update={"search": None, "select": None, **chosen})

    def _groups(self, nests: int) -> list[list[Fold]]:
        if self.maker.forward:
            return [self.folds]
        size = len(self.folds) // self.maker.recipe.validation.repeats or 1
        nests = min(nests, size)
        return [
            [self.folds[start + place] for place in places]
            for start in range(0, len(self.folds), size)
            for places in np.array_split(np.arange(size), nests)
        ]

    def _choose(self, member: Member, rows: Array, nest: int, deadline: Deadline) -> Choice:
        sample, seed = self.maker.sample, self.maker.seed + nest
        count = member.search.folds if member.search else 3
        folds = (
            inner_folds(sample, rows, count, np.random.default_rng([seed, 6]))
            if deadline.left
            else []
        )

        def lesson(number: int) -> Lesson:
            data = self.maker.for_fold(1000 * (nest + 1) + number, folds[number], {})
            return lesson_for(member, sample, data, data.having(member.inputs), True, seed)[0]

        lessons = each(lesson, range(len(folds)), self.threads)
        base = {**member.settings, **({"rounds": member.rounds} if member.rounds else {})}
        steps = member.search, member.select
        return choose(
            learner(member.learner),
            base,
            lessons,
            *steps,
            deadline,
            self.threads,
            seed,
            self.cluster,
        )
