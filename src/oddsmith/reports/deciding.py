"""Cutting a table of scores from any model."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.binning import bins_of, evenly, quantile_edges
from oddsmith.data.conversion import amounts, convert
from oddsmith.data.frames import reference_columns, require_column
from oddsmith.data.labels import UNLABELLED, Classes, Label, find_classes
from oddsmith.data.levels import group_numbers
from oddsmith.data.spelling import Spelling, first_row
from oddsmith.data.times import Clock, as_times
from oddsmith.decisions import Cut, Rule, Simulation, choose_cut, curve, parse_rule
from oddsmith.decisions.cuts import are_probabilities, cost_curve, paid
from oddsmith.decisions.held_out import Labelled, judged_cut
from oddsmith.errors import DataError, OddsmithError
from oddsmith.model.evidence import Cost
from oddsmith.model.request import SCREENED
from oddsmith.reports.summary import at_the_cut, cut_of

_PLOTTED_POINTS = 400
_MOST_DRAWN_ROWS = 2e8


@dataclass(frozen=True)
class Scored:
    """A score for each row, with whichever of labels, weights and costs were named.

    With labels, rows that lack a label or a score are set aside.
    """

    frame: pl.DataFrame
    scores: Array
    costs: dict[str, Array]
    classes: Classes
    labels: Array | None = None
    weights: Array | None = None
    set_aside: int = 0
    groups: Array | None = None
    periods: Array | None = None

    @classmethod
    def of(
        cls,
        frame: pl.DataFrame,
        score: str,
        rule: Rule,
        spelling: Spelling,
        target: str | None = None,
        positive: Label | None = None,
        weight: str | None = None,
        group: str | None = None,
        time: str | None = None,
    ) -> Self:
        column = convert(require_column(frame, score, "--score"), "number", spelling)
        scores, rows, labels = column.cast(pl.Float64).to_numpy(), slice(None), None
        classes, bad = Classes(0, 1), ~np.isfinite(scores)
        if target:
            column_of_labels = require_column(frame, target, "--target")
            classes = find_classes(column_of_labels, positive)
            labels = classes.encode(column_of_labels)
            rows = (labels != UNLABELLED) & ~np.isnan(scores)
            labels, bad = labels[rows], np.isinf(scores)
        if bad.any() or not len(scores[rows]):
            problem = "the score is missing or infinite. Give each row a finite score."
            raise DataError(problem, column.name, first_row(pl.Series(bad)))

        def numbers(name: str, what: str) -> Array:
            return amounts(require_column(frame, name, f"the {what}"), what, spelling)[rows]

        costs = {name: numbers(name, "cost") for name in rule.cost_columns}
        weights = numbers(weight, "weight") if weight else None
        aside = frame.height - len(scores[rows])
        groups = group_numbers(require_column(frame, group, "--group"))[rows] if group else None
        periods = None
        if time:
            ticks = Clock.of(as_times(require_column(frame, time, "--time"), spelling)).ticks[rows]
            periods = bins_of(ticks, quantile_edges(ticks, evenly(3)))
        return cls(frame, scores[rows], costs, classes, labels, weights, aside, groups, periods)

    @property
    def labelled(self) -> Labelled | None:
        if self.labels is None:
            return None
        weights = np.ones(len(self.labels)) if self.weights is None else self.weights
        return Labelled(self.scores, self.labels, weights, self.groups, self.periods, self.costs)

    def metric(self, rule: Rule, flagged: Array) -> float:
        """The rule's metric on the labels; for costs, minus the cost for each row."""
        assert self.labels is not None
        weights = np.ones(len(flagged)) if self.weights is None else self.weights
        if rule.cost_columns:
            return -float(np.average(paid(rule, self.labels, flagged, self.costs), weights=weights))
        hits, positives = weights @ (self.labels * flagged), float(weights @ self.labels)
        return float(
            rule.metric(hits, weights @ flagged - hits, positives, weights.sum() - positives)
        )


