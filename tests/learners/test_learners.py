"""Every learner is enrolled by its name. Libraries' own predictors are the oracle for trees."""

from dataclasses import replace

import numpy as np
import pytest
from examples import FEATURES, random_tree, rows, training
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from oddsmith.arrays import mean_log_loss, sigmoid
from oddsmith.data.table import Feature
from oddsmith.decisions.calibration import rescaled_loss
from oddsmith.execution import Deadline
from oddsmith.learners import catboost, lightgbm, network, xgboost
from oddsmith.learners.base import EarlyStopping, Examples, TrainingSet
from oddsmith.learners.dense import Inputs
from oddsmith.learners.forest import Forest
from oddsmith.learners.linear import ridge_step
from oddsmith.learners.normal_scores import NormalScores
from oddsmith.learners.registry import LEARNERS, learner
from oddsmith.learners.symmetric_scoring import symmetric_scorer
from oddsmith.learners.trees import Tree
from oddsmith.training.cross_validation import rounds_to_keep

ON_COLUMNS = [name for name in LEARNERS if name != "text-linear"]


@pytest.mark.parametrize("name", ON_COLUMNS)
def test_a_learner_learns_repeats_itself_and_ignores_the_batch(name):
    library, new = learner(name), rows(1)
    longer = library.fit(training(), library.defaults, EarlyStopping(6, 99)).after(4)
    exact = library.fit(training(judged=False), library.defaults, EarlyStopping(4, 99)).after(4)
    together = longer.predict(new.inputs)
    assert roc_auc_score(new.labels, together) > 0.72
    np.testing.assert_allclose(exact.predict(new.inputs), together, atol=1e-9)
    alone = [longer.predict(new.inputs[row : row + 1])[0] for row in range(20)]
    np.testing.assert_allclose(alone, together[:20], atol=1e-9)


@pytest.mark.parametrize("name", ON_COLUMNS)
def test_a_learner_stops_at_its_deadline(name):
    library, stopping = learner(name), EarlyStopping(50, 99, Deadline(0))
    stages = library.fit(training(), library.defaults, stopping)
    assert (len(stopping.losses), stopping.cut_short) == (1, True)
    assert np.isfinite(stages.after(1).predict(rows(1).inputs)).all()


@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize("module", [lightgbm, xgboost, catboost])
def test_exported_trees_score_as_their_library_does(module, categorical):
    settings, new = {**module.LEARNER.defaults, "categorical": categorical}, rows(1)
    stopping = EarlyStopping(30, 99)
    stages = module.LEARNER.fit(training(), settings, stopping)
    ours = stages.after(30).predict(new.inputs)
    # The library computed this loss itself, from its own scores for the same rows.
    assert mean_log_loss(ours, new.labels, new.weights) == pytest.approx(
        stopping.losses[-1], abs=1e-6
    )
    np.testing.assert_allclose(stages.log_odds(new.inputs, [7, 7, 30])[2], ours, atol=1e-5)


@pytest.mark.parametrize(
    ("module", "settings"),
    [
        (lightgbm, {"boosting": "dart"}),
        (lightgbm, {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}),
        (lightgbm, {"metric": "auc"}),
        (xgboost, {"booster": "dart", "rate_drop": 0.3}),
        (xgboost, {"eval_metric": "aucpr"}),
        (catboost, {"grow_policy": "Lossguide"}),
        (catboost, {"grow_policy": "Depthwise"}),
        (catboost, {"eval_metric": "AUC"}),
    ],
)
def test_other_boosting_and_metrics_score_as_their_library_does(module, settings):
    settings, new, stopping = (
        module.LEARNER.defaults | settings,
        rows(1).inputs,
        EarlyStopping(20, 99),
    )
    ours = module.LEARNER.fit(training(), settings, stopping).after(20).predict(new)
    booster = module.train(training(), settings, EarlyStopping(20, 99))
    if module is xgboost:
        theirs = booster.inplace_predict(new)
    else:
        theirs = booster.predict(new) if module is lightgbm else sigmoid(booster.predict(new))
    np.testing.assert_allclose(sigmoid(ours), theirs, atol=1e-5)
    assert not stopping.losses[-1] >= stopping.losses[0], "a metric that rises must count as a gain"


