"""CatBoost."""

import json
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import catboost
import numpy as np

from oddsmith.arrays import Array
from oddsmith.learners.base import Learner, Lesson, Rows, Settings, Watch
from oddsmith.learners.forest import Forest, Tree

_FIXED = {
    "loss_function": "Logloss",
    "thread_count": 1,
    "allow_writing_files": False,
    "logging_level": "Silent",
    "use_best_model": False,
    "nan_mode": "Min",
}


def train(lesson: Lesson, settings: Settings, watch: Watch) -> catboost.CatBoost:
    def pool(rows: Rows) -> catboost.Pool:
        return catboost.Pool(rows.inputs, rows.labels, weight=rows.weights, thread_count=1)

    def after_iteration(info: Any) -> bool:
        return watch.goes_on(info.metrics["validation"]["Logloss"][-1] if lesson.valid else np.nan)

    options = {**settings, **_FIXED, "random_seed": lesson.seed, "iterations": watch.rounds}
    return catboost.CatBoost(options).fit(
        pool(lesson.train),
        eval_set=pool(lesson.valid) if lesson.valid else None,
        callbacks=[SimpleNamespace(after_iteration=after_iteration)],
    )


def as_forest(model: catboost.CatBoost) -> Forest:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json")
        trees = json.loads(path.read_bytes())["oblivious_trees"]
    return Forest.of([_tree(tree) for tree in trees], float(model.get_scale_and_bias()[1]))


@cache
def _full_tree(depth: int) -> tuple[Array, Array, Array]:
    """For each split of a full tree: which of CatBoost's tests it makes, and its children."""
    splits = np.arange(2**depth - 1)
    left, right = (
        np.where(child < len(splits), child, ~(child - len(splits)))
        for child in (2 * splits + 1, 2 * splits + 2)
    )
    return depth - 1 - np.log2(splits + 1).astype(int), left, right


def _tree(tree: dict[str, Any]) -> Tree:
    tests = tree["splits"] or []
    test, left, right = _full_tree(len(tests))
    features = np.array([split["float_feature_index"] for split in tests], int)[test]
    borders = np.array([split["border"] for split in tests], np.float32)[test]
    leaves = np.array(tree["leaf_values"]), np.array(tree["leaf_weights"])
    return Tree(features, borders, np.ones(len(test)), left, right, *leaves)


LEARNER = Learner(
    lambda lesson, settings, watch: as_forest(train(lesson, settings, watch)),
    # CatBoost would choose most of these from the number of rounds, so a replay would differ.
    {
        "learning_rate": 0.05,
        "border_count": 64,
        "boosting_type": "Plain",
        "leaf_estimation_iterations": 1,
        "boost_from_average": True,
    },
    rounds=3000,
    patience=50,
    cost=0.003,
    setup=40,
    fewest_rounds=50,
    boosted=True,
)
