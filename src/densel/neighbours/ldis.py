"""Local density-based instance selection (Carbonera and Abel, 2015)."""

import numpy as np

from densel.algorithms.kdtree import (
    NO_INDEX,
    build_leaves,
    compute_leaf_distances,
    find_nearest_rows,
    iter_batches,
)
from densel.base.validation import check_count
from densel.jit.decorators import compiled
from densel.neighbours.base import NeighbourSampler
from densel.sampling.stratification import split_indices_by_class

# Slightly above the relative difference that 30-bit distances can cause between two equal sums.
_TIE_TOLERANCE = 1e-9


class LDIS(NeighbourSampler):
    """Select the densest row of each neighbourhood (local density-based instance selection).

    A row's density is the negative of its mean distance to the rows of its class. A row is selected
    if none of its nearest neighbours in that class has a higher density. Classes are processed
    independently, and each keeps at least one row.

    Parameters
    ----------
    n_neighbors : int, default=3
        The number of neighbours that each row is compared with. A higher value selects fewer rows.
    scale : bool, default=True
        Whether to scale each feature to [-1, 1] before computing distances.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_selected,)
        The indices of the selected rows, in ascending order.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    class_sizes_ : ndarray of shape (n_classes,)
        The number of input rows in each class.
    class_counts_ : ndarray of shape (n_classes,)
        The number of selected rows in each class.
    n_features_in_ : int
        The number of columns seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen during `fit`. Only defined if `X` has string column names.

    See Also
    --------
    LSBo : Selects rows at the class boundaries instead of in dense regions.

    References
    ----------
    J. L. Carbonera and M. Abel, "A density-based approach for instance selection", IEEE
    International Conference on Tools with Artificial Intelligence, 2015.

    Examples
    --------
    >>> from densel import LDIS
    >>> LDIS().fit_resample([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    ([[1], [8]], ['a', 'b'])
    """

    def __init__(self, *, n_neighbors: int = 3, scale: bool = True, verbose: bool = False) -> None:
        super().__init__(scale=scale, verbose=verbose)
        self.n_neighbors = n_neighbors

    def _select_indices(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        check_count("n_neighbors", self.n_neighbors, 1)
        return np.concatenate(
            [
                rows[self._find_density_peaks(features[rows])]
                for rows in split_indices_by_class(labels)
            ]
        )

    def _find_density_peaks(self, features: np.ndarray) -> np.ndarray:
        """Return a mask of the rows of one class's `features` that have no denser neighbour."""
        rows = np.arange(len(features))
        leaves = build_leaves(features, rows)
        sums_by_slot = np.zeros(leaves.rows.shape)
        distance_sums = np.empty(len(rows))
        for batch in iter_batches(len(rows), "LDIS", self.verbose):
            _add_distances(leaves.values, features[batch], sums_by_slot)
        distance_sums[leaves.rows.flat[: len(rows)]] = sums_by_slot.flat[: len(rows)]
        k = min(self.n_neighbors, len(rows))
        neighbours, _ = find_nearest_rows(features, rows, rows, k, verbose=self.verbose)
        is_denser = (neighbours != NO_INDEX) & (
            distance_sums[neighbours] < (1 - _TIE_TOLERANCE) * distance_sums[:, None]
        )
        return ~is_denser.any(axis=1)


@compiled
def _add_distances(values: np.ndarray, points: np.ndarray, distance_sums: np.ndarray) -> None:
    """Add the Euclidean distances from all `points` to each row of a k-d tree to `distance_sums`.

    `values` is `Leaves.values`, of shape (n_leaves, n_features, LEAF_SIZE). `points` has shape
    (n_points, n_features), and `distance_sums` (n_leaves, LEAF_SIZE).
    """
    leaf_distances = np.empty(distance_sums.shape[1])
    for leaf in range(len(distance_sums)):
        for point in range(len(points)):
            compute_leaf_distances(values, leaf, points[point], 0.0, leaf_distances)
            for slot in range(len(leaf_distances)):
                distance_sums[leaf, slot] += np.sqrt(leaf_distances[slot])
