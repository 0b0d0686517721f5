"""Scoring files, whatever their size."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from oddsmith.data.files import fit_together, parquet_pieces, read_pieces, read_source
from oddsmith.data.frames import folded_name
from oddsmith.data.output import beside
from oddsmith.data.references import once_each
from oddsmith.data.rows import Rows
from oddsmith.data.source import Reading, Source
from oddsmith.data.spelling import Spelling
from oddsmith.data.times import NEVER
from oddsmith.decisions.points import Points
from oddsmith.errors import DataError
from oddsmith.events.disk import DiskLogs, Log, history_values, scratch_folder
from oddsmith.events.history import missing_history
from oddsmith.execution import Cluster, thread_count
from oddsmith.model.model import Model
from oddsmith.model.reasons import Reasons


@dataclass(frozen=True)
class Batch:
    """What to score, and which columns to give for it.

    With `whole`, all rows come as one piece; with `once`, repeated references come once.
    """

    model: Model
    paths: Sequence[Path]
    reading: Reading
    history: Sequence[Path] = ()
    keep: Sequence[str] = ()
    reasons: Reasons | None = None
    points: Points | None = None
    whole: bool = False
    once: bool = False
    threads: int | None = None
    cluster: Cluster | None = None

    def answers(self, source: Source, rows: Rows) -> pl.DataFrame:
        """The kept columns, `probability`, `decision`, the reasons and `points`."""
        model = self.model
        probabilities = model.probabilities(rows, self.threads, self.cluster)
        with source.blamed() as frame:
            made = model.scores(frame, probabilities, [], rows.spelling)
            if self.reasons:
                made = made.hstack(self.reasons.frame(rows, self.threads))
            if self.points:
                made = made.with_columns(points=self.points(probabilities).round().astype(int))
            return beside(frame, self.keep, made)

    def pieces(self) -> Generator[tuple[Source, Rows]]:
        model, reading = self.model, self.reading.needing([*self.model.needs, *self.keep])
        if not self.whole:
            numbers, kept = model.schema.plain_numbers, set(map(folded_name, self.keep))
            reading = reading.parsing([name for name in numbers if folded_name(name) not in kept])
        if model.history is None and not self.whole:
            yield from self._streamed(reading)
            return
        if model.history and not self.history:
            raise missing_history()
        spread = self.cluster and not self.whole and parquet_pieces(self.history)
        whole = None if spread else self._in_memory(reading)
        yield from [whole] if whole else self._through_disk(reading)

    def _in_memory(self, reading: Reading) -> tuple[Source, Rows] | None:
        model = self.model
        if model.history and not self.whole and not fit_together([*self.history, *self.paths]):
            return None
        source, spelling, past = read_rows(model, self.paths, self.history, reading)
        source = once_each(source, reading) if self.once else source
        with source.blamed() as frame:
            return source, model.rows(frame, spelling, past, self.threads)

    def _streamed(self, reading: Reading) -> Iterator[tuple[Source, Rows]]:
        """What one piece of a file shows of its spelling holds for the later ones."""
        schema = self.model.schema
        for piece in read_pieces(self.paths, reading):
            if not piece.start:
                earlier: dict[str, Any] = {}
            with piece.blamed() as frame:
                so_far = replace(schema.spelling, columns=schema.spelling.columns | earlier)
                used = replace(schema, spelling=so_far).spelling_of(frame, reading.spelling)
                _require_same(used.columns, earlier)
                earlier |= {name: way for name, way in used.columns.items() if way}
            with (source := _sound(self.model, piece, used, reading)).blamed() as frame:
                rows = self.model.rows(frame, used)
            yield source, rows

    def _through_disk(self, reading: Reading) -> Iterator[tuple[Source, Rows]]:
        model, spelling = self.model, reading.spelling
        assert model.history
        reader, logs = model.log_reader, []
        for paths in (*([log] for log in self.history), self.paths):
            pieces: Any = parquet_pieces(paths)
            pieces = pieces or [_sound(model, read_source(paths, reading), spelling, reading)]
            spelling = model.schema.spelling_of(pieces[0].read().frame, reading.spelling)
            read = partial(reader.read, spelling=spelling, labelled=paths is not self.paths)
            logs.append(Log(pieces, read))
        with scratch_folder(self.history[0] if self.cluster else None) as folder:
            disk = DiskLogs(logs, folder, self.cluster or thread_count(self.threads))
            past = (log.read(piece.read().frame) for log in logs[:-1] for piece in log.pieces)
            forget = reader.drawn(past, model.history.labels_as_of), NEVER
            evaluate = partial(history_values, model.history, reader, True, forget)
            fetch = disk.compute(model.history.specs, evaluate, len(logs) - 1)
            for piece, span in zip(logs[-1].pieces, logs[-1].spans, strict=True):
                with (source := piece.read()).blamed() as frame:
                    typed = model.schema.conform(frame, spelling)
                values = [column.to_numpy() for column in fetch(span)]
                yield source, Rows(model.schema, typed, values, spelling)


def read_history(model: Model, logs: Sequence[Path], reading: Reading) -> list[pl.DataFrame]:
    return model.read_history((read_source([log], reading) for log in logs), reading.spelling)


def read_rows(
    model: Model, paths: Sequence[Path], history: Sequence[Path], reading: Reading
) -> tuple[Source, Spelling, list[pl.DataFrame]]:
    """All the rows to score, how they are spelled, and their past."""
    past, source = read_history(model, history, reading), read_source(paths, reading)
    spelling = model.schema.spelling_of(source.frame, reading.spelling)
    return _sound(model, source, spelling, reading), spelling, past


def _sound(model: Model, source: Source, spelling: Spelling, reading: Reading) -> Source:
    return source.sound(lambda frame: model.schema.conform(frame, spelling), reading)


def _require_same(ways: Mapping[str, str | None], earlier: Mapping[str, str]) -> None:
    for name, way in ways.items():
        if earlier.get(name, way) != way:
            option = "--decimal" if way in (".", ",") else "--date-order"
            raise DataError(
                "later rows are spelled another way than the earlier ones were read. Say how the "
                f"file is written with {option}."
            )
