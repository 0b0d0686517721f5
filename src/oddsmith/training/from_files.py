"""Fitting on files, whatever their size."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from oddsmith.data.files import (
    TooLargeError,
    parquet_pieces,
    read_pieces,
    read_source,
    with_natural_labels,
)
from oddsmith.data.source import Reading, Source
from oddsmith.training.checkpoint import drawn_before, save_drawn
from oddsmith.training.job import Job
from oddsmith.training.preparation import typed_inputs
from oddsmith.training.thinning import thinned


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
    source, whole, drawn = thinned(pieces, job.target, job.positive, job.seed, earlier)
    save_drawn(job, paths, drawn)
    whole = replace(whole, pieces=parquet_pieces(paths))
    job = replace(job, whole=whole, recipe=recipe.with_sampling(drawn=drawn))
    return readable(with_natural_labels(source, job.target), job, reading)


def as_planned(frame: pl.DataFrame, job: Job) -> tuple[pl.DataFrame, Job]:
    """Of rows that are all in memory, those that a plan drew from its files."""
    if job.whole or (earlier := job.recipe.sampling.drawn) is None:
        return frame, job
    pieces = [Source(frame, [("the rows", frame.height)])]
    source, whole, _ = thinned(lambda: pieces, job.target, job.positive, job.seed, earlier)
    return source.frame, replace(job, whole=replace(whole, pieces=pieces))


def readable(source: Source, job: Job, reading: Reading) -> tuple[Source, Job]:
    """Without the rows that the user asked to skip."""
    sound = source.sound(lambda frame: typed_inputs(frame, job), reading)
    if job.whole and sound.rows is not None:
        job = replace(job, whole=replace(job.whole, rows=sound.rows))
    return sound, job
