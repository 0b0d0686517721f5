"""Decision rules: how they are written, and the metric behind each."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.errors import OddsmithError

EXAMPLES = (
    "f1, macro-f1, fbeta:7, accuracy, balanced-accuracy, mcc, cost:fn=5,fp=1, recall:0.95, "
    "precision:0.9, top:2%, top:100, threshold:0.3"
)
_PLAIN = ("f1", "macro-f1", "accuracy", "balanced-accuracy", "mcc")


@dataclass(frozen=True)
class Rule:
    """`kind` is the word before the colon, but `share` for `top:2%` and `count` for `top:100`.

    A cost is a number or the name of a column; `factors` multiply the two.
    """

    text: str
    kind: str
    value: float = 1.0
    confidence: float = 0.9
    miss_cost: float | str = 1.0
    alarm_cost: float | str = 1.0
    factors: tuple[float, float] = (1.0, 1.0)

    @property
    def maximises(self) -> bool:
        return self.kind in (*_PLAIN, "fbeta", "cost")

    @property
    def cost_columns(self) -> list[str]:
        return [cost for cost in (self.miss_cost, self.alarm_cost) if isinstance(cost, str)]

    @property
    def formula(self) -> str:
        """When a row is flagged under costs of its own."""
        miss, alarm = (
            f"{cost:.10g}"
            if not isinstance(cost, str)
            else f"{factor:.10g} * " * (factor != 1) + cost
            for cost, factor in zip((self.miss_cost, self.alarm_cost), self.factors, strict=True)
        )
        return f"probability * {miss} >= (1 - probability) * {alarm}"

    def metric(self, hits: Any, alarms: Any, positives: float, negatives: float) -> Any:
        """What the rule maximises, for true and false positives; 0 where it is undefined.

        For `cost` it is minus the cost for each row.
        """
        misses, passes, rows = positives - hits, negatives - alarms, positives + negatives
        match self.kind:
            case "f1" | "fbeta":
                square = self.value**2
                return _ratio((1 + square) * hits, hits + alarms + square * positives)
            case "macro-f1":
                flagged = hits + alarms
                return _ratio(hits, flagged + positives) + _ratio(
                    passes, rows + negatives - flagged
                )
            case "accuracy":
                return (hits + passes) / rows
            case "balanced-accuracy":
                return (_ratio(hits, positives) + _ratio(passes, negatives)) / 2
            case "mcc":
                spread = np.maximum((hits + alarms) * (misses + passes) * positives * negatives, 0)
                return np.where(spread > 0, hits * passes - alarms * misses, 0) / np.sqrt(
                    np.where(spread > 0, spread, 1)
                )
            case "cost" if not self.cost_columns:
                return -(float(self.miss_cost) * misses + float(self.alarm_cost) * alarms) / rows
        raise OddsmithError(
            f"The rule {self.text!r} has no metric to maximise. Use one such as f1."
        )


def _ratio(top: Any, bottom: Any) -> Any:
    return top / np.maximum(bottom, 1e-30)


def parse_rule(rule: str | Rule) -> Rule:
    if isinstance(rule, Rule):
        return rule
    text = str(rule).strip()
    name, colon, argument = (part.strip() for part in text.partition(":"))
    kind = name.lower().replace("_", "-")
    try:
        if kind in _PLAIN and not colon:
            return Rule(text, kind)
        if kind == "fbeta":
            return Rule(text, kind, _number(argument, "beta", 1e-6, 1e6))
        if kind == "threshold":
            return Rule(text, kind, _number(argument, "the threshold", -math.inf, math.inf))
        if kind == "top" and argument.isdecimal():
            return Rule(text, "count", int(argument))
        if kind == "top":
            return Rule(text, "share", _number(argument, "the share", 0, 1))
        if kind in ("recall", "precision"):
            target, _, rest = argument.partition(",")
            confidence = _settings(rest, "confidence").get("confidence", "0.9")
            return Rule(
                text,
                kind,
                _number(target, "the target", 1e-6, 1),
                _number(confidence, "the confidence", 0.5, 0.999999),
            )
        if kind == "cost" and argument:
            costs = _settings(argument, "fn", "fp")
            (miss, of_miss), (alarm, of_alarm) = (_cost(costs.get(s, "1")) for s in ("fn", "fp"))
            if miss == alarm == 0:
                raise ValueError("both costs are 0")
            return Rule(text, kind, miss_cost=miss, alarm_cost=alarm, factors=(of_miss, of_alarm))
        raise ValueError("no rule is written like that")
    except ValueError as error:
        raise OddsmithError(
            f"Cannot use the rule {text!r}: {error}. Examples: {EXAMPLES}."
        ) from None


def _settings(text: str, *names: str) -> dict[str, str]:
    settings = {}
    for part in text.split(",") if text else []:
        name, _, value = (piece.strip() for piece in part.partition("="))
        if name.lower() not in names or name.lower() in settings or not value:
            raise ValueError(f"expected {' and '.join(f'{n}=...' for n in names)}, not {part!r}")
        settings[name.lower()] = value
    return settings


def _number(text: str, what: str, least: float, most: float) -> float:
    try:
        number = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise ValueError(f"{what} must be a number, not {text!r}") from None
    if not (math.isfinite(number) and least <= number <= most):
        raise ValueError(f"{what} must be from {least:g} to {most:g}")
    return number


def _cost(text: str) -> tuple[float | str, float]:
    """A number, a column, or a product of numbers and at most one column."""
    factor, columns = 1.0, []
    for term in map(str.strip, text.split("*")):
        try:
            float(term.removesuffix("%"))
        except ValueError:
            columns.append(term)
        else:
            factor *= _number(term, "a cost", 0, math.inf)
    if len(columns) > 1 or "" in columns:
        raise ValueError(f"a cost is a number, a column, or one times the other, not {text!r}")
    return (columns[0], factor) if columns else (factor, 1.0)
