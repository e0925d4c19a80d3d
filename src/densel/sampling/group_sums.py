"""Per-group sums of targets and features, on which a sample of groups is balanced."""

import numpy as np
from scipy import sparse

from densel.sampling.design import discretize_values
from densel.sampling.frame import SamplingFrame

type FeatureSums = tuple[np.ndarray, np.ndarray]
"""Sums of shape (n_groups, n_columns), and each column's weight in the balancing objective."""

# The weight of a target, relative to a feature.
_TARGET_WEIGHT = 3
# Classes beyond this many of the most frequent ones share a column.
_MAX_CLASSES = 100


def compute_group_sums(
    groups: np.ndarray, n_groups: int, sample_weight: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the weighted sum of the rows of `values` by group, of shape (n_groups, n_columns)."""
    indptr = np.arange(len(groups) + 1)
    return sparse.csc_array((sample_weight, groups, indptr), (n_groups, len(groups))) @ values


def standardize_sums(
    frame: SamplingFrame, n_groups: int, feature_sums: FeatureSums | None
) -> np.ndarray:
    """Return the centred group sums of features and targets, of shape (n_groups, n_columns).

    Each column is scaled to a standard deviation equal to its weight. Constant ones are dropped.
    """
    groups, sample_weight = frame.groups, frame.sample_weight
    assert groups is not None
    blocks = [feature_sums] if feature_sums else []
    for values in (frame.labels, *frame.targets):
        if values.dtype.kind == "f":
            centred = values / (np.abs(values).max() or 1)
            centred = centred - centred.mean()
            moments = np.column_stack([centred, centred**2])
            sums = compute_group_sums(groups, n_groups, sample_weight, moments)
            blocks.append((sums, _TARGET_WEIGHT * np.array([1, 0.4])))
        codes = discretize_values(values, len(values))
        frequency_ranks = np.argsort(-np.bincount(codes), kind="stable").argsort()[codes]
        columns = np.minimum(frequency_ranks, _MAX_CLASSES)
        sums = sparse.coo_array((sample_weight, (groups, columns))).toarray()
        blocks.append((sums, np.full(sums.shape[1], _TARGET_WEIGHT / np.sqrt(sums.shape[1]))))
    sums = np.hstack([block_sums for block_sums, _ in blocks])
    column_weights = np.hstack([block_weights for _, block_weights in blocks])

    group_weights = np.bincount(groups, sample_weight)
    raw_norms = np.linalg.norm(sums, axis=0)
    sums = sums - np.outer(group_weights / group_weights.sum(), sums.sum(axis=0))
    centred_norms = np.linalg.norm(sums, axis=0)
    is_varying = centred_norms > 1e-6 * raw_norms
    scales = column_weights[is_varying] * np.sqrt(n_groups) / centred_norms[is_varying]
    return sums[:, is_varying] * scales
