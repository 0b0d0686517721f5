"""Cuts whose recall or precision holds on new rows, with a stated confidence.

Both rest on the Clopper-Pearson lower bound. Weighted rows count as their effective number (Kish).
"""

from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.decisions.curve import Curve, curve
from oddsmith.decisions.rules import Rule

ASSUMPTION = "This assumes that the labelled rows are a random sample of those to be scored."
_STARTS = (1, 3, 9, 27)


def _lower_bound(share: Any, rows: Any, risk: float) -> Any:
    from scipy.special import betaincinv

    right = np.maximum(share * rows, 1e-9)
    return betaincinv(right, rows - right + 1, risk)


def _rows_needed(target: float, risk: float) -> float:
    """How many rows, all of them right, it takes to show the target."""
    return float(np.ceil(np.log(risk) / np.log(target))) if target < 1 else np.inf


def guarantee(rule: Rule, scores: Array, labels: Array, weights: Array) -> tuple[float, str]:
    """The threshold, and a sentence saying what it promises."""
    ranked = curve(scores, labels, weights)
    squares = curve(scores, labels, weights**2)
    find = _recall if rule.kind == "recall" else _precision
    entry, promise = find(rule, ranked, squares)
    return float(ranked.scores[entry]), f"{promise} {ASSUMPTION}"


def _promise(rule: Rule, value: float) -> str:
    return (
        f"{rule.kind} on new rows is at least {value:.4g}, with {rule.confidence:.0%} confidence."
    )


def _recall(rule: Rule, ranked: Curve, squares: Curve) -> tuple[int, str]:
    risk, rows = 1 - rule.confidence, ranked.positives**2 / squares.positives
    entries = np.flatnonzero(np.diff(ranked.true_positives)) + 1
    bounds = _lower_bound(ranked.true_positives[entries] / ranked.positives, rows, risk)
    if bounds[-1] >= rule.value:
        return int(entries[np.argmax(bounds >= rule.value)]), f"The {_promise(rule, rule.value)}"
    needed = _rows_needed(rule.value, risk)
    takes = f"takes {needed:,.0f} positives" if rule.value < 1 else "takes endless positives"
    return int(entries[-1]), (
        f"A promise of recall {rule.value:g} {takes}, and there are {rows:,.0f}. The cut keeps "
        f"them all, so {_promise(rule, np.floor(bounds[-1] * 1000) / 1000)}"
    )


def _precision(rule: Rule, ranked: Curve, squares: Curve) -> tuple[int, str]:
    """Walks down from each of a few starts while the bound holds; the starts share the risk.

    Taking the last of all cuts whose bound holds would look thousands of times at the same luck.
    """
    risk = (1 - rule.confidence) / len(_STARTS)
    # Cuts about 1% apart in rows flagged: finer steps only give more chances to stop by luck.
    entries = np.unique(np.geomspace(1, len(ranked.scores) - 1, 1500).round().astype(int))
    entries = entries[ranked.flagged[entries] > 0]
    flagged = ranked.flagged[entries]
    rows = flagged**2 / squares.flagged[entries]
    bounds = _lower_bound(ranked.true_positives[entries] / flagged, rows, risk)
    holds = np.append(bounds >= rule.value, False)
    reached = -1
    for multiple in _STARTS:
        start = int(np.argmax(np.append(rows, np.inf) >= multiple * _rows_needed(rule.value, risk)))
        if holds[start]:
            reached = max(reached, start + int(np.argmin(holds[start:])) - 1)
    if reached >= 0:
        return int(entries[reached]), f"The {_promise(rule, rule.value)}"
    # A few doubling sizes, with the risk shared among them, give the best honest promise.
    looks = np.unique(np.searchsorted(rows, 8 * 2 ** np.arange(8)).clip(max=len(rows) - 1))
    shares = ranked.true_positives[entries[looks]] / flagged[looks]
    fallback = _lower_bound(shares, rows[looks], (1 - rule.confidence) / len(looks))
    return int(entries[looks[np.argmax(fallback)]]), (
        f"No cut can promise precision {rule.value:g} on these rows. At the safest one, "
        f"{_promise(rule, np.floor(fallback.max() * 1000) / 1000)}"
    )
