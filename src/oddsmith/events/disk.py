"""Event features of logs that do not fit in memory.

The logs are split by key into files, and the engine runs on one partition at a time. Each step is
a task that reads and writes files alone, so it can run on any host that sees them.
"""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.frames import require_column
from oddsmith.data.levels import as_keys
from oddsmith.data.parquet import ParquetPiece
from oddsmith.data.source import Source, held_bytes
from oddsmith.errors import DataError, OddsmithError, listed
from oddsmith.events.engine import families_of
from oddsmith.events.grouping import arranged
from oddsmith.events.history import History, LogReader
from oddsmith.events.packing import Codes
from oddsmith.execution import Workers, results, slots_of
from oddsmith.execution.memory import memory_limit

Keys = tuple[str, ...]
Evaluate = Callable[[Sequence[Any], list[pl.DataFrame], Array], pl.DataFrame]
"""Features, one partition of each log, and the wanted rows of one of them: their values."""

WORKING_ROOM = 3  # A partition takes this many times its size while it is worked on.
_ROW = "\0row"
_MOST_PARTITIONS = 1024


@dataclass(frozen=True)
class Log:
    """Pieces in order, and what turns one into the columns that are kept."""

    pieces: Sequence[ParquetPiece | Source]
    read: Callable[[pl.DataFrame], pl.DataFrame]

    @property
    def spans(self) -> list[slice]:
        ends = np.cumsum([0, *map(len, self.pieces)]).tolist()
        return [slice(*ends[number : number + 2]) for number in range(len(self.pieces))]


@contextmanager
def scratch_folder(beside: Path | None = None) -> Iterator[Path]:
    """In `ODDSMITH_SCRATCH`; or else beside the log for a cluster, or in the temporary folder."""
    parent = os.environ.get("ODDSMITH_SCRATCH") or (beside and beside.resolve().parent)
    try:
        folder = Path(tempfile.mkdtemp(prefix=".oddsmith-", dir=parent)).resolve()
    except OSError as error:
        raise _no_room(error) from None
    try:
        yield folder
    finally:
        for _ in range(3):  # A task that was interrupted may still be writing its last file.
            shutil.rmtree(folder, ignore_errors=True)


def _no_room(error: Exception) -> OddsmithError:
    return OddsmithError(
        f"Cannot write temporary files ({error}). Set ODDSMITH_SCRATCH to a folder with room for "
        "the log several times over. With a cluster, every worker must see it under the same path."
    )


