"""When each row happened, and when its label became known."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.frames import require_column
from oddsmith.data.labels import UNLABELLED
from oddsmith.data.spelling import Spelling
from oddsmith.data.times import NEVER, Clock, as_times
from oddsmith.errors import DataError
from oddsmith.recipes.durations import delay_parts, seconds

_FEWEST_TO_JUDGE = 10


@dataclass(frozen=True)
class Timeline:
    """A row may be learnt from once it is `delay` ticks old, and past its `arrivals` tick."""

    clock: Clock
    delay: int = 0
    arrivals: Array | None = None

    @classmethod
    def of(
        cls, times: pl.Series, frame: pl.DataFrame, labels: Array, delay: str, spelling: Spelling
    ) -> Self:
        clock, (name, duration) = Clock.of(times), delay_parts(delay)
        wait = clock.span(seconds(duration or "0s"))
        if name is None:
            return cls(clock, wait)
        column = require_column(frame, name, "--label-delay")
        arrivals = Clock.of(as_times(column, spelling, complete=False), clock.unit).ticks
        if duration:
            return cls(clock, wait, np.where(arrivals == NEVER, clock.ticks + wait, arrivals))
        require_arrivals(labels, arrivals, column.name)
        return cls(clock, _uneven_wait(clock.ticks, arrivals, labels), arrivals)

    @property
    def ticks(self) -> Array:
        return self.clock.ticks

    def part(self, rows: Array) -> Self:
        arrivals = None if self.arrivals is None else self.arrivals[rows]
        return replace(self, clock=Clock(self.ticks[rows], self.clock.unit), arrivals=arrivals)

    def known_by(self, tick: int) -> Array:
        old = self.ticks <= tick - self.delay
        return old if self.arrivals is None else old & (self.arrivals <= tick)

    def known_before(self, tick: int) -> Array:
        """Which rows came before that tick, and had their labels by it."""
        return self.known_by(tick) & (self.ticks < tick)


def require_arrivals(labels: Array, arrivals: Array, column: str) -> None:
    """If one class lacks arrival times, the labels that are ever known are mostly of the other."""
    empty = [arrivals[labels == label] == NEVER for label in (0, 1)]
    if not min(map(len, empty)):
        return
    share = np.concatenate(empty).mean()
    luck = 5 * np.sqrt(share * (1 - share) * sum(1 / len(side) for side in empty))
    if abs(empty[0].mean() - empty[1].mean()) <= max(luck, 0.05):
        return
    missing = (arrivals == NEVER) & (labels != UNLABELLED)
    raise DataError(
        f"{np.count_nonzero(missing):,} labelled rows have no arrival time, so their labels would "
        f"never count as known. Say when they do, as in --label-delay {column},30d.",
        column,
        int(missing.argmax()),
    )


def _uneven_wait(ticks: Array, arrivals: Array, labels: Array) -> int:
    """Where one class arrives sooner, the known labels of young rows are mostly of that class.

    Rows then wait until nearly all labels of their age are in.
    """
    arrived = (np.flatnonzero((labels == label) & (arrivals != NEVER)) for label in (0, 1))
    lags = [arrivals[rows] - ticks[rows] for rows in arrived]
    if min(map(len, lags)) < _FEWEST_TO_JUDGE:
        return 0
    wait = max(int(np.quantile(lag, 0.95, method="lower")) for lag in lags)
    luck = 3 * np.sqrt(sum(lag.var() / len(lag) for lag in lags))
    return max(wait, 0) if abs(lags[0].mean() - lags[1].mean()) > max(luck, 0.05 * wait) else 0
