"""Options and output that the commands share."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from oddsmith.data.spelling import Spelling


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file made by fit.")]
Data = Annotated[list[Path], Argument(metavar="DATA...", help="CSV, Parquet or JSON Lines files.")]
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
Decimal = Annotated[DecimalMark | None, Option(help="Settles numbers such as 1,234.")]
Order = Annotated[DateOrder | None, Option(help="Settles dates such as 03/04/2021.")]


def columns_option(purpose: str) -> Any:
    return Option(metavar="A,B", help=purpose)


def names(lists: list[str] | None) -> list[str]:
    """Names from options that may be repeated, each a list with commas."""
    return [name.strip() for one in lists or [] for name in one.split(",") if name.strip()]


def spelling(decimal: DecimalMark | None, order: DateOrder | None) -> "Spelling":
    from oddsmith.data.spelling import Spelling

    marks: dict[Any, Any] = {"point": ".", "comma": ",", None: None}
    named: Any = order and order.value
    return Spelling(marks[decimal], named)


def show(*parts: Any) -> None:
    from rich.console import Console

    Console(highlight=False).print(*parts)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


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
