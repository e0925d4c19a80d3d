"""Read and write libsvm's sparse text: a label, then index:value for each nonzero feature."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from scipy.sparse import csr_array
lazy from sklearn.datasets import load_svmlight_file

from densel.preprocessing.text.missing import NUMBER_PATTERN
from densel.tables.conversion import cast_to_text, get_data_buffer
from densel.tables.formats.base import OutputTable, RawChunk, ReadOptions
from densel.tables.formats.text import TextReader
from densel.tables.source import FileSource

SUFFIXES = (".libsvm", ".svm", ".svmlight")
FILE_START = re.compile(
    (
        rf"(?:\s|#.*\n|{NUMBER_PATTERN}\s*\n)*+"
        rf"{NUMBER_PATTERN}(?:,\d+)*[ \t]+(?:qid|\d+):{NUMBER_PATTERN}\s"
    ).encode()
)
"""Comments and all-zero rows, and then a label and an index:value pair."""
ZERO_INDEX = re.compile(rb"(?m)^[^#\n]*?[ \t]0+:")
"""A feature with index 0, outside a comment."""
_MAX_DENSE_COLUMNS = 2**14
_DENSE_VALUES_PER_TABLE = 2**21


class LibsvmReader(TextReader):
    """A libsvm reader. Its columns are the label, the optional query id, indices and values."""

    is_sparse = True
    skip_pattern = r"^\s*(?:#|$)"
    untyped_columns = ("label", "qid")
    schema = pa.schema(
        {
            "label": pa.string(),
            "qid": pa.string(),
            "indices": pa.list_(pa.int32()),
            "values": pa.list_(pa.float64()),
        }
    )

    def __init__(self, source: FileSource, options: ReadOptions) -> None:
        super().__init__(source, options)
        self.read_first_lines()  # For its validation and its detection of the encoding.
        self.set_preamble([], n_header_lines=0)
        self.dialect = replace(self.dialect, suffixes=(*SUFFIXES, ".txt", source.suffix))
        self.target = "label"

    def read_chunk(self, chunk: RawChunk, columns: Sequence[str] | None = None) -> pa.Table:
        """Return all columns of `chunk`, or raise ValueError for its first invalid row."""
        try:
            X, _ = load_svmlight_file(io.BytesIO(get_data_buffer(chunk.data)), zero_based=True)
            if not np.isfinite(X.data).all():
                raise ValueError("a value is not finite")
        except (ValueError, OverflowError) as error:
            if len(chunk.row_numbers) == 1:
                raise ValueError(
                    f"Row {chunk.row_numbers[0]} is not a libsvm row: {error}"
                ) from None
            # scikit-learn does not report the row, so find it by bisection.
            halves = np.array_split(np.arange(len(chunk.row_numbers)), 2)
            return pa.concat_tables(self.read_chunk(chunk.take(half)) for half in halves)
        labels = pc.extract_regex(chunk.data, r"^\s*(?P<label>[^\s#]+)").field(0)
        (query_ids,) = pc.extract_regex(chunk.data, r"^\s*\S+\s+qid:(?P<qid>[^\s#]+)").flatten()
        indices = pa.ListArray.from_arrays(X.indptr, X.indices)
        values = pa.ListArray.from_arrays(X.indptr, X.data)
        return pa.table([labels, query_ids, indices, values], self.column_names).cast(self.schema)


def find_index_bounds(indices: pa.ChunkedArray) -> set[int]:
    """Return the minimum and maximum of a column of index lists, or an empty set if it has none."""
    return set(pc.min_max(pc.list_flatten(indices)).as_py().values()) - {None}


def build_csr_array(table: pa.Table, index_range: range) -> Any:
    """Return the features of `table` as a CSR array of shape (len(table), len(index_range))."""
    indices = pc.list_flatten(table["indices"]).to_numpy()
    values = pc.list_flatten(table["values"]).to_numpy()
    indptr = np.append(0, pc.list_value_length(table["values"]).to_numpy().cumsum())
    return csr_array(
        (values.copy(), indices - index_range[0], indptr.astype(np.int32)),
        shape=(len(table), len(index_range)),
    )


def iter_dense_tables(table: pa.Table, index_range: range) -> Iterator[pa.Table]:
    """Yield the rows of `table` in batches, with a column for each index in `index_range`."""
    X = build_csr_array(table, index_range)
    if X.shape[1] > _MAX_DENSE_COLUMNS:
        raise ValueError(
            f"{X.shape[1]:,} sparse columns exceed the limit of {_MAX_DENSE_COLUMNS:,} for a dense "
            "format. Write .libsvm instead."
        )
    batch_size = _DENSE_VALUES_PER_TABLE // X.shape[1]
    for start in range(0, len(table), batch_size):
        batch = slice(start, start + batch_size)
        columns = {name: table[name][batch] for name in ("label", "qid")}
        for index, column in zip(index_range, X[batch].toarray().T, strict=True):
            columns[str(index)] = column
        yield pa.table(columns)


def write_table(output: OutputTable, sink: IO[bytes]) -> None:
    """Write the target as the label, and the other columns as features numbered from 1."""
    if output.target is None:
        raise ValueError("A libsvm file requires labels. Pass --target.")
    for table in output.tables:
        fields = [_format_numbers(table, output.target, allow_text=True)]
        for index, name in enumerate(table.drop_columns(output.target).column_names, start=1):
            text = _format_numbers(table, name, allow_text=False)
            pairs = pc.binary_join_element_wise(f" {index}:", text, "")
            fields.append(pc.if_else(pc.equal(text, "0"), "", pairs))
        sink.write(get_data_buffer(pc.binary_join_element_wise(*fields, "\n", "")))


def _format_numbers(table: pa.Table, name: str, allow_text: bool) -> pa.Array:
    """Return column `name` as text, or raise ValueError unless every value is a number.

    `allow_text` also accepts a string column whose strings are all numbers.
    """
    text = cast_to_text(table[name])
    is_number = pc.match_substring_regex(text, f"^(?:{NUMBER_PATTERN})$").fill_null(False)
    if is_number.false_count or (not allow_text and table[name].type == pa.string()):
        raise ValueError(
            f"libsvm holds only numbers, but column {name!r} has text or missing values."
        )
    return text
