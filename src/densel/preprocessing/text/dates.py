"""Parse dates and times of day in common human-written formats."""

import calendar
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_MONTH_PREFIX = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
MONTH_PATTERN = rf"(?:{_MONTH_PREFIX})[a-z]*\.?"
_ORDINAL_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_MONTH_AND_NUMBER = rf"{MONTH_PATTERN}[- ]\d\d|\d\d?[- ]{MONTH_PATTERN}"
_DATE_PATTERNS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d{4}[-/]\d\d",
    r"\d\d?[-/]\d\d?[-/](?:\d\d){1,2}",
    r"\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d",
    rf"{_ORDINAL_DAY}[-/ ]?{MONTH_PATTERN}[-/, ]*(?:\d\d){{1,2}}",
    rf"\d{{4}}[-/ ]{MONTH_PATTERN}[-/ ]\d\d?",
    rf"{MONTH_PATTERN}[- ](?:{_ORDINAL_DAY}[-, ]+)?\d{{4}}",
    _MONTH_AND_NUMBER,
)
CLOCK_PATTERN = (
    r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?"
)
_TIME_PATTERN = (
    rf"(?i)^(?:(?:[a-z]{{3,9}},? )?(?:{'|'.join(_DATE_PATTERNS)})"
    rf"(?:[t, ]+{CLOCK_PATTERN})?|{CLOCK_PATTERN})$"
)
"""A date with an optional weekday and time of day, or only a time of day."""
_DIRECTIVE_BY_NAME = {
    name.lower(): directive
    for directive, names in (
        ("%A", calendar.day_name),
        ("%a", calendar.day_abbr),
        ("%B", calendar.month_name),
        ("%b", calendar.month_abbr),
    )
    for name in names
}
UTC_TIMESTAMP = pa.timestamp("us", "UTC")
_MAX_FORMATS = 12
"""The maximum number of formats that are tried on one column."""


def parse_mixed_times(text: pa.Array, day_first: bool) -> pa.Array:
    """Return each string of `text` as a UTC timestamp, or null. The formats may be mixed."""
    iso_times = cast_iso_times(text)
    if iso_times is not None:
        return iso_times
    times = np.full(len(text), "NaT", dtype="M8[us]")
    candidate_indices = np.flatnonzero(
        pc.match_substring_regex(text, _TIME_PATTERN).fill_null(False)
    )
    # strptime would treat a month such as Sept or Juni as literal text, and default to January.
    text = pc.replace_substring_regex(text, rf"(?i)(^|[^a-z])({_MONTH_PREFIX})[a-z]+", r"\1\2")

    def infer_value_format(value: str) -> str:
        if re.fullmatch(_MONTH_AND_NUMBER, value, re.IGNORECASE):
            return infer_format(value, "y")
        return infer_format(value, "dmy" if day_first else "mdy")

    for indices, _, parsed in iterate_formats(text, candidate_indices, infer_value_format):
        times[indices] = parsed
    return pa.array(times, UTC_TIMESTAMP)


def iterate_formats(
    text: pa.Array, indices: np.ndarray, infer_value_format: Callable[[str], str | None]
) -> Iterator[tuple[np.ndarray, str, np.ndarray]]:
    """Parse `text` at `indices` with one format after another, until no unparsed value remains.

    Each step yields the remaining indices, the format that `infer_value_format` returns for the
    first of them, and their times under that format, with NaT where it does not match.
    """
    for _ in range(_MAX_FORMATS):
        if not len(indices):
            return
        time_format = infer_value_format(text[indices[0]].as_py())
        if time_format:
            times = parse_times(text.take(indices), time_format)
        else:
            times = np.full(len(indices), "NaT", dtype="M8[us]")
        yield indices, time_format or "", times
        indices = indices[1:][np.isnat(times[1:])]


def cast_iso_times(text: pa.Array) -> pa.Array | None:
    """Return `text` cast to UTC timestamps, or None unless every value is in ISO 8601."""
    for data_type in (pa.timestamp("us"), UTC_TIMESTAMP):
        with suppress(pa.ArrowInvalid):
            text[:100].cast(data_type)  # A failing cast is slow, so test a prefix first.
            return text.cast(data_type).cast(UTC_TIMESTAMP)
    return None


def is_season_column(values: list[str]) -> bool:
    """Return whether all `values` are two consecutive years, as in 2011-12, rather than months."""
    matches = (re.fullmatch(r"(\d{4})[-/](\d\d)", value) for value in values)
    return len(values) > 1 and all(
        match and (int(match[1]) + 1) % 100 == int(match[2]) for match in matches
    )


def find_ambiguous_month(values: list[str]) -> str:
    """Return the first value if all are like Dec-11, where 11 may be a day or a year; else ""."""
    if not all(re.fullmatch(_MONTH_AND_NUMBER, value, re.IGNORECASE) for value in values):
        return ""
    may_be_days = all(0 < int(re.sub(r"\D", "", value)) < 32 for value in values)
    return values[0] if may_be_days else ""


def parse_times(text: pa.Array, time_format: str) -> np.ndarray:
    """Return each string of `text` as a UTC time under the strptime `time_format`, or NaT."""
    values = text.to_pandas()
    # strptime rejects a day that has no year. In a leap year every day is valid.
    if re.search("%[dmbB]", time_format) and not re.search("%[yYG]", time_format):
        values = values + " 2000"
        time_format += " %Y"
    # strptime ignores a week that has no weekday.
    if re.search("%[UVW]", time_format) and not re.search("%[aAuw]", time_format):
        values = values + " 1"
        time_format += " %u"
    if "%V" in time_format:
        time_format = time_format.replace("%Y", "%G")
    values = values.mask(values.isin(["now", "today"]))  # pandas accepts them under any format.
    times = pd.to_datetime(values, format=time_format, errors="coerce", utc=True)
    return times.dt.tz_localize(None).to_numpy("M8[us]")


def infer_format(value: str, order: str) -> str:
    """Return the strptime format of `value`, whose date fields have an `order` such as "dmy".

    A leading year of four digits overrides `order`. A surplus field gets the directive %?.
    """
    if re.match(r"\d{4}-\d\d-\d\d($|[T ]\d\d:[-+:.\dZ]*$)|(19|20)\d{6}T\d{4,6}Z?$", value):
        return "ISO8601"
    clock_match = re.search(r"\d\d?:\d\d", value)
    clock_start = clock_match.start() if clock_match else len(value)
    date, clock = value[:clock_start], value[clock_start:]
    fields = "ymd" if re.match(r"\D*\d{4}", date) else order
    numeric_fields = iter(
        fields.replace("m", "") if re.search(f"(?i){MONTH_PATTERN}", date) else fields
    )

    def to_directive(match: re.Match) -> str:
        token = match[0]
        if not token.isdigit():
            return _DIRECTIVE_BY_NAME.get(token.lower(), token)
        field = next(numeric_fields, "?")
        return "%Y" if len(token) == 4 else "%" + field

    hour = "%I" if re.search("(?i)[ap]m", clock) else "%H"
    for pattern, directive in (
        (r"^\d+:\d\d", hour + ":%M"),
        (r"(?i)z$|[-+][\d:]+$", "%z"),
        (r":\d\d", ":%S"),
        (r"\.\d+", ".%f"),
        (r"(?i)[ap]m", "%p"),
    ):
        clock = re.sub(pattern, directive, clock)
    return re.sub(r"\d+|[A-Za-z]+", to_directive, date) + clock
