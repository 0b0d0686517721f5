"""The learners."""

from importlib import import_module

from oddsmith.errors import from_extra
from oddsmith.learners.base import Learner
from oddsmith.recipes.schema import LearnerName


def learner(name: LearnerName) -> Learner:
    if name == "xgboost":
        from_extra("xgboost", "xgboost", "XGBoost, which credit-gp and compare's searches use,")
    return import_module(f"{__package__}.{name.replace('-', '_')}").LEARNER
