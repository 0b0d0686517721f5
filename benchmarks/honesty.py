"""Are reported figures honest? Many small fits, each judged on 20,000 new synthetic rows."""

import argparse

import numpy as np
import polars as pl
from harness import show

from oddsmith import Classifier, decisions
from oddsmith.arrays import sigmoid


def draw(rng, rows, strength):
    """Numbers, an id, and a column with thousands of levels. Strength 0 is shuffled labels."""
    numbers, level = rng.normal(size=(rows, 6)), rng.integers(3000, size=rows)
    signal = numbers[:, 0] + numbers[:, 1] * numbers[:, 2] / 2 + np.sin(level) / 2
    table = pl.DataFrame(numbers).with_columns(
        id=rng.permutation(rows), level=pl.Series(level).cast(pl.String) + "x", few=level % 7
    )
    return table, (rng.random(rows) < sigmoid(strength * signal - 1.5)).astype(int)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--recipe", default="auto")
    arguments.add_argument("--repeats", type=int, default=60)
    arguments.add_argument("--rows", type=int, default=800)
    arguments.add_argument("--budget", type=float, default=15)
    options = arguments.parse_args()
    rng, results = np.random.default_rng(0), []
    for strength in [0, 1] * options.repeats:
        model = Classifier(options.recipe, time_budget=options.budget)
        evidence = model.fit(*draw(rng, options.rows, strength)).model_.validation
        new, labels = draw(rng, 20_000, strength)
        true = decisions.figures(model.predict_proba(new)[:, 1], labels)
        resamples = rng.integers(options.rows, size=(200, options.rows))
        boot = [decisions.figures(evidence.probabilities[r], evidence.labels[r]) for r in resamples]
        for name, reported in vars(evidence.figures).items():
            value = getattr(true, name).value
            low, high = np.quantile([getattr(one, name).value for one in boot], [0.025, 0.975])
            results.append(
                {
                    "labels": "with signal" if strength else "shuffled",
                    "figure": name,
                    "reported less true": reported.value - value,
                    "covered": reported.low <= value <= reported.high,
                    "width over a bootstrap's": (reported.high - reported.low)
                    / max(high - low, 1e-9),
                }
            )
    means = pl.DataFrame(results).group_by("labels", "figure", maintain_order=True)
    show(means.agg(pl.col("reported less true", "covered").mean(), pl.last().median()))


if __name__ == "__main__":
    main()
