"""What earlier formats stored, brought up to this one. Scores and cuts never change.

A migration edits the file's JSON, so the classes are free to change.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.frames import reference_columns
from oddsmith.data.times import FEW_YEARS
from oddsmith.decisions.guarantees import withheld
from oddsmith.decisions.rules import parse_rule
from oddsmith.model.evidence import CROSS_VALIDATED
from oddsmith.model.request import SCREENED
from oddsmith.recipes import built_in, load_recipe

Saved = dict[str, Any]
Arrays = Callable[[str], Array]


def _from_1(model: Saved, array: Arrays) -> None:
    """Format 2 only added settings that have defaults."""


def _from_2(model: Saved, array: Arrays) -> None:
    """Adds the request, and withdraws what was stated without regard to sampling."""
    cut, validation, schema = model["cut"], model["validation"], model["schema"]
    doubt = SCREENED if reference_columns(column["name"] for column in schema["columns"]) else ""
    rule, why = parse_rule(cut["rule"]), doubt
    if not why and (np.ptp(array(validation["weights"])) or model["group"]):
        why = "it was chosen without regard to sampling, weights or groups. Fit again"
    if rule.kind in ("recall", "precision") and why:
        cut["note"] = withheld(rule, why)
    # A model recut to costs for each row kept the decisions of its earlier, single threshold.
    for evidence in filter(None, [validation, model["test"]] if cut["weighs_costs"] else []):
        if evidence["flagged"]:
            flagged, scores = array(evidence["flagged"]), array(evidence["probabilities"])
            if scores[flagged].min(initial=1) >= scores[~flagged].max(initial=0):
                evidence["flagged"] = None
    # Times just after 1970 were fitted as seconds, whatever they stood for.
    edges = (array(c["edges"]) for c in model["profile"]["columns"] if c["name"] == schema["time"])
    early = any((np.abs(days) * 86_400 < FEW_YEARS).any() for days in edges)
    schema["spelling"]["time_unit"] = "seconds" if early else None
    validation["widen"], model["origin"]["doubt"] = CROSS_VALIDATED, doubt
    model["request"] = _request(model)


def _request(model: Saved) -> Saved:
    """What the fitted model still shows of it. Each column but an entity keeps its kind."""
    schema, plan = model["schema"], model["plan"]
    columns = {column["name"]: column for column in schema["columns"]}
    roles = {role: model[role] if model[role] in columns else None for role in ("group", "weight")}
    ignored = [name for name, column in columns.items() if column["kind"] == "ignored"]
    entities = [name for name, column in columns.items() if column.get("exact")]
    untyped = {*ignored, *entities, schema["time"]}
    delays = (
        spec["delay"] for spec in (model["history"] or {}).get("specs", []) if "delay" in spec
    )
    return roles | {
        "recipe": load_recipe(plan["name"]).model_dump() if plan["name"] in built_in() else plan,
        "ignore": [name for name in ignored if name not in roles.values()],
        "monotone": {name: c["trend"] for name, c in columns.items() if c.get("trend")},
        "types": {name: c["kind"] for name, c in columns.items() if name not in untyped},
        "time": schema["time"],
        "entities": entities,
        "label_delay": next(delays, None),
        "spelling": {"time_unit": schema["spelling"]["time_unit"]},
        "time_budget": model["origin"]["budget"],
        "rule": model["cut"]["rule"],
        "random_seed": plan["seed"],
    }


def _from_3(model: Saved, array: Arrays) -> None:
    """Gathers the steps into a pipeline, and leaves the columns' roles to the request."""
    reading = [step | {"kind": kind} for kind in ("history", "text") if (step := model.pop(kind))]
    steps = [*reading, *model.pop("derivations"), *model.pop("encodings")]
    model["pipeline"] = {"schema": model.pop("schema"), "steps": steps}
    model["request"]["target"] = model.pop("target")
    del model["weight"], model["group"]


def _from_4(model: Saved, array: Arrays) -> None:
    """Format 5 only added a predictor, a step, and settings that have defaults."""


_MIGRATIONS = [_from_1, _from_2, _from_3, _from_4]
FORMAT = len(_MIGRATIONS) + 1


def migrated(described: bytes, version: int, array: Arrays) -> bytes:
    if version == FORMAT:
        return described
    model = json.loads(described)
    for migration in _MIGRATIONS[version - 1 :]:
        migration(model, array)
    return json.dumps(model).encode()
