"""The `columns` and `leaves` objectives: in each bin, the subset's sums match the table's.

A partition assigns each row to a bin, such as a column's quantile or a tree's leaf. The sums are of
the count, the target and the teacher's residual, which a booster's histograms hold early and late
in its training, and of the ranks of the rows' errors.
"""

from typing import Any

import numpy as np

from densel.algorithms.trees.binning import MAX_BINS, compute_quantile_edges
from densel.algorithms.trees.ensembles import BinnedData
from densel.algorithms.trees.kernels import add_to_histogram, apply_tree, transpose_bytes
from densel.jit.decorators import kernel
from densel.jit.simd import (
    aligned_zeros,
    load_as,
    make_vector_shape,
    pad_rows,
    reduce_sum,
    splat_as,
)
from densel.representative.algebra import dot_rows
from densel.representative.balancing.subproblem import Subproblem, drop_redundant_column
from densel.representative.balancing.swaps import BinSumState

# The scales of the summed values, relative to the residual.
_COUNT_SCALE = 0.25
_TARGET_SCALE = 0.4  # The target is included because a column that leaks it leaves no residuals.
_REGRESSION_RANK_SCALE = 0.4
_CLASSIFICATION_RANK_SCALE = 0.8
# A bin's weight is inversely proportional to the square root of its sample count plus this prior.
_PRIOR_COUNT = 10
# In that count, this fraction of a row's contribution is its relative curvature, and the rest is 1.
_CURVATURE_FRACTION = 0.8
# A histogram partition splits each of a tree's first leaves into bins. The product fills one byte.
_HISTOGRAM_LEAVES = 64
_HISTOGRAM_BINS_PER_LEAF = 4
_QUANTILE_COUNTS = 4, 16, 64
_MAX_COLUMN_PARTITIONS = 150
PARTITIONS_PER_TREE = 3


class BinSums:
    """Owns the arrays of a `BinSumState`, to which partitions can be added during the search.

    Parameters
    ----------
    problem : Subproblem
        The candidate rows.
    ranks : list of ndarray of shape (n_rows,)
        The output of `compute_error_ranks`.
    class_rank_factor : float
        Scales `ranks` in classification, which needs them only to offset the bias of the votes.
    max_partitions : int
        The number of partitions to allocate.

    Attributes
    ----------
    lane_shape : tuple
        The shape of the vectors of summed values, from `simd.make_vector_shape`.
    quadratic_costs : ndarray of shape (n_rows,)
        Half of each row's squared norm in the partitions added so far.
    """

    def __init__(
        self,
        problem: Subproblem,
        ranks: list[np.ndarray],
        class_rank_factor: float,
        max_partitions: int,
    ) -> None:
        n_rows = len(problem.labels)
        residuals = drop_redundant_column(problem.residuals)
        targets = drop_redundant_column(problem.targets - problem.compute_mean(problem.targets))
        rank_scale = _REGRESSION_RANK_SCALE
        if problem.is_classification:
            rank_scale = class_rank_factor * _CLASSIFICATION_RANK_SCALE
        values = np.column_stack(
            [
                _normalize_columns(problem, residuals, scale=1),
                _normalize_columns(problem, targets, scale=_TARGET_SCALE),
                *(rank_column * np.float32(rank_scale) for rank_column in ranks),
                np.full(n_rows, _COUNT_SCALE, np.float32),
            ]
        )
        self.lane_shape = make_vector_shape(values.shape[1])
        n_lanes = len(self.lane_shape)
        self._count_lane = values.shape[1] - 1
        self._values = pad_rows(values * problem.weights[:, None], n_lanes)
        # Each row's contribution to its bin's expected sums, followed by that to each lane's count.
        expected_weights = problem.expected_weights[:, None]
        self._expected_values = pad_rows(values * expected_weights, 2 * n_lanes)
        self._expected_values[:, n_lanes:] = expected_weights
        if problem.is_classification:
            # An imbalance changes a leaf's prediction in inverse proportion to its curvature.
            n_residuals = residuals.shape[1]
            curvatures = (problem.soft_labels * (1 - problem.soft_labels))[:, -n_residuals:]
            curvatures = curvatures / (problem.compute_mean(curvatures) + np.float32(1e-6))
            self._expected_values[:, n_lanes : n_lanes + n_residuals] *= (
                1 - _CURVATURE_FRACTION + _CURVATURE_FRACTION * curvatures
            )
        self._bins = np.empty((n_rows, max_partitions), np.uint8)
        self._imbalance, self._bin_weights = aligned_zeros(
            (2, MAX_BINS * max_partitions, n_lanes), np.float32
        )
        self._offsets = [0]
        self.quadratic_costs = np.zeros(n_rows, np.float32)

    @property
    def state(self) -> BinSumState:
        """The kernels' view of the partitions added so far."""
        return BinSumState(
            bins=self._bins,
            offsets=np.array(self._offsets[:-1], np.uint64),
            imbalance=self._imbalance,
            bin_weights=self._bin_weights,
            values=self._values,
        )

    @property
    def count_imbalance(self) -> np.ndarray:
        """A view of the imbalance of the count in each bin added so far."""
        return self._imbalance[: self._offsets[-1], self._count_lane]

    def add_partitions(
        self,
        partitions: np.ndarray,
        selected_indices: np.ndarray,
        weight: float,
        count_weight: float = 1,
    ) -> None:
        """Add `partitions`, uint8 bin indices of shape (n_partitions, n_rows), to the objective.

        Each partition has the weight `weight`, which for its counts is multiplied by
        `count_weight`. `selected_indices` is the current subset.
        """
        n_lanes = len(self.lane_shape)
        first_partition = len(self._offsets) - 1
        transpose_bytes(partitions, self._bins, first_partition)
        selected_values = self._values[selected_indices]
        selected_partitions = partitions.take(selected_indices, axis=1)
        for bins, selected_bins in zip(partitions, selected_partitions, strict=True):
            n_bins = int(bins.max()) + 1
            expected = np.zeros((n_bins, 2 * n_lanes), np.float32)
            add_to_histogram(bins, self._expected_values, expected, 2 * self.lane_shape)
            expected_sums, expected_counts = expected[:, :n_lanes], expected[:, n_lanes:]
            subset_sums = np.zeros((n_bins, n_lanes), np.float32)
            add_to_histogram(selected_bins, selected_values, subset_sums, self.lane_shape)
            start = self._offsets[-1]
            bin_weights = self._bin_weights[start : start + n_bins]
            bin_weights[:] = weight * np.sqrt(2 * _PRIOR_COUNT / (expected_counts + _PRIOR_COUNT))
            bin_weights[:, self._count_lane] *= count_weight
            self._imbalance[start : start + n_bins] = (subset_sums - expected_sums) * bin_weights
            self._offsets.append(start + n_bins)
        state = self.state
        add_quadratic_costs(
            partitions=partitions,
            offsets=state.offsets[first_partition:],
            state=state,
            quadratic_costs=self.quadratic_costs,
            lane_shape=self.lane_shape,
        )


