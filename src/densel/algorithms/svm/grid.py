"""Cross-validated grid search for the C and gamma of an RBF SVM."""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from densel.algorithms.svm.kernel import (
    add_weighted_rows,
    compute_rbf_kernel,
    compute_squared_distances,
)
from densel.algorithms.svm.problem import (
    BETA,
    GRADIENT,
    GRAM_ROWS,
    ROW_WEIGHTS,
    WORK_LIST,
    DualProblem,
    allocate_problem,
    reset_problem,
    set_variable,
)
from densel.algorithms.svm.solver import TOLERANCE, solve_dual
from densel.jit.decorators import kernel
from densel.jit.simd import FLOAT64_LANES, aligned_zeros, round_up
from densel.sampling.allocation import allocate_counts
from densel.sampling.stratification import assign_folds, draw_stratified_sample

# The grid and the number of folds of the paper.
LOG2_C = np.arange(-5, 16, 2)
LOG2_GAMMA = np.arange(-15, 4, 2)
N_FOLDS = 5


@dataclass(frozen=True)
class GridSearchResult:
    """The best grid point, and the cross-validated accuracy of all grid points."""

    C: float
    gamma: float
    accuracy: np.ndarray
    """Shape (n_C_values, n_gammas)."""


def grid_search(
    features: np.ndarray,
    labels: np.ndarray,
    *,
    seed: int,
    max_rows: int = 2000,
    C: float | None = None,
    gamma: float | None = None,
    race: bool = False,
) -> GridSearchResult:
    """Cross-validate an RBF SVM on a stratified sample of at most `max_rows` rows.

    `features` has shape (n_samples, n_features) and `labels` (n_samples,). A `C` or `gamma` other
    than None is held fixed. Ties go to the smallest C, then the smallest gamma. `race=True` finds
    the same best grid point faster, but underestimates the accuracy of the other points.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    class_sizes = np.bincount(labels)
    class_counts = class_sizes
    if len(labels) > max_rows:
        class_counts = allocate_counts(class_sizes, max(max_rows, len(class_sizes)))
    rows = draw_stratified_sample(labels, class_counts, np.random.RandomState(seed))
    C_values = 2.0**LOG2_C if C is None else np.array([float(C)])
    gammas = 2.0**LOG2_GAMMA if gamma is None else np.array([float(gamma)])
    folds = assign_folds(labels[rows], N_FOLDS)
    accuracy = score_grid(features[rows], labels[rows], folds, C_values, gammas, race)
    C_index, gamma_index = divmod(int(accuracy.argmax()), len(gammas))
    return GridSearchResult(float(C_values[C_index]), float(gammas[gamma_index]), accuracy)


def score_grid(
    features: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    C_values: np.ndarray,
    gammas: np.ndarray,
    race: bool = False,
) -> np.ndarray:
    """Return the cross-validated accuracy of each grid point, with shape (n_C_values, n_gammas).

    `labels` and `folds` are integer codes of shape (n_samples,), and `C_values` is ascending. With
    `race`, a grid point's remaining folds are skipped once it cannot match the best finished one.
    """
    # With the rows sorted by fold, a fold's kernel values are contiguous in each matrix row.
    order = np.argsort(folds, kind="stable")
    labels = labels[order]
    fold_bounds = np.r_[0, np.bincount(folds).cumsum()]
    n_rows = len(labels)
    n_classes = labels.max() + 1
    distances = compute_squared_distances(features[order])
    gram = aligned_zeros((n_rows + 1, distances.shape[1]), np.float64)
    problem = allocate_problem(gram, n_rows)
    decisions = aligned_zeros((round_up(n_rows, FLOAT64_LANES),), np.float64)
    splits = []
    for start, stop in pairwise(fold_bounds):
        train_classes = np.unique(np.r_[labels[:start], labels[stop:]])
        class_pairs = np.array(list(combinations(train_classes, 2)), dtype=np.int64).reshape(-1, 2)
        splits.append((start, stop, train_classes, class_pairs))

    n_correct = np.zeros((len(C_values), len(gammas)))
    # Scaled features usually favour a large gamma, and an early good point prunes more of the rest.
    for gamma_index in np.argsort(abs(np.log2(gammas) + 2), kind="stable"):
        compute_rbf_kernel(distances, gammas[gamma_index], gram[:-1])
        votes = np.zeros((len(C_values), n_classes, n_rows), dtype=np.int32)
        min_correct = n_correct.max() if race else 0.0
        for start, stop, train_classes, class_pairs in splits:
            viable_indices = np.flatnonzero(
                n_correct[:, gamma_index] + n_rows - start >= min_correct
            )
            if not len(viable_indices):
                break
            # Each C is warm-started from the previous one, so only the largest can be skipped.
            C_path = C_values[: viable_indices[-1] + 1]
            # This vote decides the prediction if the training rows have only one class.
            votes[:, train_classes, start:stop] = 1
            _add_fold_votes(
                problem, gram.ravel(), labels, start, stop, class_pairs, C_path, decisions, votes
            )
            y_pred = votes[: len(C_path), :, start:stop].argmax(axis=1)
            n_correct[: len(C_path), gamma_index] += (y_pred == labels[start:stop]).sum(axis=1)
    return n_correct / n_rows


@kernel
def _add_fold_votes(
    problem: DualProblem,
    flat_gram: np.ndarray,
    labels: np.ndarray,
    start: int,
    stop: int,
    class_pairs: np.ndarray,
    C_values: np.ndarray,
    decisions: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Train on the rows outside [start, stop), and add the one-vs-one votes for the rows inside.

    Parameters
    ----------
    flat_gram : 1D ndarray
        A flat view of `problem.gram`.
    labels : ndarray of shape (n_samples,)
        Class codes.
    class_pairs : ndarray of shape (n_pairs, 2)
        The classes of each binary SVM.
    C_values : ndarray of shape (n_C_values,)
        Ascending. Each fit is warm-started from the previous one.
    decisions : ndarray of shape (padded_n_samples,)
        Workspace for the decision values.
    votes : ndarray of shape (at least n_C_values, n_classes, n_samples)
        Vote counts, incremented in place.
    """
    floats, indices = problem.floats, problem.indices
    for pair in range(len(class_pairs)):
        first_class, second_class = class_pairs[pair, 0], class_pairs[pair, 1]
        n_variables = 0
        for row in range(len(labels)):
            if (
                labels[row] == first_class or labels[row] == second_class
            ) and not start <= row < stop:
                indices[GRAM_ROWS, n_variables] = row
                n_variables += 1
        reset_problem(problem, n_variables)
        bias, n_bounded, n_support = 0.0, 1, 1
        for C_index in range(len(C_values)):
            # Once no multiplier is at the bound C, a larger C gives the same solution.
            if n_bounded:
                # If over a third of the support vectors are at C, most will be at the next C too.
                should_rescale = C_index > 0 and 3 * n_bounded > n_support
                scale = C_values[C_index] / C_values[C_index - 1] if should_rescale else 1.0
                for variable in range(n_variables):
                    sign = 1.0 if labels[indices[GRAM_ROWS, variable]] == first_class else -1.0
                    beta = scale * floats[BETA, variable] if C_index else 0.0
                    output = scale * (sign - floats[GRADIENT, variable]) if C_index else 0.0
                    set_variable(problem, variable, sign * C_values[C_index], beta, sign - output)
                bias, n_free = solve_dual(problem, TOLERANCE)
                n_support = 0
                for variable in range(n_variables):
                    if floats[BETA, variable]:
                        indices[WORK_LIST, n_support] = (
                            indices[GRAM_ROWS, variable] * problem.gram.shape[1] + start
                        )
                        floats[ROW_WEIGHTS, n_support] = floats[BETA, variable]
                        n_support += 1
                n_bounded = n_support - n_free
                for row in range(stop - start):
                    decisions[row] = bias
                add_weighted_rows(
                    decisions,
                    0,
                    0,
                    stop - start,
                    flat_gram,
                    indices[WORK_LIST],
                    floats[ROW_WEIGHTS],
                    n_support,
                )
            for row in range(stop - start):
                votes[C_index, first_class, start + row] += decisions[row] > 0
                votes[C_index, second_class, start + row] += decisions[row] <= 0
