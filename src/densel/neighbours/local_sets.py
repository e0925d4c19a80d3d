"""Local sets. A row's local set contains the rows strictly nearer to it than its nearest enemy."""

import numpy as np

from densel.algorithms.kdtree import (
    Leaves,
    build_leaves,
    compute_leaf_bounds,
    compute_leaf_distances,
    iter_batches,
)
from densel.jit.decorators import compiled


def count_local_sets(
    features: np.ndarray, rows: np.ndarray, radii: np.ndarray, verbose: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the local set sizes and the coverage within the subset with the indices `rows`.

    A row's coverage is the number of local sets that contain it. A row is in its own local set
    unless it has an enemy at distance 0. `radii` holds the squared distances to the nearest
    enemies. It and both results have shape (n_samples,).
    """
    leaves = build_leaves(features, rows)
    sizes, coverage = np.zeros((2, len(features)), dtype=np.int64)
    coverage_by_slot = np.zeros_like(leaves.rows)
    for batch in iter_batches(len(rows), "local sets", verbose):
        _count_members(leaves, features, radii, rows[batch], sizes, coverage_by_slot)
    coverage[leaves.rows.flat[: len(rows)]] = coverage_by_slot.flat[: len(rows)]
    return sizes, coverage


@compiled
def _count_members(
    leaves: Leaves,
    features: np.ndarray,
    radii: np.ndarray,
    centres: np.ndarray,
    sizes: np.ndarray,
    coverage_by_slot: np.ndarray,
) -> None:
    """Set `sizes` for the row indices `centres`, and increment the coverage of their members.

    `features` has shape (n_samples, n_features), `radii` and `sizes` (n_samples,), and
    `coverage_by_slot` (n_leaves, LEAF_SIZE).
    """
    values = leaves.values
    leaf_distances = np.empty(coverage_by_slot.shape[1])
    for centre in centres:
        point, radius, size = features[centre], radii[centre], 0
        for leaf, bound in enumerate(compute_leaf_bounds(leaves, point)):
            if bound < radius and compute_leaf_distances(
                values, leaf, point, radius, leaf_distances
            ):
                for slot in range(len(leaf_distances)):
                    is_member = leaf_distances[slot] < radius
                    coverage_by_slot[leaf, slot] += is_member
                    size += is_member
        sizes[centre] = size
