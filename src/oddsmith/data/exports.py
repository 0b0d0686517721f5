"""Tagged exports of bibliographic records: RIS, PubMed's format and Web of Science's.

Each becomes RIS, which keeps every field, however often its tag repeats.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from oddsmith.data.decoding import as_utf8
from oddsmith.data.source import Reading, Source
from oddsmith.errors import DataError

Fields = list[tuple[str, str]]
EXPORTS = (".ris", ".nbib", ".medline", ".ciw")
RECORD = "ris_record"
# The RIS tags of each field, the usual one first.
TAGS = {
    "title": ("TI", "T1", "CT", "BT"),
    "abstract": ("AB", "N2"),
    "authors": ("AU", "A1"),
    "year": ("PY", "Y1"),
    "journal": ("JO", "JF", "T2", "JA"),
    "doi": ("DO",),
}
_LISTS = ("AU", "A1", "A2", "KW", "UR", "AF", "CR")  # A further line is a further value.
_LINES = {
    "RIS": re.compile(r"([A-Z][A-Z0-9])  ?-(?: (.*)|$)"),
    "PubMed": re.compile(r"(?=.{4}-)([A-Z]{2,4}) *- ?(.*)"),
    "Web of Science": re.compile(r"([A-Z][A-Z0-9])(?: (.*)|$)"),
}
_OPENINGS = {"PubMed": r"PMID- ", "Web of Science": r"PT [A-Z]\s*$", "RIS": r"[A-Z][A-Z0-9]  ?- "}
_PUBMED = {
    "TI": "TI",
    "BTI": "BT",
    "AB": "AB",
    "FAU": "AU",
    "DP": "PY",
    "JT": "JO",
    "VI": "VL",
    "IP": "IS",
    "IS": "SN",
    "PG": "SP",
    "MH": "KW",
    "OT": "KW",
    "AD": "AD",
    "LA": "LA",
    "PMID": "AN",
    "TA": "J2",
    "PT": "M3",
    "OAB": "N2",
}
_WEB_OF_SCIENCE = {
    "TI": "TI",
    "AB": "AB",
    "AU": "AU",
    "PY": "PY",
    "SO": "JO",
    "VL": "VL",
    "IS": "IS",
    "BP": "SP",
    "EP": "EP",
    "DI": "DO",
    "DE": "KW",
    "ID": "KW",
    "SN": "SN",
    "LA": "LA",
    "UT": "AN",
    "C1": "AD",
    "DT": "M3",
    "PU": "PB",
    "J9": "J2",
}


def is_export(path: Path, reading: Reading) -> bool:
    """Several databases save theirs as .txt."""
    with as_utf8(path, reading.encoding) as file:
        head = file.read(2**16).decode(errors="ignore")
    return bool(re.search(r"(?m)^(PMID- |TY  ?- |PT [A-Z]\s*$)", head))


def read_export(path: Path, reading: Reading) -> Source:
    """`RECORD` keeps each record as RIS, for writing it back."""
    with as_utf8(path, reading.encoding, reading.tell) as file:
        # Files that were joined keep their byte order marks.
        lines = file.read().decode().replace("\ufeff", "\n").split("\n")
    records = [_in_ris_tags(form, fields) for form, fields in _records(lines)]
    if not records:
        raise DataError("there is no record. Export as RIS, or in PubMed's format.")
    columns = {name: [_value(fields, name) for fields in records] for name in TAGS}
    columns |= {"pmid": list(map(_pmid, records)), RECORD: list(map(as_text, records))}
    frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return Source(frame, [(path, frame.height)])


def _records(lines: Iterable[str]) -> Iterator[tuple[str, Fields]]:
    """Each record's format and fields. Between records, whatever opens none is passed over."""
    form, fields = "", Fields()
    for line in filter(None, map(str.rstrip, lines)):
        opens = next((name for name, start in _OPENINGS.items() if re.match(start, line)), "")
        is_type = opens == "RIS" and line.startswith("TY")
        # PubMed's records have no last line, and a joined export may lack one.
        if (form == "PubMed" and (is_type or opens == form)) or (is_type and "TY" in dict(fields)):
            yield form, fields
            form, fields = "", []
        if not (form := form or opens):
            continue
        if not (tagged := _LINES[form].fullmatch(line)):
            tag, value = fields.pop()
            more = line.strip()
            fields += [(tag, value), (tag, more)] if tag in _LISTS else [(tag, f"{value} {more}")]
        elif tagged[1] == "ER" and form != "PubMed":
            yield form, fields
            form, fields = "", []
        else:
            fields.append((tagged[1], (tagged[2] or "").strip()))
    if form == "PubMed":
        yield form, fields
    elif form:
        raise DataError("the last record has no ER line, so the export is not whole. Export again.")


def _in_ris_tags(form: str, fields: Fields) -> Fields:
    """A field with no tag in RIS becomes a note."""
    if form == "RIS":
        return fields
    tags = _PUBMED if form == "PubMed" else _WEB_OF_SCIENCE
    if "FAU" not in dict(fields):
        tags = tags | {"AU": "AU"}
    dois = [value.removesuffix(" [doi]") for _, value in fields if value.endswith(" [doi]")]
    return [
        ("TY", "JOUR"),
        *((tags[tag], value) for tag, value in fields if tag in tags),
        *(("DO", doi) for doi in dois[:1]),
        ("DB", form),
        *(("N1", f"{tag}: {value}") for tag, value in fields if tag not in tags),
    ]


def _value(fields: Fields, name: str) -> str | None:
    for wanted in TAGS[name]:
        if values := [value.strip() for tag, value in fields if tag == wanted and value]:
            if name == "year" and (year := re.search(r"\d{4}", values[0])):
                return year[0]
            joint = {"abstract": " ", "authors": "; "}.get(name)
            return joint.join(values) if joint else values[0]
    return None


def _pmid(fields: Fields) -> str | None:
    """Embase puts it in C5. An accession number is one only if PubMed gave it."""
    database = " ".join(value for tag, value in fields if tag in ("DB", "DP")).lower()
    own = dict(fields)
    if "embase" in database:
        number = own.get("C5", "")
    elif re.search("pubmed|medline|nlm", database):
        number = own.get("AN", "")
    else:
        number = next((value[4:] for _, value in fields if value.startswith("PM: ")), "")
    return number if number.isdecimal() else None


def as_text(fields: Fields) -> str:
    """One record without its last line, so that fields can be added. RIS wants the type first."""
    kind = next((value for tag, value in fields if tag == "TY"), "JOUR")
    return tagged_lines([("TY", kind), *(field for field in fields if field[0] != "TY")])


def tagged_lines(fields: Fields) -> str:
    return "".join(f"{tag}  - {' '.join(value.splitlines())}\n" for tag, value in fields)
