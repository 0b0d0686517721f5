"""Options and output that the commands share."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from oddsmith.data.source import Reading
    from oddsmith.model.model import Model


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file made by fit.")]
Data = Annotated[
    list[Path], Argument(metavar="DATA...", help="CSV, Excel, Parquet, JSON Lines or RIS.")
]
HistoryLogs = Annotated[
    list[Path] | None, Option("--history", metavar="LOG", help="Earlier events; may be repeated.")
]
TableOut = Annotated[
    Path, Option("--out", metavar="FILE", help="CSV, Parquet or JSON Lines, by its ending.")
]
Like = Annotated[Path | None, Option(metavar="FILE", help="A sample submission to fill in.")]
Positive = Annotated[str | None, Option(metavar="VALUE", help="The label to predict.")]
Weight = Annotated[str | None, Option(metavar="COL", help="Sampling weights.")]
Target = Annotated[str, Option(metavar="COL", help="The column of labels.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Threads = Annotated[int | None, Option(metavar="N", help="Threads to use.  [default: all cores]")]
RuleText = Annotated[
    str | None,
    Option("--rule", metavar="RULE", help="Such as f1, recall:0.95, cost:fn=5,fp=1 or top:2%."),
]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]
By = Annotated[str | None, Option(metavar="COL", help="Give results for each of its values.")]
LabelsAsOf = Annotated[
    str | None, Option(metavar="DATE", help="When the labels were drawn.  [default: the last time]")
]
RandomSample = Annotated[
    bool, Option("--random-sample", help="The references were screened in random order.")
]
Group = Annotated[str | None, Option(metavar="COL", help="Rows of one group count together.")]
Wording = Annotated[Path | None, Option(metavar="FILE.toml", help="Your sentences for reasons.")]


def columns_option(purpose: str) -> Any:
    return Option(metavar="A,B", help=purpose)


def names(lists: list[str] | None) -> list[str]:
    """Names from options that may be repeated, each a list with commas."""
    return [name.strip() for one in lists or [] for name in one.split(",") if name.strip()]


def tell(message: str) -> None:
    print(message, file=sys.stderr)


def _reading(
    header: Annotated[
        list[str] | None,
        Option("--names", metavar="A,B", help="Column names, or auto, for a file with no header."),
    ] = None,
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Leave out broken rows, and list them.")
    ] = False,
    decimal: Annotated[DecimalMark | None, Option(help="Settles numbers such as 1,234.")] = None,
    date_order: Annotated[
        DateOrder | None, Option(help="Settles dates such as 03/04/2021.")
    ] = None,
    time_unit: Annotated[
        str | None,
        Option(metavar="UNIT", help="What a time that is a number counts, such as sas-days."),
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="[default: detected]")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="[default: the first table]")] = None,
) -> "Reading":
    from oddsmith.data.source import Reading
    from oddsmith.data.spelling import Spelling

    marks: dict[Any, Any] = {"point": ".", "comma": ",", None: None}
    order: Any = date_order and date_order.value
    unit: Any = time_unit and time_unit.lower()
    spelling = Spelling(marks[decimal], order, unit)
    return Reading(names(header), encoding, sheet, skip_bad_rows, spelling, tell=tell)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the options on how files are read in place of a command's `reading` parameter."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    added = inspect.signature(_reading).parameters
    parameters = [*own, *(p.replace(kind=p.KEYWORD_ONLY) for p in added.values())]

    @wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        given = {name: options.pop(name) for name in added if name in options}
        command(*arguments, **options, reading=_reading(**given))

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def opened(model_file: Path, rule: str | None = None) -> "Model":
    from oddsmith.model.file import load_model

    model = load_model(model_file)
    return model.with_rule(rule) if rule else model


def connected(cluster: str | None) -> AbstractContextManager[Any]:
    from oddsmith.execution.cluster import connected

    return connected(cluster)


def read_wording(path: Path | None) -> dict[str, str]:
    from pydantic import RootModel

    from oddsmith.recipes import load_toml

    return load_toml(path, RootModel[dict[str, str]]).root if path else {}


def show(result: dict[str, Any], screen: Callable[[Any], Any], as_json: bool = False) -> None:
    from rich.console import Console

    if as_json:
        print(json.dumps(result, indent=2))
    else:
        Console(highlight=False).print(screen(result))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Reports stages on standard error: one live line on a terminal, and a line each otherwise."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, markup=False, highlight=False)
    if not console.is_terminal:
        yield console.print
        return
    parts = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*parts, console=console, transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda stage: bar.update(task, description=stage)
