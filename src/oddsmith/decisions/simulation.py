"""How the best cut moves with the luck of the labels, if the probabilities are true."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.decisions.curve import Curve, checked, curve
from oddsmith.decisions.rules import Rule, parse_rule
from oddsmith.execution import each, spans

_HEDGE_CUTS = 201


@dataclass(frozen=True)
class Spread:
    """The 5th, 50th and 95th percentiles of the best cut."""

    flagged: tuple[float, ...]
    thresholds: tuple[float, ...]


@dataclass(frozen=True)
class Hedge:
    """Two cuts, the stricter first; the mean of their better score, and of the best lone cut's."""

    flagged: tuple[float, ...]
    thresholds: tuple[float, ...]
    expected_best: float
    expected_single: float


class Simulation:
    """Many draws of labels from the probabilities. `best` has each one's best entry of `curve`."""

    def __init__(
        self,
        rule: str | Rule,
        probabilities: Any,
        weights: Any = None,
        *,
        draws: int = 1000,
        seed: int = 0,
    ) -> None:
        self.rule, self.draws, self.seed = parse_rule(rule), draws, seed
        given = checked(probabilities, "probabilities", len(probabilities), most=1)
        self.curve: Curve = curve(given, given, weights)
        order = np.argsort(-given)
        self._chances = given[order].astype(np.float32)
        self._weights = None if weights is None else np.asarray(weights, float)[order]
        self._rows = np.searchsorted(-given[order], -self.curve.scores, "right")
        self._flagged = self.curve.flagged
        self._sizes = np.diff(self._rows).astype(np.int32)
        self.best = self._each_draw(self._best_entry).astype(int)

    def _each_draw(self, measure: Any) -> Array:
        """`measure` of each draw's positives down to each entry, as counts and as weights."""

        def some(span: slice) -> list[Any]:
            rng, results = np.random.default_rng([self.seed, span.start]), []
            running = np.zeros(len(self._chances) + 1, np.int32)
            for _ in range(span.stop - span.start):
                labels = rng.random(len(self._chances), np.float32) < self._chances
                running[1:] = labels
                np.cumsum(running, out=running)
                hits = counts = running if len(running) == len(self._rows) else running[self._rows]
                if self._weights is not None:
                    hits = np.append(0, np.cumsum(labels * self._weights))[self._rows]
                results.append(measure(counts, hits))
            return results

        return np.array([r for part in each(some, spans(self.draws, 50)) for r in part])

    def _metric(self, hits: Array, entries: Array) -> Array:
        positives, found = float(hits[-1]), hits[entries].astype(float)
        alarms = self._flagged[entries] - found
        return self.rule.metric(found, alarms, positives, self._flagged[-1] - positives)

    def _best_entry(self, counts: Array, hits: Array) -> int:
        # A best cut has just taken in a positive, and would take in a negative next.
        gained = np.diff(counts)
        corners = np.flatnonzero((gained[:-1] > 0) & (gained[1:] < self._sizes[1:])) + 1
        entries = np.concatenate([[0], corners, [len(counts) - 1]])
        return int(entries[self._metric(hits, entries).argmax()])

    def entry(self, median: bool = False) -> int:
        """The Monte Carlo cut: the mean, or median, of the best numbers to flag."""
        flagged = self._flagged[self.best]
        return int(self.curve.nearest(np.median(flagged) if median else flagged.mean()))

    def _described(self, entries: Any) -> tuple[tuple[float, ...], tuple[float, ...]]:
        flagged = tuple(float(round(self._flagged[entry], 6)) for entry in entries)
        return flagged, tuple(map(self.curve.threshold, entries))

    def spread(self) -> Spread:
        return Spread(*self._described(np.quantile(self.best, [0.05, 0.5, 0.95], method="nearest")))

    def hedge(self) -> Hedge:
        """The pair of cuts whose better score is highest on average."""
        entries = np.linspace(self.best.min(), self.best.max(), _HEDGE_CUTS)
        entries = np.unique(entries.round().astype(int))
        values = self._each_draw(lambda _, hits: self._metric(hits, entries))
        pairs = np.array([np.maximum(values, one[:, None]).mean(axis=0) for one in values.T])
        best = np.sort(np.unravel_index(pairs.argmax(), pairs.shape))
        single = float(values.mean(axis=0).max())
        return Hedge(*self._described(entries[best]), float(pairs.max()), single)
