"""Encode the user's features and target as the numeric arrays that samplers work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy.sparse import csr_array

from densel.preprocessing.containers import (
    as_table,
    check_not_empty,
    get_dimensions,
    is_pandas,
    is_sparse,
)
from densel.preprocessing.one_hot import OneHotFeatureEncoder, compute_feature_widths
from densel.preprocessing.target import Target, Task, infer_task_and_classes
lazy from densel.preprocessing.column_encoders import (
    ColumnEncoder,
    NumericEncoder,
    split_columns,
    transform_columns,
)
lazy from densel.preprocessing.inference import infer_column_encoders, profile_columns


class TableEncoder:
    """Infers each column's kind and categories, and converts rows to `EncodedTable.values`.

    An input column becomes zero, one or (for vectors) several encoded columns.
    """

    columns: list[Any]
    """The names or indices of the input columns."""
    n_columns: int
    feature_names: np.ndarray | None
    """The names of the input columns, if all are strings."""
    kinds: list[str]
    """For each input column: "numbers", "times", "categories", "vectors" or "left out"."""
    column_encoders: list[ColumnEncoder] | None
    """One per input column, or None if the training table held only finite numbers."""
    source_columns: np.ndarray
    """For each encoded column, the index of its input column."""
    category_counts: np.ndarray
    """For each encoded column, its number of categories, or 0 if it is numeric."""
    boolean_mask: np.ndarray
    """For each encoded column, whether it is boolean."""

    def set_columns(self, columns: list[Any]) -> Self:
        """Record the names or indices of the input columns, whose kind is "left out" until fit."""
        self.columns = columns
        self.n_columns = len(columns)
        self.feature_names = _get_feature_names(columns)
        self.kinds = ["left out"] * len(columns)
        return self

    def fit_transform(
        self, X: Any, column_encoders: list[ColumnEncoder] | None = None
    ) -> np.ndarray:
        """Fit to the training rows `X`, and return their values (n_rows, n_encoded_columns).

        If `X` is a sample of a larger table, pass the `column_encoders` inferred from all rows.
        """
        X = as_table(X)
        self.set_columns(get_dimensions(X)[1])
        # Only named columns can be ids, and only a DataFrame has names.
        may_have_ids = is_pandas(X) and any(dtype.kind in "iu" for dtype in X.dtypes)
        if column_encoders is None and not may_have_ids:
            values = self._fit_transform_numeric(X)
            if values is not None:
                return values

        encoders = column_encoders or infer_column_encoders(profile_columns(X))
        if all(encoder.kind == "numbers" for encoder in encoders):
            values = self._fit_transform_numeric(X)
            if values is not None:
                return values

        encoders = [
            encoder.fit(column) for encoder, column in zip(encoders, split_columns(X), strict=True)
        ]
        widths = [encoder.width for encoder in encoders]
        sources = np.repeat(np.arange(self.n_columns), widths)
        self.column_encoders = encoders
        self.kinds = [encoder.kind for encoder in encoders]
        self.source_columns = sources
        self.category_counts = np.array([encoder.n_categories for encoder in encoders])[sources]
        self.boolean_mask = np.array([encoder.is_boolean for encoder in encoders])[sources]
        return transform_columns(encoders, X)

    def _fit_transform_numeric(self, X: Any) -> np.ndarray | None:
        """Fit without column encoders if `X` holds only finite numbers. Otherwise return None."""
        values = convert_numeric_table(X)
        if values is not None:
            self.column_encoders = None
            self.kinds = ["numbers"] * self.n_columns
            self.source_columns = np.arange(self.n_columns)
            self.category_counts = np.zeros(self.n_columns, np.int64)
            self.boolean_mask = np.array([dtype.kind == "b" for dtype in _get_dtypes(X)])
        return values

    def transform(self, X: Any) -> np.ndarray:
        """Return the values of new rows `X`. A category not seen in training gets the code -1."""
        X = as_table(X)
        if X.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {X.shape[1]} features, but TableEncoder is expecting {self.n_columns} "
                "features as input."
            )
        names, expected_names = _get_feature_names(get_dimensions(X)[1]), self.feature_names
        if names is not None and expected_names is not None and (names != expected_names).any():
            raise ValueError(
                f"The columns of X are {names.tolist()}, but in training they were "
                f"{expected_names.tolist()}."
            )
        if self.column_encoders is not None:
            return transform_columns(self.column_encoders, X)
        values = convert_numeric_table(X)
        if values is not None:
            return values
        return transform_columns([NumericEncoder()] * self.n_columns, X)


@dataclass(frozen=True)
class EncodedTable:
    """The numeric features and target of a table, with the encoder that produced them."""

    values: np.ndarray
    """Unscaled floats (n_rows, n_encoded_columns): NaN if missing, and codes for categories."""
    labels: np.ndarray
    """Each row's index in `classes`, as int64."""
    classes: np.ndarray
    """The distinct labels, sorted."""
    encoder: TableEncoder
    task: Task | None = "classification"
    """None without a target. Unless it is "classification", all rows have the one class None."""
    target: np.ndarray | None = None
    """The continuous target (n_rows,), in regression."""
    raw_X: Any = None
    """The original `X`, if its features were not read."""

    @cached_property
    def one_hot_encoder(self) -> OneHotFeatureEncoder:
        """The fitted transformation from `values` to `features`."""
        encoder = self.encoder
        names = [encoder.columns[source] for source in encoder.source_columns]
        return OneHotFeatureEncoder(
            self.values, encoder.category_counts, encoder.boolean_mask, names
        )

    @cached_property
    def features(self) -> np.ndarray:
        """Imputed, one-hot encoded, C-ordered float64 (n_rows, n_features).

        It may share memory with the user's `X`, so never write to it.
        """
        return self.one_hot_encoder.transform(self.values)

    @property
    def n_features(self) -> int:
        """The number of columns of `features`, computed without building it."""
        return int(compute_feature_widths(self.values, self.encoder.category_counts).sum())

    @property
    def source_columns(self) -> np.ndarray:
        """For each column of `features`, the index of its input column."""
        return np.repeat(self.encoder.source_columns, self.one_hot_encoder.widths)

    @property
    def indicator_mask(self) -> np.ndarray:
        """For each column of `features`, whether it is a 0/1 indicator."""
        is_discrete = self.encoder.boolean_mask | (self.encoder.category_counts > 0)
        return np.repeat(is_discrete, self.one_hot_encoder.widths)

    def take(self, indices: np.ndarray) -> EncodedTable:
        """Return the table of the rows at `indices`."""
        target = None if self.target is None else self.target[indices]
        return replace(
            self,
            values=self.values[indices],
            labels=self.labels[indices],
            target=target,
            raw_X=None,
        )


