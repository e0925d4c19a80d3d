"""An embedding of a table's rows whose distances are robust to column units and to outliers."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from densel.preprocessing.scaling import SMALLEST_NORMAL

# Scales are estimated from this many values, with the row count clipped to these bounds.
_SCALE_SAMPLE_VALUES = 2**20
_SCALE_SAMPLE_ROW_BOUNDS = 2048, 8192
# A value is an outlier beyond this multiple of the ninth decile of its column's deviations.
_OUTLIER_FACTOR = 4.0
# Up to this many categories in total are one-hot encoded. More are mapped to random directions in
# this many dimensions.
_MAX_CATEGORY_DIMENSIONS = 128
_MAX_RANDOM_DIRECTIONS = 65_521
MAX_DENSE_COLUMNS = 500
"""A sparse table with more columns is projected on `_N_SVD_COMPONENTS` singular vectors."""
_N_SVD_COMPONENTS = 128
_SVD_SAMPLE_ROWS = 20_000


def is_wide_sparse(values: Any) -> bool:
    """Return whether `values` is sparse, with too many columns to densify even a sample of rows."""
    return sparse.issparse(values) and values.shape[1] > MAX_DENSE_COLUMNS


class FeatureEmbedding:
    """Map a table's encoded values to float32 points, using each column's centre and spread.

    Parameters
    ----------
    values : ndarray or sparse matrix of shape (n_rows, n_columns)
        The rows from which the centres and spreads are estimated.
    category_counts : ndarray of shape (n_columns,)
        The number of categories in each column, or 0 for a numeric column. Two different
        categories are about sqrt(2) apart.
    scale : bool
        If True, a numeric column is scaled to a standard deviation of 1, or to a range of 1 if it
        has two values. If False, all numeric columns are scaled by the same factor.
    random_state : RandomState
        Draws the samples and the categories' directions.

    Attributes
    ----------
    category_counts : ndarray of shape (n_dense_columns,)
        The number of categories in each column that `densify` returns.
    """

    def __init__(
        self,
        values: Any,
        category_counts: np.ndarray,
        scale: bool,
        random_state: np.random.RandomState,
    ) -> None:
        self._projection: np.ndarray | None = None
        if is_wide_sparse(values):
            self._projection = _compute_svd_projection(values, random_state)
            category_counts = np.zeros(self._projection.shape[1], dtype=np.int64)
            scale = False
        self.category_counts = category_counts
        self._numeric_columns = np.flatnonzero(category_counts == 0)
        self._categorical_columns = np.flatnonzero(category_counts)
        n_sampled = np.clip(_SCALE_SAMPLE_VALUES // len(category_counts), *_SCALE_SAMPLE_ROW_BOUNDS)
        sample = self.densify(values[random_state.permutation(values.shape[0])[:n_sampled]])
        self._fit_numeric_columns(sample[:, self._numeric_columns].astype(np.float64), scale)
        self._fit_categorical_columns(random_state)

    def embed(self, values: Any) -> np.ndarray:
        """Return the points of the rows of `values`, which may be sparse."""
        return self.transform(self.densify(values))

    def densify(self, values: Any) -> np.ndarray:
        """Return `values` as an array of shape (n_rows, n_dense_columns)."""
        if self._projection is not None:
            return values @ self._projection
        return values.toarray() if sparse.issparse(values) else values

    def transform(
        self, dense_values: np.ndarray, column_weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the points, of shape (n_rows, n_dimensions), for the output of `densify`.

        `column_weights` scales each column's coordinates. A missing value maps to the centre.
        """
        if column_weights is None:
            column_weights = np.ones(len(self.category_counts))
        numeric_weights = column_weights[self._numeric_columns]
        if not len(self._categorical_columns):
            return self._transform_numeric(dense_values, numeric_weights)
        numeric_points = self._transform_numeric(
            dense_values[:, self._numeric_columns], numeric_weights
        )
        categorical_points = self._transform_categorical(
            dense_values[:, self._categorical_columns].astype(np.int64),
            column_weights[self._categorical_columns],
        )
        return np.hstack([numeric_points, categorical_points])

    def _transform_numeric(self, values: np.ndarray, column_weights: np.ndarray) -> np.ndarray:
        """Return the numeric columns centred and scaled, with their outliers compressed."""
        centred = values / np.float64(2)
        centred -= self._centres
        # The negated comparison also selects NaN.
        flat_indices = np.flatnonzero(~(np.abs(centred) <= self._outlier_thresholds))
        rows, columns = np.divmod(flat_indices, max(len(self._outlier_thresholds), 1))
        outliers, thresholds = centred[rows, columns], self._outlier_thresholds[columns]
        # A monotonic map that keeps outliers within twice the threshold.
        compressed = np.sign(outliers) * thresholds * (2 - thresholds / np.abs(outliers))
        centred[rows, columns] = np.nan_to_num(compressed)
        centred *= self._scale_factors * column_weights
        return centred.astype(np.float32)

    def _transform_categorical(self, codes: np.ndarray, column_weights: np.ndarray) -> np.ndarray:
        """Return the weighted sum of the direction vectors of each row's categories."""
        # An unseen category has a negative code, and contributes nothing.
        data = np.where(codes >= 0, column_weights.astype(np.float32), np.float32(0))
        indices = (codes + self._category_offsets) % len(self._directions)
        indptr = np.arange(len(codes) + 1) * codes.shape[1]
        one_hot = sparse.csr_array(
            (data.ravel(), indices.ravel(), indptr), shape=(len(codes), len(self._directions))
        )
        return one_hot @ self._directions

    def _fit_numeric_columns(self, sample: np.ndarray, scale: bool) -> None:
        """Set each numeric column's centre, outlier threshold and scale factor from `sample`."""
        # Values are halved so that no difference overflows. NaN sorts last.
        sample = np.sort(sample / 2, axis=0)
        columns = np.arange(sample.shape[1])
        non_missing_counts = np.count_nonzero(~np.isnan(sample), axis=0)
        self._centres = np.nan_to_num(sample[non_missing_counts // 2, columns])
        sample = np.nan_to_num(sample - self._centres)
        # Zero deviations are excluded, or a mostly constant column would have no spread.
        deviations = np.sort(np.abs(sample), axis=0)
        nonzero_counts = np.count_nonzero(deviations, axis=0)
        deciles = deviations[len(sample) - 1 - (nonzero_counts + 8) // 10, columns]
        deciles = np.where(deciles >= SMALLEST_NORMAL, np.minimum(deciles, 1e307), np.inf)
        thresholds = np.where(np.isinf(deciles), 0, _OUTLIER_FACTOR * deciles)
        self._outlier_thresholds = thresholds
        clipped = np.clip(sample, -2 * thresholds, 2 * thresholds) / deciles
        spreads, ranges = clipped.std(axis=0), np.ptp(clipped, axis=0)
        if scale:
            is_binary = np.isin(clipped, (-1, 0, 1)).all(axis=0) & (ranges == 1)
            # The lower bound keeps the rare values of a mostly constant column near the others.
            units = np.where(is_binary, 1, np.maximum(spreads, ranges / 12))
            self._scale_factors = 1 / deciles / np.where(units > 0, units, 1)
        else:
            spreads = spreads * np.where(np.isinf(deciles), 0, deciles)
            max_spread = spreads.max(initial=0) or 1
            mean_square = np.square(spreads / max_spread).sum() / max(len(spreads), 1)
            rms_spread = max_spread * np.sqrt(mean_square)
            self._scale_factors = np.full(len(spreads), 1 / (rms_spread or 1))

    def _fit_categorical_columns(self, random_state: np.random.RandomState) -> None:
        """Assign a unit vector to each category of each categorical column."""
        counts = self.category_counts[self._categorical_columns]
        self._category_offsets = counts.cumsum() - counts
        n_categories = int(counts.sum())
        if n_categories <= _MAX_CATEGORY_DIMENSIONS:
            self._directions = np.eye(n_categories, dtype=np.float32)
        else:
            shape = min(n_categories, _MAX_RANDOM_DIRECTIONS), _MAX_CATEGORY_DIMENSIONS
            signs = random_state.randint(2, size=shape, dtype=np.int8) * 2 - 1
            self._directions = signs * np.float32(_MAX_CATEGORY_DIMENSIONS**-0.5)


def _compute_svd_projection(values: Any, random_state: np.random.RandomState) -> np.ndarray:
    """Return right singular vectors of a sample of sparse rows, as (n_columns, n_components)."""
    sample = values[random_state.permutation(values.shape[0])[:_SVD_SAMPLE_ROWS]]
    sample = (sample / (abs(sample).max() or 1)).astype(np.float32)
    components = randomized_svd(sample, _N_SVD_COMPONENTS, n_iter=2, random_state=random_state)[2]
    return np.ascontiguousarray(components.T, dtype=values.dtype)
