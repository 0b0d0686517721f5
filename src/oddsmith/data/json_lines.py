"""JSON Lines, or one JSON array of records."""

import io
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from pydantic_core import from_json, to_json

from oddsmith.data.decoding import as_utf8
from oddsmith.data.delimited import PIECE_BYTES
from oddsmith.data.source import Reading, Source
from oddsmith.errors import DataError


def json_pieces(path: Path, reading: Reading) -> Iterator[Source]:
    with as_utf8(path, reading.encoding, reading.tell) as file:
        start, names = 0, list[str]()
        while (piece := file.read(PIECE_BYTES) + file.readline()).strip() or not start:
            if piece.lstrip().startswith(b"["):
                frame = pl.read_json(io.BytesIO(piece + file.read()), infer_schema_length=None)
            else:
                frame = _lines(piece, start) if piece.strip() else pl.DataFrame()
            if frame.is_empty():
                raise DataError("the file has no rows. Check that it is the right one.")
            # A record may leave out a key whose value is missing.
            present = set(frame.columns)
            frame = frame.with_columns(pl.lit(None).alias(n) for n in names if n not in present)
            yield Source(frame, [(path, start + frame.height)], start=start)
            start, names = start + frame.height, frame.columns


def _lines(piece: bytes, start: int) -> pl.DataFrame:
    try:
        return pl.read_ndjson(piece, infer_schema_length=None)
    except pl.exceptions.PolarsError:  # It names no line, and refuses the NaN that Python writes.
        lines = []
    for row, line in enumerate(filter(bytes.strip, piece.splitlines()), start):
        try:
            lines.append(to_json(from_json(line), inf_nan_mode="strings"))
        except ValueError as error:
            raise DataError(f"this is no JSON record ({error}). Correct it.", row=row) from None
    return pl.read_ndjson(b"\n".join(lines), infer_schema_length=None)
