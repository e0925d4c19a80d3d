"""The data source for a table that is read one partition at a time, from a stream or by Dask."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.sparse import vstack

from densel.preprocessing.containers import is_pandas, is_sparse
from densel.preprocessing.encoding import EncodedTable, TableEncoder
from densel.preprocessing.inference import infer_column_encoders
from densel.preprocessing.target import infer_task_and_classes
from densel.sampling.allocation import allocate_to_partitions
from densel.sampling.result import SelectionResult
from densel.sources.data_source import PartitionFunction, RawPartitionFunction, SelectFunction
from densel.sources.first_pass import PartitionSummary, run_first_pass
from densel.sources.partition_tasks import (
    EncodedOperation,
    Operation,
    PartitionRequest,
    PartitionTask,
    RawOperation,
    draw_partition_sample,
)
from densel.sources.partitions import PartitionMapper


class ChunkedSource:
    """A `DataSource` for the partitions of `mapper`. The protocol documents its methods.

    The constructor makes one pass to validate and count the rows, and each method makes another.
    `compute_subset_size(n_rows)` helps to infer `task`. `excluded_columns` are not features.
    """

    def __init__(
        self,
        mapper: PartitionMapper,
        task: str,
        compute_subset_size: Callable[[int], float],
        *,
        read_features: bool,
        excluded_columns: Sequence[Any] = (),
    ) -> None:
        first_pass = run_first_pass(mapper, task, read_features)
        partitions = first_pass.partitions
        self._mapper = mapper
        self._allow_one_hot = first_pass.allow_one_hot
        self.partition_lengths = np.array([partition.n_rows for partition in partitions])
        self.fingerprints = [partition.fingerprint for partition in partitions]

        target_summaries = [
            partition.target_summary for partition in partitions if partition.target_summary
        ]
        n_selected = compute_subset_size(int(self.partition_lengths.sum()))
        self.task, self.classes = infer_task_and_classes(target_summaries, task, n_selected)
        self._partition_class_sizes = self._count_classes(partitions)
        self.class_sizes = self._partition_class_sizes.sum(axis=0)
        target_slices = [partition.extra_targets for partition in partitions if partition.n_rows]
        self.extra_targets = [pd.concat(slices) for slices in zip(*target_slices, strict=True)]

        columns = partitions[self.partition_lengths.argmax()].columns
        self.encoder = TableEncoder().set_columns(columns)
        self._is_encoder_fitted = False
        self.column_encoders = None
        if first_pass.column_profiles:
            self.column_encoders = infer_column_encoders(
                first_pass.column_profiles, excluded_columns
            )
            self.encoder.kinds = [encoder.kind for encoder in self.column_encoders]

    def draw_sample(
        self, class_counts: np.ndarray, random_state: np.random.RandomState
    ) -> tuple[np.ndarray, EncodedTable]:
        samples = self._run_on_class_counts(draw_partition_sample, class_counts, random_state)
        indices = np.concatenate([start + sample.indices for start, sample in samples])
        labels = np.concatenate([sample.labels for _, sample in samples])
        target = _concatenate_optional([sample.target for _, sample in samples])
        X = concatenate_rows([sample.X for _, sample in samples])
        values = self.encoder.fit_transform(X, self.column_encoders)
        self._is_encoder_fitted = True
        return indices, EncodedTable(values, labels, self.classes, self.encoder, self.task, target)

    def select_rows(
        self, select: SelectFunction, class_counts: np.ndarray, random_state: np.random.RandomState
    ) -> SelectionResult:
        operation = EncodedOperation(select, self._get_fitted_encoder())
        results = self._run_on_class_counts(operation, class_counts, random_state)
        return SelectionResult(
            indices=np.concatenate([start + result.indices for start, result in results]),
            labels=np.concatenate([result.labels for _, result in results]),
            weights=_concatenate_optional([result.weights for _, result in results]),
        )

    def map_partitions[ResultT](
        self,
        function: PartitionFunction[ResultT],
        row_values: Any,
        random_state: np.random.RandomState | None,
    ) -> Iterator[ResultT]:
        operation = EncodedOperation(function, self._get_fitted_encoder())
        return self._run_on_row_values(operation, row_values, random_state)

    def map_raw_partitions[ResultT](
        self, function: RawPartitionFunction[ResultT], row_values: np.ndarray
    ) -> Iterator[ResultT]:
        return self._run_on_row_values(RawOperation(function), row_values, None)

    def _count_classes(self, partitions: list[PartitionSummary]) -> np.ndarray:
        """Return the row counts of shape (n_partitions, n_classes)."""
        if self.task != "classification":
            return self.partition_lengths[:, None]
        class_sizes = np.zeros((len(partitions), len(self.classes)), dtype=np.int64)
        for index, partition in enumerate(partitions):
            summary = partition.target_summary
            if summary is not None:
                class_sizes[index, self.classes.searchsorted(summary.values)] = summary.counts
        return class_sizes

    def _get_fitted_encoder(self) -> TableEncoder | None:
        return self.encoder if self._is_encoder_fitted else None

    def _run_on_class_counts[ResultT](
        self,
        operation: Operation[np.ndarray, ResultT],
        class_counts: np.ndarray,
        random_state: np.random.RandomState,
    ) -> list[tuple[int, ResultT]]:
        """Run `operation` with each partition's share of `class_counts`, unless that is all zero.

        Return pairs of the index of a partition's first row and its result.
        """
        offsets = random_state.random_sample(len(class_counts))
        counts = allocate_to_partitions(class_counts, self._partition_class_sizes, offsets)
        results = self._run_pass(operation, list(counts), counts.any(axis=1), random_state)
        starts = self.partition_lengths.cumsum() - self.partition_lengths
        pairs = zip(starts, results, strict=True)
        return [(start, result) for start, result in pairs if result is not None]

    def _run_on_row_values[ResultT](
        self,
        operation: Operation[Any, ResultT],
        row_values: Any,
        random_state: np.random.RandomState | None,
    ) -> Iterator[ResultT]:
        """Run `operation` on each non-empty partition with its slice of `row_values`."""
        ends = self.partition_lengths.cumsum()
        starts = ends - self.partition_lengths
        slices = [row_values[start:end] for start, end in zip(starts, ends, strict=True)]
        results = self._run_pass(operation, slices, self.partition_lengths > 0, random_state)
        return (result for result in results if result is not None)

    def _run_pass[ArgumentT, ResultT](
        self,
        operation: Operation[ArgumentT, ResultT],
        arguments: Sequence[ArgumentT],
        needed_mask: np.ndarray,
        random_state: np.random.RandomState | None,
    ) -> Iterable[ResultT | None]:
        """Return the result of `operation` for each partition in `needed_mask`, and else None."""
        if random_state is None:
            seeds = np.zeros(len(arguments), dtype=np.int64)
        else:
            seeds = random_state.randint(2**31, size=len(arguments))
        requests = [
            PartitionRequest(fingerprint, argument, int(seed), is_needed)
            for fingerprint, argument, seed, is_needed in zip(
                self.fingerprints, arguments, seeds, needed_mask, strict=True
            )
        ]
        partition_task = PartitionTask(
            operation, self.task, self.classes, self.column_encoders, self._allow_one_hot
        )
        return self._mapper.map_with_arguments(partition_task, requests)


def concatenate_rows(tables: Sequence[Any]) -> Any:
    """Stack `tables` vertically. All are sparse matrices, or DataFrames, or arrays."""
    if is_sparse(tables[0]):
        return vstack(tables, format="csr")
    return pd.concat(tables) if is_pandas(tables[0]) else np.concatenate(tables)


def _concatenate_optional(arrays: Sequence[Any]) -> np.ndarray | None:
    """Concatenate `arrays`, or return None if they are None."""
    return None if arrays[0] is None else np.concatenate(arrays)
