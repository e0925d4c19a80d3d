"""The table and figure that compare each method with its control, a random sample of its size."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from densel.study.outputs.digest import DENSITY_METHODS, HEADINGS, Digest
from densel.study.outputs.markup import ResultTable
from densel.study.outputs.page import (
    GREY,
    METRIC_LABELS,
    create_figure,
    create_placeholder_figure,
    get_method_colours,
)
from densel.study.outputs.scatter_labels import ScatterLabeller
from densel.study.outputs.significance import apply_bonferroni, run_paired_test

_CONTROL_NOTE = (
    "A method's control is a stratified random sample of as many rows as it kept of each fold. "
    "At F65's size, that is Random."
)
_NO_CONTROLS_NOTE = "These results hold no controls."
_GAIN_COLUMNS = ["control", "gain", "low", "high", "wins", "ties", "losses", "p"]
_UNLABELLED_METHODS = set(DENSITY_METHODS) - {"F50", "F65", "F80", "F95"}


def compute_control_gains(digest: Digest, metric: str) -> pd.DataFrame:
    """Return each method's gain in `metric` over its control, in descending order of gain."""
    tests = {}
    for method in digest.controls.list_methods():
        control = digest.controls.by_dataset(metric)[method].dropna()
        test = run_paired_test(digest.by_dataset(metric)[method][control.index], control)
        tests[method] = [
            control.mean(),
            *test.difference,
            test.wins,
            test.ties,
            test.losses,
            test.p,
        ]
    frame = pd.DataFrame.from_dict(tests, orient="index", columns=_GAIN_COLUMNS).rename_axis(
        "method"
    )
    frame["p"] = apply_bonferroni(frame["p"], len(frame))
    return frame.sort_values("gain", ascending=False, kind="stable")


def make_leaderboard_table(digest: Digest, selections: pd.DataFrame) -> ResultTable:
    """Return the table of gains over the controls. `selections` is `Results.selections`."""
    gains = compute_control_gains(digest, "acc")
    balanced_gains = compute_control_gains(digest, "balanced_acc")
    values = (
        digest.means.loc[gains.index, ["rr", "acc"]]
        .join(gains.drop(columns=["ties", "losses"]))
        .join(balanced_gains[["gain", "low", "high"]].add_prefix("balanced_"))
    )
    seconds = digest.compute_median_seconds(selections).groupby("method").mean()
    values["seconds"] = seconds.reindex(values.index)
    basis = digest.describe_basis()
    return ResultTable(
        "Accuracy gained over a random sample of the same size",
        values.rename_axis("method").reset_index(),
        f"{_NO_CONTROLS_NOTE} {basis}" if values.empty else basis,
        f"{_CONTROL_NOTE} Low and High bound a gain's 95% interval over datasets. W: datasets "
        "won. p: Wilcoxon's signed-rank test, with Bonferroni's correction for the methods. "
        "Balanced: the gain in balanced accuracy, which evening out the classes also raises. "
        "Seconds: processor time to select from one fold, the mean over datasets. A smaller "
        "subset has more to gain, so read RR and ACC too.",
        HEADINGS | {"balanced_gain": "Balanced", "balanced_low": "Low", "balanced_high": "High"},
    )


