"""Seconds for each feature through each interface, on small, large and wide synthetic tables."""

import json
import tempfile
from pathlib import Path

import httpx
import lightgbm
import numpy as np
import polars as pl
from harness import run_command, show, timed
from serving import server

import oddsmith

SHAPES = [(2000, 20), (50_000, 20), (500_000, 20), (2000, 2000), (20_000, 2000)]
BUDGET = 10


def synthetic(rows, width):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(rows, width)).round(3)
    table = pl.DataFrame(numbers)
    levels = [
        pl.format("v{}", (pl.col(name) * 4).cast(int)).alias(name) for name in table.columns[::4]
    ]
    labels = rng.logistic(size=rows) < numbers[:, 0] + numbers[:, 1] * numbers[:, 2] - 2
    return table.with_columns(*levels, y=labels.astype(int))


def measured(table, folder):
    data, saved, out = folder / "rows.csv", folder / "model", folder / "out.csv"
    table.write_csv(data)
    found = {
        f"fit in {BUDGET} s": run_command(
            "fit", data, "--target", "y", "--time-budget", BUDGET, "--out", saved
        )[0]
    }
    found["predict"] = run_command("predict", saved, data, "--out", out)[0]
    found["evaluate"] = run_command("evaluate", saved, data)[0]
    found["report"] = run_command("report", saved, data, "--out", folder / "page.html")[0]
    model, some = oddsmith.load(saved), table.head(1000)
    model.reasons(some.head(20))
    found["read"] = timed(oddsmith.read, data)[1]
    found["polars.read_csv"] = timed(pl.read_csv, data)[1]
    found["predict_proba, Polars"] = timed(model.predict_proba, table)[1]
    found["predict_proba, pandas"] = timed(model.predict_proba, frame := table.to_pandas())[1]
    frame = frame.astype(dict.fromkeys(table.select(pl.col(pl.String)).columns, "category"))
    labels, peer = frame.pop("y"), lightgbm.LGBMClassifier(verbose=-1)
    found["default LightGBM, fit"] = timed(peer.fit, frame, labels)[1]
    found["default LightGBM, predict_proba"] = timed(peer.predict_proba, frame)[1]
    found["1,000 reasons"] = timed(model.reasons, some)[1]
    found["a record"] = min(
        timed(model.score_record, record)[1] for record in some.head(9).to_dicts()
    )
    with server(saved) as (port, _), httpx.Client(trust_env=False, timeout=60) as client:
        body = json.loads(some.head(100).write_json())
        answer, found["100 by HTTP"] = timed(
            client.post, f"http://127.0.0.1:{port}/score", json=body
        )
        answer.raise_for_status()
    return found


def main():
    with tempfile.TemporaryDirectory() as scratch:
        found = {str(shape): measured(synthetic(*shape), Path(scratch)) for shape in SHAPES}
    show(
        [
            {"seconds": job, **{shape: own[job] for shape, own in found.items()}}
            for job in found[str(SHAPES[0])]
        ]
    )


if __name__ == "__main__":
    main()
