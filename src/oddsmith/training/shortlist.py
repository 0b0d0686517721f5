"""Narrowing a wide table to the columns that tell something, and that there is time for."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from oddsmith.arrays import Array, logit
from oddsmith.data.table import Feature
from oddsmith.training.sample import Sample
from oddsmith.training.selection import BINS, Residuals, binned

_MOST_CELLS = 20_000_000
_PASSES = 10
_RIDGE = 20
_FALSE_SHARE = 0.5
_FEWEST, _RARE_ROWS_FOR_A_COLUMN = 10, 20


class Shortlist:
    """Every column in bins, which all folds share. A column with a trend is always kept."""

    def __init__(self, sample: Sample, most: int, rng: np.random.Generator) -> None:
        table, self._sample, self._most = sample.table, sample, most
        places = [
            place
            for place, feature in enumerate(table.features)
            if feature.role in ("number", "level", "arithmetic") and not feature.trend
        ]
        self._features = [table.features[place] for place in places]
        size = max(1000, _MOST_CELLS // (2 * len(places) + 1))
        self._rows = np.sort(np.concatenate(sample.of_each_class(size, rng)))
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
