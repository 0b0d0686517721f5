"""Self-contained HTML pages. Templates escape all text; charts are the only markup passed in."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes

from oddsmith import __version__
from oddsmith.data.output import replacing
from oddsmith.reports import charts, wording
from oddsmith.reports.comparison import METRICS


def inline(axes: Axes) -> Markup:
    return Markup(charts.as_svg(axes))


def write_page(template: str, path: Path, **content: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(rendered(template, **content), "utf-8")


def rendered(template: str, **content: Any) -> str:
    environment = Environment(
        loader=PackageLoader("oddsmith.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["show"] = format
    environment.globals["wording"] = wording
    return environment.get_template(template).render(version=__version__, **content)


def write_comparison(summary: dict[str, Any], path: Path) -> None:
    rank_charts = {}
    for metric, ranks in summary["ranks"].items():
        difference = (ranks["critical_difference"] or {}).get(f"{ranks['alpha']:g}")
        rank_charts[metric] = inline(charts.mean_ranks(ranks["mean_ranks"], difference))
    box_plots = {}
    for name, file in summary["files"].items():
        scores = {
            model: one["trial_scores"]
            for model, one in file["models"].items()
            if one["trial_scores"]
        }
        box_plots[name] = inline(charts.box_plot(scores, "Accuracy of a trial")) if scores else None
    write_page(
        "comparison.html",
        path,
        **summary,
        metrics=METRICS,
        rank_charts=rank_charts,
        box_plots=box_plots,
    )
