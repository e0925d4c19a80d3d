"""The dual problem of a binary SVM on a subset of the rows of a kernel matrix.

Maximise y'b - b'Kb / 2 over the signed multipliers b, where sum(b) = 0 and b lies in [0, C] for y =
1 and in [-C, 0] for y = -1. The gradient is y - Kb, and the decision values are Kb + bias. A
multiplier is free if it lies strictly between its bounds.
"""

from typing import NamedTuple

import numpy as np

from densel.jit.bits import append_set_bits
from densel.jit.decorators import inlined
from densel.jit.simd import (
    FLOAT64_LANES,
    aligned_zeros,
    compare_less,
    count_ones,
    count_trailing_zeros,
    load,
    multiply_add,
    reduce_max,
    reduce_sum,
    round_up,
    splat,
    store,
    where_less,
)

# Each training row of the current problem is a variable. The solver's arrays are stored as the rows
# of two matrices, since passing many small arrays to a kernel takes longer than a warm-started fit.

# The rows of DualProblem.floats. Indexed by variable:
GRADIENT = 0  # y - Kb.
BETA = 1  # The signed multiplier b.
LOWER_BOUND = 2
UPPER_BOUND = 3
INITIAL_BETA = 4  # b at the warm start, for a caller that needs the change.
SMO_GAIN = 5  # SMO's gain from pairing the variable with the worst violator.
# Indexed like WORK_LIST:
ROW_WEIGHTS = 6  # The weights for `add_weighted_rows`; during a Newton round, the previous b.
# Indexed like BASIS, where R is the Cholesky factor of the basis's kernel matrix:
INVERSE_DIAGONAL = 7  # The reciprocals of R's diagonal.
SOLVED_ONES = 8  # The solution of R'x = 1, which enforces the constraint sum(b) = 0.
SOLVED_GRADIENT = 9  # The solution of R'x = gradient - bias.
NEWTON_STEP = 10

# The rows of DualProblem.indices.
GRAM_ROWS = 0  # By variable: its row in `gram`.
CACHE_OFFSETS = 1  # By variable: the offset of its kernel row in `cache`, or -1.
IN_BASIS = 2  # By variable: 1 if it is in BASIS, else 0.
BASIS = 3  # The variables that a Newton step may change.
WORK_LIST = 4  # A temporary list of variables, or of the offsets of their kernel rows.

# The entries of DualProblem.counts.
N_VARIABLES = 0
CACHE_USED = 1  # The number of values in `cache`.


class DualProblem(NamedTuple):
    """The current dual problem and the solver's workspace, which successive problems reuse.

    `width` is the maximum number of variables, padded to whole SIMD vectors.
    """

    gram: np.ndarray
    """Shape (at least n_samples, padded_n_samples): the kernel matrix of the whole table."""
    floats: np.ndarray
    """Shape (11, width): the rows GRADIENT to NEWTON_STEP."""
    indices: np.ndarray
    """Shape (5, width): the rows GRAM_ROWS to WORK_LIST."""
    counts: np.ndarray
    """Shape (2,): the entries N_VARIABLES and CACHE_USED."""
    cache: np.ndarray
    """Shape (max_rows * width,): the kernel rows used so far, at the problem's variables only."""
    factor: np.ndarray
    """Shape (max_rows, width): R, the Cholesky factor of the basis's kernel matrix."""


def allocate_problem(gram: np.ndarray, max_rows: int) -> DualProblem:
    """Allocate a workspace for up to `max_rows` variables. Most of its pages are never accessed."""
    # An odd number of vectors, so that rows do not compete for the same cache sets.
    width = (round_up(max_rows, FLOAT64_LANES) + FLOAT64_LANES) | FLOAT64_LANES
    return DualProblem(
        gram,
        aligned_zeros((NEWTON_STEP + 1, width), np.float64),
        np.zeros((WORK_LIST + 1, width), dtype=np.int64),
        np.zeros(2, dtype=np.int64),
        aligned_zeros((max_rows * width,), np.float64),
        aligned_zeros((max_rows, width), np.float64),
    )


@inlined
def reset_problem(problem: DualProblem, n_variables: int) -> None:
    """Start a problem on the rows `indices[GRAM_ROWS, :n_variables]`, and clear the cache.

    The caller must then call `set_variable` for each variable.
    """
    problem.counts[N_VARIABLES], problem.counts[CACHE_USED] = n_variables, 0
    for variable in range(n_variables):
        problem.indices[CACHE_OFFSETS, variable] = -1
    for variable in range(n_variables, n_variables + (-n_variables & (FLOAT64_LANES - 1))):
        problem.indices[GRAM_ROWS, variable] = 0
        set_variable(problem, variable, 0.0, 0.0, 0.0)


@inlined
def set_variable(
    problem: DualProblem, variable: int, bound: float, beta: float, gradient: float
) -> None:
    """Set a variable's bounds, multiplier and gradient.

    `bound` is y * C, or 0 to remove the row from the model.
    """
    floats = problem.floats
    floats[LOWER_BOUND, variable], floats[UPPER_BOUND, variable] = min(bound, 0.0), max(bound, 0.0)
    floats[BETA, variable], floats[GRADIENT, variable] = beta, gradient


