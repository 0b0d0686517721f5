"""The promises, each over every recipe."""

import io
import json
import time
import zipfile
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from clients import client_of, records
from scenarios import SCENARIOS, inputs, noted_loans, pipelines_of, small
from sklearn.metrics import roc_auc_score

import oddsmith
from oddsmith.arrays import logit
from oddsmith.execution import Deadline
from oddsmith.execution.run import Run
from oddsmith.model.migrations import FORMAT
from oddsmith.recipes import as_toml, built_in, load_recipe
from oddsmith.recipes.schema import Sampling
from oddsmith.training.pipeline import FoldEncoder
from oddsmith.training.search import Tuner

TABLE = noted_loans(1500)
TRAIN, NEW = TABLE.head(1200), TABLE.tail(300)


@pytest.fixture(scope="module", params=SCENARIOS.values(), ids=list(SCENARIOS))
def scenario(request):
    request.param.classifier()  # Skips a recipe whose libraries this Python lacks.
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
    assert np.ptp(whole[:12]) > 0.05, "constant scores would pass whatever happens"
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


def test_1_another_spelling_throughout_gives_the_same_scores(model, saved, run):
    TRAIN.write_parquet("past.parquet")
    rows = inputs(NEW).with_columns(pl.col("opened").dt.strftime("%d/%m/%Y %H:%M:%S"))
    rows.write_csv("new.csv", separator=";", decimal_comma=True)
    run("predict", saved, "new.csv", "--out", "scores.csv", "--history", "past.parquet")
    np.testing.assert_allclose(pl.read_csv("scores.csv")["probability"], scores(model, NEW))


def test_4_a_columns_part_moves_as_the_log_odds_do_when_that_column_changes(scenario, model):
    changed = NEW.with_columns(pl.col("income").reverse())
    parts, after = model.explain(NEW), model.explain(changed)
    moved = logit(scores(model, changed)) - logit(scores(model, NEW))
    own = (after["income"] - parts["income"]).to_numpy()
    assert np.corrcoef(moved, own)[0, 1] > 0.9
    assert own @ moved / (moved @ moved) == pytest.approx(1, abs=0.2)
    assert parts["base"].n_unique() == 1
    np.testing.assert_allclose(parts.sum_horizontal(), logit(scores(model, NEW)), atol=1e-4)
    if not scenario.looks_ahead:
        np.testing.assert_allclose(model.explain(NEW.head(5)), parts.head(5), atol=1e-4)
    assert np.corrcoef(parts["income"], NEW["income"].fill_null(0))[0, 1] < -0.7
    assert parts["income"].std() > 2 * parts["channel"].std()


def test_it_has_a_report(model, tmp_path):
    model.report(tmp_path / "report.html", NEW, by="region")
    page = (tmp_path / "report.html").read_text()
    assert f"{roc_auc_score(NEW['y'], scores(model, NEW)):.3f}" in page
    assert page.count("<svg") >= 5


def test_2_no_fold_learns_from_a_copy_or_from_a_label_not_yet_known(scenario):
    table = pl.concat([TRAIN.head(600), *[TRAIN.head(600).filter(y=1)] * 24])
    fitted = pipelines_of(table, small(scenario.recipe), **scenario.options)
    for fold in (data.fold for data in fitted.folds if len(data.fold.valid)):
        train, valid = (table[fitted.sample.rows[rows]] for rows in (fold.train, fold.valid))
        assert not set(train["loan_id"]) & set(valid["loan_id"])
        if "time" in scenario.options:
            assert valid["opened"].min() - train["opened"].max() >= timedelta(days=1)


def test_2_a_folds_own_labels_shape_none_of_its_features_or_choices(scenario):
    fitted = pipelines_of(TRAIN, small(scenario.recipe), **scenario.options)
    recipe = fitted.encoder.recipe
    folds = [data.fold for data in fitted.folds]
    flipped = fitted.sample.labels.copy()
    flipped[folds[0].valid] ^= 1

    def made_from(labels):
        encoder = FoldEncoder(replace(fitted.sample, labels=labels), fitted.shared.schema, recipe)
        member = next(one for one in recipe.members if "number" in one.inputs)
        tuned = Tuner(encoder, folds, Run(1)).tuned(member, Deadline())
        choices = [chosen[0] for chosen in (tuned.fitted_settings, tuned.fitted_inputs) if chosen]
        return encoder.for_fold(0, folds[0], {}).columns, choices

    (columns, choices), (again, choices_again) = made_from(fitted.sample.labels), made_from(flipped)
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


def test_3_training_data_is_recognised(model, saved, run):
    TRAIN.write_csv("train.csv")
    NEW.write_csv("new.csv")
    assert "training data" in run("evaluate", saved, "train.csv", "--history", "train.csv")
    fresh = json.loads(run("evaluate", saved, "new.csv", "--history", "train.csv", "--json"))
    assert not fresh["training_data"]
    assert fresh["auc"] == pytest.approx(roc_auc_score(NEW["y"], scores(model, NEW)))


