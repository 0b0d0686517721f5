"""`features`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oddsmith.cli import common
from oddsmith.cli.common import columns_option, names


def features(
    log: common.Data,
    spec: Annotated[Path, Option(metavar="FILE.toml", help="The time column and the features.")],
    out: common.TableOut,
    keep: Annotated[list[str] | None, columns_option("Columns to copy.  [default: all]")] = None,
    threads: common.Threads = None,
    decimal: common.Decimal = None,
    date_order: common.Order = None,
) -> None:
    """Add point-in-time features to an event log."""
    from oddsmith.data.files import read_source
    from oddsmith.data.output import beside, require_writable, write_table
    from oddsmith.events import compute
    from oddsmith.recipes import load_toml
    from oddsmith.recipes.schema import FeatureSpec

    require_writable(out, spec, *log)
    asked = load_toml(spec, FeatureSpec)
    with read_source(log).blamed() as frame:
        made = compute(
            frame,
            asked.features,
            time=asked.time,
            ties=asked.ties,
            lookahead=asked.lookahead,
            spelling=common.spelling(decimal, date_order),
            threads=threads,
        )
        write_table(beside(frame, frame.columns if keep is None else names(keep), made), out)
    print(f"Wrote {made.width} features for {made.height:,} rows to {out}.")
