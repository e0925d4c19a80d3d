"""An active-set method: Newton steps on a basis of multipliers, with all others held constant.

The arrays are the rows of `DualProblem.floats` and `DualProblem.indices`; see `problem`.
`max_gradient` and `min_gradient` are the results of `compute_gradient_range`.
"""

import numpy as np

from densel.algorithms.svm import cholesky
from densel.algorithms.svm.kernel import add_weighted_rows
from densel.algorithms.svm.problem import (
    BASIS,
    BETA,
    GRADIENT,
    IN_BASIS,
    INVERSE_DIAGONAL,
    LOWER_BOUND,
    N_VARIABLES,
    NEWTON_STEP,
    ROW_WEIGHTS,
    SOLVED_GRADIENT,
    SOLVED_ONES,
    UPPER_BOUND,
    WORK_LIST,
    DualProblem,
    cache_kernel_row,
    clip_multiplier,
    compute_bias,
    find_extreme_variable,
    list_violators,
)
from densel.jit.decorators import inlined
from densel.jit.simd import FLOAT64_LANES, splat, store


@inlined
def run_newton_round(
    problem: DualProblem,
    basis_size: int,
    max_gradient: float,
    min_gradient: float,
    tolerance: float,
) -> tuple[int, bool]:
    """Extend the basis and optimise its multipliers, removing each one that reaches a bound.

    Returns the new basis size, and whether the objective improved.
    """
    floats, indices = problem.floats, problem.indices
    bias = compute_bias(problem, max_gradient, min_gradient)[0]
    basis_size = _extend_basis(problem, basis_size, bias, max_gradient, min_gradient, tolerance)
    n_candidates = basis_size
    for index in range(basis_size):
        variable = indices[WORK_LIST, index] = indices[BASIS, index]
        floats[ROW_WEIGHTS, index] = floats[BETA, variable]
        floats[SOLVED_ONES, index], floats[SOLVED_GRADIENT, index] = (
            1.0,
            floats[GRADIENT, variable] - bias,
        )
    cholesky.solve_lower(
        problem.factor,
        floats[INVERSE_DIAGONAL],
        basis_size,
        floats[SOLVED_ONES],
        floats[SOLVED_GRADIENT],
    )
    is_blocked = True
    while is_blocked and basis_size > 1:
        blocking_index = _take_newton_step(problem, basis_size)
        is_blocked = blocking_index >= 0
        if is_blocked:
            indices[IN_BASIS, indices[BASIS, blocking_index]] = 0
            cholesky.remove_variable(
                problem.factor,
                floats[INVERSE_DIAGONAL],
                basis_size,
                blocking_index,
                floats[SOLVED_ONES],
                floats[SOLVED_GRADIENT],
            )
            basis_size -= 1
            for index in range(blocking_index, basis_size):
                indices[BASIS, index] = indices[BASIS, index + 1]

    n_changed, improvement = 0, 0.0
    for index in range(n_candidates):
        variable = indices[WORK_LIST, index]
        change = floats[BETA, variable] - floats[ROW_WEIGHTS, index]
        if change:
            improvement += change * (floats[GRADIENT, variable] - bias)
            indices[WORK_LIST, n_changed], floats[ROW_WEIGHTS, n_changed] = (
                cache_kernel_row(problem, variable),
                -change,
            )
            n_changed += 1
    add_weighted_rows(
        floats[GRADIENT],
        0,
        0,
        problem.counts[N_VARIABLES],
        problem.cache,
        indices[WORK_LIST],
        floats[ROW_WEIGHTS],
        n_changed,
    )
    # A smaller improvement is rounding error, and the caller then takes an SMO step.
    return basis_size, improvement > 1e-13


