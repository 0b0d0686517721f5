"""`compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oddsmith.cli import common
from oddsmith.cli.common import columns_option, names
from oddsmith.errors import OddsmithError

if TYPE_CHECKING:
    from oddsmith.data.source import Reading


@common.reads_files
def compare(
    data: common.Data,
    target: common.Target,
    models: Annotated[
        list[str] | None,
        Option(
            metavar="A,B",
            help="Models, groups of them, or recipes.  [default: baselines,searches,auto]",
        ),
    ] = None,
    recipe: Annotated[
        list[str] | None, Option(metavar="NAME|FILE.toml", help="A further recipe to compare.")
    ] = None,
    positive: Annotated[
        list[str] | None,
        Option(metavar="[FILE=]VALUE", help="For all files, for the named one, or one for each."),
    ] = None,
    ignore: Annotated[list[str] | None, columns_option("Columns to leave out.")] = None,
    trust: Annotated[list[str] | None, columns_option("Columns that are no leak.")] = None,
    time_budget: Annotated[float, Option(metavar="SECONDS", help="Wall time for all.")] = 300,
    trials: Annotated[int, Option(metavar="N", min=1, help="Most trials in a search.")] = 500,
    out: Annotated[Path | None, Option(metavar="FILE.html", help="Write one page.")] = None,
    as_json: common.AsJson = False,
    seed: Annotated[int, Option(metavar="N")] = 0,
    threads: common.Threads = None,
    cluster: common.Cluster = None,
    *,
    reading: "Reading",
) -> None:
    """Compare classic models, XGBoost searches and recipes. Each file is its own data set."""
    from oddsmith.comparison import nested as comparison
    from oddsmith.data.files import read_source
    from oddsmith.data.frames import find_column
    from oddsmith.data.output import require_writable
    from oddsmith.errors import suggestion
    from oddsmith.execution import Deadline
    from oddsmith.execution.run import Run
    from oddsmith.model.request import Request
    from oddsmith.recipes import load_recipe
    from oddsmith.reports import terminal
    from oddsmith.reports.comparison import summarise_comparison
    from oddsmith.training.inputs import readable

    if out:
        require_writable(out, *data, *map(Path, recipe or []))
    asked = (names(models) or ["baselines", "searches", "auto"]) + (recipe or [])
    contenders, files = comparison.contenders(asked, trials), {}
    sources = {path: read_source([path], reading, target) for path in data}
    deadline, stems = Deadline(time_budget), [path.stem for path in sources]
    for name in names(ignore):
        if not any(find_column(source.frame, name) for source in sources.values()):
            known = sources[data[0]].frame.columns
            raise OddsmithError(
                f"No file has a column {name!r} to ignore. {suggestion(name, known)}"
            )
    with common.connected(cluster) as workers, common.progress() as progress:
        for path, label in _positives(data, positive or []).items():
            frame = sources[path].frame
            request = Request(
                load_recipe("auto"),
                target,
                positive=label,
                ignore=[name for name in names(ignore) if find_column(frame, name)],
                trust=[name for name in names(trust) if find_column(frame, name)],
                spelling=reading.spelling,
                time_budget=time_budget,
                random_seed=seed,
            )
            request.require_sound()
            name = path.stem if stems.count(path.stem) == 1 else str(path)
            source, _ = readable(sources[path], request, reading)
            files[name] = comparison.ComparedData(source, request, Run(threads, workers, progress))
        results = comparison.compare(files, contenders, deadline.left - 1.5 * bool(out))
    summary = summarise_comparison(files, results)
    if out:
        from oddsmith.reports.pages import write_comparison

        write_comparison(summary, out)
    common.show(summary, terminal.comparison_screen, as_json)


def _positives(files: list[Path], given: list[str]) -> dict[Path, str | None]:
    by_name = {name: path for path in files for name in (path.stem, path.name, str(path))}
    pairs = [option.rpartition("=") for option in given]
    named = {by_name[file]: value for file, _, value in pairs if file in by_name}
    plain = [
        option for option, (file, _, _) in zip(given, pairs, strict=True) if file not in by_name
    ]
    if len(plain) not in (0, 1, len(files)):
        raise OddsmithError(
            f"There are {len(plain)} values of --positive for {len(files)} files. Give one, one "
            "for each, or name the file as in --positive german=2."
        )
    values = plain if len(plain) == len(files) else [plain[0] if plain else None] * len(files)
    return dict(zip(files, values, strict=True)) | named
