"""Compiled kernels that swap selected rows for others of their stratum to reduce the cost.

The cost of the bin sums, product sums and sparse sums is half the squared norm of their imbalance,
which is the subset's weighted sum minus the table's. Adding a row therefore costs a linear term,
its inner product with the imbalance, plus its quadratic cost, which is half its squared norm.

`lane_shape` comes from `simd.make_vector_shape`, and its length is `n_lanes`.
"""

from typing import Any, NamedTuple

import numpy as np

from densel.jit.bits import draw_integer
from densel.jit.decorators import fastmath_kernel
from densel.jit.simd import (
    FLOAT32_LANES,
    load,
    load_as,
    multiply_add,
    reduce_sum,
    splat,
    splat_as,
    store,
)

# The last two rows of `VoteState.totals`.
NUMERATOR, DENOMINATOR = -2, -1
# The sweep of a stratum ends after this many selected rows could not be replaced.
_MAX_FAILED_SWAPS = 3
# The number of lowest-cost candidates that are evaluated again for each swap.
_SHORTLIST_SIZE = 3


class BinSumState(NamedTuple):
    """Sums over the bins of several partitions. A row adds its `values` to one bin in each."""

    bins: np.ndarray
    """Each row's bin, relative to the partition's offset: uint8, (n_rows, max_partitions)."""
    offsets: np.ndarray
    """The index of each partition's first bin: uint64, (n_partitions,)."""
    imbalance: np.ndarray
    """Each bin's imbalance, multiplied by `bin_weights`: float32, (max_bins, n_lanes)."""
    bin_weights: np.ndarray
    """The weight of each bin's squared imbalance: float32, (max_bins, n_lanes)."""
    values: np.ndarray
    """Each row's weighted contribution: float32, (n_rows, n_lanes)."""


class ProductSumState(NamedTuple):
    """Sums of products. A row adds each of its `factors` times that factor's span of `features`."""

    features: np.ndarray
    """The features of all terms, each padded to whole vectors: float32, (n_rows, n_features)."""
    factors: np.ndarray
    """The factors of all terms, multiplied by the row's weight: float32, (n_rows, n_factors)."""
    spans: np.ndarray
    """The (start, stop) of each factor's columns in `features`: (n_factors, 2)."""
    imbalance: np.ndarray
    """The imbalance of each product: float32, (n_factors, n_features)."""


class SparseSumState(NamedTuple):
    """The sum of the selected rows of a CSR matrix. An empty `indptr` disables the objective."""

    indptr: np.ndarray
    """The CSR row pointers: int64, (n_rows + 1,)."""
    indices: np.ndarray
    """The CSR column indices: int64, (n_nonzero,)."""
    values: np.ndarray
    """The CSR values, multiplied by the row's weight: float32, (n_nonzero,)."""
    imbalance: np.ndarray
    """The imbalance of each column: float32, (n_columns,)."""


class VoteState(NamedTuple):
    """The selected rows' votes for their classes at nearby probes, with a CSR matrix of the votes.

    A probe's expected accuracy is the teacher's probability of a class drawn in proportion to the
    cubed vote totals. It is a smooth surrogate for the accuracy of the majority vote. An empty
    `indptr` disables the objective.
    """

    indptr: np.ndarray
    """The CSR row pointers: int32, (n_rows + 1,)."""
    probes: np.ndarray
    """The probe of each vote: int32, (n_votes,)."""
    votes: np.ndarray
    """The weight of each vote: float32, (n_votes,)."""
    labels: np.ndarray
    """Each row's class: (n_rows,)."""
    totals: np.ndarray
    """Each class's vote total, then the expected accuracy's `NUMERATOR` and `DENOMINATOR`:
    float32, (n_classes + 2, n_probes)."""
    payoffs: np.ndarray
    """Each class's probability, multiplied by the probe's weight: (n_classes, n_probes)."""


class SearchState(NamedTuple):
    """The state of all objectives, which the kernels update in place."""

    bin_sums: BinSumState
    product_sums: ProductSumState
    sparse_sums: SparseSumState
    vote: VoteState


