"""The entry point for parsing a time column into all of its plausible readings."""

from collections.abc import Iterator
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from densel.messages import select_wording
from densel.preprocessing.column_encoders import to_dictionary_array
from densel.preprocessing.text.column_format import (
    CATEGORY_FORMAT,
    FEATURE_MISSING_MARKERS,
    cast_or_none,
    infer_number_format,
)
from densel.preprocessing.text.dates import cast_iso_times, parse_times
from densel.preprocessing.text.numeric_times import (
    format_numbers,
    list_numeric_readings,
    read_numbers_with_format,
)
from densel.preprocessing.text.text_times import find_unparsable_index, list_text_readings
from densel.preprocessing.text.time_readings import NUMBER_FORMAT, TimeReading, read_with_format

_SAMPLE_SIZE = 1000


def iterate_time_readings(times: pd.Series, time_format: str | None) -> Iterator[TimeReading]:
    """Yield each plausible reading of `times`, with one sortable value per row.

    `time_format` is as in `evaluate`. Raise ValueError if a time is missing or no reading fits.
    """
    if time_format not in (None, NUMBER_FORMAT) and "%" not in str(time_format):
        raise ValueError(
            f"{_get_format_setting()} must be a strftime pattern such as %d.%m.%Y, or "
            f"{NUMBER_FORMAT!r}; got {time_format!r}."
        )
    times = times.infer_objects()
    _check_not_missing(times, times.isna().to_numpy())
    if times.dtype.kind in "mM" or isinstance(times.dtype, pd.PeriodDtype | pd.IntervalDtype):
        yield TimeReading("", times.array)
    elif times.dtype.kind in "iuf":
        yield from _read_numbers(times, times.to_numpy(), None, time_format)
    else:
        yield from _read_text(times, time_format)


def describe_column(times: pd.Series) -> str:
    """Return the phrase for the column `times` in messages."""
    return "times" if times.name is None else f"the time column {times.name!r}"


def _get_format_setting() -> str:
    """Return the name of the parameter or option that sets the time format."""
    return select_wording("time_format", "--time-format")


def _read_text(times: pd.Series, time_format: str | None) -> Iterator[TimeReading]:
    """Yield the readings of a column `times` of strings or other objects."""
    # Distinct values are parsed once, but hashing takes longer than these two casts.
    if isinstance(times.dtype, pd.StringDtype):
        text = pa.chunked_array(pa.array(times)).combine_chunks()
        readings = _cast_text(times, text, time_format)
        if readings:
            yield from readings
            return
    encoded = CATEGORY_FORMAT.parse_column(to_dictionary_array(times), name=None, row_labels=None)
    _check_not_missing(times, encoded.is_null().to_numpy(zero_copy_only=False))
    # A categorical may have categories that no row uses.
    codes, used_codes = pd.factorize(encoded.indices.to_numpy())
    text = encoded.dictionary.take(used_codes)
    is_marker = pc.is_in(pc.ascii_lower(text), pa.array(FEATURE_MISSING_MARKERS))
    _check_not_missing(times, is_marker.to_numpy(zero_copy_only=False)[codes])
    # The codes are in order of appearance, so their running maximum rises at each first row.
    first_rows = times.iloc[np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))]
    readings = _cast_text(first_rows, text, time_format)
    if not readings:
        readings = _parse_text(first_rows, text, time_format)
    for reading in readings:
        yield reading.take(codes)


def _cast_text(times: pd.Series, text: pa.Array, time_format: str | None) -> list[TimeReading]:
    """Return the readings of plain numbers or of ISO 8601 text, and [] for other `text`."""
    for data_type in (pa.int64(), pa.float64()):
        numbers = cast_or_none(text, data_type)
        if numbers is not None:
            _check_not_missing(times, np.isnan(numbers.to_numpy()))
            return _read_numbers(times, numbers.to_numpy(), text, time_format)
    if time_format is None:
        iso_times = cast_iso_times(text)
        if iso_times is not None:
            return [TimeReading("ISO8601", iso_times.to_numpy())]
    return []


def _parse_text(times: pd.Series, text: pa.Array, time_format: str | None) -> list[TimeReading]:
    """Return the readings of the distinct strings `text`, whose first rows are `times`."""
    if time_format in (None, NUMBER_FORMAT):
        sample = text[:: len(text) // _SAMPLE_SIZE + 1].to_pylist()
        number_format, is_number = infer_number_format(sample)
        if time_format or is_number.all():
            encoded = pa.DictionaryArray.from_arrays(np.arange(len(text)), text)
            number_format = number_format.resolve_decimal_mark(number_format.default_decimal_mark)
            numbers = number_format.parse_column(encoded, times.name, times.index)
            return _read_numbers(times, numbers.to_numpy(), None, time_format)
    text = pc.replace_substring_regex(text, r"(?i)\b(sep)t\b", r"\1")
    if time_format is not None:
        readings = read_with_format(text, time_format)
        if not readings:
            _raise_mismatch(times, text, time_format)
        return readings
    # pandas writes a week as its first and last day.
    text = pc.replace_substring_regex(text, r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1")
    readings = list_text_readings(text)
    if readings:
        return readings
    if is_number.mean() > 0.5:
        index = pc.index(number_format.parse_values(text).is_null(), True).as_py()
    else:
        index = find_unparsable_index(text)
    raise ValueError(
        f"The value {str(times.iloc[index])!r} in row {times.index[index]} of "
        f"{describe_column(times)} is neither a number nor a date in the format of the others. "
        f"Correct it, or set {_get_format_setting()} to a strftime pattern."
    )


def _read_numbers(
    times: pd.Series, numbers: np.ndarray, text: pa.Array | None, time_format: str | None
) -> list[TimeReading]:
    """Return the readings of `numbers`, parsed from `text` if any. Errors cite rows of `times`."""
    if time_format == NUMBER_FORMAT:
        return [TimeReading(NUMBER_FORMAT, numbers)]
    if time_format is not None:
        readings = read_numbers_with_format(numbers, text, time_format)
        if not readings:
            _raise_mismatch(times, format_numbers(numbers, time_format), time_format)
        return readings
    try:
        return list_numeric_readings(numbers, text)
    except ValueError as error:
        raise ValueError(f"In {describe_column(times)}, {error}") from None


def _raise_mismatch(times: pd.Series, text: pa.Array, time_format: str) -> NoReturn:
    """Raise ValueError for the first string of `text` that does not match `time_format`."""
    index = np.isnat(parse_times(text, time_format)).argmax()
    raise ValueError(
        f"The value {str(times.iloc[index])!r} in row {times.index[index]} of "
        f"{describe_column(times)} does not match {_get_format_setting()} {time_format!r}."
    )


def _check_not_missing(times: pd.Series, is_missing: np.ndarray) -> None:
    """Raise ValueError for the first row of `times` in the mask `is_missing`."""
    if is_missing.any():
        row = times.index[is_missing.argmax()]
        raise ValueError(f"The time is missing in row {row} of {describe_column(times)}.")
