"""Choosing and computing a fit's event features."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.binning import quantile_edges
from oddsmith.data.dataset import Dataset, balanced, draw
from oddsmith.data.schema import Schema
from oddsmith.data.table import Feature
from oddsmith.data.times import NEVER, Clock
from oddsmith.errors import DataError, OddsmithError, suggestion
from oddsmith.events.disk import DiskLogs, Log, history_values, scratch_folder
from oddsmith.events.history import History, LogReader
from oddsmith.events.proposals import Survey, companions, propose
from oddsmith.execution import Deadline
from oddsmith.execution.run import Run
from oddsmith.recipes.event_features import Keyed, Labelled
from oddsmith.recipes.schema import Recipe
from oddsmith.training.folds import Fold, trial_fold
from oddsmith.training.inputs import TrainingData
from oddsmith.training.selection import binned, helpful

_KEPT_UNJUDGED = 4
_TRIAL_ROWS = 120_000
_SECONDS_FOR_A_KEY = 4e-8  # For each row of the log, on one thread.
_SLOWER_ON_DISK = 1.5
_OF_WHOLE_LOG = ("totals", "gap-counts")  # They would grow when the scored rows are added.


@dataclass(frozen=True)
class EventLog:
    """The input's rows, in their order, then any unlabelled ones. `events` can be history later.

    With a log on `disk`, features come from there, and these hold only an even sample of it.
    """

    log: pl.DataFrame
    events: pl.DataFrame
    reader: LogReader
    data: TrainingData
    recipe: Recipe
    run: Run
    disk: DiskLogs | None = None

    @classmethod
    def of(
        cls, data: TrainingData, schema: Schema, recipe: Recipe, run: Run, cleanup: ExitStack
    ) -> Self:
        given, request, features = data.given, data.request, recipe.events.features
        known = [column.name for column in schema.columns]
        needed = [*request.entities, *(name for feature in features for name in feature.columns)]
        if absent := [name for name in needed if name not in known]:
            raise DataError(
                f"the recipe's event features read {absent[0]!r}. {suggestion(absent[0], known)}"
            )
        for feature in features:
            reads = isinstance(feature, Labelled) and (feature.target, feature.delay)
            if reads and reads != (request.target, request.label_delay):
                raise OddsmithError(
                    f"The recipe's feature {feature.name} reads labels, so it needs the fit's own "
                    "target and delay. Give the same --label-delay, or correct the recipe."
                )
        reader = LogReader(schema, request.target, data.classes, needed, request.label_delay)
        if given.population:
            even = reader.read(given.population.even, data.spelling, labelled=True)
            return cls(even, even, reader, data, recipe, run, _on_disk(reader, data, run, cleanup))
        log = events = reader.read(given.frame, data.spelling, labelled=True)
        if given.unlabelled is not None:
            with given.unlabelled.blamed() as later:
                log, _ = reader.merge(
                    [events, reader.read(later, request.spelling, labelled=False)]
                )
        return cls(log, events, reader, data, recipe, run)

    def columns(
        self, specs: Sequence[Any], rows: Array, labels_before: int | None = None
    ) -> dict[Feature, Array]:
        """Those rows' features. Rows from `labels_before` on lose their labels, as if scored."""
        if not specs:
            return {}
        history = History(list(specs), self.recipe.events.ties)
        forget = self._stale_from(labels_before)
        if self.disk and self.data.given.population:
            evaluate = partial(history_values, history, self.reader, False, forget)
            fetch = self.disk.compute(specs, evaluate, 0, self.data.given.population.rows[rows])
            values = [column.to_numpy() for column in fetch(slice(0, self.disk.height))]
        else:
            log = self.reader.forgetting(self.log, *forget)
            values = history.values(log, self.reader.time, rows, self.run.threads)
        return dict(zip(history.features, values, strict=True))

    def _stale_from(self, tick: int | None) -> tuple[int | None, int]:
        """As if the log ended at that tick, with its labels drawn as long after as they were."""
        timeline, as_of = self.data.every.timeline, self.data.as_of
        if tick is None or timeline is None or as_of is None:
            return None, NEVER
        drawn = tick + max(as_of - int(timeline.ticks.max()), 0)
        return timeline.clock.microseconds(drawn), timeline.clock.microseconds(tick)

    def as_stale_as_scored(
        self, specs: Sequence[Any], rows: Array, fold: Fold
    ) -> dict[Feature, Array]:
        """The label features again, with no label from the fold's validation period."""
        labelled = [one for one in specs if isinstance(one, Labelled) and len(fold.valid)]
        return self.columns(labelled, rows, fold.start)

    def survey(self) -> Survey:
        """Of the rows that the fit may use, so that a test period shapes nothing."""
        log, end = self.events, self.data.test_start
        if end is not None:
            log = log.filter(Clock.of(log.get_column(self.reader.time)).ticks < end)
        survey = Survey.of(log, self.reader.time, self.data.request.entities)
        stands_for = (
            self.data.given.population.height / self.events.height
            if self.data.given.population
            else 1
        )
        return replace(survey, rows=round(log.height * stands_for))

    def chosen(self, sample: Dataset, early: Array, deadline: Deadline) -> list[Any]:
        """The recipe's own features, and the proposed ones that help on the `early` rows.

        Those rows come before every validation fold, so the choice cannot flatter the figures.
        """
        settings, request, notes = self.recipe.events, self.data.request, self.run.notes
        if not (settings.propose and request.entities):
            return list(settings.features)
        survey = self.survey()
        keys = [key for key in survey.promising_keys() if not self.disk or self.disk.fits(key)]
        work = self.disk.height * _SLOWER_ON_DISK if self.disk else self.log.height
        affordable = deadline.left * self.run.threads / (2 * _SECONDS_FOR_A_KEY * work)
        if len(keys) > max(1, affordable):
            notes.append(f"Tried {max(1, int(affordable))} of {len(keys)} keys for lack of time.")
            keys = keys[: max(1, int(affordable))]
        kinds = list(settings.propose)
        if self.data.given.unlabelled is None and set(kinds) & set(_OF_WHOLE_LOG):
            kinds = [kind for kind in kinds if kind not in _OF_WHOLE_LOG]
            notes.append("Whole-log counts were left out: they need the later rows (--unlabelled).")
        context = (
            kinds,
            _amounts(sample, early, self.reader.time),
            request.target,
            request.label_delay,
        )
        own = {feature.name for feature in settings.features}
        proposed = {f.name: f for key in keys for f in propose(survey, key, *context)}
        candidates: list[Keyed] = [f for name, f in proposed.items() if name not in own]

        counts, rng = (
            np.bincount(sample.labels[early]),
            np.random.default_rng([self.recipe.seed, 2]),
        )
        sizes = balanced(np.minimum(counts, max(20_000, 2 * counts.min())), _TRIAL_ROWS)
        trial = sample.take(early[draw(sample.labels[early], sizes, rng)])
        timeline = trial.timeline
        assert timeline is not None
        fold = trial_fold(trial, int(quantile_edges(timeline.ticks, 0.65)[0]))
        if fold is None or len(np.unique(trial.labels[fold.valid])) < 2:
            notes.append("Too few early rows to judge history features, so only a few were kept.")
            return [*settings.features, *candidates[:_KEPT_UNJUDGED]]
        columns = self.columns(candidates, trial.rows, fold.start)
        by_name = {one.name: one for one in candidates}
        chosen: dict[str, Keyed] = {one.name: one for one in settings.features}
        # A rate goes on growing stale after the trial ends, so it must show more.
        z = {f: 4.0 if isinstance(by_name[f.name], Labelled) else 2.0 for f in columns}
        bins = {f: (binned(values, fold.train), z[f]) for f, values in columns.items()}
        best_first = helpful(trial, fold, bins, 100, 20, self.recipe.seed, deadline)
        for best in islice(best_first, settings.keep):
            for one in (by_name[best.name], *companions(survey, by_name[best.name])):
                chosen.setdefault(one.name, one)
        return list(chosen.values())[: len(own) + settings.keep]


