"""What members cost on this machine and data, and what each can be given."""

import math
from dataclasses import dataclass, field

import numpy as np

from oddsmith.learners import learner
from oddsmith.recipes.schema import Member

_OVERHEAD_CELLS = 60_000  # What a round costs even on no rows.
_FASTEST_LEARNING = 0.25


@dataclass
class Pace:
    """`horizon` is the learning rate times the rounds that boosting needs on this data."""

    horizon: float
    slowness: dict[str, float] = field(default_factory=dict)

    def _nominal(self, member: Member, cells: int) -> float:
        return learner(member.learner).cost * (cells + _OVERHEAD_CELLS) / 1e6

    def round_seconds(self, member: Member, cells: int) -> float:
        typical = math.sqrt(np.median(list(self.slowness.values()))) if self.slowness else 1.0
        return self._nominal(member, cells) * self.slowness.get(member.learner, typical)

    def least_seconds(self, member: Member, cells: int) -> float:
        """For one fold, below which the member is not worth starting."""
        library = learner(member.learner)
        rounds = max(library.fewest_rounds, library.boosted * self.horizon / _FASTEST_LEARNING)
        return self.round_seconds(member, cells) * (
            library.setup + min(rounds, member.rounds or rounds)
        )

    def hurried(self, member: Member, cells: int, seconds: float) -> Member:
        """The member, with a learning rate at which it should finish a fold in `seconds`."""
        library = learner(member.learner)
        if not library.boosted or member.rounds:
            return member
        rounds = max(seconds / self.round_seconds(member, cells) - library.setup, 1)
        needed = round(min(1.3 * self.horizon / rounds, _FASTEST_LEARNING), 3)
        rate = max(learning_rate(member), needed)
        return member.model_copy(update={"settings": {**member.settings, "learning_rate": rate}})

    def observe(self, member: Member, cells: int, rounds: int, seconds: float) -> None:
        nominal = self._nominal(member, cells) * (learner(member.learner).setup + rounds)
        self.slowness[member.learner] = seconds / nominal

    def observe_horizon(self, member: Member, rounds: float) -> None:
        if learner(member.learner).boosted:
            self.horizon = math.sqrt(self.horizon * learning_rate(member) * rounds)


def learning_rate(member: Member) -> float:
    return float({**learner(member.learner).defaults, **member.settings}["learning_rate"])
