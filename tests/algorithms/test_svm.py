"""Tests of the SVM solver, its Cholesky updates and the grid search."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC

from densel.algorithms.svm import cholesky
from densel.algorithms.svm.grid import grid_search, score_grid
from densel.algorithms.svm.kernel import compute_rbf_kernel, compute_squared_distances
from densel.algorithms.svm.problem import (
    BETA,
    GRADIENT,
    GRAM_ROWS,
    allocate_problem,
    reset_problem,
    set_variable,
)
from densel.algorithms.svm.solver import TOLERANCE, solve_dual
from densel.jit.decorators import kernel
from densel.jit.simd import aligned_zeros
from densel.preprocessing.scaling import scale_features
from densel.sampling.stratification import assign_folds

# (dataset, log2 C, log2 gamma) from the paper's Table 4, on unscaled features. The kernel matrices
# range from ill-conditioned to nearly diagonal.
SVM_SETTINGS = [
    ("heart", 9, -15),
    ("mammographic", 13, -11),
    ("haberman", 13, -13),
    ("australian", 1, -15),
    ("tic-tac-toe", 11, -7),
    ("sonar", 3, 1),
    ("breast", -5, -3),
]


@kernel
def set_problem(problem, bounds, betas, gradients):
    """Load one variable per row into `problem`."""
    reset_problem(problem, len(bounds))
    for row in range(len(bounds)):
        problem.indices[GRAM_ROWS, row] = row
        set_variable(problem, row, bounds[row], betas[row], gradients[row])


def assert_matches_libsvm(X, signs, selected_mask, C, gamma, betas, bias):
    """Assert that `betas` and `bias` meet the KKT conditions and match libsvm on the subset."""
    gram = rbf_kernel(X, gamma=gamma)
    reference = SVC(C=C, gamma=gamma).fit(X[selected_mask], signs[selected_mask])
    libsvm_betas = np.zeros(len(X))
    libsvm_betas[np.flatnonzero(selected_mask)[reference.support_]] = reference.dual_coef_[0]
    objective, expected = (b @ signs - b @ gram @ b / 2 for b in (betas, libsvm_betas))
    assert objective == pytest.approx(expected, rel=1e-4)
    assert abs(betas.sum()) < 1e-8 * C
    assert ((betas * signs >= 0) & (betas * signs <= C * selected_mask)).all()
    margins = signs * (gram @ betas + bias)
    assert (margins[selected_mask & (abs(betas) < C)] > 1 - TOLERANCE).all()
    assert (margins[betas != 0] < 1 + TOLERANCE).all()
    assert np.mean(np.sign(gram @ betas + bias) == reference.predict(X)) > 0.99


@pytest.mark.parametrize(("name", "log2_c", "log2_gamma"), SVM_SETTINGS)
def test_solver_matches_libsvm_after_cold_start_and_3000_warm_starts(
    load_dataset, name, log2_c, log2_gamma
):
    X, signs = load_dataset(name).features, 2.0 * load_dataset(name).labels - 1
    C, gamma = 2.0**log2_c, 2.0**log2_gamma
    n_rows = len(X)
    distances = compute_squared_distances(X)
    problem = allocate_problem(compute_rbf_kernel(distances, gamma, distances), n_rows)
    random_state = np.random.RandomState(0)
    selected_mask = random_state.rand(n_rows) < 0.4
    set_problem(problem, signs * C * selected_mask, np.zeros(n_rows), signs)
    for start in range(3001):
        bias, _ = solve_dual(problem, TOLERANCE)
        betas, gradients = problem.floats[[BETA, GRADIENT], :n_rows]
        if start in (0, 3000):
            assert_matches_libsvm(X, signs, selected_mask, C, gamma, betas, bias)
        selected_mask[random_state.randint(n_rows, size=3)] = random_state.rand(3) < 0.4
        set_problem(problem, signs * C * selected_mask, betas, gradients)


@pytest.mark.parametrize(("name", "gamma"), [("haberman", 8), ("heart", 2**-15), ("sonar", 1)])
def test_solver_meets_tolerance_at_maximum_c(load_dataset, name, gamma):
    X, signs = load_dataset(name).features, 2.0 * load_dataset(name).labels - 1
    C = 1e8
    n_rows = len(X)
    distances = compute_squared_distances(X)
    gram = rbf_kernel(X, gamma=gamma)
    problem = allocate_problem(compute_rbf_kernel(distances, gamma, distances), n_rows)
    random_state = np.random.RandomState(0)
    selected_mask = random_state.rand(n_rows) < 0.4
    betas, gradients = np.zeros(n_rows), signs
    for _ in range(300):
        set_problem(problem, signs * C * selected_mask, betas, gradients)
        bias, _ = solve_dual(problem, TOLERANCE)
        betas, gradients = problem.floats[[BETA, GRADIENT], :n_rows]
        margins = signs * (gram @ betas + bias)
        assert abs(betas.sum()) < TOLERANCE
        assert (margins[selected_mask & (abs(betas) < C)] > 1 - TOLERANCE).all()
        assert (margins[betas != 0] < 1 + TOLERANCE).all()
        selected_mask[random_state.randint(n_rows, size=3)] = random_state.rand(3) < 0.4


@pytest.mark.interpreted
def test_warm_start_with_one_class_removed_has_no_support_vectors():
    X, signs = np.arange(6.0)[:, None], np.repeat([1.0, -1.0], 3)
    distances = compute_squared_distances(X)
    problem = allocate_problem(compute_rbf_kernel(distances, 0.5, distances), 6)
    set_problem(problem, signs, np.zeros(6), signs)
    solve_dual(problem, TOLERANCE)
    betas, gradients = problem.floats[[BETA, GRADIENT], :6]
    assert betas[:3].sum() > 1
    set_problem(problem, np.maximum(signs, 0), betas, gradients)
    assert solve_dual(problem, TOLERANCE)[1] == 0
    np.testing.assert_allclose(problem.floats[[BETA, GRADIENT], :6], [0 * signs, signs], atol=1e-9)


@pytest.mark.interpreted
def test_updated_cholesky_factor_matches_numpy():
    matrix = rbf_kernel(np.random.RandomState(0).rand(21, 5))
    factor, vectors = aligned_zeros((32, 40), float), aligned_zeros((4, 40), float)
    inverse_diagonal, ones, solved, result = vectors

    @kernel
    def update_and_solve(factor, inverse_diagonal, ones, solved, result):
        cholesky.extend_factor(factor, inverse_diagonal, 0, 5)
        for row in range(21):
            for column in range(5, 21):
                factor[row, column] = factor[row, 19 + column]
        cholesky.extend_factor(factor, inverse_diagonal, 5, 21)
        cholesky.solve_lower(factor, inverse_diagonal, 21, ones, solved)
        cholesky.remove_variable(factor, inverse_diagonal, 21, 6, ones, solved)
        cholesky.solve_upper(factor, inverse_diagonal, 20, solved, result)

    factor[:21, :5], factor[:21, 24:] = matrix[:, :5], matrix[:, 5:]
    solved[:21] = np.arange(21)
    update_and_solve(factor, inverse_diagonal, ones, solved, result)
    remaining = np.delete(np.arange(21), 6)
    reduced_matrix = matrix[np.ix_(remaining, remaining)] + cholesky.RIDGE * np.eye(20)
    np.testing.assert_allclose(
        np.triu(factor[:20, :20]), np.linalg.cholesky(reduced_matrix).T, atol=1e-9
    )
    np.testing.assert_allclose(result[:20], np.linalg.solve(reduced_matrix, remaining), rtol=1e-7)


@pytest.mark.parametrize("name", ["glass", "heart"])
def test_grid_accuracies_match_cross_validated_libsvm(load_dataset, name):
    X, y = load_dataset(name).features, load_dataset(name).labels
    folds = assign_folds(y, 5)
    C_values, gammas = 2.0 ** np.arange(-5, 16, 4), 2.0 ** np.array([-15, -9, -3, 1])
    split = PredefinedSplit(folds)
    expected = [
        [np.mean(cross_val_predict(SVC(C=C, gamma=gamma), X, y, cv=split) == y) for gamma in gammas]
        for C in C_values
    ]
    differences = abs(score_grid(X, y, folds, C_values, gammas) - expected)
    assert differences.max() < 0.02
    assert differences.mean() < 0.003


@pytest.mark.interpreted
@pytest.mark.parametrize("y", [[0], [0, 1], [0, 0, 0, 0, 0, 0, 1], [3, 7] * 6])
def test_grid_search_on_few_identical_rows_returns_first_grid_point(y):
    result = grid_search(np.zeros((len(y), 2)), np.array(y), seed=0)
    assert result.accuracy.shape == (11, 10)
    assert (result.C, result.gamma) == (2**-5, 2**-15)


def test_grid_search_holds_explicit_c_fixed(load_dataset):
    iris = load_dataset("iris")
    result = grid_search(iris.features, iris.labels, seed=0, max_rows=60, C=3)
    assert (result.C, result.accuracy.shape) == (3, (1, 10))
    assert result.accuracy.max() > 0.9


@pytest.mark.parametrize("name", ["heart", "tic-tac-toe", "vehicle"])
def test_race_skips_folds_and_finds_same_best_grid_point(load_dataset, name):
    X, y = scale_features(load_dataset(name).features), load_dataset(name).labels
    full_search, raced_search = (
        grid_search(X, y, seed=0, max_rows=400, race=race) for race in (False, True)
    )
    assert (raced_search.C, raced_search.gamma) == (full_search.C, full_search.gamma)
    assert raced_search.accuracy.max() == full_search.accuracy.max()
    assert (raced_search.accuracy <= full_search.accuracy).all() and (
        raced_search.accuracy < full_search.accuracy
    ).any()
