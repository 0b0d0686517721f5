"""Every event feature against its definition, written as a loop over pairs of rows."""

from collections import Counter
from datetime import datetime, timedelta
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from oddsmith import OddsmithError, events
from oddsmith.events import partition
from oddsmith.recipes.durations import seconds

BACKWARD = [
    feature
    for keys in (["a"], ["a", "b"], ["b"])
    for feature in (
        events.RunningCount(keys),
        events.WindowCount(keys, "3s"),
        events.SincePrevious(keys),
        events.SincePrevious(keys, 2),
        events.SinceFirst(keys),
        events.DuplicatePosition(keys),
        events.WindowDistinct(keys, "c", "4s"),
        events.WindowSum(keys, "x", "4s"),
        events.WindowMean(keys, "x"),
        events.WindowMax(keys, "x", "5s"),
        events.AgainstMean(keys, "x", "9s"),
        events.TargetRate(keys, "y", "4s"),
        events.TargetRate(keys, "y", "4s", "1s", periods=1),
        events.TargetRate(keys, "y", None, "2s", smoothing=2),
        events.TargetRate(keys, "y", None, "known"),
        events.LabelCount(keys, "y", "2s", "known"),
    )
]
AHEAD = [
    feature
    for keys in (["a"], ["a", "b"])
    for feature in (
        events.TotalCount(keys),
        events.TotalDistinct(keys, "c"),
        events.UntilNext(keys),
        events.UntilNext(keys, 2),
        events.NextWindowCount(keys, "3s"),
        events.GapCount(keys),
        events.GapCount(keys, "previous"),
        events.TopValue(keys, "c"),
        events.TopValue(keys, "c", 2),
    )
]
TIES = st.sampled_from(["apart", "row-order"])


def random_log(seed, size):
    rng = np.random.default_rng(seed)

    def draw(*values):
        return [values[place] for place in rng.integers(len(values), size=size)]

    times = rng.integers(14, size=size)
    known = [
        None if wait is None else t + wait
        for t, wait in zip(times, draw(0, 1, 5, None), strict=True)
    ]
    columns = {
        "t": times,
        "a": draw(-3, 5, 5, 8, None),
        "b": draw("p", "p", "P", None),
        "c": draw(1, 2, 10**15, None),
    }
    columns |= {"x": draw(0.0, 1.0, -2.0, 7.5, None), "y": draw(0, 0, 1, None), "known": known}
    types = dict.fromkeys(columns, pl.Int64) | {"b": pl.String, "x": pl.Float64}
    return pl.DataFrame(columns, types)


def slowly(feature, log, place, ties):
    row = log[place]
    if any(row[key] is None for key in feature.keys):
        return None
    same = sorted(
        (r for r in log if all(r[k] == row[k] for k in feature.keys)), key=lambda r: r["t"]
    )

    def sides(of):
        def order(r):
            return (r["t"], r["row"] if ties == "row-order" else 0)

        return [r for r in same if order(r) < order(of)], [r for r in same if order(r) > order(of)]

    def gap(of, back, n=1):
        others = sides(of)[0][::-1] if back else sides(of)[1]
        return abs(others[n - 1]["t"] - of["t"]) if len(others) >= n else None

    (earlier, later), now, kind = sides(row), row["t"], feature.kind
    window = seconds(getattr(feature, "window", None) or "1d")
    recent = [r for r in earlier if now - r["t"] < window]
    pool = same if feature.looks_ahead else recent
    values = (
        [r[feature.of] for r in pool if r[feature.of] is not None] if hasattr(feature, "of") else []
    )
    mean = sum(values) / len(values) if values else None
    if hasattr(feature, "target"):
        labels = [r["y"] for r in same if r["y"] is not None and is_known(feature, r, now)]
        if kind == "label-count":
            return len(labels)
        return sum(labels) / (len(labels) + feature.smoothing) if labels else None
    if kind == "gap-count":
        gaps = [gap(r, feature.to == "previous") for r in [row, *same]]
        return None if gaps[0] is None else gaps[1:].count(gaps[0])
    return {
        "running-count": lambda: len(earlier),
        "window-count": lambda: len(recent),
        "since-previous": lambda: gap(row, True, feature.n),
        "until-next": lambda: gap(row, False, feature.n),
        "since-first": lambda: now - same[0]["t"],
        "duplicate-position": lambda: sum(r["t"] == now and r["row"] < place for r in same),
        "window-distinct": lambda: len(set(values)),
        "total-distinct": lambda: len(set(values)),
        "window-sum": lambda: sum(values),
        "window-mean": lambda: mean,
        "window-max": lambda: max(values, default=None),
        "against-mean": lambda: row["x"] / mean if mean and row["x"] is not None else None,
        "total-count": lambda: len(same),
        "next-window-count": lambda: sum(r["t"] - now < window for r in later),
        "top-value": lambda: ([v for v, _ in Counter(values).most_common()] + [None] * 2)[
            feature.rank - 1
        ],
    }[kind]()


