"""Column type inference. It uses mergeable profiles, so the table may be partitioned."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from densel.preprocessing.column_encoders import (
    CategoricalEncoder,
    ColumnEncoder,
    NumericEncoder,
    VectorEncoder,
    count_categories,
    split_columns,
    to_dictionary_array,
)
from densel.preprocessing.id_columns import (
    IntegerSequence,
    ValueFrequencies,
    is_id_name,
    warn_column_excluded,
)
from densel.preprocessing.text.column_format import (
    CATEGORY_FORMAT,
    ColumnFormat,
    cast_or_none,
    infer_column_format,
    merge_samples,
    sample_value_counts,
)

_STORAGE_TYPE_BY_DTYPE_KIND = {
    "b": "booleans",
    "m": "times",
    "M": "times",
    **dict.fromkeys("iufc", "numbers"),
}
_MIN_ID_ROWS = 10
_MIN_UNIT_STEP_SHARE = 0.6
"""A column is a row counter if more than this share of its steps are 1 or -1."""


class NoFeaturesError(ValueError):
    """Every column of X is excluded from the features."""


@dataclass(frozen=True)
class ColumnProfile:
    """The statistics of a column's consecutive rows. `+` appends the following rows."""

    name: Any
    n_rows: int
    storage_types: frozenset[str]
    """The partitions' types: "booleans", "numbers", "times", "text", "categories" or "vectors"."""
    sample: Counter[str] = field(default_factory=Counter)
    """The counts of a sample of the distinct text values."""
    frequencies: ValueFrequencies | None = None
    sequence: IntegerSequence | None = None
    """None unless every value is an integer."""
    vector_widths: frozenset[int] = frozenset()
    """The vector length in each partition, or 0 if its vectors are ragged or not numeric."""

    def __add__(self, other: Self) -> ColumnProfile:
        frequencies = self.frequencies or other.frequencies
        if self.frequencies and other.frequencies:
            frequencies = self.frequencies + other.frequencies
        sequence = None
        if self.sequence and other.sequence:
            sequence = self.sequence + other.sequence
        return ColumnProfile(
            name=self.name,
            n_rows=self.n_rows + other.n_rows,
            storage_types=self.storage_types | other.storage_types,
            sample=merge_samples(self.sample, other.sample),
            frequencies=frequencies,
            sequence=sequence,
            vector_widths=self.vector_widths | other.vector_widths,
        )

    def to_sketch(self) -> ColumnProfile:
        """Return the profile with `frequencies` of bounded size, for transfer between workers."""
        if self.frequencies is None:
            return self
        return replace(self, frequencies=self.frequencies.to_sketch())


def profile_columns(X: Any, start: int = 0) -> list[ColumnProfile]:
    """Return the profile of each column of `X`. `start` is the index of an array's first row."""
    return [_profile_column(column) for column in split_columns(X, start)]


def merge_profiles(earlier: list[ColumnProfile], later: list[ColumnProfile]) -> list[ColumnProfile]:
    """Return the column profiles of two consecutive partitions. `earlier` may be empty."""
    if not earlier:
        return later
    return [first + second for first, second in zip(earlier, later, strict=True)]


def infer_column_encoders(
    profiles: list[ColumnProfile], excluded_columns: Sequence[Any] = ()
) -> list[ColumnEncoder]:
    """Return an unfitted encoder for each column. Ids and `excluded_columns` are dropped.

    Raise NoFeaturesError if every column is dropped.
    """
    encoders = [
        ColumnEncoder() if is_id or profile.name in excluded_columns else _infer_encoder(profile)
        for profile, is_id in zip(profiles, detect_id_columns(profiles), strict=True)
    ]
    if not any(encoder.width for encoder in encoders):
        names = pd.Index([profile.name for profile in profiles]).tolist()
        raise NoFeaturesError(
            f"No feature is left: the columns {names} are left out of the distances."
        )
    return encoders


def detect_id_columns(profiles: list[ColumnProfile]) -> list[bool]:
    """Return whether each column is an integer row identifier, and warn about those that are."""
    id_mask = [_is_id_column(profile, len(profiles)) for profile in profiles]
    for profile, is_id in zip(profiles, id_mask, strict=True):
        if is_id:
            warn_column_excluded(profile.name, "is a row identifier, like an id or a counter")
    return id_mask


