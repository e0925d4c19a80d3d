"""The `words` objective: each class's mean row in a wide sparse table, for linear models."""

import numpy as np
from scipy import sparse

from densel.representative.balancing.subproblem import Subproblem
from densel.representative.balancing.swaps import SparseSumState

# For a continuous target, this many quantile bins serve as classes.
_N_TARGET_BINS = 10
# Each (class, column) pair is hashed to one of this many sums.
_N_HASH_BUCKETS = 2**22


def build_sparse_sum_state(
    problem: Subproblem, selected_indices: np.ndarray, weight: float
) -> tuple[SparseSumState, np.ndarray]:
    """Return the objective's state for the selected rows, and each row's quadratic cost in it.

    The state is empty if the table is not wide and sparse, or if `weight` is 0.
    """
    matrix, labels = problem.sparse_rows, problem.labels
    n_rows = len(labels)
    if matrix is None or not weight:
        state = SparseSumState(
            indptr=np.empty(0, np.int64),
            indices=np.empty(0, np.int64),
            values=np.empty(0, np.float32),
            imbalance=np.empty(0, np.float32),
        )
        return state, np.zeros(n_rows, np.float32)
    if not problem.is_classification:
        labels = problem.targets[:, 0].argsort().argsort() * _N_TARGET_BINS // n_rows

    # Columns are scaled so that no maximum exceeds 4 times the median of the columns' maxima.
    maxima = np.zeros(matrix.shape[1])
    np.maximum.at(maxima, matrix.indices, np.abs(matrix.data))
    scales = np.maximum(maxima / 4, np.median(maxima[maxima > 0]) if maxima.any() else 1)
    values = (matrix.data / scales[matrix.indices]).astype(np.float32)
    values *= np.float32(np.sqrt(weight * n_rows / (values @ values + 1e-9)))
    row_lengths = np.diff(matrix.indptr)
    buckets = (matrix.indices + matrix.shape[1] * labels.repeat(row_lengths)) % _N_HASH_BUCKETS
    hashed = sparse.csr_array((values, buckets, matrix.indptr), shape=(n_rows, _N_HASH_BUCKETS))
    quadratic_costs = hashed.power(2).sum(axis=1) * np.square(problem.weights) / 2
    state = SparseSumState(
        indptr=matrix.indptr.astype(np.int64),
        indices=buckets.astype(np.int64),
        values=values * problem.weights.repeat(row_lengths),
        imbalance=problem.compute_excess_weights(selected_indices) @ hashed,
    )
    return state, quadratic_costs
