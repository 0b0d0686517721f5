"""Reading any supported file, whole or a piece at a time."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from oddsmith.data.delimited import delimited_pieces
from oddsmith.data.frames import find_column, find_columns
from oddsmith.data.infer import typed
from oddsmith.data.json_lines import json_pieces
from oddsmith.data.labels import natural
from oddsmith.data.references import is_export, once_each, read_export
from oddsmith.data.source import Reading, Source, joined
from oddsmith.data.spelling import DateOrder, Decimal, Spelling
from oddsmith.data.workbooks import WORKBOOKS, read_workbook
from oddsmith.errors import DataError, listed
from oddsmith.execution import spans
from oddsmith.execution.memory import memory_limit

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson", ".json")
INCLUDED = "included"
_TOTAL = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt|合計|合计|总计):?\s*$"
_PARQUET_PIECE_BYTES = 2**28
_AS_WRITTEN = Reading()
_HELD_PART = 0.3  # Of the memory, at most, for the rows as they are read.


class TooLargeError(DataError):
    """The rows do not fit in memory at once."""


def read(
    *paths: str | PathLike[str],
    names: Sequence[str] | str = (),
    skip_bad_rows: bool = False,
    decimal: Decimal | None = None,
    date_order: DateOrder | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """One or more files as a Polars frame, with numbers and dates typed as `fit` types them.

    The keywords are `fit`'s options of the same names; `decimal` is "." or ",".
    """
    spelling = Spelling(decimal, date_order)
    names = names.split(",") if isinstance(names, str) else names
    reading = Reading(names, encoding, sheet, skip_bad_rows, spelling, tell=warnings.warn)
    source = read_source([Path(path) for path in paths], reading.parsing((), but=True))
    kinds = dict.fromkeys(source.aside, "ignored")
    with source.sound(lambda rows: typed(rows, kinds, spelling), reading).blamed() as frame:  # type: ignore[arg-type]
        return typed(frame, kinds, spelling)[0]  # type: ignore[arg-type]


def read_source(
    paths: Sequence[Path], reading: Reading = _AS_WRITTEN, labels: str | None = None
) -> Source:
    """All the rows. In a text file, the column of `labels` gets its natural type."""
    parts, held, most = [], 0, _HELD_PART * memory_limit()
    too_large = TooLargeError(
        f"the rows need more than {most / 1e9:.1f} GB, which is too much of this machine's memory. "
        "Split the file, or save it as Parquet, which fit, predict and features read in pieces."
    )
    too_large.file = ", ".join(map(str, paths))
    if not fit_together(paths):
        raise too_large
    for part in read_pieces(paths, reading, parquet_bytes=int(most)):
        parts.append(part)
        if (held := held + held_bytes(part.frame)) > most:
            raise too_large
    source = joined(parts)
    # Times are used as whole arrays, and in one piece they are never copied for that.
    columns = [c.rechunk() if c.dtype == pl.Datetime else c for c in source.frame]
    return with_natural_labels(replace(source, frame=pl.DataFrame(columns)), labels)


def fit_together(paths: Sequence[Path]) -> bool:
    """As far as can be told before reading, which is for Parquet files."""
    pieces = (piece for path in paths for piece in parquet_pieces([path]) or [])
    return sum(piece.bytes for piece in pieces) <= _HELD_PART * memory_limit()


def with_natural_labels(source: Source, labels: str | None) -> Source:
    name = find_column(source.frame, labels)
    if name is None or _ending(Path(source.ends[0][0])) in PARQUET:
        return source
    return replace(source, frame=source.frame.with_columns(natural(source.frame.get_column(name))))


def read_screened(included: Sequence[Path], excluded: Sequence[Path], reading: Reading) -> Source:
    """Records of both kinds, once each, with 1 or 0 in the column `INCLUDED`."""
    whole = read_source([*included, *excluded], reading)
    labels = pl.int_range(pl.len()) < whole.ends[len(included) - 1][1]
    frame = whole.frame.with_columns(labels.cast(pl.Int8).alias(INCLUDED))
    return once_each(replace(whole, frame=frame), reading, INCLUDED)


def read_pieces(
    paths: Sequence[Path], reading: Reading, parquet_bytes: int | None = None
) -> Iterator[Source]:
    """At least one piece of each file. A folder stands for the Parquet files in it."""
    columns: list[str] = []
    for path in _files(paths):
        with Source(pl.DataFrame(), [(path, 0)]).blamed():
            for piece in _pieces(path, reading, parquet_bytes):
                if columns and columns != piece.frame.columns:
                    piece = replace(piece, frame=_named_as(piece.frame, columns, path))
                columns = columns or piece.frame.columns
                yield piece


@dataclass(frozen=True)
class ParquetPiece:
    """Rows that any process that sees the file can read."""

    path: Path
    span: slice
    bytes: int
    whole_path: Path

    def __len__(self) -> int:
        return self.span.stop - self.span.start

    def read(self) -> Source:
        rows = (
            pl.scan_parquet(self.whole_path, glob=False).slice(self.span.start, len(self)).collect()
        )
        return Source(rows, [(self.path, self.span.stop)], start=self.span.start)


def parquet_pieces(paths: Sequence[Path], size: int | None = None) -> list[ParquetPiece] | None:
    """Pieces of about `size` bytes in memory; None unless every file is Parquet."""
    pieces, size = [], size or min(_PARQUET_PIECE_BYTES, memory_limit() // 50)
    for path in _files(paths):
        if _ending(path) not in PARQUET:
            return None
        with Source(pl.DataFrame(), [(path, 0)]).blamed():
            try:
                scan = pl.scan_parquet(path, glob=False)
                rows, head = scan.select(pl.len()).collect().item(), scan.head(1000).collect()
            except pl.exceptions.PolarsError as error:
                raise _unreadable(error) from None
        each_row = max(held_bytes(head) / max(head.height, 1), 1)
        for span in spans(rows, max(1, int(size / each_row))) or [slice(0, 0)]:
            pieces.append(
                ParquetPiece(path, span, int(each_row * (span.stop - span.start)), path.resolve())
            )
    return pieces


def held_bytes(frame: pl.DataFrame) -> int:
    """Polars' own estimate leaves out the 16 bytes that each string takes."""
    return int(frame.estimated_size()) + 16 * frame.height * frame.dtypes.count(pl.String())


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        inside = (
            sorted(p for p in path.rglob("*") if _ending(p) in PARQUET) if path.is_dir() else []
        )
        if not (inside or path.is_file()):
            error = DataError(
                "there is no such file, nor a folder of Parquet files. Check the path."
            )
            error.file = str(path)
            raise error
        yield from (file for file in inside or [path] if file.is_file())


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _pieces(path: Path, reading: Reading, parquet_bytes: int | None) -> Iterator[Source]:
    try:
        if _ending(path) in PARQUET:
            yield from (piece.read() for piece in parquet_pieces([path], parquet_bytes) or [])
        elif _ending(path) in JSON_LINES:
            yield from json_pieces(path, reading)
        elif _ending(path) in WORKBOOKS:
            yield _without_total(read_workbook(path, reading), reading)
        elif is_export(path, reading):
            yield read_export(path, reading)
        else:
            pieces = delimited_pieces(path, reading)
            latest = next(pieces)
            for piece in pieces:
                yield latest
                latest = piece
            yield _without_total(latest, reading)
    except pl.exceptions.PolarsError as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> DataError:
    return DataError(f"the file cannot be read ({str(error).splitlines()[0]}). Save it again.")


def _without_total(piece: Source, reading: Reading) -> Source:
    """A spreadsheet's last row may sum up the others."""
    first = piece.frame.to_series() if piece.start + len(piece) > 1 else pl.Series([])
    if first.dtype != pl.String or not first.tail(1).str.contains(_TOTAL).any():
        return piece
    if first.str.contains(_TOTAL).sum() > 1 or None not in piece.frame.row(-1):
        return piece
    reading.tell(f"Left out the row of totals at the end of {piece.ends[0][0]}.")
    return piece.taking(np.arange(len(piece) - 1))


def _named_as(frame: pl.DataFrame, columns: list[str], path: Path) -> pl.DataFrame:
    matches = find_columns(frame, columns)
    found = {match: name for name, match in matches.items()}
    odd = [name for name, match in matches.items() if not match]
    odd += [name for name in frame.columns if name not in found]
    if odd and _ending(path) not in JSON_LINES:
        raise DataError(
            f"the columns differ from the first file's in {listed(sorted(odd))}. "
            "Give files with the same columns."
        )
    return pl.DataFrame([column.alias(found.get(column.name, column.name)) for column in frame])
