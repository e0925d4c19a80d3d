"""A Cholesky factorisation that is updated as variables are added and removed.

The factor R is upper triangular, and R'R is the factorised matrix. The functions share:

factor : ndarray of shape (max_size, padded_size)
    R, in `factor[:size, :size]`.
inverse_diagonal : ndarray of shape (padded_size,)
    The reciprocals of R's diagonal.

Loops process whole SIMD vectors, so they also access entries outside the triangle. Those entries
stay finite and never affect a result.
"""

import math

import numpy as np

from densel.jit.decorators import inlined
from densel.jit.simd import (
    FLOAT64_LANES,
    extract_lane,
    load,
    multiply_add,
    reduce_sum,
    splat,
    store,
)

RIDGE = 1e-10
"""Added to the diagonal, since duplicate rows or a tiny gamma make a kernel matrix singular."""


@inlined
def solve_lower(
    factor: np.ndarray,
    inverse_diagonal: np.ndarray,
    size: int,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    """Solve R'x = b in place for b = `first` and b = `second`, both of shape (padded_size,)."""
    for start in range(0, size, FLOAT64_LANES):
        first_block, second_block = load(first, start), load(second, start)
        for row in range(start):
            entries = load(factor, (row, start))
            first_block = multiply_add(splat(-first[row]), entries, first_block)
            second_block = multiply_add(splat(-second[row]), entries, second_block)
        for row in range(start, min(start + FLOAT64_LANES, size)):
            first[row] = extract_lane(first_block, row - start) * inverse_diagonal[row]
            second[row] = extract_lane(second_block, row - start) * inverse_diagonal[row]
            entries = load(factor, (row, start))
            first_block = multiply_add(splat(-first[row]), entries, first_block)
            second_block = multiply_add(splat(-second[row]), entries, second_block)


@inlined
def solve_upper(
    factor: np.ndarray,
    inverse_diagonal: np.ndarray,
    size: int,
    right_side: np.ndarray,
    result: np.ndarray,
) -> None:
    """Solve Rx = `right_side` and write x to `result`. Both have shape (padded_size,)."""
    for start in range(0, size, FLOAT64_LANES):
        store(result, start, splat(0.0))
    for start in range((size - 1) & -FLOAT64_LANES, -1, -FLOAT64_LANES):
        stop = min(start + FLOAT64_LANES, size)
        # Block by block: loading a vector that was just written as scalars would stall.
        for row in range(start, stop):
            solved_terms = splat(0.0)
            for column in range(start + FLOAT64_LANES, size, FLOAT64_LANES):
                solved_terms = multiply_add(
                    load(factor, (row, column)), load(result, column), solved_terms
                )
            result[row] = right_side[row] - reduce_sum(solved_terms)
        for row in range(stop - 1, start - 1, -1):
            result[row] = value = result[row] * inverse_diagonal[row]
            for above in range(start, row):
                result[above] -= value * factor[above, row]


@inlined
def extend_factor(
    factor: np.ndarray, inverse_diagonal: np.ndarray, size: int, new_size: int
) -> None:
    """Extend the factorisation from `size` to `new_size` variables, one SIMD vector at a time.

    On entry, columns [size, new_size) of `factor` hold the entries of the matrix itself.
    """
    for start in range(size, new_size, FLOAT64_LANES):
        for row in range(min(start + FLOAT64_LANES, new_size)):
            # Two accumulators hide the latency of consecutive multiply-adds.
            even_sum = odd_sum = splat(0.0)
            for above in range(0, row - 1, 2):
                even_sum = multiply_add(
                    splat(factor[above, row]), load(factor, (above, start)), even_sum
                )
                odd_sum = multiply_add(
                    splat(factor[above + 1, row]), load(factor, (above + 1, start)), odd_sum
                )
            if row % 2:
                odd_sum = multiply_add(
                    splat(factor[row - 1, row]), load(factor, (row - 1, start)), odd_sum
                )
            remainder = load(factor, (row, start)) - (even_sum + odd_sum)
            if row >= start:
                inverse_diagonal[row] = 1 / math.sqrt(
                    max(extract_lane(remainder, row - start), 0.0) + RIDGE
                )
            store(factor, (row, start), remainder * splat(inverse_diagonal[row]))
            if row >= start:
                factor[row, row] = 1 / inverse_diagonal[row]


@inlined
def remove_variable(
    factor: np.ndarray,
    inverse_diagonal: np.ndarray,
    size: int,
    index: int,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    """Remove variable `index` from the factorisation by Givens rotations.

    `first` and `second`, of shape (padded_size,), are results of `solve_lower`. They are rotated
    too, so that they solve the reduced system.
    """
    for row in range(size):
        for column in range(max(index, row - 1), size - 1, FLOAT64_LANES):
            store(factor, (row, column), load(factor, (row, column + 1)))
    for row in range(index, size - 1):
        top, bottom = factor[row, row], factor[row + 1, row]
        inverse_diagonal[row] = 1 / math.sqrt(top * top + bottom * bottom)
        cosine, sine = top * inverse_diagonal[row], bottom * inverse_diagonal[row]
        for column in range(row & -FLOAT64_LANES, size - 1, FLOAT64_LANES):
            upper, lower = load(factor, (row, column)), load(factor, (row + 1, column))
            store(factor, (row, column), splat(cosine) * upper + splat(sine) * lower)
            store(factor, (row + 1, column), splat(cosine) * lower - splat(sine) * upper)
        for vector in (first, second):
            top, bottom = vector[row], vector[row + 1]
            vector[row] = cosine * top + sine * bottom
            vector[row + 1] = cosine * bottom - sine * top
