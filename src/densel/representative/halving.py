"""Distribution matching by repeated halving, with equal inclusion probabilities.

Each step splits the rows into two similar halves and picks one at random. The halves are similar in
energy distance within each block of neighbours, and in the means of smooth features over all
blocks. A sequence of steps yields any sampling fraction, following its binary expansion.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from densel.jit.decorators import fastmath_kernel
from densel.representative.algebra import compute_gram_matrix
from densel.representative.parallel import ParallelMap
from densel.sampling.systematic import compute_systematic_indices

CoordinateFunction = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps row indices to two arrays of points: those that define neighbours, and those to balance."""

_CHUNK_ROWS = 32_768
MAX_CANDIDATES_PER_SAMPLE = 32
"""More rows than this per selected row are first subsampled at random, which adds little error."""
# A large subset has little error anyway, so it gets this many candidates, or 4 per selected row.
_MAX_CANDIDATES = 1_600_000
# One halving compares about this many pairs of rows, in blocks of a size within these bounds.
_PAIRS_PER_HALVING = 8_000_000
_MIN_BLOCK_ROWS = 32
_MAX_BLOCK_ROWS = 1024
_N_FOURIER_FEATURES = 128
_N_KDTREE_AXES = 8
_N_SWEEPS = 2
# The norms of the two kinds of features, where the mean distance between rows is about 1.4.
_LINEAR_FEATURE_NORM = 0.7
_FOURIER_FEATURE_NORM = 1.4


