"""What the benchmarks share: the splits, running a peer, and printing a table."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.model_selection import train_test_split

HERE = Path(__file__).parent


def parser(description):
    """Options of every benchmark that reads real data and runs peers."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("data", type=Path, help="folder of Parquet files with a `target` column")
    options.add_argument("--only", nargs="*", help="names of the data sets to run")
    options.add_argument("--peers-python", help="the Python of the peers' environment")
    options.add_argument(
        "--peers",
        nargs="*",
        default=[],
        help="lightgbm, catboost, or autogluon:SECONDS",
    )
    options.add_argument("--keep", type=Path, help="folder for models and peers' results")
    return options


def random_split(table, seed=0):
    train, test = train_test_split(
        np.arange(table.height), test_size=0.3, stratify=table["target"], random_state=seed
    )
    return table[train], table[test]


def forward_split(log, time_column):
    log = log.sort(time_column, maintain_order=True)
    earlier = pl.col(time_column) < log[time_column][int(0.7 * log.height)]
    return log.filter(earlier), log.filter(~earlier)


def run_peer(peer, name, train, test, options, extra=()):
    """The peer's test probabilities and timings, from a process in its own environment."""
    library, _, budget = peer.partition(":")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        out = (options.keep or folder) / f"{name}-{library}{budget}.json"
        if not out.exists():
            out.parent.mkdir(parents=True, exist_ok=True)
            train.write_parquet(folder / "train.parquet")
            test.drop("target").write_parquet(folder / "test.parquet")
            files = [folder / "train.parquet", folder / "test.parquet", out]
            limit = ["--budget", budget] if budget else []
            command = [options.peers_python, HERE / "peer.py", library, *files, *limit, *extra]
            subprocess.run(command, check=True)
        return json.loads(out.read_text())


def timed(call, *arguments, **keywords):
    started = time.perf_counter()
    return call(*arguments, **keywords), time.perf_counter() - started


def show(rows):
    with pl.Config(
        tbl_formatting="ASCII_MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=220,
        fmt_str_lengths=60,
        float_precision=4,
    ):
        print(pl.DataFrame(rows))


def verdict(what, value, target, met):
    print(f"{'met   ' if met else 'MISSED'} {what}: {value:.4g} (target {target})")


def run_command(*arguments):
    """Wall seconds and peak gigabytes of one `oddsmith` command."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "oddsmith", *map(str, arguments)], stdout=sys.stderr
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"oddsmith {arguments[0]} failed")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def apart(function, *arguments):
    """Call in another process, so that its memory is not counted in later commands'."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
