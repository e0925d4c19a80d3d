"""Tests of the nearest-neighbour samplers and their k-d tree search."""

from functools import partial

import numpy as np
import pytest
from naive import classical as naive
from naive import newer_methods
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

from densel import CNN, DROP3, ENN, FCNN, ICF, LDIS, LSBo, LSSm
from densel.algorithms.kdtree import NO_INDEX, find_nearest_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*kept no row")

REFERENCE_PAIRS = [
    (CNN(), naive.run_cnn),
    (ENN(), naive.run_enn),
    (ENN(n_neighbors=4), partial(naive.run_enn, k=4)),
    (DROP3(), naive.run_drop3),
    (DROP3(n_neighbors=1), partial(naive.run_drop3, k=1)),
    (DROP3(variant="tovias"), naive.run_drop3_tovias),
    (DROP3(variant="tovias", n_neighbors=1), partial(naive.run_drop3_tovias, k=1)),
    (ICF(), naive.run_icf),
    (ICF(variant="tovias"), partial(naive.run_icf, variant="tovias")),
    (LSSm(), newer_methods.run_lssm),
    (LSBo(), newer_methods.run_lsbo),
    (LDIS(), newer_methods.run_ldis),
    (LDIS(n_neighbors=1), partial(newer_methods.run_ldis, k=1)),
    (FCNN(), newer_methods.run_fcnn),
]
parametrize_references = pytest.mark.parametrize(
    ("sampler", "reference"), REFERENCE_PAIRS, ids=[repr(sampler) for sampler, _ in REFERENCE_PAIRS]
)
parametrize_samplers = pytest.mark.parametrize(
    "sampler",
    [
        CNN(),
        ENN(),
        DROP3(),
        DROP3(variant="tovias"),
        ICF(),
        ICF(variant="tovias"),
        LSSm(),
        LSBo(),
        LDIS(),
        FCNN(),
    ],
    ids=repr,
)


def select_indices(sampler, X, y, **parameters):
    """Fit a clone of `sampler` with `parameters` set, and return its selected indices as a list."""
    return clone(sampler).set_params(**parameters).fit(X, y).sample_indices_.tolist()


def make_lattice(seed, n_rows, n_features=3, n_levels=5):
    """Return X and y on a small integer grid, with many ties and conflicting duplicates."""
    rng = np.random.default_rng(seed)
    X = rng.integers(n_levels, size=(n_rows, n_features)).astype(float)
    y = (X.sum(axis=1) + rng.normal(size=n_rows)) * 3 // (n_features * n_levels)
    return X, np.clip(y, 0, 2).astype(int)


@pytest.mark.parametrize("name", ["half", "ripley", "vowel"])
def test_selected_indices_match_authors_code(shared_directory, name):
    with np.load(shared_directory / "oracles" / f"{name}.npz") as oracle:
        for sampler in (CNN(), ENN(), DROP3(variant="tovias"), ICF(variant="tovias")):
            key = type(sampler).__name__.lower()
            assert select_indices(sampler, oracle["X"], oracle["y"]) == sorted(oracle[key]), key


@parametrize_references
@pytest.mark.parametrize("name", ["glass", "haberman"])
def test_sampler_matches_reference_on_real_data(load_dataset, name, sampler, reference):
    data = load_dataset(name)
    order = np.random.default_rng(0).permutation(len(data.labels))
    X, y = data.features[order], data.labels[order]
    assert select_indices(sampler, X, y, scale=False) == reference(X, y)


@pytest.mark.interpreted
@parametrize_references
@pytest.mark.parametrize("n_rows", [8, 13, 64, 65, 420])
def test_sampler_matches_reference_with_tied_distances(n_rows, sampler, reference):
    X, y = make_lattice(n_rows, n_rows)
    assert select_indices(sampler, X, y, scale=False) == reference(X, y)


@pytest.mark.interpreted
@pytest.mark.parametrize(("n_rows", "n_features"), [(3, 1), (129, 2), (700, 4), (300, 40)])
def test_kdtree_search_matches_brute_force(n_rows, n_features):
    X, y = make_lattice(n_features, n_rows, n_features)
    rows = np.arange(n_rows)
    distances = naive.compute_distance_matrix(X)
    candidates = rows[rows % 3 > 0]
    for groups in (rows, y):
        neighbours, _ = find_nearest_rows(X, candidates, rows, 5, groups=groups)
        for row in rows:
            expected = naive.find_nearest(
                distances, row, candidates[groups[candidates] != groups[row]], 5
            )
            assert neighbours[row].tolist() == expected + [NO_INDEX] * (5 - len(expected))


