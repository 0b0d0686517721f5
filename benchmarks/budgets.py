"""Does more time ever make `auto` worse? Test AUC on real tables at rising budgets."""

import numpy as np
import polars as pl
from harness import parser, random_split, show, timed
from sklearn.metrics import roc_auc_score

from oddsmith import Classifier


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--budgets", type=float, nargs="*", default=[3, 10, 30, 90])
    arguments.add_argument("--split-seed", type=int, default=2)
    options, rows, falls = arguments.parse_args(), [], [0]
    for name in options.only or ["bank_marketing", "german", "hmeq", "kick"]:
        table = pl.read_parquet(options.data / f"{name}.parquet")
        train, test = random_split(table, options.split_seed)
        row, aucs = {"table": name}, []
        for budget in options.budgets:
            model = Classifier(time_budget=budget)
            _, seconds = timed(model.fit, train.drop("target"), train["target"])
            aucs.append(roc_auc_score(test["target"], model.predict_proba(test)[:, 1]))
            row[f"{budget:g} s"] = f"{aucs[-1]:.4f} ({seconds:.1f} s)"
        rows.append(row)
        falls.append((np.maximum.accumulate(aucs) - aucs).max())
    show(rows)
    print(f"The largest fall from any shorter budget is {max(falls):.4f}.")


if __name__ == "__main__":
    main()
