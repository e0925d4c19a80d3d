"""Discretization of a table's columns into the one-byte bins on which trees are grown."""

import numpy as np

from densel.jit.decorators import kernel
from densel.jit.simd import FLOAT64_LANES, compare_less, count_ones, load, splat
from densel.preprocessing.scaling import SMALLEST_NORMAL

MAX_BINS = 256
"""A bin index is one byte. Bin 0 holds the missing values."""
# With this many bins, two vector comparisons find a value's bin.
_MAX_NUMERIC_BINS = FLOAT64_LANES**2
_QUANTILE_SAMPLE_ROWS = 8192
_N_FOLDS = 5
# The number of pseudo-rows that shrink a category's target mean toward the overall mean.
_PRIOR_ROW_COUNT = 10


class Binner:
    """Bin numeric columns by quantile, and categorical columns by their target encoding.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        The training rows, which must be in random order. Categories are integer codes.
    category_counts : ndarray of shape (n_columns,)
        The number of categories in each column, or 0 for a numeric column.
    targets : ndarray of shape (n_rows, n_outputs)
        One-hot labels, or one continuous column.

    Attributes
    ----------
    n_bins : ndarray of shape (n_columns,)
        An exclusive upper bound on each column's bin indices.
    """

    def __init__(
        self, values: np.ndarray, category_counts: np.ndarray, targets: np.ndarray
    ) -> None:
        self._edges = np.full((len(category_counts), MAX_BINS), np.inf)
        self._category_bins: dict[int, np.ndarray] = {}
        sorted_sample = np.sort(np.ascontiguousarray(values[:_QUANTILE_SAMPLE_ROWS].T))
        for column, n_categories in enumerate(category_counts):
            if n_categories:
                codes = values[:, column].astype(np.int64)
                scores = _compute_category_scores(codes, n_categories, targets)
                edges = compute_quantile_edges(np.sort(scores[-1]), MAX_BINS)
                ranks = edges.searchsorted(scores, side="right")
                self._category_bins[column] = ranks.astype(np.uint8) + 1
            else:
                edges = compute_quantile_edges(sorted_sample[column], _MAX_NUMERIC_BINS)
            self._edges[column, : len(edges)] = edges
        self.n_bins = np.isfinite(self._edges).sum(axis=1) + 2

    def transform(self, values: np.ndarray, out_of_fold: bool = False) -> np.ndarray:
        """Return the uint8 bin indices of `values`, with the shape (n_columns, n_rows).

        Pass `out_of_fold=True` for the training rows. A row's own target is then excluded from its
        category's encoding, through which a high-cardinality column would leak the target.
        """
        bins = np.empty(values.shape[::-1], np.uint8)
        coarse_edges = self._edges[:, FLOAT64_LANES - 1 : _MAX_NUMERIC_BINS : FLOAT64_LANES].copy()
        find_bins(values, self._edges, coarse_edges, bins)
        folds = np.arange(len(values)) % _N_FOLDS if out_of_fold else -1
        for column, category_bins in self._category_bins.items():
            codes = values[:, column].astype(np.int64)
            bins[column] = np.where(codes >= 0, category_bins[folds, codes], 0)
        return bins


@kernel
def find_bins(
    values: np.ndarray, edges: np.ndarray, coarse_edges: np.ndarray, bins: np.ndarray
) -> None:
    """Set each value's bin to 1 plus the number of edges at or below it, or to 0 if it is NaN.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        The values to bin.
    edges : float64 ndarray of shape (n_columns, n_edges)
        Each column's ascending bin edges, padded with infinity.
    coarse_edges : float64 ndarray of shape (n_columns, FLOAT64_LANES)
        The last edge in each of a column's first `FLOAT64_LANES` vectors of `edges`.
    bins : uint8 ndarray of shape (n_columns, n_rows)
        Output: the bin indices.
    """
    for start in range(0, len(values), 64):
        for column in range(values.shape[1]):
            for row in range(np.uint64(start), np.uint64(min(start + 64, len(values)))):
                value = np.float64(values[row, column])
                vector_index = FLOAT64_LANES - count_ones(
                    compare_less(splat(value), load(coarse_edges, (column, 0)))
                )
                above_mask = compare_less(
                    splat(value), load(edges, (column, FLOAT64_LANES * vector_index))
                )
                n_edges_below = FLOAT64_LANES * (vector_index + 1) - count_ones(above_mask)
                bins[column, row] = 0 if np.isnan(value) else 1 + n_edges_below


def compute_quantile_edges(sorted_values: np.ndarray, n_bins: int) -> np.ndarray:
    """Return the lower edges of all bins but the first, for ascending `sorted_values`.

    There are at most `n_bins - 2` edges, since one of the `n_bins` is reserved for NaN.
    """
    sorted_values = sorted_values[~np.isnan(sorted_values)]
    sorted_values = np.where(np.abs(sorted_values) < SMALLEST_NORMAL, 0, sorted_values)
    run_starts = np.flatnonzero(sorted_values[1:] != sorted_values[:-1]) + 1
    if len(run_starts) > n_bins - 2:
        # Run lengths are capped so that one value, such as a sparse column's 0, takes one bin.
        run_lengths = np.diff(run_starts, prepend=0, append=len(sorted_values))
        cumulative_counts = np.minimum(run_lengths, len(sorted_values) // n_bins + 1).cumsum()
        edge_counts = np.arange(1, n_bins - 1) * cumulative_counts[-1] // (n_bins - 1)
        edge_runs = cumulative_counts.searchsorted(edge_counts, side="right").clip(1)
        run_starts = run_starts[np.unique(edge_runs) - 1]
    return sorted_values[run_starts]


def _compute_category_scores(
    codes: np.ndarray, n_categories: int, targets: np.ndarray
) -> np.ndarray:
    """Return the categories' shrunken target means, projected on their first principal axis.

    The result has the shape (_N_FOLDS + 1, n_categories). Row i excludes the rows of fold i, and
    the last row uses all rows.
    """
    fold_codes = np.arange(len(codes)) % _N_FOLDS * n_categories + codes
    n_fold_codes = _N_FOLDS * n_categories
    counts = np.bincount(fold_codes, minlength=n_fold_codes).reshape(_N_FOLDS, n_categories, 1)
    sums = np.stack([np.bincount(fold_codes, output, n_fold_codes) for output in targets.T], axis=1)
    sums = sums.reshape(_N_FOLDS, n_categories, -1) - counts * sums.sum(axis=0) / len(codes)
    sums = _sum_out_of_fold(sums)
    counts = _sum_out_of_fold(counts)
    scaled_sums = sums[-1] / np.sqrt(counts[-1] + _PRIOR_ROW_COUNT)
    principal_axis = np.linalg.eigh(scaled_sums.T @ scaled_sums)[1][:, -1]
    scores = sums / (counts + _PRIOR_ROW_COUNT) @ principal_axis
    return scores + 1e-9 * np.arange(n_categories) / n_categories  # Break ties between means.


def _sum_out_of_fold(fold_sums: np.ndarray) -> np.ndarray:
    """Return the sum along axis 0 without each fold in turn, followed by the sum of all folds."""
    totals = fold_sums.sum(axis=0)
    return np.vstack([totals - fold_sums, totals[None]])
