"""Synthetic data, and each built-in recipe made small. A new recipe needs a line in SCENARIOS."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from oddsmith import Classifier
from oddsmith.arrays import sigmoid
from oddsmith.data.population import Input
from oddsmith.execution.run import Run
from oddsmith.model.request import Request
from oddsmith.recipes import load_recipe, with_text
from oddsmith.training.folds import make_folds
from oddsmith.training.inputs import training_data
from oddsmith.training.pipeline import fit_pipelines
from oddsmith.training.plan import sized

IN_TIME = {"time": "opened", "entities": ["card", "shop", "region", "channel"], "label_delay": "1d"}


def loans(rows=1200, seed=0, intercept=-1.6):
    """Every kind of column, with a known `chance` of `y`."""
    rng = np.random.default_rng(seed)
    income, shop = rng.normal(size=rows), rng.integers(60, size=rows)
    region, secured = rng.integers(4, size=rows), rng.random(rows) < 0.4
    shop_effect = np.random.default_rng(99).normal(size=60)
    chance = sigmoid(intercept - 1.2 * income + shop_effect[shop] + 1.5 * (region == 1) * secured)
    seconds = np.sort(rng.integers(60 * 86_400, size=rows))
    return pl.DataFrame(
        {
            "loan_id": seed * 10**6 + rng.permutation(rows),
            "income": np.where(rng.random(rows) < 0.05, np.nan, income.round(3)),
            "amount": rng.lognormal(6, 1, rows).round(2),
            "shop": 1000 + 37 * shop,
            "card": [f"C{card}" for card in rng.integers(rows // 6, size=rows)],
            "region": np.array(["North", "South", "East", None])[region].tolist(),
            "channel": rng.choice(["web", "shop", "phone"], rows),
            "secured": secured,
            "opened": np.datetime64(datetime(2024, 1, 1), "ms") + 1000 * seconds,
            "y": (rng.random(rows) < chance).astype(int),
            "chance": chance,
        }
    ).fill_nan(None)


def sentences(chances, seed=0):
    """Made-up words. The higher the chance, the more often a text says "overdue" and "arrears"."""
    rng = np.random.default_rng(seed)
    words = [a + b + c for a in ("ka", "lo", "mi", "su") for b in "dnprt" for c in ("a", "en", "o")]
    telling = rng.random((len(chances), 2)) < np.asarray(chances)[:, None]
    drawn = np.array(words)[rng.integers(len(words), size=(len(chances), 9))].astype(object)
    drawn[:, [2, 6]] = np.where(telling, ["overdue", "arrears"], drawn[:, [2, 6]])
    return pl.Series([None if row % 30 == 7 else " ".join(one) for row, one in enumerate(drawn)])


def noted_loans(rows=1200, seed=0, intercept=-1.6):
    table = loans(rows, seed, intercept)
    return table.with_columns(note=sentences(table["chance"], seed))


def inputs(table):
    return table.drop("y", "chance", strict=False)


def small(name, **changes):
    """Every step of the recipe, with few rounds, folds and trials."""
    recipe = with_text(load_recipe(name), "none")
    if recipe.text:  # UMAP takes most of a minute to compile, and has a test of its own.
        views = [view.model_copy(update={"reduce": "pca", "size": 4}) for view in recipe.text.views]
        changes.setdefault("text", recipe.text.model_copy(update={"views": views, "views_from": 0}))

    def shrunk(member):
        rounds = {"linear": 5, "network": 4, "kernel": 3, "extra-trees": 1, "text-linear": 2}.get(
            member.learner, 25
        )
        update = {"rounds": rounds, "bags": min(member.bags, 2), "nests": 3}
        if member.search:
            space = {n: allowed for n, allowed in member.search.space.items() if n != "rounds"}
            update["search"] = member.search.model_copy(
                update={"trials": 2, "folds": 2, "space": space}
            )
        if member.select:
            update["select"] = member.select.model_copy(update={"patience": 2})
        if "learning_rate" in member.settings and member.learner != "network":
            update["settings"] = member.settings | {"learning_rate": 0.2}
        return member.model_copy(update=update)

    validation = recipe.validation.model_copy(update={"folds": 3, "repeats": 1})
    members = [shrunk(member) for member in recipe.members]
    return recipe.model_copy(
        update={"validation": validation, "members": members, "time_budget": 600, **changes}
    )


def only(*names, **changes):
    """`auto` with just those members."""
    return small("auto", members=[m for m in small("auto").members if m.name in names], **changes)


QUICK = only("lightgbm", "ridge")


@dataclass(frozen=True)
class Scenario:
    recipe: str
    options: dict = field(default_factory=dict)

    @property
    def looks_ahead(self):
        return load_recipe(self.recipe).events.lookahead

    def classifier(self, recipe=None, **options):
        if self.recipe == "paper-screening":
            pytest.importorskip("gensim", reason="gensim does not build on Python 3.14")
        return Classifier(recipe or small(self.recipe), **self.options | options, encoder="none")

    def fit(self, table, recipe=None, **options):
        return self.classifier(recipe, **options).fit(inputs(table), table["y"])


SCENARIOS = {
    "auto": Scenario("auto", {"ignore": ["note"]}),
    "auto-in-time": Scenario("auto", IN_TIME | {"ignore": ["note"]}),
    "auto-with-text": Scenario("auto"),
    "click-fraud": Scenario("click-fraud", IN_TIME),
    "credit-gp": Scenario("credit-gp"),
    "loan-stack": Scenario("loan-stack"),
    "paper-screening": Scenario("paper-screening"),
}


def pipelines_of(table, recipe, **options):
    """A fit, as far as each fold's features."""
    run, rng = Run(1), np.random.default_rng(0)
    data = training_data(Input(table.drop("chance")), Request(recipe, "y", **options))
    recipe = sized(data, run)
    schema, sample = data.sample(recipe.sampling, run, rng)
    folds, _ = make_folds(sample, recipe, rng)
    return fit_pipelines(data, schema, sample, folds, recipe, run, ExitStack())
