"""One small protocol (`base`), one file for each library, and the predictors that they leave.

Only fitting imports a library. Predictors are plain arrays, so scoring starts at once.
"""

from importlib import import_module

from oddsmith.errors import from_extra
from oddsmith.learners.base import Learner
from oddsmith.recipes.schema import LearnerName


def learner(name: LearnerName) -> Learner:
    if name == "xgboost":
        from_extra("xgboost", "xgboost", "XGBoost, which credit-gp and compare's searches use,")
    return import_module(f"{__name__}.{name.replace('-', '_')}").LEARNER
