"""Read and write text whose fields are separated by commas, semicolons, tabs, bars or spaces."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from densel.messages import select_wording
from densel.tables.conversion import cast_to_text, get_data_buffer
from densel.tables.formats.base import OutputTable, RawChunk, ReadOptions
from densel.tables.formats.layout import (
    HEADER_SEARCH_ROWS,
    check_no_repeated_header,
    check_no_totals_row,
    find_header,
    parse_header,
)
from densel.tables.formats.quoting import (
    QUOTED_CONTENT_PATTERNS,
    Record,
    find_quotes,
    split_records,
)
from densel.tables.formats.text import TextReader, find_byte_offsets, get_quoting_advice
from densel.tables.source import FileSource

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data")
SEPARATORS = "\t;|, "
"""In order of preference: a comma or a space is more likely to be part of a field."""


class DelimitedReader(TextReader):
    """A reader of delimited text. It reads every field as text, and an empty one as null."""

    def __init__(self, source: FileSource, options: ReadOptions) -> None:
        super().__init__(source, options)
        self._quoting = options.quoting or "double"
        self._is_quoting_explicit = bool(options.quoting)
        raw_lines = list(islice(self.read_first_lines(), 10 * HEADER_SEARCH_ROWS))
        lines = [line.decode(self.encoding or "utf-8", "replace") for line in raw_lines]
        text = "".join(lines)
        separator, records, record_ends = _detect_separator(text, self._quoting, options.target)
        rows = _get_field_texts(records)

        header_index = find_header(rows, options.target).row_index
        has_row_names = options.has_header is not False and _has_row_names(
            records[header_index:], separator
        )
        if has_row_names:
            warnings.warn(
                "The header has one field fewer than the rows, so the first column is read as row "
                "names.",
                stacklevel=2,
            )
            rows[header_index].insert(0, "")
        header = parse_header(rows, options)
        self.schema = pa.schema((name, pa.string()) for name in header.names)
        self.untyped_columns = self.column_names
        if has_row_names:
            self.non_feature_columns = self.column_names[:1]
        self._last_named_index = max(index for index, name in enumerate(header.names) if name)
        self.skip_pattern = rf'^(?:[\s\x00\x1a{separator}]|"\s*")*$'

        # A record with a quoted newline spans several lines.
        record_starts = [0, *record_ends]
        first_line_indices = np.searchsorted([0, *accumulate(map(len, lines))], record_starts)
        n_preamble_lines = first_line_indices[header.n_preamble_rows]
        n_header_lines = 0
        if header.is_in_file:
            n_header_lines = n_preamble_lines - first_line_indices[header.n_preamble_rows - 1]
        self.set_preamble(raw_lines[:n_preamble_lines], n_header_lines)
        data_text = text[record_starts[header.n_preamble_rows] : record_ends[-1]]
        self._infer_dialect(data_text, separator)

    def _infer_dialect(self, data_text: str, separator: str) -> None:
        """Complete `dialect` and detect space padding from `data_text`, the first data rows."""
        unquoted_text = re.sub(f'"{QUOTED_CONTENT_PATTERNS[self._quoting]}"', "", data_text)
        self._is_padded = unquoted_text.count(separator + " ") > unquoted_text.count(separator) / 2
        # R quotes every string, so its unquoted NA is a missing value rather than a category.
        has_unquoted_strings = re.search(r"[^\W\deE]", re.sub("NA|TRUE|FALSE", "", unquoted_text))
        is_r_style = unquoted_text != data_text and not has_unquoted_strings
        separator_suffixes = {"\t": (".tsv", ".tab"), " ": ()}.get(separator, (".csv",))
        self.dialect = replace(
            self.dialect,
            suffixes=(self.source.suffix, ".txt", ".data", *separator_suffixes),
            separator=separator,
            missing_marker="NA" if is_r_style else "",
        )

    def iter_chunks(self, columns: Sequence[str] | None = None) -> Iterator[RawChunk]:
        """Yield the chunks, and then check for a totals row unless `columns` is None."""
        last_chunks: list[RawChunk] = []
        for chunk in super().iter_chunks(columns):
            last_chunks = [*last_chunks[-1:], chunk]
            yield chunk
        if last_chunks and columns is not None:
            check_no_totals_row(self, last_chunks)

    def find_record_ends(
        self, block: bytes, line_ends: np.ndarray, first_row_number: int
    ) -> np.ndarray:
        """Return those of `line_ends` that are outside quoted fields."""
        if self._quoting == "none" or b'"' not in block:
            return line_ends
        quotes = find_quotes(block, self.dialect.separator, self._quoting)
        if quotes.malformed_offset is not None:
            row_number = first_row_number + line_ends.searchsorted(quotes.malformed_offset, "right")
            raise ValueError(
                f'Row {row_number} opens a quote (") that does not close at the end of its field. '
                f"{get_quoting_advice()}"
            )
        is_quoted = quotes.offsets.searchsorted(line_ends) % 2 == 1
        if not is_quoted.any():
            return line_ends
        if not self._is_quoting_explicit:
            self._check_no_quoted_rows(block, line_ends, is_quoted, first_row_number)
        return line_ends[~is_quoted]

    def _check_no_quoted_rows(
        self, block: bytes, line_ends: np.ndarray, is_quoted: np.ndarray, first_row_number: int
    ) -> None:
        """Raise ValueError if every line of a multiline record has the fields of a complete row.

        Two stray quotes would otherwise merge the rows between them into one field.
        """
        separator_offsets = find_byte_offsets(self.dialect.separator.encode(), block)
        separator_counts = np.diff(separator_offsets.searchsorted(line_ends), prepend=0)
        line_lengths = np.diff(line_ends, prepend=0)
        is_incomplete = (separator_counts != len(self.column_names) - 1) & (line_lengths > 2)
        last_lines = np.flatnonzero(~is_quoted)
        first_lines = np.append(0, last_lines + 1)[:-1]
        incomplete_counts = np.diff(np.cumsum(is_incomplete)[last_lines], prepend=0)
        is_ambiguous = (last_lines > first_lines) & (incomplete_counts == 0)
        if is_ambiguous.any():
            opening_row = first_row_number + first_lines[is_ambiguous][0]
            closing_row = first_row_number + last_lines[is_ambiguous][0]
            advice = select_wording(
                "Read the file with pandas.read_csv: with quoting=csv.QUOTE_NONE if they "
                "are rows, or with its default quoting if they are one field.",
                "If they are rows, pass --quoting none; if one field, --quoting double.",
            )
            raise ValueError(
                f"Row {opening_row} opens a quote that closes in row {closing_row}, but each of "
                f"those lines is a complete row. {advice}"
            )

    def read_chunk(self, chunk: RawChunk, columns: Sequence[str] | None = None) -> pa.Table:
        """Split the records of `chunk` into text columns, and check for a repeated header."""
        last_name = self.column_names[self._last_named_index]
        names = self.column_names
        if columns is not None:
            names = list(dict.fromkeys([*columns, last_name]))
        table = self._parse_with_arrow(chunk, names)
        if table is None or len(table) != len(chunk.row_numbers):
            table = self._parse_with_regex(chunk)
        if self.dialect.header:
            matches_header = pc.equal(table[last_name], self.schema.names[self._last_named_index])
            match_indices = np.flatnonzero(matches_header.fill_null(False))
            if len(match_indices):
                row = chunk.take(match_indices[:1])
                fields = self._parse_with_regex(row)
                check_no_repeated_header(fields, self.schema.names, row.row_numbers)
        return table

    def _parse_with_arrow(self, chunk: RawChunk, names: list[str]) -> pa.Table | None:
        """Return the columns `names`, or None if Arrow's fast parser cannot handle `chunk`."""
        content = get_data_buffer(chunk.data)
        separator = self.dialect.separator
        if self._is_padded or separator == " " or self._quoting == "backslash":
            raw_content = content.to_pybytes()
            is_padded = self._is_padded
            if separator == " ":
                single_spaced = re.sub(rb"[ \t]{2,}|\t", b" ", raw_content)
                content = re.sub(rb"(?m)^ | (?=\r|$)", b"", single_spaced)
                is_padded = content != raw_content
            has_escapes = self._quoting == "backslash" and b"\\" in raw_content
            if has_escapes or (is_padded and b'"' in raw_content):
                return None
        if self.encoding not in (None, "utf-8", "utf_8"):
            content = self.decode_bytes(bytes(content)).encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                # One block: at a boundary between two, Arrow drops a byte of a quoted CRLF.
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(content) + 1, column_names=self.column_names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=False if self._quoting == "none" else '"',
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=names,
                    null_values=["", self.dialect.missing_marker],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if self._is_padded:
            return pa.table([pc.ascii_ltrim(column, " ") for column in table.columns], names)
        return table

    def _parse_with_regex(self, chunk: RawChunk) -> pa.Table:
        """Return all columns, parsing each record in Python.

        Unlike Arrow, this handles spaces before quotes, backslash escapes, and rows that have
        extra or omitted blank fields at their end.
        """
        n_columns = len(self.column_names)
        null_values = ("", self.dialect.missing_marker)
        lines = map(self.decode_bytes, chunk.data.to_pylist())
        rows = []
        for row_number, line in zip(chunk.row_numbers, lines, strict=True):
            record, _ = next(split_records(line, self.dialect.separator, self._quoting))
            has_extra_values = any(text.strip() for text, _ in record[n_columns:])
            if len(record) <= self._last_named_index or has_extra_values:
                message = (
                    f"Row {row_number} has {len(record)} fields, but the table has {n_columns} "
                    f"columns. It starts with {record[0][0][:40]!r}. Correct or delete it."
                )
                if '"' in line and not self._is_quoting_explicit:
                    message += f" {get_quoting_advice()}"
                raise ValueError(message)
            values = [
                None if text in null_values and not is_quoted else text
                for text, is_quoted in record
            ]
            rows.append((values + [None] * n_columns)[:n_columns])
        columns = zip(*rows, strict=True)
        return pa.table([pa.array(column, pa.string()) for column in columns], self.column_names)


