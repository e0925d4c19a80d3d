"""Uniform access to input containers: arrays, lists, sparse matrices and DataFrames."""

import math
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pyarrow, is_pandas_dataframe, is_pandas_series


def is_sparse(X: Any) -> bool:
    """Return whether `X` is a SciPy sparse array or matrix, without importing SciPy."""
    return hasattr(type(X), "nnz")


def is_pandas(container: Any) -> bool:
    """Return whether `container` is a pandas DataFrame or Series, without importing pandas."""
    return is_pandas_dataframe(container) or is_pandas_series(container)


def is_query(X: Any) -> bool:
    """Return whether `X` is not yet materialized: a lazy frame or a stream of Arrow batches."""
    wrapped = _to_narwhals(X)
    is_stream = hasattr(X, "__arrow_c_stream__") and not hasattr(X, "__len__")
    return isinstance(wrapped, nw.LazyFrame) or is_stream


def get_dimensions(X: Any) -> tuple[int, list[Any]]:
    """Return the row count of `X` and its column names or indices, without reading its values."""
    if is_query(X):
        raise TypeError(
            f"X is lazy ({type(X).__name__}), which only RepresentativeSampler and "
            "StratifiedSampler accept. Materialize it first, with X.collect() or X.compute()."
        )
    X = _to_narwhals(X)
    if isinstance(X, nw.DataFrame) or is_pandas_dataframe(X):
        return len(X), list(X.columns)
    if isinstance(X, list | tuple):
        return len(X), list(range(np.asarray(X[:1], dtype=object).size))
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    if not shape:
        raise TypeError(f"X must hold rows, but it is a {type(X).__name__}.")
    return shape[0], list(range(math.prod(shape[1:])))


def as_table(X: Any) -> Any:
    """Return `X` as a non-empty pandas DataFrame, two-dimensional array or sparse matrix."""
    n_rows, columns = get_dimensions(X)
    X = as_pandas(X)
    if isinstance(X, np.ma.MaskedArray):
        X = X.tolist()  # A masked value becomes None.
    if not is_pandas_dataframe(X) and not is_sparse(X):
        X = as_array(X)
        if X.ndim > 2:  # Each image or sequence is flattened to one row.
            X = X.reshape(n_rows, len(columns))
    if X.ndim != 2:
        raise ValueError(
            f"X must be two-dimensional, but its shape is {X.shape}. "
            "Reshape your data with X.reshape(-1, 1) if it is a single feature."
        )
    check_not_empty(X.shape)
    return X


def as_pandas(container: Any, exact_integers: bool = False) -> Any:
    """Convert another library's frame or series to pandas, and return anything else unchanged.

    An integer column with missing values becomes floats, unless `exact_integers` is set.
    """
    wrapped = _to_narwhals(container)
    if not isinstance(wrapped, nw.DataFrame | nw.Series):
        return container
    if exact_integers:
        frame = wrapped.to_frame() if isinstance(wrapped, nw.Series) else wrapped
        return frame.to_arrow().to_pandas(integer_object_nulls=True)
    return wrapped.to_pandas()


def as_array(values: Any) -> np.ndarray:
    """Return `values` as an array, with object dtype if they are a list that contains strings."""
    array = np.asarray(values)
    if array.dtype.kind == "U" and array is not values:
        # NumPy would convert the numbers and NaNs of a mixed list to strings.
        return np.asarray(values, dtype=object)
    return array


def check_not_empty(shape: tuple[int, int]) -> None:
    """Raise ValueError, in scikit-learn's wording, if `shape` has no rows or no columns."""
    for length, unit in zip(shape, ("sample(s)", "feature(s)"), strict=True):
        if length == 0:
            raise ValueError(f"X has 0 {unit} (shape={shape}) while a minimum of 1 is required.")


def get_row_labels(container: Any, n_rows: int, start: int = 0) -> Any:
    """Return the row labels for error messages: the pandas index, or a range from `start`."""
    return container.index if is_pandas(container) else range(start, start + n_rows)


def take_rows(container: Any, indices: np.ndarray) -> Any:
    """Return the rows at the positional `indices`, in the same type of container."""
    if is_pandas(container):
        return container.iloc[indices]
    if is_sparse(container):  # Not every sparse format can be indexed.
        return container.tocsr()[indices].asformat(container.format)
    if isinstance(container, list | tuple):
        return type(container)(container[index] for index in indices)
    pa = get_pyarrow()
    if pa and isinstance(container, pa.Array | pa.RecordBatch):
        return container.take(indices)
    wrapped = _to_narwhals(container)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[indices].to_native()
    return container[indices] if hasattr(container, "shape") else np.asarray(container)[indices]


def _to_narwhals(container: Any) -> Any:
    """Wrap a frame or series with narwhals, and return anything else unchanged.

    pandas objects are not wrapped, because narwhals rejects duplicate column names.
    """
    if is_pandas(container):
        return container
    pa = get_pyarrow()
    if pa and isinstance(container, pa.RecordBatch):
        container = pa.table(container)
    return nw.from_native(container, pass_through=True, allow_series=True)
