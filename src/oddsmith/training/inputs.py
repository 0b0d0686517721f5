"""From the user's rows to a dataset: typed columns, labels, weights, groups and times."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.conversion import amounts
from oddsmith.data.files import (
    TooLargeError,
    parquet_pieces,
    read_pieces,
    read_source,
    with_natural_labels,
)
from oddsmith.data.frames import find_column, find_columns, require_column
from oddsmith.data.identifiers import names_people
from oddsmith.data.infer import typed
from oddsmith.data.labels import UNLABELLED, Classes, find_classes
from oddsmith.data.large import drawn_rows
from oddsmith.data.levels import group_numbers
from oddsmith.data.references import reference_kinds
from oddsmith.data.schema import Column, Schema
from oddsmith.data.source import Reading, Source
from oddsmith.data.spelling import Spelling
from oddsmith.data.table import Kind
from oddsmith.data.timeline import Timeline
from oddsmith.data.times import NEVER
from oddsmith.decisions.rules import parse_rule
from oddsmith.errors import DataError
from oddsmith.recipes.durations import delay_parts, seconds
from oddsmith.recipes.schema import Sampling
from oddsmith.training.checkpoint import drawn_before, save_drawn
from oddsmith.training.job import Job

FEWEST_OF_A_CLASS = 3
MOST_COLUMNS = 20_000


@dataclass(frozen=True)
class Prepared:
    """Every row of the input.

    `usable` marks rows with a label and a weight above 0 that may be learnt from, and `tested`
    those that are held for the out-of-time test, which starts at the tick `test_start`. Labels
    that could not be known at the tick `as_of` count as missing, and `immature` has their
    rows for each class. Options settled the kinds of the columns `declared`.
    """

    frame: pl.DataFrame
    kinds: dict[str, Kind]
    spelling: Spelling
    target: str
    classes: Classes
    labels: Array
    weights: Array | None
    groups: Array | None
    usable: Array
    time: str | None = None
    entities: Sequence[str] = ()
    timeline: Timeline | None = None
    label_delay: str | None = None
    test_start: int | None = None
    as_of: int | None = None
    immature: Sequence[Array] = (np.zeros(0, int),) * 2
    trends: dict[str, int] = field(default_factory=dict)
    declared: Collection[str] = ()

    @property
    def later(self) -> Array:
        """Rows of the test period."""
        if self.timeline is None or self.test_start is None:
            return np.zeros(len(self.labels), bool)
        return self.timeline.ticks >= self.test_start

    @property
    def tested(self) -> Array:
        counted = self.later & (self.labels != UNLABELLED)
        return counted if self.weights is None else counted & (self.weights > 0)

    def schema(self, rows: Array) -> Schema:
        """Levels are those of `rows`."""
        columns = [
            Column.of_levels(
                self.frame.get_column(name).gather(rows),
                name in self.entities,
                name in self.declared,
            )
            if kind == "level"
            else Column(name, kind, trend=self.trends.get(name, 0))
            for name, kind in self.kinds.items()
        ]
        schema = Schema(columns, self.spelling, self.time)
        if not schema.modelled:
            raise DataError(
                "no column is left to learn from: each is an identifier, empty or ignored. "
                "Add columns, or say what one holds with --type COLUMN:number or COLUMN:level."
            )
        return schema


def prepare(frame: pl.DataFrame, job: Job) -> Prepared:
    if frame.width > MOST_COLUMNS:
        raise DataError(f"there are {frame.width:,} columns. Keep at most {MOST_COLUMNS:,}.")
    target = require_column(frame, job.target, "the target")
    others, kinds, spelling = typed_inputs(frame, job)
    asked = find_columns(others, [*job.types, *job.entities])
    declared = set(filter(None, asked.values()))
    classes = find_classes(target, job.positive)
    labels = classes.encode(target)

    usable, weights, groups = labels != UNLABELLED, None, None
    if job.weight:
        weights = amounts(require_column(frame, job.weight, "--weight"), "weight", spelling)
        if not weights.any():
            raise DataError("every weight is zero. Give some rows a weight above 0.", job.weight)
        usable &= weights > 0
    if job.group:
        groups = group_numbers(require_column(frame, job.group, "--group"))
    prepared = Prepared(
        others, kinds, spelling, target.name, classes, labels, weights, groups, usable
    )
    prepared = replace(prepared, trends=_trends(others, kinds, job), declared=declared)
    if job.time:
        prepared = _in_time(prepared, require_column(others, job.time, "--time"), job)
    for label, code in ((classes.positive, 1), (classes.negative, 0)):
        _require_enough(label, prepared.usable & (prepared.labels == code), groups, target.name)
    return prepared


def typed_inputs(frame: pl.DataFrame, job: Job) -> tuple[pl.DataFrame, dict[str, Kind], Spelling]:
    target = require_column(frame, job.target, "the target").name
    others = pl.DataFrame([c for c in frame if c.name not in (target, *job.supplied)])
    time = require_column(others, job.time, "--time").name if job.time else None
    amounts_in = [job.weight, *parse_rule(job.rule or job.recipe.rule).cost_columns]
    unmodelled: dict[str | None, Kind] = dict.fromkeys(amounts_in, "number")
    unmodelled[delay_parts(job.label_delay)[0] if job.label_delay else None] = "date"
    also = {found: kind for n, kind in unmodelled.items() if (found := find_column(others, n))}
    return typed(others, _declared(others, job), job.spelling, time, also)


def _trends(frame: pl.DataFrame, kinds: dict[str, Kind], job: Job) -> dict[str, int]:
    trends = {require_column(frame, n, "--monotone").name: t for n, t in job.monotone.items()}
    for name in trends:
        if kinds[name] != "number":
            raise DataError(
                f"--monotone needs a number, and this was taken for {kinds[name]}. If it is a "
                f"number, add --type {name}:number.",
                name,
            )
    return trends


def _declared(frame: pl.DataFrame, job: Job) -> dict[str, Kind]:
    """The kinds that options settle. Of two for one column, the later holds."""
    named: list[tuple[str | None, str, Kind]] = [
        (name, "", kind) for name, kind in reference_kinds(frame.columns, job.screened).items()
    ]
    for name in job.entities:
        values = require_column(frame, name, "--entities")
        is_private = not job.recipe.events.keeps_entities and names_people(values)
        named.append((name, "--entities", "entity" if is_private else "level"))
    named += [(name, "--type", kind) for name, kind in job.types.items()]
    named += [(name, "--ignore", "ignored") for name in job.ignore]
    named += [(job.group, "--group", "ignored"), (job.weight, "--weight", "ignored")]
    arrival = delay_parts(job.label_delay)[0] if job.label_delay else None
    named += [(arrival, "--label-delay, which is no duration like 1d either", "ignored")]
    kinds = {
        require_column(frame, name, option).name: kind
        for name, option, kind in named
        if name and name not in (job.target, *job.supplied)
    }
    time = job.time and require_column(frame, job.time, "--time").name
    return kinds | {time: "date"} if time and kinds.get(time) != "ignored" else kinds


def _in_time(prepared: Prepared, times: pl.Series, job: Job) -> Prepared:
    frame, delay, start = prepared.frame, job.label_delay, None
    column, duration = delay_parts(delay or "0s")
    if column:
        column = require_column(frame, column, "--label-delay").name
        delay = ",".join(filter(None, [column, duration]))
    timeline = Timeline.of(times, frame, prepared.labels, delay or "0s", prepared.spelling)
    prepared = _matured(prepared, timeline, job, by_arrival=duration is None)
    usable = prepared.usable
    end = int(timeline.ticks[usable].max(initial=timeline.ticks.min()))
    if job.test_from is not None:
        start = end = timeline.clock.tick_of(job.test_from, prepared.spelling, "--test-from")
        usable = usable & timeline.known_before(start)
    if recent := job.recipe.forward.recent:
        usable = usable & (timeline.ticks >= end - timeline.clock.span(seconds(recent)))
    entities = [require_column(frame, name, "--entities").name for name in job.entities]
    prepared = replace(
        prepared,
        usable=usable,
        time=times.name,
        entities=list(dict.fromkeys(entities)),
        timeline=timeline,
        label_delay=delay,
        test_start=start,
    )
    for side, rows in (("before", usable), ("from", prepared.tested)) if start is not None else ():
        if len(np.unique(prepared.labels[rows])) < 2:
            first, last = (timeline.clock.written(f(timeline.ticks)) for f in (np.min, np.max))
            raise DataError(
                f"the rows {side} --test-from {job.test_from} do not hold both classes. Choose a "
                f"time well inside {first} to {last}."
                + " Rows too young for their labels do not count: see --labels-as-of."
                * any(map(len, prepared.immature)),
                times.name,
            )
    return prepared


def _matured(prepared: Prepared, timeline: Timeline, job: Job, by_arrival: bool) -> Prepared:
    """Without the labels of rows that were too young when the labels were drawn.

    Early positives go too: with them alone, the rate would be too high.
    """
    clock, arrivals, as_of = timeline.clock, timeline.arrivals, int(timeline.ticks.max())
    if job.labels_as_of is not None:
        as_of = clock.tick_of(job.labels_as_of, prepared.spelling, "--labels-as-of")
    elif by_arrival and arrivals is not None:
        as_of = int(arrivals[(arrivals != NEVER) & prepared.usable].max(initial=as_of))
    else:
        timeline = replace(timeline, arrivals=None)  # A label that is in the file has arrived.
    immature = (prepared.labels != UNLABELLED) & ~timeline.known_by(as_of)
    labels = np.where(immature, np.int8(UNLABELLED), prepared.labels)
    usable = prepared.usable & ~immature
    if immature.any() and np.bincount(labels[usable], minlength=2).min() < FEWEST_OF_A_CLASS:
        raise DataError(
            f"{np.count_nonzero(immature):,} of {len(labels):,} rows were too young to have their "
            f"labels on {clock.written(as_of)}, which leaves too few. If the labels were drawn "
            "later, say when with --labels-as-of; or give a longer log.",
            job.time,
        )
    young = [np.flatnonzero(immature & (prepared.labels == label)) for label in (0, 1)]
    return replace(prepared, labels=labels, usable=usable, as_of=as_of, immature=young)


def _require_enough(label: object, rows: Array, groups: Array | None, target: str) -> None:
    count = int(np.count_nonzero(rows)) if groups is None else len(np.unique(groups[rows]))
    if count < FEWEST_OF_A_CLASS:
        unit = "row" if groups is None else "group"
        raise DataError(
            f"class {label!r} has only {count} {unit}{'s' * (count != 1)}, too few for the "
            f"validation folds. Add {unit}s: it takes at least {FEWEST_OF_A_CLASS} of each class, "
            "and dozens to learn much.",
            target,
        )


def rows_for(job: Job, paths: Sequence[Path], reading: Reading) -> tuple[Source, Job]:
    """All the rows if they fit in memory, and otherwise a draw of them that the job knows about.

    A plan, and a fit that is resumed, draw the rows that they drew before.
    """
    named = [job.target, job.group, job.time, *job.entities, *job.types]
    reading, recipe = reading.parsing(named, but=True).needing(job.ignore, but=True), job.recipe
    earlier = recipe.sampling.drawn or drawn_before(job, paths)
    if earlier is None:
        try:
            return readable(read_source(paths, reading, job.target), job, reading)
        except TooLargeError as error:
            if recipe.plan and not recipe.sampling.adapt:
                error.problem = (
                    "this plan drew on every row, and they do not fit in this machine's memory. "
                    "Give it more (see ODDSMITH_MEMORY), or fit the recipe anew."
                )
                raise
    job.progress("Drawing as many rows as fit in memory")
    pieces = partial(read_pieces, paths, reading)
    source, whole, drawn = drawn_rows(pieces, job.target, job.positive, job.seed, earlier)
    save_drawn(job, paths, drawn)
    whole = replace(whole, pieces=parquet_pieces(paths))
    job = replace(job, whole=whole, recipe=recipe.with_sampling(drawn=drawn))
    return readable(with_natural_labels(source, job.target), job, reading)


def as_planned(frame: pl.DataFrame, job: Job) -> tuple[pl.DataFrame, Job]:
    """Of rows that are all in memory, those that a plan drew from its files."""
    if job.whole or (earlier := job.recipe.sampling.drawn) is None:
        return frame, job
    pieces = [Source(frame, [("the rows", frame.height)])]
    source, whole, _ = drawn_rows(lambda: pieces, job.target, job.positive, job.seed, earlier)
    return source.frame, replace(job, whole=replace(whole, pieces=pieces))


def readable(source: Source, job: Job, reading: Reading) -> tuple[Source, Job]:
    """Without the rows that the user asked to skip."""
    sound = source.sound(lambda frame: typed_inputs(frame, job), reading)
    if job.whole and sound.rows is not None:
        job = replace(job, whole=replace(job.whole, rows=sound.rows))
    return sound, job


def class_counts(prepared: Prepared) -> Array:
    return np.array([np.count_nonzero(prepared.usable & (prepared.labels == c)) for c in (0, 1)])


def draw(prepared: Prepared, sampling: Sampling, rng: np.random.Generator) -> tuple[Array, Array]:
    """The drawn rows, and the share drawn of each class."""
    counts = class_counts(prepared)
    shares = [sampling.majority, sampling.minority][:: 1 if counts[0] >= counts[1] else -1]
    drawn = []
    for label, count, share in zip((0, 1), counts, shares, strict=True):
        rows = np.flatnonzero(prepared.usable & (prepared.labels == label))
        size = max(round(count * share), FEWEST_OF_A_CLASS)
        drawn.append(
            rows if size >= count else rng.choice(rows, size, replace=False, shuffle=False)
        )
    return np.sort(np.concatenate(drawn)), np.array(list(map(len, drawn))) / counts
