"""Encoders that convert one column of any type to floats."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from densel.preprocessing.text.column_format import (
    CATEGORY_FORMAT,
    PLAIN_NUMBER_FORMAT,
    ColumnFormat,
)

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class ColumnEncoder:
    """Converts one input column to `width` numeric columns. This base class drops the column."""

    kind = "left out"
    width = 0
    n_categories = 0
    is_boolean = False

    def fit(self, column: pd.Series) -> ColumnEncoder:
        """Return an encoder fitted to `column`. Encoders are immutable, so it may be a new one."""
        return self

    def transform(self, column: pd.Series) -> np.ndarray:
        """Return the encoded `column`, of shape (n_rows, width)."""
        return np.empty((len(column), 0))


@dataclass(frozen=True)
class NumericEncoder(ColumnEncoder):
    """Encodes numbers, booleans, or times in seconds. A missing value becomes NaN."""

    kind: str = "numbers"
    is_boolean: bool = False
    text_format: ColumnFormat = PLAIN_NUMBER_FORMAT
    """The format of values that are stored as text."""
    width = 1

    def transform(self, column: pd.Series) -> np.ndarray:
        if column.dtype.kind == "c":
            raise ValueError(f"Complex data not supported, in column {column.name!r}.")
        if column.dtype.kind in "biuf":
            values = column.to_numpy(np.float64, na_value=np.nan)[:, None]
            check_finite(values, column.name, column.index)
            return values
        if column.dtype.kind in "mM":
            parsed = pa.array(column)
        else:
            text = to_dictionary_array(column)
            parsed = self.text_format.parse_column(text, column.name, column.index)
        if pa.types.is_date(parsed.type):
            parsed = parsed.cast(pa.timestamp("s"))
        if pa.types.is_temporal(parsed.type):
            ticks = parsed.cast(pa.int64()).to_numpy(zero_copy_only=False)
            return ticks[:, None] / _TICKS_PER_SECOND[parsed.type.unit]
        return parsed.to_numpy(zero_copy_only=False)[:, None]


@dataclass(frozen=True)
class CategoricalEncoder(ColumnEncoder):
    """Encodes a value as its index in `categories`, or as -1 if it was not seen in `fit`."""

    categories: tuple[str, ...] = ()
    """In descending order of frequency. A missing value is the category ""."""
    kind = "categories"
    width = 1

    @property
    def n_categories(self) -> int:  # type: ignore[override]
        return len(self.categories)

    def fit(self, column: pd.Series) -> ColumnEncoder:
        # Ties are ordered by first appearance, so that renaming categories changes no code.
        categories, counts = count_categories(to_dictionary_array(column))
        return CategoricalEncoder(tuple(categories[np.argsort(-counts, kind="stable")]))

    def transform(self, column: pd.Series) -> np.ndarray:
        codes, categories = _factorize_categories(to_dictionary_array(column))
        return pd.Index(self.categories).get_indexer(categories)[codes, None]


@dataclass(frozen=True)
class VectorEncoder(ColumnEncoder):
    """Encodes a column of numeric vectors of length `width`, such as embeddings."""

    width: int = 0
    kind = "vectors"

    def transform(self, column: pd.Series) -> np.ndarray:
        values = np.full((len(column), self.width), np.nan)
        vectors = column.to_numpy(dtype=object)
        for row in np.flatnonzero(column.notna()):
            if np.size(vectors[row]) != self.width:
                raise ValueError(
                    f"In row {column.index[row]}, column {column.name!r}: the vector has length "
                    f"{np.size(vectors[row])}, but the others have length {self.width}."
                )
            values[row] = np.ravel(vectors[row])
        check_finite(values, column.name, column.index)
        return values


def transform_columns(column_encoders: list[ColumnEncoder], X: Any) -> np.ndarray:
    """Return the encoded columns of `X`, of shape (n_rows, sum of the encoders' widths)."""
    values = np.empty((X.shape[0], sum(encoder.width for encoder in column_encoders)))
    start = 0
    for encoder, column in zip(column_encoders, split_columns(X), strict=True):
        values[:, start : start + encoder.width] = encoder.transform(column)
        start += encoder.width
    return values


def check_text_columns(column_encoders: list[ColumnEncoder], X: Any, start: int) -> None:
    """Raise ValueError if text in a numeric or time column of `X` cannot be parsed.

    The error is that of `transform_columns`. `start` is the index of an array's first row.
    """
    for encoder, column in zip(column_encoders, split_columns(X, start), strict=True):
        if isinstance(encoder, NumericEncoder) and column.dtype.kind in "OU":
            encoder.transform(column)


def check_finite(values: np.ndarray, name: Any, row_labels: Any) -> None:
    """Raise ValueError if `values`, of the column `name`, contains an infinity. NaN is allowed."""
    is_infinite = np.isinf(values)
    if is_infinite.any():
        row_label = row_labels[is_infinite.nonzero()[0][0]]
        raise ValueError(
            f"In row {row_label}, column {name!r}: '{values[is_infinite][0]}' is infinite. "
            "Correct the value or mark it as missing."
        )


def split_columns(X: Any, start: int = 0) -> list[pd.Series]:
    """Return the columns of `X` as Series. The rows of an array are labelled from `start`."""
    if not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(X, range(start, start + len(X)), copy=False)
    return [column.infer_objects() for _, column in X.items()]


def to_dictionary_array(column: pd.Series) -> pa.DictionaryArray:
    """Return `column` as dictionary-encoded strings, with null for missing values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, distinct = pd.factorize(column.astype("string[pyarrow]"))
    dictionary = pa.table({"": distinct.astype("string[pyarrow]").array})[0].combine_chunks()
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), dictionary)


def as_category_text(column: pd.Series) -> pd.Series:
    """Return the normalized category of each value of `column`, with "" for missing values."""
    codes, categories = _factorize_categories(to_dictionary_array(column))
    return pd.Series(categories[codes], column.index, "string", column.name)


def count_categories(text: pa.DictionaryArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the normalized categories in order of first appearance, and their row counts."""
    codes, categories = _factorize_categories(text)
    codes, order = pd.factorize(codes)
    return categories[order], np.bincount(codes)


def _factorize_categories(text: pa.DictionaryArray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's code and the normalized categories. The last, "", means missing."""
    normalized = CATEGORY_FORMAT.parse_column(text, name=None, row_labels=None)
    categories = np.append(normalized.dictionary.to_numpy(zero_copy_only=False), "")
    return normalized.indices.fill_null(len(categories) - 1).to_numpy(), categories
