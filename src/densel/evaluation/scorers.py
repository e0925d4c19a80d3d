"""Application of scikit-learn scorers to stored predictions."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from densel.evaluation.fold import EvaluationFold
from densel.evaluation.models import Predictions


def apply_scorer(
    name: str, scorer: Any, fold: EvaluationFold, indices: np.ndarray, predictions: Predictions
) -> Any:
    """Return the score of `scorer`, a name or a callable, on each of `fold.test_slices`.

    A failure on the whole test set raises ValueError. A failure on a block, which may lack a
    class, gives NaN. The result is a single NaN if the scorer requires probabilities or decision
    values that the classifier does not provide.
    """
    classes = fold.full_table.classes
    if isinstance(scorer, str) and len(classes) == 2 and 1 not in classes.tolist():
        # Named scorers assume pos_label=1, so the minority class is relabelled as 1.
        classes = (np.arange(2) == np.bincount(fold.full_table.labels).argmin()).astype(int)
    is_regression = fold.train_table.task == "regression"
    scores = np.full(len(fold.test_slices), np.nan)
    for slice_index, rows in enumerate(fold.test_slices):
        X, _ = fold.take_raw_rows(fold.test_indices[rows])
        y_true = fold.y_test[rows]
        if is_regression:
            estimator = _PrecomputedRegressor(X, predictions, rows)
        else:
            estimator = _PrecomputedClassifier(X, predictions, rows, classes)
            y_true = classes[y_true]
        params = {} if fold.test_weights is None else {"sample_weight": fold.test_weights[rows]}
        try:
            with warnings.catch_warnings(action="ignore"):
                scores[slice_index] = get_scorer(scorer)(estimator, X, y_true, **params)
        except (ValueError, AttributeError, IndexError) as error:
            if isinstance(error, AttributeError) and estimator.lacks_requested_method:
                return np.nan
            if slice_index == 0:
                public_name = "the regressor" if is_regression else "the classifier"
                reason = str(error).replace(type(estimator).__name__, public_name)
                raise ValueError(f"The metric {name} cannot be computed: {reason}") from None
    return scores


@dataclass
class _PrecomputedEstimator(BaseEstimator):
    """An estimator that returns the slice `rows` of stored `predictions` when called on `X`."""

    X: Any
    predictions: Predictions
    rows: slice
    lacks_requested_method = False

    def _get_output(self, X: Any, output_name: str) -> np.ndarray:
        if X is not self.X:
            raise ValueError("a scorer must predict on the same X object that it receives.")
        return getattr(self.predictions, output_name)[self.rows]


class _PrecomputedRegressor(RegressorMixin, _PrecomputedEstimator):
    """The regressor interface to stored predictions."""

    def predict(self, X: Any) -> np.ndarray:
        return self._get_output(X, "y_pred")


@dataclass
class _PrecomputedClassifier(ClassifierMixin, _PrecomputedEstimator):
    """The classifier interface to stored predictions."""

    labels: np.ndarray
    """The label that the scorer sees for each class index."""

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.labels)

    def predict(self, X: Any) -> np.ndarray:
        return self.labels[self._get_output(X, "y_pred")]

    def _check_available(self, output: np.ndarray | None) -> bool:
        """Return whether `output` exists, and record a miss in `lacks_requested_method`."""
        if output is None:
            self.lacks_requested_method = True
        return output is not None

    @available_if(lambda self: self._check_available(self.predictions.probabilities))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._get_output(X, "probabilities")[:, np.argsort(self.labels)]

    @available_if(lambda self: self._check_available(self.predictions.decision_values))
    def decision_function(self, X: Any) -> np.ndarray:
        values = self._get_output(X, "decision_values")[:, np.argsort(self.labels)]
        return values[:, 1] if len(self.labels) == 2 else values
