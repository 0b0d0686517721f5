"""A model's own account of itself, as plain data."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.decisions.cuts import Cut
from oddsmith.decisions.held_out import Labelled
from oddsmith.decisions.metrics import at_cut, auc, intervals_at_cut, work_saved
from oddsmith.model.evidence import Cost, Evidence
from oddsmith.model.model import Model

_NOT_GIVEN: tuple[object, ...] = (None, [], (), {})


def summarise(model: Model) -> dict[str, Any]:
    origin, validation = model.origin, model.validation
    weights = model.stack.weights / (model.stack.weights.sum() or 1)
    return {
        "recipe": model.plan.name,
        "target": model.target,
        "positive": model.classes.positive,
        "negative": model.classes.negative,
        "rows": origin.rows,
        "positives": origin.positives,
        "unlabelled": origin.unlabelled,
        "immature": origin.immature,
        "labels_as_of": origin.labels_as_of,
        "columns": {column.name: column.kind for column in model.schema.columns},
        "time": model.schema.time,
        "history": [feature.name for feature in model.history.specs] if model.history else [],
        "lookahead": bool(model.history) and model.plan.events.lookahead,
        "monotone": {c.name: "+" if c.trend > 0 else "-" for c in model.schema.columns if c.trend},
        "encoder": asdict(model.text.sentence[1]) if model.text and model.text.sentence else None,
        "members": [
            {
                "name": member.name,
                "weight": float(weight),
                "auc": member.auc,
                "log_loss": member.log_loss,
                "seconds": member.seconds,
            }
            for member, weight in zip(model.members, weights, strict=True)
        ],
        **cut_of(model.cut),
        "validation": performance(validation, bool(model.text), model.cut.probability),
        "test": model.test and performance(model.test, bool(model.text)),
        "notes": [*model.notes, *filter(None, [model.cut.note])],
        "seconds": origin.seconds,
        "time_budget": origin.budget,
        "versions": origin.versions,
        "fingerprint": origin.fingerprint,
        "request": _asked(model),
    }


def _asked(model: Model) -> dict[str, Any]:
    """The options that were given."""
    asked = {name: value for name, value in vars(model.request).items() if value not in _NOT_GIVEN}
    spelling = {n: way for n, way in vars(asked.pop("spelling")).items() if way}
    return asked | spelling | {"recipe": asked["recipe"].name}


def cut_of(cut: Cut) -> dict[str, Any]:
    """Under costs for each row there is a `formula`, and no `threshold`."""
    found = {"threshold": cut.probability, "formula": cut.formula, "promised": cut.promised}
    return {"rule": cut.rule, **found}


def performance(
    evidence: Evidence, screening: bool = False, threshold: float | None = None
) -> dict[str, Any]:
    """The three figures with their 95% intervals, and what happens at the cut.

    For `screening`, also the work saved, and the share found after each twentieth is read.
    """
    reading = {}
    if screening:
        ranked, read = evidence.labelled().curve, np.arange(21) / 20
        points = np.column_stack([read, ranked.recall_at(read)]).tolist()
        reading = {"wss_95": work_saved(ranked), "recall_curve": points}
    estimates, known = asdict(evidence.figures), evidence.labelled()
    also = []
    if threshold is not None:
        also.append(known.scores >= threshold)
        if evidence.steadier > 1:
            also.append(known.steadied(evidence.steadier) >= threshold)
    decided = at_the_cut(known, evidence.flagged, evidence.cost, evidence.widen, also)
    intervals = {name: [e["low"], e["high"]] for name, e in estimates.items()}
    return {
        "method": evidence.method,
        "rows": len(evidence.labels),
        **{name: estimate["value"] for name, estimate in estimates.items()},
        **decided,
        "intervals": intervals | decided["intervals"],
        "folds": [_fold(evidence, number) for number in range(len(evidence.period_starts))],
        **reading,
    }


def at_the_cut(
    known: Labelled,
    flagged: Array | None,
    cost: Cost | None,
    widen: float = 1.0,
    also: Sequence[Array] = (),
) -> dict[str, Any]:
    """Each is None where the decisions are not known.

    Held-out decisions come from cuts near the threshold, which trade precision for recall in other
    ways. So each interval spans those of the decisions in `also`, such as the threshold's own.
    """
    if flagged is None:
        names = at_cut(np.zeros(0, int), None, np.zeros(0, bool))
        return {**dict.fromkeys(names), "cost": None, "intervals": {}}
    spans = [
        intervals_at_cut(known.labels, known.weights, flags, known.groups, widen)
        for flags in [flagged, *also]
    ]
    intervals = {n: [min(s[n][0] for s in spans), max(s[n][1] for s in spans)] for n in spans[0]}
    found = at_cut(known.labels, known.weights, flagged) | {"intervals": intervals}
    if cost is None:
        return found | {"cost": None}
    found["intervals"]["cost"] = [cost.per_row.low, cost.per_row.high]
    money = {"per_row": cost.per_row.value, "total": cost.per_row.value * known.weights.sum()}
    plain = {"flagging_none": cost.flagging_none, "flagging_all": cost.flagging_all}
    return found | {"cost": money | plain}


def _fold(evidence: Evidence, number: int) -> dict[str, Any]:
    rows = np.flatnonzero(evidence.periods == number)
    known, flagged = evidence.labelled().part(rows), evidence.flagged
    return {
        "from": evidence.period_starts[number],
        "rows": len(rows),
        "auc": auc(known.curve) if known.rarer else None,
        "mean_probability": float(np.average(known.scores, weights=known.weights)),
        **at_the_cut(known, None if flagged is None else flagged[rows], None, evidence.widen),
        "positive_rate": float(np.average(known.labels, weights=known.weights)),
    }
