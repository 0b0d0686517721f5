"""What drives a model, as plain tables: importance, effects, and single trees."""

from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith.data.table import Feature
from oddsmith.learners.forest import Forest
from oddsmith.model.model import Model
from oddsmith.model.profile import ColumnProfile
from oddsmith.model.reasons import SPANS, in_words
from oddsmith.reports.groups import bin_names

_MOST_IMPORTANT = 15
_MOST_EFFECTS = 6
_TREE_DEPTH = 3
_LEVELS_NAMED = 4


def drivers(model: Model) -> dict[str, Any]:
    columns = model.profile.columns
    sizes = [model.profile.importance[column.name] for column in columns]
    titles = [column.name for column in model.schema.modelled] + [
        in_words(one) + ", in seconds" * isinstance(one, SPANS)
        for one in (model.history.specs if model.history else [])
    ]
    if texts := [n for n, column in enumerate(model.schema.modelled) if column.kind == "text"]:
        # Text columns are read together, so they have one importance.
        titles[texts[0]] = " and ".join(titles[n] for n in texts)
        sizes[texts[0]] += sum(sizes[n] for n in texts[1:])
    order = sorted(set(range(len(columns))) - set(texts[1:]), key=lambda place: -sizes[place])
    order = [place for place in order if sizes[place] > 1e-4]
    total = sum(sizes[place] for place in order)
    # The time acts through its hour and weekday, which ranges of dates would not show.
    shown = [
        n for n in order if model.features[n].nature != "text" and titles[n] != model.schema.time
    ]
    return {
        "importance": [(titles[n], sizes[n] / total) for n in order[:_MOST_IMPORTANT]],
        "effects": [
            (titles[n], _effect(model, model.features[n], columns[n]))
            for n in shown[:_MOST_EFFECTS]
        ],
        "levels": [
            replace(one, name=model.schema.masked(one.name)) for one in model.profile.levels
        ],
    }


def _written(model: Model, feature: Feature, value: float) -> str:
    if feature.nature == "date" or (feature.levels and feature.sources == (feature.name,)):
        return model.schema.shown(feature, value)
    if feature in model.pipeline.ratios:
        value /= max(1 - abs(value), 1e-9)  # It is kept as a share of the two.
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e12 else f"{value:.4g}".replace("e+0", "e")


def _effect(model: Model, feature: Feature, column: ColumnProfile) -> list[dict[str, Any]]:
    edges = [_written(model, feature, edge) for edge in column.edges]
    names = [*([*edges, "any other"] if feature.levels else bin_names(edges)), "missing"]
    if feature.nature == "date" and edges:
        names = [*(f"to {edge[:16]}" for edge in edges), "later", "missing"]
    rows = zip(names, column.shares, column.rates, column.effects, strict=True)
    found = [
        {"name": n, "share": s, "rate": r, "effect": e} for n, s, r, e in rows if np.isfinite(e)
    ]
    return sorted(found, key=lambda row: -row["effect"]) if feature.levels else found


def trees(model: Model) -> dict[str, Any] | None:
    """The first and last tree of the boosted member with the most weight, in its first fold."""
    for number in np.argsort(-model.stack.weights):
        member = model.members[number]
        if (
            member.parts
            and isinstance(forest := member.parts[0].predictor, Forest)
            and not forest.averaged
        ):
            features = [model.features[column] for column in member.parts[0].columns]
            first, last = (_node(model, forest, features, int(forest.roots[n]), 0) for n in (0, -1))
            return {"member": member.name, "count": len(forest.roots), "first": first, "last": last}
    return None


def _node(
    model: Model, forest: Forest, features: list[Feature], node: int, depth: int
) -> dict[str, Any]:
    if node < 0 or depth == _TREE_DEPTH:
        leaves = _leaves(forest, node)
        value = np.average(forest.leaf_values[leaves], weights=forest.leaf_covers[leaves] + 1e-9)
        return {"value": float(value), "leaves": len(leaves), "test": None}
    column, missing_right, *children = forest.splits[node].tolist()
    feature, threshold = features[column], float(forest.thresholds[node])
    start, size = forest.level_spans[node] if len(forest.level_spans) else (0, 0)
    if size or (feature.levels and threshold >= 0):
        codes = (
            np.flatnonzero(forest.level_flags[start : start + size])
            if size
            else range(int(min(threshold, feature.levels - 1)) + 1)
        )
        more = f" or {len(codes) - _LEVELS_NAMED:,} more" * (len(codes) > _LEVELS_NAMED)
        test = f"is {', '.join(_written(model, feature, c) for c in codes[:_LEVELS_NAMED])}{more}"
    elif abs(threshold) > 1e37 or feature.levels:
        test, missing_right = "is present" if threshold > 0 else "is missing", True
    else:
        test = f"≤ {_written(model, feature, threshold if abs(threshold) > 1e-30 else 0)}"
    yes, no = (_node(model, forest, features, child, depth + 1) for child in children)
    return {
        "test": f"{model.schema.masked(feature.name)} {test}"
        + ", or missing" * (not missing_right),
        "yes": yes,
        "no": no,
    }


def _leaves(forest: Forest, node: int) -> list[int]:
    found, waiting = [], [node]
    while waiting:
        if (node := waiting.pop()) < 0:
            found.append(~node)
        else:
            waiting += forest.splits[node, 2:].tolist()
    return found
