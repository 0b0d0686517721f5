"""The kernel machine: what it learns, what it keeps, and how it scores."""

import numpy as np
from examples import rows, training
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from oddsmith.data.table import Feature
from oddsmith.learners.base import EarlyStopping, Examples, TrainingSet
from oddsmith.learners.kernel import LEARNER, centres


def fitted(given, **settings):
    return LEARNER.fit(given, LEARNER.defaults | settings, EarlyStopping(4, 99)).after(4)


def on(values, labels):
    features = [Feature(str(n), "number", ()) for n in range(values.shape[1])]
    examples = Examples(np.float32(values), np.int8(labels), np.ones(len(labels), np.float32))
    return TrainingSet(features, examples, None, 0)


def test_scores_match_the_definition():
    machine, new = fitted(training()), rows(1, 200).inputs
    expected = []
    for point in (machine.inputs.transform(new).astype(float) - machine.means) @ machine.axes:
        apart = np.sqrt(((point - machine.landmarks) ** 2).sum(axis=1) + 1e-3)
        expected.append(np.exp(-apart) @ machine.weights + machine.intercept)
    np.testing.assert_allclose(machine.predict(new), expected, atol=1e-3)


def test_parts_add_up_and_follow_the_column_that_changed():
    machine, new = fitted(training()), rows(1, 200).inputs
    parts, base = machine.contributions(new, np.arange(3), 2)
    assert np.abs(parts.sum(axis=1) + base - machine.predict(new)).mean() < 0.05
    changed = np.column_stack([new[::-1, 0], new[:, 1:]])
    moved = machine.contributions(changed, np.arange(3), 2)[0] - parts
    assert np.corrcoef(moved[:, 0], machine.predict(changed) - machine.predict(new))[0, 1] > 0.95


def test_learnt_distances_find_a_ring_among_noise():
    values = np.random.default_rng(0).normal(size=(4000, 20)).astype(np.float32)
    labels = np.hypot(values[:, 0], values[:, 1]) > 1.4
    given = on(values[:1000], labels[:1000])
    plain, learnt = (
        roc_auc_score(labels[1000:], fitted(given, stretch=stretch).predict(values[1000:]))
        for stretch in (0.0, 0.5)
    )
    assert 1 - learnt < (1 - plain) / 2


@given(seed=st.integers(0, 10**6), size=st.integers(0, 60), copies=st.integers(1, 9))
def test_a_centre_is_nobodys_row_however_often_it_was_copied(seed, size, copies):
    rng = np.random.default_rng(seed)
    distinct = rng.standard_cauchy((size, 4)).astype(np.float32)
    found = centres(rng.permutation(np.repeat(distinct, copies, axis=0)), 100)
    assert bool(len(found)) == (size >= 3)
    assert len(found) <= size // 3
    assert not np.isclose(found[:, None], distinct).all(axis=2).any()


def test_columns_that_tell_nothing_leave_the_base_rate():
    labels = np.arange(40) % 4 == 0
    for values in (np.ones((40, 2)), np.full((40, 1), np.nan)):
        scores = fitted(on(values, labels)).predict(np.float32(values))
        np.testing.assert_allclose(scores, np.log(1 / 3), atol=1e-3)
