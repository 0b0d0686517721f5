"""CSV and its relatives, a piece at a time.

Polars parses a piece that is in good order. It cannot say which lines of any other are broken,
and takes a short line for missing values, so such a piece goes through the csv module.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import IO, Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.decoding import as_utf8
from oddsmith.data.header import FIRST_ROWS, LAST_ROWS, Cells, find_footer, find_header, footer_note
from oddsmith.data.source import SKIP, Reading, Source, counted, empty_rows_note
from oddsmith.errors import DataError
from oddsmith.jit import kernel

PIECE_BYTES = 2**24
_COLUMNS_FOR_A_PIECE = 250  # Each column of each piece has a fixed cost, so wide pieces are larger.
_MOST_PIECES_AS_ONE = 8
_TAIL_BYTES = 2**16
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")
_FRACTION = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class _Layout:
    """`fields` is how many a line has, with any empty ones after the named columns."""

    separator: str
    names: list[str]
    fields: int
    numbers: dict[int, Any]


@dataclass(frozen=True)
class _Parsed:
    """A piece's rows. The others count lines within it: each row's, and those that gave none."""

    frame: pl.DataFrame
    places: Array
    broken: list[int]
    empty: list[int]
    length: int


def delimited_pieces(path: Path, reading: Reading) -> Iterator[Source]:
    with as_utf8(path, reading.encoding, reading.tell) as file:
        origin = file.tell()
        top = _next_piece(file, 2**16, fewest_lines=20)
        separator = _separator(lines := _lines(top), path)
        first = list(islice(_records(_lines(_unescaped(top, separator)), separator), FIRST_ROWS))
        header = find_header([cells or [] for _, cells in first], reading.names)
        sample = [cells or [] for _, cells in first[header.start :]]
        sample = list(filter(any, sample[: find_footer(sample, len(header.names))]))
        fields = max(len(header.names), mode(map(len, sample)) if sample else 0)
        layout = _Layout(separator, header.names, fields, _numbers(header.names, sample, reading))
        reading.tell_of(path, header.notes)

        line = first[header.start][0] if header.start < len(first) else len(lines)
        file.seek(origin + len("".join(lines[:line]).encode()))
        start, broken, empty = 0, list[int](), list[int]()
        size = PIECE_BYTES * min(1 + fields // _COLUMNS_FOR_A_PIECE, _MOST_PIECES_AS_ONE)
        for piece, footer in _pieces(file, size, layout):
            piece = _unescaped(piece, separator)
            parsed = _quickly(piece, layout) or _carefully(piece, layout)
            broken += [line + 1 + place for place in parsed.broken]
            empty += [line + 1 + place for place in parsed.empty]
            end, places = start + parsed.frame.height, line + 1 + parsed.places
            if reading.skip_bad_rows or not broken:
                reading.tell_of(path, footer_note(footer))
                yield Source(parsed.frame, [(path, end)], places, start=start, hint=header.hint)
            start, line = end, line + parsed.length
    if broken and not reading.skip_bad_rows:
        raise DataError(
            f"{counted(broken)} cannot be split into the header's {len(header.names)} columns: a "
            f"field is missing or extra, or a quote is left open. Correct them, or leave them out "
            f"with {SKIP}. {header.hint}".strip()
        )
    skipped = [f"Skipped {counted(broken)} with missing or extra fields."] * bool(broken)
    reading.tell_of(path, [*skipped, *empty_rows_note(empty)])


def _pieces(file: IO[bytes], size: int, layout: _Layout) -> Iterator[tuple[bytes, Cells]]:
    """At least one piece. With the last come the rows of any footer, which it then lacks."""
    piece = _next_piece(file, size)
    while len(later := file.read(min(size, _TAIL_BYTES))) == min(size, _TAIL_BYTES):
        yield piece, []
        piece = _next_piece(file, size, begun=later)
    piece += later
    tail = piece[piece.rfind(b"\n", 0, max(len(piece) - _TAIL_BYTES, 0)) + 1 :]
    lines = _lines(tail)[-LAST_ROWS:]
    last = list(_records(lines, layout.separator))
    rows = [["?"] * layout.fields if cells is None else cells for _, cells in last]
    start = find_footer(rows, len(layout.names))
    footer = "".join(lines[last[start][0] :] if start < len(last) else []).encode()
    if footer.count(b'"') % 2:  # These lines end a cell that began above them.
        footer, start = b"", len(rows)
    yield piece[: len(piece) - len(footer)], rows[start:]


def _unescaped(piece: bytes, separator: str) -> bytes:
    """Spark and MySQL put a backslash before a quote, where others double it."""
    if b"\\" not in piece or b'\\"' not in piece:
        return piece
    doubled = re.sub(rb'\\(["\\])', lambda found: b'""' if found[1] == b'"' else b"\\", piece)
    ends = re.escape(separator.encode()) + rb"\r\n"
    quoted = re.compile(rb'(?<![^%b]) ?"(?:[^"]++|"")*+"(?![^%b])' % (ends, ends))
    return min(piece, doubled, key=lambda text: quoted.sub(b"", text).count(b'"'))


def read_cells(path: Path) -> tuple[pl.DataFrame, str]:
    """Every line of a small text table as strings, the header among them; and its separator."""
    with as_utf8(path, None) as file:
        lines = _lines(file.read())
    separator = _separator(lines, path)
    rows = [cells for _, cells in _records(lines, separator) if cells]
    if len({len(cells) for cells in rows}) != 1:
        raise DataError("the file is empty, or its lines differ in their fields. Check it.")
    return pl.DataFrame(rows, orient="row"), separator


def _next_piece(file: IO[bytes], size: int, fewest_lines: int = 1, begun: bytes = b"") -> bytes:
    """Whole lines, up to one that ends outside quotes."""
    parts = [begun, file.read(size), *(file.readline() for _ in range(fewest_lines))]
    quotes = sum(_count(part, '"') for part in parts if b'"' in part)
    while quotes % 2 and len(parts) < 10_000 and (line := file.readline()):
        parts.append(line)
        quotes += line.count(b'"')
    return b"".join(parts)


def _lines(piece: bytes) -> list[str]:
    return io.StringIO(piece.decode(), newline="\n").readlines()


def _separator(lines: list[str], path: Path) -> str:
    endings = {ending.lower() for ending in path.suffixes}
    allowed = [",", ";", "\t", "|"] + [" "] * (not endings & {".csv", ".tsv"})
    sample = "".join(lines[:30]).replace("\0", "")
    sample = sample[: sample.find("\n", 6000) + 1 or None]
    if len(allowed := [mark for mark in allowed if mark in sample]) == 1 and allowed != [" "]:
        return allowed[0]
    from clevercsv import Sniffer  # It takes a quarter of a second to load.

    dialect = Sniffer().detect(sample, delimiters=allowed) if allowed else None
    return (dialect and dialect.delimiter) or ("\t" if ".tsv" in endings else ",")


def _records(lines: list[str], separator: str) -> Iterator[tuple[int, list[str] | None]]:
    """Each record's first line and its cells; None where a quote is left open."""
    csv.field_size_limit(2**30)
    if separator == " ":
        lines = [line.strip(" \r\n") + "\n" for line in lines]
    form: dict[str, Any] = {"delimiter": separator, "skipinitialspace": separator != "\t"}
    line = 0
    while line < len(lines):
        first = line
        reader = csv.reader(map(lines.__getitem__, range(first, len(lines))), strict=True, **form)
        try:
            for cells in reader:
                yield line, cells
                line = first + reader.line_num
        except csv.Error:
            alone = lines[line].replace("\r", "")
            yield line, None if alone.count('"') % 2 else next(csv.reader([alone], **form))
            line += 1


