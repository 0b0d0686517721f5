"""The eight promises, each over every recipe."""

import io
import json
import time
import zipfile
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from clients import client_of, records
from scenarios import SCENARIOS, inputs, noted_loans, small
from sklearn.metrics import roc_auc_score

import oddsmith
from oddsmith.arrays import logit
from oddsmith.execution import Deadline
from oddsmith.model.file import FORMAT
from oddsmith.recipes import as_toml, built_in
from oddsmith.recipes.schema import Sampling
from oddsmith.training.fold_features import FeatureMaker
from oddsmith.training.groundwork import lay_groundwork
from oddsmith.training.job import Job
from oddsmith.training.preparation import prepare
from oddsmith.training.sizing import resolved
from oddsmith.training.tuning import Tuner

TABLE = noted_loans(1500)
TRAIN, NEW = TABLE.head(1200), TABLE.tail(300)


@pytest.fixture(scope="module", params=SCENARIOS.values(), ids=list(SCENARIOS))
def scenario(request):
    return request.param


@pytest.fixture(scope="module")
def model(scenario):
    return scenario.fit(TRAIN)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.oddsmith"
    model.save(path)
    return path


def scores(model, rows):
    return model.predict_proba(rows)[:, 1]


def test_every_built_in_recipe_is_held_to_the_promises():
    assert {scenario.recipe for scenario in SCENARIOS.values()} == set(built_in())


def test_it_learns(model):
    assert roc_auc_score(NEW["y"], scores(model, inputs(NEW))) > 0.68
    assert not [note for note in model.summary_["notes"] if "failed" in note]


def test_1_same_row_same_score_in_any_batch(scenario, model, saved):
    whole = scores(model, inputs(NEW))
    # With its past given as history, a row needs no other row of its batch.
    loaded = oddsmith.load(saved, history=[TRAIN, inputs(NEW)])
    alone = [loaded.score_record(row).probability for row in inputs(NEW).head(12).to_dicts()]
    np.testing.assert_allclose(alone, whole[:12], atol=1e-9)
    backward = inputs(NEW).reverse().select(reversed(inputs(NEW).columns))
    np.testing.assert_allclose(scores(model, backward)[::-1], whole, atol=1e-9)
    np.testing.assert_array_equal(scores(model, NEW.with_columns(y=1 - pl.col("y"))), whole)


def test_1_same_row_same_score_through_any_format(model, saved, run):
    whole, rows = scores(model, inputs(NEW)), inputs(NEW)
    np.testing.assert_allclose(scores(model, rows.to_pandas()), whole, atol=1e-9)
    np.testing.assert_allclose(
        scores(model, pd.read_csv(io.StringIO(rows.write_csv()))), whole, atol=1e-9
    )
    TRAIN.write_parquet("past.parquet")
    rows.write_csv("new.csv")
    rows.to_pandas().to_csv("pandas.csv", index=False)
    rows.write_parquet("new.parquet")
    rows.write_ndjson("new.jsonl")
    for name in ("new.csv", "pandas.csv", "new.parquet", "new.jsonl"):
        run("predict", saved, name, "--out", "scores.parquet", "--history", "past.parquet")
        written = pl.read_parquet("scores.parquet")
        np.testing.assert_allclose(written["probability"], whole, atol=1e-9, err_msg=name)
        assert written["decision"].to_list() == model.predict(rows).tolist()


def test_1_same_row_same_score_over_http(scenario, model, tmp_path):
    if model.model_.looks_ahead:
        with pytest.raises(oddsmith.OddsmithError, match="later events"):
            client_of(model, tmp_path)
        return
    with client_of(model, tmp_path) as client:
        answers = [client.post("/score", json=row).json() for row in records(inputs(NEW))[:40]]
    whole = scores(model, NEW)[:40]
    np.testing.assert_allclose([one["probability"] for one in answers], whole, atol=1e-9)
    assert [one["decision"] for one in answers] == model.predict(NEW)[:40].tolist()


def test_contributions_add_up_find_the_planted_cause_and_ignore_the_batch(scenario, model):
    parts = model.explain(NEW)
    np.testing.assert_allclose(parts.sum_horizontal(), logit(scores(model, NEW)), atol=1e-4)
    if not scenario.looks_ahead:
        np.testing.assert_allclose(model.explain(NEW.head(5)), parts.head(5), atol=1e-4)
    assert np.corrcoef(parts["income"], NEW["income"].fill_null(0))[0, 1] < -0.7
    assert parts["income"].std() > 2 * parts["channel"].std()
    assert model.reasons(NEW, 2)["reason_1"].drop_nulls().str.contains("raises the odds").all()


def test_it_has_a_report(model, tmp_path):
    model.report(tmp_path / "report.html", NEW, by="region")
    page = (tmp_path / "report.html").read_text()
    assert f"{roc_auc_score(NEW['y'], scores(model, NEW)):.3f}" in page
    assert page.count("<svg") >= 5


