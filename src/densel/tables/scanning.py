"""The first pass over the input, which infers its schema and caches the parsed chunks."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densel.preprocessing.target import describe_target, raise_missing_label
from densel.preprocessing.text.column_format import (
    CATEGORY_FORMAT,
    ColumnFormat,
    infer_column_format,
    merge_samples,
)
from densel.preprocessing.text.missing import find_missing_labels
from densel.tables.formats import base, libsvm
from densel.tables.formats.base import RawChunk, Reader, ReadOptions
from densel.tables.label_format import infer_label_format
from densel.tables.parsing import (
    ChunkParser,
    ParsedChunk,
    ParseResult,
    add_file_to_errors,
    iter_file_chunks,
)
from densel.tables.schema import ColumnRoles, TableSchema, ValueSamples, assign_roles
from densel.tables.spool import Spool

MAX_IN_MEMORY_BYTES = 2**28
"""A table whose values exceed this size is streamed. It is about 3 million rows by 10 columns."""
_MAX_PARSER_THREADS = 4


class ScanResult(NamedTuple):
    """The input's schema and its parsed chunks, which can be iterated repeatedly."""

    schema: TableSchema
    value_chunks: Iterable[ParsedChunk]
    key_chunks: Iterable[ParsedChunk]


def scan_files(readers: Sequence[Reader], options: ReadOptions) -> ScanResult:
    """Read the files, infer each column's format, and find the unlabelled rows.

    The pass is repeated if the inferred formats show that a column was parsed incorrectly.
    """
    roles = assign_roles(readers[0], options)
    text_columns = frozenset({roles.target, *roles.categorical})
    while True:
        parser = ChunkParser(readers, roles, options, text_columns)
        scan = _ScanPass(parser)
        missing_labels = {
            name: find_missing_labels(list(scan.samples.get(name, ()))) for name in roles.targets
        }
        formats = _infer_formats(scan, missing_labels)
        formats, decimal_mark = _resolve_decimal_marks(formats, parser)
        # The whole column may show that apparently plain numbers are codes or grouped thousands.
        misparsed_columns = {
            name
            for name, data_type in scan.fast_path_types
            if not formats[name].is_plain_type(data_type)
        }
        invalid_strata = _find_invalid_strata(roles, formats, scan.key_chunks)
        if not (misparsed_columns or invalid_strata):
            break
        roles = replace(roles, categorical=(*roles.categorical, *invalid_strata))
        text_columns = text_columns.union(misparsed_columns, invalid_strata)

    target_markers = missing_labels[roles.target] if roles.target else []
    schema = TableSchema(
        roles=_drop_blank_features(roles, readers[0], scan.samples),
        n_rows=scan.n_rows,
        unlabelled_indices=np.zeros(0, dtype=np.int64),
        column_formats=formats,
        missing_labels=tuple(label.strip() for label in target_markers),
        samples=scan.samples,
        float_columns=_find_float_columns(readers, formats, scan.samples),
        decimal_mark=decimal_mark,
        sparse_indices=scan.sparse_indices,
        dialect=readers[0].dialect,
        has_uniform_dialect=_has_uniform_dialect(readers),
        is_encoding_guessed=any(reader.is_encoding_guessed for reader in readers),
    )
    if roles.target:
        indices = _find_unlabelled_rows(readers, schema, scan.label_chunks, options.drop_unlabelled)
        schema = replace(schema, n_rows=scan.n_rows - len(indices), unlabelled_indices=indices)
    if scan.has_all_values:
        return ScanResult(schema, scan.value_chunks, scan.key_chunks)
    return ScanResult(schema, _UncachedChunks(parser), scan.key_chunks)


@dataclass(frozen=True)
class _UncachedChunks:
    """The value chunks of columnar files, which each iteration reads and parses again."""

    parser: ChunkParser

    def __iter__(self) -> Iterator[ParsedChunk]:
        names = self.parser.roles.value_columns
        for file_index, chunk in iter_file_chunks(self.parser.readers, names):
            yield self.parser.parse_chunk(file_index, chunk, names, key_names=[]).values


