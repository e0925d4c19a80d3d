"""SubsetEstimator passes a subset's weights to any estimator."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from densel import ENN, RepresentativeSampler, StratifiedSampler, SubsetEstimator

X = np.random.default_rng(0).normal(size=(1000, 3))
y = 1 * (np.arange(1000) < 50)
BALANCED_SAMPLER = StratifiedSampler(size=100, balance=True, random_state=0)


@parametrize_with_checks(
    [
        SubsetEstimator(model, RepresentativeSampler(size=0.9, weighted=True, random_state=0))
        for model in (LogisticRegression(), Ridge(alpha=0.01))
    ]
)
def test_scikit_learn_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        DummyClassifier(),
        make_pipeline(StandardScaler(), "passthrough", make_pipeline(DummyClassifier())),
        GridSearchCV(DummyClassifier(), {"strategy": ["prior"]}),
    ],
)
def test_model_receives_subset_weights(model, routing):
    with config_context(enable_metadata_routing=routing):
        fitted = SubsetEstimator(model, BALANCED_SAMPLER).fit(X, y)
    assert fitted.sampler_.class_counts_.tolist() == [50, 50]
    assert fitted.predict_proba(X[:1])[0] == pytest.approx([0.95, 0.05])


def test_regressor_makes_an_integer_target_continuous():
    target = np.arange(1000) % 20
    sampler = StratifiedSampler(size=100)
    fitted = SubsetEstimator(TransformedTargetRegressor(DummyRegressor()), sampler).fit(X, target)
    assert fitted.sampler_.task_ == "regression" and not hasattr(fitted, "predict_proba")
    assert fitted.predict(X[:1]) == pytest.approx(9.5)


def test_model_without_sample_weight_raises_only_if_weights_are_required():
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    frame = pd.DataFrame(X)
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        SubsetEstimator(model, BALANCED_SAMPLER).fit(frame, y)
    assert (
        SubsetEstimator(model, StratifiedSampler()).fit(frame, y).estimator_[-1].n_samples_fit_
        == 100
    )


@pytest.mark.filterwarnings("ignore:.*kept no row")
def test_sampler_without_weights_is_supported():
    fitted = SubsetEstimator(DummyClassifier(), ENN()).fit(X, y)
    assert fitted.predict_proba(X[:1])[0, 0] > 0.98


def test_biased_subset_requires_weights():
    sampler = StratifiedSampler(size=200, random_state=0)
    strata = np.minimum(np.arange(1000), 10)
    SubsetEstimator(KNeighborsClassifier(), sampler).fit(X, y, strata=strata)
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        SubsetEstimator(KNeighborsClassifier(), sampler).fit(X, y, keep=np.flatnonzero(y))


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("by_name", [True, False])
def test_weight_column_is_not_passed_to_the_estimator(make_frame, by_name):
    features = make_frame({"id": np.arange(1000), "a": X[:, 0]})
    frame = make_frame({"id": np.arange(1000), "w": np.exp(X[:, 1]), "a": X[:, 0]})
    weights = "w" if by_name else frame["w"]
    model = SubsetEstimator(Ridge(), StratifiedSampler(size=100, random_state=0))
    model.fit(frame, X[:, 2], sample_weight=weights)
    assert model.feature_names_in_.tolist() == ["id", "a"]
    np.testing.assert_array_equal(model.predict(frame), model.predict(features))
    assert model.score(frame, y) == model.score(features, y)
    assert model.score(frame, y, weights) == model.score(features, y, frame["w"].to_numpy())


def test_column_that_only_shares_the_name_of_the_weights_is_a_feature():
    frame = pd.DataFrame(X**2, columns=["a", "b", "c"])
    model = SubsetEstimator(DummyClassifier(), StratifiedSampler(size=100, random_state=0))
    assert model.fit(frame, y, sample_weight=1 / (1 + frame["b"])).n_features_in_ == 3


def test_weight_column_of_a_dask_frame_is_not_passed_to_the_estimator():
    frame = dd.from_pandas(pd.DataFrame({"a": X[:, 0], "w": X[:, 1] ** 2, "y": y}), npartitions=2)
    model = SubsetEstimator(LogisticRegression(), StratifiedSampler(size=100, random_state=0))
    assert model.fit(frame[["a", "w"]], frame["y"], sample_weight="w").n_features_in_ == 1
