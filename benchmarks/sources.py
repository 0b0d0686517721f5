"""The tables that choose `auto`'s portfolio, and those that are kept for its final test."""

import numpy as np
import polars as pl
from harness import random_split

# Copies of one source are one table here, so leaving a source out leaves all of it out.
SAME_SOURCE = {
    "amazon_access": "Amazon_employee_access",
    "bank_marketing": "bank-marketing",
    "german": "credit-g",
    "taiwan_default": "credit_card_clients_default",
}


def source_of(name):
    return SAME_SOURCE.get(name, name)


def final_test(data):
    """Every other one of `more_tables`, by name. No choice may read them."""
    return sorted((data / "more_tables").glob("*.parquet"))[1::2]


def development(data):
    folders = "tabarena", "tables", "more_tables"
    paths = (path for name in folders for path in sorted((data / name).glob("*.parquet")))
    return [p for p in paths if p.stem not in SAME_SOURCE and p not in final_test(data)]


def benchmark_split(path):
    """A table's own test rows if it marks them, and otherwise a stratified 30%."""
    table = pl.read_parquet(path)
    if "test" not in table:
        return random_split(table)
    marked = np.asarray(table.drop_in_place("test"))
    return table.filter(~marked), table.filter(marked)
