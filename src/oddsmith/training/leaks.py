"""Stopping when one column alone all but gives the label away."""

import shlex

import numpy as np

from oddsmith.arrays import Array
from oddsmith.errors import DataError, listed
from oddsmith.training.sample import Sample

_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 301, 15  # Toy data is often separable on purpose.
_EXPLAINED = 0.8
_MOST_CELLS = 3_000_000
_EDGES = np.linspace(0, 1, 17)


def require_no_leak(sample: Sample, trusted: list[str], seed: int) -> None:
    counts = np.bincount(sample.labels, minlength=2)
    if counts.sum() < _FEWEST_ROWS or counts.min() < _FEWEST_OF_A_CLASS:
        return
    rng, most = (
        np.random.default_rng([seed, 8]),
        np.clip(_MOST_CELLS // len(sample.table.features), 1000, 20_000),
    )
    drawn = sample.of_each_class(most // 2, rng)
    rows = np.concatenate(drawn)
    labels = sample.labels[rows]
    weights = (counts / sample.kept / list(map(len, drawn)))[labels]
    halves = (
        np.arange(len(rows)) % 2
        if sample.companions is None
        else rng.integers(2, size=sample.companions.max() + 1)[sample.companions[rows]]
    )
    found = {}
    for feature, values in zip(sample.table.features, sample.table.values.T, strict=True):
        if feature.name not in trusted:
            values = values[rows]
            absent = np.isnan(values).astype(int)
            if absent.any() and explained_share(absent, labels, weights, halves) >= _EXPLAINED:
                found[feature.name] = f"whether {feature.name!r} is empty"
            elif feature.nature != "text":
                bins = (
                    np.unique(values, return_inverse=True)[1]
                    if feature.levels
                    else _bins(values, labels)
                )
                if explained_share(bins, labels, weights, halves) >= _EXPLAINED:
                    found[feature.name] = repr(feature.name)
    if found:
        names = shlex.quote(",".join(found))
        raise DataError(
            f"the label is all but given away by {' and by '.join(found.values())}. What is "
            f"recorded after the outcome will not be there when you score. Leave "
            f"out {listed(found)} with --ignore {names} or, if known in time, keep with "
            f"--trust {names} (in Python, ignore= and trust=)."
        )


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