def _on_disk(reader: LogReader, data: TrainingData, run: Run, cleanup: ExitStack) -> DiskLogs:
    whole, later = data.given.population, data.given.unlabelled
    if not (whole and whole.pieces):
        raise DataError("this log is too large to hold in memory. Save it as Parquet, and rerun.")
    logs = [Log(whole.pieces, partial(reader.read, spelling=data.spelling, labelled=True))]
    if later is not None:
        logs.append(
            Log([later], partial(reader.read, spelling=data.request.spelling, labelled=False))
        )
    folder = cleanup.enter_context(
        scratch_folder(getattr(whole.pieces[0], "path", None) if run.cluster else None)
    )
    return DiskLogs(logs, folder, run.workers)


def _amounts(sample: Dataset, rows: Array, time: str) -> list[str]:
    """Up to two numbers that look like amounts (varied, with a long tail), and one other date."""
    tails = {}
    for feature, values in zip(sample.table.features, sample.table.values.T, strict=True):
        if (
            feature.nature == "plain"
            and not (feature.levels or feature.trend)
            and feature.sources == (feature.name,)
        ):
            values = values[rows[:_TRIAL_ROWS]]
            if len(np.unique(values := values[~np.isnan(values)])) > 50:
                low, middle, high = np.quantile(values, [0.01, 0.5, 0.99])
                tails[feature.name] = (high - middle) / (middle - low + 1e-9)
    dates = [f.name for f in sample.table.features if f.nature == "date" and f.name != time]
    return sorted(tails, key=lambda name: -tails[name])[:2] + dates[:1]
