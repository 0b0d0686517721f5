"""Dealing labelled rows into parts that stand in for each other."""

import numpy as np

from oddsmith.arrays import Array


def deal(labels: Array, groups: Array | None, hands: int, rng: np.random.Generator) -> Array:
    """Each row's hand, with classes spread evenly and groups kept whole.

    There are fewer hands where the rarer class could not reach them all.
    """
    of_row = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(of_row)
    positives = np.bincount(of_row, labels)
    rarer, commoner = sorted([positives, sizes - positives], key=np.count_nonzero)
    hands = max(2, min(hands, int(np.count_nonzero(rarer))))
    order = rng.permutation(len(sizes))
    order = order[np.lexsort((-commoner[order], -rarer[order]))]
    hand = np.empty(len(sizes), np.int32)
    hand[order] = np.arange(len(sizes)) % hands
    return hand[of_row]
