"""The `linear` and `kernel` objectives: a linear model has the table's gradient on the subset."""

import numpy as np

from densel.representative.algebra import apply_inverse_link, dot_rows, fit_linear_model
from densel.representative.balancing.objectives.product_sums import ProductTerm
from densel.representative.balancing.subproblem import Subproblem, drop_redundant_column

# The model is fitted to this many candidates per selected row.
_TRAINING_ROWS_PER_SAMPLE = 4


def build_gradient_term(
    problem: Subproblem, features: np.ndarray, weight: float, l2_penalty: float
) -> ProductTerm:
    """Return the term that matches the gradient of a linear model of `features`.

    The gradient is whitened, so that its squared error estimates the resulting increase in loss.
    `features` has the shape (n_rows, n_features), and `l2_penalty` is scikit-learn's 1 / C.
    """
    # The constant column is large, so that the penalty barely shrinks the intercept.
    constant = np.full(len(features), 3, np.float32)
    features = np.column_stack([features - problem.compute_mean(features), constant])
    if problem.targets.shape[1] == 2:
        l2_penalty *= 2  # Two classes have two coefficient vectors here, but one in most libraries.
    train = slice(_TRAINING_ROWS_PER_SAMPLE * problem.n_samples + 1000)
    row_weights = problem.expected_weights[train]
    row_weights = row_weights * np.float32(problem.n_samples / row_weights.sum())
    coefficients = fit_linear_model(
        features[train], problem.soft_labels[train], row_weights, l2_penalty / 3
    )
    predictions = apply_inverse_link(features @ coefficients)
    residuals = problem.targets - predictions
    if problem.is_classification:
        curvatures = (1 - dot_rows(predictions, predictions))[train]
        row_weights = row_weights * curvatures / min(predictions.shape[1], 4)
    else:
        # A continuous target's residuals get the same scale on every table.
        mean_square = problem.compute_mean(np.square(residuals[:, 0]))
        residuals *= np.float32(np.sqrt(2 / (mean_square + 1e-6)))
        weight *= problem.compute_heavy_tail_discount(residuals[:, 0])
    eigenvalues, eigenvectors = np.linalg.eigh((features[train].T * row_weights) @ features[train])
    eigenvalues = np.maximum(eigenvalues, 0)
    whitening = eigenvectors * np.sqrt(weight * eigenvalues) / (eigenvalues + l2_penalty)
    return ProductTerm(features @ whitening.astype(np.float32), drop_redundant_column(residuals))
