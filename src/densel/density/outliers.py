"""Scaling to the density grid that keeps outliers from collapsing the other rows into one bin."""

import numpy as np

from densel.preprocessing.scaling import SMALLEST_NORMAL, scale_features

# In median nonzero absolute deviations from the median, which is 13 standard deviations of a normal
# column. A less extreme value still leaves the other rows about 12 grid steps.
_OUTLIER_THRESHOLD = 20
# The minimum span of one side's outliers, as a fraction of the inliers' range: six grid steps.
_MIN_OUTLIER_SPAN = 0.1


def scale_to_grid(features: np.ndarray, density: str = "normalized") -> np.ndarray:
    """Return `features`, of shape (n_samples, n_features), with each column scaled to [-1, 1].

    Unless `density` is "paper", the outliers of each column are compressed first.
    """
    if density == "paper":
        return scale_features(features)
    columns = np.divide(features.T, 4, order="C")  # Keeps differences of values from overflowing.
    for column in columns:
        _compress_outliers(column)
    return np.ascontiguousarray(scale_features(columns.T))


def _compress_outliers(column: np.ndarray) -> None:
    """Replace the outliers of `column` with evenly spaced values just outside the inliers' range.

    The order of the values is preserved, and `column` is modified in place.
    """
    median = _compute_lower_median(column)
    deviations = np.abs(column - median)
    # Exclude ties and rounding error, which would make the spread of a mostly constant column 0.
    nonzero_deviations = deviations[deviations > max(1e-12 * abs(median), SMALLEST_NORMAL)]
    if not len(nonzero_deviations):
        return
    is_inlier = deviations / _OUTLIER_THRESHOLD <= _compute_lower_median(nonzero_deviations)
    if is_inlier.all():
        return
    low, high = column[is_inlier].min(), column[is_inlier].max()
    for edge, sign in ((low, -1), (high, 1)):
        is_outlier = sign * column > sign * edge
        values, ranks = np.unique(sign * column[is_outlier], return_inverse=True)
        span = (high - low) * min(max(_MIN_OUTLIER_SPAN, len(ranks) / is_inlier.sum()), 1)
        column[is_outlier] = edge + sign * span * ((ranks + 1) / len(values))


def _compute_lower_median(values: np.ndarray) -> float:
    """Return the median of `values`, or the lower of the two middle values for an even length."""
    middle_index = (len(values) - 1) // 2
    return np.partition(values, middle_index)[middle_index]
