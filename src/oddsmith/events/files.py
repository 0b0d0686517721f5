"""Event features from files to a file, whatever their size."""

from collections.abc import Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.files import TooLargeError, parquet_pieces, read_source
from oddsmith.data.frames import find_column, require_column
from oddsmith.data.output import beside
from oddsmith.data.source import Reading
from oddsmith.data.spelling import Spelling
from oddsmith.data.times import as_times
from oddsmith.events.disk import DiskLogs, Log, scratch_folder
from oddsmith.events.engine import compute, require_sound, spelling_for
from oddsmith.execution import Cluster, thread_count
from oddsmith.execution.memory import memory_limit
from oddsmith.recipes.schema import FeatureSpec


def with_features(
    paths: Sequence[Path],
    asked: FeatureSpec,
    keep: Sequence[str] | None,
    reading: Reading,
    threads: int | None,
    cluster: Cluster | None,
) -> Generator[pl.DataFrame]:
    """The kept columns and the features, in pieces. A large Parquet log goes through the disk."""
    require_sound(asked.features, asked.ties, asked.lookahead)
    pieces = parquet_pieces(paths) or []
    result_bytes = 16 * len(asked.features) * sum(map(len, pieces))
    if not (pieces and cluster) and result_bytes < 0.3 * memory_limit():
        try:
            source = read_source(paths, reading)
        except TooLargeError:
            if not pieces:
                raise
        else:
            source = source.sound(partial(_read_columns, asked, reading.spelling), reading)
            with source.blamed() as frame:
                made = _computed(asked, reading.spelling, threads, asked.features, [frame], None)
                yield beside(frame, frame.columns if keep is None else keep, made)
            return

    # Each partition must read a value as the others do, so the first piece settles the spelling.
    with pieces[0].read().blamed() as frame:
        spelling = spelling_for(frame, asked.features, asked.time, reading.spelling)
    log = Log(pieces, partial(_read_columns, asked, spelling))
    with scratch_folder(paths[0] if cluster else None) as folder:
        disk = DiskLogs([log], folder, cluster or thread_count(threads))
        fetch = disk.compute(asked.features, partial(_computed, asked, spelling, 1), 0)
        for piece, span in zip(pieces, log.spans, strict=True):
            with piece.read().blamed() as frame:
                yield beside(frame, frame.columns if keep is None else keep, fetch(span))


def _read_columns(asked: FeatureSpec, spelling: Spelling, frame: pl.DataFrame) -> pl.DataFrame:
    """The time, and each column that a feature names."""
    named: list[str | None] = [name for feature in asked.features for name in feature.columns]
    named += [
        getattr(f, part, None) for f in asked.features for part in ("target", "arrival_column")
    ]
    columns = {
        found: frame.get_column(found) for name in named if (found := find_column(frame, name))
    }
    times = as_times(require_column(frame, asked.time, "the time"), spelling)
    return pl.DataFrame(columns | {times.name: times})


def _computed(
    asked: FeatureSpec,
    spelling: Spelling,
    threads: int | None,
    features: Sequence[Any],
    parts: list[pl.DataFrame],
    _: Array | None,
) -> pl.DataFrame:
    options: dict[str, Any] = {"ties": asked.ties, "lookahead": asked.lookahead, "threads": threads}
    return compute(parts[0], features, time=asked.time, spelling=spelling, **options)