@fastmath_kernel
def compute_bin_inner_product(
    bin_sums: BinSumState, bin_vectors: np.ndarray, row: int, lane_shape: Any
) -> Any:
    """Return the inner product of a row's values with the sum of `bin_vectors` over its bins.

    `bin_vectors` has the shape (max_bins, n_lanes).
    """
    row_bins, offsets = bin_sums.bins[row], bin_sums.offsets
    # Four independent accumulators hide the latency of the additions.
    a = b = c = d = splat_as(np.float32(0), lane_shape)
    n_unrolled = len(offsets) & ~3
    for index in range(np.uint64(0), np.uint64(n_unrolled), np.uint64(4)):
        a = a + load_as(bin_vectors, (offsets[index] + row_bins[index], 0), lane_shape)
        b = b + load_as(
            bin_vectors,
            (offsets[index + np.uint64(1)] + row_bins[index + np.uint64(1)], 0),
            lane_shape,
        )
        c = c + load_as(
            bin_vectors,
            (offsets[index + np.uint64(2)] + row_bins[index + np.uint64(2)], 0),
            lane_shape,
        )
        d = d + load_as(
            bin_vectors,
            (offsets[index + np.uint64(3)] + row_bins[index + np.uint64(3)], 0),
            lane_shape,
        )
    for index in range(np.uint64(n_unrolled), np.uint64(len(offsets))):
        a = a + load_as(bin_vectors, (offsets[index] + row_bins[index], 0), lane_shape)
    return reduce_sum((a + b + c + d) * load_as(bin_sums.values, (row, 0), lane_shape))


@fastmath_kernel
def evaluate_votes(vote: VoteState, row: int, sign: np.float32, update: bool) -> np.float32:
    """Return the gain in expected accuracy from adding (`sign` 1) or removing (-1) a row's votes.

    If `update` is True, also apply the change to `vote.totals`.
    """
    gain = np.float32(0)
    if not len(vote.indptr):
        return gain
    totals, payoffs = vote.totals, vote.payoffs[vote.labels[row]]
    numerators, denominators, class_totals = (
        totals[NUMERATOR],
        totals[DENOMINATOR],
        totals[vote.labels[row]],
    )
    for index in range(np.uint64(vote.indptr[row]), np.uint64(vote.indptr[row + 1])):
        probe = np.uint32(vote.probes[index])
        old, numerator, denominator = class_totals[probe], numerators[probe], denominators[probe]
        new = old + sign * vote.votes[index]
        change = new * new * new - old * old * old
        gain += (
            change
            * (payoffs[probe] * denominator - numerator)
            / (denominator * (denominator + change))
        )
        if update:
            class_totals[probe], numerators[probe], denominators[probe] = (
                new,
                numerator + payoffs[probe] * change,
                denominator + change,
            )
    return gain


@fastmath_kernel
def compute_marginal_cost(
    state: SearchState, quadratic_costs: np.ndarray, row: int, sign: np.float32, lane_shape: Any
) -> np.float32:
    """Return the cost of adding `row` (`sign` 1), or the saving from removing it (`sign` -1).

    `quadratic_costs`, of shape (n_rows,), holds half of each row's squared norm in all the sums.
    """
    bin_sums, product_sums, sparse_sums, vote = state
    features, factors, spans, imbalance = product_sums
    accumulator = splat(np.float32(0))
    for factor in range(len(spans)):
        if factors[row, factor] != 0:
            inner_product = splat(np.float32(0))
            for axis in range(spans[factor, 0], spans[factor, 1], FLOAT32_LANES):
                sums = load(imbalance, (factor, axis))
                inner_product = multiply_add(load(features, (row, axis)), sums, inner_product)
            accumulator = multiply_add(inner_product, splat(factors[row, factor]), accumulator)
    linear_cost = compute_bin_inner_product(
        bin_sums, bin_sums.imbalance, row, lane_shape
    ) + reduce_sum(accumulator)
    if len(sparse_sums.indptr):
        for index in range(
            np.uint64(sparse_sums.indptr[row]), np.uint64(sparse_sums.indptr[row + 1])
        ):
            linear_cost += (
                sparse_sums.values[index]
                * sparse_sums.imbalance[np.uint32(sparse_sums.indices[index])]
            )
    # `row < 0` is always False. A literal would make numba compile a separate specialization.
    return linear_cost + sign * (quadratic_costs[row] - evaluate_votes(vote, row, sign, row < 0))


