"""Where a table begins and ends, among the titles, notes and totals around it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from oddsmith.data.frames import distinct_names
from oddsmith.data.spelling import MISSING_MARKS
from oddsmith.errors import DataError
from oddsmith.masking import masked

Cells = Sequence[Sequence[str]]
FIRST_ROWS = LAST_ROWS = 100

_NO_HEADER = (
    "The first row looks like data. If the file has no header, give --names A,B,C or "
    "--names auto (which gives column_1 to column_{})."
)
_NUMBER = re.compile(r"[-+(]?\W?\d[\d.,/: -]*\W?")
_PLAIN_NUMBER = re.compile(r"\d+(\.\d+)?")
_TOTAL = re.compile(
    r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt|totaal|totale|razem|итого|合計|合计|总计)(:.*)?"
)
_REMARK = re.compile(
    r"(?i)\(?[\d,]+ (rows?|records?)\b.*|(source|notes?|exported|generated|printed)\b.*[:\d].*"
)
_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|count|average|mean|median|min|max)\b.*")


@dataclass(frozen=True)
class Header:
    """The data starts at row `start`. Cells to the right of `names` must be empty.

    `notes` say what was passed over or named anew.
    """

    names: list[str]
    start: int
    hint: str = ""
    notes: Sequence[str] = ()


def find_header(rows: Cells, given: Sequence[str]) -> Header:
    """Titles and empty rows above it are passed over, and so is an upper row of a double header."""
    rows = [[cell.strip() for cell in row] for row in rows]
    reaches = [max((n for n, cell in enumerate(row, 1) if cell), default=0) for row in rows]
    if not any(reaches):
        raise DataError("the file has no rows. Check that it is the right one.")
    usual = median_high(reach for reach in reaches if reach)
    filled = [sum(map(bool, row)) for row in rows]
    wide = [n for n, count in enumerate(filled) if count > median_high(filter(None, filled)) / 2]
    start = next((n for n in wide if reaches[n] >= usual), wide[0])
    if given:
        return _as_given(rows, list(given), max(usual, reaches[start]), start)

    numeric = _numeric_places([rows[n] for n in wide if n > start][1:], reaches[start])
    if _has_row_names(rows, start, numeric):
        note = "The header is one name short, so the first column was taken for row names."
        return _named(["", *rows[start - 1]], rows[: start - 1], "", [note])
    # A header that ends early is still one: the rows below it are then what is wrong.
    start = next((n for n in wide if n < start and filled[n] >= max(4, usual - 2)), start)
    for lower in (n for n in wide if n > start):
        is_fuller = filled[lower] > filled[start]
        if numeric and (len(numeric) > 1 or is_fuller):
            is_header = filled[lower] >= filled[start] and _are_names(rows[lower], numeric)
        else:  # With no numbers to go by, it takes a gap between the notes and the table.
            is_header = is_fuller and not all(filled[start:lower]) and "" in rows[start][1:usual]
            is_header = is_header and _are_names(rows[lower], range(reaches[lower]))
        if not is_header:
            break
        start = lower
    top = rows[start]
    looks_like_data = numeric and all(_is_number(_cell(top, place)) for place in numeric)
    width = max(reaches[start], usual if len(top) >= usual else 0)
    return _named(top[:width], rows[:start], _NO_HEADER.format(usual) * bool(looks_like_data), [])


def _as_given(rows: Cells, given: list[str], width: int, start: int) -> Header:
    """Only what cannot be a row is passed over: one that is too short, or a lone title."""
    names = [f"column_{n + 1}" for n in range(width)] if given == ["auto"] else given
    if not width <= len(names) <= max(map(len, rows)):
        raise DataError(f"--names has {len(names)} names for {width} columns. Give one each.")
    if len(set(names)) < len(names):
        raise DataError("--names has a name twice. Give each column its own.")
    for number, row in enumerate(rows[:start]):
        if len(row) >= width and (any(row[1:]) or _is_number(row[0])):
            start = min(start, number)
    return Header(names, start, notes=_left_out(rows[:start]))


def _named(cells: Sequence[str], above: Cells, hint: str, notes: list[str]) -> Header:
    names = [name or f"unnamed_{n + 1}" for n, name in enumerate(cells)]
    distinct, renamed = distinct_names(names)
    if renamed and hint:
        raise DataError(f"more than one column has the same name. {hint}")
    return Header(distinct, len(above) + 1, hint, [*_left_out(above), *notes, *renamed])


def _left_out(rows: Cells, where: str = "above the table") -> list[str]:
    written = [" ".join(filter(None, row)) for row in rows if any(map(str.strip, row))]
    what = f"{len(written)} rows" if len(written) > 1 else "a row"
    return [f"Left out {what} {where}: {masked(written[0])[:40]!r}."] if written else []


def _cell(row: Sequence[str], place: int) -> str:
    return row[place] if place < len(row) else ""


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _numeric_places(rows: Cells, width: int) -> list[int]:
    """Judged by the later rows, since the first may still be notes."""
    rows = rows[min(len(rows) // 3, 5) :]
    columns = ([row[place] for row in rows if _cell(row, place)] for place in range(width))
    return [
        place
        for place, cells in enumerate(columns)
        if len(cells) > 2 and sum(map(_is_number, cells)) > 0.9 * len(cells)
    ]


def _are_names(row: Sequence[str], places: Sequence[int]) -> bool:
    """Distinct words in all those places, and no unit in brackets."""
    cells = [_cell(row, place) for place in places]
    words = (cell[:1].isalpha() and cell.lower() not in MISSING_MARKS for cell in cells)
    return all(words) and len(set(cells)) == len(cells)


def _has_row_names(rows: Cells, start: int, numeric: list[int]) -> bool:
    """R writes each row's name first, and leaves that column out of the header."""
    below = [row for row in rows[start:] if any(row)]
    return bool(
        start
        and numeric
        and not _are_names(rows[start], numeric)
        and all(rows[start - 1])
        and {len(row) for row in below} == {len(rows[start - 1]) + 1}
        and len({row[0] for row in below}) == len(below)
        and not re.search(r"(?i)(^|[_ ])id$", rows[start - 1][0])
    )


