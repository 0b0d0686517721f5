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

_JUDGES = 50_000  # Rows of a class that are enough to follow the validation loss.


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
        started, rng = time.monotonic(), np.random.default_rng(self.seed)
        sample, fold, watch = self.sample, self.data.fold, self.watch
        library, features = learner(self.member.learner), self.data.having(self.member.inputs)
        counts = np.bincount(sample.labels[fold.train], minlength=2)
        shares = np.minimum(1, _most_of_a_class(self.member, counts) / counts)

        def rows(places: Array, fewest: int) -> Rows:
            """Each class thinned to its share, or weighted down to it below `fewest` rows."""
            drawn, scale = [], np.ones(2)
            for label, share in enumerate(shares):
                own = places[sample.labels[places] == label]
                size = min(len(own), max(fewest, round(share * len(own))))
                drawn.append(own if size == len(own) else rng.choice(own, size, replace=False))
                scale[label] = share * len(own) / max(size, 1)
            places = np.sort(np.concatenate(drawn))
            labels = sample.labels[places]
            weights = (sample.weights[places] * scale[labels]).astype(np.float32)
            return Rows(self.data.matrix(features, places), labels, weights)

        train = rows(fold.train, 1)
        lesson = Lesson(
            features, train, rows(fold.valid, _JUDGES) if self.judged else None, self.seed
        )
        stages = library.fit(lesson, {**library.defaults, **self.member.settings}, watch)
        negatives, positives = sample.kept * shares
        offset, seconds = float(np.log(negatives / positives)), time.monotonic() - started
        return Outcome(features, stages, offset, watch.losses, watch.cut_short, seconds)


def _most_of_a_class(member: Member, counts: Array) -> float:
    return (member.majority_ratio or np.inf) * counts.min()


def training_rows(member: Member, labels: Array) -> int:
    """How many of these rows the member trains on."""
    counts = np.bincount(labels, minlength=2)
    return int(np.minimum(counts, _most_of_a_class(member, counts)).sum())


def best_rounds(curves: list[list[float]]) -> int:
    """Where the mean loss is least. A curve that ended early counts as level from there on."""
    length = max(map(len, curves))
    mean = np.mean([np.pad(curve, (0, length - len(curve)), "edge") for curve in curves], axis=0)
    return length if np.isnan(mean).all() else int(np.nanargmin(mean)) + 1
