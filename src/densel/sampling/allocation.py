"""Divide a total in proportion to weights: first into real-valued shares, then into counts.

`compute_shares` applies the bounds. A share is then rounded by its remainder (`allocate_counts`),
or at random with the remainders carried over (`round_shares`), which is unbiased.
"""

import numpy as np

type Bound = np.ndarray | float


def compute_inclusion_probabilities(
    weights: np.ndarray, codes: np.ndarray, totals: np.ndarray, max_values: Bound = 1
) -> np.ndarray:
    """Divide `totals[code]` among the units of each code, in proportion to their `weights`.

    A unit that would exceed its entry of `max_values` gets that value, and the others the excess.
    """
    is_capped = np.zeros(len(weights), dtype=bool)
    remaining_totals, remaining_weights = totals, weights
    while True:
        weight_sums = np.bincount(codes, remaining_weights, len(totals))
        rates = remaining_totals / np.where(weight_sums > 0, weight_sums, 1)
        values = np.where(is_capped, max_values, weights * rates[codes])
        exceeds_maximum = values > max_values
        if not exceeds_maximum.any():
            return values
        is_capped |= exceeds_maximum
        capped_values = np.where(is_capped, max_values, 0)
        remaining_totals = totals - np.bincount(codes, capped_values, len(totals))
        remaining_weights = np.where(is_capped, 0, weights)


def compute_shares(
    weights: np.ndarray, total: float, min_shares: Bound = 0, max_shares: Bound = np.inf
) -> np.ndarray:
    """Divide `total` in proportion to `weights`, clipped to `min_shares` and `max_shares`."""
    codes = np.zeros(len(weights), dtype=np.int64)
    is_raised = np.zeros(len(weights), dtype=bool)
    while True:
        raised_shares = np.where(is_raised, min_shares, 0)
        remaining_total = np.array([total - raised_shares.sum()])
        remaining_weights = np.where(is_raised, 0, weights)
        shares = raised_shares + compute_inclusion_probabilities(
            remaining_weights, codes, remaining_total, max_shares
        )
        below_minimum = shares < min_shares
        if not below_minimum.any():
            return shares
        is_raised |= below_minimum


def allocate_counts(weights: np.ndarray, total: int, max_counts: Bound = np.inf) -> np.ndarray:
    """Divide `total` into counts from 1 to `max_counts` that are nearest to the shares.

    `total` must be at least `len(weights)`. Ties between remainders go to the lowest index.
    """
    shares = compute_shares(weights, total, max_shares=max_counts)
    counts = np.maximum(np.floor(shares).astype(np.int64), 1)
    while counts.sum() > total:
        counts[np.argmax(np.where(counts > 1, counts - shares, -np.inf))] -= 1
    counts[np.argsort(counts - shares, kind="stable")[: total - counts.sum()]] += 1
    return counts


def round_shares(shares: np.ndarray, offsets: np.ndarray | float) -> np.ndarray:
    """Round each share up or down, carrying the remainders along the first axis.

    A count's expected value is its share if its offset is uniform in [0, 1). A run of shares with
    one offset and an integer sum keeps that sum, provided that the shares before it have one too.
    """
    counts = np.floor(shares)
    # Only remainders are accumulated, so that large shares cost no precision.
    cumulative = np.insert((shares - counts).cumsum(axis=0), 0, 0, axis=0)
    # Floating-point error in an integer sum must not cross an offset.
    offsets = np.clip(offsets, 1e-6, 1 - 1e-6)
    carried = np.floor(cumulative[1:] + offsets) - np.floor(cumulative[:-1] + offsets)
    return (counts + carried).astype(np.int64)


def allocate_to_partitions(
    counts: np.ndarray, sizes: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Divide each class's entry of `counts` among partitions, in proportion to `sizes`.

    `sizes` and the result have shape (n_partitions, n_classes). `offsets` has shape (n_classes,);
    see `round_shares`.
    """
    return round_shares(sizes * (counts / np.maximum(sizes.sum(axis=0), 1)), offsets)