def find_footer(rows: Cells, width: int) -> int:
    """Where the totals and remarks begin, among a table's last rows. Their number if none do."""
    rows = [[cell.strip() for cell in row] for row in rows]
    start = len(rows)
    for number in reversed(range(1, len(rows) if width > 1 else 0)):
        cells = [cell for cell in rows[number] if cell]
        is_lone = len(cells) == 1 and width > 2 and not _is_number(cells[0])
        if not cells or _is_total(rows[number], rows[:number], width):
            start = number
        elif len(cells) < width and len(cells) <= 2 and _REMARK.fullmatch(" ".join(cells)):
            start = number if len(cells) == 1 or not any(rows[number - 1]) else start
        elif not (is_lone or (len(cells) < width and _SUMMARY.fullmatch(cells[0]))):
            break  # The others are footers only below an empty row or a total.
    return start if any(map(any, rows[start:])) else len(rows)


def _is_total(row: Sequence[str], above: Cells, width: int) -> bool:
    """A firm may be called Total, so the row must also differ from those above."""
    place = next(place for place, cell in enumerate(row) if cell)
    others = [_cell(one, place) for one in above if any(one)]
    if not _TOTAL.fullmatch(row[place]) or row[place] in others:
        return False
    if sum(map(bool, row)) < width or not any(above[-1]) or all(map(_is_number, others[-3:])):
        return True
    columns = ([_cell(one, n) for one in (*above, row)] for n in range(len(row)))
    amounts = ([*map(float, filter(_PLAIN_NUMBER.fullmatch, c))] for c in columns)
    return any(len(one) > 3 and one[-1] >= 0.999 * sum(one[:-1]) > 0 for one in amounts)


def footer_note(rows: Cells) -> list[str]:
    return _left_out(rows, "of totals or remarks at the end")
