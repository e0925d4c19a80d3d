"""The models that evaluate a subset: each trains on it and predicts the test rows of a fold."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from scipy.sparse import csr_matrix, issparse
from sklearn.base import clone, is_regressor
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import ThreadpoolController

from densel.base.weight_routing import fit_weighted
from densel.evaluation import classifiers
from densel.evaluation.fold import EvaluationFold
from densel.evaluation.names import PAPER_MODELS, to_named_dict
from densel.messages import select_wording
from densel.preprocessing.containers import is_pandas
lazy from densel.evaluation.booster import train_booster

_MULTITHREADING_THRESHOLD = 1_000_000
"""In rows x classes. Below it, thread synchronization dominates, especially on a busy machine."""
_get_threadpool_controller = cache(ThreadpoolController)


@dataclass
class Predictions:
    """A model's outputs for a fold's test rows. Classes are indices into `full_table.classes`."""

    y_pred: np.ndarray
    probabilities: np.ndarray | None = None
    """Of shape (n_test, n_classes)."""
    decision_values: np.ndarray | None = None
    """The output of `decision_function`, of shape (n_test, n_classes)."""
    fit_seconds: float = 0.0

    @property
    def ranking_scores(self) -> np.ndarray | None:
        """The probabilities if there are any, and otherwise the decision values."""
        return self.decision_values if self.probabilities is None else self.probabilities


ModelFunction = Callable[[EvaluationFold, np.ndarray, np.ndarray | None], Predictions]
"""Takes a fold, indices into its training rows, and the weights of those rows."""


def make_models(estimators: Any, task: str | None, n_jobs: int | None) -> dict[str, ModelFunction]:
    """Convert the `estimators` argument of `evaluate` to a dict of models, keyed by name."""
    if task is None:
        if estimators is not None:
            requirement = select_wording(
                "Estimators require y, but y is None.", "--models requires --target."
            )
            raise ValueError(f"{requirement} Without a target, only distributions are compared.")
        return {"none": _predict_constant}
    builtin_models: dict[str, ModelFunction] = {
        "booster": partial(_run_booster, n_jobs=n_jobs),
        "linear": _run_linear_model,
    }
    if estimators is None:
        return builtin_models
    if task == "classification":
        builtin_models |= {name: partial(_run_paper_classifier, name) for name in PAPER_MODELS}
    models: dict[str, ModelFunction] = {}
    for name, estimator in to_named_dict(estimators, "estimators").items():
        if hasattr(estimator, "fit") and hasattr(estimator, "predict"):
            models[name] = _EstimatorAdapter(name, estimator)
        elif isinstance(estimator, str) and estimator in builtin_models:
            models[name] = builtin_models[estimator]
        else:
            raise ValueError(
                f"{estimator!r} is not a valid model for {task}. "
                f"Choose from {', '.join(builtin_models)}."
            )
    return models


def run_model(
    model: ModelFunction, fold: EvaluationFold, indices: np.ndarray, weights: np.ndarray | None
) -> Predictions:
    """Return the predictions of `model`, or constant ones if the subset has under two targets."""
    y = fold.y_train[indices]
    if len(indices) and y.min() < y.max():
        return model(fold, indices, weights)
    return _predict_constant(fold, indices, weights)


def clone_with_seed(estimator: Any, seed: int) -> Any:
    """Return an unfitted clone in which `seed` replaces every `random_state` that is None."""
    cloned = clone(estimator, safe=False)
    if hasattr(cloned, "get_params"):
        for name, value in cloned.get_params().items():
            if value is None and name.rpartition("__")[2] == "random_state":
                cloned.set_params(**{name: seed})
    return cloned


def _predict_constant(
    fold: EvaluationFold, indices: np.ndarray, weights: np.ndarray | None
) -> Predictions:
    """Predict the subset's mean or class frequencies; for empty `indices`, the whole fold's."""
    if len(indices):
        y = fold.y_train[indices]
    else:
        y, weights = fold.y_train, fold.train_weights
    n_test = len(fold.test_indices)
    if fold.train_table.task == "regression":
        return Predictions(np.full(n_test, np.average(y, weights=weights)))
    present_classes, codes = np.unique_inverse(y)
    class_weights = np.bincount(codes, weights)
    probabilities = np.tile(class_weights / class_weights.sum(), (n_test, 1))
    return _make_class_predictions(fold, present_classes, probabilities, fit_seconds=0.0)


def _run_booster(
    fold: EvaluationFold, indices: np.ndarray, weights: np.ndarray | None, *, n_jobs: int | None
) -> Predictions:
    """Train LightGBM on the encoded features, with native handling of categories."""
    y = fold.y_train[indices]
    problem_size = len(indices) * len(fold.full_table.classes)
    n_threads = effective_n_jobs(n_jobs) if problem_size > _MULTITHREADING_THRESHOLD else 1
    params: dict[str, Any] = {"num_threads": n_threads, "seed": fold.seed}
    if fold.train_table.task == "classification":
        present_classes, y = np.unique_inverse(y)
        if len(present_classes) > 2:
            params |= {"objective": "multiclass", "num_class": len(present_classes)}
        else:
            params["objective"] = "binary"
    else:
        y_mean = y.mean()  # Centred, because LightGBM stores the target in single precision.
        y = y - y_mean
    categorical_indices = np.flatnonzero(fold.train_table.encoder.category_counts).tolist()
    X_train, X_test = fold.train_table.values[indices], fold.test_values
    if issparse(X_train):  # LightGBM accepts SciPy's sparse matrices, but not its sparse arrays.
        X_train, X_test = csr_matrix(X_train), csr_matrix(X_test)
    start_time = time.perf_counter()
    booster = train_booster(
        X_train, y, weights, categorical_indices, fold.validation_order[indices], params
    )
    fit_seconds = time.perf_counter() - start_time
    outputs: Any = booster.predict(X_test, num_threads=n_threads)
    if fold.train_table.task == "regression":
        return Predictions(outputs + y_mean, fit_seconds=fit_seconds)
    probabilities = outputs if outputs.ndim == 2 else np.column_stack([1 - outputs, outputs])
    return _make_class_predictions(fold, present_classes, probabilities, fit_seconds)


def _run_linear_model(
    fold: EvaluationFold, indices: np.ndarray, weights: np.ndarray | None
) -> Predictions:
    """Train ridge or logistic regression on the standardized features, in one thread."""
    X_train, X_test = fold.standardized_features
    X_subset = X_train[indices]
    is_regression = fold.train_table.task == "regression"
    if is_regression:
        model = Ridge()
        X_subset = X_subset.astype(np.float64)  # Ridge casts the target to the features' dtype.
    else:
        model = LogisticRegression(max_iter=200)
    start_time = time.perf_counter()
    with warnings.catch_warnings(action="ignore"), _get_threadpool_controller().limit(limits=1):
        model.fit(X_subset, fold.y_train[indices], sample_weight=weights)
    fit_seconds = time.perf_counter() - start_time
    if is_regression:
        return Predictions(model.predict(X_test), fit_seconds=fit_seconds)
    return _make_class_predictions(fold, model.classes_, model.predict_proba(X_test), fit_seconds)


def _run_paper_classifier(
    name: str, fold: EvaluationFold, indices: np.ndarray, weights: np.ndarray | None
) -> Predictions:
    """Train the paper's classifier `name` on the range-scaled features."""
    if weights is not None:
        raise ValueError(f"The model {name} does not support sample weights.")
    X_train, X_test = fold.range_scaled_features
    start_time = time.perf_counter()
    predict_labels = classifiers.fit(name, X_train[indices], fold.y_train[indices], seed=fold.seed)
    fit_seconds = time.perf_counter() - start_time
    return Predictions(predict_labels(X_test), fit_seconds=fit_seconds)


