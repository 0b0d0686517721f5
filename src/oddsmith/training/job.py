"""A request, with all that a run of it needs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from pathlib import Path
from typing import Any, get_args

from oddsmith.data.labels import Label
from oddsmith.data.large import Population
from oddsmith.data.source import Source
from oddsmith.data.table import Kind
from oddsmith.errors import OddsmithError, suggestion
from oddsmith.execution import Cluster, thread_count
from oddsmith.model.request import Request


@dataclass(frozen=True)
class Job(Request):
    """`supplied` columns came beside the rows, as `sample_weight` does, and are no part of them.

    `screened` rows are references that someone chose to read. `whole` says what the rows were drawn
    from, if they are not all there are. Finished work is kept in the folder `checkpoint`.
    """

    screened: bool = False
    unlabelled: Source | None = None
    most_threads: int | None = None
    cluster: Cluster | None = None
    whole: Population | None = None
    checkpoint: Path | None = None
    supplied: Sequence[str] = ()
    score_every_row: bool = False
    progress: Callable[[str], None] = lambda _: None

    def __post_init__(self) -> None:
        if self.time_budget is not None and not 0 < self.time_budget < math.inf:
            raise OddsmithError(f"The time budget is {self.time_budget}. Give seconds above 0.")
        if self.seed < 0:
            raise OddsmithError(f"The seed is {self.seed}. Give a whole number of 0 or more.")
        if self.most_threads == 0:
            raise OddsmithError("Threads cannot be 0. Give 1 or more, or -1 for every core.")
        for name, kind in self.types.items():
            if kind not in get_args(Kind):
                raise OddsmithError(
                    f"{kind!r} is not a kind for {name!r}. {suggestion(kind, get_args(Kind))}"
                )
        for name, trend in self.monotone.items():
            if trend not in (1, -1):
                raise OddsmithError(f"The direction for {name!r} is {trend!r}. Give + or -.")
        if self.whole and self.score_every_row:
            raise OddsmithError("There are too many rows in memory for --oof. Leave it out.")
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
        if self.unlabelled is not None and not (events.lookahead and self.time):
            raise OddsmithError(
                f"--unlabelled is for recipes that look ahead, and {self.recipe.name} does not. "
                "Leave it out, or use --recipe click-fraud."
            )

    def request(self, positive: Label) -> Request:
        """As plain data, and without what held for this run alone."""
        asked = {f.name: getattr(self, f.name) for f in fields(Request)}
        for name in ("group", "weight"):
            asked[name] = None if asked[name] in self.supplied else asked[name]
        for name in ("labels_as_of", "test_from", "time_budget"):
            if (value := asked[name]) is not None:
                asked[name] = float(value) if isinstance(value, Real) else str(value)
        asked |= {name: list(asked[name]) for name in ("ignore", "trust", "entities")}
        monotone = {name: int(trend) for name, trend in self.monotone.items()}
        recipe = self.recipe if self.recipe.plan else self.recipe.with_sampling(drawn=None)
        return replace(
            Request(**asked),
            recipe=recipe,
            positive=None if self.positive is None else positive,
            monotone=monotone,
            types=dict(self.types),
            random_sample=bool(self.random_sample),
        )

    @property
    def budget(self) -> float:
        """Seconds. A plan ignores the clock."""
        return math.inf if self.recipe.plan else self.time_budget or self.recipe.time_budget

    @property
    def seed(self) -> int:
        return self.recipe.seed if self.random_seed is None else self.random_seed

    @property
    def threads(self) -> int:
        return thread_count(self.most_threads)

    @property
    def slots(self) -> int:
        """Members' folds that are fitted at once."""
        return self.cluster.slots if self.cluster else self.threads


def trend_of(direction: object) -> Any:
    return {"+": 1, "-": -1}.get(str(direction), direction)