class _ScanPass:
    """One pass over the files, run on construction. It skips a columnar file's typed features."""

    def __init__(self, parser: ChunkParser) -> None:
        self.parser = parser
        readers, roles = parser.readers, parser.roles
        self._value_names = roles.value_columns
        if readers[0].is_columnar:
            needed_names = set(roles.targets).union(*(reader.untyped_columns for reader in readers))
            self._value_names = [name for name in self._value_names if name in needed_names]
        self.has_all_values = self._value_names == roles.value_columns
        self.n_rows = 0
        self.samples: ValueSamples = defaultdict(Counter)
        self.fast_path_types: set[tuple[str, pa.DataType]] = set()
        """(name, type) for each column that `parse_plain_column` parsed in any chunk."""
        self._sparse_index_bounds = {1}

        temp_directory = parser.options.temp_directory
        self.value_chunks: Spool[ParsedChunk] = Spool(MAX_IN_MEMORY_BYTES, temp_directory)
        self.key_chunks: Spool[ParsedChunk] = Spool(MAX_IN_MEMORY_BYTES, temp_directory)
        # The labels get their own spool, so that they can be reread without the features.
        self.label_chunks = self.value_chunks
        if len(roles.value_columns) > 1:
            self.label_chunks = Spool(4 * base.CHUNK_BYTES, temp_directory)
        self._read_files()

    @property
    def sparse_indices(self) -> range | None:
        if not self.parser.readers[0].is_sparse:
            return None
        return range(min(self._sparse_index_bounds), max(self._sparse_index_bounds) + 1)

    def _read_files(self) -> None:
        """Parse and record every chunk, in file order."""
        readers, roles, options = self.parser.readers, self.parser.roles, self.parser.options
        key_names = roles.key_columns

        def parse_chunk(indexed_chunk: tuple[int, RawChunk]) -> ParseResult:
            file_index, chunk = indexed_chunk
            return self.parser.parse_chunk(file_index, chunk, self._value_names, key_names)

        chunks = iter_file_chunks(
            readers,
            columns=list(dict.fromkeys([*self._value_names, *key_names])),
            progress_label="Reading" if options.show_progress else None,
        )
        n_unlabelled = 0
        n_threads = min(options.n_jobs, _MAX_PARSER_THREADS)
        for result in _map_in_threads(parse_chunk, chunks, n_threads):
            self.n_rows += len(result.values.row_numbers)
            if options.check_size:
                if roles.target:
                    n_unlabelled += result.values.columns[roles.target].null_count
                options.check_size(self.n_rows - n_unlabelled, len(roles.value_columns))
            self._record_chunk(result)
        if not self.n_rows:
            raise ValueError(f"{readers[0].source} has a header but no rows.")

    def _record_chunk(self, result: ParseResult) -> None:
        """Merge a chunk's samples into the totals, and append its columns to the spools."""
        columns = result.values.columns
        for name, sample in result.samples.items():
            self.samples[name] = merge_samples(self.samples[name], sample)
            if name in columns and not pa.types.is_dictionary(columns[name].type):
                self.fast_path_types.add((name, columns[name].type))
        if self.parser.readers[0].is_sparse and "indices" in columns:
            self._sparse_index_bounds |= libsvm.find_index_bounds(columns["indices"])
        if self.has_all_values:
            n_bytes = sum(column.nbytes for column in columns.values())
            self.value_chunks.append(result.values, n_bytes)
        if self.label_chunks is not self.value_chunks:
            labels = {name: columns[name] for name in self.parser.roles.targets}
            _append_unless_empty(self.label_chunks, result.values._replace(columns=labels))
        _append_unless_empty(self.key_chunks, result.keys)


def _map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], n_threads: int
) -> Iterator[R]:
    """Yield `function(item)` in order, with at most `n_threads` items read but not yet yielded."""
    if n_threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(n_threads) as executor:
        # `map` refills its buffer before it yields, so it holds `buffersize` + 1 items.
        yield from executor.map(function, items, buffersize=n_threads - 1)


def _append_unless_empty(spool: Spool[ParsedChunk], chunk: ParsedChunk) -> None:
    if chunk.columns:
        n_bytes = chunk.row_numbers.nbytes + sum(column.nbytes for column in chunk.columns.values())
        spool.append(chunk, n_bytes)


def _iter_distinct_strings(chunks: Iterable[ParsedChunk], name: str) -> Iterator[pa.Array]:
    """Yield the distinct values of column `name` in each chunk that has it as text."""
    for chunk in chunks:
        column = chunk.columns[name]
        if isinstance(column, pa.DictionaryArray):
            yield column.dictionary


def _infer_formats(
    scan: _ScanPass, missing_labels: dict[str, list[str]]
) -> dict[str, ColumnFormat]:
    """Return the format of each sampled column, inferred from that column alone."""
    readers, roles, task = scan.parser.readers, scan.parser.roles, scan.parser.options.task
    inferred_names = set(roles.value_columns).difference(roles.categorical)
    formats = {
        name: infer_column_format(sample, name, quiet=name not in inferred_names)
        for name, sample in scan.samples.items()
        if name not in roles.targets
    }
    for target in roles.targets:
        if target not in scan.samples:
            continue
        data_type = readers[0].schema.types[readers[0].column_names.index(target)]
        is_untyped = any(target in reader.untyped_columns for reader in readers)
        may_be_numeric = is_untyped or pa.types.is_decimal(data_type)
        if task != "regression" and (target in roles.categorical or not may_be_numeric):
            formats[target] = CATEGORY_FORMAT
            continue
        label_counts = scan.samples[target].copy()
        for marker in missing_labels[target]:
            del label_counts[marker]
        chunk_labels = _iter_distinct_strings(scan.label_chunks, target)
        formats[target] = infer_label_format(label_counts, chunk_labels, target, task)
    return formats


