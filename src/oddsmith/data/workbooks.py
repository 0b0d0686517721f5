"""Excel and OpenDocument workbooks."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from oddsmith.data.header import find_header
from oddsmith.data.source import SKIP, Reading, Source, counted
from oddsmith.errors import DataError, suggestion

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(path: Path, reading: Reading) -> Source:
    """The named sheet, or else the first that holds a table."""
    import fastexcel

    def cells(sheet: str, **options: Any) -> pl.DataFrame:
        loaded = book.load_sheet(sheet, header_row=None, schema_sample_rows=None, **options)
        return loaded.to_polars()

    try:
        book = fastexcel.read_excel(path)
        if reading.sheet and reading.sheet not in book.sheet_names:
            advice = suggestion(reading.sheet, book.sheet_names)
            raise DataError(f"there is no sheet {reading.sheet!r}. {advice}")
        tops = {
            name: cells(name, skip_rows=0, n_rows=100, dtypes="string")
            for name in ([reading.sheet] if reading.sheet else book.sheet_names)
        }
        tables = [name for name, top in tops.items() if top.width > 1 and top.height > 5]
        sheet = tables[0] if tables else max(tops, key=lambda name: tops[name].height)
        if len(tables) > 1:
            reading.tell(f"Read sheet {sheet!r} of {path}. Choose another with --sheet.")
        top = [column.fill_null("") for column in tops[sheet]]
        margin = next((n for n, column in enumerate(top) if (column != "").any()), 0)
        header = find_header(pl.DataFrame(top[margin:]).rows(), reading.names)
        columns = cells(sheet, skip_rows=header.start).get_columns()[margin:]
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"the workbook cannot be read ({cause}). Save it again.") from None

    width = len(header.names)
    present = np.array([column.is_not_null().to_numpy() for column in columns])
    broken, lines = present[width:].any(axis=0), header.start + 1 + np.arange(present.shape[1])
    if broken.any():
        rows = counted(lines[broken].tolist())
        if not reading.skip_bad_rows:
            raise DataError(
                f"{rows} have cells outside the header's columns. Clear those cells, or leave the "
                f"rows out with {SKIP}."
            )
        reading.tell(f"Skipped {rows} of {path} with cells outside the header's columns.")
    kept = np.asarray(present.any(axis=0) & ~broken)
    frame = pl.DataFrame(
        [
            _whole(column.filter(kept)).alias(name)
            for column, name in zip(columns, header.names, strict=False)
        ]
    )
    return Source(frame, [(path, frame.height)], lines[kept], hint=header.hint)


def _whole(column: pl.Series) -> pl.Series:
    """A spreadsheet has only floats, but its 1 is not written 1.0."""
    whole = column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all()
    return column.cast(pl.Int64) if whole else column
