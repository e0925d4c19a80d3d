"""Iterate over the raw chunks of the input files, and parse a chunk's columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from densel.preprocessing.text.column_format import parse_plain_column, sample_value_counts
from densel.tables.conversion import cast_to_text, encode_text, is_text_type
from densel.tables.formats import base
from densel.tables.formats.base import RawChunk, Reader, ReadOptions
from densel.tables.keys import parse_keys, parse_time_keys
from densel.tables.label_format import is_continuous
from densel.tables.schema import ColumnRoles, ValueSamples

_SAMPLED_ROWS_PER_CHUNK = 100
"""The number of leading rows that are sampled from a column that is not otherwise parsed."""


class ParsedChunk(NamedTuple):
    """Columns of a chunk, with text parsed as numbers or times, or else dictionary-encoded."""

    file_index: int
    row_numbers: np.ndarray
    columns: dict[str, pa.Array]


class ParseResult(NamedTuple):
    """A chunk's value columns, its key columns, and a sample of each untyped column."""

    values: ParsedChunk
    keys: ParsedChunk
    samples: ValueSamples


@dataclass(frozen=True)
class ChunkParser:
    """A parser of raw chunks. It has no mutable state, so threads can share it."""

    readers: Sequence[Reader]
    roles: ColumnRoles
    options: ReadOptions
    text_columns: frozenset[str | None]
    """The columns that must remain text until their format has been inferred."""

    def parse_chunk(
        self, file_index: int, chunk: RawChunk, value_names: list[str], key_names: list[str]
    ) -> ParseResult:
        """Parse the columns `value_names` as values and the columns `key_names` as keys."""
        reader = self.readers[file_index]
        unparsed_names = set(reader.untyped_columns).difference(value_names)
        with add_file_to_errors(self.readers, file_index):
            table = reader.read_chunk(chunk, list(dict.fromkeys([*value_names, *key_names])))
            samples = _sample_leading_rows(reader, chunk, unparsed_names)

        columns = {}
        for name in value_names:
            columns[name], sample = self._parse_values(
                name, table[name], is_untyped=name in reader.untyped_columns
            )
            if sample is not None:
                samples[name] = sample

        keys = {}
        for name in key_names:
            if isinstance(columns.get(name), pa.DictionaryArray):
                keys[name] = columns[name]
            elif name in (*self.roles.groups, *self.roles.strata):
                keys[name] = parse_keys(table[name])
            else:
                keys[name] = parse_time_keys(table[name], self.options.time_format)
            if name in unparsed_names and isinstance(keys[name], pa.DictionaryArray):
                samples[name] = sample_value_counts(keys[name])
        return ParseResult(
            values=ParsedChunk(file_index, chunk.row_numbers, columns),
            keys=ParsedChunk(file_index, chunk.row_numbers, keys),
            samples=samples,
        )

    def _parse_values(
        self, name: str, column: pa.ChunkedArray, is_untyped: bool
    ) -> tuple[pa.Array, Counter[str] | None]:
        """Return the parsed column, and a sample of its text if its format must be inferred."""
        if is_untyped and self._can_use_fast_path(name, column):
            values_and_sample = parse_plain_column(column)
            if values_and_sample is not None:
                return values_and_sample

        is_target = name in self.roles.targets
        if is_target and pa.types.is_nested(column.type):
            raise ValueError(
                f"The target column {name!r} must hold one label per row; got type {column.type}."
            )
        if is_text_type(column.type) or name in self.roles.categorical:
            column = encode_text(column)
        elif is_target:
            column = parse_keys(column)
        if isinstance(column, pa.DictionaryArray) and (is_untyped or is_target):
            return column, sample_value_counts(column)
        return column, None

    def _can_use_fast_path(self, name: str, column: pa.ChunkedArray) -> bool:
        """Return whether `column` may be cast to numbers or times before its format is inferred."""
        if name in self.text_columns or column.type != pa.string():
            return False
        return name not in self.roles.targets or is_continuous(column, self.options.task)


def _sample_leading_rows(reader: Reader, chunk: RawChunk, names: set[str]) -> ValueSamples:
    """Return the value counts of the columns `names` in the first rows of `chunk`."""
    if not names:
        return {}
    n_rows = min(len(chunk.row_numbers), _SAMPLED_ROWS_PER_CHUNK)
    table = reader.read_chunk(chunk.take(np.arange(n_rows)), list(names))
    return {
        name: Counter(cast_to_text(table[name]).drop_null().to_pylist())
        for name in names.intersection(table.column_names)
    }


def iter_file_chunks(
    readers: Sequence[Reader],
    columns: Sequence[str] | None = None,
    progress_label: str | None = None,
) -> Iterator[tuple[int, RawChunk]]:
    """Yield (file index, chunk) for all files, with a progress bar if it has a label."""
    total_bytes = sum(reader.source.size for reader in readers)
    if total_bytes <= base.CHUNK_BYTES:
        progress_label = None
    finished_bytes = 0
    with make_progress_bar(progress_label, total_bytes, "B") as progress_bar:
        for file_index, reader in enumerate(readers):
            with add_file_to_errors(readers, file_index):
                for chunk in reader.iter_chunks(columns):
                    yield file_index, chunk
                    progress_bar.update(finished_bytes + reader.source.position - progress_bar.n)
            finished_bytes += reader.source.size


def make_progress_bar(label: str | None, total: int, unit: str) -> tqdm:
    """Return a transient progress bar, which is disabled if `label` is None."""
    return tqdm(desc=label, total=total, unit=unit, unit_scale=True, leave=False, disable=not label)


@contextmanager
def add_file_to_errors(readers: Sequence[Reader], file_index: int) -> Iterator[None]:
    """Prefix a ValueError from the block with the file's path, if there are several files."""
    try:
        yield
    except ValueError as error:
        source = readers[file_index].source
        if len(readers) == 1 or str(source) in str(error):
            raise
        raise ValueError(f"{source}: {error}") from None
