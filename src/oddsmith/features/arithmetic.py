"""Differences and ratios of numbers that move together. A tree can only approximate those."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.steps import Derivation
from oddsmith.data.table import Feature, Table
from oddsmith.recipes.schema import Recipe

_ROWS = 3000
_MOST_COLUMNS = 300
_FEWEST_VALUES = 10
_ALIKE = 4  # Numbers whose spreads differ by more than this are not in one unit.


@dataclass(frozen=True)
class Arithmetic(Derivation):
    """Each row of `differences`, and then of `ratios`, has the positions of two columns."""

    differences: Array
    ratios: Array
    features: list[Feature]
    kind: Literal["arithmetic"] = "arithmetic"

    @classmethod
    def fit(cls, table: Table, recipe: Recipe, forward: bool) -> Self:
        """From the pairs whose ranks agree best, though not too many of any one column.

        No label is read.
        """
        most = recipe.arithmetic
        values = table.values[:: 1 + len(table) // _ROWS].astype(float)
        places = [
            place
            for place, feature in enumerate(table.features[: _MOST_COLUMNS if most else 0])
            if feature.is_plain_number and len(np.unique(values[:, place])) >= _FEWEST_VALUES
        ]
        differences, ratios = list[tuple[int, int]](), list[tuple[int, int]]()
        uses, spreads = dict.fromkeys(places, 0), {n: np.nanstd(values[:, n]) for n in places}
        for a, b in _pairs_by_agreement(values, places):
            if len(differences) + len(ratios) >= most:
                break
            if max(uses[a], uses[b]) <= 1.5 * most / len(places):
                uses[a], uses[b] = uses[a] + 1, uses[b] + 1
                ratio = np.mean(values[:, [a, b]] < 0) < 0.05
                ratios += [(a, b)] * bool(ratio)
                alike = spreads[b] / _ALIKE < spreads[a] < spreads[b] * _ALIKE
                differences += [(a, b)] * bool(alike)
        features = [
            Feature(f"{a.name} {sign} {b.name}", "arithmetic", a.sources + b.sources)
            for sign, pairs in (("-", differences), ("/", ratios))
            for a, b in ([table.features[place] for place in pair] for pair in pairs)
        ]
        first, second = (np.array(pairs, int).reshape(-1, 2) for pairs in (differences, ratios))
        return cls(first, second, features)

    @property
    def ratio_features(self) -> list[Feature]:
        return self.features[len(self.differences) :]

    def transform(self, table: Table) -> Array:
        """A ratio is kept as a / (|a| + |b|), which has its order and is finite where b is 0."""
        left, right = (table.values[:, side].astype(float) for side in self.differences.T)
        top, bottom = (table.values[:, side].astype(float) for side in self.ratios.T)
        shares = top / (np.abs(top) + np.abs(bottom) + 1e-300)
        return np.concatenate([left - right, shares], axis=1, dtype=np.float32)


def _pairs_by_agreement(values: Array, places: list[int]) -> list[tuple[int, int]]:
    ranks = np.zeros((len(places), len(values)))
    for own, column in zip(ranks, values.T[places], strict=True):
        known = ~np.isnan(column)
        own[known] = np.searchsorted(np.sort(column[known]), column[known])
        own[known] = (own[known] - own[known].mean()) / own[known].std()
    first, second = np.triu_indices(len(places), 1)
    order = np.argsort(-(ranks @ ranks.T)[first, second], kind="stable")
    return [(places[first[pair]], places[second[pair]]) for pair in order]