def walk_slowly(tree, row):
    node = 0 if len(tree.feature) else -1
    while node >= 0:
        value = row[tree.feature[node]]
        if np.isnan(value):
            left = tree.missing_left[node]
        elif node in tree.left_levels:
            left = value in tree.left_levels[node]
        else:
            left = value <= tree.threshold[node]
        node = tree.left[node] if left else tree.right[node]
    return tree.leaf_value[~node]


@given(seed=st.integers(0, 10**6), count=st.integers(1, 20), kept=st.integers(1, 20))
def test_the_walk_matches_its_definition(seed, count, kept):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng) for _ in range(count)]
    values = rng.choice([0, 1, 2, 3, 4, 9, np.nan], (140, 3)).astype(np.float32)
    expected = [sum(walk_slowly(tree, row) for tree in trees[:kept]) for row in values]
    assert Forest.of(trees).after(kept).predict(values).tolist() == expected


@given(seed=st.integers(0, 10**6), count=st.integers(1, 20))
def test_the_sweep_matches_its_definition_and_the_walk_to_the_last_bit(seed, count):
    rng = np.random.default_rng(seed)
    trees = [replace(random_tree(rng), left_levels={}) for _ in range(count)]
    trees = [replace(tree, leaf_value=tree.leaf_value / 7) for tree in trees]
    values = rng.choice([0, 1, 2, 3, 4, 9, np.nan], (600, 3)).astype(np.float32)
    grove = Forest.together(
        [(np.arange(3), Forest.of(trees)), (np.arange(3)[::-1], Forest.of(trees[:1]))]
    )
    found = grove(values)[-100:]
    expected = [
        sum(walk_slowly(tree, row) for tree in trees) + walk_slowly(trees[0], row[::-1])
        for row in values[-100:]
    ]
    np.testing.assert_allclose(2 * found, expected, atol=1e-5)
    assert found[-20:].tolist() == grove(values[-20:]).tolist()


def test_trees_that_point_outside_their_arrays_are_refused():
    forest = lightgbm.LEARNER.fit(training(), lightgbm.LEARNER.defaults, EarlyStopping(2, 9)).after(
        2
    )
    forest.splits[0, 2] = 10**6
    with pytest.raises(ValueError, match="outside"):
        forest.predict(rows(1).inputs)


@given(seed=st.integers(0, 10**6), distinct=st.integers(1, 200))
def test_normal_scores_match_interpolation(seed, distinct):
    rng = np.random.default_rng(seed)
    fitted = NormalScores.fit(
        rng.integers(distinct, size=(100, 1)).astype(np.float32), np.array([0])
    )
    values = np.append(rng.integers(-4, 2 * distinct + 4, 50) / 2, np.nan).astype(np.float32)
    knots, first = np.unique(fitted.knots[0], return_index=True)
    expected = np.where(np.isnan(values), np.nan, np.interp(values, knots, fitted.scores[0][first]))
    np.testing.assert_allclose(fitted.transform(values[:, None])[:, 0], expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
def test_ridge_steps_reach_scikit_learns_answer():
    data = rows(0)
    matrix, fit = csr_array(np.nan_to_num(data.inputs)), np.zeros(4)
    for _ in range(5):
        fit = ridge_step(matrix, data.labels, data.weights, 4.0, fit, matrix.power(2))
    oracle = LogisticRegression(C=0.25, solver="newton-cholesky").fit(matrix, data.labels)
    np.testing.assert_allclose(fit, [*oracle.coef_[0], *oracle.intercept_], atol=2e-3)


def test_the_networks_gradient_matches_differences():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=shape) for shape in ((4, 5), (6, 3), (4, 1))]
    gradients = [np.empty_like(layer) for layer in layers]
    values, labels, weights = rng.normal(size=(30, 3)), rng.integers(2, size=30), np.ones(30)
    network.backpropagate(layers, gradients, (values, labels, weights), [1.0, 1.0])
    before = mean_log_loss(network._forward(layers, values), labels, weights)
    for layer, gradient in zip(layers, gradients, strict=True):
        for place in np.ndindex(layer.shape):
            layer[place] += 1e-6
            after = mean_log_loss(network._forward(layers, values), labels, weights)
            layer[place] -= 1e-6
            assert gradient[place] == pytest.approx((after - before) / 1e-6, abs=1e-4)