def encode_table(
    X: Any,
    y: Any,
    task: str = "classification",
    n_selected: float | None = None,
    read_features: bool = True,
    excluded_columns: Sequence[Any] = (),
) -> EncodedTable:
    """Validate and encode the features `X` and the target `y`, which may be None.

    `task` and `n_selected` are as in `infer_task_and_classes`. If `read_features` is false, no
    value of `X` is read and the result's `values` has no columns. The columns named in
    `excluded_columns` are not used as features.
    """
    if read_features:
        X = as_table(X)
    n_rows, columns = get_dimensions(X)
    check_not_empty((n_rows, len(columns) if read_features else 1))
    target = None if y is None else Target(y, n_rows)
    summaries = [] if target is None else [target.summarize(task)]
    inferred_task, classes = infer_task_and_classes(summaries, task, n_selected)
    encoder = TableEncoder().set_columns(columns)
    table = encode_target_only(encoder, n_rows, target, inferred_task, classes)
    if not read_features:
        return replace(table, raw_X=X)
    column_encoders = None
    if any(name in columns for name in excluded_columns):
        column_encoders = infer_column_encoders(profile_columns(X), excluded_columns)
    return replace(table, values=encoder.fit_transform(X, column_encoders))


def encode_target_only(
    encoder: TableEncoder,
    n_rows: int,
    target: Target | None,
    task: Task | None,
    classes: np.ndarray,
) -> EncodedTable:
    """Return a table or partition with `target` encoded, and `values` of shape (n_rows, 0)."""
    if target is None:
        labels, continuous_target = np.zeros(n_rows, np.int64), None
    else:
        labels, continuous_target = target.encode(task, classes)
    return EncodedTable(np.empty((n_rows, 0)), labels, classes, encoder, task, continuous_target)


def convert_numeric_table(X: Any, start: int = 0) -> Any:
    """Return `X` as floats, copied only if necessary, or None unless it holds only finite numbers.

    A sparse `X` with a non-finite value raises ValueError, which numbers the rows from `start`.
    """
    if is_sparse(X):
        return _convert_sparse_table(X, start)
    dtypes = _get_dtypes(X)
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    fits_float32 = all(np.can_cast(dtype, np.float32) for dtype in dtypes)
    values = np.asarray(X, dtype=np.float32 if fits_float32 else np.float64)
    # A sum is finite only if every term is, and it needs no temporary array.
    with np.errstate(over="ignore", invalid="ignore"):
        return values if np.isfinite(values.sum()) else None


def _convert_sparse_table(X: Any, start: int) -> Any:
    """Return `X` as a float CSR array in canonical format. It may share memory with `X`."""
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    values = csr_array(X, dtype=np.float32 if X.dtype == np.float32 else np.float64)
    if not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    is_finite = np.isfinite(values.data)
    if not is_finite.all():
        index = is_finite.argmin()
        row = start + np.searchsorted(values.indptr, index, side="right") - 1
        raise ValueError(
            f"In row {row}, column {values.indices[index]}: a sparse matrix cannot hold "
            f"{values.data[index]}. Replace it with a finite value."
        )
    return values


def _get_feature_names(columns: list[Any]) -> np.ndarray | None:
    """Return `columns` as an object array if all are strings, and otherwise None."""
    if all(isinstance(name, str) for name in columns):
        return np.array(columns, dtype=object)
    return None


def _get_dtypes(X: Any) -> list[Any]:
    return list(X.dtypes) if is_pandas(X) else [X.dtype] * X.shape[1]
