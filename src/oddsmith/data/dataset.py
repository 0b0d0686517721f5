"""The rows that the engine learns from, as arrays."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.table import Feature, Table
from oddsmith.data.timeline import Timeline


@dataclass(frozen=True)
class Dataset:
    """`rows` are places in the input. `kept` is the share drawn of negatives and of positives.

    `weights` are the user's, with a mean of 1. `groups` numbers the rows that must stay on
    one side of every split. Features that are `left_out` are not learnt from.
    """

    rows: Array
    table: Table
    labels: Array
    weights: Array
    kept: Array
    groups: Array | None
    timeline: Timeline | None = None
    left_out: frozenset[Feature] = frozenset()

    def columns(self) -> dict[Feature, Array]:
        """The table's columns that may be learnt from. Raw time does not extrapolate."""
        pairs = zip(self.table.features, self.table.values.T, strict=True)
        constrained = self.table.constrained
        return {
            feature: values
            for feature, values in (*pairs, *self.table.blocks.items())
            if feature not in self.left_out
            and not (self.timeline and feature.nature == "date")
            and (feature.trend or constrained.isdisjoint(feature.sources))
        }

    def part(self, rows: Array) -> "Dataset":
        groups = None if self.groups is None else self.groups[rows]
        timeline = self.timeline and self.timeline.part(rows)
        given = self.labels[rows], self.weights[rows], self.kept, groups, timeline
        return Dataset(self.rows[rows], self.table.part(rows), *given, self.left_out)

    def of_each_class(self, most: int, rng: np.random.Generator) -> list[Array]:
        """Up to `most` rows of the negatives, and of the positives, in random order."""
        return [rng.permutation(np.flatnonzero(self.labels == label))[:most] for label in (0, 1)]

    @property
    def population_weights(self) -> Array:
        """Weights under which the sample stands for all the rows."""
        return self.weights / self.kept[self.labels]
