"""Reference implementations of the paper's Eqs. 1 to 11."""

from statistics import median_low

import numpy as np
from scipy.special import eval_hermitenorm
from scipy.stats import norm

GRID = np.linspace(-1.5, 1.5, 100)


def scale_features(X):
    """Return `X` with each column scaled to [-1, 1]. A constant column becomes 0."""
    span = np.ptp(X, axis=0)
    return np.where(span > 0, 2 * (X - X.min(axis=0)) / np.where(span > 0, span, 1) - 1, 0.0)


def compress_outliers(x):
    """Return the column `x` with its outliers evenly spaced just outside the inliers' range."""
    median = median_low(x)
    deviations = np.abs(x - median)
    is_inlier = deviations <= 20 * median_low(deviations[deviations > 0].tolist() or [0])
    low, high = x[is_inlier].min(), x[is_inlier].max()
    compressed = x.copy()
    for edge, is_outlier, sign in ((low, x < low, -1), (high, x > high, 1)):
        values = sorted(set(x[is_outlier]), reverse=sign < 0)
        span = (high - low) * np.clip(is_outlier.sum() / is_inlier.sum(), 0.1, 1)
        for rank, value in enumerate(values, 1):
            compressed[x == value] = edge + sign * span * rank / len(values)
    return compressed


def estimate_psi(x, order, g):
    """Return the density functional psi of `order` for the sample `x`, at pilot bandwidth `g`."""
    u = (x[:, None] - x[None, :]) / g
    pair_sum = (eval_hermitenorm(order, u) * norm.pdf(u)).sum()
    return g ** (-order - 1.0) / (len(x) * (len(x) - 1)) * pair_sum


def compute_bandwidth(x, rule):
    """Return the bandwidth of the sample `x` by `rule`, "dpi" or "silverman"."""
    n = len(x)
    if np.ptp(x) == 0:
        return 0.1
    with np.errstate(all="ignore"):
        if rule == "silverman":
            h = (4 * x.std(ddof=1) ** 5 / (3 * n)) ** (1 / 5)
        else:
            sigma = np.median(np.abs(x - np.median(x)))
            psi8 = 105 / (32 * np.sqrt(np.pi) * sigma**9)
            g1 = (11.9683 / (psi8 * n)) ** (1 / 9)
            g2 = (-2.3937 / (estimate_psi(x, 6, g1) * n)) ** (1 / 7)
            h = (0.2821 / (estimate_psi(x, 4, g2) * n)) ** (1 / 5)
    return h if np.isfinite(h) and h > 0 else 0.1


def compute_kernels(X, y, rule="dpi", density="normalized"):
    """Return each row's kernel on the grid, with shape (n_samples, n_features, n_grid_points)."""
    X = scale_features(
        np.apply_along_axis(compress_outliers, 0, X) if density == "normalized" else X
    )
    widths = np.empty_like(X)
    for label in np.unique(y):
        widths[y == label] = [compute_bandwidth(column, rule) for column in X[y == label].T]
    if density == "normalized":
        widths = np.maximum(widths, GRID[1] - GRID[0])
    values = norm.pdf(GRID, X[:, :, None], widths[:, :, None])
    return values / np.trapezoid(values, GRID)[:, :, None] if density == "normalized" else values


def compute_hellinger(kernels, y, selected_mask):
    """Return the Hellinger distances (Eq. 9) of a subset, with shape (n_classes, n_features)."""
    distances = []
    for label in np.unique(y):
        if not selected_mask[y == label].any():
            distances.append(np.ones(kernels.shape[1]))
            continue
        p, q = kernels[y == label].mean(axis=0), kernels[selected_mask & (y == label)].mean(axis=0)
        distances.append(np.sqrt(0.5 * np.trapezoid((np.sqrt(p) - np.sqrt(q)) ** 2, GRID)))
    return np.array(distances)


def compute_fitness(kernels, y, selected_mask, weight):
    """Return the fitness (Eq. 11) of a subset."""
    if set(y[selected_mask]) != set(y):
        return 1.0
    return (
        weight * compute_hellinger(kernels, y, selected_mask).mean()
        + (1 - weight) * selected_mask.mean()
    )
