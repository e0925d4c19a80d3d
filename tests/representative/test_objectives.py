"""Each objective reduces the error that it is designed to control."""

from dataclasses import asdict
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.stats import ks_2samp, rankdata
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from statistical import Measured, assert_below, get_seeds
from synthetic import make_gaussian_classes, make_noisy_interaction, select_indices

from densel.representative.balancing import settings


def make_skewed_target():
    X = make_gaussian_classes(4000)[0]
    return X, np.exp(X[:, 0] / 2 + np.random.default_rng(1).normal(size=4000) / 2)


def make_noise_target():
    X = make_gaussian_classes(4000)[0]
    return X, np.random.default_rng(1).normal(size=4000)


def compute_spread_error(X, y, rows):
    """Return the subset's error in the covariances of the features with the rank of |y|."""
    products = X * (rankdata(np.abs(y)) / len(y) - 0.5)[:, None]
    return np.linalg.norm(products[rows].mean(axis=0) - products.mean(axis=0))


def make_sparse_table():
    rng = np.random.default_rng(0)
    return sparse.csr_array((rng.random((1500, 600)) < 0.02).astype(float)), np.arange(1500) % 2


def predict_bayes_class(X):
    """Return the most probable class for `make_noisy_interaction`."""
    return 2 * X[:, 0] * X[:, 1] + X[:, 2] > 0


def make_disagreement_metric(model):
    """Return a metric: how often `model`, fitted to a subset, disagrees with the Bayes rule."""

    def compute_error(X, y, rows):
        return np.mean(model.fit(X[rows], y[rows]).predict(X) != predict_bayes_class(X))

    return compute_error


def compute_coefficient_error(X, y, rows):
    table_model = LogisticRegression().fit(X, y)
    subset_model = LogisticRegression().fit(X[rows], y[rows])
    return np.linalg.norm(table_model.coef_ - subset_model.coef_)


def make_per_class_metric(statistic):
    """Return a metric: the norm of the subset's errors in `statistic` within each class."""

    def compute_error(X, y, rows):
        differences = [
            statistic(X[y == c]) - statistic(X[rows[y[rows] == c]]) for c in np.unique(y)
        ]
        return np.linalg.norm(differences)

    return compute_error


def make_noisy_classes():
    return make_noisy_interaction(4000)


def make_noiseless_classes():
    X = make_noisy_classes()[0]
    return X, predict_bayes_class(X).astype(int)


BOOSTER = LGBMClassifier(n_estimators=40, num_leaves=15, min_child_samples=8, verbose=-1, n_jobs=1)
# For each objective, a function that makes a table, and the error metric of a subset.
CASES = {
    "moments": (make_skewed_target, lambda X, y, rows: abs(y[rows].mean() - y.mean())),
    "columns": (
        make_noisy_classes,
        lambda X, y, rows: ks_2samp(X, X[rows], method="asymp").statistic.mean(),
    ),
    "leaves": (make_noisy_classes, make_disagreement_metric(BOOSTER)),
    "words": (make_sparse_table, make_per_class_metric(lambda X: X.mean(axis=0))),
    "linear": (lambda: make_gaussian_classes(4000, 12), compute_coefficient_error),
    "kernel": (make_noisy_classes, make_disagreement_metric(SVC(C=3))),
    "covariance": (
        make_noisy_classes,
        lambda X, y, rows: np.linalg.norm(np.cov(X.T) - np.cov(X[rows].T)),
    ),
    "ranks": (make_noise_target, compute_spread_error),
    "shape": (
        lambda: make_gaussian_classes(4000, n_classes=4),
        make_per_class_metric(lambda X: X.std(axis=0)),
    ),
    "neighbours": (make_noisy_classes, make_disagreement_metric(KNeighborsClassifier(9))),
    "forest": (
        make_noisy_classes,
        make_disagreement_metric(RandomForestClassifier(30, random_state=0)),
    ),
    "students": (make_noiseless_classes, make_disagreement_metric(BOOSTER)),
}
# The error with only that objective, divided by the error with none.
MEASURED_RATIOS = {
    "moments": Measured(0.028, 0.028),
    "columns": Measured(0.417, 0.076),
    "leaves": Measured(0.691, 0.096),
    "words": Measured(0.472, 0.011),
    "shape": Measured(0.313, 0.071),
    "linear": Measured(0.183, 0.050),
    "kernel": Measured(0.620, 0.132),
    "covariance": Measured(0.030, 0.009),
    "ranks": Measured(0.345, 0.156),
    "neighbours": Measured(0.351, 0.041),
    "forest": Measured(0.574, 0.085),
}


WEIGHTS = asdict(settings.OBJECTIVES)


@cache
def select_with_objectives(make_table, size, seed, names):
    """Select with only the objectives in `names`. Cases on one table share the baseline run."""
    weights = dict.fromkeys(WEIGHTS, 0) | {name: WEIGHTS[name] for name in names}
    with patch.object(settings, "OBJECTIVES", settings.ObjectiveWeights(**weights)):
        return select_indices(*make_table(), seed, size=size)


def linearize_ratio(numerators, denominators):
    """Return replicates whose mean is the ratio of the means, with its delta-method variance."""
    ratio = np.mean(numerators) / np.mean(denominators)
    return ratio + (numerators - ratio * denominators) / np.mean(denominators)


@pytest.mark.parametrize("name", [name for name in WEIGHTS if name != "students"])
def test_objective_reduces_its_error(name):
    make_table, compute_error = CASES[name]
    X, y = make_table()
    size = 100 if name == "shape" else 300
    seeds = get_seeds(12 if name in ("leaves", "kernel") else 6)

    def compute_errors(names):
        subsets = (select_with_objectives(make_table, size, seed, names) for seed in seeds)
        return np.array([compute_error(X, y, rows) for rows in subsets])

    ratios = linearize_ratio(compute_errors((name,)), compute_errors(()))
    assert_below(ratios, MEASURED_RATIOS[name], limit=0.88)


def test_students_reward_rows_that_reduce_the_error():
    """Compare with the negated weight, because a comparison with 0 would need over 100 seeds.

    Against a weight of 0, the error ratio is 0.95 with no other objective (standard error 0.04,
    which is not significant), and 0.92 with all the others (standard error 0.02).
    """
    make_table, compute_error = CASES["students"]
    X, y = make_table()

    def compute_errors(weight):
        with patch.object(settings, "OBJECTIVES", settings.ObjectiveWeights(students=weight)):
            subsets = [select_indices(X, y, seed, size=300) for seed in get_seeds(8)]
        return np.array([compute_error(X, y, rows) for rows in subsets])

    weight = WEIGHTS["students"]
    assert_below(
        linearize_ratio(compute_errors(weight), compute_errors(-weight)), Measured(0.724, 0.102)
    )
