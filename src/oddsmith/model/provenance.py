"""What a model remembers of its fit: what was tried, and where it came from."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.table import Table
from oddsmith.features.keys import hashes

_SKETCH = 512


def row_hashes(table: Table) -> Array:
    return hashes(table.values, tuple(range(len(table.features))))


@dataclass(frozen=True)
class Provenance:
    """`sketch` holds the smallest hashes of the training rows: a random sample of them.

    `immature` rows were set aside, since their labels could not be known by `labels_as_of`. `doubt`
    says why the labelled rows are no random sample of those to be scored, if that is known.
    """

    rows: int
    positives: int
    unlabelled: int
    seconds: float
    budget: float | None
    versions: dict[str, str]
    sketch: Array
    immature: int = 0
    labels_as_of: str | None = None
    doubt: str = ""

    @staticmethod
    def sketch_of(hashed: Array) -> Array:
        return np.unique(hashed)[:_SKETCH].copy()

    @property
    def fingerprint(self) -> str:
        return f"{int(np.bitwise_xor.reduce(self.sketch * np.uint64(2 * self.rows + 1))):016x}"

    def overlap(self, hashed: Array) -> float:
        """Roughly how many of these rows were trained on, or of the training rows are in them."""
        hashed = np.unique(hashed)
        comparable = hashed[hashed <= self.sketch[-1]] if len(self.sketch) == _SKETCH else hashed
        shared = np.isin(comparable, self.sketch).sum()
        return float(shared / max(1, min(len(comparable), len(self.sketch))))
