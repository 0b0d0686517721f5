"""`auto` on real tables, beside its peers: test AUC, log loss and time."""

import numpy as np
import polars as pl
from harness import parser, random_split, run_peer, show, timed
from sklearn.metrics import log_loss, roc_auc_score

from oddsmith import Classifier


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--budget", type=float, default=30)
    arguments.add_argument("--recipe", default="auto")
    arguments.add_argument("--split-seed", type=int, default=0)
    arguments.add_argument("--members", action="store_true", help="print each fit's members")
    options = arguments.parse_args()

    rows = []
    for path in sorted(options.data.glob("*.parquet")):
        if options.only and path.stem not in options.only:
            continue
        train, test = random_split(pl.read_parquet(path), options.split_seed)
        model = Classifier(options.recipe, time_budget=options.budget)
        _, seconds = timed(model.fit, train.drop("target"), train["target"])
        scores = {"oddsmith": model.predict_proba(test)[:, 1]}
        name = f"{path.stem}-{options.split_seed}"
        if options.keep:
            model.save(options.keep / f"{name}.oddsmith")
        for peer in options.peers:
            scores[peer] = run_peer(peer, name, train, test, options)["probabilities"]
        row = {"table": path.stem, "seconds": seconds}
        row["reported"] = model.summary_["validation"]["auc"]
        row |= {name: roc_auc_score(test["target"], p) for name, p in scores.items()}
        row |= {f"{name} loss": log_loss(test["target"], p) for name, p in scores.items()}
        rows.append(row)
        if options.members:
            print(path.stem, model.summary_["validation"]["method"], *model.summary_["notes"])
            show(model.summary_["members"])
    show(rows)

    print(f"Longest fit: {max(row['seconds'] for row in rows):.1f} s of {options.budget:g} s")
    for peer in options.peers:
        gains = np.array([row["oddsmith"] - row[peer] for row in rows])
        lower_loss = sum(row["oddsmith loss"] < row[f"{peer} loss"] for row in rows)
        print(
            f"Against {peer}: AUC at least as high on {(gains >= 0).sum()} of {len(rows)}; "
            f"mean gain {gains.mean():.4f}, median {np.median(gains):.4f}, "
            f"worst {gains.min():.4f}; lower log loss on {lower_loss}"
        )


if __name__ == "__main__":
    main()
