"""Folds' scores on the scale of the final model's, and a score for every row.

Calibration and cuts are learnt from the folds' scores, and applied to a model that is their mean or
a refit. A mean is steadier and a refit bolder, so the same threshold would flag another share of
rows. Both are therefore run on made-up rows, and their quantiles matched. No label is read.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.arrays import Array, logit, sigmoid
from oddsmith.data.table import Table
from oddsmith.execution import spans
from oddsmith.features.keys import scrambled
from oddsmith.learners.text_linear import TextWeights
from oddsmith.model.ensemble import Ensemble
from oddsmith.model.member import Part
from oddsmith.model.pipeline import Pipeline
from oddsmith.model.provenance import row_hashes
from oddsmith.training.cross_validation import Fitting, TrainedMember
from oddsmith.training.folds import in_hours
from oddsmith.training.inputs import TrainingData
from oddsmith.training.pipeline import Pipelines
from oddsmith.training.stack import Calibration

_SWAPPED = 0.3
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 2000, 20_000, 2_000_000
_SHARES = np.array([0, *sigmoid(np.arange(-3, 7.5, 0.75)), 1])


@dataclass(frozen=True)
class Alignment:
    """What to add at each of these rising log odds of a fold.

    `steadier` is the spread of a fold's log odds over that of the folds' mean.
    """

    knots: Array
    shifts: Array
    steadier: float = 1.0

    @classmethod
    def of(cls, own: Array, final: Array, weights: Array) -> Self:
        """Matches the means of the same slices of each ranking, which are finer at the top."""

        def means(scores: Array) -> Array:
            order = np.argsort(scores)
            reached, summed = (
                np.append(0, np.cumsum(v[order])) for v in (weights, weights * scores)
            )
            ends = _SHARES * reached[-1]
            return np.diff(np.interp(ends, reached, summed)) / np.diff(ends)

        knots, wanted = means(own), means(final)
        wanted += 1e-3 * (knots - knots.mean())  # So that no two scores become one.
        knots, slices = np.unique(knots.round(9), return_inverse=True)
        sizes = np.diff(_SHARES)
        return cls(knots, np.bincount(slices, wanted * sizes) / np.bincount(slices, sizes) - knots)

    def __call__(self, log_odds: Array) -> Array:
        return log_odds + np.interp(log_odds, self.knots, self.shifts)


def parts_in(pipeline: Pipeline, fits: list[Fitting]) -> list[Part]:
    """The predictors, with their inputs found among the pipeline's."""
    place = {f: n for own in (pipeline.features, pipeline.blocks) for n, f in enumerate(own)}
    parts = [
        Part(np.array([place[f] for f in inputs]), one, offset) for inputs, one, offset in fits
    ]
    if weights := [part.predictor for part in parts if isinstance(part.predictor, TextWeights)]:
        offset = float(np.mean([part.offset for part in parts]))
        return [Part(parts[0].columns, TextWeights.mean_of(weights), offset)]
    return parts


def fold_model(
    model: Ensemble,
    trained: list[TrainedMember],
    pipelines: Pipelines,
    number: int,
    unseen: Array | None = None,
) -> Ensemble:
    """As one fold has it, with its predictors, and encodings that lack the rows `unseen`."""
    data = pipelines.folds[number]
    sources = data.fold.train if unseen is None else np.setdiff1d(data.fold.train, unseen)
    pipeline = pipelines.of([data], sources)
    members = [
        replace(member, parts=parts_in(pipeline, one.of_fold(number)) if member.parts else [])
        for member, one in zip(model.members, trained, strict=True)
    ]
    return Ensemble(pipeline, members, model.stack)


