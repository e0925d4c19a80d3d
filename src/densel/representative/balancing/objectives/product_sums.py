"""The form that the moment, gradient and rank objectives share: sums of features times factors."""

from typing import NamedTuple

import numpy as np

from densel.jit.simd import FLOAT32_LANES, aligned_zeros, pad_rows, round_up
from densel.representative.algebra import dot_rows
from densel.representative.balancing.subproblem import Subproblem
from densel.representative.balancing.swaps import ProductSumState


class ProductTerm(NamedTuple):
    """An objective that matches the subset's sum of outer products, of factors and features."""

    features: np.ndarray
    """Of shape (n_rows, n_features)."""
    factors: np.ndarray
    """Of shape (n_rows, n_factors)."""

    def take(self, rows: np.ndarray) -> ProductTerm:
        """Return a copy with the rows at the indices `rows`."""
        return ProductTerm(self.features[rows], self.factors[rows])

    def compute_squared_norms(self) -> np.ndarray:
        """Return the squared norm of each row's outer product."""
        return dot_rows(self.features, self.features) * dot_rows(self.factors, self.factors)


def build_product_sum_state(
    problem: Subproblem, terms: list[ProductTerm], selected_indices: np.ndarray
) -> tuple[ProductSumState, np.ndarray]:
    """Return the state of `terms` for the selected rows, and each row's quadratic cost in them."""
    stops = np.cumsum([round_up(term.features.shape[1], FLOAT32_LANES) for term in terms])
    starts = np.r_[0, stops[:-1]]
    n_features = stops[-1]
    factors = np.hstack([term.factors for term in terms])
    features = aligned_zeros((len(factors), n_features), np.float32)
    for term, start in zip(terms, starts, strict=True):
        features[:, start : start + term.features.shape[1]] = term.features
    factor_counts = [term.factors.shape[1] for term in terms]
    imbalance = (factors.T * problem.compute_excess_weights(selected_indices)) @ features
    state = ProductSumState(
        features=features,
        factors=factors * problem.weights[:, None],
        spans=np.column_stack([starts, stops]).repeat(factor_counts, axis=0),
        imbalance=pad_rows(imbalance, n_features),
    )
    squared_norms = sum(term.compute_squared_norms() for term in terms)
    return state, squared_norms * np.square(problem.weights) / 2
