"""How a model does on labelled rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.data.conversion import amounts
from oddsmith.data.frames import find_column, require_column
from oddsmith.data.labels import UNLABELLED
from oddsmith.data.levels import group_numbers
from oddsmith.data.spelling import Spelling
from oddsmith.decisions import figures
from oddsmith.errors import DataError
from oddsmith.model.model import Model
from oddsmith.model.record import Evidence
from oddsmith.reports.summary import performance

_COMPARED_ROWS = 2_000_000


def evaluate(
    model: Model, frame: pl.DataFrame, spelling: Spelling, history: Sequence[pl.DataFrame] = ()
) -> dict[str, Any]:
    """Weights and groups come from the columns that held them at fit, where the data has them."""
    labels = model.classes.encode(require_column(frame, model.target, "the target"))
    weights, groups = np.ones(frame.height), None
    notes = [model.cut.note] if model.cut.note else []
    if weight := find_column(frame, model.weight):
        weights = amounts(frame.get_column(weight), "weight", spelling.over(model.schema.spelling))
    known = (labels != UNLABELLED) & (weights > 0)
    if len(np.unique(labels[known])) < 2:
        raise DataError("these figures need rows of both classes. Add some.", model.target)
    if group := find_column(frame, model.group):
        groups = group_numbers(frame.get_column(group))[known]

    rows = model.rows(frame, spelling, history)
    probabilities = model.probabilities(rows)
    scored = probabilities[known], labels[known], weights[known]
    flagged = model.flags(frame, probabilities, spelling)[known]
    evidence = Evidence("these rows", *scored, flagged, figures(*scored, groups))
    trained_on = model.origin.overlap(model.schema.encode(rows.typed.head(_COMPARED_ROWS)))
    if trained_on > 0.5:
        notes.append(
            "This looks like the training data, so these figures flatter the model. Use new rows, "
            "or the validation figures from oddsmith inspect."
        )
    return {
        "target": model.target,
        "positive": model.classes.positive,
        "negative": model.classes.negative,
        "rule": model.cut.rule,
        "threshold": model.cut.threshold,
        **performance(evidence),
        "unlabelled": int((labels == UNLABELLED).sum()),
        "training_data": trained_on > 0.5,
        "notes": notes,
    }
