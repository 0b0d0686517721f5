"""A probability for each row of the input, from models that never saw it.

A row that sampling left out is scored by the fold that would have validated it. The final model is
steadier than any one fold's, so scoring negatives by it and positives by a fold would flatter every
cut.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Array, logit, sigmoid
from oddsmith.execution import spans
from oddsmith.features.keys import scrambled
from oddsmith.model.model import Model
from oddsmith.model.record import row_hashes
from oddsmith.model.stack import Stack
from oddsmith.training.alignment import Alignment, fold_model
from oddsmith.training.groundwork import Groundwork
from oddsmith.training.settling import Trained
from oddsmith.training.splits import in_hours
from oddsmith.training.stack import Calibration


def every_row(
    model: Model,
    trained: list[Trained],
    ground: Groundwork,
    validated: Array,
    blend: Stack,
    aligned: list[Alignment],
    calibration: Calibration,
    threads: int,
) -> Array:
    """NaN for rows that no fold validates, such as those before the first forward fold."""
    prepared, uncalibrated = ground.prepared, replace(model, stack=blend)
    total, times = np.zeros((2, len(prepared.labels)))
    for number, rows in _unsampled(model, ground):
        own = fold_model(uncalibrated, trained, ground, number)
        scored = own.probabilities(ground.rows_at(rows, ground.folds[number].fold.start), threads)
        total[rows] += aligned[number](logit(scored))
        times[rows] += 1
    probabilities = np.full(len(total), np.nan)
    probabilities[times > 0] = sigmoid(calibration(total[times > 0] / times[times > 0]))
    if len(later := np.flatnonzero(prepared.later)):
        scored = model.probabilities(ground.rows_at(later, prepared.test_start), threads)
        probabilities[later] = scored
    probabilities[ground.sample.rows[validated]] = model.validation.probabilities
    return probabilities


def _unsampled(model: Model, ground: Groundwork) -> Iterator[tuple[int, Array]]:
    """Each fold's number, and the rows outside the sample that are its to score."""
    prepared, sample, hours = ground.prepared, ground.sample, model.plan.forward.hours
    outside, timeline = ~prepared.later, prepared.timeline
    outside[sample.rows] = False
    if timeline and hours is not None:
        outside &= in_hours(timeline, hours)
    if not len(rows := np.flatnonzero(outside)):
        return
    twins = None if timeline else _twins(ground, rows)
    for number, fold in enumerate(data.fold for data in ground.folds):
        if timeline is None:
            inside = np.isin(twins, fold.valid)  # type: ignore[arg-type]
        elif fold.start is None:
            continue
        else:
            inside = (timeline.ticks[rows] >= fold.start) & (timeline.ticks[rows] < fold.end)
            if (groups := prepared.groups) is not None:
                inside &= ~np.isin(groups[rows], groups[sample.rows[fold.train]])
        if inside.any():
            yield number, rows[inside]


def _twins(ground: Groundwork, rows: Array) -> Array:
    """For each row, a sampled one whose folds it shares: of its group, a copy of it, or any."""
    prepared, sampled = ground.prepared, ground.sample.rows

    def keys(places: Array) -> Array:
        if prepared.groups is not None:
            return scrambled(prepared.groups[places].astype(float))
        if ground.sample.companions is None:
            return scrambled(places.astype(float))
        pieces = (places[span] for span in spans(len(places), 2**17))
        return np.concatenate([row_hashes(ground.schema.encode(prepared.frame, p)) for p in pieces])

    wanted, (known, first) = keys(rows), np.unique(keys(sampled), return_index=True)
    place = known.searchsorted(wanted).clip(max=len(known) - 1)
    return np.where(known[place] == wanted, first[place], (wanted % len(sampled)).astype(np.intp))
