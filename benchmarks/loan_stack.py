"""What each step of `loan-stack` adds, on test rows. Each line keeps the steps above it."""

import polars as pl
from harness import parser, random_split, show, timed
from sklearn.metrics import f1_score, roc_auc_score

from oddsmith import Classifier, decisions
from oddsmith.recipes import load_recipe


def steps():
    whole = load_recipe("loan-stack")
    lightgbm = whole.members[0].model_copy(update={"search": None})
    alone = {"members": [lightgbm]}
    uncrossed = whole.encodings.model_copy(update={"pairs": 0})
    changes = {
        "LightGBM on the columns as they are": {**alone, "encodings": None, "significant": None},
        "numbers and dates as levels": {**alone, "encodings": uncrossed, "significant": None},
        "crosses": {**alone, "significant": None},
        "significant levels": alone,
        "tuning": {"members": whole.members[:1], "time_budget": whole.time_budget * 0.375},
        "CatBoost and the stack": {},
    }
    return {step: whole.model_copy(update=change) for step, change in changes.items()}


def main():
    options = parser(__doc__).parse_args()
    rows = []
    for name in options.only or ["sba_loans", "amazon_access"]:
        train, test = random_split(pl.read_parquet(options.data / f"{name}.parquet"))
        for step, recipe in steps().items():
            model, seconds = timed(Classifier(recipe).fit, train.drop("target"), train["target"])
            scores, validated = model.predict_proba(test)[:, 1], model.summary_["validation"]
            rows.append(
                {
                    "table": name,
                    "step": step,
                    "seconds": seconds,
                    "validated macro F1": validated["macro_f1"],
                    "validated AUC": validated["auc"],
                    "test macro F1": f1_score(test["target"], model.predict(test), average="macro"),
                    "test AUC": roc_auc_score(test["target"], scores),
                }
            )
        print(name, *model.summary_["notes"])
        plain = decisions.Cut("threshold:0.5", 0.5).flags(scores)
        print(
            f"Test macro F1 if cut at 0.5: {f1_score(test['target'], plain, average='macro'):.4f}"
        )
    show(rows)


if __name__ == "__main__":
    main()
