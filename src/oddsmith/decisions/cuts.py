"""From a rule and scores to one threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.decisions.curve import Curve, checked, curve
from oddsmith.decisions.guarantees import guarantee
from oddsmith.decisions.rules import Rule, parse_rule
from oddsmith.decisions.simulation import Simulation
from oddsmith.decisions.smoothing import smoothed
from oddsmith.errors import OddsmithError, suggestion
from oddsmith.execution import spans

FROM_LABELS = ("smooth", "threshold", "ratio")
METHODS = (*FROM_LABELS, "expected", "monte-carlo", "monte-carlo-median")
Costs = Mapping[str, Any] | None


@dataclass(frozen=True)
class Cut:
    """Rows that score `threshold` or more are flagged.

    With `weighs_costs`, what is compared is the share of a row's expected cost that a miss makes.
    `promised` is the recall or precision that the `note` guarantees.
    """

    rule: str
    threshold: float
    method: str = ""
    note: str = ""
    weighs_costs: bool = False
    promised: float | None = None

    @property
    def cost_columns(self) -> list[str]:
        return parse_rule(self.rule).cost_columns if self.weighs_costs else []

    @property
    def probability(self) -> float | None:
        """The one score at which rows are cut. Costs for each row have none."""
        return None if self.weighs_costs else self.threshold

    @property
    def formula(self) -> str | None:
        return parse_rule(self.rule).formula if self.weighs_costs else None

    def flags(self, scores: Any, costs: Costs = None) -> Array:
        if self.weighs_costs:
            scores = _weighed(parse_rule(self.rule), np.asarray(scores), costs)
        return np.asarray(scores) >= self.threshold


def row_costs(rule: Rule, costs: Costs, rows: int) -> list[Array]:
    """Each row's cost as a miss, and as a false alarm."""
    if absent := [name for name in rule.cost_columns if costs is None or name not in costs]:
        raise OddsmithError(f"The rule {rule.text!r} needs each row's {absent[0]!r}. Pass costs=.")
    return [
        factor * checked((costs or {})[cost], "costs", rows)
        if isinstance(cost, str)
        else np.full(rows, cost)
        for cost, factor in zip((rule.miss_cost, rule.alarm_cost), rule.factors, strict=True)
    ]


def paid(rule: Rule, labels: Array, flagged: Array, costs: Costs) -> Array:
    """What each row's decision cost."""
    miss, alarm = row_costs(rule, costs, len(labels))
    return np.where(labels == 1, miss * ~flagged, alarm * flagged)


def _weighed(rule: Rule, probabilities: Array, costs: Costs) -> Array:
    miss, alarm = row_costs(rule, costs, len(probabilities))
    at_stake = probabilities * miss
    return at_stake / np.maximum(at_stake + (1 - probabilities) * alarm, 1e-300)


def best_entry(rule: Rule, ranked: Curve) -> int:
    """The entry with the best metric; of equals, the one that flags the fewest."""
    best, best_value = 0, -np.inf
    for span in spans(len(ranked.scores), 2**14):  # Pieces that stay in cache.
        hits, alarms = ranked.true_positives[span], ranked.false_positives[span]
        values = rule.metric(hits, alarms, ranked.positives, ranked.negatives)
        if values.max() > best_value:
            best, best_value = span.start + int(values.argmax()), values.max()
    return best


def choose_cut(
    rule: str | Rule,
    scores: Any,
    labels: Any = None,
    weights: Any = None,
    *,
    method: str | None = None,
    batch: Any = None,
    costs: Costs = None,
    groups: Any = None,
    doubt: str = "",
    widen: float = 1.0,
    seed: int = 0,
) -> Cut:
    """The cut for `rule`, learnt from scores and their 0/1 labels, to be applied to `batch`.

    `batch` is the scores themselves by default. `method` is one of `METHODS`: by default "smooth",
    or without labels "expected". `costs` maps a cost rule's columns to a value for each score.
    A recall or precision target counts rows of the same `groups` as dependent, and promises nothing
    given a reason to `doubt` that the rows are a random sample. `widen` scales a recall's margin,
    for scores that are not independent, such as those of cross-validation.
    """
    rule, scores = parse_rule(rule), checked(scores, "scores")
    if method is not None and method not in METHODS:
        raise OddsmithError(f"There is no method {method!r}. {suggestion(method, METHODS)}")
    if method is not None and not rule.maximises:
        raise OddsmithError(f"The rule {rule.text!r} sets its own cut. Leave out the method.")
    batch, batch_weights = (scores, weights) if batch is None else (checked(batch, "scores"), None)
    if rule.kind == "threshold":
        return Cut(rule.text, rule.value)
    if rule.kind in ("share", "count"):
        return _top(rule, batch, batch_weights if rule.kind == "share" else None)
    method = method or ("expected" if labels is None and rule.maximises else "smooth")
    if method in FROM_LABELS:
        labels, weights = _labelled(rule, len(scores), labels, weights)
    if not rule.maximises:
        weights = np.ones(len(scores)) if weights is None else weights
        groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        threshold, promised, note = guarantee(rule, scores, labels, weights, groups, doubt, widen)
        return Cut(rule.text, threshold, note=note, promised=promised)
    if rule.cost_columns:
        return _with_row_costs(rule, method, scores, labels, weights, costs)

    if method in FROM_LABELS:
        ranked = curve(scores, labels, weights)
        entry = best_entry(rule, smoothed(ranked, len(scores)) if method == "smooth" else ranked)
        if method == "ratio":
            share = ranked.flagged[entry] / ranked.flagged[-1]
            ranked = curve(batch, np.zeros(len(batch)), batch_weights)
            entry = ranked.nearest(share * ranked.flagged[-1])
    elif method == "expected":
        ranked = curve(batch, _probabilities(batch, method), batch_weights)
        entry = best_entry(rule, ranked)
    else:
        simulation = Simulation(rule, _probabilities(batch, method), batch_weights, seed=seed)
        ranked, entry = simulation.curve, simulation.entry(median=method.endswith("median"))
    return Cut(rule.text, ranked.threshold(entry), method)


