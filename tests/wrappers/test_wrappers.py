"""Tests of `WrapperGA` and its incremental k-NN and SVM fitness functions."""

import numpy as np
import pytest
from ga_recording import record_evaluations
from naive import wrappers as naive
from statistical import Measured, assert_below, get_seed, get_seeds

from densel import WrapperGA
from densel.algorithms.genetic.tournament import count_slots
from densel.wrappers.knn import make_knn_fitness
from densel.wrappers.svm import make_svm_fitness


@pytest.mark.interpreted
@pytest.mark.parametrize("k", [1, 3, 4])
@pytest.mark.parametrize(("n_rows", "n_classes"), [(300, 2), (64, 5), (6, 2)])
def test_incremental_knn_fitness_matches_reference(k, n_rows, n_classes):
    random_state = np.random.RandomState(k)
    y = random_state.permutation(n_rows) % n_classes
    # Small integers give many tied distances, and duplicate rows with different labels.
    X = (random_state.randint(4, size=(n_rows, 3)) + y[:, None]).astype(float)
    evaluations = record_evaluations(
        make_knn_fitness(X, y, k, 0.5, count_slots(10)), n_rows, 10, 200, step=3
    )
    expected = [
        naive.compute_fitness(naive.make_knn_predictor(k), X, y, selected_mask)
        for selected_mask, _ in evaluations
    ]
    np.testing.assert_allclose([fitness for _, fitness in evaluations], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "log2_c", "log2_gamma"),
    [
        ("heart", 9, -15),
        ("glass", 5, -5),
        ("iris", -1, -1),
        ("wdbc", 5, -15),
        ("cleveland", 9, -15),
    ],
)
def test_incremental_svm_fitness_matches_libsvm_over_3000_generations(
    load_dataset, name, log2_c, log2_gamma
):
    X, y = load_dataset(name).features, load_dataset(name).labels
    C, gamma = 2.0**log2_c, 2.0**log2_gamma
    evaluations = record_evaluations(
        make_svm_fitness(X, y, C, gamma, 0.5, count_slots(10)), len(y), 10, 3000, step=151
    )
    for selected_mask, actual in evaluations:
        difference = abs(
            naive.compute_fitness(naive.make_svm_predictor(C, gamma), X, y, selected_mask) - actual
        )
        assert (
            difference < 1e-12
            or difference
            < naive.compute_boundary_fraction(C, gamma, X, y, selected_mask) / 2 + 1e-12
        )


def test_wsvm_selects_same_rows_with_tuned_and_explicit_parameters(load_dataset):
    wine = load_dataset("wine")
    tuned = WrapperGA(classifier="svm", n_generations=100, random_state=get_seed())
    tuned.fit(wine.features, wine.labels)
    fixed = WrapperGA(classifier="svm", C=tuned.C_, gamma=tuned.gamma_, n_generations=100)
    fixed.set_params(random_state=get_seed()).fit(wine.features, wine.labels)
    np.testing.assert_array_equal(tuned.sample_indices_, fixed.sample_indices_)
    fitnesses = [
        tuned.set_params(random_state=seed).fit(wine.features, wine.labels).fitness_
        for seed in get_seeds(16)
    ]
    assert_below(fitnesses, Measured(0.050, 0.027), limit=0.1)


@pytest.mark.parametrize("classifier", ["knn", "svm"])
def test_all_rows_are_selected_if_no_subset_covers_all_classes(classifier):
    y = np.r_[np.arange(1, 19), np.zeros(182, dtype=int)]
    sampler = WrapperGA(classifier=classifier, C=1, gamma=1, n_generations=2, random_state=0)
    with pytest.warns(UserWarning, match="keeps all rows"):
        sampler.fit(np.arange(200.0)[:, None], y)
    assert len(sampler.sample_indices_) == 200
    assert sampler.fitness_ == 1


@pytest.mark.parametrize(
    "params", [{"classifier": "tree"}, {"n_neighbors": 0}, {"C": -1, "classifier": "svm"}]
)
def test_error_names_invalid_parameter(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        WrapperGA(**params).fit(np.eye(6), [0, 1] * 3)


def test_c_above_solver_precision_limit_raises_value_error(load_dataset):
    X, y = load_dataset("haberman").features, load_dataset("haberman").labels
    sampler = WrapperGA(classifier="svm", C=1e8, gamma=8, n_generations=20, random_state=get_seed())
    assert_below(sampler.fit(X, y).fitness_, Measured(0.292, 0.0087), limit=0.5)
    with pytest.raises(ValueError, match=r"C must be at most 1e\+08, not 1e\+09"):
        sampler.set_params(C=1e9).fit(X, y)
