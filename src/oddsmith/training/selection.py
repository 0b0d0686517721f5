"""Keeping the features that explain what a quick model leaves unexplained.

Each candidate is tried as a step function added to the log odds so far. One that repeats what is
already known gains nothing, and one that merely marks the date loses.
"""

from collections import Counter
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from oddsmith.arrays import Array, logit, sigmoid
from oddsmith.binning import bins_of, quantile_edges
from oddsmith.data.dataset import Dataset, draw
from oddsmith.data.table import Feature, Table
from oddsmith.execution import Deadline, each
from oddsmith.features.formulas import NONE, Formula, longer, pairs, strengths
from oddsmith.learners.base import Examples, TrainingSet
from oddsmith.learners.registry import learner
from oddsmith.methods.ranked_selection import f_scores
from oddsmith.recipes.schema import Ranking
from oddsmith.training.cross_validation import fit_fold
from oddsmith.training.folds import Fold

Candidate = TypeVar("Candidate")

_BASELINE = {"learning_rate": 0.15, "num_leaves": 20, "lambda_l2": 10.0, "categorical": True}
_QUICK = {"learning_rate": 0.15, "num_leaves": 8, "lambda_l2": 10.0, "max_bin": 63}
_SEARCHED_ROWS, _SEARCHED_CELLS = 6000, 6e7
_FEWEST_VALUES, _WAITING, _LENGTHENED = 8, 150, 15
_STRONG, _FOR_A_THIRD = 10, 3  # Chi-squared: the least, and what a third column must add.
BINS = 12
_SHARES = sigmoid(np.linspace(-4, 4, BINS - 1))
_MOST_CELLS = 20_000_000
_PASSES = 10
_RIDGE = 20
_FALSE_SHARE = 0.5
_FEWEST, _RARE_ROWS_FOR_A_COLUMN = 10, 20


def helpful(
    sample: Dataset,
    fold: Fold,
    candidates: dict[Candidate, tuple[Array, float]],
    rounds: int,
    ridge: float,
    seed: int,
    deadline: Deadline,
) -> Iterator[Candidate]:
    """Those that add to a booster of that many `rounds`, the best first.

    Each has a bin for every row, and the z by which the validation rows must bear it out.
    """
    log_odds = _baseline(sample, fold, rounds, seed, deadline)
    learn, judge = (Residuals(rows, sample, log_odds[rows]) for rows in (fold.train, fold.valid))
    waiting = {
        c: (bins[fold.train], bins[fold.valid], int(bins.max()) + 1, z)
        for c, (bins, z) in candidates.items()
    }
    while waiting:
        steps = {c: learn.step(bins, size, ridge) for c, (bins, _, size, _) in waiting.items()}
        gains = {c: judge.gain(bins, steps[c], z) for c, (_, bins, _, z) in waiting.items()}
        best = max(gains, key=gains.__getitem__)
        if gains[best] <= 0:
            return
        for side, bins in zip((learn, judge), waiting.pop(best)[:2], strict=True):
            side.add(steps[best][bins])
        yield best


def _baseline(sample: Dataset, fold: Fold, rounds: int, seed: int, deadline: Deadline) -> Array:
    columns = {f: v for f, v in sample.columns().items() if f.role in ("number", "level")}
    if not columns:
        return np.full(len(sample.labels), logit(sample.labels[fold.train].mean()))
    matrix = np.column_stack(list(columns.values())).astype(np.float32)
    train, valid = (
        Examples(matrix[rows], sample.labels[rows], sample.weights[rows].astype(np.float32))
        for rows in (fold.train, fold.valid)
    )
    rows, settings = TrainingSet(list(columns), train, valid, seed), _BASELINE | {"rounds": rounds}
    fitted = fit_fold(learner("lightgbm"), settings, rows, deadline.within(deadline.left / 2), 10)
    return fitted.log_odds(matrix)[0]


def binned(values: Array, rows: Array | slice) -> Array:
    """Bins by the quantiles of `rows`, finer at the ends. Missing values have the last."""
    return np.where(np.isnan(values), BINS, bins_of(values, quantile_edges(values[rows], _SHARES)))


