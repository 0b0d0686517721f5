"""`fit` and `demo`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from oddsmith.cli import common, scoring
from oddsmith.cli.common import columns_option, names
from oddsmith.errors import OddsmithError


def fit(
    data: common.Data,
    target: common.Target,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    recipe: Annotated[str, Option(metavar="NAME|FILE.toml", help="What to fit.")] = "auto",
    time_budget: Annotated[
        float | None, Option(metavar="SECONDS", help="Wall time.  [default: the recipe's]")
    ] = None,
    rule: common.RuleText = None,
    positive: common.Positive = None,
    ignore: Annotated[list[str] | None, columns_option("Columns to leave out.")] = None,
    types: Annotated[
        list[str] | None,
        Option("--type", metavar="COL:KIND", help="number, level, date, text, id or ignored."),
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="Rows of one group are validated together.")
    ] = None,
    weight: common.Weight = None,
    time: Annotated[str | None, Option(metavar="COL", help="Validate forward in time.")] = None,
    test_from: Annotated[
        str | None, Option(metavar="DATE", help="Hold later rows out for an out-of-time test.")
    ] = None,
    entities: Annotated[list[str] | None, columns_option("Build their history features.")] = None,
    label_delay: Annotated[
        str | None, Option(metavar="DURATION|COL", help="When labels arrive; allows label history.")
    ] = None,
    unlabelled: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to be scored, for a lookahead recipe.")
    ] = None,
    oof: Annotated[
        Path | None, Option(metavar="FILE", help="Write each row's out-of-fold probability.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="[default: the recipe's, 0]")] = None,
    threads: common.Threads = None,
    decimal: common.Decimal = None,
    date_order: common.Order = None,
) -> None:
    """Fit a model to labelled rows."""
    from oddsmith.data.files import read_source
    from oddsmith.data.output import require_writable, write_table
    from oddsmith.model.file import save_model
    from oddsmith.recipes import load_recipe
    from oddsmith.reports.summary import summarise
    from oddsmith.reports.terminal import model_screen
    from oddsmith.training.fit import fit as fit_model
    from oddsmith.training.job import Job

    require_writable(out, *data)
    if oof:
        require_writable(oof, out, *data)
    with common.progress() as progress:
        job = Job(
            load_recipe(recipe),
            target,
            positive=positive,
            ignore=names(ignore),
            types=dict(map(_column_and_kind, names(types))),
            group=group,
            weight=weight,
            time=time,
            entities=names(entities),
            label_delay=label_delay,
            test_from=test_from,
            unlabelled=read_source([unlabelled]) if unlabelled else None,
            spelling=common.spelling(decimal, date_order),
            time_budget=time_budget,
            rule=rule,
            random_seed=seed,
            most_threads=threads,
            score_every_row=oof is not None,
            progress=progress,
        )
        progress("Reading")
        with read_source(data, labels=target).blamed() as frame:
            fitted = fit_model(frame, job)
        save_model(fitted.model, out)
        if oof:
            write_table(fitted.out_of_fold(frame), oof)
    common.show(model_screen(summarise(fitted.model)))
    logs = [f"--history {shlex.quote(str(log))} " for log in data if fitted.model.history]
    new = shlex.quote(str(unlabelled or "NEW_DATA"))
    print(f"\nNext: oddsmith predict {shlex.quote(str(out))} {new} {''.join(logs)}--out scores.csv")


def _column_and_kind(option: str) -> tuple[str, Any]:
    column, colon, kind = option.rpartition(":")
    if not colon:
        raise OddsmithError(
            f"--type {option!r} names no kind. Write it like --type {option}:level."
        )
    return column, kind.strip().lower()


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("oddsmith-demo"),
) -> None:
    """Fit, score and evaluate on the bundled German credit data."""
    from oddsmith.demo import BUDGET, TARGET, write_files

    train, new = write_files(out)
    model, scores = out / "german.oddsmith", out / "scores.csv"

    def announce(*words: object) -> None:
        print(f"\n$ oddsmith {shlex.join(map(str, words))}", flush=True)

    announce("fit", train, "--target", TARGET, "--out", model, "--time-budget", BUDGET)
    fit([train], TARGET, model, time_budget=BUDGET)
    announce("predict", model, new, "--out", scores, "--keep", TARGET)
    scoring.predict(model, [new], scores, keep=[TARGET])
    announce("evaluate", model, new)
    scoring.evaluate(model, [new])
