"""Parse time columns that look like numbers, such as 10052020, 03.2021 and 2021.10."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from densel.messages import select_wording
from densel.preprocessing.text.dates import parse_times
from densel.preprocessing.text.time_readings import (
    NUMBER_FORMAT,
    TimeReading,
    compute_year_gaps,
    extract_years,
    read_with_format,
)

_CLOCK_FORMATS = ("", "%H%M", "%H%M%S")
_YEAR_FIRST_FORMATS = ("%Y", "%Y%m", "%Y%m%d%H", *(f"%Y%m%d{clock}" for clock in _CLOCK_FORMATS))
"""Formats whose numeric order is the calendar order."""
_YEAR_LAST_FORMATS = (
    *("%m%Y", "%m.%Y", "%V%G", "%V.%G"),
    *(date + clock for date in ("%d%m%Y", "%m%d%Y") for clock in (*_CLOCK_FORMATS, "%H")),
)
_SHORT_YEAR_FORMATS = (
    *("%y", "%m%y", "%y%m", "%m.%y", "%y.%m", "%d.%m"),
    *(date + clock for date in ("%y%m%d", "%d%m%y", "%m%d%y") for clock in _CLOCK_FORMATS),
)
_UNPADDED_FORMATS = ("%Y.%m", "%G.%V", "%y.%m", "%d.%m", "%m.%d")
"""Formats whose last field may lack a leading zero, so that 2021.9 is before 2021.10."""
_VALID_YEARS = range(1700, 2200)
_SAMPLE_SIZE = 200
_MAX_COUNTER_STEP = 31
"""Monthly serial day numbers have steps up to this. Digit-encoded dates have larger steps."""
_MAX_SHORT_SPAN = 30
"""Most four-digit numbers parse as a month and a year, so their range in years is limited."""
_MIN_DATE_SHARE = 0.8
"""Where this share of the distinct numbers are dates with a full year, the rest are errors."""


def list_numeric_readings(numbers: np.ndarray, text: pa.Array | None) -> list[TimeReading]:
    """Return the plausible readings of `numbers`. `text` has their original strings, if any."""
    plain = TimeReading(NUMBER_FORMAT, numbers)
    extremes = [numbers.min(), numbers.max()]
    sample = np.unique(np.append(numbers[:: len(numbers) // _SAMPLE_SIZE + 1], extremes))
    if sample[0] < 0 or float(sample[-1]) >= 1e14:
        return [plain]
    if any(_compute_date_share(sample, time_format) == 1 for time_format in _YEAR_FIRST_FORMATS):
        return [plain]
    return (
        _read_year_last(numbers, sample)
        or _list_unpadded_readings(numbers, sample, text)
        or [plain, *_read_short_year(numbers, sample)]
    )


def read_numbers_with_format(
    numbers: np.ndarray, text: pa.Array | None, time_format: str
) -> list[TimeReading]:
    """Return the readings of `numbers` under `time_format`, with dropped zeros restored."""
    if not _has_unpadded_field(text):
        readings = _read_padded(numbers, time_format)
        if readings:
            return readings
    return _read_unpadded(numbers, text, time_format)


def _read_year_last(numbers: np.ndarray, sample: np.ndarray) -> list[TimeReading]:
    """Return the readings that end in a four-digit year. Raise ValueError for an invalid date.

    Plain numbers rarely all end in a year, so that reading is not offered as an alternative.
    """
    formats = [
        pattern
        for pattern in _YEAR_LAST_FORMATS
        if _compute_date_share(sample, pattern) >= _MIN_DATE_SHARE
    ]
    if not formats:
        return []
    distinct = np.sort(pd.unique(numbers))
    if _is_counter(distinct):
        return []
    readings = [reading for pattern in formats for reading in _read_padded(numbers, pattern)]
    # A format fits the sample, so the best-fitting format identifies the invalid value.
    if not readings:
        masks = {time_format: _is_valid_date(distinct, time_format) for time_format in formats}
        time_format = max(masks, key=lambda name: masks[name].sum())
        if masks[time_format].mean() >= _MIN_DATE_SHARE:
            setting = select_wording(
                f'time_format="{NUMBER_FORMAT}"', f"--time-format {NUMBER_FORMAT}"
            )
            raise ValueError(
                f"{distinct[masks[time_format].argmin()]} is not a valid date, but most values "
                f"have the format {time_format}. Correct it, or set {setting} for plain numbers."
            )
    return readings


def _read_short_year(numbers: np.ndarray, sample: np.ndarray) -> list[TimeReading]:
    """Return the readings of `numbers` under the two-digit-year formats that fit `sample`."""
    formats = [
        pattern for pattern in _SHORT_YEAR_FORMATS if _compute_date_share(sample, pattern) == 1
    ]
    if not formats or _is_counter(np.sort(pd.unique(numbers))):
        return []
    readings = []
    for time_format in formats:
        for reading in _read_padded(numbers, time_format):
            years = np.unique(extract_years(np.unique(reading.values)) % 100)
            span = 100 - compute_year_gaps(years).max()
            if time_format.count("%") != 2 or span <= _MAX_SHORT_SPAN:
                readings.append(reading)
    return readings


def _list_unpadded_readings(
    numbers: np.ndarray, sample: np.ndarray, text: pa.Array | None
) -> list[TimeReading]:
    """Return the readings in which the digits after the point are a field of their own."""
    if _count_decimals(sample) not in (1, 2) or sample[-1] >= _VALID_YEARS.stop:
        return []
    plain = TimeReading(NUMBER_FORMAT, numbers)
    has_years = sample[0] >= _VALID_YEARS.start
    if _has_unpadded_field(text):
        readings = [
            reading
            for pattern in _UNPADDED_FORMATS
            for reading in _read_unpadded(numbers, text, pattern)
        ]
        is_monthly = readings and readings[0].time_format == "%Y.%m" and has_years
        if is_monthly and not pc.match_substring(text, ".0").true_count:
            return readings[:1]
        return [plain, *readings] if readings else []
    is_padded = _compute_date_share(sample, "%Y.%m") == 1
    if has_years and not is_padded and _read_unpadded(sample, None, "%Y.%m"):
        return [plain, *_read_unpadded(numbers, text, "%Y.%m")]
    return []


def _has_unpadded_field(text: pa.Array | None) -> bool:
    """Return whether `text` has both fractions like .9 and .10, which decimals never do."""
    if text is None or not pc.ends_with(text, "0").true_count:
        return False
    return all(pc.match_substring_regex(text, end).true_count for end in (r"\.\d$", r"\.[1-9]0$"))


def _read_padded(numbers: np.ndarray, time_format: str) -> list[TimeReading]:
    """Return the readings of `numbers`, zero-padded to the field widths of `time_format`."""
    codes, distinct = pd.factorize(numbers)
    readings = read_with_format(format_numbers(distinct, time_format), time_format)
    return [reading.take(codes) for reading in readings]


def _read_unpadded(
    numbers: np.ndarray, text: pa.Array | None, time_format: str
) -> list[TimeReading]:
    """Return the readings of `text`, or else of the shortest decimal form of `numbers`."""
    if text is None:
        codes, distinct = pd.factorize(numbers)
        values = [np.format_float_positional(number, 6, trim="-") for number in distinct]
    else:
        encoded = text.dictionary_encode()
        codes, values = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    readings = read_with_format(pa.array(values), time_format)
    if readings and time_format.endswith(".%m"):
        readings += read_with_format(pa.array(_restore_octobers(values)), time_format)
    return [reading.take(codes) for reading in readings]


def _restore_octobers(values: list[str]) -> list[str]:
    """Rewrite 2021.1 as 2021.10 where its neighbors suggest that a float dropped the zero."""
    if any(value.endswith(".10") for value in values):
        return values
    present = set(values)

    def is_possible_october(value: str) -> bool:
        year, _, month = value.partition(".")
        months = {other for other in (2, 9, 11, 12) if f"{year}.{other}" in present}
        return month == "1" and bool(months & {11, 12} or months == {9})

    return [f"{value}0" if is_possible_october(value) else value for value in values]


def _is_counter(distinct: np.ndarray) -> bool:
    """Return whether the sorted `distinct` numbers have equal or small steps, like a counter."""
    steps = np.round(np.diff(distinct) * 10 ** _count_decimals(distinct))
    return bool((steps <= _MAX_COUNTER_STEP).all() or (len(steps) > 1 and np.ptp(steps) == 0))


def _count_decimals(numbers: np.ndarray) -> int:
    """Return the number of decimals that `numbers` need, up to 5."""
    return next((n for n in range(5) if _has_max_decimals(numbers, n).all()), 5)


def _has_max_decimals(numbers: np.ndarray, decimals: int) -> np.ndarray:
    """Return whether each number has at most `decimals` decimals, within its dtype's precision."""
    tolerance = 2 * np.finfo(numbers.dtype).eps if numbers.dtype.kind == "f" else 0
    return np.isclose(numbers.round(decimals), numbers, rtol=float(tolerance), atol=0)