@dataclass
class _EstimatorAdapter:
    """A user's estimator as a `ModelFunction`.

    The estimator receives the unencoded input, or standardized features if it fails on that.
    """

    name: str
    estimator: Any
    accepts_raw_input: bool | None = None
    """Determined by the first fit, which is on all training rows."""

    def __call__(
        self, fold: EvaluationFold, indices: np.ndarray, weights: np.ndarray | None
    ) -> Predictions:
        is_first_fit = self.accepts_raw_input is None
        if is_first_fit:
            self.accepts_raw_input = True
        if not is_first_fit or _is_numeric_array_input(fold):
            return self._fit_predict(fold, indices, weights)
        try:
            return self._fit_predict(fold, indices, weights)
        except Exception as error:  # LightGBM has its own exception type.
            self.accepts_raw_input = False
            predictions = self._fit_predict(fold, indices, weights)
            reason = str(error).partition("\n")[0]
            warnings.warn(
                f"{self.name} failed on the unencoded table ({reason}), so it is trained on "
                "standardized and one-hot encoded features.",
                stacklevel=1,
            )
            return predictions

    def _fit_predict(
        self, fold: EvaluationFold, indices: np.ndarray, weights: np.ndarray | None
    ) -> Predictions:
        """Fit a clone of the estimator on the training rows `indices`, and predict the test set."""
        X_train, y_train = fold.take_raw_rows(fold.train_indices[indices])
        X_test, _ = fold.take_raw_rows(fold.test_indices)
        if not self.accepts_raw_input:
            X_train, X_test = fold.standardized_features
            X_train = X_train[indices]
        elif is_pandas(X_train) and _is_lightgbm(self.estimator):
            # LightGBM rejects names with JSON punctuation, or that differ only in whitespace.
            names = [f"x{index}" for index in range(X_train.shape[1])]
            X_train, X_test = X_train.set_axis(names, axis=1), X_test.set_axis(names, axis=1)
        model = clone_with_seed(self.estimator, fold.seed)
        start_time = time.perf_counter()
        try:
            fit_weighted(model, X_train, y_train, weights)
            fit_seconds = time.perf_counter() - start_time
            y_pred = np.ravel(model.predict(X_test))
        except Exception as error:
            error.add_note(f"{self.name} was given {len(indices):,} training rows.")
            raise
        if fold.train_table.task == "regression":
            return Predictions(y_pred, fit_seconds=fit_seconds)
        if is_regressor(model):
            raise ValueError(f"{self.name} is a regressor, but the task is classification.")

        encode_labels = pd.Index(fold.full_table.classes).get_indexer
        predictions = Predictions(encode_labels(y_pred), fit_seconds=fit_seconds)
        if hasattr(model, "predict_proba"):
            predictions.probabilities = _pad_class_columns(
                fold, encode_labels(model.classes_), model.predict_proba(X_test), fill_value=0
            )
        if hasattr(model, "decision_function"):
            values = model.decision_function(X_test)
            if values.ndim != 2:
                values = np.column_stack([-values, values])
            if values.shape[1] == len(model.classes_):  # One-vs-one models have a column per pair.
                predictions.decision_values = _pad_class_columns(
                    fold, encode_labels(model.classes_), values, fill_value=values.min()
                )
        return predictions


