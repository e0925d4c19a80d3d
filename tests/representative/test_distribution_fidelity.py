"""Distribution fidelity: the subset matches the table's statistics better than a random sample."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import rankdata
from sklearn.metrics import log_loss
from statistical import Measured, assert_above, assert_below, assert_between, get_seeds
from synthetic import make_noisy_interaction, select_indices

from densel import RepresentativeSampler, StratifiedSampler
from densel.representative import selection

LIGHTGBM_PARAMS = {"n_estimators": 40, "num_leaves": 15, "verbose": -1, "n_jobs": 1}
TARGETS = {
    "skewed": lambda signal, rng: np.exp(0.6 * signal + 0.5 * rng.normal(size=len(signal))),
    "zero-inflated": lambda signal, rng: (
        (signal - 2.5 > rng.logistic(size=len(signal))) * rng.gamma(1, 2000, len(signal))
    ),
    "discrete": lambda signal, rng: rng.poisson(np.exp(signal.clip(-3, 3) / 2)).astype(float),
    "noisy": lambda signal, rng: 0.3 * signal + rng.standard_t(5, len(signal)),
    "noisy classes": lambda signal, rng: np.digitize(
        signal + rng.logistic(size=len(signal)), [-1, 3]
    ),
}


class SimulatedTable:
    """A table with one of the `TARGETS`, and each row's loss under an independent model."""

    def __init__(self, target, seed, n_rows=12_000):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2 * n_rows, 5))
        X[:, 3] = np.exp(X[:, 3] / 2 + X[:, 0] / 3)
        X[:, 4] = (X[:, 4] + X[:, 1]).round()
        y = TARGETS[target](X[:, 0] + X[:, 1] * X[:, 2] / 2, rng)
        self.X, self.y = X[:n_rows], y[:n_rows]
        is_classification = y.dtype.kind == "i"
        self.task = "classification" if is_classification else "regression"
        independent_model = (LGBMClassifier if is_classification else LGBMRegressor)(
            **LIGHTGBM_PARAMS
        )
        independent_model.fit(X[n_rows:], y[n_rows:])
        if is_classification:
            self.losses = -np.log(
                independent_model.predict_proba(self.X)[np.arange(n_rows), self.y]
            )
        else:
            self.losses = np.abs(independent_model.predict(self.X) - self.y)

    def compute_errors(self, rows, weights, subgroup=slice(None)):
        """Return the errors of the weighted `rows` in the statistics of `subgroup`."""
        shares = np.bincount(rows, weights, len(self.y))[subgroup]
        X, y, losses = self.X[subgroup], self.y[subgroup], self.losses[subgroup]
        excess_weights = shares / shares.sum() - 1 / len(y)

        def compute_ks_distance(values):
            return np.abs(
                np.bincount(np.unique(values, return_inverse=True)[1], excess_weights).cumsum()
            ).max()

        deciles = [
            np.digitize(column, np.quantile(column, np.arange(1, 10) / 10)) for column in X.T
        ]
        standardized = (X - X.mean(axis=0)) / X.std(axis=0)
        centred = y - y.mean()
        return pd.Series(
            {
                "columns": np.mean([compute_ks_distance(column) for column in X.T]),
                "covariances": np.linalg.norm((standardized.T * excess_weights) @ standardized),
                "difficulty": excess_weights @ losses,
                "target": compute_ks_distance(y),
                "mean": excess_weights @ y,
                "variance": excess_weights @ centred**2,
                "subgroups": np.linalg.norm(
                    np.concatenate(
                        [np.bincount(bins, excess_weights * centred) for bins in deciles]
                    )
                ),
            }
        )

    def compute_baseline_errors(self, size, subgroup=slice(None)):
        """Return the root mean square of `compute_errors` over simple random samples."""
        rng = np.random.default_rng(0)
        rows = np.arange(len(self.y))[subgroup]
        sample_errors = [
            self.compute_errors(rng.choice(rows, size, False), None, subgroup) for _ in range(20)
        ]
        return np.sqrt(np.square(pd.DataFrame(sample_errors)).mean())


@cache
def make_table(target):
    return SimulatedTable(target, seed=list(TARGETS).index(target))


@cache
def compute_baseline_errors(target, size):
    return make_table(target).compute_baseline_errors(size)


