"""One member on one fold: the unit of work that runs on a thread."""

import time
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.table import Feature
from oddsmith.learners import learner
from oddsmith.learners.base import Lesson, Rows, Stages, Watch
from oddsmith.recipes.schema import Member
from oddsmith.training.fold_features import FoldFeatures
from oddsmith.training.sample import Sample


@dataclass(frozen=True)
class Outcome:
    """`losses` has the validation loss of each round that was trained."""

    features: list[Feature]
    stages: Stages
    offset: float
    losses: list[float]
    cut_short: bool
    seconds: float


@dataclass(frozen=True)
class Attempt:
    """With `judged`, the watch is told each round's validation loss."""

    member: Member
    number: int
    sample: Sample
    data: FoldFeatures
    watch: Watch
    judged: bool
    seed: int

    def __call__(self) -> Outcome:
        started = time.monotonic()
        library, features = learner(self.member.learner), self.data.having(self.member.inputs)

        def rows(places: Array) -> Rows:
            weights = self.sample.weights[places].astype(np.float32)
            return Rows(self.data.matrix(features, places), self.sample.labels[places], weights)

        fold = self.data.fold
        lesson = Lesson(features, rows(fold.train), rows(fold.valid) if self.judged else None, self.seed)
        stages = library.fit(lesson, {**library.defaults, **self.member.settings}, self.watch)
        offset = float(np.log(self.sample.kept[0] / self.sample.kept[1]))
        watch = self.watch
        return Outcome(
            features, stages, offset, watch.losses, watch.cut_short, time.monotonic() - started
        )


def best_rounds(curves: list[list[float]]) -> int:
    """Where the mean loss is least. A curve that ended early counts as level from there on."""
    length = max(map(len, curves))
    mean = np.mean([np.pad(curve, (0, length - len(curve)), "edge") for curve in curves], axis=0)
    return length if np.isnan(mean).all() else int(np.nanargmin(mean)) + 1


def rounds_to_keep(curves: list[list[float]], folds: list[Array], rows: int) -> list[int]:
    """For each fold, the best number of rounds by the *other* folds.

    Stopping on the fold that is then scored would flatter it, and one fold is a noisy judge.
    A lone holdout is large enough to judge itself.
    """
    chosen = []
    for curve, valid in zip(curves, folds, strict=True):
        inside = np.zeros(rows, bool)
        inside[valid] = True
        # Folds of other repeats share rows with this one, so they cannot judge it.
        judges = [c for c, other in zip(curves, folds, strict=True) if not inside[other].any()]
        chosen.append(min(best_rounds(judges or [curve]), len(curve)))
    return chosen
