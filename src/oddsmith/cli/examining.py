"""`evaluate`, `report` and `inspect`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from oddsmith.cli import common
from oddsmith.errors import OddsmithError

if TYPE_CHECKING:
    from oddsmith.data.source import Reading
    from oddsmith.model.model import Model


@contextmanager
def _new_rows(
    model: "Model", data: list[Path], history: list[Path] | None, by: str | None, reading: "Reading"
) -> Iterator[tuple[Any, ...]]:
    from oddsmith.model.batches import read_rows

    roles = model.target, model.request.weight, model.request.group, model.schema.time, by
    reading = reading.parsing(model.schema.plain_numbers).needing([*model.needs, *roles])
    source, spelling, past = read_rows(model, data, history or [], reading)
    with source.blamed() as frame:
        yield frame, spelling, past


@common.reads_files
def evaluate(
    model_file: common.ModelFile,
    data: common.Data,
    by: common.By = None,
    as_json: common.AsJson = False,
    rule: common.RuleText = None,
    history: common.HistoryLogs = None,
    labels_as_of: common.LabelsAsOf = None,
    *,
    reading: "Reading",
) -> None:
    """Measure a model on new rows: its results where they have labels, and their drift."""
    from oddsmith.reports import evaluation, terminal

    model = common.opened(model_file, rule)
    with _new_rows(model, data, history, by, reading) as (frame, spelling, past):
        result, _ = evaluation.evaluate(model, frame, spelling, past, by, labels_as_of)
    common.show(result, terminal.evaluation_screen, as_json)


@common.reads_files
def report(
    model_file: common.ModelFile,
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    data: Annotated[list[Path] | None, Argument(metavar="[DATA]...", help="New rows.")] = None,
    by: common.By = None,
    rule: common.RuleText = None,
    history: common.HistoryLogs = None,
    labels_as_of: common.LabelsAsOf = None,
    *,
    reading: "Reading",
) -> None:
    """Write one page on a model, for a manager and for a validator."""
    from oddsmith.data.output import require_writable
    from oddsmith.reports.report import write_report

    require_writable(out, model_file, *(data or []), *(history or []))
    if by and not data:
        raise OddsmithError("--by needs rows to group. Name a data file after the model.")
    model = common.opened(model_file, rule)
    if data:
        with _new_rows(model, data, history, by, reading) as (frame, spelling, past):
            write_report(model, out, frame, spelling, past, by, labels_as_of)
    else:
        write_report(model, out)
    print(f"Wrote {out}.")


def inspect(
    model_file: common.ModelFile,
    as_json: common.AsJson = False,
    recipe: Annotated[bool, Option("--recipe", help="Print the plan that ran, as TOML.")] = False,
) -> None:
    """Show what a model is made of, and how it validated."""
    from oddsmith.recipes import as_toml
    from oddsmith.reports import summary, terminal

    model = common.opened(model_file)
    if recipe:
        print(as_toml(model.plan), end="")
    else:
        common.show(summary.summarise(model), terminal.model_screen, as_json)
