"""What all parsers of written values share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from oddsmith.data.frames import folded_name
from oddsmith.errors import OddsmithError, UnreadableError, listed
from oddsmith.masking import masked

Decimal = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
TimeUnit = Literal[
    "seconds",
    "ms",
    "us",
    "ns",
    "days",
    "sas-days",
    "sas-seconds",
    "excel-days",
    "yyyymmdd",
    "yyyymm",
    "year",
]
MISSING_MARKS = [
    *("", "-", "--", ".", "?", "\u2013", "\u2014", "\\n", "<na>", "na", "n/a", "n.a.", "nan"),
    *("nat", "nil", "none", "null", "missing", "#n/a", "#na", "#null!", "#div/0!", "#value!"),
    *("#ref!", "#name?", "#num!", "0000-00-00", "0000-00-00 00:00:00"),
    *(f".{letter}" for letter in "_abcdefghijklmnopqrstuvwxyz"),  # As in SAS and Stata.
]


@dataclass(frozen=True)
class Spelling:
    """How to read values that could be read in two ways; None where nothing has settled it.

    `decimal` and `date_order` hold for every column. `columns` has what was settled for each one
    by itself, under its folded name.
    """

    decimal: Decimal | None = None
    date_order: DateOrder | None = None
    time_unit: TimeUnit | None = None
    columns: dict[str, Decimal | DateOrder | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        settings = {"decimal": Decimal, "date_order": DateOrder, "time_unit": TimeUnit}
        for name, allowed in settings.items():
            if (value := getattr(self, name)) not in (None, *get_args(allowed)):
                raise OddsmithError(
                    f"{name} is {value!r}. Choose from {listed(get_args(allowed))}."
                )

    def of(self, name: str, kind: str) -> Any:
        """The decimal mark of a column of numbers, or else the date order."""
        allowed = get_args(Decimal if kind == "number" else DateOrder)
        own = self.columns.get(folded_name(name)) if self.columns else None
        return own if own in allowed else self.decimal if kind == "number" else self.date_order


def tidied(written: pl.Series) -> pl.Series:
    """Lower case without outer spaces, and null for the usual marks of a missing value."""
    value = pl.first().str.strip_chars().str.to_lowercase()
    return select(written, pl.when(~value.is_in(MISSING_MARKS)).then(value))


def select(series: pl.Series, expression: pl.Expr) -> pl.Series:
    """An expression on `pl.first()`, which is safe from column names that look like patterns."""
    frame = series.alias("value").to_frame().lazy()
    return frame.select(expression).collect().to_series().alias(series.name)


def first_row(mask: pl.Series) -> int:
    return int(mask.fill_null(False).arg_max() or 0)


def require_read(written: pl.Series, read: pl.Series, what: str, remedy: str = "") -> pl.Series:
    """`read`, unless it is null somewhere that `written` holds a value."""
    if read.null_count() == written.null_count():
        return read
    failed = read.is_null() & tidied(written).is_not_null()
    if failed.any():
        row = first_row(failed)
        error = UnreadableError(
            f"{masked(written[row])[:60]!r} cannot be read as {what} ({failed.sum():,} of "
            f"{len(written):,} rows are like this). Correct those cells.{remedy}",
            written.name,
            row,
        )
        error.rows = failed.arg_true().to_numpy()
        raise error
    return read


def read_each(
    read: Callable[[pl.Series], pl.Series], columns: Iterable[pl.Series], time: str | None
) -> pl.DataFrame:
    """The error is about the first column that fails, and lists the bad rows of them all."""
    done, errors = [], []
    for column in columns:
        try:
            done.append(read(column))
        except UnreadableError as error:
            errors.append(error)
    if errors:
        if (name := errors[0].column) != time:
            errors[
                0
            ].problem += f" They may be empty. For categories, fit with --type {name}:level."
        errors[0].rows = np.unique(np.concatenate([error.rows for error in errors]))
        raise errors[0]
    return pl.DataFrame(done)