@parametrize_samplers
def test_selection_with_ties_is_invariant_to_feature_units(sampler):
    X, y = make_lattice(0, 500, n_levels=8)
    expected = select_indices(sampler, X, y, scale=False)
    assert select_indices(sampler, X * [0.1, 7, 1 / 1024] + 0.3, y) == expected
    for unit in (0.1, 1e200, 1e-200):
        assert select_indices(sampler, X * unit, y, scale=False) == expected


def test_cnn_selects_one_row_per_separated_class_without_1nn_errors():
    y = np.repeat([0, 1, 2], 20)
    X = np.random.default_rng(0).normal(size=(60, 2)) + 20 * y[:, None]
    X_selected, y_selected = CNN().fit_resample(X, y)
    assert np.bincount(y_selected).tolist() == [1, 1, 1]
    assert KNeighborsClassifier(1).fit(X_selected, y_selected).score(X, y) == 1


def test_fcnn_has_no_1nn_errors_and_is_invariant_to_row_order():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    order = rng.permutation(300)
    X = rng.normal(size=(300, 2)) + y[:, None]
    rows = select_indices(FCNN(), X, y, scale=False)
    assert KNeighborsClassifier(1).fit(X[rows], y[rows]).score(X, y) == 1
    assert sorted(order[select_indices(FCNN(), X[order], y[order], scale=False)]) == rows


def test_enn_warning_names_removed_class(load_dataset):
    yeast = load_dataset("yeast")
    with pytest.warns(UserWarning, match="'VAC'"):
        ENN(n_neighbors=9).fit(yeast.features, np.array(yeast.classes)[yeast.labels])


@pytest.mark.interpreted
@parametrize_references
def test_sampler_matches_reference_with_singleton_class(sampler, reference):
    y = np.repeat([0, 1, 2], [10, 10, 1])
    X = np.random.default_rng(0).normal(size=(21, 2)) + 3 * y[:, None]
    assert select_indices(sampler, X, y, scale=False) == reference(X, y)


def test_neighbours_include_duplicates_and_exclude_row_itself():
    X, y = [[0], [0], [5], [6], [9], [10]], [0, 1, 0, 0, 1, 1]
    assert select_indices(ENN(n_neighbors=1), X, y) == [2, 3, 4, 5]
    assert select_indices(CNN(), X, y)[:2] == [0, 1]


@parametrize_references
def test_sampler_matches_reference_on_identical_rows(sampler, reference):
    X, y = np.ones((10, 2)), np.arange(10) // 7
    assert select_indices(sampler, X, y) == reference(X, y)


@pytest.mark.parametrize("sampler", [ENN, DROP3, ICF])
def test_empty_selection_after_enn_warns(sampler):
    with pytest.warns(UserWarning, match="kept no row of class 0, 1"):
        assert select_indices(sampler(n_neighbors=10**12), [[0], [1], [2], [3]], [0, 1, 0, 1]) == []


@parametrize_samplers
def test_peak_memory_is_linear_in_row_count(sampler, measure_peak_memory):
    X, y = make_lattice(0, 10_000, n_features=2)
    select_indices(sampler, X[:100], y[:100])
    assert measure_peak_memory(select_indices, sampler, X, y) < 1000 * len(y)


@parametrize_samplers
def test_row_count_above_max_rows_raises_value_error(sampler):
    with pytest.raises(ValueError, match=r"at most 250,000 rows.*RepresentativeSampler"):
        select_indices(sampler, *make_lattice(0, sampler.max_rows + 1))


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (ENN(n_neighbors=0), "n_neighbors"),
        (LDIS(n_neighbors=0), "n_neighbors"),
        (DROP3(n_neighbors=2.5), "n_neighbors"),
        (DROP3(variant="other"), "variant"),
        (ICF(variant="other"), "variant"),
    ],
)
def test_error_names_invalid_parameter(sampler, message):
    with pytest.raises(ValueError, match=message):
        select_indices(sampler, *make_lattice(0, 20))


@parametrize_samplers
def test_progress_bar_is_shown_only_if_verbose(sampler, capsys):
    X, y = make_lattice(0, 50)
    expected = select_indices(sampler, X, y)
    assert capsys.readouterr().err == ""
    assert select_indices(sampler, X, y, verbose=True) == expected
    assert "row" in capsys.readouterr().err
