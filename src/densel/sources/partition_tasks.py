"""The work that `ChunkedSource` runs on each partition. It is picklable, for Dask workers.

A `PartitionTask` verifies a partition and encodes its target, and then calls an operation:
`draw_partition_sample`, an `EncodedOperation` or a `RawOperation`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from densel.preprocessing.column_encoders import ColumnEncoder, check_text_columns
from densel.preprocessing.containers import as_table, get_dimensions, take_rows
from densel.preprocessing.encoding import EncodedTable, TableEncoder, encode_target_only
from densel.preprocessing.target import Target, Task, split_targets
from densel.sources.data_source import RawPartitionFunction
from densel.sources.fingerprints import check_fingerprint
from densel.sources.in_memory import draw_stratified_indices
from densel.sources.partitions import Partition

type Operation[ArgumentT, ResultT] = Callable[
    [Any, EncodedTable, ArgumentT, np.random.RandomState], ResultT
]
"""`operation(X, table, argument, random_state)`, where `table` has the target but no features."""


@dataclass(frozen=True)
class PartitionRequest[ArgumentT]:
    """The inputs of a `PartitionTask` that differ between partitions."""

    fingerprint: int
    """The partition's hash in the first pass."""
    argument: ArgumentT
    seed: int
    is_needed: bool
    """If False, the partition is only verified."""


@dataclass(frozen=True)
class PartitionTask[ArgumentT, ResultT]:
    """An operation, with what the first pass inferred about the whole table."""

    operation: Operation[ArgumentT, ResultT]
    task: Task | None
    classes: np.ndarray
    column_encoders: list[ColumnEncoder] | None
    allow_one_hot: bool

    def __call__(
        self, partition: Partition, request: PartitionRequest[ArgumentT]
    ) -> ResultT | None:
        """Verify `partition`, and return the operation's result, or None if it is not needed."""
        X, y = partition.X, partition.y
        check_fingerprint(X, y, request.fingerprint)
        n_rows = get_dimensions(X)[0]
        if n_rows > 0 and self.column_encoders:
            X = partition.convert_features()
            check_text_columns(self.column_encoders, X, partition.start)
        if not request.is_needed:
            return None
        target = None if y is None else Target(split_targets(y, self.allow_one_hot)[0], n_rows)
        table = encode_target_only(TableEncoder(), n_rows, target, self.task, self.classes)
        return self.operation(X, table, request.argument, np.random.RandomState(request.seed))


@dataclass(frozen=True)
class PartitionSample:
    """Random rows of one partition, with features that are not encoded yet."""

    indices: np.ndarray
    """Relative to the partition."""
    X: Any
    labels: np.ndarray
    target: np.ndarray | None
    """The continuous target, in regression."""


def draw_partition_sample(
    X: Any, table: EncodedTable, class_counts: np.ndarray, random_state: np.random.RandomState
) -> PartitionSample:
    """Draw `class_counts[c]` random rows of each class c from one partition."""
    indices = draw_stratified_indices(table.labels, class_counts, random_state)
    sample = table.take(indices)
    return PartitionSample(indices, take_rows(as_table(X), indices), sample.labels, sample.target)


@dataclass(frozen=True)
class EncodedOperation[ArgumentT, ResultT]:
    """Encodes a partition's features if `encoder` is not None, and then calls `function` on it."""

    function: Callable[[EncodedTable, ArgumentT, np.random.RandomState], ResultT]
    encoder: TableEncoder | None

    def __call__(
        self, X: Any, table: EncodedTable, argument: ArgumentT, random_state: np.random.RandomState
    ) -> ResultT:
        if self.encoder is not None:
            table = replace(table, values=self.encoder.transform(X), encoder=self.encoder)
        return self.function(table, argument, random_state)


@dataclass(frozen=True)
class RawOperation[ResultT]:
    """Calls `function` on a partition's features without encoding them."""

    function: RawPartitionFunction[ResultT]

    def __call__(
        self,
        X: Any,
        table: EncodedTable,
        row_values: np.ndarray,
        random_state: np.random.RandomState,
    ) -> ResultT:
        return self.function(X, row_values)
