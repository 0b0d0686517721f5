"""Parquet files, and folders of them as Spark, Hive, pandas and Polars write them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from oddsmith.data.frames import without_patterns
from oddsmith.data.source import Source, held_bytes, unreadable
from oddsmith.errors import DataError
from oddsmith.execution import spans

PARQUET = (".parquet", ".pq")


def files_in(folder: Path) -> list[Path]:
    """Without a writer's side files, whose names start with a dot or an underscore."""
    if (folder / "_delta_log").is_dir():
        raise DataError(
            "this is a Delta table, whose folder also holds rows that were deleted. Export the "
            "table as plain Parquet."
        )
    found = (path for path in folder.rglob("*") if path.suffix.lower() in PARQUET)
    return sorted(
        path
        for path in found
        if path.is_file()
        and not any(p[0] in "._" and "=" not in p for p in path.relative_to(folder).parts)
    )


@dataclass(frozen=True)
class ParquetPiece:
    """Rows that any process that sees the file can read.

    `partitions` are the columns that the folders above the file name, as in `country=de`.
    """

    path: Path
    span: slice
    bytes: int
    whole_path: Path
    partitions: list[str]

    def __len__(self) -> int:
        return self.span.stop - self.span.start

    def read(self) -> Source:
        with _scanned(self.whole_path, self.partitions) as scan:
            rows = scan.slice(self.span.start, len(self)).collect()
        return Source(without_patterns(rows), [(self.path, self.span.stop)], start=self.span.start)


def pieces_of(path: Path, folder: Path, size: int) -> list[ParquetPiece]:
    """Pieces of about `size` bytes in memory. `folder` is what the user named."""
    whole, partitions = path.absolute(), _keys(path.relative_to(folder))
    with _scanned(whole, partitions) as scan:
        rows, head = scan.select(pl.len()).collect().item(), scan.head(1000).collect()
    each_row = max(held_bytes(head) / max(head.height, 1), 1)
    return [
        ParquetPiece(path, span, int(each_row * (span.stop - span.start)), whole, partitions)
        for span in spans(rows, max(1, int(size / each_row))) or [slice(0, 0)]
    ]


def _keys(path: Path) -> list[str]:
    return [part.partition("=")[0] for part in path.parent.parts if "=" in part]


@contextmanager
def _scanned(path: Path, partitions: list[str]) -> Iterator[pl.LazyFrame]:
    """Partitions arrive as text, to be typed as a text file's columns are."""
    keys = dict.fromkeys(_keys(path), pl.String) if partitions else None
    # Arrow allows a zone such as +05:30, which Polars opens only under this setting.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    try:
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=bool(keys), hive_schema=keys)
        yield scan.select(
            _plain(pl.nth(place), dtype)
            for place, (name, dtype) in enumerate(scan.collect_schema().items())
            if name in partitions or name not in (keys or ())
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise unreadable(error) from None


def _plain(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if isinstance(dtype, pl.Datetime) and (dtype.time_zone or " ")[0] in "+-":
        return column.cast(pl.Int64).cast(pl.Datetime(dtype.time_unit, "UTC"))
    return column.ext.storage() if isinstance(dtype, pl.Extension) else column
