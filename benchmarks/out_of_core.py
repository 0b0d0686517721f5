"""`click-fraud` on 100 and 400 million synthetic events, with 8 GB of memory allowed."""

import argparse
import os
import tempfile
from datetime import timedelta
from pathlib import Path

import polars as pl
from harness import apart, run_command, verdict

from oddsmith import events, load

FILE_ROWS = 100_000_000


def write_log(folder, number):
    """Each file has the next day and a half."""
    log = events.synthetic_log(FILE_ROWS, days=1.5, seed=number).drop("true_probability")
    log = log.with_columns(pl.col("time") + timedelta(days=1.5 * number))
    log.write_parquet(folder / f"synthetic-{number}.parquet", compression="lz4")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    roles = "--target", "label", "--time", "time", "--entities", "ip,app,device,os,channel"
    each_row = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number in range(4):
            apart(write_log, folder, number)
        os.environ["ODDSMITH_MEMORY"] = "8GB"
        for count in (1, 4):
            files, model = sorted(folder.glob("*.parquet"))[:count], folder / "model"
            seconds, peak = run_command(
                "fit", *files, *roles, "--recipe", "click-fraud", "--out", model
            )
            auc = load(model).summary_["validation"]["auc"]
            print(f"{count * FILE_ROWS:,} rows: {seconds:.0f} s, validated AUC {auc:.4f}")
            verdict("peak GB", peak, 8, peak < 8)
            each_row.append(seconds / count)
    ratio = each_row[1] / each_row[0]
    verdict("time for each row, against the smaller log's", ratio, 1.5, ratio <= 1.5)


if __name__ == "__main__":
    main()
