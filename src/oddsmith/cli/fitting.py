"""`fit` and `demo`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from oddsmith.cli import common, examining, predicting
from oddsmith.cli.common import columns_option, names
from oddsmith.errors import OddsmithError

if TYPE_CHECKING:
    from oddsmith.data.source import Reading


Exports = Annotated[list[Path] | None, Option(metavar="FILE", help="Screened records; repeatable.")]
Vectors = Annotated[Path | None, Option(metavar="FILE", help="Word vectors, for paper-screening.")]


@common.reads_files
def fit(
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    data: Annotated[list[Path] | None, Argument(metavar="DATA...", help="Labelled rows.")] = None,
    target: Annotated[str | None, Option(metavar="COL", help="The column of labels.")] = None,
    included: Exports = None,
    excluded: Exports = None,
    recipe: Annotated[str, Option(metavar="NAME|FILE.toml", help="What to fit.")] = "auto",
    time_budget: Annotated[
        float | None, Option(metavar="SECONDS", help="Wall time.  [default: the recipe's]")
    ] = None,
    rule: common.RuleText = None,
    positive: common.Positive = None,
    ignore: Annotated[list[str] | None, columns_option("Columns to leave out.")] = None,
    trust: Annotated[list[str] | None, columns_option("Columns that are no leak.")] = None,
    types: Annotated[
        list[str] | None,
        Option("--type", metavar="COL:KIND", help="number, level, date, text, id or ignored."),
    ] = None,
    group: common.Group = None,
    weight: common.Weight = None,
    time: Annotated[str | None, Option(metavar="COL", help="Validate forward in time.")] = None,
    test_from: Annotated[
        str | None, Option(metavar="DATE", help="Hold later rows out for an out-of-time test.")
    ] = None,
    entities: Annotated[list[str] | None, columns_option("Build their history features.")] = None,
    label_delay: Annotated[
        str | None,
        Option(metavar="DURATION|COL|COL,DURATION", help="When labels arrive, such as 30d."),
    ] = None,
    labels_as_of: common.LabelsAsOf = None,
    random_sample: common.RandomSample = False,
    unlabelled: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to be scored, for a lookahead recipe.")
    ] = None,
    monotone: Annotated[
        list[str] | None,
        Option(metavar="COL:+,COL:-", help="The probability only rises, or falls."),
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="NAME|DIR", help="A sentence encoder, or none.")
    ] = None,
    word2vec: Vectors = None,
    fasttext: Vectors = None,
    oof: Annotated[
        Path | None, Option(metavar="FILE", help="Write each row's out-of-fold probability.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="[default: the recipe's, 0]")] = None,
    threads: common.Threads = None,
    cluster: common.Cluster = None,
    *,
    reading: "Reading",
) -> None:
    """Fit a model to labelled rows."""
    from oddsmith.data.files import INCLUDED, read_screened, read_source
    from oddsmith.data.output import require_table, require_writable, write_table
    from oddsmith.execution import Deadline
    from oddsmith.execution.run import Run
    from oddsmith.learners.settings import with_checked_settings
    from oddsmith.model.file import save_model
    from oddsmith.model.request import Request, trend_of
    from oddsmith.recipes import load_recipe, with_text
    from oddsmith.reports.summary import summarise
    from oddsmith.reports.terminal import model_screen
    from oddsmith.training import checkpoint
    from oddsmith.training.fit import fit as fit_model
    from oddsmith.training.inputs import read_input, readable

    if (
        bool(data) + bool(included) != 1
        or bool(data) != bool(target)
        or bool(included) != bool(excluded)
    ):
        raise OddsmithError("Give DATA with --target COL, or both --included and --excluded.")
    data = data or [*(included or []), *(excluded or [])]
    inputs = [*data, unlabelled, word2vec, fasttext, Path(recipe) if "." in recipe else None]
    hurried = out.parent / f"{out.stem}-interrupted{out.suffix}"
    for path in (out, hurried):
        require_writable(path, *inputs, is_model=True)
    if oof:
        require_writable(oof, out, *inputs)
        require_table(oof)
    with common.connected(cluster) as workers, common.progress() as progress:
        trends = (_pair(option, "--monotone", "+") for option in names(monotone))
        request = Request(
            with_text(load_recipe(recipe), encoder, word2vec, fasttext),
            target or INCLUDED,
            positive=positive,
            ignore=names(ignore),
            trust=names(trust),
            monotone={name: trend_of(sign) for name, sign in trends},
            types=dict(_pair(option, "--type", "level") for option in names(types)),
            group=group,
            weight=weight,
            time=time,
            entities=names(entities),
            label_delay=label_delay,
            labels_as_of=labels_as_of,
            test_from=test_from,
            random_sample=random_sample,
            spelling=reading.spelling,
            time_budget=time_budget,
            rule=rule,
            random_seed=seed,
        )
        request.require_sound()
        run = Run(threads, workers, progress, checkpoint.folder_for(out))
        progress("Reading")
        with_checked_settings(request.recipe)  # Before the clock starts: imports take seconds.
        later = read_source([unlabelled], reading) if unlabelled else None
        if included and excluded:
            source, given = readable(
                read_screened(included, excluded, reading), request, reading, True
            )
        else:
            source, given = read_input(request, data, reading, run)
        if oof and given.population:
            raise OddsmithError("There are too many rows in memory for --oof. Leave it out.")
        with source.blamed() as frame:
            run = replace(run, deadline=Deadline())
            fitted = fit_model(replace(given, unlabelled=later), request, run, oof is not None)
        if run.deadline.cancelled.is_set():
            save_model(fitted.model, hurried)
            common.tell(f"Interrupted. What had finished is in {hurried}, and not in {out}.")
            raise Exit(130)
        save_model(fitted.model, out)
        if oof:
            write_table(fitted.out_of_fold(frame), oof)
    checkpoint.discard(checkpoint.folder_for(out))
    common.show(summarise(fitted.model), model_screen)
    logs = [f"--history {shlex.quote(str(log))} " for log in data if fitted.model.history]
    new = shlex.quote(str(unlabelled or "NEW_DATA"))
    scores = "ranked.ris" if included else "scores.csv"
    print(f"\nNext: oddsmith predict {shlex.quote(str(out))} {new} {''.join(logs)}--out {scores}")


def _pair(given: str, option: str, example: str) -> tuple[str, Any]:
    column, colon, value = given.rpartition(":")
    if not colon:
        raise OddsmithError(f"{option} {given!r} is not whole. Write it like {given}:{example}.")
    return column, value.strip().lower()


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("oddsmith-demo"),
) -> None:
    """Fit, score, evaluate and report on the bundled German credit data."""
    from oddsmith.demo import BUDGET, TARGET, write_files

    train, new = write_files(out)
    model, scores = out / "german.oddsmith", out / "scores.csv"

    def announce(*words: object) -> None:
        print(f"\n$ oddsmith {shlex.join(map(str, words))}", flush=True)

    announce("fit", train, "--target", TARGET, "--out", model, "--time-budget", BUDGET)
    fit(model, [train], TARGET, time_budget=BUDGET)
    announce("predict", model, new, "--out", scores, "--keep", TARGET, "--reasons", 3)
    predicting.predict(model, [new], scores, keep=[TARGET], reasons=3)
    announce("evaluate", model, new)
    examining.evaluate(model, [new])
    announce("report", model, new, "--out", out / "report.html")
    examining.report(model, out / "report.html", [new])
