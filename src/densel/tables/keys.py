"""Parse key columns, whose values are only compared: labels, strata, groups and times.

Keys that differ as text stay distinct, apart from outer spaces and the Unicode form.
"""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from densel.preprocessing.text.column_format import cast_or_none
from densel.preprocessing.text.dates import cast_iso_times
from densel.tables.conversion import cast_to_text, encode_text, is_pandas_type, is_text_type

_NULLABLE_INTEGERS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def parse_keys(column: pa.ChunkedArray) -> pa.Array:
    """Return text and decimals as dictionary-encoded text, and other types unchanged."""
    if pa.types.is_decimal(column.type):
        # Floats would merge long decimals, and trailing zeros depend on the file's scale.
        text = cast_to_text(column)
        if column.type.scale > 0:
            text = pc.replace_substring_regex(text, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
        return text.dictionary_encode()
    if is_text_type(column.type) or pa.types.is_nested(column.type):
        return encode_text(column)
    return column


def parse_time_keys(column: pa.ChunkedArray, time_format: str | None) -> pa.Array:
    """Return a time column as keys, like `parse_keys`.

    Numbers and ISO 8601 text seldom repeat, so they skip the slower dictionary encoding.
    """
    if is_pandas_type(column.type):
        return column
    if column.type == pa.string() and time_format is None:
        integers = cast_or_none(column, pa.int64())
        if integers is not None:
            return integers
        if cast_or_none(column[:100], pa.float64()) is not None:
            return column  # As floats, 2021.1 and 2021.10 would be equal.
        timestamps = cast_iso_times(column)
        if timestamps is not None:
            return timestamps
    return parse_keys(column)


def concatenate_keys(chunks: Sequence[pa.Table]) -> pa.ChunkedArray:
    """Concatenate tables of one column, as text if no other type holds all their values."""
    try:
        return pa.concat_tables(chunks, promote_options="permissive")[0]
    except pa.ArrowInvalid, pa.ArrowTypeError:
        return pa.chunked_array([cast_to_text(chunk[0]) for chunk in chunks])


def convert_keys(column: pa.ChunkedArray) -> pd.Series:
    """Convert keys to pandas, whose default for integers with nulls is lossy floats."""
    types_mapper = _NULLABLE_INTEGERS.get if column.null_count else None
    return column.to_pandas(types_mapper=types_mapper, date_as_object=False)
