"""Models from earlier formats, brought up to this one. Their scores and cuts never change."""

from dataclasses import replace

import numpy as np

from oddsmith.data.frames import reference_columns
from oddsmith.data.spelling import Spelling, TimeUnit
from oddsmith.data.times import FEW_YEARS
from oddsmith.decisions.guarantees import withheld
from oddsmith.decisions.rules import parse_rule
from oddsmith.model.evidence import CROSS_VALIDATED, Evidence
from oddsmith.model.model import Model
from oddsmith.model.request import SCREENED, Request
from oddsmith.recipes import built_in, load_recipe


def migrated(model: Model, version: int) -> Model:
    """Format 2 only added settings with defaults."""
    if version >= 3:
        return model
    doubt = SCREENED if reference_columns([column.name for column in model.schema.columns]) else ""
    cut, rule, weights = model.cut, parse_rule(model.cut.rule), model.validation.weights
    if rule.kind in ("recall", "precision") and doubt:
        cut = replace(cut, note=withheld(rule, doubt))
    elif rule.kind in ("recall", "precision") and (np.ptp(weights) or model.group):
        why = "it was chosen without regard to sampling, weights or groups. Fit again"
        cut = replace(cut, note=withheld(rule, why))
    spelling = replace(model.schema.spelling, time_unit=_time_unit(model))
    validation = replace(_without_stale(model.validation, model), widen=CROSS_VALIDATED)
    return replace(
        model,
        schema=replace(model.schema, spelling=spelling),
        cut=cut,
        validation=validation,
        test=model.test and _without_stale(model.test, model),
        origin=replace(model.origin, doubt=doubt),
        request=_request(model),
    )


def _without_stale(evidence: Evidence, model: Model) -> Evidence:
    """A model recut to costs for each row kept the decisions of its earlier, single threshold."""
    flagged, scores = evidence.flagged, evidence.probabilities
    if flagged is None or not model.cut.weighs_costs:
        return evidence
    is_stale = scores[flagged].min(initial=1) >= scores[~flagged].max(initial=0)
    return replace(evidence, flagged=None) if is_stale else evidence


def _time_unit(model: Model) -> TimeUnit | None:
    """Times just after 1970 were fitted as seconds, whatever they stood for."""
    columns = model.profile.columns if model.profile else []
    days = [day for column in columns if column.name == model.schema.time for day in column.edges]
    return "seconds" if days and min(np.abs(days)) * 86_400 < FEW_YEARS else None


def _request(model: Model) -> Request:
    """What the fitted model still shows of it. Each column keeps the kind that it had."""
    columns, plan, time = model.schema.columns, model.plan, model.schema.time
    delay = model.log_reader.delay if model.history else None
    names = {column.name for column in columns}
    group, weight = (name if name in names else None for name in (model.group, model.weight))
    return Request(
        load_recipe(plan.name) if plan.name in built_in() else plan,
        model.target,
        ignore=[c.name for c in columns if c.kind == "ignored" and c.name not in (group, weight)],
        monotone={column.name: column.trend for column in columns if column.trend},
        types={
            c.name: c.kind
            for c in columns
            if c.kind != "ignored" and not c.exact and c.name != time
        },
        group=group,
        weight=weight,
        time=time,
        entities=[column.name for column in columns if column.exact],
        label_delay=delay,
        spelling=Spelling(time_unit=_time_unit(model)),
        time_budget=model.origin.budget,
        rule=model.cut.rule,
        random_seed=plan.seed,
    )