def _numbers(names: list[str], sample: list[list[str]], reading: Reading) -> dict[int, Any]:
    """The columns that Polars may try to parse, which is twice as fast as converting later."""
    found: dict[int, Any] = {}
    for place, name in enumerate(names):
        cells = [row[place] for row in sample if place < len(row) and row[place]]
        if not cells or not reading.may_parse(name):
            continue
        if all(map(_WHOLE.fullmatch, cells)):
            found[place] = pl.Int64
        # 1.234 could be a thousand and more, and 1.5 could not.
        elif (
            reading.spelling.decimal != ","
            and all(map(_FRACTION.fullmatch, cells))
            and any(len(cell.partition(".")[2]) not in (0, 3) for cell in cells)
        ):
            found[place] = pl.Float64
    return found


def _count(piece: bytes, character: str) -> int:
    return _occurrences(np.frombuffer(piece, np.uint8), ord(character))


@kernel
def _occurrences(text: Array, character: int) -> int:
    """Several times as fast as NumPy, which would first write out every comparison."""
    total = 0
    for start in range(0, len(text), 2**16):
        count, part = np.uint32(0), text[start : start + 2**16]
        for place in range(len(part)):
            count = np.uint32(count + np.uint32(part[place] == np.uint8(character)))
        total += int(count)
    return total


