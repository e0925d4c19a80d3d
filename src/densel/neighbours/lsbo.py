"""The local set border selector (Leyva, González and Pérez, 2015)."""

import numpy as np

from densel.algorithms.kdtree import find_nearest_rows, iter_batches
from densel.jit.decorators import compiled
from densel.neighbours.base import NeighbourSampler
from densel.neighbours.local_sets import count_local_sets
from densel.neighbours.lssm import select_lssm_rows
from densel.neighbours.voronoi import VoronoiPartition, add_selected_row, make_empty_partition


class LSBo(NeighbourSampler):
    """Apply LSSm, then select rows along the class boundaries (local set border selector).

    The local sets are recomputed on the rows that LSSm selects. Rows are visited by increasing
    local set size, and a row is selected if its local set contains no selected row.

    Parameters
    ----------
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
    LSSm : The noise filter that LSBo applies first.
    ICF : Another rule based on local sets.

    References
    ----------
    E. Leyva, A. González and R. Pérez, "Three new instance selection methods based on local sets",
    Pattern Recognition 48(4), 2015.

    Examples
    --------
    >>> from densel import LSBo
    >>> LSBo().fit_resample([[x] for x in range(20)], ["a"] * 10 + ["b"] * 10)
    ([[8], [11]], ['a', 'b'])
    """

    def _select_indices(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        lssm_rows = select_lssm_rows(features, labels, self.verbose)
        if not len(lssm_rows):
            return lssm_rows
        features, labels = features[lssm_rows], labels[lssm_rows]
        rows = np.arange(len(lssm_rows))
        _, radii = find_nearest_rows(features, rows, rows, 1, groups=labels, verbose=self.verbose)
        radii = radii.ravel()
        sizes, _ = count_local_sets(features, rows, radii, self.verbose)
        # Subtract each row from its own local set, which contains it if the radius is positive.
        visit_order = np.argsort(sizes - (radii > 0), kind="stable")
        partition = make_empty_partition(features)
        flat_slots = np.argsort(partition.leaves.rows.flat[: len(rows)])
        for batch in iter_batches(len(rows), "LSBo", self.verbose):
            _add_uncovered_rows(partition, features, radii, flat_slots, visit_order[batch])
        return lssm_rows[partition.selected_mask]


@compiled
def _add_uncovered_rows(
    partition: VoronoiPartition,
    features: np.ndarray,
    radii: np.ndarray,
    flat_slots: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Select each of the row indices `candidates` that has no selected row within its radius.

    `radii` holds squared distances, and `flat_slots` each row's index in
    `partition.distances.ravel()`. Both have shape (n_samples,).
    """
    distances = partition.distances.ravel()
    for row in candidates:
        if distances[flat_slots[row]] >= radii[row]:
            add_selected_row(partition, features, row)
