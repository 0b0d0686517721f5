"""Screening papers: three folds of each set, beside ASReview's default model fitted once."""

import numpy as np
import polars as pl
from harness import parser, show, timed
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from oddsmith import Classifier

SETS = [
    "ace_inhibitors",
    "nudging",
    "virus_metagenomics",
    "wilson_disease",
    "depression_animal_models",
]


def baseline(train, test):
    def texts(rows):
        return rows["title"].fill_null("") + " " + rows["abstract"].fill_null("")

    terms = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_df=0.95)
    model = make_pipeline(terms, LinearSVC(C=0.11, class_weight="balanced"))
    return model.fit(texts(train), train["target"]).decision_function(texts(test))


def figures(labels, scores):
    """Tied scores are read in random order."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    read = np.asarray(labels)[shuffled[np.argsort(-scores[shuffled], kind="stable")]]
    needed = np.searchsorted(read.cumsum(), np.ceil(0.95 * read.sum())) + 1
    ranks = -np.arange(len(read))
    return {
        "AUC": roc_auc_score(read, ranks),
        "average precision": average_precision_score(read, ranks),
        "WSS@95": 0.95 - needed / len(read),
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--recipes", nargs="*", default=["auto", "paper-screening"])
    options, rows = arguments.parse_args(), []
    for name in options.only or SETS:
        table = pl.read_parquet(options.data / f"{name}.parquet")
        for sides in StratifiedKFold(3, shuffle=True, random_state=0).split(table, table["target"]):
            train, test = (table[side] for side in sides)
            found = {"baseline": timed(baseline, train, test)}
            for recipe in options.recipes:
                model, seconds = timed(
                    Classifier(recipe).fit, train.drop("target"), train["target"]
                )
                found[recipe] = model.predict_proba(test)[:, 1], seconds
            rows += [
                {"model": model, "set": name, **figures(test["target"], scores), "seconds": seconds}
                for model, (scores, seconds) in found.items()
            ]
    results = pl.DataFrame(rows)
    show(results.group_by("set", "model", maintain_order=True).mean())
    show(results.drop("set").group_by("model", maintain_order=True).mean())
    print("The targets for auto's means are 0.960, 0.56 and 0.72.")


if __name__ == "__main__":
    main()
