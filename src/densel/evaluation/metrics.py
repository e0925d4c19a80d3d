"""Evaluation metrics. The built-in ones use plain NumPy, because they run on every test block."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from densel.evaluation.fold import EvaluationFold
from densel.evaluation.models import Predictions
from densel.evaluation.names import to_named_dict
from densel.evaluation.paper_metrics import (
    compute_efficiency,
    compute_hellinger_complement,
    compute_reduction_rate,
)
from densel.evaluation.scorers import apply_scorer
from densel.messages import select_wording
from densel.preprocessing.encoding import EncodedTable

IMBALANCE_THRESHOLD = 0.7
"""If one class has a larger fraction of the rows, AUC replaces accuracy as the first metric."""

MetricFunction = Callable[[EvaluationFold, np.ndarray, Predictions], Any]
"""Takes a fold, the subset's indices and the predictions. Returns a score for each of the fold's
`test_slices`, or a scalar that applies to all of them."""


@dataclass(frozen=True)
class Metric:
    """A scoring function and its display name."""

    title: str
    compute: MetricFunction
    sign: int = 1
    """1 if higher is better, and -1 if lower is better."""
    is_proportion: bool = False
    """Whether the score is a proportion of test rows, or of pairs of them."""


def compute_accuracy(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(y_true == y_pred, weights=weights))


def compute_balanced_accuracy(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean recall of the classes in `y_true`, or NaN if there is only one."""
    class_weights = np.bincount(y_true, weights)
    present_classes = np.flatnonzero(class_weights)
    correct_weights = np.bincount(y_true, weights * (y_true == y_pred))
    recalls = correct_weights[present_classes] / class_weights[present_classes]
    return float(recalls.mean()) if len(present_classes) > 1 else np.nan


