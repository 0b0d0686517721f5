"""Promises, labels in time, leaks, spellings and settings, each against its known right value."""

import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scenarios import QUICK, only
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

import oddsmith
from oddsmith import Classifier, OddsmithError, decisions
from oddsmith.arrays import sigmoid
from oddsmith.data.population import Input
from oddsmith.decisions.spline import Spline
from oddsmith.execution.run import Run
from oddsmith.features.encodings import Encoded
from oddsmith.model.request import Request
from oddsmith.recipes import as_toml
from oddsmith.recipes.schema import Events, Sampling
from oddsmith.training.fit import fit


def rows(count, intercept=-2.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    table = pl.DataFrame({"x": x, "amount": rng.uniform(500, 5000, count)})
    return table, (rng.random(count) < sigmoid(intercept + 1.5 * x)).astype(int)


def test_a_precision_promise_holds_after_sampling_the_negatives():
    rng, broken = np.random.default_rng(0), 0
    scores = sigmoid(rng.normal(-5.5, 1.6, 100_000))
    for _ in range(60):
        labels = rng.random(len(scores)) < scores
        kept = labels | (rng.random(len(scores)) < 0.02)
        weights = np.where(labels, 1, 50)[kept]
        cut = decisions.choose_cut("precision:0.6", scores[kept], labels[kept], weights)
        broken += scores[cut.flags(scores)].mean() < cut.promised
    assert broken <= 8


def test_a_confidence_is_never_rounded_up_and_work_saved_ignores_the_weights_scale():
    table, labels = rows(5000)
    assert "99.9%" in decisions.choose_cut("recall:0.9,confidence=0.999", table["x"], labels).note
    plain, scaled = (decisions.curve(table["x"], labels, w) for w in (None, np.full(5000, 2e-4)))
    assert decisions.work_saved(scaled) == pytest.approx(decisions.work_saved(plain))


def test_a_spline_finds_a_bend_and_only_rises():
    rng = np.random.default_rng(0)
    given = rng.normal(-2, 1.5, 200_000)
    chance = sigmoid(given + np.maximum(given + 1, 0))
    spline = Spline.fit(given, (rng.random(len(given)) < chance) * 1, np.ones(len(given)), 10)
    assert np.abs(sigmoid(spline(given)) - chance).max() < 0.04
    assert (np.diff(spline(np.linspace(-30, 30, 5000))) > 0).all()


def test_nothing_is_promised_when_forward_folds_disagree():
    table, labels = rows(12_000, -0.5 - 3 * np.arange(12_000) / 12_000)
    timed = table.with_columns(t=1_700_000_000 + 300 * np.arange(12_000))
    summary = Classifier(QUICK, time="t", rule="precision:0.4").fit(timed, labels).summary_
    assert (summary["promised"], len(summary["validation"]["folds"])) == (None, 3)
    assert "set by the latest" in summary["notes"][-1]
    dated = timed.with_columns(pl.from_epoch("t"))
    assert "--time t" in " ".join(Classifier(QUICK).fit(dated, labels).summary_["notes"])


@pytest.mark.parametrize(("random_sample", "promised"), [(False, None), (True, 0.8)])
def test_references_are_no_random_sample_unless_the_user_says_so(random_sample, promised):
    table, labels = rows(1500)
    table = table.with_columns(title=pl.lit("a"), abstract=pl.lit("b"))
    model = Classifier(QUICK, rule="recall:0.8", random_sample=random_sample).fit(table, labels)
    assert model.summary_["promised"] == promised


def test_costs_for_each_row_give_a_formula_and_money_and_no_stale_figures():
    table, labels = rows(1500)
    model = Classifier(QUICK, rule="cost:fn=0.5*amount,fp=400").fit(table, labels)
    summary, flagged = model.summary_, model.model_.validation.flagged
    assert summary["formula"] == "probability * 0.5 * amount >= (1 - probability) * 400"
    paid = np.where(labels, 0.5 * table["amount"].to_numpy() * ~flagged, 400 * flagged)
    assert summary["validation"]["cost"]["total"] == pytest.approx(paid.sum())
    assert model.recut("cost:fn=amount,fp=40").summary_["validation"]["confusion"] is None


@pytest.mark.parametrize("delay", ["30d", "charged_back,30d"])
def test_rows_too_young_for_their_labels_are_set_aside(delay):
    table, labels = rows(20_000)
    days = np.linspace(0, 100, 20_000)
    arrived = (labels == 1) & (days + 25 < 100)
    log = table.with_columns(
        t=1.7e9 + 86_400 * days,
        charged_back=np.where(arrived, 1.7e9 + 86_400 * (days + 25), np.nan),
    )
    model = Classifier(QUICK, time="t", label_delay=delay, ignore=["t", "charged_back"])
    assert model.fit(log, arrived * 1).summary_["immature"] == np.count_nonzero(days > 70)
    assert model.predict_proba(table)[:, 1].mean() == pytest.approx(labels.mean(), rel=0.1)
    with pytest.raises(OddsmithError, match="charged_back,30d"):
        model.set_params(label_delay="charged_back").fit(log, arrived * 1)


@pytest.mark.parametrize("options", [(), ("--time", "t")])
def test_oof_scores_the_rows_that_sampling_left_out(run, tmp_path, options):
    table, labels = rows(12_000, -3)
    table.with_columns(y=labels, t=1_700_000_000 + np.arange(12_000)).write_csv("train.csv")
    recipe = only("lightgbm", "ridge", sampling=Sampling(majority=0.2, adapt=False))
    (tmp_path / "r.toml").write_text(as_toml(recipe))
    command = "fit", "train.csv", "--target", "y", "--recipe", "r.toml", "--out", "m"
    run(*command, "--oof", "oof.parquet", *options)
    later = pl.read_parquet("oof.parquet").tail(5000)
    assert not later["probability"].has_nulls()
    assert later["probability"].mean() == pytest.approx(later["y"].mean(), rel=0.15)


@pytest.mark.parametrize(("count", "positives"), [(100, 8), (20_000, 60)])
def test_a_charge_off_amount_is_a_leak_at_any_size(count, positives):
    table, labels = rows(count)[0], (np.arange(count) < positives) * 1
    with pytest.raises(OddsmithError, match="--ignore amount"):
        Classifier(QUICK).fit(table.with_columns(pl.col("amount") * labels), labels)


def test_many_copies_of_noise_stay_on_one_side():
    noise, labels = np.random.default_rng(0).normal(size=(2000, 6)), (np.arange(2000) < 60) * 1
    copied = np.repeat(np.arange(2000), np.where(labels, 30, 1))
    summary = Classifier(QUICK).fit(noise[copied], labels[copied]).summary_
    assert summary["validation"]["auc"] < 0.65
    assert "oversampling" in " ".join(summary["notes"])


def test_a_stray_date_is_an_error_and_a_whole_file_may_be_spelled_another_way():
    table, labels = rows(365)
    days = pl.Series([date(2021, 1, 1) + timedelta(n) for n in range(365)])
    dmy, mdy = (table.with_columns(d=days.dt.strftime(f)) for f in ("%d/%m/%Y", "%m/%d/%Y"))
    model = Classifier(QUICK).fit(dmy, labels)
    with pytest.raises(OddsmithError, match="data row 13: '12/31/2021'"):
        model.predict(pl.concat([dmy.head(12), mdy.tail(1)]))
    with pytest.warns(UserWarning, match="month first"):
        np.testing.assert_array_equal(model.predict_proba(mdy), model.predict_proba(dmy))


def test_a_day_number_is_never_taken_for_seconds():
    table, labels = rows(700)
    table = table.with_columns(d=21_550 + np.arange(700))
    with pytest.raises(OddsmithError, match=r"--time-unit.*sas-days"):
        Classifier(QUICK, time="d").fit(table, labels)
    model = Classifier(QUICK, time="d", time_unit="sas-days").fit(table, labels)
    assert "from 2020-01" in model.summary_["validation"]["method"]


def test_a_loaded_model_keeps_its_request(tmp_path):
    asked = {"ignore": ["amount"], "monotone": {"x": "+"}, "types": {"x": "number"}}
    Classifier(QUICK, **asked).fit(*rows(400)).save(tmp_path / "m")
    assert oddsmith.load(tmp_path / "m").get_params().items() >= asked.items()


def test_a_direction_survives_scikit_learns_own_encoding_of_labels():
    table, labels = rows(1000)
    model, words = Classifier(QUICK, monotone={"x": "+"}), np.where(labels, "bad", "good")
    found = cross_val_predict(model, table, words, cv=2, method="predict_proba")
    plain = cross_val_predict(model, table, labels, cv=2, method="predict_proba")
    np.testing.assert_allclose(found[:, 0], plain[:, 1])
    assert roc_auc_score(labels, found[:, 0]) > 0.7, "the reversed direction gives 0.5"


def test_a_boosters_alias_takes_effect_and_a_misspelling_is_refused():
    def scores(**settings):
        member = QUICK.members[0].model_copy(update={"settings": settings})
        recipe = QUICK.model_copy(update={"members": [member]})
        return Classifier(recipe).fit(*rows(600)).predict_proba(rows(50)[0])

    np.testing.assert_array_equal(scores(eta=0.5), scores(learning_rate=0.5))
    assert not np.array_equal(scores(eta=0.5), scores())
    with pytest.raises(OddsmithError, match="num_leafs"):
        scores(num_leafs=2)


def test_the_top_band_is_true_where_a_pattern_is_nearly_always_positive():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300_000, 2))
    chance = 0.007 + 0.95 * sigmoid(5 * x[:, 0] - 13)
    labels = (rng.random(100_000) < chance[:100_000]) * 1
    found = Classifier(only("ridge")).fit(x[:100_000], labels).predict_proba(x[100_000:])[:, 1]
    bands = np.searchsorted([0.02, 0.1, 0.3, 0.6], found)
    gaps = np.bincount(bands, chance[100_000:] - found) / np.bincount(bands)
    assert len(gaps) == 5
    assert np.abs(gaps).max() < 0.08


