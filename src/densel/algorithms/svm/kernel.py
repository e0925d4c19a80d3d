"""RBF kernel matrices, and weighted sums of their rows."""

import numpy as np
from scipy.spatial.distance import cdist

from densel.jit.decorators import inlined
from densel.jit.simd import FLOAT64_LANES, aligned_zeros, load, multiply_add, round_up, splat, store

# Kernel values below exp(-40) are set to 0. They change no sum, and their products would be
# subnormal numbers, which are slow.
_MIN_EXPONENT = -40.0


def compute_squared_distances(features: np.ndarray) -> np.ndarray:
    """Return the pairwise squared distances of `features`, with shape (n_rows, padded_n_rows).

    The columns are padded to a multiple of the SIMD width.
    """
    n_rows = len(features)
    width = round_up(n_rows, FLOAT64_LANES)
    padded_features = np.pad(features, [(0, width - n_rows), (0, 0)], mode="edge")
    return cdist(
        features, padded_features, "sqeuclidean", out=aligned_zeros((n_rows, width), np.float64)
    )


def compute_rbf_kernel(distances: np.ndarray, gamma: float, out: np.ndarray) -> np.ndarray:
    """Write exp(-gamma * distances) to `out` and return it. `out` may be `distances` itself."""
    # Blocks of rows keep the temporary arrays small.
    for start in range(0, len(out), 64):
        exponents = -gamma * distances[start : start + 64]
        values = np.exp(np.maximum(exponents, _MIN_EXPONENT))
        np.multiply(values, exponents > _MIN_EXPONENT, out=out[start : start + 64])
    return out


@inlined
def add_weighted_rows(
    vectors: np.ndarray,
    source: int,
    target: int,
    length: int,
    matrix: np.ndarray,
    row_offsets: np.ndarray,
    weights: np.ndarray,
    n_rows: int,
) -> None:
    """Add a weighted sum of `n_rows` matrix rows to a vector of `length` values.

    Computes vectors[target:] = vectors[source:] + sum(weights[i] * matrix[row_offsets[i]:]).

    Parameters
    ----------
    vectors, matrix : 1D ndarray
        Flattened arrays. `source` and `target` are offsets into `vectors`.
    row_offsets, weights : ndarray of shape (at least n_rows + 4,)
        The offset into `matrix` and the weight of each row. The loop is unrolled four times, so the
        four entries after `n_rows` are overwritten with padding.
    """
    for padding_index in range(n_rows, n_rows + 4):
        row_offsets[padding_index], weights[padding_index] = row_offsets[0] if n_rows else 0, 0.0
    for first in range(0, max(n_rows, 1), 4):
        offset_a, offset_b, offset_c, offset_d = (
            row_offsets[first],
            row_offsets[first + 1],
            row_offsets[first + 2],
            row_offsets[first + 3],
        )
        weight_a, weight_b = splat(weights[first]), splat(weights[first + 1])
        weight_c, weight_d = splat(weights[first + 2]), splat(weights[first + 3])
        for column in range(0, length, FLOAT64_LANES):
            value = multiply_add(
                weight_a, load(matrix, offset_a + column), load(vectors, source + column)
            )
            value = multiply_add(weight_b, load(matrix, offset_b + column), value)
            value = multiply_add(weight_c, load(matrix, offset_c + column), value)
            value = multiply_add(weight_d, load(matrix, offset_d + column), value)
            store(vectors, target + column, value)
        source = target
