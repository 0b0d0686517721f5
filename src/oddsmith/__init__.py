"""Calibrated probabilities of rare outcomes, and decisions from them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oddsmith.data.files import read
    from oddsmith.errors import OddsmithError
    from oddsmith.estimator import Classifier
    from oddsmith.loading import load

__version__ = "0.4.0"
__all__ = ["Classifier", "OddsmithError", "decisions", "events", "load", "read"]

_HOMES = {
    "Classifier": "estimator",
    "load": "loading",
    "read": "data.files",
    "OddsmithError": "errors",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `oddsmith --help` does not wait for scikit-learn.
    if name in _HOMES:
        return getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"oddsmith.{name}")
    raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
