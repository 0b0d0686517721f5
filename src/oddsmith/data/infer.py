"""Deciding what each column holds, without hints."""

import re
import warnings
from collections.abc import Mapping

import numpy as np
import polars as pl

from oddsmith.data.ambiguity import settled
from oddsmith.data.conversion import convert
from oddsmith.data.dates import DATE_START, date_readings, iso_dates
from oddsmith.data.identifiers import holds_identifiers
from oddsmith.data.numbers import NUMBER_START, read_numbers
from oddsmith.data.spelling import Spelling, read_each, tidied
from oddsmith.data.table import UNMODELLED, Kind
from oddsmith.data.times import as_times, with_time_unit
from oddsmith.errors import DataError, Note

_SAMPLE = 20_000
_MOSTLY = 0.9  # A few unreadable cells are errors in a column of numbers, not new levels.
_FEWEST_FOR_AN_ID = 20
_CODE = r"^\s*(0\d+|0\d{1,3}\.\d+|\+\d{7,}|\d{19,}|[A-Za-z]{1,2}\d+(\.\d+)?|\d{2,}[A-JLN-Z])\s*$"
_VERSION, _FEW_RELEASES = r"^(\d\.\d\d?|[1-9]\d\.\d)\.\d\d?$|^[1-9]\d\.1\d\.\d$", 12
_ID_WORDS = {"id", "uid", "uuid", "guid", "key", "nr", "index", "idx", "unnamed", "rowid"}


def typed(
    frame: pl.DataFrame,
    declared: Mapping[str, Kind],
    spelling: Spelling,
    time: str | None = None,
    also: Mapping[str, Kind] | None = None,
) -> tuple[pl.DataFrame, dict[str, Kind], Spelling]:
    """The frame with numbers and dates parsed, each column's kind, and the spelling used.

    The spelling of the columns `also` is settled for those kinds, though they are not modelled.
    """
    kinds = {values.name: declared.get(values.name) or kind_of_values(values) for values in frame}
    written = kinds | dict(also or {}) | ({time: "date"} if time else {})
    dates = (
        c for c in frame if written[c.name] == kinds[c.name] == "date" and c.dtype == pl.String
    )
    frame = frame.with_columns(times for times in map(iso_dates, dates) if times is not None)
    spelling = settled(((values, written[values.name]) for values in frame), spelling)
    spelling = with_time_unit(spelling, frame.get_column(time)) if time else spelling

    def read(values: pl.Series) -> pl.Series:
        kind = kinds[values.name]
        if values.name == time:
            return as_times(values, spelling)
        if kind not in UNMODELLED:
            values = convert(values, kind, spelling)
        if values.name not in declared and _identifies_rows(values, kind):
            kinds[values.name] = "id"
        elif values.name not in declared and kind in ("number", "level"):
            kinds[values.name] = "entity" if holds_identifiers(values) else kind
        return values

    return read_each(read, frame, time), kinds, spelling


def dates_in(values: pl.Series) -> pl.Series | None:
    """A column that was not typed, if it holds dates and they can be read."""
    try:
        return convert(values, "date", Spelling()) if kind_of_values(values) == "date" else None
    except DataError:
        return None


