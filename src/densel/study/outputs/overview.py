"""Figures 2 to 5: the paper's methods over all the small datasets."""

import numpy as np
from matplotlib.figure import Figure

from densel.study.outputs.digest import (
    DENSITY_METHODS,
    PAPER_INDICES,
    PAPER_METHODS,
    PAPER_SEVEN,
    Digest,
)
from densel.study.outputs.page import (
    GREY,
    METHOD_COLOURS,
    METRIC_LABELS,
    PRIMARY_COLOUR,
    create_figure,
    create_placeholder_figure,
    get_method_colours,
)
from densel.study.outputs.scatter_labels import ScatterLabeller

_PAPER_METHOD_REQUIREMENT = "a small dataset and one of the paper's methods"


def plot_trade_off(digest: Digest) -> Figure:
    """Plot figure 2: HDC against RR, with each method's ACC and E."""
    title = "Figure 2. Mean performance of each method"
    basis = digest.describe_basis(PAPER_METHODS)
    methods = digest.list_methods(PAPER_METHODS)
    if digest.custom_methods:
        # Random outperforms the competing methods here, so it is a necessary baseline.
        methods += digest.list_methods(["Random"]) + digest.custom_methods
    means = digest.means.loc[methods]
    if means.empty:
        return create_placeholder_figure(title, _PAPER_METHOD_REQUIREMENT, basis)
    caption = (
        "Above each marker: accuracy (ACC), the mean of seven classifiers. Boxed: efficiency (E)."
    )
    figure = create_figure(title, f"{caption} {basis}", 5.6)
    axes = figure.subplots()
    density_means = means.loc[digest.list_methods(DENSITY_METHODS)]
    axes.plot(
        density_means["rr"], density_means["hdc"], color=PRIMARY_COLOUR, linewidth=0.6, alpha=0.5
    )
    handles = {}
    colours = get_method_colours(means.index)
    for method, row in means.iterrows():
        marker, size = _get_marker(digest, method)
        (handles[method],) = axes.plot(
            row["rr"], row["hdc"], marker, color=colours[method], ms=size
        )
    axes.set(xlabel=METRIC_LABELS["rr"], ylabel=METRIC_LABELS["hdc"])
    axes.margins(0.11, 0.08)
    axes.grid()
    if len(density_means):
        axes.legend(
            [handles[method] for method in density_means.index],
            [f"0.{method[1:]}" for method in density_means.index],
            title="Weight w of the proposed method, Fw",
            loc="upper center",
            bbox_to_anchor=(0.5, -0.09),
            ncols=len(density_means),
            handletextpad=0,
            columnspacing=0.8,
        )
    figure.draw_without_rendering()
    points = means[["rr", "hdc"]].to_numpy()
    labeller = ScatterLabeller(axes, points)
    for point, acc in zip(points, means["acc"], strict=True):
        labeller.add_label(point, f"{acc:.2f}")
    for point, (method, e) in zip(points, means["e"].items(), strict=True):
        labeller.add_callout(point, f"{method}  {e:.2f}", colours[method])
    return figure


def _get_marker(digest: Digest, method: str) -> tuple[str, int]:
    """Return the marker and marker size of `method` in figure 2, which depend on its family."""
    if method in digest.custom_methods:
        return "*", 9
    if method in DENSITY_METHODS:
        return "o", 5
    if method.startswith("W"):  # The wrappers, WkNN and WSVM.
        return "D", 5
    return "s", 5


def plot_index_bars(digest: Digest) -> Figure:
    """Plot figure 3: the mean of each index, for F65 and the six competing methods."""
    title = "Figure 3. F65 against the other methods"
    basis = digest.describe_basis(PAPER_SEVEN)
    methods = digest.list_methods(PAPER_SEVEN)
    if not methods:
        return create_placeholder_figure(
            title, "a small dataset, and F65 or one of its six rivals", basis
        )
    figure = create_figure(
        title, f"Means over the seven classifiers and the datasets. {basis}", 4.6
    )
    for axes, index in zip(figure.subplots(2, 2, sharey=True).flat, PAPER_INDICES, strict=True):
        bar_methods = digest.list_methods(["Full", *methods]) if index == "acc" else methods
        colours = [METHOD_COLOURS[method] for method in bar_methods]
        bars = axes.bar(bar_methods, digest.means.loc[bar_methods, index], 0.7, color=colours)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7.5)
        axes.set(title=METRIC_LABELS[index], ylim=(0, 1.05))
        axes.tick_params("x", labelsize=7.5)
    return figure


