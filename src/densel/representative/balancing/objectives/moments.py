"""The `moments`, `covariance` and `shape` objectives: moments of errors, target and features."""

import numpy as np
from scipy.stats import rankdata

from densel.representative.algebra import dot_rows
from densel.representative.balancing.objectives.product_sums import ProductTerm
from densel.representative.balancing.subproblem import Subproblem

# The scales of a continuous target and of its square, relative to the other moments. With smaller
# ones, swaps trade a few large targets for more moderate ones.
_TARGET_MOMENT_SCALES = 10, 5
# The number of cosines of an error's rank that constrain its distribution.
_N_RANK_COSINES = 3
# In `shape`, the weight of the kernel features relative to the means and variances.
_SHAPE_KERNEL_WEIGHT = 10


def build_moment_term(
    problem: Subproblem,
    constrained_values: list[np.ndarray],
    model_errors: list[np.ndarray],
    weight: float,
) -> ProductTerm:
    """Return the term that matches the moments of the target and of the errors, within classes.

    Without it, swaps within strata would prefer small residuals and thin the tails. The term also
    matches the mean of each array in `constrained_values`, and the distribution of each in
    `model_errors`. All have the shape (n_rows,).
    """
    residual_norms = np.sqrt(dot_rows(problem.residuals, problem.residuals))
    columns = [residual_norms, residual_norms**2]
    if problem.is_classification:
        columns.append(problem.compute_errors(problem.soft_labels))
    else:
        columns += [problem.targets[:, 0], np.square(problem.targets[:, 0])]
    columns += constrained_values + model_errors
    columns += [_compute_rank_cosines(errors) for errors in (residual_norms, *model_errors)]
    features = _standardize_within_classes(problem, np.column_stack(columns), epsilon=1e-4)
    if not problem.is_classification:
        features[:, 2:4] *= _TARGET_MOMENT_SCALES
    features = np.column_stack([features, np.ones(len(features), np.float32)])
    scale = np.float32(weight / np.sqrt(problem.n_samples))
    return ProductTerm(features * scale, _get_class_indicators(problem))


def build_covariance_term(problem: Subproblem, points: np.ndarray, weight: float) -> ProductTerm:
    """Return the term that matches the means and covariances of `points`."""
    centred = points - problem.compute_mean(points)
    centred /= np.sqrt(problem.compute_mean(dot_rows(centred, centred)) + np.float32(1e-9))
    constant = np.full(len(points), 0.5, np.float32)
    features = np.column_stack([centred, constant]) * np.float32(weight**0.25)
    return ProductTerm(features, features)


def build_class_shape_term(
    problem: Subproblem, points: np.ndarray, kernel_features: np.ndarray, weight: float
) -> ProductTerm:
    """Return the term that matches each class's means, variances and mean of `kernel_features`."""
    standardized = _standardize_within_classes(problem, points, epsilon=0.01)
    squares = _standardize_within_classes(problem, np.square(standardized), epsilon=0.01)
    moments = np.hstack([standardized, squares])
    features = np.hstack(
        [
            moments * np.float32(np.sqrt(1 / moments.shape[1])),
            kernel_features * np.float32(np.sqrt(_SHAPE_KERNEL_WEIGHT)),
        ]
    )
    return ProductTerm(features * np.float32(np.sqrt(weight)), _get_class_indicators(problem))


def _compute_rank_cosines(errors: np.ndarray) -> np.ndarray:
    """Return cosines of the ranks of `errors`, of shape (n_rows, _N_RANK_COSINES).

    They constrain the bulk of a distribution whose moments are dominated by its tail.
    """
    quantiles = (rankdata(errors) / len(errors)).astype(np.float32)
    frequencies = np.pi * np.arange(1, _N_RANK_COSINES + 1, dtype=np.float32)
    return np.cos(np.outer(quantiles, frequencies))


def _get_class_indicators(problem: Subproblem) -> np.ndarray:
    """Return the one-hot labels, or a column of ones for a continuous target."""
    return problem.targets if problem.is_classification else np.ones_like(problem.targets)


def _standardize_within_classes(
    problem: Subproblem, columns: np.ndarray, epsilon: float
) -> np.ndarray:
    """Return `columns` standardized within each class, with `epsilon` added to the variances."""
    weights = _get_class_indicators(problem).T * problem.expected_weights
    weights /= weights.sum(axis=1, keepdims=True) + np.float32(1e-9)
    centred = columns - (weights @ columns)[problem.labels]
    standard_deviations = np.sqrt(weights @ np.square(centred) + epsilon)
    return (centred / standard_deviations[problem.labels]).astype(np.float32)
