"""What would flatter validation: a column that gives the label away, copies, and drift."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.binning import bins_of, evenly, quantile_edges
from oddsmith.data.dataset import FEWEST_OF_A_CLASS, Dataset, draw
from oddsmith.data.infer import dates_in
from oddsmith.data.table import Feature, Kind
from oddsmith.decisions.curve import curve
from oddsmith.decisions.shares import Confusion
from oddsmith.decisions.stratified import stratified_folds
from oddsmith.errors import LeakError, listed
from oddsmith.features.keys import Groups, scrambled
from oddsmith.model.provenance import row_hashes

# Shares of the log loss. What is recorded after the outcome mostly has one value, or none, for a
# whole class. A measurement that is honest and strong has no such value, and must explain more.
_BY_A_VALUE, _BY_A_MEASUREMENT = 0.8, 0.92
_BY_LUCK = 1e-3  # For the whole table.
_SURELY_NO_MEASUREMENT = 55  # Log loss removed. On fewer rows, an AUC of 0.98 can look perfect.
_WORTH_A_LOOK = 0.3
_FEW_VALUES = 32
_MOST_CELLS = 3_000_000
_EDGES = np.linspace(0, 1, 17)
_BY_CHANCE = 0.01
_MANY = 20
_NOTICEABLE = 1.25
_PERIODS = 4
_MOST_ROWS = 200_000
_MOST_COLUMNS = 20


def require_no_leak(sample: Dataset, trusted: Sequence[str], seed: int) -> None:
    features, rng = sample.table.features, np.random.default_rng([seed, 8])
    rows = draw(sample.labels, np.clip(_MOST_CELLS // len(features), 1000, 20_000) // 2, rng)
    labels, counts = sample.labels[rows], sample.counts
    judge = _Judge(
        labels,
        (counts / sample.kept / np.bincount(labels))[labels],
        stratified_folds(labels, None if sample.groups is None else sample.groups[rows], 2, rng),
        float(counts @ np.log(counts.sum() / counts)),
        float(np.log(len(features) / _BY_LUCK)),
    )
    found = {
        feature.name: cause
        for feature, values in zip(features, sample.table.values.T, strict=True)
        if feature.name not in trusted and (cause := judge.cause(feature, values[rows]))
    }
    if found:
        names = shlex.quote(",".join(found))
        raise LeakError(
            f"the label is all but given away by {' and by '.join(found.values())}. What is "
            f"recorded after the outcome will not be there when you score. Leave "
            f"out {listed(found)} with --ignore {names} or, if known in time, keep with "
            f"--trust {names} (in Python, ignore= and trust=).",
            list(found),
        )


@dataclass(frozen=True)
class _Judge:
    """`loss` is the summed log loss of knowing nothing. Chance alone may remove `luck` of it."""

    labels: Array
    weights: Array
    halves: Array
    loss: float
    luck: float

    def _explains(self, bins: Array, share: float, gain: float = 0.0) -> bool:
        explained = explained_share(bins, self.labels, self.weights, self.halves)
        return explained >= share and explained * self.loss >= max(gain, self.luck)

    def cause(self, feature: Feature, values: Array) -> str | None:
        absent = np.isnan(values)
        if absent.any() and self._explains(absent * 1, _BY_A_VALUE):
            return f"whether {feature.name!r} is empty"
        if feature.nature == "text" or absent.all():
            return None
        is_measured = not feature.levels
        if is_measured and not self._worth_a_look(quantiles := _bins(values, self.labels)):
            return None
        distinct, codes = np.unique(values, return_inverse=True)
        commonest = (np.bincount(codes[self.labels == label]).argmax() for label in (0, 1))
        by_value = [(codes == code) + 2 * absent for code in commonest]
        # On few rows, an honest count such as months in arrears can look all but perfect.
        is_count = is_measured and len(distinct) > 2 and (values[~absent] % 1 == 0).all()
        is_count = is_count and np.ptp(values[~absent]) <= _FEW_VALUES
        leaks = any(self._explains(bins, _BY_A_MEASUREMENT) for bins in by_value)
        if not is_measured or len(distinct) <= min(_FEW_VALUES, len(values) / 20):
            by_value.append(codes)
        gain = _SURELY_NO_MEASUREMENT if is_count else 0
        leaks = leaks or any(self._explains(bins, _BY_A_VALUE, gain) for bins in by_value)
        if is_measured and not leaks:
            leaks = any(
                self._explains(bins, _BY_A_MEASUREMENT, _SURELY_NO_MEASUREMENT)
                for bins in (quantiles, self._sides(values, absent))
            )
        return repr(feature.name) if leaks else None

    def _worth_a_look(self, bins: Array) -> bool:
        """Judged on the rows that it is learnt from, which can only flatter it."""
        twice = np.tile(bins, 2), np.tile(self.labels, 2), np.tile(self.weights, 2)
        return explained_share(*twice, np.arange(2).repeat(len(bins))) >= _WORTH_A_LOOK

    def _sides(self, values: Array, absent: Array) -> Array:
        """Each value's side of the threshold that best parts the classes."""
        ranked = curve(values[~absent], self.labels[~absent], self.weights[~absent])
        above = np.array([ranked.true_positives, ranked.false_positives])
        cells = np.maximum([above, above[:, -1:] - above], 1e-12)
        fit = (cells * np.log(cells / cells.sum(axis=1, keepdims=True))).sum(axis=(0, 1))
        return (values >= ranked.scores[fit.argmax()]) + 2 * absent


