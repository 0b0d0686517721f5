"""The stages of a fit, in order."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import polars as pl
import scipy.linalg  # noqa: F401  Loaded now, so that its BLAS is held to one thread too.

from oddsmith import __version__
from oddsmith.arrays import Array, mean_log_loss
from oddsmith.data.dataset import Dataset
from oddsmith.data.frames import reference_columns
from oddsmith.data.population import Input
from oddsmith.decisions.curve import curve
from oddsmith.decisions.held_out import Labelled
from oddsmith.decisions.metrics import auc
from oddsmith.decisions.stratified import stratified_folds
from oddsmith.execution import Deadline, one_thread_each
from oddsmith.execution.run import Run
from oddsmith.model.ensemble import Ensemble
from oddsmith.model.evidence import CROSS_VALIDATED, Evidence, cut_on
from oddsmith.model.member import Member
from oddsmith.model.model import Model, costs_in, frozen_rule
from oddsmith.model.profiling import profile_of
from oddsmith.model.provenance import Provenance, row_hashes
from oddsmith.model.request import SCREENED, Request
from oddsmith.model.stack import Stack
from oddsmith.recipes import schema
from oddsmith.recipes.schema import Plan
from oddsmith.recipes.spaces import Trial
from oddsmith.text.fitting import require_extras
from oddsmith.training.checkpoint import Checkpoint, Progress
from oddsmith.training.cross_validation import TrainedMember
from oddsmith.training.folds import Fold, complements, make_folds
from oddsmith.training.history import EventLog
from oddsmith.training.inputs import TrainingData, training_data
from oddsmith.training.leaks import drift_notes, oversampling, require_no_leak
from oddsmith.training.out_of_fold import Alignment, alignments, every_row, made_up_rows, parts_in
from oddsmith.training.pipeline import Pipelines, fit_pipelines
from oddsmith.training.plan import sized
from oddsmith.training.schedule import Scheduler
from oddsmith.training.search import Tuner
from oddsmith.training.stack import (
    Calibration,
    calibrated,
    cross_fitted,
    kept_parts,
    luck_of_period,
)

_MOST_TEST_ROWS = 400_000
_LIBRARIES = ("numpy", "polars", "scikit-learn", "lightgbm", "catboost", "xgboost", "xgboost-cpu")


@dataclass(frozen=True)
class Fitted:
    """`probabilities` has one for each input row from models that never saw it, or NaN.

    `events` is the input as a history log, where the model needs one. The rows `immature` were too
    young to have their labels.
    """

    model: Model
    probabilities: Array
    events: pl.DataFrame | None
    immature: Array

    def out_of_fold(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Those probabilities, beside the columns that identify, weigh and label each row.

        A label that was set aside is left empty, so that no cut is learnt from it.
        """
        model = self.model
        ids = [column.name for column in model.schema.columns if column.kind == "id"]
        roles = filter(None, [model.schema.time, model.request.group, model.request.weight])
        labels = frame.get_column(model.target)
        known = pl.Series(~np.isin(np.arange(len(labels)), self.immature))
        frame = frame.with_columns(labels.zip_with(known, labels.clear(len(labels))))
        kept = [*ids, *roles, *model.cut.cost_columns, model.target]
        return model.scores(frame, self.probabilities, kept)


def fit(given: Input, request: Request, run: Run, out_of_fold: bool = False) -> Fitted:
    """The budget counts from the start of the run's deadline."""
    request.require_sound()
    require_extras(request.recipe.text)
    run = replace(run, deadline=run.deadline.lasting(request.budget), notes=[])
    with one_thread_each(), ExitStack() as cleanup:
        run.progress("Typing columns")
        data = training_data(given, request)
        checkpoint = Checkpoint(data.given, request, run, out_of_fold)
        recipe = checkpoint.resumed() or sized(data, run, out_of_fold)
        rule, rng = frozen_rule(recipe.rule), np.random.default_rng(recipe.seed)
        costs = costs_in(data.given.frame, rule.cost_columns, data.spelling)

        columns, sample = data.sample(recipe.sampling, run, rng)
        require_no_leak(sample, data.request.trust, recipe.seed)
        folds, method = make_folds(sample, recipe, rng)
        origin = _provenance(data, sample, run)
        pipelines = fit_pipelines(data, columns, sample, folds, recipe, run, cleanup)
        del sample  # The pipelines hold its table, widened.

        closing = _closing_seconds(data, pipelines, run, out_of_fold)
        trained, trials = _trained(pipelines, run.within(run.deadline.left - closing), checkpoint)
        members: dict[str, Any] = {"plan": True, "members": [one.member for one in trained]}
        plan = Plan.model_construct(**dict(pipelines.encoder.recipe) | members)

        run.progress("Stacking and calibrating")
        validated = np.flatnonzero(~np.isnan(trained[0].log_odds))
        stacked, pipelines, combined, inner = _stacked(trained, trials, pipelines, validated)
        aligned = alignments(stacked, trained, pipelines, run.threads)
        calibration, validation = _calibrated(
            combined, aligned, pipelines, validated, inner, method
        )
        final = replace(stacked, stack=calibration.after(stacked.stack))
        notes = _no_better_than_chance(stacked.stack, validation, run.notes) + run.notes

        test, tested = _tested(final, data, pipelines, run)
        places = pipelines.sample.rows[validated]
        own, of_test = ({name: c[rows] for name, c in costs.items()} for rows in (places, tested))
        cut, validation, test = cut_on(rule, validation, test, origin.doubt, (own, of_test))
        profile = profile_of(final, pipelines.sample, plan, run.threads)
        scores = np.zeros(0)
        if out_of_fold:
            scores = every_row(stacked, trained, pipelines, data, aligned, calibration, run.threads)
            scores[places] = validation.probabilities

    asked, origin = (
        data.request.as_saved(data.classes.positive),
        replace(origin, seconds=run.deadline.spent),
    )
    evidence = cut, validation, test, origin, profile, notes
    model = Model(final.pipeline, final.members, final.stack, asked, plan, data.classes, *evidence)
    return Fitted(model, scores, _events(model, pipelines.log), np.concatenate(data.immature))


