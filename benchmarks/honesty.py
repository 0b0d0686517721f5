"""Do stated figures hold? Many fits of each setting, each judged on a million fresh rows.

Half the fits are of a smooth risk. In the others, a visible pattern is nearly always positive and
as many positives have no visible cause, which bends the calibration.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from harness import show, verdict

from oddsmith import Classifier, decisions
from oddsmith.arrays import sigmoid
from oddsmith.decisions.metrics import at_cut, auc
from oddsmith.recipes import load_recipe
from oddsmith.recipes.schema import Sampling

SETTINGS = [
    *((kind, 500) for kind in ("plain", "sampled", "weighted", "grouped", "forward")),
    *((kind, 20_000) for kind in ("weighted", "grouped")),
    ("forward", 150_000),
    ("plain", 100_000),
    ("sampled", 200_000),
]
PROMISES = ("recall:0.8", "precision:0.4")
AT_CUT = ("flagged", "precision", "recall", "f1")
FIGURES = ("auc", "average_precision", "log_loss", *AT_CUT)
BANDS = (0.02, 0.1, 0.3, 0.6)
DAY, GROUP = 86_400, 5


def draw(rng, rows, bent, rare, grouped):
    """Three numbers and each row's true chance. A group shares most of them, and a hidden risk."""
    x, hidden = rng.normal(size=(rows, 3)), np.zeros(rows)
    if grouped:
        of_row = np.arange(rows) // GROUP
        shared = rng.normal(size=(of_row[-1] + 1, 4))[of_row]
        x, hidden = 0.95 * shared[:, :3] + 0.31 * x, shared[:, 3]
    if bent:
        pattern = sigmoid(4 * (x[:, 0] + 0.7 * np.abs(x[:, 1])) - (13 if rare else 9) + hidden)
        return x, 1 - (1 - 0.95 * pattern) * (1 - (0.007 if rare else 0.05))
    return x, sigmoid(1.5 * x[:, 0] + 0.7 * x[:, 1] * x[:, 2] + hidden - (5 if rare else 2.5))


@cache
def fresh(rows, *world):
    x, chance = draw(np.random.default_rng(10**6), rows, *world)
    return pl.DataFrame(x), chance


def quick(recipe):
    """`auto` with its first booster and its ridge, so that thousands of fits can be had."""
    trees, ridge = (next(m for m in recipe.members if m.name == n) for n in ("lightgbm", "ridge"))
    settings = {"learning_rate": 0.15, "num_leaves": 12, "feature_fraction": 0.7, "max_bin": 63}
    trees = trees.model_copy(update={"settings": trees.settings | settings, "rounds": 50})
    validation = recipe.validation.model_copy(update={"folds": 4})
    changes = {"members": [trees, ridge], "validation": validation, "encodings": None}
    return recipe.model_copy(update=changes | {"arithmetic": 0})


