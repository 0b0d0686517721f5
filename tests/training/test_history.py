"""Fits in time, and scoring with history."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scenarios import IN_TIME, QUICK, inputs, loans, pipelines_of
from sklearn.metrics import roc_auc_score

import oddsmith
from oddsmith import Classifier, OddsmithError, events
from oddsmith.recipes.schema import Events, Forward

LOG = events.synthetic_log(30_000, rate=0.08, ips=300)
PAST, LATER = LOG.head(24_000).drop("true_probability"), LOG.tail(6000)
ROLES = {"time": "time", "entities": ["ip", "app", "os", "channel"]}
LABEL_FEATURES = [events.TargetRate("card", "y", None, "1d"), events.WindowCount("card", "7d")]
WITH_LABELS = QUICK.model_copy(update={"events": Events(features=LABEL_FEATURES)})


@pytest.fixture(scope="module")
def model():
    return Classifier(QUICK, **ROLES).fit(PAST.drop("label"), PAST["label"])


def pipelines(table, recipe=WITH_LABELS, **options):
    return pipelines_of(table, recipe, **IN_TIME | options)


def test_auto_finds_the_planted_signal_looking_only_backward(model):
    best = roc_auc_score(LATER["label"], LATER["true_probability"])
    assert roc_auc_score(LATER["label"], model.predict_proba(LATER)[:, 1]) > best - 0.035
    specs = model.model_.history.specs
    assert "since_previous_by_ip" in [one.name for one in specs]
    assert not any(one.looks_ahead or hasattr(one, "target") for one in specs)


def test_a_member_can_be_kept_to_fits_without_time():
    members = [QUICK.members[0].model_copy(update={"over_time": False}), QUICK.members[1]]
    recipe, table = QUICK.model_copy(update={"members": members}), loans(600)
    for time, names in ((None, ["lightgbm", "ridge"]), ("opened", ["ridge"])):
        fitted = Classifier(recipe, time=time).fit(inputs(table), table["y"])
        assert [member["name"] for member in fitted.summary_["members"]] == names


def test_overlapping_histories_count_no_event_twice(model, run):
    model.save("m")
    LATER.write_csv("later.csv")
    PAST.head(15_000).write_parquet("first.parquet")
    LOG.slice(9000, 18_000).reverse().write_csv("second.csv")
    run(
        "predict",
        "m",
        "later.csv",
        "--out",
        "s.csv",
        "--history",
        "second.csv",
        "--history",
        "first.parquet",
    )
    np.testing.assert_allclose(
        pl.read_csv("s.csv")["probability"], model.predict_proba(LATER)[:, 1]
    )


def test_true_copies_stay_separate_events(model):
    reader = model.model_.history.reader(model.model_.schema, "label", model.model_.classes)
    one = model.history_[0].head(1)
    log, places = reader.merge([pl.concat([one] * 2), pl.concat([one] * 3)])
    assert (log.height, places.tolist()) == (3, [0, 1, 2])


def test_no_history_and_bad_times_are_refused(model, run):
    model.save("m")
    PAST.write_parquet("past.parquet")
    LATER.write_csv("later.csv")
    assert "--history" in run("predict", "m", "later.csv", "--out", "s.csv", fails=True)
    with pytest.raises(OddsmithError, match="history=log"):
        oddsmith.load("m").predict(LATER)
    for value, cause in ((None, "time is empty"), ("soon", "'soon' cannot be read as a date")):
        LATER.with_columns(LATER["time"].cast(pl.String).scatter(4, value)).write_csv("bad.csv")
        message = run(
            "predict", "m", "bad.csv", "--out", "s.csv", "--history", "past.parquet", fails=True
        )
        assert "bad.csv, column 'time', data row 5" in message
        assert cause in message


def test_labels_in_history_are_read_and_labels_in_scored_rows_are_not(tmp_path):
    table = (
        loans(2400).with_columns(y=pl.col("card").str.slice(1).cast(int) % 3 == 0).cast({"y": int})
    )
    recipe = WITH_LABELS.model_copy(update={"encodings": None, "members": QUICK.members[:1]})
    past, new = table.head(2000), table.tail(400)
    Classifier(recipe, trust="card", **IN_TIME).fit(inputs(past), past["y"]).save(tmp_path / "m")

    def scored(history, rows):
        return oddsmith.load(tmp_path / "m", history=history).predict_proba(rows)[:, 1]

    assert roc_auc_score(new["y"], scored(past, inputs(new))) > 0.95
    assert roc_auc_score(new["y"], scored(inputs(past), new)) < 0.7
    np.testing.assert_array_equal(scored([inputs(past), past], new), scored(past, inputs(new)))


def test_folds_run_forward_and_validate_without_their_own_labels():
    table = loans(1500).sample(fraction=1, shuffle=True, seed=0)
    fitted = pipelines(table, labels_as_of="2024-03-05")
    times = table["opened"].to_numpy()
    for data in fitted.folds[:-1]:
        assert times[data.fold.train].max() + np.timedelta64(1, "D") <= times[data.fold.valid].min()
        assert "opened" not in [feature.name for feature in data.columns]
    first = fitted.folds[-2]
    late = pl.Series(times >= times[first.fold.valid].min())
    other = pipelines(
        table.with_columns(y=pl.when(late).then(1 - pl.col("y")).otherwise("y")),
        labels_as_of="2024-03-05",
    ).folds[-2]
    for feature, values in first.columns.items():
        np.testing.assert_array_equal(other.columns[feature], values, err_msg=feature.name)


def test_validation_can_keep_to_the_last_day_some_hours_and_recent_rows():
    table = loans(9000)
    forward = Forward(folds=1, last="5d", hours=[9, 10, 11], recent="30d")
    fitted = pipelines(
        table, WITH_LABELS.model_copy(update={"forward": forward}), labels_as_of="2024-03-05"
    )
    used = table["opened"].gather(fitted.sample.rows)
    valid, end = used.gather(fitted.folds[0].fold.valid), table["opened"].max()
    assert set(valid.dt.hour()) == {9, 10, 11}
    assert timedelta(days=4) < end - valid.min() <= timedelta(days=5)
    assert timedelta(days=29) < end - used.min() <= timedelta(days=30)


def test_labels_can_arrive_by_a_column_which_stays_out_of_the_model():
    table = loans(1500).with_columns(
        settled=pl.col("opened") + pl.duration(days=1 + 3 * pl.col("y"))
    )
    model = Classifier(QUICK, **IN_TIME | {"label_delay": "settled"}).fit(inputs(table), table["y"])
    assert model.summary_["columns"]["settled"] == "ignored"
    assert model.predict(loans(20, 1)).shape == (20,)


def test_rows_from_test_from_shape_no_choice():
    table, start = loans(2000), "2024-02-15"
    late = pl.col("opened") >= pl.lit(start).str.to_datetime()
    changed = table.with_columns(y=pl.when(late).then(1 - pl.col("y")).otherwise("y"))
    model = Classifier(QUICK, test_from=start, labels_as_of="2024-03-05", n_jobs=1, **IN_TIME)
    one, other = (model.fit(inputs(rows), rows["y"]).summary_ for rows in (table, changed))
    assert (one["validation"], one["threshold"]) == (other["validation"], other["threshold"])
    assert one["test"]["rows"] == table.filter(late).height
    assert one["test"]["auc"] == pytest.approx(1 - other["test"]["auc"])


def test_time_alone_only_makes_validation_run_forward(tmp_path):
    table = loans(900)
    model = Classifier(QUICK, time="opened").fit(inputs(table), table["y"])
    assert "forward" in model.summary_["validation"]["method"]
    model.save(tmp_path / "m")
    assert oddsmith.load(tmp_path / "m").predict(table.head(3)).shape == (3,)


def test_click_fraud_takes_unlabelled_rows_and_reports_telling_duplicates(run):
    twins = PAST.filter(pl.col("label") == 1).head(200).with_columns(label=pl.lit(0, pl.Int8))
    pl.concat([twins, PAST]).write_parquet("train.parquet")
    LATER.drop("label", "true_probability").write_parquet("test.parquet")
    fit = "fit", "train.parquet", "--target", "label", "--out", "m", "--recipe", "click-fraud"
    assert "--entities" in run(*fit, fails=True)
    shown = run(
        *fit,
        "--time",
        "time",
        "--entities",
        "ip,app,os,channel",
        "--unlabelled",
        "test.parquet",
        "--time-budget",
        20,
    )
    assert "File order gives labels away" in shown
    assert "test.parquet --history train.parquet" in shown
    summary = json.loads(run("inspect", "m", "--json"))
    assert not any("duplicate" in name for name in summary["history"])
    assert summary["validation"]["auc"] > 0.74


def test_features_command(run, tmp_path):
    (tmp_path / "log.csv").write_text(
        "ip,at\n007,2021-01-01 00:00:09\n7,2021-01-01 00:00:01\n007,2021-01-01 00:00:02\n"
    )
    spec = 'time = "at"\n[[features]]\nkind = "since-previous"\nkeys = ["ip"]\nname = "gap"\n'
    (tmp_path / "spec.toml").write_text(spec)
    run("features", "log.csv", "--spec", "spec.toml", "--out", "out.csv", "--keep", "ip")
    assert (tmp_path / "out.csv").read_text() == "ip,gap\n007,7.0\n7,\n007,\n"
    (tmp_path / "spec.toml").write_text(spec + "windw = 3\n")
    assert "windw" in run(
        "features", "log.csv", "--spec", "spec.toml", "--out", "out.csv", fails=True
    )
