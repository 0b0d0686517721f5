"""Whether the order of identical rows in the file gives their labels away."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.frames import as_frame, require_column
from oddsmith.data.labels import as_column, as_flags

_CHECKED_ROWS = 10_000_000


@dataclass(frozen=True)
class DuplicateOrder:
    """Among sets of identical rows with mixed labels: how many start, or end, with a positive."""

    mixed: int
    positive_first: int
    positive_last: int

    @property
    def leaks(self) -> bool:
        """Whether a sign test tells the two apart, at three standard deviations."""
        first, last = self.positive_first, self.positive_last
        return abs(last - first) > 3 * (last + first) ** 0.5


def duplicate_order(log: Any, target: str) -> DuplicateOrder:
    """Rows are identical when every column but `target` agrees, so leave out any row id."""
    log = as_frame(log)
    labels = require_column(log, target, "the labels")
    others = pl.DataFrame([column for column in log if column.name != labels.name])
    rows = pl.DataFrame({"row": others.hash_rows(), "label": as_flags(labels)})
    positive = rows.filter(pl.col("label") == 1)["row"].implode()
    label = pl.col("label")
    sets = (
        rows.filter(pl.col("row").is_in(positive), label >= 0)
        .group_by("row")
        .agg(first=label.first(), last=label.last(), least=label.min())
        .filter(pl.col("least") == 0)
    )
    first, last = (int(np.sum(sets[end].to_numpy())) for end in ("first", "last"))
    return DuplicateOrder(sets.height, first, last)


def duplicate_notes(columns: list[pl.Series], labels: Array, target: str) -> list[str]:
    told = [*(c.head(_CHECKED_ROWS) for c in columns), as_column(labels[:_CHECKED_ROWS], target)]
    order = duplicate_order(pl.DataFrame(told), target)
    if not order.leaks:
        return []
    return [
        f"File order gives labels away: of {order.mixed:,} sets of identical rows with mixed "
        f"labels, {order.positive_last:,} end with a positive and {order.positive_first:,} start "
        "with one. Only a recipe that asks for the duplicate-position feature or row-order ties "
        "uses this."
    ]
