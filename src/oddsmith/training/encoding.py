"""Each fold's features. Whatever reads labels is chosen and fitted inside the fold."""

from dataclasses import replace

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.dataset import Dataset
from oddsmith.data.schema import Schema
from oddsmith.data.steps import TableStep
from oddsmith.data.table import Feature
from oddsmith.execution import Deadline
from oddsmith.features.encodings import Encoder
from oddsmith.features.keys import Key
from oddsmith.features.screening import screen
from oddsmith.methods.significance import Indicators, level_z
from oddsmith.recipes.schema import Encodings, Recipe, Significant
from oddsmith.training.folds import Fold, FoldFeatures, Level, encoding_splits, inner_folds
from oddsmith.training.selection import Shortlist, helpful

_CANDIDATES_FOR_EACH_KEPT = 4


class FoldEncoder:
    def __init__(self, sample: Dataset, schema: Schema, recipe: Recipe) -> None:
        self.sample, self.schema, self.recipe, self.seed = sample, schema, recipe, recipe.seed
        roles = [role for member in recipe.members for role in member.inputs]
        self.forward = sample.timeline is not None
        self.encoder = Encoder(
            sample.table, sample.labels, sample.weights, roles, sample.groups, self.forward
        )
        self._indicators: dict[Level, tuple[Feature, Array]] = {}
        most, rng = recipe.sampling.columns, np.random.default_rng([self.seed, 10])
        self._shortlist = Shortlist(sample, most, rng) if most else None

    def for_fold(self, number: int, fold: Fold, own: dict[Feature, Array]) -> FoldFeatures:
        """`own` columns take the place of the table's."""
        sample, rng = self.sample, np.random.default_rng([self.seed, 1, number])
        if self._shortlist:
            sample = replace(sample, left_out=self._shortlist.surplus(fold.train))
        columns = {
            feature: own.get(feature, values) for feature, values in sample.columns().items()
        }
        encodings, significant = self.recipe.encodings, self.recipe.significant
        keys = self._keys(encodings, sample, fold, rng) if encodings else []
        taught = encoding_splits(sample, fold, rng) if keys else []
        for key in keys:
            for feature in self.encoder.features(key):
                columns[feature] = self.encoder.column(key, feature.role, taught)
        marked = self._marked(significant, sample, keys, fold) if significant else []
        columns.update(map(self._indicator, marked))
        return FoldFeatures(fold, columns, keys, marked, sample.left_out)

    def for_scoring(
        self, folds: list[FoldFeatures], sources: Array | None = None
    ) -> list[TableStep]:
        """One set of encodings for these folds' models, refitted on all rows or on `sources`."""
        keys = sorted({key for fold in folds for key in fold.keys})
        encodings: list[TableStep] = [self.encoder.frozen(keys, sources)] if keys else []
        if marked := sorted({level for fold in folds for level in fold.marked}):
            keys = sorted({key for key, _ in marked})
            hashes = [
                self.encoder.groups(k).hashes[[g for key, g in marked if key == k]] for k in keys
            ]
            encodings.append(Indicators(keys, hashes, [self._indicator(one)[0] for one in marked]))
        return encodings

    def _keys(
        self, settings: Encodings, sample: Dataset, fold: Fold, rng: np.random.Generator
    ) -> list[Key]:
        table, labels = sample.table, sample.labels
        if settings.select == "screen":
            return screen(table, labels, fold.train, settings, rng, self.forward, sample.left_out)
        # Screening only shortens the list here. A key is kept if it improves a validated model.
        wider = {
            name: _CANDIDATES_FOR_EACH_KEPT * getattr(settings, name)
            for name in ("numbers", "pairs")
        }
        lenient = settings.model_copy(update={**wider, "z": 1.0, "pair_z": 1.0, "few_values": 2})
        keys = screen(table, labels, fold.train, lenient, rng, self.forward, sample.left_out)
        given = [key for key in keys if len(key) == 1 and table.features[key[0]].levels]
        added = {key: (self.encoder.groups(key).of_row, 1.2) for key in keys if key not in given}
        inner, kept = inner_folds(sample, fold.train, 3, rng), []
        if inner and added:  # A short baseline leaves the keys errors to fit.
            kept = list(helpful(sample, inner[0], added, 25, 3, self.seed, Deadline()))
        numbers, pairs = ([key for key in kept if len(key) == size] for size in (1, 2))
        return given + sorted(numbers[: settings.numbers]) + sorted(pairs[: settings.pairs])

    def _marked(
        self, settings: Significant, sample: Dataset, keys: list[Key], fold: Fold
    ) -> list[Level]:
        labels, features, found = sample.labels, sample.table.features, {}
        levels = [(c,) for c, f in enumerate(features) if f.levels and f not in sample.left_out]
        for key in dict.fromkeys([*levels, *keys]):
            groups = self.encoder.groups(key)
            rows, positives = groups.total(fold.train), groups.total(fold.train, labels)
            z = level_z(rows, positives / np.maximum(rows, 1), labels[fold.train].mean())
            for group in np.flatnonzero((z > settings.z) & (rows >= settings.fewest_rows)):
                found[key, int(group)] = z[group]
        return sorted(sorted(found, key=lambda level: -found[level])[: settings.most])

    def _indicator(self, level: Level) -> tuple[Feature, Array]:
        if level not in self._indicators:
            (key, group), table = level, self.sample.table
            flags = self.encoder.groups(key).of_row == group
            parts = [
                (table.features[column], table.values[flags.argmax(), column]) for column in key
            ]
            name = " and ".join(f"{f.name} = {self.schema.written(f, value)}" for f, value in parts)
            sources = tuple(dict.fromkeys(source for f, _ in parts for source in f.sources))
            self._indicators[level] = Feature(name, "significant", sources), flags
        return self._indicators[level]
