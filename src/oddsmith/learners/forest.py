"""Decision trees of any library as flat arrays, and the kernel that walks them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from oddsmith.arrays import Array, logit
from oddsmith.jit import kernel

_BLOCK = 256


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
class Forest:
    """Trees whose leaves add up to log odds, or with `averaged`, average to a probability.

    `splits` has a row of (feature, missing goes right, left child, right child) for each split.
    A child or root `~i` is leaf i. For a split on levels, `level_spans` gives its stretch of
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
            level_flags=self.level_flags[: spans.max(initial=0)],
            leaf_values=self.leaf_values[:leaves],
            leaf_covers=self.leaf_covers[:leaves],
            ends=self.ends[:trees],
        )

    def predict(self, inputs: Array) -> Array:
        if inputs.shape[1] < self._width:
            raise ValueError("the trees read more columns than there are")
        sums = np.zeros(len(inputs))
        scratch = np.empty((3, _BLOCK), np.int32)
        levels = self.level_spans, self.level_flags
        _walk(
            inputs,
            self.roots,
            self.splits,
            self.thresholds,
            *levels,
            self.leaf_values,
            scratch,
            sums,
        )
        if self.averaged:
            # Half a vote for the base rate keeps a unanimous forest's odds finite.
            return logit((sums + 0.5 * self.base) / (len(self.roots) + 0.5))
        return sums + self.base

    @cached_property
    def _width(self) -> int:
        """Columns read. The kernel checks no index, so a file's arrays are checked here, once."""
        children, places = self.splits[:, 2:], np.arange(len(self.splits))[:, None]
        nodes = np.append(children, self.roots)
        sound = (
            ((children < 0) | (children > places)).all()
            and -len(self.leaf_values) <= nodes.min() <= nodes.max() < len(self.splits)
            and len(self.thresholds) == len(self.splits)
            and len(self.level_spans) in (0, len(self.splits))
            and self.level_spans.min(initial=0) >= 0
            and self.level_spans.max(initial=0) <= len(self.level_flags)
            and self.splits[:, 0].min(initial=0) >= 0
        )
        if not sound:
            raise ValueError("the trees point outside their arrays")
        return int(self.splits[:, 0].max(initial=-1)) + 1


def _level_tables(trees: Sequence[Tree], starts: Array, splits: int) -> tuple[Array, Array]:
    spans = np.zeros((splits if any(tree.left_levels for tree in trees) else 0, 2), np.int32)
    flags, used = [np.zeros(0, bool)], 0
    for tree, start in zip(trees, starts, strict=True):
        for split, codes in (tree.left_levels or {}).items():
            flags.append(np.bincount(codes, minlength=1) > 0)
            spans[start + split] = used, used + len(flags[-1])
            used += len(flags[-1])
    return spans, np.concatenate(flags)


@kernel
def _walk(
    inputs: Array,
    roots: Array,
    splits: Array,
    thresholds: Array,
    level_spans: Array,
    level_flags: Array,
    leaf_values: Array,
    scratch: Array,
    sums: Array,
) -> None:
    """Walks a block of rows down each tree together, one level at a time.

    The rows' steps do not wait on each other and have no branch to mispredict. Unsigned indices
    spare numba's test for negative ones.
    """
    has_levels = len(level_spans) > 0
    index = np.uint32
    for first in range(0, len(inputs), _BLOCK):
        size = min(_BLOCK, len(inputs) - first)
        for root in roots:
            for slot in range(size):
                scratch[0, slot], scratch[1, slot], scratch[2, slot] = slot, root, root
            walking = size if root >= 0 else 0
            while walking:
                kept = 0
                for slot in range(walking):
                    row, split = index(scratch[0, slot]), index(scratch[1, slot])
                    value = inputs[index(first + row), index(splits[split, 0])]
                    right = (value > thresholds[split]) | (
                        (value != value) & (splits[split, 1] > 0)
                    )
                    if has_levels and level_spans[split, 1] > 0 and value >= 0:
                        flag = level_spans[split, 0] + min(value, 1e9)
                        right = flag >= level_spans[split, 1] or not level_flags[int(flag)]
                    elif has_levels and level_spans[split, 1] > 0:
                        right = splits[split, 1] > 0
                    child = splits[split, index(2 + right)]
                    scratch[0, index(kept)], scratch[1, index(kept)] = row, child
                    scratch[2, row] = child
                    kept += child >= 0
                walking = kept
            for slot in range(size):
                sums[first + slot] += leaf_values[index(~scratch[2, slot])]
