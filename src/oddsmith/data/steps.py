"""What each fitted step of a pipeline is: a frozen dataclass of plain data, with a `kind`.

Its `features` name its outputs, and the user's columns that they come from.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from oddsmith.arrays import Array
from oddsmith.data.rows import Rows
from oddsmith.data.table import Feature, Table
from oddsmith.recipes.schema import Recipe


class RowStep(ABC):
    """A step that reads the rows themselves, such as their text or their past."""

    @property
    @abstractmethod
    def features(self) -> list[Feature]: ...

    @abstractmethod
    def widened(self, table: Table, rows: Rows, threads: int | None) -> Table: ...


class TableStep(ABC):
    """A step that reads earlier features alone. No step reads one that was `learnt_from_labels`."""

    features: list[Feature]
    learnt_from_labels: ClassVar[bool] = False

    @abstractmethod
    def transform(self, table: Table) -> Array:
        """A column for each of `features`."""

    def widened(self, table: Table) -> Table:
        return table.widened(self.features, self.transform(table))


class Derivation(TableStep):
    """A step that every fit offers the typed columns to. It reads no label."""

    @classmethod
    @abstractmethod
    def fit(cls, table: Table, recipe: Recipe, forward: bool) -> Self:
        """With no features, if the table or the recipe has no use for it."""
