"""The stages of a fit, in order."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version
from typing import cast

import numpy as np
import polars as pl
import scipy.linalg  # noqa: F401  Loaded now, so that its BLAS is held to one thread too.

from oddsmith import __version__
from oddsmith.arrays import Array, mean_log_loss
from oddsmith.data.dataset import Dataset
from oddsmith.data.labels import UNLABELLED
from oddsmith.decisions import Cut, curve
from oddsmith.decisions.held_out import Labelled
from oddsmith.decisions.metrics import auc
from oddsmith.decisions.stratified import stratified_folds
from oddsmith.execution import Deadline, one_thread_each
from oddsmith.learners.settings import with_checked_settings
from oddsmith.model.evidence import CROSS_VALIDATED, Evidence
from oddsmith.model.member import Member
from oddsmith.model.model import Model, costs_in, frozen_rule
from oddsmith.model.profiling import profile_of
from oddsmith.model.provenance import Provenance, Trial
from oddsmith.model.stack import Stack
from oddsmith.recipes import schema
from oddsmith.training.checkpoint import Checkpoint, Progress
from oddsmith.training.cross_validation import TrainedMember
from oddsmith.training.folds import Fold, complements
from oddsmith.training.inputs import Prepared, as_planned, class_counts, prepare
from oddsmith.training.job import Job
from oddsmith.training.out_of_fold import Alignment, alignments, every_row, made_up_rows, parts_in
from oddsmith.training.pipeline import Groundwork, lay_groundwork
from oddsmith.training.plan import sized
from oddsmith.training.schedule import INTERRUPTED, Scheduler
from oddsmith.training.stack import Calibration, calibrated, cross_fitted, luck_of_period
from oddsmith.training.text import require_extras
from oddsmith.training.tuning import Tuner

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

    @property
    def interrupted(self) -> bool:
        return any(note.startswith(INTERRUPTED) for note in self.model.notes)

    def out_of_fold(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Those probabilities, beside the columns that identify, weigh and label each row.

        A label that was set aside is left empty, so that no cut is learnt from it.
        """
        model = self.model
        ids = [column.name for column in model.schema.columns if column.kind == "id"]
        roles = filter(None, [model.schema.time, model.group, model.weight])
        labels = frame.get_column(model.target)
        known = pl.Series(~np.isin(np.arange(len(labels)), self.immature))
        frame = frame.with_columns(labels.zip_with(known, labels.clear(len(labels))))
        kept = [*ids, *roles, *model.cut.cost_columns, model.target]
        return model.scores(frame, self.probabilities, kept)


def fit(frame: pl.DataFrame, job: Job, deadline: Deadline | None = None) -> Fitted:
    """Fit a model. Pass `deadline` if some of the budget has already been spent."""
    with one_thread_each(), ExitStack() as cleanup:
        deadline = deadline or Deadline(job.budget)
        return _fit(*as_planned(frame, job), deadline, cleanup)


