"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from oddsmith.data.header import FIRST_ROWS, LAST_ROWS, find_footer, find_header, footer_note
from oddsmith.data.infer import kind_of_values
from oddsmith.data.source import SKIP, Reading, Source, counted, empty_rows_note
from oddsmith.data.spelling import MISSING_MARKS
from oddsmith.errors import DataError, listed, suggestion

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(path: Path, reading: Reading) -> Source:
    rows, notes = _cells(path, reading.sheet)
    top = [[_text(cell) for cell in row] for row in rows[:FIRST_ROWS]]
    margin = next((n for n, cells in enumerate(zip(*top, strict=True)) if any(cells)), 0)
    header = find_header([row[margin:] for row in top], reading.names)
    width, rows = len(header.names), rows[header.start :]
    last = [[_text(cell) for cell in row[margin:]] for row in rows[-LAST_ROWS:]]
    footer = last[find_footer(last, width) :]
    rows = rows[: len(rows) - len(footer)]
    cells = list(zip(*rows, strict=True))[margin:] or [()] * width
    columns, errors = zip(*map(_column, cells), strict=True)
    notes += [*header.notes, *footer_note(footer)]
    if spoilt := [name for name, count in zip(header.names, errors, strict=False) if count]:
        notes.append(f"{sum(errors):,} error cells, such as #N/A, in {listed(spoilt)} are missing.")

    present = np.array([column.is_not_null().to_numpy() for column in columns])
    broken, lines = present[width:].any(axis=0), header.start + 1 + np.arange(len(rows))
    if broken.any():
        told = counted(lines[broken].tolist())
        if not reading.skip_bad_rows:
            raise DataError(
                f"{told} have cells outside the header's columns. Clear those cells, or leave the "
                f"rows out with {SKIP}."
            )
        notes.append(f"Skipped {told} with cells outside the header's columns.")
    empty = np.array([row.count(None) == len(row) for row in rows], bool)
    reading.tell_of(path, [*notes, *empty_rows_note(lines[empty].tolist())])
    kept = ~empty & ~broken
    frame = pl.DataFrame(
        [c.filter(kept).alias(name) for c, name in zip(columns, header.names, strict=False)]
    )
    return Source(frame, [(path, frame.height)], lines[kept], hint=header.hint)


def _cells(path: Path, asked: str | None) -> tuple[list[list[Any]], list[str]]:
    """Of the named sheet, or else the first visible one that holds a table; and notes."""
    import python_calamine as calamine

    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            if asked and asked not in book.sheet_names:
                raise DataError(
                    f"there is no sheet {asked!r}. {suggestion(asked, book.sheet_names)}"
                )
            visible = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
                and sheet.typ == calamine.SheetTypeEnum.WorkSheet
            ]
            merges = path.suffix.lower() != ".ods"
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=merges)
                for name in ([asked] if asked else visible)
            ]
    except calamine.CalamineError as error:
        raise DataError(f"the workbook cannot be read ({error}). Save it again.") from None
    if not sheets:
        raise DataError("no sheet of cells is visible. Name one with --sheet.")
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1]
    sheet = next((s for s in tables if s.height > 5), max(tables or sheets, key=lambda s: s.height))
    rows: Any = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    for (first, column), (last, _) in sheet.merged_cell_ranges if merges else []:
        with suppress(IndexError):  # A merge may reach past the last value.
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column]
    note = f"Read sheet {sheet.name!r}. Choose another with --sheet."
    return rows, [note] * (len(tables) > 1)


def _text(cell: Any) -> str:
    """A spreadsheet has only floats, but its 1 is not written 1.0."""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() else repr(cell)
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


def _column(cells: Sequence[Any]) -> tuple[pl.Series, int]:
    """In the cells' own type where they share one; and the number of error cells."""
    from python_calamine import CellError

    types, errors = set(map(type, cells)) - {type(None)}, 0
    if CellError in types:
        errors = sum(isinstance(cell, CellError) for cell in cells)
        cells = [None if isinstance(cell, CellError) else cell for cell in cells]
    if (types := types - {CellError}) <= {str}:
        return pl.Series([cell or None for cell in cells], dtype=pl.String), errors
    if str in types and all(c.strip().lower() in MISSING_MARKS for c in cells if type(c) is str):
        cells, types = [None if type(c) is str else c for c in cells], types - {str}
    if types <= {int, float}:
        numbers = pl.Series(cells, dtype=pl.Float64, strict=False)
        whole = ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()
        return numbers.cast(pl.Int64) if whole else numbers, errors
    if types <= {date, datetime}:
        return pl.Series(cells, dtype=pl.Datetime("us"), strict=False), errors
    if types in ({bool}, {time}, {timedelta}):
        return pl.Series(cells), errors
    written = pl.Series([_text(cell) or None for cell in cells])
    if kind_of_values(written) == "number":
        written = pl.Series([_without_mark(cell) or None for cell in cells])
    return written, errors


def _without_mark(cell: Any) -> str:
    """2.375 as 2375e-3, which is the same number whichever decimal mark the text beside it has."""
    if not isinstance(cell, float) or cell.is_integer():
        return _text(cell)
    sign, digits, exponent = Decimal(repr(cell)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