@pytest.fixture(scope="module")
def sampled(scenario):
    """Fits on a quarter of the larger class, of which every other one is the positive class.

    Each comes with the rows that it learnt from, and as many later ones.
    """
    recipe, fits = small(scenario.recipe, sampling=Sampling(majority=0.25, adapt=False)), []
    for seed in range(4):
        table = noted_loans(12_000, seed, intercept=-3.6)
        if seed % 2:
            table = table.with_columns(y=1 - pl.col("y"), chance=1 - pl.col("chance"))
        fits.append((scenario.fit(table.head(6000), recipe), table.head(6000), table.tail(6000)))
    return fits


def test_3_intervals_cover_the_figures_on_new_rows_after_sampling(sampled):
    covered = []
    for model, _, new in sampled:
        found, chance = scores(model, inputs(new)), new["chance"].to_numpy()
        flagged, both = found >= model.threshold_, np.repeat([1, 0], len(new))
        true = {
            "auc": roc_auc_score(both, np.tile(found, 2), sample_weight=[*chance, *1 - chance]),
            "log_loss": -np.mean(chance * np.log(found) + (1 - chance) * np.log1p(-found)),
            "flagged": flagged.mean(),
            "precision": chance[flagged].mean(),
            "recall": chance[flagged].sum() / chance.sum(),
        }
        intervals = model.summary_["validation"]["intervals"]
        covered += [intervals[name][0] <= true[name] <= intervals[name][1] for name in true]
        assert np.ptp(intervals["auc"]) < 0.25, "an interval of 0 to 1 would cover too"
    assert np.mean(covered) >= 0.8


def test_4_probabilities_are_true_after_sampling_the_larger_class(sampled):
    ratios, rare, true = [], [], []
    for seed, (model, train, new) in enumerate(sampled):
        of_rare = abs(seed % 2 - np.array([scores(model, inputs(new)), new["chance"]]))
        labels, chances = abs(seed % 2 - train.select("y", "chance").to_numpy().T)
        # The luck of the labels that it was given is not the model's fault.
        ratios.append(of_rare[0].mean() / of_rare[1].mean() * chances.mean() / labels.mean())
        rare, true = [*rare, *of_rare[0]], [*true, *of_rare[1]]
    assert np.mean(ratios) == pytest.approx(1, abs=0.08)
    bands = np.searchsorted([0.02, 0.1, 0.3], rare)
    # Ten rows more in each band, so that one that a weak model hardly reaches is not judged.
    gaps = np.bincount(bands, np.subtract(true, rare), 4) / (np.bincount(bands, None, 4) + 10)
    # Each fit has some 400 positives. Sampling left uncorrected would give twice these or more.
    assert (np.abs(gaps) < [0.012, 0.015, 0.05, 0.13]).all(), gaps


def test_5_the_budget_is_kept_and_what_it_cut_is_named(scenario, model):
    table, started = noted_loans(40_000), time.monotonic()
    hurried = scenario.fit(table, scenario.recipe, time_budget=2)
    assert time.monotonic() - started < 4
    assert any("cut short" in note or "lack of time" in note for note in hurried.summary_["notes"])
    assert model.summary_["seconds"] < 100, "a fit with nothing left to gain ends early"


def test_6_the_plan_gives_the_same_scores_whatever_the_clock(scenario, tmp_path):
    recipe = load_recipe(scenario.recipe).with_sampling(majority=0.7)
    first = scenario.fit(TRAIN, recipe, time_budget=2, random_state=7)
    (tmp_path / "plan.toml").write_text(as_toml(first.model_.plan))
    again = scenario.fit(TRAIN, tmp_path / "plan.toml", time_budget=0.01, n_jobs=1)
    assert np.ptp(scores(first, NEW)) > 0.05
    np.testing.assert_allclose(scores(again, NEW), scores(first, NEW), atol=1e-9)
    assert again.threshold_ == pytest.approx(first.threshold_)


@pytest.mark.parametrize(("rare", "common"), [("bad", "good"), ("late", "current")])
def test_7_the_positive_class_is_not_the_alphabets_choice(scenario, model, rare, common):
    named = scenario.fit(TRAIN.with_columns(pl.col("y").replace_strict({1: rare, 0: common})))
    assert (named.positive_, named.classes_.tolist()) == (rare, sorted([rare, common]))
    np.testing.assert_allclose(named.predict_proba(NEW)[:, int(rare > common)], scores(model, NEW))
    assert named.predict(NEW).tolist() == np.where(model.predict(NEW), rare, common).tolist()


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
