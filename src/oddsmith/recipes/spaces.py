"""Places in a search's space of settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.recipes.schema import Range, Setting

_GRID_STEPS = 3
_STOPS = np.array([0.2, 0.35, 0.5, 0.65, 0.8, 1.0])


@dataclass(frozen=True)
class Trial:
    """Settings that a search tried. A `stopped` trial's score is estimated from its first folds."""

    settings: dict[str, Setting]
    fold_scores: list[float]
    score: float
    stopped: bool
    seconds: float


def stops(settings: Mapping[str, Any], space: Mapping[str, Range]) -> list[int]:
    """The numbers of rounds at which a trial is scored: one fit tries the shorter ones for free."""
    allowed = space.get("rounds")
    if allowed is None or allowed.choices is not None:
        return [settings["rounds"]] if allowed else []
    return np.unique((_STOPS * settings["rounds"]).clip(allowed.low).astype(int)).tolist()


def to_unit(allowed: Range, value: Any) -> float:
    if allowed.choices is not None:
        return (allowed.choices.index(value) + 0.5) / len(allowed.choices)
    scale = np.log if allowed.log else float
    return float((scale(value) - scale(allowed.low)) / (scale(allowed.high) - scale(allowed.low)))


def from_unit(allowed: Range, place: float) -> Any:
    if allowed.choices is not None:
        return allowed.choices[min(int(place * len(allowed.choices)), len(allowed.choices) - 1)]
    low, high = allowed.low, allowed.high
    value = low * (high / low) ** place if allowed.log else low + place * (high - low)
    value = min(max(value, low), high)
    return round(value) if isinstance(low, int) and isinstance(high, int) else float(value)


def grid(space: Mapping[str, Range]) -> dict[str, list[Any]]:
    """A range's choices, or its two ends and its middle."""
    return {
        name: allowed.choices
        or list(dict.fromkeys(from_unit(allowed, at) for at in np.linspace(0, 1, _GRID_STEPS)))
        for name, allowed in space.items()
    }
