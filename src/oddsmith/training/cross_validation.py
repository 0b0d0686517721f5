"""Fitting a learner on folds, and its out-of-fold scores."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.dataset import Dataset, balanced, draw
from oddsmith.data.table import Feature
from oddsmith.execution import Deadline, each, spans
from oddsmith.learners.base import EarlyStopping, Examples, Learner, Settings, Stages, TrainingSet
from oddsmith.learners.registry import learner
from oddsmith.model.member import SavedPredictor
from oddsmith.recipes.schema import Member
from oddsmith.training.folds import FoldFeatures

_JUDGES = 50_000  # Rows of a class that are enough to follow the validation loss.
_LEAST_OF_A_REFIT = 0.7
Fitting = tuple[list[Feature], SavedPredictor, float]
"""A predictor, with its inputs and the offset that undoes its sampling."""


@dataclass(frozen=True)
class FoldFit:
    """`losses` has the validation loss of each round that was trained, or NaN."""

    stages: Stages
    losses: list[float]
    cut_short: bool

    def gains(self) -> Array:
        """Each input's importance, for LightGBM and XGBoost."""
        return self.stages.gains()  # type: ignore[attr-defined]

    def log_odds(self, inputs: Array, rounds: Sequence[int] = ()) -> list[Array]:
        """After each of those rising numbers of rounds; by default, after the best."""
        wanted = rounds or [best_rounds([self.losses])]
        return self.stages.log_odds(inputs, [min(count, len(self.losses)) for count in wanted])


def fit_fold(
    library: Learner, settings: Settings, fold: TrainingSet, deadline: Deadline, patience: int = 0
) -> FoldFit:
    """`rounds` among the settings is the most that are trained.

    With `patience`, or with no `rounds`, the fold's validation rows may end training sooner.
    """
    settings = {**library.defaults, **settings}
    rounds = settings.pop("rounds", None)
    fold = replace(fold, valid=None) if rounds and not patience else fold
    patience = patience or library.patience // 2 + 1
    stopping = EarlyStopping(rounds or library.rounds, patience, deadline)
    return FoldFit(library.fit(fold, settings, stopping), stopping.losses, stopping.cut_short)


def cross_validate(
    library: Learner,
    settings: Settings,
    folds: Sequence[TrainingSet],
    deadline: Deadline,
    threads: int,
) -> list[tuple[FoldFit, Array]]:
    """Each fold's fit, and its log odds on the fold's validation rows."""

    def validated(fold: TrainingSet) -> tuple[FoldFit, Array]:
        assert fold.valid
        fitted = fit_fold(library, settings, fold, deadline)
        return fitted, fitted.log_odds(fold.valid.inputs)[0]

    return each(validated, folds, threads)


@dataclass(frozen=True)
class FoldResult:
    features: list[Feature]
    fit: FoldFit
    offset: float
    seconds: float


@dataclass(frozen=True)
class FoldTask:
    """One member on one fold: a thread's unit of work. With no `patience`, rounds are fixed."""

    member: Member
    number: int
    sample: Dataset
    data: FoldFeatures
    rounds: int
    patience: int
    deadline: Deadline
    seed: int

    def __call__(self) -> FoldResult:
        started, member, fold = time.monotonic(), self.member, self.number // self.member.bags
        features = self.data.read_by(member)
        if member.fitted_inputs:
            features = [f for f in features if f.name in member.fitted_inputs[fold]] or features
        tuned = member.fitted_settings[fold] if member.fitted_settings else {}
        settings: Settings = {**member.settings, **tuned, "rounds": self.rounds}
        judged = bool(self.patience)
        rows, offset = training_set(member, self.sample, self.data, features, judged, self.seed)
        fitted = fit_fold(learner(member.learner), settings, rows, self.deadline, self.patience)
        offset -= float(np.log(settings.get("scale_pos_weight", 1)))
        return FoldResult(features, fitted, offset, time.monotonic() - started)


def training_set(
    member: Member,
    sample: Dataset,
    data: FoldFeatures,
    features: list[Feature],
    judged: bool,
    seed: int,
) -> tuple[TrainingSet, float]:
    """The member's draw of the fold, and the log odds that undo all the sampling."""
    rng = np.random.default_rng(seed)
    shares = _shares(
        member, np.bincount(sample.labels[data.fold.train], minlength=2), data.width(features)
    )

    def rows(places: Array, fewest: int) -> Examples:
        """Each class thinned to its share, or weighted down to it below `fewest` rows."""
        counts = np.bincount(sample.labels[places], minlength=2)
        sizes = np.minimum(counts, np.maximum(fewest, (shares * counts).round()))
        places = places[draw(sample.labels[places], sizes, rng)]
        scale = shares * counts / np.maximum(sizes, 1)
        labels = sample.labels[places]
        weights = (sample.weights[places] * scale[labels]).astype(np.float32)
        return Examples(data.matrix(features, places), labels, weights)

    train = rows(data.fold.train, 1)
    training = TrainingSet(
        features, train, rows(data.fold.valid, _JUDGES) if judged else None, seed
    )
    negatives, positives = sample.kept * shares
    return training, float(np.log(negatives / positives))


