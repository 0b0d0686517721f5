"""From the user's files or rows to a dataset: typed columns, labels, weights, groups and times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.conversion import weights_in
from oddsmith.data.dataset import FEWEST_OF_A_CLASS, Dataset
from oddsmith.data.files import (
    TooLargeError,
    parquet_pieces,
    read_pieces,
    read_source,
    with_natural_labels,
)
from oddsmith.data.frames import find_column, find_columns, require_column
from oddsmith.data.infer import typed
from oddsmith.data.labels import UNLABELLED, Classes, find_classes
from oddsmith.data.levels import group_numbers
from oddsmith.data.population import Input, drawn_rows
from oddsmith.data.schema import Column, Schema
from oddsmith.data.source import Reading, Source
from oddsmith.data.spelling import Spelling
from oddsmith.data.table import Kind
from oddsmith.data.timeline import Timeline
from oddsmith.data.times import NEVER
from oddsmith.decisions.rules import parse_rule
from oddsmith.errors import DataError, OddsmithError
from oddsmith.execution.run import Run
from oddsmith.model.request import Request
from oddsmith.recipes.durations import delay_parts, seconds
from oddsmith.recipes.schema import Sampling
from oddsmith.training.checkpoint import SavedDraw
from oddsmith.training.leaks import repeated_rows

MOST_COLUMNS = 20_000


@dataclass(frozen=True)
class TrainingData:
    """Every row of the input, typed. The `request` has each column's own name.

    Labels that could not be known at the tick `as_of` count as missing, and `immature` has their
    rows for each class. In `train`, only the rows that may be learnt from have labels; those from
    the tick `test_start` on are held for the out-of-time test.
    """

    given: Input
    request: Request
    typed: pl.DataFrame
    kinds: dict[str, Kind]
    spelling: Spelling
    classes: Classes
    every: Dataset
    train: Dataset
    test_start: int | None
    as_of: int | None
    immature: Sequence[Array]

    @property
    def later(self) -> Array:
        """Rows of the test period."""
        if self.every.timeline is None or self.test_start is None:
            return np.zeros(len(self.every), bool)
        return self.every.timeline.ticks >= self.test_start

    @property
    def test(self) -> Dataset:
        return self.every.labelled_only(self.later & (self.every.weights > 0))

    def sample(
        self, sampling: Sampling, run: Run, rng: np.random.Generator
    ) -> tuple[Schema, Dataset]:
        """The rows to learn from, parsed. Without the user's groups, a row's copies make one."""
        counts = self.train.counts
        shares = [sampling.majority, sampling.minority][:: 1 if counts[0] >= counts[1] else -1]
        sample = self.train.sample(np.maximum((counts * shares).round(), FEWEST_OF_A_CLASS), rng)
        if sample.kept.min() < 1:
            run.notes.append(
                f"Sampled {sample.kept[0]:.1%} of the negatives and {sample.kept[1]:.1%} of the "
                f"positives{' to fit in memory' * bool(self.given.population)}; probabilities and "
                "figures are corrected for that."
            )
        schema = self._schema(sample.rows)
        table = schema.encode(self.typed, sample.rows, run.threads)
        sample = replace(sample, table=table, weights=sample.weights / sample.weights.mean())
        groups = repeated_rows(sample) if sample.groups is None else sample.groups
        return schema, replace(sample, groups=groups)

    def _schema(self, rows: Array) -> Schema:
        request = self.request
        declared = {*find_columns(self.typed, request.types).values(), *request.entities}
        columns = [
            Column.of_levels(self.typed[rows, name], name in request.entities, name in declared)
            if kind == "level"
            else Column(name, kind, trend=request.monotone.get(name, 0))
            for name, kind in self.kinds.items()
        ]
        schema = Schema(columns, self.spelling, request.time)
        if not schema.modelled:
            raise DataError(
                "no column is left to learn from: each is an identifier, empty or ignored. "
                "Add columns, or say what one holds with --type COLUMN:number or COLUMN:level."
            )
        return schema


def read_input(
    request: Request, paths: Sequence[Path], reading: Reading, run: Run
) -> tuple[Source, Input]:
    """All the rows if they fit in memory, and otherwise a draw of them.

    A plan, and a fit that is resumed, draw the rows that they drew before.
    """
    named = [request.target, request.group, request.time, *request.entities, *request.types]
    reading = reading.parsing(named, but=True).needing(request.ignore, but=True)
    recipe, saved = request.recipe, SavedDraw(request, paths, run)
    if (earlier := recipe.sampling.drawn or saved.read()) is None:
        try:
            return readable(read_source(paths, reading, request.target), request, reading)
        except TooLargeError as error:
            if recipe.plan and not recipe.sampling.adapt:
                error.problem = (
                    "this plan drew on every row, and they do not fit in this machine's memory. "
                    "Give it more (see ODDSMITH_MEMORY), or fit the recipe anew."
                )
                raise
    run.progress("Drawing as many rows as fit in memory")
    pieces = partial(read_pieces, paths, reading)
    source, population = drawn_rows(pieces, request.target, request.positive, request.seed, earlier)
    saved.write(population.drawn)
    source, given = readable(with_natural_labels(source, request.target), request, reading)
    rows = population.rows if source.rows is None else source.rows
    population = replace(population, pieces=parquet_pieces(paths), rows=rows)
    return source, replace(given, population=population)


def readable(
    source: Source, request: Request, reading: Reading, screened: bool = False
) -> tuple[Source, Input]:
    """Without the rows that the user asked to skip."""
    source = source.sound(lambda rows: _typed(Input(rows, screened=screened), request), reading)
    return source, Input(source.frame, screened=screened)


def training_data(given: Input, request: Request) -> TrainingData:
    given = given.drawn_as(
        request.recipe.sampling.drawn, request.target, request.positive, request.seed
    )
    frame = given.frame
    if frame.width > MOST_COLUMNS:
        raise DataError(f"there are {frame.width:,} columns. Keep at most {MOST_COLUMNS:,}.")
    if given.unlabelled is not None and not (request.recipe.events.lookahead and request.time):
        raise OddsmithError(
            f"--unlabelled is for recipes that look ahead, and {request.recipe.name} does not. "
            "Leave it out, or use --recipe click-fraud."
        )
    others, kinds, spelling = _typed(given, request)
    request = request.with_own_names(frame, kinds)
    classes = find_classes(target := frame.get_column(request.target), request.positive)
    weights, groups = given.weights, given.groups
    if weights is None and request.weight:
        weights = require_column(frame, request.weight, "--weight")
    if groups is None and request.group:
        groups = require_column(frame, request.group, "--group")
    every = Dataset.of(
        classes.encode(target),
        None if weights is None else weights_in(weights, spelling),
        None if groups is None else group_numbers(groups),
    )
    every = replace(every, kept=given.population.kept) if given.population else every
    usable, start, as_of = every.weights > 0, None, None
    immature: Sequence[Array] = [np.zeros(0, int)] * 2
    if request.time:
        every, as_of, immature = _matured(every, others, request, spelling)
        usable, start = _before_test(every, request, spelling)
    train = every.labelled_only(usable)
    data = TrainingData(
        given, request, others, kinds, spelling, classes, every, train, start, as_of, immature
    )
    _require_enough(data)
    return data


def _typed(given: Input, request: Request) -> tuple[pl.DataFrame, dict[str, Kind], Spelling]:
    target = require_column(given.frame, request.target, "the target").name
    others = pl.DataFrame([column for column in given.frame if column.name != target])
    time = require_column(others, request.time, "--time").name if request.time else None
    amounts_in = [request.weight, *parse_rule(request.rule or request.recipe.rule).cost_columns]
    unmodelled: dict[str | None, Kind] = dict.fromkeys(amounts_in, "number")
    unmodelled[delay_parts(request.label_delay)[0] if request.label_delay else None] = "date"
    also = {found: kind for n, kind in unmodelled.items() if (found := find_column(others, n))}
    return typed(others, request.declared(others, given.screened), request.spelling, time, also)


def _matured(
    every: Dataset, frame: pl.DataFrame, request: Request, spelling: Spelling
) -> tuple[Dataset, int, list[Array]]:
    """In time, and without the labels of rows that were too young when the labels were drawn.

    Early positives go too: with them alone, the rate would be too high.
    """
    delay, labelled = request.label_delay or "0s", every.labels != UNLABELLED
    timeline = Timeline.of(
        frame.get_column(str(request.time)), frame, every.labels, delay, spelling
    )
    clock, arrivals, as_of = timeline.clock, timeline.arrivals, int(timeline.ticks.max())
    known, counted = timeline, labelled & (every.weights > 0)
    if request.labels_as_of is not None:
        as_of = clock.tick_of(request.labels_as_of, spelling, "--labels-as-of")
    elif arrivals is not None and delay_parts(delay)[1] is None:
        as_of = int(arrivals[(arrivals != NEVER) & counted].max(initial=as_of))
    else:
        known = replace(timeline, arrivals=None)  # A label that is in the file has arrived.
    young = labelled & ~known.known_by(as_of)
    if young.any() and every.labelled_only(counted & ~young).counts.min() < FEWEST_OF_A_CLASS:
        raise DataError(
            f"{np.count_nonzero(young):,} of {len(every):,} rows were too young to have their "
            f"labels on {clock.written(as_of)}, which leaves too few. If the labels were drawn "
            "later, say when with --labels-as-of; or give a longer log.",
            request.time,
        )
    immature = [np.flatnonzero(young & (every.labels == label)) for label in (0, 1)]
    return replace(every.labelled_only(~young), timeline=timeline), as_of, immature


def _before_test(every: Dataset, request: Request, spelling: Spelling) -> tuple[Array, int | None]:
    """The rows that may be learnt from, and the tick at which any test starts."""
    timeline, start = every.timeline, None
    assert timeline
    usable = (every.labels != UNLABELLED) & (every.weights > 0)
    end = int(timeline.ticks[usable].max(initial=timeline.ticks.min()))
    if request.test_from is not None:
        start = end = timeline.clock.tick_of(request.test_from, spelling, "--test-from")
        usable &= timeline.known_before(start)
    if recent := request.recipe.forward.recent:
        usable &= timeline.ticks >= end - timeline.clock.span(seconds(recent))
    return usable, start


def _require_enough(data: TrainingData) -> None:
    request, train, classes = data.request, data.train, data.classes
    if data.test_start is not None and (timeline := train.timeline):
        for side, rows in (("before", train), ("from", data.test)):
            if not rows.counts.all():
                first, last = (timeline.clock.written(f(timeline.ticks)) for f in (np.min, np.max))
                young = " Rows too young for their labels do not count: see --labels-as-of."
                young = young if any(map(len, data.immature)) else ""
                raise DataError(
                    f"the rows {side} --test-from {request.test_from} do not hold both classes. "
                    f"Choose a time well inside {first} to {last}.{young}",
                    request.time,
                )
    for label, code in ((classes.positive, 1), (classes.negative, 0)):
        own, unit = train.labels == code, "row" if train.groups is None else "group"
        count = own.sum() if train.groups is None else len(np.unique(train.groups[own]))
        if count < FEWEST_OF_A_CLASS:
            raise DataError(
                f"class {label!r} has only {count} {unit}{'s' * int(count != 1)}, too few for the "
                f"validation folds. Add {unit}s: it takes at least {FEWEST_OF_A_CLASS} of each "
                "class, and dozens to learn much.",
                request.target,
            )
