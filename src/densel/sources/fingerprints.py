"""Hash partitions, to verify that every pass over a table reads the same rows."""

import pickle
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from xxhash import xxh3_64

from densel.preprocessing.containers import as_pandas, is_pandas, is_sparse

INPUT_CHANGED_MESSAGE = (
    "The input changed between two readings. It must yield the same rows in the same order each "
    "time: after a merge or a shuffle in Dask, persist the table or write it to Parquet."
)


def compute_fingerprint(X: Any, y: Any) -> int:
    """Return an order-sensitive 64-bit hash of the values of `X` and `y`, which may be None."""
    digest = xxh3_64()
    containers = [X] if y is None else [X, y]
    for container in containers:
        for values in _list_arrays(as_pandas(container)):
            digest.update(_to_buffer(values))
    return digest.intdigest()


def check_fingerprint(X: Any, y: Any, expected: int) -> None:
    """Raise ValueError unless the fingerprint of `X` and `y` equals `expected`."""
    if compute_fingerprint(X, y) != expected:
        raise ValueError(INPUT_CHANGED_MESSAGE)


def _list_arrays(container: Any) -> list[Any]:
    """Return 1D arrays or Series that together hold all values of `container`."""
    if is_sparse(container):
        matrix = container.tocsr().sorted_indices()
        return [matrix.indptr, matrix.indices, matrix.data]
    if is_pandas(container):
        return [column for _, column in pd.DataFrame(container).items()]
    if isinstance(container, np.ndarray):
        return [container.ravel()]
    return [pd.Series(list(container))]


def _to_buffer(values: Any) -> Any:
    """Return a bytes-like object that depends only on the contents of the 1D `values`."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
        return np.ascontiguousarray(values).view(np.uint8)
    column = pd.Series(values)
    if column.dtype != object or pd.api.types.infer_dtype(column) == "string":
        with suppress(TypeError, NotImplementedError):  # Arrow list and struct columns.
            return pd.util.hash_pandas_object(column, index=False).to_numpy()
    # pandas would hash an object's `str`, which may be abbreviated or contain its address.
    return b"".join(pickle.dumps(value, protocol=4) for value in column)
