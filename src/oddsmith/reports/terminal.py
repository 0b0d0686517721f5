"""Summaries as one screen of text. Users' text goes in as `Text`, so it is never markup."""

from collections.abc import Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

_FIGURES = {"auc": "AUC", "average_precision": "Average precision", "log_loss": "Log loss"}
_MOST_NAMES = 24


def plain(value: object, style: str = "") -> Text:
    shown = "".join(c if c.isprintable() or c == "\u3000" else repr(c)[1:-1] for c in str(value))
    return Text(shown, style)


def grid(header: Sequence[str], rows: Sequence[Sequence[object]], numeric: bool = True) -> Table:
    table = Table(box=None, show_header=any(header), pad_edge=False, header_style="bold")
    for place, title in enumerate(header):
        justify: Any = "right" if place and numeric else "left"
        table.add_column(plain(title), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def model_screen(summary: dict[str, Any]) -> RenderableType:
    budget = f" of {summary['time_budget']:g} s" if summary["time_budget"] else ""
    heading = (
        f"Recipe {summary['recipe']}, {summary['rows']:,} rows, {summary['seconds']:.1f} s{budget}"
    )
    share = summary["positives"] / summary["rows"]
    members = [
        [m["name"], f"{m['weight']:.0%}", f"{m['auc']:.4f}", f"{m['log_loss']:.4f}"]
        for m in sorted(summary["members"], key=lambda member: -member["weight"])
    ]
    return Group(
        plain(heading, "bold"),
        plain(f"{_positive(summary)} ({summary['positives']:,} rows, {share:.2%})"),
        *_set_aside(summary),
        "",
        _columns(summary["columns"], summary["history"]),
        "",
        grid(["Member", "Weight", "AUC", "Log loss"], members),
        "",
        *_performance(summary, summary["validation"]),
        *(["", *_performance(summary, summary["test"])] if summary["test"] else []),
        *_notes(summary),
    )


def evaluation_screen(result: dict[str, Any]) -> RenderableType:
    heading = plain(f"{_positive(result)}; {result['rows']:,} labelled rows", "bold")
    return Group(heading, *_set_aside(result), "", *_performance(result, result), *_notes(result))


def _positive(summary: dict[str, Any]) -> str:
    return f"Positive class: {summary['target']} = {summary['positive']}"


def _set_aside(summary: dict[str, Any]) -> list[Text]:
    count = summary["unlabelled"]
    return [plain(f"Rows with no label, set aside: {count:,}")] if count else []


def _notes(summary: dict[str, Any]) -> list[Text]:
    return [plain(f"Note: {note}", "yellow") for note in summary["notes"]]


def _columns(kinds: dict[str, str], history: list[str]) -> Table:
    rows, by_kind = (
        [],
        {kind: [n for n in kinds if kinds[n] == kind] for kind in set(kinds.values())},
    )
    for kind, names in sorted(by_kind.items()) + [("history", history)] * bool(history):
        more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
        rows.append([f"{kind} ({len(names)})", ", ".join(names[:_MOST_NAMES]) + more])
    return grid(["Taken for", "Columns"], rows, numeric=False)


def _performance(summary: dict[str, Any], result: dict[str, Any]) -> list[RenderableType]:
    estimates = [
        [title, f"{result[name]:.4f}", "{:.4f} to {:.4f}".format(*result["intervals"][name])]
        for name, title in _FIGURES.items()
    ]
    hits, alarms, misses, passes = (f"{count:,.0f}" for count in result["confusion"].values())
    positive, negative = summary["positive"], summary["negative"]
    return [
        grid([f"On {result['method']}", "Value", "95% interval"], estimates),
        "",
        plain(
            f"Cut at {summary['threshold']:.4g} for {summary['rule']}: flags "
            f"{result['flagged']:.1%}; precision {result['precision']:.3f}, "
            f"recall {result['recall']:.3f}, F1 {result['f1']:.3f}"
        ),
        grid(
            ["", f"Decided {positive}", f"Decided {negative}"],
            [[f"Really {positive}", hits, misses], [f"Really {negative}", alarms, passes]],
        ),
    ]