@inlined
def cache_kernel_row(problem: DualProblem, variable: int) -> int:
    """Copy the kernel row of `variable` to `problem.cache` if necessary, and return its offset."""
    indices = problem.indices
    if indices[CACHE_OFFSETS, variable] < 0:
        width = (problem.counts[N_VARIABLES] + FLOAT64_LANES - 1) & -FLOAT64_LANES
        start = indices[CACHE_OFFSETS, variable] = problem.counts[CACHE_USED]
        problem.counts[CACHE_USED] += width
        row = np.uint64(indices[GRAM_ROWS, variable])
        for column in range(width):
            value = problem.gram[row, np.uint64(indices[GRAM_ROWS, column])]
            problem.cache[np.uint64(start + column)] = value
    return indices[CACHE_OFFSETS, variable]


@inlined
def update_multiplier(problem: DualProblem, variable: int, change: float) -> float:
    """Add `change` to a multiplier, clipped to its bounds, and return the actual change.

    The gradient of every variable is updated.
    """
    floats = problem.floats
    previous_beta = floats[BETA, variable]
    floats[BETA, variable] = clip_multiplier(floats, variable, previous_beta + change)
    start = cache_kernel_row(problem, variable)
    weight = splat(previous_beta - floats[BETA, variable])
    for column in range(0, problem.counts[N_VARIABLES], FLOAT64_LANES):
        gradient = load(floats, (GRADIENT, column))
        gradient = multiply_add(weight, load(problem.cache, start + column), gradient)
        store(floats, (GRADIENT, column), gradient)
    return floats[BETA, variable] - previous_beta


@inlined
def clip_multiplier(floats: np.ndarray, variable: int, value: float) -> float:
    """Return `value` clipped to the bounds of `variable`. `floats` is `DualProblem.floats`.

    A value within rounding error of a bound is set to that bound, so that it does not count as
    free.
    """
    low, high = floats[LOWER_BOUND, variable], floats[UPPER_BOUND, variable]
    slack = 1e-12 * (high - low)
    return low if value <= low + slack else high if value >= high - slack else value


@inlined
def compute_gradient_range(problem: DualProblem) -> tuple[float, float]:
    """Return the extreme gradients that the optimality (KKT) condition compares.

    These are the maximum over the multipliers that can increase, and the minimum over those that
    can decrease. The solution is optimal if the maximum does not exceed the minimum.
    """
    floats = problem.floats
    max_increasable = max_decreasable = minus_infinity = splat(-np.inf)
    for column in range(0, problem.counts[N_VARIABLES], FLOAT64_LANES):
        beta, gradient = load(floats, (BETA, column)), load(floats, (GRADIENT, column))
        increasable = where_less(
            beta, load(floats, (UPPER_BOUND, column)), gradient, minus_infinity
        )
        decreasable = where_less(
            load(floats, (LOWER_BOUND, column)), beta, splat(0.0) - gradient, minus_infinity
        )
        max_increasable = where_less(max_increasable, increasable, increasable, max_increasable)
        max_decreasable = where_less(max_decreasable, decreasable, decreasable, max_decreasable)
    return reduce_max(max_increasable), -reduce_max(max_decreasable)


@inlined
def find_extreme_variable(problem: DualProblem, gradient: float, can_increase: bool) -> int:
    """Return the first variable that attains `gradient`, a result of `compute_gradient_range`.

    `can_increase` is True for the maximum and False for the minimum.
    """
    floats = problem.floats
    for column in range(0, problem.counts[N_VARIABLES], FLOAT64_LANES):
        beta, values = load(floats, (BETA, column)), load(floats, (GRADIENT, column))
        if can_increase:
            matching_lanes = compare_less(
                beta, load(floats, (UPPER_BOUND, column))
            ) & ~compare_less(values, splat(gradient))
        else:
            matching_lanes = compare_less(
                load(floats, (LOWER_BOUND, column)), beta
            ) & ~compare_less(splat(gradient), values)
        if matching_lanes:
            return column + count_trailing_zeros(matching_lanes)
    return 0


@inlined
def compute_bias(
    problem: DualProblem, max_gradient: float, min_gradient: float
) -> tuple[float, int]:
    """Return the bias, computed as in libsvm, and the number of free multipliers.

    `max_gradient` and `min_gradient` are the results of `compute_gradient_range`.
    """
    floats = problem.floats
    n_free = 0
    gradient_sums = zero = splat(0.0)
    for column in range(0, problem.counts[N_VARIABLES], FLOAT64_LANES):
        beta = load(floats, (BETA, column))
        slack_product = (beta - load(floats, (LOWER_BOUND, column))) * (
            load(floats, (UPPER_BOUND, column)) - beta
        )
        n_free += count_ones(compare_less(zero, slack_product))
        gradient_sums = gradient_sums + where_less(
            zero, slack_product, load(floats, (GRADIENT, column)), zero
        )
    return (
        reduce_sum(gradient_sums) / n_free if n_free else (max_gradient + min_gradient) / 2
    ), n_free


@inlined
def list_violators(problem: DualProblem, bias: float, threshold: float) -> int:
    """List the variables that violate the KKT conditions at `bias` by more than `threshold`.

    Writes them to `indices[WORK_LIST]`, and returns their number.
    """
    floats = problem.floats
    n_violators = 0
    for column in range(0, problem.counts[N_VARIABLES], FLOAT64_LANES):
        beta, gradient = load(floats, (BETA, column)), load(floats, (GRADIENT, column))
        should_increase = compare_less(beta, load(floats, (UPPER_BOUND, column)))
        should_increase &= compare_less(splat(bias + threshold), gradient)
        should_decrease = compare_less(load(floats, (LOWER_BOUND, column)), beta)
        should_decrease &= compare_less(gradient, splat(bias - threshold))
        n_violators = append_set_bits(
            should_increase | should_decrease, column, problem.indices[WORK_LIST], n_violators
        )
    return n_violators