def test_a_boosters_class_weight_leaves_probabilities_true():
    member = QUICK.members[0].model_copy(update={"settings": {"scale_pos_weight": 8}})
    table, labels = rows(8000, -3)
    model = Classifier(QUICK.model_copy(update={"members": [member]})).fit(table, labels)
    assert model.predict_proba(table)[:, 1].mean() == pytest.approx(labels.mean(), rel=0.08)


def test_a_model_of_noise_is_called_no_better_than_chance_and_a_real_one_is_not():
    table, labels = rows(1000)
    real, noise = (Classifier(QUICK).fit(table, y).summary_ for y in (labels, labels[::-1]))
    assert "no better than chance" in noise["notes"][0]
    assert not real["notes"]


def test_evaluate_sets_aside_rows_whose_chargebacks_have_not_come(run):
    table, labels = rows(16_000)
    days = np.linspace(0, 200, 16_000)
    log = table.with_columns(t=1.7e9 + 86_400 * days, y=labels)
    asked = {"time": "t", "label_delay": "30d", "ignore": ["t"]}
    Classifier(QUICK, **asked).fit(log.head(8000).drop("y"), log["y"][:8000]).save("m")
    log.tail(8000).write_csv("whole.csv")
    log.with_columns(y=labels * (days < 175)).tail(8000).write_csv("early.csv")
    whole, early = (
        json.loads(run("evaluate", "m", f"{n}.csv", "--json")) for n in ("whole", "early")
    )
    assert (whole["immature"], early["immature"]) == (0, np.count_nonzero(days > 170))
    assert early["positive_rate"] == pytest.approx(labels[8000:][days[8000:] <= 170].mean())


