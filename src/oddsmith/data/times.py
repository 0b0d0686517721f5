"""A column that places rows in time."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from fractions import Fraction
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.conversion import convert
from oddsmith.data.spelling import Spelling, TimeUnit, first_row, require_read, select
from oddsmith.errors import DataError, OddsmithError

NEVER = np.iinfo(np.int64).max
FEW_YEARS = 1e8  # Seconds. A time this close to 1970 counts from the start of its log.
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY = 86_400 * 10**6
# Microseconds in one step of each unit, and at its zero.
_UNITS = {
    "seconds": (10**6, 0),
    "ms": (10**3, 0),
    "us": (1, 0),
    "days": (_DAY, 0),
    "sas-days": (_DAY, -3653 * _DAY),
    "sas-seconds": (10**6, -3653 * _DAY),
    "excel-days": (_DAY, -25_569 * _DAY),
}
# What turns each into yyyymmdd.
_WRITTEN: dict[TimeUnit, tuple[int, int]] = {
    "yyyymmdd": (1, 0),
    "yyyymm": (100, 1),
    "year": (10_000, 101),
}
_BY_SIZE: tuple[TimeUnit, ...] = ("seconds", "ms", "us", "ns")
_LARGEST_OF_EACH = (1e11, 1e14, 1e17)
_DAY_NUMBERS = (3650, 60_000)
_ASK = "Say which with --time-unit (in Python, time_unit=)"


def as_times(values: pl.Series, spelling: Spelling, complete: bool = True) -> pl.Series:
    """Dates, times or numbers, as times in UTC. The spelling may give the numbers' unit."""
    if (numbers := _as_numbers(values, spelling)) is not None:
        values = _from_numbers(numbers, spelling.time_unit or _unit_shown(numbers))
    times = convert(values, "date", spelling)
    if complete and times.has_nulls():
        raise DataError(
            f"the time is empty ({times.null_count():,} of {len(times):,} rows are like this). An "
            "event with no time has no place in the history. Fill in or drop those rows.",
            values.name,
            first_row(times.is_null()),
        )
    return times


def with_time_unit(spelling: Spelling, values: pl.Series) -> Spelling:
    """Settled by the time column, so that a few later rows are read as these were.

    A count since 1970 needs none: its size tells its unit.
    """
    if spelling.time_unit or not values.count():
        return spelling
    numbers = _as_numbers(values, spelling)
    if numbers is not None and (unit := _unit_shown(numbers)) in _WRITTEN:
        return replace(spelling, time_unit=unit)
    if numbers is not None and unit == "seconds" and numbers.abs().le(FEW_YEARS).any():
        return replace(spelling, time_unit=unit)
    return spelling


def _as_numbers(values: pl.Series, spelling: Spelling) -> pl.Series | None:
    if values.dtype == pl.String:
        first = values.head(100) if values.head(100).count() else values.drop_nulls().head(100)
        if 2 * first.str.strip_chars().cast(pl.Float64, strict=False).count() > first.count():
            values = convert(values, "number", spelling)
    if values.dtype.is_integer():
        return values
    if not values.dtype.is_numeric():
        return None
    return select(values.cast(pl.Float64), pl.when(pl.first().is_finite()).then(pl.first()))


def _unit_shown(numbers: pl.Series) -> TimeUnit:
    """Digits that are mostly dates are dates. Other numbers count from 1970, in a unit by size."""
    present = numbers.drop_nulls()
    if present.is_empty():
        return "seconds"
    some = present.gather_every(1 + len(present) // 10_000)
    low, middle, high = np.quantile(some.to_numpy(), [0.01, 0.5, 0.99], method="nearest")
    for unit, (scale, _) in _WRITTEN.items():
        if 19e6 <= float(middle) * scale < 22e6 and 2 * _from_digits(some, unit).count() >= len(
            some
        ):
            if unit != "year":
                return unit
            if low >= 1900 and high <= 2100:
                raise DataError(f"{middle:.0f} could be a year, or seconds. {_ASK}.", numbers.name)
    if low >= _DAY_NUMBERS[0] and high <= _DAY_NUMBERS[1]:
        one = pl.Series([float(middle)])
        days = (f"{u} ({_from_numbers(one, u)[0]:%F})" for u in ("sas-days", "excel-days", "days"))
        raise DataError(
            f"{middle:.10g} could be a day number. {_ASK}: {', '.join(days)} or seconds.",
            numbers.name,
        )
    ends = np.abs([float(present.min()), float(present.max()), middle])  # type: ignore[arg-type]
    sizes = np.searchsorted(_LARGEST_OF_EACH, ends)
    if np.ptp(sizes):
        own = np.searchsorted(_LARGEST_OF_EACH, numbers.cast(pl.Float64).abs().fill_null(ends[2]))
        row = int(np.argmax(own != sizes[2]))
        raise DataError(
            f"by its size {numbers[row]} is in {_BY_SIZE[own[row]]}, and other times are in "
            f"{_BY_SIZE[sizes[2]]}. Correct it. Or, if all have one unit: {_ASK}.",
            numbers.name,
            row,
        )
    return _BY_SIZE[sizes[2]]


def _from_digits(numbers: pl.Series, unit: TimeUnit) -> pl.Series:
    scale, first = _WRITTEN[unit]
    digits = pl.first().cast(pl.Float64) * scale + first
    whole = pl.when((pl.first() % 1 == 0) & digits.is_between(19e6, 22e6)).then(digits)
    days = whole.cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
    return select(numbers, days)


def _from_numbers(numbers: pl.Series, unit: Any) -> pl.Series:
    if unit in _WRITTEN:
        times = _from_digits(numbers, unit)
    elif unit == "ns":
        times = numbers.cast(pl.Int64, strict=False).cast(pl.Datetime("ns"))
    else:
        (step, zero), number = _UNITS[unit], pl.first()
        held = pl.when(number.cast(pl.Float64).abs() * step <= 1e17).then(number)
        exact = held.cast(pl.Int64) * step if numbers.dtype.is_integer() else (held * step).round()
        times = select(numbers, (exact.cast(pl.Int64) + zero).cast(pl.Datetime("us")))
    if times.null_count() == numbers.null_count():
        return times
    remedy = " If the times are in another unit, give --time-unit."
    return require_read(numbers.cast(pl.String), times, f"a time in {unit}", remedy)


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

    def microseconds(self, tick: int) -> int:
        return int(tick) * 10**6 // self.per_second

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
