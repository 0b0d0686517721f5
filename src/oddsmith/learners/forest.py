"""Decision trees of any library as flat arrays, and the kernel that walks them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from oddsmith.arrays import Array, logit
from oddsmith.jit import kernel
from oddsmith.learners.base import Stages

_BLOCK = 128
_LANES = 8


@dataclass(frozen=True)
class Tree:
    """One tree as its library numbers it: the root is split 0, and a child `~i` is leaf i.

    A row goes left when its value is at most `threshold`. At a split listed in `left_levels`
    it goes left when its code is one of those.
    """

    feature: Array
    threshold: Array
    missing_left: Array
    left: Array
    right: Array
    leaf_value: Array
    leaf_cover: Array
    left_levels: dict[int, Array] | None = None

    @classmethod
    def of_nodes(
        cls,
        feature: Array,
        threshold: Array,
        missing_left: Array,
        children: tuple[Array, Array],
        value: Array,
        cover: Array,
        left_levels: dict[int, Array] | None = None,
    ) -> Self:
        """From arrays that number splits and leaves together, where a leaf's children are -1."""
        leaf = children[0] < 0
        number = np.where(leaf, ~(np.cumsum(leaf) - 1), np.cumsum(~leaf) - 1)
        left, right = (number[side[~leaf]] for side in children)
        levels = {int(number[node]): codes for node, codes in (left_levels or {}).items()}
        splits = feature[~leaf], threshold[~leaf], missing_left[~leaf]
        return cls(*splits, left, right, value[leaf], cover[leaf], levels)


