"""From the user's frame to typed columns, labels, weights and groups."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.frames import require_column
from oddsmith.data.infer import typed
from oddsmith.data.labels import UNLABELLED, Classes, find_classes
from oddsmith.data.levels import by_frequency, group_numbers
from oddsmith.data.schema import Column, Schema, amounts
from oddsmith.data.spelling import Spelling
from oddsmith.data.table import Kind
from oddsmith.errors import DataError
from oddsmith.training.job import Job

FEWEST_OF_A_CLASS = 3
MOST_COLUMNS = 20_000


@dataclass(frozen=True)
class Prepared:
    """Every row of the input. `usable` marks those with a label and a weight above 0."""

    frame: pl.DataFrame
    kinds: dict[str, Kind]
    spelling: Spelling
    target: str
    classes: Classes
    labels: Array
    weights: Array | None
    groups: Array | None
    usable: Array

    def schema(self, rows: Array) -> Schema:
        """Levels are those of `rows`."""
        columns = []
        for name, kind in self.kinds.items():
            column = Column(name, kind)
            if kind == "level":
                levels = by_frequency(column.spell(self.frame.get_column(name).gather(rows)))
                column = Column(name, kind, levels) if levels else Column(name, "ignored")
            columns.append(column)
        schema = Schema(columns, self.spelling)
        if not schema.modelled:
            raise DataError(
                "no column is left to learn from: each is an identifier, empty or ignored. "
                "Add columns, or say what one holds with --type COLUMN:number or COLUMN:level."
            )
        return schema


def prepare(frame: pl.DataFrame, job: Job) -> Prepared:
    if frame.width > MOST_COLUMNS:
        raise DataError(f"there are {frame.width:,} columns. Keep at most {MOST_COLUMNS:,}.")
    target = require_column(frame, job.target, "the target")
    classes = find_classes(target, job.positive)
    labels = classes.encode(target)
    declared = {require_column(frame, name, "--type").name: k for name, k in job.types.items()}
    set_aside = [(name, "--ignore") for name in job.ignore]
    set_aside += [(n, o) for n, o in ((job.group, "--group"), (job.weight, "--weight")) if n]
    declared |= {require_column(frame, *named).name: "ignored" for named in set_aside}
    others = pl.DataFrame([column for column in frame if column.name not in (target.name, *job.supplied)])
    others, kinds, spelling = typed(others, declared, job.spelling)

    usable, weights, groups = labels != UNLABELLED, None, None
    if job.weight:
        weights = amounts(require_column(frame, job.weight, "--weight"), "weight", spelling)
        if not weights.any():
            raise DataError("every weight is zero. Give some rows a weight above 0.", job.weight)
        usable &= weights > 0
    if job.group:
        groups = group_numbers(require_column(frame, job.group, "--group"))
    for label, code in ((classes.positive, 1), (classes.negative, 0)):
        _require_enough(label, usable & (labels == code), groups, target.name)
    return Prepared(others, kinds, spelling, target.name, classes, labels, weights, groups, usable)


def _require_enough(label: object, rows: Array, groups: Array | None, target: str) -> None:
    count = np.count_nonzero(rows) if groups is None else len(np.unique(groups[rows]))
    if count < FEWEST_OF_A_CLASS:
        unit = "row" if groups is None else "group"
        raise DataError(
            f"class {label!r} has only {count} {unit}{'s' * (count != 1)}, too few for the "
            f"validation folds. Add {unit}s: it takes at least {FEWEST_OF_A_CLASS} of each class, "
            "and dozens to learn much.",
            target,
        )