def made_up_rows(pipelines: Pipelines) -> int:
    """It depends on the sample alone, so that a plan repeats it."""
    rows, width = pipelines.sample.table.values.shape
    return int(min(np.clip(rows // 4, _FEWEST_ROWS, _MOST_ROWS), max(500, _MOST_CELLS // width)))


def alignments(
    model: Ensemble, trained: list[TrainedMember], pipelines: Pipelines, threads: int
) -> list[Alignment]:
    """One for each fold that validates. The `model`'s stack is not calibrated yet."""
    folds = [data.fold for data in pipelines.folds if len(data.fold.valid)]
    forward, rng = (
        pipelines.sample.timeline is not None,
        np.random.default_rng([pipelines.encoder.seed, 11]),
    )
    # A text's terms cannot be made up, and on its own rows a mean of folds only seems steadier.
    if not model.stack.weights.any() or (model.pipeline.blocks and not forward):
        return [Alignment(np.zeros(1), np.zeros(1))] * len(folds)
    every, unseen = np.arange(len(pipelines.sample.labels)), None
    among = folds[0].train if forward else every
    if forward and len(model.pipeline.steps) > len(pipelines.shared.steps):
        # Encodings that know a row put it where no later row is, and there two fits may disagree.
        among = unseen = among[np.argsort(pipelines.sample.labels[among], kind="stable")[::-4]]
        model = replace(model, pipeline=pipelines.of(pipelines.folds, np.setdiff1d(every, unseen)))
    table, rows, weights = _made_up(model, pipelines, among, rng)
    final = logit(model.scored(table, threads))

    def by_fold(number: int, places: Array | slice) -> Array:
        own = fold_model(model, trained, pipelines, number, unseen)
        return logit(own.scored(table.part(places), threads))

    if forward:
        return [Alignment.of(by_fold(n, slice(None)), final, weights) for n in range(len(folds))]
    # Each row goes to one fold of each repeat. The next fold has learnt from it, as the mean has.
    total, times = np.zeros((2, len(rows)))
    per_repeat = max(len(folds) // pipelines.encoder.recipe.validation.repeats, 1)
    for number, fold in enumerate(folds):
        following = number - number % per_repeat + (number + 1) % per_repeat
        places = np.flatnonzero(np.isin(rows, fold.valid) | (len(folds) == 1))
        if len(places):
            total[places] += by_fold(following, places)
            times[places] += 1
    own, of_mean = (np.cov(scores, aweights=weights) + 1e-12 for scores in (total / times, final))
    steadier = float(np.sqrt(np.clip(own / of_mean, 1, per_repeat)))
    return [replace(Alignment.of(total / times, final, weights), steadier=steadier)] * len(folds)


def _made_up(
    model: Ensemble, pipelines: Pipelines, among: Array, rng: np.random.Generator
) -> tuple[Table, Array, Array]:
    """Training rows with some values from another row, so that no model knows them by heart.

    Also their places and weights. A third are of the rarer class, to fill its end of the ranking.
    """
    sample, count = pipelines.sample, made_up_rows(pipelines)
    weights, labels = sample.population_weights[among], sample.labels[among]
    usual = weights / weights.sum()
    chances = (usual + usual / np.bincount(labels, usual)[labels]) / 3
    chances /= chances.sum()
    own, other = (rng.choice(len(among), count, p=p) for p in (chances, usual))
    table = model.pipeline.before_derivations(sample.table, among[own])
    swapped = rng.random(table.values.shape) < _SWAPPED
    swapped[np.arange(count), rng.integers(swapped.shape[1], size=count)] = True
    values = np.where(swapped, sample.table.values[among[other], : swapped.shape[1]], table.values)
    return replace(table, values=values), among[own], usual[own] / chances[own]


def every_row(
    model: Ensemble,
    trained: list[TrainedMember],
    pipelines: Pipelines,
    data: TrainingData,
    aligned: list[Alignment],
    calibration: Calibration,
    threads: int,
) -> Array:
    """Probabilities of the rows outside the sample, from the uncalibrated `model`; else NaN.

    Each is scored by the fold that would have validated it. The final model is steadier than any
    one fold's, so scoring negatives by it and positives by a fold would flatter every cut.
    """
    total, times = np.zeros((2, len(data.every)))
    for number, rows in _unsampled(data, pipelines):
        own = fold_model(model, trained, pipelines, number)
        scored = own.probabilities(
            pipelines.rows_at(rows, pipelines.folds[number].fold.start), threads
        )
        total[rows] += aligned[number](logit(scored))
        times[rows] += 1
    probabilities = np.full(len(total), np.nan)
    probabilities[times > 0] = sigmoid(calibration(total[times > 0] / times[times > 0]))
    if len(later := np.flatnonzero(data.later)):
        final = replace(model, stack=calibration.after(model.stack))
        scored = final.probabilities(pipelines.rows_at(later, data.test_start), threads)
        probabilities[later] = scored
    return probabilities


def _unsampled(data: TrainingData, pipelines: Pipelines) -> Iterator[tuple[int, Array]]:
    """Each fold's number, and the rows outside the sample that are its to score."""
    sample, hours = pipelines.sample, pipelines.encoder.recipe.forward.hours
    outside, timeline = ~data.later, data.every.timeline
    outside[sample.rows] = False
    if timeline and hours is not None:
        outside &= in_hours(timeline, hours)
    if not len(rows := np.flatnonzero(outside)):
        return
    twins = None if timeline else _twins(data, pipelines, rows)
    for number, fold in enumerate(one.fold for one in pipelines.folds):
        if timeline is None:
            inside = np.isin(twins, fold.valid)  # type: ignore[arg-type]
        elif fold.start is None:
            continue
        else:
            inside = (timeline.ticks[rows] >= fold.start) & (timeline.ticks[rows] < fold.end)
            if (groups := data.every.groups) is not None:
                inside &= ~np.isin(groups[rows], groups[sample.rows[fold.train]])
        if inside.any():
            yield number, rows[inside]


def _twins(data: TrainingData, pipelines: Pipelines, rows: Array) -> Array:
    """For each row, a sampled one whose folds it shares: of its group, a copy of it, or any."""
    sampled, schema = pipelines.sample.rows, pipelines.shared.schema

    def keys(places: Array) -> Array:
        if data.every.groups is not None:
            return scrambled(data.every.groups[places].astype(float))
        if pipelines.sample.groups is None:
            return scrambled(places.astype(float))
        pieces = (places[span] for span in spans(len(places), 2**17))
        return np.concatenate([row_hashes(schema.encode(data.typed, p)) for p in pieces])

    wanted, (known, first) = keys(rows), np.unique(keys(sampled), return_index=True)
    place = known.searchsorted(wanted).clip(max=len(known) - 1)
    return np.where(known[place] == wanted, first[place], (wanted % len(sampled)).astype(np.intp))