def test_the_gates_gradient_matches_differences():
    rng = np.random.default_rng(0)
    first, pull = rng.normal(size=(2, 4, 5)).astype(np.float32)
    gates, gradient = network.Gates(first), pull.copy()
    gates.split(gradient)
    before = (gates.layer * pull).sum()
    for values, found in ((first, gradient), (gates.state[0], gates.state[1])):
        for place in np.ndindex(values.shape):
            values[place] += 1
            gates.fold()
            values[place] -= 1
            assert found[place] == pytest.approx((gates.layer * pull).sum() - before, abs=1e-4)


def test_gates_and_ramps_find_a_step_among_noise():
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(3000, 60)).astype(np.float32)
    labels = (rng.logistic(size=3000) < 3 * (abs(values[:, 0] - 1) < 0.4) - 2).astype(np.int8)
    features, library = [Feature(str(n), "number", ()) for n in range(60)], learner("network")
    given = TrainingSet(
        features, Examples(values[:1000], labels[:1000], np.ones(1000, np.float32)), None, 0
    )

    def auc(**settings):
        fitted = library.fit(given, library.defaults | settings, EarlyStopping(8, 99)).after(8)
        return roc_auc_score(labels[1000:], fitted.predict(values[1000:]))

    assert auc(ramps=4, gate_rate=6, ranked=False) > auc() + 0.1


def test_straightened_scores_keep_sums_and_hold_outliers_in():
    values = np.random.default_rng(0).uniform(size=(5000, 3)).astype(np.float32)
    values[:20, 1], values[:, 2] = 1e30, 7
    scores = NormalScores.fit(values, np.arange(3)).straightened().transform(values)
    np.testing.assert_allclose(scores[:, 0], (values[:, 0] - 0.5) * 12**0.5, atol=0.15)
    assert scores[20:, 1].std() == pytest.approx(1, abs=0.1)
    assert scores[:, 1].max() <= 5
    assert not scores[:, 2].any()


@given(seed=st.integers(0, 10**6))
def test_adam_matches_its_definition(seed):
    state = np.random.default_rng(seed).random((5, 20), np.float32)
    weights, gradients, first, second, averaged = state.astype(float)
    first, second = 0.9 * first + 0.1 * gradients, 0.98 * second + 0.02 * gradients**2
    weights = 0.99 * weights - 0.01 * first / np.sqrt(second)
    network.adam_step(state, 0.01, 0.99, 0.25)
    expected = [weights, gradients, first, second, 0.75 * averaged + 0.25 * weights]
    np.testing.assert_allclose(state, expected, atol=1e-5)


def test_a_missing_gap_counts_as_longer_than_any_and_other_gaps_take_the_mean():
    features = [Feature("a", "number", (), nature="gap"), *FEATURES[1:]]
    prepared = Inputs.fit(TrainingSet(features, rows(1), None, 0), True, 0, 12)
    gap, other = prepared.transform(np.float32([[np.nan, np.nan, 0]]))[0, :2]
    assert gap >= np.quantile(prepared.transform(rows(1).inputs)[:, 0], 0.99)
    assert other == 0


def test_a_folds_rounds_are_chosen_by_the_other_folds():
    curves = [[3, 2, 1], [3, 1, 2], [3, 1, 2]]
    assert rounds_to_keep(curves, [np.array([n]) for n in range(3)], 3)[0] == 2


@given(seed=st.integers(0, 10**6), width=st.integers(1, 11))
def test_a_networks_scores_match_plain_matrix_products(seed, width):
    rng, new = np.random.default_rng(seed), rows(1, 20).inputs
    prepared = Inputs.fit(training(), True, 0, 12)
    values = prepared.transform(new)
    shapes = (values.shape[1] + 1, width), (width + 1, 3), (4, 1)
    layers = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    found = network.Network(prepared, layers, values.mean(axis=0)).predict(new)
    np.testing.assert_allclose(found, network._forward(layers, values), atol=1e-4)


