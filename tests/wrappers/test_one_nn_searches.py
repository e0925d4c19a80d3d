"""Tests of RMHC and CHC, which make the same random draws as their reference implementations."""

import numpy as np
import pytest
from naive import newer_methods as naive
from sklearn.neighbors import KNeighborsClassifier
from statistical import Measured, assert_above, assert_below, get_seed

from densel import CHC, RMHC

pytestmark = pytest.mark.filterwarnings("ignore:.*kept no row")


def make_table(n_rows, n_levels):
    """Return X and y on an integer grid. Few levels give ties and conflicting duplicates."""
    rng = np.random.default_rng(n_rows)
    y = np.arange(n_rows) % 3
    return (rng.integers(n_levels, size=(n_rows, 3)) + n_levels // 3 * y[:, None]).astype(float), y


@pytest.mark.interpreted
@pytest.mark.parametrize(("n_rows", "n_levels", "count"), [(9, 3, 1), (66, 4, 5), (150, 1000, 4)])
@pytest.mark.parametrize("by_class", [False, True])
def test_rmhc_matches_reference(n_rows, n_levels, count, by_class):
    X, y = make_table(n_rows, n_levels)
    size = dict.fromkeys(range(3), count) if by_class else 3 * count
    sampler = RMHC(size=size, n_evaluations=300, scale=False, random_state=1).fit(X, y)
    count_errors = naive.make_error_counter(X, y, leave_one_out=False)
    expected = naive.run_rmhc(
        count_errors, y, [count] * 3, 300, 1, min_per_class=count if by_class else 1
    )
    assert sampler.sample_indices_.tolist() == expected


@pytest.mark.interpreted
@pytest.mark.parametrize(("n_rows", "n_levels"), [(4, 3), (64, 4), (150, 1000)])
@pytest.mark.parametrize(("size", "weight"), [(2, 0.5), (11, 0.8)])
def test_chc_matches_reference(n_rows, n_levels, size, weight):
    X, y = make_table(n_rows, n_levels)
    settings = {"weight": weight, "population_size": size, "n_evaluations": 600}
    sampler = CHC(**settings, scale=False, random_state=1).fit(X, y)
    count_errors = naive.make_error_counter(X, y, leave_one_out=True)
    rows = sampler.sample_indices_
    assert rows.tolist() == naive.run_chc(count_errors, n_rows, size, 600, 1, weight)
    assert sampler.fitness_ == pytest.approx(
        (weight * count_errors(rows) + (1 - weight) * len(rows)) / n_rows
    )


@pytest.mark.parametrize("sampler", [RMHC(size=15), CHC()], ids=repr)
def test_small_subset_has_higher_1nn_accuracy_than_random_subsets(load_dataset, sampler):
    X, y = load_dataset("pima").features, load_dataset("pima").labels
    rows = sampler.set_params(scale=False, random_state=get_seed()).fit(X, y).sample_indices_
    random_subsets = [
        np.random.default_rng(seed).permutation(len(y))[: len(rows)] for seed in range(10)
    ]
    accuracy, *baselines = (
        KNeighborsClassifier(1).fit(X[subset], y[subset]).score(X, y)
        for subset in (rows, *random_subsets)
    )
    # Measured for CHC. RMHC has a fixed size, and the same mean gain with less variance.
    assert_below(len(rows) / len(y), Measured(0.0085, 0.0027), limit=0.04)
    assert_above(accuracy - max(baselines), Measured(0.099, 0.015))


def test_rmhc_with_full_size_selects_all_rows():
    assert len(RMHC(size=1.0).fit(*make_table(9, 3)).sample_indices_) == 9


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (RMHC(n_evaluations=-1), "n_evaluations"),
        (RMHC(size=2), "too small"),
        (CHC(n_evaluations=0.5), "n_evaluations"),
        (CHC(population_size=1), "population_size"),
        (CHC(weight=2), "weight"),
    ],
)
def test_error_names_invalid_parameter(sampler, message):
    with pytest.raises(ValueError, match=message):
        sampler.fit(*make_table(9, 3))
