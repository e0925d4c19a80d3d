"""Bandwidth rules for kernel density estimates, in linear time after sorting."""

import math

import numpy as np

from densel.jit.decorators import compiled

BANDWIDTH_RULES = ("dpi", "silverman")
# The authors' code uses this bandwidth where a rule gives 0, NaN or infinity.
_FALLBACK_BANDWIDTH = 0.1
# The numerators of the plug-in rule, rounded as in the authors' code. With the standard normal
# density f, they are -2 f^(6)(0), -2 f^(4)(0), and the integral of f^2, which is 1 / (2 sqrt(pi)).
_PSI6_NUMERATOR = 11.9683
_PSI4_NUMERATOR = -2.3937
_DENSITY_NUMERATOR = 0.2821
# The length of the Taylor series, and the largest distance between two bins that contribute, in
# pilot bandwidths. Each truncation causes an error of about 1e-10.
_N_TAYLOR_TERMS = 26
_MAX_BIN_DISTANCE = 9


def compute_bandwidths(features: np.ndarray, rule: str) -> np.ndarray:
    """Return the bandwidths, of shape (n_features,), of one class's `features`.

    `features` has shape (n_rows, n_features), and `rule` is one of BANDWIDTH_RULES.
    """
    n_rows = len(features)
    if n_rows == 1:
        return np.full(features.shape[1], _FALLBACK_BANDWIDTH)
    columns = np.array(features.T, order="C")
    columns.sort(axis=1)
    if rule == "dpi":
        medians = columns[:, (n_rows - 1) // 2 : n_rows // 2 + 1].mean(axis=1, keepdims=True)
        spreads = np.median(np.abs(columns - medians), axis=1)
        widths = _compute_plug_in_bandwidths(columns, spreads, _DERIVATIVES)
    else:
        # The shift gives a constant column a standard deviation of exactly 0.
        widths = (columns - columns[:, :1]).std(axis=1, ddof=1) * (4 / (3 * n_rows)) ** 0.2
    return np.where(np.isfinite(widths) & (widths > 0), widths, _FALLBACK_BANDWIDTH)


def _compute_gaussian_derivatives() -> np.ndarray:
    """Return the standard normal density's derivatives: entry [x, r] is order r at integer x."""
    points = np.arange(_MAX_BIN_DISTANCE + 1.0)
    derivatives = [np.zeros_like(points), np.exp(-(points**2) / 2) / math.sqrt(2 * math.pi)]
    for order in range(_N_TAYLOR_TERMS + 6):
        derivatives.append(-points * derivatives[-1] - order * derivatives[-2])
    return np.column_stack(derivatives[1:])


_DERIVATIVES = _compute_gaussian_derivatives()


@compiled(nogil=True, error_model="numpy")
def _compute_plug_in_bandwidths(
    columns: np.ndarray, spreads: np.ndarray, derivatives: np.ndarray
) -> np.ndarray:
    """Return the two-stage direct plug-in bandwidths (Eqs. 3-7), with shape (n_features,).

    Starting from the normal estimate psi8 = 105 / (32 sqrt(pi) spread^9), each stage estimates the
    next functional psi_r with the pilot bandwidth from the previous stage.

    Parameters
    ----------
    columns : ndarray of shape (n_features, n_rows)
        The sorted values of each feature.
    spreads : ndarray of shape (n_features,)
        Their median absolute deviations. A spread of 0 gives a bandwidth of 0.
    derivatives : ndarray of shape (_MAX_BIN_DISTANCE + 1, _N_TAYLOR_TERMS + 7)
        `_DERIVATIVES`.
    """
    n_rows = columns.shape[1]
    widths = np.zeros(len(columns))
    for column in range(len(columns)):
        if spreads[column] > 0:
            # `pilot` is in units of the spread, since psi8 would overflow for a tiny spread.
            spread = spreads[column]
            pilot = (_PSI6_NUMERATOR * 32 * math.sqrt(math.pi) / (105 * n_rows)) ** (1 / 9)
            for order, numerator in ((6, _PSI4_NUMERATOR), (4, _DENSITY_NUMERATOR)):
                pair_sum = _sum_over_pairs(columns[column], pilot * spread, order, derivatives)
                psi = pair_sum / (pilot ** (order + 1.0) * n_rows * (n_rows - 1))
                pilot = (numerator / (psi * n_rows)) ** (1 / (order + 1))
            widths[column] = pilot * spread
    return widths


@compiled(error_model="numpy")
def _sum_over_pairs(values: np.ndarray, pilot: float, order: int, derivatives: np.ndarray) -> float:
    """Sum the Gaussian derivative of even `order` at (x_i - x_j) / pilot over all pairs (i, j).

    `values` is sorted and has shape (n_rows,), and `derivatives` is `_DERIVATIVES`. The values are
    grouped in bins of width `pilot`. A Taylor series about the centres of two bins needs only their
    moments, so each pair of nearby bins has a constant cost, regardless of its number of values.
    """
    buffer_size = _MAX_BIN_DISTANCE + 1
    # Ring buffers of the latest bins: the sums of offset^t / t! over their values, and their
    # centres.
    moments = np.zeros((buffer_size, _N_TAYLOR_TERMS))
    centres = np.zeros(buffer_size)
    coefficients = np.zeros(_N_TAYLOR_TERMS)
    origin = values[len(values) // 2]
    result = 0.0
    index = n_bins = 0
    while index < len(values):
        current_bin = n_bins % buffer_size
        centre = centres[current_bin] = np.rint((values[index] - origin) / pilot)
        for term in range(_N_TAYLOR_TERMS):
            moments[current_bin, term] = 0.0
        while index < len(values):
            scaled = (values[index] - origin) / pilot
            if scaled - centre > 0.5:
                break
            power = 1.0
            for term in range(_N_TAYLOR_TERMS):
                moments[current_bin, term] += power
                power *= scaled - centre
            index += 1
        factorial = 1.0
        for term in range(1, _N_TAYLOR_TERMS):
            factorial *= term
            moments[current_bin, term] /= factorial
        n_bins += 1
        for lag in range(min(n_bins, buffer_size)):
            other_bin = (n_bins - 1 - lag) % buffer_size
            if centre - centres[other_bin] > _MAX_BIN_DISTANCE:
                break
            bin_distance = int(centre - centres[other_bin])
            for other_term in range(_N_TAYLOR_TERMS):
                weight = (
                    moments[other_bin, other_term]
                    * (-1 if other_term % 2 else 1)
                    * (2 if lag else 1)
                )
                shifted = derivatives[bin_distance, order + other_term :]
                for term in range(_N_TAYLOR_TERMS - other_term):
                    coefficients[term] += weight * shifted[term]
        for term in range(_N_TAYLOR_TERMS):
            result += moments[current_bin, term] * coefficients[term]
            coefficients[term] = 0.0
    return result
