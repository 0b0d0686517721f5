"""Describing the training rows, and what the model makes of each column."""

from dataclasses import replace

import numpy as np

from oddsmith.arrays import Array
from oddsmith.binning import bins_of, evenly, quantile_edges
from oddsmith.data.dataset import Dataset
from oddsmith.data.schema import Schema
from oddsmith.data.table import Feature
from oddsmith.methods.significance import level_z
from oddsmith.model.contributions import Explainer
from oddsmith.model.ensemble import Ensemble
from oddsmith.model.profile import ColumnProfile, MarkedLevel, Profile
from oddsmith.recipes.schema import Plan

_COUNTED_CELLS = 2_000_000
_EXPLAINED_ROWS = 800
_LEVELS = 15
_FEWEST_IN_A_LEVEL = 20
_MOST_MARKED = 20


def profile_of(model: Ensemble, sample: Dataset, plan: Plan, threads: int) -> Profile:
    """Contributions are rough, and from each member's first part: they are only averaged."""
    rng, count = np.random.default_rng([plan.seed, 9]), len(sample.labels)
    explainer = Explainer(
        replace(model, members=[replace(m, parts=m.parts[:1]) for m in model.members]), True
    )
    causes, all_weights = explainer.causes, sample.population_weights
    rows = np.sort(
        rng.choice(count, min(count, max(2000, _COUNTED_CELLS // len(causes))), replace=False)
    )
    explained = rng.permutation(len(rows))[:_EXPLAINED_ROWS]

    table = model.pipeline.before_derivations(sample.table, rows[explained])
    parts, weights = explainer.explained(table, threads).parts, all_weights[rows]
    parts -= np.average(parts, axis=0, weights=weights[explained])

    columns, marked, labels = [], [], sample.labels[rows]
    for place, (name, feature) in enumerate(zip(causes, sample.table.features, strict=False)):
        values = sample.table.values[rows, place]
        edges = _edges(feature, values)
        bins, size = bins_of(values, edges), len(edges) + 2
        effects = _means(bins[explained], parts[:, place], weights[explained], size, 3)
        shares = np.bincount(bins, weights, size) / weights.sum()
        columns.append(
            ColumnProfile(name, edges, shares, _means(bins, labels, weights, size, 1), effects)
        )
        if feature.levels:
            marked += _marked(model.schema, plan, feature, values, labels, weights)
    sizes = np.average(np.abs(parts), axis=0, weights=weights[explained]).tolist()
    marked = sorted(marked, key=lambda level: -level.z)[:_MOST_MARKED]
    return Profile(columns, dict(zip(causes, sizes, strict=True)), marked)


def _edges(feature: Feature, values: Array) -> Array:
    known = values[~np.isnan(values)].astype(float)
    if feature.levels:
        return np.arange(min(feature.levels, _LEVELS), dtype=float)
    if feature.nature == "text" or not len(known):
        return np.zeros(0)
    edges = quantile_edges(known, evenly(10))
    return edges[edges < known.max()] if edges[0] < known.max() else np.unique(known)[-2:-1]


def _means(bins: Array, values: Array, weights: Array, size: int, fewest: int) -> Array:
    enough = np.bincount(bins, minlength=size) >= fewest
    return np.bincount(bins, values * weights, size) / np.where(
        enough, np.bincount(bins, weights, size), np.nan
    )


def _marked(
    schema: Schema, plan: Plan, feature: Feature, values: Array, labels: Array, weights: Array
) -> list[MarkedLevel]:
    """The test is on the rows drawn, and the rate is weighted back to all rows."""
    codes = np.nan_to_num(values, nan=-1).astype(int) + 1
    rows = np.bincount(codes)
    z = level_z(
        rows,
        np.bincount(codes, labels) / np.maximum(rows, 1),
        np.clip(labels.mean(), 1e-9, 1 - 1e-9),
    )
    z = np.where(rows >= _FEWEST_IN_A_LEVEL, z, 0)
    rates, least = (
        _means(codes, labels, weights, len(rows), 1),
        plan.significant.z if plan.significant else 5.5,
    )
    return [
        MarkedLevel(
            f"{feature.name} = {schema.written(feature, code - 1 if code else np.nan)}",
            int(rows[code]),
            float(rates[code]),
            float(z[code]),
        )
        for code in np.argsort(-z)[:_MOST_MARKED]
        if z[code] > least
    ]
