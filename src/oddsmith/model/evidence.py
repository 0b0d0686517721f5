"""Scores of labelled rows that had no part in making them, and the cut that they support."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.decisions.cuts import Cut, paid
from oddsmith.decisions.guarantees import withheld
from oddsmith.decisions.held_out import Labelled, judged_cut
from oddsmith.decisions.metrics import Estimate, Figures, figures, mean_of
from oddsmith.decisions.rules import Rule
from oddsmith.decisions.shares import Confusion

# Folds share training rows, so a cross-validated figure varies more than one on fresh rows.
CROSS_VALIDATED = 1.3
RowCosts = dict[str, Array]


@dataclass(frozen=True)
class Cost:
    """The mean cost of a row's decision under a cost rule, and with no model at all."""

    per_row: Estimate
    flagging_none: float
    flagging_all: float

    @classmethod
    def of(cls, rule: Rule, known: Labelled, flagged: Array, widen: float = 1.0) -> Self:
        own, none, every = (
            paid(rule, known.labels, flags, known.costs)
            for flags in (flagged, np.zeros_like(flagged), np.ones_like(flagged))
        )
        plain = (float(np.average(costs, weights=known.weights)) for costs in (none, every))
        return cls(mean_of(own, known.weights, known.groups, widen), *plain)


@dataclass(frozen=True)
class Evidence:
    """`flagged` is None where decisions need costs that were not kept.

    `periods` gives each row's place among `period_starts`, and `widen` scales the intervals.
    The model is `steadier` than the folds that gave these scores, and intervals allow for that.
    """

    method: str
    probabilities: Array
    labels: Array
    weights: Array
    flagged: Array | None
    figures: Figures
    groups: Array | None = None
    periods: Array | None = None
    period_starts: list[str] = field(default_factory=list)
    widen: float = 1.0
    cost: Cost | None = None
    steadier: float = 1.0

    @classmethod
    def of(
        cls,
        method: str,
        known: Labelled,
        starts: list[str] | None = None,
        widen: float = 1.0,
        steadier: float = 1.0,
    ) -> Self:
        """Groups are numbered anew, so that they tell nothing but which rows belong together."""
        groups = known.groups
        if groups is not None:
            groups = np.unique(groups, return_inverse=True)[1].astype(np.int32)
        scored = known.scores, known.labels, known.weights
        measured = figures(*scored, groups, widen)
        if steadier > 1:
            hoped = figures(known.steadied(steadier), *scored[1:], groups, widen)
            measured = Figures(
                *map(Estimate.spanning, vars(measured).values(), vars(hoped).values())
            )
        placed = groups, known.periods, starts or []
        return cls(method, *scored, None, measured, *placed, widen, None, steadier)

    def labelled(self, costs: RowCosts | None = None) -> Labelled:
        given = self.probabilities, self.labels, self.weights, self.groups, self.periods
        return Labelled(*given, costs or {})

    def decided(self, rule: Rule, flagged: Array | None, costs: RowCosts | None = None) -> Self:
        cost = None
        if rule.kind == "cost" and flagged is not None:
            cost = Cost.of(rule, self.labelled(costs), flagged, self.widen)
        return replace(self, flagged=flagged, cost=cost)


def cut_on(
    rule: Rule,
    validation: Evidence,
    test: Evidence | None,
    doubt: str,
    costs: tuple[RowCosts, RowCosts] | None,
) -> tuple[Cut, Evidence, Evidence | None]:
    """The rule's cut, and both sets of rows with their decisions. `costs` are those of each set."""
    if rule.cost_columns and costs is None:
        cut = Cut(rule.text, 0.5, "expected", weighs_costs=True)
        return cut, validation.decided(rule, None), test and test.decided(rule, None)
    own, of_test = costs or ({}, {})
    cut, flagged = judged_cut(rule, validation.labelled(own), doubt, widen=validation.widen)
    if test:
        tested = cut.flags(test.probabilities, of_test)
        test = test.decided(rule, tested, of_test)
        confusion = Confusion(test.labels, test.weights, tested, test.groups)
        if cut.promised and confusion.interval(rule.kind)[1] < cut.promised:
            why = f"it was {confusion.value(rule.kind):.3f} in {test.method}"
            cut = replace(cut, note=withheld(rule, why), promised=None)
    return cut, validation.decided(rule, flagged, own), test
