"""Numbers as people write them: `$60,000.00`, `1.234,56`, `(500)`, `12%`."""

import warnings

import polars as pl

from oddsmith.data.spelling import Decimal, first_row, select, tidied
from oddsmith.errors import DataError, Note, listed

# ISO 4217, without the codes that are common words, and the signs that are written in letters.
_CODES = """aed afn amd aoa ars aud azn bam bbd bdt bgn bhd bif bmd bnd bob brl bsd bwp byn bzd cad
cdf chf clp cnh cny cop crc cve czk djf dkk dop dzd egp etb eur fjd gbp gel ghs gmd gnf gtq gyd hkd
hnl hrk htg huf idr ils inr iqd irr isk jmd jod jpy kes kgs khr krw kwd kyd kzt lak lbp lkr lrd lsl
lyd mad mdl mga mkd mmk mnt mop mur mvr mwk mxn myr mzn nad ngn nio nok npr nzd omr pab pen pgk php
pkr pln pyg qar rmb ron rsd rub rwf sar scr sdg sek sgd sle sos srd syp szl thb tjs tmt tnd try ttd
twd tzs uah ugx usd uyu uzs ves vnd xaf xcd xof xpf yer zar zmw
zł kr kč ft lei лв руб грн rs rp rm tl ksh"""  # noqa: RUF001
_CURRENCY = rf"(?:us|ca|au|nz|hk|mx|nt|[racs])?\p{{Sc}}|円|元|\b(?:{'|'.join(_CODES.split())})\b\.?"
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
        .str.strip_prefix("'")  # It guards a minus sign from a spreadsheet.
        .str.replace_all(_CURRENCY, "")
        .str.replace(r"^(.*\d)\s*(?:dr\.?)\s*$", "-${1}")
        .str.replace(r"(\d)\s*(?:cr\.?|[.,]-)\s*$", "${1}")
        .str.replace_all(r"(\d)[ '\u2019](\d{3})\b", "${1}${2}")
        .str.replace_all(r"(\d)[ '\u2019]((?:\d{3})+)\b", "${1}${2}")
        .str.replace(r"^\s*(?:[-\u2212]\s*(.*)|\(\s*(.*)\)|(.*\d)-)\s*$", "-${1}${2}${3}")
        .str.replace(r"^([-+])\s+", "${1}")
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
    currencies = values.filter(numbers.is_not_null()).str.extract(f"({_CURRENCY})").drop_nulls()
    if currencies.n_unique() > 1:
        named = listed(sorted(currencies.str.to_uppercase().unique()))
        warnings.warn(f"Column {written.name!r} mixes {named}, and none is converted.", Note, 2)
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
