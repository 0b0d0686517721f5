"""A CatBoost model with its own categorical statistics, kept in its own stable format."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from oddsmith.arrays import Array
from oddsmith.learners.base import Predictor


def features_data(inputs: Array, is_level: Array) -> Any:
    """Numbers first, then level codes as the strings that CatBoost wants."""
    from catboost import FeaturesData

    codes = np.fmax(inputs[:, is_level], -1).astype(np.int64)
    distinct, places = np.unique(codes, return_inverse=True)
    names = np.array([b"%d" % code for code in distinct], object)
    numbers = None if is_level.all() else np.ascontiguousarray(inputs[:, ~is_level])
    return FeaturesData(numbers, names[places.reshape(codes.shape)] if is_level.any() else None)


@dataclass(frozen=True)
class NativeCatBoost(Predictor):
    content: Array
    is_level: Array
    kind: Literal["catboost"] = "catboost"

    @cached_property
    def booster(self) -> Any:
        from catboost import CatBoost

        return CatBoost().load_model(blob=self.content.tobytes())

    def predict(self, inputs: Array) -> Array:
        data = features_data(inputs, self.is_level)
        return self.booster.predict(data, prediction_type="RawFormulaVal", thread_count=1)

    def contributions(self, inputs: Array, players: Array, points: int) -> tuple[Array, float]:
        from catboost import Pool

        values = self.booster.get_feature_importance(
            Pool(features_data(inputs, self.is_level)),
            type="ShapValues",
            shap_calc_type="Regular" if points else "Approximate",
            thread_count=1,
        )
        return values[:, np.argsort(np.argsort(self.is_level, kind="stable"))], float(values[0, -1])
