"""A one-minute plan on two local threads, and on two one-thread Dask workers on loopback."""

import numpy as np
import polars as pl
from distributed import Client, LocalCluster
from harness import parser, timed, verdict

from oddsmith import Classifier


def main():
    options = parser(__doc__).parse_args()
    table = pl.read_parquet(options.data / f"{(options.only or ['kick'])[0]}.parquet")
    given = table.drop("target"), table["target"]
    plan = Classifier(time_budget=70, n_jobs=2).fit(*given).model_.plan
    local, alone = timed(Classifier(plan, n_jobs=2).fit, *given)
    workers = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")
    with workers, Client(workers) as client:
        spread, seconds = timed(Classifier(plan, cluster=client).fit, *given)
        scores = [model.predict_proba(table.head(2000)) for model in (local, spread)]
    np.testing.assert_allclose(*scores, atol=1e-9)
    print(f"Threads {alone:.1f} s, workers {seconds:.1f} s, with the same scores.")
    verdict("times the local time", seconds / alone, 1.3, seconds <= 1.3 * alone)


if __name__ == "__main__":
    main()
