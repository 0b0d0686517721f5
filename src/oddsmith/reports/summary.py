"""A model's own account of itself, as plain data."""

from dataclasses import asdict
from typing import Any

import numpy as np

from oddsmith.arrays import Array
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
        "validation": performance(validation, model.cut.flags(validation.probabilities)),
        "test": model.test and performance(model.test, model.cut.flags(model.test.probabilities)),
        "notes": [*model.notes, *filter(None, [model.cut.note])],
        "seconds": origin.seconds,
        "time_budget": origin.budget,
        "versions": origin.versions,
        "fingerprint": origin.fingerprint,
    }


def performance(evidence: Evidence, flagged: Array) -> dict[str, Any]:
    """The three figures with their 95% intervals, and what happens at the cut."""
    cells = np.bincount(2 * evidence.labels + flagged, evidence.weights, 4)
    passes, alarms, misses, hits = map(float, cells)
    estimates = asdict(evidence.figures)

    def share(part: float, whole: float) -> float:
        return part / whole if whole else 0.0

    return {
        "method": evidence.method,
        "rows": len(evidence.labels),
        **{name: estimate["value"] for name, estimate in estimates.items()},
        "intervals": {name: [e["low"], e["high"]] for name, e in estimates.items()},
        "confusion": {
            "true_positives": hits,
            "false_positives": alarms,
            "false_negatives": misses,
            "true_negatives": passes,
        },
        "flagged": share(hits + alarms, cells.sum()),
        "precision": share(hits, hits + alarms),
        "recall": share(hits, hits + misses),
        "f1": share(2 * hits, 2 * hits + alarms + misses),
    }
