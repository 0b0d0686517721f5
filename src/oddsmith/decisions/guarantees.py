"""Cuts whose recall or precision holds on new rows, with a stated confidence."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.decisions.curve import Curve, curve
from oddsmith.decisions.rules import Rule
from oddsmith.decisions.shares import Confusion, Count, lower_bound

ASSUMPTION = "This assumes that the labelled rows are a random sample of those to be scored."
_STARTS = (1, 3, 9, 27)


@dataclass(frozen=True)
class _Counts:
    """The curve of the weights and of their squares, and what grouping costs."""

    ranked: Curve
    squares: Curve
    design_effect: float

    def bound(self, figure: str, entries: Array, risk: float) -> Any:
        ranked, squares, (negative, positive) = self.ranked, self.squares, self.ranked.units
        hits = Count(ranked.true_positives[entries], squares.true_positives[entries], positive)
        if figure == "recall":
            wrong = Count(ranked.positives - hits.total, squares.positives - hits.squares, positive)
        else:
            alarms = ranked.false_positives[entries], squares.false_positives[entries]
            wrong = Count(*alarms, negative)
        return lower_bound(hits, wrong, risk, self.design_effect)


def guarantee(
    rule: Rule,
    scores: Array,
    labels: Array,
    weights: Array,
    groups: Array | None,
    doubt: str,
    widen: float,
) -> tuple[float, float | None, str]:
    """The threshold, the figure promised, and that in words. `doubt` is why none can be."""
    ranked = curve(scores, labels, weights)
    effect = 1.0
    # Judged where there are enough errors to show how they cluster, and near the cut.
    for recall in (0.5, 0.8, min(rule.value, 0.95)) if groups is not None else ():
        entry = int(np.searchsorted(ranked.true_positives, recall * ranked.positives))
        confusion = Confusion(labels, weights, scores >= ranked.scores[entry], groups)
        if confusion.value(rule.kind) < 1 or recall == 0.5:
            effect = max(effect, confusion.design_effect(rule.kind))
    counts = _Counts(ranked, curve(scores, labels, weights**2), effect)
    # The walk that finds a precision is cautious enough without widening.
    found = _recall(rule, counts, widen) if rule.kind == "recall" else _precision(rule, counts)
    entry, promised, opening = found
    threshold = float(ranked.scores[entry])
    if doubt:
        return threshold, None, withheld(rule, doubt)
    promise = f"{rule.kind} on new rows is at least {promised:.10g}"
    confidence = f"{100 * rule.confidence:.10g}% confidence"
    return threshold, promised, f"{opening} {promise}, with {confidence}. {ASSUMPTION}"


def withheld(rule: Rule, doubt: str) -> str:
    return f"The cut aims for {rule.kind} {rule.value:g}, and that is not guaranteed: {doubt}."


def _rows_needed(target: float, risk: float) -> float:
    """How many rows, all of them right, it takes to show the target."""
    return float(np.ceil(np.log(risk) / np.log(target))) if target < 1 else np.inf


def _rounded_down(bound: float) -> float:
    return float(np.floor(bound * 1000) / 1000)


def _recall(rule: Rule, counts: _Counts, widen: float) -> tuple[int, float, str]:
    ranked, risk = counts.ranked, 1 - rule.confidence
    entries = np.flatnonzero(np.diff(ranked.true_positives)) + 1
    # A bound lies below what was seen, so only cuts that reach the target can promise it.
    reaching = ranked.true_positives[entries] >= rule.value * ranked.positives
    entries = entries[min(int(np.argmax(reaching)), len(entries) - 1) :]
    widened = replace(counts, design_effect=counts.design_effect * widen**2)
    # The cut that keeps every positive rests on their number alone, and not on their order.
    bounds = np.append(
        widened.bound("recall", entries[:-1], risk), counts.bound("recall", entries[-1:], risk)
    )
    if bounds[-1] >= rule.value:
        return int(entries[np.argmax(bounds >= rule.value)]), rule.value, "The"
    needed = _rows_needed(rule.value, risk)
    takes = f"takes {needed:,.0f} positives" if rule.value < 1 else "takes endless positives"
    rows = int(ranked.positives / ranked.units[1] / counts.design_effect + 1e-6)
    plain = ranked.units[1] == counts.design_effect == 1
    have = f"{'there are' if plain else 'with their weights and groups these count as'} {rows:,}"
    opening = f"A promise of recall {rule.value:g} {takes}, and {have}. The cut keeps them all, so"
    return int(entries[-1]), _rounded_down(bounds[-1]), opening


def _precision(rule: Rule, counts: _Counts) -> tuple[int, float, str]:
    """Walks down from each of a few starts while the bound holds; the starts share the risk.

    Taking the last of all cuts whose bound holds would look thousands of times at the same luck.
    """
    ranked, risk = counts.ranked, (1 - rule.confidence) / len(_STARTS)
    # Cuts about 1% apart in rows flagged: finer steps only give more chances to stop by luck.
    entries = np.unique(np.geomspace(1, len(ranked.scores) - 1, 1500).round().astype(int))
    entries = entries[ranked.flagged[entries] > 0]
    # In negatives that could have been seen, since those are what a bound has to rule out.
    rows = ranked.flagged[entries] / (ranked.units[0] * counts.design_effect) + 1e-9
    holds = np.append(counts.bound("precision", entries, risk) >= rule.value, False)
    reached = -1
    for multiple in _STARTS:
        start = int(np.argmax(np.append(rows, np.inf) >= multiple * _rows_needed(rule.value, risk)))
        if holds[start]:
            reached = max(reached, start + int(np.argmin(holds[start:])) - 1)
    if reached >= 0:
        return int(entries[reached]), rule.value, "The"
    # A few doubling sizes, with the risk shared among them, give the best honest promise.
    looks = entries[np.unique(np.searchsorted(rows, 8 * 2 ** np.arange(8)).clip(max=len(rows) - 1))]
    fallback = counts.bound("precision", looks, (1 - rule.confidence) / len(looks))
    if fallback.max() >= rule.value:
        return int(looks[fallback >= rule.value][-1]), rule.value, "The"
    opening = f"No cut can promise precision {rule.value:g} on these rows. At the safest one,"
    return int(looks[np.argmax(fallback)]), _rounded_down(fallback.max()), opening
