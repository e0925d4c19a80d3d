"""Each stratum's share of the sample, within `min_per_stratum` and `max_per_stratum`."""

import numpy as np

from densel.messages import select_wording
from densel.sampling.allocation import compute_shares
from densel.sampling.frame import SamplingFrame

ZERO_WEIGHT_PRIORITY = 1e-12
"""The relative probability of a row of weight 0, selected only if no other row remains."""
MIN_RELATIVE_RATE = 1 / 3
"""Rows that no required row represents are sampled at no less than this fraction of their rate.

This bounds their weights where required rows fill the share of their stratum.
"""


def compute_capacity(frame: SamplingFrame) -> int:
    """Return the size of the largest sample that `max_per_stratum` allows."""
    stratum_sizes = np.bincount(frame.stratum_codes)
    return int(np.minimum(stratum_sizes, frame.max_per_stratum).sum())


def compute_min_counts(frame: SamplingFrame) -> np.ndarray:
    """Return the number of rows that `min_per_stratum` requires of each stratum.

    With groups and a positive minimum, that is at least the stratum's smallest group.
    """
    strata, groups = frame.stratum_codes, frame.groups
    stratum_sizes = np.bincount(strata)
    min_counts = np.minimum(stratum_sizes, frame.min_per_stratum)
    if groups is None or not frame.min_per_stratum:
        return min_counts
    smallest_group_sizes = stratum_sizes.copy()
    np.minimum.at(smallest_group_sizes, strata, np.bincount(groups)[groups])
    return np.maximum(min_counts, smallest_group_sizes)


def check_implicit_minimum(frame: SamplingFrame, total: int) -> None:
    """Raise ValueError if a row for each stratum moves more than `sqrt(total)` rows.

    The bias of an unweighted mean could then exceed its standard error.
    """
    strata = frame.stratum_codes
    stratum_sizes = np.bincount(strata, frame.sample_weight > 0)
    shares = np.maximum(compute_shares(stratum_sizes, total), np.bincount(strata, frame.required))
    min_counts = compute_min_counts(frame)
    shortfalls = np.maximum(min_counts - shares, 0)
    if shortfalls.sum() > np.sqrt(total):
        advice = select_wording(
            "Pass min_per_stratum=0 for proportional allocation. To include every stratum, which "
            f"takes {min_counts.sum():,} rows, pass min_per_stratum=1 or weighted=True",
            "Pass --min-per-stratum 0 for proportional allocation. To include every stratum, which "
            f"takes {min_counts.sum():,} rows, pass --min-per-stratum 1 or --weights",
        )
        raise ValueError(
            f"{np.count_nonzero(shortfalls):,} of the {len(shares):,} strata are too small for a "
            f"share of {total:,} rows. Including each would move {shortfalls.sum():,.0f} rows and "
            f"bias unweighted statistics. {advice}, and use the weights."
        )


def compute_min_total(stratum_sizes: np.ndarray, min_per_stratum: int | None) -> int:
    """Return a lower bound on sizes that satisfy `min_per_stratum`, even in a training fold."""
    if min_per_stratum is not None:
        return int(np.minimum(stratum_sizes, min_per_stratum).sum())
    total = len(stratum_sizes)
    while np.maximum(1 - compute_shares(stratum_sizes, total), 0).sum() > np.sqrt(total) / 2:
        total += total // 10 + 1
    return total


def compute_stratum_shares(
    frame: SamplingFrame,
    stratum_weights: np.ndarray,
    total: int,
    preferred_min: np.ndarray | int = 0,
) -> np.ndarray:
    """Divide `total` rows among the strata in proportion to `stratum_weights`, within the bounds.

    The shares are real numbers that include the required rows. `preferred_min` is a further lower
    bound, which is approached as far as `total` allows.
    """
    strata, required = frame.stratum_codes, frame.required
    stratum_sizes = np.bincount(strata)
    required_counts = np.bincount(strata, required)
    min_shares = np.maximum(required_counts, compute_min_counts(frame))
    max_shares = np.minimum(stratum_sizes, frame.max_per_stratum)
    if (min_shares > max_shares).any():
        prefix = select_wording("max_per_stratum=", "--max-per-stratum ")
        raise ValueError(
            f"{prefix}{frame.max_per_stratum} is too small: the required rows or the smallest "
            f"group of a stratum take {min_shares[min_shares > max_shares].max():,.0f} rows."
        )
    if min_shares.sum() > total:
        advice = select_wording(
            f"Increase size or lower min_per_stratum={frame.min_per_stratum}.",
            f"Increase --size or lower --min-per-stratum {frame.min_per_stratum}.",
        )
        raise ValueError(
            f"A size of {total:,} rows is too small. The required rows, and the minimum of each "
            f"stratum or class, take {min_shares.sum():,.0f} rows. {advice}"
        )
    if required_counts.any():
        unrepresented = np.bincount(strata, ~required & (frame.regions == 0))
        free_count = total - required_counts.sum()
        rate = min(total / len(strata), free_count / max(unrepresented.sum(), 1))
        reserves = np.where(required_counts > 0, MIN_RELATIVE_RATE * rate * unrepresented, 0)
        preferred_min = np.maximum(preferred_min, required_counts + reserves)
    increments = np.clip(preferred_min, min_shares, max_shares) - min_shares
    if increments.any():
        min_shares += increments * min((total - min_shares.sum()) / increments.sum(), 1)
    # The epsilon lets a stratum of weight 0 take the rows that exceed the others' capacity.
    return compute_shares(stratum_weights + 1e-9, total, min_shares, max_shares)
