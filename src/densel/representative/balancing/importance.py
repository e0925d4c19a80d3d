"""Importance scores, to which the inclusion probabilities of a weighted subset are proportional."""

import numpy as np

from densel.sampling.allocation import allocate_counts, compute_inclusion_probabilities

# A row is an outlier if its squared distance from the mean exceeds this multiple of the average.
_OUTLIER_THRESHOLD = 4


def compute_importance_scores(
    residuals: np.ndarray, weights: np.ndarray, floor: float | np.ndarray
) -> np.ndarray:
    """Return the relative inclusion probabilities that minimize a weighted gradient's variance.

    A row's score is the norm of its row of `residuals`, of shape (n_rows, n_outputs), plus `floor`
    times the mean norm, which bounds its sample weight. `weights` is the number of the table's rows
    that each row represents.
    """
    norms = np.linalg.norm(residuals, axis=1).astype(np.float64)
    return norms + floor * np.average(norms, weights=weights) + 1e-6


def compute_outlier_factors(values: np.ndarray, numeric_mask: np.ndarray) -> np.ndarray:
    """Return a multiplier of each row's `floor`: 1, or more for rows that dominate the variances.

    Distances use the columns of `values` in `numeric_mask`, in units of their standard deviations.
    A missing value counts as the mean.
    """
    squared_distances = np.zeros(len(values))
    for column_index in np.flatnonzero(numeric_mask):
        column = values[:, column_index].astype(np.float64)
        is_present = ~np.isnan(column)
        column = column[is_present]
        column /= np.abs(column).max(initial=0) or 1  # Squares of raw values may overflow.
        squares = np.square(column - column.sum() / max(len(column), 1))
        squared_distances[is_present] += squares / (squares.sum() or 1)
    return np.maximum(squared_distances / (_OUTLIER_THRESHOLD * squared_distances.mean() or 1), 1)


def allocate_counts_by_importance(
    *,
    labels: np.ndarray,
    importance_scores: np.ndarray,
    class_sizes: np.ndarray,
    max_counts: np.ndarray,
    n_samples: int,
) -> np.ndarray:
    """Return each class's count if `n_samples` rows are selected in proportion to importance.

    `labels` and `importance_scores` describe the pilot sample's rows. `class_sizes` and
    `max_counts`, of shape (n_classes,), are each class's rows in the table and its upper bound.
    """
    pilot_sizes = np.bincount(labels)
    scores = importance_scores * (class_sizes / pilot_sizes)[labels]
    upper_bounds = (max_counts / pilot_sizes)[labels]
    expected_counts = compute_inclusion_probabilities(
        scores, np.zeros_like(labels), np.array([n_samples]), upper_bounds
    )
    return allocate_counts(np.bincount(labels, expected_counts), n_samples)
