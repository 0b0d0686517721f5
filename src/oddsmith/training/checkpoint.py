"""Finished work on disk, so that a long fit that is killed can go on."""

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from oddsmith import __version__
from oddsmith.data.parquet import ParquetPiece
from oddsmith.data.population import Input
from oddsmith.errors import OddsmithError
from oddsmith.execution.run import Run
from oddsmith.model.file import load_state, save_state
from oddsmith.model.request import Request
from oddsmith.recipes.schema import Drawn, Member, Recipe
from oddsmith.recipes.spaces import Trial
from oddsmith.training.cross_validation import TrainedMember

SHORTEST_BUDGET = 300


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

    def __init__(self, given: Input, request: Request, run: Run, every_row: bool) -> None:
        self._folder = _folder(request, run)
        self.progress: Progress | None = None
        self.trained: dict[str, TrainedMember] = {}
        if self._folder is None:
            return
        self._stem = self._folder / _key(given, request, run, every_row)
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


class SavedDraw:
    """How an earlier run of a request drew its rows from these files."""

    def __init__(self, request: Request, paths: Sequence[Path], run: Run) -> None:
        name = hashlib.sha256(_described(request, paths, run)).hexdigest()[:32]
        self._path = folder / f"{name}-drawn" if (folder := _folder(request, run)) else None

    def read(self) -> Drawn | None:
        with suppress(OddsmithError):
            return load_state(Drawn, self._path) if self._path else None
        return None

    def write(self, drawn: Drawn) -> None:
        if self._path:
            with suppress(OddsmithError, OSError):
                self._path.parent.mkdir(exist_ok=True)
                save_state(drawn, self._path)


def _folder(request: Request, run: Run) -> Path | None:
    return run.checkpoint if request.budget >= SHORTEST_BUDGET else None


def _described(settings: object, files: Sequence[Path], run: Run) -> bytes:
    stamps = [(stat.st_size, stat.st_mtime_ns) for stat in (f.stat() for f in files if f.exists())]
    return repr([__version__, pl.__version__, run.slots, settings, stamps]).encode()


def _key(given: Input, request: Request, run: Run, every_row: bool) -> str:
    pieces = given.population and given.population.pieces
    files = list(dict.fromkeys(p.path for p in pieces or [] if isinstance(p, ParquetPiece)))
    if text := request.recipe.text:
        files += [Path(name) for name in (text.word2vec, text.fasttext) if name]
    digest = hashlib.sha256(_described([request, given.screened, every_row], files, run))
    for rows in (given.frame, *([] if given.unlabelled is None else [given.unlabelled.frame])):
        digest.update(repr(rows.schema).encode())
        for piece in rows.iter_slices(2**20):
            digest.update(piece.hash_rows().to_numpy().tobytes())
    return digest.hexdigest()[:32]
