"""The rows that the engine learns from, as arrays."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.table import Feature, Table
from oddsmith.data.timeline import Timeline
from oddsmith.recipes.schema import Sampling
from oddsmith.training.preparation import FEWEST_OF_A_CLASS, Prepared


@dataclass(frozen=True)
class Sample:
    """`rows` are places in the input. `kept` is the share drawn of negatives and of positives.

    `weights` are the user's, with a mean of 1. `companions` numbers the rows that must stay on
    one side of every split. Features that are `left_out` are not learnt from.
    """

    rows: Array
    table: Table
    labels: Array
    weights: Array
    kept: Array
    companions: Array | None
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

    def part(self, rows: Array) -> "Sample":
        companions = None if self.companions is None else self.companions[rows]
        timeline = self.timeline and self.timeline.part(rows)
        given = self.labels[rows], self.weights[rows], self.kept, companions, timeline
        return Sample(self.rows[rows], self.table.part(rows), *given, self.left_out)

    def of_each_class(self, most: int, rng: np.random.Generator) -> list[Array]:
        """Up to `most` rows of the negatives, and of the positives, in random order."""
        return [rng.permutation(np.flatnonzero(self.labels == label))[:most] for label in (0, 1)]

    @property
    def population_weights(self) -> Array:
        """Weights under which the sample stands for all the rows."""
        return self.weights / self.kept[self.labels]


def class_counts(prepared: Prepared) -> Array:
    return np.array([np.count_nonzero(prepared.usable & (prepared.labels == c)) for c in (0, 1)])


def draw(prepared: Prepared, sampling: Sampling, rng: np.random.Generator) -> tuple[Array, Array]:
    """The drawn rows, and the share drawn of each class."""
    counts = class_counts(prepared)
    shares = [sampling.majority, sampling.minority][:: 1 if counts[0] >= counts[1] else -1]
    drawn = []
    for label, count, share in zip((0, 1), counts, shares, strict=True):
        rows = np.flatnonzero(prepared.usable & (prepared.labels == label))
        size = max(round(count * share), FEWEST_OF_A_CLASS)
        drawn.append(
            rows if size >= count else rng.choice(rows, size, replace=False, shuffle=False)
        )
    return np.sort(np.concatenate(drawn)), np.array(list(map(len, drawn))) / counts
