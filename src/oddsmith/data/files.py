"""Reading CSV, Parquet and JSON Lines."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import polars as pl

from oddsmith.data.frames import find_column, require_distinct
from oddsmith.data.infer import typed
from oddsmith.data.labels import natural
from oddsmith.data.spelling import Spelling
from oddsmith.errors import DataError, listed

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson", ".json")


@dataclass(frozen=True)
class Source:
    """The rows of some files as written, and where each file's rows end."""

    frame: pl.DataFrame
    ends: Sequence[tuple[Path | str, int]]

    @contextmanager
    def blamed(self) -> Iterator[pl.DataFrame]:
        """Adds the file, and the row within it, to any `DataError` about these rows."""
        try:
            yield self.frame
        except DataError as error:
            if error.file is None:
                error.file = ", ".join(str(path) for path, _ in self.ends)
                start = 0
                for path, end in self.ends:
                    if error.row is not None and start <= error.row < end:
                        error.file, error.row = str(path), error.row - start
                        break
                    start = end
            raise


def read(*paths: str | PathLike[str]) -> pl.DataFrame:
    """One or more files as a Polars frame, with numbers and dates typed as `fit` types them."""
    with read_source([Path(path) for path in paths]).blamed() as frame:
        return typed(frame, {}, Spelling())[0]


def read_source(paths: Sequence[Path], labels: str | None = None) -> Source:
    """Text files give strings, except in the column of `labels`."""
    frames: list[pl.DataFrame] = []
    ends = []
    for path in paths:
        with Source(pl.DataFrame(), [(path, 0)]).blamed():
            frame = _read_file(path)
            if frames and (odd := set(frame.columns) ^ set(frames[0].columns)):
                raise DataError(
                    f"the columns differ from those of {paths[0]} in {listed(sorted(odd))}. "
                    "Give files with the same columns."
                )
        frames.append(frame)
        ends.append((path, sum(part.height for part in frames)))
    whole = pl.concat(frames, how="diagonal_relaxed", rechunk=False)
    if labels and (name := find_column(whole, labels)) and paths[0].suffix.lower() not in PARQUET:
        whole = whole.with_columns(natural(whole.get_column(name)))
    return Source(whole, ends)


def _read_file(path: Path) -> pl.DataFrame:
    if not path.is_file():
        raise DataError("there is no such file. Check the path.")
    try:
        if path.suffix.lower() in PARQUET:
            return pl.read_parquet(path, glob=False)
        if path.suffix.lower() in JSON_LINES:
            return pl.read_ndjson(path.read_bytes(), infer_schema_length=None)
        header = pl.read_csv(path, has_header=False, n_rows=1, infer_schema=False, glob=False)
        require_distinct([name or "" for name in header.row(0)])
        return pl.read_csv(path, infer_schema=False, glob=False)
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"the file cannot be read ({cause}). Save it again.") from None


def read_cells(path: Path) -> tuple[pl.DataFrame, str]:
    """Every line of a small text table as strings, the header among them; and its separator."""
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    cells = pl.read_csv(path, has_header=False, infer_schema=False, separator=separator, glob=False)
    return cells, separator
