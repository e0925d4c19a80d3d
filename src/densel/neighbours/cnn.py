"""The condensed nearest neighbour rule (Hart, 1968)."""

import numpy as np

from densel.algorithms.kdtree import NO_INDEX, iter_batches
from densel.jit.decorators import compiled
from densel.neighbours.base import NeighbourSampler
from densel.neighbours.voronoi import VoronoiPartition, add_selected_row, make_empty_partition


class CNN(NeighbourSampler):
    """Select enough rows for 1-NN to classify all others correctly (condensed nearest neighbour).

    Starting from the first row, it iterates over the rows in order and adds each one that 1-NN on
    the current subset misclassifies, until a pass adds no row. The result depends on the row order.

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
    FCNN : A condensation rule in which the row order only breaks ties.
    ENN : Removes noisy rows instead of redundant ones.

    References
    ----------
    P. Hart, "The condensed nearest neighbor rule", IEEE Transactions on Information Theory 14(3),
    1968.

    Examples
    --------
    >>> from densel import CNN
    >>> CNN().fit_resample([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    ([[0], [7]], ['a', 'b'])
    """

    def _select_indices(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        rows = np.arange(len(labels))
        partition = make_empty_partition(features)
        while True:
            n_added = 0
            for batch in iter_batches(len(rows), "CNN", self.verbose):
                n_added += _add_misclassified(partition, features, labels, rows[batch])
            if n_added == 0:
                return rows[partition.selected_mask]


@compiled
def _add_misclassified(
    partition: VoronoiPartition, features: np.ndarray, labels: np.ndarray, candidates: np.ndarray
) -> int:
    """Add each of the row indices `candidates` that 1-NN misclassifies; return how many.

    `features` has shape (n_samples, n_features) and `labels` (n_samples,).
    """
    selected_mask, nearest, n_added = partition.selected_mask, partition.nearest, 0
    for row in candidates:
        if not selected_mask[row] and (
            nearest[row] == NO_INDEX or labels[nearest[row]] != labels[row]
        ):
            add_selected_row(partition, features, row)
            n_added += 1
    return n_added