@inlined
def _extend_basis(
    problem: DualProblem,
    basis_size: int,
    bias: float,
    max_gradient: float,
    min_gradient: float,
    tolerance: float,
) -> int:
    """Add violators to the basis, extend its Cholesky factor, and return the new basis size.

    An empty basis first receives all free multipliers. Adding several of the worst violators at
    once reduces the number of rounds.
    """
    floats, indices = problem.floats, problem.indices
    old_basis_size = basis_size
    if not basis_size:
        for variable in range(problem.counts[N_VARIABLES]):
            if (
                floats[LOWER_BOUND, variable]
                < floats[BETA, variable]
                < floats[UPPER_BOUND, variable]
            ):
                basis_size = _add_to_basis(indices, basis_size, variable)
    # Candidates have at least 0.4 times the worst violation. About 3 + basis_size / 4 of them are
    # added, evenly spaced. These constants affect only the speed.
    threshold = max(0.4 * max(max_gradient - bias, bias - min_gradient), tolerance / 2)
    n_outside = 0
    for index in range(list_violators(problem, bias, threshold)):
        variable = indices[WORK_LIST, n_outside] = indices[WORK_LIST, index]
        n_outside += 1 - indices[IN_BASIS, variable]
    for index in range(0, n_outside, n_outside // (3 + basis_size // 4) + 1):
        basis_size = _add_to_basis(indices, basis_size, indices[WORK_LIST, index])
    basis_size = _add_to_basis(
        indices, basis_size, find_extreme_variable(problem, max_gradient, True)
    )
    basis_size = _add_to_basis(
        indices, basis_size, find_extreme_variable(problem, min_gradient, False)
    )

    for index in range(basis_size):
        start = cache_kernel_row(problem, indices[BASIS, index])
        first_column = old_basis_size + (max(index - old_basis_size, 0) & -FLOAT64_LANES)
        for column in range(first_column, basis_size):
            entry = problem.cache[np.uint64(start + indices[BASIS, np.uint64(column)])]
            problem.factor[index, np.uint64(column)] = entry
        store(problem.factor, (index, basis_size), splat(0.0))
    cholesky.extend_factor(problem.factor, floats[INVERSE_DIAGONAL], old_basis_size, basis_size)
    return basis_size


@inlined
def _add_to_basis(indices: np.ndarray, basis_size: int, variable: int) -> int:
    """Append `variable` to `indices[BASIS]` unless it is present, and return the new basis size."""
    indices[BASIS, basis_size] = variable
    basis_size += 1 - indices[IN_BASIS, variable]
    indices[IN_BASIS, variable] = 1
    return basis_size


@inlined
def _take_newton_step(problem: DualProblem, basis_size: int) -> int:
    """Step toward the optimum over the basis, as far as the bounds allow.

    Returns the index in the basis of the variable whose bound shortened the step, or -1.
    """
    floats, basis = problem.floats, problem.indices[BASIS]
    dot_product = squared_norm = 0.0
    for index in range(basis_size):
        dot_product += floats[SOLVED_ONES, index] * floats[SOLVED_GRADIENT, index]
        squared_norm += floats[SOLVED_ONES, index] * floats[SOLVED_ONES, index]
    for index in range(basis_size):
        floats[SOLVED_GRADIENT, index] -= dot_product / squared_norm * floats[SOLVED_ONES, index]
    cholesky.solve_upper(
        problem.factor,
        floats[INVERSE_DIAGONAL],
        basis_size,
        floats[SOLVED_GRADIENT],
        floats[NEWTON_STEP],
    )
    step_sum = 0.0
    for index in range(basis_size):
        step_sum += floats[NEWTON_STEP, index]
    step_fraction, blocking_index = 1.0, -1
    for index in range(basis_size):
        step = floats[NEWTON_STEP, index] = floats[NEWTON_STEP, index] - step_sum / basis_size
        distance_to_bound = (
            floats[UPPER_BOUND if step > 0 else LOWER_BOUND, basis[index]]
            - floats[BETA, basis[index]]
        )
        if abs(distance_to_bound) < step_fraction * abs(step):
            step_fraction, blocking_index = distance_to_bound / step, index
    if step_fraction > 0:
        for index in range(basis_size):
            variable = basis[index]
            floats[BETA, variable] = clip_multiplier(
                floats,
                variable,
                floats[BETA, variable] + step_fraction * floats[NEWTON_STEP, index],
            )
            floats[SOLVED_GRADIENT, index] *= 1 - step_fraction
    return blocking_index