def test_long_ids_beside_a_missing_one_stay_apart():
    table, labels = rows(1200)
    ids = pd.array(2**60 + np.where(labels, np.arange(1200) % 3, 1 + np.arange(1200) % 3), "Int64")
    frame = table.to_pandas().assign(shop=ids)
    model = Classifier(QUICK, types={"shop": "level"}).fit(frame, labels)
    with_gap = frame.assign(shop=frame["shop"].mask(frame.index == 0))
    np.testing.assert_array_equal(model.predict_proba(with_gap)[1:], model.predict_proba(frame)[1:])
    assert model.summary_["validation"]["auc"] > 0.88, "merged ids give 0.82"


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_history_keyed_on_a_fraction_is_the_same_live_with_the_time_left_out(dtype):
    rng = np.random.default_rng(0)
    price = pl.Series(rng.choice([9.99, 12.34, 0.1], 900, p=[0.7, 0.2, 0.1]), dtype=dtype)
    log = pl.DataFrame({"t": 1_700_000_000 + 60 * np.arange(900), "price": price})
    gaps = log.select(pl.col("t").diff().over("price").fill_null(0))["t"].to_numpy()
    events = Events.model_validate({"features": [{"kind": "since-previous", "keys": ["price"]}]})
    model = Classifier(only("lightgbm", events=events), time="t", ignore=["t"])
    model.fit(log.head(850), (rng.random(900) < np.where(gaps > 60, 0.6, 0.1))[:850] * 1)
    assert model.summary_["columns"]["t"] == "ignored"
    for row in (log[850], log[850].with_columns(price=pl.lit(0.1, dtype))):
        alone = model.score_record(row.row(0, named=True)).probability
        assert alone == pytest.approx(model.predict_proba(row)[0, 1])