def _detect_separator(
    text: str, quoting: str, target: str | None
) -> tuple[str, Sequence[Record], Sequence[int]]:
    """Return the best separator for `text`, and the first records and their end offsets."""
    records = {}
    record_ends = {}
    for separator in SEPARATORS:
        records_and_ends = islice(split_records(text, separator, quoting), HEADER_SEARCH_ROWS)
        records[separator], record_ends[separator] = zip(*records_and_ends, strict=True)
    best = max(
        SEPARATORS, key=lambda separator: _score_separator(records[separator], separator, target)
    )
    return best, records[best], record_ends[best]


def _get_field_texts(records: Sequence[Record]) -> list[list[str]]:
    return [[text for text, _ in record] for record in records]


def _score_separator(
    records: Sequence[Record], separator: str, target: str | None
) -> tuple[bool, int]:
    """Return whether `separator` yields a header with `target`, and the most rows of one width."""
    rows = _get_field_texts(records)
    width_counts = Counter(len(row) for row in rows if len(row) > 1)
    if not width_counts:
        return False, 0
    n_consistent_rows = max(width_counts.values())
    if separator == " " and n_consistent_rows == 1:  # A single column whose name has a space.
        return False, 0
    return find_header(rows, target).has_target, n_consistent_rows


def _has_row_names(records: Sequence[Record], separator: str) -> bool:
    """Return whether each row starts with a unique name that has no header field.

    R's write.table writes this layout.
    """
    header, *rows = (record for record in records if any(text for text, _ in record))
    has_extra_field = all(len(row) == len(header) + 1 and row[-1][0].strip() for row in rows)
    first_fields = [row[0] for row in rows]
    # Among unquoted comma-separated fields, an extra one is more likely caused by a decimal comma
    # or a missing column name.
    is_r_style = separator in "\t " or all(is_quoted for _, is_quoted in first_fields)
    return has_extra_field and is_r_style and len(set(first_fields)) == len(rows) > 1


