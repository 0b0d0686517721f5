"""When each row happened, and when its label became known."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.frames import require_column
from oddsmith.data.spelling import Spelling
from oddsmith.data.times import Clock, as_times
from oddsmith.recipes.durations import is_duration, seconds


@dataclass(frozen=True)
class Timeline:
    """A label is known `delay` ticks after its row, or at its `arrivals` tick."""

    clock: Clock
    delay: int = 0
    arrivals: Array | None = None

    @classmethod
    def of(
        cls, times: pl.Series, frame: pl.DataFrame, delay: str | None, spelling: Spelling
    ) -> Self:
        clock = Clock.of(times)
        if delay is None or is_duration(delay):
            return cls(clock, clock.span(seconds(delay or "0s")))
        column = require_column(frame, delay, "--label-delay")
        return cls(clock, 0, Clock.of(as_times(column, spelling, complete=False), clock.unit).ticks)

    @property
    def ticks(self) -> Array:
        return self.clock.ticks

    def part(self, rows: Array) -> "Timeline":
        arrivals = None if self.arrivals is None else self.arrivals[rows]
        return Timeline(Clock(self.ticks[rows], self.clock.unit), self.delay, arrivals)

    def known_before(self, tick: int) -> Array:
        """Which rows came before that tick, and had their labels by it."""
        earlier = self.ticks < tick - max(self.delay - 1, 0)
        return earlier if self.arrivals is None else earlier & (self.arrivals <= tick)

    def boundaries(self, shares: Array, weights: Array | None = None) -> Array:
        """The distinct ticks at those shares of the rows."""
        return np.unique(np.quantile(self.ticks, shares, method="inverted_cdf", weights=weights))
