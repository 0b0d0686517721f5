"""`predict`, `evaluate` and `inspect`."""

from enum import StrEnum
from typing import Annotated

from typer import Option

from oddsmith.cli import common
from oddsmith.cli.common import columns_option, names


class Answer(StrEnum):
    probability = "probability"
    decision = "decision"


def predict(
    model_file: common.ModelFile,
    data: common.Data,
    out: common.TableOut,
    keep: Annotated[list[str] | None, columns_option("Input columns to copy.")] = None,
    rule: common.RuleText = None,
    history: common.HistoryLogs = None,
    like: common.Like = None,
    answer: Annotated[
        Answer | None, Option(help="What --like writes.  [default: as the template's sample]")
    ] = None,
    threads: common.Threads = None,
    decimal: common.Decimal = None,
    date_order: common.Order = None,
) -> None:
    """Write a probability and a decision for each row."""
    from oddsmith.data.files import read_source
    from oddsmith.data.output import require_writable, write_table
    from oddsmith.data.template import Template
    from oddsmith.model.file import load_model

    require_writable(out, model_file, *data, *(history or []), *filter(None, [like]))
    model = load_model(model_file)
    model = model.with_rule(rule) if rule else model
    spelling = common.spelling(decimal, date_order)
    past = model.read_history([read_source([log]) for log in history or []], spelling)
    with read_source(data).blamed() as frame:
        template = Template.read(like, frame) if like else None
        rows = model.rows(frame, spelling, past, threads)
        scores = model.scores(frame, model.probabilities(rows, threads), names(keep), spelling)
    flagged = scores["decision"] == model.classes.positive
    if template is None:
        write_table(scores, out)
    elif answer == "probability" or (answer is None and template.wants_probabilities()):
        template.write(scores["probability"], out)
        print("The template has probabilities. For decisions, add --answer decision.")
    else:
        template.write(template.spelled(model.classes).decode(flagged.to_numpy()), out)
        print("The template has decisions. For probabilities, add --answer probability.")
    print(
        f"Wrote {scores.height:,} rows to {out}; {flagged.sum():,} flagged as {model.target} = "
        f"{model.classes.positive} by {model.cut.rule}. {model.cut.note}".strip()
    )


def evaluate(
    model_file: common.ModelFile,
    data: common.Data,
    as_json: common.AsJson = False,
    rule: common.RuleText = None,
    history: common.HistoryLogs = None,
    decimal: common.Decimal = None,
    date_order: common.Order = None,
) -> None:
    """Measure a model on labelled rows."""
    from oddsmith.data.files import read_source
    from oddsmith.model.file import load_model
    from oddsmith.reports import evaluation, terminal

    model = load_model(model_file)
    model = model.with_rule(rule) if rule else model
    spelling = common.spelling(decimal, date_order)
    past = model.read_history([read_source([log]) for log in history or []], spelling)
    with read_source(data).blamed() as frame:
        result = evaluation.evaluate(model, frame, spelling, past)
    if as_json:
        common.show_json(result)
    else:
        common.show(terminal.evaluation_screen(result))


def inspect(
    model_file: common.ModelFile,
    as_json: common.AsJson = False,
    recipe: Annotated[bool, Option("--recipe", help="Print the plan that ran, as TOML.")] = False,
) -> None:
    """Show what a model is made of, and how it validated."""
    from oddsmith.model.file import load_model
    from oddsmith.recipes import as_toml
    from oddsmith.reports import summary, terminal

    model = load_model(model_file)
    if recipe:
        print(as_toml(model.plan), end="")
    elif as_json:
        common.show_json(summary.summarise(model))
    else:
        common.show(terminal.model_screen(summary.summarise(model)))
