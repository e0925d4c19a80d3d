"""Lagrange multipliers, which enforce some of the balanced sums as constraints."""

import numpy as np

# In each round, a multiplier moves `_STEP_SIZE` of the way toward `_GAIN` times its imbalance.
_STEP_SIZE = 0.04
_GAIN = 22


class LagrangeMultipliers:
    """Multipliers for sums that the other objectives bias in a consistent direction.

    A higher objective weight would also remove the bias, but would make every swap expensive.
    `imbalance` is a view into the search state, to which the multipliers are added in place.
    """

    def __init__(self, imbalance: np.ndarray) -> None:
        self._imbalance = imbalance
        self._multipliers = np.zeros_like(imbalance)

    def update(self) -> None:
        """Move the multipliers by one step, and add the change to `imbalance`."""
        raw_imbalance = self._imbalance - self._multipliers
        change = np.float32(_STEP_SIZE) * (_GAIN * raw_imbalance - self._multipliers)
        self._multipliers += change
        self._imbalance += change