@dataclass
class DiskLogs:
    """Splits are kept, so that later features with the same keys reuse them."""

    logs: Sequence[Log]
    folder: Path
    workers: Workers
    _sizes: dict[Keys, Array] = field(default_factory=dict)
    _runs: int = 0

    def __post_init__(self) -> None:
        pieces = [(log, piece) for log in self.logs for piece in log.pieces]
        log, largest = max(pieces, key=lambda pair: len(pair[1]))
        with largest.read().blamed() as frame:
            self._sample = log.read(frame.gather_every(1 + frame.height // 50_000))
        row_bytes = 8 + held_bytes(self._sample) / max(self._sample.height, 1)
        self.height = sum(len(piece) for _, piece in pieces)
        self._most_rows = 0.6 * memory_limit() / WORKING_ROOM / row_bytes
        slots = slots_of(self.workers)
        self._count = min(
            max(slots, math.ceil(3 * slots * self.height / self._most_rows)), _MOST_PARTITIONS
        )

    def fits(self, keys: Keys) -> bool:
        """Whether the rows of the key's most common value fit in memory together."""
        sample = pl.DataFrame([self._sample.get_column(name) for name in keys]).drop_nulls()
        most = np.max(sample.hash_rows().unique_counts().to_numpy(), initial=0)
        return bool(most / max(self._sample.height, 1) * self.height < 0.7 * self._most_rows)

    def compute(
        self, features: Sequence[Any], evaluate: Evaluate, of: int, wanted: Array | None = None
    ) -> Callable[[slice], pl.DataFrame]:
        """For the sorted `wanted` rows of log `of`. The result fetches a span's values."""
        self._runs += 1
        outputs: list[Path] = []
        for keys, family in self._split_for(features).items():
            source = self.folder / f"keys-{list(self._sizes).index(keys)}"
            outputs.append(self.folder / f"values-{self._runs}-{len(outputs)}")
            outputs[-1].mkdir()
            lengths = [len(log.pieces) for log in self.logs]
            work = partial(
                _work, source, outputs[-1], lengths, partial(evaluate, family), of, wanted
            )
            self._each_partition(keys, work)
        return partial(_fetch, outputs, [feature.name for feature in features])

    def _split_for(self, features: Sequence[Any]) -> dict[Keys, list[Any]]:
        families: dict[Keys, list[Any]] = {}
        for feature in features:
            known = (keys for keys in self._sizes if set(keys) <= set(feature.keys))
            families.setdefault(next(known, ()), []).append(feature)
        if others := families.pop((), []):
            names = {name for feature in others for name in feature.keys}
            codes = {name: Codes.of(require_column(self._sample, name, "a key")) for name in names}
            new = {tuple(keys): family for keys, family in families_of(others, codes)}
            folders = {k: self.folder / f"keys-{len(self._sizes) + n}" for n, k in enumerate(new)}
            for folder in folders.values():
                folder.mkdir()
            tasks = [
                partial(
                    _split, piece, log.read, span.start, f"{number}-{place}", folders, self._count
                )
                for number, log in enumerate(self.logs)
                for place, (piece, span) in enumerate(zip(log.pieces, log.spans, strict=True))
            ]
            self._sizes.update(zip(new, np.sum(results(tasks, self.workers), axis=0), strict=True))
            families |= new
        return families

    def _each_partition(self, keys: Keys, work: Callable[[int], None]) -> None:
        sizes = self._sizes[keys]
        if sizes.max() > self._most_rows:
            raise DataError(
                f"one value of {listed(keys)} has about {sizes.max():,} rows, more than fit in "
                "memory together. Add another column to that key, or leave the feature out."
            )
        local = isinstance(self.workers, int)
        alone = local & (sizes > self._most_rows / slots_of(self.workers))
        for number in np.flatnonzero(alone):
            work(int(number))
        results([partial(work, int(number)) for number in np.flatnonzero(~alone)], self.workers)


def _partitions(frame: pl.DataFrame, keys: Keys, count: int) -> Array:
    """The same for a key in any file, whether that holds it as a number or as text."""
    mixed = np.zeros(frame.height, np.uint64)
    for name in keys:
        values = require_column(frame, name, "a key")
        values = values if values.dtype.is_integer() else as_keys(values)
        whole = values.cast(pl.Int64, strict=False)
        hashes = whole.hash()
        if whole.has_nulls():
            hashes = hashes.zip_with(whole.is_not_null(), values.cast(pl.String).hash())
            # Rows with no key have no features, so they can go anywhere.
            hashes = hashes.zip_with(
                values.is_not_null(), frame.get_column(_ROW).cast(pl.UInt64) * 2**32
            )
        mixed = mixed * np.uint64(31) + hashes.to_numpy()
    return (((mixed >> np.uint64(32)) & np.uint64(2**31 - 1)).astype(np.int32) % count).astype(
        np.int32
    )


def _split(
    piece: ParquetPiece | Source,
    read: Callable[[pl.DataFrame], pl.DataFrame],
    start: int,
    name: str,
    folders: dict[Keys, Path],
    count: int,
) -> list[Array]:
    with piece.read().blamed() as raw:
        frame = read(raw).with_row_index(_ROW, start).rechunk()
        sizes = []
        for keys, folder in folders.items():
            order, starts = arranged(_partitions(frame, keys, count), count)
            sizes.append(np.diff(starts).astype(np.int64))
            for number in range(count):
                rows = frame[order[starts[number] : starts[number + 1]]]
                with _writing():
                    rows.write_ipc(folder / f"{number}-{name}", compression="lz4")
    return sizes


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.ComputeError) as error:
        raise _no_room(error) from None


def _work(
    source: Path,
    out: Path,
    lengths: list[int],
    evaluate: Callable[[list[pl.DataFrame], Array], pl.DataFrame],
    of: int,
    wanted: Array | None,
    number: int,
) -> None:
    def part(log: int) -> pl.DataFrame:
        paths = (source / f"{number}-{log}-{piece}" for piece in range(lengths[log]))
        pieces = [pl.read_ipc(path.read_bytes()) for path in paths]
        return pl.concat(pieces, how="diagonal_relaxed", rechunk=False)

    parts = [part(log) for log in range(len(lengths))]
    rows = [part.drop_in_place(_ROW) for part in parts][of].to_numpy()
    places = np.arange(len(rows))
    if wanted is not None:
        places = np.searchsorted(rows, wanted.astype(rows.dtype))
        places = places[np.append(rows, -1)[places] == wanted]
    if len(places):
        values = evaluate(parts, places).with_columns(pl.Series(_ROW, rows[places]))
        with _writing():
            values.write_parquet(out / str(number), compression="lz4", row_group_size=2**16)


def _fetch(folders: list[Path], names: list[str], span: slice) -> pl.DataFrame:
    columns: dict[str, pl.Series] = {}
    for folder in folders:
        scans = [pl.scan_parquet(path, glob=False) for path in folder.iterdir()]
        inside = pl.col(_ROW).is_between(span.start, span.stop, closed="left")
        frames = pl.collect_all(scan.filter(inside) for scan in scans)
        found = pl.concat(frames, how="vertical_relaxed").sort(_ROW) if frames else pl.DataFrame()
        columns |= found.to_dict()
    return pl.DataFrame([columns.get(name, pl.Series(name)) for name in names])


def history_values(
    history: History,
    reader: LogReader,
    of_last: bool,
    forget: tuple[int | None, int],
    specs: Sequence[Any],
    parts: list[pl.DataFrame],
    wanted: Array,
) -> pl.DataFrame:
    """An `Evaluate` for a model's features, of the first log or the last, once it has the rest."""
    log, places = reader.merge(parts) if len(parts) > 1 else (parts[0], wanted)
    rows = places[wanted] if of_last and len(parts) > 1 else wanted
    values = History(list(specs), history.ties).values(
        reader.forgetting(log, *forget), reader.time, rows, 1
    )
    return pl.DataFrame({one.name: column for one, column in zip(specs, values, strict=True)})
