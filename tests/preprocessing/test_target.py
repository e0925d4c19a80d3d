"""Inference of the task, classification or regression, from the target."""

import numpy as np
import pandas as pd
import pytest

from densel import CNN, StratifiedSampler, evaluate


def fit_sampler(y, **params):
    return StratifiedSampler(random_state=0, **params).fit(np.zeros(len(y)), y)


def make_long_tailed_labels(n_classes, n_rows):
    """Return Zipf-distributed class codes. As with pd.factorize, frequent classes come first."""
    return np.r_[np.arange(n_classes), np.random.default_rng(0).zipf(1.6, n_rows) % n_classes]


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (np.arange(200) % 10, "classification"),
        (np.arange(200) % 10 * 1.0, "classification"),
        (np.arange(200) % 10 / 2 + 0.5, "regression"),
        (np.r_[np.arange(2000) % 3, 0.5], "regression"),
        (pd.Categorical(np.arange(200) % 15), "classification"),
        ((np.arange(200) % 15).astype(str), "classification"),
    ],
)
def test_task_is_inferred_from_target_values(y, task):
    assert fit_sampler(y).task_ == task


def test_task_of_many_distinct_integers_depends_on_size():
    y = make_long_tailed_labels(60, 20_000)
    assert len(set(y[fit_sampler(y, size=6001).sample_indices_])) == 60
    for size in (60, 6000):
        with pytest.raises(ValueError, match=r"60 distinct integers.*task="):
            fit_sampler(y, size=size)
    with pytest.warns(UserWarning, match="outnumber the rows to select"):
        assert fit_sampler(y, size=59).task_ == "regression"
    assert len(set(y[fit_sampler(y, size=100, task="classification").sample_indices_])) == 60


def test_integer_regression_target_keeps_its_mean():
    y = make_long_tailed_labels(900, 20_000) * 5
    with pytest.raises(ValueError, match="task="):
        fit_sampler(y, size=986)
    indices = fit_sampler(y, size=986, task="regression").sample_indices_
    assert y[indices].mean() == pytest.approx(y.mean(), rel=0.02)


@pytest.mark.parametrize("params", [{"balance": True, "size": 120}, {"size": {1: 5}}])
def test_per_class_size_implies_classification(params):
    assert fit_sampler(make_long_tailed_labels(60, 2000), **params).task_ == "classification"


def test_evaluate_requires_task_for_many_distinct_integers():
    with pytest.raises(ValueError, match="task="):
        evaluate(np.eye(240), np.arange(240) % 12)


def test_many_singleton_classes_are_allowed_if_minority_of_rows():
    y = np.r_[np.arange(150), 150 + np.arange(2350) % 112].astype(str)
    assert len(set(y[fit_sampler(y, size=500).sample_indices_])) == 262
    assert len(CNN().fit(np.cos(np.arange(2500))[:, None], y).classes_) == 262
