"""A 0/1 column for each level whose positive rate is far from the overall one."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.schema import Schema
from oddsmith.data.steps import TableStep
from oddsmith.data.table import Feature, Table
from oddsmith.features.encodings import Encoder
from oddsmith.features.keys import Key, hashes
from oddsmith.recipes.schema import Significant

Level = tuple[Key, int]


def level_z(rows: Any, share: Any, overall: float) -> Any:
    """Standard errors between the positive `share` of a level's rows and the `overall` share."""
    return np.abs(share - overall) * np.sqrt(rows / (overall * (1 - overall)))


@dataclass(frozen=True)
class Indicators(TableStep):
    """For each key, the hashes of its marked levels. There is a feature for each, in that order."""

    keys: list[Key]
    hashes: list[Array]
    features: list[Feature]
    kind: Literal["indicators"] = "indicators"
    learnt_from_labels: ClassVar[bool] = True

    def transform(self, table: Table) -> Array:
        pairs = zip(self.keys, self.hashes, strict=True)
        return np.hstack([hashes(table.values, key)[:, None] == marked for key, marked in pairs])


@dataclass
class SignificantLevels:
    """Folds share the column of a level that several of them mark."""

    encoder: Encoder
    schema: Schema
    labels: Array
    _indicators: dict[Level, tuple[Feature, Array]] = field(default_factory=dict)

    def marked(
        self, settings: Significant, keys: list[Key], train: Array, left_out: frozenset[Feature]
    ) -> list[Level]:
        features, found = self.encoder.table.features, {}
        levels = [(c,) for c, f in enumerate(features) if f.levels and f not in left_out]
        for key in dict.fromkeys([*levels, *keys]):
            groups = self.encoder.groups(key)
            rows, positives = groups.total(train), groups.total(train, self.labels)
            z = level_z(rows, positives / np.maximum(rows, 1), self.labels[train].mean())
            for group in np.flatnonzero((z > settings.z) & (rows >= settings.fewest_rows)):
                found[key, int(group)] = z[group]
        return sorted(sorted(found, key=lambda level: -found[level])[: settings.most])

    def indicator(self, level: Level) -> tuple[Feature, Array]:
        if level not in self._indicators:
            (key, group), table = level, self.encoder.table
            flags = self.encoder.groups(key).of_row == group
            parts = [(table.features[c], table.values[flags.argmax(), c]) for c in key]
            name = " and ".join(f"{f.name} = {self.schema.written(f, value)}" for f, value in parts)
            sources = tuple(dict.fromkeys(source for f, _ in parts for source in f.sources))
            self._indicators[level] = Feature(name, "significant", sources), flags
        return self._indicators[level]

    def frozen(self, marked: list[Level]) -> Indicators:
        keys = sorted({key for key, _ in marked})
        known = [self.encoder.groups(k).hashes[[g for key, g in marked if key == k]] for k in keys]
        return Indicators(keys, known, [self.indicator(one)[0] for one in marked])
