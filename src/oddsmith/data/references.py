"""Tables of bibliographic records: which columns are modelled, and which rows are copies."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.exports import RECORD, TAGS, as_text, tagged_lines
from oddsmith.data.frames import find_column, find_columns, reference_columns
from oddsmith.data.source import Reading, Source
from oddsmith.data.table import Kind
from oddsmith.errors import OddsmithError

_SHORTEST_TITLE = 20  # Many different papers are called "Editorial".
_ALIKE = 0.92
_MORE_TAGS = {"volume": "VL", "issue": "IS", "pages": "SP", "keywords": "KW", "url": "UR"}


def reference_kinds(columns: Sequence[str], screened: bool = False) -> dict[str, Kind]:
    """Of a database's export only the title and abstract are modelled, unless the user asks."""
    fields = reference_columns(columns)
    if len(fields) < (2 if screened else 4):
        return {}
    texts = fields["title"], fields["abstract"]
    return {name: "text" if name in texts else "ignored" for name in columns}


@dataclass(frozen=True)
class _Record:
    title: str
    doi: str
    pmid: str
    year: str

    def may_be(self, other: "_Record", shared: str) -> bool:
        """A book's chapters share a DOI, and a yearly report keeps its title."""
        if shared == "pmid":
            return True
        if self.pmid and other.pmid and self.pmid != other.pmid:
            return False
        if shared == "title":
            apart = self.year and other.year and abs(int(self.year) - int(other.year)) > 1
            return not (apart or (self.doi and other.doi and self.doi != other.doi))
        shorter, longer = sorted([self.title, other.title], key=len)
        if not shorter or shorter == longer:
            return shorter == longer and bool(shorter)
        if _numbering(shorter) != _numbering(longer):
            return False
        lacks_subtitle = len(shorter) >= _SHORTEST_TITLE and longer.startswith(f"{shorter} ")
        matcher = SequenceMatcher(None, shorter, longer, autojunk=False)
        return lacks_subtitle or (matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE)


def _numbering(title: str) -> list[str]:
    return re.findall(r"\d+|\b[ivx]+\b|(?<=part )\w+", title)


def first_copies(frame: pl.DataFrame) -> Array:
    """For each record, the first that shares its PMID, its title, or a DOI and a like title."""

    def keys(name: str, noise: str, gap: str = "") -> list[str]:
        found = find_column(frame, name)
        values = frame.get_column(found).cast(pl.String) if found else pl.Series([""] * len(frame))
        folded = values.fill_null("").str.to_lowercase().str.replace_all(noise, gap)
        return folded.str.strip_chars().to_list()

    titles, dois = keys("title", r"[^\p{L}\p{N}]+", " "), keys("doi", r"^.*?doi(\.org/|:)|\s")
    years = [year[:4] for year in keys("year", r"[^0-9]")]
    records = list(map(_Record, titles, dois, keys("pmid", r"\.0$|\D"), years))
    seen: dict[tuple[str, str], list[int]] = {}
    firsts = np.arange(frame.height)
    for row, record in enumerate(records):
        title = record.title.replace(" ", "")
        title *= len(title.encode()) >= _SHORTEST_TITLE
        copies = {row}
        for key in (("doi", record.doi), ("pmid", record.pmid), ("title", title)):
            earlier = seen.setdefault(key, []) if key[1] else []
            copy = next((n for n in earlier if record.may_be(records[n], key[0])), None)
            if copy is None:
                earlier.append(row)
            else:
                copies.add(int(firsts[copy]))
        firsts[row] = min(copies)
        for joined in copies - {row, min(copies)}:  # This record shows that two others are one.
            firsts[firsts == joined] = min(copies)
    return firsts


def once_each(source: Source, reading: Reading, label: str | None = None) -> Source:
    """One copy of each record: the one with the longest abstract, and the highest `label`."""
    frame = source.frame
    if not (fields := reference_columns(frame.columns)):
        return source
    length = frame.get_column(fields["abstract"]).cast(pl.String).str.len_bytes().fill_null(0)
    copies = pl.DataFrame({"first": first_copies(frame), "length": length})
    best = copies.with_row_index().sort("length", descending=True, maintain_order=True)
    kept = np.sort(best.unique("first", keep="first")["index"].to_numpy().astype(int))
    if len(dropped := np.setdiff1d(np.arange(frame.height), kept)):
        reading.tell(f"Counted repeated records once, leaving out {source.named(dropped)}.")
    if label:
        highest = copies.with_columns(label=frame[label]).select(
            pl.col("label").max().over("first")
        )
        if changed := (highest["label"] != frame[label]).sum():
            reading.tell(f"{changed:,} excluded records are also included, and count as included.")
        frame = frame.with_columns(highest["label"].alias(label))
    return replace(source, frame=frame).taking(kept)


def as_ris(frame: pl.DataFrame, notes: Sequence[str]) -> str:
    """The records as they were read, or as their columns give them, each with one more note."""
    tags = {name: tags[0] for name, tags in TAGS.items()} | _MORE_TAGS
    columns = {tags[name]: found for name, found in find_columns(frame, tags).items() if found}
    if "TI" not in columns:
        raise OddsmithError(
            "RIS needs a column named title. Rename one, or write CSV with --ranked."
        )
    records = []
    for row, note in zip(frame.iter_rows(named=True), notes, strict=True):
        fields = [
            (tag, value.strip())
            for tag, name in columns.items()
            if row[name] is not None
            for value in (str(row[name]).split(";") if tag in ("AU", "KW") else [str(row[name])])
        ]
        records.append(
            (row.get(RECORD) or as_text(fields)) + tagged_lines([("N1", note), ("ER", "")])
        )
    return "\n".join(records)
