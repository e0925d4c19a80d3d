"""Tests of the bandwidths, the Hellinger distances and `DensityGA`."""

import numpy as np
import pytest
from ga_recording import record_evaluations
from naive import density as naive
from statistical import Measured, assert_above, assert_below, get_seed

from densel import DensityGA, hellinger_matrix
from densel.algorithms.genetic.tournament import count_slots
from densel.density import hellinger
from densel.density.bandwidth import compute_bandwidths
from densel.density.estimate import ClassDensities
from densel.density.fitness import make_density_fitness
from densel.density.kernel_table import build_kernel_table
from densel.density.outliers import scale_to_grid


def make_mixed_table(n_rows=150, n_classes=3):
    """Return X and y with a normal, a skewed, a discrete, a constant and a near-constant column."""
    random_state = np.random.RandomState(1)
    y = random_state.permutation(n_rows) % n_classes
    spike = np.r_[random_state.randn(n_rows - 1) * 1e-3, 5.0]
    columns = [
        random_state.randn(n_rows) + y,
        random_state.pareto(1, n_rows),
        random_state.randint(3, size=n_rows),
    ]
    return np.column_stack([*columns, np.ones(n_rows), spike]), y


@pytest.mark.parametrize("name", ["half", "ripley", "vowel"])
def test_mean_hellinger_distance_matches_authors_code(shared_directory, name):
    oracle = np.load(shared_directory / "oracles" / f"{name}.npz")
    distances = hellinger_matrix(
        oracle["X"], oracle["y"], oracle["subset"], bandwidth="silverman", density="paper"
    )
    assert distances.mean() == pytest.approx(oracle["mean_hellinger"], abs=1e-12)


@pytest.mark.interpreted
@pytest.mark.parametrize("rule", ["dpi", "silverman"])
@pytest.mark.parametrize("n_rows", [2, 5, 60, 900])
def test_bandwidths_match_reference(rule, n_rows):
    X = naive.scale_features(make_mixed_table(n_rows)[0])
    expected = [naive.compute_bandwidth(column, rule) for column in X.T]
    np.testing.assert_allclose(compute_bandwidths(X, rule), expected, rtol=1e-9)


@pytest.mark.interpreted
@pytest.mark.parametrize("density", ["normalized", "paper"])
@pytest.mark.parametrize("rule", ["dpi", "silverman"])
def test_hellinger_matrix_matches_reference(rule, density):
    X, y = make_mixed_table()
    selected_mask = (np.arange(len(y)) % 4 == 0) & (y != 1)
    expected = naive.compute_hellinger(naive.compute_kernels(X, y, rule, density), y, selected_mask)
    for indices in (selected_mask, np.flatnonzero(selected_mask).tolist()):
        distances = hellinger_matrix(X, y, indices, bandwidth=rule, density=density)
        np.testing.assert_allclose(distances, expected, atol=1e-7)


@pytest.mark.parametrize(
    "outliers", [[9999], [-9999], [1.7e308, -1.7e308], [9999] * 50, 10.0 ** np.arange(2, 22)]
)
def test_normalized_distance_of_biased_subset_is_robust_to_outliers(outliers):
    X, y = np.random.default_rng(0).normal(14, 1, size=(1000, 1)), np.zeros(1000, dtype=int)
    lowest_indices = np.argsort(X[:, 0])[:50]
    clean_distance = hellinger_matrix(X, y, lowest_indices).item()
    X[np.setdiff1d(np.arange(1000), lowest_indices)[: len(outliers)], 0] = outliers
    assert clean_distance > 0.7
    assert hellinger_matrix(X, y, lowest_indices).item() == pytest.approx(clean_distance, abs=0.03)
    assert hellinger_matrix(X, y, lowest_indices, density="paper").item() < 0.3


def test_biased_subset_of_outlier_class_has_large_distance():
    X, y = np.random.default_rng(0).normal(size=(1000, 1)), np.arange(1000) < 50
    X[y] += 1e6
    lowest_indices = np.argsort(X[:50, 0])[:10]
    assert hellinger_matrix(X, y, lowest_indices)[1].item() > 0.4


