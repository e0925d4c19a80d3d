"""Infer whether a target column that is stored as text holds numbers or categories."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densel.preprocessing.text.column_format import (
    CATEGORY_FORMAT,
    ColumnFormat,
    cast_or_none,
    infer_column_format,
)
from densel.preprocessing.text.missing import MISSING_MARKERS

_MAX_MIXED_CLASSES = 30
"""Up to this many distinct labels, a mix of numbers and text is classes, as in 1 .. 22, X, Y."""
_FLOAT_DIGITS = 15
"""A float64 represents any number with this many significant digits."""


def infer_label_format(
    sample: Counter[str], chunk_labels: Iterable[pa.Array], name: str, task: str
) -> ColumnFormat:
    """Return a numeric format for the target `name`, unless that would merge or reject classes.

    "1" and "1.0" are one class. `chunk_labels` are each chunk's distinct labels: two labels that
    parse to the same number may be absent from `sample`.
    """
    column_format = infer_column_format(sample, name, quiet=True)
    is_numeric = column_format.kind == "numbers"
    if task == "regression":
        return column_format if is_numeric else ColumnFormat("numbers")
    if not is_numeric or any(re.fullmatch(r"\D*\d{16,}", label) for label in sample):
        return CATEGORY_FORMAT
    values = column_format.parse_values(pa.array([label.strip() for label in sample], pa.string()))
    if task == "auto" and len(sample) > _MAX_MIXED_CLASSES:
        if _has_fractions(values):
            return column_format
    elif values.null_count:
        return CATEGORY_FORMAT
    labels = pa.chunked_array(chunk_labels, pa.string())
    return CATEGORY_FORMAT if _has_label_collision(labels, column_format) else column_format


def is_continuous(text: pa.ChunkedArray, task: str) -> bool:
    """Return whether the first labels show a continuous target, whose exact text is not needed."""
    values = cast_or_none(text[:1000], pa.float64())
    if values is None or task == "classification":
        return False
    return pc.count_distinct(values).as_py() > _MAX_MIXED_CLASSES and _has_fractions(values)


def _has_fractions(values: pa.Array) -> bool:
    numbers = values.to_numpy(zero_copy_only=False)
    return bool(np.any(np.floor(numbers) < numbers))


def _has_label_collision(labels: pa.ChunkedArray, column_format: ColumnFormat) -> bool:
    """Return whether two labels parse to one number, apart from a plus sign or a ".0" suffix."""
    if _has_only_plain_integers(labels):
        return False
    labels = pc.utf8_trim_whitespace(pc.unique(labels))
    labels = labels.filter(pc.invert(pc.is_in(pc.ascii_lower(labels), pa.array(MISSING_MARKERS))))
    labels = pc.unique(pc.replace_substring_regex(labels, r"^\+|[.,]00?$", ""))
    decimal_marks = [".", ","] if column_format.ambiguous_value else ["."]
    for decimal_mark in decimal_marks:
        values = column_format.resolve_decimal_mark(decimal_mark).parse_values(labels).drop_null()
        if pc.count_distinct(values).as_py() < len(values):
            return True
    return False


def _has_only_plain_integers(labels: pa.ChunkedArray) -> bool:
    """Return whether all labels are short integers without leading zeros.

    Distinct labels of that form always parse to distinct floats.
    """
    is_padded = pc.and_(pc.starts_with(labels, "0"), pc.not_equal(labels, "0"))
    is_short = pc.less_equal(pc.binary_length(labels), _FLOAT_DIGITS)
    is_plain = pc.and_not(pc.and_(pc.ascii_is_decimal(labels), is_short), is_padded)
    return pc.all(is_plain, min_count=0).as_py()
