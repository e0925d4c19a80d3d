"""Partitioning of points into compact regions, by recursive bisection along principal axes."""

import numpy as np

_AXIS_SAMPLE_ROWS = 256


def split_into_regions(points: np.ndarray, n_regions: int) -> list[np.ndarray]:
    """Return the ascending row indices of `n_regions` regions of nearly equal size."""
    if n_regions <= 1:
        return [np.arange(len(points))]
    order = np.argsort(points @ estimate_principal_axis(points), kind="stable")
    n_left_regions = n_regions // 2
    n_left_rows = len(points) * n_left_regions // n_regions
    left, right = np.sort(order[:n_left_rows]), np.sort(order[n_left_rows:])
    left_regions = split_into_regions(points[left], n_left_regions)
    right_regions = split_into_regions(points[right], n_regions - n_left_regions)
    return [left[rows] for rows in left_regions] + [right[rows] for rows in right_regions]


def group_similar_classes(
    points: np.ndarray, labels: np.ndarray, max_classes: int
) -> list[np.ndarray]:
    """Return groups of up to `max_classes` class codes with nearby means, which models confuse."""
    class_sizes = np.bincount(labels)
    means = np.stack([np.bincount(labels, column) / class_sizes for column in points.T], axis=1)
    return split_into_regions(means, -(-len(class_sizes) // max_classes))


def estimate_principal_axis(points: np.ndarray) -> np.ndarray:
    """Return the first principal axis of a subsample of `points`, computed by power iteration."""
    sample = points[:: max(len(points) // _AXIS_SAMPLE_ROWS, 1)].astype(np.float64)
    sample -= sample.mean(axis=0)
    axis = sample[np.square(sample).sum(axis=1).argmax()]
    for _ in range(4):
        axis = (sample @ axis) @ sample
        axis /= np.linalg.norm(axis) or 1
    return axis.astype(np.float32)
