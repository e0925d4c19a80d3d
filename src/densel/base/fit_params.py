"""The per-row parameters of `fit`: resolve their column names, validate them and encode them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_index
lazy import pandas as pd

from densel.preprocessing.containers import (
    as_array,
    as_pandas,
    get_dimensions,
    get_row_labels,
    is_pandas,
)

_COLUMN_PARAMS = "sample_weight", "strata", "groups"
"""The parameters that may name columns of `X`."""


@dataclass(frozen=True)
class FitParams:
    """The per-row parameters of `fit`, as the user passed them. It is falsy if none is set."""

    sample_weight: Any = None
    strata: Any = None
    groups: Any = None
    keep: Any = None
    extra_targets: Sequence[Any] = ()
    """The columns of `y` after the first."""

    def __bool__(self) -> bool:
        has_row_values = any(value is not None for value in self.row_values.values())
        return has_row_values or bool(self.extra_targets)

    @property
    def row_values(self) -> dict[str, Any]:
        """The values of `sample_weight`, `strata`, `groups` and `keep`, by parameter name."""
        return {param: getattr(self, param) for param in (*_COLUMN_PARAMS, "keep")}

    def get_column_names(self, n_rows: int | None) -> dict[str, list[str]]:
        """Return the column names in each parameter that holds names and not values.

        A list of exactly `n_rows` strings counts as values.
        """
        column_names = {}
        for param in _COLUMN_PARAMS:
            value = getattr(self, param)
            if isinstance(value, str):
                column_names[param] = [value]
            elif (
                isinstance(value, list | tuple)
                and len(value) not in (0, n_rows)
                and all(isinstance(item, str) for item in value)
            ):
                column_names[param] = list(value)
        return column_names

    def with_columns(self, columns: Mapping[str, Any]) -> FitParams:
        """Return a copy in which each parameter named in `columns` has the value there."""
        return replace(self, **columns)

    def resolve_column_names(self, X: Any) -> FitParams:
        """Return a copy in which column names are replaced by the columns of an in-memory `X`."""
        n_rows = get_dimensions(X)[0]
        return self.with_columns(extract_named_columns(X, self.get_column_names(n_rows), n_rows))


def resolve_stream_params(
    parts: Iterable[tuple[Any, Any]], fit_params: FitParams
) -> tuple[FitParams, list[str]]:
    """Replace column names in `fit_params` by the concatenated columns of the `(X, y)` `parts`.

    Also return the result of `find_weight_columns`.
    """
    column_names = fit_params.get_column_names(None)
    weight_name = get_weight_name(fit_params.sample_weight)
    if weight_name and weight_name in next((get_dimensions(X)[1] for X, _ in parts), ()):
        column_names["weight_column"] = [weight_name]
    if not column_names:
        return fit_params, []
    slices = [
        extract_named_columns(X, column_names, None) for X, _ in parts if get_dimensions(X)[0] > 0
    ]
    columns = {key: pd.concat(part[key] for part in slices) for key in column_names}
    weight_columns = []
    if "weight_column" in columns:
        weight_columns = find_weight_columns(columns.pop("weight_column"), fit_params.sample_weight)
    return fit_params.with_columns(columns), weight_columns


def get_weight_name(sample_weight: Any) -> str | None:
    """Return the name of the column that `sample_weight` names or may have been taken from."""
    if isinstance(sample_weight, list | tuple) and len(sample_weight) == 1:
        name = sample_weight[0]
    else:
        name = getattr(sample_weight, "name", sample_weight)
    return name if isinstance(name, str) else None


def find_weight_columns(X: Any, sample_weight: Any) -> list[str]:
    """Return the names of the columns of `X` that hold `sample_weight`, and so are not features.

    A Series computed from a column inherits its name, so its values must be equal too.
    """
    name = get_weight_name(sample_weight)
    if name is None or name not in get_dimensions(X)[1]:
        return []
    if not hasattr(sample_weight, "name") or np.array_equal(X[name], sample_weight):
        return [name]
    return []


def check_column_names(X: Any, column_names: Mapping[str, list[str]], n_rows: int | None) -> None:
    """Raise ValueError if `X` lacks a column that `FitParams.get_column_names` returned."""
    columns = get_dimensions(X)[1]
    for param, names in column_names.items():
        missing_names = [name for name in names if name not in columns]
        if missing_names:
            rows = f"each of its {n_rows:,} rows" if n_rows else "each row"
            raise ValueError(
                f"{param} must name columns of X or have a value for {rows}, but its length is "
                f"{len(names):,} and X has no column {missing_names[0]!r}."
            )


def extract_named_columns(
    X: Any, column_names: Mapping[str, list[str]], n_rows: int | None
) -> dict[str, Any]:
    """Return a pandas DataFrame for each parameter in `column_names`, from a table or partition."""
    if not column_names:
        return {}
    check_column_names(X, column_names, n_rows)
    return {
        param: X[names] if is_pandas(X) else as_pandas(X.select(names), exact_integers=True)
        for param, names in column_names.items()
    }


def normalize_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return `sample_weight` as float64 of shape (n_rows,), scaled to the mean 1.

    Raise ValueError if a weight is negative or not finite, or if all are zero.
    """
    sample_weight = as_pandas(sample_weight)
    frame = _as_data_frame(sample_weight)
    if frame.shape != (n_rows, 1):
        raise ValueError(
            f"sample_weight must hold one number for each of the {n_rows:,} rows, but its shape is "
            f"{np.shape(sample_weight)}."
        )
    column = frame.iloc[:, 0]
    weights = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        row = is_valid.argmin()
        value = "missing" if pd.isna(column.iloc[row]) else column.iloc[row]
        raise ValueError(
            f"The weight in row {get_row_labels(sample_weight, n_rows)[row]} is {value}. It must "
            "be a finite, non-negative number."
        )
    if not weights.any():
        raise ValueError("Every weight is zero. At least one must be positive.")
    weights = weights / weights.max()  # Otherwise the sum could overflow.
    return weights / weights.mean()


