"""Estimates derived from the learning curve of random subsets."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

_CANDIDATE_EXPONENTS = np.linspace(0.05, 1, 20)
_PRIOR_EXPONENT = 0.4
_PRIOR_EXPONENT_STD = 0.4


def estimate_equivalent_sizes(
    curve_sizes: np.ndarray, curve_scores: np.ndarray, size: float, gains: np.ndarray
) -> np.ndarray:
    """Return, for each of `gains`, the number of random rows that outscores `size` rows by it.

    `curve_sizes` is ascending, and higher `curve_scores` are better. The results are clipped to
    the range of `curve_sizes`, and are NaN if any score is not finite.

    >>> sizes, scores = np.array([100, 400]), np.array([0.6, 0.8])
    >>> estimate_equivalent_sizes(sizes, scores, 100, np.array([0.1, 0.3])).round()
    array([200., 400.])
    """
    if not np.isfinite(curve_scores).all():
        return np.full(len(gains), np.nan)
    monotonic_scores = isotonic_regression(curve_scores).x
    log_sizes = np.log(curve_sizes)
    target_scores = np.interp(np.log(size), log_sizes, monotonic_scores) + gains
    equivalent_sizes = np.exp(np.interp(target_scores, monotonic_scores, log_sizes))
    return np.where(gains == 0, size, equivalent_sizes)


def estimate_payback_fits(
    curve_sizes: np.ndarray,
    curve_seconds: np.ndarray,
    equivalent_size: float,
    fit_seconds: float,
    select_seconds: float,
) -> float:
    """Return the number of fits after which a subset has saved its `select_seconds`.

    A fit on the subset takes `fit_seconds`. It is compared with a fit on `equivalent_size` random
    rows, whose time is interpolated from `curve_seconds` at the ascending `curve_sizes`. The
    result is infinite if the subset saves no time.

    >>> estimate_payback_fits(np.array([100, 400]), np.array([1.0, 4.0]), 300, 1.0, 9.0)
    5.0
    """
    random_seconds = np.interp(equivalent_size, curve_sizes, isotonic_regression(curve_seconds).x)
    saved_seconds = random_seconds - fit_seconds
    return math.inf if saved_seconds <= 0 else float(np.ceil(select_seconds / saved_seconds))


def compute_extrapolation_factor(smaller_size: float, size: float, larger_size: float) -> float:
    """Return the score gain from `size` to `larger_size`, relative to that from `smaller_size`.

    The score is assumed linear in the log of the size. That tends to overestimate the gain,
    because doubling the rows seldom adds more than the previous doubling did.

    >>> compute_extrapolation_factor(100, 400, 800)
    0.5
    """
    return math.log(larger_size / size) / math.log(size / smaller_size)


@dataclass(frozen=True)
class PowerLaw:
    """The loss of `size` rows relative to `n_rows`: `scale * ((n_rows / size) ** exponent - 1)`."""

    n_rows: float
    scale: float
    exponent: float

    @classmethod
    def fit(cls, n_rows: float, sizes: np.ndarray, losses: np.ndarray, noise: float) -> PowerLaw:
        """Fit by weighted least squares, with a standard error of `noise + 0.1 * abs(losses)`.

        >>> sizes = np.array([400, 100, 25])
        >>> law = PowerLaw.fit(1600, sizes, 0.01 * ((1600 / sizes) ** 0.5 - 1), 1e-4)
        >>> round(law.estimate_size(0.01), -2)
        400.0
        """
        errors = noise + 0.1 * np.abs(losses)
        regressors = ((n_rows / sizes) ** _CANDIDATE_EXPONENTS[:, None] - 1) / errors
        scales = regressors @ (losses / errors) / np.square(regressors).sum(axis=1)
        residual_sums = np.square(scales[:, None] * regressors - losses / errors).sum(axis=1)
        # A single point or noisy points do not determine the exponent, so it has a prior.
        penalties = np.square((_CANDIDATE_EXPONENTS - _PRIOR_EXPONENT) / _PRIOR_EXPONENT_STD)
        best_index = np.argmin(residual_sums + penalties)
        return cls(n_rows, float(scales[best_index]), float(_CANDIDATE_EXPONENTS[best_index]))

    def estimate_size(self, loss: float) -> float:
        """Return the number of rows that has this `loss`, or 0 if the curve is flat."""
        if self.scale <= 0:
            return 0.0
        return self.n_rows * (1 + max(loss, 0) / self.scale) ** (-1 / self.exponent)
