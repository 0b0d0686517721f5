"""Contributions, reasons in words, monotone columns and points."""

import math
import re
from itertools import permutations
from pathlib import Path

import catboost as catboost_library
import numpy as np
import polars as pl
import pytest
import xgboost as xgboost_library
from examples import random_tree, rows, training
from hypothesis import given
from hypothesis import strategies as st
from scenarios import QUICK, SCENARIOS, inputs, loans, noted_loans

from oddsmith import Classifier, OddsmithError, events
from oddsmith.decisions import Points
from oddsmith.learners import catboost, lightgbm, xgboost
from oddsmith.learners.base import EarlyStopping
from oddsmith.learners.forest import Forest
from oddsmith.recipes.schema import Events

TABLE = loans(1200)
OWN_SHAP = {
    lightgbm: lambda booster, new: booster.predict(new, pred_contrib=True),
    xgboost: lambda booster, new: booster.predict(xgboost_library.DMatrix(new), pred_contribs=True),
    catboost: lambda booster, new: booster.get_feature_importance(
        catboost_library.Pool(new), type="ShapValues"
    ),
}


@pytest.mark.parametrize("module", OWN_SHAP)
def test_contributions_agree_with_the_boosters_own_shap(module):
    booster, new = (
        module.train(training(), module.LEARNER.defaults, EarlyStopping(20, 99)),
        rows(1, 200).inputs,
    )
    parts, base = module.as_forest(booster).contributions(new, np.arange(3), 1000)
    expected = OWN_SHAP[module](booster, new)
    np.testing.assert_allclose(parts, expected[:, :3], atol=1e-4)
    assert base == pytest.approx(expected[0, 3], abs=1e-4)


def leaves_below(tree, node):
    if node < 0:
        return [~node]
    return leaves_below(tree, tree.left[node]) + leaves_below(tree, tree.right[node])


def followed(tree, node, row):
    value = row[tree.feature[node]]
    left = (
        value in tree.left_levels[node]
        if node in tree.left_levels
        else value <= tree.threshold[node]
    )
    return (
        tree.left[node]
        if (tree.missing_left[node] if np.isnan(value) else left)
        else tree.right[node]
    )


def expected_slowly(tree, node, row, known):
    if node < 0:
        return tree.leaf_value[~node]
    if tree.feature[node] in known:
        return expected_slowly(tree, followed(tree, node, row), row, known)
    children = tree.left[node], tree.right[node]
    covers = [len(leaves_below(tree, child)) for child in children]
    return np.average([expected_slowly(tree, c, row, known) for c in children], weights=covers)


@given(st.integers(0, 10**6))
def test_both_kernels_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    tree, values = random_tree(rng), rng.choice([0, 1, 2, 3, 9, np.nan], (2, 3)).astype(np.float32)
    root, shapley, along = 0 if len(tree.feature) else -1, np.zeros((2, 3)), np.zeros((2, 3))
    for number, row in enumerate(values):
        for order in permutations(range(3)):
            steps = np.diff([expected_slowly(tree, root, row, order[:n]) for n in range(4)])
            shapley[number, list(order)] += steps / 6
        node = root
        while node >= 0:
            child = followed(tree, node, row)
            before, after = (tree.leaf_value[leaves_below(tree, n)].mean() for n in (node, child))
            along[number, tree.feature[node]] += after - before
            node = child
    for points, expected in ((9, shapley), (0, along)):
        found, _ = Forest.of([tree]).contributions(values, np.arange(3), points)
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_reasons_are_worded_and_only_ever_push_toward_the_positive_class(run):
    model = Classifier(QUICK).fit(inputs(TABLE), TABLE["y"])
    model.save("m")
    TABLE.write_csv("new.csv")
    Path("words.toml").write_text('income = "Income of {value} is too low"')
    predict = "predict", "m", "new.csv", "--out", "s.csv", "--reasons", 9
    run(*predict, "--points")
    scores, parts = pl.read_csv("s.csv"), model.explain(TABLE).drop("base")
    assert scores.columns[:3] == ["probability", "decision", "reason_1"]
    given_reasons = scores.select(pl.sum_horizontal(pl.col("^reason.*$").is_not_null())).to_series()
    assert given_reasons.to_list() == (parts.to_numpy() > math.log(1.005)).sum(axis=1).tolist()
    row = parts["income"].arg_max()
    income, times = TABLE["income"][row], math.exp(parts["income"][row])
    assert scores["reason_1"][row] == f"income = {income} raises the odds {times:.1f} times"
    assert scores["points"].to_list() == Points()(scores["probability"]).round().tolist()
    run(*predict, "--wording", "words.toml")
    assert pl.read_csv("s.csv")["reason_1"][row] == f"Income of {income} is too low"
    with pytest.raises(OddsmithError, match="Did you mean 'income'"):
        model.reasons(TABLE, wording={"incme": "x"})


def test_event_features_are_named_in_words():
    log = events.synthetic_log(8000, rate=0.1, ips=100).drop("true_probability")
    recipe = QUICK.model_copy(update={"events": Events(features=[events.SincePrevious("ip")])})
    model = Classifier(recipe, time="time").fit(log.drop("label"), log["label"])
    riskiest = model.predict_proba(log.tail(500))[:, 1].argmax()
    reason = model.reasons(log.tail(500), 1)["reason_1"][int(riskiest)]
    assert re.match(r"the time since the last event with this ip \([\d.]+ \w+\) raises", reason)


def test_points_double_the_odds():
    np.testing.assert_allclose(Points(500, 20, 40)([1 / 21, 1 / 41, 1 / 11]), [500, 540, 460])


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=list(SCENARIOS))
def test_monotone_holds_for_the_final_probability(scenario):
    # `shop` is really a code and `amount` is noise, so an unconstrained model would zigzag.
    table, signs = noted_loans(1200), {"income": -1, "amount": 1, "shop": 1}
    roles = {"entities": ["card", "region", "channel"]} if "time" in scenario.options else {}
    model = scenario.fit(table.head(1000), monotone=signs, **roles)
    new = table.tail(60)
    for name, sign in signs.items():
        values = np.quantile(table[name].drop_nulls(), np.linspace(0, 1, 9))
        scores = [
            model.predict_proba(new.with_columns(pl.lit(v).alias(name)))[:, 1] for v in values
        ]
        assert (sign * np.diff(scores, axis=0)).min() >= -1e-12
        assert name != "income" or np.ptp(scores, axis=0).mean() > 0.05
