"""The rows given to a fit, and drawing them out of files that do not fit in memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.dataset import balanced
from oddsmith.data.files import with_natural_labels
from oddsmith.data.frames import require_column
from oddsmith.data.labels import Label, find_classes
from oddsmith.data.parquet import ParquetPiece
from oddsmith.data.source import Source, held_bytes, joined
from oddsmith.execution.memory import memory_limit
from oddsmith.recipes.schema import Drawn

_HELD_PART = 0.08
_EVEN_ROWS = 2_000_000
_WORKING_BYTES = 200  # For each drawn row, apart from its own.


@dataclass(frozen=True)
class Population:
    """`kept` is the share drawn of negatives and of positives, and `rows` their places.

    `even` has rows taken at even steps, so being among them says nothing of a label.
    """

    kept: Array
    rows: Array
    height: int
    unlabelled: int
    pieces: Sequence[ParquetPiece | Source] | None
    even: pl.DataFrame
    drawn: Drawn


@dataclass(frozen=True)
class Input:
    """`weights` and `groups` came beside the frame, and take the place of the request's columns.

    `screened` rows are references that someone chose to read. `population` says what the rows were
    drawn from, if they are not all there are. A recipe that looks ahead also reads `unlabelled`.
    """

    frame: pl.DataFrame
    weights: pl.Series | None = None
    groups: pl.Series | None = None
    screened: bool = False
    population: Population | None = None
    unlabelled: Source | None = None

    def drawn_as(
        self, earlier: Drawn | None, target: str, positive: Label | None, seed: int
    ) -> Self:
        """Of rows that are all in memory, those that a plan drew from its files."""
        if self.population or earlier is None:
            return self
        pieces = [Source(self.frame, [("the rows", self.frame.height)])]
        source, whole = drawn_rows(lambda: pieces, target, positive, seed, earlier)
        return replace(
            self,
            frame=source.frame,
            weights=None if self.weights is None else self.weights.gather(whole.rows),
            groups=None if self.groups is None else self.groups.gather(whole.rows),
            population=replace(whole, pieces=pieces),
        )


def drawn_rows(
    pieces: Callable[[], Iterable[Source]],
    target: str,
    positive: Label | None,
    seed: int,
    earlier: Drawn | None,
) -> tuple[Source, Population]:
    """As many rows as memory allows: all of the rarer class, if they are at most half of those.

    With an `earlier` draw, the same rows as then, whatever the memory and the size of the pieces.
    """
    counts, height, size = Counter[Label](), 0, 0.0
    for piece in pieces():
        with piece.blamed() as frame:
            labels = require_column(frame, target, "the target")
        counts.update(dict(labels.drop_nulls().alias("label").value_counts().head(100).rows()))
        height, size = height + frame.height, size + held_bytes(frame)
    # The classes are found from a miniature of the column.
    small = [value for value, count in counts.items() for _ in range(1 + 10_000 * count // height)]
    miniature = Source(pl.DataFrame({labels.name: small}, strict=False), piece.ends)
    with with_natural_labels(miniature, target).blamed() as frame:
        classes = find_classes(frame.to_series(), positive)
        codes = classes.encode(pl.Series(labels.name, list(counts), strict=False))
    totals = np.bincount(codes + 1, list(counts.values()), 3)[1:]
    most = _HELD_PART * memory_limit() / (size / height + _WORKING_BYTES)
    negatives, positives = balanced(totals, most) / totals
    step = 1 + int(height / min(most, _EVEN_ROWS))
    plan = earlier or Drawn(negatives=negatives, positives=positives, step=step)

    rng, parts, places, drawn, start = np.random.default_rng([seed, 7]), [], [], np.zeros(2), 0
    even = []
    for piece in pieces():
        with piece.blamed() as frame:
            codes = classes.encode(require_column(frame, target, "the target"))
        chances = np.array([plan.negatives, plan.positives, 0], np.float32)[codes]
        rows = np.flatnonzero(rng.random(len(codes), np.float32) < chances)
        taken = piece.taking(rows)
        parts.append(replace(taken, frame=_copied(taken.frame)))
        even.append(_copied(frame.gather_every(plan.step, -start % plan.step)))
        places.append(start + rows)
        drawn, start = drawn + np.bincount(codes[rows], minlength=2), start + len(codes)
    unlabelled = height - int(totals.sum())
    sizes = drawn / totals, np.concatenate(places), height, unlabelled
    whole = Population(*sizes, None, pl.concat(even, how="diagonal_relaxed"), plan)
    return joined(parts), whole


def _copied(frame: pl.DataFrame) -> pl.DataFrame:
    """Strings would otherwise keep their whole piece's buffers alive."""
    return pl.read_ipc(frame.write_ipc(None).getvalue())
