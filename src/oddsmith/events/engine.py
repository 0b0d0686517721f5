"""Computing event features: pack the keys, partition, and evaluate each bucket in cache."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, get_args

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.data.ambiguity import settled
from oddsmith.data.conversion import convert
from oddsmith.data.dates import as_utc
from oddsmith.data.frames import as_frame, find_column, require_column
from oddsmith.data.labels import as_flags
from oddsmith.data.spelling import Spelling, TimeUnit
from oddsmith.data.timeline import require_arrivals
from oddsmith.data.times import NEVER, Clock, as_times, with_time_unit
from oddsmith.errors import DataError, OddsmithError, listed
from oddsmith.events import kernels
from oddsmith.events.formulas import COUNTS, evaluate
from oddsmith.events.grouping import bits_of
from oddsmith.events.packing import Codes, Layout
from oddsmith.events.partition import Name, Partition
from oddsmith.events.runs import Runs
from oddsmith.execution import each
from oddsmith.recipes import event_features as spec
from oddsmith.recipes.durations import delay_parts

MOST_ROWS = 2**31 - 3
_OF_KEYS = (spec.WindowDistinct, spec.TotalDistinct, spec.TopValue)


def compute(
    log: Any,
    features: Sequence[spec.Keyed],
    *,
    time: str,
    rows: Any = None,
    ties: spec.Ties = "apart",
    lookahead: bool = False,
    time_unit: TimeUnit | None = None,
    spelling: Spelling | None = None,
    threads: int | None = None,
) -> pl.DataFrame:
    """A column for each feature, in the log's row order. The log need not be sorted.

    `rows` (a boolean mask, or positions) picks the rows to return; all rows still count as
    history. Events at the same time do not see each other, unless `ties="row-order"`. A row that
    misses part of a key gets null. Features that read later events need `lookahead=True`.
    `time_unit` says what a time that is a number counts.
    """
    log = as_frame(log)
    require_sound(features, ties, lookahead)
    spelling = spelling or Spelling(time_unit=time_unit)
    spelling = spelling_for(log, features, time, spelling)
    wanted, positions = _wanted(rows, log.height)
    _require_arrivals(log, features, spelling)
    results = compute_arrays(log, features, time, wanted, ties, spelling, threads)

    def column(pair: tuple[spec.Keyed, Array]) -> pl.Series:
        feature, result = pair
        values = pl.Series(feature.name, result, nan_to_null=True)
        if isinstance(feature, COUNTS) and result.min(initial=0) < 0:
            values = values.set(values < 0, None)
        if isinstance(feature, spec.TopValue):
            return require_column(log, feature.of, feature.name).gather(values).alias(feature.name)
        return values

    frame = pl.DataFrame(each(column, zip(features, results, strict=True), threads))
    return frame if positions is None else frame[positions]


def compute_arrays(
    log: pl.DataFrame,
    features: Sequence[spec.Keyed],
    time: str,
    wanted: Array | None,
    ties: spec.Ties,
    spelling: Spelling,
    threads: int | None,
    dtype: type = np.float64,
) -> list[Array]:
    """Each feature for the `wanted` rows: int32 for `COUNTS`, and otherwise `dtype`."""
    if log.height > MOST_ROWS:
        raise DataError(f"the log has {log.height:,} rows. Split it: the limit is {MOST_ROWS:,}.")
    clock = Clock.of(as_times(require_column(log, time, "the time"), spelling))
    carried = {name: carried_array(name, log, clock, spelling) for name in needs(features)}
    names = list(dict.fromkeys(name for feature in features for name in key_columns(feature)))
    keys = [require_column(log, name, "a key") for name in names]
    size = log.height if wanted is None else int(np.count_nonzero(wanted))
    results: dict[spec.Keyed, Array] = {
        f: np.empty(size, np.int32 if isinstance(f, COUNTS) else dtype) for f in features
    }
    codes = dict(zip(names, each(Codes.of, keys, threads), strict=True))
    for shared, family in families_of(features, codes) if size else []:
        layout = Layout({name: codes[name] for f in family for name in key_columns(f)})
        needed = {name: carried[name] for name in needs(family)}
        partition = Partition(layout, shared, needed, wanted, threads)
        outputs = {feature: results[feature] for feature in family}
        for buckets in partition.passes:
            partition.load(buckets)
            each(partial(_fill, partition, outputs, clock, ties), buckets, threads)
        partition.restore(list(outputs.values()))
    return [results[feature] for feature in features]


def spelling_for(
    log: pl.DataFrame, features: Sequence[spec.Keyed], time: str, option: Spelling
) -> Spelling:
    kinds = {"arrival": "date", "number": "number"}
    carried = (name for name in needs(features) if isinstance(name, tuple) and name[0] in kinds)
    named = {find_column(log, column): kinds[use] for use, column in carried}
    times = require_column(log, time, "the time")
    columns = [(log.get_column(name), kind) for name, kind in named.items() if name]
    return with_time_unit(settled([(times, "date"), *columns], option), times)


def _require_arrivals(
    log: pl.DataFrame, features: Sequence[spec.Keyed], spelling: Spelling
) -> None:
    for target, delay in {(f.target, f.delay) for f in features if isinstance(f, spec.Labelled)}:
        if delay_parts(delay)[1] is None:
            clock = Clock(np.zeros(0), "us")
            given = (("label", target), ("arrival", delay))
            labels, arrivals = (carried_array(name, log, clock, spelling) for name in given)
            require_arrivals(labels, arrivals, delay)


def _fill(
    partition: Partition,
    outputs: dict[spec.Keyed, Array],
    clock: Clock,
    ties: spec.Ties,
    number: int,
) -> None:
    bucket = partition.bucket(number)
    if bucket["slot"].max(initial=-1) < 0:
        return
    arranged: dict[frozenset[str], Runs] = {}
    for feature in sorted(outputs, key=lambda feature: len(feature.keys)):
        keys, out = frozenset(feature.keys), outputs[feature]
        if keys not in arranged:
            parent = next((arranged[other] for other in reversed(arranged) if other < keys), None)
            arranged[keys] = Runs(bucket, partition.layout, feature.keys, ties, parent)
        runs = arranged[keys]
        values = evaluate(feature, runs, clock).astype(out.dtype, copy=False)
        if runs.keyless is not None:
            values[runs.keyless] = -1 if isinstance(feature, COUNTS) else np.nan
        kernels.put(bits_of(out), runs.slots, bits_of(values))


def families_of(
    features: Sequence[spec.Keyed], codes: dict[str, Codes]
) -> list[tuple[list[str], list[spec.Keyed]]]:
    """Features that one partition serves, with the columns that all their keys share.

    Each key joins the family of its most varied column, which gives the most even buckets.
    """
    concentration = {name: (column.concentration(), name) for name, column in codes.items()}
    families: dict[str, list[spec.Keyed]] = {}
    for feature in features:
        families.setdefault(min(feature.keys, key=concentration.__getitem__), []).append(feature)
    return [
        ([name for name in family[0].keys if all(name in f.keys for f in family)], family)
        for family in families.values()
    ]


def key_columns(feature: spec.Keyed) -> Sequence[str]:
    return feature.columns if isinstance(feature, _OF_KEYS) else feature.keys


def needs(features: Sequence[spec.Keyed]) -> list[Name]:
    names: list[Name] = ["time"]
    for feature in features:
        if isinstance(feature, spec.TopValue):
            names.append("row")
        elif isinstance(feature, spec.Labelled):
            names.append(("label", feature.target))
            names += [("arrival", feature.arrival_column)] if feature.arrival_column else []
        elif isinstance(feature, spec.OfWindow) and not isinstance(feature, _OF_KEYS):
            names.append(("number", feature.of))
    return list(dict.fromkeys(names))


def carried_array(name: Name, log: pl.DataFrame, clock: Clock, spelling: Spelling) -> Array:
    match name:
        case ("label", column):
            return as_flags(require_column(log, column, "the labels"))
        case ("arrival", column):
            arrivals = require_column(log, column, "the label delay, which is no duration either")
            return Clock.of(as_times(arrivals, spelling, complete=False), clock.unit).ticks
        case ("number", column):
            values = require_column(log, column, "an amount")
            if values.dtype not in (pl.Date, pl.Datetime):
                return convert(values, "number", spelling).cast(pl.Float64).to_numpy()
            ticks = Clock.of(as_utc(values), clock.unit).ticks
            return np.where(ticks == NEVER, np.nan, (clock.ticks - ticks) / clock.per_second)
    return clock.ticks if name == "time" else np.arange(log.height, dtype=np.int32)


def require_sound(features: Sequence[spec.Keyed], ties: str, lookahead: bool) -> None:
    if ties not in get_args(spec.Ties):
        raise OddsmithError(f"ties={ties!r} is not a tie rule. Use {listed(get_args(spec.Ties))}.")
    if not lookahead and (ahead := [feature.name for feature in features if feature.looks_ahead]):
        raise OddsmithError(
            f"These read later events, which live scoring cannot: {listed(ahead)}. To score a "
            "finished batch, pass lookahead=True (in a file, lookahead = true)."
        )
    names = Counter(feature.name for feature in features)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise OddsmithError(f"More than one feature is named {listed(repeated)}. Set name=.")


def _wanted(rows: Any, height: int) -> tuple[Array | None, Array | None]:
    """A mask, and for positions, where each lies among the masked rows."""
    if rows is None:
        return None, None
    array = np.asarray(rows)
    if array.dtype == bool and array.shape == (height,):
        return array, None
    whole = array.ndim == 1 and (array.dtype.kind in "iu" or not len(array))
    if not whole or (len(array) and not 0 <= array.min() <= array.max() < height):
        raise OddsmithError(
            f"rows must be true or false for each of the log's {height:,} rows, or positions in it."
        )
    distinct, positions = np.unique(array.astype(np.int64), return_inverse=True)
    mask = np.zeros(height, bool)
    mask[distinct] = True
    return mask, positions
