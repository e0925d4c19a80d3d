"""The ranks of the rows' errors, and the `ranks` objective that balances them over regions."""

import numpy as np
from scipy.stats import rankdata

from densel.representative.algebra import dot_rows
from densel.representative.balancing.objectives.product_sums import ProductTerm
from densel.representative.balancing.subproblem import Subproblem

# The objective uses this many of the last kernel features, which are the smoothest.
_N_SMOOTH_FEATURES = 64


def compute_error_ranks(problem: Subproblem, model_errors: list[np.ndarray]) -> list[np.ndarray]:
    """Return standardized ranks of the rows' errors, as up to two arrays of shape (n_rows,).

    For a continuous target they rank the residual and its magnitude, which constrains a subgroup's
    median and spread. Sums alone would let many small residuals of one sign cancel a few large
    ones, and would let the large ones concentrate in bins of low weight. For classes they rank the
    `model_errors` of weak models, which unlike the teacher's distinguish between easy rows.
    """
    if not problem.is_classification:
        error_arrays = [problem.residuals[:, 0], np.abs(problem.residuals[:, 0])]
    elif model_errors:
        error_arrays = [rankdata(model_errors, axis=1).sum(axis=0)]
    else:
        return []
    return [
        ((rankdata(errors) / len(errors) - 0.5) * 12**0.5).astype(np.float32)
        for errors in error_arrays
    ]


def build_rank_term(
    problem: Subproblem, kernel_features: np.ndarray, ranks: list[np.ndarray], weight: float
) -> ProductTerm:
    """Return the term that matches the products of `ranks` and the smoothest `kernel_features`.

    It detects small per-bin biases that accumulate over a region.
    """
    smooth_features = kernel_features[:, -_N_SMOOTH_FEATURES:]
    centred = smooth_features - problem.compute_mean(smooth_features)
    total_variance = problem.compute_mean(dot_rows(centred, centred))
    centred *= np.float32(np.sqrt(weight / (total_variance + 1e-3)))
    return ProductTerm(centred, np.column_stack(ranks))