@pytest.mark.parametrize("form", ["%Y%m", "%d%b%Y"])
def test_months_as_numbers_and_sas_dates_are_real_dates(form):
    table, labels = rows(700)
    days = pl.Series([date(2019, 1, 1) + timedelta(n) for n in range(700)]).dt.strftime(form)
    days = days.cast(pl.Int64) if form == "%Y%m" else days.str.to_uppercase()
    summary = Classifier(QUICK, time="d").fit(table.with_columns(d=days), labels).summary_
    assert "from 2020-01" in summary["validation"]["method"]


def test_a_plan_draws_the_rows_that_it_drew_whatever_the_memory(run, tmp_path, monkeypatch):
    table, labels = rows(200_000, -5)
    table.with_columns(y=labels).write_parquet("train.parquet")
    (tmp_path / "r.toml").write_text(as_toml(QUICK))
    command = "fit", "train.parquet", "--target", "y", "--recipe"
    monkeypatch.setenv("ODDSMITH_MEMORY", "10MB")
    assert "to fit in memory" in run(*command, "r.toml", "--out", "small")
    monkeypatch.delenv("ODDSMITH_MEMORY")
    first = oddsmith.load("small")
    (tmp_path / "plan.toml").write_text(as_toml(first.model_.plan))
    run(*command, "plan.toml", "--out", "large")
    for again in (oddsmith.load("large"), Classifier("plan.toml").fit(table, labels)):
        np.testing.assert_allclose(again.predict_proba(table[:99]), first.predict_proba(table[:99]))


def test_a_resumed_fit_keeps_the_sample_that_it_began_with(tmp_path, monkeypatch):
    table, labels = rows(60_000, -4)
    recipe = only("lightgbm", "ridge")
    asked, work = (Input(table.with_columns(y=labels)), Request(recipe, "y")), tmp_path / "work"

    def killed(stage):
        if stage == "Stacking and calibrating":
            raise SystemExit

    monkeypatch.setenv("ODDSMITH_MEMORY", "8MB")
    whole = fit(*asked, Run(1)).model
    with pytest.raises(SystemExit):
        fit(*asked, Run(1, progress=killed, checkpoint=work))
    monkeypatch.delenv("ODDSMITH_MEMORY")
    resumed = fit(*asked, Run(1, checkpoint=work)).model
    assert "Resumed" in " ".join(resumed.notes)
    assert resumed.plan.sampling.majority == whole.plan.sampling.majority < 1
    np.testing.assert_allclose(resumed.validation.probabilities, whole.validation.probabilities)


def test_a_cut_among_crowded_scores_flags_the_same_share_of_new_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120_000, 3))
    labels = rng.random(120_000) < 0.007 + 0.95 * (x[:, 0] > 2.4)
    model = Classifier(QUICK, rule="recall:0.8").fit(x[:60_000], labels[:60_000])
    assert model.model_.stack.spline
    own = np.mean(model.model_.validation.probabilities >= model.threshold_)
    assert model.predict(x[60_000:]).mean() == pytest.approx(own, abs=0.02)


def test_the_rows_that_align_a_refit_are_new_to_its_encodings(monkeypatch):
    counts, transform = [], Encoded.transform

    def watched(self, table):
        values = transform(self, table)
        counts.append(values[:, [f.name for f in self.features].index("count(order)")].mean())
        return values

    table, labels = rows(3000)
    log = table.with_columns(t=1.7e9 + 60 * np.arange(3000), order=np.arange(3000))
    monkeypatch.setattr(Encoded, "transform", watched)
    Classifier(QUICK, time="t", types={"order": "level"}, n_jobs=1).fit(log, labels)
    assert counts[0] == 0
