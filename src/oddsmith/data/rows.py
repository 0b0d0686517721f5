"""Rows that are ready to score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.records import as_frame_of, as_table
from oddsmith.data.schema import Schema
from oddsmith.data.spelling import Spelling
from oddsmith.data.table import Table


@dataclass(frozen=True)
class Rows:
    """A typed frame, or records from `read_record`; and a column for each event feature.

    They become a table a piece at a time, to spare memory.
    """

    schema: Schema
    values: pl.DataFrame | Sequence[Mapping[str, Any]]
    history: Sequence[Array] | Array = ()
    spelling: Spelling = field(default_factory=Spelling)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def typed(self) -> pl.DataFrame:
        values = self.values
        return values if isinstance(values, pl.DataFrame) else as_frame_of(self.schema, values)

    def part(self, rows: slice | Array) -> "Rows":
        return replace(self, values=self.typed[rows], history=[c[rows] for c in self.history])

    def parsed(self, threads: int | None) -> Table:
        """The first step of every pipeline. A record skips the cost of building a frame."""
        if isinstance(self.values, pl.DataFrame):
            return self.schema.encode(self.values, threads=threads)
        return as_table(self.schema, self.values)