def _shares(member: Member, counts: Array, width: int) -> Array:
    """How much of each class the member trains on: by its ratio, and by its learner's memory."""
    most = max(learner(member.learner).most_cells / max(width, 1), 1000)
    drawn = np.minimum(counts, (member.majority_ratio or np.inf) * counts.min())
    return balanced(drawn, most) / counts


def training_cells(member: Member, labels: Array, width: int) -> int:
    counts = np.bincount(labels, minlength=2)
    return int(counts @ _shares(member, counts, width)) * width


def best_rounds(curves: list[list[float]]) -> int:
    """Where the mean loss is least. A curve that ended early counts as level from there on."""
    length = max(map(len, curves))
    mean = np.mean([np.pad(curve, (0, length - len(curve)), "edge") for curve in curves], axis=0)
    return length if np.isnan(mean).all() else int(np.nanargmin(mean)) + 1


@dataclass(frozen=True)
class TrainedMember:
    """`member` is as it really ran. `log_odds` are out of fold, and NaN where never validated.

    `fits` has one for each fold and bag, and the model keeps those at the places `kept`.
    """

    member: Member
    fits: list[Fitting]
    kept: list[int]
    log_odds: Array
    seconds: float

    @property
    def parts(self) -> list[Fitting]:
        return [self.fits[place] for place in self.kept]

    def of_fold(self, number: int) -> list[Fitting]:
        return self.fits[number * self.member.bags : (number + 1) * self.member.bags]


def rounds_to_keep(curves: list[list[float]], folds: list[Array], rows: int) -> list[int]:
    """For each fold, the best number of rounds by the *other* folds.

    Stopping on the fold that is then scored would flatter it, and one fold is a noisy judge.
    A lone holdout has to judge itself, and a refit keeps every round.
    """
    validated = [(curve, valid) for curve, valid in zip(curves, folds, strict=True) if len(valid)]
    chosen = []
    for curve, valid in zip(curves, folds, strict=True):
        inside = np.zeros(rows, bool)
        inside[valid] = True
        # Folds of other repeats share rows with this one, so they cannot judge it.
        judges = [other for other, places in validated if not inside[places].any()]
        best = best_rounds(judges or [other for other, _ in validated])
        chosen.append(
            min(best, len(curve)) if len(valid) and not np.isnan(curve).all() else len(curve)
        )
    return chosen


def out_of_fold(
    member: Member, outcomes: list[FoldResult], slots: list[FoldFeatures], rows: int
) -> TrainedMember | None:
    """None if the scores are not finite."""
    valid = [data.fold.valid for data in slots]
    rounds = member.fitted_rounds or rounds_to_keep([o.fit.losses for o in outcomes], valid, rows)
    fits, total, times = [], np.zeros(rows), np.zeros(rows)
    for outcome, data, places, kept in zip(outcomes, slots, valid, rounds, strict=True):
        predictor = outcome.fit.stages.after(kept)
        for span in spans(len(places), 2**15):
            matrix = data.matrix(outcome.features, places[span])
            total[places[span]] += predictor.predict(matrix) + outcome.offset
        times[places] += 1
        fits.append((outcome.features, predictor, outcome.offset))
    if not np.isfinite(total).all():
        return None
    return TrainedMember(
        member.model_copy(update={"fitted_rounds": rounds}),
        fits,
        _kept(rounds, member.bags) if not len(valid[-1]) else list(range(len(fits))),
        total / np.where(times > 0, times, np.nan),
        sum(outcome.seconds for outcome in outcomes),
    )


def _kept(rounds: list[int], bags: int) -> list[int]:
    """The refits; or the latest fold, if they were stopped far short of what was validated."""
    stunted = sum(rounds[-bags:]) < _LEAST_OF_A_REFIT * min(
        sum(rounds[start : start + bags]) for start in range(0, len(rounds) - bags, bags)
    )
    return list(range(bags) if stunted else range(len(rounds) - bags, len(rounds)))
