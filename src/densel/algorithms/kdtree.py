"""Exact nearest-neighbour search on the leaves of a k-d tree, with memory linear in the rows.

A search computes a lower bound on the distance to every leaf's bounding box in one vectorised pass,
and scans only the leaves that can contain a neighbour. In high dimensions it degrades to a
vectorised linear scan. All distances are squared Euclidean, and ties go to the lower row index.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from densel.jit.decorators import compiled

NO_INDEX = -1
"""Padding for a row index, or another index, that does not exist."""
LEAF_SIZE = 64
"""Rows per leaf: a multiple of the SIMD width, large enough to amortise the bounding-box test."""
# Rows per numba call. Python handles Ctrl-C only between calls.
_BATCH_SIZE = 256


class Leaves(NamedTuple):
    """The leaves of a k-d tree over a subset of a table's rows. A slot is an index in a leaf."""

    rows: np.ndarray
    """Shape (n_leaves, LEAF_SIZE): row indices, ascending in each leaf and padded with NO_INDEX."""
    values: np.ndarray
    """Shape (n_leaves, n_features, LEAF_SIZE): the features. Padding is NaN, so never matches."""
    box_min: np.ndarray
    """Shape (n_features, n_leaves): the lower corner of each leaf's bounding box."""
    box_max: np.ndarray
    """Shape (n_features, n_leaves): the upper corner."""


