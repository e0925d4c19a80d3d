"""The experiments' figures, plotted from the stored trials."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from sklearn.neighbors import KNeighborsClassifier

from densel.study.experiments.ishibuchi import GAUSSIAN_DATASETS
from densel.study.experiments.ishibuchi.design import (
    DATASET_TITLES,
    MAIN_SETTINGS,
    N_GAUSSIAN_TRAIN,
    sample_gaussians,
)
from densel.study.experiments.ishibuchi.tables import TrialResults
from densel.study.outputs.page import GREY, PRIMARY_COLOUR, SECONDARY_COLOUR, create_figure

_CLASS_COLOURS = (PRIMARY_COLOUR, SECONDARY_COLOUR)
_CLASS_MARKERS = ("o", "^")
_SETTING_COLOURS = {"1-NN": GREY, "gA": PRIMARY_COLOUR, "gB": SECONDARY_COLOUR}
_SETTING_LABELS = {
    "1-NN": "All rows and features",
    "gA": "Chosen under gA",
    "gB": "Chosen under gB",
}
# Suffix of the setting name -> (colour, legend label).
_MUTATION_STYLES = {
    "": ("#009E73", "Biased: 0.1, 0.01"),
    ", unbiased 0.01": ("#7E57A5", "Unbiased: 0.01"),
    ", unbiased 0.1": ("#D55E00", "Unbiased: 0.1"),
}
_MEASURE_LINE_STYLES = {"gA": "-", "gB": "--"}


def plot_example(trials: TrialResults) -> Figure:
    """Plot the selected rows and the 1-NN decision boundary of the two-dimensional example."""
    points = np.array(trials.example["points"])
    labels = np.array(trials.example["labels"])
    note = (
        "Two interlocking classes (our choice). Filled markers are the chosen rows; the line is "
        "the boundary of 1-NN on them. The count is the measure's g; for all rows, leave-one-out. "
        f"One run of {trials.settings['generations']} generations."
    )
    figure = create_figure("A two-dimensional example", note, 2.35)
    ranges = zip(points.min(axis=0) - 0.2, points.max(axis=0) + 0.2, strict=True)
    grid = np.meshgrid(*(np.linspace(low, high, 400) for low, high in ranges))
    grid_points = np.column_stack([coordinates.ravel() for coordinates in grid])
    for axes, name in zip(figure.subplots(1, 3, sharey=True), MAIN_SETTINGS, strict=True):
        selection = trials.example["chosen"][name]
        rows = selection["rows"]
        features = selection["features"]
        classifier = KNeighborsClassifier(1).fit(points[np.ix_(rows, features)], labels[rows])
        regions = classifier.predict(grid_points[:, features]).reshape(grid[0].shape)
        axes.contourf(*grid, regions, [-0.5, 0.5, 1.5], colors=list(_CLASS_COLOURS), alpha=0.1)
        axes.contour(*grid, regions, [0.5], colors="black", linewidths=0.7)
        _plot_classes(axes, points, labels, mfc="none", mew=0.6, ms=3.5)
        _plot_classes(axes, points[rows], labels[rows], mec="black", mew=0.4, ms=4.5)
        axes.set_title(
            f"{_SETTING_LABELS[name]}\n{len(rows)} rows, {selection['g']} of {len(labels)} right"
        )
    return figure


def plot_gaussians(_: TrialResults) -> Figure:
    """Plot the first trial's training rows of the two synthetic datasets."""
    note = (
        "The first trial's training rows. The parameters are our choice: the means are (0, 1) and "
        "(1, 0). The dashed line is the best possible boundary."
    )
    figure = create_figure("The two Gaussian datasets", note, 3.3)
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (name, deviation) in zip(panels, GAUSSIAN_DATASETS.items(), strict=True):
        points, labels = sample_gaussians(name, trial=0)
        _plot_classes(axes, points[:N_GAUSSIAN_TRAIN], labels[:N_GAUSSIAN_TRAIN], ms=4, mew=0)
        axes.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=0.8)
        axes.set_title(f"{DATASET_TITLES[name]}: standard deviation {deviation}")
    return figure


def _plot_classes(axes: Axes, points: np.ndarray, labels: np.ndarray, **style: Any) -> None:
    """Draw `points`, of shape (n_samples, 2), with one colour and marker per class."""
    for label, (colour, marker) in enumerate(zip(_CLASS_COLOURS, _CLASS_MARKERS, strict=True)):
        axes.plot(*points[labels == label].T, marker, color=colour, **style)
    axes.set(xlabel="x1", ylabel="x2", aspect="equal")
    axes.label_outer()


