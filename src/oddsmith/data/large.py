"""Drawing the rows to learn from out of files that do not fit in memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.dataset import balanced
from oddsmith.data.files import (
    with_natural_labels,
)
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
