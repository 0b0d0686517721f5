"""What the training rows were like, column by column: for the report, and to measure drift."""

from dataclasses import dataclass

from oddsmith.arrays import Array


@dataclass(frozen=True)
class ColumnProfile:
    """A value's bin is the number of `edges` below it. Missing values have the last.

    Each bin has its share of rows, its positive rate and its mean contribution, or NaN.
    """

    name: str
    edges: Array
    shares: Array
    rates: Array
    effects: Array


@dataclass(frozen=True)
class MarkedLevel:
    """A level whose positive rate is far from the overall one."""

    name: str
    rows: int
    rate: float
    z: float


@dataclass(frozen=True)
class Profile:
    """`importance` is the mean size of each column's or event feature's contribution."""

    columns: list[ColumnProfile]
    importance: dict[str, float]
    levels: list[MarkedLevel]
