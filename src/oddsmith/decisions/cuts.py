"""From a rule and scores to one threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.decisions.curve import Curve, curve
from oddsmith.decisions.guarantees import guarantee
from oddsmith.decisions.rules import Rule, parse_rule
from oddsmith.execution import spans

METHODS = ("threshold",)


@dataclass(frozen=True)
class Cut:
    """Rows that score `threshold` or more are flagged."""

    rule: str
    threshold: float
    note: str = ""

    def flags(self, scores: Any) -> Array:
        return np.asarray(scores) >= self.threshold


def best_entry(rule: Rule, ranked: Curve) -> int:
    """The entry with the best metric; of equals, the one that flags the fewest."""
    best, best_value = 0, -np.inf
    for span in spans(len(ranked.scores), 2**15):  # Pieces that stay in cache.
        hits, alarms = ranked.true_positives[span], ranked.false_positives[span]
        values = rule.metric(hits, alarms, ranked.positives, ranked.negatives)
        if values.max() > best_value:
            best, best_value = span.start + int(values.argmax()), values.max()
    return best


def choose_cut(rule: str | Rule, scores: Any, labels: Any, weights: Any = None) -> Cut:
    rule = parse_rule(rule)
    ranked = curve(scores, labels, weights)
    if rule.kind == "threshold":
        return Cut(rule.text, rule.value)
    if rule.kind in ("recall", "precision"):
        return Cut(rule.text, *guarantee(rule, scores, labels, weights))
    if rule.kind == "share":
        return Cut(rule.text, ranked.threshold(ranked.nearest(rule.value * ranked.flagged[-1])))
    return Cut(rule.text, ranked.threshold(best_entry(rule, ranked)))
