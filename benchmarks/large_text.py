"""200,000 synthetic abstracts, beside the screening baseline on all of them.

Each is drawn from the sentences of the real screening sets: one or two from a paper of its own
class, and the rest from any paper. Training and test rows draw on different papers.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import apart, parser, random_split, run_command, verdict
from screening import SETS, baseline
from sklearn.metrics import roc_auc_score

from oddsmith import load


def drawn(papers, rows, rng):
    sentences = papers.select("target", pl.col("abstract").str.split(". ")).explode("abstract")
    sentences = sentences.drop_nulls()
    labels = (rng.random(rows) < 0.04).astype(np.int8)

    def of_class(table, column, own):
        sides = [np.flatnonzero(table["target"] == label) for label in (0, 1)]
        places = np.where(labels * own, *(rng.choice(side, rows) for side in sides[::-1]))
        return table[column].gather(places)

    parts = [of_class(sentences, "abstract", own) for own in (1, rng.random(rows) < 0.5)]
    parts += [
        sentences["abstract"].gather(rng.integers(len(sentences), size=rows)) for _ in range(7)
    ]
    abstracts = pl.select(pl.concat_str(parts, separator=". ")).to_series()
    titles = of_class(sentences, "abstract", rng.random(rows) < 0.3).str.head(90)
    return pl.DataFrame({"title": titles, "abstract": abstracts, "target": labels})


def write_tables(data, folder, rows):
    papers = pl.concat(pl.read_parquet(data / f"{name}.parquet") for name in SETS)
    rng, (train, test) = np.random.default_rng(0), random_split(papers)
    drawn(train, rows, rng).write_parquet(folder / "train.parquet")
    drawn(test, 20_000, rng).write_parquet(folder / "test.parquet")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=200_000)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        apart(write_tables, options.data, folder, options.rows)
        asked = "--target", "target", "--time-budget", 300, "--out", folder / "model"
        seconds, peak = run_command("fit", folder / "train.parquet", *asked)
        train, test = (pl.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
        ours = roc_auc_score(test["target"], load(folder / "model").predict_proba(test)[:, 1])
    theirs = roc_auc_score(test["target"], baseline(train, test))
    verdict("seconds", seconds, 330, seconds <= 330)
    verdict("peak GB", peak, 6, peak < 6)
    verdict("test AUC", ours, f"the baseline's {theirs:.4f}", ours >= theirs)


if __name__ == "__main__":
    main()