class Residuals:
    """The slope and curvature of the log loss at some rows' current log odds."""

    def __init__(self, rows: Array, sample: Dataset, log_odds: Array) -> None:
        self.labels, self.weights, self.log_odds = (
            sample.labels[rows],
            sample.weights[rows],
            log_odds,
        )
        self.add(0.0)

    def add(self, change: Array | float) -> None:
        self.log_odds = self.log_odds + change
        fitted = sigmoid(self.log_odds)
        self.curvature = self.weights * fitted * (1 - fitted) + 1e-12
        errors = self.weights * (self.labels - fitted)
        # A shift of the base rate is no feature's doing.
        self.errors = errors - self.curvature * errors.sum() / self.curvature.sum()

    def step(self, bins: Array, size: int, ridge: float) -> Array:
        return np.bincount(bins, self.errors, size) / (
            np.bincount(bins, self.curvature, size) + ridge
        )

    def gain(self, bins: Array, step: Array, z: float) -> float:
        """The fall in loss, or 0 unless these rows agree with the step by `z` deviations."""
        errors, curvature = (np.bincount(bins, v, len(step)) for v in (self.errors, self.curvature))
        step = step - step @ curvature / curvature.sum()
        agreement, size = step @ errors, step**2 @ curvature
        return float(agreement - size / 2) if agreement > z * np.sqrt(size) + 1e-9 else 0.0


@dataclass(frozen=True)
class Unexplained:
    """What a quick booster has `left` of some `rows`, which are in random order.

    `ranked` has the places of the columns that it read, the most useful first.
    """

    table: Table
    rows: Array
    left: Residuals
    ranked: list[int]

    @classmethod
    def of(cls, sample: Dataset, rows: Array, rng: np.random.Generator) -> Self | None:
        """The rows count alike, whatever their weights: this only finds what to try."""
        rows = rng.permutation(rows[draw(sample.labels[rows], _SEARCHED_ROWS, rng)])
        table, usable = sample.table, {f for f in sample.columns() if f.role in ("number", "level")}
        if not (places := [n for n, feature in enumerate(table.features) if feature in usable]):
            return None
        matrix = table.values[rows[:, None], places].astype(np.float32)
        train = Examples(matrix, sample.labels[rows], np.ones(len(rows), np.float32))
        given = TrainingSet([table.features[n] for n in places], train, None, 0)
        rounds = int(np.clip(np.sqrt(np.bincount(train.labels).min()), 10, 40))
        fitted = fit_fold(learner("lightgbm"), _QUICK | {"rounds": rounds}, given, Deadline())
        order = np.argsort(-fitted.gains(), kind="stable")
        left = Residuals(rows, Dataset.of(sample.labels), fitted.log_odds(matrix)[0])
        return cls(table, rows, left, [places[n] for n in order])

    def formulas(self, most: int) -> list[Formula]:
        """Each is judged on what the earlier ones left, or all would be spellings of the first."""
        numbers = [
            place
            for place in self.ranked
            if self.table.features[place].is_plain_number
            and len(np.unique(self.table.values[self.rows[:500], place])) >= _FEWEST_VALUES
        ]
        numbers = sorted(numbers[: int(np.sqrt(_SEARCHED_CELLS / 2 / len(self.rows)))])
        if len(numbers) < 2 or not most:
            return []
        columns = np.ascontiguousarray(self.table.values[self.rows[:, None], numbers].T, np.float32)
        left, every, chosen = copy(self.left), range(len(numbers)), list[Formula]()

        def judged(tried: list[Formula]) -> tuple[Array, Array]:
            # With rare positives, the curvature alone would let one surprise look significant.
            found, bins = strengths(
                columns, tried, left.errors, (left.curvature + left.errors**2) / 2
            )
            return found - _FOR_A_THIRD * np.array([one[3] != NONE for one in tried]), bins

        def best(tried: list[Formula]) -> list[Formula]:
            return [tried[n] for n in np.argsort(-judged(tried)[0], kind="stable")[:_WAITING]]

        waiting = best(pairs(every))
        waiting += best([one for pair in waiting[:_LENGTHENED] for one in longer(pair, every)])
        while waiting and len(chosen) < most and (found := judged(waiting)[0]).max() >= _STRONG:
            chosen.append(waiting.pop(found.argmax()))
            bins = judged(chosen[-1:])[1]
            left.add(0.5 * left.step(bins, int(bins.max()) + 1, 5)[bins])
        return [(numbers[a], sign, numbers[b], then, numbers[c]) for a, sign, b, then, c in chosen]


