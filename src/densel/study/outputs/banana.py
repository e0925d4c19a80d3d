"""Figures 6 and 7: the case study, drawn on the first fold of Banana that ran."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from densel.density.estimate import CELL_WIDTHS, GRID, ClassDensities
from densel.study.folds import FoldKey
from densel.study.outputs.digest import PAPER_INDICES, PAPER_SEVEN, Digest
from densel.study.outputs.page import (
    METHOD_COLOURS,
    PRIMARY_COLOUR,
    SECONDARY_COLOUR,
    create_figure,
    create_placeholder_figure,
)
from densel.study.results import Results

_FIGURE_7_METHODS = ("F65", "WSVM", "ENN")


@dataclass(frozen=True)
class _CaseStudy:
    """One scaled training fold of Banana, with the rows that each method selected from it."""

    features: np.ndarray
    labels: np.ndarray
    selected_indices: dict[str, np.ndarray]
    fold_key: FoldKey

    @property
    def note(self) -> str:
        """The footnote that identifies the fold."""
        repeat, fold = self.fold_key.repeat, self.fold_key.fold
        return f"Drawn: the scaled training rows of repeat {repeat}, fold {fold}."


def plot_subsets(results: Results, data_directory: Path) -> Figure:
    """Plot figure 6: the rows that each method selects."""
    title = "Figure 6. The rows that each method keeps of Banana"
    digest = Digest.of(results).select_datasets(["banana"])
    if not digest.list_methods(PAPER_SEVEN):
        return create_placeholder_figure(
            title, "Banana, and F65 or one of its six rivals", digest.describe_basis()
        )
    case = _load_case_study(results, digest, PAPER_SEVEN, data_directory)
    panels = {"Full": np.arange(len(case.labels)), **case.selected_indices}
    n_rows = (len(panels) + 3) // 4
    caption = (
        "Colour and shape: the class. In brackets: the means (ACC, RR, HDC, E) over all folds."
    )
    figure = create_figure(
        title, f"{case.note} {caption} {digest.describe_basis(PAPER_SEVEN)}", 0.3 + 2.15 * n_rows
    )
    for panel_number, (method, indices) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(n_rows, 4, panel_number)
        scatter_classes(axes, case.features[indices], case.labels[indices])
        axes.set_title(f"{method}: {len(indices):,} rows")
        if digest.has_method(method):
            means = ", ".join(f"{mean:.2f}" for mean in digest.means.loc[method, PAPER_INDICES])
            axes.text(0, -1.2, f"({means})", ha="center", va="center", fontsize=7.5)
    return figure


def scatter_classes(axes: Axes, features: np.ndarray, labels: np.ndarray) -> None:
    """Draw a scatter plot of two classes.

    Parameters
    ----------
    axes : matplotlib.axes.Axes
        The axes to draw on.
    features : ndarray of shape (n_samples, 2)
        The features, scaled to [-1, 1].
    labels : ndarray of shape (n_samples,)
        The class of each row, 0 or 1.
    """
    for label, (colour, marker) in enumerate(((PRIMARY_COLOUR, "o"), (SECONDARY_COLOUR, "^"))):
        axes.plot(*features[labels == label].T, marker, color=colour, markersize=1.8, mew=0)
    ticks = [-1, 0, 1]
    axes.set(xlim=(-1.1, 1.1), ylim=(-1.35, 1.1), xticks=ticks, yticks=ticks, aspect="equal")
    axes.set(xlabel="x1", ylabel="x2")
    axes.label_outer()
    axes.spines[:].set_visible(True)


def plot_densities(results: Results, data_directory: Path) -> Figure:
    """Plot figure 7: each class's density along each feature, before and after selection."""
    title = "Figure 7. Banana's densities, before and after selection"
    digest = Digest.of(results).select_datasets(["banana"])
    if not digest.list_methods(_FIGURE_7_METHODS):
        return create_placeholder_figure(
            title, "Banana, and F65, WSVM or ENN", digest.describe_basis()
        )
    case = _load_case_study(results, digest, _FIGURE_7_METHODS, data_directory)
    estimates = ClassDensities(case.features, case.labels, density="paper")
    caption = "Shaded: the whole training fold. Line: the subset. H: their Hellinger distance."
    fold_digest = Digest(digest.scores.merge(pd.DataFrame([case.fold_key])), digest.notice)
    figure = create_figure(
        title,
        f"{case.note} {caption} {fold_digest.describe_basis(_FIGURE_7_METHODS)}",
        0.7 + 1.35 * len(case.selected_indices),
    )
    grid = figure.subplots(len(case.selected_indices), 4, sharex=True, sharey=True, squeeze=False)
    for panels, (method, indices) in zip(grid, case.selected_indices.items(), strict=True):
        masses = estimates.masses_of(indices)
        distances = estimates.hellinger(indices)
        for axes, (label, feature) in zip(panels, np.ndindex(2, 2), strict=True):
            axes.fill_between(
                GRID, estimates.masses[label, feature] / CELL_WIDTHS, color="#d4d4d4", lw=0
            )
            axes.plot(
                GRID,
                masses[label, feature] / CELL_WIDTHS,
                color=METHOD_COLOURS[method],
                linewidth=1.1,
            )
            text = f"H = {distances[label, feature]:.3f}"
            axes.text(0.03, 0.98, text, transform=axes.transAxes, va="top", fontsize=7)
            axes.set(xlabel=f"x{feature + 1}", ylabel=f"Density, {method}", xlim=(-1.2, 1.2))
            axes.margins(y=0.15)
            axes.label_outer()
    for axes, (label, feature) in zip(grid[0], np.ndindex(2, 2), strict=True):
        axes.set(title=f"Class {label + 1}, feature {feature + 1}", ylim=(0, None))
    return figure


def _load_case_study(
    results: Results, digest: Digest, methods: tuple[str, ...], data_directory: Path
) -> _CaseStudy:
    """Load Banana's first scored fold, and the selected indices of those `methods` that ran."""
    repeat, fold = map(int, digest.folds[["repeat", "fold"]].iloc[0])
    fold_key = FoldKey("banana", repeat, fold)
    split = fold_key.load_fold(data_directory)
    selected_indices = {
        method: results.kept("banana", repeat, fold, method)
        for method in digest.list_methods(methods)
    }
    return _CaseStudy(split.train_scaled, split.train_labels, selected_indices, fold_key)