def plot_accuracy_types(digest: Digest) -> Figure:
    """Plot figure 4: type 1 and type 2 accuracy, for kNN and for SVM."""
    title = "Figure 4. Type 1 and type 2 accuracy"
    basis = digest.describe_basis(PAPER_METHODS)
    if not digest.list_methods(PAPER_METHODS):
        return create_placeholder_figure(title, _PAPER_METHOD_REQUIREMENT, basis)
    methods = digest.list_methods(["Full", *PAPER_METHODS])
    caption = (
        "Boxes: quartiles of the datasets' means. Whiskers: up to 1.5 interquartile ranges. Full, "
        "all the training rows, shows how far the two types differ with no selection."
    )
    figure = create_figure(title, f"{caption} {basis}", 5.2)
    positions = np.arange(len(methods))
    for axes, classifier in zip(figure.subplots(2, sharey=True), ("kNN", "SVM"), strict=True):
        type_scores = digest.compute_accuracy_types(classifier, ["dataset"])
        labels = (f"Type 1: {classifier}", f"Type 2: the six classifiers other than {classifier}")
        series = zip(type_scores, labels, (-0.18, 0.18), ("#56A5D8", "#F5D28A"), strict=True)
        for scores, label, shift, colour in series:
            axes.boxplot(
                [scores[method].dropna() for method in methods],
                positions=positions + shift,
                widths=0.3,
                label=label,
                patch_artist=True,
                boxprops={"facecolor": colour, "linewidth": 0.6},
                whiskerprops={"linewidth": 0.6},
                capprops={"linewidth": 0.6},
                medianprops={"color": "black"},
                flierprops={"marker": ".", "markersize": 2, "markeredgecolor": GREY},
            )
        axes.set_xticks(positions, methods, fontsize=7)
        axes.set_ylabel("Accuracy")
        axes.grid(axis="y")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=2)
    return figure


def plot_mcnemar_counts(digest: Digest) -> Figure:
    """Plot figure 5: the number of datasets without a significant difference from Full."""
    title = "Figure 5. Datasets on which McNemar's test finds no difference from the full set"
    methods = digest.list_methods(PAPER_METHODS)
    basis = digest.describe_basis(PAPER_METHODS)
    if not methods:
        return create_placeholder_figure(title, _PAPER_METHOD_REQUIREMENT, basis)
    counts = digest.non_rejection_counts.groupby("method").mean().loc[methods].T
    caption = (
        "Mid-p test at the 5% level on one repeat's pooled predictions; the mean over repeats."
    )
    figure = create_figure(title, f"{caption} {basis}", 3.1)
    axes = figure.subplots()
    mesh = axes.pcolormesh(counts, cmap="Blues", vmin=0, vmax=digest.n_datasets, ec="w", lw=0.5)
    decimals = 1 if digest.scores["repeat"].nunique() > 1 else 0
    for (row, column), count in np.ndenumerate(counts.to_numpy()):
        text_colour = "white" if count > 0.6 * digest.n_datasets else "black"
        text = f"{count:.{decimals}f}"
        axes.text(
            column + 0.5, row + 0.5, text, ha="center", va="center", color=text_colour, size=7.5
        )
    axes.set_xticks(np.arange(len(methods)) + 0.5, methods, fontsize=7)
    axes.set_yticks(np.arange(len(counts)) + 0.5, counts.index)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, label=f"Datasets, of {digest.n_datasets}", pad=0.015, fraction=0.03)
    return figure
