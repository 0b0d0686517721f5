"""The loops behind event features. Each has a slow twin in the tests.

Indices are cast to unsigned so that numba does not test them for being negative.
"""

import numpy as np

from oddsmith.arrays import Array
from oddsmith.jit import kernel

_at = np.uint64
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def pack(word: Array, values: Array, offset: int, shift: int) -> None:
    """Set the bits of `values - offset`, moved up by `shift`, in `word`."""
    for row in range(len(word)):
        word[row] |= _at(np.int64(values[row]) - offset) << _at(shift)


@kernel
def spread(keys: Array, bits: int, buckets: Array) -> None:
    """One of 2**bits buckets for each key, by other bits than `number` looks at."""
    for row in range(len(keys)):
        key = keys[row]
        mixed = (key ^ (key >> _at(32))) * _at(0xD6E8FEB86659FD93)
        buckets[row] = (mixed >> _at(1)) >> _at(63 - bits)


@kernel
def number(keys: Array, table: Array, distinct: Array, count: int, bits: int, ids: Array) -> int:
    """Number the keys in order of first sight, from `count` on, and return the new count.

    `table` has 2**bits places, each a number or -1, and must never fill. `distinct` gets the keys.
    """
    shift, last = _at(64 - bits), _at(len(table) - 1)
    for row in range(len(keys)):
        key = keys[row]
        place = ((key ^ (key >> _at(29))) * _GOLDEN) >> shift
        found = table[place]
        while found >= 0 and distinct[_at(found)] != key:
            place = (place + _at(1)) & last
            found = table[place]
        if found < 0:
            found = table[place] = count
            distinct[_at(count)] = key
            count += 1
        ids[row] = found
    return count


@kernel
def match(keys: Array, table: Array, distinct: Array, bits: int, rows: Array, ids: Array) -> int:
    """List the rows whose keys `number` has seen, with their numbers, and return how many."""
    shift, last, kept = _at(64 - bits), _at(len(table) - 1), 0
    for row in range(len(keys)):
        key = keys[row]
        place = ((key ^ (key >> _at(29))) * _GOLDEN) >> shift
        found = table[place]
        # Written so that the only branch is on a collision, which is rare; a miss is not.
        while (found >= 0) & (distinct[_at(found & ~(found >> 31))] != key):
            place = (place + _at(1)) & last
            found = table[place]
        rows[_at(kept)], ids[_at(kept)] = row, found
        kept += found >= 0
    return kept


@kernel
def arrange(ids: Array, starts: Array, order: Array) -> None:
    """A stable counting sort. `starts` comes as zeros, two more than there are ids; group g
    then lies in `order` from `starts[g]` to `starts[g + 1]`."""
    for row in range(len(ids)):
        starts[_at(ids[row] + 2)] += 1
    for group in range(1, len(starts)):
        starts[group] += starts[group - 1]
    for row in range(len(ids)):
        cursor = _at(ids[row] + 1)
        order[_at(starts[cursor])] = row
        starts[cursor] += 1


@kernel
def collect(source: Array, starts: Array, ends: Array, out: Array) -> None:
    """Copy the stretches of `source` end to end."""
    filled = 0
    for piece in range(len(starts)):
        start, size = starts[piece], ends[piece] - starts[piece]
        for step in range(size):
            out[_at(filled + step)] = source[_at(start + step)]
        filled += size


@kernel
def take(source: Array, rows: Array, out: Array) -> None:
    for row in range(len(rows)):
        out[row] = source[_at(rows[row])]


@kernel
def put(out: Array, rows: Array, values: Array) -> None:
    for row in range(len(rows)):
        out[_at(rows[row])] = values[row]


@kernel
def seek(times: Array, first: Array, end: Array, wanted: Array, out: Array) -> None:
    """For each stretch, its first place with a time of `wanted` or later, or else its end.

    Stretches and wanted times must not go backward, so each search starts where the last ended.
    """
    place = 0
    for row in range(len(out)):
        place, stop, step = max(place, first[row]), end[row], 1
        while place + step <= stop and times[_at(place + step - 1)] < wanted[row]:
            place += step
            step *= 2
        while step > 1:
            step //= 2
            if place + step <= stop and times[_at(place + step - 1)] < wanted[row]:
                place += step
        out[row] = place


@kernel
def gaps(
    times: Array, place: Array, other: Array, first: Array, end: Array, unit: float, out: Array
) -> None:
    """Seconds between each place and the other one; NaN where that is outside the stretch."""
    for row in range(len(out)):
        inside = (other[row] >= first[row]) & (other[row] < end[row])
        there = place[row] + inside * (other[row] - place[row])
        seconds = abs(times[_at(there)] - times[_at(place[row])]) / unit
        out[row] = seconds if inside else np.nan


@kernel
def fold_ranges(
    values: Array, start: Array, stop: Array, largest: bool, suffix: Array, out: Array
) -> None:
    """The sum or maximum of each range. Ranges must not go backward.

    A range is a stored suffix and a running rest. Nothing is ever subtracted, so one huge value
    cannot spoil the sums that come after it.
    """
    nothing = -np.inf if largest else 0.0
    middle = reached = 0
    rest = nothing
    for row in range(len(out)):
        low, high = start[row], stop[row]
        if low >= high:
            out[row] = nothing
            continue
        if low >= middle:
            total = nothing
            for place in range(high - 1, low - 1, -1):
                value = values[_at(place)]
                total = suffix[_at(place)] = max(total, value) if largest else total + value
            middle, reached, rest = high, high, nothing
        while reached < high:
            value = values[_at(reached)]
            rest = max(rest, value) if largest else rest + value
            reached += 1
        out[row] = max(suffix[_at(low)], rest) if largest else suffix[_at(low)] + rest


@kernel
def distinct_in_ranges(ids: Array, start: Array, stop: Array, held: Array, out: Array) -> None:
    """Distinct ids above 0 in each range. Ranges must not go backward; `held` comes as zeros."""
    low = high = count = 0
    for row in range(len(out)):
        while low < min(start[row], high):
            value = _at(ids[_at(low)])
            held[value] -= 1
            count -= (held[value] == 0) & (value > 0)
            low += 1
        low, high = max(low, start[row]), max(high, start[row])
        while high < stop[row]:
            value = _at(ids[_at(high)])
            count += (held[value] == 0) & (value > 0)
            held[value] += 1
            high += 1
        out[row] = count
