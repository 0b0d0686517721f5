"""What every learner is given and what it gives back.

A learner improves a model in rounds (trees, epochs, steps along a penalty path), reports each
round to an `EarlyStopping`, and returns `Stages` from which the model after any round can be taken.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.table import Feature
from oddsmith.execution import Deadline

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Examples:
    inputs: Array
    labels: Array
    weights: Array


@dataclass(frozen=True)
class TrainingSet:
    """`valid` is there only to report each round's loss, and is None when rounds are fixed.

    A learner may keep its binned copy of the rows in `prepared`, for the next settings tried.
    """

    features: list[Feature]
    train: Examples
    valid: Examples | None
    seed: int
    prepared: dict[str, Any] = field(default_factory=dict)

    def once(self, name: str, make: Callable[[], Any]) -> Any:
        if name not in self.prepared:
            self.prepared[name] = make()
        return self.prepared[name]

    @property
    def trends(self) -> list[int]:
        """For each feature, or none at all if nothing is constrained."""
        trends = [feature.trend for feature in self.features]
        return trends if any(trends) else []

    def keeping(self, names: Sequence[str]) -> "TrainingSet":
        """With only the named features; or all, if it has none of those."""
        kept = [place for place, feature in enumerate(self.features) if feature.name in set(names)]
        if len(kept) in (0, len(self.features)):
            return self

        def narrowed(rows: Examples) -> Examples:
            return replace(rows, inputs=rows.inputs.take(kept, axis=1))

        features = [self.features[place] for place in kept]
        return TrainingSet(
            features, narrowed(self.train), self.valid and narrowed(self.valid), self.seed
        )


def as_loss(metric: float, higher_is_better: bool) -> float:
    """Metrics that rise, such as AUC, end at 1."""
    return 1 - metric if higher_is_better else metric


@dataclass
class EarlyStopping:
    """Ends training at the last round, at the deadline, or when the loss has stopped falling."""

    rounds: int
    patience: int
    deadline: Deadline = field(default_factory=Deadline)
    losses: list[float] = field(default_factory=list)
    cut_short: bool = False
    _best: int = 0
    _last_seen: float = 0.0

    def goes_on(self, loss: float = math.nan) -> bool:
        self.losses.append(loss)
        done = len(self.losses)
        if math.isnan(loss) or loss < self.losses[self._best] * (1 - 1e-4) - 1e-5:
            self._best = done - 1
        if done >= self.rounds or done - 1 - self._best >= self.patience:
            return False
        now = self.deadline.spent
        last_round, self._last_seen = now - self._last_seen, now
        # The first round includes setting up, so it overstates the next one.
        self.cut_short = self.deadline.left <= (last_round if done > 1 else 0)
        return not self.cut_short


class Predictor(ABC):
    """What a learner leaves: a frozen dataclass of plain data, with a `kind`."""

    @abstractmethod
    def predict(self, inputs: Array) -> Array:
        """The log odds of float32 rows."""

    @abstractmethod
    def contributions(self, inputs: Array, players: Array, points: int) -> tuple[Array, float]:
        """Each input's part in each row's log odds, and the log odds that the parts start from.

        Inputs with the same number in `players` act as one. More `points` ask for more exactness.
        """

    @staticmethod
    def together(parts: Sequence[tuple[Array, Any]]) -> Callable[[Array], Array]:
        """The mean log odds of several folds' predictors, each on its own columns of one matrix."""
        return lambda matrix: np.mean([one.predict(matrix[:, at]) for at, one in parts], axis=0)


class Stages(ABC):
    @abstractmethod
    def after(self, rounds: int) -> Any:
        """The `Predictor` after that many rounds."""

    def log_odds(self, inputs: Array, rounds: Sequence[int]) -> list[Array]:
        """Scores after each of these rising numbers of rounds."""
        return [self.after(count).predict(inputs) for count in rounds]


@dataclass(frozen=True)
class Snapshots(Stages):
    predictors: list[Any]

    def after(self, rounds: int) -> Any:
        return self.predictors[rounds - 1]


@dataclass(frozen=True)
class Learner:
    """A library behind one call.

    `cost` is rough seconds for one round on a million cells, and `setup` is the cost before the
    first round, in rounds. Training corrects both by what it measures. `boosted` learners take a
    `learning_rate`, which is raised when time is short. Past `most_cells`, rows are sampled to
    spare memory. A `monotone` learner honours each feature's `trend`.

    `names` maps each setting that the library knows beyond the `defaults`, aliases too, to the name
    that `fit` reads; or to "rounds" or "patience". Settings in `only` may take just those values.
    """

    fit: Callable[[TrainingSet, Settings, EarlyStopping], Stages]
    defaults: Settings
    rounds: int
    patience: int
    cost: float
    setup: float
    fewest_rounds: int
    most_cells: float
    boosted: bool = False
    monotone: bool = False
    names: Callable[[], dict[str, str]] = dict
    only: Mapping[str, Sequence[Any]] = field(default_factory=dict)
