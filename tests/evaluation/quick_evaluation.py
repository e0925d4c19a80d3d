"""A small synthetic dataset, and fast default arguments for `evaluate`."""

import numpy as np
from sklearn.base import BaseEstimator
from statistical import get_seed

from densel import StratifiedSampler, evaluate


def make_noisy_classification(n_rows, n_classes=2, seed=0, n_columns=4):
    """Return Gaussian features, and labels from a multinomial logit on the first columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (2 * X[:, :n_classes] + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)


def evaluate_quickly(X, y, **params):
    """Call `evaluate` with a random sampler and a linear model, unless `params` overrides them."""
    defaults = {"samplers": StratifiedSampler(), "estimators": "linear", "random_state": get_seed()}
    return evaluate(X, y, **defaults | params)


def get_summary_row(result, method, metric=None):
    """Return the first model's summary row for `method` and `metric`, by default the headline."""
    model, headline = next(iter(result.headline.items()))
    summary = result.summary
    rows = summary[(summary.method == method) & (summary.model == model)]
    return rows[rows.metric == (metric or headline)].iloc[0]


class LowestValueSampler(BaseEstimator):
    """A biased sampler, which selects the rows with the lowest values in the first column."""

    def __init__(self, size=0.1):
        self.size = size

    def fit_resample(self, X, y):
        self.sample_indices_ = np.argsort(X[:, 0])[: round(self.size * len(X))]
