from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenarios import inputs, loans, only, pipelines_of, small
from sklearn.metrics import roc_auc_score

from oddsmith import Classifier
from oddsmith.data.dataset import Dataset
from oddsmith.data.schema import Column, Schema
from oddsmith.data.table import Feature, Table
from oddsmith.features.arithmetic import Arithmetic
from oddsmith.features.calendar import Calendar
from oddsmith.features.encodings import Encoder
from oddsmith.features.screening import screen
from oddsmith.methods.significance import level_z
from oddsmith.model.stack import Stack
from oddsmith.recipes.schema import Encodings
from oddsmith.training.selection import Shortlist


def table(*columns):
    features = [Feature(str(n), "number", (str(n),)) for n in range(len(columns))]
    return Table(features, np.column_stack(columns).astype(float))


@given(seed=st.integers(0, 10**6))
def test_looked_up_counts_and_targets_match_their_definition(seed):
    rng = np.random.default_rng(seed)
    known, new = (table(*rng.choice([0, 1, 2.5, 10**12, np.nan], (3, n))) for n in (30, 20))
    labels, keys = rng.integers(2, size=30), [(0,), (0, 1), (0, 1, 2)]
    encoder = Encoder(known, labels, np.ones(30), ["count", "target"])
    found, prior = encoder.frozen(keys).transform(new), (labels.sum() + 0.5) / 31
    for place, key in enumerate(keys):
        for row, values in enumerate(new.values):
            same = np.isclose(known.values[:, key], values[list(key)], equal_nan=True).all(axis=1)
            rate = (labels[same].sum() + 5 * prior) / (same.sum() + 5)
            expected = same.sum(), np.log(rate / (1 - rate) * (1 - prior) / prior)
            np.testing.assert_allclose(found[row, 2 * place : 2 * place + 2], expected, atol=1e-5)


def test_a_training_row_and_its_group_are_left_out_of_its_count():
    rows, ones = table([7, 7, 7, 8]), np.ones(4)
    assert Encoder(rows, ones, ones, ["count"]).column((0,), "count", []).tolist() == [2, 2, 2, 0]
    grouped = Encoder(rows, ones, ones, ["count"], np.array([0, 0, 1, 2]))
    assert grouped.column((0,), "count", []).tolist() == [1, 1, 2, 0]


def test_screening_finds_codes_and_interactions_but_not_quantities():
    rng = np.random.default_rng(0)
    code, amount, (a, b) = (
        rng.integers(500, size=9000),
        rng.integers(500, size=9000),
        rng.integers(4, size=(2, 9000)),
    )
    signal = rng.normal(size=500)[code] + amount / 250 + (a + b) % 2 - 2
    labels = (rng.logistic(size=9000) < signal).astype(int)
    assert screen(table(code, amount, a, b), labels, np.arange(9000), Encodings(), rng) == [
        (0,),
        (2, 3),
    ]


def test_screening_stays_quiet_on_noise_with_rare_positives():
    rng = np.random.default_rng(0)
    noise, labels = table(*rng.integers(3000, size=(60, 20_000))), rng.random(20_000) < 0.005
    assert screen(noise, labels.astype(int), np.arange(20_000), Encodings(), rng) == []


def test_calendar_parts():
    moments = pl.DataFrame({"at": [datetime(2020, 2, 29, 13, 30), datetime(2023, 12, 31), None]})
    rows = Schema([Column("at", "date")]).encode(moments)
    for levels, first in ((False, [13.5, 5, 29, 2]), (True, [2020, 601, 29])):
        parts = Calendar.fit(
            rows, small("auto", encodings=Encodings(date_levels=levels)), False
        ).transform(rows)
        assert parts[0].tolist() == first
        assert np.isnan(parts[2]).all()


def test_method_a_check_value_for_a_significant_level():
    assert level_z(599, 0.969942, 0.892689) == pytest.approx(6.109, abs=5e-4)


def test_method_a_check_value_for_the_stack():
    p = np.array([[0.2, 0.9], [0.97, 0.6]])
    a, b = (q[:, 0] ** 0.37 * q[:, 1] ** 0.63 for q in (p, 1 - p))
    log_odds = Stack(np.array([0.37, 0.63]), 0.0)(np.log(p / (1 - p)))
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), a / (a + b))


def test_loan_stack_marks_significant_levels_and_keeps_a_cross_that_helps():
    rng = np.random.default_rng(0)
    state, bank = rng.choice(list("abcdefghijkl"), (2, 5000))
    labels = rng.logistic(size=5000) < 2.5 * (state == "c") + 3 * (state == bank) - 2.5
    rows = pl.DataFrame({"state": state, "bank": bank, "noise": rng.normal(size=5000)})
    recipe = small("loan-stack")
    recipe = recipe.model_copy(
        update={"validation": recipe.validation.model_copy(update={"folds": 7})}
    )
    model = Classifier(recipe).fit(inputs(rows), labels).model_
    names = [feature.name for feature in model.features]
    assert {"state = c", "code(state, bank)"} <= set(names)
    assert (model.validation.method, model.cut.rule) == ("7-fold cross-validation", "macro-f1")


