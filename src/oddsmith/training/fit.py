"""The stages of a fit, in order."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version

import numpy as np
import polars as pl
import scipy.linalg  # noqa: F401  Loaded now, so that its BLAS is held to one thread too.

from oddsmith import __version__
from oddsmith.arrays import Array, mean_log_loss
from oddsmith.data.labels import UNLABELLED
from oddsmith.decisions import Cut, choose_cut, curve, figures
from oddsmith.decisions.metrics import auc
from oddsmith.execution import Deadline, one_thread_each
from oddsmith.learners.text_linear import TextWeights
from oddsmith.model.member import Member, Part
from oddsmith.model.model import Model, costs_in, frozen_rule
from oddsmith.model.record import Evidence, Origin, Trial
from oddsmith.model.stack import Stack
from oddsmith.recipes import schema
from oddsmith.training.checkpoint import Checkpoint, Progress
from oddsmith.training.groundwork import Groundwork, lay_groundwork
from oddsmith.training.job import Job
from oddsmith.training.portfolio import Portfolio
from oddsmith.training.preparation import Prepared, prepare
from oddsmith.training.profiling import profile_of
from oddsmith.training.sample import class_counts
from oddsmith.training.settling import Trained
from oddsmith.training.sizing import resolved
from oddsmith.training.splits import complements, deal
from oddsmith.training.stack import cross_fitted, fit_stack
from oddsmith.training.texts import require_extras
from oddsmith.training.tuning import Tuner

# Folds share training rows, so a cross-validated figure varies more than one on fresh rows.
_WIDEN = 1.3
_MOST_TEST_ROWS = 400_000
_LIBRARIES = ("numpy", "polars", "scikit-learn", "lightgbm", "catboost", "xgboost", "xgboost-cpu")


@dataclass(frozen=True)
class Fitted:
    """`probabilities` has one for each input row from models that never saw it, or NaN.

    `events` is the input as a history log, where the model needs one.
    """

    model: Model
    probabilities: Array
    events: pl.DataFrame | None

    def out_of_fold(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Those probabilities, beside the columns that identify, weigh and label each row."""
        model = self.model
        ids = [column.name for column in model.schema.columns if column.kind == "id"]
        roles = filter(None, [model.schema.time, model.group, model.weight])
        return model.scores(
            frame, self.probabilities, [*ids, *roles, *model.cut.cost_columns, model.target]
        )


def fit(frame: pl.DataFrame, job: Job, deadline: Deadline | None = None) -> Fitted:
    """Fit a model. Pass `deadline` if some of the budget has already been spent."""
    with one_thread_each(), ExitStack() as cleanup:
        return _fit(frame, job, deadline or Deadline(job.budget), cleanup)


def _fit(frame: pl.DataFrame, job: Job, deadline: Deadline, cleanup: ExitStack) -> Fitted:
    notes: list[str] = []
    job.progress("Typing columns")
    require_extras(job.recipe.text)
    prepared, checkpoint = prepare(frame, job), Checkpoint(frame, job)
    job = replace(job, recipe=checkpoint.resumed(resolved(prepared, job)))
    rule = frozen_rule(job.recipe.rule)
    costs = costs_in(frame, rule.cost_columns, prepared.spelling)
    ground = lay_groundwork(frame, prepared, job, deadline, notes, cleanup)
    training = deadline.within(deadline.left - _closing_seconds(prepared, ground, job))
    trained, trials = _trained(ground, job, training, checkpoint, notes)

    job.progress("Stacking and calibrating")
    validated = np.flatnonzero(~np.isnan(trained[0].log_odds))
    stack, cut, validation = _stacked(trained, ground, validated, costs, job)
    if not stack.weights.any():
        notes.append("No member did better than chance, so every row gets the base rate.")
    used = [one for one, weight in zip(trained, stack.weights, strict=True) if weight]
    text = ground.text and ground.text.keeping([f for one in used for f in one.parts[0][0]])
    ran = {"plan": True, "seed": job.seed, "events": ground.events, "text": ground.text_plan}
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
        cut=cut,
        validation=validation,
        test=None,
        plan=job.recipe.model_copy(update=ran | {"members": [one.member for one in trained]}),
        origin=_origin(prepared, job, ground.sketch),
        profile=None,
        notes=notes,
    )
    members = [
        _member(one, bool(weight), model, validated, trials.get(one.member.name, []))
        for one, weight in zip(trained, stack.weights, strict=True)
    ]
    model = replace(model, members=members)
    model = replace(model, profile=profile_of(model, ground.sample, job.seed, job.threads))

    probabilities = np.full(frame.height if job.score_every_row else 0, np.nan)
    if job.score_every_row:
        unseen = _unseen_rows(prepared, ground)
        probabilities[unseen] = model.probabilities(ground.rows_at(unseen), job.threads)
        probabilities[ground.sample.rows[validated]] = validation.probabilities
    model = replace(model, test=_tested(model, ground, costs, job))
    model = replace(model, origin=replace(model.origin, seconds=deadline.spent))
    return Fitted(
        model,
        probabilities,
        ground.log.events if ground.history and ground.log and not job.whole else None,
    )


