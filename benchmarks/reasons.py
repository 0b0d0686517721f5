"""Reasons and the report, for the models that `tables.py --keep` left.

The top reason of flagged rows is compared with permutation SHAP of the whole model, which swaps
in the columns of training rows, in random orders and their reverses.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import parser, random_split, run_command, show, timed

import oddsmith
from oddsmith.arrays import logit


def permutation_shap(model, row, background, columns, rng):
    ranks = rng.permuted(np.tile(np.arange(len(columns)), (len(background), 1)), axis=1)
    ranks = np.vstack([ranks, len(columns) - 1 - ranks])
    steps, pool = np.arange(len(columns) + 1), pl.concat([row, background, background])
    mixed = {
        name: pool[name].gather(
            np.where(rank[:, None] < steps, 0, 1 + np.arange(len(ranks))[:, None]).ravel()
        )
        for name, rank in zip(columns, ranks.T, strict=True)
    }
    log_odds = logit(model.predict_proba(pl.DataFrame(mixed))[:, 1]).reshape(len(ranks), -1)
    return np.take_along_axis(np.diff(log_odds), ranks, axis=1).mean(axis=0)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=40, help="flagged rows of each table")
    options, rng, results = arguments.parse_args(), np.random.default_rng(0), []
    for name in options.only or ["german", "hmeq", "kick"]:
        train, test = random_split(pl.read_parquet(options.data / f"{name}.parquet"))
        model = oddsmith.load(saved := options.keep / f"{name}-0.oddsmith")
        flagged = test.filter(model.predict(test) == 1).sample(options.rows, seed=0)
        parts, same = model.explain(flagged).drop("base"), []
        for row, own in zip(flagged.iter_slices(1), parts.to_numpy(), strict=True):
            background = train[rng.choice(len(train), 300, replace=False)]
            same.append(
                permutation_shap(model, row, background, parts.columns, rng).argmax()
                == own.argmax()
            )
        many = test.sample(10_000, with_replacement=test.height < 10_000, seed=0)
        with tempfile.TemporaryDirectory() as scratch:
            page, new = Path(scratch) / "report.html", Path(scratch) / "new.parquet"
            test.sample(500_000, with_replacement=True, seed=0).write_parquet(new)
            results.append(
                {
                    "table": name,
                    "same top reason": np.mean(same),
                    "seconds for 10,000 rows": timed(model.reasons, many)[1],
                    "report s": run_command("report", saved, "--out", page)[0],
                    "with 500,000 rows": run_command("report", saved, new, "--out", page)[0],
                    "report MB": page.stat().st_size / 1e6,
                }
            )
    show(results)
    print("Targets: the same top reason on 90%; 10 s for kick; a report in 5 s and 2 MB.")


if __name__ == "__main__":
    main()
