"""The bundled German credit data. `CREDIT.md` gives its source and licence."""

from importlib.resources import files
from pathlib import Path

import polars as pl

from oddsmith.data.output import write_table

TARGET = "risk"
BUDGET = 6


def write_files(folder: Path) -> tuple[Path, Path]:
    """Write three quarters of the applicants to learn from, and the rest as new ones."""
    applicants = pl.read_csv((files(__name__) / "german_credit.csv").read_bytes())
    is_new = pl.int_range(pl.len()).over(TARGET) % 4 == 0
    folder.mkdir(parents=True, exist_ok=True)
    paths = folder / "german-train.csv", folder / "german-new.csv"
    for rows, path in zip((~is_new, is_new), paths, strict=True):
        write_table(applicants.filter(rows), path)
    return paths
