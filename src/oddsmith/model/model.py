"""A fitted model: plain data, and the one path from rows to probabilities."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field

from oddsmith.arrays import Array, sigmoid
from oddsmith.data.frames import require_column
from oddsmith.data.labels import Classes
from oddsmith.data.schema import Schema
from oddsmith.data.spelling import Spelling
from oddsmith.data.table import Table
from oddsmith.decisions.cuts import Cut, choose_cut
from oddsmith.execution import each, spans
from oddsmith.features.calendar import Calendar
from oddsmith.features.encodings import Encoded
from oddsmith.learners.forest import Forest
from oddsmith.learners.linear import Additive
from oddsmith.learners.network import Network
from oddsmith.model.record import Evidence, Origin
from oddsmith.recipes.schema import Recipe

Predictor = Annotated[Forest | Additive | Network, Field(discriminator="kind")]
Derivation = Calendar
Encoding = Encoded

_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Part:
    """One fold's or bag's predictor. `offset` undoes the sampling that it was trained under."""

    columns: Array
    predictor: Predictor
    offset: float

    def log_odds(self, matrix: Array) -> Array:
        return self.predictor.predict(matrix.take(self.columns, axis=1)) + self.offset


@dataclass(frozen=True)
class Member:
    """The mean log odds of its parts. A member with no weight keeps only its figures."""

    name: str
    weight: float
    auc: float
    log_loss: float
    seconds: float
    parts: list[Part]

    def log_odds(self, matrix: Array) -> Array:
        return np.mean([part.log_odds(matrix) for part in self.parts], axis=0)


@dataclass(frozen=True)
class Model:
    """`derivations` widen the table without labels; `encodings` were learnt from labels."""

    target: str
    classes: Classes
    weight: str | None
    group: str | None
    schema: Schema
    derivations: list[Derivation]
    encodings: list[Encoding]
    members: list[Member]
    intercept: float
    cut: Cut
    validation: Evidence
    plan: Recipe
    origin: Origin
    notes: list[str]

    def table(self, frame: pl.DataFrame, spelling: Spelling | None = None) -> Table:
        return self.schema.encode(self.schema.conform(frame, spelling))

    def matrix(self, table: Table) -> Array:
        """Every feature that any member reads, as float32."""
        for derivation in self.derivations:
            table = table.widened(derivation.features, derivation.transform(table))
        blocks = [table.values, *(encoding.transform(table) for encoding in self.encodings)]
        return np.ascontiguousarray(np.concatenate(blocks, axis=1, dtype=np.float32))

    def log_odds(self, matrix: Array) -> Array:
        total = np.full(len(matrix), self.intercept)
        for member in self.members:
            if member.weight:
                total += member.weight * member.log_odds(matrix)
        return total

    def probabilities(self, table: Table, threads: int | None = None) -> Array:
        def score(rows: slice) -> Array:
            return sigmoid(self.log_odds(self.matrix(table.part(rows))))

        return np.concatenate([np.empty(0), *each(score, spans(len(table), _ROWS_AT_ONCE), threads)])

    def scores(self, frame: pl.DataFrame, probabilities: Array, keep: list[str]) -> pl.DataFrame:
        """The kept columns, `probability` and `decision`. A NaN probability leaves both empty."""
        kept = [require_column(frame, name, "--keep") for name in dict.fromkeys(keep)]
        probability = pl.Series("probability", probabilities, nan_to_null=True)
        decision = self.classes.decode(self.cut.flags(probabilities))
        made = [probability, decision.scatter(probability.is_null().arg_true(), None)]
        taken = {column.name for column in made}
        kept = [c.alias(f"{c.name}_input") if c.name in taken else c for c in kept]
        return pl.DataFrame([*kept, *made])

    def with_rule(self, rule: str) -> Self:
        """The same model, cut anew on its validation scores."""
        return replace(self, cut=cut_for(rule, self.validation))


def cut_for(rule: str, validation: Evidence) -> Cut:
    return choose_cut(rule, validation.probabilities, validation.labels, validation.weights)