def fitted(kind, rows, seed, world, options):
    rng, recipe = np.random.default_rng([seed, rows]), load_recipe("auto")
    recipe = recipe if options.whole else quick(recipe)
    x, chance = draw(rng, rows * (3 if kind == "weighted" else 1), *world)
    table, labels, asked, given = pl.DataFrame(x), rng.random(len(x)) < chance, {}, {}
    if kind == "sampled":
        sampling = Sampling(majority=0.05 if rows > 10_000 else 0.4, adapt=False)
        recipe = recipe.model_copy(update={"sampling": sampling})
    elif kind == "weighted":
        # A survey, in which positives and high-risk rows are drawn more often.
        odds = np.where(labels, 0.6, 0.3) * np.where(x[:, 0] > 0.5, 1.6, 0.7)
        kept = rng.random(len(x)) < odds
        table, labels, given = table.filter(kept), labels[kept], {"sample_weight": 1 / odds[kept]}
    elif kind == "grouped":
        given = {"groups": np.arange(rows) // GROUP}
    elif kind == "forward":  # As exported on the last day: a positive reads 0 until it arrives.
        days = np.sort(rng.uniform(0, 180, rows))
        labels &= days + rng.uniform(7, 30, rows) < 180
        table = table.with_columns(time=(1.7e9 + DAY * days).astype(int))
        asked = {"time": "time", "ignore": ["time"], "label_delay": "30d"}
    model = Classifier(recipe, time_budget=options.budget, n_jobs=1, random_state=seed, **asked)
    return model.fit(table, labels.astype(int), **given)


def true_figures(ranked, threshold):
    entry = ranked.entry(threshold)
    hits, alarms = ranked.true_positives[entry], ranked.false_positives[entry]
    cells = np.array([ranked.negatives - alarms, alarms, ranked.positives - hits, hits])
    return at_cut(np.array([0, 0, 1, 1]), cells, np.array([False, True, False, True]))


def simulate(job):
    kind, rows, seed, options = job
    world = bool(seed % 2), rows > 10_000, kind == "grouped"
    model = fitted(kind, rows, seed, world, options)
    table, chance = fresh(options.fresh, *world)
    scores = model.predict_proba(table)[:, 1]
    ranked, stated = decisions.curve(scores, chance), model.summary_["validation"]
    found = np.diff(ranked.true_positives)
    true = true_figures(ranked, model.threshold_) | {
        "auc": auc(ranked),
        "average_precision": found @ (ranked.true_positives[1:] / ranked.flagged[1:]) / found.sum(),
        "log_loss": -np.mean(chance * np.log(scores) + (1 - chance) * np.log1p(-scores)),
    }
    result = {"setting": f"{kind} {rows:,}", "rows": rows, "seed": seed}
    for name in FIGURES:
        low, high = stated["intervals"][name]
        result |= {name: bool(low <= true[name] <= high), f"{name} gap": stated[name] - true[name]}
    result["mean ratio"] = scores.mean() / chance.mean()
    band = np.searchsorted(BANDS, scores)
    sizes, gaps = (np.bincount(band, v, len(BANDS) + 1) for v in (None, chance - scores))
    for number, (size, gap) in enumerate(zip(sizes, gaps, strict=True)):
        result |= {f"band {number}": gap / size if size else None, f"in band {number}": size}
    for rule in PROMISES:
        cut = model.recut(rule).model_.cut
        reached = true_figures(ranked, cut.threshold)[rule.partition(":")[0]]
        result |= {f"{rule} made": cut.promised is not None, f"{rule} reached": reached}
        result[f"{rule} broken"] = cut.promised is not None and reached < cut.promised
    return result


def report(results):
    def each_setting(*columns, rows=results):
        table = rows.group_by("setting", maintain_order=True).agg(*columns)
        show(table)
        return table.drop("setting").to_numpy()

    covered = each_setting(pl.col(FIGURES).mean())
    each_setting(pl.len(), pl.col("^.* made$").mean())
    broken = each_setting(
        (pl.col(f"{rule} broken").sum() / pl.col(f"{rule} made").sum()) for rule in PROMISES
    )
    gaps = each_setting(pl.col("f1 gap", "auc gap", "mean ratio").mean())
    verdict("promises broken, at worst", np.nanmax(broken), "0.13", np.nanmax(broken) <= 0.13)
    verdict("intervals that cover, at worst", covered.min(), "0.88", covered.min() >= 0.88)
    worst = np.abs(gaps[:, 0]).max()
    verdict("stated F1 less true, at worst", worst, "0.015", worst <= 0.015)
    worst = gaps[np.abs(gaps[:, 2] - 1).argmax(), 2]
    verdict("mean probability over the rate, at worst", worst, "0.9 to 1.1", abs(worst - 1) <= 0.1)
    if (large := results.filter(pl.col("rows") >= 100_000)).height:
        bands = pl.col("^band .*$")
        print("Observed less predicted, by band; its mean size; and the share of fits within 0.08")
        each_setting(bands.mean(), rows=large)
        sizes = each_setting(bands.abs().mean(), rows=large)
        each_setting((bands.abs() <= 0.08).mean(), rows=large)
        verdict("a band's mean error, at worst", np.nanmax(sizes), "0.08", np.nanmax(sizes) <= 0.08)
        print("The top band's error, where it holds one row in 2,000 or more")
        filled = large.filter(2000 * pl.col("in band 4") >= pl.sum_horizontal("^in band .*$"))
        each_setting(pl.len(), pl.col("band 4").abs().mean(), rows=filled)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--only", nargs="*", metavar="KIND:ROWS", help="such as plain:500")
    arguments.add_argument("--repeats", type=int, default=200)
    arguments.add_argument("--first-seed", type=int, default=0)
    arguments.add_argument("--fresh", type=int, default=1_000_000)
    arguments.add_argument("--whole", action="store_true", help="fit all of auto's members")
    arguments.add_argument("--budget", type=float, default=60)
    arguments.add_argument("--out", type=Path, help="a Parquet file for each fit's results")
    options = arguments.parse_args()
    asked = [(kind, int(rows)) for kind, rows in (one.split(":") for one in options.only or [])]
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    jobs = [(*setting, seed, options) for setting in asked or SETTINGS for seed in seeds]
    cores, os.environ["POLARS_MAX_THREADS"] = pl.thread_pool_size(), "1"
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        results = pl.DataFrame(list(pool.map(simulate, jobs)), infer_schema_length=None)
    if options.out:
        results.write_parquet(options.out)
    report(results)


if __name__ == "__main__":
    main()
