"""The sampling frame: all per-row data but the features, in memory even for chunked input."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from densel.messages import select_wording

_N_RAKING_ITERATIONS = 8
# Raking a smaller sample to its stratum's total would cancel the weights within it.
_MIN_RAKED_ROWS = 10


@dataclass(frozen=True)
class SamplingFrame:
    """The design variables and constraints of a sample. Each array has shape (n_rows,)."""

    labels: np.ndarray
    """The class codes of the first target, or zeros if it has no classes."""
    targets: list[np.ndarray]
    """The first target if it is continuous, then the other targets, as floats or class codes."""
    class_names: list[list[str]]
    """For each of `class_columns`, the name of each class in messages."""
    required: np.ndarray
    """A mask of the rows that every sample must contain."""
    regions: np.ndarray
    """Above 0 where the required rows resemble a random sample. See `typicality.find_regions`."""
    weights: np.ndarray | None = None
    """The user's row weights. `sample_weight` replaces None with ones."""
    strata: np.ndarray | None = None
    groups: np.ndarray | None = None
    min_per_stratum: int = 1
    max_per_stratum: float = np.inf
    covers_classes: bool = True
    """Whether a sample gets a row of every class of every target."""

    def take_rows(self, indices: np.ndarray) -> SamplingFrame:
        """Return the frame of the rows `indices`, with renumbered codes and no `class_names`."""

        def take_column(column: Any) -> Any:
            if column is None:
                return None
            values = column[indices]
            return np.unique_inverse(values)[1] if values.dtype.kind == "i" else values

        return replace(
            self,
            labels=take_column(self.labels),
            targets=[take_column(values) for values in self.targets],
            class_names=[],
            required=self.required[indices],
            regions=self.regions[indices],
            weights=take_column(self.weights),
            strata=take_column(self.strata),
            groups=take_column(self.groups),
        )

    @cached_property
    def sample_weight(self) -> np.ndarray:
        """Each row's weight in the table: `weights`, or ones if that is None."""
        return np.ones(len(self.labels)) if self.weights is None else self.weights

    @cached_property
    def stratum_codes(self) -> np.ndarray:
        """Each row's stratum. The default is its class, or 0 with groups, which may mix classes."""
        if self.strata is not None:
            return self.strata
        return self.labels if self.groups is None else np.zeros_like(self.labels)

    @property
    def class_columns(self) -> list[np.ndarray]:
        """The codes of the first target, and of each other target that has classes."""
        return [self.labels, *(codes for codes in self.targets if codes.dtype.kind == "i")]

    def find_missing_classes(self, mask: np.ndarray) -> list[str]:
        """Return the names of the classes, of any target, that no row of `mask` has."""
        return [
            names[code]
            for codes, names in zip(self.class_columns, self.class_names, strict=True)
            for code in np.flatnonzero(np.bincount(codes[mask], minlength=len(names)) == 0)
        ]

    def calibrate_weights(self, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Rake the `weights` of the rows `indices` to the stratum and class totals of the table.

        The returned weights have mean 1. Raise ValueError if all are 0.
        """
        labels, *margins = self.class_columns
        # With groups, a stratum's total varies with their sizes, and raking would cancel those.
        if self.strata is not None and self.groups is None:
            sample_sizes = np.bincount(self.strata[indices], minlength=self.strata.max() + 1)
            is_raked = sample_sizes >= _MIN_RAKED_ROWS
            margins.append(np.where(is_raked, is_raked.cumsum(), 0)[self.strata])
        constraints = [
            (codes[indices], np.bincount(codes, self.weights)) for codes in (*margins, labels)
        ]
        for _ in range(_N_RAKING_ITERATIONS):
            for codes, expected_totals in constraints:
                sample_totals = np.bincount(codes, weights, len(expected_totals))
                factors = expected_totals / np.where(sample_totals > 0, sample_totals, 1)
                weights = weights * factors[codes]
        if not weights.any():
            weight_name = select_wording("sample_weight", "--weighted-by value")
            raise ValueError(
                f"All {len(indices):,} selected rows have a {weight_name} of 0: no other row or "
                f"group fits beside the required ones. Increase {select_wording('size', '--size')}."
            )
        return weights / weights.mean()
