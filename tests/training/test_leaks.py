"""What gives a label away is stopped. What is only strong, or only common, is not."""

import numpy as np
import pytest

from oddsmith.data.dataset import Dataset
from oddsmith.data.table import Feature, Table
from oddsmith.errors import LeakError
from oddsmith.training.leaks import repeated_rows, require_no_leak

SIZES = [(60, 10), (150, 12), (400, 40), (3000, 30), (3000, 600), (30_000, 100)]


def table_of(*columns):
    features = [Feature(f"x{n}", "number", ()) for n in range(len(columns))]
    return Table(features, np.column_stack(columns).astype(float))


def refusals(make, rows, positives, runs=25):
    labels, count = (np.arange(rows) < positives).astype(np.int8), 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        table = table_of(make(rng, labels), *rng.normal(size=(8, rows)))
        sample = Dataset(table, labels, np.ones(rows))
        try:
            require_no_leak(sample, [], seed)
        except LeakError:
            count += 1
    return count


HONEST = {
    "a score with an AUC of 0.97": lambda rng, y: rng.normal(2.66 * y),
    "that score in whole grades": lambda rng, y: rng.normal(2.66 * y).round(),
    "arrears, mostly 0": lambda rng, y: rng.poisson(np.where(y, 2, 0.1)),
}
LEAKS = {
    "a charge-off amount": lambda rng, y: y * rng.lognormal(8, 1, len(y)),
    "a date of default": lambda rng, y: np.where(y, rng.integers(18_000, 19_000, len(y)), np.nan),
    "a count of collection calls": lambda rng, y: y * rng.integers(1, 6, len(y)),
    "a balance that is zeroed": lambda rng, y: (1 - y) * rng.lognormal(8, 1, len(y)),
}


@pytest.mark.parametrize(("rows", "positives"), SIZES)
@pytest.mark.parametrize("name", HONEST)
def test_a_strong_honest_predictor_is_not_refused(name, rows, positives):
    assert refusals(HONEST[name], rows, positives) == 0


@pytest.mark.parametrize(("rows", "positives"), SIZES)
@pytest.mark.parametrize("name", LEAKS)
def test_what_is_recorded_after_the_outcome_is_refused_at_any_size(name, rows, positives):
    assert refusals(LEAKS[name], rows, positives, 5) == 5


@pytest.mark.parametrize("linked", [False, True])
def test_patterns_that_are_simply_common_stay_free(linked):
    rng = np.random.default_rng(0)
    flags = rng.normal(size=(4, 5000)) + linked * rng.normal(size=5000) > 0.5
    labels = (rng.random(5000) < 0.05 + 0.2 * flags[0]) * 1
    table = table_of(*flags)
    assert repeated_rows(Dataset(table, labels, np.ones(5000))) is None
