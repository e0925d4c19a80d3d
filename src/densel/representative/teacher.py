"""The teacher: a cross-fitted booster that estimates row difficulty and column relevance."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from densel.algorithms.trees.binning import Binner
from densel.algorithms.trees.ensembles import (
    BinnedData,
    Booster,
    BoosterParameters,
    ValidationSet,
    fit_booster,
)
from densel.algorithms.trees.kernels import add_to_histogram
from densel.jit.simd import make_vector_shape, pad_rows
from densel.preprocessing.encoding import EncodedTable
from densel.representative.parallel import ParallelMap

_N_FOLDS = 3
_BOOSTER_PARAMETERS = BoosterParameters(
    n_trees=96,
    n_leaves=80,
    min_samples_leaf=20,
    learning_rate=0.2,
    l2_penalty=2,
    batch_size=30_000,
    min_gain_ratio=0.3,
)
_MAX_VALIDATION_ROWS = 16_384
# Feature selection adds this many noise columns, to measure the gain that a column gets by chance.
_N_SHADOW_FEATURES = 3
_FEATURE_SELECTION_ROWS = 20_000
# In distances, the irrelevant columns together weigh at most this fraction of the relevant ones.
_IRRELEVANT_WEIGHT_FRACTION = 0.15
# Feature selection is unreliable on few rows: at this count, an irrelevant column has half weight.
_HALF_WEIGHT_ROW_COUNT = 500
# A column leaks the target if it explains this fraction of its variance in the first rows.
_LEAKAGE_THRESHOLD = 0.97
_LEAKAGE_SAMPLE_ROWS = 4096


class TargetScaler:
    """Encode a target as one-hot labels, or standardize it with the moments of `table.target`."""

    def __init__(self, table: EncodedTable) -> None:
        self._n_classes = len(table.classes)
        if table.target is not None:
            self._max_abs = np.abs(table.target).max() or 1  # Squares of raw values may overflow.
            self._mean = (table.target / self._max_abs).mean()
            self._std = (table.target / self._max_abs).std() or 1

    def transform(self, table: EncodedTable) -> np.ndarray:
        """Return float32 targets of shape (n_rows, n_classes), or (n_rows, 1) if continuous."""
        if table.target is None:
            return np.eye(self._n_classes, dtype=np.float32)[table.labels]
        standardized = (table.target / self._max_abs - self._mean) / self._std
        return standardized.clip(-1e4, 1e4).astype(np.float32)[:, None]


@dataclass(frozen=True)
class Teacher:
    """One booster per cross-fitting fold, and the columns that they use."""

    binner: Binner
    relevant_columns: np.ndarray
    """The indices of the columns that predict the target, or of all non-leaking ones if none do."""
    relevance: np.ndarray
    """Each column's weight in distances, from 0 to 1, of shape (n_columns,)."""
    boosters: list[Booster]

    @classmethod
    def cross_fit(
        cls,
        values: np.ndarray,
        category_counts: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator,
        parallel_map: ParallelMap = map,
        groups: np.ndarray | None = None,
    ) -> tuple[Self, np.ndarray]:
        """Return a fitted teacher and the soft labels, which are its out-of-fold predictions.

        The rows of `values`, of shape (n_rows, n_columns), must be in random order, and `weights`
        must have a mean of 1. `targets` and the soft labels have the shape (n_rows, n_outputs).
        Rows with the same code in `groups` are held out together.
        """
        n_rows, n_columns = values.shape
        binner = Binner(values, category_counts, targets)
        bins = binner.transform(values, out_of_fold=True)
        min_samples_leaf = int(np.clip(n_rows // 100, 3, 20))
        parameters = _BOOSTER_PARAMETERS._replace(min_samples_leaf=min_samples_leaf)
        is_leaking = _detect_leaking_columns(values, targets)
        is_relevant = np.zeros(n_columns, bool)
        is_relevant[~is_leaking] = _detect_relevant_columns(
            bins=bins[~is_leaking, :_FEATURE_SELECTION_ROWS],
            n_bins=binner.n_bins[~is_leaking],
            targets=targets[:_FEATURE_SELECTION_ROWS],
            parameters=parameters,
            rng=rng,
        )
        data = BinnedData(
            bins[is_relevant], binner.n_bins[is_relevant], columns=np.arange(is_relevant.sum())
        )
        folds = (np.arange(n_rows) if groups is None else groups) % _N_FOLDS

        def fit_fold(fold: int, fold_rng: np.random.Generator) -> tuple[Booster, np.ndarray]:
            """Return a booster of the other folds, and its predictions for this one."""
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            rows = test[:_MAX_VALIDATION_ROWS]
            validation = ValidationSet(data.take(rows).bins, targets[rows], weights[rows])
            booster = fit_booster(
                data.take(train), targets[train], weights[train], parameters, fold_rng, validation
            )
            return booster, booster.predict(data.take(test).bins)

        soft_labels = np.empty_like(targets)
        boosters = []
        fold_results = parallel_map(fit_fold, range(_N_FOLDS), rng.spawn(_N_FOLDS))
        for fold, (booster, predictions) in enumerate(fold_results):
            soft_labels[folds == fold] = predictions
            boosters.append(booster)
        relevance = _compute_relevance(is_relevant, is_leaking, n_rows)
        return cls(binner, np.flatnonzero(is_relevant), relevance, boosters), soft_labels

    def predict(self, bins: np.ndarray) -> np.ndarray:
        """Return the boosters' mean prediction for `bins`, of shape (n_columns, n_rows)."""
        bins = bins[self.relevant_columns]
        return np.mean([booster.predict(bins) for booster in self.boosters], axis=0)


def _compute_relevance(is_relevant: np.ndarray, is_leaking: np.ndarray, n_rows: int) -> np.ndarray:
    """Return each column's weight in distances: 1 if relevant, 0 if leaking, else in between."""
    # Users' models see the irrelevant columns too, and fit any spurious pattern in the subset.
    n_irrelevant = max(np.sum(~is_relevant), 1)
    squared_weight = _IRRELEVANT_WEIGHT_FRACTION * is_relevant.sum() / n_irrelevant
    min_squared_weight = _HALF_WEIGHT_ROW_COUNT / (_HALF_WEIGHT_ROW_COUNT + n_rows)
    irrelevant_weight = min(np.sqrt(max(squared_weight, min_squared_weight)), 1)
    return np.where(is_relevant, 1, np.where(is_leaking, 0, irrelevant_weight))


def _detect_leaking_columns(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that each nearly determine the target, or of none if all do.

    The teacher excludes them: a model with such a column is accurate on any subset, and a model
    without it needs a teacher without it. As in Chatterjee's correlation, the statistic is the
    difference between the targets of rows that are adjacent in the column's sort order.
    """
    targets = targets[:_LEAKAGE_SAMPLE_ROWS]
    orders = np.argsort(values[:_LEAKAGE_SAMPLE_ROWS].T)
    if targets.shape[1] > 1:
        labels = targets.argmax(axis=1).astype(np.uint8)
        residual_variances = np.diff(labels[orders]).astype(bool).mean(axis=1)
    else:
        targets = np.sort(targets[:, 0]).searchsorted(targets).astype(np.float32)  # Ranks.
        residual_variances = np.square(np.diff(targets[:, 0][orders])).mean(axis=1) / 2
    is_leaking = residual_variances < (1 - _LEAKAGE_THRESHOLD) * targets.var(axis=0).sum()
    return is_leaking & ~is_leaking.all()


def _detect_relevant_columns(
    *,
    bins: np.ndarray,
    n_bins: np.ndarray,
    targets: np.ndarray,
    parameters: BoosterParameters,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a mask of the columns that predict the target, or of all columns if none does.

    A column qualifies if a booster gains more from it than from shadow features, or if it passes
    `_screen_columns`. `bins` has the shape (n_columns, n_rows).
    """
    shadow_bins = rng.integers(
        n_bins.max(), size=(_N_SHADOW_FEATURES, len(targets)), dtype=np.uint8
    )
    n_bins = np.append(n_bins, [n_bins.max()] * _N_SHADOW_FEATURES)
    data = BinnedData(np.vstack([bins, shadow_bins]), n_bins, columns=np.arange(len(n_bins)))
    weights = np.ones(len(targets), np.float32)
    gains = fit_booster(data, targets, weights, parameters, rng).importances
    min_gain = 2.5 * gains[-_N_SHADOW_FEATURES:].mean() + 2e-4 * gains.sum()
    is_relevant = gains[:-_N_SHADOW_FEATURES] > min_gain
    is_relevant[~is_relevant] = _screen_columns(bins[~is_relevant], targets)
    return is_relevant | ~is_relevant.any()


def _screen_columns(bins: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that have a significant single split, or are too sparse to test.

    `bins` has the shape (n_columns, n_rows).
    """
    n_rows, n_outputs = targets.shape
    lane_shape = make_vector_shape(n_outputs + 1)
    centred = pad_rows(targets - targets.mean(axis=0), len(lane_shape))
    variance = np.vdot(centred, centred) / n_rows
    centred[:, -1] = 1  # The last lane counts the rows.
    histograms = np.zeros((len(bins), int(bins.max(initial=0)) + 1, len(lane_shape)), np.float32)
    for column_bins, histogram in zip(bins, histograms, strict=True):
        add_to_histogram(column_bins, centred, histogram, lane_shape)
    left_sums = histograms.cumsum(axis=1)
    left_counts = left_sums[..., -1]
    normalizers = (left_counts + 5) * (n_rows + 5 - left_counts) / n_rows
    gains = np.square(left_sums[..., :n_outputs]).sum(axis=2) / normalizers
    # A noise column's best split rarely gains 15 times the target's variance.
    is_significant = gains.max(axis=1) > 15 * variance
    is_sparse = histograms[..., -1].max(axis=1) > 0.85 * n_rows
    return is_significant | is_sparse


def blend_with_ridge(
    points: np.ndarray, kernel_features: np.ndarray, targets: np.ndarray, soft_labels: np.ndarray
) -> np.ndarray:
    """Return a convex combination of `soft_labels` and the predictions of ridge models.

    Trees underfit a small table. The ridge models use both `points` and `kernel_features`, and
    their predictions are leave-one-out, which has a closed form. The result, `targets` and
    `soft_labels` have the shape (n_rows, n_outputs).
    """
    features = np.hstack([points / np.float32(np.sqrt(points.shape[1])), kernel_features])
    features -= features.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(features.T @ features)
    features = features @ eigenvectors
    centred_targets = targets - targets.mean(axis=0)
    squared_features = np.square(features)
    cross_products = features.T @ centred_targets
    model_predictions = [soft_labels]
    for l2_penalty in (0.3, 3):
        shrinkage = 1 / (np.maximum(eigenvalues, 0) + np.float32(l2_penalty))
        leverages = np.minimum(squared_features @ shrinkage + 1 / len(features), 0.999)[:, None]
        residuals = centred_targets - features @ (cross_products * shrinkage[:, None])
        predictions = targets - residuals / (1 - leverages)
        if targets.shape[1] == 1:
            model_predictions.append(predictions)
            continue
        for power in (1, 2.5):
            odds = (np.maximum(predictions, 0) + 0.01) ** power
            model_predictions.append(odds / odds.sum(axis=1, keepdims=True))
    design_matrix = np.column_stack(
        [predictions[:_MAX_VALIDATION_ROWS].ravel() for predictions in model_predictions]
    )
    model_weights = nnls(design_matrix, targets[:_MAX_VALIDATION_ROWS].ravel())[0] + 1e-9
    model_weights = (model_weights / model_weights.sum()).astype(np.float32)
    return np.tensordot(model_weights, np.array(model_predictions, np.float32), 1)
