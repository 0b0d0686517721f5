"""Small training sets and random trees, for the tests of learners and of reasons."""

import numpy as np

from oddsmith.data.table import Feature
from oddsmith.learners.base import Examples, TrainingSet
from oddsmith.learners.trees import Tree

FEATURES = [Feature("a", "number", ()), Feature("b", "number", ()), Feature("c", "level", (), 9)]


def rows(seed, size=900):
    rng = np.random.default_rng(seed)
    values = np.column_stack(
        [rng.normal(size=(size, 2)).round(1), rng.integers(9 + seed, size=size)]
    )
    labels = rng.logistic(size=size) < 2 * values[:, 0] + 2 * (values[:, 2] % 2) - 1
    # Later draws have gaps in a column that had none, and an unseen level.
    values[rng.random(values.shape) < [0.1, 0.1 * seed, 0.1]] = np.nan
    return Examples(values.astype(np.float32), labels.astype(np.int8), np.ones(size, np.float32))


def training(judged=True):
    return TrainingSet(FEATURES, rows(0), rows(1) if judged else None, 0)


def random_tree(rng):
    left, right, leaves = [], [], []

    def grow(depth):
        if depth == 0 or rng.random() < 0.3:
            leaves.append(rng.integers(-9, 9))
            return ~(len(leaves) - 1)
        split = len(left)
        left.append(0)
        right.append(0)
        left[split], right[split] = grow(depth - 1), grow(depth - 1)
        return split

    grow(4)
    size = len(left)
    levels = {s: np.flatnonzero(rng.random(4) < 0.5) for s in range(size) if rng.random() < 0.3}
    tests = rng.integers(3, size=size), rng.integers(8, size=size) / 2, rng.random(size) < 0.5
    children = np.array(left, int), np.array(right, int)
    return Tree(*tests, *children, np.array(leaves, float), np.ones(len(leaves)), levels)
