"""Rows as one matrix of numbers: what feature builders read."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddsmith.arrays import Array
from oddsmith.recipes.schema import Role

Kind = Literal["number", "level", "date", "text", "id", "ignored"]


@dataclass(frozen=True)
class Feature:
    """One column of numbers, and the user's columns that it comes from.

    `levels` is above 0 for a category, whose values are then codes from the most frequent level
    to the rarest, `levels` itself for an unseen one, or NaN. `nature` is for the few steps that
    treat some numbers apart.
    """

    name: str
    role: Role
    sources: tuple[str, ...]
    levels: int = 0
    nature: Literal["plain", "date", "history", "gap"] = "plain"


@dataclass(frozen=True)
class Table:
    """`values` has a column for each feature. Dates are days since 1970; missing is NaN."""

    features: list[Feature]
    values: Array

    def __len__(self) -> int:
        return len(self.values)

    def part(self, rows: slice | Array) -> "Table":
        return Table(self.features, self.values[rows])

    def widened(self, features: list[Feature], values: Array) -> "Table":
        if not features:
            return self
        width = len(self.features)
        joined = np.empty((len(self), width + len(features)), self.values.dtype, order="F")
        joined[:, :width], joined[:, width:] = self.values, values
        return Table(self.features + features, joined)
