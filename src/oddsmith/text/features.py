"""All of a model's text features, and the terms behind their contributions."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.rows import Rows
from oddsmith.data.steps import RowStep
from oddsmith.data.table import Feature, Table
from oddsmith.text.cleaning import folded, joined, letters_only
from oddsmith.text.encoder import Encoder
from oddsmith.text.terms import Vocabulary
from oddsmith.text.views import View

_HEADING_WEIGHT = 0.4  # A heading is in the whole text too, and says less than all of it.


@dataclass(frozen=True)
class TextFeatures(RowStep):
    """Each builder reads its feature's `sources`, joined. A view's feature names all its axes."""

    clean: bool
    terms: list[tuple[Feature, Vocabulary]]
    views: list[tuple[Feature, View]]
    sentence: tuple[Feature, Encoder] | None
    kind: Literal["text"] = "text"

    @cached_property
    def features(self) -> list[Feature]:
        """The dense ones."""
        return [
            replace(feature, name=f"{feature.name} {axis + 1}")
            for feature, view in self.views
            for axis in range(view.size)
        ]

    @property
    def blocks(self) -> list[Feature]:
        return [pair[0] for pair in (*self.terms, self.sentence) if pair]

    def keeping(self, blocks: list[Feature]) -> "TextFeatures":
        """With only those blocks, so that one that no member reads costs nothing to score."""
        sentence = self.sentence if self.sentence and self.sentence[0] in blocks else None
        return replace(self, terms=[t for t in self.terms if t[0] in blocks], sentence=sentence)

    def _reader(self, frame: pl.DataFrame) -> Any:
        return cache(lambda names: (letters_only if self.clean else folded)(joined(frame, names)))

    def widened(self, table: Table, rows: Rows, threads: int | None) -> Table:
        from scipy.sparse import csr_array

        read = self._reader(frame := rows.typed)
        blocks = {f: terms.matrix(read(f.sources), True, threads) for f, terms in self.terms}
        blocks |= {f: _HEADING_WEIGHT * b for f, b in blocks.items() if f.role == "headings"}
        if self.sentence:
            feature, encoder = self.sentence
            blocks[feature] = csr_array(encoder.transform(joined(frame, feature.sources), threads))
        views = [view.transform(read(feature.sources), threads) for feature, view in self.views]
        dense = np.hstack(views) if views else np.zeros(0)
        return replace(table.widened(self.features, dense), blocks=blocks)

    def telling_terms(
        self, frame: pl.DataFrame, weights: dict[Feature, Array], view_parts: Array, most: int = 3
    ) -> list[list[str]]:
        """For each row, the words that push hardest toward the positive class.

        `weights` are the model's own for each term. Without any, each view's contribution
        (`view_parts`) is shared among terms by how far they move the text along that view.
        """
        read, pushes = self._reader(frame), [Counter[str]() for _ in range(frame.height)]

        def add(vocabulary: Vocabulary, texts: pl.Series, terms: Any, weight_of: Any) -> None:
            for row, text in enumerate(texts):
                span = slice(*terms.indptr[row : row + 2])
                ids, phrases = terms.indices[span], vocabulary.phrases(text)
                push = terms.data[span] * weight_of(row, ids)
                for best in np.argsort(-push)[: 4 * most]:
                    pushes[row][" ".join(phrases[ids[best]].split())] += push[best]

        worded = [
            (f, terms) for f, terms in self.terms if f in weights and terms.unit != "characters"
        ]
        worded = worded or [(f, terms) for f, terms in self.terms if f in weights]
        for feature, vocabulary in worded:
            texts, own = read(feature.sources), weights[feature]
            add(vocabulary, texts, vocabulary.matrix(texts, True), lambda _, ids, w=own: w[ids])
        ends = np.cumsum([view.size for _, view in self.views])
        for (feature, view), end in zip(self.views, ends, strict=True):
            if not worded and not view.placement:
                texts = read(feature.sources)
                values = view.transform(texts)
                steady = values**2 + 0.1 * (values**2).mean(axis=1, keepdims=True) + 1e-12
                pull = view_parts[:, end - view.size : end] * values / steady
                slopes = lambda row, ids, v=view, p=pull: v.projection[ids] @ p[row]  # noqa: E731
                add(view.vocabulary, texts, view.terms(texts), slopes)
        return [_distinct(push, most) for push in pushes]


def _distinct(pushes: Counter[str], most: int) -> list[str]:
    """The strongest, without one that is part of another."""
    chosen: list[str] = []
    for phrase, push in pushes.most_common():
        if push > 0 and not any(phrase in other or other in phrase for other in chosen):
            chosen.append(phrase)
    return chosen[:most]
