"""CatBoost."""

import inspect
import json
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import catboost
import numpy as np

from oddsmith.arrays import Array
from oddsmith.learners.base import Learner, Lesson, Rows, Settings, Stages, Watch, as_loss
from oddsmith.learners.catboost_native import NativeCatBoost, features_data
from oddsmith.learners.forest import Forest, Tree

_FIXED = {
    "loss_function": "Logloss",
    "thread_count": 1,
    "allow_writing_files": False,
    "logging_level": "Silent",
    "use_best_model": False,
    "nan_mode": "Min",
}
_ONLY = {
    "loss_function": ("Logloss",),
    "nan_mode": ("Min",),
    "od_type": ("Iter",),
    "metric_period": (1,),
    **dict.fromkeys(("cat_features", "text_features", "od_pval", "callback"), ()),
}
_TALK = ("verbose", "silent", "verbose_eval")


@cache
def _names() -> dict[str, str]:
    ours = {"iterations": "rounds", "od_wait": "patience", "objective": "loss_function"}
    names = dict.fromkeys(_TALK, "logging_level")
    for name in list(inspect.signature(catboost.CatBoostClassifier).parameters):
        catboost.core._process_synonyms_groups(renamed := {name: 1})
        (main,) = renamed
        names.setdefault(name, ours.get(main, main))
    return names


def _levels(lesson: Lesson, settings: Settings) -> Array:
    return np.array(
        [bool(settings["categorical"] and feature.levels) for feature in lesson.features]
    )


def train(lesson: Lesson, settings: Settings, watch: Watch) -> catboost.CatBoost:
    is_level, valid = _levels(lesson, settings), lesson.valid

    def pool(rows: Rows) -> catboost.Pool:
        data = features_data(rows.inputs, is_level) if is_level.any() else rows.inputs
        return catboost.Pool(data, rows.labels, weight=rows.weights, thread_count=1)

    def after_iteration(info: Any) -> bool:
        if not valid:
            return watch.goes_on()
        metrics = info.metrics["validation"]
        name = next(name for name in metrics if name.startswith(metric.partition(":")[0]))
        return watch.goes_on(
            as_loss(metrics[name][-1], catboost.core.is_maximizable_metric(metric))
        )

    options = {"random_seed": lesson.seed, **settings, **_FIXED, "iterations": watch.rounds}
    metric = options.get("eval_metric", "Logloss")
    del options["categorical"]
    options.pop("od_type", None)  # The watch does that.
    if lesson.trends:
        # Numbers come first in its columns. Shrinkage, on by default here, would change past trees.
        trends = np.array(lesson.trends)[np.argsort(is_level, kind="stable")]
        options |= {"monotone_constraints": trends.tolist(), "model_shrink_rate": 0}
    return catboost.CatBoost(options).fit(
        lesson.once(f"train {is_level.any()}", lambda: pool(lesson.train)),
        eval_set=lesson.once(f"valid {is_level.any()}", lambda: pool(valid)) if valid else None,
        callbacks=[SimpleNamespace(after_iteration=after_iteration)],
    )


def _saved(model: catboost.CatBoost, form: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        model.save_model(str(path), format=form)
        return path.read_bytes()


@dataclass(frozen=True)
class _Native(Stages):
    model: catboost.CatBoost
    is_level: Array

    def after(self, rounds: int) -> NativeCatBoost:
        model = self.model.copy()
        model.shrink(min(rounds, model.tree_count_))
        return NativeCatBoost(np.frombuffer(_saved(model, "cbm"), np.uint8), self.is_level)


def _fit(lesson: Lesson, settings: Settings, watch: Watch) -> Stages:
    model, is_level = train(lesson, settings, watch), _levels(lesson, settings)
    is_oblivious = settings.get("grow_policy", "SymmetricTree") == "SymmetricTree"
    return as_forest(model) if is_oblivious and not is_level.any() else _Native(model, is_level)


def as_forest(model: catboost.CatBoost) -> Forest:
    trees = json.loads(_saved(model, "json"))["oblivious_trees"]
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
    _fit,
    # CatBoost would choose most of these from the number of rounds, so a replay would differ.
    {
        "learning_rate": 0.05,
        "border_count": 64,
        "boosting_type": "Plain",
        "leaf_estimation_iterations": 1,
        "boost_from_average": True,
        "categorical": False,
        "max_ctr_complexity": 1,
    },
    rounds=3000,
    patience=50,
    cost=0.003,
    setup=40,
    fewest_rounds=50,
    most_cells=6e7,
    boosted=True,
    monotone=True,
    names=_names,
    only=_ONLY,
)
