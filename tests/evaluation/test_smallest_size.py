"""Tests of `smallest_size`."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from statistical import (
    Measured,
    assert_below,
    assert_between,
    assert_rate_at_most,
    get_seed,
    get_seeds,
)

from densel import StratifiedSampler, smallest_size

N_COLUMNS = 20
OLS_PARAMS = {"estimator": LinearRegression(), "sampler": "random", "scoring": "r2"}


def make_linear_data(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, N_COLUMNS))
    return X, X[:, 0] + rng.normal(size=n_rows)


def compute_expected_loss(size, n_rows):
    """Return the theoretical loss of R² for least squares, if half the variance is noise."""
    return 0.5 * (N_COLUMNS + 1) * (1 / (size - N_COLUMNS - 2) - 1 / (n_rows - N_COLUMNS - 2))


@pytest.mark.parametrize(
    ("n_rows", "n_runs", "measured"),
    [(12_000, 20, Measured(0.626, 0.151)), (130_000, 10, Measured(0.750, 0.361))],
)
def test_size_meets_tolerance_within_twice_the_optimum_and_ten_fits(n_rows, n_runs, measured):
    sizes = [
        smallest_size(*make_linear_data(n_rows, n), random_state=n, **OLS_PARAMS)
        for n in get_seeds(n_runs)
    ]
    # The bound may fail in 10% of runs. benchmarks/cost.py measures that rate on more runs.
    assert_rate_at_most([compute_expected_loss(size, n_rows) > 0.01 for size in sizes], 0.1)
    assert_rate_at_most([compute_expected_loss(size / 2, n_rows) <= 0.01 for size in sizes], 0.2)
    # Counts of so few runs have little power, so the mean loss is bounded too.
    assert_between([compute_expected_loss(size, n_rows) / 0.01 for size in sizes], measured)
    assert all(size.fits <= 10 and size.loss < size.bound <= 0.01 for size in sizes)


def test_returned_size_was_tested_in_every_fold():
    tested_sizes = []

    class RecordingSampler(StratifiedSampler):
        def fit_resample(self, X, y):
            tested_sizes.append(self.size)
            return super().fit_resample(X, y)

    X, y = make_linear_data(3000)
    size = smallest_size(X, y, 0.03, **OLS_PARAMS | {"sampler": RecordingSampler()})
    assert tested_sizes.count(size) == 5
    assert len(clone(StratifiedSampler(size=size)).fit(X, y).sample_indices_) == size


def test_n_rows_accounts_for_rows_outside_the_sample():
    size = smallest_size(
        *make_linear_data(3000), 0.005, n_rows=300_000, random_state=get_seed(), **OLS_PARAMS
    )
    assert_below(compute_expected_loss(size, 300_000) / 0.005, Measured(0.003, 0.002), limit=1)
    assert "the share that was enough" in size.description
    X, y = make_linear_data(30_000)
    sizes = [
        smallest_size(X, y, 0.02, n_rows=300_000, random_state=n, **OLS_PARAMS)
        for n in get_seeds(10)
    ]
    assert_between(
        [compute_expected_loss(size, 300_000) / 0.02 for size in sizes], Measured(0.60, 0.20)
    )


def test_small_test_set_without_errors_cannot_bound_the_loss():
    X = make_linear_data(100)[0][:, :2]
    y = np.arange(100) % 2
    X[:, 0] += 100 * y
    with pytest.raises(ValueError, match=r"loses 0\.0000 .* at most 0\.02"):
        smallest_size(X, y, estimator="LDA", sampler="random")


def test_failure_with_rare_class_suggests_weighted():
    X, y = make_linear_data(1500)
    with pytest.raises(ValueError, match=r"No subset size scores within.*weighted=True"):
        smallest_size(X, y > 3, 0.001, "linear", sampler="random")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"within": 0}, "positive number"),
        ({"sampler": "cnn"}, "must have a size parameter"),
        ({"estimator": ["linear", "booster"]}, "one sampler and one estimator"),
        ({"estimator": "kNN", "scoring": "roc_auc"}, "gives no probabilities"),
        ({"n_rows": 5}, "but X has 100"),
    ],
)
def test_invalid_argument_raises_value_error(params, message):
    X, y = make_linear_data(100)
    with pytest.raises(ValueError, match=message):
        smallest_size(X, y > 0, **params)
