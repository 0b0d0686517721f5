"""The `oddsmith` command. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import io
import signal
import sys
import warnings
from typing import Annotated

import typer

from oddsmith import __version__
from oddsmith.cli import comparing, deciding, examining, fitting, logs, predicting, serving
from oddsmith.errors import Note, OddsmithError

app = typer.Typer(
    help="From a raw table to calibrated probabilities of a rare outcome, and decisions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    fitting.demo,
    fitting.fit,
    predicting.predict,
    examining.evaluate,
    examining.report,
    examining.inspect,
    deciding.decide,
    logs.features,
    comparing.compare,
    serving.serve,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"oddsmith {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _print_note(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Note: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    # As an exit, a request to stop still removes temporary and half-written files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Collecting among the libraries' own objects would take a fifth of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):  # Windows writes redirected text in its own code page.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", Note)
            warnings.showwarning = _print_note
            app(arguments, prog_name="oddsmith")
    except (OddsmithError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
