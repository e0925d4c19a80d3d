"""Partition a sequence of indivisible blocks into consecutive parts with target sizes."""

import numpy as np

# The search tries every offset below this number of blocks, and powers of two beyond it.
_N_UNIT_OFFSETS = 16


def find_boundaries(block_sizes: np.ndarray, counts: list[int]) -> np.ndarray:
    """Return each part's exclusive end index in `block_sizes`, minimizing squared size errors.

    `counts` has the target size of each part. No part is empty, so there must be at least
    `len(counts)` blocks.
    """
    n_blocks, n_parts = len(block_sizes), len(counts)
    cumulative_sizes = np.append(0, block_sizes.cumsum())
    # Doubling offsets keep the number of candidates logarithmic in the number of blocks.
    offsets = np.union1d(np.arange(_N_UNIT_OFFSETS), 2 ** np.arange(n_blocks.bit_length()))
    offsets = np.union1d(-offsets, offsets)
    ends = np.searchsorted(cumulative_sizes, np.cumsum(counts))
    best_error = np.inf
    while True:
        candidates = [
            np.unique(np.clip(end + offsets, part + 1, n_blocks - n_parts + part + 1))
            for part, end in enumerate(ends[:-1])
        ]
        new_ends, error = _select_ends(
            [*candidates, np.array([n_blocks])], cumulative_sizes, counts
        )
        if error >= best_error:
            return ends
        ends, best_error = new_ends, error


def _select_ends(
    candidates: list[np.ndarray], cumulative_sizes: np.ndarray, counts: list[int]
) -> tuple[np.ndarray, float]:
    """Return the best end among each part's `candidates`, and the sum of squared size errors.

    Dynamic programming keeps, for each candidate end of the current part, the best path to it.
    """
    paths = np.zeros((1, 1), dtype=np.int64)
    errors = np.zeros(1)
    for ends, count in zip(candidates, counts, strict=True):
        sizes = cumulative_sizes[ends, None] - cumulative_sizes[paths[:, -1]]
        extended_errors = np.where(sizes > 0, errors + np.square(sizes - float(count)), np.inf)
        paths = np.column_stack([paths[extended_errors.argmin(axis=1)], ends])
        errors = extended_errors.min(axis=1)
    return paths[0, 1:], float(errors[0])
