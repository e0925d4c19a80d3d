"""Compiled kernels for decision trees with vector-valued leaves.

A tree is an int32 array of shape (n_splits, 3), with a row (leaf, column, threshold) per split.
Split i moves the leaf's rows whose bin exceeds the threshold to the new leaf i + 1. A leaf index is
therefore one byte, and a split routes many rows with a few vector operations. One tree serves all
classes.

`lane_shape` comes from `simd.make_vector_shape`, and its length is `n_lanes`. Each row of
gradients, predictions and targets is one such vector. A gradient's last lane holds the hessian.
"""

from typing import Any

import numpy as np

from densel.jit.bits import draw_integer
from densel.jit.decorators import inlined, kernel
from densel.jit.simd import (
    TILE_SIZE,
    VECTOR_BYTES,
    extract_lane,
    load,
    load_as,
    reduce_sum,
    splat,
    splat_as,
    store,
    transpose_tile,
    where_less,
)

MAX_LEAVES = 256
# The columns of `leaf_table`: a leaf's range in `rows`, and its best split.
START, STOP, COLUMN, THRESHOLD = range(4)
# The first splits are exempt from `min_gain`: an interaction appears only below a zero-gain split.
_N_UNPRUNED_SPLITS = 8


@inlined
def _find_best_threshold(
    histogram: np.ndarray,
    n_bins: int,
    leaf_sum: Any,
    min_hessian: np.float32,
    l2_penalty: np.float32,
    best_gain: np.float32,
    lane_shape: Any,
) -> tuple[np.float32, int]:
    """Return the best split's gain and threshold, or (`best_gain`, -1) if none exceeds that gain.

    `histogram`, of shape (max_bins, n_lanes), holds the gradient sum in each bin of one column.
    `leaf_sum` is the sum of all its bins. Each side needs a hessian of at least `min_hessian`.
    """
    left_sum, hessian = (
        splat_as(np.float32(0), lane_shape),
        extract_lane(leaf_sum, len(lane_shape) - 1),
    )
    threshold, mean = -1, leaf_sum / splat_as(hessian, lane_shape)
    for bin_index in range(n_bins - 1):
        left_sum = left_sum + load_as(histogram, (bin_index, 0), lane_shape)
        left_hessian = extract_lane(left_sum, len(lane_shape) - 1)
        right_hessian = hessian - left_hessian
        if left_hessian < min_hessian:
            continue
        if right_hessian < min_hessian:
            break
        deviation = left_sum - splat_as(left_hessian, lane_shape) * mean
        numerator, denominator = (
            reduce_sum(deviation * deviation) * hessian,
            (left_hessian + l2_penalty) * (right_hessian + l2_penalty),
        )
        # Few thresholds exceed `best_gain`, so the first comparison avoids most divisions.
        if numerator > best_gain * denominator and numerator / denominator > best_gain:
            best_gain, threshold = numerator / denominator, bin_index
    return best_gain, threshold


@inlined
def _add_to_bin(histogram: np.ndarray, bin_index: Any, vector: Any, lane_shape: Any) -> None:
    """Add `vector` to row `bin_index` of `histogram`, which has the shape (n_bins, n_lanes)."""
    store(histogram, (bin_index, 0), load_as(histogram, (bin_index, 0), lane_shape) + vector)


@inlined
def _fill_histograms(
    bins: np.ndarray,
    gradients: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    histograms: np.ndarray,
    lane_shape: Any,
) -> Any:
    """Add the gradients of `rows` to `histograms[i]` by their bin in `columns[i]`.

    Return the sum of those gradients. The arrays are as in `grow_tree`.
    """
    leaf_sum, n_unrolled = splat_as(np.float32(0), lane_shape), len(rows) & ~3
    # Unrolled by four rows, which share each histogram's address and overlap their memory loads.
    for start in range(0, n_unrolled, 4):
        offset = np.uint64(start)
        i, j, k, m = (
            rows[offset],
            rows[offset + np.uint64(1)],
            rows[offset + np.uint64(2)],
            rows[offset + np.uint64(3)],
        )
        a, b = load_as(gradients, (i, 0), lane_shape), load_as(gradients, (j, 0), lane_shape)
        c, d = load_as(gradients, (k, 0), lane_shape), load_as(gradients, (m, 0), lane_shape)
        leaf_sum = leaf_sum + a + b + c + d
        for slot in range(np.uint64(len(histograms))):
            histogram, column = histograms[slot], columns[slot]
            bin_indices = bins[i, column], bins[j, column], bins[k, column], bins[m, column]
            _add_to_bin(histogram, bin_indices[0], a, lane_shape)
            _add_to_bin(histogram, bin_indices[1], b, lane_shape)
            _add_to_bin(histogram, bin_indices[2], c, lane_shape)
            _add_to_bin(histogram, bin_indices[3], d, lane_shape)
    for row in rows[n_unrolled:]:
        gradient = load_as(gradients, (row, 0), lane_shape)
        leaf_sum = leaf_sum + gradient
        for slot in range(np.uint64(len(histograms))):
            _add_to_bin(histograms[slot], bins[row, columns[slot]], gradient, lane_shape)
    return leaf_sum


