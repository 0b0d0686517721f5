import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scenarios import QUICK, inputs, loans, small
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from oddsmith import Classifier, OddsmithError
from oddsmith.learners.base import EarlyStopping
from oddsmith.recipes.schema import Member

AUTO = small("auto")
EXCUSED = {
    "check_classifiers_train": "decisions are not cut at 0.5",
    "check_sample_weight_equivalence_on_dense_data": "folds differ when rows are repeated",
}


@pytest.mark.filterwarnings("ignore:.*equally common")
@parametrize_with_checks([Classifier(QUICK)], expected_failed_checks=lambda _: EXCUSED)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_and_cross_val_score():
    table = loans(600)
    numbers = table.select("income", "amount").to_numpy()
    pipeline = make_pipeline(StandardScaler(), Classifier(QUICK))
    assert cross_val_score(pipeline, numbers, table["y"], cv=2, scoring="roc_auc").mean() > 0.62


def test_even_classes_need_a_positive_one_unless_the_rule_treats_both_alike():
    numbers, labels = np.arange(60.0)[:, None] / 7, ["left"] * 30 + ["right"] * 30
    with pytest.raises(OddsmithError, match="positive="):
        Classifier(QUICK, rule="f1").fit(numbers, labels)
    with pytest.warns(UserWarning, match="equally common"):
        model = Classifier(QUICK).fit(numbers, labels)
    assert (model.summary_["rule"], model.score(numbers, labels) > 0.9) == ("macro-f1", True)


def test_unseen_levels_and_new_missing_values_are_scored():
    table = loans(600)
    model = Classifier(AUTO).fit(inputs(table), table["y"])
    odd = (
        inputs(table)
        .head(3)
        .with_columns(channel=pl.lit("post"), shop=-5, amount=None, opened=None)
    )
    probabilities = model.predict_proba(odd)[:, 1]
    assert ((probabilities > 0) & (probabilities < 1)).all()
    assert model.predict_proba(odd.clear()).shape == (0, 2)


def test_integer_codes_are_found_without_hints():
    rng = np.random.default_rng(0)
    codes = rng.integers(400, size=8000)
    labels = rng.random(8000) < np.where(rng.random(400) < 0.3, 0.7, 0.05)[codes]
    model = Classifier(QUICK).fit(codes[:6000, None], labels[:6000])
    assert roc_auc_score(labels[6000:], model.predict_proba(codes[6000:, None])[:, 1]) > 0.83


@pytest.mark.parametrize("told", ["groups", "copies"])
def test_rows_that_belong_together_do_not_validate_each_other(told):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(200), 5)
    traits = rng.normal(size=(200, 4))[person] + (told == "groups") * rng.normal(
        0, 0.001, (1000, 4)
    )
    labels = (rng.random(200) < 0.3)[person]
    model = Classifier(QUICK).fit(traits, labels, groups=person if told == "groups" else None)
    assert model.summary_["validation"]["auc"] < 0.62


def test_weights_are_sampling_weights():
    table = loans(3000)
    kept = table.filter((pl.col("y") == 1) | (pl.col("loan_id") % 4 == 0))
    weights = np.where(kept["y"] == 1, 1.0, 4.0)
    model = Classifier(QUICK).fit(inputs(kept), kept["y"], sample_weight=weights)
    assert model.predict_proba(loans(3000, 1))[:, 1].mean() == pytest.approx(
        table["y"].mean(), rel=0.15
    )
    assert "sample_weight" not in model.summary_["columns"]


def test_pandas_types_and_missing_labels():
    table = loans(400).to_pandas()
    rows = table.drop(columns=["y", "chance"]).astype(
        {"region": "category", "shop": "Int64", "secured": "boolean"}
    )
    rows["opened"] = rows["opened"].dt.tz_localize("Asia/Tokyo")
    rows["wait"] = pd.to_timedelta(table["amount"], "s")
    labels = table["y"].map({1: "yes", 0: "no"}).mask(table.index < 7)
    summary = Classifier(QUICK).fit(rows, labels).summary_
    assert (summary["unlabelled"], summary["positive"]) == (7, "yes")
    kinds = [summary["columns"][name] for name in ("loan_id", "region", "opened", "wait")]
    assert kinds == ["id", "level", "date", "number"]


def test_a_failing_member_is_named_and_the_rest_carry_on():
    broken = Member(
        name="broken", learner="lightgbm", inputs=["number"], settings={"num_leaves": -3}
    )
    table = loans(300)
    model = Classifier(small("auto", members=[broken, QUICK.members[1]])).fit(
        inputs(table), table["y"]
    )
    assert [member["name"] for member in model.summary_["members"]] == ["ridge"]
    assert "broken failed" in model.summary_["notes"][0]
    with pytest.raises(OddsmithError, match="No member could be fitted"):
        Classifier(small("auto", members=[broken])).fit(inputs(table), table["y"])


@pytest.mark.parametrize("method", ["mean", "rank"])
def test_other_ways_to_combine_are_calibrated_and_frozen(method):
    table, new = loans(2000), loans(2000, 1)
    recipe = small(
        "auto", members=QUICK.members, stack=QUICK.stack.model_copy(update={"method": method})
    )
    model = Classifier(recipe).fit(inputs(table), table["y"])
    probabilities = model.predict_proba(new)[:, 1]
    assert [member["weight"] for member in model.summary_["members"]] == [0.5, 0.5]
    assert probabilities.mean() == pytest.approx(new["chance"].mean(), rel=0.12)
    np.testing.assert_allclose(model.predict_proba(new.head(5))[:, 1], probabilities[:5])


def test_a_rule_with_each_rows_cost():
    table = loans(600)
    model = Classifier(QUICK, rule="cost:fn=amount,fp=150").fit(inputs(table), table["y"])
    chance = model.predict_proba(table)[:, 1]
    expected = chance * table["amount"].to_numpy() >= (1 - chance) * 150
    np.testing.assert_array_equal(model.predict(table), expected)
    np.testing.assert_array_equal(model.recut("threshold:0.3").predict(table), chance >= 0.3)


def test_a_members_patience_decides_how_long_it_goes_without_gain(monkeypatch):
    table, trained, goes_on = loans(600), [], EarlyStopping.goes_on
    monkeypatch.setattr(
        EarlyStopping, "goes_on", lambda *given: trained.append(1) or goes_on(*given)
    )
    counts = []
    for patience in (1, 40):
        member = QUICK.members[0].model_copy(update={"patience": patience, "rounds": 200})
        Classifier(small("auto", members=[member])).fit(inputs(table), table["y"])
        counts.append(len(trained) - sum(counts))
    assert counts[1] >= counts[0] + 3 * 39


def test_a_clone_shares_a_dask_client():
    connection = threading.Lock()  # As a client, it cannot be copied.
    assert clone(Classifier(cluster=connection, rule="f1")).get_params()["cluster"] is connection


def test_a_records_whole_numbers_may_be_written_as_text():
    table = loans(400)
    model, record = Classifier(QUICK).fit(inputs(table), table["y"]), table.row(0, named=True)
    number, *written = (model.score_record(record | {"income": v}) for v in (-2, "-2", "-2.0"))
    assert written == [number] * 2
    assert number != model.score_record(record | {"income": "2"})
