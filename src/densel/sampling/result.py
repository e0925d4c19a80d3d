"""The result of a selection."""

from typing import NamedTuple

import numpy as np


class SelectionResult(NamedTuple):
    """The selected rows. Each array has shape (n_selected,)."""

    indices: np.ndarray
    """The row indices in the table."""
    labels: np.ndarray
    """The class codes of those rows."""
    weights: np.ndarray | None
    """Unnormalized sampling weights, of which only the ratios within a class matter."""
