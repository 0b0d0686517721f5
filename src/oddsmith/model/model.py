"""A fitted model: plain data, built once and whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import polars as pl
from pydantic import ConfigDict

from oddsmith.arrays import Array
from oddsmith.data.conversion import amounts
from oddsmith.data.frames import require_column
from oddsmith.data.labels import Classes
from oddsmith.data.output import beside
from oddsmith.data.rows import Rows
from oddsmith.data.source import Source
from oddsmith.data.spelling import Spelling
from oddsmith.decisions.cuts import Cut
from oddsmith.decisions.rules import Rule, parse_rule
from oddsmith.errors import OddsmithError
from oddsmith.events.history import LogReader, missing_history
from oddsmith.model.ensemble import Ensemble
from oddsmith.model.evidence import Evidence, RowCosts, cut_on
from oddsmith.model.profile import Profile
from oddsmith.model.provenance import Provenance
from oddsmith.model.request import Request
from oddsmith.recipes.schema import Plan

_UNSETTLED = Spelling()


@dataclass(frozen=True)
class Model(Ensemble):
    """An ensemble with its cut, the evidence for both, and what was asked and what ran."""

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(extra="forbid")

    request: Request
    plan: Plan
    classes: Classes
    cut: Cut
    validation: Evidence
    test: Evidence | None
    origin: Provenance
    profile: Profile
    notes: list[str]

    @property
    def target(self) -> str:
        return self.request.target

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
        return Rows(self.schema, typed, values, spelling)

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

    def with_rule(self, rule: str) -> Self:
        """The same model, cut anew on its validation scores. Past rows' costs are not kept."""
        parsed = frozen_rule(rule)
        if parsed.cost_columns and parsed.text == self.cut.rule:
            return self
        cut, validation, test = cut_on(parsed, self.validation, self.test, self.origin.doubt, None)
        plan, request = (
            self.plan.model_copy(update={"rule": rule}),
            replace(self.request, rule=rule),
        )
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