def _resolve_decimal_marks(
    formats: dict[str, ColumnFormat], parser: ChunkParser
) -> tuple[dict[str, ColumnFormat], str]:
    """Return the final format of each column that is read, and the decimal mark for output.

    A column that does not determine its decimal mark takes that of the options or other columns.
    """
    roles, explicit_mark = parser.roles, parser.options.decimal_mark
    mark_counts = Counter(
        column_format.decimal_mark
        for column_format in formats.values()
        if column_format.decimal_mark
    )
    table_mark = explicit_mark or ""
    if not table_mark and len(mark_counts) == 1:
        (table_mark,) = mark_counts
    # Semicolon separators suggest decimal commas, with which 1.234 means 1234.
    has_semicolons = parser.readers[0].dialect.separator == ";"
    may_have_decimal_commas = has_semicolons or "," in mark_counts

    resolved_formats = {}
    for name in formats.keys() & {*roles.value_columns, roles.time}:
        column_format = formats[name]
        if name in roles.categorical:
            resolved_formats[name] = CATEGORY_FORMAT
        elif table_mark:
            resolved_formats[name] = column_format.resolve_decimal_mark(table_mark)
        elif column_format.ambiguous_value and may_have_decimal_commas:
            resolved_formats[name] = column_format  # Parsing the ambiguous value will raise.
        else:
            default_mark = column_format.default_decimal_mark
            resolved_formats[name] = column_format.resolve_decimal_mark(default_mark)
    is_mark_certain = explicit_mark or has_semicolons or mark_counts[table_mark] > 1
    return resolved_formats, table_mark if is_mark_certain else ""


def _find_invalid_strata(
    roles: ColumnRoles, formats: dict[str, ColumnFormat], key_chunks: Iterable[ParsedChunk]
) -> list[str]:
    """Return the strata columns that are valid as features only if they are made categorical."""

    def is_valid(name: str, chunk: ParsedChunk) -> bool:
        column = chunk.columns[name]
        if pa.types.is_floating(column.type):
            return not pc.any(pc.is_inf(column)).as_py()
        column_format = formats.get(name, CATEGORY_FORMAT)
        if isinstance(column, pa.DictionaryArray) and column_format != CATEGORY_FORMAT:
            codes = np.arange(len(column.dictionary))
            distinct_values = pa.DictionaryArray.from_arrays(codes, column.dictionary)
            try:
                column_format.parse_column(distinct_values, name, chunk.row_numbers)
            except ValueError:
                return False
        return True

    names = [
        name for name in roles.strata if name in roles.features and name not in roles.categorical
    ]
    return [name for name in names if not all(is_valid(name, chunk) for chunk in key_chunks)]


def _find_float_columns(
    readers: Sequence[Reader], formats: dict[str, ColumnFormat], samples: ValueSamples
) -> frozenset[str]:
    """Return the columns declared as floats, or whose sample has a fraction or an exponent."""
    names = {name for reader in readers for name in reader.float_columns}
    for name, column_format in formats.items():
        decimal_mark = column_format.decimal_mark or "."
        if re.search(rf"\d[eE][-+\d]|[{decimal_mark}]\d", " ".join(samples[name])):
            names.add(name)
    return frozenset(names)


def _has_uniform_dialect(readers: Sequence[Reader]) -> bool:
    """Return whether all files have the same header, separator and encoding."""
    dialects = [reader.dialect for reader in readers]
    layouts = {
        (dialect.header.strip(), dialect.separator, dialect.wide_encoding) for dialect in dialects
    }
    encodings = {reader.encoding for reader in readers} - {None}
    return len(layouts) == 1 and len(encodings) <= 1


def _drop_blank_features(roles: ColumnRoles, reader: Reader, samples: ValueSamples) -> ColumnRoles:
    """Drop the features with neither a name nor a value, which trailing separators produce."""
    blank_names = set()
    for name, field in zip(reader.column_names, reader.schema, strict=True):
        if field.name:
            continue
        is_empty = not samples[name] if name in reader.untyped_columns else field.type == pa.null()
        if is_empty:
            blank_names.add(name)
    features = tuple(name for name in roles.features if name not in blank_names)
    return replace(roles, features=features)


def _find_unlabelled_rows(
    readers: Sequence[Reader],
    schema: TableSchema,
    label_chunks: Iterable[ParsedChunk],
    drop_unlabelled: bool,
) -> np.ndarray:
    """Return the indices of the rows without a label, or raise unless `drop_unlabelled`."""
    target = str(schema.roles.target)
    indices_by_chunk = []
    n_rows = 0
    for chunk in label_chunks:
        with add_file_to_errors(readers, chunk.file_index):
            labels = schema.convert_values(target, chunk.columns[target], chunk.row_numbers)
            is_missing = labels.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
            missing_indices = np.flatnonzero(is_missing)
            if len(missing_indices) and not drop_unlabelled:
                raise_missing_label(chunk.row_numbers[missing_indices[0]], describe_target(target))
        indices_by_chunk.append(n_rows + missing_indices)
        n_rows += len(chunk.row_numbers)
    indices = np.concatenate(indices_by_chunk)
    if len(indices) == n_rows:
        raise ValueError(f"No row has a label in {describe_target(target)}.")
    if len(indices):
        warnings.warn(f"Rows without a label are left out: {len(indices):,}.", stacklevel=2)
    return indices
