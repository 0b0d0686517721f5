"""`auto` at 60 s on tables with text, beside TF-IDF with logistic regression and any peers."""

from subprocess import CalledProcessError

import polars as pl
from harness import parser, random_split, run_peer, show, timed
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from oddsmith import Classifier

TABLES = {
    "clothing_reviews": (["Title", "Review Text"], {"ngram_range": (1, 2)}),
    "takeaway_reviews_zh": (["review"], {"ngram_range": (1, 3), "analyzer": "char"}),
}


def tf_idf(train, test, columns, options):
    def texts(rows):
        return rows.select(pl.concat_str(columns, separator=" ", ignore_nulls=True)).to_series()

    terms = TfidfVectorizer(sublinear_tf=True, min_df=2, **options)
    model = make_pipeline(terms, LogisticRegression(C=4, max_iter=1000))
    return model.fit(texts(train), train["target"]).decision_function(texts(test))


def main():
    options, rows = parser(__doc__).parse_args(), []
    for name in options.only or TABLES:
        train, test = random_split(pl.read_parquet(options.data / f"{name}.parquet"))
        model, seconds = timed(Classifier().fit, train.drop("target"), train["target"])
        scores = {"oddsmith": model.predict_proba(test)[:, 1]}
        scores["TF-IDF"] = tf_idf(train, test, *TABLES[name])
        for peer in options.peers:
            try:
                scores[peer] = run_peer(peer, name, train, test, options)["probabilities"]
            except CalledProcessError:
                print(f"{peer} gave no model for {name}; its error is above.")
        aucs = {who: roc_auc_score(test["target"], found) for who, found in scores.items()}
        rows.append({"table": name, "seconds": seconds, **aucs})
        print(name, *model.summary_["notes"])
    show(rows)


if __name__ == "__main__":
    main()
