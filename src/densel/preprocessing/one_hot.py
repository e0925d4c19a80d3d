"""Imputation and one-hot encoding, for methods that need a dense matrix of finite numbers."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from densel.messages import select_wording

MAX_INDICATORS_PER_COLUMN = 64
MIN_INDICATORS_PER_COLUMN = 4
"""The memory limit never reduces a column's indicators below this."""
MAX_INDICATOR_VALUES = 50_000_000
"""The limit on rows times indicator columns for a whole table: 400 MB."""


class OneHotFeatureEncoder:
    """Imputes the training median, and gives each frequent category a 0/1 indicator column.

    It is fitted to `values` (n_rows, n_encoded_columns) on construction. `category_counts` and
    `boolean_mask` are as in `TableEncoder`, and `column_names` is used in warnings.
    """

    def __init__(
        self,
        values: np.ndarray,
        category_counts: np.ndarray,
        boolean_mask: np.ndarray,
        column_names: Sequence[Any],
    ) -> None:
        self._category_counts = category_counts
        self.widths = compute_feature_widths(values, category_counts)
        for column in np.flatnonzero(category_counts > np.maximum(self.widths, 2)).tolist():
            warnings.warn(
                f"Column {column_names[column]!r} has {category_counts[column]:,} categories. The "
                f"{self.widths[column]} most frequent get indicators, and the rest are merged.",
                stacklevel=2,
            )
        with warnings.catch_warnings(action="ignore"):  # NumPy warns about an all-NaN column.
            medians = np.nan_to_num(np.nanmedian(values, axis=0))
        self._medians = np.where(boolean_mask, medians.round(), medians)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return the finite float64 features of `values`, of shape (n_rows, widths.sum())."""
        _check_dense(values)
        if np.isnan(values.min()):
            values = np.where(np.isnan(values), self._medians, values)
        if not self._category_counts.any():
            return np.ascontiguousarray(values, dtype=np.float64)
        features = np.zeros((len(values), self.widths.sum()))
        starts = self.widths.cumsum() - self.widths
        for column, start, width, n_categories in zip(
            values.T, starts, self.widths, self._category_counts, strict=True
        ):
            block = column[:, None]
            if n_categories:
                block = block == np.arange(width)
            features[:, start : start + width] = block
        return features


def compute_feature_widths(values: np.ndarray, category_counts: np.ndarray) -> np.ndarray:
    """Return the number of one-hot encoded features for each column of `values`."""
    _check_dense(values)
    n_categorical = max(int(np.count_nonzero(category_counts)), 1)
    column_budget = MAX_INDICATOR_VALUES // (len(values) * n_categorical)
    max_width = min(max(column_budget, MIN_INDICATORS_PER_COLUMN), MAX_INDICATORS_PER_COLUMN)
    # A numeric column (count 0) has width 1. One category needs no indicator, and two need one.
    widths = np.where(
        category_counts > 2, np.minimum(category_counts, max_width), np.abs(category_counts - 1)
    )
    if not widths.any():
        widths[0] = 1
    return widths


def _check_dense(values: Any) -> None:
    """Raise TypeError if `values` is sparse."""
    if not isinstance(values, np.ndarray):
        advice = select_wording(
            "Convert it with X.toarray(), or use RepresentativeSampler.",
            "Use --method representative.",
        )
        raise TypeError(f"This method does not support sparse input. {advice}")
