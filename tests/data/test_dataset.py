"""Sampling and binning."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.binning import bins_of, evenly, quantile_edges
from oddsmith.data.dataset import Dataset, balanced


def test_a_sample_of_a_sample_still_stands_for_every_row():
    rng = np.random.default_rng(0)
    labels, groups = (np.arange(5000) % 10 == 0).astype(np.int8), np.arange(5000) // 2
    sample = Dataset.of(labels, groups=groups).sample([900, 400], rng).sample(100, rng)
    assert sample.counts.tolist() == [100, 100]
    np.testing.assert_allclose(np.bincount(sample.labels, sample.population_weights), [4500, 500])
    np.testing.assert_array_equal(sample.groups, sample.rows // 2)
    np.testing.assert_array_equal(sample.labels, labels[sample.rows])


@given(st.lists(st.integers(0, 50), min_size=2, max_size=3), st.integers(0, 200))
def test_balanced_sizes_fill_the_total_and_cut_only_the_largest_classes(counts, total):
    sizes = balanced(counts := np.array(counts), total)
    assert sizes.sum() == pytest.approx(min(total, counts.sum()))
    np.testing.assert_allclose(sizes, np.minimum(counts, sizes.max()))


def test_bins_hold_even_shares_of_the_weight_and_missing_values_last():
    values = np.array([3, np.nan, 1, 4, 2])
    assert bins_of(values, quantile_edges(values, evenly(2))).tolist() == [1, 2, 0, 1, 0]
    assert quantile_edges(values, evenly(2), np.array([9, 9, 1, 1, 1])).tolist() == [3]
    assert not len(quantile_edges(values[1:2], evenly(2)))
