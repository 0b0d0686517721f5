"""A model's own account of itself, as plain data."""

from dataclasses import asdict
from typing import Any

from oddsmith.decisions.metrics import at_cut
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
        "validation": performance(validation),
        "test": model.test and performance(model.test),
        "notes": [*model.notes, *filter(None, [model.cut.note])],
        "seconds": origin.seconds,
        "time_budget": origin.budget,
        "versions": origin.versions,
        "fingerprint": origin.fingerprint,
    }


def performance(evidence: Evidence) -> dict[str, Any]:
    """The three figures with their 95% intervals, and what happens at the cut."""
    estimates = asdict(evidence.figures)
    return {
        "method": evidence.method,
        "rows": len(evidence.labels),
        **{name: estimate["value"] for name, estimate in estimates.items()},
        "intervals": {name: [e["low"], e["high"]] for name, e in estimates.items()},
        **at_cut(evidence.labels, evidence.weights, evidence.flagged),
    }