@kernel
def grow_tree(
    bins: np.ndarray,
    n_bins: np.ndarray,
    gradients: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    histograms: np.ndarray,
    min_samples_leaf: int,
    l2_penalty: np.float32,
    min_gain: np.float32,
    rng_state: np.ndarray,
    splits: np.ndarray,
    leaf_table: np.ndarray,
    gains: np.ndarray,
    lane_shape: Any,
) -> int:
    """Split the leaf with the highest gain until `splits` is full, and return the split count.

    As in LightGBM, the row count on each side of a split is estimated from its share of the
    hessian. Growth stops early if no split exceeds `min_gain`.

    Parameters
    ----------
    bins : uint8 ndarray of shape (n_rows, n_columns)
        Each row's bin indices.
    n_bins : ndarray of shape (n_columns,)
        The number of bins in each column.
    gradients : float32 ndarray of shape (n_rows, n_lanes)
        Each row's gradient, with its hessian in the last lane.
    rows : uint32 ndarray of shape (n_training_rows,)
        The training rows. Reordered so that each leaf's rows are contiguous.
    columns : uint32 ndarray of shape (n_columns,)
        The column indices. Shuffled, so that each leaf evaluates `max_features` random ones.
    histograms : float32 ndarray of shape (max_features, max_bins, n_lanes)
        Workspace for one leaf's histograms.
    rng_state : uint64 ndarray of shape (1,)
        The state of the random number generator.
    splits : int32 ndarray of shape (max_leaves - 1, 3)
        Output: the tree.
    leaf_table : int64 ndarray of shape (max_leaves, 4)
        Output: each leaf's `START` and `STOP` in `rows`, and its best `COLUMN` and `THRESHOLD`.
    gains : float32 ndarray of shape (2, max_leaves)
        Output: the best gain available in each leaf, and the gain of each split made.
    """
    leaf_table[0, START], leaf_table[0, STOP] = 0, len(rows)
    n_splits = parent = 0
    while n_splits < len(splits):
        for side in range(min(n_splits + 1, 2)):
            leaf = parent if side else n_splits
            start, stop = leaf_table[leaf, START], leaf_table[leaf, STOP]
            gains[0, leaf] = 0
            if stop - start < 2 * min_samples_leaf:
                continue
            for slot in range(len(histograms)):
                other = slot + draw_integer(rng_state, len(columns) - slot)
                columns[slot], columns[other] = columns[other], columns[slot]
                for index in range(n_bins[columns[slot]]):
                    store(histograms, (slot, index, 0), splat_as(np.float32(0), lane_shape))
            leaf_sum = _fill_histograms(
                bins, gradients, rows[start:stop], columns, histograms, lane_shape
            )
            min_hessian = extract_lane(leaf_sum, len(lane_shape) - 1) * np.float32(
                (min_samples_leaf - 0.5) / (stop - start)
            )
            for slot in range(len(histograms)):
                column = columns[slot]
                gain, threshold = _find_best_threshold(
                    histograms[slot],
                    n_bins[column],
                    leaf_sum,
                    min_hessian,
                    l2_penalty,
                    gains[0, leaf],
                    lane_shape,
                )
                if threshold >= 0:
                    gains[0, leaf] = gain
                    leaf_table[leaf, COLUMN], leaf_table[leaf, THRESHOLD] = column, threshold

        parent, best_gain = (
            -1,
            np.float32(1e-6) + min_gain * np.float32(n_splits >= _N_UNPRUNED_SPLITS),
        )
        for leaf in range(n_splits + 1):
            if gains[0, leaf] > best_gain:
                parent, best_gain = leaf, gains[0, leaf]
        if parent < 0:
            break
        split_column, split_threshold = leaf_table[parent, COLUMN], leaf_table[parent, THRESHOLD]
        # Branch-free partition of the parent's rows.
        middle = np.uint64(leaf_table[parent, START])
        for index in range(
            np.uint64(leaf_table[parent, START]), np.uint64(leaf_table[parent, STOP])
        ):
            row = rows[index]
            rows[index], rows[middle] = rows[middle], row
            middle += np.uint64(bins[row, np.uint64(split_column)] <= split_threshold)
        splits[n_splits, 0], splits[n_splits, 1], splits[n_splits, 2] = (
            parent,
            split_column,
            split_threshold,
        )
        gains[1, n_splits] = best_gain
        n_splits += 1
        leaf_table[n_splits, START], leaf_table[n_splits, STOP] = middle, leaf_table[parent, STOP]
        leaf_table[parent, STOP] = middle
    return n_splits


