"""Iterative case filtering (Brighton and Mellish, 2002)."""

import numpy as np

from densel.algorithms.kdtree import find_nearest_rows
from densel.base.validation import check_choice
from densel.neighbours.base import NeighbourSampler
from densel.neighbours.enn import select_enn_rows
from densel.neighbours.local_sets import count_local_sets


class ICF(NeighbourSampler):
    """Apply ENN, then remove rows that other rows make redundant (iterative case filtering).

    A row's local set contains the selected rows that are nearer to it than its nearest enemy, a row
    of another class. Each round removes every row whose local set is larger than its coverage, the
    number of local sets that contain it. The rounds end when no row is removed.

    Parameters
    ----------
    variant : {"brighton", "tovias"}, default="brighton"
        The removal rule. "brighton" is the published one. "tovias" produced the results of
        Tovias-Alanis et al. (2022): enemies come from the table before ENN, and the comparison is
        reversed.
    n_neighbors : int, default=3
        The number of neighbours that vote in the ENN step.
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
    ENN : The noise filter that ICF applies first.
    DROP3 : Another rule that removes redundant rows after ENN.

    References
    ----------
    H. Brighton and C. Mellish, "Advances in instance selection for instance-based learning
    algorithms", Data Mining and Knowledge Discovery 6, 2002.

    Examples
    --------
    >>> from densel import ICF
    >>> X = [[0], [1], [2], [3], [4], [6], [7], [8], [9], [10]]
    >>> ICF().fit_resample(X, list("aaaaabbbbb"))
    ([[3], [4], [6], [7]], ['a', 'a', 'b', 'b'])
    """

    def __init__(
        self,
        *,
        variant: str = "brighton",
        n_neighbors: int = 3,
        scale: bool = True,
        verbose: bool = False,
    ) -> None:
        self.variant = variant
        self.n_neighbors = n_neighbors
        self.scale = scale
        self.verbose = verbose

    def _select_indices(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        check_choice("variant", self.variant, ("brighton", "tovias"))
        selected_rows = select_enn_rows(features, labels, self.n_neighbors, self.verbose)
        enemy_candidates = selected_rows if self.variant == "brighton" else np.arange(len(labels))
        radii = np.empty(len(labels))
        nearest_enemies = np.empty(len(labels), dtype=np.int64)
        stale_rows = selected_rows  # The rows whose nearest enemy must be searched for.
        while len(selected_rows):
            if len(stale_rows):
                enemies, distances = find_nearest_rows(
                    features, enemy_candidates, stale_rows, 1, groups=labels, verbose=self.verbose
                )
                nearest_enemies[stale_rows] = enemies[:, 0]
                radii[stale_rows] = distances[:, 0]
            sizes, coverage = count_local_sets(features, selected_rows, radii, self.verbose)
            removed_mask = sizes > coverage if self.variant == "brighton" else sizes < coverage
            if not removed_mask.any():
                break
            selected_rows = selected_rows[~removed_mask[selected_rows]]
            if self.variant == "brighton":
                enemy_candidates = selected_rows
                stale_rows = selected_rows[removed_mask[nearest_enemies[selected_rows]]]
            else:
                stale_rows = np.empty(0, dtype=np.int64)  # Removed rows remain enemies.
        return selected_rows
