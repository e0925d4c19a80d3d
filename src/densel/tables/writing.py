"""Write a subset of the input's rows atomically, with their values unchanged."""

import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from densel.preprocessing.label_checks import normalize_name
from densel.tables.conversion import (
    cast_from_text,
    cast_to_text,
    get_data_buffer,
    infer_lossless_type,
    is_pandas_type,
    unify_schemas,
)
from densel.tables.formats import arff, base, delimited, excel, libsvm, parquet
from densel.tables.formats.base import OutputTable
from densel.tables.reading import InputTable
from densel.tables.source import COMPRESSORS, get_format_suffix, open_output
from densel.tables.spool import Spool, coalesce_tables

_TEXT_FORMATS = {
    suffix: module for module in (delimited, arff, libsvm) for suffix in module.SUFFIXES
}
_FORMATS = _TEXT_FORMATS | dict.fromkeys(parquet.SUFFIXES, parquet) | {".xlsx": excel}
"""The module whose `write_table` writes each extension."""


def check_output_format(path: Path) -> None:
    """Raise ValueError unless `path` is - or has the extension of a writable format."""
    suffix = path.suffix.lower()
    is_compressed_text = suffix in COMPRESSORS and get_format_suffix(path) in _TEXT_FORMATS
    if not (is_compressed_text or str(path) == "-" or suffix in _FORMATS):
        raise ValueError(
            f"Cannot write {path}: the extension must be one of {', '.join(_FORMATS)}. "
            f"A text format may be followed by {', '.join(COMPRESSORS)}."
        )


def check_table_writable(table: InputTable, path: Path, weight_column: str | None = None) -> None:
    """Raise ValueError if `table` and the new `weight_column` cannot be written to `path` intact.

    The command calls this before the selection, so that it fails early.
    """
    suffix = _get_output_suffix(table, path)
    if weight_column:
        if normalize_name(weight_column) in map(normalize_name, table.readers[0].column_names):
            raise ValueError(
                f"The table already has a column {weight_column!r}. Pass another name to --weights."
            )
        if suffix in libsvm.SUFFIXES or (table.is_sparse and _can_copy(table, suffix)):
            raise ValueError("A libsvm file cannot store --weights. Write another format.")
    if table.schema.is_encoding_guessed and not _can_copy(table, suffix, bool(weight_column)):
        raise ValueError(
            "The input is not UTF-8, and converting it with a guessed encoding could corrupt its "
            "text. Pass --encoding: cp1252 for Western Europe and the Americas, or cp1250, cp1251, "
            "shift_jis and so on."
        )
    for reader in table.readers:
        reader.check_writable(suffix)


def write_rows(
    table: InputTable,
    indices: np.ndarray,
    path: Path,
    *,
    weight_column: str | None = None,
    weights: np.ndarray | None = None,
    is_classification: bool = True,
) -> None:
    """Write the rows of `table` at the ascending `indices`, with all their columns.

    The extension of `path` selects the format, and - means standard output. If `weight_column` is
    set, `weights`, of shape (len(indices),), are written under that name. `is_classification`
    makes ARFF declare the target as nominal.
    """
    check_table_writable(table, path, weight_column)
    if not weight_column:
        weights = None
    suffix = _get_output_suffix(table, path)
    with open_output(path) as sink:
        if _can_copy(table, suffix, has_weights=weights is not None):
            _copy_records(table, indices, weights, sink)
            return
        rows = _ConvertedRows(table, indices, weight_column, weights, suffix)
        output = OutputTable(
            tables=rows,
            header_names=rows.header_names,
            mixed_values=rows.mixed_values,
            suffix=suffix,
            dialect=table.schema.dialect,
            decimal_mark=table.schema.decimal_mark,
            target=table.target,
            is_classification=is_classification,
            weight_column=weight_column,
        )
        _FORMATS[suffix].write_table(output, sink)