def compute_roc_auc(y_true: np.ndarray, y_score: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean one-vs-rest AUC of the classes in `y_true`, or NaN if there is only one."""
    present_classes = np.flatnonzero(np.bincount(y_true, weights))
    if len(present_classes) < 2:
        return np.nan
    areas = []
    for label in present_classes:
        ranks = np.unique_inverse(y_score[:, label]).inverse_indices
        positives = np.bincount(ranks, weights * (y_true == label))
        negatives = np.bincount(ranks, weights * (y_true != label))
        negatives_below = negatives.cumsum() - negatives / 2  # Ties count as half.
        areas.append(positives @ negatives_below / (positives.sum() * negatives.sum()))
    return float(np.mean(areas))


def compute_log_loss(y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    true_probabilities = probabilities[np.arange(len(y_true)), y_true].clip(np.finfo(float).eps)
    return float(np.average(-np.log(true_probabilities), weights=weights))


def compute_rmse(y_true: np.ndarray, y_pred: Any, weights: np.ndarray) -> float:
    return float(np.sqrt(np.average(np.square(y_true - y_pred), weights=weights)))


def compute_r2(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    """Return the coefficient of determination, or NaN if `y_true` is constant."""
    if not np.ptp(y_true[weights > 0]):
        return np.nan
    target_std = compute_rmse(y_true, np.average(y_true, weights=weights), weights)
    return 1 - (compute_rmse(y_true, y_pred, weights) / target_std) ** 2


def _apply_per_slice(formula: Callable[..., float], output_name: str = "y_pred") -> MetricFunction:
    """Return a function that applies `formula(y_true, outputs, weights)` to each test slice.

    `output_name` is the attribute of `Predictions` to score. If that attribute is None, the score
    is NaN.
    """

    def compute_scores(fold: EvaluationFold, indices: np.ndarray, predictions: Predictions) -> Any:
        outputs = getattr(predictions, output_name)
        if outputs is None:
            return np.nan
        weights = np.ones(len(outputs)) if fold.test_weights is None else fold.test_weights
        scores = np.full(len(fold.test_slices), np.nan)
        for index, rows in enumerate(fold.test_slices):
            if weights[rows].any():
                scores[index] = formula(fold.y_test[rows], outputs[rows], weights[rows])
        return scores

    return compute_scores


def _score_rr(fold: EvaluationFold, indices: np.ndarray, predictions: Predictions) -> float:
    return compute_reduction_rate(len(indices), len(fold.train_indices))


def _score_hdc(fold: EvaluationFold, indices: np.ndarray, predictions: Predictions) -> float:
    return compute_hellinger_complement(fold.densities.hellinger(indices))


def _score_efficiency(fold: EvaluationFold, indices: np.ndarray, predictions: Predictions) -> Any:
    return compute_efficiency(
        _CLASSIFICATION_METRICS["accuracy"].compute(fold, indices, predictions),
        _score_rr(fold, indices, predictions),
        _score_hdc(fold, indices, predictions),
    )


def _score_mmd(fold: EvaluationFold, indices: np.ndarray, predictions: Predictions) -> float:
    return fold.discrepancy.compute_distance(indices)


_CLASSIFICATION_METRICS = {
    "accuracy": Metric("accuracy", _apply_per_slice(compute_accuracy), is_proportion=True),
    "balanced_accuracy": Metric(
        "balanced accuracy", _apply_per_slice(compute_balanced_accuracy), is_proportion=True
    ),
    "roc_auc": Metric(
        "AUC", _apply_per_slice(compute_roc_auc, "ranking_scores"), is_proportion=True
    ),
    "log_loss": Metric("log-loss", _apply_per_slice(compute_log_loss, "probabilities"), sign=-1),
}
REGRESSION_METRICS = {
    "r2": Metric("R²", _apply_per_slice(compute_r2)),
    "rmse": Metric("RMSE", _apply_per_slice(compute_rmse), sign=-1),
}
_DISTRIBUTION_METRICS = {"mmd": Metric("MMD", _score_mmd, sign=-1)}
_PAPER_METRICS = {
    "rr": Metric("RR", _score_rr),
    "hdc": Metric("HDC", _score_hdc),
    "e": Metric("E", _score_efficiency),
}


def make_metrics(scoring: Any, table: EncodedTable, has_sample_weight: bool) -> dict[str, Metric]:
    """Convert the `scoring` argument of `evaluate` to a dict of metrics, keyed by name.

    If `scoring` is None, return the defaults for `table.task`, with the most suitable one first.
    """
    if table.task == "classification":
        builtin_metrics = _CLASSIFICATION_METRICS | _DISTRIBUTION_METRICS | _PAPER_METRICS
        default_names = list(_CLASSIFICATION_METRICS)
        if np.bincount(table.labels).max() > IMBALANCE_THRESHOLD * len(table.labels):
            default_names = ["roc_auc", "balanced_accuracy", "log_loss", "accuracy"]
    elif table.task:
        builtin_metrics = REGRESSION_METRICS | _DISTRIBUTION_METRICS
        default_names = list(REGRESSION_METRICS)
    else:
        builtin_metrics = _DISTRIBUTION_METRICS
        default_names = list(_DISTRIBUTION_METRICS)

    scorers = to_named_dict(default_names if scoring is None else scoring, "scoring")
    metrics = {}
    for name, scorer in scorers.items():
        if has_sample_weight and scorer in ("mmd", "hdc", "e"):
            raise ValueError(
                select_wording(
                    f"scoring={scorer!r} cannot be combined with sample_weight.",
                    f"--measures {scorer} cannot be combined with --weighted-by.",
                )
            )
        if isinstance(scorer, str) and scorer in builtin_metrics:
            metrics[name] = builtin_metrics[scorer]
        elif table.task and (callable(scorer) or scorer in get_scorer_names()):
            metrics[name] = Metric(name, partial(apply_scorer, name, scorer))
        else:
            alternatives = ", or scikit-learn's scorers" if table.task else ""
            raise ValueError(
                f"{scorer!r} is not a valid metric for {table.task or 'a table without a target'}. "
                f"Choose from {', '.join(builtin_metrics)}{alternatives}."
            )
    return metrics
