"""Pass sample weights to every model inside an estimator, whatever the global routing setting.

Some of scikit-learn's meta-estimators forward weights only with metadata routing (OneVsRest), and
some only without it (AdaBoost). Plain keywords are used where they suffice, and routing otherwise.
"""

import warnings
from collections.abc import Iterator, Mapping
from inspect import Parameter, signature
from typing import Any

from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
lazy from sklearn.linear_model import LinearRegression
lazy from sklearn.metrics import get_scorer

from densel.messages import select_wording

# Class names, since importing these classes would slow down every fit's start.
_RESAMPLING_CLASSES = ("BaggingClassifier", "BaggingRegressor", "AdaBoostRegressor")
"""These apply the weights by resampling rows, so their base models need not accept weights."""
_ENSEMBLE_CLASSES = (
    "VotingClassifier",
    "VotingRegressor",
    "StackingClassifier",
    "StackingRegressor",
)
"""Without routing, these forward `sample_weight` and no other keyword."""
_ROUTING_ONLY_CLASSES = (
    "ClassifierChain",
    "FixedThresholdClassifier",
    "OneVsOneClassifier",
    "OneVsRestClassifier",
    "OutputCodeClassifier",
    "RFECV",
    "RegressorChain",
    "SelfTrainingClassifier",
    "SequentialFeatureSelector",
    "TunedThresholdClassifierCV",
)
"""Without routing, these forward no keyword."""


def fit_weighted(estimator: Any, X: Any, y: Any, weights: Any, *, required: bool = True) -> Any:
    """Fit `estimator` with `weights`, unless they are None. This may set its metadata requests.

    If a model cannot receive them, raise ValueError if `required`, or else fit without them.
    """
    if weights is None:
        return estimator.fit(X, y)
    keywords = _find_weight_keywords(estimator)
    if not keywords or any(map(_is_routing_needed_to_score, _iter_estimators(estimator))):
        with config_context(enable_metadata_routing=True):
            failure_reason = _configure_routing(estimator)
            if failure_reason is None:
                return estimator.fit(X, y, sample_weight=weights)
        if required and not keywords:
            equal_weight_settings = select_wording(
                "weighted=False, proportional classes and strata, and no sample_weight or keep",
                "proportional classes and strata, and no --weights, --weighted-by or --keep",
            )
            raise ValueError(
                f"{failure_reason}, and this subset represents the table only with its weights. "
                "Use a model that accepts weights, or a subset with equal weights: "
                f"{equal_weight_settings}."
            )
        if required:
            warnings.warn(f"{failure_reason}, so the search's scores are unweighted.", stacklevel=3)
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **dict.fromkeys(keywords, weights))


@config_context(enable_metadata_routing=False)
def score_weighted(estimator: Any, X: Any, y: Any, weights: Any) -> float:
    """Return the fitted estimator's score, with `weights` unless they are None."""
    if weights is None:
        return estimator.score(X, y)
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            if hasattr(step, "transform"):
                X = step.transform(X)
        return score_weighted(estimator[-1], X, y, weights)
    if _is_instance(estimator, "BaseSearchCV"):
        if estimator.scoring is None:
            return score_weighted(estimator.best_estimator_, X, y, weights)
        scorer = estimator.scorer_
        if isinstance(scorer, Mapping):
            scorer = scorer[estimator.refit]
        return scorer(estimator.best_estimator_, X, y, sample_weight=weights)
    if _get_models(estimator) and not _has_weight_param(estimator, "score"):
        default = "accuracy" if is_classifier(estimator) else "r2"
        scorer = get_scorer(getattr(estimator, "scoring", None) or default)
        return scorer(estimator, X, y, sample_weight=weights)
    return estimator.score(X, y, sample_weight=weights)


def _find_weight_keywords(estimator: Any) -> list[str]:
    """Return the keywords of `fit` that reach every model without routing, or an empty list."""
    if isinstance(estimator, Pipeline):
        steps = {name: _find_weight_keywords(step) for name, step in _get_steps(estimator).items()}
        keywords = [f"{name}__{keyword}" for name in steps for keyword in steps[name]]
        return keywords if steps and list(steps.values())[-1] else []
    models = _get_models(estimator)
    if _has_weight_param(estimator, "fit"):
        reaches_all = all(_has_weight_param(model, "fit") for model in models)
        return ["sample_weight"] if reaches_all and all(map(_find_weight_keywords, models)) else []
    model_keywords = [_find_weight_keywords(model) for model in models]
    if not models or not all(model_keywords) or _is_instance(estimator, *_ROUTING_ONLY_CLASSES):
        return []
    if _is_instance(estimator, *_ENSEMBLE_CLASSES):
        reaches_all = all(keywords == ["sample_weight"] for keywords in model_keywords)
        return ["sample_weight"] if reaches_all else []
    return model_keywords[0] if _has_var_keywords(estimator) else []


