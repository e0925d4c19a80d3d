"""The paper's quality indices of a subset, other than accuracy. Higher is better for all."""

from typing import Any

import numpy as np


def compute_reduction_rate(n_selected: int, n_rows: int) -> float:
    """Return RR, the fraction of the `n_rows` rows that were removed."""
    return 1 - n_selected / n_rows


def compute_hellinger_complement(distances: np.ndarray) -> float:
    """Return HDC, one minus the mean of the Hellinger `distances` over classes and features."""
    return 1 - float(np.mean(distances))


def compute_efficiency(acc: Any, rr: Any, hdc: Any) -> Any:
    """Return E, the geometric mean of ACC, RR and HDC. They may be scalars, arrays or Series.

    >>> round(float(compute_efficiency(0.70, 0.85, 0.93)), 2)
    0.82
    """
    # The paper's densities are not normalized, so HDC can in principle be negative.
    return np.cbrt(acc * rr * np.maximum(hdc, 0))
