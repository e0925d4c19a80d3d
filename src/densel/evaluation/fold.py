"""The rows of one train/test split, in the representations that samplers and models require."""

import warnings
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from densel.evaluation.discrepancy import MaximumMeanDiscrepancy
from densel.model_selection.evaluation_folds import EvaluationSplit
from densel.preprocessing.containers import take_rows
from densel.preprocessing.encoding import EncodedTable
from densel.preprocessing.scaling import scale_features
lazy from densel.density.estimate import ClassDensities
lazy from densel.density.outliers import scale_to_grid

_MAX_MAGNITUDE = 1e30
"""Features are clipped to this, because sums and squares of larger values may overflow."""


class EvaluationFold:
    """One train/test split. Medians, scales and densities are fitted on the training rows only.

    Attributes
    ----------
    full_table, train_table : EncodedTable
        All rows, and the training rows with their classes renumbered.
    train_indices, test_indices : ndarray
        Row indices into `full_table`.
    validation_order : ndarray of shape (n_train,)
        A model that needs a validation set holds out the rows with the highest values.
    train_weights, test_weights : ndarray or None
        The user's `sample_weight`.
    y_train, y_test : ndarray
        The continuous target, or indices into `full_table.classes`.
    test_values : ndarray or sparse matrix of shape (n_test, n_features)
        The encoded test features.
    test_slices : list of slice
        The whole test set, followed by each of its blocks.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        full_table: EncodedTable,
        split: EvaluationSplit,
        seed: int,
        sample_weight: np.ndarray | None,
    ) -> None:
        self._X = X
        self._y = y
        self.full_table = full_table
        self.seed = seed
        self.train_indices = split.train_indices
        self.test_indices = np.concatenate(split.test_blocks)
        self.validation_order = split.validation_order
        self.train_weights = None if sample_weight is None else sample_weight[self.train_indices]
        self.test_weights = None if sample_weight is None else sample_weight[self.test_indices]
        block_offsets = np.cumsum([0, *map(len, split.test_blocks)])
        block_slices = [slice(start, stop) for start, stop in pairwise(block_offsets)]
        self.test_slices = [slice(None), *block_slices]

        targets = full_table.labels if full_table.target is None else full_table.target
        self.y_train = targets[self.train_indices]
        self.y_test = targets[self.test_indices]
        present_classes, labels = np.unique_inverse(full_table.labels[self.train_indices])
        self.train_table = replace(
            full_table,
            values=full_table.values[self.train_indices],
            labels=labels,
            classes=full_table.classes[present_classes],
            target=None if full_table.target is None else self.y_train,
        )
        self.test_values = full_table.values[self.test_indices]

    def take_raw_rows(self, indices: np.ndarray) -> tuple[Any, Any]:
        """Return the unencoded `X` and `y` at `indices` of the full table."""
        return take_rows(self._X, indices), None if self._y is None else take_rows(self._y, indices)

    @property
    def is_text(self) -> bool:
        """Whether `X` holds one document per row. The encoded values are then hashed words."""
        return not issparse(self._X) and self._X.ndim == 1

    @cached_property
    @config_context(transform_output="default")
    def standardized_features(self) -> tuple[Any, Any]:
        """Finite training and test features, centred. Numeric columns have unit variance.

        One-hot columns are not rescaled. Sparse features are only divided by their maximum.
        """
        if issparse(self.test_values):
            scaler = MaxAbsScaler()
            return scaler.fit_transform(self.train_table.values), scaler.transform(self.test_values)
        X_train, X_test = map(_clip_magnitude, self._encode_one_hot())
        scaler = StandardScaler(copy=False).fit(X_train)
        scaler.scale_[self.train_table.indicator_mask] = 1
        return (
            _clip_magnitude(scaler.transform(X_train)).astype(np.float32),
            _clip_magnitude(scaler.transform(X_test)).astype(np.float32),
        )

    @cached_property
    def range_scaled_features(self) -> tuple[np.ndarray, np.ndarray]:
        """Training and test features, with the training range scaled to [-1, 1] as in the paper."""
        X_train, X_test = self._encode_one_hot()
        return scale_features(X_train), scale_features(X_test, X_train)

    @cached_property
    def densities(self) -> Any:
        """The `ClassDensities` of the training rows, for the HDC metric."""
        X_train, _ = self._encode_one_hot()
        return ClassDensities(scale_to_grid(X_train), self.train_table.labels)

    @cached_property
    def discrepancy(self) -> MaximumMeanDiscrepancy:
        """The distance from the training rows, for the MMD metric."""
        return MaximumMeanDiscrepancy(self.standardized_features[0], self.seed)

    def _encode_one_hot(self) -> tuple[np.ndarray, np.ndarray]:
        """Return dense training and test features, imputed and one-hot encoded."""
        if issparse(self.test_values):
            raise ValueError("The paper's classifiers and HDC do not support sparse input.")
        with warnings.catch_warnings(action="ignore"):
            encoder = self.train_table.one_hot_encoder
        return encoder.transform(self.train_table.values), encoder.transform(self.test_values)


def _clip_magnitude(values: np.ndarray) -> np.ndarray:
    return values.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
