"""Training a recipe's members on every fold, inside the deadline."""

import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from oddsmith.data.dataset import Dataset
from oddsmith.errors import OddsmithError
from oddsmith.execution import Deadline, as_finished
from oddsmith.execution.run import Run
from oddsmith.learners.registry import learner
from oddsmith.recipes.schema import Member, Recipe
from oddsmith.training.cross_validation import (
    FoldResult,
    FoldTask,
    TrainedMember,
    best_rounds,
    out_of_fold,
    training_cells,
)
from oddsmith.training.folds import FoldFeatures

_OVERHEAD_CELLS = 60_000  # What a round costs even on no rows.
_FASTEST_LEARNING = 0.25
_TRAINING_PART = 0.85  # Of a fold's time. The rest goes on exporting and scoring.
_GENEROSITY = 1.4  # Most members stop before their share is spent.
_ROWS_WORTH_SPARES = 200
_LEAST_OF_A_SPARE = 0.7
_CUT_SHORT = "The budget cut short"
_STEADY_ROWS = 150  # Of the rarer class, in a fold's validation rows.
_GRACE, _HURRIED = 4, "hurried"


@dataclass
class CostModel:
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


def _informing_refit(slots: list[FoldFeatures]) -> range:
    """The attempts whose curves set a refit's rounds, whichever thread finishes first.

    The last validated one is left out, so that the refit can run beside it.
    """
    return range(max(1, sum(len(data.fold.valid) > 0 for data in slots) - 1))


