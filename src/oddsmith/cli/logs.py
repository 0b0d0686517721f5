"""`features`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oddsmith.cli import common
from oddsmith.cli.common import columns_option, names

if TYPE_CHECKING:
    from oddsmith.data.source import Reading


@common.reads_files
def features(
    log: common.Data,
    spec: Annotated[Path, Option(metavar="FILE.toml", help="The time column and the features.")],
    out: common.TableOut,
    keep: Annotated[list[str] | None, columns_option("Columns to copy.  [default: all]")] = None,
    threads: common.Threads = None,
    cluster: common.Cluster = None,
    *,
    reading: "Reading",
) -> None:
    """Add point-in-time features to an event log."""
    from contextlib import closing

    from oddsmith.data.output import require_writable, write_pieces
    from oddsmith.events.files import with_features
    from oddsmith.recipes import load_toml
    from oddsmith.recipes.schema import FeatureSpec

    require_writable(out, spec, *log)
    asked, kept = load_toml(spec, FeatureSpec), None if keep is None else names(keep)
    with (
        common.connected(cluster) as workers,
        closing(with_features(log, asked, kept, reading, threads, workers)) as pieces,
    ):
        rows = write_pieces(pieces, out)
    print(f"Wrote {len(asked.features)} features for {rows:,} rows to {out}.")
