"""Each column's part in a row's log odds, for the whole calibrated stack."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.rows import Rows
from oddsmith.data.table import Feature, Table
from oddsmith.execution import each, one_thread_each, spans
from oddsmith.learners.forest import Forest
from oddsmith.learners.text_linear import TextWeights
from oddsmith.model.ensemble import Ensemble
from oddsmith.model.member import Member, blocks_at
from oddsmith.model.model import Model

_EXACT = 1000
_SPLITS_A_ROW = 400_000  # Times Gauss points: about half a millisecond.
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Explained:
    """`parts` has a column for each cause. With `base`, a row adds up to its log odds."""

    parts: Array
    base: float
    view_parts: Array


@dataclass(frozen=True)
class Explainer:
    """A `rough` one follows only each row's own path through a tree."""

    model: Ensemble
    rough: bool = False

    @cached_property
    def causes(self) -> list[str]:
        """The modelled columns, then the event features."""
        names = [column.name for column in self.model.schema.modelled]
        for feature in self.model.history.features if self.model.history else []:
            names.append(_free(feature.name, names))
        return names

    @cached_property
    def _sources(self) -> list[tuple[int, ...]]:
        """For each feature and then each block, the causes that share its part evenly."""
        model, count = self.model, len(self.model.schema.modelled)
        place = {name: number for number, name in enumerate(self.causes[:count])}
        features = [*model.features, *(model.text.blocks if model.text else [])]
        return [
            (number,) if number < len(self.causes) else tuple(place[name] for name in f.sources)
            for number, f in enumerate(features)
        ]

    @cached_property
    def _points(self) -> int:
        """It depends on the model alone, so a row's reasons never depend on its batch."""
        used = [member for member in self.model.members if member.parts]
        forests = [p.predictor for m in used for p in m.parts if isinstance(p.predictor, Forest)]
        splits = sum(len(forest.splits) for forest in forests if not forest.averaged)
        if self.rough:
            return 0
        return _EXACT if len(used) == 1 else max(2, _SPLITS_A_ROW // max(splits, 1))

    def explained(self, table: Table, threads: int | None) -> Explained:
        size = min(_ROWS_AT_ONCE, max(64, len(table) // 2 + 1))
        with one_thread_each():
            found = each(self._explained, map(table.part, spans(len(table), size)), threads)
        views = np.vstack([one.view_parts for one in found])
        return Explained(np.vstack([one.parts for one in found]), found[0].base, views)

    def frame(self, rows: Rows, threads: int | None) -> pl.DataFrame:
        names, blocks = [*self.causes, _free("base", self.causes)], []
        for piece in self.model.pipeline.pieces(rows):
            found = self.explained(self.model.pipeline.table(piece, threads), threads)
            blocks.append(np.column_stack([found.parts, np.full(len(piece), found.base)]))
        return pl.DataFrame(np.vstack([np.zeros((0, len(names))), *blocks]), names, orient="row")

    def _explained(self, table: Table) -> Explained:
        model, inputs = self.model, self.model.pipeline.inputs(table)
        log_odds = model.member_log_odds(inputs)
        members = [self._of_member(member, inputs) for member in model.members]
        usual = np.array([base for _, base in members])
        slopes, total = (
            model.stack.slopes(log_odds, usual),
            np.zeros((len(table), len(self._sources))),
        )
        for number, (parts, base) in enumerate(members):
            # What an approximation leaves over is shared by the size of each part.
            left, sizes = log_odds[:, number] - base - parts.sum(axis=1), np.abs(parts)
            sizes[~sizes.any(axis=1)] = 1
            parts += sizes * (left / sizes.sum(axis=1))[:, None]
            total += parts * slopes[:, number, None]
        causes = np.zeros((len(table), len(self.causes)))
        for number, (column, sources) in enumerate(zip(total.T, self._sources, strict=True)):
            causes[:, sources] += column[:, None] * self._shares(number, table)
        views = [number for number, feature in enumerate(model.features) if feature.role == "view"]
        return Explained(causes, float(model.stack(usual[None])[0]), total[:, views])

    def _shares(self, number: int, table: Table) -> Array | float:
        """Even; but a difference or ratio goes to the side that moved it from its usual value."""
        features, sources = self.model.features, self._sources[number]
        profile = self.model.profile if isinstance(self.model, Model) else None
        if not (profile and number < len(features) and features[number].role == "arithmetic"):
            return 1 / len(sources)
        edges = (profile.columns[source].edges for source in sources)
        moved = table.values[:, sources] - (usual := [np.median(e) if len(e) else 0 for e in edges])
        if features[number] in self.model.pipeline.ratios:
            moved /= np.abs(usual) + np.abs(moved + usual) + 1e-300
        net = moved[:, 0] - moved[:, 1]
        first = np.nan_to_num(moved[:, 0] / np.where(net == 0, np.nan, net), nan=0.5).clip(0, 1)
        return np.column_stack([first, 1 - first])

    def _of_member(self, member: Member, inputs: Table) -> tuple[Array, float]:
        total, usual = np.zeros((len(inputs), len(self._sources))), 0.0
        for part in member.parts:
            predictor, columns = part.predictor, part.columns
            if isinstance(predictor, TextWeights):
                # Its blocks read the same columns, or some of them, and share the whole.
                moved, base = predictor.contributions(blocks_at(inputs, columns), columns, 0)
                widest = max(columns + len(inputs.features), key=lambda n: len(self._sources[n]))
                total[:, widest] += moved[:, 0]
            else:
                # Features made from the same columns act as one, as a column does for the user.
                firsts: dict[object, int] = {}
                kinds = [
                    n if inputs.features[n].role == "view" else self._sources[n] for n in columns
                ]
                players = np.array([firsts.setdefault(kind, n) for n, kind in enumerate(kinds)])
                parts, base = predictor.contributions(
                    inputs.values[:, columns], players, self._points
                )
                total[:, columns] += parts
            usual += base + part.offset
        count = max(len(member.parts), 1)
        return total / count, usual / count

    @cached_property
    def term_weights(self) -> dict[Feature, Array]:
        """The whole model's weight on each term of each block."""
        model, weights = self.model, dict[Feature, Array]()
        terms = model.text.terms if model.text else []
        for member, share in zip(model.members, model.stack.weights, strict=True):
            for part in member.parts:
                if isinstance(part.predictor, TextWeights):
                    start = 0
                    for feature, vocabulary in (terms[n] for n in part.columns if n < len(terms)):
                        own = part.predictor.weights[start : (start := start + len(vocabulary))]
                        weights[feature] = weights.get(feature, 0) + share * own
        return weights


def _free(name: str, taken: list[str]) -> str:
    return _free(name + "_", taken) if name in taken else name
