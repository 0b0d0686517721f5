"""Probabilities as scorecard points."""

import math
from dataclasses import dataclass
from typing import Any

from oddsmith.arrays import Array, logit
from oddsmith.errors import OddsmithError


@dataclass(frozen=True)
class Points:
    """`base` points mean `odds` negatives to one positive, and `double` more mean twice that."""

    base: float = 600
    odds: float = 50
    double: float = 20

    def __post_init__(self) -> None:
        if not (
            math.isfinite(self.base) and 0 < self.odds < math.inf and 0 < self.double < math.inf
        ):
            raise OddsmithError("Points need a finite base, and odds and points to double above 0.")

    def __call__(self, probabilities: Any) -> Array:
        return self.base - self.double / math.log(2) * (logit(probabilities) + math.log(self.odds))
