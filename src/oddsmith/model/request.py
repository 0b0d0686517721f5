"""What the user asked of a fit. A model keeps it, so that a refit forgets nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from oddsmith.data.labels import Label
from oddsmith.data.spelling import Spelling
from oddsmith.data.table import Kind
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
