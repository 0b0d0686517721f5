"""Scoring any number of forests in one call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.arrays import Array, logit
from oddsmith.jit import kernel

if TYPE_CHECKING:
    from oddsmith.learners.forest import Forest

_BLOCK = 128
_LANES = 8


class Grove:
    """The mean log odds of some forests, each of which reads its own columns of one matrix.

    A node is (column, threshold, left, right). All splits come first, then leaves that lead to
    themselves.
    """

    def __init__(self, parts: Sequence[tuple[Array, "Forest"]]) -> None:
        forests = [forest for _, forest in parts]
        self._width = width = max(int(columns.max(initial=0)) for columns, _ in parts) + 1
        self._splits = count = sum(len(forest.splits) for forest in forests)
        values = np.concatenate(
            [*(forest.leaf_values for forest in forests), [0]], dtype=np.float32
        )
        nodes = np.zeros((count + len(values), 4), np.int32)
        nodes[count:, 2] = nodes[count:, 3] = np.arange(count, len(nodes), dtype=np.int32)
        has_levels = any(len(forest.level_spans) for forest in forests)
        spans = np.zeros((len(nodes) * has_levels, 2), np.uint32)
        roots, owners, split, leaf, flag = list[Any](), [], 0, count, 0
        for number, (columns, forest) in enumerate(parts):
            forest.require_sound(len(columns))
            if columns.min(initial=0) < 0:
                raise ValueError("the trees read a column that does not exist")
            here, own = slice(split, split + len(forest.splits)), forest.splits
            nodes[here, 0] = columns[own[:, 0]] + width * own[:, 1]
            nodes[here, 1] = forest.thresholds.astype(np.float32).view(np.int32)
            nodes[here, 2:] = np.where(own[:, 2:] < 0, leaf + ~own[:, 2:], split + own[:, 2:])
            if len(forest.level_spans):
                spans[here] = forest.level_spans + np.array([flag, 0])
            # Idle lanes rest on the last leaf, which adds nothing.
            idle = [len(nodes) - 1] * (-len(forest.roots) % _LANES)
            roots += [np.where(forest.roots < 0, leaf + ~forest.roots, split + forest.roots), idle]
            owners += [number] * -(-len(forest.roots) // _LANES)
            split, leaf = here.stop, leaf + len(forest.leaf_values)
            flag += len(forest.level_flags)
        flat = nodes.ravel().view(np.uint32)
        flags = np.concatenate([forest.level_flags for forest in forests]).astype(bool)
        first = np.concatenate(roots).astype(np.uint32)
        self._arrays = first, flat, flat.view(np.float32), spans.ravel(), flags, values
        self._owners = np.array(owners)
        self._bases = np.array([forest.base for forest in forests])
        self._votes = np.array([len(f.roots) for f in forests]) if forests[0].averaged else None

    def __call__(self, matrix: Array) -> Array:
        width = self._width
        # Each value twice, with missing as lowest and as highest, so a split is one comparison.
        doubled = np.empty((len(matrix), 2 * width), np.float32)
        np.fmax(matrix[:, :width], -np.inf, out=doubled[:, :width])
        np.fmin(matrix[:, :width], np.inf, out=doubled[:, width:])
        sums = np.zeros((len(matrix), len(self._bases)))
        _walk(doubled, *self._arrays, self._owners, self._splits, np.empty(_LANES, np.uint32), sums)
        each = sums + self._bases if self._votes is None else voted(sums, self._votes, self._bases)
        return each.sum(axis=1) / len(self._bases)


def voted(sums: Array | float, trees: Array | int, base: Array | float) -> Array:
    """Half a vote for the base rate keeps a unanimous forest's odds finite."""
    return logit((sums + 0.5 * base) / (trees + 0.5))


@kernel
def _walk(
    doubled: Array,
    roots: Array,
    nodes: Array,
    thresholds: Array,
    level_spans: Array,
    level_flags: Array,
    leaf_values: Array,
    owners: Array,
    splits: int,
    lanes: Array,
    sums: Array,
) -> None:
    """Walks each row down several trees at once, one level at a time.

    The trees' steps do not wait on each other and have no branch to mispredict, and a few trees
    stay in cache for a block of rows. Unsigned indices spare numba's test for negative ones.
    """
    at, has_levels = np.uint64, len(level_spans) > 0
    for first in range(0, len(doubled), _BLOCK):
        for tree in range(0, len(roots), _LANES):
            for row in range(first, min(first + _BLOCK, len(doubled))):
                for lane in range(_LANES):
                    lanes[lane] = roots[at(tree + lane)]
                lowest = 0
                while lowest < splits:
                    lowest = splits
                    for lane in range(_LANES):
                        node = at(lanes[lane])
                        value = doubled[at(row), at(nodes[at(4) * node])]
                        right = value > thresholds[at(4) * node + at(1)]
                        if has_levels:
                            start, size = (
                                level_spans[at(2) * node],
                                level_spans[at(2) * node + at(1)],
                            )
                            code = min(max(value, np.float32(0)), np.float32(2**24))
                            inside = np.uint32(code) < size
                            left = (
                                level_flags[at(start) + at(np.uint32(code)) * at(inside)] & inside
                            )
                            right = (right & (size == 0)) | (~left & (size > 0) & (value >= 0))
                        child = lanes[lane] = nodes[at(4) * node + at(2) + at(right)]
                        lowest = min(lowest, int(child))
                total = 0.0
                for lane in range(_LANES):
                    total += leaf_values[at(lanes[lane]) - at(splits)]
                sums[row, owners[tree // _LANES]] += total
