"""Our Gaussian-process search beside a plain bayesian-optimization loop of 100 trials.

Both search `credit-gp`'s space for five-fold AUC, on the same folds and on one core each, so two
runs go side by side. The plain loop is charged only its processor time. Ours gets a third of that
as wall time, and is judged on test rows by the first trial that reaches the plain loop's best.
"""

import json
import math
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
from bayes_opt import BayesianOptimization
from bayes_opt.acquisition import ExpectedImprovement
from harness import parser, random_split, show
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from xgboost import XGBClassifier

from oddsmith.data.table import Feature
from oddsmith.execution import Deadline, one_thread_each
from oddsmith.learners.base import Examples, TrainingSet
from oddsmith.learners.registry import learner
from oddsmith.methods.trials import search
from oddsmith.recipes import load_recipe
from oddsmith.recipes.spaces import from_unit
from oddsmith.training.search import LearnerObjective

MEMBER = load_recipe("credit-gp").members[0]
SPACE = MEMBER.search.space


def classifier(settings, seed):
    others = {name: value for name, value in settings.items() if name != "rounds"}
    return XGBClassifier(n_estimators=settings["rounds"], random_state=seed, n_jobs=1, **others)


def plain_loop(inputs, labels, folds, seed):
    def settings(places):
        return {name: from_unit(SPACE[name], float(place)) for name, place in places.items()}

    def objective(**places):
        model = classifier(settings(places), seed)
        return cross_val_score(model, inputs, labels, cv=folds, scoring="roc_auc").mean()

    bounds = dict.fromkeys(SPACE, (0, 1))
    loop = BayesianOptimization(
        objective, bounds, ExpectedImprovement(xi=0.0), random_state=seed, verbose=0
    )
    started = time.process_time()
    with one_thread_each():
        loop.maximize(init_points=10, n_iter=90)
    seconds = time.process_time() - started
    return {
        "seconds": seconds,
        "score": loop.max["target"],
        "settings": settings(loop.max["params"]),
    }


def ours(inputs, labels, folds, seed, plain):
    deadline = Deadline(plain["seconds"] / 3)
    features = [Feature(str(column), "number", ()) for column in range(inputs.shape[1])]

    def rows(places):
        return Examples(inputs[places], labels[places], np.ones(len(places), np.float32))

    trainings = [TrainingSet(features, rows(train), rows(valid), seed) for train, valid in folds]
    objective = LearnerObjective(learner("xgboost"), {}, trainings, "auc", SPACE)
    asked = MEMBER.search.model_copy(update={"trials": 5000})
    start = {**MEMBER.settings, "rounds": MEMBER.rounds}
    scores = []

    def until_reached(settings, fold, limit):
        if len(scores) == len(folds) and np.mean(scores, axis=0).max() >= plain["score"]:
            deadline.cancel()
        scores[fold:] = [objective(settings, fold, limit)]
        return scores[-1]

    with one_thread_each():
        return search(asked, until_reached, len(folds), deadline, 1, seed, start)


def run(name, options, seed):
    table = pl.read_parquet(options.data / f"{name}.parquet")
    table = table.with_columns(pl.selectors.string().rank("dense"))
    (inputs, labels), (new, new_labels) = (
        (part.drop("target").to_numpy().astype(np.float32), part["target"].to_numpy())
        for part in random_split(table, seed)
    )
    folds = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(inputs, labels))
    kept = options.keep and options.keep / f"{name}-{seed}-plain-loop.json"
    plain = (
        json.loads(kept.read_text())
        if kept and kept.exists()
        else plain_loop(inputs, labels, folds, seed)
    )
    if kept:
        kept.write_text(json.dumps(plain))
    found = ours(inputs, labels, folds, seed, plain)
    reached = [t.seconds for t in found.trials if not t.stopped and t.score >= plain["score"]]

    def test_auc(settings):
        model = classifier(settings, seed).fit(inputs, labels)
        return roc_auc_score(new_labels, model.predict_proba(new)[:, 1])

    tests = test_auc(plain["settings"]), test_auc(found.best.settings)
    return {
        "table": name,
        "plain seconds": plain["seconds"],
        "share of that to reach its best": min(reached, default=math.inf) / plain["seconds"],
        "our trials": len(found.trials),
        "validation gain": found.best.score - plain["score"],
        "plain test AUC": tests[0],
        "our test AUC": tests[1],
        "test gain": tests[1] - tests[0],
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=5)
    options = arguments.parse_args()
    names = options.only or ["australian", "german", "hmeq"]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        jobs = [
            pool.submit(run, name, options, seed) for name in names for seed in range(options.seeds)
        ]
    runs = [job.result() for job in jobs]
    show(runs)
    print("Medians:")
    show(pl.DataFrame(runs).group_by("table", maintain_order=True).median())


if __name__ == "__main__":
    main()
