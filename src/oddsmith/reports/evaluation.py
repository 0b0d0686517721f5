"""How a model does on new rows, and how those differ from the ones that it learnt from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.conversion import amounts
from oddsmith.data.frames import find_column, require_column
from oddsmith.data.labels import UNLABELLED
from oddsmith.data.levels import group_numbers
from oddsmith.data.spelling import Spelling
from oddsmith.decisions import figures
from oddsmith.errors import DataError
from oddsmith.model.model import Model
from oddsmith.model.record import Evidence
from oddsmith.reports import groups
from oddsmith.reports.drift import drift
from oddsmith.reports.summary import performance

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
    most_rows: int | None = None,
) -> tuple[dict[str, Any], Evidence | None]:
    """Past `most_rows`, each class is thinned and weighted back.

    Weights and groups come from the columns that held them at fit, where the data has them.
    """
    if frame.is_empty():
        raise DataError("there are no rows to evaluate. Check that it is the right file.")
    values = require_column(frame, by, "--by") if by else None
    labels, weights = _labels_and_weights(model, frame, spelling)
    notes, unlabelled = [*filter(None, [model.cut.note])], int((labels == UNLABELLED).sum())
    rows = model.rows(frame, spelling, history)
    compared = min(
        _COMPARED_ROWS, 5 * (most_rows or len(rows)), _COMPARED_CELLS // rows.typed.width
    )
    trained_on = model.origin.overlap(model.schema.encode(rows.typed.head(compared))) > 0.5
    if most_rows and frame.height > most_rows:
        drawn, worth = _drawn(labels, most_rows)
        notes.append(
            f"Measured on {len(drawn):,} of {frame.height:,} rows, weighted to stand for all."
        )
        rows, frame, labels, weights = (
            rows.part(drawn),
            frame[drawn],
            labels[drawn],
            weights[drawn] * worth,
        )
        values = None if values is None else values.gather(drawn)
    probabilities = model.probabilities(rows)
    scored = groups.Scored(
        probabilities, model.flags(frame, probabilities, spelling), labels, weights
    )

    evidence = _evidence(model, frame, scored)
    if evidence is None:
        notes.append(f"AUC and the like need labels of both classes in {model.target!r}.")
    notes += [_TRAINING_DATA] * trained_on + [groups.CAVEAT] * bool(by)
    dates = [model.schema.time, *(c.name for c in model.schema.modelled if c.kind == "date")]
    time = next(filter(None, dates), None)
    some = slice(None, None, 1 + len(rows) // compared)
    result = {
        "target": model.target,
        "positive": model.classes.positive,
        "negative": model.classes.negative,
        "rule": model.cut.rule,
        "threshold": model.cut.threshold,
        **dict.fromkeys(("auc", "average_precision", "log_loss")),
        "rows": 0,
        "flagged": float(np.average(scored.flagged, weights=weights)),
        **(performance(evidence, screening=bool(model.text)) if evidence else {}),
        "unlabelled": unlabelled,
        "training_data": trained_on,
        "drift": drift(model, rows.part(some).table(), probabilities[some], weights[some]),
        "period_column": time,
        "periods": groups.by_period(scored, rows.typed.get_column(time)) if time else [],
        "by": by,
        "groups": [] if values is None else groups.by_value(scored, values),
        "notes": notes,
    }
    return result, evidence


def _labels_and_weights(
    model: Model, frame: pl.DataFrame, spelling: Spelling
) -> tuple[Array, Array]:
    labels, weights = np.full(frame.height, UNLABELLED, np.int8), np.ones(frame.height)
    if target := find_column(frame, model.target):
        labels = model.classes.encode(frame.get_column(target))
    if weight := find_column(frame, model.weight):
        weights = amounts(frame.get_column(weight), "weight", spelling.over(model.schema.spelling))
        if not weights.any():
            raise DataError("every weight is zero. Give some rows a weight above 0.", weight)
    return labels, weights


def _evidence(model: Model, frame: pl.DataFrame, scored: groups.Scored) -> Evidence | None:
    known = (scored.labels != UNLABELLED) & (scored.weights > 0)
    if len(np.unique(scored.labels[known])) < 2:
        return None
    group = find_column(frame, model.group)
    together = group_numbers(frame.get_column(group))[known] if group else None
    given = scored.probabilities[known], scored.labels[known], scored.weights[known]
    return Evidence("these rows", *given, scored.flagged[known], figures(*given, together))


def _drawn(labels: Array, most: int) -> tuple[Array, Array]:
    """Rows drawn as evenly as may be from each kind of label, and how many each stands for."""
    rng, drawn, worth = np.random.default_rng(0), list[Array](), np.ones(3)
    kinds = sorted((np.flatnonzero(labels == label) for label in (0, 1, UNLABELLED)), key=len)
    for left, rows in zip((3, 2, 1), kinds, strict=True):
        drawn.append(
            rng.choice(rows, min(len(rows), (most - sum(map(len, drawn))) // left), replace=False)
        )
        worth[labels[rows[:1]]] = len(rows) / max(len(drawn[-1]), 1)
    rows = np.sort(np.concatenate(drawn))
    return rows, worth[labels[rows]]
