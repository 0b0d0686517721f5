"""Event features as data: what each one means. `oddsmith.events` computes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict

from oddsmith.arrays import one_of
from oddsmith.errors import OddsmithError
from oddsmith.recipes.durations import delay_parts, seconds, written

Ties = Literal["apart", "row-order"]


@dataclass(frozen=True)
class Keyed:
    """A feature of the events that share a row's values in `keys`. `name` names its column."""

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(extra="forbid")
    looks_ahead: ClassVar[bool] = False

    keys: Sequence[str]
    name: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        keys = (self.keys,) if isinstance(self.keys, str) else tuple(dict.fromkeys(self.keys))
        object.__setattr__(self, "keys", keys)
        settings = {f.name: getattr(self, f.name) for f in fields(self)}
        for setting, value in settings.items():
            if isinstance(value, timedelta):
                settings[setting] = written(value)
                object.__setattr__(self, setting, settings[setting])
        self._check(settings)
        if not self.name:
            defaults = {f.name: f.default for f in fields(self)}
            changed = [
                str(value) if setting in ("of", "window") else f"{setting}_{value}"
                for setting, value in settings.items()
                if setting not in ("keys", "name", "kind", "target") and value != defaults[setting]
            ]
            kind = settings["kind"].replace("-", "_")
            object.__setattr__(self, "name", "_".join([kind, *changed, "by", *keys]))

    def _check(self, settings: dict[str, Any]) -> None:
        what = type(self).__name__
        if not self.keys:
            raise OddsmithError(f"{what} has no keys. Name at least one column.")
        for setting, value in settings.items():
            if setting in ("window", "period") and value is not None and not seconds(value):
                raise OddsmithError(f"The {setting} of {what} is empty. Make it longer than 0s.")
            whole = isinstance(value, int) and 1 <= value < 2**31
            if setting in ("n", "rank", "periods") and value is not None and not whole:
                raise OddsmithError(f"{what} has {setting}={value!r}. Give a whole number from 1.")

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, apart from time and labels."""
        return tuple(dict.fromkeys([*self.keys, *filter(None, [getattr(self, "of", None)])]))


@dataclass(frozen=True)
class RunningCount(Keyed):
    """Earlier events."""

    kind: Literal["running-count"] = field(default="running-count", kw_only=True)


@dataclass(frozen=True)
class WindowCount(Keyed):
    """Earlier events less than `window` old."""

    window: str
    kind: Literal["window-count"] = field(default="window-count", kw_only=True)


@dataclass(frozen=True)
class SincePrevious(Keyed):
    """Seconds since the event `n` back."""

    n: int = 1
    kind: Literal["since-previous"] = field(default="since-previous", kw_only=True)


@dataclass(frozen=True)
class SinceFirst(Keyed):
    """Seconds since the key was first seen; 0 for its first event."""

    kind: Literal["since-first"] = field(default="since-first", kw_only=True)


@dataclass(frozen=True)
class OfWindow(Keyed):
    """A feature of column `of` in earlier events less than `window` old, or in all of them.

    Where a number is wanted, a date counts as its age in seconds at its own event.
    """

    of: str
    window: str | None = None


@dataclass(frozen=True)
class WindowDistinct(OfWindow):
    """Distinct values of `of` in the window."""

    kind: Literal["window-distinct"] = field(default="window-distinct", kw_only=True)


@dataclass(frozen=True)
class WindowSum(OfWindow):
    """The sum of `of` in the window."""

    kind: Literal["window-sum"] = field(default="window-sum", kw_only=True)


@dataclass(frozen=True)
class WindowMean(OfWindow):
    """The mean of `of` in the window."""

    kind: Literal["window-mean"] = field(default="window-mean", kw_only=True)


@dataclass(frozen=True)
class WindowMax(OfWindow):
    """The largest `of` in the window."""

    kind: Literal["window-max"] = field(default="window-max", kw_only=True)


@dataclass(frozen=True)
class AgainstMean(OfWindow):
    """The row's `of`, divided by its mean in the window."""

    kind: Literal["against-mean"] = field(default="against-mean", kw_only=True)


@dataclass(frozen=True)
class Labelled(Keyed):
    """A feature of the labels in column `target` that were known at the row's time.

    `delay` is how long a label takes to arrive, a column of arrival times, or both: with
    `chargeback_at,30d`, a label with no arrival time is known after 30 days. With a `period`, only
    whole periods (counted from 1970 in UTC) are read: all of them, or the last `periods`.
    """

    target: str
    period: str | None = "1d"
    delay: str = "0s"
    periods: int | None = None

    def _check(self, settings: dict[str, Any]) -> None:
        object.__setattr__(self, "period", self.period or "")  # TOML has no way to write None.
        settings["period"] = self.period or None
        super()._check(settings)
        if self.periods and not self.period:
            raise OddsmithError(f"{type(self).__name__} has periods but no period. Give one.")

    @property
    def arrival_column(self) -> str | None:
        return delay_parts(self.delay)[0]


@dataclass(frozen=True)
class TargetRate(Labelled):
    """The share of known labels that are positive. `smoothing` negatives are added to them."""

    smoothing: float = 0
    kind: Literal["target-rate"] = field(default="target-rate", kw_only=True)


@dataclass(frozen=True)
class LabelCount(Labelled):
    """How many labels are known."""

    kind: Literal["label-count"] = field(default="label-count", kw_only=True)


@dataclass(frozen=True)
class DuplicatePosition(Keyed):
    """Rows above this one in the file with the same keys and the same time."""

    kind: Literal["duplicate-position"] = field(default="duplicate-position", kw_only=True)


@dataclass(frozen=True)
class Ahead(Keyed):
    """A feature that reads later events."""

    looks_ahead: ClassVar[bool] = True


@dataclass(frozen=True)
class TotalCount(Ahead):
    """Events in the whole log."""

    kind: Literal["total-count"] = field(default="total-count", kw_only=True)


@dataclass(frozen=True)
class TotalDistinct(Ahead):
    """Distinct values of `of` in the whole log."""

    of: str
    kind: Literal["total-distinct"] = field(default="total-distinct", kw_only=True)


@dataclass(frozen=True)
class UntilNext(Ahead):
    """Seconds until the event `n` ahead."""

    n: int = 1
    kind: Literal["until-next"] = field(default="until-next", kw_only=True)


@dataclass(frozen=True)
class NextWindowCount(Ahead):
    """Later events less than `window` ahead."""

    window: str
    kind: Literal["next-window-count"] = field(default="next-window-count", kw_only=True)


@dataclass(frozen=True)
class GapCount(Ahead):
    """Events in the whole log whose gap to their `to` event is the same as this row's."""

    to: Literal["previous", "next"] = "next"
    kind: Literal["gap-count"] = field(default="gap-count", kw_only=True)

    def _check(self, settings: dict[str, Any]) -> None:
        super()._check(settings)
        if self.to not in ("previous", "next"):
            raise OddsmithError(f"GapCount has to={self.to!r}. Give 'previous' or 'next'.")


@dataclass(frozen=True)
class TopValue(Ahead):
    """The `rank`-th most frequent value of `of` in the whole log; of equals, the first seen."""

    of: str
    rank: int = 1
    kind: Literal["top-value"] = field(default="top-value", kw_only=True)


def _kinds(family: type[Keyed] = Keyed) -> list[type]:
    own = [family] if "kind" in family.__annotations__ else []
    return own + [kind for child in family.__subclasses__() for kind in _kinds(child)]


EventFeature = Annotated[Any, one_of(_kinds)]
