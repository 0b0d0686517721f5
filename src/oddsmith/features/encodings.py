"""A code, a count and a target mean for each key."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.steps import TableStep
from oddsmith.data.table import Feature, Table
from oddsmith.features.keys import Groups, Key, hashes, scrambled
from oddsmith.jit import kernel
from oddsmith.recipes.schema import Role

_ROLES: tuple[Role, ...] = ("code", "count", "target")
_FEW_GROUPS = 40


@dataclass(frozen=True)
class Encoded(TableStep):
    """The frozen encodings of several keys, end to end.

    Key i is `columns[i]` (padded with -1). Its groups lie from `starts[i]` to `starts[i + 1]` in
    `hashes` (sorted) and in `values` (code, count, target). `outputs` picks the values in use.
    """

    columns: Array
    starts: Array
    hashes: Array
    values: Array
    outputs: Array
    features: list[Feature]
    kind: Literal["encodings"] = "encodings"
    learnt_from_labels: ClassVar[bool] = True

    def transform(self, table: Table) -> Array:
        used, places = self._inputs
        out = np.empty((len(table), 3 * len(places)), np.float32)
        mixed = np.ascontiguousarray(scrambled(table.values[:, used]))
        _look_up(mixed, places, self.starts, self.hashes, self.values, out)
        return out.take(self.outputs, axis=1)

    @cached_property
    def _inputs(self) -> tuple[Array, Array]:
        ends = (len(self.starts), self.starts[0], self.starts[-1], self.values.shape)
        size = len(self.hashes)
        if ends != (len(self.columns) + 1, 0, size, (size, 3)) or (np.diff(self.starts) < 1).any():
            raise ValueError("the encodings point outside their arrays")
        used = np.unique(self.columns[self.columns >= 0])
        return used, np.where(self.columns < 0, -1, np.searchsorted(used, self.columns))


@kernel
def _look_up(
    mixed: Array, columns: Array, starts: Array, known: Array, values: Array, out: Array
) -> None:
    for key in range(len(columns)):
        for row in range(len(mixed)):
            wanted = np.uint64(0)
            for part in range(columns.shape[1]):
                if columns[key, part] >= 0:
                    wanted = wanted * np.uint64(0x9E3779B97F4A7C15) + mixed[row, columns[key, part]]
            place, size = starts[key], starts[key + 1] - starts[key]
            while size > 1:
                half = size // 2
                place += half * (known[place + half] <= wanted)
                size -= half
            for role in range(3):
                out[row, 3 * key + role] = values[place, role] if known[place] == wanted else 0
            if known[place] != wanted:
                out[row, 3 * key] = starts[key + 1] - starts[key]


class Encoder:
    """Encodes the training rows so that each looks as a scored row will.

    A row is left out of its own count, along with its `groups`' other rows, and
    its target mean comes only from the rows that the caller names. `forward` counts do too.
    """

    def __init__(
        self,
        table: Table,
        labels: Array,
        weights: Array,
        roles: Sequence[Role],
        groups: Array | None = None,
        forward: bool = False,
    ) -> None:
        self.table, self.weights, self.positives = table, weights, labels * weights
        self.roles, self.row_groups, self.forward = roles, groups, forward
        self._groups: dict[Key, Groups] = {}
        self._counts: dict[Key, Array] = {}

    def groups(self, key: Key) -> Groups:
        if key not in self._groups:
            self._groups[key] = Groups.of(hashes(self.table.values, key))
        return self._groups[key]

    def features(self, key: Key) -> list[Feature]:
        parts = [self.table.features[column] for column in key]
        names = ", ".join(part.name for part in parts)
        sources = tuple(dict.fromkeys(source for part in parts for source in part.sources))
        is_own_code = len(parts) == 1 and parts[0].levels
        # Over time, a few groups' changing statistics would tell a tree which period a row is from.
        only_code = self.forward and len(self.groups(key)) <= _FEW_GROUPS
        return [
            Feature(f"{role}({names})", role, sources, len(self.groups(key)) * (role == "code"))
            for role in _ROLES
            if role in self.roles and not (is_own_code if role == "code" else only_code)
        ]

    def column(self, key: Key, role: Role, encoding_splits: list[tuple[Array, Array]]) -> Array:
        """One value for every row. Each split is (rows to learn from, rows to write)."""
        groups = self.groups(key)
        if role == "code":
            return self._codes(groups)[groups.of_row]
        if role == "count" and not self.forward:
            return self._count_of_others(key)
        out = np.zeros(len(self.table), np.float32)
        for sources, rows in encoding_splits:
            if role == "target":
                learnt = self._targets(groups, sources)
            else:
                learnt = groups.total(sources) * len(self.table) / max(len(sources), 1)
            out[rows] = learnt[groups.of_row[rows]]
        return out

    def frozen(self, keys: list[Key], sources: Array | None = None) -> Encoded:
        """For scoring: from all rows, or as a fold that trains on `sources` has them."""
        everything = np.arange(len(self.table))
        sources = everything if sources is None else sources
        counted = sources if self.forward else everything
        columns = np.full((len(keys), max(map(len, keys))), -1)
        values, outputs, features = [], [], []
        for position, key in enumerate(keys):
            columns[position, : len(key)] = key
            groups = self.groups(key)
            counts = groups.total(counted) * len(everything) / len(counted)
            parts = self._codes(groups), counts, self._targets(groups, sources)
            values.append(np.column_stack(parts).astype(np.float32))
            for feature in self.features(key):
                features.append(feature)
                outputs.append(3 * position + _ROLES.index(feature.role))
        return Encoded(
            columns,
            np.cumsum([0, *map(len, values)]),
            np.concatenate([self.groups(key).hashes for key in keys]),
            np.concatenate(values),
            np.array(outputs, int),
            features,
        )

    def _count_of_others(self, key: Key) -> Array:
        if key not in self._counts:
            of_row = self.groups(key).of_row
            own: Array | int = 1
            if self.row_groups is not None:
                together = Groups.of(of_row.astype(np.int64) << 32 | self.row_groups).of_row
                own = np.bincount(together)[together]
            self._counts[key] = (np.bincount(of_row)[of_row] - own).astype(np.float32)
        return self._counts[key]

    @staticmethod
    def _codes(groups: Groups) -> Array:
        """Groups numbered from the most frequent, as levels are."""
        codes = np.empty(len(groups), np.float32)
        codes[np.argsort(-np.bincount(groups.of_row), kind="stable")] = np.arange(len(groups))
        return codes

    def _targets(self, groups: Groups, sources: Array) -> Array:
        """Each group's log odds less the prior's, shrunk as if by a few more average rows."""
        positives, totals = (
            groups.total(sources, self.positives),
            groups.total(sources, self.weights),
        )
        prior = (positives.sum() + 0.5) / (totals.sum() + 1)
        added = np.clip(0.5 / min(prior, 1 - prior), 5, 100)
        negatives = np.maximum(totals - positives, 0)
        return np.log1p(positives / (added * prior)) - np.log1p(negatives / (added * (1 - prior)))