def _is_routing_needed_to_score(estimator: Any) -> bool:
    """Return whether this is a search that plain keywords would leave with unweighted scores."""
    if not _is_instance(estimator, "BaseSearchCV"):
        return False
    scorer_takes_weights = estimator.scoring or _has_weight_param(estimator.estimator, "score")
    return not scorer_takes_weights or _find_weight_keywords(estimator) != ["sample_weight"]


def _configure_routing(estimator: Any) -> str | None:
    """Request `sample_weight` throughout `estimator`. Return None, or why a model cannot get it."""
    for nested in _iter_estimators(estimator):
        _set_weight_requests(nested)
    models = list(_iter_models(estimator))
    for model in models:
        forwards_weights = _get_models(model) and _has_var_keywords(model)
        if not (forwards_weights or _has_weight_param(model, "fit")):
            return f"{type(model).__name__} takes no sample_weight"
    for model in reversed(models):  # Report the innermost model that fails.
        if not _can_route_weights(model):
            return (
                f"{type(estimator).__name__} needs metadata routing to forward sample_weight, "
                f"which {type(model).__name__} does not support"
            )
    return None


def _set_weight_requests(estimator: Any) -> None:
    """Request `sample_weight` for the `fit`, `score` and scorers of `estimator` itself."""
    for setter in ("set_fit_request", "set_score_request"):
        if _has_weight_param(estimator, setter):
            getattr(estimator, setter)(sample_weight=True)
    # The router would create these defaults and named scorers itself, without a request.
    if _is_instance(estimator, "TransformedTargetRegressor") and estimator.regressor is None:
        estimator.regressor = LinearRegression()
    if _is_instance(estimator, "LogisticRegressionCV", "RFECV"):
        estimator.scoring = estimator._get_scorer()
    if getattr(estimator, "scoring", None) is not None and hasattr(estimator, "cv"):
        estimator.scoring = _make_weighted_scoring(estimator.scoring)


def _make_weighted_scoring(scoring: Any) -> Any:
    """Convert `scoring` to scorers that request `sample_weight` if they accept it."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, Mapping):
        return {name: _make_weighted_scoring(scorer) for name, scorer in scoring.items()}
    scorer = get_scorer(scoring)
    if hasattr(scorer, "set_score_request"):
        scorer.set_score_request(sample_weight=scorer._accept_sample_weight())
    return scorer


def _can_route_weights(model: Any) -> bool:
    """Return whether metadata routing would pass `sample_weight` to `model.fit`."""
    mapping = MethodMapping().add(caller="fit", callee="fit")
    try:
        router = MetadataRouter(owner="").add(model=model, method_mapping=mapping)
    except NotImplementedError:
        return False
    return bool(router.route_params(caller="fit", params={"sample_weight": 1}).model.fit)


def _iter_estimators(estimator: Any) -> Iterator[Any]:
    """Yield `estimator` and every nested estimator, in preorder."""
    yield estimator
    for child in _get_children(estimator):
        yield from _iter_estimators(child)


def _iter_models(estimator: Any) -> Iterator[Any]:
    """Yield `estimator` and every nested model that must receive the weights, in preorder."""
    yield estimator
    for model in _get_models(estimator):
        yield from _iter_models(model)


def _get_models(estimator: Any) -> list[Any]:
    """Return the children that must receive the weights. For a transformer they are optional."""
    if isinstance(estimator, Pipeline):
        return list(_get_steps(estimator).values())[-1:]
    if _is_instance(estimator, "TransformedTargetRegressor"):
        return [LinearRegression() if estimator.regressor is None else estimator.regressor]
    return [child for child in _get_children(estimator) if _is_model(child)]


def _is_model(estimator: Any) -> bool:
    # An unfitted meta-estimator may lack `predict`.
    return hasattr(estimator, "predict") or not hasattr(estimator, "transform")


def _get_steps(pipeline: Pipeline) -> dict[str, Any]:
    return {name: step for name, step in pipeline.steps if hasattr(step, "fit")}


def _get_children(estimator: Any) -> list[Any]:
    """Return the estimators that `estimator` fits, including those in a search's grid."""
    if not hasattr(estimator, "get_params") or _is_instance(estimator, *_RESAMPLING_CLASSES):
        return []
    return _find_estimators(estimator.get_params(deep=False))


def _find_estimators(value: Any) -> list[Any]:
    """Return the estimators in a parameter `value`, which may be nested, except frozen ones."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [estimator for item in value for estimator in _find_estimators(item)]
    is_estimator = hasattr(value, "fit") and hasattr(value, "get_params")
    return [value] if is_estimator and not _is_instance(value, "FrozenEstimator") else []


def _has_weight_param(estimator: Any, method_name: str) -> bool:
    method = getattr(estimator, method_name, None)
    return method is not None and "sample_weight" in signature(method).parameters


def _has_var_keywords(estimator: Any) -> bool:
    parameters = signature(estimator.fit).parameters.values()
    return any(parameter.kind == Parameter.VAR_KEYWORD for parameter in parameters)


def _is_instance(estimator: Any, *class_names: str) -> bool:
    return any(cls.__name__ in class_names for cls in type(estimator).__mro__)