def _is_id_column(profile: ColumnProfile, n_columns: int) -> bool:
    """Return whether a column has distinct integers, and is a row counter or named like an id."""
    sequence, frequencies = profile.sequence, profile.frequencies
    if sequence is None or frequencies is None:
        return False
    if profile.n_rows < _MIN_ID_ROWS or not isinstance(profile.name, str):
        return False
    # A counter that is the only column is the table's independent variable.
    is_counter = n_columns > 1 and (
        sequence.n_unit_steps > _MIN_UNIT_STEP_SHARE * (profile.n_rows - 1)
    )
    # Keys of 17 digits or more may have been stored as floats, which merges adjacent keys.
    is_distinct = frequencies.counts.max() == 1 or min(sequence.first, sequence.last) > 2**53
    return bool(is_distinct and (is_counter or is_id_name(profile.name)))


def _profile_column(column: pd.Series) -> ColumnProfile:
    """Return the profile of `column`. Raise ValueError for infinite or complex values."""

    def make_profile(storage_type: str, **statistics: Any) -> ColumnProfile:
        return ColumnProfile(column.name, len(column), frozenset([storage_type]), **statistics)

    if column.dtype.kind in "iu" and not column.hasnans:
        values = column.to_numpy()
        distinct = np.unique_counts(values[:1000])
        if distinct.counts.max() == 1:  # Otherwise a duplicate already rules out an id.
            distinct = np.unique_counts(values)
        return make_profile(
            "numbers",
            frequencies=ValueFrequencies.from_counts(distinct.values, distinct.counts),
            sequence=IntegerSequence.from_values(values),
        )
    if column.dtype.kind in "fc":
        NumericEncoder().transform(column)  # Called only for its validation.
    if column.dtype.kind in _STORAGE_TYPE_BY_DTYPE_KIND:
        return make_profile(_STORAGE_TYPE_BY_DTYPE_KIND[column.dtype.kind])
    if column.dtype == object or "list" in str(column.dtype):
        non_missing = column.dropna()
        if len(non_missing) and isinstance(next(iter(non_missing)), list | tuple | np.ndarray):
            width = _measure_vector_width(non_missing)
            return make_profile("vectors", vector_widths=frozenset([width]))

    text = to_dictionary_array(column)
    categories, counts = count_categories(text)
    is_present = categories != ""
    frequencies = ValueFrequencies.from_counts(categories[is_present], counts[is_present])
    if isinstance(column.dtype, pd.CategoricalDtype):
        return make_profile("categories", frequencies=frequencies)
    integers = None if text.null_count else cast_or_none(text.dictionary, pa.int64())
    sequence = None
    if integers is not None:
        sequence = IntegerSequence.from_values(integers.take(text.indices).to_numpy())
    return make_profile(
        "text", sample=sample_value_counts(text), frequencies=frequencies, sequence=sequence
    )


def _measure_vector_width(vectors: Any) -> int:
    """Return the common length of a Series of `vectors`, or 0 if ragged or not numeric."""
    try:
        return np.array(list(vectors.to_numpy(dtype=object)), dtype=np.float32)[0].size
    except TypeError, ValueError:
        return 0


def _infer_encoder(profile: ColumnProfile) -> ColumnEncoder:
    """Return the unfitted encoder for a column that is not an integer id."""
    storage_types = profile.storage_types
    # A partition of only missing values is profiled as text, but has no type of its own.
    if not profile.sample and len(storage_types) > 1:
        storage_types -= {"text"}
    if "vectors" in storage_types:
        width = max(profile.vector_widths)
        if len(profile.vector_widths) == 1 and width:
            return VectorEncoder(width)
        warn_column_excluded(profile.name, "holds lists that are not numeric or differ in length")
        return ColumnEncoder()
    if not storage_types & {"text", "categories"}:
        if "times" in storage_types:
            return NumericEncoder("times", text_format=ColumnFormat("times"))
        return NumericEncoder(is_boolean=storage_types == {"booleans"})
    if "categories" not in storage_types:
        text_format = infer_column_format(profile.sample, profile.name)
        if text_format != CATEGORY_FORMAT:
            text_format = text_format.resolve_decimal_mark(text_format.default_decimal_mark)
            return NumericEncoder(text_format.kind, text_format=text_format)
    if profile.frequencies and profile.frequencies.is_free_text(profile.n_rows):
        warn_column_excluded(profile.name, "has mostly unique text values, like an id")
        return ColumnEncoder()
    return CategoricalEncoder()