@inlined
def _apply_split(
    leaves: Any, column_bins: np.ndarray, start: int, split: np.ndarray, child: int
) -> Any:
    """Return the vector `leaves`, of the rows from `start` on, after one more split.

    `column_bins`, of shape (n_rows,), holds the bins of the split's column. `split`, of shape (3,),
    is (leaf, column, threshold), and `child` is the index of the new leaf.
    """
    routed = where_less(
        splat(np.uint8(split[2])), load(column_bins, start), splat(np.uint8(child)), leaves
    )
    return where_less(leaves - splat(np.uint8(split[0])), splat(np.uint8(1)), routed, leaves)


@kernel
def apply_tree(bins: np.ndarray, splits: np.ndarray, leaves: np.ndarray) -> None:
    """Find each row's leaf in one tree.

    Parameters
    ----------
    bins : uint8 ndarray of shape (n_columns, n_rows)
        The bin indices.
    splits : int32 ndarray of shape (n_splits, 3)
        The tree.
    leaves : uint8 ndarray of shape (n_rows,)
        Output: the leaf indices.
    """
    step, last_start = VECTOR_BYTES, len(leaves) - 4 * VECTOR_BYTES
    if last_start < 0:
        for row in range(len(leaves)):
            leaves[row] = 0
            for index in range(len(splits)):
                if (
                    leaves[row] == splits[index, 0]
                    and bins[splits[index, 1], row] > splits[index, 2]
                ):
                    leaves[row] = index + 1
        return
    # Four vectors stay in registers. The last block overlaps the previous one.
    for block_start in range(0, len(leaves), 4 * step):
        start = min(block_start, last_start)
        a = b = c = d = splat(np.uint8(0))
        for index in range(len(splits)):
            split, column_bins = splits[index], bins[np.uint64(splits[index, 1])]
            a = _apply_split(a, column_bins, start, split, index + 1)
            b = _apply_split(b, column_bins, start + step, split, index + 1)
            c = _apply_split(c, column_bins, start + 2 * step, split, index + 1)
            d = _apply_split(d, column_bins, start + 3 * step, split, index + 1)
        store(leaves, start, a)
        store(leaves, start + step, b)
        store(leaves, start + 2 * step, c)
        store(leaves, start + 3 * step, d)


@kernel
def transpose_bytes(source: np.ndarray, destination: np.ndarray, first_column: int) -> None:
    """Copy `source.T` into `destination`, starting at `first_column`. NumPy is slow for uint8.

    `source` has the shape (n_columns, n_rows), and `destination` has `n_rows` rows and at least
    `first_column + n_columns` columns.
    """
    n_columns, n_rows = source.shape
    if min(n_columns, n_rows) < TILE_SIZE:
        for row in range(n_rows):
            for column in range(n_columns):
                destination[row, first_column + column] = source[column, row]
        return
    # Each block reads whole cache lines. The last tiles overlap the previous ones.
    for block_start in range(0, n_rows, VECTOR_BYTES):
        for tile_column in range(0, n_columns, TILE_SIZE):
            column = min(tile_column, n_columns - TILE_SIZE)
            for tile_row in range(block_start, min(block_start + VECTOR_BYTES, n_rows), TILE_SIZE):
                row = min(tile_row, n_rows - TILE_SIZE)
                transpose_tile(source, (column, row), destination, (row, first_column + column))


