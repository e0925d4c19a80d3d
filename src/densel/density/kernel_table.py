"""A fixed-point table of every row's kernel, so that a subset's density is an exact integer sum."""

import math
from typing import NamedTuple

import numpy as np

from densel.density.estimate import N_GRID_POINTS, ClassDensities, compute_kernel_masses
from densel.jit.decorators import compiled, inlined
from densel.jit.simd import (
    FLOAT32_LANES,
    aligned_zeros,
    load,
    multiply_add,
    reduce_sum,
    round_up,
    splat,
    sqrt,
    store,
    to_float32,
)

MAX_VALUES = 4_000_000
"""The maximum of n_samples * n_features. Each value needs up to 448 bytes in the table."""


class KernelTable(NamedTuple):
    """The kernel masses of all rows, as int32 multiples of a quantisation step.

    A bin is one grid point of one class and feature. The `n_bins` bins are ordered by class, then
    by feature. Bins in which the whole class has no mass are omitted, and each feature's bins are
    padded to whole SIMD vectors. The kernel sum of a subset is an int32 array of shape (n_bins,).
    """

    values: np.ndarray
    """1D: each row's masses in the bins of its class, concatenated."""
    row_offsets: np.ndarray
    """Shape (n_samples,): the offset of each row in `values`."""
    bounds: np.ndarray
    """Shape (n_classes, n_features + 1): [c, f] and [c, f + 1] delimit the bins of (c, f)."""
    root_means: np.ndarray
    """Shape (n_bins,): the square root of each bin's mean over the whole class."""
    half_steps: np.ndarray
    """Shape (n_classes, n_features): half of the mass that one integer step represents."""


def build_kernel_table(densities: ClassDensities) -> KernelTable:
    """Return the table, with the smallest steps at which the sum of a class fits in an int32."""
    labels = densities.labels
    class_sizes = np.bincount(labels)[:, None]
    totals = densities.masses * class_sizes[:, :, None]
    # Rounding can add one step per row. The floor handles kernels that are 0 at every grid point.
    steps = np.maximum(totals.max(axis=2), 1e-30) / (2**31 - 1 - class_sizes)
    is_stored = totals >= steps[:, :, None] / 2
    lengths = round_up(is_stored.sum(axis=2), FLOAT32_LANES)
    ends = lengths.cumsum().reshape(lengths.shape)
    bounds = np.column_stack([ends[:, 0] - lengths[:, 0], ends])
    row_ends = lengths.sum(axis=1)[labels].cumsum()
    table = KernelTable(
        aligned_zeros((row_ends[-1],), np.int32),
        np.r_[0, row_ends[:-1]],
        bounds,
        aligned_zeros((ends[-1, -1],), np.float32),
        steps / 2,
    )
    sums = _fill_table(
        table, densities.features, labels, densities.widths, densities.normalized, is_stored
    )
    inverse_sizes = np.repeat((1 / class_sizes).astype(np.float32), lengths.sum(axis=1))
    table.root_means[:] = np.sqrt(sums.astype(np.float32) * inverse_sizes)
    return table


@compiled(nogil=True, error_model="numpy")
def _fill_table(
    table: KernelTable,
    features: np.ndarray,
    labels: np.ndarray,
    widths: np.ndarray,
    normalized: bool,
    is_stored: np.ndarray,
) -> np.ndarray:
    """Write each row's rounded kernel to `table.values`; return the sum, of shape (n_bins,).

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The features, scaled to [-1, 1].
    labels : ndarray of shape (n_samples,)
        Class codes.
    widths : ndarray of shape (n_classes, n_features)
        The bandwidths.
    is_stored : bool array of shape (n_classes, n_features, N_GRID_POINTS)
        Whether the table has a bin for the grid point.
    """
    values, row_offsets, bounds, root_means, half_steps = table
    sums = np.zeros(len(root_means), dtype=np.int32)
    masses = np.zeros(N_GRID_POINTS)
    for row in range(len(labels)):
        label = labels[row]
        offset = row_offsets[row] - bounds[label, 0]
        for feature in range(features.shape[1]):
            start, stop, factor = compute_kernel_masses(
                features[row, feature], widths[label, feature], normalized, masses
            )
            factor /= 2 * half_steps[label, feature]
            bin_index = bounds[label, feature]
            for grid_point in range(stop):
                if is_stored[label, feature, grid_point]:
                    if grid_point >= start:
                        quantised_mass = np.int32(masses[grid_point] * factor + 0.5)
                        values[offset + bin_index] = quantised_mass
                        sums[bin_index] += quantised_mass
                    bin_index += 1
    return sums


@inlined
def update_kernel_sum(
    table: KernelTable,
    label: int,
    row: int,
    should_add: bool,
    sums: np.ndarray,
    source: int,
    target: int,
) -> None:
    """Set `sums[target]` to `sums[source]` plus the kernel of `row`, or minus if not `should_add`.

    `sums` has shape (n_sums, n_bins). Only the bins of class `label` are written.
    """
    start, stop = table.bounds[label, 0], table.bounds[label, table.bounds.shape[1] - 1]
    offset = table.row_offsets[row] - start
    sign = splat(np.int32(1 if should_add else -1))
    for bin_index in range(start, stop, FLOAT32_LANES):
        change = sign * load(table.values, offset + bin_index)
        store(sums, (target, bin_index), load(sums, (source, bin_index)) + change)


@inlined
def compute_class_distance(
    table: KernelTable, label: int, sums: np.ndarray, sum_index: int, n_selected: int
) -> float:
    """Return the Hellinger distance (Eq. 9) of a subset of class `label`, summed over features.

    `sums` has shape (n_sums, n_bins), and `sums[sum_index]` is the subset's kernel sum over its
    `n_selected` rows.
    """
    inverse_count = splat(np.float32(1 / n_selected))
    distance = 0.0
    for feature in range(table.half_steps.shape[1]):
        squares = splat(np.float32(0))
        for bin_index in range(
            table.bounds[label, feature], table.bounds[label, feature + 1], FLOAT32_LANES
        ):
            difference = sqrt(
                to_float32(load(sums, (sum_index, bin_index))) * inverse_count
            ) - load(table.root_means, bin_index)
            squares = multiply_add(difference, difference, squares)
        distance += math.sqrt(reduce_sum(squares) * table.half_steps[label, feature])
    return distance
