"""Tests of the paper's classifiers and indices."""

import numpy as np
import pytest
from naive.classifiers import predict_discriminant
from sklearn.datasets import load_wine, make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

from densel.evaluation.classifiers import CLASSIFIERS, predict
from densel.evaluation.paper_metrics import (
    compute_efficiency,
    compute_hellinger_complement,
    compute_reduction_rate,
)
from densel.preprocessing.scaling import scale_features

pytestmark = pytest.mark.filterwarnings("error")


def draw_uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


DEGENERATE_SUBSETS = {
    "constant column": (np.column_stack([draw_uniform(20, 2), np.full(20, 0.1)]), [0, 3] * 10),
    "one-row class": (draw_uniform(21, 3), [0, 1] * 10 + [4]),
    "fewer rows than features": (draw_uniform(6, 30), [0, 1, 2] * 2),
    "single class": (draw_uniform(5, 3), [2] * 5),
    "one row": (draw_uniform(1, 3), [1]),
    "two rows": (draw_uniform(2, 3), [1, 3]),
    "identical rows": (np.full((7, 3), 0.1), [0, 1, 1, 0, 1, 1, 2]),
    "two distinct rows": (np.tile(draw_uniform(2, 3), (8, 1)), [0, 1] * 8),
    "mostly singleton classes": (draw_uniform(25, 3), np.arange(25) % 20),
}


@pytest.fixture(scope="module")
def wine():
    features, labels = load_wine(return_X_y=True)
    features = scale_features(features)
    return features[::2], labels[::2], features[1::2], labels[1::2]


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("case", DEGENERATE_SUBSETS)
def test_degenerate_subset_gives_deterministic_training_labels(name, case):
    X_train, labels = DEGENERATE_SUBSETS[case]
    X_test = draw_uniform(15, X_train.shape[1], seed=1)
    first, second = (predict(name, X_train, np.array(labels), X_test, seed=3) for _ in range(2))
    assert first.shape == (15,)
    assert set(first) <= set(labels)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_empty_subset_predicts_minus_one_and_identical_rows_majority_class(name):
    X_test = draw_uniform(2, 3)
    assert list(predict(name, np.empty((0, 3)), np.empty(0, int), X_test, seed=0)) == [-1, -1]
    assert list(predict(name, np.ones((3, 3)), np.array([0, 4, 4]), X_test, seed=0)) == [4, 4]


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("tune_rows", [2000, None])
def test_classifier_learns_wine_with_nonconsecutive_labels(name, tune_rows, wine):
    X_train, labels, X_test, y_true = wine
    y_pred = predict(name, X_train, 2 * labels + 1, X_test, seed=0, tune_rows=tune_rows)
    assert np.mean(y_pred == 2 * y_true + 1) > 0.8


@pytest.mark.parametrize(
    ("name", "reference_class"),
    [("LDA", LinearDiscriminantAnalysis), ("QDA", QuadraticDiscriminantAnalysis)],
)
def test_full_rank_discriminant_matches_scikit_learn(name, reference_class, wine):
    X_train, labels, X_test, _ = wine
    expected = reference_class().fit(X_train, labels).predict(X_test)
    np.testing.assert_array_equal(predict(name, X_train, labels, X_test, seed=0), expected)


@pytest.mark.parametrize("name", ["LDA", "QDA"])
@pytest.mark.parametrize("seed", range(10))
def test_singular_discriminant_matches_reference_implementation(name, seed):
    labels = np.repeat([0, 1, 2, 3], [12, 4, 2, 1])
    X_train, X_test = draw_uniform(19, 6, seed=seed), draw_uniform(200, 6, seed=99)
    X_train[labels == 0, 0] = 0.1
    X_train[:, 5] = X_train[:, 4] / 3
    expected = predict_discriminant(X_train, labels, X_test, pooled=name == "LDA")
    np.testing.assert_array_equal(predict(name, X_train, labels, X_test, seed=0), expected)


def test_rbf_network_learns_nonlinear_boundary():
    features, labels = make_circles(400, noise=0.05, factor=0.5, random_state=0)
    y_pred = predict("RBFN", features[:200], labels[:200], features[200:], seed=0)
    assert np.mean(y_pred == labels[200:]) > 0.97


def test_cart_requires_ten_rows_to_split():
    X_train, labels = np.linspace(-1, 1, 10)[:, None], np.repeat([0, 1], [6, 4])
    assert predict("CART", X_train, labels, X_train[-1:], seed=0) == 1
    assert predict("CART", X_train[1:], labels[1:], X_train[-1:], seed=0) == 0


def test_knn_tie_resolves_to_lowest_label():
    X_train = np.array([[0.0], [0.5], [1.0]])
    assert predict("kNN", X_train, np.array([7, 5, 2]), X_train[:1], seed=0) == 2


def test_unknown_classifier_error_lists_valid_names():
    with pytest.raises(ValueError, match="CART, LDA"):
        predict("forest", draw_uniform(4, 2), np.arange(4), draw_uniform(1, 2), seed=0)


def test_paper_metrics_match_hand_computed_values():
    assert compute_reduction_rate(15, 100) == pytest.approx(0.85)
    assert compute_hellinger_complement(np.array([[0.1, 0.3], [1, 1]])) == pytest.approx(0.4)
    assert compute_efficiency(0.25, 0.5, 1.0) == pytest.approx(0.5)
    assert compute_efficiency(0.9, 0.9, -0.1) == 0