def decide(
    rule: Rule,
    known: Scored,
    batch: Scored,
    method: str | None,
    hedge: bool,
    seed: int,
    random_sample: bool,
) -> tuple[Cut, dict[str, Any]]:
    """The cut for `batch`, and an account of it. `batch` may be `known` itself."""
    new, options = None if batch is known else batch.scores, {"method": method, "seed": seed}
    if labelled := known.labelled:
        doubt = SCREENED if reference_columns(known.frame.columns) and not random_sample else ""
        cut, flagged = judged_cut(rule, labelled, doubt, new, **options)
    else:
        given = known.scores, None, known.weights
        cut = choose_cut(rule, *given, method=method, batch=new, costs=known.costs, seed=seed)
    result: dict[str, Any] = {
        **cut_of(cut),
        "method": cut.method,
        "positive": known.classes.positive,
        "negative": known.classes.negative,
        "rows": len(batch.scores),
        "flagged": int(cut.flags(batch.scores, batch.costs).sum()),
        "set_aside": known.set_aside,
        **dict.fromkeys(("labelled", "spread", "hedge")),
        "notes": [cut.note] if cut.note else [],
    }
    if labelled:
        cost = Cost.of(rule, labelled, flagged) if rule.kind == "cost" else None
        metric = {"metric": known.metric(rule, flagged)} if rule.maximises else {}
        own = [cut.flags(labelled.scores, labelled.costs)] if batch is known else []
        result["labelled"] = at_the_cut(labelled, flagged, cost, also=own) | metric
    if rule.maximises and not rule.cost_columns and are_probabilities(batch.scores):
        draws = int(np.clip(_MOST_DRAWN_ROWS / len(batch.scores), 50, 1000))
        simulation = Simulation(rule, batch.scores, batch.weights, draws=draws, seed=seed)
        result["spread"] = asdict(simulation.spread())
        result["hedge"] = asdict(simulation.hedge()) if hedge else None
    elif hedge:
        raise OddsmithError("--hedge needs probabilities, and a rule such as f1 or macro-f1.")
    return cut, result


def metric_curves(rule: Rule, scored: Scored) -> dict[str, tuple[Array, Array]]:
    """The metric against the number flagged: real from labels, and expected from probabilities."""
    outcomes = {
        "real": scored.labels,
        "expected": scored.scores if are_probabilities(scored.scores) else None,
    }
    curves = {}
    for name, labels in outcomes.items():
        if labels is None:
            continue
        ranked = curve(scored.scores, labels, scored.weights)
        ends = np.geomspace(1, len(ranked.scores), _PLOTTED_POINTS // 4).astype(int) - 1
        even = np.linspace(0, len(ranked.scores) - 1, _PLOTTED_POINTS // 2).astype(int)
        at = np.unique([*ends, *even, *(len(ranked.scores) - 1 - ends)])
        hits, alarms = ranked.true_positives[at], ranked.false_positives[at]
        if rule.cost_columns:
            spent = cost_curve(rule, scored.scores, labels, scored.weights, scored.costs)
            values = spent.true_positives[at] - spent.false_positives[at] - spent.positives
            values = values / ranked.flagged[-1]
        else:
            values = rule.metric(hits, alarms, ranked.positives, ranked.negatives)
        curves[name] = hits + alarms, values
    return curves


def plot(rule: Rule, scored: Scored, cut: Cut, result: dict[str, Any], path: Path) -> None:
    """Rules with no metric of their own are shown against F1."""
    from oddsmith.reports import charts

    charts.require_picture(path)
    shown = rule if rule.maximises else parse_rule("f1")
    if not (curves := metric_curves(shown, scored)):
        raise OddsmithError("The plot needs labels (--target), or scores that are probabilities.")
    flags = cut.flags(scored.scores, scored.costs)
    flagged = float(flags.sum() if scored.weights is None else scored.weights @ flags)
    spread = (result.get("spread") or {}).get("flagged", ())
    label = "minus the cost for each row" if shown.kind == "cost" else shown.text
    charts.save(charts.metric_against_flagged(curves, label, flagged, spread), path)
