"""Instance selection by random mutation hill climbing (Skalak, 1994)."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from densel.algorithms.kdtree import (
    NO_INDEX,
    compute_leaf_distances,
    is_nearer,
    iter_batches,
    round_distance,
)
from densel.base.fit_params import FitParams
from densel.base.sampler import InMemorySampler
from densel.base.sizes import Size, compute_class_counts
from densel.base.validation import check_count, make_random_state
from densel.jit.decorators import compiled
from densel.preprocessing.scaling import scale_for_distances
from densel.sampling.result import SelectionResult
from densel.sampling.stratification import draw_stratified_sample
from densel.sources.in_memory import InMemorySource


class RMHC(InMemorySampler):
    """Select a subset of a fixed size for 1-NN, by random mutation hill climbing.

    The search starts from a stratified random sample. Each step swaps a random selected row for a
    random unselected one, and is accepted if 1-NN on the subset then classifies more rows of the
    table correctly. The class proportions may change, but every class keeps at least one row.

    Parameters
    ----------
    size : float, int or dict, default=0.1
        The subset size: a fraction or a number of rows, or a dict with one of those per class. With
        a dict, the class counts stay fixed.
    n_evaluations : int, default=10000
        The number of swaps to evaluate.
    scale : bool, default=True
        Whether to scale each feature to [-1, 1] before computing distances.
    random_state : int, RandomState instance or None, default=None
        Controls the random search. Pass an int for reproducible results.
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
    CHC : A genetic algorithm on the 1-NN error that also chooses the subset size.

    References
    ----------
    D. B. Skalak, "Prototype and feature selection by sampling and random mutation hill climbing
    algorithms", International Conference on Machine Learning, 1994.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from densel import RMHC
    >>> RMHC(size=3, random_state=0).fit_resample(*load_iris(return_X_y=True))[1]
    array([0, 1, 2])
    """

    max_rows = 250_000
    max_values = 10_000_000
    """The maximum of n_samples * n_features. Each swap and each initial row reads all values."""

    def __init__(
        self,
        *,
        size: Size = 0.1,
        n_evaluations: int = 10_000,
        scale: bool = True,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.size = size
        self.n_evaluations = n_evaluations
        self.scale = scale
        self.random_state = random_state
        self.verbose = verbose

    def _select(self, source: InMemorySource, fit_params: FitParams) -> SelectionResult:
        table = source.table
        check_count("n_evaluations", self.n_evaluations, 0)
        labels = table.labels.astype(np.int64)
        n_rows = len(labels)
        self._check_size_limit(self.max_rows, n_rows)
        self._check_size_limit(
            self.max_values, n_rows * table.n_features, "values (rows x features)"
        )
        class_counts = compute_class_counts(self.size, table)
        random_state = make_random_state(self.random_state)
        members = draw_stratified_sample(labels, class_counts, random_state)
        non_members = np.setdiff1d(np.arange(n_rows), members)
        if not len(non_members):
            return source.make_result(members)
        if isinstance(self.size, Mapping):
            removable_counts = np.zeros_like(class_counts)
        else:
            removable_counts = class_counts - 1
        features = np.ascontiguousarray(scale_for_distances(table.features, self.scale))
        state = _HillClimbingState(
            features=features,
            columns=np.ascontiguousarray(features.T)[None],
            labels=labels,
            members=members,
            non_members=non_members,
            removable_counts=removable_counts,
            nearest=np.full((2, n_rows), NO_INDEX),
            distances=np.full((2, n_rows), np.inf),
        )
        for batch in iter_batches(len(members), "first sample", self.verbose):
            _add_members(state, members[batch])
        for batch in iter_batches(self.n_evaluations, "RMHC", self.verbose):
            n_swaps = batch.stop - batch.start
            swaps = random_state.randint([len(members), len(non_members)], size=(n_swaps, 2))
            _apply_improving_swaps(state, swaps)
        return source.make_result(members)


class _HillClimbingState(NamedTuple):
    """The table, the subset and its nearest-neighbour lists, so that a swap needs one pass."""

    features: np.ndarray
    """Shape (n_samples, n_features)."""
    columns: np.ndarray
    """Shape (1, n_features, n_samples): the features in the layout of a single k-d tree leaf."""
    labels: np.ndarray
    """Shape (n_samples,): class codes."""
    members: np.ndarray
    """Shape (n_selected,): the indices of the selected rows."""
    non_members: np.ndarray
    """Shape (n_samples - n_selected,): the indices of the other rows."""
    removable_counts: np.ndarray
    """Shape (n_classes,): the number of members that each class may still lose."""
    nearest: np.ndarray
    """Shape (2, n_samples): each row's nearest and second nearest member."""
    distances: np.ndarray
    """Shape (2, n_samples): the squared distances to those members."""


