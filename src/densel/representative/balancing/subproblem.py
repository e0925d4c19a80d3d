"""The input of one swap search."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from densel.algorithms.trees.ensembles import BinnedData
from densel.representative.algebra import dot_rows

# An objective has half its weight if this many selected rows effectively hold all the errors.
_HALF_WEIGHT_ERROR_COUNT = 20


@dataclass(frozen=True)
class Subproblem:
    """The candidate rows of one group of classes in one chunk of the table, in random order."""

    data: BinnedData
    labels: np.ndarray
    """The class codes within the group, of shape (n_rows,)."""
    targets: np.ndarray
    """One-hot labels or the standardized continuous target, of shape (n_rows, n_outputs)."""
    soft_labels: np.ndarray
    """The teacher's predictions, of shape (n_rows, n_outputs)."""
    probabilities: np.ndarray
    """The inclusion probabilities, of shape (n_rows,). Those of a class sum to its count."""
    weights: np.ndarray
    """Each row's weight if selected, of shape (n_rows,). Their mean in the subset is about 1."""
    points: np.ndarray | None = None
    """The embedded rows, of shape (n_rows, n_dimensions), if an objective needs distances."""
    kernel_features: np.ndarray | None = None
    """The Gaussian kernel features of `points`, of shape (n_rows, n_kernel_features)."""
    sparse_rows: Any = None
    """The rows of a wide sparse table, as a CSR matrix."""
    substrata: np.ndarray | None = None
    """Codes of subdivisions of the classes. The probabilities of each sum to its fixed count."""
    explicit_expected_weights: np.ndarray | None = None
    """The `expected_weights`, if they differ from `probabilities * weights`."""

    @cached_property
    def n_samples(self) -> int:
        """The number of rows to select."""
        return round(self.probabilities.sum())

    @cached_property
    def expected_weights(self) -> np.ndarray:
        """Each row's weight in the sums that the subset should match. They sum to `n_samples`."""
        if self.explicit_expected_weights is not None:
            return self.explicit_expected_weights.astype(np.float32)
        return (self.probabilities * self.weights).astype(np.float32)

    @cached_property
    def residuals(self) -> np.ndarray:
        """The teacher's residuals, of shape (n_rows, n_outputs)."""
        return self.targets - self.soft_labels

    @property
    def design_effect(self) -> float:
        """Kish's design effect: the factor by which unequal weights raise a mean's variance."""
        return float(self.compute_mean(self.weights).round(3))

    @property
    def is_classification(self) -> bool:
        return self.targets.shape[1] > 1

    def compute_mean(self, values: np.ndarray) -> Any:
        """Return the table's mean of `values` along axis 0, weighted by `expected_weights`."""
        return self.expected_weights @ values / np.float32(self.n_samples)

    def compute_errors(self, predictions: np.ndarray) -> np.ndarray:
        """Return each row's log-loss, or its residual if the target is continuous."""
        if self.is_classification:
            return -np.log(dot_rows(predictions, self.targets) + np.float32(0.003))
        return (self.targets - predictions)[:, 0]

    def compute_heavy_tail_discount(self, errors: np.ndarray) -> float:
        """Return a factor near 0 if a few selected rows would dominate the squared `errors`.

        It approaches 1 as their effective number grows. Without it, an objective on a few large
        errors would bias the selection of all other rows in order to cancel them.
        """
        squares = np.square(errors * self.weights, dtype=np.float64)
        sum_of_squares = self.probabilities @ squares
        sum_of_fourth_powers = self.probabilities @ np.square(squares)
        n_effective = sum_of_squares**2 / (sum_of_fourth_powers + 1e-12)
        return float(n_effective / (n_effective + _HALF_WEIGHT_ERROR_COUNT))

    def compute_excess_weights(self, selected_indices: np.ndarray) -> np.ndarray:
        """Return each row's weight in the subset `selected_indices` minus its expected weight."""
        excess_weights = -self.expected_weights
        excess_weights[selected_indices] += self.weights[selected_indices]
        return excess_weights

    def take(self, rows: np.ndarray) -> Subproblem:
        """Return the subproblem of the rows at the indices `rows`, in that order."""
        names = [field.name for field in fields(self) if field.name != "data"]
        arrays = {name: getattr(self, name) for name in names}
        subsets = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, data=self.data.take(rows), **subsets)


def drop_redundant_column(residuals: np.ndarray) -> np.ndarray:
    """Return the two opposite columns of binary `residuals` as one with the same row norms.

    Any other number of columns is returned unchanged.
    """
    if residuals.shape[1] == 2:
        return residuals[:, 1:] * np.float32(np.sqrt(2))
    return residuals
