"""Finding the columns whose values could identify a person."""

import numpy as np
import polars as pl

from oddsmith.data.levels import as_keys
from oddsmith.masking import IDENTIFIER, PERSONAL

MOST_ENTITIES = 500
_SAMPLE = 200_000


def names_people(entity: pl.Series) -> bool:
    """Whether an entity has too many values to be a kind of thing, or any identifier."""
    if entity.head(_SAMPLE).drop_nulls().n_unique() > MOST_ENTITIES:
        return True
    keys = as_keys(entity.drop_nulls().unique())
    return len(keys) > MOST_ENTITIES or keys.str.contains(PERSONAL).any()


def holds_identifiers(values: pl.Series) -> bool:
    """Unlike identifiers, large amounts vary in length, and times start with 1 or 20."""
    if not (values.dtype.is_numeric() or values.dtype in (pl.String, pl.Categorical, pl.Enum)):
        return False
    some = values.gather_every(1 + len(values) // 2000).drop_nulls()
    if not values.dtype.is_numeric():
        return 2 * some.cast(pl.String).str.contains(IDENTIFIER).sum() > len(some)
    numbers = some.cast(pl.Float64).drop_nans().to_numpy()
    if not len(numbers) or np.quantile(numbers, 0.1, method="lower") < 1e11 or (numbers % 1).any():
        return False
    digits = np.log10(numbers.clip(1, 1e30)).astype(int) + 1
    leading, usual = numbers / 10.0 ** (digits - 2), np.median(digits)
    is_round = np.mean(numbers % 1000 == 0) > 0.5
    is_time = np.mean(leading < 21) > 0.9 and usual in (12, 13, 14, 16, 19)
    return not (is_round or is_time) and np.mean(abs(digits - usual) <= (usual >= 15)) > 0.9
