"""How a model does on new rows, and how those differ from the ones that it learnt from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.conversion import weights_in
from oddsmith.data.dataset import balanced, draw
from oddsmith.data.frames import find_column, folded_name, require_column
from oddsmith.data.identifiers import holds_identifiers
from oddsmith.data.labels import UNLABELLED
from oddsmith.data.levels import group_numbers
from oddsmith.data.rows import Rows
from oddsmith.data.spelling import Spelling
from oddsmith.data.table import Table
from oddsmith.data.timeline import Timeline
from oddsmith.data.times import as_times
from oddsmith.decisions.held_out import Labelled
from oddsmith.decisions.rules import parse_rule
from oddsmith.errors import DataError, OddsmithError
from oddsmith.model.evidence import Evidence
from oddsmith.model.model import Model
from oddsmith.model.provenance import row_hashes
from oddsmith.model.request import Moment
from oddsmith.recipes.durations import delay_parts
from oddsmith.reports import groups
from oddsmith.reports.drift import drift
from oddsmith.reports.summary import cut_of, performance

_COMPARED_ROWS, _COMPARED_CELLS = 500_000, 10_000_000
_TRAINING_DATA = (
    "This looks like the training data, so these figures flatter the model. Use new rows, or the "
    "validation figures from oddsmith inspect."
)


def evaluate(
    model: Model,
    frame: pl.DataFrame,
    spelling: Spelling,
    history: Sequence[pl.DataFrame] = (),
    by: str | None = None,
    labels_as_of: Moment | None = None,
    most_rows: int | None = None,
) -> tuple[dict[str, Any], Evidence | None]:
    """Past `most_rows`, each class is thinned and weighted back.

    Weights and groups come from the columns that held them at fit, where the data has them.
    """
    if frame.is_empty():
        raise DataError("there are no rows to evaluate. Check that it is the right file.")
    values = require_column(frame, by, "--by") if by else None
    spelling = model.schema.spelling_of(frame, spelling, {model.request.weight or "": "number"})
    labels, weights = _labels_and_weights(model, frame, spelling)
    is_private = values is not None and _is_private(model, values)
    times = _times(model, frame, spelling)
    young, as_of = _young(model, times, labels, labels_as_of, spelling)
    notes, unlabelled = [*filter(None, [model.cut.note])], int((labels == UNLABELLED).sum())
    rows, immature = model.rows(frame, spelling, history), int(young.sum())
    pieces, hashed = model.pipeline.pieces(rows), None
    if most_rows and frame.height > most_rows:
        # A draw of the training file shares few rows with the fit's own draw of it.
        hashed = np.concatenate([row_hashes(piece.parsed(None)) for piece in pieces])
        drawn, worth = _drawn(labels, most_rows)
        notes.append(
            f"Measured on {len(drawn):,} of {frame.height:,} rows, weighted to stand for all."
        )
        pieces, frame = model.pipeline.pieces(rows.part(drawn)), frame[drawn]
        labels, weights, young = labels[drawn], weights[drawn] * worth, young[drawn]
        values, times = (None if one is None else one.gather(drawn) for one in (values, times))
    step = 1 + frame.height // min(_COMPARED_ROWS, _COMPARED_CELLS // rows.typed.width)
    probabilities, compared, of_scored = _scored(model, pieces, step)
    trained_on = model.origin.overlap(of_scored if hashed is None else hashed) > 0.5
    if labels_as_of is None and not _lack_positives(young, probabilities, labels, weights):
        immature = 0
    elif immature:
        labels = np.where(young, np.int8(UNLABELLED), labels)
    costs = model.costs(frame, spelling)
    group, flagged = find_column(frame, model.request.group), model.cut.flags(probabilities, costs)
    together = group_numbers(frame.get_column(group)) if group else None
    scored, evidence = Labelled(probabilities, labels, weights, together, None, costs), None

    if (known := scored.part(counted := (labels != UNLABELLED) & (weights > 0))).rarer:
        rule = parse_rule(model.cut.rule)
        evidence = Evidence.of("these rows", known).decided(rule, flagged[counted], known.costs)
    else:
        notes.append(f"AUC and the like need labels of both classes in {model.target!r}.")
    notes += [_TRAINING_DATA] * trained_on + [groups.CAVEAT] * bool(by)
    result = {
        "target": model.target,
        "positive": model.classes.positive,
        "negative": model.classes.negative,
        **cut_of(model.cut),
        **dict.fromkeys(("auc", "average_precision", "log_loss")),
        "rows": 0,
        "flagged": float(np.average(flagged, weights=weights)),
        **(performance(evidence, screening=bool(model.text)) if evidence else {}),
        "unlabelled": unlabelled,
        "immature": immature,
        "labels_as_of": as_of,
        "training_data": trained_on,
        "drift": drift(model, compared, probabilities[::step], weights[::step]),
        "period_column": None if times is None else times.name,
        "periods": [] if times is None else groups.by_period(scored, flagged, times),
        "by": by,
        "groups": [] if values is None else groups.by_value(scored, flagged, values, is_private),
        "notes": notes,
    }
    return result, evidence


def _labels_and_weights(
    model: Model, frame: pl.DataFrame, spelling: Spelling
) -> tuple[Array, Array]:
    labels, weights = np.full(frame.height, UNLABELLED, np.int8), np.ones(frame.height)
    if target := find_column(frame, model.target):
        labels = model.classes.encode(frame.get_column(target))
    if weight := find_column(frame, model.request.weight):
        weights = weights_in(frame.get_column(weight), spelling)
    return labels, weights


def _times(model: Model, frame: pl.DataFrame, spelling: Spelling) -> pl.Series | None:
    """The time column, where the data has it; or else the first date."""
    dates = (column.name for column in model.schema.modelled if column.kind == "date")
    for name in filter(None, [model.schema.time, *dates]):
        if found := find_column(frame, name):
            return as_times(frame.get_column(found), spelling, complete=False).alias(name)
    return None


def _young(
    model: Model, times: pl.Series | None, labels: Array, as_of: Moment | None, spelling: Spelling
) -> tuple[Array, str | None]:
    """Labelled rows that were younger than the model's label delay when the labels were drawn."""
    delay = model.request.label_delay
    duration = delay_parts(delay)[1] if delay else None
    is_timed = times is not None and times.name == model.schema.time and times.count()
    if as_of is not None and not is_timed:
        raise OddsmithError("--labels-as-of needs a model fitted with --time, and that column.")
    if times is None or not is_timed or (as_of is None and not duration):
        return np.zeros(len(labels), bool), None
    timeline = Timeline.of(times, pl.DataFrame(), labels, duration or "0s", spelling)
    clock, present = timeline.clock, times.is_not_null().to_numpy()
    last = int(clock.ticks[present].max())
    tick = last if as_of is None else clock.tick_of(as_of, spelling, "--labels-as-of")
    return present & (labels != UNLABELLED) & ~timeline.known_by(tick), clock.written(tick)