def _trained(
    pipelines: Pipelines, run: Run, checkpoint: Checkpoint
) -> tuple[list[TrainedMember], dict[str, list[Trial]]]:
    """The members, taking up any that an earlier run finished; and their searches' trials."""
    recipe = pipelines.encoder.recipe
    done = checkpoint.progress or Progress(recipe, [])
    if checkpoint.progress:
        resumed = "Resumed from the work of an earlier run."
        run.notes[:] = dict.fromkeys([*done.notes, *run.notes, resumed])
        run.progress(f"Resuming after {done.seconds:.0f} s of earlier work")
    run = run.within(max(run.deadline.left - done.seconds, 0.1 * run.deadline.left))
    tuner = Tuner(pipelines.encoder, [one.fold for one in pipelines.folds], run, done.trials)

    def save(finished: TrainedMember | None = None) -> None:
        seconds = done.seconds + run.deadline.spent
        checkpoint.save(replace(done, notes=run.notes, seconds=seconds), finished)

    def tune(member: schema.Member, limit: Deadline) -> schema.Member:
        done.tuned[member.name] = tuner.tuned(member, limit)
        save()
        return done.tuned[member.name]

    scheduler = Scheduler(
        recipe, pipelines.sample, pipelines.folds, run, tune, save, checkpoint.trained
    )
    return scheduler.train(), tuner.trials


def _closing_seconds(
    data: TrainingData, pipelines: Pipelines, run: Run, out_of_fold: bool
) -> float:
    """Time kept back for stacking, describing the columns, and scoring the held-out rows."""
    sampled, later = len(pipelines.sample), int(np.count_nonzero(data.later))
    validated = min(sampled, sum(len(one.fold.valid) for one in pipelines.folds))
    scored = out_of_fold * (later + (len(data.every) - later - sampled) * validated / sampled)
    scored += min(later, _MOST_TEST_ROWS) + 2 * made_up_rows(pipelines)
    described = 2e-4 * len(pipelines.shared.schema.modelled)
    scoring = min(3e-5 * scored / run.threads, data.request.budget / 3)
    return 0.3 + 6e-6 * validated + described + scoring


def _validated(sample: Dataset, rows: Array) -> tuple[Array, Array, Array | None]:
    groups = None if sample.groups is None else sample.groups[rows]
    return sample.labels[rows], sample.population_weights[rows], groups


def _stacked(
    trained: list[TrainedMember], trials: dict[str, list[Trial]], pipelines: Pipelines, rows: Array
) -> tuple[Ensemble, Pipelines, Array, list[Fold]]:
    """The uncalibrated ensemble and its pipelines; its cross-fitted log odds, and their folds."""
    (labels, weights, groups), recipe = _validated(pipelines.sample, rows), pipelines.encoder.recipe
    folds = complements(
        stratified_folds(labels, groups, 5, np.random.default_rng([recipe.seed, 4]))
    )
    log_odds = np.column_stack([one.log_odds[rows] for one in trained])
    forward = pipelines.sample.timeline is not None
    stack, combined = cross_fitted(log_odds, labels, weights, recipe.stack, forward, folds)
    used = kept_parts(trained, stack.weights, recipe.stack.parts)
    pipelines = pipelines.reading_only([f for parts in used if parts for f in parts[0][0]])
    pipeline, members = pipelines.of(pipelines.folds), []
    for one, parts, scores in zip(trained, used, log_odds.T, strict=True):
        name, scored = one.member.name, (scores, labels, weights)
        figures = auc(curve(*scored)), mean_log_loss(*scored), one.seconds
        members.append(Member(name, *figures, trials.get(name, []), parts_in(pipeline, parts)))
    return Ensemble(pipeline, members, stack), pipelines, combined, folds


