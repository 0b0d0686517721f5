"""The report on a model: one page for a manager, then the evidence for a validator."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import tomli_w

from oddsmith.data.spelling import Spelling
from oddsmith.decisions import Simulation, parse_rule
from oddsmith.learners.forest import Forest
from oddsmith.model.evidence import Evidence
from oddsmith.model.model import Model
from oddsmith.model.request import Moment
from oddsmith.recipes.schema import Recipe
from oddsmith.reports import charts, deciding, drift, drivers, groups, wording
from oddsmith.reports.evaluation import evaluate
from oddsmith.reports.pages import inline, write_page
from oddsmith.reports.ranking import ranking
from oddsmith.reports.summary import summarise

_NEW_ROWS = 20_000
_ENCODED_ROWS = 250
_TREE_WALKS = 1e8
_SIMULATED_ROWS = 30_000
_MOST_NAMES = 60


def write_report(
    model: Model,
    path: Path,
    frame: pl.DataFrame | None = None,
    spelling: Spelling | None = None,
    history: Sequence[pl.DataFrame] = (),
    by: str | None = None,
    labels_as_of: Moment | None = None,
) -> None:
    """With `frame`, the page adds that data's results, drift, periods and groups."""
    new, evidence = None, None
    if frame is not None:
        spelling = spelling or Spelling()
        new, evidence = evaluate(
            model, frame, spelling, history, by, labels_as_of, _most_rows(model)
        )
    given = {"Validation": model.validation, "Out-of-time test": model.test, "New data": evidence}
    results = {name: ranking(one, bool(model.text)) for name, one in given.items() if one}
    fair = [name for name in results if not (name == "New data" and new and new["training_data"])]
    summary = summarise(model)
    write_page(
        "report.html",
        path,
        model=summary,
        kinds=wording.by_kind(summary["columns"]),
        most_names=_MOST_NAMES,
        results=results,
        headline=results[fair[-1]],
        headline_name=fair[-1],
        new=new,
        charts={name: axes and inline(axes) for name, axes in _charts(model, results).items()},
        drivers=drivers.drivers(model),
        trees=drivers.trees(model),
        searches=_searches(model),
        recipe=_brief(model.plan),
        group_figures=groups.GROUP_FIGURES,
        drift=drift,
        exp=np.exp,
    )


def _most_rows(model: Model) -> int:
    """As many as score in a second or two."""
    if model.text and model.text.sentence:
        return _ENCODED_ROWS
    predictors = [part.predictor for member in model.members for part in member.parts]
    trees = sum(len(one.roots) for one in predictors if isinstance(one, Forest))
    most = _NEW_ROWS // (5 if model.text else 1)
    return int(np.clip(_TREE_WALKS / max(trees, 1), _NEW_ROWS / 5, most))


def _brief(plan: Recipe) -> str:
    chosen = {"members": {"__all__": {"fitted_inputs"}}}
    text = tomli_w.dumps(plan.model_dump(exclude_none=True, exclude=chosen))
    return re.sub(r"(?<=\[)\n +|,\n(?=\])", "", text).replace(",\n    ", ", ")


def _charts(model: Model, results: dict[str, dict[str, Any]]) -> dict[str, Any]:
    def lines(name: str) -> dict[str, Any]:
        return {title: result[name] for title, result in results.items()}

    rate = results["Validation"]["base_rate"]
    return {
        "roc": charts.shares(lines("roc"), "Negatives flagged", "Positives found", (0, 1)),
        "precision": charts.shares(lines("precision_recall"), "Recall", "Precision", (rate, rate)),
        "gains": charts.shares(
            lines("gains"), "Rows flagged, best first", "Positives found", (0, 1)
        ),
        "reliability": charts.reliability(lines("reliability")),
        "cut": None if model.cut.weighs_costs else _cut_chart(model, model.validation),
    }


def _cut_chart(model: Model, evidence: Evidence) -> Any:
    rule = parse_rule(model.cut.rule)
    rule = rule if rule.maximises else parse_rule("f1")
    # Every n-th row of each class in order of score, which keeps the curve's shape.
    step = 1 + len(evidence.labels) // (10 * _SIMULATED_ROWS)
    rows = (
        np.lexsort((evidence.probabilities, evidence.labels))[::step] if step > 1 else slice(None)
    )
    scores, labels, weights = (
        evidence.probabilities[rows],
        evidence.labels[rows],
        step * evidence.weights[rows],
    )
    scored = deciding.Scored(pl.DataFrame(), scores, {}, model.classes, labels, weights)
    draws = int(np.clip(200 * _SIMULATED_ROWS / len(scores), 30, 200))
    # Where a class was sampled, labels cannot be drawn row by row at the true rate.
    as_drawn = (
        min(model.plan.sampling.majority, model.plan.sampling.minority) == 1
        and np.ptp(weights) == 0
    )
    if not as_drawn:
        total = min(int(weights.sum()), 10 * _SIMULATED_ROWS)
        scores = np.quantile(
            scores, (np.arange(total) + 0.5) / total, weights=weights, method="inverted_cdf"
        )
        draws = int(np.clip(200 * _SIMULATED_ROWS / total, 30, 200))
    best = Simulation(rule, scores, draws=draws).spread().flagged
    spread = [count * weights.sum() / len(scores) for count in best]
    label = "minus the cost for each row" if rule.kind == "cost" else rule.text
    flagged = float(evidence.weights @ model.cut.flags(evidence.probabilities))
    return charts.metric_against_flagged(
        deciding.metric_curves(rule, scored), label, flagged, spread
    )


def _searches(model: Model) -> list[dict[str, Any]]:
    return [
        {
            "member": member.name,
            "count": len(member.trials),
            "stopped": sum(trial.stopped for trial in member.trials),
            "best": max(member.trials, key=lambda trial: (not trial.stopped, trial.score)),
            "chart": inline(charts.trials([(t.score, t.stopped) for t in member.trials[:2000]])),
        }
        for member in model.members
        if member.trials
    ]
