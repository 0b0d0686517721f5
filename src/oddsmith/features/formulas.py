"""Sums, differences, products and ratios of two or three numbers, found by what they explain.

Each candidate is binned, and judged by the stretch of bins in which a quick model errs the most.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import ClassVar, Literal, Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.steps import TableStep
from oddsmith.data.table import Feature, Table
from oddsmith.jit import kernel

Formula = tuple[int, int, int, int, int]
"""(a sign b) sign c, as places among the columns and in `SIGNS`. The second sign may be `NONE`."""
SIGNS, NONE = "-/*+", -1
BINS = 32
_EDGE_ROWS = 128
_LARGEST = np.float32(1e37)


@dataclass(frozen=True)
class Formulas(TableStep):
    terms: Array
    features: list[Feature]
    kind: Literal["formulas"] = "formulas"
    learnt_from_labels: ClassVar[bool] = True

    @classmethod
    def of(cls, formulas: Sequence[Formula], known: list[Feature]) -> Self:
        features = []
        for a, sign, b, then, c in formulas:
            name = f"{known[a].name} {SIGNS[sign]} {known[b].name}"
            name = name if then == NONE else f"({name}) {SIGNS[then]} {known[c].name}"
            sources = dict.fromkeys(source for n in (a, b, c) for source in known[n].sources)
            features.append(Feature(name, "formula", tuple(sources)))
        return cls(np.array(formulas, np.int64).reshape(-1, 5), features)

    def transform(self, table: Table) -> Array:
        """In float32, whichever precision the table has."""
        used, terms = self._inputs
        columns = np.ascontiguousarray(table.values[:, used].T, np.float32)
        out = np.empty((len(terms), len(table)), np.float32)
        _compute_all(columns, terms, out)
        return out.T

    @cached_property
    def _inputs(self) -> tuple[Array, Array]:
        """The columns in use, and the terms with their places among those."""
        terms = self.terms.astype(np.int64).reshape(len(self.features), 5)
        used, places = np.unique(terms[:, ::2], return_inverse=True)
        terms[:, ::2] = places.reshape(-1, 3)
        return used, terms


def pairs(columns: Sequence[int]) -> list[Formula]:
    return [(a, sign, b, NONE, a) for a, b in combinations(columns, 2) for sign in range(4)]


def longer(formula: Formula, columns: Sequence[int]) -> list[Formula]:
    a, sign, b, _, _ = formula
    starts = [(a, b), (b, a)] if SIGNS[sign] in "-/" else [(a, b)]
    return [(x, sign, y, then, c) for x, y in starts for then in range(4) for c in columns]


@kernel
def _compute_all(columns: Array, terms: Array, out: Array) -> None:
    for formula in range(len(terms)):
        _compute(columns, terms[formula], out[formula])


@kernel
def _compute(columns: Array, terms: Array, out: Array) -> None:
    first = columns[terms[0]]
    for row in range(len(out)):
        out[row] = first[row]
    for step in range(1, 3 if terms[3] == NONE else 5, 2):
        sign, other = terms[step], columns[terms[step + 1]]
        for row in range(len(out)):
            x, y = out[row], other[row]
            value = x - y if sign == 0 else x / y if sign == 1 else x * y if sign == 2 else x + y
            out[row] = _LARGEST if value > _LARGEST else -_LARGEST if value < -_LARGEST else value


def strengths(
    columns: Array, formulas: Sequence[Formula], errors: Array, variances: Array
) -> tuple[Array, Array]:
    """Each formula's chi-squared, and the last one's bins, of which missing is the last.

    The first rows give the bins' edges, so the rows must be in random order.
    """
    out, bins = np.empty(len(formulas)), np.empty(len(errors), np.int32)
    _strengths(columns, np.array(formulas, np.int64).reshape(-1, 5), errors, variances, bins, out)
    return out, bins


@kernel
def _strengths(
    columns: Array, terms: Array, errors: Array, variances: Array, bins: Array, out: Array
) -> None:
    values, sums = np.empty(len(errors), np.float32), np.empty((BINS + 2, 2))
    for formula in range(len(terms)):
        _compute(columns, terms[formula], values)
        some = np.sort(values[:_EDGE_ROWS])
        known = (some == some).sum()
        for row in range(len(values)):
            bins[row] = np.int32(0) if values[row] == values[row] else np.int32(BINS)
        for place in range(1, BINS):
            edge = some[known * place // BINS]
            for row in range(len(values)):
                bins[row] = np.int32(bins[row] + np.int32(values[row] > edge))
        sums[:] = 0
        for row in range(len(values)):
            sums[np.uint32(bins[row] + 1), 0] += errors[row]
            sums[np.uint32(bins[row] + 1), 1] += variances[row]
        for place in range(BINS):
            sums[place + 1, 0] += sums[place, 0]
            sums[place + 1, 1] += sums[place, 1]
        total, whole, best = sums[BINS, 0], sums[BINS, 1] + 1e-9, 0.0
        for low in range(BINS):
            for high in range(low + 1, BINS):
                size = sums[high, 1] - sums[low, 1]
                excess = sums[high, 0] - sums[low, 0] - total * size / whole
                best = max(best, excess * excess / (size * (1 - size / whole) + 1))
        out[formula] = best
