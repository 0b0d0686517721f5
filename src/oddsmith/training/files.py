"""The input of a fit from files, whatever their size."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from oddsmith.data.files import (
    TooLargeError,
    parquet_pieces,
    read_pieces,
    read_source,
    with_natural_labels,
)
from oddsmith.data.large import drawn_rows
from oddsmith.data.source import Reading, Source
from oddsmith.execution.run import Run
from oddsmith.model.request import Request
from oddsmith.training.checkpoint import SavedDraw
from oddsmith.training.inputs import Input, typed_inputs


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
    source = source.sound(
        lambda rows: typed_inputs(Input(rows, screened=screened), request), reading
    )
    return source, Input(source.frame, screened=screened)


def as_planned(given: Input, request: Request) -> Input:
    """Of rows that are all in memory, those that a plan drew from its files."""
    if given.population or (earlier := request.recipe.sampling.drawn) is None:
        return given
    pieces = [Source(given.frame, [("the rows", given.frame.height)])]
    source, whole = drawn_rows(
        lambda: pieces, request.target, request.positive, request.seed, earlier
    )
    beside = (
        None if one is None else one.gather(whole.rows) for one in (given.weights, given.groups)
    )
    weights, groups = beside
    population = replace(whole, pieces=pieces)
    return replace(given, frame=source.frame, weights=weights, groups=groups, population=population)
