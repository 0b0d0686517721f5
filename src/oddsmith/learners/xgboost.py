"""XGBoost."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import xgboost

from oddsmith.arrays import Array, logit
from oddsmith.learners.base import (
    EarlyStopping,
    Examples,
    Learner,
    Settings,
    Stages,
    TrainingSet,
    as_loss,
)
from oddsmith.learners.forest import Forest
from oddsmith.learners.trees import Tree

_FIXED = {"objective": "binary:logistic", "nthread": 1, "verbosity": 0}
_ALIASES = {
    "eta": "learning_rate",
    "alpha": "reg_alpha",
    "lambda": "reg_lambda",
    "min_split_loss": "gamma",
    "random_state": "seed",
    "n_jobs": "nthread",
    "enable_categorical": "categorical",
    "early_stopping_rounds": "patience",
    **dict.fromkeys(("n_estimators", "num_boost_round", "num_round"), "rounds"),
}
_ONLY = {"objective": ("binary:logistic",), "booster": ("gbtree", "dart")}
_RISING = ("auc", "map", "ndcg", "pre")


@cache
def _names() -> dict[str, str]:
    """All that a booster's own configuration lists."""

    def within(part: Any) -> Iterator[str]:
        for name, value in part.items() if isinstance(part, dict) else ():
            yield from [name] if isinstance(value, str) else within(value)

    rows = xgboost.DMatrix(np.zeros((2, 1)), np.arange(2), nthread=1)
    config = xgboost.Booster({**_FIXED, "booster": "dart"}, [rows]).save_config()
    known = {*within(json.loads(config)), "eval_metric", *_FIXED} - {"name"}
    return {name: name for name in sorted(known)} | _ALIASES


def train(training: TrainingSet, settings: Settings, stopping: EarlyStopping) -> xgboost.Booster:
    options = {"seed": training.seed, "eval_metric": "logloss", **settings, **_FIXED}
    native = options.pop("categorical")
    if training.trends:
        options["monotone_constraints"] = tuple(training.trends)
    kinds = ["c" if native and feature.levels else "q" for feature in training.features]

    def matrix(rows: Examples, like: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        if like and native:  # Binned, a level that training lacked would pass for its neighbour.
            typed: dict[str, Any] = {"feature_types": kinds, "enable_categorical": True}
            return xgboost.DMatrix(
                rows.inputs, rows.labels, weight=rows.weights, nthread=1, **typed
            )
        return xgboost.QuantileDMatrix(
            rows.inputs,
            rows.labels,
            weight=rows.weights,
            feature_types=kinds,
            enable_categorical=native,
            max_bin=options["max_bin"],
            nthread=1,
            ref=like,
        )

    bins, rising = options["max_bin"], options["eval_metric"].startswith(_RISING)
    data = training.once(f"train {bins}", lambda: matrix(training.train))
    # With dropout, each round changes what the earlier trees count for, so none can be left off.
    drops = options.get("booster") == "dart" or options.get("rate_drop") or options.get("one_drop")
    judged = None if drops else training.valid
    valid = [training.once(f"valid {bins}", partial(matrix, judged, data))] if judged else []
    booster = xgboost.Booster(options, [data, *valid])
    while True:
        booster.update(data, len(stopping.losses))
        metric = float(booster.eval(valid[0]).rpartition(":")[2]) if valid else np.nan
        if not stopping.goes_on(as_loss(metric, rising)):
            return booster


def as_forest(booster: xgboost.Booster) -> Forest:
    model = json.loads(booster.save_raw("json"))["learner"]
    base = float(model["learner_model_param"]["base_score"].strip("[]"))
    boosted = model["gradient_booster"]
    trees = [_tree(tree) for tree in boosted.get("gbtree", boosted)["model"]["trees"]]
    # In XGBoost 3.2, dropout is a booster of its own.
    weights = boosted.get("weight_drop") or boosted.get("model", {}).get("weight_drop", [])
    for place, weight in enumerate(weights):
        trees[place] = replace(trees[place], leaf_value=weight * trees[place].leaf_value)
    return Forest.of(trees, float(logit(base)))


def _tree(tree: dict[str, Any]) -> Tree:
    def read(name: str) -> Array:
        return np.array(tree[name])

    conditions = read("split_conditions").astype(np.float32)
    left, right, missing_left = read("left_children"), read("right_children"), read("default_left")
    left_levels = {}
    for node, start, size in zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    ):
        # XGBoost lists the levels that go right, so the sides change places.
        left_levels[node] = np.array(tree["categories"][start : start + size], int)
        left[node], right[node], missing_left[node] = (
            right[node],
            left[node],
            1 - missing_left[node],
        )
    at_most = np.nextafter(conditions, np.float32(-np.inf))  # XGBoost's test is "less than".
    splits = read("split_indices"), at_most, missing_left
    return Tree.of_nodes(*splits, (left, right), conditions, read("sum_hessian"), left_levels)


@dataclass(frozen=True)
class Boosted(Stages):
    """A search scores with the library itself: exporting each trial would double its cost."""

    booster: xgboost.Booster

    def after(self, rounds: int) -> Forest:
        return as_forest(self.booster[:rounds])

    def log_odds(self, inputs: Array, rounds: Sequence[int]) -> list[Array]:
        scores: list[Array] = []
        for start, stop in pairwise([0, *rounds]):
            so_far = scores[-1] if scores else None
            if start < stop:
                so_far = self.booster.inplace_predict(
                    inputs,
                    iteration_range=(start, stop),
                    predict_type="margin",
                    validate_features=False,
                    base_margin=so_far,
                )
            scores.append(np.asarray(so_far))
        return scores

    def gains(self) -> Array:
        found = self.booster.get_score(importance_type="gain")
        return np.array(
            [found.get(f"f{column}", 0.0) for column in range(self.booster.num_features())]
        )


LEARNER = Learner(
    lambda training, settings, stopping: Boosted(train(training, settings, stopping)),
    {"learning_rate": 0.05, "max_bin": 256, "categorical": False},
    rounds=3000,
    patience=40,
    cost=0.002,
    setup=60,
    fewest_rounds=30,
    most_cells=6e7,
    boosted=True,
    monotone=True,
    names=_names,
    only=_ONLY,
)
