"""The one way from rows to the matrix that predictors read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self, TypeVar

import numpy as np

from oddsmith.arrays import Array, one_of
from oddsmith.data.rows import Rows
from oddsmith.data.schema import Schema
from oddsmith.data.steps import RowStep, TableStep
from oddsmith.data.table import Feature, Table
from oddsmith.events.history import History
from oddsmith.execution import spans
from oddsmith.features.arithmetic import Arithmetic
from oddsmith.features.encodings import Encoded
from oddsmith.features.formulas import Formulas
from oddsmith.features.registry import DERIVATIONS
from oddsmith.methods.embeddings import LevelVectors
from oddsmith.methods.significance import Indicators
from oddsmith.text.features import TextFeatures

Step = Annotated[
    RowStep | TableStep,
    one_of(
        lambda: [History, TextFeatures, *DERIVATIONS, LevelVectors, Encoded, Indicators, Formulas]
    ),
]
Wanted = TypeVar("Wanted")

_CELLS_IN_A_TABLE, _CELLS_IN_A_WIDE_TABLE = 2**22, 2**24
_FEWEST_ROWS = 2**13  # Each column of each table has a fixed cost.
_TEXTS_IN_A_TABLE = 2**13


@dataclass(frozen=True)
class Pipeline:
    """The `schema` parses the columns. Each of the `steps` then adds its features, in order.

    Those that read the rows come first, and those that were learnt from labels last.
    """

    schema: Schema
    steps: list[Step]

    def then(self, *steps: RowStep | TableStep) -> Self:
        return replace(self, steps=[*self.steps, *steps])

    def step(self, kind: type[Wanted]) -> Wanted | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    @cached_property
    def features(self) -> list[Feature]:
        """The columns of the matrix."""
        return self.schema.features + [f for step in self.steps for f in step.features]

    @cached_property
    def blocks(self) -> list[Feature]:
        return text.blocks if (text := self.step(TextFeatures)) else []

    @cached_property
    def ratios(self) -> set[Feature]:
        """Features that hold a / b as a / (|a| + |b|)."""
        return set(step.ratio_features if (step := self.step(Arithmetic)) else ())

    @cached_property
    def _stages(self) -> tuple[list[RowStep], list[TableStep], list[TableStep]]:
        later = [step for step in self.steps if isinstance(step, TableStep)]
        return (
            [step for step in self.steps if isinstance(step, RowStep)],
            [step for step in later if not step.learnt_from_labels],
            [step for step in later if step.learnt_from_labels],
        )

    def pieces(self, rows: Rows) -> list[Rows]:
        """Few enough rows in each to become a table."""
        width = len(self.features)
        size = max(_CELLS_IN_A_TABLE // width, min(_FEWEST_ROWS, _CELLS_IN_A_WIDE_TABLE // width))
        size = _TEXTS_IN_A_TABLE if self.step(TextFeatures) else size
        return [rows] if 0 < len(rows) <= size else [rows.part(s) for s in spans(len(rows), size)]

    def table(self, rows: Rows, threads: int | None, parsed: Table | None = None) -> Table:
        """After the steps that read the rows. A caller that has `parsed` them may pass that."""
        table = rows.parsed(threads) if parsed is None else parsed
        for step in self._stages[0]:
            table = step.widened(table, rows, threads)
        return table

    def derived(self, table: Table) -> Table:
        """After the further steps that know no label."""
        for step in self._stages[1]:
            table = step.widened(table)
        return table

    def inputs(self, table: Table) -> Table:
        """From `table`'s result to every feature, as float32."""
        table = self.derived(table)
        parts = [table.values, *(step.transform(table) for step in self._stages[2])]
        matrix = np.ascontiguousarray(np.concatenate(parts, axis=1, dtype=np.float32))
        return Table(self.features, matrix, table.blocks)

    def before_derivations(self, fitted: Table, rows: Array) -> Table:
        """Rows of the table that was fitted on, as `table` would give them."""
        width = len(self.schema.features) + sum(len(step.features) for step in self._stages[0])
        blocks = {feature: fitted.blocks[feature][rows] for feature in self.blocks}
        return Table(fitted.features[:width], fitted.values[rows, :width], blocks)
