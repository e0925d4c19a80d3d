"""The interface through which a sampler reads a table, whether or not it fits in memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from densel.preprocessing.encoding import EncodedTable, TableEncoder
from densel.preprocessing.target import Task
from densel.sampling.result import SelectionResult
lazy from densel.preprocessing.column_encoders import ColumnEncoder

type SelectFunction = Callable[[EncodedTable, np.ndarray, np.random.RandomState], SelectionResult]
"""`select(partition, class_counts, random_state)`, whose indices are relative to the partition.

Its weights are None, or relative to the mean weight of each row's class.
"""
type PartitionFunction[ResultT] = Callable[[EncodedTable, Any, Any], ResultT]
"""`function(partition, row_values, random_state)`, given the partition's slice of `row_values`."""
type RawPartitionFunction[ResultT] = Callable[[Any, np.ndarray], ResultT]
"""`function(X, row_values)`, where `X` is a partition that has not been encoded."""


class DataSource(Protocol):
    """A table of one or more partitions, of which only one at a time has to be in memory."""

    @property
    def task(self) -> Task | None:
        """The task of the first target, or None without a target."""

    @property
    def classes(self) -> np.ndarray:
        """The sorted class labels of shape (n_classes,), or `[None]` without classes."""

    @property
    def class_sizes(self) -> np.ndarray:
        """The number of rows of each class, of shape (n_classes,)."""

    @property
    def extra_targets(self) -> Sequence[Any]:
        """The columns of `y` after the first, unless the caller already has them in `FitParams`."""

    @property
    def encoder(self) -> TableEncoder:
        """The encoder of the features. It may be unfitted until `draw_sample` is called."""

    @property
    def column_encoders(self) -> list[ColumnEncoder] | None:
        """The encoders for the rows of `map_raw_partitions`, or None if they must be inferred."""

    def draw_sample(
        self, class_counts: np.ndarray, random_state: np.random.RandomState
    ) -> tuple[np.ndarray, EncodedTable]:
        """Draw `class_counts[c]` random rows of each class c; return their indices and table."""

    def select_rows(
        self, select: SelectFunction, class_counts: np.ndarray, random_state: np.random.RandomState
    ) -> SelectionResult:
        """Allocate `class_counts` to the partitions, call `select` on each, and merge the results.

        Partitions are encoded like the last `draw_sample`. Before the first, their `values` may
        have no columns.
        """

    def map_partitions[ResultT](
        self,
        function: PartitionFunction[ResultT],
        row_values: Any,
        random_state: np.random.RandomState | None,
    ) -> Iterator[ResultT]:
        """Yield the result of `function` for each non-empty partition, encoded as in `select_rows`.

        `row_values` is any sliceable object with an entry for each row of the table.
        """

    def map_raw_partitions[ResultT](
        self, function: RawPartitionFunction[ResultT], row_values: np.ndarray
    ) -> Iterator[ResultT]:
        """Yield `function(X, row_values)` for each partition, even if features are not encoded."""


def make_result(
    table: EncodedTable, indices: np.ndarray, weights: np.ndarray | None = None
) -> SelectionResult:
    """Return the `SelectionResult` for the rows of `table` at `indices`."""
    return SelectionResult(indices, table.labels[indices], weights)
