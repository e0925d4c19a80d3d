"""The fast condensed nearest neighbour rule (Angiulli, 2007)."""

import numpy as np

from densel.algorithms.kdtree import NO_INDEX, is_nearer, iter_batches
from densel.jit.decorators import compiled
from densel.neighbours.base import NeighbourSampler
from densel.neighbours.voronoi import VoronoiPartition, add_selected_row, make_empty_partition
from densel.sampling.stratification import split_indices_by_class


class FCNN(NeighbourSampler):
    """Condense the table for 1-NN, using the row order only to break ties (fast CNN).

    The subset starts with the row nearest to each class's mean. In each round, every selected row
    adds the nearest row of another class in its Voronoi cell, until 1-NN classifies all other rows
    correctly.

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
    CNN : The original condensation rule, which depends on the row order.

    References
    ----------
    F. Angiulli, "Fast nearest neighbor condensation for large data sets classification", IEEE
    Transactions on Knowledge and Data Engineering 19(11), 2007.

    Examples
    --------
    >>> from densel import FCNN
    >>> FCNN().fit_resample([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    ([[1], [8]], ['a', 'b'])
    """

    def _select_indices(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        partition = make_empty_partition(features)
        new_rows = np.array(
            [rows[_find_central_row(features[rows])] for rows in split_indices_by_class(labels)]
        )
        while len(new_rows):
            for batch in iter_batches(len(new_rows), "FCNN", self.verbose):
                _add_selected_rows(partition, features, new_rows[batch])
            enemies = _find_nearest_enemies(partition, labels)
            new_rows = enemies[enemies != NO_INDEX]
        return np.flatnonzero(partition.selected_mask)


def _find_central_row(features: np.ndarray) -> int:
    """Return the index of the first row that is nearest to the mean, up to rounding error."""
    distances = np.square(features - features.mean(axis=0)).sum(axis=1)
    return int(np.argmax(distances <= distances.min() + 1e-12 * distances.max()))


@compiled
def _add_selected_rows(partition: VoronoiPartition, features: np.ndarray, rows: np.ndarray) -> None:
    """Call `add_selected_row` for each of the row indices `rows`."""
    for row in rows:
        add_selected_row(partition, features, row)


@compiled
def _find_nearest_enemies(partition: VoronoiPartition, labels: np.ndarray) -> np.ndarray:
    """Return the nearest unselected row of another class in each selected row's Voronoi cell.

    `labels` and the result have shape (n_samples,). Rows without such an enemy have NO_INDEX.
    """
    leaves, selected_mask, nearest, distances, _ = partition
    rows = leaves.rows
    enemies, enemy_distances = np.full(len(labels), NO_INDEX), np.full(len(labels), np.inf)
    for flat_slot in range(len(labels)):
        leaf, slot = divmod(flat_slot, rows.shape[1])
        row, distance = rows[leaf, slot], distances[leaf, slot]
        prototype = nearest[row]
        if selected_mask[row] or labels[row] == labels[prototype]:
            continue
        if is_nearer(distance, row, enemy_distances[prototype], enemies[prototype]):
            enemies[prototype], enemy_distances[prototype] = row, distance
    return enemies