def write_table(output: OutputTable, sink: IO[bytes]) -> None:
    """Write `output` as UTF-8, in the input's dialect if the extension allows it."""
    dialect = output.dialect
    is_delimited_input = bool(dialect.separator)
    if is_delimited_input and output.suffix in dialect.suffixes:
        separator = dialect.separator
    elif output.suffix in (".tsv", ".tab"):
        separator = "\t"
    else:
        separator = ","
    sink.write(dialect.bom)
    if dialect.header or not is_delimited_input:
        header_columns = [pa.array([name]) for name in output.header_names]
        sink.write(_format_lines(header_columns, separator, missing_marker=""))
    for table in output.tables:
        columns = [cast_to_text(column) for column in table.columns]
        if output.weight_column and is_delimited_input and output.decimal_mark == ",":
            columns[-1] = pc.replace_substring(columns[-1], ".", ",")
        sink.write(_format_lines(columns, separator, dialect.missing_marker))


def _format_lines(columns: list[pa.Array], separator: str, missing_marker: str) -> pa.Buffer:
    """Join the text `columns` into lines, quoting only the fields that require it."""
    needs_quotes_pattern = f'["\r\n{separator}]|^ |^\ufeff|^(?:{missing_marker})?$'
    fields = []
    for column in columns:
        needs_quotes = pc.match_substring_regex(column, needs_quotes_pattern)
        if needs_quotes.true_count:
            escaped = pc.replace_substring(column, '"', '""')
            quoted = pc.binary_join_element_wise('"', escaped, '"', "")
            column = pc.if_else(needs_quotes, quoted, column)
        fields.append(column.fill_null(missing_marker))
    lines = pc.binary_join_element_wise(*fields, separator)
    return get_data_buffer(pc.binary_join_element_wise(lines, "\n", ""))
