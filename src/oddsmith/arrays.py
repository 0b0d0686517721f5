"""The array type of all fitted state, and how it is kept apart from JSON in a model file."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema


def _put(array: NDArray[Any], info: core_schema.SerializationInfo) -> str:
    store: Any = info.context
    name = f"arrays/{len(store)}.npy"
    store[name] = array
    return name


def _get(name: str, info: core_schema.ValidationInfo) -> NDArray[Any]:
    fetch: Any = info.context
    return fetch(name)


_BY_NAME = core_schema.with_info_plain_validator_function(
    _get,
    json_schema_input_schema=core_schema.str_schema(),
    serialization=core_schema.plain_serializer_function_ser_schema(_put, info_arg=True),
)

Array = Annotated[NDArray[Any], GetPydanticSchema(lambda *_: _BY_NAME)]


def sigmoid(log_odds: Any) -> Array:
    return 1.0 / (1.0 + np.exp(-np.maximum(log_odds, -80)))


def logit(probability: Any, margin: float = 1e-12) -> Array:
    held = np.clip(np.asarray(probability, np.float64), margin, 1 - margin)
    return np.log(held / (1 - held))


def log_losses(log_odds: Array, labels: Array) -> Array:
    return np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds))) - labels * log_odds


def mean_log_loss(log_odds: Array, labels: Array, weights: Array) -> float:
    return float(log_losses(log_odds, labels) @ weights / weights.sum())


def one_of(kinds: Callable[[], Sequence[type]]) -> GetPydanticSchema:
    """In a model file, any of some registered dataclasses, told apart by their `kind`."""
    tagged = Field(discriminator="kind")
    return GetPydanticSchema(
        lambda _, handler: handler.generate_schema(Annotated[reduce(or_, kinds()), tagged])
    )
