"""Scoring CatBoost's trees, which ask one question at each depth, so a leaf is a row of bits."""

from collections.abc import Callable, Sequence

import numpy as np

from oddsmith.arrays import Array
from oddsmith.execution import spans
from oddsmith.jit import kernel
from oddsmith.learners.trees import Trees

_BLOCK = 256


def _leaders(forest: Trees) -> tuple[Array, Array] | None:
    """Each tree's depth, and the first split at each depth. None unless all trees are symmetric."""
    counts = np.diff(forest.ends, axis=0, prepend=0)
    totals = [len(forest.splits), len(forest.leaf_values)]
    if forest.averaged or len(forest.level_spans) or forest.ends[-1].tolist() != totals:
        return None
    splits, leaves = counts.T
    if (splits < 0).any() or (leaves != splits + 1).any() or (leaves & splits).any():
        return None
    first, first_leaf, size = np.repeat([*(forest.ends - counts).T, splits], splits, axis=1)
    place = np.arange(len(first)) - first
    leader = first + 2 ** np.log2(place + 1).astype(int) - 1
    children = np.array([2 * place + 1, 2 * place + 2])
    children = np.where(children < size, first + children, ~(first_leaf + children - size))
    expected = np.column_stack([forest.splits[leader, :2], *children])
    if (forest.splits != expected).any() or (forest.thresholds != forest.thresholds[leader]).any():
        return None
    return np.log2(leaves).astype(np.int64), np.flatnonzero(leader == first + place)


def symmetric_scorer(parts: Sequence[tuple[Array, Trees]]) -> Callable[[Array], Array] | None:
    """As `TreeScorer` scores, with a tenth of its memory; None for any other kind of tree."""
    width, found = max(int(columns.max(initial=0)) for columns, _ in parts) + 1, []
    for columns, forest in parts:
        if columns.min(initial=0) < 0 or (leading := _leaders(forest)) is None:
            return None
        forest.require_sound(len(columns))
        feature, missing_right = forest.splits[leading[1], :2].T
        tests = columns[feature] + width * missing_right, forest.thresholds[leading[1]]
        found.append((leading[0], *tests, forest.leaf_values))
    types = np.int64, np.uint32, np.float32, np.float32
    depths, slots, thresholds, values = (
        np.concatenate(same).astype(kind) for *same, kind in zip(*found, types, strict=True)
    )
    base = np.mean([forest.base for _, forest in parts])

    def score(matrix: Array) -> Array:
        sums = np.zeros(len(matrix))
        for span in spans(len(matrix), _BLOCK):
            # Each value twice, with missing as lowest and as highest.
            doubled = np.empty((2 * width, span.stop - span.start), np.float32)
            np.fmax(matrix[span, :width].T, -np.inf, out=doubled[:width])
            np.fmin(matrix[span, :width].T, np.inf, out=doubled[width:])
            _add_leaves(doubled, depths, slots, thresholds, values, sums[span])
        return sums / len(parts) + base

    return score


@kernel
def _add_leaves(
    doubled: Array, depths: Array, slots: Array, thresholds: Array, values: Array, sums: Array
) -> None:
    places, test, first, at = np.empty(len(sums), np.uint32), 0, 0, np.uint64
    if len(sums) == 1:  # Setting up vector instructions would take longer than the work.
        for depth in depths:
            place = at(0)
            for own in range(test, test + depth):
                place = at(2) * place + at(doubled[at(slots[at(own)]), 0] > thresholds[at(own)])
            sums[0] += values[at(first) + place]
            test, first = test + depth, first + (1 << depth)
        return
    for depth in depths:
        for row in range(len(sums)):
            places[row] = 0
        for own in range(test, test + depth):
            slot, threshold = at(slots[at(own)]), thresholds[at(own)]
            for row in range(len(sums)):
                places[row] = np.uint32(2) * places[row] + np.uint32(doubled[slot, row] > threshold)
        for row in range(len(sums)):
            sums[row] += values[at(first) + at(places[row])]
        test, first = test + depth, first + (1 << depth)
