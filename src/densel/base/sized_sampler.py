"""The base class of the samplers that select an exact number of rows from any kind of table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

from narwhals.dependencies import is_dask_dataframe
from sklearn.utils import Tags

from densel.base.fit_params import (
    FitParams,
    check_column_names,
    find_weight_columns,
    get_weight_name,
    resolve_keep_labels,
    resolve_stream_params,
)
from densel.base.sampler import BaseSampler, set_feature_attributes, take_subset
from densel.base.selection_options import SelectionOptions
from densel.base.sizes import Size
from densel.base.source_builder import encode_for_selection, make_chunked_source
from densel.base.summary import SelectionSummary
from densel.base.validation import check_boolean_params
from densel.preprocessing.containers import is_query
from densel.preprocessing.encoding import EncodedTable
from densel.preprocessing.target import Task, split_targets
from densel.sources.data_source import DataSource
lazy from densel.sources.chunked import ChunkedSource
lazy from densel.sources.dask_frames import DaskMapper, compute_aligned_params, take_from_partitions
lazy from densel.sources.partitions import PartitionMapper, StreamMapper
lazy from densel.sources.queries import collect_query, store_query


class SizedSampler(BaseSampler[DataSource]):
    """A sampler for class labels, a continuous target or none. The last two form a single class.

    Its `_select` passes `self._get_options()` and a solver to `select_sized_subset`.
    """

    size: Size
    task: Task
    balance: bool
    min_per_stratum: int | None = None
    max_per_stratum: int | None = None
    random_state: Any
    reads_features = True
    """If False, `X` may hold anything, and the encoded tables have no feature columns."""
    _weight_columns: list[str]
    """The columns of `X` that held `sample_weight`, which `SubsetEstimator` also drops."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        strata: Any = None,
        groups: Any = None,
        keep: Any = None,
    ) -> Self:
        """Select rows, and store their sorted indices in `sample_indices_`.

        Parameters
        ----------
        X : array-like, DataFrame, sparse matrix, lazy frame or Arrow stream
            The features, of shape (n_samples, n_features). A Dask DataFrame, a Polars LazyFrame, a
            DuckDB relation or an Arrow stream is read in partitions.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            The targets, each of which keeps its distribution. If `X` is lazy and not from Dask,
            this may be the name of a column.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The table's row weights or their column's name. `sample_weight_` includes them.
        strata : array-like of shape (n_samples,) or (n_samples, n_keys), str or list, default=None
            One or several columns, or their names. Each combination of values gets a proportional
            share of the subset; see `min_per_stratum`.
        groups : array-like of shape (n_samples,) or (n_samples, n_keys), str or list, default=None
            One or several columns, or their names. Groups are selected whole, so the subset size
            is only as close to `size` as they allow.
        keep : array-like of int or bool, or pandas Index, default=None
            The required rows, as positions, a mask or labels of `X`. They count toward `size`.

        Returns
        -------
        self
            The fitted sampler.
        """
        self._fit(X, y, FitParams(sample_weight, strata, groups, keep), return_subset=False)
        return self

    def fit_resample(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        strata: Any = None,
        groups: Any = None,
        keep: Any = None,
    ) -> tuple[Any, Any]:
        """Select rows, and return them unchanged and in their original order.

        Parameters
        ----------
        X : array-like, DataFrame, sparse matrix, lazy frame or Arrow stream
            The features, of shape (n_samples, n_features).
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            The targets, as in `fit`.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The table's row weights, or their column's name.
        strata : array-like of shape (n_samples,) or (n_samples, n_keys), str or list, default=None
            The columns that define strata, or their names.
        groups : array-like of shape (n_samples,) or (n_samples, n_keys), str or list, default=None
            The columns that define groups, which are selected whole, or their names.
        keep : array-like of int or bool, or pandas Index, default=None
            The required rows, as positions, a mask or labels of `X`.

        Returns
        -------
        X_subset : array-like, DataFrame or sparse matrix of shape (n_selected, n_features)
            The selected rows, in the same container type as `X`. A Polars LazyFrame gives a
            DataFrame, and a DuckDB relation or an Arrow stream gives an Arrow table.
        y_subset : array-like of shape (n_selected,) or (n_selected, n_targets), or None
            Their targets, or None if `y` is None.
        """
        return self._fit(X, y, FitParams(sample_weight, strata, groups, keep), return_subset=True)

    def fit_parts(
        self,
        parts: Iterable[tuple[Any, Any]],
        *,
        sample_weight: Any = None,
        strata: Any = None,
        groups: Any = None,
        keep: Any = None,
    ) -> Self:
        """Select rows of a partitioned table, holding one partition in memory at a time.

        `sample_indices_` and the keyword arguments refer to the concatenation of all partitions.

        Parameters
        ----------
        parts : iterable of (X, y)
            The partitions. It is iterated several times, and must yield the same rows each time.
        sample_weight : array-like of shape (n_samples,) or str, default=None
            The table's row weights, or their column's name.
        strata : array-like of shape (n_samples,) or (n_samples, n_keys), str or list, default=None
            The columns that define strata, or their names.
        groups : array-like of shape (n_samples,) or (n_samples, n_keys), str or list, default=None
            The columns that define groups, which are selected whole, or their names.
        keep : array-like of int or bool, default=None
            The required rows, as positions or a mask.

        Returns
        -------
        self
            The fitted sampler.
        """
        self._fit_parts(parts, FitParams(sample_weight, strata, groups, keep))
        return self

    def fit_stream(self, parts: Iterable[tuple[Any, Any]], fit_params: FitParams) -> Self:
        """Select rows as `fit_parts` does, but without looking up column names in `parts`.

        Parameters
        ----------
        parts : iterable of (X, y)
            The partitions, as in `fit_parts`.
        fit_params : FitParams
            The keyword arguments of `fit_parts`, as values and not as column names.

        Returns
        -------
        self
            The fitted sampler.
        """
        self._fit_chunked(StreamMapper(parts), fit_params, weight_columns=[])
        return self

    def encode(self, X: Any, y: Any = None, excluded_columns: Sequence[Any] = ()) -> EncodedTable:
        """Validate and encode a table as `fit` does, for a caller that also needs the result.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,), default=None
            The target.
        excluded_columns : sequence, default=()
            The names of columns of `X` that are not features.

        Returns
        -------
        EncodedTable
            The argument for `fit_encoded`.
        """
        check_boolean_params(self)
        return encode_for_selection(X, y, self._get_options(), excluded_columns)

    def set_fit_resample_request(self, **requests: bool | str | None) -> Self:
        """Request metadata for `fit_resample`, which imbalanced-learn's `Pipeline` calls.

        Parameters
        ----------
        **requests : bool, str or None
            The request for each keyword argument of `fit_resample`, as in `set_fit_request`.

        Returns
        -------
        self
            The updated sampler.
        """
        # scikit-learn generates this method only if imbalanced-learn was imported first.
        self._metadata_request = self._get_metadata_request()
        for name, alias in requests.items():
            self._metadata_request.fit_resample.add_request(param=name, alias=alias)
        return self

    def _get_options(self) -> SelectionOptions:
        return SelectionOptions(
            size=self.size,
            task=self.task,
            balance=self.balance,
            min_per_stratum=self.min_per_stratum,
            max_per_stratum=self.max_per_stratum,
            weighted=getattr(self, "weighted", False),
            random_state=self.random_state,
            read_features=self.reads_features,
            sampler_name=type(self).__name__,
        )

    def _fit(self, X: Any, y: Any, fit_params: FitParams, return_subset: bool) -> Any:
        """Fit on any kind of `X`. Return the selected rows of `X` and `y` if `return_subset`."""
        if is_dask_dataframe(X):
            return self._fit_dask(X, y, fit_params, return_subset)
        if is_query(X):
            return self._fit_query(X, y, fit_params, return_subset)
        self._weight_columns = find_weight_columns(X, fit_params.sample_weight)
        fit_params = fit_params.resolve_column_names(X)
        first_target, *extra_targets = split_targets(y)
        fit_params = replace(
            fit_params, keep=resolve_keep_labels(fit_params.keep, X), extra_targets=extra_targets
        )
        self.fit_encoded(self.encode(X, first_target, self._weight_columns), fit_params)
        return take_subset(X, y, self.sample_indices_) if return_subset else None

    def _fit_dask(self, X: Any, y: Any, fit_params: FitParams, return_subset: bool) -> Any:
        mapper = DaskMapper(X, y)
        column_names = fit_params.get_column_names(None)
        check_column_names(X._meta, column_names, None)
        fit_params = fit_params.with_columns(compute_aligned_params(X, fit_params.row_values))
        weight_name = get_weight_name(fit_params.sample_weight)
        weight_columns = []
        if weight_name in X.columns:
            candidate_column = X[[weight_name]].compute()
            weight_columns = find_weight_columns(candidate_column, fit_params.sample_weight)
        named_columns = {param: X[names].compute() for param, names in column_names.items()}
        source = self._fit_chunked(mapper, fit_params.with_columns(named_columns), weight_columns)
        if not return_subset:
            return None
        return take_from_partitions(
            X, y, self.sample_indices_, source.partition_lengths, source.fingerprints
        )

    def _fit_query(self, X: Any, y: Any, fit_params: FitParams, return_subset: bool) -> Any:
        with store_query(X, y) as parts:
            row_values = {
                name: collect_query(value, name) for name, value in fit_params.row_values.items()
            }
            self._fit_parts(parts, fit_params.with_columns(row_values))
            return parts.take_rows(self.sample_indices_, X) if return_subset else None

    def _fit_parts(self, parts: Iterable[tuple[Any, Any]], fit_params: FitParams) -> None:
        mapper = StreamMapper(parts)  # It rejects an iterator before anything consumes it.
        fit_params, weight_columns = resolve_stream_params(parts, fit_params)
        self._fit_chunked(mapper, fit_params, weight_columns)

    def _fit_chunked(
        self, mapper: PartitionMapper, fit_params: FitParams, weight_columns: list[str]
    ) -> ChunkedSource:
        """Fit on the partitions of `mapper`, and return their data source."""
        check_boolean_params(self)
        self._weight_columns = weight_columns
        source = make_chunked_source(mapper, fit_params, self._get_options(), weight_columns)
        self._fit_source(source, fit_params)
        return source

    def _fit_source(self, source: DataSource, fit_params: FitParams) -> None:
        summary = SelectionSummary.from_result(source, self._select(source, fit_params))
        self.sample_indices_ = summary.indices
        self.sample_weight_ = summary.weights
        self.task_ = summary.task
        self.classes_ = summary.classes
        self.class_sizes_ = summary.class_sizes
        self.class_counts_ = summary.class_counts
        set_feature_attributes(self, source.encoder)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.input_tags.sparse = True
        tags.no_validation = not self.reads_features
        return tags
