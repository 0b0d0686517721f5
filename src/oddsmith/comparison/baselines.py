"""Eight classic scikit-learn models, for `compare` to measure against. They are never saved."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, neural_network, svm, tree
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from oddsmith.arrays import Array, logit
from oddsmith.learners.base import EarlyStopping, Learner, Settings, Snapshots, TrainingSet
from oddsmith.recipes.schema import Ranking


@dataclass(frozen=True)
class Baseline:
    """`cost` is rough seconds for one fit on a million cells. None can be stopped half way."""

    make: Callable[..., Any]
    grid: dict[str, list[Any]]
    rank: Ranking
    cost: float
    most_rows: float = np.inf

    @property
    def learner(self) -> Learner:
        return Learner(self._fit, {}, 1, 1, self.cost, 0, 1, np.inf)

    def _fit(self, training: TrainingSet, settings: Settings, stopping: EarlyStopping) -> Snapshots:
        def prepare() -> tuple[Any, Array]:
            scaler = make_pipeline(SimpleImputer(keep_empty_features=True), MinMaxScaler())
            return scaler, scaler.fit_transform(training.train.inputs)

        scaler, inputs = training.once("scaled", prepare)
        model = self.make(**settings, random_state=training.seed).fit(inputs, training.train.labels)
        stopping.goes_on()
        return Snapshots([_Fitted(scaler, model)])


@dataclass(frozen=True)
class _Fitted:
    scaler: Any
    model: Any

    def predict(self, inputs: Array) -> Array:
        scaled = self.scaler.transform(inputs)
        if hasattr(self.model, "decision_function"):
            return self.model.decision_function(scaled)
        # An even vote is a "no" in scikit-learn.
        return logit(self.model.predict_proba(scaled)[:, 1]) - 1e-9


def _with(model: Any, **fixed: Any) -> Callable[..., Any]:
    return lambda **settings: model(**fixed | settings)


def _logistic(C: float = 1.0, **settings: Any) -> Any:
    model = linear_model.LogisticRegression(solver="newton-cholesky", **settings)
    # scikit-learn 1.10 renamed the penalty, and turned it over.
    return model.set_params(**{"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C})


def _boosted_stumps(max_depth: int = 1, **settings: Any) -> Any:
    return ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=max_depth), **settings)


# A perceptron that has not converged in its epochs is scored as it stands.
warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.neural_network")

BASELINES = {
    "logistic-regression": Baseline(
        _logistic,
        {"C": [0.1, 1.0, 10.0, 100.0]},
        "f-score",
        0.2,
    ),
    "decision-tree": Baseline(
        tree.DecisionTreeClassifier,
        {"max_depth": [3, 5, 8, 12], "min_samples_leaf": [1, 5, 20]},
        "xgboost",
        0.3,
    ),
    "perceptron": Baseline(
        _with(neural_network.MLPClassifier, max_iter=50, learning_rate_init=0.01),
        {"hidden_layer_sizes": [16, 64], "alpha": [0.001, 0.1]},
        "f-score",
        1.5,
    ),
    "svm": Baseline(
        svm.SVC, {"C": [1.0, 10.0], "gamma": ["scale", 0.02]}, "f-score", 1.5, most_rows=5000
    ),
    "bagged-trees": Baseline(
        _with(ensemble.BaggingClassifier, n_estimators=30),
        {"max_samples": [0.3, 1.0], "max_features": [0.5, 1.0]},
        "xgboost",
        4,
    ),
    "random-forest": Baseline(
        _with(ensemble.RandomForestClassifier, n_estimators=60),
        {"max_features": ["sqrt", 0.3], "min_samples_leaf": [1, 4]},
        "xgboost",
        3,
    ),
    "adaboost": Baseline(
        _boosted_stumps, {"max_depth": [1, 2], "learning_rate": [0.5, 1.0]}, "xgboost", 2.5
    ),
    "gradient-boosting": Baseline(
        _with(ensemble.GradientBoostingClassifier, n_estimators=60, max_features=0.3),
        {"max_depth": [2, 4], "learning_rate": [0.1, 0.3]},
        "xgboost",
        2,
    ),
}
