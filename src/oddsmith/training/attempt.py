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
        started, member, watch = time.monotonic(), self.member, self.watch
        library, fold = learner(member.learner), self.number // member.bags
        features = self.data.having(member.inputs)
        if member.fitted_inputs:
            features = [f for f in features if f.name in member.fitted_inputs[fold]] or features
        tuned = member.fitted_settings[fold] if member.fitted_settings else {}
        settings = {**library.defaults, **member.settings, **tuned}
        settings.pop("rounds", None)
        lesson, offset = lesson_for(
            member, self.sample, self.data, features, self.judged, self.seed
        )
        stages = library.fit(lesson, settings, watch)
        offset -= float(np.log(settings.get("scale_pos_weight", 1)))
        seconds = time.monotonic() - started
        return Outcome(features, stages, offset, watch.losses, watch.cut_short, seconds)


def lesson_for(
    member: Member,
    sample: Sample,
    data: FoldFeatures,
    features: list[Feature],
    judged: bool,
    seed: int,
) -> tuple[Lesson, float]:
    """The member's draw of the fold, and the log odds that undo all the sampling."""
    rng = np.random.default_rng(seed)
    shares = _shares(
        member, np.bincount(sample.labels[data.fold.train], minlength=2), data.width(features)
    )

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
        return Rows(data.matrix(features, places), labels, weights)

    train = rows(data.fold.train, 1)
    lesson = Lesson(features, train, rows(data.fold.valid, _JUDGES) if judged else None, seed)
    negatives, positives = sample.kept * shares
    return lesson, float(np.log(negatives / positives))


def _shares(member: Member, counts: Array, width: int) -> Array:
    """How much of each class the member trains on: by its ratio, and by its learner's memory."""
    most = max(learner(member.learner).most_cells / max(width, 1), 1000)
    drawn = np.minimum(counts, (member.majority_ratio or np.inf) * counts.min())
    if drawn.sum() > most:
        drawn = np.minimum(drawn, max(most / 2, most - drawn.min()))
    return drawn / counts


def training_cells(member: Member, labels: Array, width: int) -> int:
    counts = np.bincount(labels, minlength=2)
    return int(counts @ _shares(member, counts, width)) * width


def best_rounds(curves: list[list[float]]) -> int:
    """Where the mean loss is least. A curve that ended early counts as level from there on."""
    length = max(map(len, curves))
    mean = np.mean([np.pad(curve, (0, length - len(curve)), "edge") for curve in curves], axis=0)
    return length if np.isnan(mean).all() else int(np.nanargmin(mean)) + 1
