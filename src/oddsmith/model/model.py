"""A fitted model: plain data, and the one path from rows to probabilities."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field

from oddsmith.arrays import Array, sigmoid
from oddsmith.data.conversion import amounts
from oddsmith.data.files import Source
from oddsmith.data.frames import require_column
from oddsmith.data.labels import Classes
from oddsmith.data.output import beside
from oddsmith.data.schema import Schema
from oddsmith.data.spelling import Spelling
from oddsmith.data.table import Table
from oddsmith.decisions.cuts import Cut, choose_cut
from oddsmith.decisions.rules import Rule, parse_rule
from oddsmith.errors import OddsmithError
from oddsmith.events.embeddings import LevelVectors
from oddsmith.events.history import History, missing_history
from oddsmith.execution import each, one_thread_each, spans
from oddsmith.features.calendar import Calendar
from oddsmith.features.encodings import Encoded
from oddsmith.features.significance import Indicators
from oddsmith.learners.catboost_native import NativeCatBoost
from oddsmith.learners.forest import Forest
from oddsmith.learners.linear import Additive
from oddsmith.learners.network import Network
from oddsmith.model.record import Evidence, Origin, Trial
from oddsmith.model.rows import Rows
from oddsmith.model.stack import Stack
from oddsmith.recipes.schema import Recipe

Predictor = Annotated[Forest | Additive | Network | NativeCatBoost, Field(discriminator="kind")]
Derivation = Annotated[Calendar | LevelVectors, Field(discriminator="kind")]
Encoding = Annotated[Encoded | Indicators, Field(discriminator="kind")]

_UNSETTLED = Spelling()
_ROWS_IN_A_TABLE = 2**17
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
    auc: float
    log_loss: float
    seconds: float
    trials: list[Trial]
    parts: list[Part]

    def log_odds(self, matrix: Array) -> Array:
        if not self.parts:
            return np.zeros(len(matrix))
        return np.mean([part.log_odds(matrix) for part in self.parts], axis=0)


@dataclass(frozen=True)
class Model:
    """`derivations` widen the table without labels; `encodings` were learnt from labels."""

    target: str
    classes: Classes
    weight: str | None
    group: str | None
    schema: Schema
    history: History | None
    derivations: list[Derivation]
    encodings: list[Encoding]
    members: list[Member]
    stack: Stack
    cut: Cut
    validation: Evidence
    test: Evidence | None
    plan: Recipe
    origin: Origin
    notes: list[str]

    def read_history(
        self, logs: Sequence[Source], spelling: Spelling = _UNSETTLED
    ) -> list[pl.DataFrame]:
        """The logs as this model keeps them; nothing, if it needs none."""
        if self.history is None:
            return []
        reader, events = self.history.reader(self.schema, self.target, self.classes), []
        for log in logs:
            with log.blamed() as frame:
                events.append(reader.read(frame, spelling, labelled=True))
        return events

    def rows(
        self,
        frame: pl.DataFrame,
        spelling: Spelling,
        history: Sequence[pl.DataFrame] = (),
        threads: int | None = None,
    ) -> Rows:
        """`history` holds logs from `read_history`. The labels in `frame` are never read."""
        typed = self.schema.conform(frame, spelling)
        if self.history is None:
            return Rows(self.schema, typed)
        if not history:
            raise missing_history()
        reader = self.history.reader(self.schema, self.target, self.classes)
        log, places = reader.merge([*history, reader.read(frame, spelling, labelled=False)])
        values = self.history.values(log, reader.time, places, threads)
        return Rows(self.schema, typed, self.history.features, values)

    def matrix(self, table: Table) -> Array:
        """Every feature that any member reads, as float32."""
        for derivation in self.derivations:
            table = table.widened(derivation.features, derivation.transform(table))
        blocks = [table.values, *(encoding.transform(table) for encoding in self.encodings)]
        return np.ascontiguousarray(np.concatenate(blocks, axis=1, dtype=np.float32))

    def log_odds(self, matrix: Array) -> Array:
        return self.stack(np.column_stack([member.log_odds(matrix) for member in self.members]))

    def probabilities(self, rows: Rows, threads: int | None = None) -> Array:
        def score(piece: Table) -> Array:
            return sigmoid(self.log_odds(self.matrix(piece)))

        probabilities = np.empty(len(rows))
        with one_thread_each() if len(rows) > _ROWS_AT_ONCE else nullcontext():
            for span in spans(len(rows), _ROWS_IN_A_TABLE):
                table = rows.table(span)
                pieces = map(table.part, spans(len(table), _ROWS_AT_ONCE))
                probabilities[span] = np.concatenate(each(score, pieces, threads))
        return probabilities

    def scores(
        self,
        frame: pl.DataFrame,
        probabilities: Array,
        keep: list[str],
        spelling: Spelling = _UNSETTLED,
    ) -> pl.DataFrame:
        """The kept columns, `probability` and `decision`. A NaN probability leaves both empty."""
        probability = pl.Series("probability", probabilities, nan_to_null=True)
        decision = self.classes.decode(self.flags(frame, probabilities, spelling))
        decision = decision.scatter(probability.is_null().arg_true(), None)
        return beside(frame, keep, pl.DataFrame([probability, decision]))

    def flags(
        self, frame: pl.DataFrame, probabilities: Array, spelling: Spelling = _UNSETTLED
    ) -> Array:
        costs = costs_in(frame, self.cut.cost_columns, spelling.over(self.schema.spelling))
        return self.cut.flags(probabilities, costs)

    def with_rule(self, rule: str) -> Self:
        """The same model, cut anew on its validation scores."""
        known = self.validation
        cut = choose_cut(frozen_rule(rule), known.probabilities, known.labels, known.weights)

        def recut(evidence: Evidence) -> Evidence:
            # Past rows' costs are not kept, so under such a rule they keep their old decisions.
            flagged = evidence.flagged if cut.weighs_costs else cut.flags(evidence.probabilities)
            return replace(evidence, flagged=flagged)

        plan = self.plan.model_copy(update={"rule": rule})
        return replace(
            self, cut=cut, validation=recut(known), test=self.test and recut(self.test), plan=plan
        )


def frozen_rule(text: str) -> Rule:
    """A rule that a model can keep: one that does not depend on the batch."""
    rule = parse_rule(text)
    if rule.kind == "count":
        raise OddsmithError(
            f"The rule {text!r} depends on the batch. Use a share such as top:2%, or apply it to "
            "a file of scores with oddsmith decide."
        )
    if rule.kind == "threshold" and not 0 <= rule.value <= 1:
        raise OddsmithError(f"The rule {text!r} cuts a probability. Give a threshold from 0 to 1.")
    return rule


def costs_in(frame: pl.DataFrame, names: list[str], spelling: Spelling) -> dict[str, Array]:
    return {
        n: amounts(require_column(frame, n, "the rule's costs"), "cost", spelling) for n in names
    }