def _normalize_columns(problem: Subproblem, columns: np.ndarray, scale: float) -> np.ndarray:
    """Return `columns` with a root mean square row norm of `scale`, or less if they are near 0."""
    mean_square = problem.compute_mean(dot_rows(columns, columns))
    return columns * np.float32(scale / np.sqrt(mean_square + 0.02))


def build_column_partitions(data: BinnedData, categorical_mask: np.ndarray) -> np.ndarray:
    """Return partitions by each column's categories, or by its quantiles at up to 3 resolutions.

    A wide table gets only the middle resolution. The result has the shape (n_partitions, n_rows).
    """
    is_wide = len(_QUANTILE_COUNTS) * len(data.bins) > _MAX_COLUMN_PARTITIONS
    quantile_counts = _QUANTILE_COUNTS[1:2] if is_wide else _QUANTILE_COUNTS
    partitions = []
    columns = zip(data.bins, data.n_bins.tolist(), categorical_mask, strict=True)
    for bins, n_bins, is_categorical in columns:
        widths = {1} if is_categorical else {-(-n_bins // count) for count in quantile_counts}
        # Rounding up keeps the missing values, in bin 0, apart from all others.
        partitions += [(bins + np.uint8(width - 1)) // np.uint8(width) for width in sorted(widths)]
    return np.array(partitions)


def build_tree_partitions(
    data: BinnedData, trees: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Return each tree's partition by leaf, and two histogram partitions of its first leaves.

    A histogram partition splits those leaves at random thresholds of a column that the tree uses.
    It covers splits that another booster might make, without the cost of growing a tree. The result
    has the shape (PARTITIONS_PER_TREE * n_trees, n_rows).
    """
    n_rows = data.bins.shape[1]
    partitions = np.empty((PARTITIONS_PER_TREE, len(trees), n_rows), np.uint8)
    for splits, tree_partitions in zip(trees, partitions.swapaxes(0, 1), strict=True):
        leaves, first_histogram = tree_partitions[:2]
        apply_tree(data.bins, splits, leaves)
        apply_tree(data.bins, splits[: _HISTOGRAM_LEAVES - 1], first_histogram)
        first_histogram *= np.uint8(_HISTOGRAM_BINS_PER_LEAF)
        tree_partitions[2:] = first_histogram
    for histograms in partitions[1:]:
        for histogram, splits in zip(histograms, trees, strict=True):
            column_bins = data.bins[rng.choice(splits[:, 1]) if len(splits) else 0]
            for threshold in rng.choice(column_bins, _HISTOGRAM_BINS_PER_LEAF - 1):
                histogram += (column_bins > threshold).view(np.uint8)
    return partitions.reshape(-1, n_rows)


def build_target_partitions(target: np.ndarray) -> np.ndarray:
    """Return a continuous target's quantile bins at three resolutions, of shape (3, n_rows).

    Equal values share a bin.
    """
    sorted_target = np.sort(target)
    partitions = [
        compute_quantile_edges(sorted_target, count + 1).searchsorted(target, side="right")
        for count in _QUANTILE_COUNTS
    ]
    return np.array(partitions, np.uint8)


@kernel
def add_quadratic_costs(
    partitions: np.ndarray,
    offsets: np.ndarray,
    state: BinSumState,
    quadratic_costs: np.ndarray,
    lane_shape: Any,
) -> None:
    """Add half of each row's squared norm in new partitions to `quadratic_costs`.

    Parameters
    ----------
    partitions : uint8 ndarray of shape (n_partitions, n_rows)
        Each row's bin in each new partition.
    offsets : uint64 ndarray of shape (n_partitions,)
        The index of each new partition's first bin in `state.bin_weights`.
    quadratic_costs : float32 ndarray of shape (n_rows,)
        Updated in place.
    """
    for row in range(len(quadratic_costs)):
        weight_sum = splat_as(np.float32(0), lane_shape)
        for partition in range(len(offsets)):
            bin_index = offsets[partition] + partitions[partition, row], 0
            weight_sum = weight_sum + load_as(state.bin_weights, bin_index, lane_shape)
        values = load_as(state.values, (row, 0), lane_shape)
        quadratic_costs[row] += reduce_sum(weight_sum * values * values) / 2
