"""Parse time columns stored as text: dates in any field order, and periods such as quarters."""

import re
from functools import partial

import numpy as np
import pyarrow as pa

from densel.preprocessing.text.dates import (
    CLOCK_PATTERN,
    MONTH_PATTERN,
    infer_format,
    iterate_formats,
)
from densel.preprocessing.text.time_readings import (
    TimeReading,
    extract_years,
    list_century_readings,
    list_new_year_readings,
)

_FIELD_ORDERS = ("mdy", "dmy", "ymd", "my")
_DIRECTIVES_TO_FIELDS = str.maketrans("YbB", "ymm", "aA")
_SAMPLE_SIZE = 200
_MAX_YEAR_LIKE_DAYS = 12
"""A day field with at most this many distinct values may be a two-digit year."""

_PREFIX = r"(?:[fc]y ?)?"
_UNIT = r"(?P<unit>q|qtr|quarter|h|s|t|m|p|w|wk|week|cw|kw)"
_YEAR = r"'?(?P<year>\d{4}|\d\d)"
_SEPARATOR = r"[-/_., ]*"
_PERIOD_PATTERNS = (
    rf"{_PREFIX}{_YEAR}{_SEPARATOR}{_UNIT}{_SEPARATOR}(?P<index>\d\d?)(?:-(?P<day>[1-7]))?",
    rf"{_UNIT} ?(?P<index>\d\d?){_SEPARATOR}(?<!\d(?=\d)){_PREFIX}{_YEAR}",
    rf"(?P<index>[1-4])(?:st|nd|rd|th)? ?(?P<unit>q|qtr|quarter|h){_SEPARATOR}{_PREFIX}{_YEAR}",
    r"(?P<unit>q)(?P<index>[1-4])",
    r"(?P<year>\d{4})[-/_ ](?P<index>\d{1,3})",
    r"(?P<index>\d\d?)[-/_ ](?P<year>\d{4})",
    rf"{_PREFIX}{_YEAR}(?: ?[-/\u2013] ?(?P<end>\d{{4}}|\d\d))?",
)
"""Patterns of a year and a period index within it. The last is a fiscal year or a season."""


def list_text_readings(text: pa.Array) -> list[TimeReading]:
    """Return the plausible readings under which all the distinct strings in `text` are valid."""
    sample = text[:: len(text) // _SAMPLE_SIZE + 1]
    readings: list[TimeReading] = []
    formats: dict[str, str] = {}
    for order in _FIELD_ORDERS:
        is_duplicate = formats and all(
            _infer_valid_format(value, order) == time_format
            for value, time_format in formats.items()
        )
        if is_duplicate:
            continue
        if len(sample) < len(text) and not _read_dates(sample, order)[0]:
            continue
        new_readings, new_formats = _read_dates(text, order)
        if new_readings and not (readings and _is_unconventional(new_readings[0])):
            readings += new_readings
            formats = new_formats
    return readings or _read_periods(text.to_pylist())


def find_unparsable_index(text: pa.Array) -> int:
    """Return the first index of `text` that fails under the best field order or period pattern."""
    masks = []
    for order in _FIELD_ORDERS:
        is_parsed = np.zeros(len(text), dtype=bool)
        infer_value_format = partial(_infer_valid_format, order=order)
        for indices, _, times in iterate_formats(text, np.arange(len(text)), infer_value_format):
            is_parsed[indices] = ~np.isnat(times)
        masks.append(is_parsed)
    values = [value.lower() for value in text.to_pylist()]
    for pattern in _PERIOD_PATTERNS:
        masks.append(np.array([bool(re.fullmatch(pattern, value)) for value in values]))
    return int(max(masks, key=np.sum).argmin())


def _read_dates(text: pa.Array, order: str) -> tuple[list[TimeReading], dict[str, str]]:
    """Return the readings of `text` in one field `order`, and the format of each example value."""
    times = np.full(len(text), "NaT", dtype="M8[us]")
    has_short_year = np.zeros(len(text), dtype=bool)
    formats = {}
    infer_value_format = partial(_infer_valid_format, order=order)
    for indices, time_format, parsed in iterate_formats(
        text, np.arange(len(text)), infer_value_format
    ):
        if np.isnat(parsed[0]):
            return [], {}
        formats[text[indices[0]].as_py()] = time_format
        times[indices] = parsed
        has_short_year[indices] = "%y" in time_format
    fields = [_list_fields(time_format) for time_format in formats.values()]
    # A value without a year or a date cannot be ordered among values that have one.
    granularities = {("y" in letters, "m" in letters) for letters in fields}
    if np.isnat(times).any() or len(granularities) > 1:
        return [], {}
    names = [name for name in formats.values() if name != "ISO8601"]
    reading = TimeReading(names[0] if names else "ISO8601", times)
    if fields[0] and "y" not in fields[0]:
        return list_new_year_readings(reading), formats
    return list_century_readings(reading, has_short_year), formats


def _infer_valid_format(value: str, order: str) -> str | None:
    """Return the format of `value` in a field `order`, or None if it is not a date or time."""
    date = re.sub(rf"(?i)t?{CLOCK_PATTERN}$", "", value)
    if "%" in value or ":" in date:
        return None
    time_format = infer_format(value, order)
    if time_format == "ISO8601":
        return time_format
    numbers = re.findall(r"\d+", date)
    fields = _list_fields(time_format)
    words = re.findall(r"(?<![%A-Za-z])[A-Za-z]+", time_format.partition("%H")[0])
    if any(len(number) not in (1, 2, 4) for number in numbers):
        return None
    if fields in ("ymd", "dmy", "mdy"):
        return time_format
    if fields in ("ym", "my", "md", "dm") or (
        fields == "m" and re.search(f"(?i){MONTH_PATTERN}", date)
    ):
        return None if set(words) - {"st", "nd", "rd", "th"} else time_format
    return None if date else time_format


def _list_fields(time_format: str) -> str:
    """Return the date fields of `time_format` in order, as the letters y, m and d."""
    if time_format == "ISO8601":
        return "ymd"
    return "".join(re.findall(r"%([YymbBd?])", time_format)).translate(_DIRECTIVES_TO_FIELDS)


def _is_unconventional(reading: TimeReading) -> bool:
    """Return whether `reading` parses 15-Jan-20 as year 15, though its days resemble years."""
    if not re.search("%y.*%[bB].*%d", reading.time_format):
        return False
    days = reading.values.astype("M8[D]") - reading.values.astype("M8[M]")
    return len(np.unique(days)) <= max(
        _MAX_YEAR_LIKE_DAYS, len(np.unique(extract_years(reading.values)))
    )


def _read_periods(values: list[str]) -> list[TimeReading]:
    """Return readings that sort periods of one unit by year and index. The times are sort keys."""
    matches = []
    for value in values:
        candidates = (re.fullmatch(pattern, value.lower()) for pattern in _PERIOD_PATTERNS)
        match = next(filter(None, candidates), None)
        if match is None:
            return []
        matches.append(match.groupdict())
    if len({(match.get("unit"), "index" in match, "year" in match) for match in matches}) > 1:
        return []
    seasons = [match for match in matches if match.get("end")]
    if any((int(match["end"]) - int(match["year"])) % 100 != 1 for match in seasons):
        return []
    years = np.array([int(match.get("year", 2000)) for match in matches])
    has_short_year = years < 100
    years[has_short_year] += 2000
    offsets = [8 * int(match.get("index", 0)) + int(match.get("day") or 0) for match in matches]
    times = (years - 1970).astype("M8[Y]") + np.array(offsets, dtype="m8[us]")
    return list_century_readings(TimeReading("periods", times), has_short_year)
