"""Scoring records as they come, with as little as possible between a mapping and its score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.frames import as_row
from oddsmith.data.records import read_record
from oddsmith.data.rows import Rows
from oddsmith.errors import DataError
from oddsmith.events.history import missing_history
from oddsmith.events.live import Event, LiveLog
from oddsmith.model.model import Model

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Checked:
    """A record that can be scored."""

    record: Record
    typed: dict[str, Any]
    event: Event
    costs: dict[str, float]


class LiveScorer:
    """For any model that does not look ahead. `logs` are from `Model.read_history`."""

    def __init__(self, model: Model, logs: Sequence[pl.DataFrame]) -> None:
        if model.history and not logs:
            raise missing_history()
        self.model, self._lock = model, Lock()
        self.log = LiveLog(model.history, model.log_reader, logs) if model.history else None

    def checked(self, records: Sequence[Record], decide: bool = True) -> list[Checked]:
        model, found = self.model, []
        for row, record in enumerate(records):
            try:
                typed, costs = read_record(model.schema, record), {}
                if decide and model.cut.weighs_costs:
                    given = model.costs(as_row(record, model.cut.cost_columns))
                    costs = {name: float(values[0]) for name, values in given.items()}
                found.append(
                    Checked(record, typed, self.log.event(record, typed) if self.log else {}, costs)
                )
            except DataError as error:
                error.row = row if len(records) > 1 else None
                raise
        return found

    def kept(self, records: Sequence[Checked]) -> list[int]:
        """Add the events to the history, and give their rows in it."""
        with self._lock:
            return [self.log.place(one.record, one.event, True) for one in records if self.log]

    def history(self, records: Sequence[Checked], rows: Sequence[int] | None = None) -> Array:
        """Event features: of events that were kept, or of each as if it alone came next."""
        if (log := self.log) is None:
            return np.zeros((len(records), 0))
        with self._lock:
            places = rows or (log.place(one.record, one.event, False) for one in records)
            return np.array([log.values(place) for place in places], np.float32)

    def probabilities(self, records: Sequence[Checked], history: Array) -> Array:
        return self.model.score(self.model.pipeline.table(self.rows(records, history), 1))

    def flags(self, records: Sequence[Checked], probabilities: Array) -> Array:
        costs = {name: [one.costs[name] for one in records] for name in records[0].costs}
        return self.model.cut.flags(probabilities, costs)

    def rows(self, records: Sequence[Checked], history: Array) -> Rows:
        return Rows(self.model.schema, [one.typed for one in records], history.T)
