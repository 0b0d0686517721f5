"""The learners by name. A new one needs a line here.

Only fitting imports a learner's library. Predictors are plain arrays, so scoring starts at once.
"""

from importlib import import_module
from pkgutil import resolve_name

from oddsmith.errors import from_extra
from oddsmith.learners.base import Learner, Predictor

_FOREST = "oddsmith.learners.forest:Forest"
# The module that has the `LEARNER`, and then the predictors that it may leave.
LEARNERS: dict[str, tuple[str, ...]] = {
    "lightgbm": ("oddsmith.learners.lightgbm", _FOREST),
    "xgboost": ("oddsmith.learners.xgboost", _FOREST),
    "extra-trees": ("oddsmith.learners.extra_trees", _FOREST),
    "catboost": (
        "oddsmith.learners.catboost",
        _FOREST,
        "oddsmith.learners.catboost_native:NativeCatBoost",
    ),
    "linear": ("oddsmith.learners.linear", "oddsmith.learners.linear:Additive"),
    "network": ("oddsmith.learners.network", "oddsmith.learners.network_scoring:Network"),
    "kernel": ("oddsmith.learners.kernel", "oddsmith.learners.kernel_scoring:KernelMachine"),
    "text-linear": ("oddsmith.learners.text_linear", "oddsmith.learners.text_linear:TextWeights"),
}


def learner(name: str) -> Learner:
    if name == "xgboost":
        from_extra("xgboost", "xgboost", "XGBoost, which credit-gp and compare use,")
    return import_module(LEARNERS[name][0]).LEARNER


def predictors() -> list[type[Predictor]]:
    names = (name for _, *left in LEARNERS.values() for name in left)
    return list(map(resolve_name, dict.fromkeys(names)))
