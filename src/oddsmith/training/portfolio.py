"""Training a recipe's members on every fold, inside the deadline."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.table import Feature
from oddsmith.errors import OddsmithError
from oddsmith.execution import Deadline, as_finished
from oddsmith.learners import learner
from oddsmith.learners.base import Watch
from oddsmith.model.model import Predictor
from oddsmith.recipes.schema import Member
from oddsmith.training.attempt import Attempt, Outcome, rounds_to_keep
from oddsmith.training.fold_features import FoldFeatures
from oddsmith.training.job import Job
from oddsmith.training.pace import Pace, learning_rate
from oddsmith.training.sample import Sample

_TRAINING_PART = 0.85  # Of a fold's time. The rest goes on exporting and scoring.
_GENEROSITY = 1.4  # Most members stop before their share is spent.


@dataclass(frozen=True)
class Trained:
    """`member` is as it really ran. `log_odds` are out of fold, and NaN where never validated."""

    member: Member
    parts: list[tuple[list[Feature], Predictor, float]]
    log_odds: Array
    seconds: float


@dataclass
class Portfolio:
    job: Job
    sample: Sample
    folds: list[FoldFeatures]
    deadline: Deadline
    notes: list[str]
    _outcomes: dict[str, dict[int, Outcome]] = field(default_factory=dict)
    _trained: dict[str, Trained] = field(default_factory=dict)
    _failed: dict[str, str] = field(default_factory=dict)
    _running: list[Attempt] = field(default_factory=list)
    _left_out: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        rarer = np.bincount(self.sample.labels).min()
        self._pace = Pace(horizon=min(30, 0.15 * math.sqrt(rarer)))

    def train(self) -> list[Trained]:
        try:
            for attempt, future in as_finished(self._attempts(), self.job.threads):
                self._running = [other for other in self._running if other is not attempt]
                if error := future.exception():
                    cause = str(error).strip().partition("\n")[0]
                    self._failed[attempt.member.name] = f"{type(error).__name__}: {cause}"
                else:
                    self._record(attempt, future.result())
        except KeyboardInterrupt:
            self.deadline.cancel()
            if not self._trained:
                raise
            self.notes.append("Interrupted: the model has only the members that had finished.")
        failures = [f"Member {name} failed ({cause})." for name, cause in self._failed.items()]
        if not self._trained:
            cause = " ".join(failures) or "None has any input column."
            raise OddsmithError(f"No member could be fitted. {cause} Check the recipe.")
        self.notes += failures
        if self._left_out:
            self.notes.append(f"Left out for lack of time: {', '.join(self._left_out)}.")
        return [self._trained[m.name] for m in self.job.recipe.members if m.name in self._trained]

    def _cells(self, member: Member, data: FoldFeatures) -> int:
        return len(data.fold.train) * len(data.having(member.inputs))

    def _attempts(self) -> Iterator[Attempt]:
        members = [m for m in self.job.recipe.members if all(self._cells(m, f) for f in self.folds)]
        for place, member in enumerate(members):
            if member.spare and not self._more_to_gain():
                continue
            allowance = self._allowance(member, members[place:])
            if allowance is None:
                self._left_out += [] if member.spare else [member.name]
                continue
            if not self.job.recipe.plan:
                member = self._pace.hurried(member, self._cells(member, self.folds[0]), allowance)
            self.job.progress(f"Fitting {member.name}")
            for number in range(len(self.folds)):
                if member.name not in self._failed:
                    self._running.append(self._attempt(member, number, allowance))
                    yield self._running[-1]

    def _more_to_gain(self) -> bool:
        return self.job.recipe.plan or len(self.sample.labels) >= 200

    def _allowance(self, member: Member, waiting: list[Member]) -> float | None:
        """Seconds for each of the member's folds, or None if it cannot be afforded."""
        if self.job.recipe.plan:
            return math.inf
        essential = all(name in self._failed for name in self._outcomes) and not self._running
        threads, folds = self.job.threads, len(self.folds)
        if not (essential or self.deadline.left):
            return None
        promised = sum(attempt.watch.deadline.left for attempt in self._running)
        pool = (self.deadline.left * threads - promised) * _TRAINING_PART
        most = min(pool / folds, self.deadline.left * _TRAINING_PART / math.ceil(folds / threads))
        rivals = sum(other.share for other in waiting[1:] if not other.spare)
        fair = _GENEROSITY * pool * member.share / (member.share + rivals) / folds
        least = self._pace.least_seconds(member, self._cells(member, self.folds[0]))
        if least > most and not essential:
            return None
        return min(most, max(fair, 2 * least))

    def _attempt(self, member: Member, number: int, allowance: float) -> Attempt:
        library = learner(member.learner)
        self._outcomes.setdefault(member.name, {})
        waves = math.ceil((len(self.folds) - number) / self.job.threads)
        deadline = self.deadline.within(min(allowance, self.deadline.left * _TRAINING_PART / waves))
        rounds, patience = member.rounds or library.rounds, library.patience
        if library.boosted:
            patience = max(10, round(patience * 0.04 / max(learning_rate(member), 0.01)))
        if member.fitted_rounds:
            if len(member.fitted_rounds) != len(self.folds):
                raise OddsmithError(
                    f"The plan's member {member.name} ran on {len(member.fitted_rounds)} folds, "
                    f"and this fit has {len(self.folds)}. Use the options that made the plan."
                )
            rounds = member.fitted_rounds[number]
        seed = zlib.crc32(f"{self.job.seed} {member.name} {number}".encode()) >> 1
        watch, judged = Watch(rounds, patience, deadline), not member.fitted_rounds
        return Attempt(member, number, self.sample, self.folds[number], watch, judged, seed)

    def _record(self, attempt: Attempt, outcome: Outcome) -> None:
        member = attempt.member
        cells = self._cells(member, attempt.data)
        self._pace.observe(member, cells, len(outcome.losses), outcome.seconds)
        done = self._outcomes[member.name]
        done[attempt.number] = outcome
        if len(done) == 1:
            rounds = int(np.argmin(outcome.losses)) + 1
            self._pace.observe_horizon(member, rounds * (1.5 if outcome.cut_short else 1))
        if len(done) == len(self.folds):
            self._settle(member, [done.pop(number) for number in range(len(self.folds))])

    def _settle(self, member: Member, outcomes: list[Outcome]) -> None:
        size, valid = len(self.sample.labels), [data.fold.valid for data in self.folds]
        rounds = member.fitted_rounds or rounds_to_keep([o.losses for o in outcomes], valid, size)
        parts, total, times = [], np.zeros(size), np.zeros(size)
        for outcome, data, kept in zip(outcomes, self.folds, rounds, strict=True):
            predictor, rows = outcome.stages.after(kept), data.fold.valid
            total[rows] += predictor.predict(data.matrix(outcome.features, rows)) + outcome.offset
            times[rows] += 1
            parts.append((outcome.features, predictor, outcome.offset))
        if not np.isfinite(total).all():
            self._failed[member.name] = "its scores are not finite"
            return
        if short := sum(outcome.cut_short for outcome in outcomes):
            self.notes.append(
                f"Member {member.name} was cut short in {short} of {len(outcomes)} folds."
            )
        self._trained[member.name] = Trained(
            member.model_copy(update={"fitted_rounds": rounds}),
            parts,
            total / np.where(times > 0, times, np.nan),
            sum(outcome.seconds for outcome in outcomes),
        )
