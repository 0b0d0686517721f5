"""Writing files so that a failure leaves the old file, or none."""

import gzip
import os
import secrets
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from oddsmith.data.exports import EXPORTS
from oddsmith.data.files import JSON_LINES, ending
from oddsmith.data.frames import require_column, without_patterns
from oddsmith.data.parquet import PARQUET
from oddsmith.data.workbooks import WORKBOOKS
from oddsmith.errors import OddsmithError

_FORMULA = r"^(?:[=@\t\r]|[-+].*[^\d.,\s-])"
_TOKEN = r"^[-+][\w+/=-]*$"


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    scratch = path.parent / f".{secrets.token_hex(6)}.partial"
    try:
        if path.exists() and not path.is_file():
            raise OSError("it is not a file")
        scratch.touch(exist_ok=False)
        try:
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)
    except (OSError, pl.exceptions.ComputeError) as error:  # Polars wraps a full disk in its own.
        raise OddsmithError(
            f"Cannot write {path}: {getattr(error, 'strerror', None) or error}. "
            "Choose a file in a writable folder that exists and has room."
        ) from None


def require_writable(path: Path, *inputs: Path | None, is_model: bool = False) -> None:
    """Fail now, before long work, if `path` cannot be written or would replace an input.

    Only a model may replace a model.
    """
    if not is_model and path.is_file() and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if "model.json" in archive.namelist():
                raise OddsmithError(f"{path} is a model, and would be lost. Choose another file.")
    for other in filter(None, inputs):
        # On some disks, names that differ in letter case are one file.
        both_exist = path.exists() and other.exists()
        if path.resolve() == other.resolve() or (both_exist and path.samefile(other)):
            raise OddsmithError(
                f"{path} is named twice, and would be overwritten. Choose another file."
            )
        if path.resolve().is_relative_to(other.resolve()) and ending(path) in PARQUET:
            raise OddsmithError(
                f"{path} is in the input folder {other}, so it would replace or join the input. "
                "Choose a file outside it."
            )
    with _scratch_beside(path):
        pass


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` only once it is whole and on disk."""
    path = path.resolve() if path.is_symlink() else path
    with _scratch_beside(path) as scratch:
        if path.exists():
            scratch.chmod(path.stat().st_mode | 0o200)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)


def beside(frame: pl.DataFrame, keep: Sequence[str], made: pl.DataFrame) -> pl.DataFrame:
    """Columns of the input, then new ones. Where names clash, the input's ends in `_input`."""
    found = (require_column(frame, name, "--keep") for name in keep)
    kept = {column.name: column for column in found}
    renamed = [c.alias(f"{name}_input") if name in made else c for name, c in kept.items()]
    return pl.DataFrame([*renamed, *made])


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """Parquet, JSON Lines or CSV, by the file's ending."""
    write_pieces([frame], path)


def write_pieces(
    frames: Iterable[pl.DataFrame],
    path: Path,
    header: bool = True,
    separator: str = ",",
    ids: Collection[str] = (),
) -> int:
    """As `write_table`, holding one piece at a time. Returns the number of rows.

    The columns `ids` must match another file's, so they are guarded only where they could run.
    """
    form, rows = require_table(path), 0
    separator = "\t" if form == ".tsv" else separator
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with replacing(path) as scratch:
        if form in PARQUET:
            return _write_parquet(frames, scratch)
        with opener(scratch, "wb") as file:
            for frame in frames:
                for piece in list(frame.iter_slices(2**18)) or [frame]:
                    if form in JSON_LINES:
                        text = without_patterns(piece, undo=True).write_ndjson()
                    else:
                        guarded = without_patterns(_inert(piece, ids), undo=True)
                        text = guarded.write_csv(include_header=header, separator=separator)
                    file.write(text.encode())
                    header, rows = False, rows + piece.height
    return rows


def require_table(path: Path) -> str:
    if ending(path) in (*WORKBOOKS, *EXPORTS):
        raise OddsmithError(f"Cannot write a table as {path}. End it in .csv, .parquet or .jsonl.")
    return ending(path)


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> int:
    with tempfile.TemporaryDirectory(".partial", ".", path.parent) as folder:
        parts, rows = list[Path](), 0
        for frame in frames:
            parts.append(Path(folder) / str(len(parts)))
            without_patterns(frame, undo=True).write_parquet(parts[-1])
            rows += frame.height
        if len(parts) == 1:
            shutil.copyfile(parts[0], path)
        else:
            scans = [pl.scan_parquet(part, glob=False) for part in parts]
            pl.concat(scans, how="diagonal_relaxed").sink_parquet(path)
    return rows


def _inert(frame: pl.DataFrame, ids: Collection[str]) -> pl.DataFrame:
    """Text that a spreadsheet would run gets a leading apostrophe. Numbers stay as they are."""

    def quoted(text: pl.Series) -> pl.Series:
        runs = text.str.contains(f"(?s){_FORMULA}") & text.cast(pl.Float64, strict=False).is_null()
        runs = runs & ~text.str.contains(_TOKEN) if text.name in ids else runs
        return ("'" + text).zip_with(runs.fill_null(False), text)

    if nested := [column.name for column in frame if column.dtype.is_nested()]:
        raise OddsmithError(f"CSV cannot hold column {nested[0]!r}. Write Parquet or JSON Lines.")
    names = quoted(pl.Series(frame.columns, dtype=pl.String))
    textual = (pl.String, pl.Categorical, pl.Enum)
    return pl.DataFrame(
        [
            (quoted(column.cast(pl.String)) if column.dtype in textual else column).alias(name)
            for column, name in zip(frame, names, strict=True)
        ]
    )
