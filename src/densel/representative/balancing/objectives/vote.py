"""The `neighbours` and `forest` objectives: the subset's votes predict each probe's class.

A probe is a candidate row that serves as a test point. Its voters are the selected rows that are
near it, or that share its leaves in a random forest. They should elect its most probable class.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from densel.algorithms.trees.ensembles import find_leaves, fit_forest
from densel.jit.decorators import fastmath_kernel, inlined, kernel
from densel.jit.simd import VECTOR_BYTES, compare_less, count_trailing_zeros, load, splat
from densel.representative.algebra import factorize_squared_distances
from densel.representative.balancing.settings import ObjectiveWeights
from densel.representative.balancing.subproblem import Subproblem
from densel.representative.balancing.swaps import DENOMINATOR, NUMERATOR, VoteState
from densel.representative.regions import split_into_regions

N_NEIGHBOURS = 9
"""The approximate number of selected rows that vote by distance at each probe."""
MAX_SCALED_DISTANCE = 1.35
"""A vote is 1 at the nearest neighbour and 0.39 at the k-th. It is truncated here, at 0.06."""
_PROBES_PER_SAMPLE = 10
_N_FOREST_TREES = 32
# A probe has at most about this many selected voters in the forest, whose votes sum to this total.
_MAX_FOREST_VOTERS = 12
_FOREST_VOTE_TOTAL = 3.75
# The proximity threshold for voting is estimated from one row in this many.
_HISTOGRAM_STRIDE = 4
# Cubed votes spread evenly over the classes, which define the accuracy of a probe without voters.
_PRIOR_VOTES = 0.1
# Distances are computed within regions of this many selected rows, in blocks of this many pairs.
_SAMPLES_PER_REGION = 1300
_DISTANCES_PER_BLOCK = 200_000
# With fewer probes per block, the matrix product runs below its peak speed.
_MIN_PROBES_PER_BLOCK = 128


class ProbeVotes(NamedTuple):
    """The vote that each row would cast at each probe if it were selected."""

    matrix: sparse.csc_array
    """The votes, of shape (n_rows, n_probes)."""
    probe_rows: np.ndarray
    """The row index of each probe, of shape (n_probes,)."""


def build_vote_state(
    problem: Subproblem,
    order: np.ndarray,
    selected_indices: np.ndarray,
    weights: ObjectiveWeights,
    rng: np.random.Generator,
) -> VoteState:
    """Return the vote state of the subset `order[selected_indices]`, with its rows in `order`.

    The state is empty for a continuous target, or if both objectives have a weight of 0.
    """
    n_rows, n_classes = problem.targets.shape
    n_probes = min(n_rows, _PROBES_PER_SAMPLE * problem.n_samples + 500)
    vote_sets, objective_weights = [], []
    if problem.is_classification and problem.points is not None and weights.neighbours:
        vote_sets.append(_compute_neighbour_votes(problem.points, n_probes, problem.n_samples))
        objective_weights.append(weights.neighbours)
    if problem.is_classification and weights.forest:
        vote_sets.append(_compute_forest_votes(problem, n_probes, rng))
        objective_weights.append(weights.forest)
    if not vote_sets:
        return VoteState(
            indptr=np.empty(0, np.int32),
            probes=np.empty(0, np.int32),
            votes=np.empty(0, np.float32),
            labels=problem.labels,
            totals=np.empty((2, 0), np.float32),
            payoffs=np.empty((2, 0), np.float32),
        )

    votes = sparse.hstack([vote_set.matrix for vote_set in vote_sets], format="csc")
    probe_rows = np.concatenate([vote_set.probe_rows for vote_set in vote_sets])
    del vote_sets  # Each copy of the votes can take 100 MB.
    votes = votes.tocsr()
    votes = votes[order]
    votes.data *= problem.weights[order].repeat(np.diff(votes.indptr))
    row_weights = problem.expected_weights[probe_rows]
    probe_weights = row_weights * np.repeat(objective_weights, n_probes).astype(np.float32)
    probe_weights *= np.float32(problem.n_samples * len(objective_weights) / row_weights.sum())
    payoffs = np.ascontiguousarray(problem.soft_labels[probe_rows].T * probe_weights)
    totals = np.zeros((n_classes + 2, len(probe_rows)), np.float32)
    totals[:n_classes] = (votes[selected_indices].T @ problem.targets[order[selected_indices]]).T
    cubes = totals[:n_classes] ** 3
    totals[NUMERATOR] = (cubes * payoffs).sum(axis=0) + probe_weights * _PRIOR_VOTES / n_classes
    totals[DENOMINATOR] = cubes.sum(axis=0) + _PRIOR_VOTES
    return VoteState(
        indptr=votes.indptr.astype(np.int32),
        probes=votes.indices.astype(np.int32),
        votes=votes.data,
        labels=problem.labels[order],
        totals=totals,
        payoffs=payoffs,
    )


def compute_vote_norms(vote: VoteState) -> list[np.ndarray]:
    """Return the square roots of each row's total vote at probes of its own and of other classes.

    Rows that are typical of their class have the highest. The list is empty if `vote` is.
    """
    if not len(vote.indptr):
        return []
    n_rows, n_probes = len(vote.labels), vote.payoffs.shape[1]
    votes = sparse.csr_array((vote.votes, vote.probes, vote.indptr), shape=(n_rows, n_probes))
    class_totals = votes @ vote.payoffs.T
    same_class = class_totals[np.arange(n_rows), vote.labels]
    other_classes = class_totals.sum(axis=1) - same_class
    return [np.sqrt(np.maximum(same_class, 0)), np.sqrt(np.maximum(other_classes, 0))]


def _compute_neighbour_votes(points: np.ndarray, n_probes: int, n_samples: int) -> ProbeVotes:
    """Return the votes by distance at the first `n_probes` rows, from voters in the same region."""
    n_rows = len(points)
    blocks, probe_rows = [], []
    for region in split_into_regions(points, -(-n_samples // _SAMPLES_PER_REGION)):
        region_probes = region[region < n_probes]
        n_region_samples = max(n_samples * len(region) // n_rows, 1)
        votes = compute_distance_votes(points[region], len(region_probes), n_region_samples)
        voters = region.astype(np.int32)[votes.indices]
        shape = n_rows, len(region_probes)
        blocks.append(sparse.csc_array((votes.data, voters, votes.indptr), shape=shape))
        probe_rows.append(region_probes)
    return ProbeVotes(sparse.hstack(blocks, format="csc"), np.concatenate(probe_rows))


def _compute_forest_votes(
    problem: Subproblem, n_probes: int, rng: np.random.Generator
) -> ProbeVotes:
    """Return the votes at the last `n_probes` rows, proportional to the proximity in a forest."""
    n_rows = len(problem.labels)
    trees = fit_forest(
        problem.data,
        problem.targets,
        n_trees=_N_FOREST_TREES,
        bootstrap_size=problem.n_samples,
        min_samples_leaf=1,
        rng=rng,
    )
    leaves = find_leaves(problem.data.bins, trees)
    probe_rows = np.arange(n_rows - n_probes, n_rows)
    # A leaf's weight decreases with its sample count. A probe's weights sum to at most 255.
    leaf_weights = np.array(
        [
            1 / (1 + np.bincount(tree_leaves, problem.expected_weights))[tree_leaves[probe_rows]]
            for tree_leaves in leaves
        ]
    )
    leaf_weights = (leaf_weights * (255 / leaf_weights.sum(axis=0))).astype(np.uint8)
    capacity = min(_MAX_FOREST_VOTERS * n_rows // problem.n_samples, n_rows) + 1
    voters = np.empty((n_probes, capacity), np.int32)
    votes = np.empty((n_probes, capacity), np.float32)
    voter_counts = np.zeros(n_probes, np.int32)
    find_forest_voters(
        leaves=leaves,
        leaf_weights=leaf_weights,
        distances=np.empty(n_rows, np.uint8),
        histogram=np.empty(256, np.int64),
        voters=voters,
        votes=votes,
        voter_counts=voter_counts,
    )
    matrix = _build_vote_matrix(voters, votes, voter_counts, n_rows)
    expected_totals = problem.expected_weights @ matrix + np.float32(1e-9)
    matrix.data *= (np.float32(_FOREST_VOTE_TOTAL) / expected_totals).repeat(voter_counts)
    return ProbeVotes(matrix, probe_rows)


def compute_distance_votes(points: np.ndarray, n_probes: int, n_samples: int) -> sparse.csc_array:
    """Return each row's vote at each of the first `n_probes` rows, of shape (n_rows, n_probes).

    The votes assume a subset of `n_samples` rows. A probe's distances to its nearest and k-th
    neighbours in such a subset are estimated from the last rows of `points`.
    """
    n_rows = len(points)
    n_neighbours = int(np.clip(n_samples // 3, 1, N_NEIGHBOURS))
    n_references = min(n_rows, n_samples + 300)
    nearest_rank = min(round(n_references / n_samples), n_references - 1)
    kth_rank = min(round(n_neighbours * n_references / n_samples), n_references - 1)
    capacity = min(4 * n_neighbours * n_rows // n_samples, n_rows) + 1
    block_size = min(max(_DISTANCES_PER_BLOCK // n_rows, _MIN_PROBES_PER_BLOCK), n_rows)
    # Most of the capacity stays unused, so the buffers hold only one block of probes.
    voters = np.empty((block_size, capacity), np.int32)
    votes = np.empty((block_size, capacity), np.float32)
    left, right = factorize_squared_distances(points)
    blocks = [sparse.csc_array((n_rows, 0), dtype=np.float32)]
    for start in range(0, n_probes, block_size):
        probes = slice(start, min(start + block_size, n_probes))
        reference_distances = np.sort(left[probes] @ right[:, -n_references:], axis=1)
        nearest, kth = reference_distances[:, nearest_rank], reference_distances[:, kth_rank]
        # Shift and scale the left factor, so that the product gives scaled distances directly.
        left[probes, -2] -= nearest
        left[probes] /= np.maximum(1.01 * kth - nearest, 1e-3)[:, None]
        n_block_probes = len(reference_distances)
        voter_counts = np.zeros(n_block_probes, np.int32)
        find_distance_voters(left[probes] @ right, start, voters, votes, voter_counts)
        blocks.append(
            _build_vote_matrix(
                voters[:n_block_probes], votes[:n_block_probes], voter_counts, n_rows
            )
        )
    return sparse.hstack(blocks, format="csc")


def _build_vote_matrix(
    voters: np.ndarray, votes: np.ndarray, voter_counts: np.ndarray, n_rows: int
) -> sparse.csc_array:
    """Return a (n_rows, n_probes) matrix of the first `voter_counts` entries of each probe."""
    is_used = np.arange(voters.shape[1]) < voter_counts[:, None]
    indptr = np.r_[0, voter_counts].cumsum(dtype=np.int32)
    return sparse.csc_array(
        (votes[is_used], voters[is_used], indptr), shape=(n_rows, len(voter_counts))
    )


@inlined
def _find_indices_below(
    values: np.ndarray, threshold: Any, first_index: int, indices: np.ndarray
) -> int:
    """Store the indices at which `values` is below `threshold`, and return their number.

    `values` has the shape (n_rows,), and the output `indices` has the shape (capacity + 1,). The
    scan is cyclic from `first_index`, so that where duplicate rows exceed the capacity, each probe
    gets different ones.
    """
    count, capacity, n_lanes = 0, len(indices) - 1, VECTOR_BYTES // values.itemsize
    for start, stop in ((first_index, len(values)), (0, first_index)):
        tail_start = stop - (stop - start) % n_lanes
        for offset in range(start, tail_start, n_lanes):
            bits = compare_less(load(values, offset), splat(threshold))
            while bits and count < capacity:
                indices[count] = offset + count_trailing_zeros(bits)
                count += 1
                bits &= bits - np.uint64(1)
        for index in range(tail_start, stop):
            if values[index] < threshold and count < capacity:
                indices[count] = index
                count += 1
    return count


@kernel
def find_forest_voters(
    leaves: np.ndarray,
    leaf_weights: np.ndarray,
    distances: np.ndarray,
    histogram: np.ndarray,
    voters: np.ndarray,
    votes: np.ndarray,
    voter_counts: np.ndarray,
) -> None:
    """For each probe, list the other rows with the highest proximity. The last rows are the probes.

    A row's proximity to a probe is the sum of `leaf_weights` over the leaves that they share.

    Parameters
    ----------
    leaves : uint8 ndarray of shape (n_trees, n_rows)
        Each row's leaf in each tree.
    leaf_weights : uint8 ndarray of shape (n_trees, n_probes)
        The weight of each probe's leaf in each tree. A probe's weights sum to at most 255.
    distances : uint8 ndarray of shape (n_rows,)
        Workspace: 255 minus each row's proximity.
    histogram : int64 ndarray of shape (256,)
        Workspace: the estimated number of rows at each distance.
    voters : int32 ndarray of shape (n_probes, capacity + 1)
        Output: the row indices of each probe's voters.
    votes : float32 ndarray of shape (n_probes, capacity + 1)
        Output: their proximities.
    voter_counts : int32 ndarray of shape (n_probes,)
        Output: the number of each probe's voters.
    """
    n_rows, capacity = leaves.shape[1], voters.shape[1] - 1
    for probe in range(len(voters)):
        probe_row = n_rows - len(voters) + probe
        for row in range(n_rows):
            distances[row] = 255
        for tree in range(len(leaves)):
            tree_leaves, leaf, weight = (
                leaves[tree],
                leaves[tree, probe_row],
                leaf_weights[tree, probe],
            )
            for row in range(n_rows):
                distances[row] -= weight if tree_leaves[row] == leaf else np.uint8(0)
        distances[probe_row] = 255
        for distance in range(256):
            histogram[distance] = 0
        for row in range(np.uint64(0), np.uint64(n_rows), np.uint64(_HISTOGRAM_STRIDE)):
            histogram[distances[row]] += _HISTOGRAM_STRIDE
        threshold, n_below = 1, histogram[0]
        while threshold < 255 and n_below < capacity // 2:
            n_below += histogram[threshold]
            threshold += 1
        voter_counts[probe] = _find_indices_below(
            distances, np.uint8(threshold), probe_row, voters[probe]
        )
        for index in range(voter_counts[probe]):
            votes[probe, index] = 255 - distances[voters[probe, index]]


@fastmath_kernel
def find_distance_voters(
    scaled_distances: np.ndarray,
    first_probe_row: int,
    voters: np.ndarray,
    votes: np.ndarray,
    voter_counts: np.ndarray,
) -> None:
    """For each probe, list the other rows within `MAX_SCALED_DISTANCE`, and their votes.

    Parameters
    ----------
    scaled_distances : float32 ndarray of shape (n_probes, n_rows)
        Squared distances, scaled to 0 at the nearest neighbour and 1 at the k-th. Each probe's
        distance to itself is overwritten.
    first_probe_row : int
        Probe i is the row `first_probe_row + i`.
    voters : int32 ndarray of shape (block_size, capacity + 1)
        Output: the row indices of each probe's voters.
    votes : float32 ndarray of shape (block_size, capacity + 1)
        Output: their votes, (1 + distance**4 / 8) ** -8.
    voter_counts : int32 ndarray of shape (n_probes,)
        Output: the number of each probe's voters.
    """
    for probe in range(len(scaled_distances)):
        distances, probe_voters = scaled_distances[probe], voters[probe]
        distances[first_probe_row + probe] = np.inf
        count = _find_indices_below(
            distances, np.float32(MAX_SCALED_DISTANCE), first_probe_row + probe, probe_voters
        )
        for index in range(count):
            distance = max(distances[probe_voters[index]], np.float32(0))
            vote = np.float32(8) / (np.float32(8) + distance * distance * distance * distance)
            for _ in range(3):
                vote *= vote
            votes[probe, index] = vote
        voter_counts[probe] = count
