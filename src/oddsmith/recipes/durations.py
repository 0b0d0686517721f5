"""Lengths of time, written like `90s`, `1h30m` or `7 days`."""

import re
from datetime import timedelta
from fractions import Fraction
from functools import lru_cache

from oddsmith.errors import OddsmithError

_SECONDS = {
    **dict.fromkeys(("w", "week", "weeks"), Fraction(604_800)),
    **dict.fromkeys(("d", "day", "days"), Fraction(86_400)),
    **dict.fromkeys(("h", "hr", "hour", "hours"), Fraction(3600)),
    **dict.fromkeys(("m", "min", "minute", "minutes"), Fraction(60)),
    **dict.fromkeys(("s", "sec", "second", "seconds"), Fraction(1)),
    "ms": Fraction(1, 10**3),
    "us": Fraction(1, 10**6),
    "ns": Fraction(1, 10**9),
}
_TERM = r"(\d+(?:\.\d+)?) *([a-z]+) *"
_LONGEST = 100 * 366 * 86_400


@lru_cache
def is_duration(text: str) -> bool:
    terms = re.fullmatch(f"(?:{_TERM})+", text.strip().lower())
    return bool(terms) and all(unit in _SECONDS for _, unit in re.findall(_TERM, text.lower()))


def written(duration: str | timedelta) -> str:
    if not isinstance(duration, timedelta):
        return str(duration)
    return f"{duration.total_seconds():.6f}".rstrip("0").removesuffix(".") + "s"


@lru_cache
def seconds(duration: str) -> Fraction:
    if isinstance(duration, str) and is_duration(duration):
        terms = re.findall(_TERM, duration.lower())
        length = sum((Fraction(number) * _SECONDS[unit] for number, unit in terms), Fraction())
    else:
        raise OddsmithError(
            f"{duration!r} is not a duration. Write it like 30s, 15m, 1h30m, 7d or 2w "
            "(months and years vary in length: use days)."
        )
    if not 0 <= length <= _LONGEST:
        raise OddsmithError(f"The duration {duration!r} is not from 0s to 100 years.")
    return length


@lru_cache
def delay_parts(delay: str) -> tuple[str | None, str | None]:
    """The column of arrival times and the duration in `30d`, `paid_at` or `paid_at,30d`."""
    if is_duration(delay):
        return None, delay
    column, comma, duration = delay.rpartition(",")
    return (column.strip(), duration.strip()) if comma and is_duration(duration) else (delay, None)
