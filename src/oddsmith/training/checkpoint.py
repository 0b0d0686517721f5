"""Finished work on disk, so that a long fit that is killed can go on."""

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import polars as pl

from oddsmith import __version__
from oddsmith.data.parquet import ParquetPiece
from oddsmith.errors import OddsmithError
from oddsmith.model.file import load_state, save_state
from oddsmith.model.provenance import Trial
from oddsmith.recipes.schema import Drawn, Member, Recipe
from oddsmith.training.cross_validation import TrainedMember
from oddsmith.training.job import Job

SHORTEST_BUDGET = 300
_NO_SETTING = ("progress", "cluster", "checkpoint", "unlabelled", "whole")


@dataclass(frozen=True)
class Progress:
    """The choices that depended on the clock and the memory, and the `seconds` spent on members."""

    recipe: Recipe
    notes: list[str]
    seconds: float = 0.0
    tuned: dict[str, Member] = field(default_factory=dict)
    trials: dict[str, list[Trial]] = field(default_factory=dict)
    finished: list[str] = field(default_factory=list)


class Checkpoint:
    """Files are named by a hash of the data and settings, so other work is never taken up."""

    def __init__(self, frame: pl.DataFrame, job: Job) -> None:
        self._folder = job.checkpoint if job.budget >= SHORTEST_BUDGET else None
        self.progress: Progress | None = None
        self.trained: dict[str, TrainedMember] = {}
        if self._folder is None:
            return
        self._stem = self._folder / _key(frame, job)
        with suppress(OddsmithError):  # What is absent or damaged is done again.
            progress = load_state(Progress, self._path("progress"))
            for number, name in enumerate(progress.finished):
                self.trained[name] = load_state(TrainedMember, self._path(number))
            self.progress = progress
        self.trained = self.trained if self.progress else {}

    def _path(self, name: object) -> Path:
        return Path(f"{self._stem}-{name}")

    def resumed(self) -> Recipe | None:
        """The recipe as the earlier run settled it. Its saved scores are for that sample's rows."""
        if (done := self.progress) is None:
            return None
        members = [done.tuned.get(member.name, member) for member in done.recipe.members]
        return done.recipe.model_copy(update={"members": members})

    def save(self, progress: Progress, finished: TrainedMember | None = None) -> None:
        """A full disk here must not end the fit."""
        if self._folder is None:
            return
        names = self.progress.finished if self.progress else []
        with suppress(OddsmithError, OSError):
            self._folder.mkdir(exist_ok=True)
            if finished:
                save_state(finished, self._path(len(names)))
                names = [*names, finished.member.name]
            self.progress = replace(progress, finished=names)
            save_state(self.progress, self._path("progress"))


def folder_for(model_file: Path) -> Path:
    return model_file.with_name(f".{model_file.name}.resume")


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def drawn_before(job: Job, paths: Sequence[Path]) -> Drawn | None:
    """How an earlier run of this job drew its rows from these files."""
    with suppress(OddsmithError):
        return load_state(Drawn, path) if (path := _draw_path(job, paths)) else None
    return None


def save_drawn(job: Job, paths: Sequence[Path], drawn: Drawn) -> None:
    if path := _draw_path(job, paths):
        with suppress(OddsmithError, OSError):
            path.parent.mkdir(exist_ok=True)
            save_state(drawn, path)


def _draw_path(job: Job, paths: Sequence[Path]) -> Path | None:
    if job.checkpoint is None or job.budget < SHORTEST_BUDGET:
        return None
    return job.checkpoint / f"{hashlib.sha256(_described(job, paths)).hexdigest()[:32]}-drawn"


def _described(job: Job, files: Sequence[Path]) -> bytes:
    settings = [getattr(job, f.name) for f in fields(job) if f.name not in _NO_SETTING]
    stamps = [(stat.st_size, stat.st_mtime_ns) for stat in (f.stat() for f in files if f.exists())]
    return repr([__version__, pl.__version__, job.slots, settings, stamps]).encode()


def _key(frame: pl.DataFrame, job: Job) -> str:
    pieces = job.whole and job.whole.pieces
    files = list(dict.fromkeys(p.path for p in pieces or [] if isinstance(p, ParquetPiece)))
    if text := job.recipe.text:
        files += [Path(name) for name in (text.word2vec, text.fasttext) if name]
    digest = hashlib.sha256(_described(job, files))
    for rows in (frame, *([job.unlabelled.frame] if job.unlabelled is not None else [])):
        digest.update(repr(rows.schema).encode())
        for piece in rows.iter_slices(2**20):
            digest.update(piece.hash_rows().to_numpy().tobytes())
    return digest.hexdigest()[:32]