def _fit(frame: pl.DataFrame, job: Job, deadline: Deadline, cleanup: ExitStack) -> Fitted:
    notes: list[str] = []
    job.progress("Typing columns")
    require_extras(job.recipe.text)
    prepared, checkpoint = prepare(frame, job), Checkpoint(frame, job)
    request = job.request(prepared.classes.positive)
    job = replace(job, recipe=with_checked_settings(job.recipe))
    job = replace(job, recipe=checkpoint.resumed() or sized(prepared, job))
    costs = costs_in(frame, frozen_rule(job.recipe.rule).cost_columns, prepared.spelling)
    ground = lay_groundwork(frame, prepared, job, deadline, notes, cleanup)
    ran = {"seed": job.seed, "events": ground.events, "text": ground.text_plan}
    settled = job.recipe.model_copy(update=ran)
    training = deadline.within(deadline.left - _closing_seconds(prepared, ground, job))
    trained, trials = _trained(ground, job, Progress(settled, []), training, checkpoint, notes)

    job.progress("Stacking and calibrating")
    validated = np.flatnonzero(~np.isnan(trained[0].log_odds))
    parts, stack, combined = _stacked(trained, ground, validated, job)
    used = [one for one, weight in zip(trained, stack.weights, strict=True) if weight]
    text = ground.text and ground.text.keeping([f for one in used for f in one.parts[0][0]])
    model = Model(
        target=prepared.target,
        classes=prepared.classes,
        weight=job.weight,
        group=job.group,
        schema=ground.schema,
        history=ground.history,
        text=text,
        derivations=ground.derivations,
        encodings=ground.encodings,
        members=[],
        stack=stack,
        cut=Cut("", 0.5),
        validation=cast(Evidence, None),
        test=None,
        plan=settled.model_copy(update={"plan": True, "members": [one.member for one in trained]}),
        origin=_origin(prepared, job, ground),
        profile=None,
        notes=notes,
        request=request,
    )
    members = [
        _member(one, bool(weight), model, ground.sample, validated, trials.get(one.member.name, []))
        for one, weight in zip(trained, stack.weights, strict=True)
    ]
    model = replace(model, members=members)
    aligned = alignments(model, trained, ground, job.seed, job.threads)
    calibration, validation = _calibrated(combined, aligned, ground, validated, parts)
    model = replace(model, stack=calibration.after(stack), validation=validation)
    notes[:0] = _no_better_than_chance(stack, validation, notes)
    test, tested = _tested(model, ground, job)
    own, of_test = (
        {name: cost[rows] for name, cost in costs.items()}
        for rows in (ground.sample.rows[validated], tested)
    )
    model = replace(model, test=test).with_rule(job.recipe.rule, (own, of_test))
    model = replace(model, profile=profile_of(model, ground.sample, job.seed, job.threads))
    probabilities, events = np.zeros(0), None
    if job.score_every_row:
        scale = stack, aligned, calibration
        probabilities = every_row(model, trained, ground, validated, *scale, job.threads)
    if ground.history and ground.log and not job.whole:
        (events,) = model.log_reader.matured([ground.log.events], ground.history.labels_as_of)
    model = replace(model, origin=replace(model.origin, seconds=deadline.spent))
    return Fitted(model, probabilities, events, np.concatenate(prepared.immature))


def _trained(
    ground: Groundwork,
    job: Job,
    fresh: Progress,
    deadline: Deadline,
    checkpoint: Checkpoint,
    notes: list[str],
) -> tuple[list[TrainedMember], dict[str, list[Trial]]]:
    """The members, taking up any that an earlier run finished; and their searches' trials."""
    done = checkpoint.progress or fresh
    if checkpoint.progress:
        notes[:] = [
            *dict.fromkeys([*done.notes, *notes, "Resumed from the work of an earlier run."])
        ]
        job.progress(f"Resuming after {done.seconds:.0f} s of earlier work")
    deadline = deadline.within(max(deadline.left - done.seconds, 0.1 * deadline.left))
    folds = [data.fold for data in ground.folds]
    tuner = Tuner(ground.maker, folds, job.threads, notes, job.cluster, done.trials)

    def save(finished: TrainedMember | None = None) -> None:
        checkpoint.save(replace(done, notes=notes, seconds=done.seconds + deadline.spent), finished)

    def tune(member: schema.Member, limit: Deadline) -> schema.Member:
        done.tuned[member.name] = tuner.tuned(member, limit)
        save()
        return done.tuned[member.name]

    scheduler = Scheduler(
        job, ground.sample, ground.folds, deadline, notes, tune, save, checkpoint.trained
    )
    return scheduler.train(), tuner.trials


def _closing_seconds(prepared: Prepared, ground: Groundwork, job: Job) -> float:
    """Time kept back for stacking, describing the columns, and scoring the held-out rows."""
    sampled = len(ground.sample.labels)
    validated = min(sampled, sum(len(data.fold.valid) for data in ground.folds))
    later, scored = int(np.count_nonzero(prepared.later)), 0.0
    if job.score_every_row:
        scored = later + (len(prepared.labels) - later - sampled) * validated / sampled
    scored += min(later, _MOST_TEST_ROWS) + 2 * made_up_rows(ground)
    described = 2e-4 * len(ground.schema.modelled)
    return 0.3 + 6e-6 * validated + described + min(3e-5 * scored / job.threads, job.budget / 3)


def _validated(sample: Dataset, rows: Array) -> tuple[Array, Array, Array | None]:
    groups = None if sample.groups is None else sample.groups[rows]
    return sample.labels[rows], sample.population_weights[rows], groups