class Shortlist:
    """Every column in bins, which all folds share. A column with a trend is always kept."""

    def __init__(self, sample: Dataset, most: int, rng: np.random.Generator) -> None:
        table, self._sample, self._most = sample.table, sample, most
        places = [
            place
            for place, feature in enumerate(table.features)
            if feature.role in ("number", "level", "arithmetic") and not feature.trend
        ]
        self._features = [table.features[place] for place in places]
        size = max(1000, _MOST_CELLS // (2 * len(places) + 1))
        self._rows = draw(sample.labels, size, rng)
        self._sizes = np.array([(f.levels or BINS) + 2 for f in self._features], int)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._bins = np.empty((len(places), len(self._rows)), np.int32)
        for bins, place, feature in zip(self._bins, places, self._features, strict=True):
            values = table.values[self._rows, place]
            if feature.levels:
                bins[:] = np.fmax(values, -1) + 1
            else:  # The least value has its own bin, or a flag that is seldom 0 would have one bin.
                bins[:] = binned(values, slice(None)) + (values != np.fmin.reduce(values))

    def surplus(self, rows: Array) -> frozenset[Feature]:
        """All but the most telling columns, judged on `rows` alone.

        Each pass takes those that stand out from chance in what the earlier ones left
        unexplained, so copies of one column cannot fill the list. The best of the rest follow,
        while they are likelier than not to be real or there are labels enough to see through them.
        """
        inside = np.isin(self._rows, rows)
        rare = np.bincount(self._sample.labels[rows], minlength=2).min()
        harmless = min(self._most, max(_FEWEST, rare // _RARE_ROWS_FOR_A_COLUMN))
        if len(self._features) <= harmless or not inside.any():
            return frozenset(self._features[self._most :])
        rows, bins = self._rows[inside], self._bins[:, inside]
        slots = (bins.T + self._starts.astype(np.int32)).ravel()
        one_hot = np.ones(len(slots), np.float32), slots, np.arange(len(rows) + 1) * len(bins)
        members = csr_array(one_hot, (len(rows), self._sizes.sum())).T
        prior = logit(self._sample.labels[rows].mean(), 1e-3)
        left = Residuals(rows, self._sample, np.full(len(rows), prior))
        chance, chosen = np.sqrt(2 * np.log(len(bins))), list[int]()
        z = alone = self._evidence(members, left)
        for _ in range(_PASSES):
            best = np.argsort(-z, kind="stable")[: 1 + self._most // (2 * _PASSES)]
            if not len(best := best[z[best] > chance]):
                break
            for column in best:
                left.add(left.step(bins[column], self._sizes[column], _RIDGE)[bins[column]])
            chosen += best.tolist()
            z = self._evidence(members, left)
            z[chosen] = -np.inf
        ranked = np.argsort(-alone, kind="stable")
        # Benjamini and Hochberg's rule. A z has three chances: the bins, and a slope either way.
        real = 3 * ndtr(-alone[ranked]) <= _FALSE_SHARE * np.arange(1, len(z) + 1) / len(z)
        count = max(harmless, len(chosen) + np.flatnonzero(real).max(initial=-1) + 1)
        order = list(dict.fromkeys([*chosen, *ranked.tolist()]))
        return frozenset(self._features[column] for column in order[min(count, self._most) :])

    def _evidence(self, members: csr_array, left: Residuals) -> Array:
        """Each column's z: for any difference among its bins or, if more, a slope across them."""

        def summed(values: Array) -> Array:
            return np.add.reduceat(values, self._starts)

        errors, curvature = (members @ v.astype(np.float32) for v in (left.errors, left.curvature))
        freedom = np.maximum(summed(curvature / (curvature + 1)) - 1, 1)
        # Wilson and Hilferty's cube root makes a chi-squared nearly normal.
        root, variance = np.cbrt(summed(errors**2 / (curvature + 1)) / freedom), 2 / (9 * freedom)
        place = np.arange(len(errors)) - np.repeat(self._starts, self._sizes)
        place = place - np.repeat(summed(place * curvature) / summed(curvature), self._sizes)
        slope = np.abs(summed(place * errors)) / np.sqrt(summed(place**2 * curvature) + 1)
        return np.maximum((root - 1 + variance) / np.sqrt(variance), slope)


def ranked(
    ranking: Ranking, folds: list[TrainingSet], deadline: Deadline, threads: int
) -> list[str]:
    """Feature names by their mean share of importance over two of the folds."""
    folds, shares = (
        [replace(fold, valid=None, prepared={}) for fold in folds[:2]],
        Counter[str](),
    )
    found = each(lambda fold: _importances(ranking, fold, deadline), folds, threads)
    for fold, values in zip(folds, found, strict=True):
        names = (feature.name for feature in fold.features)
        shares.update(dict(zip(names, values / (values.sum() or 1), strict=True)))
    return [name for name, _ in shares.most_common()]


def _importances(ranking: Ranking, fold: TrainingSet, deadline: Deadline) -> Array:
    """ANOVA's F, or the gain in a booster with its library's defaults."""
    if ranking == "f-score":
        return f_scores(fold.train.inputs, fold.train.labels)
    settings = {"learning_rate": {"xgboost": 0.3, "lightgbm": 0.1}[ranking], "rounds": 100}
    return fit_fold(learner(ranking), settings, fold, deadline).gains()
