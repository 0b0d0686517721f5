"""Rows as they were written, and where each came from."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.frames import folded_name
from oddsmith.data.spelling import Spelling
from oddsmith.errors import AbsentColumnError, DataError, UnreadableError, listed

SKIP = "--skip-bad-rows"


@dataclass(frozen=True)
class Reading:
    """What the user says about their files. None leaves a choice to the file itself.

    `names` is for a file with no header; `["auto"]` numbers its columns. Columns for which
    `may_parse` holds may arrive as numbers, and all others of a text file arrive as written.
    Files that are read together may differ in columns for which `is_needed` does not hold.
    """

    names: Sequence[str] = ()
    encoding: str | None = None
    sheet: str | None = None
    skip_bad_rows: bool = False
    spelling: Spelling = field(default_factory=Spelling)
    may_parse: Callable[[str], bool] = lambda _: False
    tell: Callable[[str], None] = lambda _: None
    is_needed: Callable[[str], bool] = lambda _: True

    def tell_of(self, path: Path, notes: Iterable[str]) -> None:
        for note in notes:
            self.tell(f"In {path}: {note}")

    def needing(self, names: Collection[str | None], *, but: bool = False) -> "Reading":
        return replace(self, is_needed=_among(names, but))

    def parsing(self, names: Collection[str | None], *, but: bool = False) -> "Reading":
        """Numbers may be parsed in the named columns, or with `but`, in all the others."""
        return replace(self, may_parse=_among(names, but))


def _among(names: Collection[str | None], but: bool) -> Callable[[str], bool]:
    folded = {folded_name(name) for name in names if name}
    return lambda name: (folded_name(name) in folded) != but


@dataclass(frozen=True)
class Source:
    """`ends` says where each file's rows end. `rows` has each row's place among those, unless
    they run on from `start`; `lines` has its line in a text file.

    `hint` is for an absent column.
    """

    frame: pl.DataFrame
    ends: Sequence[tuple[Path | str, int]]
    lines: Array | None = None
    rows: Array | None = None
    start: int = 0
    hint: str = ""

    def __len__(self) -> int:
        return self.frame.height

    def read(self) -> "Source":
        """So that rows in memory can stand in for a piece of a file."""
        return self

    def taking(self, places: Array) -> "Source":
        rows = self.start + places if self.rows is None else self.rows[places]
        lines = None if self.lines is None else self.lines[places]
        return replace(self, frame=self.frame[places], rows=rows, lines=lines)

    def sound(self, check: Callable[[pl.DataFrame], object], reading: Reading) -> "Source":
        """Without the rows that `check` cannot read, if the user asked to skip them."""
        with self.blamed() as frame:
            try:
                if reading.skip_bad_rows:
                    check(frame)
            except UnreadableError as error:
                if len(error.rows) == frame.height:
                    raise
                reading.tell(f"Skipped {self.named(error.rows)} with cells that cannot be read.")
                kept = np.setdiff1d(np.arange(frame.height), error.rows)
                return self.taking(kept).sound(check, reading)
        return self

    @contextmanager
    def blamed(self) -> Iterator[pl.DataFrame]:
        """Adds the file, and the row within it, to any `DataError` about these rows."""
        try:
            yield self.frame
        except DataError as error:
            if error.file is None:
                error.file = ", ".join(str(path) for path, _ in self.ends)
                if error.row is not None:
                    error.file, error.row, error.line = self._place(error.row)
                if isinstance(error, UnreadableError):
                    error.problem += f" Or leave out {self.named(error.rows)} with {SKIP}."
                if isinstance(error, AbsentColumnError) and self.hint:
                    error.problem += f" {self.hint}"
            raise

    def _place(self, row: int) -> tuple[str, int, int | None]:
        line = None if self.lines is None else int(self.lines[row])
        row, first = self.start + int(row) if self.rows is None else int(self.rows[row]), 0
        for _, end in self.ends[:-1]:
            first = end if end <= row else first
        path = next((path for path, end in self.ends if row < end), self.ends[-1][0])
        return str(path), row - first, line

    def named(self, rows: Iterable[int]) -> str:
        places = [self._place(row) for row in rows]
        numbers = [line or row + 1 for _, row, line in places]
        files = ", ".join(dict.fromkeys(file for file, _, _ in places))
        unit = "data row" if self.lines is None else "line"
        return f"{counted(numbers, unit)}" + f" of {files}" * (len(self.ends) > 1)


def counted(numbers: Sequence[int], unit: str = "line") -> str:
    """Such as "2 rows (lines 7, 90)"."""
    plural = "s" * (len(numbers) > 1)
    return f"{len(numbers):,} row{plural} ({unit}{plural} {listed(numbers, 20)})"


def empty_rows_note(lines: Sequence[int]) -> list[str]:
    return [f"Passed over {counted(lines)} with no value at all."] if lines else []


def joined(parts: Sequence[Source]) -> Source:
    """The pieces of one or more files, in order. A piece's `ends` counts within its own file."""
    ends: list[tuple[Path | str, int]] = []
    rows, before = [], 0
    for part in parts:
        path, end = part.ends[-1]
        if ends and part.start:
            ends.pop()
        elif ends:
            before = ends[-1][1]
        ends.append((path, before + end))
        if any(other.rows is not None for other in parts):
            own = part.start + np.arange(part.frame.height) if part.rows is None else part.rows
            rows.append(before + own)
    lines = [part.lines for part in parts if part.lines is not None]
    return replace(
        parts[0],
        frame=pl.concat([part.frame for part in parts], how="diagonal_relaxed", rechunk=False),
        ends=ends,
        lines=np.concatenate(lines) if len(lines) == len(parts) else None,
        rows=np.concatenate(rows) if rows else None,
    )


def held_bytes(frame: pl.DataFrame) -> int:
    """Polars' own estimate leaves out the 16 bytes that each string takes."""
    return int(frame.estimated_size()) + 16 * frame.height * frame.dtypes.count(pl.String())


def unreadable(error: BaseException) -> DataError:
    return DataError(f"the file cannot be read ({str(error).splitlines()[0]}). Save it again.")
