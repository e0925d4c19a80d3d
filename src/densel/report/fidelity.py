"""The errors of a subset's proportions and means, compared with those of simple random samples.

The statistics are accumulated for several row sets at once. In arrays whose first axis has length
`_N_ROW_SETS`, index 0 is the full table, 1 is the subset, and the rest are the random samples.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from densel.preprocessing.encoding import TableEncoder

_N_RANDOM_SAMPLES = 10
_N_ROW_SETS = _N_RANDOM_SAMPLES + 2
_MAX_SPARSE_COLUMNS = 100
_N_DISTRIBUTION_QUANTILES = 100
_N_SUBGROUP_QUANTILES = 10
_MAX_CATEGORIES = 100
"""Less frequent categories of a column are merged into one bin."""
_MAX_CLASSES = 20
"""Less frequent classes are merged into one class."""

RowSet = tuple[np.ndarray | slice, np.ndarray]
"""The rows of one partition that belong to a row set, and their weights."""


@dataclass(frozen=True)
class Fidelity:
    """Each error is a pair: the subset's, and the mean over random samples of the same size."""

    column_errors: pd.DataFrame
    """For each column, the maximum error of a category's proportion or of the empirical CDF."""
    target_errors: np.ndarray | None = None
    """The same statistic for the target."""
    subgroup_errors: np.ndarray | None = None
    """The RMSE of the target's mean, or of the class proportions, over the deciles or categories
    of every column."""
    moments: pd.DataFrame | None = None
    """The `mean` and `sd` of a continuous target: the table's value, and then the two errors."""


class _ColumnBinner:
    """Bins a column by category or by quantile. The last bin holds the missing values."""

    def __init__(self, values: np.ndarray, n_categories: int, n_quantiles: int) -> None:
        self.is_numeric = not n_categories
        finite_values = values[np.isfinite(values)]
        if n_categories or not len(finite_values):
            self.edges = np.arange(min(max(n_categories, 1), _MAX_CATEGORIES))
        else:
            levels = np.arange(1, n_quantiles + 1) / n_quantiles
            self.edges = np.unique(np.quantile(finite_values, levels, method="lower"))
        self.n_bins = len(self.edges) + 2

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return the bin index of each of `values`."""
        is_valid = np.isfinite(values) if self.is_numeric else values >= 0
        return np.where(is_valid, self.edges.searchsorted(values), self.n_bins - 1)


class _ColumnHistograms:
    """The sums of weights and of targets in the bins of one column, for every row set."""

    def __init__(self, values: np.ndarray, n_categories: int, n_outputs: int) -> None:
        self.binner = _ColumnBinner(values, n_categories, _N_DISTRIBUTION_QUANTILES)
        self.subgroup_binner = _ColumnBinner(values, n_categories, _N_SUBGROUP_QUANTILES)
        self.bin_weights = np.zeros((_N_ROW_SETS, self.binner.n_bins))
        self.subgroup_weights = np.zeros((_N_ROW_SETS, self.subgroup_binner.n_bins, 1))
        self.subgroup_sums = np.zeros((_N_ROW_SETS, self.subgroup_binner.n_bins, n_outputs))

    def add_partition(
        self,
        values: np.ndarray,
        output_indices: np.ndarray,
        output_values: np.ndarray,
        row_sets: list[RowSet],
    ) -> None:
        """Add one partition to each row set's histogram of `values` and subgroup target sums.

        Row i adds `output_values[i]` to the sum with the index `output_indices[i]`. A continuous
        target has one such sum per subgroup. A class label adds 1 to the sum of its class.
        """
        bins = self.binner.transform(values)
        subgroups = self.subgroup_binner.transform(values)
        n_subgroups, n_outputs = self.subgroup_sums.shape[1:]
        for index, (rows, weights) in enumerate(row_sets):
            self.bin_weights[index] += np.bincount(bins[rows], weights, self.binner.n_bins)
            self.subgroup_weights[index, :, 0] += np.bincount(subgroups[rows], weights, n_subgroups)
            sums = np.bincount(
                subgroups[rows] * n_outputs + output_indices[rows],
                weights * output_values[rows],
                n_subgroups * n_outputs,
            )
            self.subgroup_sums[index] += sums.reshape(n_subgroups, n_outputs)

    def compute_distribution_errors(self) -> np.ndarray:
        """Return each sample's maximum error in the CDF or in a category's proportion."""
        proportions = self.bin_weights / self.bin_weights.sum(axis=1, keepdims=True)
        errors = proportions[1:] - proportions[0]
        if self.binner.is_numeric:
            errors = errors.cumsum(axis=1)
        return np.abs(errors).max(axis=1)

    def compute_subgroup_mse(self) -> np.ndarray:
        """Return each sample's mean squared error of the subgroup means of the target.

        A subgroup that is absent from a sample is imputed with that sample's overall mean.
        """
        weights, sums = self.subgroup_weights, self.subgroup_sums
        overall_means = sums.sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
        means = np.where(weights > 0, sums / np.where(weights > 0, weights, 1), overall_means)
        squared_errors = np.square(means[1:] - means[0]).mean(axis=2)
        return np.average(squared_errors, axis=1, weights=weights[0, :, 0])


def measure_fidelity(
    sample: tuple[Any, Any],
    partitions: Iterable[tuple[Any, Any]],
    *,
    n_rows: int,
    selected_indices: np.ndarray,
    classes: list[Any],
    subset_weights: np.ndarray | None = None,
    sample_weight: np.ndarray | None = None,
) -> Fidelity:
    """Return the errors of the rows at the ascending `selected_indices`, in one pass.

    `partitions` yields the table's `n_rows` rows as `(X, y)` pairs, and `sample` is one such pair
    from which the bin edges are estimated. `classes` is in descending order of size, and is empty
    for a continuous target. `subset_weights` has one entry per selected row, and defaults to those
    rows' `sample_weight`, which has shape (n_rows,).
    """
    X_sample, y_sample = sample
    sparse_columns = select_sparse_columns(X_sample)
    encoder = TableEncoder()
    with warnings.catch_warnings(action="ignore"):
        values = encoder.fit_transform(to_dense_frame(X_sample, sparse_columns))
    frequent_classes = pd.Index(classes[:_MAX_CLASSES])
    n_outputs = min(len(classes), _MAX_CLASSES + 1) or 1
    is_continuous = y_sample is not None and not classes
    target_offset = np.asarray(y_sample, float).mean() if is_continuous else 0.0

    def encode_target(y: Any, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the `output_indices` and `output_values` of `add_partition`."""
        if is_continuous:
            return np.zeros(length, int), np.asarray(y, float) - target_offset
        if classes:  # The other classes get index -1, which wraps to the last output.
            return frequent_classes.get_indexer(np.asarray(y)) % n_outputs, np.ones(length)
        return np.zeros(length, int), np.ones(length)

    column_histograms = [
        _ColumnHistograms(column, n_categories, n_outputs)
        for column, n_categories in zip(values.T, encoder.category_counts, strict=True)
    ]
    _, output_values = encode_target(y_sample, len(values))
    target_histograms = _ColumnHistograms(output_values, n_outputs if classes else 0, n_outputs)

    if sample_weight is None:
        sample_weight = np.broadcast_to(1.0, n_rows)
    if subset_weights is None:
        subset_weights = sample_weight[selected_indices]
    subsets = [(selected_indices, subset_weights)]
    rng = np.random.default_rng(0)
    for _ in range(_N_RANDOM_SAMPLES):
        indices = np.sort(rng.choice(n_rows, len(selected_indices), replace=False))
        subsets.append((indices, sample_weight[indices]))

    power_sums = np.zeros((_N_ROW_SETS, 3))
    start = 0
    for X, y in partitions:
        values = encoder.transform(to_dense_frame(X, sparse_columns))
        stop = start + X.shape[0]
        row_sets: list[RowSet] = [(slice(None), sample_weight[start:stop])]
        for indices, weights in subsets:
            in_partition = slice(*indices.searchsorted([start, stop]))
            row_sets.append((indices[in_partition] - start, weights[in_partition]))
        output_indices, output_values = encode_target(y, len(values))
        for histograms, column in zip(column_histograms, values.T, strict=True):
            histograms.add_partition(column, output_indices, output_values, row_sets)
        target_column = output_values if is_continuous else output_indices
        target_histograms.add_partition(target_column, output_indices, output_values, row_sets)
        for index, (rows, weights) in enumerate(row_sets):
            power_sums[index] += weights @ output_values[rows, None] ** np.arange(3)
        start = stop

    feature_errors = pd.DataFrame(
        [_average_random_errors(h.compute_distribution_errors()) for h in column_histograms],
        index=[encoder.columns[source] for source in encoder.source_columns],
        columns=["subset", "random"],
    )
    column_errors = feature_errors.groupby(level=0, sort=False).mean()
    if y_sample is None:
        return Fidelity(column_errors)
    subgroup_mse = np.mean([h.compute_subgroup_mse() for h in column_histograms], axis=0)
    return Fidelity(
        column_errors=column_errors,
        target_errors=_average_random_errors(target_histograms.compute_distribution_errors()),
        subgroup_errors=_average_random_errors(np.sqrt(subgroup_mse)),
        moments=_compute_moment_errors(power_sums, target_offset) if is_continuous else None,
    )


