"""Seeds and bounds for tests whose outcome depends on a seed or on the processor's rounding.

Each bound is a multiple of a standard error. A correct build fails one call of an assertion with
probability `ERROR_RATE`, and so fails a suite of up to 400 calls in under 1 run in 100. The
elements of an array share one call's rate. `pytest --seed-offset N` changes the seeds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

ERROR_RATE = 0.01 / 400

seed_offset = 0  # Set by conftest.py.


def get_seed(index=0):
    """Return seed number `index` of this run. Offsets that are 1,000 apart share no seed."""
    return seed_offset + index


def get_seeds(count):
    return range(get_seed(), get_seed(count))


def compute_critical_value(tail_count, df=np.inf):
    """Return the t quantile at which `tail_count` tails add up to `ERROR_RATE`."""
    return stats.t.isf(ERROR_RATE / tail_count, df)


def compute_standard_error(replicates):
    """Return the standard error of the mean along axis 0."""
    return np.std(replicates, axis=0, ddof=1) / np.sqrt(len(replicates))


def assert_close(actual, expected, standard_error, df=np.inf):
    """Fail if `actual` differs significantly from `expected`, in any element.

    `df` is the degrees of freedom of `standard_error`, and infinite if that is analytic.
    """
    __tracebackhide__ = True
    deviation = np.abs(np.subtract(actual, expected))
    tolerance = compute_critical_value(2 * deviation.size, df) * np.asarray(standard_error)
    assert np.all(deviation <= tolerance), f"{actual} is not within {tolerance} of {expected}"


def assert_mean_close(replicates, expected):
    """Two-sided t test along axis 0. It has little power with fewer than 10 replicates."""
    __tracebackhide__ = True
    standard_error = compute_standard_error(replicates)
    assert_close(np.mean(replicates, axis=0), expected, standard_error, df=len(replicates) - 1)


def assert_rate_at_most(events, probability):
    """One-sided exact binomial test of independent boolean `events`."""
    __tracebackhide__ = True
    max_count = stats.binom.isf(ERROR_RATE, len(events), probability)
    assert sum(events) <= max_count, f"{sum(events)} of {len(events)} exceed {max_count:.0f}"


class Measured(NamedTuple):
    """One replicate's mean and standard deviation on a correct build, over `seed_count` seeds.

    For a statistic that has no analytic standard error and is too slow to replicate 10 times in
    each run. Measure it again after a change that is meant to move it, never to fit one outcome.
    """

    mean: ArrayLike
    standard_deviation: ArrayLike
    seed_count: int = 20

    def compute_margin(self, replicate_count, side_count):
        """Return the half-width of the prediction interval for a mean of `replicate_count`."""
        critical_value = compute_critical_value(
            side_count * np.size(self.mean), self.seed_count - 1
        )
        scale = np.sqrt(1 / replicate_count + 1 / self.seed_count)
        return critical_value * scale * np.asarray(self.standard_deviation)


def assert_below(replicates, measured, limit=None):
    """Fail if the mean of `replicates` along axis 0 exceeds `limit`.

    `limit` defaults to the end of the prediction interval of `measured`. An explicit one must lie
    outside that interval, so that a correct build meets it at `ERROR_RATE`.
    """
    __tracebackhide__ = True
    _assert_bounded(replicates, measured, {1: limit})


def assert_above(replicates, measured, limit=None):
    """Like `assert_below`, for a lower limit."""
    __tracebackhide__ = True
    _assert_bounded(replicates, measured, {-1: limit})


def assert_between(replicates, measured, low=None, high=None):
    """Like `assert_below`, for two limits."""
    __tracebackhide__ = True
    _assert_bounded(replicates, measured, {-1: low, 1: high})


def _assert_bounded(replicates, measured, limits_by_sign):
    __tracebackhide__ = True
    replicates = np.atleast_1d(replicates)
    actual = replicates.mean(axis=0)
    print(f"Replicates: {replicates.tolist()}")  # `pytest -rP` shows them, for measuring again.
    margin = measured.compute_margin(len(replicates), len(limits_by_sign))
    for sign, limit in limits_by_sign.items():
        tightest_limit = measured.mean + sign * margin
        if limit is None:
            limit = tightest_limit
        elif np.any(sign * (limit - tightest_limit) < 0):
            raise ValueError(
                f"limit={limit} is tighter than {tightest_limit}, which {len(replicates)} "
                "replicates allow. Add replicates."
            )
        assert np.all(sign * (limit - actual) >= 0), f"{actual} is beyond {limit}; {measured}"
