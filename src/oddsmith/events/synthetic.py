"""Synthetic click logs, for benchmarks and tests. No row of them is real."""

from datetime import datetime

import numpy as np
import polars as pl

from oddsmith.arrays import Array, logit, sigmoid
from oddsmith.data.spelling import Spelling
from oddsmith.events.engine import compute_arrays
from oddsmith.execution import each, spans
from oddsmith.recipes.event_features import SincePrevious

# (levels, power, offset): the level of rank r has weight 1 / (r + offset) ** power.
_SHAPES = {
    "ip": (277_396, 0.9, 20),
    "app": (706, 1.9, 6),
    "device": (3475, 4.2, 1),
    "os": (800, 2.0, 3),
    "channel": (202, 1.8, 2),
}
_START = np.datetime64(datetime(2020, 1, 1), "ms")
_SIGNAL = 6.0
_AT_ONCE = 2**20


def synthetic_log(
    rows: int, *, days: float = 3, rate: float = 0.0025, ips: int = 277_396, seed: int = 0
) -> pl.DataFrame:
    """Clicks sorted by `time`, with a `label` and the `true_probability` that it was drawn from.

    The planted signal is a click that comes hard on its ip's last one, compared with the one
    before that. That ratio of gaps is spread alike for busy and quiet ips, so no column of the
    row itself shows it.
    """
    rng = np.random.default_rng(seed)
    length = int(days * 86_400)
    each_second = rng.multinomial(rows, np.full(length, 1 / length))
    shapes = _SHAPES | {"ip": (ips, *_SHAPES["ip"][1:])}
    drawn = each(lambda pair: _levels(rows, *pair), zip(shapes.values(), rng.spawn(5), strict=True))
    columns = dict(zip(shapes, drawn, strict=True))
    columns["channel"] = (7 * columns["app"] + columns["channel"]) % 202
    columns["time"] = np.repeat(_START + 1000 * np.arange(length), each_second)
    log = pl.DataFrame(columns)

    gaps = [SincePrevious(["ip"], n) for n in (1, 2)]
    last, second = compute_arrays(log, gaps, "time", None, "apart", Spelling(), None, np.float32)
    ratio = np.divide(last, second, out=last)
    unknown = np.isnan(ratio)
    ratio[unknown] = 0.5
    sample, intercept = ratio[:: 1 + rows // 200_000], float(logit(rate))
    for _ in range(30):
        intercept += float(logit(rate) - logit(sigmoid(intercept - _SIGNAL * sample).mean()))
    labels = np.empty(rows, np.int8)
    for span in spans(rows, _AT_ONCE):
        ratio[span] = sigmoid(intercept - _SIGNAL * ratio[span])
        labels[span] = rng.random(span.stop - span.start) < ratio[span]
    return log.with_columns(label=labels, true_probability=ratio)


def _levels(rows: int, shape: tuple[int, float, int], rng: np.random.Generator) -> Array:
    levels, power, offset = shape
    weights = (np.arange(levels) + offset) ** -power
    names = np.arange(levels, dtype=np.uint32 if levels > 2**13 else np.uint16)
    values = np.repeat(rng.permutation(names), rng.multinomial(rows, weights / weights.sum()))
    rng.shuffle(values)
    return values
