"""`decide`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from oddsmith.cli import common
from oddsmith.errors import OddsmithError

if TYPE_CHECKING:
    from oddsmith.data.source import Reading

_MOST_FILES = 1000


@common.reads_files
def decide(
    scores: Annotated[Path, Argument(metavar="SCORES", help="A table of scores from any model.")],
    score: Annotated[str, Option(metavar="COL", help="The column of scores.")],
    target: Annotated[str | None, Option(metavar="COL", help="Labels to learn from.")] = None,
    rule: common.RuleText = "f1",
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="smooth, threshold, ratio, expected, monte-carlo or monte-carlo-median.  "
            "[default: smooth; without labels, expected]",
        ),
    ] = None,
    apply_to: Annotated[Path | None, Option(metavar="FILE", help="New scores to cut.")] = None,
    sweep: Annotated[
        str | None, Option(metavar="FROM:TO:STEP", help="A file for each count of positives.")
    ] = None,
    hedge: Annotated[bool, Option("--hedge", help="Two cuts, a stricter and a looser.")] = False,
    like: common.Like = None,
    out: Annotated[
        Path | None, Option(metavar="PATH", help="A file; with --sweep or --hedge, a folder.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Real and expected metric, as SVG, PNG or PDF.")
    ] = None,
    positive: common.Positive = None,
    weight: common.Weight = None,
    group: common.Group = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="Check that earlier and later rows agree.")
    ] = None,
    random_sample: common.RandomSample = False,
    seed: Annotated[int, Option(metavar="N", min=0)] = 0,
    as_json: common.AsJson = False,
    *,
    reading: "Reading",
) -> None:
    """Choose a cut for any model's scores, and write decisions."""
    from oddsmith import decisions
    from oddsmith.data.files import read_source
    from oddsmith.data.output import beside, require_writable, write_table
    from oddsmith.data.template import Template
    from oddsmith.reports import deciding, terminal

    parsed, counts = decisions.parse_rule(rule or "f1"), _counts(sweep) if sweep else []
    if out is None and (sweep or like):
        raise OddsmithError("--sweep and --like write files. Say where with --out.")
    unlabelled = partial(deciding.Scored.of, score=score, rule=parsed, spelling=reading.spelling)
    roles = {"target": target, "weight": weight, "group": group, "time": time}
    labelled = partial(unlabelled, positive=positive, **roles)
    with read_source([scores], reading, target).sound(labelled, reading).blamed() as frame:
        batch = known = labelled(frame)
        if out and known.set_aside and not apply_to:
            batch = unlabelled(frame)
    if apply_to:
        with read_source([apply_to], reading).sound(unlabelled, reading).blamed() as frame:
            batch = unlabelled(frame)
    template = Template.read(like, batch.frame) if like else None
    cut, result = deciding.decide(parsed, known, batch, method, hedge, seed, random_sample)

    files = {}
    if out and (sweep or hedge):
        names = [f"flagged-{count}" for count in counts]
        flags = decisions.sweep(batch.scores, counts)
        if hedge:
            names += ["hedge-strict", "hedge-loose"]
            flags += [batch.scores >= threshold for threshold in result["hedge"]["thresholds"]]
        folder, stem = (out.parent, f"{out.stem}-") if out.suffix else (out, "")
        folder.mkdir(parents=True, exist_ok=True)
        paths = (folder / f"{stem}{name}{out.suffix or '.csv'}" for name in names)
        files = dict(zip(paths, flags, strict=True))
    elif out:
        files = {out: cut.flags(batch.scores, batch.costs)}
    for path in [*files, *filter(None, [plot])]:
        require_writable(path, scores, apply_to, like)
    if plot:
        deciding.plot(parsed, known, cut, result if batch is known else {}, plot)
    for path, flagged in files.items():
        if template:
            template.write(template.spelled(known.classes).decode(flagged), path)
        else:
            kept = [name for name in batch.frame.columns if name != "decision"]
            write_table(beside(batch.frame, kept, known.classes.decode(flagged).to_frame()), path)
    result["files"] = [str(path) for path in [*files, *filter(None, [plot])]]
    common.show(result, terminal.decision_screen, as_json)


def _counts(sweep: str) -> list[int]:
    try:
        first, last, step = (int(part.replace(",", "")) for part in sweep.split(":"))
        counts = range(first, last + 1, step)
    except ValueError:
        counts = range(0)
    if not counts or counts[_MOST_FILES:]:
        raise OddsmithError(
            f"Cannot sweep {sweep!r}. Write rising counts of positives like 38400:39000:50, for "
            f"at most {_MOST_FILES:,} files."
        )
    return list(counts)
