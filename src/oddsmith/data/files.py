"""Reading any supported file, whole or a piece at a time."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import polars as pl

from oddsmith.data.delimited import delimited_pieces
from oddsmith.data.exports import EXPORTS, is_export, read_export
from oddsmith.data.frames import find_column, find_columns, reference_columns, without_patterns
from oddsmith.data.infer import typed
from oddsmith.data.json_lines import json_pieces
from oddsmith.data.labels import natural
from oddsmith.data.parquet import PARQUET, ParquetPiece, files_in, pieces_of
from oddsmith.data.references import once_each, reference_kinds
from oddsmith.data.source import Reading, Source, held_bytes, joined, unreadable
from oddsmith.data.spelling import DateOrder, Decimal, Spelling
from oddsmith.data.workbooks import WORKBOOKS, read_workbook
from oddsmith.errors import DataError, Note, listed
from oddsmith.execution.memory import memory_limit

JSON_LINES = (".jsonl", ".ndjson", ".json")
INCLUDED = "included"
_PARQUET_PIECE_BYTES = 2**28
_HELD_PART = 0.3  # Of the memory, at most, for the rows as they are read.


class TooLargeError(DataError):
    """The rows do not fit in memory at once."""


def warn(note: str) -> None:
    warnings.warn(note, Note, stacklevel=2)


_AS_WRITTEN = Reading(tell=warn)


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
    reading = Reading(names, encoding, sheet, skip_bad_rows, spelling, tell=warn)
    source = read_source([Path(path) for path in paths], reading.parsing((), but=True))
    kinds = reference_kinds(source.frame.columns)
    with source.sound(lambda rows: typed(rows, kinds, spelling), reading).blamed() as frame:
        return without_patterns(typed(frame, kinds, spelling)[0], undo=True)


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
    if name is None or ending(Path(source.ends[0][0])) in PARQUET:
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
    for path, folder in _files(paths):
        with Source(pl.DataFrame(), [(path, 0)]).blamed():
            for piece in _pieces(path, folder, reading, parquet_bytes):
                piece = replace(piece, frame=without_patterns(piece.frame))
                if columns and columns != piece.frame.columns:
                    piece = replace(piece, frame=_named_as(piece.frame, columns, path, reading))
                columns = columns or piece.frame.columns
                yield piece


def parquet_pieces(paths: Sequence[Path], size: int | None = None) -> list[ParquetPiece] | None:
    """None unless every file is Parquet."""
    pieces = []
    for path, folder in _files(paths):
        if ending(path) not in PARQUET:
            return None
        with Source(pl.DataFrame(), [(path, 0)]).blamed():
            pieces += pieces_of(path, folder, size or _usual_piece())
    return pieces


def _usual_piece() -> int:
    return min(_PARQUET_PIECE_BYTES, memory_limit() // 50)


def _files(paths: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each file, and the folder that stood for it or else its own."""
    for path in paths:
        with Source(pl.DataFrame(), [(path, 0)]).blamed():
            inside = files_in(path) if path.is_dir() else []
            if not (inside or path.is_file()):
                raise DataError(
                    "there is no such file, nor a folder of Parquet files. Check the path."
                )
        yield from [(file, path) for file in inside] or [(path, path.parent)]


def ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _pieces(path: Path, folder: Path, reading: Reading, size: int | None) -> Iterator[Source]:
    try:
        if ending(path) in PARQUET:
            yield from (piece.read() for piece in pieces_of(path, folder, size or _usual_piece()))
        elif ending(path) in JSON_LINES:
            yield from json_pieces(path, reading)
        elif ending(path) in WORKBOOKS:
            yield read_workbook(path, reading)
        elif ending(path) in EXPORTS or (ending(path) == ".txt" and is_export(path, reading)):
            yield read_export(path, reading)
        else:
            yield from delimited_pieces(path, reading)
    except pl.exceptions.PolarsError as error:
        raise unreadable(error) from None


def _named_as(
    frame: pl.DataFrame, columns: list[str], path: Path, reading: Reading
) -> pl.DataFrame:
    """Each database exports its own columns, and a JSON record leaves out what it lacks."""
    matches = find_columns(frame, columns)
    found = {match: name for name, match in reversed(matches.items())}
    odd = [name for name, match in matches.items() if not match]
    odd = list(filter(reading.is_needed, odd + [n for n in frame.columns if n not in found]))
    are_references = reference_columns(columns) and reference_columns(frame.columns)
    if odd and not are_references and ending(path) not in JSON_LINES:
        raise DataError(
            f"the columns differ from the first file's in {listed(sorted(odd))}. "
            "Give files with the same columns."
        )
    return pl.DataFrame([column.alias(found.get(column.name, column.name)) for column in frame])