def is_known(feature, event, now):
    if feature.arrival_column:
        if event["known"] is None:
            return False
        moment = event["known"]
    else:
        moment, now = event["t"], now - seconds(feature.delay)
    if not feature.period:
        return moment < now if feature.arrival_column else moment <= now
    periods_back = now // seconds(feature.period) - moment // seconds(feature.period)
    return 1 <= periods_back <= (feature.periods or np.inf)


@given(
    seed=st.integers(0, 10**6),
    size=st.integers(1, 30),
    ties=TIES,
    share=st.sampled_from([None, 0.2, 0.9]),
    passes=st.booleans(),
)
def test_every_feature_matches_its_definition(seed, size, ties, share, passes):
    log = random_log(seed, size)
    mask = share and np.random.default_rng(seed).random(size) < share
    # Tiny buckets and chunks, so that small logs take every path that large ones do.
    with patch.multiple(
        partition, BUCKET_ROWS=8, _STRETCH_ROWS=1, PASS_BYTES=500 if passes else 2**30
    ):
        found = events.compute(
            log, BACKWARD + AHEAD, time="t", rows=mask, ties=ties, lookahead=True
        )
    rows = log.with_row_index("row").to_dicts()
    places = range(size) if share is None else np.flatnonzero(mask)
    for feature in BACKWARD + AHEAD:
        expected = [slowly(feature, rows, place, ties) for place in places]
        assert found[feature.name].to_list() == pytest.approx(expected), feature.name


@given(seed=st.integers(0, 10**6), now=st.integers(0, 13), ties=TIES)
def test_later_rows_and_labels_never_change_an_earlier_row(seed, now, ties):
    earlier = random_log(seed, 40).filter(pl.col("t") <= now)
    unknown_yet = earlier.with_columns(y=pl.when(pl.col("t") < now).then("y").otherwise(1))
    other_future = pl.concat([random_log(seed + 1, 40).filter(pl.col("t") > now), unknown_yet])
    mask = other_future["t"] <= now
    assert_frame_equal(
        events.compute(other_future, BACKWARD, time="t", rows=mask, ties=ties),
        events.compute(earlier, BACKWARD, time="t", ties=ties),
    )


def test_method_b_check_values():
    rows = [(1, 13, 1), (2, 13, 2), (1, 15, 3), (1, 13, 4), (1, 15, 5), (2, 13, 6)]
    log = pl.DataFrame(rows, ["ip", "os", "minute"], orient="row").with_columns(
        t=pl.col("minute") * 60
    )
    gaps = (
        events.compute(
            log, [events.SincePrevious(["ip"]), events.SincePrevious(["ip", "os"])], time="t"
        )
        / 60
    )
    assert [gap.to_list() for gap in gaps] == [
        [None, None, 2, 1, 1, 4],
        [None, None, None, 3, 2, 4],
    ]


@pytest.mark.parametrize(
    "key", [pl.String, pl.Categorical, pl.Float32, pl.Date, pl.Int8, pl.Int128]
)
@pytest.mark.parametrize("clock", ["ns", "ms", "zone", "text", "pandas"])
def test_any_type_of_key_and_time(key, clock):
    log, features = (
        random_log(1, 40),
        [events.SincePrevious("a"), events.WindowCount("a", timedelta(seconds=3))],
    )
    moment = pl.lit(datetime(2021, 3, 28, 0, 59, 55)) + pl.duration(seconds="t")
    zoned = moment.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/London")
    times = {
        "ns": moment.cast(pl.Datetime("ns")),
        "ms": moment.cast(pl.Datetime("ms")),
        "text": zoned.dt.to_string("%d %b %Y %H:%M:%S%z"),
    }
    keys = pl.col("a").cast(pl.String).cast(key) if key == pl.Categorical else pl.col("a").cast(key)
    other = log.select(keys, t=times.get(clock, zoned))
    other = other.to_pandas() if clock == "pandas" and key != pl.Int128 else other
    assert_frame_equal(
        events.compute(other, features, time="t"), events.compute(log, features, time="t")
    )