def plot_mutation(trials: TrialResults) -> Figure:
    """Plot the number of selected rows per generation, under biased and unbiased mutation."""
    note = (
        "The rows in each generation's best genome, as a mean over the trials, on a log scale. "
        "Biased mutation drops a row with probability 0.1 and adds one with 0.01; the unbiased "
        f"settings (our choice) use one probability both ways. {trials.basis}"
    )
    # At least one panel stays empty, for the legend.
    n_panel_rows = len(trials.datasets) // 4 + 1
    figure = create_figure("Biased against unbiased mutation", note, 0.4 + 1.8 * n_panel_rows)
    panels = figure.subplots(n_panel_rows, 4, squeeze=False).ravel()
    for axes, dataset in zip(panels, trials.datasets, strict=False):
        for measure, line_style in _MEASURE_LINE_STYLES.items():
            for suffix, (colour, _) in _MUTATION_STYLES.items():
                curves = trials.get_records(dataset, measure + suffix, "training")["curve"].tolist()
                generations = np.arange(len(curves[0])) * trials.settings["curve_step"]
                axes.plot(generations, np.mean(curves, axis=0), color=colour, ls=line_style, lw=1)
        axes.set(title=DATASET_TITLES[dataset], xlabel="Generation", yscale="log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(axis="y")
    for axes in panels[: len(trials.datasets) : 4]:
        axes.set_ylabel("Rows kept")
    for axes in panels[len(trials.datasets) :]:
        axes.set_axis_off()
    handles = [
        Line2D([], [], color=colour, label=label) for colour, label in _MUTATION_STYLES.values()
    ]
    for measure, line_style in _MEASURE_LINE_STYLES.items():
        handles.append(Line2D([], [], color=GREY, ls=line_style, lw=1, label=measure))
    panels[-1].legend(handles=handles, loc="center", fontsize=7.5).set_in_layout(False)
    return figure


def plot_accuracy(trials: TrialResults) -> Figure:
    """Plot the training and test accuracies, and the numbers of selected rows and features."""
    note = (
        "Training accuracy is each setting's own measure; for all rows, leave-one-out. Bars: one "
        f"standard deviation over the trials. {trials.basis}"
    )
    figure = create_figure("Training and test data", note, 3.7)
    panels = figure.subplots(1, 4, sharey=True, width_ratios=(3, 3, 2, 2))
    _plot_means(panels[0], trials, "training", "g", "Training accuracy")
    _plot_means(panels[1], trials, "test", "test", "Test accuracy")
    _plot_means(panels[2], trials, "training", "rows", "Rows kept")
    _plot_means(panels[3], trials, "training", "features", "Features kept")
    panels[1].sharex(panels[0])
    panels[0].autoscale(axis="x")
    panels[2].set_xscale("log")
    panels[2].xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    panels[3].set_xlim(left=0)
    _add_legend(figure)
    return figure


def plot_network(trials: TrialResults) -> Figure:
    """Plot a neural network's test accuracy after training on the selected subset or all data."""
    note = (
        "Our choices: a network of 10 tanh units; 10 folds for all the real datasets. Bars: one "
        f"standard deviation over the trials. {trials.basis}"
    )
    figure = create_figure("Effect on a neural network", note, 3.7)
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    _plot_means(left, trials, "tenfold", "network", "The network's test accuracy")
    _plot_means(right, trials, "tenfold", "test", "1-NN's test accuracy, on the same folds")
    _add_legend(figure)
    return figure


def _plot_means(axes: Axes, trials: TrialResults, split: str, column: str, xlabel: str) -> None:
    """Draw the mean and standard deviation of `column` per dataset and main setting."""
    y_positions = np.arange(len(trials.datasets))
    for offset, name, marker in zip((-0.22, 0, 0.22), MAIN_SETTINGS, "soD", strict=True):
        samples = [trials.get_records(dataset, name, split)[column] for dataset in trials.datasets]
        axes.errorbar(
            [sample.mean() for sample in samples],
            y_positions + offset,
            xerr=np.nan_to_num([sample.std() for sample in samples]),
            fmt=marker,
            color=_SETTING_COLOURS[name],
            ms=3.5,
            linewidth=1,
            label=_SETTING_LABELS[name],
        )
    for y in y_positions[::2]:
        axes.axhspan(y - 0.5, y + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    axes.set_yticks(y_positions, [DATASET_TITLES[dataset] for dataset in trials.datasets])
    axes.set(xlabel=xlabel, ylim=(len(y_positions) - 0.5, -0.5))
    axes.grid(axis="x")


def _add_legend(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="upper right", ncols=3, columnspacing=0.8, handletextpad=0.3)


PLOT_FUNCTIONS = {
    "example": plot_example,
    "gaussians": plot_gaussians,
    "mutation": plot_mutation,
    "accuracy": plot_accuracy,
    "network": plot_network,
}
