"""A fitted model: plain data, and the one path from rows to probabilities."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field

from oddsmith.arrays import Array, sigmoid
from oddsmith.data.conversion import amounts
from oddsmith.data.frames import require_column
from oddsmith.data.labels import Classes
from oddsmith.data.output import beside
from oddsmith.data.rows import Rows
from oddsmith.data.schema import Schema
from oddsmith.data.source import Source
from oddsmith.data.spelling import Spelling
from oddsmith.data.table import Feature, Table
from oddsmith.decisions.cuts import Cut
from oddsmith.decisions.rules import Rule, parse_rule
from oddsmith.errors import OddsmithError
from oddsmith.events.history import History, LogReader, missing_history
from oddsmith.execution import Cluster, each, results, spans
from oddsmith.features.arithmetic import Arithmetic
from oddsmith.features.calendar import Calendar
from oddsmith.features.encodings import Encoded
from oddsmith.methods.embeddings import LevelVectors
from oddsmith.methods.significance import Indicators
from oddsmith.model.evidence import Evidence, RowCosts, cut_on
from oddsmith.model.member import Member
from oddsmith.model.profile import Profile
from oddsmith.model.provenance import Provenance
from oddsmith.model.request import Request
from oddsmith.model.stack import Stack
from oddsmith.recipes.schema import Recipe
from oddsmith.text.features import TextFeatures

Derivation = Annotated[Calendar | LevelVectors | Arithmetic, Field(discriminator="kind")]
Encoding = Annotated[Encoded | Indicators, Field(discriminator="kind")]

_UNSETTLED = Spelling()
_CELLS_IN_A_TABLE, _CELLS_IN_A_WIDE_TABLE = 2**22, 2**24
_FEWEST_ROWS = 2**13  # Each column of each table has a fixed cost.
_TEXTS_IN_A_TABLE = 2**13
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Model:
    """`derivations` widen the table without labels; `encodings` were learnt from labels.

    Only a file from before format 3 lacks its `request`, until it is migrated.
    """

    target: str
    classes: Classes
    weight: str | None
    group: str | None
    schema: Schema
    history: History | None
    text: TextFeatures | None
    derivations: list[Derivation]
    encodings: list[Encoding]
    members: list[Member]
    stack: Stack
    cut: Cut
    validation: Evidence
    test: Evidence | None
    plan: Recipe
    origin: Provenance
    profile: Profile | None
    notes: list[str]
    request: Request | None = None

    @cached_property
    def features(self) -> list[Feature]:
        """The columns of the matrix, in order."""
        builders = self.schema, self.history, self.text, *self.derivations, *self.encodings
        return [feature for builder in builders if builder for feature in builder.features]

    @cached_property
    def ratios(self) -> set[Feature]:
        """Features that hold a / b as a / (|a| + |b|)."""
        found = (one for one in self.derivations if isinstance(one, Arithmetic))
        return {feature for one in found for feature in one.ratio_features}

    @property
    def log_reader(self) -> LogReader:
        assert self.history
        return self.history.reader(self.schema, self.target, self.classes)

    @property
    def needs(self) -> list[str]:
        """The columns without which a row cannot be scored."""
        names = [column.name for column in self.schema.modelled] + self.cut.cost_columns
        return names + ([self.log_reader.time, *self.log_reader.needed] if self.history else [])

    @property
    def looks_ahead(self) -> bool:
        return bool(self.history and any(one.looks_ahead for one in self.history.specs))

    def read_history(
        self, logs: Iterable[Source], spelling: Spelling = _UNSETTLED
    ) -> list[pl.DataFrame]:
        """The logs as this model keeps them; nothing, if it needs none."""
        if self.history is None:
            return []
        reader, events = self.log_reader, []
        for log in logs:
            with log.blamed() as frame:
                events.append(reader.read(frame, spelling, labelled=True))
        return reader.matured(events, self.history.labels_as_of)

    def rows(
        self,
        frame: pl.DataFrame,
        spelling: Spelling,
        history: Sequence[pl.DataFrame] = (),
        threads: int | None = None,
    ) -> Rows:
        """`history` holds logs from `read_history`. The labels in `frame` are never read."""
        spelling = self.schema.spelling_of(frame, spelling)
        typed = self.schema.conform(frame, spelling)
        if self.history is None:
            return Rows(self.schema, typed, spelling=spelling)
        if not history:
            raise missing_history()
        reader = self.log_reader
        log, places = reader.merge([*history, reader.read(frame, spelling, labelled=False)])
        values = self.history.values(log, reader.time, places, threads)
        return Rows(self.schema, typed, self.history.features, values, spelling)

    def tables(self, rows: Rows) -> list[Rows]:
        """Pieces that are small enough to become a table."""
        width = len(self.features)
        size = max(_CELLS_IN_A_TABLE // width, min(_FEWEST_ROWS, _CELLS_IN_A_WIDE_TABLE // width))
        return [rows.part(s) for s in spans(len(rows), _TEXTS_IN_A_TABLE if self.text else size)]

    def table(self, rows: Rows, threads: int | None) -> Table:
        table = rows.table(threads)
        return self.text.widened(table, rows.typed, threads) if self.text else table

    def inputs(self, table: Table) -> Table:
        """Every feature that any member reads, as float32."""
        for derivation in self.derivations:
            table = table.widened(derivation.features, derivation.transform(table))
        parts = [table.values, *(encoding.transform(table) for encoding in self.encodings)]
        matrix = np.ascontiguousarray(np.concatenate(parts, axis=1, dtype=np.float32))
        return Table(self.features, matrix, table.blocks)

    def member_log_odds(self, inputs: Table) -> Array:
        return np.array([member.log_odds(inputs) for member in self.members]).T.copy()

    def score(self, table: Table) -> Array:
        return sigmoid(self.stack(self.member_log_odds(self.inputs(table))))

    def scored(self, table: Table, threads: int | None) -> Array:
        """`score`, in pieces side by side."""
        size = min(_ROWS_AT_ONCE, max(64, len(table) // 2 + 1))
        return np.concatenate(each(self.score, map(table.part, spans(len(table), size)), threads))

    def before_derivations(self, fitted: Table, rows: Array) -> Table:
        """Rows of the table that the model was fitted on, as `table` would give them."""
        width = sum(len(one.features) for one in (self.schema, self.history, self.text) if one)
        blocks = {f: fitted.blocks[f][rows] for f in (self.text.blocks if self.text else [])}
        return Table(fitted.features[:width], fitted.values[rows, :width], blocks)

    def probabilities(
        self, rows: Rows, threads: int | None = None, cluster: Cluster | None = None
    ) -> Array:
        found = [np.zeros(0)]
        if cluster:
            shares = spans(len(rows), min(2**17, len(rows) // cluster.slots + 1))
            found += results(
                [partial(self.probabilities, rows.part(s), 1) for s in shares], cluster
            )
            return np.concatenate(found)
        for piece in self.tables(rows):
            found.append(self.scored(self.table(piece, threads), threads))
        return np.concatenate(found)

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
        return self.cut.flags(probabilities, self.costs(frame, spelling))

    def costs(self, frame: pl.DataFrame, spelling: Spelling = _UNSETTLED) -> RowCosts:
        if not (names := self.cut.cost_columns):
            return {}
        used = self.schema.spelling_of(frame, spelling, dict.fromkeys(names, "number"))
        return costs_in(frame, names, used)

    def with_rule(self, rule: str, costs: tuple[RowCosts, RowCosts] | None = None) -> Self:
        """The same model, cut anew on its validation scores.

        Past rows' own costs are not kept, so only a fit has `costs`, for its validation and test.
        """
        parsed = frozen_rule(rule)
        if costs is None and parsed.cost_columns and parsed.text == self.cut.rule:
            return self
        cut, validation, test = cut_on(parsed, self.validation, self.test, self.origin.doubt, costs)
        plan = self.plan.model_copy(update={"rule": rule})
        request = self.request if costs else self.request and replace(self.request, rule=rule)
        return replace(self, cut=cut, validation=validation, test=test, plan=plan, request=request)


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


def costs_in(frame: pl.DataFrame, names: list[str], spelling: Spelling) -> RowCosts:
    columns = {name: require_column(frame, name, "the rule's costs") for name in names}
    return {name: amounts(values, "cost", spelling) for name, values in columns.items()}