@dataclass
class Scheduler:
    """A member is attempted once for each fold and bag. A fold with no validation is the refit."""

    recipe: Recipe
    sample: Dataset
    folds: list[FoldFeatures]
    run: Run
    tune: Callable[[Member, Deadline], Member]
    finished: Callable[[TrainedMember], None] = lambda _: None
    trained: dict[str, TrainedMember] = field(default_factory=dict)
    _outcomes: dict[str, dict[int, FoldResult]] = field(default_factory=dict)
    _failed: dict[str, str] = field(default_factory=dict)
    _running: list[FoldTask] = field(default_factory=list)
    _left_out: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        rarer = np.bincount(self.sample.labels).min()
        self._costs = CostModel(horizon=min(30, 0.15 * math.sqrt(rarer)))

    def train(self) -> list[TrainedMember]:
        try:
            for task, future in as_finished(self._tasks(), self.run.workers):
                self._running = [other for other in self._running if other is not task]
                if error := future.exception():
                    self._fail(task.member, error)
                else:
                    self._record(task, future.result())
        except KeyboardInterrupt:
            self.run.deadline.cancel()
            if not self.trained:
                return self._in_a_hurry()
            self.run.notes.append("Interrupted: the model has only the members that had finished.")
        failures = [f"Member {name} failed ({cause})." for name, cause in self._failed.items()]
        if unfit := [m.name for m in self.recipe.members if self._breaks_trend(m)]:
            failures.append(f"Left out, since they cannot honour --monotone: {', '.join(unfit)}.")
        if not self.trained:
            cause = " ".join(failures) or "None has any input column."
            raise OddsmithError(f"No member could be fitted. {cause} Check the recipe.")
        self.run.notes.extend(failures)
        if self._left_out:
            self.run.notes.append(f"Left out for lack of time: {', '.join(self._left_out)}.")
        return [self.trained[m.name] for m in self.recipe.members if m.name in self.trained]

    def _note_cut_short(self, what: str) -> None:
        """One note names them all. It is kept current, since a checkpoint saves the notes."""
        notes = self.run.notes
        place = next((n for n, note in enumerate(notes) if note.startswith(_CUT_SHORT)), None)
        if place is None:
            notes.append(f"{_CUT_SHORT} {what}.")
        else:
            notes[place] = f"{notes[place].removesuffix('.')}, {what}."

    def _fail(self, member: Member, error: BaseException) -> None:
        cause = str(error).strip().partition("\n")[0]
        self._failed[member.name] = f"{type(error).__name__}: {cause}"

    def _in_a_hurry(self) -> list[TrainedMember]:
        """After Ctrl-C with no member finished: the first one, untuned. Another Ctrl-C ends it."""
        if self.recipe.name == _HURRIED:
            raise KeyboardInterrupt
        self.run.progress("Interrupted: finishing one member quickly (Ctrl-C again to give up)")
        first = self._members()[0].model_copy(update={"search": None, "select": None})
        recipe = self.recipe.model_copy(
            update={"name": _HURRIED, "members": [first], "plan": False}
        )
        self.run.notes.append(f"Interrupted: the model has only {first.name}, fitted in a hurry.")
        run = replace(self.run, deadline=Deadline(_GRACE))
        return Scheduler(recipe, self.sample, self.folds, run, self.tune).train()

    def _members(self) -> list[Member]:
        members = [m for m in self.recipe.members if all(f.read_by(m) for f in self.folds)]
        is_wide = any(data.left_out for data in self.folds)
        members = [member for member in members if is_wide or not member.wide]
        barred = "only" if self.sample.timeline is None else False
        return [m for m in members if m.over_time != barred and not self._breaks_trend(m)]

    def _breaks_trend(self, member: Member) -> bool:
        constrained = any(feature.trend for feature in self.folds[0].read_by(member))
        return constrained and not learner(member.learner).monotone

    def _slots(self, member: Member) -> list[FoldFeatures]:
        return [data for data in self.folds for _ in range(member.bags)]

    def _cells(self, member: Member, data: FoldFeatures) -> int:
        width = data.width(data.read_by(member))
        return training_cells(member, self.sample.labels[data.fold.train], width)

    def _tasks(self) -> Iterator[FoldTask | None]:
        members = [member for member in self._members() if member.name not in self.trained]
        for place, member in enumerate(members):
            if member.spare and not self._more_to_gain():
                continue
            if member.search or member.select:
                while self._running:
                    yield None  # Tuning uses every thread.
                member = self._tuned(member, members[place + 1 :])
            slots = self._slots(member)
            cells = np.array([self._cells(member, data) for data in slots])
            allowance = self._allowance(member, members[place + 1 :], int(cells.mean()))
            if allowance is None:
                self._left_out += [] if member.spare else [member.name]
                continue
            if not self.recipe.plan:
                member = self._costs.hurried(member, int(cells.mean()), allowance)
            self.run.progress(f"Fitting {member.name}")
            done = self._outcomes.setdefault(member.name, {})
            for number, data in enumerate(slots):
                needed = set() if len(data.fold.valid) else set(_informing_refit(slots))
                while not (needed <= done.keys() or member.name in self._failed):
                    yield None
                if member.name not in self._failed:
                    seconds = allowance * cells[number] / cells.mean()
                    self._running.append(self._task(member, number, seconds, cells[number:]))
                    yield self._running[-1]

    def _tuned(self, member: Member, waiting: list[Member]) -> Member:
        self.run.progress(f"Tuning {member.name}")
        share = member.share / (
            member.share + sum(other.share for other in waiting if not other.spare)
        )
        part = member.search.share if member.search else 0.4
        return self.tune(member, self.run.deadline.within(self.run.deadline.left * share * part))

    def _more_to_gain(self) -> bool:
        return self.recipe.plan or len(self.sample.labels) >= _ROWS_WORTH_SPARES

    def _allowance(self, member: Member, waiting: list[Member], cells: int) -> float | None:
        """Seconds for an average attempt of the member, or None if it cannot be afforded."""
        if self.recipe.plan:
            return math.inf
        essential = not self.trained and all(name in self._failed for name in self._outcomes)
        threads, slots = self.run.slots, len(self._slots(member))
        promised = sum(task.deadline.left for task in self._running)
        pool = (self.run.deadline.left * threads - promised) * _TRAINING_PART
        most = min(
            pool / slots, self.run.deadline.left * _TRAINING_PART / math.ceil(slots / threads)
        )
        least = self._costs.least_seconds(member, cells)
        if member.spare and self.trained:  # One that is cut far short is worth little.
            usual = np.median([one.seconds / one.member.share for one in self.trained.values()])
            least = max(least, _LEAST_OF_A_SPARE * float(usual) * member.share / slots)
        if not essential and (most <= 0 or least > most):
            return None
        rivals = sum(other.share for other in waiting if not other.spare)
        fair = _GENEROSITY * pool * member.share / (member.share + rivals) / slots
        return min(most, max(fair, 2 * self._costs.least_seconds(member, cells)))

    def _task(self, member: Member, number: int, seconds: float, to_come: np.ndarray) -> FoldTask:
        library, slots = learner(member.learner), self._slots(member)
        data, judged = slots[number], False
        share_of_rest = min(1, self.run.slots * to_come[0] / to_come.sum())
        deadline = self.run.deadline.within(
            min(seconds, self.run.deadline.left * _TRAINING_PART * share_of_rest)
        )
        rounds, patience = member.rounds or library.rounds, library.patience
        if member.patience:
            patience = member.patience
        elif library.boosted:
            patience = max(10, round(patience * 0.04 / max(learning_rate(member), 0.01)))
        # The loss of a few rows wanders, and a fold that stops by chance would lack rounds.
        rare = np.bincount(self.sample.labels[data.fold.valid], minlength=2).min()
        patience = round(patience * np.clip(math.sqrt(_STEADY_ROWS / max(rare, 1)), 1, 4))
        tuned = member.fitted_settings[number // member.bags] if member.fitted_settings else {}
        if "rounds" in tuned and not member.fitted_rounds:
            rounds = int(str(tuned["rounds"]))
        elif member.fitted_rounds:
            if len(member.fitted_rounds) != len(slots):
                raise OddsmithError(
                    f"The plan's member {member.name} was fitted {len(member.fitted_rounds)} "
                    f"times, and this fit needs {len(slots)}. Use the options that made the plan."
                )
            rounds = member.fitted_rounds[number]
        elif len(data.fold.valid):
            judged = True
        else:
            more_rows = len(data.fold.train) / len(slots[0].fold.train)
            curves = [
                self._outcomes[member.name][other].fit.losses for other in _informing_refit(slots)
            ]
            rounds = min(rounds, round(best_rounds(curves) * more_rows ** (0.5 * library.boosted)))
        # A refit draws as the folds that validate it did, or its luck would not be theirs.
        draw = number % member.bags if self.sample.timeline else number
        seed = zlib.crc32(f"{self.recipe.seed} {member.name} {draw}".encode()) >> 1
        return FoldTask(
            member, number, self.sample, data, rounds, patience * judged, deadline, seed
        )

    def _record(self, task: FoldTask, outcome: FoldResult) -> None:
        member, slots = task.member, self._slots(task.member)
        cells = self._cells(member, task.data)
        self._costs.observe(member, cells, len(outcome.fit.losses), outcome.seconds)
        done = self._outcomes[member.name]
        done[task.number] = outcome
        if len(done) == 1:
            rounds = best_rounds([outcome.fit.losses])
            self._costs.observe_horizon(member, rounds * (1.5 if outcome.fit.cut_short else 1))
        if len(done) < len(slots):
            return
        outcomes = [done.pop(number) for number in range(len(slots))]
        try:
            trained = out_of_fold(member, outcomes, slots, len(self.sample.labels))
        except Exception as error:  # Settings may give a model that cannot be taken over.
            self._fail(member, error)
            return
        if trained is None:
            self._failed[member.name] = "its scores are not finite"
            return
        self.trained[member.name] = trained
        if short := sum(outcome.fit.cut_short for outcome in outcomes):
            self._note_cut_short(f"{member.name} in {short} of {len(slots)} fits")
        self.finished(trained)
