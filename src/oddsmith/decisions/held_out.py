"""Choosing a cut on labelled scores, and judging it on rows that had no say in it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from oddsmith.arrays import Array, logit
from oddsmith.decisions.curve import Curve, curve
from oddsmith.decisions.cuts import FROM_LABELS, Cut, choose_cut
from oddsmith.decisions.rules import Rule
from oddsmith.decisions.shares import Confusion

_DISAGREEMENT = 0.01  # The p-value, for each of three figures.
_FEWEST_OF_A_CLASS = 10
_ROWS_IN_ALL_FOLDS = 1_500_000  # On many rows a cut hardly moves, so fewer folds do.
_DRIFT = "the periods disagree, so later rows will not be like these"


@dataclass(frozen=True)
class Labelled:
    """Scores with their labels. `groups` and `periods` (from the earliest) are small integers."""

    scores: Array
    labels: Array
    weights: Array
    groups: Array | None = None
    periods: Array | None = None
    costs: dict[str, Array] = field(default_factory=dict)

    def part(self, rows: Array) -> Self:
        groups, periods = (None if v is None else v[rows] for v in (self.groups, self.periods))
        costs = {name: values[rows] for name, values in self.costs.items()}
        given = self.scores[rows], self.labels[rows], self.weights[rows]
        return type(self)(*given, groups, periods, costs)

    def steadied(self, steadier: float) -> Array:
        """The same spread of probabilities, as a model with that much less noise would deal them.

        A mean of folds parts the classes as far as one fold does, and varies less within each.
        """
        log_odds, totals = logit(self.scores), np.bincount(self.labels, self.weights)
        centres = (np.bincount(self.labels, self.weights * log_odds) / totals)[self.labels]
        old, new = np.argsort(log_odds), np.argsort(centres + (log_odds - centres) / steadier)
        was, now = (
            np.cumsum(self.weights[order]) - self.weights[order] / 2 for order in (old, new)
        )
        scores = np.empty(len(new))
        scores[new] = np.interp(now, was, self.scores[old])
        return scores

    @property
    def curve(self) -> Curve:
        return curve(self.scores, self.labels, self.weights)

    @property
    def rarer(self) -> int:
        return int(np.bincount(self.labels[self.weights > 0], minlength=2).min())


def judged_cut(
    rule: Rule, known: Labelled, doubt: str = "", batch: Array | None = None, **options: Any
) -> tuple[Cut, Array]:
    """The cut, and each row's decision by a cut that was chosen in the same way without it.

    Where periods disagree, the latest ones that agree set the cut, and nothing is promised.
    """

    def choose(rows: Labelled, batch: Array | None = None) -> Cut:
        return choose_cut(
            rule,
            rows.scores,
            rows.labels,
            None if (rows.weights == 1).all() else rows.weights,
            batch=batch,
            costs=rows.costs,
            groups=rows.groups,
            doubt=doubt,
            **options,
        )

    cut, choosing, told = choose(known), np.arange(len(known.labels)), ""
    is_fixed = cut.weighs_costs or rule.kind == "threshold"
    if known.periods is not None and not (is_fixed or _agree(known, cut.flags(known.scores))):
        choosing, doubt = _recent(known, known.periods, cut.flags(known.scores)), doubt or _DRIFT
        cut, count = choose(known.part(choosing)), len(np.unique(known.periods[choosing]))
        latest = "latest one" if count == 1 else f"latest {count}"
        told = f"Results differ between periods, so the cut is set by the {latest}. "
    recent, flagged = known.part(choosing), cut.flags(known.scores, known.costs)
    if cut.method in FROM_LABELS or rule.kind in ("recall", "precision"):
        flagged[choosing] = _cross_fitted(choose, recent, flagged[choosing])
    cut = cut if batch is None else choose(recent, batch)
    return replace(cut, note=(told + cut.note).strip()), flagged


def _agree(known: Labelled, flagged: Array) -> bool:
    assert known.periods is not None
    confusion = Confusion(known.labels, known.weights, flagged, known.groups)
    figures = "positive_rate", "precision", "recall"
    return all(confusion.agreement(figure, known.periods) > _DISAGREEMENT for figure in figures)


def _recent(known: Labelled, periods: Array, flagged: Array) -> Array:
    """The rows of the latest periods that agree, or of as few as still hold enough labels."""
    rows = np.arange(len(flagged))
    for period in np.unique(periods)[1:]:
        later = np.flatnonzero(periods >= period)
        if known.part(later).rarer < _FEWEST_OF_A_CLASS:
            break
        rows = later
        if _agree(known.part(rows), flagged[rows]):
            break
    return rows


def _cross_fitted(choose: Callable[[Labelled], Cut], known: Labelled, flagged: Array) -> Array:
    count = int(np.clip(_ROWS_IN_ALL_FOLDS // len(flagged), 2, 10))
    # Not stratified: with classes spread evenly, the other folds would tell of this one's labels.
    of_row = np.arange(len(flagged)) if known.groups is None else known.groups
    parts = np.random.default_rng(0).permutation(of_row.max() + 1)[of_row] % count
    for part in np.unique(parts):
        others = known.part(np.flatnonzero(parts != part))
        if others.rarer:
            own = known.part(np.flatnonzero(parts == part))
            flagged[parts == part] = choose(others).flags(own.scores, own.costs)
    return flagged
