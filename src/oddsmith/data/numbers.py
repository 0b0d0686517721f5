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


def number_readings(written: pl.Series) -> dict[str, pl.Series]:
    """The values under each decimal mark."""
    plain = written.cast(pl.Float64, strict=False)
    if plain.null_count() == written.null_count():
        grouped = written.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
        return {".": plain, ",": (1000 * plain).zip_with(grouped, plain.clear(len(plain)))}
    values = tidied(written)
    readings: dict[str, pl.Series] = {mark: _read_as(values, mark) for mark in _SPELLINGS}
    return readings


def read_numbers(written: pl.Series, decimal: Decimal | None) -> pl.Series:
    """Numbers, with null where a value is missing or is no number under that decimal mark."""
    first = written.head(100)
    for dtype in (pl.Int64, pl.Float64)[: 1 if decimal == "," else 2]:
        if first.cast(dtype, strict=False).null_count() == first.null_count():
            plain = written.cast(dtype, strict=False)
            if plain.null_count() == written.null_count():
                return plain
    values = tidied(written)
    numbers = _read_as(values, decimal or ".")
    if decimal is None:
        doubtful = values.str.contains(r"^[^.,$£¥円]*,[^.,$£¥円]*$") & numbers.is_not_null()
        if doubtful.any():
            row = first_row(doubtful)
            raise DataError(
                f"the comma in {written[row]!r} could mark thousands or decimals. "
                "Say which with --decimal point or --decimal comma.",
                written.name,
                row,
            )
    return numbers