def build_leaves(features: np.ndarray, rows: np.ndarray) -> Leaves:
    """Return the leaves of a k-d tree over `features[rows]`. `rows` must not be empty."""
    n_leaves = -(-len(rows) // LEAF_SIZE)
    leaf_rows = np.full((n_leaves, LEAF_SIZE), NO_INDEX)
    partitions = list(_partition_rows(np.ascontiguousarray(features.T), rows))
    leaf_rows.flat[: len(rows)] = np.concatenate(partitions)
    values = np.full((n_leaves, features.shape[1], LEAF_SIZE), np.nan)
    for leaf_values, padded_rows in zip(values, leaf_rows, strict=True):
        members = padded_rows[padded_rows != NO_INDEX]
        leaf_values[:, : len(members)] = features[members].T
    box_min = np.ascontiguousarray(np.fmin.reduce(values, axis=2).T)
    box_max = np.ascontiguousarray(np.fmax.reduce(values, axis=2).T)
    return Leaves(leaf_rows, values, box_min, box_max)


def _partition_rows(columns: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the sorted row indices of each leaf, splitting on the feature of highest variance.

    `columns` holds the transposed features, of shape (n_features, n_samples).
    """
    if len(rows) <= LEAF_SIZE:
        yield np.sort(rows)
        return
    sample = columns[:, rows[:: len(rows) // LEAF_SIZE]]
    # A power of two on the left fills all leaves but the last, and makes the bits of a leaf's index
    # its path from the root.
    n_left = 1 << (len(rows) - 1).bit_length() - 1
    rows = rows[np.argpartition(columns[sample.var(axis=1).argmax()].take(rows), n_left)]
    yield from _partition_rows(columns, rows[:n_left])
    yield from _partition_rows(columns, rows[n_left:])


def iter_batches(n_rows: int, description: str, verbose: bool) -> Iterator[slice]:
    """Yield consecutive slices that cover `range(n_rows)`, with a progress bar if `verbose`."""
    with tqdm(
        total=n_rows, desc=description, unit="row", disable=not verbose, leave=False
    ) as progress_bar:
        for start in range(0, n_rows, _BATCH_SIZE):
            yield slice(start, min(start + _BATCH_SIZE, n_rows))
            progress_bar.update(min(_BATCH_SIZE, n_rows - start))


def find_nearest_rows(
    features: np.ndarray,
    candidates: np.ndarray,
    queries: np.ndarray,
    k: int,
    *,
    groups: np.ndarray | None = None,
    verbose: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each row in `queries`, the `k` nearest `candidates` outside its group.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The table.
    candidates, queries : ndarray of shape (n_candidates,) and (n_queries,)
        Row indices.
    k : int
        The number of neighbours.
    groups : ndarray of shape (n_samples,), default=None
        The group of each row. By default each row is its own group, so only the query itself is
        excluded. Pass the class labels to find nearest enemies.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    neighbours : ndarray of shape (n_queries, k)
        Row indices, nearest first, padded with NO_INDEX.
    distances : ndarray of shape (n_queries, k)
        Squared distances, padded with infinity.
    """
    leaves = build_leaves(features, candidates)
    if groups is None:
        groups = np.arange(len(features))
    neighbours = np.empty((len(queries), k), dtype=np.int64)
    distances = np.empty((len(queries), k))
    for batch in iter_batches(len(queries), "neighbours", verbose):
        _search_queries(
            leaves, features, groups, queries[batch], neighbours[batch], distances[batch]
        )
    return neighbours, distances


@compiled
def _search_queries(
    leaves: Leaves,
    features: np.ndarray,
    groups: np.ndarray,
    queries: np.ndarray,
    neighbours: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Call `search_neighbours` for each row index in `queries`.

    The results are written to `neighbours` and `distances`, both of shape (n_queries, k).
    """
    for index, row in enumerate(queries):
        search_neighbours(
            leaves,
            features[row],
            groups,
            groups[row],
            neighbours[index],
            distances[index],
            0.0,
            NO_INDEX,
        )


@compiled
def search_neighbours(
    leaves: Leaves,
    point: np.ndarray,
    groups: np.ndarray,
    excluded_group: int,
    neighbours: np.ndarray,
    distances: np.ndarray,
    after_distance: float,
    after_row: int,
) -> None:
    """Find the k rows nearest to `point` that are outside `excluded_group`.

    Parameters
    ----------
    point : ndarray of shape (n_features,)
        The query.
    groups : ndarray of shape (n_samples,)
        The group of each row.
    neighbours, distances : ndarray of shape (k,)
        Output: row indices and squared distances, nearest first, padded with NO_INDEX and infinity.
    after_distance, after_row : float, int
        Only rows that `is_nearer` orders after this pair qualify, which resumes an earlier search.
        Pass 0.0 and NO_INDEX to accept all rows.
    """
    rows, values = leaves.rows, leaves.values
    neighbours[:] = NO_INDEX
    distances[:] = np.inf
    bounds = compute_leaf_bounds(leaves, point)
    leaf_distances = np.empty(LEAF_SIZE)
    nearest_leaf, n_steps = 0, 1
    for leaf in range(len(bounds)):
        if bounds[leaf] < bounds[nearest_leaf]:
            nearest_leaf = leaf
    while n_steps < len(bounds):
        n_steps *= 2
    kth_distance, kth_row = np.inf, NO_INDEX
    for step in range(n_steps):
        # XOR visits the nearest leaf, then its sibling, then ever larger subtrees around it.
        leaf = nearest_leaf ^ step
        if leaf >= len(bounds) or not is_nearer(bounds[leaf], rows[leaf, 0], kth_distance, kth_row):
            continue
        if not compute_leaf_distances(values, leaf, point, kth_distance, leaf_distances):
            continue
        for slot in range(LEAF_SIZE):
            distance, row = leaf_distances[slot], rows[leaf, slot]
            if (
                is_nearer(distance, row, kth_distance, kth_row)
                and groups[row] != excluded_group
                and is_nearer(after_distance, after_row, distance, row)
            ):
                rank = len(neighbours) - 1
                while rank and is_nearer(distance, row, distances[rank - 1], neighbours[rank - 1]):
                    neighbours[rank], distances[rank] = neighbours[rank - 1], distances[rank - 1]
                    rank -= 1
                neighbours[rank], distances[rank] = row, distance
                kth_distance, kth_row = distances[-1], neighbours[-1]


@compiled
def is_nearer(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    """Return whether (distance, row) sorts before (other_distance, other_row)."""
    return distance <= other_distance and (distance < other_distance or row < other_row)


@compiled
def round_distance(distance: float) -> float:
    """Round to 30 significant bits (Veltkamp's split), so that rounding error breaks no tie."""
    # A float64 has 53 significant bits, and this factor removes 23 of them.
    scaled = distance * (2.0**23 + 1)
    return scaled - (scaled - distance)


@compiled
def compute_leaf_bounds(leaves: Leaves, point: np.ndarray) -> np.ndarray:
    """Return lower bounds, of shape (n_leaves,), on the squared distance from `point` to a leaf."""
    box_min, box_max = leaves.box_min, leaves.box_max
    bounds = np.zeros(box_min.shape[1])
    for column in range(len(point)):
        value = point[column]
        for leaf in range(len(bounds)):
            difference = max(box_min[column, leaf] - value, value - box_max[column, leaf], 0.0)
            bounds[leaf] += difference * difference
    for leaf in range(len(bounds)):
        bounds[leaf] = round_distance(bounds[leaf])
    return bounds


@compiled
def compute_leaf_distances(
    values: np.ndarray, leaf: int, point: np.ndarray, radius: float, out: np.ndarray
) -> int:
    """Write the squared distance from `point` to each slot of `leaf` to `out`.

    `values` has shape (n_leaves, n_features, leaf_size), `point` (n_features,) and `out`
    (leaf_size,). Returns the number of distances that are at most `radius`.
    """
    for slot in range(len(out)):
        out[slot] = 0.0
    for column in range(len(point)):
        value = point[column]
        for slot in range(len(out)):
            difference = values[leaf, column, slot] - value
            out[slot] += difference * difference
    n_within_radius = 0
    for slot in range(len(out)):
        out[slot] = round_distance(out[slot])
        n_within_radius += out[slot] <= radius
    return n_within_radius


@compiled
def find_majority_label(
    labels: np.ndarray, neighbours: np.ndarray, k: int, excluded_row: int
) -> int:
    """Return the most frequent label of the first `k` `neighbours` other than `excluded_row`.

    `labels` has shape (n_samples,). `neighbours` holds row indices, nearest first and padded with
    NO_INDEX. Ties go to the lowest label. Without any neighbour, the result is NO_INDEX.
    """
    end = 0
    while end < len(neighbours) and k and neighbours[end] != NO_INDEX:
        k -= neighbours[end] != excluded_row
        end += 1
    best_label, max_votes = NO_INDEX, 0
    for index in range(end):
        label, votes = labels[neighbours[index]], 0
        for other in range(end):
            votes += neighbours[other] != excluded_row and labels[neighbours[other]] == label
        if votes > max_votes or (votes == max_votes and label < best_label):
            best_label, max_votes = label, votes
    return best_label
