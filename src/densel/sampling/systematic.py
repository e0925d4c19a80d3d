"""Systematic sampling: select units at unit intervals of their cumulative probability."""

from typing import Any

import numpy as np

from densel.sampling.allocation import round_shares

# Offsets stay this far from 0 and 1, where floating-point error in a cumulative sum could move a
# selection from the last unit of one stratum to the first unit of the next.
_OFFSET_MARGIN = 1e-4


def compute_systematic_indices(n_rows: int, n_samples: int, start: int) -> np.ndarray:
    """Return `n_samples` evenly spaced indices below `n_rows`, in ascending order.

    All rows have the same inclusion probability if `start` is uniform in `range(n_rows)`.
    """
    return (np.arange(n_samples) * n_rows + start) // n_samples


def draw_systematic_sample(
    probabilities: np.ndarray, codes: np.ndarray, random_state: np.random.RandomState
) -> np.ndarray:
    """Return the mask of a systematic sample with an independent offset for each stratum.

    `probabilities` and the sorted stratum `codes` have shape (n_units,). The inclusion
    probabilities of each stratum but the last must sum to an integer.
    """
    offsets = _draw_offsets(random_state, codes.max(initial=0) + 1)
    return round_shares(probabilities, offsets[codes]) > 0


def draw_from_cumulative(
    cumulative_probabilities: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the mask of a systematic sample with one offset for all units.

    `cumulative_probabilities`, of shape (n_units,), is the cumulative sum of the inclusion
    probabilities. Its last entry must be an integer, which is the sample size.
    """
    thresholds = np.arange(round(cumulative_probabilities[-1])) + _draw_offsets(rng)
    selected_mask = np.zeros(len(cumulative_probabilities), dtype=bool)
    selected_mask[cumulative_probabilities.searchsorted(thresholds)] = True
    return selected_mask


def _draw_offsets(rng: np.random.RandomState | np.random.Generator, size: int | None = None) -> Any:
    """Return `size` uniform offsets in (0, 1), or a scalar if `size` is None."""
    return rng.uniform(_OFFSET_MARGIN, 1 - _OFFSET_MARGIN, size)
