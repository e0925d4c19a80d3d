"""Small synthetic datasets, and a helper that runs a sampler on them."""

import numpy as np

from densel import RepresentativeSampler


def make_gaussian_classes(n_rows, n_features=5, n_classes=2):
    """Return (X, y) with overlapping Gaussian classes of unit variance."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    noise = rng.normal(size=(n_rows, n_features))
    class_means = rng.normal(0, 0.5, (n_classes, n_features))
    return noise + class_means[y], y


def make_noisy_interaction(n_rows, seed=0):
    """Return (X, y) with 4 features, where the log-odds of y = 1 are 2 * x0 * x1 + x2."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    y = 2 * X[:, 0] * X[:, 1] + X[:, 2] > rng.logistic(size=n_rows)
    return X, y.astype(int)


def select_indices(X, y=None, seed=0, sampler_class=RepresentativeSampler, **params):
    """Return the indices of the rows that `sampler_class(**params)` selects."""
    return sampler_class(random_state=seed, **params).fit(X, y).sample_indices_
