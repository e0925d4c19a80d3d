"""Readings (candidate interpretations) of a time column with two-digit or absent years."""

import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from densel.preprocessing.text.dates import parse_times

NUMBER_FORMAT = "number"
"""The `time_format` of plain numbers."""
_CENTURY = np.timedelta64(36_525, "D")
_MAX_FUTURE_YEARS = 25


class TimeReading(NamedTuple):
    """One interpretation of a time column: its sortable `values` under `time_format`."""

    time_format: str
    values: np.ndarray

    def take(self, indices: np.ndarray) -> TimeReading:
        """Return the reading of the rows at `indices`."""
        return TimeReading(self.time_format, self.values[indices])


def read_with_format(text: pa.Array, time_format: str) -> list[TimeReading]:
    """Return a reading for each plausible century, or [] unless all `text` has `time_format`."""
    times = parse_times(text, time_format)
    if np.isnat(times).any():
        return []
    has_short_year = np.full(len(times), "%y" in time_format)
    return list_century_readings(TimeReading(time_format, times), has_short_year)


def list_century_readings(reading: TimeReading, has_short_year: np.ndarray) -> list[TimeReading]:
    """Return `reading` with each plausible century for the rows in the mask `has_short_year`."""
    if not has_short_year.any():
        return [reading]
    years = extract_years(reading.values)
    short_years = years[has_short_year]
    readings = []
    for last_year in _list_last_years(np.unique(short_years % 100)):
        full_years = last_year - (last_year - short_years) % 100
        centuries = (full_years - short_years) // 100
        if not has_short_year.all():
            centuries += round((np.median(years[~has_short_year]) - np.median(full_years)) / 100)
        times = reading.values.copy()
        times[has_short_year] += centuries * _CENTURY
        readings.append(TimeReading(reading.time_format, times))
    return readings


def list_new_year_readings(reading: TimeReading) -> list[TimeReading]:
    """Return a `reading` without years, plus one that spans New Year if it has a long gap."""
    year = np.timedelta64(366, "D")
    distinct = np.unique(reading.values)
    gaps = np.diff(distinct, append=distinct[0] + year)
    if gaps.max() <= 2 * gaps[-1]:
        return [reading]
    last_time = distinct[gaps.argmax()]
    times = np.where(reading.values <= last_time, reading.values + year, reading.values)
    return [reading, TimeReading(reading.time_format, times)]


def extract_years(times: np.ndarray) -> np.ndarray:
    """Return the calendar year of each datetime64 in `times`."""
    return times.astype("M8[Y]").astype(np.int64) + 1970


def compute_year_gaps(short_years: np.ndarray) -> np.ndarray:
    """Return the gap from each of the sorted two-digit `short_years` to the next, modulo 100."""
    return np.diff(short_years, append=short_years[0] + 100)


def _list_last_years(short_years: np.ndarray) -> list[int]:
    """Return the full years in which a series of `short_years` may end, the most likely first.

    It ends before a gap comparable to the largest. It may also end in the present, unless that
    doubles its span.
    """
    this_year = datetime.date.today().year
    gaps = compute_year_gaps(short_years)
    is_plausible = 2 * gaps > gaps.max()
    latest_past = ((this_year - short_years) % 100).argmin()
    is_plausible[latest_past] |= 100 - gaps[latest_past] < 2 * (100 - gaps.max())
    order = np.argsort(-gaps, kind="stable")
    max_year = this_year + _MAX_FUTURE_YEARS
    return (max_year - (max_year - short_years[order[is_plausible[order]]]) % 100).tolist()
