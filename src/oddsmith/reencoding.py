"""The labels behind the 0 and 1 that scikit-learn's own tools pass in their place.

`cross_val_predict`, voting and stacking sort the labels and number them before they fit. Then
"good" is 1, which by convention is the positive class, and each direction and rule is reversed.
Nothing that they pass shows this, so the callers themselves are asked.
"""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from sklearn.preprocessing import LabelEncoder

from oddsmith.data.frames import as_series
from oddsmith.data.labels import Label, find_classes
from oddsmith.errors import DataError, TiedClassesError


def _callers() -> Iterator[tuple[str, dict[str, Any]]]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("sklearn."):
            yield frame.f_code.co_name, dict(frame.f_locals)


def _encodes(name: str, names: dict[str, Any]) -> bool:
    if name == "_fit_and_predict":
        return names.get("method") != "predict"
    return name == "_fit_single_estimator"


def positive_code(codes: pl.Series, positive: Label | None, matters: bool) -> Label | None:
    """What `positive` means among these labels. It `matters` if a direction or a rule was given."""
    if not codes.dtype.is_integer() or set(codes.unique()) != {0, 1}:
        return positive
    callers = list(_callers())
    held = [v for _, names in callers for v in (*names.values(), *_attributes(names.get("self")))]
    encoders = [one for one in held if isinstance(one, LabelEncoder) and hasattr(one, "classes_")]
    encoders = list({id(encoder): encoder for encoder in encoders}.values())
    if encoders and all(len(encoder.classes_) == 2 for encoder in encoders):
        written = codes.to_numpy()
        for encoder in encoders:  # From the nearest caller outward.
            if set(written.tolist()) == {0, 1}:
                written = encoder.classes_[written.astype(int)]
        labels = as_series(np.asarray(written), codes.name)
        try:
            return int(
                codes.filter(pl.Series(find_classes(labels, positive).encode(labels) == 1))[0]
            )
        except TiedClassesError:
            return None if positive is None and not matters else _refuse()
    # In another process the caller's labels are out of reach. The rarer class is right if it is 1.
    if any(_encodes(*caller) for caller in callers):
        in_doubt = positive not in (0, 1) and (
            positive is not None or 2 * codes.sum() >= len(codes)
        )
        if in_doubt and (matters or positive is not None):
            return _refuse()
    return positive


def _attributes(owner: Any) -> list[Any]:
    return list(vars(owner).values()) if hasattr(owner, "__dict__") else []


def _refuse() -> Label:
    raise DataError(
        "scikit-learn has replaced the labels by 0 and 1, so the positive class cannot be told. "
        "Pass y as 0 and 1 with positive=1, or name positive= and leave out its n_jobs."
    )