def encode_strata(strata: Any, n_rows: int) -> np.ndarray:
    """Return each row's stratum code, from 0, by combination of values. Missing is a value."""
    return _encode_keys(strata, n_rows, "strata", "stratum", allow_missing=True)


def encode_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Return each row's group code, from 0, by combination of values. None may be missing."""
    return _encode_keys(groups, n_rows, "groups", "group", allow_missing=False)


def _encode_keys(keys: Any, n_rows: int, param: str, noun: str, allow_missing: bool) -> np.ndarray:
    """Factorize `keys`: a column, a table or a list of columns. Errors use `param` and `noun`."""
    is_column_list = (
        isinstance(keys, list | tuple) and len(keys) != n_rows and np.ndim(keys[:1]) == 2
    )
    containers = keys if is_column_list else [keys]
    codes = None
    for container in containers:
        frame = _as_key_frame(container)
        if len(frame) != n_rows:
            raise ValueError(
                f"{param} must hold one {noun} for each of the {n_rows:,} rows, not {len(frame):,}."
            )
        for name, column in frame.items():
            column_codes, values = pd.factorize(column)
            # The empty string is missing too. The code -1 of NaN indexes the appended True.
            is_missing = np.append(values.astype(object) == "", True)[column_codes]
            if is_missing.any() and not allow_missing:
                column_name = f" of column {name!r}" if isinstance(name, str) else ""
                row_label = frame.index[is_missing.argmax()]
                raise ValueError(f"The {noun} is missing in row {row_label}{column_name}.")
            column_codes[is_missing] = len(values)
            if codes is not None:
                column_codes += codes * (len(values) + 1)
            needs_renumbering = codes is not None or is_missing.any()
            codes = pd.factorize(column_codes)[0] if needs_renumbering else column_codes
    if codes is None:
        raise ValueError(f"{param} has no columns.")
    return codes


def _as_key_frame(container: Any) -> pd.DataFrame:
    """Return keys as a DataFrame, without rounding large integers next to a missing value."""
    container = as_pandas(container, exact_integers=True)
    if isinstance(container, list | tuple):
        container = np.asarray(container, dtype=object)
    return _as_data_frame(container)


def _as_data_frame(container: Any) -> pd.DataFrame:
    return pd.DataFrame(container if is_pandas(container) else np.atleast_1d(as_array(container)))


def resolve_keep_labels(keep: Any, X: Any) -> Any:
    """Return `keep`, with the labels of a pandas Index replaced by their positions in `X`."""
    if not (is_pandas_index(keep) and is_pandas(X)) or keep.dtype == bool:
        return keep
    if not X.index.is_unique:
        raise ValueError(
            "keep is a pandas Index, but the index of X has repeated labels. Pass positions or a "
            "boolean mask."
        )
    positions = X.index.get_indexer(keep)
    if (positions < 0).any():
        label = keep[positions < 0].tolist()[0]
        raise ValueError(f"keep has the label {label!r}, which is not in the index of X.")
    return positions


def make_required_mask(keep: Any, n_rows: int) -> np.ndarray:
    """Return the boolean mask of shape (n_rows,) for `keep`: distinct positions, or a mask."""
    values = np.asarray(sorted(keep) if isinstance(keep, set) else keep)
    if values.dtype == bool and values.shape == (n_rows,):
        return values
    if is_pandas_index(keep):
        raise ValueError(
            "keep is a pandas Index, whose labels can be matched only if X is a pandas DataFrame "
            "in memory. Pass positions, such as keep.to_numpy(), or a boolean mask."
        )
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        raise ValueError(
            f"keep must list positions of rows, or be a boolean mask of shape ({n_rows},); got "
            f"dtype {values.dtype} and shape {values.shape}."
        )
    out_of_range = values[(values < 0) | (values >= n_rows)]
    if len(out_of_range):
        raise ValueError(
            f"keep has row {out_of_range[0]}, but the positions are 0 to {n_rows - 1:,}."
        )
    repeat_counts = np.bincount(values.astype(np.intp), minlength=n_rows)
    if repeat_counts.max() > 1:
        raise ValueError(
            f"keep repeats the position {repeat_counts.argmax()}. If it is a mask of 0 and 1, "
            "pass keep.astype(bool)."
        )
    return repeat_counts > 0