@compiled
def _insert_neighbour(
    nearest: np.ndarray, distances: np.ndarray, row: int, member: int, distance: float
) -> None:
    """Insert `member`, at the squared `distance`, if it is one of the two nearest to `row`.

    `nearest` and `distances` are the fields of `_HillClimbingState`, of shape (2, n_samples).
    """
    if is_nearer(distance, member, distances[0, row], nearest[0, row]):
        nearest[1, row], distances[1, row] = nearest[0, row], distances[0, row]
        nearest[0, row], distances[0, row] = member, distance
    elif is_nearer(distance, member, distances[1, row], nearest[1, row]):
        nearest[1, row], distances[1, row] = member, distance


@compiled
def _add_members(state: _HillClimbingState, new_members: np.ndarray) -> None:
    """Update every row's two nearest members with the row indices in `new_members`."""
    nearest, distances = state.nearest, state.distances
    candidate_distances = np.empty(len(state.labels))
    for member in new_members:
        compute_leaf_distances(state.columns, 0, state.features[member], 0.0, candidate_distances)
        for row in range(len(candidate_distances)):
            if candidate_distances[row] <= distances[1, row]:
                _insert_neighbour(nearest, distances, row, member, candidate_distances[row])


@compiled
def _apply_improving_swaps(state: _HillClimbingState, swaps: np.ndarray) -> None:
    """Evaluate each swap in turn, and apply it if it increases the 1-NN accuracy.

    `swaps` has shape (n_swaps, 2), and holds indices into `members` and `non_members`.
    """
    features, columns, labels, members, non_members, removable_counts, nearest, distances = state
    candidate_distances = np.empty(len(labels))
    for swap in range(len(swaps)):
        removed_row, added_row = members[swaps[swap, 0]], non_members[swaps[swap, 1]]
        if labels[removed_row] != labels[added_row] and not removable_counts[labels[removed_row]]:
            continue
        compute_leaf_distances(columns, 0, features[added_row], 0.0, candidate_distances)
        gain = 0
        for row in range(len(labels)):
            if nearest[0, row] == removed_row or candidate_distances[row] <= distances[0, row]:
                rank = int(nearest[0, row] == removed_row)
                is_added_nearer = is_nearer(
                    candidate_distances[row], added_row, distances[rank, row], nearest[rank, row]
                )
                gain += labels[added_row if is_added_nearer else nearest[rank, row]] == labels[row]
                gain -= labels[nearest[0, row]] == labels[row]
        if gain <= 0:
            continue
        members[swaps[swap, 0]], non_members[swaps[swap, 1]] = added_row, removed_row
        removable_counts[labels[removed_row]] -= 1
        removable_counts[labels[added_row]] += 1
        for row in range(len(labels)):
            if nearest[0, row] == removed_row or nearest[1, row] == removed_row:
                _recompute_nearest(state, row)
            elif candidate_distances[row] <= distances[1, row]:
                _insert_neighbour(nearest, distances, row, added_row, candidate_distances[row])


@compiled
def _recompute_nearest(state: _HillClimbingState, row: int) -> None:
    """Recompute the two nearest members of `row` by scanning all members."""
    features, nearest, distances = state.features, state.nearest, state.distances
    for rank in range(2):
        nearest[rank, row], distances[rank, row] = NO_INDEX, np.inf
    for member in state.members:
        distance = 0.0
        for column in range(features.shape[1]):
            difference = features[row, column] - features[member, column]
            distance += difference * difference
        if round_distance(distance) <= distances[1, row]:
            _insert_neighbour(nearest, distances, row, member, round_distance(distance))
