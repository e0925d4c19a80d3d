"""The distribution of each column in all rows and in the subset, as chart data for the page."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from densel.preprocessing.column_encoders import as_category_text
from densel.preprocessing.containers import take_rows
from densel.preprocessing.encoding import TableEncoder
from densel.report.fidelity import Fidelity, select_sparse_columns, to_dense_frame

CHART_WIDTH = 300
CHART_HEIGHT = 120
_MAX_PROFILES = 24
_MAX_BARS = 6
_MAX_PLOTTED_ROWS = 50_000
_N_BINS = 100
_DEFAULT_COLOUR = "#0072b2"


@dataclass(frozen=True)
class BarChart:
    """The proportions of the most frequent categories of a column."""

    bars: list[tuple[str, float, float]]
    """Each category, its proportion in all rows, and its proportion in the subset."""
    n_categories: int
    max_proportion: float


@dataclass(frozen=True)
class DensityChart:
    """The smoothed histograms of a numeric column, by class."""

    curves: list[tuple[str, str, str]]
    """Each class's colour, and the SVG points of its density in all rows and in the subset."""
    tick_labels: list[str]


@dataclass(frozen=True)
class ColumnComparison:
    """One figure of the page."""

    name: Any
    errors: Any
    """The distribution error of the subset, and the mean error of random samples."""
    chart: BarChart | DensityChart


def compare_columns(
    sample: tuple[Any, Any],
    subset: tuple[Any, Any],
    subset_weights: np.ndarray | None,
    class_colours: dict[Any, str],
    fidelity: Fidelity,
) -> list[ColumnComparison]:
    """Return charts of a continuous target and of the columns with the largest errors.

    `sample` and `subset` are the `(X, y)` pairs of the table and of the selected rows.
    `class_colours` lists the classes to plot, and is empty unless the task is classification.
    """
    X, y = sample
    X_subset, y_subset = subset
    indices = sample_plotted_indices(X.shape[0])
    sparse_columns = select_sparse_columns(X)
    frames = [to_dense_frame(rows, sparse_columns) for rows in (take_rows(X, indices), X_subset)]
    combined = pd.concat(frames, ignore_index=True)
    in_subset = np.arange(len(combined)) >= len(indices)
    weights = np.ones(len(combined))
    if subset_weights is not None:
        weights[in_subset] = subset_weights

    comparisons = []
    class_masks = {_DEFAULT_COLOUR: np.ones(len(combined), dtype=bool)}
    if y is not None:
        targets = np.concatenate([np.asarray(y)[indices], np.asarray(y_subset)])
        if class_colours:
            class_masks = {colour: targets == label for label, colour in class_colours.items()}
        else:
            target_chart = _make_density_chart(
                targets.astype(float), in_subset, weights, class_masks, is_date=False
            )
            name = f"{y.name} (the target)"
            comparisons.append(ColumnComparison(name, fidelity.target_errors, target_chart))

    encoder = TableEncoder()
    with warnings.catch_warnings(action="ignore"):
        values = encoder.fit_transform(combined)
    feature_indices = {
        combined.columns[source]: index for index, source in enumerate(encoder.source_columns)
    }
    column_errors = fidelity.column_errors[fidelity.column_errors.index.isin(feature_indices)]
    for name, *errors in column_errors.nlargest(_MAX_PROFILES, "subset").itertuples():
        column = combined[name]
        feature = values[:, feature_indices[name]]
        chart: BarChart | DensityChart
        if encoder.category_counts[feature_indices[name]] or len(np.unique(feature)) <= _MAX_BARS:
            chart = _make_bar_chart(column, in_subset, weights)
        else:
            is_date = column.dtype.kind == "M"
            chart = _make_density_chart(feature, in_subset, weights, class_masks, is_date)
        comparisons.append(ColumnComparison(name, errors, chart))
    return comparisons


def sample_plotted_indices(n_rows: int) -> np.ndarray:
    """Return the ascending indices of at most `_MAX_PLOTTED_ROWS` rows, with a fixed seed."""
    rng = np.random.default_rng(0)
    return np.sort(rng.choice(n_rows, min(n_rows, _MAX_PLOTTED_ROWS), replace=False))


def _make_bar_chart(column: pd.Series, in_subset: np.ndarray, weights: np.ndarray) -> BarChart:
    """Compare the category proportions of the rows outside and inside the mask `in_subset`."""
    categories = as_category_text(column)
    table_proportions = categories[~in_subset].value_counts(normalize=True)
    normalized_weights = pd.Series(weights / weights[in_subset].sum())[in_subset]
    subset_proportions = normalized_weights.groupby(categories[in_subset]).sum()
    subset_proportions = subset_proportions.reindex(table_proportions.index, fill_value=0)
    bars = zip(table_proportions.index, table_proportions, subset_proportions, strict=True)
    return BarChart(
        bars=list(bars)[:_MAX_BARS],
        n_categories=len(table_proportions),
        max_proportion=max(table_proportions.max(), subset_proportions[:_MAX_BARS].max()),
    )


def _make_density_chart(
    values: np.ndarray,
    in_subset: np.ndarray,
    weights: np.ndarray,
    class_masks: dict[str, np.ndarray],
    is_date: bool,
) -> DensityChart:
    """Return smoothed histograms of `values`, without the extreme 0.2% at each end.

    `class_masks` maps the colour of each curve to a mask of its rows.
    """
    is_finite = np.isfinite(values)
    low, high = np.quantile(values[is_finite], [0.002, 0.998])
    if low == high:
        low, high = values[is_finite].min(), values[is_finite].max()
    in_range = is_finite & (low <= values) & (values <= high)
    bins = ((values[in_range] - low) / ((high - low) or 1) * (_N_BINS - 1)).round().astype(int)
    # Scott's rule for the subset's size, widened to bridge the gaps between integer values.
    bandwidth = max(bins.std() * in_subset.sum() ** -0.2, 0.6 * _N_BINS / len(np.unique(bins)), 1)

    def estimate_density(mask: np.ndarray) -> np.ndarray:
        counts = np.bincount(bins[mask[in_range]], weights[mask & in_range], _N_BINS)
        return gaussian_filter1d(counts / (counts.sum() or 1), bandwidth)

    densities = {
        colour: (estimate_density(mask & ~in_subset), estimate_density(mask & in_subset))
        for colour, mask in class_masks.items()
    }
    max_density = max(density.max() for pair in densities.values() for density in pair) or 1
    curves = [
        (colour, _format_svg_points(table / max_density), _format_svg_points(subset / max_density))
        for colour, (table, subset) in densities.items()
    ]
    tick_labels = [_format_tick(value, is_date) for value in (low, (low + high) / 2, high)]
    return DensityChart(curves, tick_labels)


def _format_svg_points(heights: np.ndarray) -> str:
    """Return the `points` attribute of a polyline through `heights`, which lie in [0, 1]."""
    xs = np.linspace(0, CHART_WIDTH, _N_BINS)
    ys = CHART_HEIGHT - heights * (CHART_HEIGHT - 4)
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))


def _format_tick(value: float, is_date: bool) -> str:
    """Format a number, or with `is_date` a Unix time in seconds, as an axis label."""
    if is_date:
        return str(np.datetime64(int(value), "s"))[:10]
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
