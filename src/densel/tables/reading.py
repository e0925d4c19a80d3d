"""Read files as features and labels, either in memory or as a stream of chunks."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from densel.preprocessing.column_encoders import check_finite
from densel.preprocessing.inference import detect_id_columns, merge_profiles, profile_columns
from densel.preprocessing.text.column_format import (
    CATEGORY_FORMAT,
    cast_or_none,
    infer_column_format,
    sample_value_counts,
)
from densel.tables import scanning
from densel.tables.conversion import compact_dictionary, normalize_type
from densel.tables.file_discovery import open_files
from densel.tables.formats import base, libsvm
from densel.tables.formats.base import RawChunk, Reader, ReadOptions
from densel.tables.keys import concatenate_keys, convert_keys
from densel.tables.parsing import (
    ParsedChunk,
    add_file_to_errors,
    iter_file_chunks,
    make_progress_bar,
)
from densel.tables.spool import coalesce_tables

MAX_SAMPLE_ROWS = 300_000
"""The maximum number of rows in the `X` and `y` of a streamed table."""
_ROW_NUMBER = "\0row"
"""The name of the internal column that holds each row's number in its file."""


def read_xy(path: str | Path, target: str) -> tuple[pd.DataFrame, pd.Series]:
    """Read the features and the target of a table into memory.

    The format, the encoding, the header and the column types are inferred as by the ``densel``
    command. Columns that only number the rows are dropped, with a warning. A file that this
    inference cannot resolve raises ValueError: read it with pandas instead, since every sampler
    accepts a DataFrame.

    Parameters
    ----------
    path : str or pathlib.Path
        A delimited text, Parquet, Excel, ARFF, KEEL or libsvm file, which may be compressed, or a
        directory of Parquet files.
    target : str
        The name of the target column, or ``"last"`` for the last column. It is ignored for a
        libsvm file.

    Returns
    -------
    X : pandas.DataFrame of shape (n_samples, n_features)
        The features, indexed by each row's number in its file. A libsvm file gives a
        ``scipy.sparse.csr_array`` instead.
    y : pandas.Series of shape (n_samples,)
        The target, indexed by each row's number in its file.

    See Also
    --------
    densel.RepresentativeSampler : Select a subset that represents the table.
    pandas.read_csv : Read delimited text with explicit options.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from densel.tables.reading import read_xy
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "trees.csv")
    ...     _ = path.write_text("height;species\\n1,5;oak\\n2,25;elm\\n")
    ...     X, y = read_xy(path, "species")
    >>> X["height"].tolist(), y.tolist()
    ([1.5, 2.25], ['oak', 'elm'])
    """
    try:
        table = read_table([Path(path)], ReadOptions(target=target, allow_streaming=False))
        X = table.drop_id_columns(table.X)
    except ValueError as error:
        # Some messages advise changing a column, but the caller has no DataFrame yet.
        error.add_note(
            "read_xy has no parsing options. Correct the file, or read it with pandas and pass "
            "that DataFrame to the sampler."
        )
        raise
    y = table.y
    if y.dtype == "category":
        y = y.astype("string")
    return X, y


def read_table(paths: Sequence[Path], options: ReadOptions) -> InputTable:
    """Open and scan the files at `paths`, and return them as one table."""
    return InputTable(open_files(paths, options), options)


