"""Point-in-time features of event logs."""

from oddsmith.events.engine import compute
from oddsmith.events.synthetic import synthetic_log
from oddsmith.methods.duplicates import duplicate_order
from oddsmith.methods.embeddings import embed
from oddsmith.recipes.event_features import (
    AgainstMean,
    DuplicatePosition,
    GapCount,
    LabelCount,
    NextWindowCount,
    RunningCount,
    SinceFirst,
    SincePrevious,
    TargetRate,
    TopValue,
    TotalCount,
    TotalDistinct,
    UntilNext,
    WindowCount,
    WindowDistinct,
    WindowMax,
    WindowMean,
    WindowSum,
)

__all__ = [
    "AgainstMean",
    "DuplicatePosition",
    "GapCount",
    "LabelCount",
    "NextWindowCount",
    "RunningCount",
    "SinceFirst",
    "SincePrevious",
    "TargetRate",
    "TopValue",
    "TotalCount",
    "TotalDistinct",
    "UntilNext",
    "WindowCount",
    "WindowDistinct",
    "WindowMax",
    "WindowMean",
    "WindowSum",
    "compute",
    "duplicate_order",
    "embed",
    "synthetic_log",
]
