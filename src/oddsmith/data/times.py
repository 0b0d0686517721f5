"""A column that places rows in time."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from fractions import Fraction
from typing import Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.conversion import convert
from oddsmith.data.spelling import Spelling, first_row, select
from oddsmith.errors import DataError, OddsmithError

NEVER = np.iinfo(np.int64).max
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def as_times(values: pl.Series, spelling: Spelling, complete: bool = True) -> pl.Series:
    """Dates, times or numbers, as times in UTC.

    Numbers are seconds since 1970, except for dates written as 20210304 and for values that
    could only be milliseconds, microseconds or nanoseconds.
    """
    if values.dtype == pl.String:
        numbers = values.head(100).str.strip_chars().cast(pl.Float64, strict=False)
        if 2 * numbers.count() > values.head(100).count():
            values = convert(values, "number", spelling)
    if values.dtype.is_numeric():
        values = _from_numbers(values)
    times = convert(values, "date", spelling)
    if complete and times.has_nulls():
        raise DataError(
            f"the time is empty ({times.null_count():,} of {len(times):,} rows are like this). An "
            "event with no time has no place in the history. Fill in or drop those rows.",
            values.name,
            first_row(times.is_null()),
        )
    return times


def _from_numbers(values: pl.Series) -> pl.Series:
    if not values.dtype.is_integer():
        values = values.cast(pl.Float64)
        values = select(values, pl.when(pl.first().is_finite()).then(pl.first()))
    low, high = (float(end or 0) for end in (values.min(), values.max()))  # type: ignore[arg-type]
    if low >= 1900_01_01 and high <= 2100_12_31:
        days = values.cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        if days.null_count() == values.null_count() and (values % 1 == 0).all():
            return days
    size = max(-low, high)
    if size > 1e17:
        return values.cast(pl.Int64).cast(pl.Datetime("ns"))
    scale = 1 if size > 1e14 else 10**3 if size > 1e11 else 10**6
    exact = values.cast(pl.Int64) * scale if values.dtype.is_integer() else (values * scale).round()
    return exact.cast(pl.Int64).cast(pl.Datetime("us"))


@dataclass(frozen=True)
class Clock:
    """Times as whole ticks since 1970. A missing time is `NEVER`."""

    ticks: Array
    unit: str

    @classmethod
    def of(cls, times: pl.Series, unit: str | None = None) -> Self:
        unit = unit or times.dtype.time_unit  # type: ignore[attr-defined]
        physical = times.cast(pl.Datetime(unit)).to_physical()  # type: ignore[arg-type]
        return cls((physical.fill_null(NEVER) if times.has_nulls() else physical).to_numpy(), unit)

    @property
    def per_second(self) -> int:
        return _PER_SECOND[self.unit]

    def span(self, seconds: Fraction | int) -> int:
        """Ticks in that time, rounded up."""
        return int(-(-seconds * self.per_second // 1))

    def tick_of(self, moment: str | date | float, spelling: Spelling, option: str) -> int:
        try:
            return int(Clock.of(as_times(pl.Series([moment]), spelling), self.unit).ticks[0])
        except DataError:
            raise OddsmithError(
                f"Cannot read {option} {moment!r} as one time. Write it like 2024-03-31."
            ) from None

    def written(self, tick: int) -> str:
        moment = datetime.fromtimestamp(int(tick) // self.per_second, UTC)
        return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")
