"""Sentences and table cells that the screen and the pages share."""

from typing import Any

FOLD_FIGURES = {
    "Rows": ("rows", ","),
    "AUC": ("auc", ".3f"),
    "Predicted": ("mean_probability", ".2%"),
    "Actual": ("positive_rate", ".2%"),
    "Flagged": ("flagged", ".1%"),
    "Precision": ("precision", ".3f"),
    "Recall": ("recall", ".3f"),
}
NO_FIGURES = (
    "Past rows' costs are not kept, so there are no figures for this rule. Evaluate it on "
    "labelled rows, or fit with it."
)


def cells(row: dict[str, Any], figures: dict[str, tuple[str, str]]) -> list[str]:
    return ["" if row[key] is None else format(row[key], form) for key, form in figures.values()]


def cut_in_words(summary: dict[str, Any]) -> str:
    """To follow "flags a row when"."""
    return summary["formula"] or f"probability >= {summary['threshold']:.4g}"


def cost_in_words(result: dict[str, Any]) -> str:
    cost, (low, high) = result["cost"], result["intervals"]["cost"]
    digits = 2 if cost["per_row"] >= 1 else 4

    def money(value: float) -> str:
        return f"{value:,.{digits}f}"

    return (
        f"Decisions cost {money(cost['per_row'])} a row ({money(low)} to {money(high)}), and "
        f"{cost['total']:,.0f} in all. Flagging none costs {money(cost['flagging_none'])} a row, "
        f"and flagging all {money(cost['flagging_all'])}."
    )


def immature_in_words(summary: dict[str, Any]) -> str:
    return (
        f"Rows too young to have their labels on {summary['labels_as_of']}, set aside: "
        f"{summary['immature']:,}. If the labels were drawn later, give --labels-as-of."
    )


def by_kind(columns: dict[str, str]) -> dict[str, list[str]]:
    return {
        kind: [n for n in columns if columns[n] == kind] for kind in sorted({*columns.values()})
    }
