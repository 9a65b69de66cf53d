"""The report's figures. They hold no text of a user's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from cfdb.evaluation.evaluate import Evaluation
from cfdb.sources.registry import METHODS

# Okabe and Ito's palette, which color-blind readers can tell apart.
_PALETTE = "#0072b2", "#56b4e9", "#009e73", "#e69f00", "#cc79a7", "#777777"
_COLORS = dict(zip(METHODS, _PALETTE, strict=True))
# The hybrid is wider, or it would hide behind the method that it follows most.
_LINES: dict[str, dict[str, Any]] = {
    method: {"color": color, "label": method, "linewidth": 4 if method == "hybrid" else 1.5}
    for method, color in _COLORS.items()
}
_HISTORY_GROUPS = 5

LABELS = {
    "ndcg": "nDCG",
    "recall": "Recall",
    "precision": "Precision",
    "coverage": "Coverage",
    "novelty": "Novelty",
    "filler": "Filler",
    "rmse": "RMSE",
    "mae": "MAE",
}


def _panels(titles: Sequence[str], columns: int, height: float) -> tuple[Figure, list[Axes]]:
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(10, rows * height), layout="constrained")
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(len(titles))]
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(title, loc="left", fontsize=11)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="#eeeeee")
    return figure, panels


def _title(metric: str) -> str:
    return LABELS[metric] + (" (lower is better)" if metric in ("rmse", "mae") else "")


def beside_rivals(result: Evaluation) -> Figure:
    rows = result.comparison
    parts = rows[rows["rival"] | (rows["list"] == result.plan.methods[0])].groupby("part")
    figure, panels = _panels([f"nDCG on {part}" for part, _ in parts], 1, 1.5)
    for panel, (_, part) in zip(panels, parts, strict=True):
        colors = [_COLORS.get(name, "#aaaaaa") for name in part["list"]]
        margins = [part["ndcg"] - part["low"], part["high"] - part["ndcg"]]
        panel.barh(part["list"], part["ndcg"], xerr=margins, color=colors)
        panel.set_axisbelow(True)
        panel.invert_yaxis()
    return figure


def side_by_side(result: Evaluation) -> Figure:
    table = result.table.drop(columns="filler", errors="ignore")
    methods = list(table.index)
    titles = [_title(metric) for metric in table.columns]
    figure, panels = _panels(titles, min(len(titles), 4 if len(titles) > 6 else 3), 2.3)
    for panel, metric in zip(panels, table.columns, strict=True):
        panel.axvline(table[metric]["baseline"], color=_COLORS["baseline"], linestyle=":")
        for score in result.scores[result.scores["metric"] == metric].to_dict("records"):
            place, color = methods.index(score["method"]), _COLORS[score["method"]]
            panel.plot([score["low"], score["high"]], [place, place], color=color, linewidth=2)
            panel.plot(score["value"], place, "o", color=color)
        panel.set_yticks(range(len(methods)), methods)
        panel.set_ylim(len(methods) - 0.5, -0.5)
        panel.locator_params(axis="x", nbins=3)
    return figure


def by_history(result: Evaluation) -> Figure:
    users = result.by_user
    edges = np.unique(np.quantile(users["history"], np.arange(_HISTORY_GROUPS) / _HISTORY_GROUPS))
    users = users.assign(group=pd.factorize(np.digitize(users["history"], edges), sort=True)[0])
    spans = users.groupby("group")["history"].agg(["min", "max"]).to_numpy()
    grouped, curves = users.groupby(["group", "method"]), {}
    if "ndcg" in users:
        curves["ndcg"] = grouped["ndcg"].mean()
    if "tested" in users:
        curves["rmse"] = (grouped["squared_error"].sum() / grouped["tested"].sum()) ** 0.5
    figure, panels = _panels([_title(metric) for metric in curves], len(curves), 3.6)
    for panel, curve in zip(panels, curves.values(), strict=True):
        for method in result.table.index:
            panel.plot(curve.unstack()[method], "o-", **_LINES[method])
        labels = [f"{low:,}" if low == high else f"{low:,} to\n{high:,}" for low, high in spans]
        panel.set_xticks(range(len(spans)), labels)
        panel.set_xlabel("The user's training ratings and events")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def popularity_bias(result: Evaluation) -> Figure:
    figure, (panel,) = _panels(["Share of all rows that the most rated items take"], 1, 3.6)
    places = np.unique(np.geomspace(1, len(result.items), 200).round().astype(int))
    shares = result.items[["test_likes", *result.table.index]].cumsum().iloc[places - 1]
    shares /= shares.iloc[-1]
    for method in result.table.index:
        panel.plot(places, shares[method], **_LINES[method])
    panel.plot(places, shares["test_likes"], "k--", label="held-out likes")
    panel.set_xscale("log")
    panel.set_xlabel("Number of items, most rated first")
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right upper", frameon=False)
    return figure
