"""Ways to cut: their speed, their F1 on new rows, and how often a promise holds."""

import numpy as np
import polars as pl
from harness import parser, show, timed, verdict
from lightgbm import LGBMClassifier
from scipy.ndimage import gaussian_filter1d
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import (
    StratifiedKFold,
    StratifiedShuffleSplit,
    TunedThresholdClassifierCV,
    cross_val_predict,
)

from oddsmith import decisions
from oddsmith.arrays import logit, sigmoid

RULES = {"f1": "f1", "macro-f1": "f1_macro"}


def metric_at(rule, scores, labels, thresholds):
    ranked = decisions.curve(scores, labels)
    at = ranked.entry(thresholds)
    counts = ranked.true_positives[at], ranked.false_positives[at]
    return decisions.parse_rule(rule).metric(*counts, ranked.positives, ranked.negatives)


def as_scikit_learn(rule, scores, labels):
    """TunedThresholdClassifierCV's method, a hundred times faster; checked against it below."""
    grid = np.linspace(scores.min(), scores.max(), 100)
    curves = []
    for _, fold in StratifiedKFold(5).split(scores, labels):
        own = np.linspace(scores[fold].min(), scores[fold].max(), 100)
        curves.append(np.interp(grid, own, metric_at(rule, scores[fold], labels[fold], own)))
    return grid[np.argmax(np.mean(curves, axis=0))]


class Given(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])


def blurred(rule, scores, labels):
    """A smoothed variant: the metric's curve under a Gaussian blur in the log odds."""
    grid = np.linspace(*logit([scores.min(), scores.max()]), 400)
    values = metric_at(rule, scores, labels, sigmoid(grid))
    return sigmoid(grid[gaussian_filter1d(values, 0.3 / (grid[1] - grid[0])).argmax()])


def bagged(rule, scores, labels):
    """A smoothed variant: the median best threshold of 15 bootstrap samples."""
    draws = np.random.default_rng(0).integers(len(scores), size=(15, len(scores)))
    cuts = [decisions.choose_cut(rule, scores[d], labels[d], method="threshold") for d in draws]
    return np.median([cut.threshold for cut in cuts])


def on_new_rows(rule, scores, labels, new_scores, new_labels):
    cuts = {
        method: decisions.choose_cut(
            rule, scores, labels, method=method, batch=new_scores
        ).threshold
        for method in ("smooth", "threshold", "ratio", "expected")
    }
    simulation = decisions.Simulation(rule, new_scores, draws=50)
    cuts["monte-carlo"] = simulation.curve.threshold(simulation.entry())
    cuts |= {way.__name__: way(rule, scores, labels) for way in (blurred, bagged, as_scikit_learn)}
    values = metric_at(rule, new_scores, new_labels, np.array(list(cuts.values())))
    return dict(zip(cuts, values, strict=True))


def real_tables(options):
    for path in sorted(options.data.glob("*.parquet")):
        table = pl.read_parquet(path)
        labels = table["target"].to_numpy()
        inputs = table.drop("target").select(pl.all().rank("dense")).to_numpy()
        model = LGBMClassifier(num_leaves=15, learning_rate=0.07, reg_lambda=5, verbose=-1)
        folds = StratifiedKFold(3, shuffle=True, random_state=0)
        scores = cross_val_predict(model, inputs, labels, cv=folds, method="predict_proba")[:, 1]
        splits = StratifiedShuffleSplit(options.splits, test_size=0.3, random_state=0)
        for number, (known, new) in enumerate(splits.split(scores, labels)):
            for rule, scoring in RULES.items():
                if number == 0 and len(labels) < 6000:
                    real = TunedThresholdClassifierCV(Given(), scoring=scoring)
                    real.fit(scores[known, None], labels[known])
                    ours = as_scikit_learn(rule, scores[known], labels[known])
                    np.testing.assert_allclose(ours, real.best_threshold_)
                values = on_new_rows(rule, scores[known], labels[known], scores[new], labels[new])
                yield {"scores": "real tables", "rule": rule, **values}


def draw(rng, rows, intercept):
    chances = sigmoid(rng.normal(intercept, 1.6, rows))
    return chances, (rng.random(rows) < chances).astype(int)


def simulated(repeats):
    rng = np.random.default_rng(0)
    for name, distort in {"true": lambda p: p, "distorted": lambda p: p**0.4}.items():
        for rows, intercept in [(500, -2), (5000, -4), (5000, -2)] * repeats:
            (scores, labels), (new, new_labels) = (draw(rng, n, intercept) for n in (rows, 5000))
            for rule in RULES:
                values = on_new_rows(rule, distort(scores), labels, distort(new), new_labels)
                yield {"scores": f"simulated, {name}", "rule": rule, **values}


def promises():
    rng = np.random.default_rng(0)
    population = np.sort(draw(rng, 10**6, -2)[0])
    hits = np.cumsum(population[::-1])[::-1]
    truths = {"recall:0.95": hits / hits[0], "precision:0.5": hits / np.arange(len(hits), 0, -1)}
    for rule, truth in truths.items():
        for rows in (400, 2000, 10_000):
            cuts = [decisions.choose_cut(rule, *draw(rng, rows, -2)) for _ in range(1000)]
            promised = [cut.threshold for cut in cuts if cut.note.startswith("The ")]
            reached = truth[np.searchsorted(population, promised).clip(max=len(truth) - 1)]
            broken = int((reached < decisions.parse_rule(rule).value).sum())
            yield {"rule": rule, "rows": rows, "promised of 1000": len(promised), "broken": broken}


def speed():
    scores, labels = draw(np.random.default_rng(0), 10**7, -4)
    argsort = min(timed(np.argsort, scores)[1] for _ in range(2))
    for method in ("threshold", "smooth"):
        seconds = min(
            timed(decisions.choose_cut, "f1", scores, labels, method=method)[1] for _ in range(2)
        )
        verdict(
            f"10 million scores by {method}, in argsorts",
            seconds / argsort,
            2,
            seconds <= 2 * argsort,
        )
    seconds = timed(decisions.Simulation, "macro-f1", 1 - scores[:42_000], draws=1000)[1]
    verdict("seconds for 1,000 draws on 42,000 rows", seconds, 0.5, seconds < 0.5)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--splits", type=int, default=10)
    options = arguments.parse_args()
    speed()
    show(list(promises()))
    results = pl.DataFrame([*real_tables(options), *simulated(options.splits)])
    show(results.group_by("scores", "rule", maintain_order=True).mean())


if __name__ == "__main__":
    main()
