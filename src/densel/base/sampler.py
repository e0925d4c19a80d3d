"""The base classes. They validate the input and restore its containers; a subclass selects rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils import InputTags, Tags, TargetTags

from densel.base.fit_params import FitParams
from densel.base.summary import get_column_kinds, warn_missing_classes
from densel.base.validation import check_boolean_params
from densel.messages import select_wording
from densel.preprocessing.containers import take_rows
from densel.preprocessing.encoding import EncodedTable, TableEncoder, encode_table
from densel.sampling.result import SelectionResult
from densel.sources.data_source import DataSource
from densel.sources.in_memory import InMemorySource


class SizeLimitError(ValueError):
    """The table exceeds the sampler's `max_rows` or `max_values`."""


# imbalanced-learn reads these tags in addition to scikit-learn's.
@dataclass
class _InputTags(InputTags):
    dataframe: bool = True


@dataclass(frozen=True)
class _SamplerTags:
    sample_indices: bool = True


@dataclass
class _Tags(Tags):
    sampler_tags: _SamplerTags = _SamplerTags()


class BaseSampler[SourceT: DataSource](OneToOneFeatureMixin, BaseEstimator, ABC):
    """A sampler that selects rows of a table. A subclass implements `_select` on a `SourceT`."""

    max_rows: float = np.inf
    max_values: float = np.inf
    """The limit on rows x features. The command stops reading a file that exceeds either limit."""

    def fit(self, X: Any, y: Any) -> Self:
        """Select rows, and store their sorted indices in `sample_indices_`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features. They may include categories, times and missing values.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        self
            The fitted sampler.
        """
        return self.fit_encoded(self.encode(X, y))

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Select rows, and return them unchanged and in their original order.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features. They may include categories, times and missing values.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        X_subset : array-like or DataFrame of shape (n_selected, n_features)
            The selected rows, in the same container type as `X`.
        y_subset : array-like of shape (n_selected,)
            Their labels, in the same container type as `y`.
        """
        return take_subset(X, y, self.fit(X, y).sample_indices_)

    def encode(self, X: Any, y: Any) -> EncodedTable:
        """Validate and encode a table as `fit` does, for a caller that also needs the result.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        EncodedTable
            The argument for `fit_encoded`.
        """
        check_boolean_params(self)
        return encode_table(X, y)

    def fit_encoded(self, table: EncodedTable, fit_params: FitParams | None = None) -> Self:
        """Select rows of a table that is already encoded.

        Parameters
        ----------
        table : EncodedTable
            The result of `encode`.
        fit_params : FitParams, default=None
            The keyword arguments of `fit`, as values and not as column names.

        Returns
        -------
        self
            The fitted sampler.
        """
        self._fit_source(InMemorySource(table), fit_params or FitParams())
        return self

    @abstractmethod
    def _fit_source(self, source: InMemorySource | SourceT, fit_params: FitParams) -> None:
        """Call `_select`, and set the fitted attributes."""

    @abstractmethod
    def _select(self, source: SourceT, fit_params: FitParams) -> SelectionResult:
        """Return distinct rows of `source`."""

    def __sklearn_tags__(self) -> Tags:
        input_tags = _InputTags(allow_nan=True, string=True)
        return _Tags("sampler", TargetTags(required=True), input_tags=input_tags)


class InMemorySampler(BaseSampler[InMemorySource]):
    """A sampler that needs class labels and the whole table in memory, and takes no `fit_params`.

    Its `_select` reads `source.table` and returns `source.make_result(indices)`, in any order.
    """

    def _fit_source(self, source: InMemorySource, fit_params: FitParams) -> None:
        if fit_params:
            raise TypeError(
                f"{type(self).__name__} takes no sample_weight, strata, groups, keep or extra "
                "targets."
            )
        result = self._select(source, fit_params)
        self.sample_indices_ = np.sort(result.indices).astype(np.intp, copy=False)
        self.classes_ = source.classes
        self.class_sizes_ = source.class_sizes
        self.class_counts_ = np.bincount(result.labels, minlength=len(source.classes))
        record_in_memory_fit(self, source.table)

    def _check_size_limit(self, limit: int, amount: int, unit: str = "rows") -> None:
        """Raise SizeLimitError if `amount` exceeds `limit`. Call it before any expensive work."""
        if amount > limit:
            alternative = select_wording("RepresentativeSampler", "--method representative")
            raise SizeLimitError(
                f"{type(self).__name__} takes at most {limit:,} {unit}, and this table has "
                f"{amount:,}. {alternative} has no size limit."
            )


def take_subset(X: Any, y: Any, indices: np.ndarray) -> tuple[Any, Any]:
    """Return the rows of `X` and `y` at `indices`, in their container types. `y` may be None."""
    return take_rows(X, indices), None if y is None else take_rows(y, indices)


def set_feature_attributes(sampler: Any, encoder: TableEncoder) -> None:
    """Set `n_features_in_`, `feature_names_in_` and `column_kinds_` on `sampler`."""
    sampler.n_features_in_ = encoder.n_columns
    sampler.column_kinds_ = get_column_kinds(encoder)
    vars(sampler).pop("feature_names_in_", None)
    if encoder.feature_names is not None:
        sampler.feature_names_in_ = encoder.feature_names


def record_in_memory_fit(sampler: Any, table: EncodedTable) -> None:
    """Call `set_feature_attributes`, and warn if `sampler.sample_indices_` misses a class."""
    set_feature_attributes(sampler, table.encoder)
    missing_classes = np.delete(table.classes, table.labels[sampler.sample_indices_])
    class_names = [repr(label) for label in missing_classes.tolist()]
    warn_missing_classes(type(sampler).__name__, class_names)
