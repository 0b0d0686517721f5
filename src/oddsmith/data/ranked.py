"""Scored rows in reading order, as a table or as RIS."""

from pathlib import Path

import numpy as np
import polars as pl

from oddsmith.data.exports import RECORD
from oddsmith.data.output import beside, replacing, write_table
from oddsmith.data.references import as_ris


def write_ranked(frame: pl.DataFrame, answers: pl.DataFrame, path: Path) -> None:
    """A table has every input column too, unless `answers` already keeps some."""
    order = np.argsort(-answers["probability"].to_numpy(), kind="stable")
    frame, answers = frame[order], answers[order]
    if path.suffix.lower() == ".ris":
        said = answers[:, answers.get_column_index("decision") :].iter_rows()
        notes = [
            f"oddsmith rank {rank:06}; probability {probability:.4f}; decision "
            + "; ".join(str(part) for part in parts if part is not None)
            for rank, (probability, parts) in enumerate(
                zip(answers["probability"], said, strict=True), 1
            )
        ]
        with replacing(path) as scratch:
            scratch.write_text(as_ris(frame, notes), "utf-8")
        return
    if answers.columns[0] == "probability":
        answers = beside(frame, [name for name in frame.columns if name != RECORD], answers)
    answers = answers.rename({"rank": "rank_input"}, strict=False)
    write_table(answers.with_row_index("rank", 1), path)
