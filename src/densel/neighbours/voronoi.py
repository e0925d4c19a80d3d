"""The Voronoi partition of a table by a growing subset: each row's nearest selected row."""

from typing import NamedTuple

import numpy as np

from densel.algorithms.kdtree import (
    NO_INDEX,
    Leaves,
    build_leaves,
    compute_leaf_bounds,
    compute_leaf_distances,
    is_nearer,
)
from densel.jit.decorators import compiled


class VoronoiPartition(NamedTuple):
    """A subset of a table, and the assignment of each row to its nearest selected row."""

    leaves: Leaves
    """The k-d tree over all rows."""
    selected_mask: np.ndarray
    """Shape (n_samples,): whether each row is in the subset."""
    nearest: np.ndarray
    """Shape (n_samples,): the nearest selected row, or NO_INDEX."""
    distances: np.ndarray
    """Shape (n_leaves, LEAF_SIZE): the squared distance to that row, indexed like `leaves.rows`."""
    max_distances: np.ndarray
    """Shape (n_leaves,): the maximum of `distances` in each leaf."""


def make_empty_partition(features: np.ndarray) -> VoronoiPartition:
    """Return the partition of `features`, of shape (n_samples, n_features), by the empty subset."""
    n_rows = len(features)
    leaves = build_leaves(features, np.arange(n_rows))
    distances = np.where(leaves.rows == NO_INDEX, 0.0, np.inf)
    nearest = np.full(n_rows, NO_INDEX)
    return VoronoiPartition(
        leaves, np.zeros(n_rows, dtype=bool), nearest, distances, distances.max(axis=1)
    )


@compiled
def add_selected_row(partition: VoronoiPartition, features: np.ndarray, row: int) -> None:
    """Add `row` to the subset, and reassign the rows that now have it as their nearest.

    `features` has shape (n_samples, n_features).
    """
    leaves, selected_mask, nearest, distances, max_distances = partition
    rows, values, point = leaves.rows, leaves.values, features[row]
    leaf_distances = np.empty(rows.shape[1])
    selected_mask[row] = True
    for leaf, bound in enumerate(compute_leaf_bounds(leaves, point)):
        if bound > max_distances[leaf] or not compute_leaf_distances(
            values, leaf, point, max_distances[leaf], leaf_distances
        ):
            continue
        max_distance = 0.0
        for slot in range(len(leaf_distances)):
            other_row = rows[leaf, slot]
            if is_nearer(leaf_distances[slot], row, distances[leaf, slot], nearest[other_row]):
                nearest[other_row], distances[leaf, slot] = row, leaf_distances[slot]
            max_distance = max(max_distance, distances[leaf, slot])
        max_distances[leaf] = max_distance
