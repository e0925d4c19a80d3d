"""Lossless conversions between Arrow's text columns and its other types."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densel.preprocessing.text.missing import MISSING_MARKERS

_CANONICAL_NUMBER = r"^-?(?:(?:0|[1-9]\d*)(?:\.\d+|(?:\.\d+)?[eE][-+]\d+|\.\d+[eE]\d+)?|\.\d+)$"
"""No leading zero and no plus. An exponent needs a sign or a point, since 1E5 may be a code."""
_MAX_CARRIED_VALUES = 100_000
"""The number of a column's distinct strings that are compared with those of the next table."""


def normalize_type(data_type: pa.DataType) -> pa.DataType:
    """Return `data_type` without dictionary encoding, and `string` for any string layout."""
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    if data_type in (pa.large_string(), pa.string_view()):
        return pa.string()
    return data_type


def unify_schemas(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Return a schema to which tables of all the `schemas` can be cast."""
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    normalized_schemas = [
        pa.schema((field.name, normalize_type(field.type)) for field in schema)
        for schema in schemas
    ]
    return pa.unify_schemas(normalized_schemas, promote_options="permissive")


def is_pandas_type(data_type: pa.DataType) -> bool:
    """Return whether this is a pandas period or interval type, which Arrow stores as numbers."""
    return getattr(normalize_type(data_type), "extension_name", "").startswith("pandas.")


def is_text_type(data_type: pa.DataType) -> bool:
    """Return whether values of `data_type` are read as text."""
    return normalize_type(data_type) == pa.string() or is_pandas_type(data_type)


def encode_text(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """Return `column` as dictionary-encoded text."""
    if pa.types.is_dictionary(column.type) and normalize_type(column.type) == pa.string():
        return compact_dictionary(column)
    return cast_to_text(column).dictionary_encode()


def compact_dictionary(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """Return `column` with only the dictionary entries that it uses, in order of appearance."""
    combined = column.combine_chunks()
    used_codes = combined.indices.dictionary_encode()
    dictionary = combined.dictionary.take(used_codes.dictionary).cast(pa.string())
    return pa.DictionaryArray.from_arrays(used_codes.indices, dictionary)


def get_data_buffer(array: pa.Array) -> pa.Buffer:
    """Return the concatenated bytes of a string or binary array, without a copy."""
    _, offsets, data = array.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[array.offset, array.offset + len(array)]]
    return data[start:stop]


def cast_to_text(column: pa.ChunkedArray) -> pa.Array:
    """Return `column` as strings at full precision. See `format_value` for nested types."""
    data_type = normalize_type(column.type)
    if is_pandas_type(data_type):
        series = column.combine_chunks().to_pandas().astype("string")
        return pa.array(series.to_numpy(object, na_value=None), pa.string())
    if data_type == pa.bool_():
        return pc.if_else(column.combine_chunks(), "True", "False")
    if pa.types.is_temporal(data_type) and not pa.types.is_duration(data_type):
        text = column.cast(pa.string()).combine_chunks()
        if pc.starts_with(text, "<").true_count:  # Arrow prints "<value out of range>".
            raise ValueError(
                "A date is infinite or out of range, so it cannot be converted to text. Only "
                "Parquet can store it."
            )
        return pc.replace_substring_regex(text, r"\.0+(\D|$)", r"\1")
    if (
        pa.types.is_string(data_type)
        or pa.types.is_integer(data_type)
        or pa.types.is_floating(data_type)
        or pa.types.is_decimal(data_type)
        or pa.types.is_null(data_type)
    ):
        return column.cast(pa.string()).combine_chunks()
    strings = [None if value is None else format_value(value) for value in column.to_pylist()]
    return pa.array(strings, pa.string())


def format_value(value: object) -> str:
    """Return `value` as a string: a list or a dict as JSON, and bytes in hexadecimal."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=format_value)
    return value.hex() if isinstance(value, bytes) else str(value)


def infer_lossless_type(
    tables: Iterable[pa.Table], sample: Counter[str], decimal_mark: str
) -> pa.DataType:
    """Return int64 or float64 if a text column converts without loss, and otherwise string.

    A conversion is lossy if it drops a leading zero, a plus sign or a digit, or if it merges two
    distinct strings. `tables` have one column, with the values to be written. `sample` represents
    the rest of the input's column.
    """
    distinct_text = pa.array(list(sample), pa.string())
    is_integer = True
    for table in tables:
        carried_text = distinct_text[:_MAX_CARRIED_VALUES]
        distinct_text = pc.unique(pa.chunked_array([carried_text, *table[0].chunks]))
        distinct_text = pc.unique(pc.ascii_trim_whitespace(distinct_text)).drop_null()
        text = _normalize_number_text(distinct_text, decimal_mark)
        missing_markers = set(distinct_text.filter(text.is_null()).to_pylist()) - {""}
        text = text.drop_null()
        if len(missing_markers) > 1:
            return pa.string()
        if pc.match_substring_regex(text, _CANONICAL_NUMBER).false_count:
            return pa.string()
        is_integer = is_integer and not pc.match_substring_regex(text, "[.eE]|^-0$").true_count
        try:
            values = text.cast(pa.int64() if is_integer else pa.float64())
        except pa.ArrowInvalid:
            return pa.string()
        if pc.count_distinct(values).as_py() < len(text) or not _can_round_trip(text, values.type):
            return pa.string()
    if not len(text):
        return pa.string()
    return pa.int64() if is_integer else pa.float64()


def cast_from_text(
    text: pa.ChunkedArray, data_type: pa.DataType, decimal_mark: str
) -> pa.ChunkedArray:
    """Cast `text` to the `data_type` that `infer_lossless_type` returned for it."""
    if data_type == pa.string():
        return text
    return _normalize_number_text(pc.ascii_trim_whitespace(text), decimal_mark).cast(data_type)


def _normalize_number_text(text: pa.Array, decimal_mark: str) -> pa.Array:
    """Replace missing-value markers with null, and `decimal_mark` with a point."""
    text = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_MARKERS)), None, text)
    if decimal_mark == ",":
        # A point is then no decimal mark. As a space, it keeps the string from parsing.
        return pc.replace_substring(pc.replace_substring(text, ".", " "), ",", ".")
    return text


def _can_round_trip(text: pa.Array, data_type: pa.DataType) -> bool:
    """Return whether casting `text` to `data_type` preserves every significant digit."""
    # A float64 holds any 15 digits, so only longer strings and extreme exponents are tested.
    long_text = text.filter(pc.match_substring_regex(text, r"^.{16}|[eE][-+]?\d{3}"))
    is_changed = pc.not_equal(long_text.cast(data_type).cast(pa.string()), long_text)
    for string in long_text.filter(is_changed).to_pylist():
        n_digits = len(re.sub(r"[eE].*|\D", "", string).lstrip("0")) or 1
        shortest = Decimal(repr(float(string)))
        rounded = Decimal(f"{float(string):.{n_digits - 1}e}")
        if Decimal(string) not in (shortest, rounded):
            return False
    return True