def test_arithmetic_pairs_the_numbers_that_move_together():
    price, noise, other = np.random.default_rng(0).lognormal(size=(3, 500))
    values = np.column_stack([other, price, price * (1 + noise / 20)])
    values[0, 1:] = 0
    table = Table([Feature(name, "number", (name,)) for name in ("other", "price", "cost")], values)
    made = Arithmetic.fit(table, small("auto", arithmetic=2), False)
    assert [feature.name for feature in made.features] == ["price - cost", "price / cost"]
    difference, ratio = made.transform(table).T
    np.testing.assert_allclose(difference, values[:, 1] - values[:, 2], rtol=1e-6)
    np.testing.assert_allclose((ratio / (1 - ratio))[1:], values[1:, 1] / values[1:, 2], rtol=1e-5)
    assert ratio[0] == 0


def sample_of(rows, labels):
    ones = np.ones(len(labels))
    return Dataset(rows, labels.astype(np.int8), ones)


def test_a_shortlist_finds_slopes_and_bends_beside_many_copies_of_one_column():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(300, 3000))
    columns[3:100] = columns[0] + 0.1 * columns[3:100]
    labels = rng.logistic(size=3000) < 2 * columns[0] + 0.5 * columns[1] + 0.5 * columns[2] ** 2
    rows = table(*columns)
    surplus = Shortlist(sample_of(rows, labels), 20, rng).surplus(np.arange(3000))
    kept = {int(feature.name) for feature in {*rows.features} - surplus}
    assert len(kept) == 20
    assert {1, 2} < kept
    assert kept & {0, *range(3, 100)}


@pytest.mark.parametrize("rare_value", [0, 1])
def test_a_shortlist_finds_a_rare_flag(rare_value):
    rng = np.random.default_rng(0)
    flagged = rng.random(4000) < 0.01
    rows = table(*rng.normal(size=(200, 4000)), flagged == rare_value)
    sample = sample_of(rows, rng.random(4000) < 0.1 + 0.6 * flagged)
    assert rows.features[-1] not in Shortlist(sample, 10, rng).surplus(np.arange(4000))


def test_a_shortlist_reads_no_label_outside_its_fold():
    rng = np.random.default_rng(0)
    rows, labels = table(*rng.normal(size=(200, 400))), rng.random(400) < 0.3
    changed = np.append(labels[:300], rows.values[300:, 7] > 0)
    first, second = (
        Shortlist(sample_of(rows, y), 10, rng).surplus(np.arange(300)) for y in (labels, changed)
    )
    assert first == second


def test_a_wide_table_is_narrowed_to_its_budget_and_its_plan_repeats_that():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(900, 1500))
    labels = rng.logistic(size=900) < 2 * values[:, 1400]
    recipe = only("ridge", time_budget=20)
    model = Classifier(recipe, n_jobs=1).fit(values[:600], labels[:600])
    assert model.model_.plan.sampling.columns < 200
    unhurried = Classifier(only("ridge", plan=True)).fit(values[:600], labels[:600])
    assert roc_auc_score(labels[600:], unhurried.predict_proba(values[600:])[:, 1]) > 0.75
    assert any("1,500 columns" in note for note in model.summary_["notes"])
    scores = model.predict_proba(values[600:])
    assert roc_auc_score(labels[600:], scores[:, 1]) > 0.75
    again = Classifier(model.model_.plan).fit(values[:600], labels[:600])
    np.testing.assert_allclose(again.predict_proba(values[600:]), scores, atol=1e-9)


def test_a_measurement_with_a_few_chance_ties_is_no_code():
    rng = np.random.default_rng(0)
    values = np.exp(rng.normal(0, 0.45, (30_000, 1)))
    values[:500] = values[500:1000]
    labels = (rng.random(30_000) < 0.01 * (np.arange(30_000) >= 1000)).astype(np.int8)
    table = Table([Feature("ratio", "number", ("ratio",))], values)
    assert screen(table, labels, np.arange(30_000), Encodings(), rng) == []


def test_a_wide_member_runs_only_on_a_shortlist_and_reads_what_that_left_out():
    table, recipe = loans(600), only("lightgbm", "lightgbm-wide")
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(600, 300)))
    narrow = Classifier(recipe).fit(inputs(table), table["y"]).summary_["members"]
    assert [member["name"] for member in narrow] == ["lightgbm"]
    fold = pipelines_of(table.hstack(noise), recipe).folds[0]
    usual, wide = ({f.name for f in fold.read_by(member)} for member in recipe.members)
    assert len(usual) < 100
    assert wide >= set(noise.columns)
