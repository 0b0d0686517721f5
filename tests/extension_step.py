"""A whole pipeline step in one file: how far north a `bearing` points. See `conftest.py`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddsmith.data.steps import Derivation
from oddsmith.data.table import Feature


@dataclass(frozen=True)
class Northing(Derivation):
    columns: list[int]
    features: list[Feature]
    kind: Literal["northing"] = "northing"

    @classmethod
    def fit(cls, table, recipe, forward):
        columns = [place for place, f in enumerate(table.features) if f.name == "bearing"]
        return cls(columns, [Feature("north(bearing)", "number", ("bearing",)) for _ in columns])

    def transform(self, table):
        return np.cos(np.radians(table.values[:, self.columns]))
