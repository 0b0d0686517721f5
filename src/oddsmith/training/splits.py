"""Which rows train and which validate."""

from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Array
from oddsmith.recipes.schema import Validation
from oddsmith.training.sample import Sample

_INNER_FOLDS = 5


@dataclass(frozen=True)
class Fold:
    train: Array
    valid: Array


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


def complements(hands: Array) -> list[Fold]:
    return [
        Fold(np.flatnonzero(hands != hand), np.flatnonzero(hands == hand))
        for hand in range(hands.max() + 1)
    ]


def make_folds(
    sample: Sample, validation: Validation, rng: np.random.Generator
) -> tuple[list[Fold], str]:
    """The folds, and the method in words."""
    if validation.holdout:
        hands = deal(sample.labels, sample.companions, 100, rng)
        held = rng.permutation(hands.max() + 1)[hands] < validation.holdout * hands.max()
        fold = Fold(np.flatnonzero(~held), np.flatnonzero(held))
        return [fold], f"a holdout of {len(fold.valid):,} rows"
    folds = [
        fold
        for _ in range(validation.repeats)
        for fold in complements(deal(sample.labels, sample.companions, validation.folds, rng))
    ]
    repeated = f", repeated {validation.repeats} times" if validation.repeats > 1 else ""
    return folds, f"{len(folds) // validation.repeats}-fold cross-validation{repeated}"


def lessons(sample: Sample, fold: Fold, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """Pairs of (rows whose labels may be read, rows that may be told), covering the fold."""
    groups = None if sample.companions is None else sample.companions[fold.train]
    inner = complements(deal(sample.labels[fold.train], groups, _INNER_FOLDS, rng))
    return [*((fold.train[f.train], fold.train[f.valid]) for f in inner), (fold.train, fold.valid)]