def test_hellinger_matrix_is_independent_of_block_width(monkeypatch):
    X, y = make_mixed_table()
    expected = hellinger_matrix(X, y, range(40))
    monkeypatch.setattr(hellinger, "_MAX_BLOCK_COLUMNS", 2)
    np.testing.assert_array_equal(hellinger_matrix(X, y, range(40)), expected)


def test_hellinger_matrix_memory_is_bounded_with_many_classes(measure_peak_memory):
    X, y = np.random.default_rng(0).normal(size=(2000, 64)), np.arange(2000) % 400
    hellinger_matrix(X[:50], y[:50] % 2, [0])
    assert measure_peak_memory(hellinger_matrix, X, y, range(400)) < 6 * X.nbytes


def test_hellinger_matrix_accepts_empty_subset_and_rejects_invalid_arguments():
    X, y = make_mixed_table()
    assert (hellinger_matrix(X, y, []) == 1).all()
    with pytest.raises(ValueError, match="row indices of X"):
        hellinger_matrix(X, y, [150])
    with pytest.raises(ValueError, match="bandwidth must be"):
        hellinger_matrix(X, y, [0], bandwidth="scott")


@pytest.mark.interpreted
@pytest.mark.parametrize("density", ["normalized", "paper"])
@pytest.mark.parametrize(("n_rows", "n_classes"), [(150, 2), (70, 9), (9, 3)])
def test_incremental_density_fitness_matches_reference(density, n_rows, n_classes):
    X, y = make_mixed_table(n_rows, n_classes)
    table = build_kernel_table(ClassDensities(scale_to_grid(X, density), y, density=density))
    kernels = naive.compute_kernels(X, y, density=density)
    evaluations = record_evaluations(
        make_density_fitness(table, y, 0.65, count_slots(11)), n_rows, 11, 300, step=5
    )
    expected = [
        naive.compute_fitness(kernels, y, selected_mask, 0.65) for selected_mask, _ in evaluations
    ]
    np.testing.assert_allclose([fitness for _, fitness in evaluations], expected, atol=2e-5)


def test_density_ga_reports_fitness_of_selected_rows(load_dataset):
    pima = load_dataset("pima")
    X, y = pima.features, pima.labels
    sampler = DensityGA(random_state=get_seed()).fit(X, y)
    indices = sampler.sample_indices_
    expected_fitness = 0.65 * hellinger_matrix(X, y, indices).mean() + 0.35 * len(indices) / len(y)
    assert sampler.fitness_ == pytest.approx(expected_fitness, abs=1e-6)
    assert len(sampler.history_) == 2001
    assert (np.diff(sampler.history_) <= 0).all()
    assert_below(sampler.fitness_ / sampler.history_[0], Measured(0.466, 0.0064), limit=0.6)
    np.testing.assert_array_equal(
        DensityGA(random_state=get_seed()).fit(X, y).sample_indices_, indices
    )
    high_weight_indices = DensityGA(weight=0.95, random_state=get_seed()).fit(X, y).sample_indices_
    assert_above(len(high_weight_indices) / len(indices), Measured(4.29, 0.26), limit=2)


def test_mutation_rate_defaults_to_inverse_row_count():
    X, y = make_mixed_table()
    default, explicit, high = (
        DensityGA(n_generations=100, mutation_rate=rate, random_state=get_seed()).fit(X, y).history_
        for rate in (None, 1 / len(y), 0.3)
    )
    np.testing.assert_array_equal(default, explicit)
    assert_above(high[-1] / default[-1], Measured(1.43, 0.036), limit=1)


@pytest.mark.parametrize(
    "params",
    [
        {"weight": 2},
        {"population_size": 1},
        {"n_generations": -1},
        {"density": "raw"},
        {"mutation_rate": 1.5},
    ],
)
def test_density_ga_error_names_invalid_parameter(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        DensityGA(**params).fit(*make_mixed_table())