@pytest.mark.parametrize("name", ON_COLUMNS)
def test_folds_scored_together_give_the_mean_of_their_own_scores(name):
    library, new = learner(name), rows(1).inputs
    swapped = TrainingSet(
        FEATURES[1:], replace(rows(0), inputs=rows(0).inputs[:, 1:].copy()), None, 1
    )
    parts = [
        (
            np.arange(3)[-len(one.features) :],
            library.fit(one, library.defaults, EarlyStopping(3, 9)).after(3),
        )
        for one in (training(), swapped)
    ]
    expected = np.mean([one.predict(new[:, at].copy()) for at, one in parts], axis=0)
    np.testing.assert_allclose(parts[0][1].together(parts)(new), expected, atol=5e-5)


@given(seed=st.integers(0, 10**6), size=st.integers(1, 9))
def test_a_batch_is_its_rows_blended_in_pairs(seed, size):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(20, 3)).astype(np.float32), rng.random(20, np.float32)
    given = Examples(values, np.float32(np.arange(20) % 2), weights)
    settings = {"mixup": 0.5, "noise": 0.1, "smoothing": 0.0}
    batches, places = network.Batches(given, size, settings, rng), rng.integers(20, size=size)
    found, labels, worth = batches.drawn(places, 2)
    for row, pair in enumerate(map(list, zip(places, places[::-1], strict=True))):
        shares = np.array([1 - batches._shares[2 + row], batches._shares[2 + row]])
        expected = shares @ values[pair] + batches._jitter[2 + row]
        np.testing.assert_allclose(found[row], expected, atol=1e-5)
        assert worth[row] == pytest.approx(shares @ weights[pair], abs=1e-6)
        positive = shares @ (weights * given.labels)[pair]
        assert worth[row] * labels[row] == pytest.approx(positive, abs=1e-6)


@given(seed=st.integers(0, 10**6), scale=st.floats(0.5, 5), shift=st.floats(-3, 3))
def test_the_rescaled_loss_is_that_of_the_best_line(seed, scale, shift):
    rng = np.random.default_rng(seed)
    true, weights = 2 * rng.normal(size=400), rng.random(400) + 0.5
    labels = (rng.logistic(size=400) < true).astype(np.int8)
    best = LogisticRegression(C=1e9).fit(true[:, None], labels, weights)
    least = mean_log_loss(best.decision_function(true[:, None]), labels, weights)
    assert rescaled_loss(scale * true + shift, labels, weights) == pytest.approx(least, abs=1e-4)


@given(seed=st.integers(0, 10**6), count=st.integers(1, 9), size=st.sampled_from([1, 7, 300]))
def test_symmetric_trees_score_as_the_walk_defines(seed, count, size):
    rng, trees = np.random.default_rng(seed), []
    for depth in rng.integers(5, size=count):
        test, left, right = catboost._full_tree(depth)
        tests = (
            rng.integers(3, size=depth),
            rng.integers(8, size=depth) / 2,
            rng.random(depth) < 0.5,
        )
        leaves = rng.integers(-9, 9, 2**depth).astype(float), np.ones(2**depth)
        trees.append(Tree(*(part[test] for part in tests), left, right, *leaves, {}))
    values = rng.choice([0, 1, 2, 3, 4, 9, np.nan], (size, 4)).astype(np.float32)
    found = symmetric_scorer([(np.arange(1, 4), Forest.of(trees, 2.0))])(values)
    assert found.tolist() == [
        2 + sum(walk_slowly(tree, row[1:]) for tree in trees) for row in values
    ]
    # One question that differs from the others at its depth.
    test, left, right = catboost._full_tree(2)
    odd = Tree(np.arange(3), np.ones(3), np.ones(3), left, right, np.ones(4), np.ones(4))
    assert symmetric_scorer([(np.arange(3), Forest.of([*trees, odd]))]) is None
