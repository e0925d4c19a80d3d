"""Read a query, which is a lazy frame or an Arrow stream (Polars, DuckDB), in partitions.

A stream can be read only once, and a query may order its rows differently each time. So the rows
are first written to a temporary Parquet file, which every pass reads in batches.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from densel.preprocessing.containers import get_dimensions, is_query, take_rows

BATCH_VALUES = 4_000_000
"""The number of values (rows x columns) in one partition."""


@dataclass(frozen=True)
class QueryParts:
    """A stored query as a re-iterable of `(X, y)` pairs. `y` is None, a column name or an array."""

    path: Path
    y: Any

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for start, batch in self._read_batches():
            yield self._split_target(batch, np.arange(start, start + len(batch)))

    def take_rows(self, indices: np.ndarray, query: Any) -> tuple[Any, Any]:
        """Return X and y at the sorted `indices`, in the library of `query` or as Arrow."""
        batches = []
        for start, batch in self._read_batches():
            first, stop = indices.searchsorted([start, start + len(batch)])
            batches.append(batch.take(indices[first:stop] - start))
        rows = pa.Table.from_batches(batches)
        wrapped = nw.from_native(query, pass_through=True)
        if isinstance(wrapped, nw.LazyFrame):
            rows = nw.from_arrow(rows, backend=wrapped.head(0).collect().implementation).to_native()
        return self._split_target(rows, indices)

    def _read_batches(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield the index of each batch's first row, and the batch."""
        start = 0
        with pq.ParquetFile(self.path, pre_buffer=False) as file:
            for batch in file.iter_batches(max(BATCH_VALUES // len(file.schema_arrow), 1)):
                yield start, batch
                start += len(batch)

    def _split_target(self, rows: Any, indices: np.ndarray) -> tuple[Any, Any]:
        """Return X and y for `rows`, which are at `indices` in the whole table."""
        if isinstance(self.y, str):
            feature_names = [name for name in get_dimensions(rows)[1] if name != self.y]
            return rows.select(feature_names), rows[self.y]
        return rows, None if self.y is None else take_rows(self.y, indices)


@contextmanager
def store_query(query: Any, y: Any) -> Iterator[QueryParts]:
    """Write the result of `query` to a temporary file, and yield its `QueryParts`."""
    with TemporaryDirectory(prefix="densel-") as directory:
        path = Path(directory, "rows.parquet")
        wrapped = nw.from_native(query, pass_through=True)
        if isinstance(wrapped, nw.LazyFrame):
            wrapped.sink_parquet(path)
        else:
            reader = pa.RecordBatchReader.from_stream(query)
            with pq.ParquetWriter(path, reader.schema) as writer:
                for batch in reader:
                    writer.write_batch(batch)
        y = collect_query(y, "y")
        row_count = pq.read_metadata(path).num_rows
        if isinstance(y, str):
            if y not in pq.read_schema(path).names:
                raise ValueError(f"y names the column {y!r}, which X does not have.")
        elif y is not None and len(y) != row_count:
            raise ValueError(f"X has {row_count:,} rows, but y has {len(y):,} labels.")
        yield QueryParts(path, y)


def collect_query(value: Any, param_name: str) -> Any:
    """Return the result of `value` if it is a query, and otherwise `value` itself.

    Raise ValueError, naming `param_name`, if two runs of a lazy frame give different results.
    """
    if not is_query(value):
        return value
    wrapped = nw.from_native(value, pass_through=True)
    if not isinstance(wrapped, nw.LazyFrame):
        return pa.table(value)
    frame = wrapped.collect()
    # Rows are paired with those of X by position.
    if not frame.to_pandas().equals(wrapped.collect().to_pandas()):
        raise ValueError(
            f"{param_name} is a query whose row order changes between runs, so its rows cannot be "
            f"paired with those of X. Leave the column in X, and pass its name as {param_name}."
        )
    return frame.to_native()
