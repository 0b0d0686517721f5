"""Each column's part in a forest's log odds.

With z the share of training rows that follow a path through a column's splits, and s whether this
row does, the column's Shapley value (as in the boosters' own TreeSHAP) is

    sum over leaves of  value * (s - z) * integral from 0 to 1 of  product of (z (1 - t) + s t) dt,

where the product runs over the path's other columns. Gauss's rule with n points gives the integral
exactly for paths of up to 2n columns, and closely for longer ones, in one pass over the tree.
"""

import numpy as np

from oddsmith.arrays import Array
from oddsmith.execution import spans
from oddsmith.jit import kernel
from oddsmith.learners.tree_scoring import voted
from oddsmith.learners.trees import Trees

_ROWS = 128
_single = np.float32


def forest_contributions(
    forest: Trees, inputs: Array, players: Array, points: int
) -> tuple[Array, float]:
    """Columns with the same player count as one, and that player's column gets their part.

    With no `points`, and for deep random trees, each split on the row's own path is credited with
    the change in the mean below it. Random trees split in random order, as Shapley's players come.
    """
    count = len(forest.splits)
    children, roots = (np.where(n < 0, count + ~n, n) for n in (forest.splits[:, 2:], forest.roots))
    covers = np.append(np.zeros(count), np.maximum(forest.leaf_covers, 1e-9))
    means, depths = np.append(np.zeros(count), forest.leaf_values), np.zeros(len(covers), np.int64)
    _summarise(children, covers, means, depths)
    level_spans = forest.level_spans if len(forest.level_spans) else np.zeros((count, 2), np.int32)
    splits = np.column_stack([forest.splits[:, :2], level_spans, players[forest.splits[:, 0]]])
    tests = (
        splits.astype(np.int64),
        forest.thresholds.astype(_single),
        forest.level_flags.astype(bool),
    )
    expected, depth = float(means[roots].sum()), int(depths.max())
    if forest.averaged or not points:
        parts = np.zeros(inputs.shape)
        _along_paths(np.ascontiguousarray(inputs), *tests, roots, children, means, parts)
    else:
        points = min(points, (min(depth, len(set(players))) + 1) // 2 or 1)
        at, weights = np.polynomial.legendre.leggauss(points)
        rule = np.array([(at + 1) / 2, weights / 2])
        parts = np.zeros(inputs.shape)
        for span in spans(len(inputs), _ROWS):
            columns = np.ascontiguousarray(inputs[span].T)
            out = np.zeros(columns.shape, _single)
            work = np.empty((2, depth + 1, len(at), columns.shape[1]), _single)
            follows = np.ones((depth + 1, columns.shape[1]), _single)
            path = np.zeros((4, depth + 1), np.int64), np.ones(depth + 1)
            _shapley(
                columns, *tests, roots, children, covers, means, rule, work, follows, *path, out
            )
            parts[span] = out.T
    if not forest.averaged:
        return parts, expected + forest.base
    # Votes add up to a probability, so their parts are stretched to fit its log odds.
    moved, base = parts.sum(axis=1), float(voted(expected, len(roots), forest.base))
    moved = np.where(np.abs(moved) < 1e-6, 1e-6, moved)
    return parts * ((voted(expected + moved, len(roots), forest.base) - base) / moved)[
        :, None
    ], base


@kernel
def _summarise(children: Array, covers: Array, means: Array, depths: Array) -> None:
    for node in range(len(children) - 1, -1, -1):
        left, right = children[node, 0], children[node, 1]
        covers[node] = covers[left] + covers[right]
        means[node] = (covers[left] * means[left] + covers[right] * means[right]) / covers[node]
        depths[node] = 1 + max(depths[left], depths[right])


@kernel
def _along_paths(
    inputs: Array,
    splits: Array,
    thresholds: Array,
    flags: Array,
    roots: Array,
    children: Array,
    means: Array,
    out: Array,
) -> None:
    for root in roots:
        for row in range(len(inputs)):
            node = root
            while node < len(splits):
                value, size = inputs[row, splits[node, 0]], splits[node, 3]
                if value != value:
                    right = splits[node, 1] == 1
                elif size:
                    right = not (0 <= value < size and flags[splits[node, 2] + int(value)])
                else:
                    right = value > thresholds[node]
                child = children[node, int(right)]
                out[row, splits[node, 4]] += means[child] - means[node]
                node = child


@kernel
def _shapley(
    columns: Array,
    splits: Array,
    thresholds: Array,
    flags: Array,
    roots: Array,
    children: Array,
    covers: Array,
    values: Array,
    rule: Array,
    work: Array,
    follows: Array,
    path: Array,
    shares: Array,
    out: Array,
) -> None:
    """Depth first, for a block of rows at once.

    At each depth, `path` has the node, the side to take next, the player that led there and the
    last depth above with that player (or 0). `shares` is z and `follows` is s, for that player
    so far. `work` has the product down to the node, and the sum over the leaves below it.
    """
    rows = columns.shape[1]
    for root in roots:
        depth = 0
        path[0, 0], path[1, 0] = root, 0
        work[0, 0] = 1
        work[1, 0] = 0
        while True:
            node, side = path[0, depth], path[1, depth]
            descending = node < len(splits) and side < 2
            if descending:
                path[1, depth] += 1
                depth += 1
                child, player, earlier = children[node, side], splits[node, 4], depth - 1
                while earlier and path[2, earlier] != player:
                    earlier -= 1
                path[0, depth], path[1, depth] = child, 0
                path[2, depth], path[3, depth] = player, earlier
                shares[depth] = max(shares[earlier] * covers[child] / covers[node], 1e-9)
                tested, now, before = columns[splits[node, 0]], follows[depth], follows[earlier]
                limit, missing, size = thresholds[node], splits[node, 1] == 1, splits[node, 3]
                if size:
                    for row in range(rows):
                        code = tested[row]
                        left = 0 <= code < size and flags[splits[node, 2] + int(code)]
                        right = missing if code != code else not left
                        now[row] = before[row] * _single(right == side)
                else:
                    for row in range(rows):
                        right = (tested[row] > limit) | ((tested[row] != tested[row]) & missing)
                        now[row] = before[row] * _single(right == side)
            elif not depth:
                break
            node, earlier = path[0, depth], path[3, depth]
            z, z_before, now, before = (
                shares[depth],
                shares[earlier],
                follows[depth],
                follows[earlier],
            )
            value, credited = _single(values[node] * (node >= len(splits))), out[path[2, depth]]
            for point in range(rule.shape[1]):
                t, weight = rule[0, point], rule[1, point]
                # A row follows the player's splits to here, only to the last one, or neither.
                on, on_before = z * (1 - t) + t, z_before * (1 - t) + t
                product, total = work[0, depth, point], work[1, depth, point]
                if descending:
                    above, neither = work[0, depth - 1, point], z / z_before
                    a, b = _single(neither), _single(z * (1 - t) / on_before)
                    c = _single(on / on_before)
                    for row in range(rows):
                        product[row] = above[row] * (c if now[row] else b if before[row] else a)
                        total[row] = value * product[row]
                else:
                    above, undone = work[1, depth - 1, point], (1 - z_before) / on_before
                    b = _single(weight * (-1 / (1 - t) - undone))
                    c = _single(weight * ((1 - z) / on - undone))
                    for row in range(rows):
                        above[row] += total[row]
                        credited[row] += total[row] * (c if now[row] else b * before[row])
            depth -= not descending
