"""Choosing and fitting the text features that the members read and the budget allows."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import polars as pl

from oddsmith.data.table import Feature
from oddsmith.errors import DataError, MissingExtraError, OddsmithError, from_extra
from oddsmith.execution import each
from oddsmith.execution.run import Run
from oddsmith.recipes import schema
from oddsmith.recipes.schema import Recipe
from oddsmith.text.cleaning import clean, folded, joined
from oddsmith.text.encoder import Encoder
from oddsmith.text.features import TextFeatures
from oddsmith.text.terms import Unit, Vocabulary
from oddsmith.text.views import View, rough_seconds

_MOST_TERMS = 400_000
_CHARACTERS_A_SECOND = 60_000  # Of the budget on one thread, for runs of characters to fit.
_MOST_CHARACTERS = 30_000_000
_UMAP_COMPILES_IN = 40
_VIEW_PART = 0.6


def require_extras(settings: schema.Text | None) -> None:
    """Fail before any work if the recipe needs what is not installed."""
    from importlib.util import find_spec

    for view in settings.views if settings else []:
        needed = ["gensim"] * (view.source in ("word2vec", "fasttext"))
        for module in needed + ["umap"] * (view.reduce == "umap"):
            if not find_spec(module):
                from_extra(module, "text", "This recipe")


@dataclass
class TextFitter:
    """`frame` has the sampled rows of the text columns. `rarer` counts the rarer class."""

    frame: pl.DataFrame
    rarer: int
    recipe: Recipe
    run: Run

    def made(self, asked: schema.Text) -> tuple[TextFeatures, schema.Text]:
        """The features, and the recipe's section as it really ran."""
        roles = {role for member in self.recipe.members for role in member.inputs}
        sizes = {c.name: int(c.str.len_bytes().cast(pl.Int64).sum()) for c in self.frame}
        every, plan = tuple(sizes), self.recipe.plan
        read = cache(lambda names: (clean if asked.clean else folded)(joined(self.frame, names)))
        affordable = min(
            _MOST_CHARACTERS, _CHARACTERS_A_SECOND * self.run.deadline.seconds * self.run.slots
        )
        characters = asked.characters and (plan or sum(sizes.values()) <= affordable)
        if "characters" in roles and asked.characters and not characters:
            self.run.notes.append("Runs of characters were left out for lack of time.")
        wanted: list[tuple[schema.Role, tuple[str, ...], Unit]] = [("words", every, "pairs")]
        if characters:
            headings = [name for name in every if name != max(every, key=sizes.__getitem__)]
            wanted += [("characters", every, "characters")]
            wanted += [("headings", (name,), "characters") for name in headings]
        wanted = [one for one in wanted if one[0] in roles]
        given = [(read(names), unit) for _, names, unit in wanted]
        fitted = each(lambda pair: Vocabulary.fit(*pair, _MOST_TERMS), given, self.run.threads)
        terms = [
            (_feature(role, role, names), vocabulary)
            for (role, names, _), vocabulary in zip(wanted, fitted, strict=True)
            if len(vocabulary)
        ]

        kinds = self._affordable(asked, sizes) if "view" in roles else []
        pairs = [(name, read((name,)), kind) for name in every for kind in kinds]
        found = each(
            lambda p: View.fit(p[1], p[2], getattr(asked, p[2].source, None), self.recipe.seed),
            pairs,
            1 if any(kind.reduce == "umap" for kind in kinds) else self.run.threads,
        )
        views = [
            (_feature(f"{kind.source}-{kind.reduce}", "view", [name]), view)
            for (name, _, kind), view in zip(pairs, found, strict=True)
            if view
        ]
        encoder = self._encoder(asked.encoder) if asked.encoder and "sentence" in roles else None
        sentence = (_feature("sentence", "sentence", every), encoder) if encoder else None
        pinned = (
            asked.encoder
            and encoder
            and asked.encoder.model_copy(
                update={"revision": encoder.revision, "file": encoder.file, "required": True}
            )
        )
        ran = asked.model_copy(update={"characters": characters, "views": kinds, "encoder": pinned})
        return TextFeatures(asked.clean, terms, views, sentence), ran

    def _affordable(self, asked: schema.Text, sizes: dict[str, int]) -> list[schema.View]:
        """The cheapest views first, and always one where nothing else reads the text."""
        if self.rarer < asked.views_from:
            return []

        def cost(view: schema.View) -> float:
            own = sum(rough_seconds(view, self.frame.height, size) for size in sizes.values())
            return own + _UMAP_COMPILES_IN / len(asked.views) * (view.reduce == "umap")

        kept, left = list[schema.View](), _VIEW_PART * self.run.deadline.left
        left /= 1 if asked.required else 4
        for view in sorted(asked.views, key=cost):
            if (left := left - cost(view)) >= 0 or (asked.required and not kept):
                kept.append(view)
        if dropped := [view.source for view in asked.views if view not in kept]:
            self.run.notes.append(f"Views left out for lack of time: {', '.join(dropped)}.")
        return [view for view in asked.views if view in kept]

    def _encoder(self, asked: schema.Encoder) -> Encoder | None:
        texts = joined(self.frame, self.frame.columns).unique(maintain_order=True)
        probe = texts.gather_every(1 + len(texts) // 24)
        seconds = asked.share * self.run.deadline.left * self.run.threads
        if not asked.required:
            if (
                2 * probe.str.count_matches(r"\p{Latin}").sum()
                < probe.str.count_matches(r"\pL").sum()
            ):
                return None  # The default encoder reads English.
            if texts.str.len_bytes().clip(0, 4 * asked.tokens).to_numpy().sum() * 5e-6 > seconds:
                self.run.notes.append("The sentence encoder was left out for lack of time.")
                return None
        self.run.progress("Encoding sentences")
        try:
            encoder = Encoder.find(asked)
        except OddsmithError as error:
            if asked.required:
                raise
            gain = " It usually helps." * isinstance(error, MissingExtraError)
            self.run.notes.append(f"The sentence encoder was left out.{gain} {error}")
            return None
        encoder.transform(probe.head(1), 1)
        started = time.perf_counter()
        encoder.transform(probe, 1)
        needed = (time.perf_counter() - started) * len(texts) / len(probe)
        if needed <= asked.share * self.run.deadline.left * self.run.threads:
            return encoder
        budget = f"a budget of {1.2 * needed / self.run.threads / asked.share + 5:,.0f} s"
        if asked.required:
            raise DataError(f"the encoder cannot read this much text in time. Give {budget}.")
        self.run.notes.append(
            f"The sentence encoder was left out for lack of time: it needs {budget}."
        )
        return None


def _feature(what: str, role: schema.Role, names: Sequence[str]) -> Feature:
    return Feature(f"{what}({', '.join(names)})", role, tuple(names), nature="text")
