"""Decision trees of any library as flat arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.arrays import Array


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
class Trees:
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
