"""Models side by side on shared folds: by nested validation, and by the optimistic shortcut."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.comparison.baselines import BASELINES
from oddsmith.data.dataset import draw
from oddsmith.data.labels import Label
from oddsmith.data.population import Input
from oddsmith.data.source import Source
from oddsmith.data.table import Feature
from oddsmith.decisions import curve
from oddsmith.decisions.metrics import at_cut, auc
from oddsmith.errors import DataError, OddsmithError, suggestion
from oddsmith.execution import Deadline, as_finished, each, one_thread_each
from oddsmith.execution.run import Run
from oddsmith.learners.base import Examples, Learner, TrainingSet
from oddsmith.learners.registry import learner
from oddsmith.model.request import Request
from oddsmith.recipes import built_in, load_recipe
from oddsmith.recipes.schema import Range, Recipe, Sampling, Search, Select
from oddsmith.training.cross_validation import cross_validate
from oddsmith.training.fit import fit
from oddsmith.training.folds import Fold, inner_folds
from oddsmith.training.inputs import training_data
from oddsmith.training.leaks import require_no_leak
from oddsmith.training.search import Choice, choose

SEARCHES = ("xgboost-grid", "xgboost-random", "xgboost-gp")
FOLDS = 5
_ONE_HOT_LEVELS = 20
_GRID_POINTS = 3200
_CHOOSING_PART = 0.8


@dataclass(frozen=True)
class Tuned:
    """A learner with its search and forward selection. `share` weighs its part of the budget."""

    name: str
    learner: Learner
    base: dict[str, Any]
    search: Search
    select: Select
    share: float
    most_rows: float = np.inf


@dataclass
class Result:
    """Figures for each fold. `optimistic` ones come from the folds that the search itself used."""

    nested: list[dict[str, float]] = field(default_factory=list)
    optimistic: list[dict[str, float]] = field(default_factory=list)
    trial_scores: list[float] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)
    seconds: float = 0.0


def contenders(names: Sequence[str], trials: int) -> dict[str, Tuned | Recipe]:
    groups = {"baselines": list(BASELINES), "searches": list(SEARCHES)}
    chosen: dict[str, Tuned | Recipe] = {}
    for name in (one for asked in names for one in groups.get(asked, [asked])):
        if name in BASELINES:
            one = BASELINES[name]
            if one.rank == "xgboost":
                learner(one.rank)  # If its extra is missing, that is said before any work.
            grid = {setting: Range(choices=values) for setting, values in one.grid.items()}
            search = Search(sampler="grid", metric="f1", space=grid)
            select = Select(method="forward", rank=one.rank, metric="accuracy", patience=5)
            chosen[name] = Tuned(
                name, one.learner, {}, search, select, one.cost**0.5, one.most_rows
            )
        elif name in SEARCHES:
            chosen[name] = _xgboost(name, trials)
        elif name in built_in() or name.endswith(".toml"):
            chosen[name] = load_recipe(name)
        else:
            known = [*groups, *BASELINES, *SEARCHES, *built_in()]
            raise OddsmithError(f"There is no model named {name!r}. {suggestion(name, known)}")
    return chosen


def _xgboost(name: str, trials: int) -> Tuned:
    """`credit-gp`'s own search and selection, on accuracy as in its paper."""
    member, sampler = load_recipe("credit-gp").members[0], name.removeprefix("xgboost-")
    assert member.search
    assert member.select
    base, space = {**member.settings, "rounds": member.rounds}, dict(member.search.space)
    if sampler == "grid":
        base |= {"learning_rate": 0.1, "rounds": 100}
        space, trials = (
            {n: r for n, r in space.items() if n not in ("learning_rate", "rounds")},
            _GRID_POINTS,
        )
    changed = {"sampler": sampler, "trials": trials, "metric": "accuracy", "space": space}
    select = member.select.model_copy(update={"metric": "accuracy"})
    return Tuned(
        name, learner("xgboost"), base, member.search.model_copy(update=changed), select, 3
    )