def plot_reduction(digest: Digest) -> Figure:
    """Plot each accuracy metric against the reduction rate, above the gains over the controls."""
    title = "Accuracy against reduction"
    basis = digest.describe_basis()
    methods = [method for method in digest.list_methods() if method != "Full"]
    if not methods:
        return create_placeholder_figure(
            title, "a small dataset, and a method other than Full", basis
        )
    ranked_methods = list(compute_control_gains(digest, "acc").index)
    caption = (
        f"{_CONTROL_NOTE} Hollow circles: the controls. Bars: the 95% interval over datasets."
        if ranked_methods
        else _NO_CONTROLS_NOTE
    )
    heights = [3.6, 0.7 + 0.13 * len(ranked_methods)] if ranked_methods else [3.6]
    figure = create_figure(
        title, f"{caption} The blue line joins Fw's weights. {basis}", sum(heights)
    )
    grid = figure.subplots(
        len(heights), len(digest.accuracy_metrics), squeeze=False, height_ratios=heights
    )
    for metric, column_axes in zip(digest.accuracy_metrics, grid.T, strict=True):
        _draw_accuracy(column_axes[0], digest, methods, metric)
        if ranked_methods:
            _draw_gains(
                column_axes[1], digest, compute_control_gains(digest, metric).loc[ranked_methods]
            )
    figure.draw_without_rendering()
    for metric, axes in zip(digest.accuracy_metrics, grid[0], strict=True):
        points = _compute_points(digest, metric).loc[methods]
        labeller = ScatterLabeller(axes, points.to_numpy())
        for method in methods:
            if method not in _UNLABELLED_METHODS:
                labeller.add_callout(
                    tuple(points.loc[method]), method, get_method_colours(methods)[method]
                )
    return figure


def _transform_reduction_rate(rr: np.ndarray) -> np.ndarray:
    """Return the x coordinate of the reduction rates `rr`. Halving the subset size adds 1."""
    return -np.log2(np.maximum(1 - rr, 1e-4))


def _compute_points(digest: Digest, metric: str) -> pd.DataFrame:
    """Return each method's plot coordinates: its transformed reduction rate and `metric`."""
    return pd.DataFrame(
        {"x": _transform_reduction_rate(digest.means["rr"]), "y": digest.means[metric]}
    )


def _get_marker_style(digest: Digest, method: str) -> dict:
    """Return the colour and marker of `method`, which is a star for a custom method."""
    marker, size = ("*", 8) if method in digest.custom_methods else ("o", 4)
    return {
        "color": get_method_colours(digest.list_methods())[method],
        "marker": marker,
        "markersize": size,
    }


def _draw_accuracy(axes: Axes, digest: Digest, methods: list[str], metric: str) -> None:
    """Draw `metric` against the reduction rate, with each method joined to its control."""
    points = _compute_points(digest, metric)
    if "Full" in points.index:
        axes.axhline(points["y"]["Full"], color=GREY, linewidth=0.7, linestyle="--", label="Full")
        axes.legend(loc="lower left")
    axes.plot(
        *points.loc[digest.list_methods(DENSITY_METHODS)].to_numpy().T, linewidth=0.6, alpha=0.5
    )
    for method in methods:
        x, y = points.loc[method]
        if digest.controls.has_method(method):
            control = digest.controls.means[metric][method]
            axes.plot([x, x], [control, y], "o-", color=GREY, mfc="white", ms=3, lw=0.4, mew=0.6)
        axes.plot(x, y, zorder=3, **_get_marker_style(digest, method))
    rates = np.array([0, 0.5, 0.75, 0.9, 0.95, 0.98, 0.99, 0.999])
    rates = rates[_transform_reduction_rate(rates) < points["x"].max() + 0.5]
    axes.set_xticks(_transform_reduction_rate(rates), [f"{rate:g}" for rate in rates])
    axes.set(title=METRIC_LABELS[metric], xlabel=METRIC_LABELS["rr"])
    axes.margins(0.08)
    axes.grid()


def _draw_gains(axes: Axes, digest: Digest, gains: pd.DataFrame) -> None:
    """Draw each row of `gains` with its confidence interval, in percentage points."""
    for position, (method, row) in enumerate(gains.iterrows()):
        half_width = np.nan_to_num(100 * (row["high"] - row["gain"]))
        axes.errorbar(
            100 * row["gain"], position, xerr=half_width, lw=1, **_get_marker_style(digest, method)
        )
    axes.set_yticks(range(len(gains)), gains.index, fontsize=7)
    axes.set(xlabel="Gain over its control (percentage points)", ylim=(len(gains) - 0.4, -0.6))
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    axes.grid(axis="x")
