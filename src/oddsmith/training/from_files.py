"""Fitting on files, whatever their size."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oddsmith.data.files import TooLargeError, read_source
from oddsmith.data.source import Reading, Source
from oddsmith.training.job import Job
from oddsmith.training.preparation import typed_inputs
from oddsmith.training.thinning import thinned


def rows_for(job: Job, paths: Sequence[Path], reading: Reading) -> tuple[Source, Job]:
    """All the rows if they fit in memory, and otherwise a draw of them that the job knows about."""
    named = [job.target, job.group, job.time, *job.entities, *job.types]
    reading = reading.parsing(named, but=True)
    try:
        source = read_source(paths, reading, job.target)
    except TooLargeError:
        job.progress("Drawing as many rows as fit in memory")
        source, whole = thinned(paths, reading, job.target, job.positive, job.seed)
        job = replace(job, whole=whole)
    return readable(source, job, reading)


def readable(source: Source, job: Job, reading: Reading) -> tuple[Source, Job]:
    """Without the rows that the user asked to skip."""
    job = replace(job, aside=source.aside)
    sound = source.sound(lambda frame: typed_inputs(frame, job), reading)
    if job.whole and sound.rows is not None:
        job = replace(job, whole=replace(job.whole, rows=sound.rows))
    return sound, job
