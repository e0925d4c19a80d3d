"""The plot of score against subset size."""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
lazy from matplotlib import pyplot

from densel.report.text import BASELINE_TITLES, ReportFormatter

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
PANEL_SIZE_INCHES = (4.8, 3.4)
_GREY = "#6b7480"
_MARKERS = "os^D"
_MAX_PANEL_COLUMNS = 3


def create_panels(n_panels: int) -> list[Any]:
    """Return `n_panels` axes on a grid in a new pyplot figure."""
    n_columns = min(n_panels, _MAX_PANEL_COLUMNS)
    n_rows = math.ceil(n_panels / _MAX_PANEL_COLUMNS)
    width, height = PANEL_SIZE_INCHES
    figure = pyplot.figure(figsize=(width * n_columns, height * n_rows), layout="constrained")
    return [figure.add_subplot(n_rows, n_columns, index + 1) for index in range(n_panels)]


def plot_learning_curve(formatter: ReportFormatter, model: str, metric: str, ax: Any) -> None:
    """Plot `metric` against subset size on `ax`, for each sampler and for the baselines."""
    full_row, *subset_rows, constant_row = formatter.get_summary_rows(model, metric)
    curve = formatter.get_curve(model, metric)
    handles = ax.plot(curve.rows, curve.score, "o-", color=_GREY, markersize=3, linewidth=1)
    labels = ["random"]
    methods = dict.fromkeys(row.method for row in subset_rows if row.method not in BASELINE_TITLES)
    for index, method in enumerate(methods):
        rows = [row for row in subset_rows if row.method == method]
        rows.sort(key=lambda row: row.rows)
        colour = COLOURS[index % len(COLOURS)]
        marker = _MARKERS[index // len(COLOURS) % len(_MARKERS)]
        handles.append(_plot_sampler(formatter, rows, colour, marker, ax))
        labels.append(method)
    handles.append(ax.axhline(full_row.score, color="black", linestyle="--", linewidth=1))
    labels.append("all rows")
    if model != "none":
        y_limits = ax.get_ylim()
        handles.append(ax.axhline(constant_row.score, color=_GREY, linestyle="-.", linewidth=1))
        labels.append(f"constant: {formatter.format_score(constant_row.score, metric)}")
        # Including a distant constant baseline in the range would flatten the curves.
        if abs(constant_row.score - np.mean(y_limits)) > np.ptp(y_limits):
            ax.set_ylim(y_limits)
    ax.set(xscale="log", xlabel="training rows")
    n_decades = np.log10(curve.rows.max() / curve.rows.min())
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if n_decades < 1.5 else (1,)))
    ax.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_ylabel(formatter.metrics[metric].title, parse_math=False)
    ax.set_title("" if model == "none" else model, loc="left", parse_math=False)
    with mpl.rc_context({"text.parse_math": False}):
        ax.legend(handles, labels, frameon=False, fontsize=9)


def _plot_sampler(
    formatter: ReportFormatter, rows: list[Any], colour: str, marker: str, ax: Any
) -> Any:
    """Plot one sampler's summary `rows`, and return the legend handle.

    An error bar is the confidence interval of the difference from the random baseline. A dotted
    line extends to the equivalent sample size.
    """
    sizes, scores, margins = np.array(
        [(row.rows, row.score, row.vs_random_high - row.vs_random) for row in rows]
    ).T
    handle = ax.errorbar(sizes, scores, margins, color=colour, marker=marker, capsize=2)
    for row in rows:
        if formatter.has_equivalent_size(row):
            ax.plot([row.rows, row.worth], [row.score, row.score], ":", color=colour, linewidth=1)
            ax.annotate(
                f"{row.worth / row.rows:.1f}\N{MULTIPLICATION SIGN}",
                (row.rows, row.score),
                xytext=(-5, 4),
                textcoords="offset points",
                ha="right",
                color=colour,
                fontsize=9,
            )
    return handle
