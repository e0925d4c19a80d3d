"""Figures beyond the paper's, which compare methods with a random sample of the same size."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from densel.study.optional_dependencies import require_study_extra
from densel.study.outputs.digest import HEADINGS, SAME_SIZE_METHODS, Digest
from densel.study.outputs.page import (
    GREY,
    MARKERS,
    METRIC_LABELS,
    create_figure,
    create_placeholder_figure,
    get_method_colours,
)
from densel.study.outputs.significance import (
    compute_critical_difference,
    compute_mean_ranks,
    run_friedman_test,
)

with require_study_extra():
    from scikit_posthocs import critical_difference_diagram

_COMPARED_METHODS = ("Random", *SAME_SIZE_METHODS)


def plot_gains(digest: Digest) -> Figure:
    """Plot the gain over Random in each accuracy metric, by dataset and by classifier."""
    title = "Accuracy gained over stratified random sampling"
    basis = digest.describe_basis(_COMPARED_METHODS)
    methods = digest.list_methods(SAME_SIZE_METHODS) + digest.custom_methods
    if not (methods and digest.has_method("Random")):
        return create_placeholder_figure(title, "Random, and another method of its size", basis)
    caption = (
        "Random keeps as many rows as F65, in the classes' own proportions, as do Greedy and "
        "Representative. RMHC starts from them. Matched is a random sample with F65's count of "
        "each class. Dots: the datasets. "
        "Large markers and bars: the mean and its 95% interval over datasets."
    )
    note = f"{caption} {digest.describe_size_differences()} {basis}"
    figure = create_figure(title, note, 0.7 + 2.5 * len(digest.accuracy_metrics))
    widths = (1.7 * len(methods), len(digest.classifiers))
    grid = figure.subplots(len(digest.accuracy_metrics), 2, width_ratios=widths, squeeze=False)
    for metric, (dataset_axes, classifier_axes) in zip(digest.accuracy_metrics, grid, strict=True):
        _draw_gains(dataset_axes, classifier_axes, digest, methods, metric)
    classifier_axes.legend(
        loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=4, columnspacing=0.6, handletextpad=0
    )
    return figure


def _draw_gains(
    dataset_axes: Axes, classifier_axes: Axes, digest: Digest, methods: list[str], metric: str
) -> None:
    """Draw the gains of `methods` over Random in `metric`, in percentage points."""
    accuracy = digest.by_dataset(metric)
    colours = get_method_colours(methods)
    tick_labels = []
    # Each method's first row is the mean over classifiers, followed by a row per classifier.
    tests = pd.concat(
        digest.compare(methods, "Random", metric, name) for name in (None, *digest.classifiers)
    )
    for position, (method, marker) in enumerate(zip(methods, cycle(MARKERS))):
        rows = tests[tests["method"] == method]
        means = 100 * rows["difference"].to_numpy()
        half_widths = 100 * (rows["high"] - rows["difference"]).fillna(0).to_numpy()
        style = {"fmt": marker, "color": colours[method], "markersize": 3.5, "linewidth": 1.1}
        dataset_gains = 100 * (accuracy[method] - accuracy["Random"])
        jittered_x = position - 0.1 + np.linspace(-0.14, 0.14, len(dataset_gains))
        dataset_axes.plot(
            jittered_x, dataset_gains, ".", color=colours[method], alpha=0.55, markersize=5, mew=0
        )
        dataset_axes.errorbar(position + 0.2, means[0], half_widths[0], **style)
        tick_labels.append(f"{method}\n{means[0]:+z.1f}")
        shift = 0.7 / len(methods) * (position - (len(methods) - 1) / 2)
        classifier_axes.errorbar(
            np.arange(len(means) - 1) + shift, means[1:], half_widths[1:], label=method, **style
        )
    dataset_axes.set_xticks(
        range(len(methods)), tick_labels, fontsize=7 if len(methods) < 6 else 5.5
    )
    dataset_axes.set(
        title=f"{METRIC_LABELS[metric]}: mean of the seven classifiers",
        ylabel="Gain (percentage points)",
    )
    classifier_axes.set_xticks(
        range(len(digest.classifiers)),
        digest.classifiers,
        fontsize=7,
        rotation=45 if len(digest.classifiers) > 7 else 0,
    )
    classifier_axes.set_title("Each classifier")
    for axes in (dataset_axes, classifier_axes):
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=1)
        axes.grid(axis="y")


def plot_mean_ranks(digest: Digest) -> Figure:
    """Plot a critical difference diagram for each accuracy metric and for HDC."""
    title = "Mean ranks at F65's size (1 is best)"
    basis = digest.describe_basis(_COMPARED_METHODS)
    methods = digest.list_methods(_COMPARED_METHODS) + digest.custom_methods
    metrics = [*digest.accuracy_metrics, "hdc"]
    if len(methods) < 2 or digest.n_datasets < 2:
        return create_placeholder_figure(
            title, f"two datasets, and two of {', '.join(_COMPARED_METHODS)}", basis
        )
    caption = "A black bar joins methods that Nemenyi's test cannot tell apart at the 5% level."
    figure = create_figure(
        title, f"{caption} {digest.describe_size_differences()} {basis}", 0.3 + 1.5 * len(metrics)
    )
    for axes, metric in zip(figure.subplots(len(metrics)), metrics, strict=True):
        scores = digest.by_dataset(metric)[methods].dropna()
        ranks = compute_mean_ranks(scores)
        threshold = compute_critical_difference(len(methods), len(scores))
        is_not_significant = (
            np.abs(np.subtract.outer(ranks.to_numpy(), ranks.to_numpy())) <= threshold
        )
        critical_difference_diagram(
            ranks,
            pd.DataFrame(is_not_significant.astype(float), methods, methods),
            ax=axes,
            label_fmt_left="{label} ({rank:.2f}) ",
            label_fmt_right=" ({rank:.2f}) {label}",
            color_palette={method: get_method_colours(methods)[method] for method in methods},
            crossbar_props={"marker": "|", "linewidth": 2.5},
        )
        axes.set_xticks(range(1, len(methods) + 1))
        axes.set_xlim(1 - 0.3 * len(methods), 1.3 * len(methods))
        axes.spines["top"].set(visible=True, bounds=(1, len(methods)))
        axes.margins(y=0.15)
        axes.set_title(
            f"{HEADINGS[metric]}: critical difference {threshold:.2f}, "
            f"Friedman's p = {run_friedman_test(scores):.2g}",
            y=1.12,
        )
    return figure
