"""Labelled rows, with all that must stay beside each of them."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.labels import UNLABELLED
from oddsmith.data.table import Feature, Table
from oddsmith.data.timeline import Timeline

FEWEST_OF_A_CLASS = 3


@dataclass(frozen=True)
class Dataset:
    """`weights` are the user's, and `kept` is the share drawn of negatives and of positives.

    `groups` numbers the rows that must stay on one side of every split. `places` says where the
    rows are in the input, unless they are all of it. Features `left_out` are not learnt from.
    """

    table: Table
    labels: Array
    weights: Array
    kept: Array = field(default_factory=lambda: np.ones(2))
    groups: Array | None = None
    timeline: Timeline | None = None
    places: Array | None = None
    left_out: frozenset[Feature] = frozenset()

    @classmethod
    def of(cls, labels: Array, weights: Array | None = None, groups: Array | None = None) -> Self:
        """With no feature yet."""
        weights = np.broadcast_to(1.0, len(labels)) if weights is None else weights
        return cls(Table([], np.empty((len(labels), 0))), labels, weights, groups=groups)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def rows(self) -> Array:
        return np.arange(len(self)) if self.places is None else self.places

    @property
    def counts(self) -> Array:
        """Of negatives and of positives."""
        return np.array([np.count_nonzero(self.labels == label) for label in (0, 1)])

    @property
    def population_weights(self) -> Array:
        """Weights under which these rows stand for all that they were drawn from."""
        return self.weights / self.kept[self.labels]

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

    def labelled_only(self, wanted: Array) -> Self:
        """The other rows lose their labels. It is cheaper than `take`, and no row moves."""
        return replace(self, labels=np.where(wanted, self.labels, np.int8(UNLABELLED)))

    def take(self, rows: Array) -> Self:
        return replace(
            self,
            table=self.table.part(rows),
            labels=self.labels[rows],
            weights=self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            timeline=self.timeline and self.timeline.part(rows),
            places=rows if self.places is None else self.places[rows],
        )

    def sample(self, most: Any, rng: np.random.Generator) -> Self:
        """Up to `most` negatives and positives, which stand for all of them."""
        drawn = self.take(draw(self.labels, most, rng))
        return replace(drawn, kept=self.kept * drawn.counts / self.counts)


def draw(labels: Array, most: Any, rng: np.random.Generator) -> Array:
    """The places, in order, of up to `most` rows of each class: one number, or one for each."""
    drawn = []
    for label, size in enumerate(most if np.ndim(most) else (most, most)):
        rows = np.flatnonzero(labels == label)
        drawn.append(
            rows if size >= len(rows) else rng.choice(rows, int(size), False, shuffle=False)
        )
    return np.sort(np.concatenate(drawn))


def balanced(counts: Array, total: float) -> Array:
    """How many of each class make up the total, as evenly as their counts allow."""
    sizes = np.zeros(len(counts))
    for done, label in enumerate(np.argsort(counts)):
        sizes[label] = min(counts[label], (total - sizes.sum()) / (len(counts) - done))
    return sizes