class InputTable:
    """The concatenated rows of the input files. Iteration yields (X, y) for each chunk.

    `X` and `y` are indexed by each row's number in its file. They hold every row, unless the table
    `is_streamed`: then they hold a uniform random sample. A row index, in contrast to a row number,
    counts the labelled rows of all files from 0.
    """

    def __init__(self, readers: Sequence[Reader], options: ReadOptions) -> None:
        self.readers = readers
        self.options = options
        self.schema, self._value_chunks, self._key_chunks = scanning.scan_files(readers, options)
        self.roles = self.schema.roles
        self.n_rows = self.schema.n_rows
        self.target = self.roles.target
        self.is_sparse = readers[0].is_sparse
        tables = self._iter_tables()
        self._first_table = next(tables)
        self._full_table = self._load_if_small(chain([self._first_table], tables))
        self.is_streamed = self._full_table is None
        self._warn_values_stored_as_text()

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        progress_label = "Selecting" if self.options.show_progress else None
        with make_progress_bar(progress_label, self.n_rows, "row") as progress_bar:
            for table in coalesce_tables(self._iter_tables(), base.CHUNK_BYTES * 3 // 4):
                yield self._convert_to_xy(table)
                progress_bar.update(len(table))

    @property
    def X(self) -> Any:
        """The features as a DataFrame, or as a CSR array if the table is sparse."""
        return self._xy[0]

    @property
    def y(self) -> Any:
        """The target as a Series, or None if there is no target."""
        return self._xy[1]

    def drop_id_columns(self, X: Any) -> Any:
        """Return rows `X` of this table without the id columns, detected on the whole table."""
        return X if self.is_sparse else X.drop(columns=self._id_columns)

    def read_column(self, name: str | None) -> pd.Series | None:
        """Return the key or value column `name` for the rows of `X`, or None if `name` is None."""
        return None if name is None else self.read_columns([name])[name]

    def read_columns(self, names: Sequence[str], all_rows: bool = False) -> pd.DataFrame:
        """Return key or value columns for the rows of `X`, or for every row if `all_rows`."""
        names = list(dict.fromkeys(names))
        key_names = [name for name in names if name in self.roles.key_columns]
        value_names = [name for name in names if name not in key_names]
        frames = []
        if key_names:
            keys = self._read_keys(key_names)
            if self.is_streamed and not all_rows:
                keys = keys.iloc[self._sample_indices]
            frames.append(keys)
        if value_names:
            tables = self._iter_tables() if all_rows and self.is_streamed else [self._loaded_table]
            projections = (table.select([*value_names, _ROW_NUMBER]) for table in tables)
            values = pa.concat_tables(projections, promote_options="permissive")
            frames.append(self._convert_to_frame(values, value_names))
        return pd.concat(frames, axis=1)[names]

    def parse_label(self, text: str) -> Any:
        """Return `text` cast to the type of the target, or unchanged if that fails."""
        data_type = normalize_type(self._first_table[self.target].type)
        try:
            return pa.scalar(text.strip()).cast(data_type).as_py()
        except pa.ArrowException:
            return text

    def read_rows(self, indices: np.ndarray) -> tuple[Any, Any]:
        """Return X, without id columns, and y for the ascending row `indices`."""
        X, y = self._convert_to_xy(self._take_rows(indices))
        return self.drop_id_columns(X), y

    def iter_raw_chunks(self, indices: np.ndarray) -> Iterator[tuple[Reader, RawChunk]]:
        """Yield (reader, chunk) with the unparsed rows at the ascending row `indices`."""
        unlabelled_indices = self.schema.unlabelled_indices
        n_labelled_before = unlabelled_indices - np.arange(len(unlabelled_indices))
        raw_indices = indices + n_labelled_before.searchsorted(indices, "right")
        progress_label = "Writing" if self.options.show_progress else None
        start = 0
        for file_index, chunk in iter_file_chunks(self.readers, progress_label=progress_label):
            local_indices = _get_local_indices(raw_indices, start, len(chunk.row_numbers))
            start += len(chunk.row_numbers)
            if len(local_indices):
                yield self.readers[file_index], chunk.take(local_indices)

    @cached_property
    def _xy(self) -> tuple[Any, Any]:
        return self._convert_to_xy(self._loaded_table)

    @cached_property
    def _loaded_table(self) -> pa.Table:
        """The rows of `X` and `y`, as an Arrow table."""
        if self._full_table is None:
            return self._take_rows(self._sample_indices)
        return self._full_table

    @cached_property
    def _sample_indices(self) -> np.ndarray:
        """The ascending row indices of `X` in a streamed table."""
        max_rows = scanning.MAX_IN_MEMORY_BYTES * len(self._first_table) // self._first_table.nbytes
        n_samples = min(MAX_SAMPLE_ROWS, max_rows, self.n_rows)
        return np.sort(np.random.default_rng(0).choice(self.n_rows, n_samples, replace=False))

    @cached_property
    def _id_columns(self) -> list[str]:
        """The features that only number the rows, which a sample of the rows cannot reveal."""
        chunks = self if self.is_streamed else [self._xy]
        profiles = reduce(merge_profiles, (profile_columns(_mask_categories(X)) for X, _ in chunks))
        id_mask = detect_id_columns(profiles)
        return [profile.name for profile, is_id in zip(profiles, id_mask, strict=True) if is_id]

    def _load_if_small(self, tables: Iterable[pa.Table]) -> pa.Table | None:
        """Return the concatenated `tables`, or None if the input is to be streamed."""
        can_stream = self.options.allow_streaming and self.options.check_size is None
        max_bytes = scanning.MAX_IN_MEMORY_BYTES if can_stream else np.inf
        if self.n_rows * len(self.roles.features) * 8 > max_bytes:
            return None
        table = next(coalesce_tables(tables, max_bytes))
        return table if len(table) == self.n_rows else None

    def _take_rows(self, indices: np.ndarray) -> pa.Table:
        """Return the rows at the ascending `indices`, without unused dictionary entries."""
        tables = self._iter_tables() if self._full_table is None else [self._full_table]
        subsets = []
        start = 0
        for table in tables:
            subset = table.take(_get_local_indices(indices, start, len(table)))
            start += len(table)
            columns = [
                compact_dictionary(column) if pa.types.is_dictionary(column.type) else column
                for column in subset.columns
            ]
            subsets.append(pa.table(columns, subset.column_names))
        return pa.concat_tables(subsets, promote_options="permissive")

    def _iter_tables(self) -> Iterator[pa.Table]:
        """Yield the value columns of each chunk's labelled rows, in their final types."""
        return self._drop_unlabelled(self._convert_values(chunk) for chunk in self._value_chunks)

    def _convert_values(self, chunk: ParsedChunk) -> pa.Table:
        """Return the row numbers and the value columns of `chunk`, in their final types."""
        with add_file_to_errors(self.readers, chunk.file_index):
            columns = {
                name: self.schema.convert_values(name, column, chunk.row_numbers)
                for name, column in chunk.columns.items()
            }
            # The encoder also rejects infinities, but cannot name the file that contains them.
            if len(self.readers) > 1:
                for name, column in columns.items():
                    if pa.types.is_floating(column.type):
                        values = column.to_numpy(zero_copy_only=False)
                        check_finite(values, name, chunk.row_numbers)
        return pa.table({_ROW_NUMBER: chunk.row_numbers} | columns)

    def _read_keys(self, names: list[str]) -> pd.DataFrame:
        """Return the key columns `names` of all labelled rows."""

        def convert_chunk(chunk: ParsedChunk) -> pa.Table:
            keys = {
                name: self.schema.convert_keys(name, chunk.columns[name], chunk.row_numbers)
                for name in names
            }
            return pa.table({_ROW_NUMBER: chunk.row_numbers} | keys)

        tables = list(self._drop_unlabelled(map(convert_chunk, self._key_chunks)))
        columns = {
            name: convert_keys(concatenate_keys([table.select([name]) for table in tables]))
            for name in [*names, _ROW_NUMBER]
        }
        row_numbers = columns.pop(_ROW_NUMBER).to_numpy()
        return pd.DataFrame(columns, copy=False).set_axis(row_numbers)

    def _drop_unlabelled(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Yield the consecutive `tables` without their unlabelled rows, skipping empty results."""
        start = 0
        for table in tables:
            dropped_indices = _get_local_indices(self.schema.unlabelled_indices, start, len(table))
            start += len(table)
            if len(dropped_indices):
                table = table.take(np.delete(np.arange(len(table)), dropped_indices))
            if len(table):
                yield table

    def _convert_to_xy(self, table: pa.Table) -> tuple[Any, Any]:
        """Return the features and target of an Arrow table, in the containers of `X` and `y`."""
        if self.schema.sparse_indices:
            X = libsvm.build_csr_array(table, self.schema.sparse_indices)
        else:
            X = self._convert_to_frame(table, list(self.roles.features))
        if self.target is None:
            return X, None
        y = self._convert_to_frame(table, [self.target])[self.target]
        if y.dtype.kind == "b":
            y = y.astype(bool)
        return X, y

    def _convert_to_frame(self, table: pa.Table, names: list[str]) -> pd.DataFrame:
        """Return the columns `names` as a DataFrame that is indexed by row number.

        Columns of whole numbers become integers, as in pandas' readers: only those can be ids.
        """
        columns = {name: table[name] for name in [*names, _ROW_NUMBER]}
        for name in names:
            column = table[name]
            is_text_target = name in self.roles.targets and name in self.schema.column_formats
            may_be_integer = is_text_target or name not in self.schema.float_columns
            if column.type == pa.float64() and may_be_integer and not column.null_count:
                integers = cast_or_none(column, pa.int64())
                if integers is not None:
                    columns[name] = integers
        frame = pa.table(columns).to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
        frame.index = frame.pop(_ROW_NUMBER).to_numpy()
        return frame

    def _warn_values_stored_as_text(self) -> None:
        """Warn about each feature that the file declares as text but holds numbers or times."""
        reader = self.readers[0]
        for name, data_type in zip(reader.column_names, reader.schema.types, strict=True):
            if normalize_type(data_type) != pa.string() or pa.types.is_dictionary(data_type):
                continue
            if name in reader.untyped_columns or name in self.roles.categorical:
                continue
            if name not in self.roles.features:
                continue
            sample = sample_value_counts(self._first_table[name].chunk(0))
            if len(sample) <= 10:
                continue
            kind = infer_column_format(sample, name, quiet=True).kind
            if kind != CATEGORY_FORMAT.kind:
                warnings.warn(
                    f"Column {name!r} is stored as text, so it is read as categories, not {kind}.",
                    stacklevel=2,
                )


def _mask_categories(X: pd.DataFrame) -> pd.DataFrame:
    """Return `X` with its categorical columns set to False, which is cheap to profile.

    Neither type can be an id. The columns are not dropped, since id detection uses their number.
    """
    masked = X.copy(deep=False)
    for name, dtype in X.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            masked[name] = False
    return masked


def _get_local_indices(indices: np.ndarray, start: int, n_rows: int) -> np.ndarray:
    """Return those of the ascending `indices` in [start, start + n_rows), minus `start`."""
    first, last = indices.searchsorted([start, start + n_rows])
    return indices[first:last] - start
