"""Fit one peer and score the test rows. Runs in the peers' own environment, without oddsmith."""

import argparse
import json
import statistics
import tempfile
import time

import pandas as pd


def as_plain_columns(train, test):
    """What the boosters need at the least: dates as numbers, and strings as shared categories."""
    train, test = train.copy(), test.copy()
    for name in train.columns:
        if pd.api.types.is_datetime64_any_dtype(train[name]):
            for frame in (train, test):
                frame[name] = (frame[name] - pd.Timestamp(0)).dt.total_seconds()
        elif not pd.api.types.is_numeric_dtype(train[name]):
            levels = pd.CategoricalDtype(["", *(set(train[name].dropna()) - {""})])
            for frame in (train, test):
                frame[name] = frame[name].astype(levels).fillna("")
    return train, test


def fit_lightgbm(train, labels, test, job, folder):
    from lightgbm import LGBMClassifier

    train, test = as_plain_columns(train, test)
    model = LGBMClassifier(verbose=-1).fit(train, labels)
    return test, lambda rows: model.predict_proba(rows)[:, 1]


def fit_catboost(train, labels, test, job, folder):
    from catboost import CatBoostClassifier

    train, test = as_plain_columns(train, test)
    levels = list(train.select_dtypes("category").columns)
    model = CatBoostClassifier(verbose=0, allow_writing_files=False, cat_features=levels)
    model.fit(train, labels)
    return test, lambda rows: model.predict_proba(rows)[:, 1]


def fit_autogluon(train, labels, test, job, folder):
    from autogluon.tabular import TabularPredictor

    options = {}
    if job.time:
        options["validation_structure"] = {"time_on": job.time, "temporal_forward_only": True}
    as_categories = dict.fromkeys(job.entities, "category")
    predictor = TabularPredictor("target", eval_metric="roc_auc", path=folder, verbosity=0)
    predictor.fit(
        train.astype(as_categories).assign(target=labels),
        presets="best_quality_v150",
        time_limit=job.budget,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        **options,
    )
    predictor.persist()
    return test.astype(as_categories), lambda rows: predictor.predict_proba(rows)[1].to_numpy()


PEERS = {"lightgbm": fit_lightgbm, "catboost": fit_catboost, "autogluon": fit_autogluon}


def timed(call, *arguments):
    started = time.perf_counter()
    return call(*arguments), time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    for name in ("train", "test", "out"):
        parser.add_argument(name)
    parser.add_argument("--budget", type=float)
    parser.add_argument("--time")
    parser.add_argument("--entities", nargs="*", default=[])
    job = parser.parse_args()

    train, test = pd.read_parquet(job.train), pd.read_parquet(job.test)
    labels = train.pop("target")
    with tempfile.TemporaryDirectory() as folder:
        (test, score), fit_seconds = timed(PEERS[job.peer], train, labels, test, job, folder)
        probabilities, batch_seconds = timed(score, test)
        one_row = [timed(score, test.iloc[row : row + 1])[1] for row in range(9)]
    result = {
        "probabilities": [float(value) for value in probabilities],
        "fit_seconds": fit_seconds,
        "batch_seconds": batch_seconds,
        "row_seconds": statistics.median(one_row),
    }
    with open(job.out, "w") as file:
        json.dump(result, file)


if __name__ == "__main__":
    main()
