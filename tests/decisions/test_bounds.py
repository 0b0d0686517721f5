"""Bounds, intervals and figures at the cut: against their definitions, and by simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from oddsmith.arrays import sigmoid
from oddsmith.decisions import parse_rule
from oddsmith.decisions.held_out import Labelled, judged_cut
from oddsmith.decisions.shares import Confusion, Count, lower_bound
from oddsmith.reports.summary import at_the_cut

NEW = np.random.default_rng(1).normal(size=40_000)


@given(right=st.integers(1, 300), wrong=st.integers(0, 300), weight=st.floats(0.01, 100))
def test_with_equal_weights_a_bound_is_clopper_and_pearsons(right, wrong, weight):
    counts = (Count(weight * rows, weight**2 * rows, weight) for rows in (right, wrong))
    exact = stats.binomtest(right, right + wrong).proportion_ci(0.8).low
    assert lower_bound(*counts, 0.1) == pytest.approx(exact, abs=1e-8)


@given(seed=st.integers(0, 10**6))
def test_agreement_between_periods_is_a_chi_squared_test(seed):
    rng = np.random.default_rng(seed)
    labels, periods = rng.random(300) < 0.3, rng.integers(3, size=300)
    table = stats.contingency.crosstab(labels, periods).count
    found = Confusion(labels, None, np.zeros(300, bool)).agreement("positive_rate", periods)
    assert found == pytest.approx(stats.chi2_contingency(table).pvalue)


def chance_at(scores):
    return sigmoid(1.5 * scores - 2.5)


def drawn(rng, kind, rows):
    """Copies are the extreme of a group, and a sample has a tenth of the negatives."""
    scores = rng.normal(size=rows * (5 if kind == "sampled" else 1))
    labels, groups = (rng.random(len(scores)) < chance_at(scores)) * 1, None
    kept, weights = np.arange(rows), np.ones(len(scores))
    if kind == "sampled":
        kept = np.flatnonzero(labels | (rng.random(len(scores)) < 0.1))
        weights = np.where(labels, 1.0, 10.0)
    elif kind == "grouped":
        kept = groups = np.repeat(kept, rng.integers(2, 9, rows))
    return Labelled(sigmoid(scores[kept]), labels[kept], weights[kept], groups)


def on_new_rows(flagged):
    chance = chance_at(NEW)
    hits, count, positives = chance[flagged].sum(), max(flagged.sum(), 1), chance.sum()
    ratios = {"precision": hits / count, "recall": hits / positives}
    return ratios | {"f1": 2 * hits / (count + positives), "flagged": flagged.mean()}


@pytest.mark.parametrize("kind", ["plain", "sampled", "grouped"])
def test_figures_at_the_cut_are_not_flattered_and_their_intervals_cover(kind):
    rng, gaps, covered = np.random.default_rng(0), [], []
    for _ in range(150):
        known = drawn(rng, kind, 200)
        cut, flagged = judged_cut(parse_rule("f1"), known, method="threshold")
        stated = at_the_cut(known, flagged, None, also=[cut.flags(known.scores)])
        true, spans = on_new_rows(cut.flags(sigmoid(NEW))), stated["intervals"]
        gaps.append(stated["f1"] - true["f1"])
        covered.append([spans[name][0] <= true[name] <= spans[name][1] for name in true])
    assert abs(np.mean(gaps)) < 0.015
    assert np.mean(covered, axis=0).min() >= 0.88


@pytest.mark.parametrize("rule", ["recall:0.8", "precision:0.3"])
@pytest.mark.parametrize("kind", ["sampled", "grouped"])
def test_a_promise_holds_under_sampling_and_groups(kind, rule):
    rng, reached, parsed = np.random.default_rng(0), [], parse_rule(rule)
    for _ in range(100):
        cut, _ = judged_cut(parsed, drawn(rng, kind, 800))
        reached.append(on_new_rows(cut.flags(sigmoid(NEW)))[parsed.kind] - cut.promised)
    assert np.mean(np.less(reached, 0)) <= 0.13
    assert np.median(reached) < 0.15, "a cut that is far too cautious would pass too"