def _calibrated(
    combined: Array,
    aligned: list[Alignment],
    pipelines: Pipelines,
    rows: Array,
    inner: list[Fold],
    method: str,
) -> tuple[Calibration, Evidence]:
    sample, folds = pipelines.sample, [data.fold for data in pipelines.folds]
    (labels, weights, groups), log_odds = _validated(sample, rows), np.empty(len(rows))
    for fold, alignment in zip(folds, aligned, strict=False):
        places = rows.searchsorted(fold.valid)
        log_odds[places] = alignment(combined[places])
    luck = luck_of_period(sample.labels, sample.population_weights, rows) if sample.timeline else 0
    calibration, probabilities = calibrated(log_odds, labels, weights, inner, -luck)
    starts = sorted(fold.start for fold in folds if fold.start is not None)
    periods, written = None, None
    if sample.timeline and len(starts) > 1:
        periods = np.searchsorted(starts[1:], sample.timeline.ticks[rows], "right").astype(np.int16)
        written = list(map(sample.timeline.clock.written, starts))
    known = Labelled(probabilities, labels, weights, groups, periods)
    steadier = aligned[0].steadier
    return calibration, Evidence.of(method, known, written, CROSS_VALIDATED, steadier)


def _no_better_than_chance(stack: Stack, validation: Evidence, notes: list[str]) -> list[str]:
    if stack.weights.any() and validation.figures.auc.low > 0.5:
        return []
    shown = "the interval of its AUC reaches 0.5"
    shown = shown if stack.weights.any() else "every row gets the base rate"
    hurried = any(
        cause in note for note in notes for cause in ("cut short", "lack of time", "hurry")
    )
    remedy = "The time budget cut it short: give a larger one." if hurried else "Do not rely on it."
    return [f"This model is no better than chance, as far as validation shows: {shown}. {remedy}"]


def _tested(
    model: Ensemble, data: TrainingData, pipelines: Pipelines, run: Run
) -> tuple[Evidence | None, Array]:
    """The out-of-time test, and its rows. Past `_MOST_TEST_ROWS`, each class is sampled."""
    if data.every.timeline is None or data.test_start is None:
        return None, np.zeros(0, int)
    run.progress("Scoring the test period")
    test = data.test.sample(_MOST_TEST_ROWS // 2, np.random.default_rng([data.request.seed, 5]))
    probabilities = model.probabilities(pipelines.rows_at(test.rows, data.test_start), run.threads)
    method = f"the test from {data.every.timeline.clock.written(data.test_start)}"
    known = Labelled(probabilities, test.labels, test.population_weights, test.groups)
    return Evidence.of(method, known), test.rows


def _events(model: Model, log: EventLog | None) -> pl.DataFrame | None:
    if model.history is None or log is None or log.disk:
        return None
    return model.log_reader.matured([log.events], model.history.labels_as_of)[0]


def _provenance(data: TrainingData, sample: Dataset, run: Run) -> Provenance:
    """Also notes what is doubtful about these rows."""
    versions, every, request = {"oddsmith": __version__}, data.every, data.request
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    negatives, positives = map(round, data.train.counts / every.kept)
    young = np.array(list(map(len, data.immature)))
    unlabelled = int(len(every) - every.counts.sum() - young.sum())
    unlabelled += data.given.population.unlabelled if data.given.population else 0
    as_of = every.timeline and data.as_of is not None and every.timeline.clock.written(data.as_of)
    doubt = _doubt(data, sample, run.notes)
    run.notes.extend(drift_notes(data.typed, data.kinds, sample))
    sketch = Provenance.sketch_of(row_hashes(sample.table))
    counts, budget = (
        (negatives + positives, positives, unlabelled),
        None if request.recipe.plan else request.budget,
    )
    immature = round((young / every.kept).sum())
    return Provenance(*counts, 0.0, budget, versions, sketch, immature, as_of or None, doubt)


def _doubt(data: TrainingData, sample: Dataset, notes: list[str]) -> str:
    """Why the labelled rows are no random sample, if that is known."""
    if (
        data.given.screened or reference_columns(data.typed.columns)
    ) and not data.request.random_sample:
        notes.append(
            "The ranking is useful however these records were chosen. Probabilities and figures "
            "hold only for a random sample of them (--random-sample)."
        )
        return SCREENED
    if data.every.groups is not None or sample.groups is None:
        return ""
    if not (factor := oversampling(sample.groups, sample.labels)):
        return ""
    notes.append(
        f"Copies of rows, as from oversampling, multiply the odds of a positive by {factor:.2g}. "
        "Each row's copies were validated together, but probabilities and precision are those of "
        "this file: for true ones, fit on the rows without their copies."
    )
    return "one class was oversampled. Fit on the rows without their copies"
