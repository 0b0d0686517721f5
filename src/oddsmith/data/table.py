"""Rows as one matrix of numbers: what feature builders read."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from oddsmith.arrays import Array
from oddsmith.recipes.schema import Role

Kind = Literal["number", "level", "date", "text", "entity", "id", "ignored"]
UNMODELLED = ("entity", "id", "ignored")
"""An `entity` could identify a person, so only history features read it."""


@dataclass(frozen=True)
class Feature:
    """One column of numbers, and the user's columns that it comes from.

    `levels` is above 0 for a category, whose values are then codes from the most frequent level
    to the rarest, `levels` itself for an unseen one, or NaN. `nature` is for the few steps that
    treat some numbers apart. The probability may only rise with a feature whose `trend` is 1, and
    only fall with one whose `trend` is -1.
    """

    name: str
    role: Role
    sources: tuple[str, ...]
    levels: int = 0
    nature: Literal["plain", "date", "history", "gap", "text"] = "plain"
    trend: int = 0

    @property
    def is_plain_number(self) -> bool:
        """Whether it may take part in arithmetic."""
        return (self.role, self.nature, self.trend) == ("number", "plain", 0)


@dataclass(frozen=True)
class Table:
    """`values` has a column for each feature. Dates are days since 1970; missing is NaN.

    `blocks` holds the features that are many columns wide, such as a text's words, as sparse rows.
    """

    features: list[Feature]
    values: Array
    blocks: dict[Feature, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def constrained(self) -> set[str]:
        """Columns with a trend. A feature made from one could break it, so none is used."""
        return {feature.name for feature in self.features if feature.trend}

    def part(self, rows: slice | Array) -> "Table":
        blocks = {feature: block[rows] for feature, block in self.blocks.items()}
        return Table(self.features, self.values[rows], blocks)

    def widened(self, features: list[Feature], values: Array) -> "Table":
        if not features:
            return self
        width = len(self.features)
        joined = np.empty((len(self), width + len(features)), self.values.dtype, order="F")
        joined[:, :width], joined[:, width:] = self.values, values
        return replace(self, features=self.features + features, values=joined)


def side_by_side(blocks: list[Any]) -> Any:
    from scipy.sparse import hstack

    return blocks[0] if len(blocks) == 1 else hstack(blocks, format="csr")
