"""Each fold's feature matrix. Whatever reads labels is chosen and fitted inside the fold."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.table import Feature
from oddsmith.features.encodings import Encoder
from oddsmith.features.keys import Key
from oddsmith.features.screening import screen
from oddsmith.model.model import Encoding
from oddsmith.recipes.schema import Recipe, Role
from oddsmith.training.sample import Sample
from oddsmith.training.splits import Fold, lessons


@dataclass(frozen=True)
class FoldFeatures:
    """A column for each feature, over all the sample's rows. Folds share what they can."""

    fold: Fold
    columns: dict[Feature, Array]
    keys: list[Key]

    def having(self, roles: list[Role]) -> list[Feature]:
        return [feature for feature in self.columns if feature.role in roles]

    def matrix(self, features: list[Feature], rows: Array) -> Array:
        matrix = np.empty((len(rows), len(features)), np.float32)
        for start in range(0, len(rows), 2**14):  # Pieces that are transposed in cache.
            piece = rows[start : start + 2**14]
            matrix[start : start + 2**14] = np.array([self.columns[f][piece] for f in features]).T
        return matrix


class FeatureMaker:
    def __init__(self, sample: Sample, recipe: Recipe, seed: int) -> None:
        self.sample, self.recipe, self.seed = sample, recipe, seed
        roles = [role for member in recipe.members for role in member.inputs]
        self.forward = sample.timeline is not None
        self.encoder = Encoder(
            sample.table, sample.labels, sample.weights, roles, sample.companions, self.forward
        )

    def for_fold(self, number: int, fold: Fold, own: dict[Feature, Array]) -> FoldFeatures:
        """`own` columns are added to the table's, or take their place."""
        sample, rng = self.sample, np.random.default_rng([self.seed, 1, number])
        columns = {
            feature: values
            for feature, values in zip(sample.table.features, sample.table.values.T, strict=True)
            if not (self.forward and feature.nature == "date")  # Raw time does not extrapolate.
        } | own
        keys = []
        if settings := self.recipe.encodings:
            keys = screen(sample.table, sample.labels, fold.train, settings, rng, self.forward)
        taught = lessons(sample, fold, rng) if keys else []
        for key in keys:
            for feature in self.encoder.features(key):
                columns[feature] = self.encoder.column(key, feature.role, taught)
        return FoldFeatures(fold, columns, keys)

    def for_scoring(self, folds: list[FoldFeatures]) -> list[Encoding]:
        """One set of encodings, refitted on all rows, that serves every fold's models."""
        keys = sorted({key for fold in folds for key in fold.keys})
        return [self.encoder.frozen(keys)] if keys else []
