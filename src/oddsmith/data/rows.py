"""Rows that are ready to score."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.schema import Schema
from oddsmith.data.spelling import Spelling
from oddsmith.data.table import Feature, Table


@dataclass(frozen=True)
class Rows:
    """Typed columns and event features. They become a table a piece at a time, to spare memory."""

    schema: Schema
    typed: pl.DataFrame
    history_features: list[Feature] = field(default_factory=list)
    history_values: list[Array] = field(default_factory=list)
    spelling: Spelling = field(default_factory=Spelling)

    def __len__(self) -> int:
        return self.typed.height

    def part(self, rows: slice | Array) -> "Rows":
        history = [values[rows] for values in self.history_values]
        return replace(self, typed=self.typed[rows], history_values=history)

    def table(self, threads: int | None = 1) -> Table:
        table = self.schema.encode(self.typed, threads=threads)
        return table.widened(self.history_features, np.array(self.history_values).T)
