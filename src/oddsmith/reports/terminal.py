"""Summaries as one screen of text. Users' text goes in as `Text`, so it is never markup."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from oddsmith.reports import wording
from oddsmith.reports.comparison import METRICS
from oddsmith.reports.drift import SOME
from oddsmith.reports.groups import GROUP_FIGURES

_FIGURES = {"auc": "AUC", "average_precision": "Average precision", "log_loss": "Log loss"}
_MOST_NAMES = 24
_MOST_DRIFTED = 8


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
    parts: list[RenderableType] = [
        plain(f"{_positive(result)}; {result['rows']:,} labelled rows", "bold"),
        *_set_aside(result),
        "",
    ]
    if result["auc"] is None:
        parts.append(plain(f"{_cut(result)}: flags {result['flagged']:.1%}"))
    else:
        parts += _performance(result, result)
    drift = result["drift"]
    moved = [c for c in drift["columns"] if c["psi"] >= SOME or c["unseen"] >= 0.01][:_MOST_DRIFTED]
    parts += [
        "",
        plain(f"Drift: the score's PSI is {drift['score_psi']:.3f} (under {SOME} is little)"),
    ]
    if moved:
        rows = [
            [c["column"], f"{c['psi']:.3f}", f"{c['unseen']:.1%}", f"{c['missing']:.1%}"]
            for c in moved
        ]
        parts.append(grid(["Column", "PSI", "Unseen", "Missing"], rows))
    for title, groups in (
        (result["period_column"], result["periods"]),
        (result["by"], result["groups"]),
    ):
        if len(groups) > (title != result["by"]):
            parts += [
                "",
                grid(
                    [title, *GROUP_FIGURES],
                    [[g["group"], *wording.cells(g, GROUP_FIGURES)] for g in groups],
                ),
            ]
    return Group(*parts, *_notes(result))


def _positive(summary: dict[str, Any]) -> str:
    return f"Positive class: {summary['target']} = {summary['positive']}"


def _set_aside(summary: dict[str, Any]) -> list[Text]:
    count = summary["unlabelled"]
    lines = [f"Rows with no label, set aside: {count:,}"] * bool(count)
    lines += [wording.immature_in_words(summary)] if summary["immature"] else []
    return list(map(plain, lines))


def _notes(summary: dict[str, Any]) -> list[Text]:
    return [plain(f"Note: {note}", "yellow") for note in summary["notes"]]


def _columns(kinds: dict[str, str], history: list[str]) -> Table:
    rows = []
    for kind, names in [*wording.by_kind(kinds).items()] + [("history", history)] * bool(history):
        more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
        rows.append([f"{kind} ({len(names)})", ", ".join(names[:_MOST_NAMES]) + more])
    return grid(["Taken for", "Columns"], rows, numeric=False)


def _performance(summary: dict[str, Any], result: dict[str, Any]) -> list[RenderableType]:
    estimates = [
        [title, f"{result[name]:.4f}", "{:.4f} to {:.4f}".format(*result["intervals"][name])]
        for name, title in _FIGURES.items()
    ]
    table = grid([f"On {result['method']}", "Value", "95% interval"], estimates)
    parts: list[RenderableType] = [table]
    if "wss_95" in result:
        found = ", ".join(f"{result['recall_curve'][n][1]:.0%} by {5 * n}%" for n in (1, 2, 4, 10))
        parts.append(plain(f"WSS@95 is {result['wss_95']:.3f}. Reading best first finds {found}"))
    parts += ["", *_at_cut(summary, result)]
    if result["folds"]:
        rows = [[f["from"][:16], *wording.cells(f, wording.FOLD_FIGURES)] for f in result["folds"]]
        parts += ["", grid(["Fold from", *wording.FOLD_FIGURES], rows)]
    return parts


def _cut(summary: dict[str, Any]) -> str:
    if summary["formula"]:
        return f"Cut where {summary['formula']}"
    return f"Cut at {summary['threshold']:.4g}"


def _at_cut(summary: dict[str, Any], result: dict[str, Any]) -> list[RenderableType]:
    opening = f"{_cut(summary)} for {summary['rule']}"
    if result["confusion"] is None:
        return [plain(f"{opening}. {wording.NO_FIGURES}")]
    hits, alarms, misses, passes = (f"{count:,.0f}" for count in result["confusion"].values())
    positive, negative = summary["positive"], summary["negative"]
    shown = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
    shown |= {"macro_f1": "Macro F1"} if "macro" in summary["rule"].lower() else {}
    share = "{:.1%} ({:.1%} to {:.1%})".format(result["flagged"], *result["intervals"]["flagged"])
    values = [f"{result[name]:.3f}" for name in shown]
    intervals = ["{:.3f} to {:.3f}".format(*result["intervals"][name]) for name in shown]
    return [
        plain(f"{opening}: flags {share}"),
        grid(["", *shown.values()], [["Value", *values], ["95% interval", *intervals]]),
        *([plain(wording.cost_in_words(result))] if result["cost"] else []),
        grid(
            ["", f"Decided {positive}", f"Decided {negative}"],
            [[f"Really {positive}", hits, misses], [f"Really {negative}", alarms, passes]],
        ),
    ]


def decision_screen(result: dict[str, Any]) -> RenderableType:
    method = f" ({result['method']})" if result["method"] else ""
    cut = result["formula"] or f"Threshold {result['threshold']:.6g}"
    lines: list[RenderableType] = [
        plain(
            f"{cut} for {result['rule']}{method} flags "
            f"{result['flagged']:,} of {result['rows']:,} rows as {result['positive']}",
            "bold",
        )
    ]
    if result["set_aside"]:
        lines.append(plain(f"Rows with no label or score, set aside: {result['set_aside']:,}"))
    if spread := result["spread"]:
        low, _, high = spread["flagged"]
        lines.append(plain(f"By luck alone, 90% of best cuts flag {low:,.0f} to {high:,.0f} rows"))
    if hedge := result["hedge"]:
        lines.append(
            plain(
                "Hedge: flag {:,.0f} and {:,.0f}; ".format(*hedge["flagged"])
                + f"the better is expected to score {hedge['expected_best']:.4f}, "
                f"against {hedge['expected_single']:.4f} for one cut"
            )
        )
    if labelled := result["labelled"]:
        metric = f": {result['rule']} is {labelled['metric']:.4f}" if "metric" in labelled else ""
        title = f"On the labelled rows, each by a cut chosen without it{metric}"
        lines += ["", plain(title, "bold"), *_at_cut(result, labelled)]
    return Group(*lines, *_notes(result), *(plain(f"Wrote {path}") for path in result["files"]))


def comparison_screen(summary: dict[str, Any]) -> RenderableType:
    parts: list[RenderableType] = []
    for name, file in summary["files"].items():
        models = file["models"]
        heading = (
            f"{name}: {file['rows']:,} rows, positive class {file['positive']}; nested validation"
        )
        rows = [
            [model, *(f"{one['nested'][m]:.3f}" for m in METRICS)] for model, one in models.items()
        ]
        titles = [title[:4] + "." if len(title) > 7 else title for title in METRICS.values()]
        parts += [plain(heading, "bold"), grid(["Model", *titles], rows)]
        shortcut = [
            [
                model,
                *(
                    f"{one[k][m]:.3f}"
                    for k in ("optimistic", "optimistic_best_fold")
                    for m in ("accuracy", "f1")
                ),
            ]
            for model, one in models.items()
            if one["optimistic"]
        ]
        if shortcut:
            parts += [
                "",
                grid(
                    ["Optimistic: on the tuning folds", "Accuracy", "F1", "Best fold", "Its F1"],
                    shortcut,
                ),
            ]
        boxes = [
            [model, len(scores), *(f"{q:.3f}" for q in np.quantile(scores, np.linspace(0, 1, 5)))]
            for model, one in models.items()
            if (scores := one["trial_scores"])
        ]
        if boxes:
            parts += [
                "",
                grid(["Trial accuracy", "Trials", "Least", "25%", "Median", "75%", "Best"], boxes),
            ]
        parts += _notes(
            {
                "notes": [
                    f"{m}: {'; '.join(one['notes'])}." for m, one in models.items() if one["notes"]
                ]
            }
        )
        parts.append("")
    if ranks := summary["ranks"]:
        order = sorted(ranks["auc"]["mean_ranks"], key=ranks["auc"]["mean_ranks"].get)
        rows = [
            [model, *(f"{one['mean_ranks'][model]:.2f}" for one in ranks.values())]
            for model in order
        ]
        parts.append(grid(["Mean rank", *(METRICS[metric] for metric in ranks)], rows))
        parts += [plain(f"{METRICS[metric]}: {one['verdict']}") for metric, one in ranks.items()]
    return Group(*parts, *map(plain, summary["meanings"].values()))