class _ConvertedRows:
    """The selected rows as Arrow tables of one schema, which can be iterated repeatedly."""

    def __init__(
        self,
        table: InputTable,
        indices: np.ndarray,
        weight_column: str | None,
        weights: np.ndarray | None,
        suffix: str,
    ) -> None:
        self._spool: Spool[pa.Table] = Spool(4 * base.CHUNK_BYTES, table.options.temp_directory)
        self._decimal_mark = table.schema.decimal_mark
        self.mixed_values: list[dict[str, list[Any]]] = []
        first_reader = table.readers[0]
        header_names = dict(zip(first_reader.column_names, first_reader.schema.names, strict=True))
        blank_names = _find_omissible_columns(table, header_names)
        schemas = []
        start = 0
        for part, mixed_values in _iter_dense_tables(table, indices, suffix):
            if weights is not None:
                part = part.append_column(weight_column, [weights[start : start + len(part)]])
            start += len(part)
            blank_names = {name for name in blank_names if part[name].null_count == len(part)}
            self._spool.append(part, part.nbytes)
            self.mixed_values.append(mixed_values)
            schemas.append(part.schema)
        self._schema = unify_schemas(schemas)
        self._names = [name for name in self._schema.names if name not in blank_names]
        self.header_names = [header_names.get(name, name) for name in self._names]

        self._inferred_types = {}
        # Only text input lacks column types, and only delimited output needs none.
        is_text_input = bool(table.schema.dialect.suffixes)
        if is_text_input and suffix not in delimited.SUFFIXES:
            for name in first_reader.untyped_columns:
                if name in self._names:
                    self._inferred_types[name] = self._infer_type(name, table.schema.samples[name])

    def __iter__(self) -> Iterator[pa.Table]:
        for table in self._spool:
            if table.schema != self._schema:
                table = table.cast(self._schema)
            for name, data_type in self._inferred_types.items():
                column = cast_from_text(table[name], data_type, self._decimal_mark)
                table = table.set_column(table.schema.get_field_index(name), name, column)
            yield table.select(self._names)

    def _infer_type(self, name: str, sample: Counter[str]) -> pa.DataType:
        """Return the type in which the text column `name` is written."""
        tables = coalesce_tables((table.select([name]) for table in self._spool), 2**22)
        return infer_lossless_type(tables, sample, self._decimal_mark)


def _find_omissible_columns(table: InputTable, header_names: dict[str, str]) -> set[str]:
    """Return the columns that are omitted if they are null in every selected row.

    These are the unnamed columns and libsvm's qid, unless they are features or had a sampled value.
    """
    names = [name for name, header_name in header_names.items() if not header_name]
    if table.is_sparse:
        names.append("qid")
    samples = table.schema.samples
    return {name for name in names if not (samples.get(name) or name in table.roles.features)}


def _iter_dense_tables(
    table: InputTable, indices: np.ndarray, suffix: str
) -> Iterator[tuple[pa.Table, dict[str, list[Any]]]]:
    """Yield the rows at `indices` as dense tables, each with its `Reader.get_mixed_values`."""
    for reader, chunk in table.iter_raw_chunks(indices):
        rows = reader.read_chunk(chunk).select(table.readers[0].column_names)
        for column_index, field in enumerate(rows.schema):
            if is_pandas_type(field.type) and suffix not in parquet.SUFFIXES:
                rows = rows.set_column(column_index, field.name, cast_to_text(rows[column_index]))
        if table.schema.sparse_indices:
            for dense_rows in libsvm.iter_dense_tables(rows, table.schema.sparse_indices):
                yield dense_rows, {}
        else:
            yield rows, reader.get_mixed_values(chunk)


def _get_output_suffix(table: InputTable, path: Path) -> str:
    """Return the output format's extension. For stdout, it is the input's if text, else .csv."""
    if str(path) != "-":
        return get_format_suffix(path)
    input_suffixes = table.schema.dialect.suffixes
    return input_suffixes[-1] if input_suffixes else ".csv"


def _can_copy(table: InputTable, suffix: str, has_weights: bool = False) -> bool:
    """Return whether the input's records can be copied to a `suffix` file without parsing."""
    is_same_format = table.schema.has_uniform_dialect and suffix in table.schema.dialect.suffixes
    # ARFF has a syntax for row weights, so it needs no new column.
    return is_same_format and (not has_weights or suffix == ".arff")


def _copy_records(
    table: InputTable, indices: np.ndarray, weights: np.ndarray | None, sink: IO[bytes]
) -> None:
    """Copy the header and the records at `indices` to `sink`. `weights` require ARFF."""
    dialect = table.schema.dialect
    sparse_indices = table.schema.sparse_indices

    def write_bytes(content: bytes) -> None:
        if dialect.wide_encoding:
            content = content.decode().encode(dialect.wide_encoding)
        sink.write(content)

    write_bytes(dialect.bom + dialect.header)
    ends_with_newline = True
    is_zero_index_lost = bool(sparse_indices and sparse_indices[0] == 0)
    start = 0
    for _, chunk in table.iter_raw_chunks(indices):
        stop = start + len(chunk.row_numbers)
        if weights is None:
            records = get_data_buffer(chunk.data).to_pybytes()
        else:
            records = arff.append_weights(chunk.data, weights[start:stop])
        start = stop
        # A file's last line may lack its line terminator.
        write_bytes(records if ends_with_newline else b"\n" + records)
        ends_with_newline = records.endswith((b"\r", b"\n"))
        is_zero_index_lost = is_zero_index_lost and not libsvm.ZERO_INDEX.search(records)
    if is_zero_index_lost:
        warnings.warn(
            "The input's feature indices are zero-based, but no selected row has index 0, so a "
            "reader that infers the base would shift the columns. In scikit-learn, pass "
            "zero_based=True.",
            stacklevel=2,
        )