def _is_numeric_array_input(fold: EvaluationFold) -> bool:
    """Return whether the user's `X` is a numeric array, for which no fallback is attempted."""
    X_empty, _ = fold.take_raw_rows(fold.train_indices[:0])
    needs_encoding = fold.full_table.encoder.column_encoders is not None
    return not (fold.is_text or is_pandas(X_empty) or needs_encoding)


def _is_lightgbm(estimator: Any) -> bool:
    return any(cls.__module__.startswith("lightgbm.") for cls in type(estimator).__mro__)


def _make_class_predictions(
    fold: EvaluationFold, present_classes: np.ndarray, probabilities: np.ndarray, fit_seconds: float
) -> Predictions:
    """Return predictions from `probabilities`, of shape (n_test, len(present_classes))."""
    probabilities = _pad_class_columns(fold, present_classes, probabilities, fill_value=0)
    return Predictions(probabilities.argmax(axis=1), probabilities, fit_seconds=fit_seconds)


def _pad_class_columns(
    fold: EvaluationFold, present_classes: np.ndarray, values: np.ndarray, fill_value: float
) -> np.ndarray:
    """Return `values` with a column of `fill_value` for each class not in `present_classes`."""
    padded = np.full((len(values), len(fold.full_table.classes)), fill_value, dtype=np.float64)
    padded[:, present_classes] = values
    return padded
