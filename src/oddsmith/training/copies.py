"""Copies of a row, as from oversampling, which must not validate each other."""

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.table import Table
from oddsmith.features.keys import Groups, scrambled
from oddsmith.training.preparation import FEWEST_OF_A_CLASS

_BY_CHANCE = 0.01
_MANY = 20
_NOTICEABLE = 1.25


def repeated_rows(table: Table, hashed: Array, labels: Array) -> Array | None:
    """Numbers that copies of a row share. A pattern that is simply common is left free.

    That is one which the columns' own frequencies explain. Columns that move together make more
    copies than that, so a large pattern is also common if its labels differ, or if it alone stands
    out and its values are everywhere. It will recur in new data, and a model should learn it.
    """
    from scipy.special import gammainc

    patterns = Groups.of(hashed).of_row
    copies, positives = np.bincount(patterns), np.bincount(patterns, labels)
    repeated = np.flatnonzero(copies > 1)
    if not len(repeated):
        return None
    example = np.empty(len(copies), np.intp)
    example[patterns] = np.arange(len(patterns))
    count, expected = copies[repeated], np.full(len(repeated), float(len(patterns)))
    rarest = np.full(len(repeated), len(patterns))
    for column in table.values.T:
        values = scrambled(column)
        wanted, ordered = values[example[repeated]], np.sort(values)
        sharing = ordered.searchsorted(wanted, "right") - ordered.searchsorted(wanted, "left")
        expected, rarest = expected * sharing / len(patterns), np.minimum(rarest, sharing)
    is_positive = positives > 0
    usual = np.array([np.median(np.append(copies[is_positive == side], 1)) for side in (0, 1)])
    mixed = is_positive[repeated] & (positives[repeated] < count)
    stands_out = (count > 10 * usual[is_positive[repeated] * 1]) & (rarest > 1.1 * count)
    common = (gammainc(count - 1, expected) > _BY_CHANCE) | ((count > _MANY) & (mixed | stands_out))
    tied = np.isin(patterns, repeated[~common])
    numbers = np.where(tied, patterns, len(patterns) + np.arange(len(patterns)))
    fewest = min(len(np.unique(numbers[labels == label])) for label in (0, 1))
    return numbers if tied.any() and fewest >= FEWEST_OF_A_CLASS else None


def oversampling(numbers: Array, labels: Array) -> float | None:
    """How many times the copies multiply the odds of a positive, if they move them noticeably."""
    negatives, positives = (
        len(own) / len(np.unique(own)) for own in (numbers[labels == label] for label in (0, 1))
    )
    factor = positives / negatives
    return factor if max(factor, 1 / factor) > _NOTICEABLE else None