class ComparedData:
    """One file, its folds, and its columns as the classic models take them."""

    def __init__(self, source: Source, request: Request, run: Run) -> None:
        self.source, self.request, self.run = source, request, run
        with source.blamed() as frame:
            data = training_data(Input(frame), request)
            if data.train.counts.min() < 2 * FOLDS:
                raise DataError(
                    f"a comparison needs {2 * FOLDS} rows of each class. Add rows.", request.target
                )
            _, self.sample = data.sample(Sampling(), run, np.random.default_rng(request.seed))
            require_no_leak(self.sample, data.request.trust, request.seed)
        self.positive: Label = data.classes.positive
        rows = np.arange(len(self.sample))
        self.folds = self._folds(rows)
        columns: dict[str, Array] = {}
        for feature, values in self.sample.columns().items():
            if feature.nature == "text":
                continue
            # A missing level takes the mode, whose code is 0.
            hot = range(min(feature.levels, _ONE_HOT_LEVELS) - (feature.levels == 2))
            columns |= {f"{feature.name} {code}": np.nan_to_num(values) == code for code in hot}
            columns |= {} if feature.levels else {feature.name: values}
        columns = columns or {"nothing": np.zeros(len(rows))}  # Only recipes read text.
        self.features = [Feature(name, "number", ()) for name in columns]
        self.matrix = np.column_stack(list(columns.values())).astype(np.float32)

    def __getstate__(self) -> dict[str, Any]:
        """On a cluster, a cell is one task on one thread."""
        return vars(self) | {"run": Run(1)}

    def _folds(self, rows: Array) -> list[Fold]:
        return inner_folds(self.sample, rows, FOLDS, np.random.default_rng(self.request.seed))

    def _training_set(self, fold: Fold, most: float) -> TrainingSet:
        def rows(places: Array) -> Examples:
            return Examples(
                self.matrix[places], self.sample.labels[places], np.ones(len(places), np.float32)
            )

        labels, seed = self.sample.labels[fold.train], self.request.seed
        sizes = np.ceil(np.bincount(labels) * min(1, most / len(labels)))  # At the base rate.
        drawn = fold.train[draw(labels, sizes, np.random.default_rng(seed))]
        return TrainingSet(self.features, rows(drawn), rows(fold.valid), seed)

    def run_tuned(self, one: Tuned, deadline: Deadline) -> Result:
        result, threads, seed = Result(), self.run.threads, self.request.seed
        fits = FOLDS * (len(self.folds) + 1) * 3
        rounds = one.base.get("rounds", 1)
        cells = deadline.left * threads / fits / (one.learner.cost * rounds) * 1e6
        most = min(one.most_rows, max(1000, cells / len(self.features)))
        if most < len(self.folds[0].train):
            result.notes.add(f"trained on a sample of {most:,.0f} rows")

        def chosen(folds: list[Fold], search: Search, parts_left: int) -> Choice:
            limit = deadline.within(deadline.left / parts_left * _CHOOSING_PART)
            sets = [self._training_set(fold, most) for fold in folds]
            choice = choose(one.learner, one.base, sets, search, one.select, limit, threads, seed)
            result.notes.update(f"{step} cut short" for step in choice.cut_short)
            return choice

        def scored(pair: tuple[Fold, Choice]) -> dict[str, float]:
            training = self._training_set(pair[0], most).keeping(pair[1].inputs)
            settings = {**one.base, **pair[1].settings}
            ((_, log_odds),) = cross_validate(one.learner, settings, [training], Deadline(), 1)
            assert training.valid
            return _figures(training.valid.labels, log_odds, log_odds >= 0)

        # Whole trials only, so that the box plot shows real scores.
        shortcut = chosen(
            self.folds, one.search.model_copy(update={"prune": False}), len(self.folds) // 2 + 1
        )
        result.trial_scores = (
            [trial.score for trial in shortcut.trials] if one.name in SEARCHES else []
        )
        result.optimistic = each(scored, [(fold, shortcut) for fold in self.folds], threads)
        choices = [
            chosen(self._folds(fold.train), one.search, len(self.folds) - number)
            for number, fold in enumerate(self.folds)
        ]
        result.nested = each(scored, zip(self.folds, choices, strict=True), threads)
        return result

    def run_recipe(self, recipe: Recipe, deadline: Deadline) -> Result:
        """A recipe makes its choices inside each fold's training rows, and cuts by its own rule."""
        result = Result()
        for number, fold in enumerate(self.folds):
            seconds = max(0.9 * deadline.left / (len(self.folds) - number), 0.1)
            asked = replace(
                self.request, recipe=recipe, positive=self.positive, time_budget=seconds
            )
            quiet = Run(self.run.most_threads, self.run.cluster)
            train, valid = (
                self.source.frame[self.sample.rows[rows]] for rows in (fold.train, fold.valid)
            )
            model = fit(Input(train), asked, quiet).model
            probabilities = model.probabilities(model.rows(valid, asked.spelling), quiet.threads)
            flagged = model.flags(valid, probabilities)
            result.nested.append(_figures(self.sample.labels[fold.valid], probabilities, flagged))
            if any("cut short" in note or "lack of time" in note for note in model.notes):
                result.notes.add("cut short")
            if min(model.plan.sampling.majority, model.plan.sampling.minority) < 1:
                result.notes.add("trained on a sample")
        return result


def _figures(labels: Array, scores: Array, flagged: Array) -> dict[str, float]:
    found = at_cut(labels, None, flagged)
    return {
        **{name: found[name] for name in ("accuracy", "precision", "recall", "f1")},
        "type_i_error": found["miss_rate"],
        "type_ii_error": found["false_alarm_rate"],
        "auc": auc(curve(scores, labels)),
    }


def compare(
    files: dict[str, ComparedData], models: dict[str, Tuned | Recipe], budget: float
) -> dict[str, dict[str, Result]]:
    """Each pair of a file and a model gets a share of the time that is left, by size and cost."""
    deadline = Deadline(budget)
    shares = {
        (file, name): compared.matrix.size**0.4 * (model.share if isinstance(model, Tuned) else 4)
        for file, compared in files.items()
        for name, model in models.items()
    }
    cluster = next(iter(files.values())).run.cluster
    slots = cluster.slots if cluster else 1

    def cells() -> Iterator[_Cell]:
        for file, name in list(shares):
            files[file].run.progress(f"Fitting {name} on {file}")
            seconds = deadline.left * slots * shares[file, name] / sum(shares.values())
            del shares[file, name]
            yield _Cell(file, name, files[file], models[name], deadline.within(seconds))

    with one_thread_each():
        # Without a cluster, cells run one at a time here, where Ctrl-C reaches them.
        ran = (
            ((c, f.result()) for c, f in as_finished(cells(), cluster))
            if cluster
            else ((c, c()) for c in cells())
        )
        found = {(cell.file, cell.name): result for cell, result in ran}
    return {file: {name: found[file, name] for name in models} for file in files}


@dataclass(frozen=True)
class _Cell:
    file: str
    name: str
    compared: ComparedData
    model: Tuned | Recipe
    deadline: Deadline

    def __call__(self) -> Result:
        compared, model, deadline = self.compared, self.model, self.deadline
        with compared.source.blamed():
            if isinstance(model, Tuned):
                return replace(compared.run_tuned(model, deadline), seconds=deadline.spent)
            return replace(compared.run_recipe(model, deadline), seconds=deadline.spent)
