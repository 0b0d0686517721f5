"""Scoring any number of forests in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddsmith.arrays import Array, logit
from oddsmith.jit import kernel
from oddsmith.learners.trees import Trees

_BLOCK = 512
_LANES = 8
_ROWS_WORTH_SWEEPING = 48
_SPLITS_WORTH_SWEEPING = 200  # In a tree. Past that, following each row's own path is quicker.


class TreeScorer:
    """The mean log odds of some forests, each of which reads its own columns of one matrix.

    A node is (column, threshold, left, right). All splits come first, then leaves that lead to
    themselves.
    """

    def __init__(self, parts: Sequence[tuple[Array, Trees]]) -> None:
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
        self._sweep = None
        if not has_levels and count <= _SPLITS_WORTH_SWEEPING * len(first):
            used = np.flatnonzero(np.bincount(nodes[:count, 0]))
            # A tree's splits run from its root to the next root that is a split.
            starts = np.append(np.sort(first[first < count]), count)
            ends = starts[starts.searchsorted(first, "right").clip(max=len(starts) - 1)]
            self._sweep = used, first, ends.astype(np.uint32), flat, flat.view(np.float32), values

    def __call__(self, matrix: Array) -> Array:
        width, sums = self._width, np.zeros((len(matrix), len(self._bases)))
        # Each value twice, with missing as lowest and as highest, so a split is one comparison.
        if self._sweep and len(matrix) >= _ROWS_WORTH_SWEEPING:
            given = np.ascontiguousarray(matrix, np.float32)
            if given.shape[1] < width:
                raise ValueError("the trees read a column that does not exist")
            work = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK)
            doubled = np.empty((2 * width, _BLOCK), np.float32)
            _sweep(given, *self._sweep, self._owners, self._splits, doubled, *work, sums)
        else:
            doubled = np.empty((len(matrix), 2 * width), np.float32)
            np.fmax(matrix[:, :width], -np.inf, out=doubled[:, :width])
            np.fmin(matrix[:, :width], np.inf, out=doubled[:, width:])
            lanes = np.empty(_LANES, np.uint32)
            _walk(doubled, *self._arrays, self._owners, self._splits, lanes, sums)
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


@kernel
def _sweep(
    matrix: Array,
    used: Array,
    roots: Array,
    ends: Array,
    nodes: Array,
    thresholds: Array,
    leaf_values: Array,
    owners: Array,
    splits: int,
    doubled: Array,
    places: Array,
    totals: Array,
    sums: Array,
) -> None:
    """Offers each split of a tree, parents first, to a block of rows. Those waiting there move on.

    That is more work than a walk, but vector instructions do it for many rows at once. Leaves
    are added in the walk's order, so that the two agree to the last bit.
    """
    at, width = np.uint64, len(doubled) // 2
    for first in range(0, len(matrix), _BLOCK):
        rows = min(_BLOCK, len(matrix) - first)
        for slot in used:
            missing, column = np.float32(-np.inf if slot < width else np.inf), at(slot % width)
            for row in range(rows):
                value = matrix[at(first + row), column]
                doubled[at(slot), at(row)] = value if value == value else missing
        for tree in range(len(roots)):
            for row in range(rows):
                places[row] = roots[tree]
                totals[row] = totals[row] if tree % _LANES else 0.0
            for split in range(roots[tree], ends[tree]):
                node, here = at(4 * split), np.uint32(split)
                slot, threshold = at(nodes[node]), thresholds[node + at(1)]
                left, right = nodes[node + at(2)], nodes[node + at(3)]
                for row in range(rows):
                    child = right if doubled[slot, row] > threshold else left
                    places[row] = child if places[row] == here else places[row]
            for row in range(rows):
                totals[row] += leaf_values[at(max(places[row], splits)) - at(splits)]
            if tree % _LANES == _LANES - 1:
                for row in range(rows):
                    sums[first + row, owners[tree // _LANES]] += totals[row]
