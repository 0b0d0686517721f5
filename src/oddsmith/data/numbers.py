"""Numbers as people write them: `$60,000.00`, `1.234,56`, `(500)`, `12%`."""

import polars as pl

from oddsmith.data.spelling import Decimal, first_row, select, tidied
from oddsmith.errors import DataError

_CURRENCY = r"(?:us|[rac])?\p{Sc}|円|元|\b(?:usd|eur|gbp|jpy|chf|cny)\b"
NUMBER_START = rf"^\W*(?:{_CURRENCY})?\W*\d|^[-+]?inf"  # A quick test, of tidied values.
_EXPONENT = r"(?:e[-+]?\d+)?"
_SPELLINGS: dict[Decimal, str] = {
    ".": rf"^[-+]?(?:\d*|[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}})(?:\.\d*)?{_EXPONENT}$|^[-+]?inf",
    ",": rf"^[-+]?(?:\d*|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d*)?{_EXPONENT}$|^[-+]?inf",
}


def _read_as(written: pl.Series, decimal: Decimal) -> pl.Series:
    bare = (
        pl.first()
        .str.normalize("NFKC")
        .str.replace_all(_CURRENCY, "")
        .str.replace_all(r"(\d)[ '\u2019](\d{3})\b", "${1}${2}")
        .str.replace_all(r"(\d)[ '\u2019]((?:\d{3})+)\b", "${1}${2}")
        .str.replace(r"^\s*(?:[-\u2212]\s*(.*)|\(\s*(.*)\)|(.*\d)-)\s*$", "-${1}${2}${3}")
        .str.strip_chars("% ")
    )
    digits = bare.str.replace_all("," if decimal == "." else ".", "", literal=True)
    number = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    scale = pl.when(pl.first().str.ends_with("%")).then(100.0).otherwise(1.0)
    return select(written, pl.when(bare.str.contains(_SPELLINGS[decimal])).then(number / scale))


def decimal_shown(written: pl.Series) -> Decimal | None:
    """The decimal mark under which more of the values are numbers, if there is one."""
    values = tidied(written).drop_nulls()
    values = values.filter(values.str.contains("[.,]")).unique()
    if values.is_empty():
        return None
    point, comma = (_read_as(values, mark).count() for mark in _SPELLINGS)
    if point == comma:
        return "." if point and values.str.contains(r"[$£¥円]").any() else None
    return "." if point > comma else ","


def read_numbers(written: pl.Series, decimal: Decimal | None) -> pl.Series:
    """Numbers, with null where a value is missing or is no number.

    The column's own values settle its decimal mark; `decimal` is for those that cannot.
    """
    first = written.head(100)
    for dtype in (pl.Int64, pl.Float64)[: 1 if decimal == "," else 2]:
        if first.cast(dtype, strict=False).null_count() == first.null_count():
            plain = written.cast(dtype, strict=False)
            if plain.null_count() == written.null_count():
                return plain
    values = tidied(written)
    decimal = decimal_shown(values) or decimal
    numbers = _read_as(values, decimal or ".")
    if decimal is None:
        doubtful = values.str.contains(",", literal=True) & numbers.is_not_null()
        if doubtful.any():
            row = first_row(doubtful)
            raise DataError(
                f"the comma in {written[row]!r} could mark thousands or decimals. "
                "Say which with --decimal point or --decimal comma.",
                written.name,
                row,
            )
    return numbers
