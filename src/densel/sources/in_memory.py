"""The data source for a table that is held in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from densel.preprocessing.encoding import EncodedTable
from densel.sampling.result import SelectionResult
from densel.sampling.stratification import draw_stratified_sample
from densel.sources.data_source import (
    PartitionFunction,
    RawPartitionFunction,
    SelectFunction,
    make_result,
)
lazy from densel.preprocessing.column_encoders import ColumnEncoder


class InMemorySource:
    """A `DataSource` whose only partition is `table`. The protocol documents its methods."""

    column_encoders: list[ColumnEncoder] | None = None
    extra_targets: Sequence[Any] = ()

    def __init__(self, table: EncodedTable) -> None:
        self.table = table
        self.task = table.task
        self.classes = table.classes
        self.class_sizes = np.bincount(table.labels)
        self.encoder = table.encoder

    def make_result(self, indices: np.ndarray) -> SelectionResult:
        """Return the unweighted `SelectionResult` for the rows at `indices`."""
        return make_result(self.table, np.asarray(indices, dtype=np.intp))

    def draw_sample(
        self, class_counts: np.ndarray, random_state: np.random.RandomState
    ) -> tuple[np.ndarray, EncodedTable]:
        if (class_counts == self.class_sizes).all():
            return np.arange(class_counts.sum()), self.table
        indices = draw_stratified_indices(self.table.labels, class_counts, random_state)
        return indices, self.table.take(indices)

    def select_rows(
        self, select: SelectFunction, class_counts: np.ndarray, random_state: np.random.RandomState
    ) -> SelectionResult:
        return select(self.table, class_counts, random_state)

    def map_partitions[ResultT](
        self,
        function: PartitionFunction[ResultT],
        row_values: Any,
        random_state: np.random.RandomState | None,
    ) -> Iterator[ResultT]:
        yield function(self.table, row_values, random_state)

    def map_raw_partitions[ResultT](
        self, function: RawPartitionFunction[ResultT], row_values: np.ndarray
    ) -> Iterator[ResultT]:
        X = self.table.values if self.table.raw_X is None else self.table.raw_X
        yield function(X, row_values)


def draw_stratified_indices(
    labels: np.ndarray, class_counts: np.ndarray, random_state: np.random.RandomState
) -> np.ndarray:
    """Return the sorted indices of `class_counts[c]` random rows of each class c.

    `labels` may be a partition that lacks the last classes.
    """
    return np.sort(draw_stratified_sample(labels, class_counts[: labels.max() + 1], random_state))
