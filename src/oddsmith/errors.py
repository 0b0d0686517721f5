"""Errors that the user can put right. The command prints them without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class OddsmithError(ValueError):
    """Bad input or a bad option. The message gives the cause and the remedy."""


class DataError(OddsmithError):
    """A fault in the data. `row` counts from 0; the message counts data rows from 1."""

    def __init__(self, problem: str, column: str | None = None, row: int | None = None) -> None:
        super().__init__(problem)
        self.problem, self.column, self.row = problem, column, row
        self.file: str | None = None
        self.line: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem,), self.__dict__

    def __str__(self) -> str:
        place = [self.file] if self.file else []
        if self.column is not None:
            place.append(f"column {self.column!r}")
        if self.row is not None:
            place.append(f"data row {self.row + 1:,}" + f" (line {self.line})" * bool(self.line))
        return f"In {', '.join(place)}: {self.problem}" if place else self.problem


class AbsentColumnError(DataError):
    """A column that is needed is not there."""

    wanted = ""


class UnreadableError(DataError):
    """Cells that are not of their column's kind. `rows` has every row with such a cell."""

    rows: Any = ()


class TiedClassesError(DataError):
    """Neither label is conventional or rarer, and none was named."""


class LeakError(DataError):
    """These `columns` each all but give the label away."""

    def __init__(self, problem: str, columns: Sequence[str] = ()) -> None:
        super().__init__(problem)
        self.columns = columns


class Note(UserWarning):
    """Something that the user should know of a result. The command prints it as one line."""


class ModelFileError(OddsmithError):
    """A model file that cannot be opened."""


class MissingExtraError(OddsmithError):
    """An optional dependency is not installed."""


def from_extra(module: str, extra: str, purpose: str) -> Any:
    """A module that comes with an extra, or an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the {extra} extra ({error}). In oddsmith's folder, run: "
            f'pip install ".[{extra}]"'
        ) from None


def listed(values: Iterable[object], most: int = 12) -> str:
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(wanted: str, known: Iterable[str]) -> str:
    """A sentence that points from a name that does not exist to those that do."""
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(wanted.casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from {listed(by_folded.values())}."
