"""Each event feature, in terms of places in a key's run."""

import numpy as np

from oddsmith.arrays import Array
from oddsmith.data.times import NEVER, Clock
from oddsmith.events import kernels
from oddsmith.events.grouping import Numbering
from oddsmith.events.runs import Runs
from oddsmith.recipes import event_features as spec
from oddsmith.recipes.durations import delay_parts, seconds

COUNTS = (
    spec.RunningCount,
    spec.WindowCount,
    spec.WindowDistinct,
    spec.LabelCount,
    spec.DuplicatePosition,
    spec.TotalCount,
    spec.TotalDistinct,
    spec.NextWindowCount,
    spec.GapCount,
    spec.TopValue,
)
"""These give int32, with -1 for no value; `TopValue` gives a row that holds the value."""


def evaluate(feature: spec.Keyed, runs: Runs, clock: Clock) -> Array:
    """The feature of each wanted row of the runs."""
    match feature:
        case spec.RunningCount():
            return runs.before - runs.first
        case spec.TotalCount():
            return runs.end - runs.first
        case spec.WindowCount(window=window):
            return runs.before - _window_start(runs, window, clock)
        case spec.NextWindowCount(window=window):
            return runs.seek(runs.now + clock.span(seconds(window))) - runs.after
        case spec.DuplicatePosition():
            return runs.place - runs.seek(runs.now)
        case spec.SincePrevious(n=n):
            return _seconds_to(runs, runs.before - min(n, len(runs.ids)), clock)
        case spec.UntilNext(n=n):
            return _seconds_to(runs, runs.after + min(n - 1, len(runs.ids)), clock)
        case spec.SinceFirst():
            return _seconds_to(runs, runs.first, clock)
        case spec.TotalDistinct(of=column):
            return _distinct(runs, column, runs.first, runs.end)
        case spec.WindowDistinct(of=column, window=window):
            return _distinct(runs, column, _window_start(runs, window, clock), runs.before)
        case spec.OfWindow():
            return _of_numbers(feature, runs, _window_start(runs, feature.window, clock))
        case spec.Labelled():
            return _of_labels(feature, runs, clock)
        case spec.GapCount():
            return _gap_count(feature, runs)
        case spec.TopValue():
            return _top_value(feature, runs)
    raise TypeError(f"{feature!r} is not an event feature.")


def _window_start(runs: Runs, window: str | None, clock: Clock) -> Array:
    return runs.first if window is None else runs.seek(runs.now - (clock.span(seconds(window)) - 1))


def _seconds_to(runs: Runs, other: Array, clock: Clock) -> Array:
    out = np.empty(len(other))
    kernels.gaps(runs.times, runs.place, other, runs.first, runs.end, float(clock.per_second), out)
    return out


def _distinct(runs: Runs, column: str, start: Array, stop: Array) -> Array:
    codes, count = runs.codes(column)
    out = np.empty(len(start), np.int32)
    kernels.distinct_in_ranges(codes, start, stop, np.zeros(count, np.int32), out)
    return out


def _count(flags: Array, start: Array, stop: Array) -> Array:
    flagged = np.flatnonzero(flags)
    if len(flagged) + len(start) < len(flags) // 16:
        return np.searchsorted(flagged, stop) - np.searchsorted(flagged, start)
    running = np.zeros(len(flags) + 1, np.int32)
    np.cumsum(flags, out=running[1:])
    return running.take(stop) - running.take(start)


def _of_numbers(feature: spec.OfWindow, runs: Runs, start: Array) -> Array:
    values, largest = runs.array(("number", feature.of)), isinstance(feature, spec.WindowMax)
    present = ~np.isnan(values)
    total = np.empty(len(start))
    filled = np.where(present, values, -np.inf if largest else 0)
    kernels.fold_ranges(filled, start, runs.before, largest, np.empty(len(values)), total)
    if isinstance(feature, spec.WindowSum):
        return total
    count = _count(present, start, runs.before)
    if largest:
        return np.where(count > 0, total, np.nan)
    mean = total / np.where(count > 0, count, np.nan)
    if isinstance(feature, spec.WindowMean):
        return mean
    with np.errstate(invalid="ignore"):
        return values[runs.place] / np.where(mean == 0, np.nan, mean)


def _of_labels(feature: spec.Labelled, runs: Runs, clock: Clock) -> Array:
    labels, known, cutoff = runs.array(("label", feature.target)), runs.times, runs.now
    column, duration = delay_parts(feature.delay)
    delay = clock.span(seconds(duration or "0s"))
    delay = delay if feature.period else max(delay - 1, 0)  # Known just now is known.
    if column:
        arrivals = runs.array(("arrival", column))
        known = np.maximum(known, arrivals)
        if duration:
            known = np.where(arrivals == NEVER, runs.times + delay, known)
        order = np.lexsort((known, runs.ids))
        labels, known = labels[order], known[order]
    elif delay:
        cutoff = cutoff - delay
    start = runs.first
    if feature.period:
        period = clock.span(seconds(feature.period))
        cutoff = cutoff // period * period
        if feature.periods:
            start = runs.seek(cutoff - min(feature.periods * period, 2**62), known)
    stop = runs.seek(cutoff, known)
    count = stop - start
    if labels.min() < 0:
        count = count - _count(labels < 0, start, stop)
    if not isinstance(feature, spec.TargetRate):
        return count
    positives = _count(labels == 1, start, stop)
    return positives / np.where(count > 0, count + feature.smoothing, np.nan)


def _within_runs(runs: Runs, values: Array) -> Array:
    """A number for each distinct pair of a run and a value, in order of first sight."""
    small = Numbering().add(values.astype(np.int64).view(np.uint64))
    return Numbering().add((runs.ids.astype(np.int64) << 32 | small).view(np.uint64))


def _gap_count(feature: spec.GapCount, runs: Runs) -> Array:
    everyone = runs.everyone()
    other = everyone.before - 1 if feature.to == "previous" else everyone.after
    inside = (other >= everyone.first) & (other < everyone.end)
    gaps = np.where(inside, np.abs(runs.times.take(other, mode="clip") - runs.times), -1)
    pairs = _within_runs(runs, gaps)
    return np.where(inside, np.bincount(pairs)[pairs], -1)[runs.place]


def _top_value(feature: spec.TopValue, runs: Runs) -> Array:
    codes, _ = runs.codes(feature.of)
    _, first_seen, counts = np.unique(
        _within_runs(runs, codes), return_index=True, return_counts=True
    )
    present = codes[first_seen] > 0
    first_seen, counts = first_seen[present], counts[present]
    ranked = first_seen[np.lexsort((-counts, runs.ids[first_seen]))]
    run = runs.ids[runs.place]
    chosen = np.searchsorted(runs.ids[ranked], run) + feature.rank - 1
    exists = chosen < np.searchsorted(runs.ids[ranked], run, "right")
    return np.append(runs.array("row")[ranked], -1)[np.where(exists, chosen, -1)]