def test_keys_too_wide_for_one_word():
    log = pl.DataFrame(np.random.default_rng(0).integers(2, size=(300, 6)) * 2**30).with_row_index(
        "t"
    )
    keys = log.columns[1:]
    found = events.compute(log, [events.TotalCount(keys)], time="t", lookahead=True).to_series()
    assert found.to_list() == log.select(pl.len().over(keys)).to_series().to_list()


def test_a_huge_value_does_not_spoil_later_sums_and_positions_pick_rows():
    log = pl.DataFrame({"t": range(5), "k": 1, "x": [1e30, 1, 2, 3, 4]})
    sums = events.compute(log, [events.WindowSum("k", "x", "3s")], time="t", rows=[4, 3, 4])
    assert sums.to_series().to_list() == [5, 3, 5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": [events.UntilNext("a")]}, "lookahead=True"),
        ({"features": [events.RunningCount("aa")]}, "Did you mean 'a'"),
        ({"features": [events.TargetRate("a", "c")]}, "column 'c'.*neither"),
        ({"time": "known"}, "column 'known', data row .*time is empty"),
        ({"time": "b"}, "column 'b', data row .*cannot be read as a date"),
        ({"rows": [True]}, "each of the log's 20 rows"),
        ({"ties": "first"}, "row-order"),
    ],
)
def test_bad_requests_are_explained(change, message):
    with pytest.raises(OddsmithError, match=message):
        events.compute(random_log(0, 20), **{"features": BACKWARD[:1], "time": "t"} | change)


@given(hours=st.integers(0, 99), minutes=st.integers(0, 99), gap=st.sampled_from(["", " "]))
def test_durations(hours, minutes, gap):
    assert seconds(f"{hours}{gap}h{gap}{minutes}{gap}MIN") == 3600 * hours + 60 * minutes
    with pytest.raises(OddsmithError, match="not a duration"):
        seconds(f"{hours}{gap}months")


@pytest.mark.parametrize("method", ["lda", "nmf", "svd", "fm"])
def test_embeddings_put_alike_levels_together(method):
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=4000)
    log = pl.DataFrame({name: 2 * rng.integers(6, size=4000) + side for name in "abc"})
    vectors = events.embed(log, list("abc")[: 2 + (method == "fm")], method=method, size=2)
    of_a = vectors.to_numpy()[:200, :2]
    distances, alike = np.linalg.norm(of_a[:, None] - of_a, axis=2), side[:200, None] == side[:200]
    assert distances[alike].mean() < distances[~alike].mean() / 2


def test_the_order_of_duplicates_is_reported_only_when_it_tells():
    log = pl.DataFrame({"t": np.repeat(np.arange(100), 2), "y": [0, 1] * 100})
    found = events.duplicate_order(log, "y")
    assert (found.mixed, found.positive_last, found.leaks) == (100, 100, True)
    assert not events.duplicate_order(log.sample(fraction=1, shuffle=True, seed=0), "y").leaks


def test_synthetic_logs_are_seeded_and_hide_their_signal_from_raw_columns():
    log = events.synthetic_log(60_000, rate=0.05, ips=500)
    assert_frame_equal(log, events.synthetic_log(60_000, rate=0.05, ips=500))
    assert log["time"].is_sorted()
    assert log["label"].mean() == pytest.approx(0.05, rel=0.1)
    assert roc_auc_score(log["label"], log["true_probability"]) > 0.8
    rates = log.head(40_000).group_by("ip").agg(rate=pl.col("label").mean())
    later = log.tail(20_000).join(rates, "ip")
    assert roc_auc_score(later["label"], later["rate"]) < 0.54
