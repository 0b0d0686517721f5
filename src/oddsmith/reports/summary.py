"""A model's own account of itself, as plain data."""

from dataclasses import asdict
from typing import Any

import numpy as np

from oddsmith.decisions.curve import curve
from oddsmith.decisions.metrics import at_cut, work_saved
from oddsmith.model.model import Model
from oddsmith.model.record import Evidence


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
        "rule": model.cut.rule,
        "threshold": model.cut.threshold,
        "validation": performance(validation, bool(model.text)),
        "test": model.test and performance(model.test, bool(model.text)),
        "notes": [*model.notes, *filter(None, [model.cut.note])],
        "seconds": origin.seconds,
        "time_budget": origin.budget,
        "versions": origin.versions,
        "fingerprint": origin.fingerprint,
    }


def performance(evidence: Evidence, screening: bool = False) -> dict[str, Any]:
    """The three figures with their 95% intervals, and what happens at the cut.

    For `screening`, also the work saved, and the share found after each twentieth is read.
    """
    reading = {}
    if screening:
        ranked, read = (
            curve(evidence.probabilities, evidence.labels, evidence.weights),
            np.arange(21) / 20,
        )
        found = np.interp(read * ranked.flagged[-1], ranked.flagged, ranked.true_positives)
        points = np.column_stack([read, found / ranked.positives]).tolist()
        reading = {"wss_95": work_saved(ranked), "recall_curve": points}
    estimates = asdict(evidence.figures)
    return {
        "method": evidence.method,
        "rows": len(evidence.labels),
        **{name: estimate["value"] for name, estimate in estimates.items()},
        "intervals": {name: [e["low"], e["high"]] for name, e in estimates.items()},
        **at_cut(evidence.labels, evidence.weights, evidence.flagged),
        **reading,
    }
