"""Each kernel beside its slow, obvious twin."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.events import kernels
from oddsmith.events.grouping import Numbering, arranged, taken

SMALL = st.lists(st.integers(0, 9), min_size=1, max_size=40)
SEEDS = st.integers(0, 10**6)


def ranges(seed, size):
    """Ranges whose starts and stops never go backward."""
    ends = np.sort(np.random.default_rng(seed).integers(size + 1, size=(2, 15)), axis=1)
    return np.sort(ends, axis=0).astype(np.int32)


@given(first=SMALL, second=SMALL, asked=SMALL)
def test_number_and_match(first, second, asked):
    numbering, seen = Numbering(), list(dict.fromkeys(first + second))
    ids = [numbering.add(np.uint64(keys) << np.uint64(60)).tolist() for keys in (first, second)]
    assert ids[0] + ids[1] == [seen.index(key) for key in first + second]
    rows, found = numbering.find(np.uint64(asked) << np.uint64(60))
    expected = [(row, seen.index(key)) for row, key in enumerate(asked) if key in seen]
    assert list(zip(rows, found, strict=True)) == expected


@given(ids=SMALL)
def test_arrange_take_and_put(ids):
    order, starts = arranged(np.int32(ids), 10)
    assert order.tolist() == sorted(range(len(ids)), key=ids.__getitem__)
    assert starts.tolist() == [sum(one < group for one in ids) for group in range(11)]
    ordered, back = taken(np.int64(ids), order), np.empty(len(ids), np.int64)
    kernels.put(back, order, ordered)
    assert (ordered.tolist(), back.tolist()) == (sorted(ids), ids)


@given(values=SMALL, shift=st.integers(1, 59), bits=st.integers(0, 12))
def test_pack_and_spread(values, shift, bits):
    word, buckets = np.ones(len(values), np.uint64), np.empty(len(values), np.int32)
    kernels.pack(word, np.int64(values), -1, shift)
    assert word.tolist() == [1 | (value + 1) << shift for value in values]
    kernels.spread(word, bits, buckets)
    mixed = [(key ^ key >> 32) * 0xD6E8FEB86659FD93 % 2**64 for key in word.tolist()]
    assert buckets.tolist() == [key >> (64 - bits) for key in mixed]


@given(values=SMALL, seed=SEEDS)
def test_kernels_over_ranges(values, seed):
    start, stop = ranges(seed, len(values))
    pieces = [values[a:b] for a, b in zip(start, stop, strict=True)]
    joined = np.empty(sum(map(len, pieces)), np.int64)
    kernels.collect(np.int64(values), start.astype(int), stop.astype(int), joined)
    assert joined.tolist() == [value for piece in pieces for value in piece]
    for largest, fold in ((False, sum), (True, lambda piece: max(piece, default=-np.inf))):
        out = np.empty(len(start))
        kernels.fold_ranges(np.float64(values), start, stop, largest, np.empty(len(values)), out)
        assert out.tolist() == list(map(fold, pieces))
    counts = np.empty(len(start), np.int32)
    kernels.distinct_in_ranges(np.int32(values), start, stop, np.zeros(10, np.int32), counts)
    assert counts.tolist() == [len(set(piece) - {0}) for piece in pieces]


@given(times=SMALL.map(sorted), wanted=SMALL.map(sorted), step=st.integers(-3, 3))
def test_seek_and_gaps(times, wanted, step):
    first, end, out = (
        np.zeros(len(wanted), np.int32),
        np.full(len(wanted), len(times), np.int32),
        np.empty(len(wanted), np.int32),
    )
    kernels.seek(np.int64(times), first, end, np.int64(wanted), out)
    assert out.tolist() == [sum(time < moment for time in times) for moment in wanted]
    places, gaps = out % len(times), np.empty(len(wanted))
    kernels.gaps(np.int64(times), places, places + step, first, end, 2.0, gaps)
    expected = [
        abs(times[p + step] - times[p]) / 2 if 0 <= p + step < len(times) else np.nan
        for p in places
    ]
    np.testing.assert_array_equal(gaps, expected)
