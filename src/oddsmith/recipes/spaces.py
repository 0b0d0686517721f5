"""Places in a search's space of settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oddsmith.recipes.schema import Range

_GRID_STEPS = 3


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
