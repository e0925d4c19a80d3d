"""Precomputed neighbour ranks, which reduce a neighbour search to integer comparisons."""

import numpy as np
from scipy.spatial.distance import cdist

from densel.jit.simd import VECTOR_BYTES, aligned_zeros, round_up

NO_RANK = np.iinfo(np.uint16).max
"""The rank and label of a missing neighbour, and the rank of a row among its own neighbours."""
RANK_LANES = VECTOR_BYTES // 2
"""The number of uint16 ranks in a SIMD vector."""


def rank_neighbours(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort each row's neighbours by distance. Ties go to the lower row index.

    Returns
    -------
    order : uint16 array of shape (n_rows, n_rows - 1)
        `order[i]` lists the other rows, nearest to row i first.
    ranks : uint16 array of shape (n_rows, padded_n_rows)
        `ranks[j, i]` is the index of row j in `order[i]`. The columns are padded to a multiple of
        64 with NO_RANK.
    """
    n_rows = len(features)
    order = np.empty((n_rows, n_rows - 1), dtype=np.uint16)
    ranks = aligned_zeros((n_rows, round_up(n_rows, 64)), np.uint16)
    ranks.fill(NO_RANK)
    for rows in np.array_split(np.arange(n_rows), n_rows // 256 + 1):
        distances = cdist(features[rows], features, "sqeuclidean")
        distances[np.arange(len(rows)), rows] = np.nan
        # Positive floats sort like their bit patterns, so storing the row index in the low 16 bits
        # avoids an argsort. Adding 2^15 first rounds to nearest, so that near ties become ties.
        keys = (distances.view(np.uint64) + 0x8000) >> 16 << 16 | np.arange(n_rows, dtype=np.uint64)
        keys.sort(axis=1)
        order[rows] = keys[:, :-1].astype(np.uint16)
        ranks[order[rows], rows[:, None]] = np.arange(n_rows - 1)
    return order, ranks
