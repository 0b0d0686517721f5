"""Scoring speed of the models that `tables.py --keep` left, beside the peers' timings from then."""

import statistics
import tempfile
from pathlib import Path

import polars as pl
from harness import parser, random_split, run_command, run_peer, show, timed, verdict

import oddsmith


def median_seconds(call, given):
    return statistics.median(timed(call, one)[1] for one in given)


def measured(path, options):
    train, test = random_split(pl.read_parquet(path))
    saved, new = options.keep / f"{path.stem}-0.oddsmith", test.drop("target")
    model, frame = oddsmith.load(saved), new.to_pandas()
    peer = run_peer(options.peers[0], f"{path.stem}-0", train, test, options)
    row = median_seconds(model.predict_proba, [frame.iloc[n : n + 1] for n in range(200)])
    batch = median_seconds(model.predict_proba, [frame] * 3)
    with tempfile.TemporaryDirectory() as scratch:
        new.head(100).write_csv(small := Path(scratch) / "new.csv")
        asked = "predict", saved, small, "--out", Path(scratch) / "scores.csv"
        command = statistics.median(run_command(*asked)[0] for _ in range(3))
    return {
        "table": path.stem,
        "record ms": 1000 * median_seconds(model.score_record, new.head(200).to_dicts()),
        "pandas row ms": 1000 * row,
        "Polars row ms": 1000 * median_seconds(model.predict_proba, new.head(200).iter_slices(1)),
        "row, times faster": peer["row_seconds"] / row,
        "batch s": batch,
        "batch, times faster": peer["batch_seconds"] / batch,
        "command s": command,
    }


def main():
    options = parser(__doc__).parse_args()
    paths = [
        p for p in sorted(options.data.glob("*.parquet")) if p.stem in (options.only or p.stem)
    ]
    show(found := pl.DataFrame([measured(path, options) for path in paths]))
    for what, value, most in (
        ("record ms, median table", found["record ms"].median(), 1),
        ("record ms, worst table", found["record ms"].max(), 3),
        ("command seconds, worst table", found["command s"].max(), 1.5),
    ):
        verdict(what, value, most, value <= most)
    for what, value, least in (
        ("row, times faster, worst table", found["row, times faster"].min(), 50),
        (
            "batch, times faster, geometric mean",
            2 ** found["batch, times faster"].log(2).mean(),
            10,
        ),
    ):
        verdict(what, value, least, value >= least)


if __name__ == "__main__":
    main()
