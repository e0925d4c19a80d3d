"""Train any estimator on a subset, with the subset's weights."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_dask_dataframe, is_pandas_dataframe
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from densel.base.fit_params import extract_named_columns
from densel.base.weight_routing import fit_weighted, score_weighted

_PREDICTION_DOCSTRING = """Call `{name}` of the fitted estimator.

Parameters
----------
X : array-like or DataFrame of shape (n_samples, n_features)
    The rows to predict. A column that held `sample_weight` in `fit` is dropped.
*args : tuple
    Passed to the estimator.
**kwargs : dict
    Passed to the estimator.

Returns
-------
ndarray of shape (n_samples,) or (n_samples, n_outputs)
    The estimator's result.
"""


def _make_prediction_method(name: str) -> Callable[..., Any]:
    """Return a method that calls `name` of the fitted estimator, and exists only if that does."""

    # scikit-learn reads this signature while it creates the class. Naming the class in it would
    # raise NameError there, which silently omits `set_score_request`.
    def call_estimator(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        X = _drop_columns(X, self._weight_columns)
        return getattr(self.estimator_, name)(X, *args, **kwargs)

    def has_method(self: Any) -> bool:
        return hasattr(getattr(self, "estimator_", self.estimator), name)

    call_estimator.__name__ = name
    call_estimator.__doc__ = _PREDICTION_DOCSTRING.format(name=name)
    return available_if(has_method)(call_estimator)


def _drop_columns(X: Any, names: list[str]) -> Any:
    """Return `X` without the columns in `names`. Names that it lacks are ignored."""
    if not names:
        return X
    if is_pandas_dataframe(X) or is_dask_dataframe(X):
        return X.drop(columns=names, errors="ignore")
    frame = nw.from_native(X, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return X
    return frame.drop(names, strict=False).to_native()


def _requires_weights(sampler: Any, fit_params: dict[str, Any]) -> bool:
    """Return whether the unweighted subset of a fitted sampler would misrepresent the table."""
    params = sampler.get_params() | fit_params
    has_per_class_size = params.get("balance") or isinstance(params.get("size"), Mapping)
    if has_per_class_size or params.get("weighted") or params.get("sample_weight") is not None:
        return True
    if all(params.get(name) is None for name in ("keep", "min_per_stratum", "max_per_stratum")):
        return False
    # These parameters can bias the subset. Compare that bias with the sampling noise.
    excess_row_count = np.abs(sampler.sample_weight_ - 1).sum() / 2
    return excess_row_count > np.sqrt(len(sampler.sample_weight_))


class SubsetEstimator(MetaEstimatorMixin, BaseEstimator):
    """Fit an estimator or a pipeline on a sampler's subset, with its weights.

    imbalanced-learn's `Pipeline` discards a sampler's weights. Only `fit` selects a subset, so in
    cross-validation the test folds are complete.

    Parameters
    ----------
    estimator : estimator or Pipeline
        The model to train. It receives `sample_weight`, as do the models inside a meta-estimator
        and each pipeline step that accepts it, without `set_fit_request`. If a model does not
        accept weights and the subset needs them, `fit` raises ValueError.
    sampler : sampler
        The sampler that selects the training rows. If its `task` is "auto", the type of
        `estimator` determines the task.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone of `estimator`.
    sampler_ : sampler
        The fitted clone of `sampler`.

    See Also
    --------
    RepresentativeSampler : Select a subset that matches the table, optionally with weights.
    evaluate : Measure how much accuracy a subset loses.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from densel import RepresentativeSampler, SubsetEstimator
    >>> X, y = load_iris(return_X_y=True)
    >>> sampler = RepresentativeSampler(size=30, weighted=True, random_state=0)
    >>> SubsetEstimator(LogisticRegression(), sampler).fit(X, y).score(X, y) > 0.9
    True
    """

    def __init__(self, estimator: Any, sampler: Any) -> None:
        self.estimator = estimator
        self.sampler = sampler

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Select a subset, and fit the estimator on it.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The features. A column that holds `sample_weight` is never passed to the estimator.
        y : array-like of shape (n_samples,)
            The target.
        **fit_params : dict
            Passed to the sampler, such as `sample_weight` or `groups`. If scikit-learn's metadata
            routing is enabled, the sampler must request them with `set_fit_request`.

        Returns
        -------
        self
            The fitted meta-estimator.
        """
        if get_config()["enable_metadata_routing"]:
            fit_params = process_routing(self, "fit", **fit_params).sampler.fit
        sampler = clone(self.sampler)
        estimator = clone(self.estimator)
        has_auto_task = sampler.get_params().get("task") == "auto"
        if has_auto_task and (is_classifier(estimator) or is_regressor(estimator)):
            sampler.set_params(task="classification" if is_classifier(estimator) else "regression")
        X_subset, y_subset = sampler.fit_resample(X, y, **fit_params)
        weight_columns = getattr(sampler, "_weight_columns", [])
        weights = getattr(sampler, "sample_weight_", None)
        required = weights is not None and _requires_weights(sampler, fit_params)
        X_subset = _drop_columns(X_subset, weight_columns)
        fit_weighted(estimator, X_subset, y_subset, weights, required=required)
        self.sampler_ = sampler
        self.estimator_ = estimator
        self._weight_columns = weight_columns
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the metadata routing, which passes the parameters of `fit` to the sampler.

        Returns
        -------
        MetadataRouter
            The routing information.
        """
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(
            sampler=self.sampler, method_mapping=MethodMapping().add(caller="fit", callee="fit")
        )

    predict = _make_prediction_method("predict")
    predict_proba = _make_prediction_method("predict_proba")
    predict_log_proba = _make_prediction_method("predict_log_proba")
    decision_function = _make_prediction_method("decision_function")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the score of the fitted estimator on all rows of `X`.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The test features.
        y : array-like of shape (n_samples,)
            The true target.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The weights of the test rows, or the name of their column in `X`.

        Returns
        -------
        float
            The score, in the estimator's own metric.
        """
        check_is_fitted(self)
        if isinstance(sample_weight, str):
            columns = extract_named_columns(X, {"sample_weight": [sample_weight]}, len(X))
            sample_weight = np.ravel(columns["sample_weight"])
        X = _drop_columns(X, self._weight_columns)
        return score_weighted(self.estimator_, X, y, sample_weight)

    @property
    def classes_(self) -> Any:
        """The class labels of the fitted estimator."""
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of features that the estimator was fitted on."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the features that the estimator was fitted on."""
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        estimator_tags = get_tags(self.estimator)
        tags.estimator_type = estimator_tags.estimator_type
        tags.regressor_tags = estimator_tags.regressor_tags
        if estimator_tags.classifier_tags:
            tags.classifier_tags = replace(estimator_tags.classifier_tags, multi_label=False)
        sparse = estimator_tags.input_tags.sparse and get_tags(self.sampler).input_tags.sparse
        tags.input_tags = replace(estimator_tags.input_tags, sparse=sparse)
        tags.target_tags = replace(estimator_tags.target_tags, multi_output=False)
        tags.no_validation = True  # The sampler and the estimator validate the input.
        return tags
