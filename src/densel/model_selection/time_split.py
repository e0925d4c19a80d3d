"""Chronological splits: parts of specified sizes, and the test periods of an evaluation."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from densel.messages import select_wording
from densel.model_selection.boundaries import find_boundaries
from densel.preprocessing.text.time_readings import NUMBER_FORMAT, TimeReading
from densel.preprocessing.text.times import describe_column, iterate_time_readings


def split_by_time(times: pd.Series, counts: list[int], time_format: str | None) -> np.ndarray:
    """Return each row's part, with sizes as close to `counts` as possible and none empty.

    Part 0 gets the earliest rows, and rows with equal `times` are in the same part.
    """

    def assign_parts(ranks: np.ndarray) -> np.ndarray:
        block_sizes = np.bincount(ranks)
        if len(block_sizes) < len(counts):
            raise ValueError(
                f"{len(counts)} parts need as many distinct times, but {describe_column(times)} "
                f"has {len(block_sizes):,}."
            )
        return np.searchsorted(find_boundaries(block_sizes, counts), ranks, side="right")

    _, parts = rank_times(times, time_format, assign_parts)
    return parts


def split_into_periods(
    times: pd.Series, n_periods: int, test_fraction: float, time_format: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Divide the latest `test_fraction` of the rows into up to `n_periods` equal test periods.

    Return each row's rank among the distinct `times`, and its period. Period 0 holds the earlier
    rows, which are never tested. Rows with equal times are in the same period.
    """
    start_quantiles = 1 - test_fraction + test_fraction * np.arange(n_periods) / n_periods

    def assign_periods(ranks: np.ndarray) -> np.ndarray:
        start_ranks = np.unique(np.quantile(ranks, start_quantiles, method="higher").clip(min=1))
        return np.searchsorted(start_ranks, ranks, side="right")

    ranks, periods = rank_times(times, time_format, assign_periods)
    if not periods.any():
        raise ValueError(
            f"Every row has the same time, {str(times.iloc[0])!r}, in "
            f"{select_wording('times', 'the --time column')}, so there are no later test rows."
        )
    return ranks, periods


def rank_times(
    times: pd.Series, time_format: str | None, assign_parts: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's rank among the distinct `times`, and `assign_parts` of those ranks.

    Raise ValueError if another plausible format of `times` gives different parts.
    """
    readings = iterate_time_readings(times, time_format)
    preferred = next(readings)
    ranks = pd.factorize(preferred.values, sort=True)[0]
    parts = assign_parts(ranks)
    for alternative in readings:
        part_differs = assign_parts(pd.factorize(alternative.values, sort=True)[0]) != parts
        if part_differs.any():
            raise ValueError(_describe_ambiguity(times, preferred, alternative, part_differs))
    return ranks, parts


def _describe_ambiguity(
    times: pd.Series, preferred: TimeReading, alternative: TimeReading, part_differs: np.ndarray
) -> str:
    """Return the error message for two readings of `times` that give different splits."""
    # The example is a row whose value differs between the readings, and if possible its part too.
    value_differs = (
        preferred.values.dtype != alternative.values.dtype or preferred.values != alternative.values
    )
    index = int(np.argmax(2 * value_differs + part_differs))
    parameter = select_wording("time_format", "--time-format")
    if preferred.time_format == alternative.time_format:
        advice = f"{parameter} cannot distinguish them, so write dates as 2024-01-31."
    else:
        advice = f"Pass the column's format as {parameter}."
    return (
        f"The value {str(times.iloc[index])!r} in row {times.index[index]} of "
        f"{describe_column(times)} could be {_describe_value(preferred, index)} or "
        f"{_describe_value(alternative, index)}, which give different splits. {advice}"
    )


def _describe_value(reading: TimeReading, index: int) -> str:
    """Return the number or date of row `index`, followed by the format that it was parsed with."""
    value = reading.values[index]
    text = value if reading.time_format == NUMBER_FORMAT else value.astype("M8[D]")
    return f"{text} ({reading.time_format})"
