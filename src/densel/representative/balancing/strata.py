"""The strata within which rows are swapped, and the initial sample that fixes their counts."""

from dataclasses import dataclass

import numpy as np

from densel.sampling.systematic import draw_from_cumulative

_STRATA_PER_TARGET_BIN = 3
# Toward each tail of a continuous target, each bin is smaller than the previous one by this factor.
_TAIL_BIN_RATIO = 2


@dataclass(frozen=True)
class Stratification:
    """A partition of the rows into strata, and a systematic sample of them."""

    order: np.ndarray
    """The row indices sorted by stratum, of shape (n_rows,). The other fields use this order."""
    bounds: np.ndarray
    """The start of each stratum, followed by `n_rows`, of shape (n_strata + 1,)."""
    selected_mask: np.ndarray
    """The systematic sample, of shape (n_rows,)."""


def stratify_rows(
    *,
    labels: np.ndarray,
    target: np.ndarray | None,
    difficulty: np.ndarray,
    probabilities: np.ndarray,
    samples_per_stratum: int,
    rng: np.random.Generator,
) -> Stratification:
    """Split each label's rows, or each bin of a continuous `target`, into strata by `difficulty`.

    All arrays have the shape (n_rows,). The inclusion `probabilities` of each label must sum to an
    integer, which is the number of its rows in the sample.
    """
    if target is not None:
        samples_per_bin = _STRATA_PER_TARGET_BIN * samples_per_stratum
        labels = _bin_target(labels, target, probabilities, samples_per_bin)
    difficulty = difficulty.astype(np.float64) - difficulty.min()
    order = np.argsort(labels + difficulty / (2 * difficulty.max() + 1e-9))
    cumulative_counts = probabilities[order].cumsum()
    selected_mask = draw_from_cumulative(cumulative_counts, rng)
    is_boundary = np.diff(cumulative_counts // samples_per_stratum) != 0
    is_boundary |= np.diff(labels[order]) != 0
    bounds = np.r_[0, np.flatnonzero(is_boundary) + 1, len(order)]
    return Stratification(order, bounds, selected_mask)


def _bin_target(
    labels: np.ndarray, target: np.ndarray, probabilities: np.ndarray, samples_per_bin: int
) -> np.ndarray:
    """Return each row's bin of `target` within its label, with up to `samples_per_bin` samples."""
    order = np.argsort(target)
    # Errors are largest at extreme targets, so swaps would inflate tails without finer bins.
    cumulative_counts = probabilities[order].cumsum()
    tail_counts = np.minimum(cumulative_counts, cumulative_counts[-1] - cumulative_counts)
    tail_levels = np.log1p(tail_counts.clip(0, samples_per_bin)) // np.log(_TAIL_BIN_RATIO)
    # A frequent value, such as a zero-inflated target's 0, shares no bin with other values.
    value_codes = np.r_[0, np.cumsum(np.diff(target[order]) != 0)]
    is_frequent = np.bincount(value_codes, probabilities[order])[value_codes] > samples_per_bin
    segments = np.where(is_frequent, -1 - value_codes, tail_levels)
    if labels.any():
        label_order = np.argsort(labels[order], kind="stable")
        order, segments = order[label_order], segments[label_order]
    quantile_bins = probabilities[order].cumsum() // samples_per_bin
    is_boundary = np.diff([quantile_bins, segments, labels[order]]).any(axis=0)
    bins = np.zeros(len(target), np.int64)
    bins[order[1:]] = is_boundary.cumsum()
    return bins
