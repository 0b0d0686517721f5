"""Labels without their luck: a smooth curve of the positive rate against the score."""

import numpy as np

from oddsmith.arrays import logit, sigmoid
from oddsmith.decisions.calibration import fit_to_counts
from oddsmith.decisions.curve import Curve

_KNOTS = 9
_STIFFNESS = 30.0
_REAL_PART = 0.3
_MOST_CELLS = 1000


def smoothed(ranked: Curve, rows: int) -> Curve:
    """The curve that the scores would give if each label were mostly its fitted probability.

    The fit is a straight line in the log odds, allowed to bend at a few knots where there are
    enough labels to show a bend. So it is the expected confusion on few rows of calibrated
    scores, and approaches the real curve on many rows of any scores. A part of the real label is
    kept, for steps too sharp for the fit.
    """
    if not ranked.false_positives[ranked.true_positives.searchsorted(ranked.positives)]:
        return ranked  # The classes do not overlap, so there is no luck to take out.
    scores = ranked.scores[1:]
    sizes, hits = np.diff(ranked.flagged), np.diff(ranked.true_positives)
    scale = rows / ranked.flagged[-1]
    axis = logit(scores, 1e-9) if scores[-1] >= 0 and scores[0] <= 1 else scores
    # Knots follow both classes, so that a rare one gets its share of them.
    progress = (
        ranked.true_positives / ranked.positives + ranked.false_positives / ranked.negatives
    )[1:] / 2
    knots = np.unique(axis[np.searchsorted(progress, np.linspace(0.005, 0.995, _KNOTS))])
    if len(knots) < 3:
        return ranked
    axis = np.clip(axis, 2 * knots[0] - knots[-1], 2 * knots[-1] - knots[0])
    centre, unit = knots.mean(), knots.std()
    axis, knots = (axis - centre) / unit, (knots - centre) / unit

    cell = np.unique((progress * _MOST_CELLS).astype(int), return_inverse=True)[1]
    totals, positives = (np.bincount(cell, values) * scale for values in (sizes, hits))
    middles = np.bincount(cell, axis * sizes) * scale / np.maximum(totals, 1e-300)
    inputs = np.column_stack([middles, np.maximum(middles[:, None] - knots[1:-1], 0)])
    penalty = np.diag([0, *[_STIFFNESS] * (len(knots) - 2)])
    fit = fit_to_counts(inputs, positives, totals, penalty, None)

    corners = np.concatenate([[axis[-1] - 1], knots[1:-1], [axis[0] + 1]])
    heights = fit(np.column_stack([corners, np.maximum(corners[:, None] - knots[1:-1], 0)]))
    expected = np.append(0, np.cumsum(sigmoid(np.interp(axis, corners, heights)) * sizes))
    expected += _REAL_PART * (ranked.true_positives - expected)
    return Curve(ranked.scores, expected, ranked.flagged - expected)
