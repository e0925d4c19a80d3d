"""Find where the required rows are typical, so that they can represent other rows.

A required row has the inclusion probability 1 and represents only itself. That is unbiased for any
choice of rows, but wasteful for an earlier sample. So the required rows are compared with random
rows of the same strata, and a tree that splits only on significant differences divides the table
into regions. These are the homogeneity groups of a nonresponse adjustment.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse, stats
from sklearn.tree import DecisionTreeClassifier

from densel.preprocessing.containers import (
    as_array,
    as_pandas,
    get_dimensions,
    is_pandas,
    take_rows,
)
from densel.preprocessing.encoding import TableEncoder
from densel.preprocessing.inference import NoFeaturesError
from densel.sampling.frame import SamplingFrame
from densel.sources.chunked import concatenate_rows
from densel.sources.data_source import DataSource

_SIGNIFICANCE_LEVEL = 0.002
# Allows for the choice among a column's thresholds, on the scale of the G statistic.
_THRESHOLD_PENALTY = 5
# A test on fewer units has no power, and the undetected biases of many small regions add up.
_MIN_REGION_UNITS = 10
_MIN_REGION_FRACTION = 0.2
_MAX_CONTROLS_PER_UNIT = 20
_MIN_CONTROL_COUNT = 4000
_MAX_COMPARED_VALUES = 500_000
_MAX_TESTED_COLUMNS = 32
_MAX_ENCODER_ROWS = 20_000


def find_regions(
    source: DataSource, frame: SamplingFrame, random_state: np.random.RandomState
) -> np.ndarray:
    """Return each row's region: 0 where required rows represent only themselves.

    Within each region above 0, no feature, target or weight differs significantly between the
    required rows and the others. With groups, the groups' means and sizes are compared.
    """
    with warnings.catch_warnings(action="ignore"):  # Column warnings would be duplicates.
        try:
            if frame.groups is None:
                return _find_row_regions(source, frame, random_state)
            return _find_group_regions(source, frame, random_state)[frame.groups]
        except _UnreadableFeaturesError:
            return np.zeros_like(frame.labels)


class _UnreadableFeaturesError(Exception):
    """X cannot be encoded as numbers, so required rows cannot be compared with the others."""


@dataclass(frozen=True)
class _FeatureReader:
    """Encodes rows of X and appends extra columns, as input for the tree."""

    encoder: TableEncoder | None

    @classmethod
    def fit(cls, source: DataSource, X: Any) -> _FeatureReader:
        """Return a reader fitted to the raw rows `X`. It has no encoder if X has no features."""
        if not get_dimensions(X)[1]:
            return cls(None)
        encoder = TableEncoder()
        try:
            encoder.fit_transform(X, source.column_encoders)
        except NoFeaturesError:
            return cls(None)
        except (TypeError, ValueError) as error:
            raise _UnreadableFeaturesError from error
        return cls(encoder)

    def transform(self, X: Any, extra_columns: np.ndarray) -> Any:
        """Return the encoded `X` followed by `extra_columns`, as a dense or CSR matrix."""
        try:
            values = self.encoder.transform(X) if self.encoder else extra_columns[:, :0]
        except (TypeError, ValueError) as error:
            raise _UnreadableFeaturesError from error
        if sparse.issparse(values):
            return sparse.hstack([values, extra_columns], format="csr")
        limit = np.finfo(np.float32).max
        return np.hstack([values, extra_columns]).clip(-limit, limit)


def _find_row_regions(
    source: DataSource, frame: SamplingFrame, random_state: np.random.RandomState
) -> np.ndarray:
    """Return each row's region, for a `frame` without groups."""
    indices, is_required = _draw_controls(
        frame.required, frame.stratum_codes, source.encoder.n_columns, random_state
    )
    if not len(indices):
        return np.zeros_like(frame.labels)
    distinct_indices, inverse = np.unique_inverse(indices)
    X = _take_raw_rows(source, distinct_indices)
    reader = _FeatureReader.fit(source, X)
    values = reader.transform(X, _stack_design_columns(frame, distinct_indices))[inverse]
    tree, leaf_regions = _fit_regions(values, is_required, random_state)
    if len(leaf_regions) == 1:
        return np.full_like(frame.labels, leaf_regions[0])
    design_columns = _stack_design_columns(frame, slice(None))
    leaves = source.map_raw_partitions(partial(_find_leaves, reader, tree), design_columns)
    return leaf_regions[np.concatenate(list(leaves))]


