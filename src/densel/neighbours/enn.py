"""The edited nearest neighbour rule (Wilson, 1972)."""

import numpy as np

from densel.algorithms.kdtree import NO_INDEX, find_majority_label, find_nearest_rows
from densel.base.validation import check_count
from densel.jit.decorators import compiled
from densel.neighbours.base import NeighbourSampler


class ENN(NeighbourSampler):
    """Remove each row that its nearest neighbours misclassify (edited nearest neighbour).

    It removes noise and smooths the class boundaries, so it selects most rows. A tied vote goes to
    the lowest label.

    Parameters
    ----------
    n_neighbors : int, default=3
        The number of neighbours that vote. If there are fewer other rows, all of them vote.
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
    LSSm : A noise filter based on local sets.
    DROP3 : Applies ENN, then removes redundant rows.

    References
    ----------
    D. L. Wilson, "Asymptotic properties of nearest neighbor rules using edited data", IEEE
    Transactions on Systems, Man, and Cybernetics 2(3), 1972.

    Examples
    --------
    >>> from densel import ENN
    >>> ENN().fit([[0], [1], [2], [3], [7], [8], [9]], list("abaabbb")).sample_indices_
    array([0, 2, 3, 4, 5, 6])
    """

    def __init__(self, *, n_neighbors: int = 3, scale: bool = True, verbose: bool = False) -> None:
        self.n_neighbors = n_neighbors
        self.scale = scale
        self.verbose = verbose

    def _select_indices(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return select_enn_rows(features, labels, self.n_neighbors, self.verbose)


def select_enn_rows(features: np.ndarray, labels: np.ndarray, k: int, verbose: bool) -> np.ndarray:
    """Return the ascending indices of the rows that leave-one-out k-NN classifies correctly."""
    check_count("n_neighbors", k, 1)
    rows = np.arange(len(labels))
    neighbours, _ = find_nearest_rows(features, rows, rows, min(k, len(rows)), verbose=verbose)
    return rows[_compare_with_majority(labels, neighbours)]


@compiled
def _compare_with_majority(labels: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose label wins their neighbours' vote, or that have no neighbour.

    `labels` and the result have shape (n_samples,). `neighbours` has shape (n_samples, k), and is
    padded with NO_INDEX.
    """
    is_correct = np.empty(len(labels), dtype=np.bool_)
    for row in range(len(labels)):
        majority_label = find_majority_label(labels, neighbours[row], neighbours.shape[1], NO_INDEX)
        is_correct[row] = majority_label == labels[row] or majority_label == NO_INDEX
    return is_correct