def compute_error_ratios(target, mode, seed):
    """Return each error of a subset, divided by its root mean square for random samples."""
    table = make_table(target)
    size = 5000 if mode == "large" else 400
    sampler = RepresentativeSampler(
        size=size, task=table.task, weighted=mode == "weighted", random_state=seed
    )
    if mode == "in parts":  # The parts have different targets, and are searched separately.
        order = np.argsort(table.y, kind="stable")
        parts = [(table.X[rows], table.y[rows]) for rows in np.array_split(order, 3)]
        with patch.object(selection, "MAX_ROWS_IN_MEMORY_BOUNDS", (6000, 6000)):
            rows = order[sampler.fit_parts(parts).sample_indices_]
    else:
        rows = sampler.fit(table.X, table.y).sample_indices_
    return table.compute_errors(rows, sampler.sample_weight_) / compute_baseline_errors(
        target, size
    )


# Target, mode, seed count, and the largest error ratio of one subset.
CASES = [
    ("skewed", "small", 3, Measured(0.685, 0.088)),
    ("skewed", "large", 12, Measured(0.604, 0.169)),
    ("skewed", "weighted", 1, Measured(0.568, 0.048)),
    ("skewed", "in parts", 2, Measured(0.686, 0.055)),
    ("zero-inflated", "small", 2, Measured(0.739, 0.060)),
    ("zero-inflated", "large", 2, Measured(0.463, 0.103)),
    ("zero-inflated", "weighted", 2, Measured(0.592, 0.069)),
    ("zero-inflated", "in parts", 5, Measured(0.764, 0.084)),
    ("discrete", "small", 2, Measured(0.606, 0.079)),
    ("discrete", "large", 8, Measured(0.558, 0.169)),
    ("discrete", "weighted", 1, Measured(0.576, 0.058)),
    ("discrete", "in parts", 3, Measured(0.661, 0.095)),
    ("noisy", "small", 1, Measured(0.498, 0.053)),
    ("noisy", "large", 2, Measured(0.366, 0.064)),
    ("noisy", "weighted", 2, Measured(0.568, 0.072)),
    ("noisy", "in parts", 2, Measured(0.722, 0.058)),
    ("noisy classes", "small", 1, Measured(0.607, 0.060)),
    ("noisy classes", "large", 2, Measured(0.449, 0.095)),
    ("noisy classes", "weighted", 1, Measured(0.594, 0.044)),
    ("noisy classes", "in parts", 2, Measured(0.667, 0.061)),
]


@pytest.mark.parametrize(
    ("target", "mode", "seed_count", "measured"), CASES, ids=[f"{t}-{m}" for t, m, *_ in CASES]
)
def test_errors_are_below_those_of_a_random_sample(target, mode, seed_count, measured):
    ratios = [compute_error_ratios(target, mode, seed) for seed in get_seeds(seed_count)]
    assert_below(np.abs(ratios).max(axis=1), measured, limit=1)


@pytest.mark.parametrize(
    ("weighted", "measured"),
    [
        (False, Measured([0.679, 0.520, 0.377], [0.035, 0.094, 0.149])),
        (True, Measured([0.646, 0.631, 0.643], [0.049, 0.098, 0.215])),
    ],
)
def test_balanced_subset_has_small_errors_within_each_class(weighted, measured):
    table = SimulatedTable("noisy classes", 0)
    statistics = ["columns", "covariances", "difficulty"]
    baselines = [table.compute_baseline_errors(300, table.y == label) for label in range(3)]
    rms_ratios = []
    for seed in get_seeds(3):
        sampler = RepresentativeSampler(
            size=900, balance=True, weighted=weighted, random_state=seed
        )
        rows = sampler.fit(table.X, table.y).sample_indices_
        assert sampler.class_counts_.tolist() == [300, 300, 300]
        ratios = [
            table.compute_errors(rows, sampler.sample_weight_, table.y == label) / baselines[label]
            for label in range(3)
        ]
        rms_ratios.append(np.sqrt(np.square(pd.DataFrame(ratios)[statistics]).mean()))
    assert_below(rms_ratios, measured)


