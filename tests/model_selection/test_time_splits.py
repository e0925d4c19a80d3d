"""A split by time is chronological, or raises ValueError if the order is ambiguous."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from evaluation.quick_evaluation import evaluate_quickly, make_noisy_classification

from densel import smallest_size
from densel.model_selection.boundaries import find_boundaries
from densel.model_selection.time_split import rank_times, split_by_time

DAYS = pd.date_range("2019-11-03", periods=90, freq="9D")
MONTHS = pd.date_range("2019-03-01", periods=30, freq="MS")
QUARTERS = pd.period_range("1998Q3", periods=12, freq="Q")
WEEKS = pd.date_range("2020-10-19", periods=30, freq="7D")
MINUTES = pd.date_range("2020-12-01", periods=500, freq="187min")
UNPADDED_MONTHS = pd.Index([f"{month.year}.{month.month}" for month in MONTHS])


def assert_ordered(values, time_format=None):
    """Assert that the ascending values get ascending ranks after a shuffle."""
    order = np.random.default_rng(0).permutation(np.arange(len(values)).repeat(2))
    times = pd.Series(values, name="when").iloc[order]
    np.testing.assert_array_equal(rank_times(times, time_format, lambda ranks: ranks)[0], order)


UNAMBIGUOUS_TIMES = {
    **{
        pattern: DAYS.strftime(pattern)
        for pattern in (
            *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%Y", "%m/%d/%y"),
            *("%d%m%Y", "%m%d%Y", "%d%b%Y", "%b %d, %Y", "%A, %d %B %Y", "%Y-%j", "%Y%j"),
            *("%Y年%m月%d日", "%G-W%V-%u", " %Y-%m-%d "),
        )
    },
    **{
        pattern: MONTHS.strftime(pattern)
        for pattern in (
            *("%m.%Y", "%m/%Y", "%m-%Y", "%m%Y", "%Y.%m", "%Y-%m", "%Y%m", "%YM%m", "%b %Y"),
            *("%B %Y", "%Y %b", "%b%Y", "%b/%Y", "%d-%b-%y", "%d/%m/%Y"),
        )
    },
    **{
        pattern: MINUTES.strftime(pattern)
        for pattern in (
            *("%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%d%m%Y%H%M"),
            *("%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y-%m-%d %H:%M:%S UTC"),
        )
    },
    **{p: WEEKS.strftime(p) for p in ("%G-W%V", "%GW%V", "W%V %G", "%G-%V", "%V/%G", "%V.%G")},
    **{p: QUARTERS.strftime(p) for p in ("%YQ%q", "Q%q %Y", "%Y-Q%q", "%qQ%y", "Q%q FY%y")},
    "unpadded months": UNPADDED_MONTHS,
    "integer ddmmyyyy": DAYS.strftime("%d%m%Y").astype(int),
    "integer yyyymmdd": DAYS.strftime("%Y%m%d").astype(int),
    "integer yyyymm": (MONTHS - pd.DateOffset(years=10)).strftime("%Y%m").astype(int),
    "integer mmyyyy": MONTHS.strftime("%m%Y").astype("Int64"),
    "float mm.yyyy": MONTHS.strftime("%m.%Y").astype(float),
    "float32 mm.yyyy": MONTHS.strftime("%m.%Y").astype("float32"),
    "float yyyy.mm": MONTHS.strftime("%Y.%m").astype(float),
    "float ddmmyyyy": DAYS.strftime("%d%m%Y").astype(float),
    "categorical": pd.Categorical(MONTHS.strftime("%m.%Y"), ["x", *MONTHS.strftime("%m.%Y")]),
    "seasons": [f"{year}-{(year + 1) % 100:02}" for year in range(1987, 2015)],
    "short seasons": ["97/98", "98/99", "99/00", "00/01"],
    "long seasons": ["1987/1988", "1988/1989"],
    "month names": ["January", "Feb", "May", "July", "Sept", "November"],
    "ordinal days": ["March 1st, 2020", "March 22nd, 2020", "April 3rd, 2020"],
    "two-digit years": [f"03/17/{year % 100:02}" for year in range(1955, 2005, 2)],
    "mixed year widths": ["03/17/1925", "03/17/31", "03/17/45", "1950-03-17"],
    "clock times": ["9:30", "10:15", "23:00"],
    "offsets": ["2020-01-01T12:00+05:00", "2020-01-01T08:00Z"],
    "periods": QUARTERS,
    "quarters without a year": ["Q1", "Q2", "Q4"],
    "weekly periods as text": WEEKS.to_period("W").astype(str),
    "period objects": pd.period_range("2020-12-01", periods=9, freq="W").astype(object),
    "dates": DAYS.date,
    "zoned timestamps": DAYS.tz_localize("UTC"),
    "Arrow dates": pd.array(DAYS.date, "date32[pyarrow]"),
    "durations": DAYS - DAYS[0],
    "counter": np.arange(1500),
    "counter of six digits": np.arange(101_010, 101_290),
    "padded counter": [f"{index:06}" for index in range(10_101, 10_400)],
    "steps": np.arange(10_250, 13_000, 250),
    "checkpoints": [100, 250, 400, 1000],
    "weekly serial days": np.arange(40_101, 41_200, 7),
    "years": np.arange(1890, 2030, 3),
    "decimal years": np.arange(2019, 2022, 0.25),
    "decimal years as text": np.arange(2019.25, 2022, 0.25).astype(str),
    "year.quarter": [2020.1, 2020.2, 2020.3, 2020.4, 2021.1],
    "seconds": [1.25, 2.5, 3.1, 3.75, 11.9],
    "decimal commas": ["1,25", "1,5", "2,1"],
    "negative": [-5, -1, 3],
    "Unix seconds": MINUTES.as_unit("s").asi8,
    "Unix nanoseconds": (1_600_000_000_000_000_000 + np.arange(9)).astype(str),
}


@pytest.mark.parametrize("name", UNAMBIGUOUS_TIMES)
def test_unambiguous_times_get_calendar_order(name):
    assert_ordered(UNAMBIGUOUS_TIMES[name])


AMBIGUOUS_TIMES = [
    *((DAYS, pattern, str) for pattern in ("%y-%m-%d", "%d/%m/%y", "%d.%m.%y", "%y-%b-%d")),
    *((DAYS, pattern, dtype) for pattern in ("%d%m%y", "%m%d%y") for dtype in (str, int)),
    *((MONTHS, pattern, str) for pattern in ("%b-%y", "%m/%y", "%m.%y", "%m%y")),
    (MONTHS, "%m.%y", float),
    (MONTHS, "%m%y", int),
    (pd.date_range("1960", "2003", freq="YS"), "%y", int),
    (pd.DatetimeIndex(["2020-05-10", "2020-06-03", "2020-07-01"]), "%d%m%Y", int),
]


@pytest.mark.parametrize(("times", "pattern", "dtype"), AMBIGUOUS_TIMES)
def test_ambiguous_times_need_time_format(times, pattern, dtype):
    values = times.strftime(pattern).astype(dtype)
    with pytest.raises(ValueError, match=r"column 'when' could be .* or .*time_format"):
        assert_ordered(values)
    assert_ordered(values, pattern)


@pytest.mark.parametrize(
    ("values", "time_format"),
    [
        (UNPADDED_MONTHS, "%Y.%m"),
        (MONTHS.strftime("%Y.%m").astype(float), "%Y.%m"),
        (WEEKS.strftime("%G week %V"), "%Y week %V"),
        (DAYS.strftime("%Y-%d-%m"), "%Y-%d-%m"),
        (["Nov 30 10:00:00 2020", "Jan 05 09:00:00 2021"], "%b %d %H:%M:%S %Y"),
        (["03/17/55", "03/17/75", "03/17/99", "03/17/03"], "%m/%d/%y"),
        (["1.2021", "2.2020", "3.2019"], "number"),
        (DAYS, "%d/%m/%Y"),
    ],
)
def test_time_format_determines_order(values, time_format):
    assert_ordered(values, time_format)


@pytest.mark.parametrize(
    ("values", "time_format", "message"),
    [
        (UNPADDED_MONTHS.astype(float), None, "could be"),
        (UNPADDED_MONTHS.astype(float), "%Y.%m", r"2020-01-01 .* or 2020-10-01"),
        ([2021.8, 2021.9, 2021.1], None, "could be"),
        ([f"03/17/{year:02}" for year in range(100)], None, "write dates as"),
        (["Nov", "Dec", "Jan"], None, "could be"),
        ([*DAYS.strftime("%d%m%Y"), "31022020"], None, "'when', 31022020 is not a valid date"),
        ([*DAYS.strftime("%d.%m.%Y"), "soon"], None, "'soon' in row 90 of the time column 'when'"),
        ([*DAYS.strftime("%d.%m.%Y"), "today"], None, "'today' in row 90"),
        (["1", "2", "3", "x"], None, "'x' in row 3"),
        (["13/01/2020", "01/13/2020"], None, "neither a number nor a date"),
        (["2020-Q1", "2020-H2"], None, "neither a number nor a date"),
        (["15. Juni 2020", "15. Juli 2020"], None, "neither a number nor a date"),
        (["2020-01-05", "10:30"], None, "neither a number nor a date"),
        (["2020-01-05", "n/a"], None, "missing in row 1 of the time column 'when'"),
        (["1", ""], None, "missing in row 1"),
        ([1.5, np.nan], None, "missing in row 1"),
        (["05.2020", "2020.06"], "%m.%Y", "'2020.06' in row 1 .* does not match"),
        (["5/2020", "2020/6"], "%m/%Y", "'2020/6' in row 1 .* does not match"),
        ([1, 2], "dd/mm", "must be a strftime pattern"),
    ],
)
def test_unordered_times_raise_value_error(values, time_format, message):
    with pytest.raises(ValueError, match=message):
        assert_ordered(values, time_format)


def test_ambiguous_format_is_accepted_only_if_split_is_unaffected():
    times = pd.Series(["01/02/2020", "02/01/2020", "03/04/2021", "04/03/2021"], name="day")
    assert split_by_time(times, [2, 2], None).tolist() == [0, 0, 1, 1]
    expected = r"'0./0./2021'.* 'day' could be 2021-0.-0. \(%m/%d/%Y\) or 2021-0.-0. \(%d/%m/%Y\)"
    with pytest.raises(ValueError, match=expected):
        split_by_time(times, [3, 1], None)


def test_dominant_time_value_leaves_no_part_empty():
    times = pd.Series([0] * 400 + list(range(1, 101)))
    assert np.bincount(split_by_time(times, [350, 75, 75], None)).tolist() == [400, 50, 50]
    with pytest.raises(ValueError, match="3 parts need as many distinct times"):
        split_by_time(times.clip(upper=1), [350, 75, 75], None)


@pytest.mark.parametrize("seed", range(20))
def test_boundaries_match_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    n_parts = rng.integers(2, 5)
    sizes = np.ceil(rng.lognormal(1, 2, rng.integers(n_parts, 40))).astype(int)
    counts = rng.multinomial(sizes.sum(), rng.dirichlet(np.ones(n_parts))).tolist()
    totals = np.append(0, sizes.cumsum())
    cuts = [(0, *cut, len(sizes)) for cut in combinations(range(1, len(sizes)), n_parts - 1)]
    expected = np.square(np.diff(totals[np.array(cuts)]) - counts).sum(axis=1).min()
    actual = np.diff(totals[find_boundaries(sizes, counts)], prepend=0)
    assert actual.min() > 0 and np.square(actual - counts).sum() == expected


def test_evaluate_and_smallest_size_accept_time_format():
    X, y = make_noisy_classification(360)
    days = DAYS.repeat(4)
    times = days.strftime("%y-%m-%d")
    expected = evaluate_quickly(X, y, times=days).scores.score
    assert evaluate_quickly(X, y, times=times, time_format="%y-%m-%d").scores.score.equals(expected)
    with pytest.raises(ValueError, match=r"could be .*time_format"):
        evaluate_quickly(X, y, times=times)
    with pytest.raises(ValueError, match="does not match"):
        smallest_size(X, y, times=times, time_format="%Y")
    with pytest.raises(ValueError, match="time_format requires times"):
        evaluate_quickly(X, y, time_format="%Y")
