"""Noticing that the rate moves with a date that the user did not name as the time."""

import shlex

import numpy as np
import polars as pl

from oddsmith.data.infer import dates_in
from oddsmith.decisions.shares import Confusion
from oddsmith.training.preparation import Prepared
from oddsmith.training.sample import Sample

_PERIODS = 4
_BY_LUCK = 1e-3
_NOTICEABLE = 1.25
_MOST_ROWS = 200_000
_MOST_COLUMNS = 20


def drift_notes(prepared: Prepared, sample: Sample) -> list[str]:
    """For the date along which the rate moves most surely. An ignored column counts too."""
    names = [name for name, kind in prepared.kinds.items() if kind == "date"]
    names += [name for name, kind in prepared.kinds.items() if kind == "ignored"]
    step, found = 1 + len(sample.rows) // _MOST_ROWS, []
    for name in names[:_MOST_COLUMNS] if prepared.timeline is None else []:
        dates = dates_in(prepared.frame.get_column(name).gather(sample.rows[::step]))
        if dates is None:
            continue
        rows = step * dates.is_not_null().arg_true().to_numpy().astype(int)
        labels, weights = sample.labels[rows], sample.population_weights[rows]
        ticks = dates.drop_nulls().cast(pl.Int64).to_numpy()
        edges = np.quantile(ticks, np.arange(1, _PERIODS) / _PERIODS, method="lower")
        periods = np.unique(np.searchsorted(edges, ticks), return_inverse=True)[1]
        rates = np.bincount(periods, labels * weights) / np.bincount(periods, weights)
        groups = None if sample.companions is None else sample.companions[rows]
        confusion = Confusion(labels, weights, np.zeros(len(rows), bool), groups)
        odds = rates / np.maximum(1 - rates, 1e-9)
        if odds.max() > _NOTICEABLE * odds.min():
            found.append((confusion.agreement("positive_rate", periods), name, rates.tolist()))
    if not found or min(found)[0] > _BY_LUCK:
        return []
    _, name, shares = min(found)
    return [
        f"The positive rate drifts with {name!r}: from the earliest rows to the latest it is "
        f"{', '.join(f'{share:.2%}' for share in shares)}. These figures mix the periods, so they "
        f"are optimistic for later rows. If that is when rows happened, add --time "
        f"{shlex.quote(name)} (in Python, time=)."
    ]
