"""A solver of the SVM dual from any starting point: SMO first, then an active-set method.

SMO suits well-conditioned kernels with many free multipliers. It converges slowly for a large C and
a small gamma, but then few multipliers are free, and Newton steps on those are cheap and exact.

The arrays are the rows of `DualProblem.floats` and `DualProblem.indices`; see `problem`.
"""

import numpy as np

from densel.algorithms.svm.newton import run_newton_round
from densel.algorithms.svm.problem import (
    BETA,
    GRADIENT,
    IN_BASIS,
    LOWER_BOUND,
    N_VARIABLES,
    SMO_GAIN,
    UPPER_BOUND,
    DualProblem,
    cache_kernel_row,
    compute_bias,
    compute_gradient_range,
    find_extreme_variable,
    list_violators,
    update_multiplier,
)
from densel.jit.decorators import inlined, kernel
from densel.jit.simd import (
    FLOAT64_LANES,
    compare_less,
    count_trailing_zeros,
    load,
    reduce_max,
    reduce_sum,
    splat,
    store,
    where_less,
)

TOLERANCE = 1e-3
"""The stopping tolerance on the violation of the KKT conditions; libsvm's default."""
# libsvm's iteration limit.
_MAX_STEPS = 10_000_000
# An RBF kernel's diagonal is 1. The offset keeps the curvature between identical rows positive.
_DIAGONAL = 1 + 1e-12


@kernel
def solve_dual(problem: DualProblem, tolerance: float) -> tuple[float, int]:
    """Optimise the multipliers in place; return the bias and the number of free multipliers."""
    C = _restore_feasibility(problem)
    n_variables = problem.counts[N_VARIABLES]
    n_steps = smo_budget = basis_size = 0
    use_newton = False
    while True:
        max_gradient, min_gradient = compute_gradient_range(problem)
        if max_gradient - min_gradient < tolerance:
            break
        if not use_newton and n_steps >= smo_budget:
            smo_budget = _estimate_smo_budget(problem, C, max_gradient, min_gradient)
            use_newton = n_steps >= smo_budget
            if use_newton:
                for variable in range(n_variables):
                    problem.indices[IN_BASIS, variable] = 0
        has_improved = False
        if use_newton:
            basis_size, has_improved = run_newton_round(
                problem, basis_size, max_gradient, min_gradient, tolerance
            )
        if not has_improved:
            _take_smo_step(problem, max_gradient)
        n_steps += 1
        if n_steps > _MAX_STEPS:
            raise ArithmeticError("The SVM solver did not converge.")
    return compute_bias(problem, max_gradient, min_gradient)


@inlined
def _restore_feasibility(problem: DualProblem) -> float:
    """Clip the multipliers of a warm start to their bounds, restore sum(b) = 0, and return C."""
    floats = problem.floats
    beta_sum = C = 0.0
    for column in range(0, problem.counts[N_VARIABLES], FLOAT64_LANES):
        beta = load(floats, (BETA, column))
        low, high = load(floats, (LOWER_BOUND, column)), load(floats, (UPPER_BOUND, column))
        beta_sum += reduce_sum(beta)
        C = max(C, reduce_max(high - low))
        infeasible_lanes = compare_less(beta, low) | compare_less(high, beta)
        while infeasible_lanes:
            beta_sum += update_multiplier(
                problem, column + count_trailing_zeros(infeasible_lanes), 0.0
            )
            infeasible_lanes &= infeasible_lanes - np.uint64(1)
    # A smaller sum is rounding error.
    while abs(beta_sum) > 1e-11 * C:
        max_gradient, min_gradient = compute_gradient_range(problem)
        extreme = max_gradient if beta_sum < 0 else min_gradient
        if np.isinf(extreme):
            break
        beta_sum += update_multiplier(
            problem, find_extreme_variable(problem, extreme, beta_sum < 0), -beta_sum
        )
    return C


@inlined
def _estimate_smo_budget(
    problem: DualProblem, C: float, max_gradient: float, min_gradient: float
) -> int:
    """Return how many SMO steps to try: a fraction of the estimated cycles of Newton's method."""
    n_variables = problem.counts[N_VARIABLES]
    bias, n_free = compute_bias(problem, max_gradient, min_gradient)
    n_violating = list_violators(problem, bias, 0.01)
    # A Cholesky factorisation takes n^3 / 3 multiply-adds, eight at a time, plus 4 cycles per entry
    # to gather the matrix. An SMO step takes one cycle per variable plus about 100. These estimates
    # affect only the speed.
    factorisation_cycles = n_free * n_free * (n_free / 24 + 4)
    # For a small C, one step moves a multiplier to its bound, so SMO suits distant starting points.
    steps_to_bounds = min(2, 64 / C) * max(n_violating - n_free - 4, 0)
    return int(0.3 * factorisation_cycles / (n_variables + 100) + steps_to_bounds)


@inlined
def _take_smo_step(problem: DualProblem, max_gradient: float) -> None:
    """Optimise one pair of multipliers, by second-order selection (Fan, Chen and Lin, 2005)."""
    floats, n_variables = problem.floats, problem.counts[N_VARIABLES]
    increasing = find_extreme_variable(problem, max_gradient, True)
    start = cache_kernel_row(problem, increasing)
    max_gain = zero = splat(0.0)
    for column in range(0, n_variables, FLOAT64_LANES):
        slope = splat(max_gradient) - load(floats, (GRADIENT, column))
        slope = where_less(
            load(floats, (LOWER_BOUND, column)), load(floats, (BETA, column)), slope, zero
        )
        curvature = splat(_DIAGONAL) - load(problem.cache, start + column)
        gain = where_less(zero, slope, slope * slope / curvature, zero)
        store(floats, (SMO_GAIN, column), gain)
        max_gain = where_less(max_gain, gain, gain, max_gain)
    max_gain = splat(reduce_max(max_gain))
    column = 0
    while compare_less(load(floats, (SMO_GAIN, column)), max_gain) == (1 << FLOAT64_LANES) - 1:
        column += FLOAT64_LANES
    decreasing = column + count_trailing_zeros(
        ~compare_less(load(floats, (SMO_GAIN, column)), max_gain)
    )
    step = (max_gradient - floats[GRADIENT, decreasing]) / (
        2 * (_DIAGONAL - problem.cache[start + decreasing])
    )
    step = min(
        step,
        floats[UPPER_BOUND, increasing] - floats[BETA, increasing],
        floats[BETA, decreasing] - floats[LOWER_BOUND, decreasing],
    )
    update_multiplier(problem, increasing, step)
    update_multiplier(problem, decreasing, -step)
