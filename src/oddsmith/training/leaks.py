"""Stopping when one column alone all but gives the label away."""

import shlex
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.table import Feature
from oddsmith.decisions.curve import curve
from oddsmith.decisions.dealing import deal
from oddsmith.errors import LeakError, listed
from oddsmith.training.sample import Sample

# Shares of the log loss. What is recorded after the outcome mostly has one value, or none, for a
# whole class. A measurement that is honest and strong has no such value, and must explain more.
_BY_A_VALUE, _BY_A_MEASUREMENT = 0.8, 0.92
_BY_LUCK = 1e-3  # For the whole table.
_SURELY_NO_MEASUREMENT = 55  # Log loss removed. On fewer rows, an AUC of 0.98 can look perfect.
_WORTH_A_LOOK = 0.3
_FEW_VALUES = 32
_MOST_CELLS = 3_000_000
_EDGES = np.linspace(0, 1, 17)


def require_no_leak(sample: Sample, trusted: list[str], seed: int) -> None:
    features, rng = sample.table.features, np.random.default_rng([seed, 8])
    drawn = sample.of_each_class(np.clip(_MOST_CELLS // len(features), 1000, 20_000) // 2, rng)
    rows, counts = np.concatenate(drawn), np.bincount(sample.labels)
    labels = sample.labels[rows]
    judge = _Judge(
        labels,
        (counts / sample.kept / list(map(len, drawn)))[labels],
        deal(labels, None if sample.companions is None else sample.companions[rows], 2, rng),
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
    known = [np.sort(values[(labels == label) & ~np.isnan(values)]) for label in (0, 1)]
    edges = np.unique([side[(_EDGES * (len(side) - 1)).astype(int)] for side in known if len(side)])
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    return np.where(np.isnan(values), 2 * len(edges) + 1, bins)


def explained_share(bins: Array, labels: Array, weights: Array, halves: Array) -> float:
    """The share of the log loss that the bins' rates remove, each half judged by the other."""
    size, step = int(bins.max()) + 1, 0.5 * weights.min()
    cells = np.bincount(2 * (bins + size * halves) + labels, weights, 4 * size).reshape(2, size, 2)
    prior = cells.sum(axis=(0, 1)) / cells.sum()
    rates = (cells[::-1] + step * prior) / (cells[::-1].sum(axis=2, keepdims=True) + step)
    return float(1 - (cells * np.log(rates)).sum() / (cells * np.log(prior)).sum())