def test_quantile_interval_coverage_matches_a_random_sample():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 2))
    y = X[:, 0] + rng.normal(size=30_000)

    def compute_coverage(seed, sampler_class):
        rows = select_indices(X[:20_000], y[:20_000], seed, sampler_class, size=1000)
        models = (
            LGBMRegressor(objective="quantile", alpha=a, **LIGHTGBM_PARAMS) for a in (0.1, 0.9)
        )
        low, high = (model.fit(X[rows], y[rows]).predict(X[20_000:]) for model in models)
        return np.mean((low < y[20_000:]) & (y[20_000:] < high))

    baseline = np.mean([compute_coverage(seed, StratifiedSampler) for seed in range(4)])
    coverages = np.array([compute_coverage(seed, RepresentativeSampler) for seed in get_seeds(1)])
    assert_between(coverages - baseline, Measured(0.0306, 0.0039), low=-0.01)


def test_low_variance_region_preserves_its_mean_error():
    """As with prices, the errors of a few large values dominate the total error."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24_000, 5))
    level = 2 * np.tanh(X[:, 0] / 1.5) + X[:, 1] / 4 + X[:, 2] * X[:, 3] / 10
    y = np.exp(level + rng.normal(0, 0.08, len(X)))
    y_pred = LGBMRegressor(verbose=-1, n_jobs=1).fit(X[16_000:], y[16_000:]).predict(X[:16_000])
    errors = np.abs(y[:16_000] - y_pred)
    is_low = y_pred < np.quantile(y_pred, 0.8)
    subsets = [select_indices(X[:16_000], y[:16_000], seed, size=800) for seed in get_seeds(4)]
    ratios = [errors[rows[is_low[rows]]].mean() / errors[is_low].mean() for rows in subsets]
    assert_between(ratios, Measured(1.002, 0.036))


def test_low_noise_target_preserves_its_fourth_moment():
    """Errors are largest at extreme targets, so the search is biased toward them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(16_000, 5))
    y = X[:, 0] + X[:, 1] + rng.normal(0, 0.05, len(X))
    ratios = [
        np.mean(y[select_indices(X, y, seed, size=600)] ** 4) / np.mean(y**4)
        for seed in get_seeds(3)
    ]
    assert_between(ratios, Measured(0.986, 0.0133))


def make_zero_inflated_table(column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, column_count))
    return X, (X[:, 0] - 3.3 > rng.logistic(size=len(X))) * rng.gamma(1, np.exp(X[:, 1] / 3))


def test_zero_inflated_target_preserves_its_tail():
    X, y = make_zero_inflated_table(4)
    targets = [y[select_indices(X, y, seed, size=300)] for seed in get_seeds(4)]
    assert_between(np.std(targets, axis=1) / y.std(), Measured(0.980, 0.024))
    assert np.abs(np.count_nonzero(targets, axis=1) - 300 * np.mean(y > 0)).max() < 1


def test_few_large_errors_do_not_distort_covariances():
    """Only 15 of 300 targets are nonzero, and other rows could be biased to cancel them."""
    X, y = make_zero_inflated_table(5)
    errors = [
        np.cov(X[select_indices(X, y, seed, size=300)].T) - np.cov(X.T) for seed in get_seeds(4)
    ]
    baseline = np.sqrt(1.2 / 300)  # A variance's standard error is sqrt(2) times a covariance's.
    assert_below(
        np.sqrt(np.mean(np.square(errors), axis=(1, 2))) / baseline, Measured(0.449, 0.097)
    )


def test_outliers_do_not_distort_the_error_distribution():
    """Outliers dominate the residuals' moments, which then constrain nothing else."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 6))
    noise = rng.normal(size=len(X)) * np.where(rng.random(len(X)) < 0.01, 30, 0.3)
    y = X[:, 0] + X[:, 1] * X[:, 2] / 2 + noise
    y_pred = LGBMRegressor(**LIGHTGBM_PARAMS).fit(X[20_000:], y[20_000:]).predict(X[:20_000])
    errors = np.abs(y[:20_000] - y_pred)
    subsets = [select_indices(X[:20_000], y[:20_000], seed, size=400) for seed in get_seeds(16)]
    low, high = np.quantile(errors, [0.3, 0.9])
    assert_between(
        ((low < errors) & (errors < high))[subsets].mean(axis=1), Measured(0.600, 0.0247)
    )


@pytest.fixture(scope="module")
def noise_column_ranks():
    """For each seed, the selected rows' quantiles in the column that scales the noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 6))
    y = X[:, 0] + np.exp(X[:, 1]) * rng.normal(size=len(X))
    return rankdata(X[:, 1])[
        [select_indices(X, y, seed, size=2000) for seed in get_seeds(16)]
    ] / len(X)


