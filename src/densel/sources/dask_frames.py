"""Read the partitions of a Dask DataFrame on the workers that hold them."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from densel.preprocessing.containers import is_pandas
from densel.sources.fingerprints import check_fingerprint
from densel.sources.partitions import Partition

_TARGET_COLUMN_PREFIX = "__densel_target_"
_MISALIGNED_MESSAGE = (
    "X and {name} have different indexes in a partition, so values would be paired with the wrong "
    "rows. Take {name} from the same Dask DataFrame as X."
)


class DaskMapper:
    """A `PartitionMapper` that processes all partitions in parallel, on the current scheduler."""

    def __init__(self, X: Any, y: Any) -> None:
        is_dask_target = isinstance(y, dd.Series | dd.DataFrame)
        if y is not None and not (is_dask_target and y.npartitions == X.npartitions):
            raise ValueError(
                f"X is a Dask DataFrame with npartitions={X.npartitions}, so y must be a Dask "
                "Series with the same partitions, such as one of its columns."
            )
        self._partitions = _get_delayed_partitions(X, y)

    def map[ResultT](self, function: Callable[[Partition], ResultT]) -> Sequence[ResultT]:
        shared_function = _share_function(function)
        tasks = [dask.delayed(_call_function)(shared_function, X, y) for X, y in self._partitions]
        return dask.compute(*tasks)

    def map_with_arguments[ArgumentT, ResultT](
        self, function: Callable[[Partition, ArgumentT], ResultT], arguments: Sequence[ArgumentT]
    ) -> Sequence[ResultT]:
        shared_function = _share_function(function)
        tasks = [
            dask.delayed(_call_function)(shared_function, X, y, argument)
            for (X, y), argument in zip(self._partitions, arguments, strict=True)
        ]
        return dask.compute(*tasks)


def compute_aligned_params(X: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Compute and return those `params` that are Dask collections, or lists of them.

    Raise ValueError if the index of one differs from that of `X`, as rows are paired by position.
    """
    lazy_params = {name: value for name, value in params.items() if _is_dask_param(value)}
    if not lazy_params:
        return {}
    index, computed_params = dask.compute(X.index, lazy_params)
    for name, value in computed_params.items():
        if any(is_pandas(column) and not index.equals(column.index) for column in _as_list(value)):
            raise ValueError(_MISALIGNED_MESSAGE.format(name=name))
    return computed_params


def take_from_partitions(
    X: Any, y: Any, indices: np.ndarray, partition_lengths: np.ndarray, fingerprints: list[int]
) -> tuple[Any, Any]:
    """Return the rows of `X` and `y` at the sorted `indices`, as lazy Dask collections.

    Both are views of one DataFrame. Otherwise Dask would pair them by their index, which may have
    duplicates.
    """
    starts = partition_lengths.cumsum() - partition_lengths
    indices_by_partition = np.split(indices, indices.searchsorted(starts[1:]))
    subsets = [
        dask.delayed(_take_partition_rows)(X_part, y_part, partition_indices - start, fingerprint)
        for (X_part, y_part), partition_indices, start, fingerprint in zip(
            _get_delayed_partitions(X, y), indices_by_partition, starts, fingerprints, strict=True
        )
    ]
    meta = _append_target_columns(X._meta, None if y is None else y._meta)
    # Otherwise Dask converts every object column to strings.
    with dask.config.set({"dataframe.convert-string": False}):
        combined = dd.from_delayed(subsets, meta=meta, divisions=X.divisions, verify_meta=False)
    if y is None:
        return combined, None
    target_columns = list(meta.columns[len(X.columns) :])
    X_subset = combined.drop(columns=target_columns)
    if isinstance(y, dd.Series):
        return X_subset, combined[target_columns[0]].rename(y.name)
    original_names = dict(zip(target_columns, y, strict=True))
    return X_subset, combined[target_columns].rename(columns=original_names)


def _is_dask_param(value: Any) -> bool:
    """Return whether `value` is a Dask collection, or a list that starts with one."""
    items = _as_list(value)
    return len(items) > 0 and dask.is_dask_collection(items[0])


def _as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _take_partition_rows(X: Any, y: Any, indices: np.ndarray, fingerprint: int) -> Any:
    check_fingerprint(X, y, fingerprint)
    return _append_target_columns(X.iloc[indices], None if y is None else y.iloc[indices])


def _append_target_columns(X: Any, y: Any) -> Any:
    """Return the pandas DataFrame `X` with the columns of `y`, which may be None, appended."""
    target_columns = {
        f"{_TARGET_COLUMN_PREFIX}{index}": column.array
        for index, (_, column) in enumerate(pd.DataFrame(y).items())
    }
    return X.assign(**target_columns)


def _get_delayed_partitions(X: Any, y: Any) -> list[tuple[Any, Any]]:
    # Graph optimization would merge small files, and not the same ones for X as for y.
    targets = [None] * X.npartitions if y is None else y.to_delayed(optimize_graph=False)
    return list(zip(X.to_delayed(optimize_graph=False), targets, strict=True))


def _share_function(function: Callable[..., Any]) -> Any:
    """Return `[function]` as a graph node, which is sent once per worker and not once per task."""
    return dask.delayed([function], traverse=False)


def _call_function[ResultT](
    shared_function: list[Callable[..., ResultT]], X: Any, y: Any, *arguments: Any
) -> ResultT:
    """Run on a worker: check that `X` and `y` are aligned, and call the function on them."""
    if y is not None and not X.index.equals(y.index):
        raise ValueError(_MISALIGNED_MESSAGE.format(name="y"))
    # A pandas partition has row labels of its own, so `start` is never shown.
    return shared_function[0](Partition(X, y, start=0), *arguments)
