"""LightGBM."""

from dataclasses import replace
from functools import cache

import lightgbm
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
from oddsmith.learners.forest import Forest
from oddsmith.learners.trees import Tree

_USUAL = {"deterministic": True, "feature_pre_filter": False}
_FIXED = {"objective": "binary", "num_threads": 1, "verbosity": -1}
_BINNING = (
    *("seed", "data_random_seed", "max_bin", "max_bin_by_feature", "min_data_in_bin"),
    *("bin_construct_sample_cnt", "forcedbins_filename", "use_missing", "enable_bundle"),
    *("is_enable_sparse", *_USUAL, *_FIXED),
)
_ONLY = {
    "objective": ("binary",),
    "boosting": ("gbdt", "gbrt", "goss", "dart", "rf", "random_forest"),
    "sigmoid": (1,),
    "linear_tree": (False,),
    "zero_as_missing": (False,),
    **dict.fromkeys(("categorical_feature", "early_stopping_min_delta", "input_model"), ()),
}
_TINY = 300


@cache
def _names() -> dict[str, str]:
    ours = {"num_iterations": "rounds", "early_stopping_round": "patience"}
    known = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    return {alias: ours.get(name, name) for name, aliases in known.items() for alias in aliases}


def _reweighs(settings: Settings) -> bool:
    """Whether each round changes what the earlier trees count for, so that none can be dropped."""
    return settings.get("boosting") in ("dart", "rf", "random_forest")


def train(training: TrainingSet, settings: Settings, stopping: EarlyStopping) -> lightgbm.Booster:
    by_column = {"force_col_wise": not settings.get("force_row_wise")}
    options = {"seed": training.seed, **_USUAL, **by_column, **settings, **_FIXED}
    native = options.pop("categorical")
    if training.trends:
        options["monotone_constraints"] = training.trends
    levels = [i for i, feature in enumerate(training.features) if native and feature.levels]
    most_levels = options.pop("most_levels")
    rows, valid = training.train, None if _reweighs(settings) else training.valid

    def inputs(rows: Examples) -> Array:
        """Rare levels become missing. Both go right at every split, so scoring need not do this."""
        if not levels:
            return rows.inputs
        values = rows.inputs.copy()
        values[:, levels] = np.where(values[:, levels] < most_levels, values[:, levels], np.nan)
        return values

    if len(rows.labels) < _TINY:  # Otherwise there might be no split at all.
        options["min_data_in_leaf"] = max(
            1, min(options["min_data_in_leaf"], len(rows.labels) // 10)
        )
    options.setdefault("min_data_in_bin", 3 if len(rows.labels) > 200 else 1)
    binning = {name: options[name] for name in _BINNING if name in options}

    def dataset(rows: Examples, like: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        return lightgbm.Dataset(
            inputs(rows),
            rows.labels,
            like,
            rows.weights,
            categorical_feature=levels,
            params=binning,
        )

    data = training.once(f"train {binning}", lambda: dataset(rows))
    booster = lightgbm.Booster(options, data)
    if valid:
        booster.add_valid(training.once(f"valid {binning}", lambda: dataset(valid, data)), "valid")
    while True:
        booster.update()
        if not stopping.goes_on(as_loss(*booster.eval_valid()[0][2:4]) if valid else np.nan):
            return booster


def as_forest(booster: lightgbm.Booster) -> Forest:
    """Reads the text format, which is many times faster than `dump_model`."""
    head, *blocks = booster.model_to_string().partition("end of trees")[0].split("\nTree=")
    forest = Forest.of([_tree(block) for block in blocks])
    if "average_output" in head:
        return replace(forest, leaf_values=forest.leaf_values / len(blocks))
    return forest


def _tree(block: str) -> Tree:
    lines = dict(line.split("=") for line in block.splitlines()[1:] if line)

    def read(name: str, dtype: type = np.int64) -> Array:
        return np.array(lines.get(name, "").split(), dtype)

    kinds, thresholds = read("decision_type"), read("threshold", np.float64)
    on_levels, saw_missing = kinds & 1 > 0, kinds >> 2 == 2
    # A split that saw no missing value takes one for zero.
    missing_left = ~on_levels & np.where(saw_missing, kinds & 2 > 0, thresholds >= 0)
    bounds = read("cat_boundaries") * 32
    bits = np.unpackbits(read("cat_threshold").astype("<u4").view(np.uint8), bitorder="little")
    left_levels = {
        int(split): np.flatnonzero(bits[bounds[place] : bounds[place + 1]])
        for split, place in zip(
            np.flatnonzero(on_levels), thresholds[on_levels].astype(int), strict=True
        )
    }
    leaves = read("leaf_value", np.float64), read("leaf_count")
    children = read("left_child"), read("right_child")
    return Tree(read("split_feature"), thresholds, missing_left, *children, *leaves, left_levels)


class Boosted(Stages):
    def __init__(self, booster: lightgbm.Booster) -> None:
        self._forest, self._gains = as_forest(booster), booster.feature_importance("gain")

    def after(self, rounds: int) -> Forest:
        return self._forest.after(rounds)

    def gains(self) -> Array:
        return self._gains


LEARNER = Learner(
    lambda training, settings, stopping: Boosted(train(training, settings, stopping)),
    {"learning_rate": 0.05, "min_data_in_leaf": 20, "categorical": False, "most_levels": 255},
    rounds=3000,
    patience=40,
    cost=0.002,
    setup=40,
    fewest_rounds=30,
    most_cells=1.3e8,
    boosted=True,
    monotone=True,
    names=_names,
    only=_ONLY,
)
