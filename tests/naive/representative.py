"""Reference implementations of the tree kernels, and of RepresentativeSampler's objectives."""

from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist


def compute_energy_distance(first, second):
    return (
        2 * cdist(first, second).mean() - cdist(first, first).mean() - cdist(second, second).mean()
    )


def find_best_split(bins, gradients, hessians, rows, min_samples_leaf):
    """Return the gain of the best split of `rows`, and the rows on its left and right sides."""

    def compute_score(indices):
        return np.square(gradients[indices].sum(axis=0)).sum() / hessians[indices].sum()

    splits = [
        (rows[column[rows] <= threshold], rows[column[rows] > threshold])
        for column in bins
        for threshold in np.unique(column)
    ]
    min_hessian = (min_samples_leaf - 0.5) * hessians[rows].mean()
    valid_splits = [
        (compute_score(left) + compute_score(right) - compute_score(rows), left, right)
        for left, right in splits
        if min(hessians[left].sum(), hessians[right].sum()) >= min_hessian
        and len(rows) >= 2 * min_samples_leaf
    ]
    return max(valid_splits, key=lambda split: split[0], default=(0, None, None))


def grow_tree(bins, gradients, hessians, n_leaves, min_samples_leaf):
    """Return the rows in each leaf of a tree that always splits the leaf with the highest gain."""
    leaves = [np.arange(len(gradients))]
    while len(leaves) < n_leaves:
        splits = [
            find_best_split(bins, gradients, hessians, rows, min_samples_leaf) for rows in leaves
        ]
        best_leaf = int(np.argmax([gain for gain, _, _ in splits]))
        gain, left, right = splits[best_leaf]
        if gain <= 0:
            break
        leaves[best_leaf : best_leaf + 1] = left, right
    return leaves


def fit_predict_booster(
    bins, targets, weights, predictions, *, n_trees, n_leaves, min_samples_leaf, learning_rate
):
    """Return `predictions` after Newton boosting, with one tree for all outputs in each round."""
    is_classification = targets.shape[1] > 1
    scores = np.log(predictions) if is_classification else predictions.copy()
    for _ in range(n_trees):
        gradients = (targets - predictions) * weights[:, None]
        hessians = predictions * (1 - predictions) if is_classification else np.ones_like(scores)
        hessians = hessians * weights[:, None]
        for rows in grow_tree(bins, gradients, hessians.sum(axis=1), n_leaves, min_samples_leaf):
            scores[rows] += learning_rate * gradients[rows].sum(axis=0) / hessians[rows].sum(axis=0)
        predictions = scores
        if is_classification:
            predictions = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return predictions


def split_blocks(points, features, block_bounds, n_sweeps):
    """Return signs after swaps that reduce the blocks' energy distances and the imbalance."""
    kernel = features @ features.T
    signs = np.zeros(len(points))
    for start, stop in pairwise(block_bounds):
        kernel[start:stop, start:stop] -= cdist(points[start:stop], points[start:stop])
        signs[start:stop] = np.resize([1, -1], stop - start)
        for row in list(range(start, stop)) * n_sweeps:
            candidates = [signs]
            for other in range(start, stop):
                if signs[row] > 0 > signs[other]:
                    candidates.append(signs.copy())
                    candidates[-1][[row, other]] = -1, 1
            signs = min(candidates, key=lambda candidate: candidate @ kernel @ candidate)
    return signs


def compute_distance_votes(points, n_probes, nearest_rank, kth_rank, max_scaled_distance):
    """Return the votes, (n_rows, n_probes), given the distance ranks of two reference voters."""
    squared_distances = cdist(points, points[:n_probes], "sqeuclidean")
    nearest, kth = np.sort(squared_distances, axis=0)[[nearest_rank, kth_rank]]
    scaled_distances = np.maximum((squared_distances - nearest) / (1.01 * kth - nearest), 0)
    is_voter = (scaled_distances < max_scaled_distance) & ~np.eye(len(points), n_probes, dtype=bool)
    return np.where(is_voter, (1 + scaled_distances**4 / 8) ** -8, 0)


def compute_expected_accuracy(class_totals, payoffs, prior_payoffs, prior_votes):
    """Return the probes' total payoff, given each class's vote totals, (n_classes, n_probes)."""
    cubes = class_totals**3
    numerators = (cubes * payoffs).sum(axis=0) + prior_payoffs
    return np.sum(numerators / (cubes.sum(axis=0) + prior_votes))


def compute_proximities(leaves, leaf_weights, probe):
    """Return each row's forest proximity to `probe`. The probes are the last rows."""
    probe_row = leaves.shape[1] - leaf_weights.shape[1] + probe
    proximities = np.zeros(leaves.shape[1], int)
    for tree_leaves, tree_weights in zip(leaves, leaf_weights, strict=True):
        proximities[tree_leaves == tree_leaves[probe_row]] += int(tree_weights[probe])
    proximities[probe_row] = 0
    return proximities


def compute_bin_cost(partitions, values, bin_weights, excess_weights):
    """Return half the weighted sum of the bins' squared imbalances."""
    imbalances = [
        excess_weights[bins == bin_index] @ values[bins == bin_index]
        for bins in partitions
        for bin_index in range(bins.max() + 1)
    ]
    return (bin_weights[: len(imbalances), : values.shape[1]] * np.square(imbalances)).sum() / 2


def compute_product_cost(terms, excess_weights):
    """Return half the squared imbalance of all (features, factors) pairs in `terms`."""
    imbalances = [(factors.T * excess_weights) @ features for features, factors in terms]
    return sum(np.square(imbalance).sum() for imbalance in imbalances) / 2