def _sample(values: pl.Series) -> pl.Series:
    present = values if values.count() > 0.5 * len(values) else values.drop_nulls()
    return present.gather_every(1 + len(present) // _SAMPLE).drop_nulls()


def kind_of_values(values: pl.Series) -> Kind:
    dtype = values.dtype
    if values.null_count() == len(values):
        return "ignored"
    if dtype.is_nested() or dtype == pl.Object:
        warnings.warn(f"Left out {values.name!r}, whose cells are no single values.", Note, 2)
        return "ignored"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype.is_numeric() or dtype.is_temporal():
        return "number"
    if dtype != pl.String:
        return "level"
    written = tidied(_sample(values)).drop_nulls()
    if written.is_empty():
        return "level"
    if _mostly(written, NUMBER_START) and _are_numbers(written):
        return "level" if _are_codes(values, written) else "number"
    if _are_dates(written.gather_every(1 + len(written) // 500)):
        return "date"
    return "text" if _is_prose(_sample(values)) else "level"


def _mostly(written: pl.Series, pattern: str) -> bool:
    return bool(written.str.contains(pattern).sum() >= _MOSTLY * len(written))


def _are_numbers(written: pl.Series) -> bool:
    numbers = read_numbers(written, ".")
    if numbers.count() < len(written):
        numbers = max(numbers, read_numbers(written, ","), key=pl.Series.count)
    if numbers.count() == len(written):
        return True
    # Words that recur beside a handful of numbers are levels, such as 0, 1, 2 and "3+".
    return numbers.count() >= _MOSTLY * len(written) and (
        numbers.n_unique() > 12 or numbers.null_count() <= max(1, 0.005 * len(written))
    )


def _are_codes(values: pl.Series, written: pl.Series) -> bool:
    """Mostly digits, but some keep a leading zero or have a letter: 007, 008.45, V57, 85123A."""
    odd = values.filter(values.str.contains(_CODE)).str.strip_chars()
    lettered, decimal = odd.str.contains(r"\pL"), odd.str.contains(".", literal=True)
    if lettered.sum() > 1 or (~lettered & ~decimal).any():
        return True
    if not (~lettered).any():
        return False
    # Amounts that a mainframe padded all have as many decimals, and seldom repeat.
    decimals = written.str.extract(r"\.(\d+)$").str.len_bytes()
    return decimals.n_unique() > 1 or written.n_unique() < len(written) / 5


def _are_dates(written: pl.Series) -> bool:
    if not _mostly(written, DATE_START):
        return False
    if _mostly(written, _VERSION) and written.str.extract(r"^(\d+)").n_unique() <= _FEW_RELEASES:
        return False
    if _mostly(written, r"^\d{4}\D\d\d?$") and not _mostly(written, "^(19|20)"):
        return False
    return max(map(pl.Series.count, date_readings(written).values())) >= _MOSTLY * len(written)


def _is_prose(written: pl.Series) -> bool:
    """Sentences are long and varied. Short ones differ from names in their lower-case words."""
    distinct = written.unique()
    variety = len(distinct) / len(written)
    if len(distinct) < 10 or (variety < 0.1 and len(distinct) < 2000):
        return False
    spaced = distinct.str.count_matches(r"\S*\p{L}\S*")
    unspaced = distinct.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")
    words = np.mean((spaced + unspaced / 2).to_numpy())
    lower_case = np.mean(distinct.str.contains(r" \p{Ll}{2}").to_numpy())
    return bool(words >= 6 or (words >= 2.5 and variety > 0.3 and lower_case > 0.5))


def _identifies_rows(values: pl.Series, kind: Kind) -> bool:
    if kind not in ("number", "level") or values.count() < _FEWEST_FOR_AN_ID:
        return False
    present = values.head(10 * _SAMPLE).drop_nulls()
    if present.head(2000).n_unique() < 0.9 * min(len(present), 2000) or present.is_empty():
        return False
    if kind == "level":
        return present.n_unique() > 0.95 * len(present)
    numbers = present.to_numpy()
    if not (np.isfinite(numbers).all() and (numbers == np.rint(numbers)).all()):
        return False
    distinct = present.n_unique()
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", values.name)
    if not words or _ID_WORDS & {word.lower() for word in words}:
        return distinct > 0.95 * len(present)
    if distinct < len(present) or len(present) < 100:
        return False
    low, high = int(numbers.min()), int(numbers.max())
    # A quantity this dense would repeat itself by chance, and would not keep to one width.
    too_dense = len(present) ** 2 > 40 * (high - low)
    one_width = low >= 10**7 and len(str(low)) == len(str(high))
    return too_dense or (one_width and not re.search("time|date|_at$", values.name.lower()))
