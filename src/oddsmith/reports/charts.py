"""Charts, as SVG whose text stays text: the reader's own fonts then cover any script."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oddsmith.arrays import Array
from oddsmith.data.output import replacing
from oddsmith.errors import OddsmithError

INK, ACCENT, WARM, MUTED = "#1d2733", "#1f5fa8", "#c2571a", "#8794a3"
PICTURES = (".svg", ".png", ".pdf")
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "oddsmith",
    "text.parse_math": False,
    "font.size": 10,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6eaef",
    "legend.frameon": False,
    "axes.prop_cycle": matplotlib.cycler(color=[ACCENT, WARM, "#2c8a63"]),  # type: ignore[attr-defined]
}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Only measured here, not drawn.
        yield


@contextmanager
def canvas(width: float = 5.2, height: float = 3.5, left: float = 0.75) -> Iterator[Axes]:
    """Margins are fixed, in inches: a layout engine would double the time of each chart."""
    with _styled():
        figure = Figure((width, height))
        yield figure.add_axes(
            (left / width, 0.55 / height, 1 - (left + 0.3) / width, 1 - 0.7 / height)
        )


def as_svg(axes: Axes) -> str:
    text = io.StringIO()
    with _styled():
        cast(Figure, axes.figure).savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]


def require_picture(path: Path) -> None:
    if path.suffix.lower() not in PICTURES:
        raise OddsmithError(f"Cannot draw to {path}. End the name with {', '.join(PICTURES)}.")


def save(axes: Axes, path: Path) -> None:
    with _styled(), replacing(path) as scratch:
        cast(Figure, axes.figure).savefig(scratch, format=path.suffix.lower()[1:], dpi=150)


def metric_against_flagged(
    curves: Mapping[str, tuple[Array, Array]], metric: str, cut: float, spread: Sequence[float] = ()
) -> Axes:
    with canvas(6.4, 3.8) as axes:
        for (name, line), style in zip(curves.items(), ("-", "--"), strict=False):
            axes.plot(*line, style, label=name)
        if spread:
            axes.axvspan(
                spread[0], spread[-1], color=MUTED, alpha=0.2, lw=0, label="90% of best cuts"
            )
        axes.axvline(cut, color=INK, linewidth=1, label="the cut")
        axes.set(xlabel="Rows flagged", ylabel=metric)
        rows = next(iter(curves.values()))[0][-1]
        if 0 < max([cut, *spread]) < rows / 8:  # A rare outcome is decided at the very start.
            axes.set_xlim(0, 6 * max([cut, *spread]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.legend()
    return axes


Lines = Mapping[str, tuple[Array, Array]]


def shares(lines: Lines, across: str, up: str, chance: tuple[float, float]) -> Axes:
    """Both axes run from 0 to 100%. `chance` gives the ends of the line that guessing draws."""
    with canvas(4.2, 3.4) as axes:
        axes.plot((0, 1), chance, ":", color=MUTED, linewidth=1)
        _as_shares(axes, lines, across, up, "-")
        axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))
    return axes


def reliability(lines: Lines) -> Axes:
    with canvas(4.2, 3.4) as axes:
        reach = min(1.02, 1.1 * max(np.max(line) for line in lines.values()))
        axes.plot((0, reach), (0, reach), ":", color=MUTED, linewidth=1)
        _as_shares(axes, lines, "Predicted", "Actual", "o-")
    return axes


def _as_shares(axes: Axes, lines: Lines, across: str, up: str, style: str) -> None:
    for name, line in lines.items():
        axes.plot(*line, style, label=name, markersize=4)
    axes.set(xlabel=across, ylabel=up)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
        axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    if len(lines) > 1:
        axes.legend()


def trials(scores: Sequence[tuple[float, bool]]) -> Axes:
    """Each trial's score, and whether it was stopped early."""
    values, stopped = (np.array(side) for side in zip(*scores, strict=True))
    with canvas() as axes:
        for shown, colour, name in (
            (stopped, MUTED, "stopped early"),
            (~stopped, ACCENT, "all folds"),
        ):
            axes.plot(np.flatnonzero(shown) + 1, values[shown], ".", color=colour, label=name)
        axes.set(xlabel="Trial", ylabel="Score")
        axes.legend()
    return axes


def mean_ranks(ranks: Mapping[str, float], difference: float | None) -> Axes:
    """Two models differ when their bars, each half the critical difference wide, do not overlap."""
    names = sorted(ranks, key=ranks.__getitem__, reverse=True)
    with canvas(5.6, 0.9 + 0.27 * len(names), left=1.9) as axes:
        reach = difference / 2 if difference else None
        axes.errorbar(
            [ranks[n] for n in names], np.arange(len(names)), xerr=reach, fmt="o", capsize=3
        )
        axes.set_yticks(np.arange(len(names)), [shortened(name) for name in names])
        axes.set(xlabel="Mean rank (1 is best)")
    return axes


def box_plot(samples: Mapping[str, Sequence[float]], label: str) -> Axes:
    with canvas() as axes:
        names = [f"{name}\n{len(scores)} trials" for name, scores in samples.items()]
        axes.boxplot(list(samples.values()), tick_labels=names, flierprops={"markersize": 3})
        axes.set(ylabel=label)
    return axes


def shortened(text: str, most: int = 24) -> str:
    """At most that many narrow characters wide, where Chinese or Japanese ones count as two."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    widths = np.cumsum([0, *(2 if ord(character) > 0x2E7F else 1 for character in text)])
    return (
        text if widths[-1] <= most else text[: np.searchsorted(widths, most - 1, "right") - 1] + "…"
    )
