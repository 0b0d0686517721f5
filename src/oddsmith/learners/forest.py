"""Scoring and explaining the trees of any library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.learners.base import Predictor, Stages
from oddsmith.learners.symmetric_scoring import symmetric_scorer
from oddsmith.learners.tree_scoring import TreeScorer
from oddsmith.learners.tree_shap import forest_contributions
from oddsmith.learners.trees import Tree, Trees


@dataclass(frozen=True)
class Forest(Trees, Predictor, Stages):
    """The predictor that every tree learner leaves."""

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
        return TreeScorer([(np.arange(inputs.shape[1]), self)])(inputs)

    @staticmethod
    def together(parts: Sequence[tuple[Array, "Forest"]]) -> Callable[[Array], Array]:
        return symmetric_scorer(parts) or TreeScorer(parts)

    def contributions(self, inputs: Array, players: Array, points: int) -> tuple[Array, float]:
        self.require_sound(inputs.shape[1])
        return forest_contributions(self, inputs, players, points)


def _level_tables(trees: Sequence[Tree], starts: Array, splits: int) -> tuple[Array, Array]:
    spans = np.zeros((splits if any(tree.left_levels for tree in trees) else 0, 2), np.int32)
    flags, used = [np.zeros(0, bool)], 0
    for tree, start in zip(trees, starts, strict=True):
        for split, codes in (tree.left_levels or {}).items():
            flags.append(np.bincount(codes, minlength=1) > 0)
            spans[start + split] = used, len(flags[-1])
            used += len(flags[-1])
    return spans, np.concatenate(flags)
