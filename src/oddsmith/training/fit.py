"""The stages of a fit, in order."""

from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version

import numpy as np
import polars as pl
import scipy.linalg  # noqa: F401  Loaded now, so that its BLAS is held to one thread too.
from threadpoolctl import threadpool_limits

from oddsmith import __version__
from oddsmith.arrays import Array, mean_log_loss
from oddsmith.data.labels import UNLABELLED
from oddsmith.data.schema import Schema
from oddsmith.data.table import Feature
from oddsmith.decisions import curve, figures, parse_rule
from oddsmith.decisions.calibration import Affine
from oddsmith.decisions.metrics import auc
from oddsmith.errors import OddsmithError
from oddsmith.execution import Deadline, each
from oddsmith.features.calendar import Calendar
from oddsmith.model.model import Derivation, Member, Model, Part, cut_for
from oddsmith.model.record import Evidence, Origin, row_hashes
from oddsmith.recipes.schema import Recipe
from oddsmith.training.fold_features import FeatureMaker
from oddsmith.training.job import Job
from oddsmith.training.portfolio import Portfolio, Trained
from oddsmith.training.preparation import Prepared, prepare
from oddsmith.training.sample import Sample, class_counts, draw, repeated_rows
from oddsmith.training.sizing import sized
from oddsmith.training.splits import complements, deal, make_folds
from oddsmith.training.stack import cross_fitted, fit_stack

# Folds share training rows, so a cross-validated figure varies more than one on fresh rows.
_WIDEN = 1.3
_LIBRARIES = ("numpy", "polars", "scikit-learn", "lightgbm", "catboost", "xgboost", "xgboost-cpu")


