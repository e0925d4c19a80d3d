"""The third decremental reduction optimisation procedure (Wilson and Martinez, 2000)."""

from typing import NamedTuple

import numpy as np

from densel.algorithms.kdtree import (
    NO_INDEX,
    Leaves,
    build_leaves,
    find_majority_label,
    find_nearest_rows,
    iter_batches,
    search_neighbours,
)
from densel.base.validation import check_choice
from densel.jit.decorators import compiled
from densel.neighbours.base import NeighbourSampler
from densel.neighbours.enn import select_enn_rows


class DROP3(NeighbourSampler):
    """Apply ENN, then remove each row that its associates do not need (DROP3).

    A row's associates are the rows that have it as a neighbour. Rows are visited by decreasing
    distance to their nearest enemy, a row of another class. A row is removed if at least as many of
    its associates are classified correctly without it. Removed rows still count as associates, but
    not as neighbours.

    Parameters
    ----------
    variant : {"wilson", "tovias"}, default="wilson"
        The removal rule. "wilson" is the published one. "tovias" follows the code of Tovias-Alanis
        et al. (2022): rows nearest to an enemy are visited first, and removed rows may still vote.
    n_neighbors : int, default=3
        The number of neighbours that vote, both in the removal rule and in the ENN step.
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
    ENN : The noise filter that DROP3 applies first.
    ICF : Another rule that removes redundant rows after ENN.

    References
    ----------
    D. R. Wilson and T. R. Martinez, "Reduction techniques for instance-based learning algorithms",
    Machine Learning 38, 2000.

    Examples
    --------
    >>> from densel import DROP3
    >>> X = [[0], [1], [2], [3], [4], [6], [7], [8], [9], [10]]
    >>> DROP3().fit_resample(X, list("aaaaabbbbb"))
    ([[2], [3], [4], [6], [7], [8]], ['a', 'a', 'a', 'b', 'b', 'b'])
    """

    def __init__(
        self,
        *,
        variant: str = "wilson",
        n_neighbors: int = 3,
        scale: bool = True,
        verbose: bool = False,
    ) -> None:
        self.variant = variant
        self.n_neighbors = n_neighbors
        self.scale = scale
        self.verbose = verbose

    def _select_indices(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        check_choice("variant", self.variant, ("wilson", "tovias"))
        enn_rows = select_enn_rows(features, labels, self.n_neighbors, self.verbose)
        if not len(enn_rows):
            return enn_rows
        rows = np.arange(len(labels))
        reference_rows = enn_rows if self.variant == "wilson" else rows
        _, enemy_distances = find_nearest_rows(
            features, reference_rows, enn_rows, 1, groups=labels, verbose=self.verbose
        )
        visit_order = enn_rows[np.argsort(enemy_distances[:, 0], kind="stable")]
        n_listed = min(self.n_neighbors, len(rows)) + 1
        neighbours, distances = find_nearest_rows(
            features, reference_rows, rows, n_listed, verbose=self.verbose
        )
        graph = _NeighbourGraph(
            neighbours=neighbours,
            first_link=np.full(len(rows), NO_INDEX),
            next_link=np.full(neighbours.size, NO_INDEX),
        )
        _build_associate_lists(graph)
        selected_mask = np.isin(rows, enn_rows)
        if self.variant == "tovias":
            leaves = build_leaves(features, rows)
            last_distances = distances[:, -1].copy()
            for batch in iter_batches(len(visit_order), "DROP3", self.verbose):
                candidates = visit_order[batch]
                _apply_tovias_rule(
                    leaves, last_distances, features, labels, rows, graph, candidates, selected_mask
                )
            return rows[selected_mask]

        # Among ties, visit higher indices first. Duplicate rows all have their lowest-indexed
        # copies as neighbours, so removing those first would repeat the search for every copy.
        visit_order = visit_order[::-1].copy()
        tree_size = np.inf
        for batch in iter_batches(len(visit_order), "DROP3", self.verbose):
            # Removed rows leave empty slots, which slow the searches down. Rebuilding the tree each
            # time it loses a quarter of its rows costs at most four times the first build.
            n_selected = int(selected_mask.sum())
            if n_selected < 0.75 * tree_size:
                leaves = build_leaves(features, rows[selected_mask])
                tree_size = n_selected
                # The extra entry receives the writes for the padding, NO_INDEX.
                flat_slots = np.empty(len(rows) + 1, dtype=np.int64)
                flat_slots[leaves.rows.ravel()] = np.arange(leaves.rows.size)
            candidates = visit_order[batch]
            _apply_wilson_rule(
                leaves, flat_slots, features, labels, rows, graph, candidates, selected_mask
            )
        return rows[selected_mask]


class _NeighbourGraph(NamedTuple):
    """Each row's k + 1 nearest selected rows, and the reverse edges as linked lists of associates.

    Row r has the k + 1 links from r * (k + 1) on, one in the list of each of its neighbours.
    """

    neighbours: np.ndarray
    """Shape (n_samples, k + 1): row indices, nearest first, padded with NO_INDEX."""
    first_link: np.ndarray
    """Shape (n_samples,): the head of each row's list of associates, or NO_INDEX."""
    next_link: np.ndarray
    """Shape (n_samples * (k + 1),): the next link in the same list, or NO_INDEX."""


@compiled
def _insert_link(graph: _NeighbourGraph, link: int, neighbour: int) -> None:
    """Insert `link` at the head of the list of associates of `neighbour`, unless it is NO_INDEX."""
    if neighbour != NO_INDEX:
        graph.next_link[link] = graph.first_link[neighbour]
        graph.first_link[neighbour] = link


@compiled
def _build_associate_lists(graph: _NeighbourGraph) -> None:
    """Build the lists of associates from `graph.neighbours`."""
    for link, neighbour in enumerate(graph.neighbours.ravel()):
        _insert_link(graph, link, neighbour)


@compiled
def _is_needed(graph: _NeighbourGraph, labels: np.ndarray, row: int) -> bool:
    """Return whether fewer associates of `row` are classified correctly without it than with it."""
    n_listed = graph.neighbours.shape[1]
    gain, link = 0, graph.first_link[row]
    while link != NO_INDEX:
        neighbours, label = graph.neighbours[link // n_listed], labels[link // n_listed]
        gain += find_majority_label(labels, neighbours, n_listed - 1, row) == label
        gain -= find_majority_label(labels, neighbours, n_listed - 1, NO_INDEX) == label
        link = graph.next_link[link]
    return gain < 0


@compiled
def _apply_wilson_rule(
    leaves: Leaves,
    flat_slots: np.ndarray,
    features: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    graph: _NeighbourGraph,
    candidates: np.ndarray,
    selected_mask: np.ndarray,
) -> None:
    """Remove each candidate that its associates do not need (Wilson and Martinez, 2000).

    A removed row is deleted from `selected_mask` and `leaves`. Each of its associates then repeats
    its neighbour search, and becomes an associate of its new last neighbour.

    Parameters
    ----------
    flat_slots : ndarray of shape (n_samples + 1,)
        Each row's index in `leaves.rows.ravel()`.
    features : ndarray of shape (n_samples, n_features)
        The table.
    labels, rows, selected_mask : ndarray of shape (n_samples,)
        The class codes, `arange(n_samples)` as the search's groups, and the subset.
    candidates : ndarray of shape (n_candidates,)
        The row indices to visit, in order.
    """
    n_listed = graph.neighbours.shape[1]
    distances = np.empty(n_listed)
    for row in candidates:
        if _is_needed(graph, labels, row):
            continue
        selected_mask[row] = False
        leaf, slot = divmod(flat_slots[row], leaves.rows.shape[1])
        leaves.values[leaf, 0, slot] = np.nan
        link = graph.first_link[row]
        while link != NO_INDEX:
            associate, next_link = link // n_listed, graph.next_link[link]
            neighbours = graph.neighbours[associate]
            search_neighbours(
                leaves, features[associate], rows, associate, neighbours, distances, 0.0, NO_INDEX
            )
            _insert_link(graph, link, neighbours[-1])
            link = next_link


@compiled
def _apply_tovias_rule(
    leaves: Leaves,
    last_distances: np.ndarray,
    features: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    graph: _NeighbourGraph,
    candidates: np.ndarray,
    selected_mask: np.ndarray,
) -> None:
    """Remove each candidate that its associates do not need, as Tovias-Alanis et al. (2022) do.

    A removed row is deleted only from the neighbour lists of its associates. A list conceptually
    holds all other rows by distance, but only its first k + 1 entries are stored.

    `last_distances`, of shape (n_samples,), holds the squared distance to each list's last stored
    entry, from which a search finds the next. The other arrays are as in `_apply_wilson_rule`.
    """
    n_listed = graph.neighbours.shape[1]
    for row in candidates:
        if _is_needed(graph, labels, row):
            continue
        selected_mask[row] = False
        link = graph.first_link[row]
        while link != NO_INDEX:
            associate, next_link = link // n_listed, graph.next_link[link]
            neighbours = graph.neighbours[associate]
            # An associate can have several links in the list, and only the first one finds `row`.
            for rank in range(n_listed):
                if neighbours[rank] == row:
                    last_neighbour, last_distance = neighbours[-1], last_distances[associate]
                    neighbours[rank:-1] = neighbours[rank + 1 :].copy()
                    new_neighbour, new_distance = (
                        neighbours[-1:],
                        last_distances[associate : associate + 1],
                    )
                    point = features[associate]
                    search_neighbours(
                        leaves,
                        point,
                        rows,
                        associate,
                        new_neighbour,
                        new_distance,
                        last_distance,
                        last_neighbour,
                    )
                    break
            _insert_link(graph, link, neighbours[-2])
            link = next_link
