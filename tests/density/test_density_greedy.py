"""Tests of `DensityGreedy`."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure
from naive import density as naive
from sklearn.datasets import load_iris, load_wine
from statistical import get_seed

from densel import DensityGA, DensityGreedy, hellinger_matrix

WINE = load_wine(return_X_y=True)


@pytest.mark.parametrize("density", ["normalized", "paper"])
@pytest.mark.parametrize("size", [None, 20])
def test_greedy_fitness_matches_reference_on_selected_rows(density, size):
    X, y = WINE
    greedy = DensityGreedy(size=size, density=density).fit(X, y)
    kernels = naive.compute_kernels(naive.scale_features(X), y, density=density)
    selected_mask = np.isin(np.arange(len(y)), greedy.sample_indices_)
    assert greedy.fitness_ == pytest.approx(
        naive.compute_fitness(kernels, y, selected_mask, 0.65), abs=1e-5
    )


@pytest.mark.parametrize("weight", [0.3, 0.65, 0.9])
def test_greedy_matches_exhaustive_search_on_ten_rows(weight):
    X, y = np.random.default_rng(0).normal(size=(10, 2)), np.zeros(10, dtype=int)
    kernels = naive.compute_kernels(naive.scale_features(X), y)
    rows = np.arange(10)
    subsets = (np.isin(rows, indices) for size in rows + 1 for indices in combinations(rows, size))
    min_fitness = min(
        naive.compute_fitness(kernels, y, selected_mask, weight) for selected_mask in subsets
    )
    assert DensityGreedy(weight=weight).fit(X, y).fitness_ == pytest.approx(min_fitness, abs=1e-5)


@pytest.mark.parametrize("weight", [0.5, 0.65, 0.95])
@pytest.mark.parametrize("table", [WINE, load_iris(return_X_y=True)])
def test_greedy_fitness_is_at_most_one_percent_above_ga(table, weight):
    ga = DensityGA(weight=weight, random_state=get_seed()).fit(*table)
    # The GA's fitness is never below the optimum, so this bound needs no standard error.
    assert DensityGreedy(weight=weight).fit(*table).fitness_ <= 1.01 * ga.fitness_


@pytest.mark.parametrize(("weight", "size"), [(0, 3), (1, 178)])
def test_extreme_weights_select_one_row_per_class_or_all_rows(weight, size):
    assert len(DensityGreedy(weight=weight).fit(*WINE).sample_indices_) == size


@pytest.mark.interpreted
def test_annealing_keeps_class_counts_between_one_and_class_size():
    greedy = DensityGreedy(weight=0.9).fit([[0], [4], [5]], [0, 0, 1])
    assert greedy.class_counts_.tolist() == [2, 1]


def test_front_distance_decreases_from_one_row_per_class_to_all_rows():
    greedy = DensityGreedy().fit(*WINE)
    size, distance = greedy.front_["size"], greedy.front_["distance"]
    assert (size.iloc[0], size.iloc[-1]) == (3, 178)
    assert np.all(np.diff(size) > 0) and np.all(np.diff(distance) < 0)
    assert distance.iloc[-1] == pytest.approx(0, abs=1e-5)
    assert (0.65 * distance + 0.35 * size / 178).min() == pytest.approx(greedy.fitness_)
    expected_distance = hellinger_matrix(*WINE, greedy.sample_indices_).mean()
    assert greedy.distance_ == pytest.approx(expected_distance, abs=1e-5)


def test_plot_front_draws_front_and_selected_subset():
    greedy = DensityGreedy().fit(*WINE)
    front, subset = greedy.plot_front(Figure().subplots()).lines
    np.testing.assert_array_equal(front.get_xydata(), greedy.front_)
    assert subset.get_xydata().tolist() == [[len(greedy.sample_indices_), greedy.distance_]]


@pytest.mark.parametrize("params", [{"weight": 2}, {"size": 0}, {"bandwidth": "scott"}])
def test_greedy_error_names_invalid_parameter(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        DensityGreedy(**params).fit(*WINE)
