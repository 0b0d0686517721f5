"""A comparison's results as plain data: means, ranks and tests."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.decisions import friedman, nemenyi

if TYPE_CHECKING:
    from oddsmith.comparison.nested import ComparedData, Result

METRICS = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "type_i_error": "Type I",
    "type_ii_error": "Type II",
    "auc": "AUC",
}
MEANINGS = {
    "type_i_error": "Type I error is the share of positives (defaulters) passed as good.",
    "type_ii_error": "Type II error is the share of negatives (good borrowers) flagged.",
}
RANKED = ("accuracy", "f1", "auc")
ALPHAS = (0.05, 0.1)


def summarise_comparison(
    compared: dict[str, "ComparedData"], results: dict[str, dict[str, "Result"]]
) -> dict[str, Any]:
    files: dict[str, Any] = {
        name: {
            "rows": len(data.sample.labels),
            "positive": data.positive,
            "positives": int(data.sample.labels.sum()),
            "models": {model: _model(result) for model, result in results[name].items()},
        }
        for name, data in compared.items()
    }
    models = list(next(iter(results.values())))
    ranks = {}
    for metric in RANKED if len(models) > 1 else ():
        scores = [
            [file["models"][model]["nested"][metric] for model in models] for file in files.values()
        ]
        ranks[metric] = _ranks(models, scores)
    return {"files": files, "ranks": ranks, "meanings": MEANINGS}


def _model(result: "Result") -> dict[str, Any]:
    def mean(folds: list[dict[str, float]]) -> dict[str, float] | None:
        return (
            {name: float(np.mean([fold[name] for fold in folds])) for name in METRICS}
            if folds
            else None
        )

    return {
        "nested": mean(result.nested),
        "folds": result.nested,
        "optimistic": mean(result.optimistic),
        "optimistic_best_fold": max(
            result.optimistic, key=lambda fold: fold["accuracy"], default=None
        ),
        "trial_scores": result.trial_scores,
        "notes": sorted(result.notes),
        "seconds": result.seconds,
    }


def _ranks(models: list[str], scores: list[list[float]]) -> dict[str, Any]:
    """Folds of one file are not independent, so the tests need several files."""
    test, testable = friedman(scores), len(scores) > 1
    differences = {f"{alpha:g}": nemenyi(len(models), len(scores), alpha)[1] for alpha in ALPHAS}
    rejected = [alpha for alpha in ALPHAS if testable and test.p_value < alpha]
    if not testable:
        verdict = "Friedman's test needs two or more files."
    else:
        verdict = f"Friedman's chi-square is {test.statistic:.2f} (p = {test.p_value:.3g}). " + (
            f"At alpha {rejected[0]:g}, mean ranks more than {differences[f'{rejected[0]:g}']:.2f} "
            "apart differ (Nemenyi)."
            if rejected
            else "It shows no difference, so Nemenyi's critical difference "
            f"({differences['0.1']:.2f} at alpha 0.1) separates no pair."
        )
    return {
        "mean_ranks": dict(zip(models, test.mean_ranks, strict=True)),
        "friedman": {k: v for k, v in asdict(test).items() if k != "mean_ranks"}
        if testable
        else None,
        "critical_difference": differences if testable else None,
        "alpha": rejected[0] if rejected else ALPHAS[-1],
        "verdict": verdict,
    }
