"""RepresentativeSampler's model quality, exact sizes, input types and parameter validation."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from naive.representative import compute_energy_distance
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from statistical import (
    Measured,
    assert_above,
    assert_below,
    assert_between,
    assert_close,
    get_seed,
    get_seeds,
)
from synthetic import make_gaussian_classes, make_noisy_interaction, select_indices

from densel import RepresentativeSampler, RepresentativeSplit, StratifiedSampler
from densel.representative import selection
from densel.representative.balancing.settings import compute_search_settings
from densel.representative.embedding import FeatureEmbedding

for_both_samplers = pytest.mark.parametrize(
    "sampler_class", [RepresentativeSampler, StratifiedSampler]
)


def test_knn_accuracy_exceeds_that_of_a_random_sample():
    X, y = load_digits(return_X_y=True)

    def compute_accuracy(seed, sampler_class):
        rows = 2 * select_indices(X[::2], y[::2], seed, sampler_class)
        return KNeighborsClassifier(3).fit(X[rows], y[rows]).score(X[1::2], y[1::2])

    baseline = np.mean([compute_accuracy(seed, StratifiedSampler) for seed in range(5)])
    gains = [compute_accuracy(seed, RepresentativeSampler) - baseline for seed in get_seeds(8)]
    assert_above(gains, Measured(0.0223, 0.0087))


@pytest.mark.parametrize(
    ("n_irrelevant", "measured"),
    [
        (0, Measured([0.0265, 0.0535], [0.0041, 0.0055])),
        (40, Measured([0.0165, 0.0365], [0.0056, 0.0049])),
    ],
)
def test_booster_accuracy_and_log_loss_beat_a_random_sample(n_irrelevant, measured):
    X, y = make_noisy_interaction(12_000)
    X_test, y_test = make_noisy_interaction(8000, seed=1)
    padded = np.hstack([X, np.random.default_rng(2).normal(size=(len(X), n_irrelevant))])

    def compute_scores(seed, sampler_class):
        rows = select_indices(padded, y, seed, sampler_class, size=500)
        model = LGBMClassifier(n_estimators=50, num_leaves=15, verbose=-1, n_jobs=1)
        probabilities = model.fit(X[rows], y[rows]).predict_proba(X_test)
        return np.mean(probabilities.argmax(axis=1) == y_test), -log_loss(y_test, probabilities)

    baseline = np.mean([compute_scores(seed, StratifiedSampler) for seed in range(4)], axis=0)
    gains = [compute_scores(seed, RepresentativeSampler) - baseline for seed in get_seeds(2)]
    assert_above(gains, measured)


def test_regression_beats_a_random_sample():
    X, y = make_friedman1(9000, 6, noise=1, random_state=0)

    def compute_error(seed, sampler_class):
        rows = select_indices(X[:6000], y[:6000], seed, sampler_class, size=300)
        model = HistGradientBoostingRegressor(max_iter=50).fit(X[rows], y[rows])
        return np.std(model.predict(X[6000:]) - y[6000:])

    baseline = np.mean([compute_error(seed, StratifiedSampler) for seed in range(3)])
    ratios = [compute_error(seed, RepresentativeSampler) / baseline for seed in get_seeds(7)]
    assert_below(ratios, Measured(0.946, 0.022), limit=1)


@for_both_samplers
def test_integer_regression_target_preserves_its_mean(sampler_class):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    y = rng.exponential(30, 20_000).round().astype(int)
    subsets = [
        select_indices(X, y, seed, sampler_class, size=0.02, task="regression")
        for seed in get_seeds(1)
    ]
    # Measured for StratifiedSampler, which has the larger variance.
    assert_between(y[subsets].mean(axis=1) / y.mean(), Measured(0.998, 0.0047), low=0.95, high=1.05)


@for_both_samplers
@pytest.mark.parametrize(
    ("y", "params", "message"),
    [
        (None, {"task": "regression"}, "y is None"),
        (None, {"balance": True}, "there is no target"),
        (np.arange(20) / 3, {"size": {1: 2}}, "the target is continuous"),
        (["a", "b"] * 10, {"task": "regression"}, "one number per row"),
        ([*np.arange(19) / 3, np.nan], {}, "missing or infinite in row 19"),
        ([0, 1] * 10, {"task": "ranking"}, "task must be"),
        ([0, 1] * 10, {"size": {0: 2}, "balance": True}, "not both"),
    ],
)
def test_inconsistent_target_and_parameters_raise_value_error(sampler_class, y, params, message):
    with pytest.raises(ValueError, match=message):
        select_indices(make_gaussian_classes(20)[0], y, sampler_class=sampler_class, **params)


@for_both_samplers
def test_balance_reallocates_the_unused_share_of_a_small_class(sampler_class):
    y = np.repeat([0, 1, 2], [500, 300, 10])
    sampler = sampler_class(size=110, balance=True).fit(make_gaussian_classes(810)[0], y)
    labels = y[sampler.sample_indices_]
    assert np.bincount(labels).tolist() == sampler.class_counts_.tolist() == [50, 50, 10]
    np.testing.assert_allclose(
        np.bincount(labels, sampler.sample_weight_) / 110, np.bincount(y) / 810
    )


def test_sample_weights_calibrate_the_predicted_rate_of_a_rare_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 4))
    y = (1.5 * X[:, 0] + X[:, 1] - 5.3 > rng.logistic(size=30_000)).astype(int)
    sampler = RepresentativeSampler(size={0: 1500}, random_state=get_seed()).fit(X, y)
    rows = sampler.sample_indices_
    model = LogisticRegression().fit(X[rows], y[rows], sampler.sample_weight_)
    assert y[rows].sum() == y.sum() and 0.015 < y.mean() < 0.025
    assert_between(
        model.predict_proba(X)[:, 1].mean() / y.mean(),
        Measured(1.003, 0.009, seed_count=10),
        low=0.85,
        high=1.15,
    )


def make_rare_event(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    return X, (X[:, 0] * X[:, 1] + 1.5 * X[:, 2] - 5.5 > rng.logistic(size=n_rows)).astype(int)


def test_weighted_subset_oversamples_the_rare_class_and_reduces_log_loss():
    X, y = make_rare_event(40_000)
    X_test, y_test = make_rare_event(40_000, seed=1)

    def fit_and_score(weighted):
        sampler = RepresentativeSampler(size=5000, weighted=weighted, random_state=get_seed())
        sampler.fit(X, y)
        rows, weights = sampler.sample_indices_, sampler.sample_weight_
        assert np.average(y[rows], weights=weights) == pytest.approx(y.mean())
        model = LGBMClassifier(n_estimators=60, reg_lambda=1, verbose=-1, n_jobs=1)
        model.fit(X[rows], y[rows], sample_weight=weights)
        return sampler, log_loss(y_test, model.predict_proba(X_test))

    unweighted, unweighted_loss = fit_and_score(weighted=False)
    weighted, weighted_loss = fit_and_score(weighted=True)
    # Over 4 seeds, each bound is more than 20 standard deviations from the mean.
    assert (
        weighted.class_counts_[1] > 5 * unweighted.class_counts_[1]
        and weighted_loss < unweighted_loss
    )
    assert weighted.class_counts_ == pytest.approx(unweighted.weighted_counts_, rel=0.05)


def test_search_settings_are_continuous_in_the_subset_size():
    def flatten_settings(size):
        fields = asdict(compute_search_settings(size, 10))
        return np.array([*fields.pop("objective_weights").values(), *fields.values()])

    values = np.array([flatten_settings(size) for size in range(1, 20_000)])
    max_steps = np.abs(np.diff(values, axis=0)).max(axis=0)
    is_integer = (values == values.round()).all(axis=0)
    assert np.all(max_steps <= np.where(is_integer, 1, 0.03 * values.max(axis=0)))


def test_subset_without_a_target_has_a_small_energy_distance():
    X = make_gaussian_classes(800)[0]
    baselines = [
        compute_energy_distance(X, X[select_indices(X, None, seed, StratifiedSampler)])
        for seed in range(8)
    ]
    X_selected, y_selected = RepresentativeSampler(random_state=get_seed()).fit_resample(X)
    assert y_selected is None
    assert_below(
        compute_energy_distance(X, X_selected) / np.mean(baselines),
        Measured(0.275, 0.006),
        limit=0.4,
    )


@pytest.mark.parametrize("count", [4, 19])
def test_inclusion_probabilities_are_equal_without_a_target(count):
    X = np.random.default_rng(0).lognormal(size=(27, 2))
    seeds = get_seeds(800)
    row_counts = np.bincount(
        np.concatenate([select_indices(X, seed=seed, size=count) for seed in seeds])
    )
    probability = count / len(X)
    standard_error = np.sqrt(probability * (1 - probability) / len(seeds))
    assert_close(row_counts / len(seeds), probability, standard_error)


@pytest.mark.parametrize("size", [0.02, 0.15, 0.7])
def test_large_subset_matches_class_means_and_variances(size, monkeypatch):
    monkeypatch.setattr(selection, "MAX_ROWS_IN_MEMORY_BOUNDS", (48_000, 48_000))
    X, y = make_gaussian_classes(100_000, 6)
    rows = select_indices(X, y, get_seed(), size=size)
    assert len(set(rows)) == round(size * len(y))
    variance_ratios, mean_errors = [], []
    for label in (0, 1):
        X_class, X_subset = X[y == label], X[rows[y[rows] == label]]
        variance_ratios.append(X_subset.var(axis=0).sum() / X_class.var(axis=0).sum())
        # In units of a random sample's root mean square error.
        mean_errors.append(
            np.linalg.norm(X_subset.mean(axis=0) - X_class.mean(axis=0))
            * np.sqrt(len(X_subset) / 6)
        )
    # Measured at size=0.02, which varies most, on 2 classes for each of 9 seeds.
    assert_between(variance_ratios, Measured(0.999, 0.0036, seed_count=18))
    assert_below(mean_errors, Measured(0.174, 0.048, seed_count=18), limit=0.5)


@pytest.mark.parametrize(
    ("n_rows", "size", "has_target"), [(9000, 2000, True), (90_000, 0.3, False)]
)
def test_result_is_independent_of_n_jobs(n_rows, size, has_target):
    X, y = make_gaussian_classes(n_rows, n_classes=3)
    y = y if has_target else None
    assert np.array_equal(
        select_indices(X, y, size=size), select_indices(X, y, size=size, n_jobs=3)
    )


@pytest.mark.parametrize("spread", [0, 1e-310, 1, 1e200])
@pytest.mark.parametrize("scale", [True, False])
def test_class_counts_are_exact_with_imbalanced_classes(spread, scale):
    y = np.repeat(np.arange(5), [2500, 2000, 300, 2, 1])
    X = np.random.default_rng(0).integers(3, size=(len(y), 2)) * spread
    rows = select_indices(X, y, size={0: 1, 1: 1500, 2: 5, 3: 1}, scale=scale)
    assert np.bincount(y[np.unique(rows)]).tolist() == [1, 1500, 5, 1, 1]


def test_class_counts_are_exact_with_many_classes():
    X, y = make_gaussian_classes(4000, n_classes=100)
    sampler = RepresentativeSampler(task="classification", size=350).fit(X, y)
    assert np.array_equal(np.bincount(y[np.unique(sampler.sample_indices_)]), sampler.class_counts_)


def test_size_is_exact_with_more_features_than_rows():
    assert len(set(select_indices(*make_gaussian_classes(50, 400), size=10))) == 10


@for_both_samplers
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_fit_resample_preserves_the_sparse_format(sampler_class, container):
    X = sparse.random_array((300, 2000), density=0.01, format="csr", rng=0)
    sampler = sampler_class(size=30)
    X_selected, _ = sampler.fit_resample(container(X), np.arange(300) % 3)
    assert type(X_selected) is container
    assert np.array_equal(X_selected.toarray(), X.toarray()[sampler.sample_indices_])


@pytest.mark.parametrize("target", ["continuous", "rare class", "none"])
def test_size_is_exact_for_wide_sparse_tables(target):
    X = sparse.random_array((300, 2000), density=0.001, format="csr", rng=0)
    y = {"continuous": np.arange(300) / 7, "rare class": np.arange(300) // 299, "none": None}[
        target
    ]
    assert [len(set(select_indices(X, y, size=size))) for size in (3, 290)] == [3, 290]


def test_linear_model_on_sparse_text_beats_a_random_sample():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=6000)
    words = (3000 ** rng.random((6000, 20))).astype(int)
    words[:, :4] += y[:, None]
    indptr = np.arange(6001) * 20
    X = sparse.csr_array((np.full(words.size, 0.3), words.ravel(), indptr), shape=(6000, 3010))

    def compute_accuracy(seed, sampler_class):
        rows = select_indices(X[:4000], y[:4000], seed, sampler_class, size=200)
        return LogisticRegression().fit(X[rows], y[rows]).score(X[4000:], y[4000:])

    baseline = np.mean([compute_accuracy(seed, StratifiedSampler) for seed in range(5)])
    gains = [compute_accuracy(seed, RepresentativeSampler) - baseline for seed in get_seeds(3)]
    assert_above(gains, Measured(0.0238, 0.0060))


def embed_rows(X, category_counts=None):
    category_counts = (
        np.zeros(X.shape[1], int) if category_counts is None else np.array(category_counts)
    )
    return FeatureEmbedding(
        X, category_counts, scale=True, random_state=np.random.RandomState(0)
    ).embed(X)


@pytest.mark.parametrize("column", [np.linspace(0, 1, 100), np.arange(100) % 2, np.arange(100) < 9])
def test_outlier_does_not_compress_the_embedding_of_other_rows(column):
    points = embed_rows(np.r_[column, 1e6][:, None])
    assert np.ptp(points[:100]) > 1
    assert points[:100].max() < points[-1, 0] <= 12


@pytest.mark.parametrize("n_categories", [3, 100, 1000])
def test_embedded_categories_are_roughly_equidistant(n_categories):
    distances = pdist(embed_rows(np.arange(n_categories, dtype=float)[:, None], [n_categories]))
    assert distances.min() > 0.9 and distances.max() < 1.8


def test_largest_feature_dominates_distances_without_scaling():
    X = np.random.default_rng(0).random((400, 5)) * [1, 1e-4, 1e-4, 1e-4, 1e-4]

    def compute_gap_deviation(seed, scale):
        return np.diff(np.sort(X[select_indices(X, seed=seed, scale=scale), 0])).std()

    ratios = [
        compute_gap_deviation(seed, False) / compute_gap_deviation(seed, True)
        for seed in get_seeds(10)
    ]
    assert_below(ratios, Measured(0.437, 0.128), limit=0.8)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_invalid_n_jobs_raises_value_error(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"):
        select_indices(*make_gaussian_classes(20), n_jobs=n_jobs)


def make_degenerate_column(rng, n_rows):
    """Return a random one of 8 kinds of column, with extreme, constant or missing values."""
    normal = rng.normal(size=n_rows)
    return [
        normal * 10.0 ** rng.integers(-300, 300),
        np.zeros(n_rows),
        np.full(n_rows, np.nan),
        np.where(normal > 0, np.nan, normal),
        np.where(normal > 2, 1e308 * np.sign(rng.normal(size=n_rows)), normal),
        normal > 1,
        rng.standard_cauchy(n_rows) ** 3,
        pd.Categorical(rng.integers(rng.integers(1, n_rows // 2), size=n_rows)),
    ][rng.integers(8)]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(60))
@pytest.mark.filterwarnings("ignore:The .* set has no row of class")
def test_counts_are_exact_for_random_degenerate_tables(seed):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([4, 9, 40, 300, 3500], p=[0.2, 0.2, 0.3, 0.25, 0.05]))
    X = pd.DataFrame({i: make_degenerate_column(rng, n_rows) for i in range(rng.integers(1, 5))})
    task, y = [
        ("auto", None),
        ("regression", rng.standard_cauchy(n_rows) * 10.0 ** rng.integers(-200, 200)),
        ("regression", np.ones(n_rows)),
        ("classification", np.r_[0, 0, rng.integers(2, size=n_rows - 2)]),
        ("classification", np.r_[1, 1, rng.zipf(2, n_rows - 2) % (n_rows // 4 + 1)] % 19),
        ("classification", np.arange(n_rows) // 2 % 40),
    ][rng.integers(6)]
    params = {"size": rng.uniform(0.01, 0.6), "scale": rng.random() < 0.7, "task": task}
    params["weighted"] = seed % 3 == 0 and y is not None
    sampler = RepresentativeSampler(**params, random_state=seed).fit(X, y)
    rows = np.unique(sampler.sample_indices_)
    labels = (
        np.unique(y, return_inverse=True)[1] if task == "classification" else np.zeros(n_rows, int)
    )
    assert np.bincount(labels[rows]).tolist() == sampler.class_counts_.tolist()
    assert len(rows) == max(round(params["size"] * n_rows), len(sampler.classes_))
    assert sampler.sample_weight_.min() > 0 and sampler.sample_weight_.mean() == pytest.approx(1)
    train, test = next(RepresentativeSplit(task=task, random_state=seed).split(X, y))
    assert len(test) == np.ceil(0.2 * n_rows) == n_rows - len(train)
