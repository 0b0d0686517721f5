"""What the user asked of a fit. A model keeps it, so that a refit forgets nothing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from numbers import Real
from typing import Any, Self, get_args

import polars as pl

from oddsmith.data.frames import require_column
from oddsmith.data.identifiers import names_people
from oddsmith.data.labels import Label
from oddsmith.data.references import reference_kinds
from oddsmith.data.spelling import Spelling
from oddsmith.data.table import Kind
from oddsmith.errors import DataError, OddsmithError, suggestion
from oddsmith.recipes.durations import delay_parts
from oddsmith.recipes.schema import Recipe

Moment = str | date | int | float
SCREENED = (
    "references are seldom screened in random order. If these were, say so with --random-sample "
    "(in Python, random_sample=True)"
)


@dataclass(frozen=True)
class Request:
    """Names are the user's columns. None leaves a choice to the recipe."""

    recipe: Recipe
    target: str
    positive: Label | None = None
    ignore: Sequence[str] = ()
    trust: Sequence[str] = ()
    monotone: Mapping[str, int] = field(default_factory=dict)
    types: Mapping[str, Kind] = field(default_factory=dict)
    group: str | None = None
    weight: str | None = None
    time: str | None = None
    entities: Sequence[str] = ()
    label_delay: str | None = None
    labels_as_of: Moment | None = None
    test_from: Moment | None = None
    random_sample: bool = False
    spelling: Spelling = field(default_factory=Spelling)
    time_budget: float | None = None
    rule: str | None = None
    random_seed: int | None = None

    def require_sound(self) -> None:
        if self.time_budget is not None and not 0 < self.time_budget < math.inf:
            raise OddsmithError(f"The time budget is {self.time_budget}. Give seconds above 0.")
        if self.seed < 0:
            raise OddsmithError(f"The seed is {self.seed}. Give a whole number of 0 or more.")
        for name, kind in self.types.items():
            if kind not in get_args(Kind):
                raise OddsmithError(
                    f"{kind!r} is not a kind for {name!r}. {suggestion(kind, get_args(Kind))}"
                )
        for name, trend in self.monotone.items():
            if trend not in (1, -1):
                raise OddsmithError(f"The direction for {name!r} is {trend!r}. Give + or -.")
        self._check_time_options()

    def _check_time_options(self) -> None:
        events = self.recipe.events
        if events.required and not (self.time and self.entities):
            raise OddsmithError(
                f"The recipe {self.recipe.name} is for event logs. Name the time with --time, and "
                "who or what acts with --entities, such as --entities ip,app."
            )
        needing_time = {
            "--entities": self.entities,
            "--label-delay": self.label_delay,
            "--labels-as-of": self.labels_as_of is not None,
            "--test-from": self.test_from is not None,
            "A recipe with event features": events.features,
        }
        for option, given in needing_time.items():
            if given and not self.time:
                raise OddsmithError(f"{option} needs the time of each row. Name it with --time.")

    def declared(self, frame: pl.DataFrame, screened: bool) -> dict[str, Kind]:
        """The kinds that options settle. Of two for one column, the later holds."""
        named: list[tuple[str | None, str, Kind]] = [
            (name, "", kind) for name, kind in reference_kinds(frame.columns, screened).items()
        ]
        for name in self.entities:
            values = require_column(frame, name, "--entities")
            is_private = not self.recipe.events.keeps_entities and names_people(values)
            named.append((name, "--entities", "entity" if is_private else "level"))
        named += [(name, "--type", kind) for name, kind in self.types.items()]
        named += [(name, "--ignore", "ignored") for name in self.ignore]
        named += [(self.group, "--group", "ignored"), (self.weight, "--weight", "ignored")]
        arrival = delay_parts(self.label_delay)[0] if self.label_delay else None
        named += [(arrival, "--label-delay, which is no duration like 1d either", "ignored")]
        kinds = {
            require_column(frame, name, option).name: kind
            for name, option, kind in named
            if name and name != self.target
        }
        time = self.time and require_column(frame, self.time, "--time").name
        return kinds | {time: "date"} if time and kinds.get(time) != "ignored" else kinds

    def with_own_names(self, frame: pl.DataFrame, kinds: dict[str, Kind]) -> Self:
        """The user may have written them in another letter case."""

        def own(name: str, option: str) -> str:
            return require_column(frame, name, option).name

        monotone = {own(name, "--monotone"): int(trend) for name, trend in self.monotone.items()}
        for name in monotone:
            if (kind := kinds.get(name, "the target")) != "number":
                raise DataError(
                    f"--monotone needs a number, and this was taken for {kind}. If it is a "
                    f"number, add --type {name}:number.",
                    name,
                )
        delay = self.label_delay
        if delay and (column := delay_parts(delay)[0]):
            delay = ",".join(filter(None, [own(column, "--label-delay"), delay_parts(delay)[1]]))
        return replace(
            self,
            target=own(self.target, "the target"),
            time=self.time and own(self.time, "--time"),
            entities=list(dict.fromkeys(own(name, "--entities") for name in self.entities)),
            trust=[own(name, "--trust") for name in self.trust],
            monotone=monotone,
            label_delay=delay,
        )

    def as_saved(self, positive: Label) -> Self:
        """As plain data, and without what held for one run alone."""
        moments: dict[str, Any] = {
            name: float(value) if isinstance(value, Real) else str(value)
            for name in ("labels_as_of", "test_from", "time_budget")
            if (value := getattr(self, name)) is not None
        }
        return replace(
            self,
            recipe=self.recipe if self.recipe.plan else self.recipe.with_sampling(drawn=None),
            positive=None if self.positive is None else positive,
            ignore=list(self.ignore),
            types=dict(self.types),
            random_sample=bool(self.random_sample),
            **moments,
        )

    @property
    def budget(self) -> float:
        """Seconds. A plan ignores the clock."""
        return math.inf if self.recipe.plan else self.time_budget or self.recipe.time_budget

    @property
    def seed(self) -> int:
        return self.recipe.seed if self.random_seed is None else self.random_seed


def trend_of(direction: object) -> Any:
    return {"+": 1, "-": -1}.get(str(direction), direction)
