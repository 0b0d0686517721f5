"""The parts of a date that repeat, and the days between dates."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal, Self

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.steps import Derivation
from oddsmith.data.table import Feature, Table
from oddsmith.recipes.schema import Recipe

Part = Literal["hour", "weekday", "day", "month", "year", "year-month"]

# A part is learnt only from this many days of data: too few cycles, and it merely names a period.
# That is harmless among rows of the same period, and misleads a model that scores a later one.
_DAYS_NEEDED: dict[Part, float] = {"hour": 0, "weekday": 13, "day": 90, "month": 540}
_DAYS_NEEDED_FORWARD: dict[Part, float] = {"hour": 0, "weekday": 20, "day": 720, "month": 1090}
_AS_LEVELS: dict[Part, float] = {"year": 0, "year-month": 0, "day": 0}


def _part(days: Array, part: Part) -> Array:
    whole = np.floor(days + 1e-9)
    if part == "hour":
        return np.floor((days - whole) * 24 * 60 + 1e-3) / 60
    if part == "weekday":
        return (whole + 3) % 7
    months = np.nan_to_num(whole).astype("datetime64[D]").astype("datetime64[M]")
    if part == "day":
        return whole - months.astype("datetime64[D]").astype(np.int64) + 1
    count = np.where(np.isnan(whole), np.nan, months.astype(np.int64))
    return {"month": count % 12 + 1, "year": count // 12 + 1970, "year-month": count}[part]


@dataclass(frozen=True)
class Calendar(Derivation):
    """`parts` pairs a column's position with a part of its date; `between` pairs two columns."""

    parts: list[tuple[int, Part]]
    between: list[tuple[int, int]]
    features: list[Feature]
    kind: Literal["calendar"] = "calendar"

    @classmethod
    def fit(cls, table: Table, recipe: Recipe, forward: bool) -> Self:
        """With `date_levels`, every date gives its year, its year and month, and its day."""
        levels = recipe.encodings and recipe.encodings.date_levels
        needs = (
            _AS_LEVELS
            if levels and not forward
            else _DAYS_NEEDED_FORWARD
            if forward
            else _DAYS_NEEDED
        )
        dates = {
            position: feature
            for position, feature in enumerate(table.features)
            if feature.nature == "date" and not np.isnan(table.values[:, position]).all()
        }
        parts, features = [], []
        for position, date in dates.items():
            days = table.values[:, position]
            for part, needed in needs.items():
                values = _part(days, part)
                covered = np.nanmax(days) - np.nanmin(days) >= needed
                if covered and np.nanmax(values) > np.nanmin(values):
                    parts.append((position, part))
                    features.append(Feature(f"{part}({date.name})", "number", date.sources))
        between = list(combinations(list(dates)[:5], 2))
        for first, second in ((dates[a], dates[b]) for a, b in between):
            name = f"days({first.name}, {second.name})"
            features.append(Feature(name, "number", first.sources + second.sources))
        return cls(parts, between, features)

    def transform(self, table: Table) -> Array:
        columns = [_part(table.values[:, position], part) for position, part in self.parts]
        columns += [
            table.values[:, second] - table.values[:, first] for first, second in self.between
        ]
        return np.array(columns).T
