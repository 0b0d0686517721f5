"""A competition's sample submission: its ids, header and layout, to be filled with our answers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.delimited import read_cells
from oddsmith.data.frames import find_column
from oddsmith.data.labels import Classes
from oddsmith.data.levels import as_keys, as_levels
from oddsmith.data.output import write_pieces
from oddsmith.data.source import Source
from oddsmith.data.spelling import first_row
from oddsmith.errors import DataError, OddsmithError

_PROBABILITY_WORDS = ("prob", "score")


@dataclass(frozen=True)
class Template:
    """The last column takes the answers. `order` gives the scored row for each of its rows."""

    cells: pl.DataFrame
    has_header: bool
    separator: str
    order: Array

    @classmethod
    def read(cls, path: Path, scored: pl.DataFrame) -> Self:
        with Source(scored, [(path, scored.height)]).blamed():
            cells, separator = read_cells(path)
            if cells.height not in (scored.height, scored.height + 1):
                raise DataError(
                    f"the template has {cells.height:,} lines, and {scored.height:,} rows were "
                    "scored. Give the sample submission that goes with these rows."
                )
            has_header = cells.height > scored.height
            if has_header:
                cells = pl.DataFrame([c.slice(1).alias(c[0] or "") for c in cells])
            return cls(cells, has_header, separator, _matched(cells, scored, has_header))

    def wants_probabilities(self) -> bool:
        """Whether its sample answers are fractions, or its header says so."""
        answers = self.cells.to_series(-1)
        numbers = answers.cast(pl.Float64, strict=False)
        if (numbers % 1 > 0).any() or any(w in answers.name.lower() for w in _PROBABILITY_WORDS):
            return True
        if answers.n_unique() == 1 and (numbers[0] is not None or not answers[0]):
            raise OddsmithError(
                f"Every sample answer in the template is {answers[0] or 'empty'}, which does not "
                "say what it wants. Add --answer probability or --answer decision."
            )
        return False

    def write(self, answers: pl.Series, path: Path) -> None:
        answers = answers.gather(self.order).alias(self.cells.columns[-1])
        filled, ids = self.cells.with_columns(answers), self.cells.columns[:-1]
        write_pieces([filled], path, self.has_header, self.separator, ids)

    def spelled(self, classes: Classes) -> Classes:
        """The labels as the template writes them, where it shows both or shows Python's True."""
        shown = self.cells.to_series(-1).drop_nulls().unique()
        own = dict(zip(as_levels(shown), shown, strict=True))
        labels = [classes.negative, classes.positive]
        if shown.is_in(["True", "False"]).any():
            own |= {"true": "True", "false": "False"}
        keys = [as_levels(pl.Series([label]))[0] for label in labels]
        return Classes(*(own[key] for key in keys)) if set(keys) <= set(own) else classes


def _matched(cells: pl.DataFrame, scored: pl.DataFrame, has_header: bool) -> Array:
    """By id where the scored rows have the template's ids, and otherwise by position."""
    positions = np.arange(cells.height)
    if cells.width < 2:
        return positions
    ids = as_keys(cells.to_series(0))
    named = find_column(scored, ids.name) if has_header else None
    for name in [named] if named else scored.columns:
        column = scored.get_column(name)
        if column.dtype.is_nested() or not (named or column.n_unique() == len(column)):
            continue
        own = as_keys(column)
        if own.equals(ids):
            return positions
        absent = ~ids.is_in(own.implode())
        if not absent.any() and own.n_unique() == len(own) and (named or name == scored.columns[0]):
            return ids.replace_strict(own, positions).to_numpy()
        if named:
            raise DataError(
                f"the id {ids[first_row(absent)]!r} does not match one scored row. Give the sample "
                "submission that goes with these rows.",
                ids.name,
                first_row(absent),
            )
    return positions
