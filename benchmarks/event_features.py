"""23 event features on a synthetic log: `events.compute` beside tuned Polars."""

import argparse
import resource

import numpy as np
import polars as pl
from harness import show, timed
from polars.testing import assert_series_equal

from oddsmith import events

IP, USER, PAIR = ("ip",), ("ip", "device", "os"), ("app", "channel")
USER_APP = (*USER, "app")
CLICK = (*USER_APP, "channel")
BITS = {"ip": 19, "app": 10, "device": 12, "os": 10, "channel": 8}
FEATURES = [
    *(events.TotalCount(keys) for keys in (IP, ("ip", "app"), USER, USER_APP, PAIR)),
    *(events.RunningCount(keys) for keys in (IP, USER)),
    *(events.SincePrevious(keys) for keys in (IP, USER, USER_APP, CLICK)),
    *(events.UntilNext(keys) for keys in (IP, USER, USER_APP, CLICK)),
    events.TotalDistinct(IP, of="app"),
    events.TotalDistinct(USER, of="app"),
    events.TotalDistinct(USER_APP, of="channel"),
    events.WindowCount(IP, "1h"),
    events.WindowCount(USER, "1h"),
    events.WindowCount(USER_APP, "6h"),
    *(events.TargetRate(keys, target="label") for keys in (IP, PAIR)),
]


def packed(keys):
    key = pl.lit(0, pl.Int64)
    for name in keys:
        key = key * 2 ** BITS[name] + pl.col(name).cast(pl.Int64)
    return key.alias("key")


def by_totals(log, wanted, feature):
    """A streaming group_by, joined to the wanted rows."""
    key, rows = packed(feature.keys), log.lazy()
    on = [key]
    if isinstance(feature, events.TotalCount):
        totals = rows.group_by(key).agg(value=pl.len())
    elif isinstance(feature, events.TotalDistinct):
        pairs = rows.select(packed((*feature.keys, feature.of))).unique()
        totals = pairs.group_by(pl.col("key") // 2 ** BITS[feature.of]).agg(value=pl.len())
    else:
        on.append((pl.col("second") // 86_400).alias("day"))
        daily = rows.group_by(on).agg(hits=pl.col("label").sum(), rows=pl.len()).sort("day")
        hits, count = (pl.col(c).cum_sum().over("key") - pl.col(c) for c in ("hits", "rows"))
        totals = daily.select("key", "day", value=(hits / count).fill_nan(None))
    names = [column.meta.output_name() for column in on]
    joined = wanted.lazy().select(on).join(totals, names, "left", maintain_order="left")
    return joined.select("value").collect(engine="streaming").to_series()


def by_sorting(log, keys, features, sampled):
    """One sort, then shifts and search_sorted."""
    rows = log.select(packed(keys), "second", "row", "wanted").sort("key", maintain_order=True)
    key, second, place = pl.col("key"), pl.col("second"), pl.int_range(pl.len())
    starts = key.ne_missing(key.shift())

    def pick(values):
        return values.filter("wanted") if sampled else values

    columns = {}
    for feature in features:
        if isinstance(feature, events.RunningCount):
            value = pick(place - pl.when(starts).then(place).forward_fill())
        elif isinstance(feature, events.SincePrevious):
            value = pick(pl.when(~starts).then(second - second.shift()))
        elif isinstance(feature, events.UntilNext):
            value = pick(pl.when(key == key.shift(-1)).then(second.shift(-1) - second))
        else:
            moment = starts.cum_sum().cast(pl.Int64) * 2**32 + second
            oldest = pick(moment) - int(feature.window[:-1]) * 3600
            value = pick(place) - moment.search_sorted(oldest, "right")
        columns[feature.name] = value.cast(pl.Int32)
    return rows.lazy().select(pick(pl.col("row")), **columns).sort("row").drop("row").collect()


def tuned_polars(log, mask):
    log = log.with_row_index("row").with_columns(
        second=pl.col("time").dt.epoch("s"), wanted=True if mask is None else mask
    )
    wanted = log if mask is None else log.filter("wanted")
    totals = (events.TotalCount, events.TotalDistinct, events.TargetRate)
    columns = {f.name: by_totals(log, wanted, f) for f in FEATURES if isinstance(f, totals)}
    for keys in (IP, USER, USER_APP, CLICK):
        features = [f for f in FEATURES if f.keys == keys and f.name not in columns]
        columns |= by_sorting(log, keys, features, mask is not None).to_dict()
    return columns


def ours(log, mask):
    return events.compute(log, FEATURES, time="time", rows=mask, ties="row-order", lookahead=True)


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--rows", type=int, default=20_000_000)
    arguments.add_argument("--log", help="time only the sample, on this synthetic Parquet log")
    options = arguments.parse_args()

    log = pl.read_parquet(options.log) if options.log else events.synthetic_log(options.rows)
    sample = np.random.default_rng(1).random(log.height, np.float32) < 0.005
    if options.log:
        seconds = timed(ours, log, sample)[1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"0.5% of {log.height:,} synthetic rows: {seconds:.1f} s (target 30), {peak:.1f} GB")
        return
    strings = log.with_columns(pl.format("id-{}", name).alias(name) for name in BITS)
    results = []
    for name, mask, target in (("all", None, 6), ("0.5%", sample, 12)):
        for warm_up in (log, strings):  # Compiles the kernels.
            ours(warm_up.head(200_000), None if mask is None else mask[:200_000])
        expected, polars_seconds = timed(tuned_polars, log, mask)
        row = {"rows": name, "tuned Polars": polars_seconds}
        for keys, frame in (("integer keys", log), ("string keys", strings)):
            computed, row[keys] = timed(ours, frame, mask)
            for column in computed:
                assert_series_equal(
                    column,
                    expected[column.name],
                    check_dtypes=False,
                    check_names=False,
                    rel_tol=1e-12,
                )
            del computed, column
        row |= {"times faster": polars_seconds / row["integer keys"], "target": target}
        results.append(row | {"string cost (target 2)": row["string keys"] / row["integer keys"]})
    print(f"Seconds on {log.height:,} synthetic rows. All values equal Polars'.")
    show(results)


if __name__ == "__main__":
    main()