def select_by_halving(
    indices: np.ndarray,
    n_samples: int,
    get_coordinates: CoordinateFunction,
    total_samples: int,
    random_state: np.random.RandomState,
    parallel_map: ParallelMap = map,
) -> np.ndarray:
    """Return `n_samples` of the row `indices`, whose distribution matches that of them all.

    `total_samples` is the number selected from the whole table, which sets the effort per row.
    """
    candidate_ratio = np.clip(_MAX_CANDIDATES / total_samples, 4, MAX_CANDIDATES_PER_SAMPLE)
    n_candidates = n_samples * 2 ** int(np.log2(candidate_ratio))
    if len(indices) > n_candidates:
        indices = indices[np.sort(random_state.permutation(len(indices))[:n_candidates])]
    while len(indices) > n_samples:
        n_rows = len(indices)
        n_chunks = -(-n_rows // _CHUNK_ROWS)
        # The last halvings are deferred, since they work best on the merged output of all chunks.
        n_halvings = int(np.log2(n_rows / n_samples / 2)) if n_chunks > 1 else 0
        n_outputs = -(-n_rows >> n_halvings) if n_halvings > 0 else n_samples
        chunk_bounds = np.arange(n_chunks + 1) * n_rows // n_chunks
        chunk_counts = np.diff((chunk_bounds * n_outputs + random_state.randint(n_rows)) // n_rows)
        thin_chunk = partial(
            _thin_chunk,
            get_coordinates=get_coordinates,
            total_samples=total_samples * n_outputs / n_samples,
        )
        seeds = random_state.randint(2**31, size=n_chunks)
        chunks = np.split(indices, chunk_bounds[1:-1])
        indices = np.concatenate(list(parallel_map(thin_chunk, chunks, chunk_counts, seeds)))
    return indices


def _thin_chunk(
    chunk: np.ndarray,
    n_samples: int,
    seed: int,
    *,
    get_coordinates: CoordinateFunction,
    total_samples: float,
) -> np.ndarray:
    """Return `n_samples` of the row indices in `chunk`. All chunks together get `total_samples`."""
    neighbour_points, balance_points = get_coordinates(chunk)
    has_same_points = neighbour_points is balance_points
    neighbour_points = normalize_points(neighbour_points)
    balance_points = neighbour_points if has_same_points else normalize_points(balance_points)
    rng = np.random.default_rng(seed)
    rows = _sort_by_kdtree(neighbour_points, rng)
    n_chunks = total_samples / max(n_samples, 1)
    if 0 < 4 * n_samples <= len(rows):
        # Exact halvings give the most uniform subset, so drop the excess while there are many rows.
        n_exact = n_samples << int(np.log2(len(rows) / n_samples))
        if len(rows) < 1.75 * n_exact:
            rows = rows[
                compute_systematic_indices(len(rows), n_exact, int(rng.integers(len(rows))))
            ]
    selected = []
    n_remaining = n_samples
    while 0 < n_remaining < len(rows):
        if len(rows) % 2:
            unpaired_index = rng.integers(len(rows))
            if rng.integers(len(rows)) < n_remaining:
                selected.append(rows[unpaired_index : unpaired_index + 1])
                n_remaining -= 1
            rows = np.delete(rows, unpaired_index)
            continue
        # Blocks stop growing once most rows are selected, since the remaining ones matter less.
        workload = max(n_chunks * len(rows), total_samples)
        block_size = int(np.clip(_PAIRS_PER_HALVING / workload, _MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS))
        features = _compute_balance_features(
            balance_points.take(rows, axis=0),
            use_fourier=block_size >= 4 * _MIN_BLOCK_ROWS,
            rng=rng,
        )
        if has_same_points and len(rows) <= block_size:
            # With a single block, the energy distance already balances the features.
            features = features[:, :0].copy()
        half_mask = _split_in_half(neighbour_points.take(rows, axis=0), features, block_size, rng)
        if 2 * n_remaining >= len(rows):
            selected.append(rows[half_mask])
            n_remaining -= len(selected[-1])
        rows = rows[~half_mask]
    return chunk[np.concatenate([*selected, rows[:n_remaining]])]


def normalize_points(points: np.ndarray) -> np.ndarray:
    """Return `points` centred, and scaled to a mean squared norm of 1."""
    points = points - np.full(len(points), 1 / len(points), np.float32) @ points
    return points * np.float32(1 / np.sqrt(np.vdot(points, points) / len(points) + 1e-20))


def _sort_by_kdtree(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return row indices in a balanced k-d tree's leaf order, where equal slices are compact."""
    rows = rng.permutation(len(points))
    if points.shape[1] > 2 * _N_KDTREE_AXES:
        # The tree is too shallow to split along many axes, so project on high-variance ones.
        sample = points[rows[:512]]
        points = points @ np.linalg.qr(sample.T @ (sample @ sample[:_N_KDTREE_AXES].T))[0]
    leaf_size = _MIN_BLOCK_ROWS if len(rows) > _MAX_BLOCK_ROWS else 1
    return rows[KDTree(points.take(rows, axis=0), leaf_size, compact_nodes=False).indices]


def _compute_balance_features(
    points: np.ndarray, use_fourier: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return the scaled points and, optionally, Fourier features of a wide Gaussian kernel."""
    linear_features = points * np.float32(_LINEAR_FEATURE_NORM)
    if not use_fourier:
        return linear_features
    angles = points @ rng.standard_normal((points.shape[1], _N_FOURIER_FEATURES), np.float32)
    angles += rng.random(_N_FOURIER_FEATURES, np.float32) * np.float32(2 * np.pi)
    amplitude = np.float32(_FOURIER_FEATURE_NORM * np.sqrt(2 / _N_FOURIER_FEATURES))
    return np.hstack([linear_features, np.cos(angles) * amplitude])


def _split_in_half(
    points: np.ndarray, features: np.ndarray, max_block_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the mask of a random one of two similar halves. The number of rows must be even."""
    n_rows = len(points)
    n_blocks = 1 << ((n_rows - 1) // max_block_size).bit_length()
    block_bounds = np.arange(n_blocks + 1) * (n_rows // 2) // n_blocks * 2
    block_size = np.diff(block_bounds).max()
    # A short block is padded with rows that `split_blocks` ignores.
    block_rows = np.minimum(block_bounds[:-1, None] + np.arange(block_size), n_rows - 1)
    signs = np.empty(n_rows, np.float32)
    split_blocks(
        block_bounds=block_bounds,
        point_grams=compute_gram_matrix(points.take(block_rows, axis=0)),
        feature_grams=compute_gram_matrix(features.take(block_rows, axis=0)),
        features=features,
        signs=signs,
        gradients=np.empty(block_size, np.float32),
        imbalance=np.zeros(features.shape[1], np.float32),
    )
    return (signs > 0) == (rng.random() < 0.5)


@fastmath_kernel
def split_blocks(
    block_bounds: np.ndarray,
    point_grams: np.ndarray,
    feature_grams: np.ndarray,
    features: np.ndarray,
    signs: np.ndarray,
    gradients: np.ndarray,
    imbalance: np.ndarray,
) -> None:
    """Assign the sign +1 to half of each block's rows, and -1 to the other half.

    In one block after another, swaps reduce the squared norm of `imbalance` plus the energy
    distance between the block's halves.

    Parameters
    ----------
    block_bounds : ndarray of shape (n_blocks + 1,)
        The first row of each block, followed by `n_rows`.
    point_grams : float32 ndarray of shape (n_blocks, block_size, block_size)
        The inner products of each block's points. Overwritten.
    feature_grams : float32 ndarray of shape (n_blocks, block_size, block_size)
        The inner products of each block's features. The distances are subtracted in place.
    features : float32 ndarray of shape (n_rows, n_features)
        The features to balance over all blocks.
    signs : float32 ndarray of shape (n_rows,)
        Output: each row's sign.
    gradients : float32 ndarray of shape (block_size,)
        Workspace: first the points' squared norms, then the cost's gradient in each sign.
    imbalance : float32 ndarray of shape (n_features,)
        The signed sum of the features, which is updated after each block.
    """
    for block in range(len(point_grams)):
        start, size = block_bounds[block], block_bounds[block + 1] - block_bounds[block]
        kernel, point_gram, block_signs = feature_grams[block], point_grams[block], signs[start:]
        for row in range(size):
            gradients[row], block_signs[row] = point_gram[row, row], 1 - 2 * (row % 2)
        for row in range(size):
            for other in range(size):
                squared_distance = (
                    gradients[row] + gradients[other] - np.float32(2) * point_gram[row, other]
                )
                kernel[row, other] -= np.sqrt(max(squared_distance, np.float32(0)))
        diagonal = point_gram[0]
        for row in range(size):
            gradient = np.float32(0)
            for axis in range(len(imbalance)):
                gradient += features[start + row, axis] * imbalance[axis]
            for other in range(size):
                gradient += kernel[row, other] * block_signs[other]
            gradients[row], diagonal[row] = gradient, kernel[row, row]

        for iteration in range(_N_SWEEPS * size):
            row = iteration % size
            sign = block_signs[row]
            if sign < 0:
                continue
            best_row, best_cost = row, gradients[row] - diagonal[row] - np.float32(1e-5)
            for other in range(size):
                cost = gradients[other] + diagonal[other] - np.float32(2) * kernel[row, other]
                cost = cost if block_signs[other] < 0 else np.float32(np.inf)
                if cost < best_cost:
                    best_row, best_cost = other, cost
            if best_row != row:
                block_signs[row], block_signs[best_row] = -1, 1
                for other in range(size):
                    gradients[other] += np.float32(2) * (
                        kernel[best_row, other] - kernel[row, other]
                    )
        for row in range(size):
            for axis in range(len(imbalance)):
                imbalance[axis] += block_signs[row] * features[start + row, axis]
