"""The binning, the tree kernels and the booster, against reference implementations and LightGBM."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from naive import representative as reference
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss
from statistical import Measured, assert_between, get_seeds
from synthetic import make_gaussian_classes, make_noisy_interaction

from densel.algorithms.trees.binning import Binner, find_bins
from densel.algorithms.trees.ensembles import (
    BinnedData,
    BoosterParameters,
    find_leaves,
    fit_booster,
)
from densel.algorithms.trees.kernels import transpose_bytes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.interpreted
@pytest.mark.parametrize("n_outputs", [1, 3, 20])
def test_booster_matches_reference(rng, n_outputs):
    bins = rng.integers(9, size=(2, 300), dtype=np.uint8)
    weights = rng.uniform(0.5, 2, 300)
    targets = (
        np.eye(n_outputs)[np.arange(300) % n_outputs] if n_outputs > 1 else weights[::-1, None]
    )
    params = {"n_trees": 3, "n_leaves": 5, "min_samples_leaf": 30, "learning_rate": 0.3}
    booster = fit_booster(
        BinnedData(bins, n_bins=np.array([9, 9]), columns=np.arange(2)),
        targets.astype(np.float32),
        weights.astype(np.float32),
        BoosterParameters(**params, l2_penalty=1e-6),
        rng,
    )
    baseline = np.tile(booster.baseline, (300, 1))
    expected = reference.fit_predict_booster(bins, targets, weights, baseline, **params)
    np.testing.assert_allclose(booster.predict(bins), expected, atol=1e-4)
    assert np.abs(expected - baseline).max() > 0.01


@pytest.mark.interpreted
@pytest.mark.parametrize("n_rows", [5, 256, 700])
def test_find_leaves_applies_splits_in_order(rng, n_rows):
    bins = rng.integers(256, size=(3, n_rows), dtype=np.uint8)
    parents = rng.integers(np.arange(255) + 1)
    columns, thresholds = rng.integers([[3], [256]], size=(2, 255))
    splits = np.column_stack([parents, columns, thresholds]).astype(np.int32)
    expected = np.zeros(n_rows, int)
    for index, (leaf, column, threshold) in enumerate(splits):
        expected[(expected == leaf) & (bins[column] > threshold)] = index + 1
    assert find_leaves(bins, [splits])[0].tolist() == expected.tolist()


@pytest.mark.interpreted
@pytest.mark.parametrize("shape", [(70, 9), (8, 8), (13, 131), (7, 20), (20, 7)])
def test_transpose_bytes_matches_numpy(rng, shape):
    source = rng.integers(256, size=shape, dtype=np.uint8)
    destination = np.zeros((shape[1], shape[0] + 3), np.uint8)
    transpose_bytes(source, destination, 2)
    assert np.array_equal(destination, np.pad(source.T, [(0, 0), (2, 1)]))


@pytest.mark.interpreted
def test_find_bins_matches_searchsorted(rng):
    values = rng.integers(-2, 130, size=(70, 2)) / 2
    edges = np.where(np.arange(72) < [[3], [62]], np.arange(72.0), np.inf)
    bins = np.empty((2, 70), np.uint8)
    find_bins(values, edges, edges[:, 7:64:8].copy(), bins)
    for column in (0, 1):
        expected = edges[column].searchsorted(values[:, column], "right") + 1
        assert np.array_equal(bins[column], expected)


def test_bins_are_monotonic_and_missing_values_get_bin_zero(rng):
    column = np.where(rng.random(5000) < 0.9, 0, rng.random(5000))
    values = np.append(column, np.nan)[:, None]
    bins = Binner(values, np.array([0]), values).transform(values)[0].astype(int)
    assert bins[-1] == 0 < bins[:-1].min() and bins.max() < 64
    assert np.all(np.diff(bins[np.argsort(column)]) >= 0)
    assert len(set(bins)) > 50  # The zeros take one bin, rather than 90% of the bins.


@pytest.mark.parametrize(
    ("target", "measured"),
    [
        ("two classes", Measured(0.988, 0.0031)),
        ("five classes", Measured(0.982, 0.0011)),
        ("continuous", Measured(1.011, 0.0054)),
    ],
)
def test_booster_loss_is_close_to_lightgbm(target, measured):
    X, y = {
        "two classes": make_noisy_interaction(12_000),
        "five classes": make_gaussian_classes(12_000, n_classes=5),
        "continuous": make_friedman1(12_000, 6, noise=1, random_state=0),
    }[target]
    X_train, X_test = X[:8000], X[8000:]
    y_train, y_test = y[:8000], y[8000:]
    is_classification = target != "continuous"
    targets = np.eye(y.max() + 1)[y_train] if is_classification else y_train[:, None]
    targets = targets.astype(np.float32)

    def compute_loss(y_pred):
        return log_loss(y_test, y_pred) if is_classification else np.std(y_test - y_pred.ravel())

    model_class = LGBMClassifier if is_classification else LGBMRegressor
    model = model_class(n_estimators=100, num_leaves=15, max_bin=63, verbose=-1, n_jobs=1)
    model.fit(X_train, y_train)
    predict = model.predict_proba if is_classification else model.predict
    baseline_loss = compute_loss(predict(X_test))

    binner = Binner(X_train, np.zeros(X.shape[1], int), targets)
    data = BinnedData(binner.transform(X_train), binner.n_bins, np.arange(X.shape[1]))
    parameters = BoosterParameters(n_trees=100, n_leaves=15, min_samples_leaf=20, learning_rate=0.1)
    ratios = []
    for rng in map(np.random.default_rng, get_seeds(4)):
        booster = fit_booster(data, targets, np.ones(8000, np.float32), parameters, rng)
        ratios.append(compute_loss(booster.predict(binner.transform(X_test))) / baseline_loss)
    assert_between(ratios, measured, low=0.97, high=1.03)
