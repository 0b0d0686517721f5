"""Exports of bibliographic records, in RIS or PubMed format."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.decoding import as_utf8
from oddsmith.data.frames import find_column, folded_name
from oddsmith.data.source import Reading, Source
from oddsmith.errors import DataError, from_extra

EXPORTS = (".ris", ".nbib", ".medline")
RECORD = "ris_record"
_FIELDS = {
    "title": ("title", "primary_title"),
    "abstract": ("abstract", "notes_abstract"),
    "authors": ("authors", "first_authors"),
    "year": ("year", "publication_year"),
    "journal": ("journal_name", "alternate_title3", "secondary_title"),
    "doi": ("doi",),
}
_SHORTEST_TITLE = 20  # Many different papers are called "Editorial".
_PUBMED = re.compile(r"^PMID- ", re.MULTILINE)
_RIS = re.compile(r"^TY  - ", re.MULTILINE)


def are_references(columns: Sequence[str]) -> bool:
    return {"title", "abstract"} <= set(map(folded_name, columns))


def is_export(path: Path, reading: Reading) -> bool:
    """PubMed saves its format as .txt, and some databases save RIS so."""
    if path.suffix.lower() != ".txt":
        return path.suffix.lower() in EXPORTS
    with as_utf8(path, reading.encoding) as file:
        head = file.read(2000).decode(errors="ignore")
    return bool(_PUBMED.search(head) or _RIS.search(head))


def read_export(path: Path, reading: Reading) -> Source:
    """`RECORD` keeps all of each record's fields, for writing it back."""
    with as_utf8(path, reading.encoding) as file:
        text = "\n".join(line for line in file.read().decode().split("\n") if line.strip())
    if _PUBMED.search(text):
        records = list(_from_pubmed(text))
    else:
        records = from_extra("rispy", "text", "Reading RIS").loads(text)
        if len(records) < len(_RIS.findall(text)):
            raise DataError("a record has no ER line, so the export is not whole. Export it again.")
    if not records:
        raise DataError("there is no RIS or PubMed record. Export in one of those formats.")

    def first(record: dict[str, Any], tags: Sequence[str]) -> str | None:
        value = next((record[tag] for tag in tags if record.get(tag)), None)
        return "; ".join(value) if isinstance(value, list) else value

    columns = {name: [first(record, tags) for record in records] for name, tags in _FIELDS.items()}
    columns["pmid"] = [_pmid(record) for record in records]
    columns[RECORD] = [json.dumps(record) for record in records]
    frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return Source(frame, [(path, frame.height)], aside=frame.columns[2:])


def _from_pubmed(text: str) -> Iterator[dict[str, Any]]:
    """In the words of RIS."""
    medline = from_extra("Bio.Medline", "text", "Reading PubMed exports")
    for record in medline.parse(io.StringIO(_PUBMED.sub("\nPMID- ", text).lstrip() + "\n", None)):
        dois = re.findall(
            r"(\S+) \[doi\]", " ".join([*record.get("AID", []), record.get("LID", "")])
        )
        fields = {
            "type_of_reference": "JOUR",
            "title": record.get("TI") or record.get("BTI"),
            "abstract": record.get("AB"),
            "authors": record.get("FAU") or record.get("AU"),
            "year": record.get("DP", "")[:4],
            "journal_name": record.get("JT"),
            "volume": record.get("VI"),
            "number": record.get("IP"),
            "start_page": record.get("PG"),
            "keywords": record.get("MH"),
            "doi": dois[0] if dois else None,
            "accession_number": record.get("PMID"),
            "name_of_database": "PubMed",
        }
        yield {name: value for name, value in fields.items() if value}


def _pmid(record: dict[str, Any]) -> str | None:
    """Embase puts it in C5. An accession number is one only if PubMed gave it."""
    database = f"{record.get('name_of_database')} {record.get('database_provider')}".lower()
    number = str(record.get("custom5", "") if "embase" in database else "")
    if not number and re.search("pubmed|medline|nlm", database):
        number = str(record.get("accession_number", ""))
    return number if number.isdecimal() else None


def first_copies(frame: pl.DataFrame) -> Array:
    """For each record, the first that shares its DOI, its PMID or, failing those, its title."""

    def keys(name: str, noise: str) -> list[str | None]:
        found = find_column(frame, name)
        values = frame.get_column(found).cast(pl.String) if found else pl.Series([""] * len(frame))
        return values.str.to_lowercase().str.replace_all(noise, "").to_list()

    dois, pmids = keys("doi", r"^.*?doi(\.org/|:)|\s"), keys("pmid", r"\D")
    titles = keys("title", r"[^\p{L}\p{N}]")
    seen: dict[tuple[str, str | None], int] = {}
    firsts = np.arange(frame.height)
    for row, (doi, pmid, title) in enumerate(zip(dois, pmids, titles, strict=True)):
        known = [key for key in (("doi", doi), ("pmid", pmid)) if key[1]]
        if len((title or "").encode()) >= _SHORTEST_TITLE:
            other = seen.get(("title", title), row)
            differs = any(
                ids[row] and ids[other] and ids[row] != ids[other] for ids in (dois, pmids)
            )
            known += [("title", title)] * (not differs)
        copies = {int(firsts[seen[key]]) for key in known if key in seen} | {row}
        firsts[row] = min(copies)
        for joined in copies - {row, min(copies)}:  # This record shows that two others are one.
            firsts[firsts == joined] = min(copies)
        for key in known:
            seen.setdefault(key, row)
    return firsts


def once_each(source: Source, reading: Reading, label: str | None = None) -> Source:
    """One copy of each record: the one with the longest abstract, and the highest `label`."""
    frame = source.frame
    abstract = find_column(frame, "abstract")
    length = frame[abstract].cast(pl.String).str.len_bytes().fill_null(0) if abstract else 0
    copies = pl.DataFrame({"first": first_copies(frame)}).with_columns(length=length)
    best = copies.with_row_index().sort("length", descending=True, maintain_order=True)
    kept = np.sort(best.unique("first", keep="first")["index"].to_numpy().astype(int))
    if len(kept) < frame.height:
        reading.tell(f"Counted {frame.height - len(kept):,} repeated records once.")
    if label:
        highest = copies.with_columns(label=frame[label]).select(
            pl.col("label").max().over("first")
        )
        if changed := (highest["label"] != frame[label]).sum():
            reading.tell(f"{changed:,} excluded records are also included, and count as included.")
        frame = frame.with_columns(highest["label"].alias(label))
    return Source(frame, source.ends, source.lines, source.rows, aside=source.aside).taking(kept)


def as_ris(frame: pl.DataFrame, notes: Sequence[str]) -> str:
    """The records as they were read, or as their columns give them, each with one more note."""
    columns = {tags[0]: find_column(frame, name) for name, tags in _FIELDS.items()}
    records = []
    for row, note in zip(frame.iter_rows(named=True), notes, strict=True):
        if row.get(RECORD):
            record = json.loads(row[RECORD])
        else:
            record = {
                tag: " ".join(str(row[c]).split()) for tag, c in columns.items() if c and row[c]
            }
            record |= {"authors": record["authors"].split("; ")} if "authors" in record else {}
        record["notes"] = [*record.get("notes", []), " ".join(note.split())]
        records.append({"type_of_reference": "JOUR"} | record)
    return from_extra("rispy", "text", "Writing RIS").dumps(records)
