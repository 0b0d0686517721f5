"""A 0/1 column for each level whose positive rate is far from the overall one."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.steps import TableStep
from oddsmith.data.table import Feature, Table
from oddsmith.features.keys import Key, hashes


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