@fastmath_kernel
def toggle_row(state: SearchState, row: int, sign: np.float32, lane_shape: Any) -> None:
    """Update `state` for adding `row` to the subset (`sign` 1) or removing it (`sign` -1)."""
    bin_sums, product_sums, sparse_sums, vote = state
    values, row_bins = (
        load_as(bin_sums.values, (row, 0), lane_shape) * splat_as(sign, lane_shape),
        bin_sums.bins[row],
    )
    for index in range(np.uint64(len(bin_sums.offsets))):
        bin_index = bin_sums.offsets[index] + row_bins[index], 0
        change = values * load_as(bin_sums.bin_weights, bin_index, lane_shape)
        store(
            bin_sums.imbalance,
            bin_index,
            load_as(bin_sums.imbalance, bin_index, lane_shape) + change,
        )
    features, factors, spans, imbalance = product_sums
    for factor in range(len(spans)):
        multiplier = splat(sign * factors[row, factor])
        for axis in range(spans[factor, 0], spans[factor, 1], FLOAT32_LANES):
            sums = multiply_add(
                multiplier, load(features, (row, axis)), load(imbalance, (factor, axis))
            )
            store(imbalance, (factor, axis), sums)
    if len(sparse_sums.indptr):
        for index in range(
            np.uint64(sparse_sums.indptr[row]), np.uint64(sparse_sums.indptr[row + 1])
        ):
            sparse_sums.imbalance[np.uint32(sparse_sums.indices[index])] += (
                sign * sparse_sums.values[index]
            )
    evaluate_votes(vote, row, sign, row >= 0)  # `row >= 0` is always True.


@fastmath_kernel
def sweep_strata(
    state: SearchState,
    quadratic_costs: np.ndarray,
    rewards: np.ndarray,
    selected_mask: np.ndarray,
    replaceable_mask: np.ndarray,
    stratum_bounds: np.ndarray,
    candidates_per_swap: int,
    costs: np.ndarray,
    rng_state: np.ndarray,
    lane_shape: Any,
) -> None:
    """In each stratum, replace the highest-cost selected rows by the lowest-cost candidates.

    Each swap makes the stored costs stale, so the best few candidates are evaluated again before
    the next one.

    Parameters
    ----------
    state : SearchState
        The objectives' state for `selected_mask`. Updated in place.
    quadratic_costs : float32 ndarray of shape (n_rows,)
        Half of each row's squared norm in all the sums.
    rewards : float32 ndarray of shape (n_rows,)
        Subtracted from each row's cost.
    selected_mask : bool ndarray of shape (n_rows,)
        The subset. Updated in place.
    replaceable_mask : bool ndarray of shape (n_rows,)
        Whether each selected row may be replaced.
    stratum_bounds : ndarray of shape (n_strata, 2)
        The (start, stop) of each stratum's rows, in the order of processing.
    candidates_per_swap : int
        The number of rows that are evaluated per replaceable row.
    costs : float32 ndarray of shape (n_rows,)
        Workspace: each evaluated row's marginal cost, and infinity for the others.
    rng_state : uint64 ndarray of shape (1,)
        The state of the random number generator.
    """
    for stratum in range(len(stratum_bounds)):
        start, stop = stratum_bounds[stratum, 0], stratum_bounds[stratum, 1]
        n_replaceable = n_failures = 0
        for row in range(start, stop):
            n_replaceable += selected_mask[row] and replaceable_mask[row]
        # The candidates are a cyclic window of the stratum, with a random start.
        window_start = start + draw_integer(rng_state, stop - start)
        for row in range(start, stop):
            offset = (
                row - window_start if row >= window_start else row - window_start + stop - start
            )
            costs[row] = np.inf
            if (
                replaceable_mask[row]
                if selected_mask[row]
                else offset < candidates_per_swap * n_replaceable
            ):
                sign = np.float32(-1 if selected_mask[row] else 1)
                costs[row] = (
                    compute_marginal_cost(state, quadratic_costs, row, sign, lane_shape)
                    - rewards[row]
                )

        while n_failures < _MAX_FAILED_SWAPS:
            removed_row, max_cost = -1, -np.inf
            for row in range(start, stop):
                if selected_mask[row] and max_cost < costs[row] < np.inf:
                    removed_row, max_cost = row, costs[row]
            if removed_row < 0:
                break
            toggle_row(state, removed_row, np.float32(-1), lane_shape)
            best_row, lower_bound = removed_row, -np.inf
            best_cost = (
                compute_marginal_cost(
                    state, quadratic_costs, removed_row, np.float32(1), lane_shape
                )
                - rewards[removed_row]
            )
            for _ in range(_SHORTLIST_SIZE):
                candidate, min_cost = -1, np.inf
                for row in range(start, stop):
                    if lower_bound < costs[row] < min_cost and not selected_mask[row]:
                        candidate, min_cost = row, costs[row]
                if candidate < 0:
                    break
                lower_bound = min_cost
                cost = (
                    compute_marginal_cost(
                        state, quadratic_costs, candidate, np.float32(1), lane_shape
                    )
                    - rewards[candidate]
                )
                if cost < best_cost:
                    best_row, best_cost = candidate, cost
            toggle_row(state, best_row, np.float32(1), lane_shape)
            selected_mask[removed_row], selected_mask[best_row] = False, True
            costs[removed_row] = costs[best_row] = np.inf
            n_failures += best_row == removed_row