def test_rows_do_not_drift_toward_high_noise(noise_column_ranks):
    """The students reward noisy rows in every round, which outweighs a fixed column weight."""
    quantiles = np.arange(1, 20) / 20
    errors = np.mean(noise_column_ranks[..., None] <= quantiles, axis=1) - quantiles
    baseline_variances = quantiles * (1 - quantiles) / noise_column_ranks.shape[1]
    assert_below(
        np.sqrt(np.mean(errors**2 / baseline_variances, axis=1)), Measured(0.301, 0.094), limit=1
    )


def test_tail_bias_of_the_noise_column_is_bounded(noise_column_ranks):
    """The students do not reward low-noise rows, and a tail bin holds more than 1% of rows.

    The sampler is biased here: the lowest and highest 1% of rows get 0.78% and 1.20% of the subset.
    The bounds only keep that bias from growing. Without `ranks`, the lowest get 0.52%.
    """
    assert_above(np.mean(noise_column_ranks < 0.01, axis=1), Measured(0.0078, 0.0013, 60))
    assert_below(np.mean(noise_column_ranks > 0.99, axis=1), Measured(0.0120, 0.0018, 60))


def compute_local_errors(X, values, subsets):
    """Return each subset's error in the means of `values` over smooth regions of `X`.

    The unit is a random sample's root mean square error.
    """
    rng = np.random.default_rng(1)
    local = values[:, None] * np.cos(X @ rng.normal(0, 0.6, (X.shape[1], 60)) + np.arange(60))
    errors = [local[rows].mean(axis=0) - local.mean(axis=0) for rows in subsets]
    baseline_variance = local.var(axis=0).mean() * (1 / len(subsets[0]) - 1 / len(X))
    return np.sqrt(np.mean(np.square(errors), axis=1) / baseline_variance)


