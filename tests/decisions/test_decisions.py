"""Cuts against brute force, and metrics against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import friedmanchisquare
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from oddsmith import OddsmithError, decisions
from oddsmith.arrays import logit, sigmoid
from oddsmith.decisions import Simulation, choose_cut, parse_rule


def f_beta(tp, fp, fn, beta=1):
    return (1 + beta**2) * tp / ((1 + beta**2) * tp + beta**2 * fn + fp) if tp else 0


def mcc(tp, fp, fn, tn):
    spread = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    return (tp * tn - fp * fn) / spread**0.5 if spread > 1e-12 else 0


SLOW = {
    "f1": lambda tp, fp, fn, tn: f_beta(tp, fp, fn),
    "fbeta:7": lambda tp, fp, fn, tn: f_beta(tp, fp, fn, 7),
    "macro-f1": lambda tp, fp, fn, tn: (f_beta(tp, fp, fn) + f_beta(tn, fn, fp)) / 2,
    "accuracy": lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn),
    "balanced-accuracy": lambda tp, fp, fn, tn: (tp / (tp + fn or 1) + tn / (tn + fp or 1)) / 2,
    "mcc": mcc,
    "cost:fn=5,fp=2": lambda tp, fp, fn, tn: -(5 * fn + 2 * fp) / (tp + fp + fn + tn),
}
RULES, SEEDS = st.sampled_from(list(SLOW)), st.integers(0, 10**6)


def slowly(rule, flags, labels, weights):
    cells = [weights @ (side * truth) for side in (flags, ~flags) for truth in (labels, 1 - labels)]
    return SLOW[rule](*cells)


def every_cut(scores):
    return [scores >= threshold for threshold in (np.inf, *np.unique(scores)[::-1])]


def tied(seed, weighted=False, size=25):
    rng = np.random.default_rng(seed)
    scores = rng.integers(9, size=size) / 8
    labels = np.append([0, 1], rng.random(size - 2) < scores[2:]).astype(int)
    return (
        scores,
        labels,
        np.append([1, 1], rng.choice([0, 0.5, 1, 3], size - 2)) if weighted else None,
    )


def calibrated(rng, size, intercept=-2):
    chances = sigmoid(rng.normal(intercept, 1.5, size))
    return chances, (rng.random(size) < chances).astype(int)


@given(
    rule=RULES,
    seed=SEEDS,
    weighted=st.booleans(),
    method=st.sampled_from(["threshold", "ratio", "expected"]),
)
def test_a_cut_equals_brute_force(rule, seed, weighted, method):
    scores, labels, weights = tied(seed, weighted)
    cut = choose_cut(rule, scores, labels, weights, method=method)
    truth, weights = (
        scores if method == "expected" else labels,
        weights if weighted else np.ones(25),
    )
    best = max(slowly(rule, flags, truth, weights) for flags in every_cut(scores))
    assert slowly(rule, cut.flags(scores), truth, weights) == pytest.approx(best, abs=1e-9)


@given(rule=RULES, seed=SEEDS, weighted=st.booleans())
def test_monte_carlo_and_its_hedge_equal_brute_force(rule, seed, weighted):
    scores, _, weights = tied(seed, weighted)
    order = np.argsort(-scores)
    simulation = Simulation(rule, scores, weights, draws=8, seed=seed)
    rng, cuts = np.random.default_rng([seed, 0]), every_cut(scores[order])
    weights = weights[order] if weighted else np.ones(25)
    draws = [(rng.random(25, np.float32) < scores[order]).astype(int) for _ in range(8)]
    values = np.array([[slowly(rule, flags, drawn, weights) for flags in cuts] for drawn in draws])
    np.testing.assert_allclose(values[range(8), simulation.best], values.max(axis=1), atol=1e-9)
    tried = values.T[simulation.best.min() : simulation.best.max() + 1]
    best_pair = max(np.maximum(one, other).mean() for one in tried for other in tried)
    assert simulation.hedge().expected_best == pytest.approx(best_pair)
    flagged = np.array([weights @ flags for flags in cuts])
    for median, middle in ((False, np.mean), (True, np.median)):
        misses = np.abs(flagged - middle(flagged[simulation.best]))
        assert misses[simulation.entry(median)] == pytest.approx(misses.min())


@given(seed=SEEDS, weighted=st.booleans())
def test_costs_for_each_row_equal_brute_force(seed, weighted):
    scores, labels, weights = tied(seed, weighted)
    costs = {"loan": np.random.default_rng(seed).integers(9, size=25)}

    def paid(flags, truth):
        each = truth * ~flags * costs["loan"] + (1 - truth) * flags * 2
        return each * (weights if weighted else 1)

    one = choose_cut("cost:fn=loan,fp=2", scores, labels, weights, method="threshold", costs=costs)
    least = min(paid(flags, labels).sum() for flags in every_cut(scores))
    assert paid(one.flags(scores), labels).sum() == pytest.approx(least)
    own = choose_cut("cost:fn=loan,fp=2", scores).flags(scores, costs)
    assert (paid(own, scores) <= paid(~own, scores) + 1e-12).all()


@given(seed=SEEDS, count=st.integers(0, 25))
def test_top_never_splits_ties_and_a_sweep_is_exact(seed, count):
    scores, _, _ = tied(seed)
    most = max(flags.sum() for flags in every_cut(scores) if flags.sum() <= count)
    for rule in (f"top:{count}", f"top:{4 * count}%"):
        assert choose_cut(rule, scores).flags(scores).sum() == most
    (flags,) = decisions.sweep(scores, [count])
    assert flags.sum() == count
    assert scores[flags].min(initial=9) >= scores[~flags].max(initial=-9)


def test_the_ratio_is_applied_to_a_new_batch_by_rank():
    scores, labels = np.arange(100.0), np.arange(100) >= 80
    batch = np.arange(50.0) - 1000
    assert choose_cut("f1", scores, labels, method="ratio", batch=batch).flags(batch).sum() == 10


@pytest.mark.parametrize("distort", [lambda p: p, lambda p: 40 * logit(p) + 600])
def test_the_default_cut_beats_the_best_threshold_on_new_rows(distort):
    rng = np.random.default_rng(0)
    new, gains = calibrated(rng, 20_000)[0], []
    for _ in range(40):
        scores, labels = calibrated(rng, 400)
        cuts = [choose_cut("f1", distort(scores), labels, method=m) for m in (None, "threshold")]
        default, best = (
            slowly("f1", cut.flags(distort(new)), new, np.ones(20_000)) for cut in cuts
        )
        gains.append(default - best)
    assert np.mean(gains) > 0.003


@given(rule=RULES, seed=SEEDS, weighted=st.booleans())
def test_the_default_cut_separates_what_is_separable(rule, seed, weighted):
    _, labels, weights = tied(seed, weighted)
    scores = np.where(labels, 0.9, 0.05) + np.random.default_rng(seed).random(25) / 20
    counted = weights > 0 if weighted else slice(None)
    np.testing.assert_array_equal(
        choose_cut(rule, scores, labels, weights).flags(scores)[counted], labels[counted]
    )


@pytest.mark.parametrize("rule", ["recall:0.95", "precision:0.5", "recall:0.8,confidence=0.99"])
def test_a_target_holds_on_new_rows_as_often_as_stated(rule):
    rng, parsed = np.random.default_rng(0), parse_rule(rule)
    new, reached = calibrated(rng, 100_000)[0], []
    for _ in range(200):
        cut = choose_cut(rule, *calibrated(rng, 3000))
        hits = new[cut.flags(new)]
        reached.append(hits.sum() / new.sum() if parsed.kind == "recall" else hits.mean())
    assert np.mean(np.array(reached) >= parsed.value) >= parsed.confidence - 0.03
    assert np.median(reached) < parsed.value + 0.08, "flagging everything would pass too"
    assert "random sample" in cut.note


def test_a_promise_of_95_percent_recall_takes_45_positives():
    def note(positives):
        return choose_cut("recall:0.95", np.arange(100), np.arange(100) >= 100 - positives).note

    assert note(45).startswith("The recall on new rows is at least 0.95, with 90% confidence")
    assert "takes 45 positives, and there are 44" in note(44)
    assert "at least 0.891" in note(20)
    assert (
        "No cut can promise" in choose_cut("precision:0.9", np.arange(99), np.arange(99) % 2).note
    )


@given(seed=SEEDS, weighted=st.booleans())
def test_figures_match_scikit_learn(seed, weighted):
    scores, labels, weights = tied(seed, weighted)
    scores = scores.clip(0.01, 0.99)
    found = decisions.figures(scores, labels, weights)
    oracles = metrics.roc_auc_score, metrics.average_precision_score, metrics.log_loss
    for estimate, oracle in zip(vars(found).values(), oracles, strict=True):
        assert estimate.value == pytest.approx(oracle(labels, scores, sample_weight=weights))
        assert estimate.low <= estimate.value <= estimate.high


def test_intervals_are_as_wide_as_a_bootstraps_and_copies_do_not_narrow_them():
    rng = np.random.default_rng(0)
    scores, labels = calibrated(rng, 1000)
    draws = [decisions.figures(scores[d], labels[d]) for d in rng.integers(1000, size=(400, 1000))]
    found = decisions.figures(scores, labels)
    copied = decisions.figures(
        np.tile(scores, 4), np.tile(labels, 4), groups=np.arange(4000) % 1000
    )
    for name, estimate in vars(found).items():
        low, high = np.quantile([getattr(draw, name).value for draw in draws], [0.025, 0.975])
        assert estimate.high - estimate.low == pytest.approx(high - low, rel=0.12)
        assert getattr(copied, name).low == pytest.approx(estimate.low)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
def test_calibration_matches_scikit_learn():
    chances, labels = calibrated(np.random.default_rng(0), 20_000)
    log_odds = 2 * logit(chances) + 3
    fit = decisions.calibrate(log_odds, labels, np.ones(20_000))
    oracle = LogisticRegression(C=1e9).fit(log_odds[:, None], labels)
    np.testing.assert_allclose(
        [*fit.slopes, fit.intercept], [*oracle.coef_[0], *oracle.intercept_], atol=0.01
    )


@given(
    value=st.floats(0.01, 1), name=st.sampled_from(["recall", " Precision ", "FBETA", "threshold"])
)
def test_rules_parse(value, name):
    rule = parse_rule(f"{name}: {value}")
    assert (rule.kind, rule.value) == (name.strip().lower(), value)


@pytest.mark.parametrize(
    "text",
    ["", "f2", "f1:3", "recall", "recall:95", "top:120%", "cost:tp=1", "cost:fn=-1", "fbeta:nan"],
)
def test_a_bad_rule_is_explained(text):
    with pytest.raises(OddsmithError, match="Examples: f1"):
        parse_rule(text)


@pytest.mark.parametrize(("alpha", "q", "difference"), [(0.10, 2.978, 8.064), (0.05, 3.219, 8.717)])
def test_method_c_check_values(alpha, q, difference):
    assert decisions.nemenyi(11, 3, alpha) == pytest.approx((q, difference), abs=1.5e-3)


@given(seed=SEEDS, sets=st.integers(2, 8), models=st.integers(3, 11))
def test_friedman_agrees_with_scipy(seed, sets, models):
    scores = np.random.default_rng(seed).integers(6, size=(sets, models))
    scores[0, 0] = 9
    found, oracle = decisions.friedman(scores), friedmanchisquare(*scores.T)
    assert (found.statistic, found.p_value) == pytest.approx(
        (oracle.statistic, oracle.pvalue), abs=1e-6
    )
