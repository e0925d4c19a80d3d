"""Real tables as DataFrames for LightGBM, and methods that sample them.

A method takes (X, y, size, seed), and returns indices and their weights or None.
"""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.model_selection import train_test_split

from densel import RepresentativeSampler


def prepare_frame(X, y, continuous, max_train_count, n_test):
    """Return shuffled training and test rows. Classes become codes, and other targets floats."""
    is_common = continuous | (y.map(y.value_counts()) >= 0.004 * len(y)).to_numpy()
    rows = np.random.default_rng(0).permutation(np.flatnonzero(is_common))[
        : max_train_count + n_test
    ]
    X, y = X.iloc[rows].reset_index(drop=True), y.iloc[rows]
    y = y.to_numpy(float) if continuous else np.unique(y.astype(str), return_inverse=True)[1]
    is_numeric = pd.api.types.is_numeric_dtype
    X = pd.DataFrame(
        {
            f"c{index}": column.astype("f4") if is_numeric(column) else column.astype("category")
            for index, (_, column) in enumerate(X.items())
        }
    )
    n_test = min(n_test, len(y) // 5)
    return X.iloc[n_test:].reset_index(drop=True), y[n_test:], X.iloc[:n_test], y[:n_test]


def is_continuous(y):
    return y.dtype.kind == "f"


def make_booster(y, **settings):
    """Return LightGBM with a small L2 penalty, without which rare classes diverge."""
    model_class = LGBMRegressor if is_continuous(y) else LGBMClassifier
    return model_class(**{"reg_lambda": 1, "verbose": -1, "n_jobs": 1, **settings})


def compute_losses(model, X, y):
    """Return each row's squared error or log-loss."""
    if is_continuous(y):
        return np.square(model.predict(X) - y)
    return -np.log(model.predict_proba(X)[np.arange(len(y)), y].clip(1e-7))


def select_random(X, y, size, seed):
    strata = None if is_continuous(y) else y
    rows = train_test_split(np.arange(len(y)), train_size=size, stratify=strata, random_state=seed)
    return rows[0], None


def make_sampler(y, size, seed, **options):
    task = "regression" if is_continuous(y) else "classification"
    return RepresentativeSampler(size=size, task=task, random_state=seed, **options)


def select_default(X, y, size, seed):
    return make_sampler(y, size, seed).fit(X, y).sample_indices_, None


def select_weighted(X, y, size, seed):
    fitted = make_sampler(y, size, seed, weighted=True).fit(X, y)
    return fitted.sample_indices_, fitted.sample_weight_


def select_streamed(X, y, size, seed):
    """Select from ten partitions of a table that is sorted by its target."""
    order = np.argsort(y, kind="stable")
    parts = [(X.iloc[rows], y[rows]) for rows in np.array_split(order, 10)]
    return order[make_sampler(y, size, seed).fit_parts(parts).sample_indices_], None


def select_on_dask(X, y, size, seed):
    """Like `select_streamed`, on Dask with one thread."""
    order = np.argsort(y, kind="stable")
    table = dd.from_pandas(X.assign(y=y).iloc[order].reset_index(drop=True), npartitions=10)
    with dask.config.set(scheduler="synchronous"):
        fitted = make_sampler(y, size, seed).fit(table.drop(columns="y"), table["y"])
    return order[fitted.sample_indices_], None


METHODS = {
    "default": select_default,
    "weighted": select_weighted,
    "streamed": select_streamed,
    "Dask": select_on_dask,
}
