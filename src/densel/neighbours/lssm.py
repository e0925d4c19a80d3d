"""The local set-based smoother (Leyva, González and Pérez, 2015)."""

import numpy as np

from densel.algorithms.kdtree import NO_INDEX, find_nearest_rows
from densel.neighbours.base import NeighbourSampler
from densel.neighbours.local_sets import count_local_sets


class LSSm(NeighbourSampler):
    """Remove each row whose harmfulness exceeds its usefulness (local set-based smoother).

    A row's local set contains the other rows that are nearer to it than its nearest enemy, a row of
    another class. Its usefulness is the number of local sets that contain it, and its harmfulness
    is the number of rows whose nearest enemy it is. Like ENN, it removes noise and selects most
    rows.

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
    ENN : A noise filter based on the vote of the nearest neighbours.
    LSBo : Applies LSSm, then selects rows along the class boundaries.

    References
    ----------
    E. Leyva, A. González and R. Pérez, "Three new instance selection methods based on local sets",
    Pattern Recognition 48(4), 2015.

    Examples
    --------
    >>> from densel import LSSm
    >>> X = [[0], [1], [2], [3], [7], [8], [9], [10]]
    >>> LSSm().fit(X, list("aaaababb")).sample_indices_
    array([0, 1, 2, 3, 6, 7])
    """

    def _select_indices(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return select_lssm_rows(features, labels, self.verbose)


def select_lssm_rows(features: np.ndarray, labels: np.ndarray, verbose: bool) -> np.ndarray:
    """Return the ascending indices of the rows whose usefulness is at least their harmfulness."""
    rows = np.arange(len(labels))
    enemies, radii = find_nearest_rows(features, rows, rows, 1, groups=labels, verbose=verbose)
    _, coverage = count_local_sets(features, rows, radii.ravel(), verbose)
    usefulness = coverage - (radii.ravel() > 0)  # Exclude the row's own local set.
    harmfulness = np.bincount(enemies[enemies != NO_INDEX], minlength=len(rows))
    return rows[usefulness >= harmfulness]
