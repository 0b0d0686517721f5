"""Stratified folds."""

import numpy as np

from oddsmith.arrays import Array


def stratified_folds(
    labels: Array, groups: Array | None, parts: int, rng: np.random.Generator
) -> Array:
    """Each row's fold, with classes spread evenly and groups kept whole.

    There are fewer folds where the rarer class could not reach them all.
    """
    of_row = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(of_row)
    positives = np.bincount(of_row, labels)
    rarer, commoner = sorted([positives, sizes - positives], key=np.count_nonzero)
    parts = max(2, min(parts, int(np.count_nonzero(rarer))))
    order = rng.permutation(len(sizes))
    order = order[np.lexsort((-commoner[order], -rarer[order]))]
    part = np.empty(len(sizes), np.int32)
    part[order] = np.arange(len(sizes)) % parts
    return part[of_row]