@dataclass(frozen=True)
class Forest(Stages):
    """Trees whose leaves add up to log odds, or with `averaged`, average to a probability.

    `splits` has a row of (feature, missing goes right, left child, right child) for each split.
    A child or root `~i` is leaf i. For a split on levels, `level_spans` gives its start and length in
    `level_flags`, which is true at the codes that go left. `ends` counts splits and leaves
    up to each tree.
    """

    roots: Array
    splits: Array
    thresholds: Array
    level_spans: Array
    level_flags: Array
    leaf_values: Array
    leaf_covers: Array
    ends: Array
    base: float
    averaged: bool = False
    trees_per_round: int = 1
    kind: Literal["forest"] = "forest"

    @classmethod
    def of(cls, trees: Sequence[Tree], base: float = 0.0) -> Self:
        sizes = np.array([(len(tree.feature), len(tree.leaf_value)) for tree in trees])
        ends = np.cumsum(sizes, axis=0)
        starts = ends - sizes

        def joined(part: str) -> Array:
            return np.concatenate([getattr(tree, part) for tree in trees])

        split_start, leaf_start = np.repeat(starts, sizes[:, 0], axis=0).T
        left, right = (
            np.where(child < 0, child - leaf_start, child + split_start)
            for child in (joined("left"), joined("right"))
        )
        exact = np.clip(joined("threshold"), -3e38, 3e38)
        thresholds = exact.astype(np.float32)
        # Inputs have 32 bits, so the nearest such number at or below splits them as `exact` does.
        thresholds = np.where(thresholds > exact, np.nextafter(thresholds, -np.inf), thresholds)
        splits = np.column_stack([joined("feature"), joined("missing_left") == 0, left, right])
        return cls(
            np.where(sizes[:, 0] > 0, starts[:, 0], ~starts[:, 1]).astype(np.int32),
            splits.astype(np.int32),
            thresholds,
            *_level_tables(trees, starts[:, 0], len(splits)),
            joined("leaf_value").astype(np.float32),
            joined("leaf_cover").astype(np.float32),
            ends,
            base,
        )

    def after(self, rounds: int) -> Self:
        trees = min(rounds * self.trees_per_round, len(self.roots))
        splits, leaves = self.ends[trees - 1]
        spans = self.level_spans[:splits].copy()
        return replace(
            self,
            roots=self.roots[:trees],
            splits=self.splits[:splits],
            thresholds=self.thresholds[:splits],
            level_spans=spans if spans.any() else spans[:0],
            level_flags=self.level_flags[: spans.sum(axis=1).max(initial=0)],
            leaf_values=self.leaf_values[:leaves],
            leaf_covers=self.leaf_covers[:leaves],
            ends=self.ends[:trees],
        )

    def predict(self, inputs: Array) -> Array:
        width, arrays = self._walkable
        if inputs.shape[1] < width:
            raise ValueError("the trees read more columns than there are")
        # Each value twice, with missing as lowest and as highest, so that a split is one comparison.
        doubled = np.empty((len(inputs), 2 * width), np.float32)
        np.fmax(inputs[:, :width], -np.inf, out=doubled[:, :width])
        np.fmin(inputs[:, :width], np.inf, out=doubled[:, width:])
        sums = np.zeros(len(inputs))
        _walk(doubled, *arrays, len(self.splits), np.empty(_LANES, np.uint32), sums)
        if self.averaged:
            # Half a vote for the base rate keeps a unanimous forest's odds finite.
            return logit((sums + 0.5 * self.base) / (len(self.roots) + 0.5))
        return sums + self.base

    @cached_property
    def _walkable(self) -> tuple[int, tuple[Array, Array, Array, Array, Array, Array]]:
        """The columns read, and the kernel's arrays: splits, then leaves that lead to themselves."""
        self._require_sound()
        count, leaves = len(self.splits), len(self.leaf_values) + 1
        width = int(self.splits[:, 0].max(initial=0)) + 1

        def node(children: Array) -> Array:
            return np.where(children < 0, count + ~children, children)

        nodes = np.zeros((count + leaves, 4), np.uint32)
        nodes[:count, 0] = self.splits[:, 0] + width * self.splits[:, 1]
        nodes[:count, 1] = self.thresholds.astype(np.float32).view(np.uint32)
        nodes[:count, 2:] = node(self.splits[:, 2:])
        nodes[count:, 2:] = np.arange(count, count + leaves)[:, None]
        # Idle lanes rest on one more leaf, which adds nothing.
        roots = np.append(node(self.roots), [len(nodes) - 1] * (-len(self.roots) % _LANES))
        spans = np.pad(self.level_spans, [(0, leaves if len(self.level_spans) else 0), (0, 0)])
        flat, values = nodes.ravel(), np.append(self.leaf_values, np.float32(0))
        levels = spans.astype(np.uint32).ravel(), self.level_flags.astype(bool)
        return width, (roots.astype(np.uint32), flat, flat.view(np.float32), *levels, values)

    def _require_sound(self) -> None:
        """The kernel checks no index, so a file's arrays are checked here."""
        children, places = self.splits[:, 2:], np.arange(len(self.splits))[:, None]
        nodes, (starts, lengths) = np.append(children, self.roots), self.level_spans.T.astype(int)
        sound = (
            ((children < 0) | (children > places)).all()
            and -len(self.leaf_values) <= nodes.min() <= nodes.max() < len(self.splits)
            and len(starts) in (0, len(self.splits))
            and (
                (starts >= 0) & (lengths >= 0) & (starts + lengths.clip(1) <= len(self.level_flags))
            ).all()
            and ((self.splits[:, 0] >= 0) & np.isin(self.splits[:, 1], (0, 1))).all()
        )
        if not sound:
            raise ValueError("the trees point outside their arrays")


def _level_tables(trees: Sequence[Tree], starts: Array, splits: int) -> tuple[Array, Array]:
    spans = np.zeros((splits if any(tree.left_levels for tree in trees) else 0, 2), np.int32)
    flags, used = [np.zeros(0, bool)], 0
    for tree, start in zip(trees, starts, strict=True):
        for split, codes in (tree.left_levels or {}).items():
            flags.append(np.bincount(codes, minlength=1) > 0)
            spans[start + split] = used, len(flags[-1])
            used += len(flags[-1])
    return spans, np.concatenate(flags)


@kernel
def _walk(
    doubled: Array,
    roots: Array,
    nodes: Array,
    thresholds: Array,
    level_spans: Array,
    level_flags: Array,
    leaf_values: Array,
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
                sums[row] += total
