"""The options, containers and base class that the readers and writers of all formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from densel.tables.source import FileSource

CHUNK_BYTES = 2**24


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The roles of the input's columns, overrides of the format inference, and resource limits."""

    target: str | None = None
    extra_targets: Sequence[str] = ()
    strata_columns: Sequence[str] = ()
    weight_column: str | None = None
    ignored_columns: Sequence[str] = ()
    categorical_columns: Sequence[str] = ()
    group_columns: Sequence[str] = ()
    """The columns whose combined values identify a group."""
    time_column: str | None = None
    time_format: str | None = None
    """The strftime pattern of `time_column`."""
    encoding: str | None = None
    decimal_mark: str | None = None
    quoting: str | None = None
    """One of "double", "backslash" and "none". None is like "double", except that a quoted field
    whose lines all look like complete rows is an error."""
    sheet: str | None = None
    has_header: bool | None = None
    """With None, a first row that looks like data is an error."""
    drop_unlabelled: bool = False
    task: str = "auto"
    read_features: bool = True
    require_features: bool = True
    """Whether it is an error if `read_features` is True and the table has no feature."""
    n_jobs: int = 1
    show_progress: bool = False
    temp_directory: Path | None = None
    allow_streaming: bool = True
    """With False, the table is loaded into memory regardless of its size."""
    check_size: Callable[[int, int], None] | None = None
    """Called after each chunk with the numbers of rows so far and of columns, and may raise. It is
    for samplers that need the whole table in memory, so it also disables streaming."""


class RawChunk(NamedTuple):
    """Unparsed rows of one file."""

    row_numbers: np.ndarray
    """Each row's number in its file, from 1, as an editor shows it."""
    data: Any
    """A binary array of records for a text file, and otherwise an Arrow table."""

    def take(self, indices: np.ndarray) -> RawChunk:
        """Return the chunk of the rows at `indices`."""
        try:
            return RawChunk(self.row_numbers[indices], self.data.take(indices))
        except pa.ArrowNotImplementedError:  # Arrow's view types can only be sliced.
            rows = [self.data.slice(index, 1) for index in indices]
            return RawChunk(self.row_numbers[indices], pa.concat_tables(rows).combine_chunks())


@dataclass(frozen=True)
class Dialect:
    """The formatting conventions of a text file. A binary file has the defaults."""

    suffixes: tuple[str, ...] = ()
    """The extensions under which the file's records can be written unchanged."""
    bom: bytes = b""
    header: bytes = b""
    wide_encoding: str | None = None
    """The file's encoding, if that is UTF-16 or UTF-32."""
    separator: str = ""
    missing_marker: str = ""
    """The unquoted text of a missing value."""


@dataclass(frozen=True)
class OutputTable:
    """The rows and metadata that a format's `write_table` receives."""

    tables: Iterable[pa.Table]
    """The rows, in tables of one schema. They can be iterated repeatedly."""
    header_names: list[str]
    """The column names as in the input's header, which may be blank or duplicated."""
    mixed_values: list[dict[str, list[Any]]]
    """The result of `Reader.get_mixed_values` for each of the `tables`."""
    suffix: str
    dialect: Dialect
    """The input's dialect."""
    decimal_mark: str
    target: str | None
    is_classification: bool
    weight_column: str | None
    """The name of the last column, if it holds weights."""


class Reader(ABC):
    """The reader of one input file. Each subclass implements one format."""

    schema: pa.Schema
    """The columns, named as in the file's header."""
    dialect = Dialect()
    encoding: str | None = None
    is_encoding_guessed = False
    untyped_columns: Sequence[str] = ()
    """The columns whose type the file does not declare."""
    non_feature_columns: Sequence[str] = ()
    """The columns that the file's own metadata excludes from the features."""
    is_columnar = False
    """Whether rereading columns is cheaper than caching them."""
    is_sparse = False

    def __init__(self, source: FileSource, options: ReadOptions) -> None:
        self.source = source
        self.target = options.target

    @property
    def float_columns(self) -> list[str]:
        """The columns that the file declares as floating point."""
        columns = zip(self.column_names, self.schema.types, strict=True)
        return [name for name, data_type in columns if pa.types.is_floating(data_type)]

    @cached_property
    def column_names(self) -> list[str]:
        """Unique column names. Blank and duplicated names are replaced as by pandas."""
        header_names = self.schema.names
        unique_names: dict[str, None] = {}
        for index, name in enumerate(header_names):
            candidate = name or f"Unnamed: {index}"
            n_repeats = 0
            while candidate in unique_names or (n_repeats and candidate in header_names):
                n_repeats += 1
                candidate = f"{name}.{n_repeats}"
            unique_names[candidate] = None
        return list(unique_names)

    @abstractmethod
    def iter_chunks(self, columns: Sequence[str] | None = None) -> Iterator[RawChunk]:
        """Yield the data rows in chunks that have at least `columns`, or all columns if None."""

    def read_chunk(self, chunk: RawChunk, columns: Sequence[str] | None = None) -> pa.Table:
        """Return `chunk` as a table under `column_names`, with at least `columns`.

        If `columns` is None, it has all columns, in the types that the file declares.
        """
        return chunk.data

    def get_mixed_values(self, chunk: RawChunk) -> dict[str, list[Any]]:
        """Return the Python values of each mixed-type column, which Arrow holds only as text."""
        return {}

    def check_writable(self, suffix: str) -> None:
        """Raise ValueError if a column cannot be written unchanged to a `suffix` file."""
        return