@kernel
def compute_gradients(
    predictions: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    is_classification: bool,
    gradients: np.ndarray,
    lane_shape: Any,
) -> None:
    """Compute the weighted negative gradients and hessians of the log-loss or the squared error.

    Parameters
    ----------
    predictions, targets : float32 ndarray of shape (n_rows, n_lanes)
        The current predictions and the targets, padded with zeros.
    weights : float32 ndarray of shape (n_rows,)
        The sample weights.
    gradients : float32 ndarray of shape (n_rows, n_lanes)
        Output: the weighted residuals, with the trace of the hessian in the last lane.
    """
    for row in range(len(weights)):
        prediction = load_as(predictions, (row, 0), lane_shape)
        residual = load_as(targets, (row, 0), lane_shape) - prediction
        store(gradients, (row, 0), splat_as(weights[row], lane_shape) * residual)
        hessian = (
            max(np.float32(1) - reduce_sum(prediction * prediction), np.float32(1e-4))
            if is_classification
            else np.float32(1)
        )
        gradients[row, len(lane_shape) - 1] = weights[row] * hessian


@kernel
def compute_newton_steps(
    rows: np.ndarray,
    leaf_table: np.ndarray,
    gradients: np.ndarray,
    predictions: np.ndarray,
    weights: np.ndarray,
    is_classification: bool,
    l2_penalty: np.float32,
    steps: np.ndarray,
    lane_shape: Any,
) -> None:
    """Compute each leaf's Newton step for each output.

    Parameters
    ----------
    rows, leaf_table : ndarray of shapes (n_training_rows,) and (max_leaves, 4)
        The rows grouped by leaf, and each leaf's range in them, as `grow_tree` left them.
    gradients, predictions : float32 ndarray of shape (n_rows, n_lanes)
        As in `compute_gradients`.
    weights : float32 ndarray of shape (n_rows,)
        The sample weights.
    steps : float32 ndarray of shape (n_leaves, n_lanes)
        Output: the steps.
    """
    ones = splat_as(np.float32(1), lane_shape)
    for leaf in range(len(steps)):
        gradient_sum, hessian_sum = (
            splat_as(np.float32(0), lane_shape),
            splat_as(l2_penalty, lane_shape),
        )
        for index in range(np.uint64(leaf_table[leaf, START]), np.uint64(leaf_table[leaf, STOP])):
            row = rows[index]
            prediction = load_as(predictions, (row, 0), lane_shape)
            gradient_sum = gradient_sum + load_as(gradients, (row, 0), lane_shape)
            hessian = prediction - prediction * prediction if is_classification else ones
            hessian_sum = hessian_sum + splat_as(weights[row], lane_shape) * hessian
        store(steps, (leaf, 0), gradient_sum / hessian_sum)


@kernel
def update_predictions(
    leaves: np.ndarray,
    leaf_values: np.ndarray,
    is_classification: bool,
    predictions: np.ndarray,
    lane_shape: Any,
) -> None:
    """Add each row's leaf value to its prediction, or for classes multiply by it and normalize.

    Parameters
    ----------
    leaves : uint8 ndarray of shape (n_rows,)
        Each row's leaf index.
    leaf_values : float32 ndarray of shape (n_leaves, n_lanes)
        Each leaf's increment, or its factor for each class probability.
    predictions : float32 ndarray of shape (n_rows, n_lanes)
        The predictions, which are updated in place.
    """
    epsilon = splat_as(np.float32(1e-12), lane_shape)  # Subnormal numbers are slow.
    for row in range(len(leaves)):
        prediction, leaf_value = (
            load_as(predictions, (row, 0), lane_shape),
            load_as(leaf_values, (leaves[row], 0), lane_shape),
        )
        if is_classification:
            prediction = (prediction + epsilon) * leaf_value
            prediction = prediction * splat_as(np.float32(1) / reduce_sum(prediction), lane_shape)
        else:
            prediction = prediction + leaf_value
        store(predictions, (row, 0), prediction)


@kernel
def add_to_histogram(
    bins: np.ndarray, values: np.ndarray, histogram: np.ndarray, lane_shape: Any
) -> None:
    """Add `values[row]` to `histogram[bins[row]]` for each row.

    The shapes are (n_rows,) for `bins`, (n_rows, n_lanes) for `values` and (n_bins, n_lanes) for
    `histogram`.
    """
    for row in range(len(bins)):
        _add_to_bin(histogram, bins[row], load_as(values, (row, 0), lane_shape), lane_shape)
