"""One learner's fitted predictors, and how they score as one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from oddsmith.arrays import Array, one_of
from oddsmith.data.table import Table, side_by_side
from oddsmith.learners.base import Predictor
from oddsmith.learners.forest import Forest
from oddsmith.learners.registry import predictors
from oddsmith.learners.text_linear import TextWeights
from oddsmith.recipes.spaces import Trial

SavedPredictor = Annotated[Predictor, one_of(predictors)]


@dataclass(frozen=True)
class Part:
    """One fold's or bag's predictor. `offset` undoes the sampling that it was trained under.

    `columns` are places in the model's matrix or, for text weights, among its blocks.
    """

    columns: Array
    predictor: SavedPredictor
    offset: float


@dataclass(frozen=True)
class Member:
    """The mean log odds of its parts. A member with no weight keeps only its figures."""

    name: str
    auc: float
    log_loss: float
    seconds: float
    trials: list[Trial]
    parts: list[Part]

    @cached_property
    def _scorer(self) -> Callable[[Table], Array]:
        if not self.parts:
            return lambda inputs: np.zeros(len(inputs))
        offset, first = np.mean([part.offset for part in self.parts]), self.parts[0]
        if isinstance(predictor := first.predictor, TextWeights):  # Its folds were merged at fit.
            return lambda inputs: predictor.predict(blocks_at(inputs, first.columns)) + offset
        parts: Any = [(part.columns, part.predictor) for part in self.parts]
        together = predictor.together(parts)
        return lambda inputs: together(inputs.values) + offset

    def log_odds(self, inputs: Table) -> Array:
        return self._scorer(inputs)

    def require_sound(self) -> None:
        """Raises ValueError where a file holds numbers that no fit leaves."""
        for part in self.parts:
            arrays = (v for v in vars(part.predictor).values() if isinstance(v, np.ndarray))
            if np.isnan(part.offset) or any(np.isnan(array).any() for array in arrays):
                raise ValueError(f"the member {self.name} holds NaN")
            if isinstance(part.predictor, Forest):
                part.predictor.require_sound(len(part.columns))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_scorer"}


def blocks_at(inputs: Table, places: Array) -> Any:
    blocks = list(inputs.blocks.values())
    return side_by_side([blocks[place] for place in places])
