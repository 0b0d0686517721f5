"""Store each candidate member's out-of-fold and test scores, and its seconds, on many splits.

Only what is missing or has changed is fitted, so a new line in `candidates.toml` is judged in
minutes. A benchmark's own test rows are never read. `portfolio.py` chooses from the store.
"""

import argparse
import tomllib
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from harness import HERE, random_split, timed
from sources import benchmark_split, development

from oddsmith.data.population import Input
from oddsmith.data.rows import Rows
from oddsmith.execution import one_thread_each, thread_count
from oddsmith.execution.run import Run
from oddsmith.model import member as saved
from oddsmith.model.request import Request
from oddsmith.recipes import load_recipe
from oddsmith.recipes.schema import Member, Validation
from oddsmith.training.folds import make_folds
from oddsmith.training.inputs import training_data
from oddsmith.training.out_of_fold import parts_in
from oddsmith.training.pipeline import fit_pipelines
from oddsmith.training.plan import sized
from oddsmith.training.schedule import Scheduler

FOLDS, MOST_ROWS = 5, 10_000


def candidates(path=HERE / "candidates.toml"):
    return [Member(**one) for one in tomllib.loads(path.read_text())["members"]]


def splits_of(path):
    """One split of a small table is mostly noise."""
    rows = benchmark_split(path)[0].height
    return range(4 if rows < 1600 else 2 if rows < 4500 else 1)


def prepared(path, split, members):
    """Each fold's features as a fit makes them, and the test rows' features and labels."""
    train, test = random_split(benchmark_split(path)[0], 100 + split)
    train, test = train.head(MOST_ROWS), test.vstack(train.slice(MOST_ROWS, MOST_ROWS))
    recipe, run = load_recipe("auto").model_copy(update={"members": members}), Run(1)
    request, rng = Request(recipe, "target", time_budget=120), np.random.default_rng(split)
    data = training_data(Input(train), request)
    settled = {"plan": True, "validation": Validation(folds=FOLDS), "seed": split}
    recipe = sized(data, run).model_copy(update=settled)
    schema, sample = data.sample(recipe.sampling, run, rng)
    folds, _ = make_folds(sample, recipe, rng)
    pipelines = fit_pipelines(data, schema, sample, folds, recipe, run, ExitStack())
    pipeline = pipelines.of(pipelines.folds)
    inputs = pipeline.inputs(pipeline.table(Rows(schema, schema.conform(test)), 1))
    return pipelines, pipeline, inputs, test["target"].to_numpy()


def scores(member, pipelines, pipeline, inputs):
    recipe = pipelines.encoder.recipe.model_copy(update={"members": [member]})
    (trained,) = Scheduler(recipe, pipelines.sample, pipelines.folds, Run(1), None).train()
    scorer = saved.Member(member.name, 0, 0, 0, [], parts_in(pipeline, trained.parts))
    scorer.log_odds(inputs.part(slice(1)))
    test, seconds = timed(scorer.log_odds, inputs)
    return {
        "out_of_fold": trained.log_odds.astype(np.float32),
        "test": test.astype(np.float32),
        "seconds": trained.seconds,
        "seconds_a_row": seconds / len(test),
        "rounds": trained.member.fitted_rounds,
    }


def is_stored(folder, member):
    path = folder / f"{member.name}.npz"
    return path.exists() and np.load(path)["member"] == identity(member)


def identity(member):
    """What decides its scores. Its place in the budget does not."""
    return member.model_dump_json(include={"learner", "inputs", "settings", "rounds", "patience"})


def fill(store, members, again, path, split):
    folder = store / f"{path.stem}.{split}"
    if not (wanted := [one for one in members if again or not is_stored(folder, one)]):
        return
    folder.mkdir(parents=True, exist_ok=True)
    with one_thread_each():
        (pipelines, *scored, labels), seconds = timed(prepared, path, split, wanted)
        sample, columns = pipelines.sample, pipelines.shared.schema.features
        np.savez(
            folder / "_rows.npz",
            labels=sample.labels,
            test=labels,
            columns=len(columns),
            levels=sum(bool(column.levels) for column in columns),
            seconds=seconds,
        )
        for member in wanted:
            found = scores(member, pipelines, *scored)
            np.savez(folder / f"{member.name}.npz", member=identity(member), **found)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("data", type=Path, help="see docs/benchmarks.md")
    arguments.add_argument("store", type=Path, help="the folder to fill")
    arguments.add_argument("--candidates", type=Path, default=HERE / "candidates.toml")
    arguments.add_argument("--members", nargs="*", help="only these candidates")
    arguments.add_argument("--only", nargs="*", help="only these tables")
    arguments.add_argument("--again", action="store_true", help="after a learner has changed")
    options = arguments.parse_args()
    members = candidates(options.candidates)
    members = [one for one in members if not options.members or one.name in options.members]
    paths = [p for p in development(options.data) if not options.only or p.stem in options.only]
    paths.sort(key=lambda path: -path.stat().st_size)
    work = [(path, split) for path in paths for split in splits_of(path)]
    with ProcessPoolExecutor(thread_count(None), get_context("spawn")) as pool:
        list(
            pool.map(partial(fill, options.store, members, options.again), *zip(*work, strict=True))
        )


if __name__ == "__main__":
    main()