def select_sparse_columns(X: Any) -> np.ndarray | None:
    """Return the indices of the columns with the most nonzeros, or None if `X` is dense."""
    if not issparse(X):
        return None
    return np.argsort(-np.ravel((X != 0).sum(axis=0)), kind="stable")[:_MAX_SPARSE_COLUMNS]


def to_dense_frame(X: Any, sparse_columns: np.ndarray | None) -> pd.DataFrame:
    """Return `X` as a DataFrame. A sparse `X` is restricted to `sparse_columns`."""
    if sparse_columns is None:
        return pd.DataFrame(X)
    return pd.DataFrame(X[:, sparse_columns].toarray(), columns=sparse_columns).add_prefix("#")


def _average_random_errors(errors: np.ndarray) -> np.ndarray:
    """Return the subset's error, `errors[0]`, and the mean of the random samples' errors."""
    return np.array([errors[0], errors[1:].mean()])


def _compute_moment_errors(power_sums: np.ndarray, target_offset: float) -> pd.DataFrame:
    """Return `Fidelity.moments`.

    `power_sums` holds each row set's weighted sums of `(y - target_offset) ** k` for k = 0, 1, 2.
    """
    means, mean_squares = (power_sums[:, 1:] / power_sums[:, :1]).T
    moments = {"mean": means + target_offset, "sd": np.sqrt(np.maximum(mean_squares - means**2, 0))}
    rows = {
        name: [values[0], *_average_random_errors(np.abs(values[1:] - values[0]))]
        for name, values in moments.items()
    }
    return pd.DataFrame(rows, index=["table", "subset", "random"]).T
