"""Dates and times as people write them. Times with a zone become UTC."""

import polars as pl

from oddsmith.data.spelling import DateOrder, first_row, select, tidied
from oddsmith.errors import DataError

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_PART = rf"\d{{1,4}}|(?:{'|'.join(_MONTHS)})[a-z]*"
_GAP = r"(?:st|nd|rd|th)?[-/., 年月]+"
_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<a>{_PART}){_GAP}(?<b>{_PART})(?:{_GAP}(?<c>\d{{1,4}}))?[日月]?"
    r"(?:[-t ,:]+(?<hour>\d{1,2})[:.](?<minute>\d\d)"
    r"(?:[:.](?<second>\d\d(?:[.,:]\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt)? ?(?:(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
_SAS = rf"^(\d\d?)({'|'.join(_MONTHS)})(\d\d(?:\d\d)?)"
_YEAR_LAST = r"^([a-z]{3} [a-z]{3} +\d\d?) ([\d:]{8}(?: utc| gmt)?) (\d{4})$"  # As in C and Java.
# A quick test, of tidied values.
DATE_START = rf"^(?:[a-z]{{3,9}},? )?(?:{_PART}){_GAP}(?:{_PART})|{_SAS}"
NEEDS_ORDER = rf"(?i)^\s*(?:[a-z]{{3,9}},? )?\d\d?{_GAP}\d\d?{_GAP}\d+(?:[^:\d]|$)"
_ORDERS: tuple[DateOrder, ...] = ("ymd", "dmy", "mdy")
_CENTURY_TURNS_AT = 50  # Two-digit years run from 1950 to 2049, whatever today's date.
TIME = pl.Datetime("us")


def _whole(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _day(order: DateOrder) -> pl.Expr:
    year, month, day = ("abc"[order.index(letter)] for letter in "ymd")
    # A month without a day, such as 2021-03 or Dec-2011, is that month's first day.
    no_day = pl.col("c").is_null()
    year_text: pl.Expr
    if order == "mdy":
        year_text = pl.when(no_day).then("b").otherwise(year)
        day_number = pl.when(no_day).then(1).otherwise(_whole(day))
    else:
        year_text, day_number = pl.col(year), pl.when(no_day).then(1).otherwise(_whole(day))
    written_year = year_text.cast(pl.Int64, strict=False)
    short = (year_text.str.len_bytes() == 2) & (~no_day | _whole(month).is_null())
    century = pl.when(written_year < _CENTURY_TURNS_AT).then(2000).otherwise(1900)
    full_year: pl.Expr = (
        pl.when(short).then(written_year + century).when(written_year > 999).then(written_year)
    )
    named = pl.col(month).str.head(3).replace_strict(_MONTHS, range(1, 13), default=None)
    if order == "ymd":  # 28-feb-01 is never the year 2028.
        full_year = pl.when(named.is_null() | ~short).then(full_year)
    joined = pl.format("{}-{}-{}", full_year, pl.coalesce(_whole(month), named), day_number)
    return joined.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)


def _time_of_day() -> pl.Expr:
    hour, half = _whole("hour").fill_null(0), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    minute = _whole("minute").fill_null(0)
    second = pl.col("second").str.replace("[,:]", ".").cast(pl.Float64).fill_null(0)
    zone = _whole("zone_hour").fill_null(0) * 60 + _whole("zone_minute").fill_null(0)
    minutes = hour * 60 + minute - pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    microseconds = ((minutes * 60 + second) * 1e6).round().cast(pl.Int64)
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    return pl.when(valid).then(pl.duration(microseconds=microseconds, time_unit="us"))


def date_readings(written: pl.Series) -> dict[str, pl.Series]:
    """The values as dates, under each order."""
    apart = tidied(written).str.replace(_SAS, "${1}-${2}-${3}")
    apart = apart.str.replace(_YEAR_LAST, "${1} ${3} ${2}")
    parts = apart.str.extract_groups(_PATTERN).struct.unnest().lazy()
    return parts.select((_day(o) + _time_of_day()).alias(o) for o in _ORDERS).collect().to_dict()


def iso_dates(written: pl.Series) -> pl.Series | None:
    """Times, if every value is written in one ISO layout. That is quick, and has one reading."""
    if written.head(100).str.contains(r"^\d{4}-").all():
        for layout in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"):
            if written.head(100).str.to_datetime(layout, strict=False).count():
                parse = pl.first().str.to_datetime(
                    layout, time_unit="us", strict=False, cache=False
                )
                times = select(written, parse)
                if times.null_count() == written.null_count():
                    return times
    return None


def read_dates(written: pl.Series, order: DateOrder | None) -> pl.Series:
    """Times, with null where a value is missing or is no date.

    Those that are all digits, with no year in front, are read only in that `order`.
    """
    if (times := iso_dates(written)) is not None:
        return times
    distinct = written.drop_nulls().unique(maintain_order=True)
    readings = date_readings(distinct)
    times = pl.DataFrame(readings).select(pl.coalesce(_ORDERS)).to_series()
    if order:
        times = readings[order].zip_with(distinct.str.contains(NEEDS_ORDER), times)
    elif differing := [
        first_row(one != times) for one in readings.values() if (one != times).any()
    ]:
        place = min(differing)
        choices = " or ".join(f"--date-order {o}" for o, one in readings.items() if one[place])
        raise DataError(
            f"{distinct[place]!r} could be more than one date. Say which with {choices}.",
            written.name,
            first_row(written == distinct[place]),
        )
    return written.replace_strict(distinct, times, default=None, return_dtype=TIME)


def as_utc(times: pl.Series) -> pl.Series:
    """Dates or times in any zone, as UTC without a zone. Times keep their unit."""
    if not isinstance(times.dtype, pl.Datetime):
        return times.cast(TIME)
    if times.dtype.time_zone is None:
        return times
    return select(times, pl.first().dt.convert_time_zone("UTC").dt.replace_time_zone(None))
