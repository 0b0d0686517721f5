"""Finding the column names among a table's first rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from oddsmith.data.spelling import MISSING_MARKS
from oddsmith.errors import DataError, listed

_NO_HEADER = (
    "The first row looks like data. If the file has no header, give --names A,B,C or "
    "--names auto (which gives column_1 to column_{})."
)
_NUMBER = re.compile(r"[-+(]?\W?\d[\d.,/: -]*\W?")


@dataclass(frozen=True)
class Header:
    """The data starts at row `start`. Cells to the right of `names` must be empty."""

    names: list[str]
    start: int
    hint: str = ""


def find_header(rows: Sequence[Sequence[str]], given: Sequence[str]) -> Header:
    """Titles and empty rows above it are passed over, and so is an upper row of a double header."""
    rows = [[cell.strip() for cell in row] for row in rows]
    reaches = [max((n for n, cell in enumerate(row, 1) if cell), default=0) for row in rows]
    if not any(reaches):
        raise DataError("the file has no rows. Check that it is the right one.")
    usual = median_high(reach for reach in reaches if reach)
    filled = [sum(map(bool, row)) for row in rows]
    wide = [n for n, count in enumerate(filled) if count > median_high(filter(None, filled)) / 2]
    start = next((n for n in wide if reaches[n] >= usual), wide[0])
    # A header that ends early is still one: the rows below it are then what is wrong.
    start = next((n for n in wide if n < start and filled[n] >= max(4, usual - 2)), start)
    if given:
        width = max(usual, reaches[start])
        names = [f"column_{n + 1}" for n in range(width)] if list(given) == ["auto"] else given
        if not width <= len(names) <= max(map(len, rows)):
            raise DataError(f"--names has {len(names)} names for {width} columns. Give one each.")
        return Header(_distinct(list(names), ""), start)

    below = [rows[n] for n in wide if n > start]
    numeric = [
        place
        for place in range(reaches[start])
        if len(cells := [row[place] for row in below[1:] if place < len(row) and row[place]]) > 2
        and sum(map(_is_number, cells)) > 0.9 * len(cells)
    ]
    if len(numeric) > 1 and _are_names(below[0], numeric) and filled[start + 1] >= filled[start]:
        start += 1
    top = rows[start]
    looks_like_data = numeric and all(_is_number(top[place]) for place in numeric)
    hint = _NO_HEADER.format(usual) if looks_like_data else ""
    width = max(reaches[start], usual if len(top) >= usual else 0)
    names = [name or f"unnamed_{n + 1}" for n, name in enumerate(top[:width])]
    return Header(_distinct(names, hint), start + 1, hint)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _are_names(row: Sequence[str], numeric: list[int]) -> bool:
    """Distinct words above every column of numbers, and no unit in brackets."""
    cells = [row[place] if place < len(row) else "" for place in numeric]
    words = (cell[:1].isalpha() and cell.lower() not in MISSING_MARKS for cell in cells)
    return all(words) and len(set(cells)) == len(cells)


def _distinct(names: list[str], hint: str) -> list[str]:
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise DataError(
            f"more than one column is named {listed(repeated)}. {hint or 'Rename them.'}"
        )
    return names