def _bins(values: Array, labels: Array) -> Array:
    """By the quantiles of each class, so that a rare one gets bins of its own. An edge is a bin."""
    edges = np.union1d(*(quantile_edges(values[labels == label], _EDGES) for label in (0, 1)))
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    return np.where(np.isnan(values), 2 * len(edges) + 1, bins)


def explained_share(bins: Array, labels: Array, weights: Array, halves: Array) -> float:
    """The share of the log loss that the bins' rates remove, each half judged by the other."""
    size, step = int(bins.max()) + 1, 0.5 * weights.min()
    cells = np.bincount(2 * (bins + size * halves) + labels, weights, 4 * size).reshape(2, size, 2)
    prior = cells.sum(axis=(0, 1)) / cells.sum()
    rates = (cells[::-1] + step * prior) / (cells[::-1].sum(axis=2, keepdims=True) + step)
    return float(1 - (cells * np.log(rates)).sum() / (cells * np.log(prior)).sum())


def repeated_rows(sample: Dataset) -> Array | None:
    """Numbers that copies of a row share. A pattern that is simply common is left free.

    That is one which the columns' own frequencies explain. Columns that move together make more
    copies than that, so a large pattern is also common if its labels differ, or if it alone stands
    out and its values are everywhere. It will recur in new data, and a model should learn it.
    """
    from scipy.special import gammainc

    table, labels, hashed = sample.table, sample.labels, row_hashes(sample.table)
    if sample.timeline:  # A copy has the same time too, also where the time is not modelled.
        hashed += scrambled(sample.timeline.ticks.astype(float))
    patterns = Groups.of(hashed).of_row
    copies, positives = np.bincount(patterns), np.bincount(patterns, labels)
    repeated = np.flatnonzero(copies > 1)
    if not len(repeated):
        return None
    example = np.empty(len(copies), np.intp)
    example[patterns] = np.arange(len(patterns))
    count, expected = copies[repeated], np.full(len(repeated), float(len(patterns)))
    rarest = np.full(len(repeated), len(patterns))
    for column in table.values.T:
        values = scrambled(column)
        wanted, ordered = values[example[repeated]], np.sort(values)
        sharing = ordered.searchsorted(wanted, "right") - ordered.searchsorted(wanted, "left")
        expected, rarest = expected * sharing / len(patterns), np.minimum(rarest, sharing)
    is_positive = positives > 0
    usual = np.array([np.median(np.append(copies[is_positive == side], 1)) for side in (0, 1)])
    mixed = is_positive[repeated] & (positives[repeated] < count)
    stands_out = (count > 10 * usual[is_positive[repeated] * 1]) & (rarest > 1.1 * count)
    common = (gammainc(count - 1, expected) > _BY_CHANCE) | ((count > _MANY) & (mixed | stands_out))
    tied = np.isin(patterns, repeated[~common])
    numbers = np.where(tied, patterns, len(patterns) + np.arange(len(patterns)))
    fewest = min(len(np.unique(numbers[labels == label])) for label in (0, 1))
    return numbers if tied.any() and fewest >= FEWEST_OF_A_CLASS else None


def oversampling(numbers: Array, labels: Array) -> float | None:
    """How many times the copies multiply the odds of a positive, if they move them noticeably."""
    negatives, positives = (
        len(own) / len(np.unique(own)) for own in (numbers[labels == label] for label in (0, 1))
    )
    factor = positives / negatives
    return factor if max(factor, 1 / factor) > _NOTICEABLE else None


def drift_notes(typed: pl.DataFrame, kinds: Mapping[str, Kind], sample: Dataset) -> list[str]:
    """For the date along which the rate moves most surely. An ignored column counts too."""
    names = [name for name, kind in kinds.items() if kind == "date"]
    names += [name for name, kind in kinds.items() if kind == "ignored"]
    step, found = 1 + len(sample.rows) // _MOST_ROWS, []
    for name in names[:_MOST_COLUMNS] if sample.timeline is None else []:
        dates = dates_in(typed.get_column(name).gather(sample.rows[::step]))
        if dates is None:
            continue
        rows = step * dates.is_not_null().arg_true().to_numpy().astype(int)
        labels, weights = sample.labels[rows], sample.population_weights[rows]
        ticks = dates.drop_nulls().cast(pl.Int64).to_numpy()
        edges = quantile_edges(ticks, evenly(_PERIODS))
        periods = np.unique(bins_of(ticks, edges), return_inverse=True)[1]
        rates = np.bincount(periods, labels * weights) / np.bincount(periods, weights)
        groups = None if sample.groups is None else sample.groups[rows]
        confusion = Confusion(labels, weights, np.zeros(len(rows), bool), groups)
        odds = rates / np.maximum(1 - rates, 1e-9)
        if odds.max() > _NOTICEABLE * odds.min():
            found.append((confusion.agreement("positive_rate", periods), name, rates.tolist()))
    if not found or min(found)[0] > _BY_LUCK:
        return []
    _, name, shares = min(found)
    return [
        f"The positive rate drifts with {name!r}: from the earliest rows to the latest it is "
        f"{', '.join(f'{share:.2%}' for share in shares)}. These figures mix the periods, so they "
        f"are optimistic for later rows. If that is when rows happened, add --time "
        f"{shlex.quote(name)} (in Python, time=)."
    ]
