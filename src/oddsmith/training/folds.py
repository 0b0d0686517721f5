"""Which rows train and which validate."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from oddsmith.arrays import Array
from oddsmith.binning import quantile_edges
from oddsmith.data.dataset import Dataset
from oddsmith.data.table import Feature, side_by_side
from oddsmith.data.timeline import Timeline
from oddsmith.data.times import NEVER
from oddsmith.decisions.stratified import stratified_folds
from oddsmith.errors import DataError
from oddsmith.features.formulas import Formula
from oddsmith.features.keys import Key
from oddsmith.methods.significance import Level
from oddsmith.recipes.durations import seconds
from oddsmith.recipes.schema import Forward, Member, Recipe

_INNER_FOLDS = 5
_FEWEST_IN_LAST = 30
_FORWARD_BLOCKS = 12


@dataclass(frozen=True)
class Fold:
    """A forward fold validates from the tick `start` to `end`. A refit validates nothing."""

    train: Array
    valid: Array
    start: int | None = None
    end: int = NEVER


@dataclass(frozen=True)
class FoldFeatures:
    """A column for each feature, over all the sample's rows. Folds share what they can.

    Only `wide` members read those that the shortlist `left_out`.
    """

    fold: Fold
    columns: dict[Feature, Array]
    keys: list[Key]
    marked: list[Level]
    formulas: list[Formula]
    left_out: frozenset[Feature]

    def read_by(self, member: Member) -> list[Feature]:
        offered = (f for f in self.columns if member.wide or f not in self.left_out)
        return [feature for feature in offered if feature.role in member.inputs]

    def width(self, features: list[Feature]) -> int:
        """Values in a typical row."""
        columns = (self.columns[feature] for feature in features)
        return sum(1 if c.ndim == 1 else 1 + c.size // c.shape[0] for c in columns)

    def matrix(self, features: list[Feature], rows: Array) -> Array:
        if self.columns[features[0]].ndim > 1:
            return side_by_side([self.columns[feature][rows] for feature in features])
        matrix = np.empty((len(rows), len(features)), np.float32)
        for start in range(0, len(rows), 2**14):  # Pieces that are transposed in cache.
            piece = rows[start : start + 2**14]
            matrix[start : start + 2**14] = np.array([self.columns[f][piece] for f in features]).T
        return matrix


def complements(parts: Array) -> list[Fold]:
    return [
        Fold(np.flatnonzero(parts != part), np.flatnonzero(parts == part))
        for part in range(parts.max() + 1)
    ]


def make_folds(sample: Dataset, recipe: Recipe, rng: np.random.Generator) -> tuple[list[Fold], str]:
    """The folds, and the method in words."""
    if sample.timeline:
        return _forward_folds(sample, sample.timeline, recipe.forward)
    validation = recipe.validation
    if validation.holdout:
        parts = stratified_folds(sample.labels, sample.groups, 100, rng)
        held = rng.permutation(parts.max() + 1)[parts] < validation.holdout * parts.max()
        fold = Fold(np.flatnonzero(~held), np.flatnonzero(held))
        return [fold], f"a holdout of {len(fold.valid):,} rows"
    folds = [
        fold
        for _ in range(validation.repeats)
        for fold in complements(
            stratified_folds(sample.labels, sample.groups, validation.folds, rng)
        )
    ]
    repeated = f", repeated {validation.repeats} times" if validation.repeats > 1 else ""
    return folds, f"{len(folds) // validation.repeats}-fold cross-validation{repeated}"


def forward_fold(sample: Dataset, start: int, end: int = NEVER) -> Fold | None:
    """Trains on the labels known at `start`; None if there are too few of either class."""
    assert sample.timeline
    return _fold_from(sample, sample.timeline.known_before(start), start, end)


def trial_fold(sample: Dataset, start: int, end: int = NEVER) -> Fold | None:
    """For choosing among features or settings, inside rows whose labels are all known.

    Its scores are never reported, so waiting for labels may cost it a quarter of its rows at most.
    """
    assert sample.timeline
    ticks, known = sample.timeline.ticks, sample.timeline.known_before(start)
    if (ticks < start).any():
        known |= ticks < np.quantile(ticks[ticks < start], 0.75, method="lower")
    return _fold_from(sample, known, start, end)


def _fold_from(sample: Dataset, known: Array, start: int, end: int) -> Fold | None:
    assert sample.timeline
    ticks, train = sample.timeline.ticks, np.flatnonzero(known)
    later = (ticks >= start) & (ticks < end)
    if sample.groups is not None:
        later &= ~np.isin(sample.groups, sample.groups[train])
    if np.bincount(sample.labels[train], minlength=2).min() < 2 or not later.any():
        return None
    return Fold(train, np.flatnonzero(later), start, end)


def _forward_folds(
    sample: Dataset, timeline: Timeline, settings: Forward
) -> tuple[list[Fold], str]:
    """The latest fold first, since the refit learns most from it; then the refit on all rows."""
    clock, ticks = timeline.clock, timeline.ticks
    shares = np.linspace(1 - settings.share, 1, settings.folds + 1)[:-1]
    # Rows within one delay of the first had no label to learn from, so shares are of the others.
    possible = ticks >= min(ticks.min() + timeline.delay, ticks.max())
    starts = quantile_edges(timeline.ticks, shares, possible / sample.kept[sample.labels])
    if settings.last:
        # The end is rounded up to the hour, so that the last day of a whole number is a whole day.
        hour, length = clock.span(3600), clock.span(seconds(settings.last))
        unit = hour if length % hour == 0 else 1
        by_length = (ticks.max() // unit + 1) * unit - length * np.arange(settings.folds, 0, -1)
        later = ticks >= by_length[0]
        enough = np.bincount(sample.labels[later], minlength=2).min() >= _FEWEST_IN_LAST
        starts = by_length if enough and later.mean() < 0.75 else starts
    folds = [forward_fold(sample, *map(int, span)) for span in pairwise([*starts, NEVER])]
    kept = [fold for fold in reversed(folds) if fold]
    if settings.hours is not None:
        scored = in_hours(timeline, settings.hours)
        kept = [replace(f, valid=f.valid[scored[f.valid]]) for f in kept if scored[f.valid].any()]
    validated = np.concatenate([np.zeros(0, int), *(fold.valid for fold in kept)])
    if np.bincount(sample.labels[validated], minlength=2).min() < 2:
        raise DataError(
            f"forward validation from {clock.written(starts[0])} needs both classes among the "
            "labels known before then, and among the later rows (of new groups, with --group). "
            "Give a longer period: it should span more than twice the --label-delay."
        )
    count = f"{len(kept)} forward folds" if len(kept) > 1 else "forward validation"
    refit = Fold(np.arange(len(ticks)), np.zeros(0, int))
    return [*kept, refit], f"{count} from {clock.written(kept[-1].start or 0)}"


def in_hours(timeline: Timeline, hours: list[int]) -> Array:
    return np.isin(timeline.ticks // timeline.clock.span(3600) % 24, hours)


def encoding_splits(
    sample: Dataset, fold: Fold, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Pairs of (rows whose labels may be read, rows that may be told), covering the fold."""
    if sample.timeline:
        timeline = sample.timeline.part(fold.train)
        starts = quantile_edges(timeline.ticks, np.linspace(0, 1, _FORWARD_BLOCKS + 1)[1:-1] ** 1.5)
        block = np.searchsorted(starts, timeline.ticks, "right")
        earlier = [
            (fold.train[timeline.known_before(start)], fold.train[block == number])
            for number, start in enumerate(starts, 1)
        ]
        known = (
            fold.train[timeline.known_before(fold.start)] if fold.start is not None else fold.train
        )
        return [*earlier, (known, fold.valid)]
    inner = _stratified(sample, fold.train, _INNER_FOLDS, rng)
    return [*((one.train, one.valid) for one in inner), (fold.train, fold.valid)]


def _stratified(sample: Dataset, rows: Array, count: int, rng: np.random.Generator) -> list[Fold]:
    groups = None if sample.groups is None else sample.groups[rows]
    parts = stratified_folds(sample.labels[rows], groups, count, rng)
    return [Fold(rows[fold.train], rows[fold.valid]) for fold in complements(parts)]


def inner_folds(sample: Dataset, rows: Array, count: int, rng: np.random.Generator) -> list[Fold]:
    """Folds within `rows`, for making a choice. Each has both classes on both sides."""
    if sample.timeline is None:
        folds = _stratified(sample, rows, count, rng)
    else:
        part = sample.take(rows)
        starts = quantile_edges(sample.timeline.ticks[rows], np.linspace(0.55, 1, count + 1)[:-1])
        within = (trial_fold(part, *map(int, span)) for span in pairwise([*starts, NEVER]))
        folds = [Fold(rows[f.train], rows[f.valid], f.start) for f in within if f][::-1]
    return [f for f in folds if all(len(set(sample.labels[r])) == 2 for r in (f.train, f.valid))]