def _compute_date_share(sample: np.ndarray, time_format: str) -> float:
    """Return the share of the sorted `sample` that is dates, or 0 if its digit count is wrong."""
    width, decimals = _measure_format(time_format)
    median, maximum = float(sample[len(sample) // 2]), float(sample[-1])
    if median >= 10**width or maximum < 10 ** (width - 2):
        return 0
    # A float drops a trailing zero, but 3.19 is not March 1900.
    sample_decimals = _count_decimals(sample)
    if sample_decimals < decimals - 1 or (sample_decimals and not decimals):
        return 0
    return float(_is_valid_date(sample, time_format).mean())


def _is_valid_date(numbers: np.ndarray, time_format: str) -> np.ndarray:
    """Return whether each number is a date under `time_format`, with a year in `_VALID_YEARS`."""
    times = parse_times(format_numbers(numbers, time_format), time_format)
    years = extract_years(times)
    return ~np.isnat(times) & (years >= _VALID_YEARS.start) & (years < _VALID_YEARS.stop)


def _measure_format(time_format: str) -> tuple[int, int]:
    """Return the number of characters that `time_format` writes before and after its point."""
    integer_part, _, fraction = datetime.datetime(2000, 10, 10).strftime(time_format).partition(".")
    return len(integer_part), len(fraction)


def format_numbers(numbers: np.ndarray, time_format: str) -> pa.Array:
    """Return `numbers` zero-padded to fit `time_format`, or null where they have more decimals."""
    width, decimals = _measure_format(time_format)
    length = width + decimals + 1 if decimals else width
    text = [f"{number:0{length}.{decimals}f}" for number in numbers.tolist()]
    return pa.array(text, mask=~_has_max_decimals(numbers, decimals))
