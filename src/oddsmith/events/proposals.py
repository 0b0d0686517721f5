"""Event features worth trying, from how often the entities recur. No label is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from oddsmith.data.times import Clock
from oddsmith.recipes import event_features as spec
from oddsmith.recipes.durations import seconds
from oddsmith.recipes.schema import Proposal

Keys = tuple[str, ...]

_WINDOWS = ("10s", "1m", "10m", "1h", "6h", "1d", "7d", "30d", "180d")
_SAMPLE = 200_000
_SMALL_ENTITY = 1000
_MOST_FELLOWS = 2_000_000
_FEW_EVENTS = 30  # Below this, a running count tells of the entity and not of the date.


@dataclass(frozen=True)
class Survey:
    """`entities` run from the most varied. `span` and `step` (between times) are in seconds."""

    sample: pl.DataFrame
    rows: int
    entities: list[str]
    span: float
    step: float

    @classmethod
    def of(cls, log: pl.DataFrame, time: str, entities: Sequence[str]) -> "Survey":
        sample = log.gather_every(1 + log.height // _SAMPLE)
        clock = Clock.of(sample.get_column(time))
        moments = np.unique(clock.ticks) / clock.per_second
        step = float(np.diff(moments).min()) if len(moments) > 1 else 0.0
        ranked = sorted(entities, key=lambda name: -sample.get_column(name).n_unique())
        return cls(sample, log.height, ranked, float(moments[-1] - moments[0]), step)

    def fellows(self, keys: Keys) -> float:
        """How many other events share a typical row's key."""
        chosen = pl.DataFrame([self.sample.get_column(name) for name in keys]).drop_nulls()
        counts = chosen.hash_rows().unique_counts().to_numpy().astype(float)
        if not len(counts):
            return 0.0
        others = np.repeat(counts - 1, counts.astype(int))
        return float(np.median(others) or others.mean()) * self.rows / self.sample.height

    def promising_keys(self) -> list[Keys]:
        """Combinations, the most promising first, without those that hardly ever recur."""
        lead, *others = entities = self.entities
        singles: list[Keys] = [(name,) for name in entities]
        pairs = list(combinations(entities[:5], 2))
        longer = [(lead, *rest) for rest in combinations(others[:4], 3)] + [tuple(entities)]
        ordered = dict.fromkeys([singles[0], *pairs[:1], *singles, *pairs, *longer])
        return [keys for keys in ordered if self.fellows(keys) > 0.02 and not self._one_value(keys)]

    def _one_value(self, keys: Keys) -> bool:
        # A key that so many rows share would put a large log into one bucket, and says little.
        return self.rows > 10**6 and self.fellows(keys) > min(self.rows / 4, _MOST_FELLOWS)

    def windows(self, keys: Keys) -> list[str]:
        """The shortest window that usually holds an earlier event, and the next longer one."""
        fitting = [w for w in _WINDOWS if self.step < seconds(w) <= self.span / 4]
        rate = self.fellows(keys) / max(self.span, 1e-9)
        busy = [window for window in fitting if rate * seconds(window) >= 2]
        return busy[:2] or fitting[-1:]


def companions(survey: Survey, feature: spec.Keyed) -> list[spec.Keyed]:
    """What tells a model how far to trust a small entity's rate. Alone they show little."""
    keys = tuple(feature.keys)
    if not isinstance(feature, spec.TargetRate) or survey.fellows(keys) >= _FEW_EVENTS:
        return []
    name = f"label_count_by_{'_'.join(keys)}"
    known = spec.LabelCount(keys, feature.target, feature.period, feature.delay, name=name)
    return [known, spec.RunningCount(keys), spec.SincePrevious(keys)]


def propose(
    survey: Survey,
    keys: Keys,
    kinds: Sequence[Proposal],
    amounts: Sequence[str],
    target: str,
    delay: str | None,
) -> Iterator[spec.Keyed]:
    """Features of one key. Labels are proposed only where `delay` says when they arrive."""
    windows, single = survey.windows(keys), len(keys) == 1
    sparse = survey.fellows(keys) < _FEW_EVENTS
    by = "_".join(keys)
    steps = (1, 2) if single else (1,)
    others = [name for name in survey.entities if name not in keys][:2] if single else []
    if "gaps" in kinds:
        yield from (spec.SincePrevious(keys, n) for n in steps)
    if "windows" in kinds:
        yield from (spec.WindowCount(keys, window) for window in windows[-1 - single :])
    if "counts" in kinds and sparse and single:
        yield from (spec.RunningCount(keys), spec.SinceFirst(keys))
    if "distinct" in kinds:
        yield from (spec.WindowDistinct(keys, other, w) for other in others for w in windows[-1:])
    if "amounts" in kinds and single:
        for amount in amounts:
            yield from (spec.AgainstMean(keys, amount), spec.WindowMean(keys, amount))
            for window in windows[-1:]:
                yield from (
                    spec.WindowSum(keys, amount, window),
                    spec.WindowMax(keys, amount, window),
                )
    # Only of small entities, and over all their past: such a rate goes stale slowly, and a model
    # may have to score for months without a new label.
    if "labels" in kinds and delay and len(keys) < 3 and survey.fellows(keys) < _SMALL_ENTITY:
        yield spec.TargetRate(keys, target, None, delay, smoothing=2, name=f"target_rate_by_{by}")
    if "totals" in kinds:
        yield spec.TotalCount(keys)
        yield from (spec.TotalDistinct(keys, other) for other in others)
    if "next" in kinds:
        yield from (spec.UntilNext(keys, n) for n in steps)
        yield from (spec.NextWindowCount(keys, window) for window in windows[-1:] if single)
    if "gap-counts" in kinds and len(keys) == len(survey.entities):
        yield spec.GapCount(keys)