@kernel
def _has_padding(text: Array, separator: int) -> bool:
    """Whether a field starts like 007 or +81, as a code may."""
    padded = False
    for place in range(len(text) - 2):
        before, first, second = text[place], text[place + 1], text[place + 2]
        opens = (before == np.uint8(separator)) | (before == 10) | (before == 34)
        padded |= opens & ((first == 48) | (first == 43)) & (second >= 48) & (second <= 57)
    return padded


def _quickly(piece: bytes, layout: _Layout) -> _Parsed | None:
    """None if in doubt."""
    if (
        layout.separator == " "
        or layout.fields == 1
        or f'{layout.separator} "'.encode() in piece[:9999]
    ):
        return None
    numbers = layout.numbers
    padded = _has_padding(np.frombuffer(piece, np.uint8), ord(layout.separator))
    if padded or re.match(rb'"?[0+]\d', piece):  # Parsing would spoil a code.
        numbers = {place: kind for place, kind in numbers.items() if kind != pl.Int64}
    frame = _parsed(piece, layout, numbers)
    if frame is None and numbers:
        frame = _parsed(piece, layout, {})
    if frame is None or any(spare.count() for spare in frame.get_columns()[len(layout.names) :]):
        return None

    def within_cells(character: str, frame: pl.DataFrame = frame) -> Array:
        counts = pl.selectors.string().str.count_matches(character, literal=True)
        quoted = b'"' in piece and pl.String in frame.dtypes
        return (
            frame.select(pl.sum_horizontal(counts)).to_numpy()[:, 0] if quoted else np.zeros(1, int)
        )

    length = _count(piece, "\n") + (not piece.endswith(b"\n"))
    places, empty = np.arange(frame.height), []
    if length != frame.height:
        breaks = within_cells("\n").astype(int)
        if length != frame.height + breaks.sum():
            return None
        places += np.cumsum(breaks) - breaks
    if frame.to_series(-1).has_nulls():
        extra = _count(piece, layout.separator) - frame.height * (layout.fields - 1)
        if extra != within_cells(layout.separator).sum():
            return None
        if all(column.has_nulls() for column in frame):
            filled = ~frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
            frame, places, empty = frame.filter(filled), places[filled], places[~filled].tolist()
    named = [column.alias(name) for column, name in zip(frame, layout.names, strict=False)]
    return _Parsed(pl.DataFrame(named), places, [], empty, length)


def _parsed(piece: bytes, layout: _Layout, numbers: dict[int, Any]) -> pl.DataFrame | None:
    """Columns are named by place, since Polars takes a name such as `^a$` for a pattern."""
    schema = {str(place): numbers.get(place, pl.String) for place in range(layout.fields)}
    try:
        return pl.read_csv(piece, has_header=False, schema=schema, separator=layout.separator)
    except pl.exceptions.PolarsError:
        return None


def _carefully(piece: bytes, layout: _Layout) -> _Parsed:
    width, places, broken, empty = len(layout.names), [], [], []
    lines = _lines(piece if width > 1 else piece.rstrip(b"\r\n"))
    clean = io.StringIO()
    writer = csv.writer(clean)
    for line, cells in _records(lines, layout.separator):
        if cells is not None and not "".join(cells).strip():
            if width > 1:
                empty += [line] * (len(cells) > 1)
                continue
            cells = [""]  # In a lone column, an empty line is a missing value.
        if cells is None or len(cells) < width or "".join(cells[width:]).strip():
            broken.append(line)
        else:
            writer.writerow(cells[:width])
            places.append(line)
    schema = {str(place): pl.String for place in range(width)}
    frame = pl.DataFrame(schema=schema)
    if places:
        frame = pl.read_csv(clean.getvalue().encode(), has_header=False, schema=schema)
    frame.columns = layout.names
    return _Parsed(frame, np.array(places, int), broken, empty, len(lines))