@dataclass(frozen=True)
class Fitted:
    """`probabilities` has one for each input row from models that never saw it, or NaN."""

    model: Model
    probabilities: Array

    def out_of_fold(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Those probabilities, beside the columns that identify, weigh and label each row."""
        model = self.model
        ids = [column.name for column in model.schema.columns if column.kind == "id"]
        keep = [*ids, *filter(None, [model.group, model.weight]), model.target]
        return model.scores(frame, self.probabilities, keep)


def fit(frame: pl.DataFrame, job: Job, deadline: Deadline | None = None) -> Fitted:
    """Fit a model. Pass `deadline` if some of the budget has already been spent."""
    # Folds run side by side, one thread each.
    with threadpool_limits(1, "blas"):
        return _fit(frame, job, deadline or Deadline(job.budget))


def _fit(frame: pl.DataFrame, job: Job, deadline: Deadline) -> Fitted:
    notes: list[str] = []
    rng = np.random.default_rng(job.seed)
    job.progress("Typing columns")
    prepared = prepare(frame, job)
    job = replace(job, recipe=_resolved(prepared, job))

    job.progress("Building features")
    schema, derivations, sample, sketch = _sampled(prepared, job, rng, notes)
    folds, method = make_folds(sample, job.recipe.validation, rng)
    maker = FeatureMaker(sample, job.recipe, job.seed)
    fold_features = each(maker.for_fold, enumerate(folds), job.threads)
    encodings = maker.for_scoring(fold_features)

    closing = 0.1 + 4e-6 * len(np.unique(np.concatenate([fold.valid for fold in folds])))
    trained = Portfolio(job, sample, fold_features, deadline.within(deadline.left - closing), notes).train()

    job.progress("Stacking and calibrating")
    validated = np.flatnonzero(~np.isnan(trained[0].log_odds))
    stack, validation = _stacked(trained, sample, validated, method, job, rng)
    if not stack.slopes.any():
        notes.append("No member did better than chance, so every row gets the base rate.")
    features = [*sample.table.features, *(f for encoding in encodings for f in encoding.features)]
    members = [
        _member(one, weight, features, validated, validation)
        for one, weight in zip(trained, stack.slopes, strict=True)
    ]
    ran = {"plan": True, "seed": job.seed, "members": [one.member for one in trained]}
    model = Model(
        prepared.target,
        prepared.classes,
        job.weight,
        job.group,
        schema,
        derivations,
        encodings,
        members,
        stack.intercept,
        cut_for(job.recipe.rule, validation),
        validation,
        job.recipe.model_copy(update=ran),
        _origin(prepared, job, deadline, sketch),
        notes,
    )
    out_of_fold = np.full(frame.height if job.score_every_row else 0, np.nan)
    if job.score_every_row:
        unsampled = np.setdiff1d(np.arange(frame.height), sample.rows, assume_unique=True)
        out_of_fold[unsampled] = model.probabilities(schema.encode(prepared.frame, unsampled))
        out_of_fold[sample.rows[validated]] = validation.probabilities
    return Fitted(model, out_of_fold)


def _resolved(prepared: Prepared, job: Job) -> Recipe:
    """The recipe with its rule, sampling and validation settled for this data and budget."""
    negatives, positives = map(int, class_counts(prepared))
    rule = job.rule or (positives > negatives and job.recipe.majority_rule) or job.recipe.rule
    if parse_rule(rule).kind == "count":
        raise OddsmithError(
            f"The rule {rule!r} depends on the batch. Use a share such as top:2%, or apply it to "
            "a file of scores with oddsmith decide."
        )
    width = max(8, sum(kind not in ("id", "ignored") for kind in prepared.kinds.values()))
    counts = max(negatives, positives), min(negatives, positives)
    recipe = sized(job.recipe, *counts, width, job.budget * job.threads, job.score_every_row)
    return recipe.model_copy(update={"rule": rule, "majority_rule": None})


def _sampled(
    prepared: Prepared, job: Job, rng: np.random.Generator, notes: list[str]
) -> tuple[Schema, list[Derivation], Sample, Array]:
    rows, kept = draw(prepared, job.recipe.sampling, rng)
    if kept.min() < 1:
        notes.append(
            f"Sampled {kept[0]:.1%} of the negatives and {kept[1]:.1%} of the positives; "
            "probabilities and figures are corrected for that."
        )
    schema = prepared.schema(rows)
    table, labels = schema.encode(prepared.frame, rows), prepared.labels[rows]
    hashed = row_hashes(table)
    companions = repeated_rows(hashed, labels) if prepared.groups is None else prepared.groups[rows]
    calendar = Calendar.fit(table, [c.name for c in schema.columns if c.kind == "date"])
    table = table.widened(calendar.features, calendar.transform(table))
    weights = np.ones(len(rows)) if prepared.weights is None else prepared.weights[rows]
    sample = Sample(rows, table, labels, weights / weights.mean(), kept, companions)
    return schema, [calendar] if calendar.features else [], sample, Origin.sketch_of(hashed)


def _stacked(
    trained: list[Trained],
    sample: Sample,
    rows: Array,
    method: str,
    job: Job,
    rng: np.random.Generator,
) -> tuple[Affine, Evidence]:
    log_odds = np.column_stack([one.log_odds[rows] for one in trained])
    labels, weights = sample.labels[rows], sample.population_weights[rows]
    groups = None if sample.companions is None else sample.companions[rows]
    given = log_odds, labels, weights, job.recipe.stack
    probabilities = cross_fitted(*given, complements(deal(labels, groups, 5, rng)))
    measured = figures(probabilities, labels, weights, groups, _WIDEN)
    return fit_stack(*given), Evidence(method, probabilities, labels, weights, measured)


def _member(
    trained: Trained, weight: float, features: list[Feature], rows: Array, validation: Evidence
) -> Member:
    place = {feature: position for position, feature in enumerate(features)}
    parts = [
        Part(np.array([place[feature] for feature in inputs]), predictor, offset)
        for inputs, predictor, offset in (trained.parts if weight else [])
    ]
    scored = trained.log_odds[rows], validation.labels, validation.weights
    quality = auc(curve(*scored)), mean_log_loss(*scored)
    return Member(trained.member.name, float(weight), *quality, trained.seconds, parts)


def _origin(prepared: Prepared, job: Job, deadline: Deadline, sketch: Array) -> Origin:
    versions = {"oddsmith": __version__}
    for library in _LIBRARIES:
        try:
            versions[library] = version(library)
        except PackageNotFoundError:
            continue
    counts = class_counts(prepared)
    unlabelled = int(np.count_nonzero(prepared.labels == UNLABELLED))
    budget = None if job.recipe.plan else job.budget
    return Origin(
        int(counts.sum()), int(counts[1]), unlabelled, deadline.spent, budget, versions, sketch
    )