@pytest.mark.parametrize(
    ("outlier_share", "measured"),
    [
        (0, Measured([0.567, 0.427], [0.087, 0.048])),
        (0.01, Measured([0.603, 0.709], [0.093, 0.082])),
    ],
)
def test_subgroups_preserve_their_median_and_spread(outlier_share, measured):
    """A subgroup's mean can be correct while its median is biased or its spread is too small."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(16_000, 6))
    noise = rng.normal(size=len(X)) * np.where(rng.random(len(X)) < outlier_share, 100, 1)
    y = X[:, 0] + X[:, 1] * X[:, 2] / 2 + noise
    subsets = [select_indices(X, y, seed, size=5000) for seed in get_seeds(3)]
    median_errors = compute_local_errors(X, np.sign(noise), subsets)
    spread_errors = compute_local_errors(X, rankdata(np.abs(noise)) / len(X) - 0.5, subsets)
    assert_below(np.column_stack([median_errors, spread_errors]), measured, limit=1)


def test_rows_far_from_a_noiseless_boundary_are_selected():
    """They add nothing to the vote, and trees cannot distinguish them from other easy rows."""
    X = np.random.default_rng(0).normal(size=(20_000, 6))
    margins = X[:, 0] + X[:, 1] * X[:, 2] / 2
    subsets = [select_indices(X, margins > 0, seed, size=1000) for seed in get_seeds(3)]
    depths = rankdata(np.abs(margins)) / len(X)
    assert_between(
        np.mean(depths[subsets] > 0.65, axis=1), Measured(0.3386, 0.0045), low=0.32, high=0.38
    )
    assert_below(compute_local_errors(X, depths - 0.5, subsets), Measured(0.627, 0.090), limit=1)


def test_local_difficulty_is_preserved_with_long_tailed_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 6))
    signal = X[:, 0] + X[:, 1] * X[:, 2] / 2
    y = signal > rng.logistic(size=len(X))
    X = np.exp(X)
    subsets = [select_indices(X, y, seed, size=2000) for seed in get_seeds(2)]
    difficulty = rankdata(np.where(y, -signal, signal)) / len(X) - 0.5
    errors = compute_local_errors((X - X.mean(axis=0)) / X.std(axis=0), difficulty, subsets)
    assert_below(errors, Measured(0.375, 0.038), limit=0.75)


def test_noiseless_target_preserves_its_mean_error():
    X = np.random.default_rng(0).normal(size=(30_000, 6))
    y = X[:, 0] + X[:, 1] * X[:, 2] / 2 + np.sin(3 * X[:, 3])
    y_pred = LGBMRegressor(**LIGHTGBM_PARAMS).fit(X[20_000:], y[20_000:]).predict(X[:20_000])
    errors = np.abs(y[:20_000] - y_pred)
    subsets = [select_indices(X[:20_000], y[:20_000], seed, size=2000) for seed in get_seeds(8)]
    z_scores = (errors[subsets].mean(axis=1) - errors.mean()) / (errors.std() / np.sqrt(2000))
    measured = Measured(0.435, 0.348)  # The selected rows are harder, by 0.4 standard errors.
    assert_below(z_scores, measured)
    assert_above(z_scores, measured, limit=-1)


def test_weighted_subset_preserves_the_variances_of_long_tailed_columns():
    """Outlying rows are easy to predict, so they would get low probabilities and large weights."""
    X, y = make_noisy_interaction(16_000)
    X = np.exp(X)
    errors = []
    for seed in get_seeds(3):
        sampler = RepresentativeSampler(size=5000, weighted=True, random_state=seed).fit(X, y)
        moments = np.average(X[sampler.sample_indices_] ** 2, 0, sampler.sample_weight_)
        errors.append(moments - np.mean(X**2, axis=0))
    baseline_variances = np.var(X**2, axis=0) * (1 / 5000 - 1 / len(X))
    assert_below(
        np.sqrt(np.mean(np.square(errors) / baseline_variances, axis=1)),
        Measured(0.159, 0.052),
        limit=0.5,
    )


def test_design_effect_of_a_small_weighted_subset_is_below_two():
    """Without noise few rows are hard, and the many easy ones would get large weights."""
    X = np.random.default_rng(0).normal(size=(12_000, 4))
    y = X[:, 0] > X[:, 1] * X[:, 2]
    samplers = [
        RepresentativeSampler(size=400, weighted=True, random_state=seed).fit(X, y)
        for seed in get_seeds(1)
    ]
    assert_below(
        [np.mean(sampler.sample_weight_**2) for sampler in samplers],
        Measured(1.631, 0.011),
        limit=2,
    )


@pytest.mark.parametrize("leak", ["id", "copy"])
def test_class_leak_does_not_harm_a_model_without_the_column(leak):
    X, y = make_noisy_interaction(12_000)
    X_test, y_test = make_noisy_interaction(12_000, seed=1)
    column = np.argsort(np.argsort(y)) if leak == "id" else y + 0.1 * X_test[:, 0]

    def compute_loss(seed, sampler_class):
        rows = select_indices(np.column_stack([X, column]), y, seed, sampler_class, size=600)
        return log_loss(
            y_test, LGBMClassifier(**LIGHTGBM_PARAMS).fit(X[rows], y[rows]).predict_proba(X_test)
        )

    baseline = np.mean([compute_loss(seed, StratifiedSampler) for seed in range(8)])
    ratios = [compute_loss(seed, RepresentativeSampler) / baseline for seed in get_seeds(4)]
    assert_below(ratios, Measured(0.953, 0.011))


def test_continuous_leak_does_not_harm_a_model_without_the_column():
    """Leak detection gains only about one standard deviation here; test_teacher.py checks it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24_000, 4))
    y = 2 * X[:, 0] * X[:, 1] + X[:, 2] + rng.logistic(size=len(X))
    X_leaky = np.column_stack([X, y.argsort().argsort()])

    def compute_loss(seed, sampler_class):
        rows = select_indices(X_leaky[:12_000], y[:12_000], seed, sampler_class, size=600)
        y_pred = LGBMRegressor(**LIGHTGBM_PARAMS).fit(X[rows], y[rows]).predict(X[12_000:])
        return np.mean(np.square(y_pred - y[12_000:]))

    baseline = np.mean([compute_loss(seed, StratifiedSampler) for seed in range(8)])
    ratios = [compute_loss(seed, RepresentativeSampler) / baseline for seed in get_seeds(10)]
    assert_below(ratios, Measured(0.959, 0.033))
