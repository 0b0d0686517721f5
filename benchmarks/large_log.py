"""`click-fraud` through the command, on a synthetic log the size of TalkingData's."""

import argparse
from pathlib import Path

import polars as pl
from harness import apart, run_command, verdict

from oddsmith import decisions, events
from oddsmith.decisions.metrics import auc


def write_logs(folder, rows, later):
    log = events.synthetic_log(rows + later, days=3 * (rows + later) / rows)
    answers = ("label", "true_probability")
    log.head(rows).drop("true_probability").write_parquet(folder / "synthetic-train.parquet")
    log.tail(later).drop(answers).write_parquet(folder / "synthetic-later.parquet")
    log.tail(later).select(answers).write_parquet(folder / "synthetic-answers.parquet")


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("folder", type=Path, help="keeps the logs between runs")
    arguments.add_argument("--rows", type=int, default=184_903_890)
    arguments.add_argument("--later", type=int, default=18_800_000)
    options = arguments.parse_args()
    folder = options.folder
    train, later, answers = (
        folder / f"synthetic-{part}.parquet" for part in ("train", "later", "answers")
    )
    if not answers.exists():
        folder.mkdir(parents=True, exist_ok=True)
        apart(write_logs, folder, options.rows, options.later)

    model, scores = folder / "model.oddsmith", folder / "scores.parquet"
    roles = "--target", "label", "--time", "time", "--entities", "ip,app,device,os,channel"
    recipe = "--recipe", "click-fraud", "--unlabelled", later
    fitting = run_command("fit", train, *roles, *recipe, "--out", model)
    scoring = run_command("predict", model, later, "--history", train, "--out", scores)
    for what, (seconds, peak), limit in (("fit", fitting, 600), ("predict", scoring, 300)):
        verdict(f"{what} seconds", seconds, limit, seconds <= limit)
        verdict(f"{what} peak GB", peak, 12, peak < 12)
    truth = pl.read_parquet(answers)
    best = auc(decisions.curve(truth["true_probability"], truth["label"]))
    ours = auc(decisions.curve(pl.read_parquet(scores)["probability"], truth["label"]))
    verdict("AUC on the later rows", ours, f"within 0.01 of {best:.4f}", ours >= best - 0.01)


if __name__ == "__main__":
    main()
