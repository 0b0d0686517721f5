"""`auto` with its default budget on TabArena's tables, ranked among the published methods.

With `--store`, each table gets the portfolio that is chosen without it.
"""

import argparse
from pathlib import Path

import polars as pl
from harness import show, timed, verdict
from portfolio import Store
from sklearn.metrics import roc_auc_score
from sources import benchmark_split

from oddsmith import Classifier

RIVAL = "AutoGluon 1.5 (extreme, 4h)"


def published(folder):
    """The methods that have a figure of their own on every table."""
    figures = pl.read_csv(folder / "published.csv")
    return figures.filter(~pl.col("imputed").any().over("method")).drop("imputed")


def measured(path, recipe, budget):
    train, test = benchmark_split(path)
    model = Classifier(recipe, time_budget=budget)
    _, seconds = timed(model.fit, train.drop("target"), train["target"])
    records = test.drop("target").head(200).to_dicts()
    found = {
        "table": path.stem,
        "auc": roc_auc_score(test["target"], model.predict_proba(test)[:, 1]),
        "seconds": seconds,
        "record ms": 1e3 * pl.Series(timed(model.score_record, r)[1] for r in records).median(),
    }
    members = model.summary_["members"]
    used = (f"{one['name']} {one['weight']:.2f}" for one in members if one["weight"])
    print(*found.values(), model.summary_["validation"]["method"], len(members), *used, flush=True)
    return found


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("data", type=Path, help="the folder with published.csv")
    arguments.add_argument("--store", type=Path, help="as store.py filled it")
    arguments.add_argument("--budget", type=float)
    arguments.add_argument("--only", nargs="*", help="names of the tables to run")
    options = arguments.parse_args()
    paths = sorted(options.data.glob("*.parquet"))
    paths = [path for path in paths if not options.only or path.stem in options.only]
    store = options.store and Store(options.store)
    recipes = [store.recipe(without=path.stem) if store else "auto" for path in paths]
    ours = pl.DataFrame(
        [measured(*pair, options.budget) for pair in zip(paths, recipes, strict=True)]
    )

    others = published(options.data).join(ours, "table", "semi")
    every = pl.concat([others, ours.select("table", method=pl.lit("oddsmith"), auc="auc")])
    every = every.with_columns(rank=pl.col("auc").rank(descending=True).over("table"))
    beside = others.group_by("table").agg(
        best=pl.max("auc"),
        median=pl.median("auc"),
        extreme=pl.col("auc").filter(method=RIVAL).first(),
    )
    own = every.filter(method="oddsmith").select("table", "rank")
    show(ours.join(own, "table").join(beside, "table").sort("table"))
    means = every.group_by("method").agg(pl.mean("rank", "auc")).sort("rank")
    show(means.head(10))
    place, rival = (1 + means["method"].index_of(name) for name in ("oddsmith", RIVAL))
    verdict(f"place of {len(means)}", place, "2, and ahead of AutoGluon", place < min(3, rival))


if __name__ == "__main__":
    main()
