"""Read and write Parquet files."""

import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from xxhash import xxh3_64
lazy import pandas as pd

from densel.tables.conversion import is_pandas_type, normalize_type
from densel.tables.formats import base
from densel.tables.formats.base import OutputTable, RawChunk, Reader, ReadOptions
from densel.tables.source import FileSource
from densel.tables.spool import coalesce_tables

SUFFIXES = (".parquet", ".pq", ".parq")


class ParquetReader(Reader):
    """A Parquet reader. Each column has its stored type.

    `partition` maps the partition columns in the file's path to their values. `is_only_file` is
    whether the input has no other file: see `_add_range_index_field`.
    """

    is_columnar = True

    def __init__(
        self,
        source: FileSource,
        options: ReadOptions,
        partition: dict[str, pa.Scalar],
        is_only_file: bool,
    ) -> None:
        super().__init__(source, options)
        _register_pandas_types()
        with self._open_file() as (stream, file):
            self._int96_unit = self._infer_int96_unit(stream, file)
            coerced_file = pq.ParquetFile(stream, coerce_int96_timestamp_unit=self._int96_unit)
            stored_schema = coerced_file.schema_arrow
            self._parquet_schema = file.schema
            metadata = file.metadata
        self._stored_names = stored_schema.names
        self.schema, self._range_index = _add_range_index_field(
            stored_schema, metadata.num_rows, is_only_file
        )
        self._partition = {
            name: value for name, value in partition.items() if name not in self.schema.names
        }
        for name, value in self._partition.items():
            self.schema = self.schema.append(pa.field(name, value.type))
        self._is_renamed = self.column_names != self.schema.names
        self._dictionary_columns = (
            [] if self._is_renamed else _find_dictionary_columns(stored_schema, metadata)
        )
        self.untyped_columns = [
            *(name for name, value in self._partition.items() if value.type == pa.string()),
            *(field.name for field in stored_schema if is_pandas_type(field.type)),
        ]
        index_names = (self.schema.pandas_metadata or {}).get("index_columns", [])
        self.non_feature_columns = [
            field.name
            for field in self.schema
            if field.name in index_names or _is_opaque_type(field.type)
        ]

    def iter_chunks(self, columns: Sequence[str] | None = None) -> Iterator[RawChunk]:
        """Yield chunks of about `CHUNK_BYTES`, with the index and partition columns appended."""
        stored_columns = None
        if columns is not None and not self._is_renamed:
            stored_columns = [name for name in columns if name in self._stored_names]
        with self._open_file(
            read_dictionary=self._dictionary_columns, coerce_int96_timestamp_unit=self._int96_unit
        ) as (stream, file):
            self._check_unchanged(stream)
            n_rows = file.metadata.num_rows
            row_groups = map(file.metadata.row_group, range(file.num_row_groups))
            n_bytes = sum(row_group.total_byte_size for row_group in row_groups)
            bytes_per_row = max(n_bytes // max(n_rows, 1), 8 * len(self.schema))
            batch_size = base.CHUNK_BYTES // bytes_per_row + 1
            batches = file.iter_batches(batch_size, columns=stored_columns)
            n_rows_read = 0
            for batch in self._merge_batches(batches, batch_size):
                # A few long strings in a dictionary may expand to gigabytes.
                max_row_bytes = sum(map(_get_max_entry_bytes, batch.columns))
                max_rows = 4 * base.CHUNK_BYTES // (max_row_bytes + 1) + 1
                for start in range(0, len(batch), max_rows):
                    table = batch.slice(start, min(max_rows, len(batch) - start))
                    row_numbers = np.arange(n_rows_read + 1, n_rows_read + len(table) + 1)
                    n_rows_read += len(table)
                    table = self._append_virtual_columns(table, row_numbers)
                    if self._is_renamed:
                        table = table.rename_columns(self.column_names)
                    self.source.position = self.source.size * n_rows_read // n_rows
                    yield RawChunk(row_numbers, table)
            if stored_columns is None:  # The file may also have been overwritten during this pass.
                self._check_unchanged(stream)

    def read_chunk(self, chunk: RawChunk, columns: Sequence[str] | None = None) -> pa.Table:
        """Return the table of `chunk`. If `columns` is None, undo the dictionary encoding."""
        table = chunk.data
        if columns is None:
            for name in self._dictionary_columns:
                index = self.column_names.index(name)
                field = self.schema.field(index)
                table = table.set_column(index, field, table[name].cast(field.type))
        return table.replace_schema_metadata(self.schema.metadata)

    def check_writable(self, suffix: str) -> None:
        """Raise ValueError for a type that Arrow reads as raw bytes or numbers but cannot write."""
        buffer = io.BytesIO()
        pq.write_table(self.schema.empty_table(), buffer)
        written_schema = pq.ParquetFile(buffer).schema
        for original, written in zip(self._parquet_schema, written_schema, strict=False):
            has_logical_type = original.logical_type.type not in ("NONE", "INT")
            if has_logical_type and written.logical_type.type == "NONE":
                raise self._make_type_error(original.path, original.logical_type)
        for field in self.schema:
            extension_name = (field.metadata or {}).get(b"ARROW:extension:name")
            if extension_name and suffix not in SUFFIXES:
                raise self._make_type_error(field.name, extension_name.decode())

    def _merge_batches(
        self, batches: Iterator[pa.RecordBatch], batch_size: int
    ) -> Iterator[pa.Table]:
        """Rejoin the batches that `read_dictionary` makes Arrow split at row group boundaries.

        The rows that a seed selects depend on the chunk boundaries, so these must be the same as
        without `read_dictionary`. A column that is declared as a dictionary splits them anyway.
        """
        pending_batches: list[pa.RecordBatch] = []
        for batch in batches:
            pending_batches.append(batch)
            has_declared_dictionary = any(
                pa.types.is_dictionary(field.type)
                for field in batch.schema
                if field.name not in self._dictionary_columns
            )
            if has_declared_dictionary or sum(map(len, pending_batches)) >= batch_size:
                yield pa.Table.from_batches(pending_batches)
                pending_batches = []
        if pending_batches:
            yield pa.Table.from_batches(pending_batches)

    def _check_unchanged(self, stream: Any) -> None:
        """Raise ValueError if the hash of the whole file differs from that of the first pass."""
        stream.seek(0)
        digest = hashlib.file_digest(stream, xxh3_64).intdigest()  # type: ignore
        self.source.check_unchanged(block_index=0, digest=digest)

    def _make_type_error(self, name: str, type_description: Any) -> ValueError:
        return ValueError(
            f"Column {name!r} of {self.source} has the type {type_description}, which densel "
            "cannot preserve. Convert it to text or numbers first."
        )

    def _append_virtual_columns(self, table: pa.Table, row_numbers: np.ndarray) -> pa.Table:
        """Append the columns that are not stored as data: the range index and the partition."""
        if self._range_index is not None:
            values = self._range_index.start + (row_numbers - 1) * self._range_index.step
            table = table.append_column(self.schema.field(len(self._stored_names)), [values])
        for name, value in self._partition.items():
            table = table.append_column(name, pa.repeat(value, len(row_numbers)))
        return table

    def _infer_int96_unit(self, stream: IO[bytes], file: pq.ParquetFile) -> str:
        """Return the timestamp unit, "ns" or "us", that represents all INT96 values exactly.

        Arrow's 64-bit timestamps can hold either nanoseconds or the year 9999, but not both.
        """
        names = [column.path for column in file.schema if column.physical_type == "INT96"]
        if not names:
            return "us"
        microsecond_file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
        has_nanoseconds = False
        has_distant_dates = False
        for ns_batch, us_batch in zip(
            file.iter_batches(columns=names),
            microsecond_file.iter_batches(columns=names),
            strict=True,
        ):
            # A distant date overflows identically on both sides of this comparison.
            if not us_batch.cast(ns_batch.schema, safe=False).equals(ns_batch):
                has_nanoseconds = True
            if not ns_batch.cast(us_batch.schema, safe=False).equals(us_batch):
                has_distant_dates = True
        if has_nanoseconds and has_distant_dates:
            raise self._make_type_error(names[0], "INT96, with both nanoseconds and distant dates")
        return "ns" if has_nanoseconds else "us"

    @contextmanager
    def _open_file(self, **parquet_options: Any) -> Iterator[tuple[IO[bytes], pq.ParquetFile]]:
        """Yield the byte stream and its ParquetFile, and convert read errors to ValueError."""
        with self.source.open() as stream:
            try:
                file = pq.ParquetFile(
                    stream, buffer_size=2**16, pre_buffer=False, **parquet_options
                )
                yield stream, file
            except (pa.ArrowException, OSError) as error:
                raise ValueError(f"{self.source} is not a readable Parquet file: {error}") from None


@cache
def _register_pandas_types() -> None:
    """Make pandas register its period and interval types with Arrow, as it does on first use."""
    pa.array(pd.array([], "period[D]"))


def _add_range_index_field(
    schema: pa.Schema, n_rows: int, is_only_file: bool
) -> tuple[pa.Schema, range | None]:
    """Return `schema` with a field for its pandas RangeIndex, and the range, if one is needed.

    pandas stores a RangeIndex only in the metadata, so a subset of the rows needs it as a column.
    An unnamed one is omitted if it merely counts the rows: if it is the default range, or if the
    file is one of several.
    """
    pandas_metadata = schema.pandas_metadata or {}
    index_entries = pandas_metadata.get("index_columns", [])
    index = next((entry for entry in index_entries if isinstance(entry, dict)), None)
    if not index:
        return schema, None
    index_range = range(index["start"], index["stop"], index["step"])
    if len(index_range) != n_rows:
        return schema, None
    if index["name"] is None and (not is_only_file or index_range == range(n_rows)):
        return schema, None
    name = "__index_level_0__" if index["name"] in (None, *schema.names) else str(index["name"])
    pandas_metadata["index_columns"] = [name]
    pandas_metadata["columns"].append(
        {
            "name": index["name"],
            "field_name": name,
            "pandas_type": "int64",
            "numpy_type": "int64",
            "metadata": None,
        }
    )
    metadata = schema.metadata | {b"pandas": json.dumps(pandas_metadata).encode()}
    return schema.append(pa.field(name, pa.int64())).with_metadata(metadata), index_range


def _find_dictionary_columns(schema: pa.Schema, metadata: pq.FileMetaData) -> list[str]:
    """Return the string and binary columns that a row group stores as short dictionary codes."""
    byte_types = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    candidate_names = {field.name for field in schema if field.type in byte_types}
    names = set()
    for row_group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(row_group.column, range(row_group.num_columns)):
            if column.path_in_schema in candidate_names and column.has_dictionary_page:
                dictionary_bytes = column.data_page_offset - column.dictionary_page_offset
                if column.total_compressed_size - dictionary_bytes <= 3 * column.num_values:
                    names.add(column.path_in_schema)
    return sorted(names)


def _get_max_entry_bytes(column: pa.ChunkedArray) -> int:
    """Return the length of the longest entry of a string or binary dictionary, and otherwise 0."""
    if pa.types.is_dictionary(column.type) and re.search("string|binary", str(column.type)):
        return max(
            pc.max(pc.binary_length(chunk.dictionary)).as_py() or 0 for chunk in column.chunks
        )
    return 0


def _is_opaque_type(data_type: pa.DataType) -> bool:
    """Return whether a type is unusable as a feature: binary, or nested but not a float vector.

    Extension types other than those of pandas are also unusable.
    """
    data_type = normalize_type(data_type)
    if pa.types.is_nested(data_type):
        return not pa.types.is_floating(getattr(data_type, "value_type", data_type))
    is_extension = isinstance(data_type, pa.BaseExtensionType) and not is_pandas_type(data_type)
    return is_extension or "binary" in str(data_type)


def write_table(output: OutputTable, sink: IO[bytes]) -> None:
    """Write `output` as Parquet, merging small tables into larger row groups."""
    with pq.ParquetWriter(sink, next(iter(output.tables)).schema) as writer:
        for table in coalesce_tables(output.tables, 4 * base.CHUNK_BYTES):
            writer.write_table(table)
