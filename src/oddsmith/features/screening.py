"""Which numbers are really codes, and which pairs of columns say more together than apart.

One test serves both. Take the residuals r left by a simpler account (a number's quantile bins, or
the pair's two columns added up). Rows that share a key have like residuals if the key knows more:
T = sum over groups of w * (sum of r_i * r_j, i != j). Its spread is taken from the same products,
so that with rare positives one chance meeting of two of them cannot give a large z.
"""

from collections.abc import Collection, Iterable
from itertools import combinations

import numpy as np

from oddsmith.arrays import Array
from oddsmith.binning import bins_of, evenly, quantile_edges
from oddsmith.data.table import Feature, Table
from oddsmith.features.keys import Key
from oddsmith.recipes.schema import Encodings

MOST_ROWS = 30_000
_MOST_CELLS = 4_000_000
_BINS = 32
_PAIRED_COLUMNS, _JOINED_COLUMNS = 16, 40
_STARTS = 3


def likeness(
    groups: Array, residuals: Array, variance: float, shared: Array | None = None
) -> float:
    """The z of T. `shared` is how much of each row went into the mean taken off its fellows."""
    square = residuals * residuals
    sums, squares = np.bincount(groups, residuals), np.bincount(groups, square)
    sizes = np.bincount(groups)
    products = sums**2 - squares
    if shared is not None:  # Taking off a common mean makes residuals unlike; this gives that back.
        products += (sizes - 1) * np.bincount(groups, square * shared / (1 - shared))
    damping = 1 / (sizes * variance + 1)
    spread = 2 * damping**2 @ (squares**2 - np.bincount(groups, square * square))
    return float(damping @ products / np.sqrt(np.maximum(spread, 1e-12)))


def _group_means(groups: Array, values: Array) -> Array:
    return (np.bincount(groups, values) / (np.bincount(groups) + 1.0))[groups]


def _numbered(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def screen(
    table: Table,
    labels: Array,
    rows: Array,
    settings: Encodings,
    rng: np.random.Generator,
    forward: bool = False,
    left_out: Collection[Feature] = (),
) -> list[Key]:
    """The keys worth encoding, judged on `rows` alone."""
    most = min(MOST_ROWS, max(2000, _MOST_CELLS // (len(table.features) - len(left_out))))
    if len(rows) > most:
        rows = np.sort(rng.choice(rows, most, replace=False))
    centred = labels[rows] - labels[rows].mean()
    variance = float(centred.var())
    constrained = table.constrained
    strength: dict[int, float] = {}
    groups: dict[int, Array] = {}
    codes: dict[int, float] = {}
    for column, feature in enumerate(table.features):
        derived = feature.nature in ("history", "gap", "text") or feature.role == "arithmetic"
        if derived or (feature.nature == "date" and forward) or constrained & {*feature.sources}:
            continue
        if feature in left_out:
            continue
        values = table.values[rows, column]
        exact = _numbered(values)
        distinct = int(exact.max()) + 1
        if not feature.levels and distinct > 0.95 * len(rows):
            continue  # Its few ties are chance, and with no positive among them all look alike.
        if not feature.levels and settings.few_values < distinct <= _BINS:
            if (z := likeness(exact, centred, variance)) > settings.z:
                codes[column] = z
        elif not feature.levels and distinct > _BINS:
            bins = bins_of(values, quantile_edges(values, evenly(_BINS)))
            # One spike, as at 0, is no code.
            bins[exact == np.bincount(exact).argmax()] = _BINS + 1
            z = likeness(exact, centred - _group_means(bins, centred), variance)
            if z > settings.z:
                codes[column] = z
            elif z < settings.z / 2 or distinct > 4 * _BINS:
                continue
        if distinct > 1:
            groups[column], strength[column] = exact, likeness(exact, centred, variance)

    by_strength = sorted(strength, key=lambda column: -strength[column])
    levels = [c for c in by_strength if table.features[c].levels > 2][: settings.levels]
    numbers = sorted(codes, key=lambda column: -codes[column])[: settings.numbers]
    paired = sorted(by_strength[: _PAIRED_COLUMNS if settings.pairs else 0])
    pairs = {
        (a, b): _pair_likeness(groups[a], groups[b], centred, variance)
        for a, b in combinations(paired, 2)
    }
    best = sorted(pairs, key=lambda pair: -pairs[pair])[: settings.pairs]
    singles: list[Key] = [(column,) for column in sorted(levels + numbers)]
    return singles + sorted(pair for pair in best if pairs[pair] > settings.pair_z)


def _pair_likeness(first: Array, second: Array, centred: Array, variance: float) -> float:
    residuals = centred
    for groups in (first, second, first, second):
        residuals = residuals - _group_means(groups, residuals)
    fewest = np.minimum(np.bincount(first)[first], np.bincount(second)[second])
    return likeness(_joint(first, second), residuals, variance, 1 / (fewest + 1))


def deeper_keys(
    table: Table,
    ranked: list[int],
    rows: Array,
    errors: Array,
    pairs: list[Key],
    settings: Encodings,
) -> list[Key]:
    """Keys of many columns, as where one person or product recurs with no identifier.

    A pair takes on one of the `ranked` columns at a time, while that makes the `errors` more alike
    among rows that share the key. The result is kept, with its crosses with one column more.
    """
    groups, variance = {}, float(errors.var())
    for column in sorted(ranked[:_JOINED_COLUMNS]) if pairs else []:
        feature, codes = table.features[column], _numbered(table.values[rows, column])
        is_few = feature.levels or (feature.is_plain_number and codes.max() < _BINS)
        if is_few and codes.any():
            groups[column] = codes

    def best_first(tried: Iterable[tuple[Key, Array, int]]) -> list[tuple[float, Key, Array]]:
        joints = ((tuple(sorted({*key, c})), _joint(known, groups[c])) for key, known, c in tried)
        found = ((likeness(joint, errors, variance), key, joint) for key, joint in joints)
        return sorted(found, key=lambda one: -one[0])

    found: dict[Key, float] = {}
    starts = best_first(((a,), groups[a], b) for a, b in pairs if a in groups and b in groups)
    for z, key, joint in starts[:_STARTS]:
        while z > settings.pair_z:
            known = _numbered(joint)
            longer = best_first((key, known, column) for column in groups if column not in key)
            if not longer or longer[0][0] < 1.02 * z:
                # A column that leaves z as it was only follows from the others.
                found |= {key: z} | {cross: own for own, cross, _ in longer if own < 0.9 * z}
                break
            z, key, joint = longer[0]
    strong = [key for key, z in found.items() if len(key) > 2 and z > 1.5 * settings.z]
    return sorted(sorted(strong, key=lambda key: -found[key])[: settings.deeper])


def _joint(first: Array, second: Array) -> Array:
    joint = first * (int(second.max()) + 1) + second
    return _numbered(joint) if joint.max() > 4 * len(joint) else joint