def test_2_a_folds_own_labels_shape_none_of_its_features_or_choices(scenario):
    job = Job(small(scenario.recipe), "y", most_threads=1, **scenario.options)
    prepared = prepare(TRAIN.drop("chance"), job)
    job = replace(job, recipe=resolved(prepared, job))
    ground = lay_groundwork(TRAIN.drop("chance"), prepared, job, Deadline(), [], ExitStack())
    folds = [data.fold for data in ground.folds]
    flipped = ground.sample.labels.copy()
    flipped[folds[0].valid] ^= 1

    def made_from(labels):
        maker = FeatureMaker(replace(ground.sample, labels=labels), ground.schema, job.recipe, 0)
        member = next(one for one in job.recipe.members if "number" in one.inputs)
        tuned = Tuner(maker, folds, 1, []).tuned(member, Deadline())
        choices = [chosen[0] for chosen in (tuned.fitted_settings, tuned.fitted_inputs) if chosen]
        return maker.for_fold(0, folds[0], {}).columns, choices

    (columns, choices), (again, choices_again) = made_from(ground.sample.labels), made_from(flipped)
    assert (list(again), choices_again) == (list(columns), choices)
    for feature, values in columns.items():
        if values.ndim == 1:  # A text's terms are counted once, without labels.
            np.testing.assert_array_equal(again[feature], values, err_msg=feature.name)


def test_2_later_rows_never_change_an_earlier_score(scenario, model):
    if scenario.looks_ahead:
        pytest.skip("a lookahead recipe is the stated exception")
    changed = pl.concat(
        [NEW.head(150), NEW.tail(150).with_columns(card=pl.lit("C1"), shop=pl.lit(1000, pl.Int64))]
    )
    np.testing.assert_array_equal(scores(model, changed)[:150], scores(model, NEW)[:150])


def test_3_figures_are_not_flattered_by_noise(scenario):
    reported = []
    for seed in range(1, 6):
        table = noted_loans(600, seed).with_columns(pl.col("y").shuffle(seed))
        reported.append(scenario.fit(table).summary_["validation"])
    assert np.mean([figures["auc"] for figures in reported]) < 0.53
    assert sum(figures["intervals"]["auc"][0] <= 0.5 for figures in reported) >= 4


def test_3_figures_are_near_the_one_cut_and_training_data_is_recognised(model, saved, run):
    evidence, reported = model.model_.validation, model.summary_["validation"]
    hits = evidence.flagged & (evidence.labels == 1)
    assert np.mean(evidence.flagged == (evidence.probabilities >= model.threshold_)) > 0.9
    assert reported["confusion"]["true_positives"] == pytest.approx(evidence.weights @ hits)
    TRAIN.write_csv("train.csv")
    NEW.write_csv("new.csv")
    assert "training data" in run("evaluate", saved, "train.csv", "--history", "train.csv")
    fresh = json.loads(run("evaluate", saved, "new.csv", "--history", "train.csv", "--json"))
    assert not fresh["training_data"]
    assert fresh["auc"] == pytest.approx(roc_auc_score(NEW["y"], scores(model, NEW)))


@pytest.mark.parametrize("rare", [1, 0])
def test_4_probabilities_are_true_after_sampling_the_larger_class(scenario, rare):
    table = noted_loans(9000, seed=6, intercept=-3.6)
    table = table if rare else table.with_columns(y=1 - pl.col("y"))
    recipe = small(scenario.recipe, sampling=Sampling(majority=0.25, adapt=False))
    model, new = scenario.fit(table.head(6000), recipe), table.tail(3000)
    predicted = model.predict_proba(inputs(new))[:, rare]
    # Uncorrected, it would be three times as high.
    assert predicted.mean() == pytest.approx(new["chance"].mean(), rel=0.25)
    assert f"25.0% of the {'negatives' if rare else 'positives'}" in model.summary_["notes"][0]


def test_5_the_budget_is_kept_and_what_it_cut_is_named(scenario, model):
    table, started = noted_loans(40_000), time.monotonic()
    hurried = scenario.fit(table, scenario.recipe, time_budget=2)
    assert time.monotonic() - started < 4
    assert any("cut short" in note or "lack of time" in note for note in hurried.summary_["notes"])
    assert model.summary_["seconds"] < 100, "a fit with nothing left to gain ends early"


def test_6_the_plan_gives_the_same_scores_whatever_the_clock(scenario, tmp_path):
    first = scenario.fit(TRAIN, scenario.recipe, time_budget=2, random_state=7)
    (tmp_path / "plan.toml").write_text(as_toml(first.model_.plan))
    again = scenario.fit(TRAIN, tmp_path / "plan.toml", time_budget=0.01, n_jobs=1)
    np.testing.assert_allclose(scores(again, NEW), scores(first, NEW), atol=1e-9)
    assert again.threshold_ == pytest.approx(first.threshold_)


def test_7_the_positive_class_is_not_the_alphabets_choice(scenario, model):
    worded = TRAIN.with_columns(pl.col("y").replace_strict({1: "bad", 0: "good"}))
    named = scenario.fit(worded)
    assert (named.positive_, named.classes_.tolist()) == ("bad", ["bad", "good"])
    assert np.corrcoef(named.predict_proba(NEW)[:, 0], scores(model, NEW))[0, 1] > 0.9
    flagged = named.predict_proba(NEW)[:, 0] >= named.threshold_
    assert named.predict(NEW).tolist() == np.where(flagged, "bad", "good").tolist()


def test_8_a_model_is_one_file_of_plain_data(saved):
    assert [path.name for path in saved.parent.iterdir()] == [saved.name]
    with zipfile.ZipFile(saved) as archive:
        assert json.loads(archive.read("format.json"))["format"] == FORMAT
        for name in archive.namelist():
            if name.endswith(".json"):
                json.loads(archive.read(name))
            else:
                array = np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                assert (
                    not np.isin(TRAIN["loan_id"].top_k(50) + 0.0, array).all()
                    or array.dtype.kind != "f"
                )
