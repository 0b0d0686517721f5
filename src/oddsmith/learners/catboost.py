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
from oddsmith.learners.base import (
    EarlyStopping,
    Examples,
    Learner,
    Settings,
    Stages,
    TrainingSet,
    as_loss,
)
from oddsmith.learners.catboost_native import NativeCatBoost, features_data
from oddsmith.learners.forest import Forest
from oddsmith.learners.trees import Tree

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


def _levels(training: TrainingSet, settings: Settings) -> Array:
    return np.array(
        [bool(settings["categorical"] and feature.levels) for feature in training.features]
    )


def train(training: TrainingSet, settings: Settings, stopping: EarlyStopping) -> catboost.CatBoost:
    is_level = _levels(training, settings)
    # CatBoost cannot drop the last of such trees, so every round is kept.
    is_lopsided = settings.get("grow_policy", "SymmetricTree") != "SymmetricTree"
    valid = None if is_lopsided and is_level.any() else training.valid

    def pool(rows: Examples) -> catboost.Pool:
        data = features_data(rows.inputs, is_level) if is_level.any() else rows.inputs
        return catboost.Pool(data, rows.labels, weight=rows.weights, thread_count=1)

    def after_iteration(info: Any) -> bool:
        if not valid:
            return stopping.goes_on()
        metrics = info.metrics["validation"]
        name = next(name for name in metrics if name.startswith(metric.partition(":")[0]))
        return stopping.goes_on(
            as_loss(metrics[name][-1], catboost.core.is_maximizable_metric(metric))
        )

    options = {"random_seed": training.seed, **settings, **_FIXED, "iterations": stopping.rounds}
    metric = options.get("eval_metric", "Logloss")
    del options["categorical"]
    options.pop("od_type", None)  # Early stopping does that.
    if training.trends:
        # Numbers come first in its columns. Shrinkage, on by default here, would change past trees.
        trends = np.array(training.trends)[np.argsort(is_level, kind="stable")]
        options |= {"monotone_constraints": trends.tolist(), "model_shrink_rate": 0}
    return catboost.CatBoost(options).fit(
        training.once(f"train {is_level.any()}", lambda: pool(training.train)),
        eval_set=training.once(f"valid {is_level.any()}", lambda: pool(valid)) if valid else None,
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
        if rounds < model.tree_count_:
            model.shrink(rounds)
        return NativeCatBoost(np.frombuffer(_saved(model, "cbm"), np.uint8), self.is_level)


def _fit(training: TrainingSet, settings: Settings, stopping: EarlyStopping) -> Stages:
    model, is_level = train(training, settings, stopping), _levels(training, settings)
    return _Native(model, is_level) if is_level.any() else as_forest(model)


def as_forest(model: catboost.CatBoost) -> Forest:
    saved = json.loads(_saved(model, "json"))
    trees = [*map(_tree, saved.get("oblivious_trees", [])), *map(_nested, saved.get("trees", []))]
    return Forest.of(trees, float(model.get_scale_and_bias()[1]))


def _nested(root: dict[str, Any]) -> Tree:
    nodes, lefts = [root], []
    for node in nodes:
        lefts.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    splits, left = [node.get("split", {}) for node in nodes], np.array(lefts)
    return Tree.of_nodes(
        np.array([split.get("float_feature_index", 0) for split in splits]),
        np.array([split.get("border", 0) for split in splits], np.float32),
        np.ones(len(nodes)),
        (left, np.where(left < 0, -1, left + 1)),
        np.array([node.get("value", 0.0) for node in nodes]),
        np.array([node.get("weight", 0.0) for node in nodes]),
    )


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
