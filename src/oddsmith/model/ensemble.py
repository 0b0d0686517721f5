"""What it takes to score: a pipeline, the members' predictors, and their stack."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from oddsmith.arrays import Array, sigmoid
from oddsmith.data.rows import Rows
from oddsmith.data.schema import Schema
from oddsmith.data.table import Feature, Table
from oddsmith.events.history import History
from oddsmith.execution import Cluster, each, results, spans
from oddsmith.model.member import Member
from oddsmith.model.pipeline import Pipeline
from oddsmith.model.stack import Stack
from oddsmith.text.features import TextFeatures

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Ensemble:
    pipeline: Pipeline
    members: list[Member]
    stack: Stack

    @property
    def schema(self) -> Schema:
        return self.pipeline.schema

    @property
    def features(self) -> list[Feature]:
        return self.pipeline.features

    @cached_property
    def history(self) -> History | None:
        return self.pipeline.step(History)

    @cached_property
    def text(self) -> TextFeatures | None:
        return self.pipeline.step(TextFeatures)

    def member_log_odds(self, inputs: Table) -> Array:
        return np.array([member.log_odds(inputs) for member in self.members]).T.copy()

    def score(self, table: Table) -> Array:
        return sigmoid(self.stack(self.member_log_odds(self.pipeline.inputs(table))))

    def scored(self, table: Table, threads: int | None) -> Array:
        """`score`, in pieces side by side."""
        size = min(_ROWS_AT_ONCE, max(64, len(table) // 2 + 1))
        return np.concatenate(each(self.score, map(table.part, spans(len(table), size)), threads))

    def probabilities(
        self, rows: Rows, threads: int | None = None, cluster: Cluster | None = None
    ) -> Array:
        if cluster:
            shares = spans(len(rows), min(2**17, len(rows) // cluster.slots + 1))
            found = results([partial(self.probabilities, rows.part(s), 1) for s in shares], cluster)
        else:
            tables = (self.pipeline.table(piece, threads) for piece in self.pipeline.pieces(rows))
            found = [self.scored(table, threads) for table in tables]
        return np.concatenate([np.zeros(0), *found])