def _lack_positives(young: Array, probabilities: Array, labels: Array, weights: Array) -> bool:
    """Whether the young rows have fewer than chance allows, beside the older ones and the model.

    New rows are often labelled long after the last of them, and should then all count.
    """
    older = ~young & (labels != UNLABELLED)
    found, expected, variance = (
        np.array([values[rows].sum() for rows in (young, older)])
        for values in (weights * labels, weights * probabilities, weights**2 * probabilities)
    )
    ratio = (found[1] + 1) / (expected[1] + 1)
    spread = ratio * variance[0] * (1 + (expected[0] / expected[1] if expected[1] else 0))
    return bool(found[0] < ratio * expected[0] - 1.96 * np.sqrt(spread))


def _drawn(labels: Array, most: int) -> tuple[Array, Array]:
    """Rows drawn as evenly as may be from each kind of label, and how many each stands for."""
    kinds = labels % 3  # No label is a third kind.
    counts = np.bincount(kinds, minlength=3)
    sizes = balanced(counts, most).astype(int)
    rows = draw(kinds, sizes, np.random.default_rng(0))
    return rows, (counts / np.maximum(sizes, 1))[kinds[rows]]


def _is_private(model: Model, values: pl.Series) -> bool:
    own = (c for c in model.schema.columns if folded_name(c.name) == folded_name(values.name))
    return any(c.is_private or c.kind in ("entity", "id") for c in own) or holds_identifiers(values)


def _scored(model: Model, pieces: list[Rows], step: int) -> tuple[Array, Table, Array]:
    """The probabilities, the profiled features of each `step`-th row, and the rows' hashes."""
    found, kept, hashed, start, width = [], [], [], 0, len(model.profile.columns)
    for piece in pieces:
        hashed.append(row_hashes(parsed := piece.parsed(None)))
        found.append(model.scored(table := model.pipeline.table(piece, None, parsed), None))
        kept.append(table.values[-start % step :: step, :width].copy())
        start += len(piece)
    compared = Table(model.features[:width], np.vstack(kept))
    return np.concatenate(found), compared, np.concatenate(hashed)
