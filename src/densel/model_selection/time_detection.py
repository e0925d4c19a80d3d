"""Detect a feature that holds dates, so that an evaluation can also test on the latest rows."""

import re
from typing import Any

import numpy as np
import pandas as pd

from densel.preprocessing.encoding import EncodedTable

_DEFAULT_DATE_SECONDS = pd.Timestamp("1900-01-01").timestamp()
"""The Unix time of the date that a time of day without a date is parsed to."""
_SECONDS_PER_DAY = 86_400
_TIME_NAME_PATTERN = re.compile(r"(?i)time|date|epoch|(^|[_ ])(ts|at)$")
_UNIX_SECONDS_RANGE = 3e8, 4e9
"""From 1979 to 2096."""


def find_time_feature(X: Any, table: EncodedTable) -> tuple[Any, np.ndarray] | None:
    """Return the name and values of the date column with the most distinct values, or None.

    `table` is the encoding of `X`. A missing date becomes -inf, so its row is never a test row.
    """
    encoder = table.encoder
    date_columns = {}
    for feature_index, column_index in enumerate(encoder.source_columns):
        name, kind = encoder.columns[column_index], encoder.kinds[column_index]
        if kind == "times":
            is_duration = pd.DataFrame(X).dtypes.iloc[column_index].kind == "m"
            latest = np.fmax.reduce(table.values[:, feature_index])
            is_time_of_day = 0 <= latest - _DEFAULT_DATE_SECONDS < _SECONDS_PER_DAY
            has_dates = not (is_duration or is_time_of_day)
        elif kind == "numbers" and _TIME_NAME_PATTERN.search(str(name)):
            has_dates = _is_unix_time(table.values[:, feature_index])
        else:
            has_dates = False
        if has_dates:
            date_columns[name] = np.nan_to_num(table.values[:, feature_index], nan=-np.inf)
    return max(date_columns.items(), key=lambda item: len(np.unique(item[1])), default=None)


def _is_unix_time(values: np.ndarray) -> bool:
    """Return whether `values` are plausible Unix times in s, ms, us or ns."""
    earliest, latest = np.fmin.reduce(values), np.fmax.reduce(values)
    low, high = _UNIX_SECONDS_RANGE
    return any(low * unit < earliest and latest < high * unit for unit in (1, 1e3, 1e6, 1e9))
