"""The two classes, and which of them is the outcome of interest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.levels import as_levels
from oddsmith.data.spelling import MISSING_MARKS, first_row, select
from oddsmith.errors import DataError, TiedClassesError, listed

Label = bool | int | float | str
UNLABELLED = -1
_CONVENTIONS = [("1", "0"), ("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("1", "-1")]


def _spelled(values: list[Any]) -> list[str | None]:
    """Folded spellings of labels; None for the marks of a missing one."""
    levels = [as_levels(pl.Series([value]))[0] for value in values]
    present = [level for level in levels if level is not None]
    # "none" or "-" beside a single other label is a class, not a gap.
    if len(set(present)) == 2 and not set(present) & {"na", "n/a", "nan", "null", "?"}:
        return levels
    return [None if level in MISSING_MARKS else level for level in levels]


@dataclass(frozen=True)
class Classes:
    """The labels as the user writes them."""

    negative: Label
    positive: Label

    def encode(self, labels: pl.Series) -> Array:
        """1, 0 or `UNLABELLED` for each row."""
        positive, negative = (as_levels(pl.Series([c]))[0] for c in (self.positive, self.negative))
        known = {positive: 1, negative: 0}
        if (positive, negative) in _CONVENTIONS:
            known |= {
                w: code for pair in _CONVENTIONS[:-1] for w, code in zip(pair, (1, 0), strict=True)
            }
        distinct = labels.drop_nulls().unique(maintain_order=False)
        coded = np.full(len(labels), UNLABELLED, np.int8)
        for value, level in zip(distinct, as_levels(distinct), strict=True):
            if level in known:
                coded[(labels == value).fill_null(False).to_numpy()] = known[level]
            elif level is not None and level not in MISSING_MARKS:
                raise DataError(
                    f"{value!r} is neither of the labels, {self.negative!r} and "
                    f"{self.positive!r}. Correct or empty that cell.",
                    labels.name,
                    first_row(labels == value),
                )
        return coded

    def decode(self, flagged: Array, name: str = "decision") -> pl.Series:
        return pl.Series(name, [self.negative, self.positive]).gather(flagged.astype(np.uint8))


def as_flags(labels: pl.Series) -> Array:
    """1, 0 or `UNLABELLED` for labels that are 0 and 1, true and false, or yes and no."""
    whole = labels.dtype.is_integer() or labels.dtype == pl.Boolean
    if whole and {labels.min(), labels.max()} <= {0, 1, None}:
        return labels.cast(pl.Int8).fill_null(UNLABELLED).to_numpy()
    return Classes(0, 1).encode(labels)


def as_column(flags: Array, name: str) -> pl.Series:
    """The other way: null where a row is `UNLABELLED`."""
    labels = pl.Series(name, flags)
    return (
        select(labels, pl.when(pl.first() >= 0).then(pl.first()))
        if flags.min(initial=0) < 0
        else labels
    )


def natural(labels: pl.Series) -> pl.Series:
    """Labels from a text file as numbers or booleans, where writing them back changes nothing."""
    if labels.dtype == pl.String:
        distinct = labels.drop_nulls().unique()
        if not distinct.str.strip_chars().equals(distinct):
            return natural(labels.str.strip_chars())
        if distinct.is_in(["true", "false"]).all():
            return labels == "true"
        for dtype in (pl.Int64, pl.Float64):
            if distinct.cast(dtype, strict=False).cast(pl.String).equals(distinct):
                return labels.cast(dtype)
    return labels


def find_classes(labels: pl.Series, positive: Label | None = None) -> Classes:
    """The positive class is named, conventional (1, true, yes), or else the rarer one."""
    if labels.dtype.is_temporal() or labels.dtype.is_nested() or labels.dtype == pl.Object:
        raise DataError(
            f"Unknown label type {labels.dtype}. Use two numbers or words.", labels.name
        )
    if labels.dtype.is_decimal():
        labels = labels.cast(pl.Float64)
    counts = labels.drop_nulls().alias("label").value_counts()
    counts = counts.sort("count", "label", descending=[True, False]).head(50)
    written: dict[str, Label] = {}
    rows: dict[str, int] = {}
    for (value, count), level in zip(counts.rows(), _spelled(list(counts["label"])), strict=True):
        if level is not None:
            written.setdefault(level, value)
            rows[level] = rows.get(level, 0) + count
    _require_two(labels, list(written.values()))

    common, rare = sorted(rows, key=lambda level: -rows[level])
    conventional = [yes for yes, no in _CONVENTIONS if {yes, no} == set(rows)]
    if positive is not None:
        chosen = as_levels(pl.Series([positive]))[0]
        if chosen not in rows:
            raise DataError(
                f"the positive class {positive!r} is not among the labels. "
                f"Choose from {listed(written.values())}.",
                labels.name,
            )
    elif conventional:
        chosen = conventional[0]
    elif rows[common] == rows[rare]:
        raise TiedClassesError(
            f"{listed(written.values())} are equally common, so neither is the rare outcome. "
            "Name the one to predict with --positive (in Python, positive=).",
            labels.name,
        )
    else:
        chosen = rare
    return Classes(written[common if chosen == rare else rare], written[chosen])


def _require_two(labels: pl.Series, classes: list[Label]) -> None:
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no labels"
        raise DataError(f"the target has {found}. Add rows of both outcomes.", labels.name)
    if len(classes) > 2:
        fractions = any(isinstance(label, float) and label % 1 for label in classes)
        found = "is continuous" if fractions else f"has {labels.drop_nulls().n_unique():,} classes"
        raise DataError(
            f"Only binary classification is supported, and the target {found}: "
            f"{listed(classes, 6)}. Recode it to two values, or empty the cells to set aside.",
            labels.name,
            first_row(labels == classes[2]),
        )