def _stacked(
    trained: list[TrainedMember], ground: Groundwork, rows: Array, job: Job
) -> tuple[list[Fold], Stack, Array]:
    """Folds within the validated rows; the stack; and its log odds, cross-fitted on those folds."""
    labels, weights, groups = _validated(ground.sample, rows)
    parts = complements(stratified_folds(labels, groups, 5, np.random.default_rng([job.seed, 4])))
    log_odds = np.column_stack([one.log_odds[rows] for one in trained])
    forward = ground.sample.timeline is not None
    return parts, *cross_fitted(log_odds, labels, weights, job.recipe.stack, forward, parts)


def _calibrated(
    combined: Array, aligned: list[Alignment], ground: Groundwork, rows: Array, parts: list[Fold]
) -> tuple[Calibration, Evidence]:
    sample, folds = ground.sample, [data.fold for data in ground.folds]
    (labels, weights, groups), log_odds = _validated(sample, rows), np.empty(len(rows))
    for fold, alignment in zip(folds, aligned, strict=False):
        places = rows.searchsorted(fold.valid)
        log_odds[places] = alignment(combined[places])
    luck = luck_of_period(sample.labels, sample.population_weights, rows) if sample.timeline else 0
    calibration, probabilities = calibrated(log_odds, labels, weights, parts, -luck)
    starts = sorted(fold.start for fold in folds if fold.start is not None)
    periods, written = None, None
    if sample.timeline and len(starts) > 1:
        periods = np.searchsorted(starts[1:], sample.timeline.ticks[rows], "right").astype(np.int16)
        written = list(map(sample.timeline.clock.written, starts))
    known = Labelled(probabilities, labels, weights, groups, periods)
    steadier = aligned[0].steadier
    return calibration, Evidence.of(ground.method, known, written, CROSS_VALIDATED, steadier)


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


def _tested(model: Model, ground: Groundwork, job: Job) -> tuple[Evidence | None, Array]:
    """The out-of-time test, and its rows. Past `_MOST_TEST_ROWS`, each class is thinned."""
    prepared = ground.prepared
    if prepared.timeline is None or prepared.test_start is None:
        return None, np.zeros(0, int)
    job.progress("Scoring the test period")
    rng, drawn, shares = np.random.default_rng([job.seed, 5]), [], np.ones(2)
    for label in (0, 1):
        rows = np.flatnonzero(prepared.tested & (prepared.labels == label))
        drawn.append(rng.choice(rows, min(len(rows), _MOST_TEST_ROWS // 2), replace=False))
        shares[label] = len(drawn[-1]) / len(rows) * (job.whole.kept[label] if job.whole else 1)
    rows = np.sort(np.concatenate(drawn))
    labels = prepared.labels[rows]
    weights = (1 if prepared.weights is None else prepared.weights[rows]) / shares[labels]
    probabilities = model.probabilities(ground.rows_at(rows, prepared.test_start), job.threads)
    method = f"the test from {prepared.timeline.clock.written(prepared.test_start)}"
    groups = None if prepared.groups is None else prepared.groups[rows]
    return Evidence.of(method, Labelled(probabilities, labels, weights, groups)), rows


def _member(
    trained: TrainedMember,
    used: bool,
    model: Model,
    sample: Dataset,
    rows: Array,
    trials: list[Trial],
) -> Member:
    scored = trained.log_odds[rows], sample.labels[rows], sample.population_weights[rows]
    quality = auc(curve(*scored)), mean_log_loss(*scored)
    parts = parts_in(model, trained.parts) if used else []
    return Member(trained.member.name, *quality, trained.seconds, trials, parts)


def _origin(prepared: Prepared, job: Job, ground: Groundwork) -> Provenance:
    versions = {"oddsmith": __version__}
    for library in _LIBRARIES:
        try:
            versions[library] = version(library)
        except PackageNotFoundError:
            continue
    kept = job.whole.kept if job.whole else np.ones(2)
    negatives, positives = map(round, class_counts(prepared) / kept)
    young = np.array(list(map(len, prepared.immature)))
    unlabelled = int(np.count_nonzero(prepared.labels == UNLABELLED) - young.sum())
    unlabelled += job.whole.unlabelled if job.whole else 0
    as_of = None
    if prepared.timeline and prepared.as_of is not None:
        as_of = prepared.timeline.clock.written(prepared.as_of)
    budget = None if job.recipe.plan else job.budget
    counts = negatives + positives, positives, unlabelled
    immature = round((young / kept).sum())
    return Provenance(*counts, 0.0, budget, versions, ground.sketch, immature, as_of, ground.doubt)
