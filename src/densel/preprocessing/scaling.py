"""Feature scaling for distance and density computations."""

import numpy as np

SMALLEST_NORMAL = np.finfo(np.float64).tiny
"""2.2e-308. Smaller differences are subnormal, so they are treated as zero."""


def scale_features(features: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
    """Return `features` (n_rows, n_features), min-max scaled per column.

    The range of each column in `reference` (default: `features`) maps to [-1, 1]. A constant
    column maps to 0.
    """
    reference = features if reference is None else reference
    # Halving is exact, and keeps a range from -1e308 to 1e308 finite.
    half_min = reference.min(axis=0) / 2
    half_range = reference.max(axis=0) / 2 - half_min
    is_varying = half_range >= SMALLEST_NORMAL
    scaled = features / 2
    scaled -= half_min
    scaled /= np.where(is_varying, half_range, np.inf)
    scaled *= 2
    scaled -= is_varying  # Shifts [0, 2] to [-1, 1], and leaves constant columns at 0.
    return scaled


def scale_for_distances(
    features: np.ndarray, scale: bool, reference: np.ndarray | None = None
) -> np.ndarray:
    """Return `features` (n_rows, n_features), rescaled for Euclidean distance computations.

    With `scale`, each column is scaled by `scale_features`. Otherwise all columns are divided by
    one power of two. The ranges come from `reference` (default: `features`).
    """
    if scale:
        return scale_features(features, reference)
    max_magnitude = np.abs(features if reference is None else reference).max()
    if max_magnitude >= SMALLEST_NORMAL:
        # A power of two changes no comparison, and prevents overflow and underflow of squares.
        return np.ldexp(features, -np.frexp(max_magnitude)[1])
    return features