def _trained(
    ground: Groundwork, job: Job, deadline: Deadline, checkpoint: Checkpoint, notes: list[str]
) -> tuple[list[Trained], dict[str, list[Trial]]]:
    """The members, taking up any that an earlier run finished; and their searches' trials."""
    done = checkpoint.progress or Progress(ground.events, ground.text_plan, [])
    if checkpoint.progress:
        notes[:] = [
            *dict.fromkeys([*done.notes, *notes, "Resumed from the work of an earlier run."])
        ]
        job.progress(f"Resuming after {done.seconds:.0f} s of earlier work")
    deadline = deadline.within(max(deadline.left - done.seconds, 0.1 * deadline.left))
    folds = [data.fold for data in ground.folds]
    tuner = Tuner(ground.maker, folds, job.threads, notes, job.cluster, done.trials)

    def save(finished: Trained | None = None) -> None:
        checkpoint.save(replace(done, notes=notes, seconds=done.seconds + deadline.spent), finished)

    def tune(member: schema.Member, limit: Deadline) -> schema.Member:
        done.tuned[member.name] = tuner.tuned(member, limit)
        save()
        return done.tuned[member.name]

    portfolio = Portfolio(
        job, ground.sample, ground.folds, deadline, notes, tune, save, checkpoint.trained
    )
    return portfolio.train(), tuner.trials


def _unseen_rows(prepared: Prepared, ground: Groundwork) -> Array:
    """Rows that the final model may score fairly: not sampled, and not before its training rows."""
    unseen = np.ones(len(prepared.labels), bool) if prepared.timeline is None else prepared.later
    unseen[ground.sample.rows] = False
    return np.flatnonzero(unseen)


def _closing_seconds(prepared: Prepared, ground: Groundwork, job: Job) -> float:
    """Time kept back for stacking, describing the columns, and scoring the held-out rows."""
    validated = min(len(ground.sample.labels), sum(len(data.fold.valid) for data in ground.folds))
    scored = len(_unseen_rows(prepared, ground)) if job.score_every_row else 0
    if prepared.test_start is not None:
        scored += min(int(np.count_nonzero(prepared.later)), _MOST_TEST_ROWS)
    described = 2e-4 * len(ground.schema.modelled)
    return 0.25 + 4e-6 * validated + described + min(3e-5 * scored / job.threads, job.budget / 3)


def _stacked(
    trained: list[Trained], ground: Groundwork, rows: Array, costs: dict[str, Array], job: Job
) -> tuple[Stack, Cut, Evidence]:
    sample, rng = ground.sample, np.random.default_rng([job.seed, 4])
    log_odds = np.column_stack([one.log_odds[rows] for one in trained])
    labels, weights = sample.labels[rows], sample.population_weights[rows]
    groups = None if sample.companions is None else sample.companions[rows]
    given = log_odds, labels, weights, job.recipe.stack, sample.timeline is not None
    probabilities = cross_fitted(*given, complements(deal(labels, groups, 5, rng)))
    measured = figures(probabilities, labels, weights, groups, _WIDEN)
    cut = choose_cut(job.recipe.rule, probabilities, labels, weights)
    flagged = cut.flags(probabilities, {name: c[sample.rows[rows]] for name, c in costs.items()})
    evidence = Evidence(ground.method, probabilities, labels, weights, flagged, measured)
    return fit_stack(*given), cut, evidence


def _tested(model: Model, ground: Groundwork, costs: dict[str, Array], job: Job) -> Evidence | None:
    """The out-of-time test. Past `_MOST_TEST_ROWS`, each class is thinned and weighted back."""
    prepared = ground.prepared
    if prepared.timeline is None or prepared.test_start is None:
        return None
    job.progress("Scoring the test period")
    rng, drawn, shares = np.random.default_rng([job.seed, 5]), [], np.ones(2)
    for label in (0, 1):
        rows = np.flatnonzero(prepared.tested & (prepared.labels == label))
        drawn.append(rng.choice(rows, min(len(rows), _MOST_TEST_ROWS // 2), replace=False))
        shares[label] = len(drawn[-1]) / len(rows) * (job.whole.kept[label] if job.whole else 1)
    rows = np.sort(np.concatenate(drawn))
    labels = prepared.labels[rows]
    weights = (1 if prepared.weights is None else prepared.weights[rows]) / shares[labels]
    scored = model.probabilities(ground.rows_at(rows), job.threads), labels, weights
    method = f"the test from {prepared.timeline.clock.written(prepared.test_start)}"
    groups = None if prepared.groups is None else prepared.groups[rows]
    flagged = model.cut.flags(scored[0], {name: cost[rows] for name, cost in costs.items()})
    return Evidence(method, *scored, flagged, figures(*scored, groups))


def _member(trained: Trained, used: bool, model: Model, rows: Array, trials: list[Trial]) -> Member:
    blocks, validation = model.text.blocks if model.text else [], model.validation
    place = {
        f: number for features in (model.features, blocks) for number, f in enumerate(features)
    }
    parts = [
        Part(np.array([place[feature] for feature in inputs]), predictor, offset)
        for inputs, predictor, offset in (trained.parts if used else [])
    ]
    if weights := [part.predictor for part in parts if isinstance(part.predictor, TextWeights)]:
        offset = float(np.mean([part.offset for part in parts]))
        parts = [Part(parts[0].columns, TextWeights.mean_of(weights), offset)]
    scored = trained.log_odds[rows], validation.labels, validation.weights
    quality = auc(curve(*scored)), mean_log_loss(*scored)
    return Member(trained.member.name, *quality, trained.seconds, trials, parts)


def _origin(prepared: Prepared, job: Job, sketch: Array) -> Origin:
    versions = {"oddsmith": __version__}
    for library in _LIBRARIES:
        try:
            versions[library] = version(library)
        except PackageNotFoundError:
            continue
    negatives, positives = map(round, class_counts(prepared) / (job.whole.kept if job.whole else 1))
    unlabelled = int(np.count_nonzero(prepared.labels == UNLABELLED))
    unlabelled += job.whole.unlabelled if job.whole else 0
    budget = None if job.recipe.plan else job.budget
    return Origin(negatives + positives, positives, unlabelled, 0.0, budget, versions, sketch)
