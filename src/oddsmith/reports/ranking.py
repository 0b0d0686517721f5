"""How well some scores rank and how true they are, as plain tables."""

from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.decisions import Curve
from oddsmith.decisions.shares import Confusion
from oddsmith.model.evidence import Evidence
from oddsmith.reports.summary import performance

_POINTS = 150


def ranking(evidence: Evidence, screening: bool) -> dict[str, Any]:
    ranked = evidence.labelled().curve
    result = performance(evidence, screening)
    result["gini"] = 2 * result["auc"] - 1
    result["intervals"]["gini"] = [2 * end - 1 for end in result["intervals"]["auc"]]
    result["ks"], result["intervals"]["ks"] = _ks(ranked, evidence)
    hits, alarms = ranked.true_positives, ranked.false_positives
    # Points spread evenly along the ROC curve, so that neither end is drawn coarsely.
    along = hits / ranked.positives + alarms / ranked.negatives
    at = np.unique(np.searchsorted(along, np.linspace(0, 2, _POINTS)).clip(max=len(along) - 1))
    recall, flagged = hits[at] / ranked.positives, np.maximum(hits[at] + alarms[at], 1e-12)
    return result | {
        "base_rate": ranked.positives / ranked.flagged[-1],
        "roc": (alarms[at] / ranked.negatives, recall),
        "precision_recall": (recall[1:], (hits[at] / flagged)[1:]),
        "gains": (flagged / ranked.flagged[-1], recall),
        "tenths": _tenths(ranked),
        "reliability": _reliability(ranked),
    }


def _ks(ranked: Curve, evidence: Evidence) -> tuple[float, list[float]]:
    """The largest gap between the shares of each class that a cut flags, and its interval."""
    gaps = ranked.true_positives / ranked.positives - ranked.false_positives / ranked.negatives
    flagged = evidence.probabilities >= ranked.scores[np.abs(gaps).argmax()]
    confusion = Confusion(evidence.labels, evidence.weights, flagged, evidence.groups)
    widths = [np.ptp(confusion.interval(n, evidence.widen)) for n in ("recall", "false_alarm_rate")]
    value, margin = float(np.abs(gaps).max()), float(np.hypot(*widths)) / 2
    return value, [max(value - margin, 0), min(value + margin, 1)]


def _tenths(ranked: Curve) -> list[dict[str, float]]:
    shares = np.array([0.01, 0.05, *np.arange(1, 11) / 10])
    found = ranked.recall_at(shares)
    return [{"share": s, "found": f, "lift": f / s} for s, f in zip(shares, found, strict=True)]


def _reliability(ranked: Curve) -> tuple[Array, Array]:
    """Mean probability and positive rate, in bins that each expect as many of the rarer class."""
    rows, scores = np.diff(ranked.flagged), ranked.scores[1:]
    expected = np.cumsum(rows * (scores if ranked.positives <= ranked.negatives else 1 - scores))
    count = int(np.clip(min(ranked.positives, ranked.negatives) / 15, 3, 10))
    bins = (count * expected / max(expected[-1], 1e-12)).astype(int).clip(max=count - 1)
    sizes = np.bincount(bins, rows)
    predicted, actual = (
        np.bincount(bins, v) for v in (rows * scores, np.diff(ranked.true_positives))
    )
    return predicted[sizes > 0] / sizes[sizes > 0], actual[sizes > 0] / sizes[sizes > 0]