def are_probabilities(scores: Array) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def _probabilities(scores: Array, method: str) -> Array:
    if not are_probabilities(scores):
        raise OddsmithError(
            f"The method {method} needs probabilities, and the scores run from {scores.min():g} to "
            f"{scores.max():g}. Give labels (--target), and use smooth, threshold or ratio."
        )
    return scores


def _labelled(rule: Rule, rows: int, labels: Any, weights: Any) -> tuple[Array, Array | None]:
    if labels is None:
        raise OddsmithError(
            f"This cut for {rule.text} is learnt from labels. Give them (--target)."
        )
    labels = checked(labels, "labels", rows, most=1)
    weights = None if weights is None else checked(weights, "weights", rows)
    counted = labels if weights is None else labels[weights > 0]
    if not len(counted) or counted.min() == counted.max():
        raise OddsmithError("The labels hold only one class. A cut is learnt from both.")
    return labels, weights


def _top(rule: Rule, scores: Array, weights: Any) -> Cut:
    """As many as asked at most, since rows with one score are never split."""
    ranked = curve(scores, np.zeros(len(scores)), weights)
    wanted = rule.value * (ranked.flagged[-1] if rule.kind == "share" else 1)
    entry = int(np.searchsorted(ranked.flagged, wanted * (1 + 1e-12), "right")) - 1
    reached = ranked.flagged[entry]
    short = weights is None and reached < min(int(wanted), len(scores))
    note = f"Tied scores are not split, so {reached:,.0f} of these rows are flagged." * bool(short)
    return Cut(rule.text, ranked.threshold(entry), note=note)


def _with_row_costs(
    rule: Rule, method: str, scores: Array, labels: Any, weights: Any, costs: Costs
) -> Cut:
    """Each row on its own costs, given probabilities; or the one threshold that cost the least."""
    if method in ("smooth", "expected") and are_probabilities(scores):
        return Cut(rule.text, 0.5, "expected", weighs_costs=True)
    if method not in ("smooth", "threshold"):
        raise OddsmithError(
            "Costs for each row go with the method threshold, or with expected on probabilities."
        )
    ranked = cost_curve(rule, scores, labels, weights, costs)
    return Cut(
        rule.text,
        ranked.threshold(int(np.argmax(ranked.true_positives - ranked.false_positives))),
        "threshold",
    )


def cost_curve(rule: Rule, scores: Array, labels: Array, weights: Any, costs: Costs) -> Curve:
    """A curve whose positives are the costs of misses avoided, and negatives those of alarms."""
    miss, alarm = row_costs(rule, costs, len(scores))
    avoided, spent = labels * miss, (1 - labels) * alarm
    at_stake = avoided + spent
    return curve(
        scores,
        avoided / np.maximum(at_stake, 1e-300),
        at_stake * (1 if weights is None else weights),
    )


def sweep(scores: Any, counts: Any) -> list[Array]:
    """For each count, flags on exactly that many top rows. Of tied rows, the earlier go first."""
    scores = checked(scores, "scores")
    if outside := [count for count in counts if not 0 <= count <= len(scores)]:
        raise OddsmithError(
            f"Cannot flag {outside[0]:,} of {len(scores):,} rows. Narrow the sweep."
        )
    ranks = np.empty(len(scores), np.int64)
    ranks[np.argsort(-scores, kind="stable")] = np.arange(len(scores))
    return [ranks < count for count in counts]
