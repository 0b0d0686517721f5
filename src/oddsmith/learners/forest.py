"""Decision trees of any library as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.learners.base import Stages
from oddsmith.learners.tree_shap import forest_contributions
from oddsmith.learners.walking import Grove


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
    A child or root `~i` is leaf i. For a split on levels, `level_spans` gives its start and
    length in `level_flags`, which is true at the codes that go left. `ends` counts splits and
    leaves up to each tree.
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
        return Grove([(np.arange(inputs.shape[1]), self)])(inputs)

    @staticmethod
    def together(parts: Sequence[tuple[Array, "Forest"]]) -> Grove:
        return Grove(parts)

    def contributions(self, inputs: Array, players: Array, points: int) -> tuple[Array, float]:
        self.require_sound(inputs.shape[1])
        return forest_contributions(self, inputs, players, points)

    def require_sound(self, width: int) -> None:
        """The kernels check no index, so a file's arrays are checked here."""
        children, places = self.splits[:, 2:], np.arange(len(self.splits))[:, None]
        nodes, (starts, lengths) = np.append(children, self.roots), self.level_spans.T.astype(int)
        sound = (
            ((children < 0) | (children > places)).all()
            and -len(self.leaf_values) <= nodes.min() <= nodes.max() < len(self.splits)
            and len(starts) in (0, len(self.splits))
            and (
                (starts >= 0) & (lengths >= 0) & (starts + lengths.clip(1) <= len(self.level_flags))
            ).all()
            and (
                (self.splits[:, 0].astype(np.uint32) < width) & (self.splits[:, 1] >> 1 == 0)
            ).all()
            and len(self.thresholds) == len(self.splits)
            and len(self.leaf_covers) == len(self.leaf_values)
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
