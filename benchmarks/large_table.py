"""A synthetic table of 2 million rows and 50 columns, beside default LightGBM on all of it."""

import argparse
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
from harness import apart, run_command, run_peer, verdict
from sklearn.metrics import roc_auc_score

from oddsmith import load


def write_table(folder, rows, intercept):
    """44 numbers and 6 levels, with main effects, interactions, missing values and noise."""
    rng = np.random.default_rng(0)
    total = rows + 300_000
    x = rng.standard_normal((44, total))
    signal = np.tanh(x[:20]).T @ rng.normal(0, 0.3, 20) + 0.5 * x[20] * x[21] + np.sin(2 * x[22])
    columns = {f"number_{i}": np.where(x[43 - i] > 2, np.nan, x[i]) for i in range(44)}
    for i, levels in enumerate((3, 10, 30, 100, 1000, 20_000)):
        codes = (levels * rng.random(total) ** 2).astype(int)
        signal += rng.normal(0, 0.3, levels)[codes]
        columns[f"level_{i}"] = "v" + pl.Series(codes).cast(pl.String)
    columns["target"] = (rng.logistic(size=total) < signal + intercept).astype(np.int8)
    table = pl.DataFrame(columns).fill_nan(None)
    table.head(rows).write_parquet(folder / "train.parquet")
    table.slice(rows).write_parquet(folder / "test.parquet")


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--rows", type=int, default=2_000_000)
    arguments.add_argument("--intercept", type=float, default=-4, help="0 gives even classes")
    arguments.add_argument("--peers-python", required=True)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        apart(write_table, folder, options.rows, options.intercept)
        model = folder / "model.oddsmith"
        asked = "--target", "target", "--time-budget", 120, "--out", model
        seconds, peak = run_command("fit", folder / "train.parquet", *asked)
        train, test = (pl.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
        ours = roc_auc_score(test["target"], load(model).predict_proba(test)[:, 1])
        peers = SimpleNamespace(keep=None, peers_python=options.peers_python)
        peer = run_peer("lightgbm", "large", train, test, peers)["probabilities"]
    theirs = roc_auc_score(test["target"], peer)
    verdict("seconds, with reading and saving", seconds, "132", seconds <= 132)
    verdict("peak GB", peak, "4", peak < 4)
    verdict("test AUC", ours, f"LightGBM's {theirs:.4f}", ours >= theirs)


if __name__ == "__main__":
    main()
