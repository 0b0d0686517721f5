"""Contributions in plain words."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from oddsmith.data.rows import Rows
from oddsmith.errors import OddsmithError, suggestion
from oddsmith.model.contributions import Explainer
from oddsmith.model.model import Model
from oddsmith.recipes import event_features as spec

MOST_REASONS = 50
_LEAST_PUSH = math.log(1.005)
_SHORTEST_CARD = 1e14  # Models from before format 4 took card numbers for amounts.
_EVENT_WORDS = {
    "running-count": "the number of earlier events {same}",
    "window-count": "the number of events {same}{within}",
    "since-previous": "the time since the {back}last event {same}",
    "since-first": "the time since the first event {same}",
    "window-distinct": "the number of different {of} values in earlier events {same}{within}",
    "window-sum": "the total {of} of earlier events {same}{within}",
    "window-mean": "the mean {of} of earlier events {same}{within}",
    "window-max": "the largest {of} of earlier events {same}{within}",
    "against-mean": "{of} as a multiple of its mean in earlier events {same}{within}",
    "target-rate": "the known rate of {target} in earlier events {same}",
    "label-count": "the number of known outcomes of earlier events {same}",
    "duplicate-position": "the number of rows above with the same time and {keys}",
    "total-count": "the number of all events {same}",
    "total-distinct": "the number of different {of} values in all events {same}",
    "until-next": "the time until the {back}next event {same}",
    "next-window-count": "the number of events {same} in the next {window}",
    "gap-count": "the number of events {same} that have this gap to their {to} one",
    "top-value": "the {of} at rank {rank} in events {same}",
}
SPANS = (spec.SincePrevious, spec.SinceFirst, spec.UntilNext)


def in_words(feature: Any) -> str:
    settings, keys, steps = vars(feature), " and ".join(feature.keys), getattr(feature, "n", 1)
    return _EVENT_WORDS[feature.kind].format_map(
        settings
        | {
            "keys": keys,
            "same": f"with this {keys}",
            "within": f" in the last {settings['window']}" if settings.get("window") else "",
            "back": {1: "", 2: "second ", 3: "third "}.get(steps, f"{steps}th "),
        }
    )


@dataclass(frozen=True)
class Reasons:
    """Up to `count` causes that push a row toward the positive class, the strongest first.

    `wording` maps a column or event feature to a sentence, which may hold {value} and {times}.
    """

    model: Model
    count: int
    wording: Mapping[str, str]

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MOST_REASONS:
            raise OddsmithError(f"Cannot give {self.count} reasons. Ask for 1 to {MOST_REASONS}.")
        known = [*(column.name for column in self.model.schema.columns), *self._explainer.causes]
        for name, sentence in self.wording.items():
            if name not in known:
                raise OddsmithError(f"The wording names {name!r}. {suggestion(name, known)}")
            if unknown := set(re.findall(r"{\w*}", sentence)) - {"{value}", "{times}"}:
                raise OddsmithError(
                    f"The wording for {name!r} holds {min(unknown)}. "
                    "Use only {value} and {times}."
                )

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model)

    def frame(self, rows: Rows, threads: int | None) -> pl.DataFrame:
        """`reason_1` and on; empty where a row has fewer."""
        found = self.lists(rows, threads)
        columns = {
            f"reason_{n + 1}": [one[n] if n < len(one) else None for one in found]
            for n in range(self.count)
        }
        return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))

    def lists(self, rows: Rows, threads: int | None, count: int | None = None) -> list[list[str]]:
        pieces = self.model.pipeline.pieces(rows)
        return [one for piece in pieces for one in self._lists(piece, threads, count or self.count)]

    def _lists(self, rows: Rows, threads: int | None, count: int) -> list[list[str]]:
        model, explainer = self.model, self._explainer
        explained = explainer.explained(model.pipeline.table(rows, threads), threads)
        parts, names = explained.parts, list(explainer.causes)
        values: list[Any] = [*rows.typed.get_columns(), *rows.history]
        texts = [n for n, column in enumerate(model.schema.modelled) if column.kind == "text"]
        if model.text:  # Text columns are read together, so they make one reason.
            parts[:, texts[0]], parts[:, texts[1:]] = parts[:, texts].sum(axis=1), 0
            terms = model.text.telling_terms(
                rows.typed, explainer.term_weights, explained.view_parts
            )
            values[texts[0]] = terms
        events = dict(enumerate(model.history.specs, rows.typed.width)) if model.history else {}

        def sentence(row: int, cause: int) -> str:
            name, value, event = names[cause], values[cause][row], events.get(cause)
            factor = math.exp(min(parts[row, cause], 30))
            times = f"{factor:,.{2 if factor < 1.15 else 1 if factor < 100 else 0}f}"
            shown = _duration(value) if isinstance(event, SPANS) else _shown(value, bool(event))
            if not event and shown != "missing":
                column = model.schema.modelled[cause]
                is_amount = column.kind == "number" and abs(value) < _SHORTEST_CARD
                shown = shown if is_amount else column.shown(shown)
            own = [names[n] for n in texts] if cause in texts else [name]
            if worded := next((self.wording[n] for n in own if n in self.wording), None):
                return re.sub(
                    r"{(value|times)}", lambda m: times if m[1] == "times" else shown, worded
                )
            if cause in texts:
                subject = f"the text of {' and '.join(own)}" + f" ({shown})" * bool(value)
            elif event:
                subject = in_words(event) + f" ({shown})" * (not isinstance(event, spec.TopValue))
            else:
                subject = f"a missing {name}" if shown == "missing" else f"{name} = {shown}"
            return f"{subject} raises the odds {times} times"

        strongest = np.argsort(-parts, axis=1, kind="stable")[:, :count].tolist()
        return [
            [sentence(row, cause) for cause in causes if parts[row, cause] > _LEAST_PUSH]
            for row, causes in enumerate(strongest)
        ]


def _shown(value: Any, derived: bool) -> str:
    if value is None or value != value or value == "":
        return "none yet" if derived else "missing"
    if isinstance(value, list):
        return ", ".join(f'"{term}"' for term in value)
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float | np.floating):
        digits = 3 if derived else 7
        value = float(value)
        whole = value.is_integer() or abs(value) >= 10**digits
        return f"{value:.0f}" if whole and abs(value) < 1e15 else f"{value:.{digits}g}"
    return str(value).lower() if isinstance(value, bool) else " ".join(str(value).split())


def _duration(seconds: float) -> str:
    if math.isnan(seconds):
        return "there is none"
    units = {"days": 86_400, "hours": 3600, "minutes": 60}
    unit = next((name for name, length in units.items() if seconds >= 2 * length), "seconds")
    return f"{round(float(seconds) / units.get(unit, 1), 1):g} {unit}"