def _find_group_regions(
    source: DataSource, frame: SamplingFrame, random_state: np.random.RandomState
) -> np.ndarray:
    """Return each group's region, from the groups' sizes and column means."""
    groups = frame.groups
    assert groups is not None
    sizes = np.bincount(groups)
    required = np.bincount(groups, frame.required) > 0
    strata = np.zeros_like(sizes)
    strata[groups] = frame.stratum_codes
    indices, is_required = _draw_controls(required, strata, source.encoder.n_columns, random_state)
    if not len(indices):
        return np.zeros_like(sizes)
    encoder_rows = np.sort(random_state.permutation(len(groups))[:_MAX_ENCODER_ROWS])
    reader = _FeatureReader.fit(source, _take_raw_rows(source, encoder_rows))
    columns = np.column_stack([groups, sizes[groups], _stack_design_columns(frame, slice(None))])
    means: Any = sum(
        source.map_raw_partitions(partial(_compute_partial_means, reader, sizes), columns)
    )
    tree, leaf_regions = _fit_regions(means[indices], is_required, random_state)
    return leaf_regions[tree.apply(_as_tree_input(means))]


def _draw_controls(
    required: np.ndarray, strata: np.ndarray, n_columns: int, random_state: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Draw required units (cases) and random units of the same strata (controls).

    Return their indices and a mask of the cases. Both are empty if there are too few cases.
    """
    cases = np.flatnonzero(required)
    if len(cases) < _MIN_REGION_UNITS:
        return cases[:0], required[:0]
    max_cases = max(_MAX_COMPARED_VALUES // (2 * max(n_columns, 1)), 1000)
    cases = random_state.permutation(cases)[:max_cases]
    controls_per_case = np.clip(_MIN_CONTROL_COUNT // len(cases), 1, _MAX_CONTROLS_PER_UNIT)
    control_strata = np.repeat(strata[cases], controls_per_case)
    sizes = np.bincount(strata)
    order = np.argsort(strata.astype(np.min_scalar_type(len(sizes))), kind="stable")
    starts = (sizes.cumsum() - sizes)[control_strata]
    indices = np.append(cases, order[starts + random_state.randint(sizes[control_strata])])
    return indices, np.arange(len(indices)) < len(cases)


def _fit_regions(
    values: Any, is_required: np.ndarray, random_state: np.random.RandomState
) -> tuple[DecisionTreeClassifier, np.ndarray]:
    """Fit a tree that predicts `is_required` from `values`. Return it and each node's region."""
    n_samples, n_columns = values.shape
    min_g_statistic = 2 * np.log(n_columns / _SIGNIFICANCE_LEVEL) + _THRESHOLD_PENALTY
    tree = DecisionTreeClassifier(
        criterion="entropy",
        min_impurity_decrease=min_g_statistic / (2 * n_samples * np.log(2)),
        random_state=random_state,
    )
    values = _as_tree_input(values)
    leaves = tree.fit(values, is_required).apply(values)
    required_counts = np.bincount(leaves, is_required, tree.tree_.node_count)
    is_typical = required_counts >= max(_MIN_REGION_UNITS, _MIN_REGION_FRACTION * is_required.sum())
    for leaf in np.flatnonzero(is_typical):
        is_typical[leaf] = not _detect_moment_difference(
            values[leaves == leaf], is_required[leaves == leaf]
        )
    return tree, np.where(is_typical, is_typical.cumsum(), 0)


def _detect_moment_difference(values: Any, is_required: np.ndarray) -> bool:
    """Test for a gradual difference, or one spread over many columns, which a tree misses.

    It tests the columns' locations and spreads, each alone and all together (Pillai's test).
    """
    if is_required.all():
        return False
    values = values[:, :: -(-values.shape[1] // _MAX_TESTED_COLUMNS)]
    values = values.toarray() if sparse.issparse(values) else values
    deviations = values - np.nanmedian(values[:: len(values) // _MIN_CONTROL_COUNT + 1], axis=0)
    # A bounded transform, so that outliers do not spoil the normal approximation.
    bounded = np.nan_to_num(np.tanh(deviations / (2 * np.nanmean(np.abs(deviations), axis=0))))
    predictors = np.hstack([bounded, np.square(bounded)])
    predictors = stats.zscore(predictors[:, np.ptp(predictors, axis=0) > 1e-9])
    # That approximation also fails for a value that few required units are expected to have.
    kurtoses = np.square(np.square(predictors)).mean(axis=0)
    predictors = predictors[:, kurtoses < max(is_required.sum() / 10, 4)]
    if not predictors.size:
        return False
    response = stats.zscore(1.0 * is_required)
    z_scores = response @ predictors / np.sqrt(len(response))
    inverse, rank = linalg.pinvh(predictors.T @ predictors / len(response), 1e-6, return_rank=True)
    smallest_p_value = stats.chi2.sf(np.square(z_scores).max(), 1) * len(z_scores)
    joint_p_value = stats.chi2.sf(z_scores @ inverse @ z_scores, rank)
    return bool(min(smallest_p_value, joint_p_value) < _SIGNIFICANCE_LEVEL)


def _stack_design_columns(frame: SamplingFrame, indices: Any) -> np.ndarray:
    """Return the targets, weights and strata of the rows `indices`, as columns of a matrix."""
    columns = [frame.labels, *frame.targets, frame.weights, frame.strata]
    return np.column_stack([column[indices] for column in columns if column is not None])


def _take_raw_rows(source: DataSource, indices: np.ndarray) -> Any:
    """Return the unencoded rows `indices` of `source`, in table order."""
    mask = np.zeros(source.class_sizes.sum(), dtype=bool)
    mask[indices] = True
    return concatenate_rows(list(source.map_raw_partitions(_take_masked_rows, mask)))


def _take_masked_rows(X: Any, mask: np.ndarray) -> Any:
    return _as_matrix(take_rows(X, np.flatnonzero(mask)))


def _find_leaves(
    reader: _FeatureReader, tree: DecisionTreeClassifier, X: Any, design_columns: np.ndarray
) -> np.ndarray:
    return tree.apply(_as_tree_input(reader.transform(_as_matrix(X), design_columns)))


def _compute_partial_means(
    reader: _FeatureReader, sizes: np.ndarray, X: Any, columns: np.ndarray
) -> Any:
    """Return a partition's contribution to the groups' means. `columns[:, 0]` has the groups."""
    groups = columns[:, 0].astype(np.int64)
    values = reader.transform(_as_matrix(X), columns[:, 1:])
    if not sparse.issparse(values):
        values = np.nan_to_num(values)
    shape = len(sizes), len(groups)
    return sparse.csc_array((1 / sizes[groups], groups, np.arange(len(groups) + 1)), shape) @ values


def _as_matrix(X: Any) -> Any:
    """Return `X` as a DataFrame, sparse matrix or 2-D array. A 1-D input becomes a column."""
    X = as_pandas(X)
    if is_pandas(X):
        return pd.DataFrame(X)
    if sparse.issparse(X):
        return X
    try:
        X = as_array(X)
    except ValueError as error:
        raise _UnreadableFeaturesError from error
    return X[:, None] if X.ndim == 1 else X


def _as_tree_input(values: Any) -> Any:
    """Return `values` with 32-bit indices if it is sparse, as scikit-learn's trees require."""
    if not sparse.issparse(values):
        return values
    values = sparse.csr_array(values)
    values.indices, values.indptr = sparse.safely_cast_index_arrays(values, np.int32)
    return values
