"""`predict`."""

from collections.abc import Iterator
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from oddsmith.cli import common
from oddsmith.cli.common import columns_option, names
from oddsmith.errors import OddsmithError

if TYPE_CHECKING:
    from oddsmith.data.source import Reading, Source
    from oddsmith.model.model import Model


class Answer(StrEnum):
    probability = "probability"
    decision = "decision"


@common.reads_files
def predict(
    model_file: common.ModelFile,
    data: common.Data,
    out: Annotated[Path, Option(metavar="FILE", help="CSV, Parquet, JSON Lines or RIS.")],
    keep: Annotated[list[str] | None, columns_option("Input columns to copy.")] = None,
    reasons: Annotated[int, Option(metavar="N", min=0, help="What raises each row's odds.")] = 0,
    wording: common.Wording = None,
    points: Annotated[bool, Option("--points", help="Add scorecard points.")] = False,
    base_points: Annotated[float, Option(metavar="N", help="Points at the base odds.")] = 600,
    base_odds: Annotated[float, Option(metavar="N", help="Negatives to one positive.")] = 50,
    pdo: Annotated[float, Option(metavar="N", help="Points to double the odds.")] = 20,
    rule: common.RuleText = None,
    history: common.HistoryLogs = None,
    ranked: Annotated[bool, Option("--ranked", help="Most probable first, for reading.")] = False,
    like: common.Like = None,
    answer: Annotated[
        Answer | None, Option(help="What --like writes.  [default: as the template's sample]")
    ] = None,
    threads: common.Threads = None,
    cluster: common.Cluster = None,
    *,
    reading: "Reading",
) -> None:
    """Write a probability and a decision for each row."""
    from oddsmith.data.output import require_writable, write_pieces
    from oddsmith.decisions.points import Points
    from oddsmith.model.batches import Batch
    from oddsmith.model.reasons import Reasons

    require_writable(out, model_file, *data, *(history or []), like, wording)
    ranked = ranked or out.suffix.lower() == ".ris"
    if like and (ranked or reasons or points):
        raise OddsmithError("--like sets the layout. Leave out --ranked, --reasons and --points.")
    model, flagged = common.opened(model_file, rule), list[int]()
    with common.connected(cluster) as workers:
        batch = Batch(
            model,
            data,
            reading,
            history or [],
            names(keep),
            Reasons(model, reasons, common.read_wording(wording)) if reasons else None,
            Points(base_points, base_odds, pdo) if points else None,
            whole=bool(like or ranked),
            once=ranked,
            threads=threads,
            cluster=workers,
        )

        def answered(pieces: Iterator[Any]) -> Iterator[tuple["Source", Any]]:
            for source, rows in pieces:
                answers = batch.answers(source, rows)
                flagged.append(int((answers["decision"] == model.classes.positive).sum()))
                yield source, answers

        with closing(batch.pieces()) as pieces:
            if like:
                count = _write_like(model, *next(answered(pieces)), like, answer, out)
            elif ranked:
                count = _write_ranked(*next(answered(pieces)), out)
            else:
                count = write_pieces((answers for _, answers in answered(pieces)), out)
    print(
        f"Wrote {count:,} rows to {out}; {sum(flagged):,} flagged as {model.target} = "
        f"{model.classes.positive} by {model.cut.rule}. {model.cut.note}".strip()
    )


def _write_like(
    model: "Model", source: "Source", answers: Any, like: Path, answer: Answer | None, out: Path
) -> int:
    from oddsmith.data.template import Template

    template = Template.read(like, source.frame)
    if answer == "probability" or (answer is None and template.wants_probabilities()):
        template.write(answers["probability"], out)
        print("The template has probabilities. For decisions, add --answer decision.")
    else:
        flagged = (answers["decision"] == model.classes.positive).to_numpy()
        template.write(template.spelled(model.classes).decode(flagged), out)
        print("The template has decisions. For probabilities, add --answer probability.")
    return len(source)


def _write_ranked(source: "Source", answers: Any, out: Path) -> int:
    from oddsmith.data.ranked import write_ranked

    write_ranked(source.frame, answers, out)
    return len(source)
