"""Locate the header and the columns in tables that may have titles, notes or totals."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densel.messages import select_wording
from densel.preprocessing.label_checks import normalize_name
from densel.preprocessing.text.missing import is_missing_marker
from densel.tables.formats.base import RawChunk, Reader, ReadOptions

HEADER_SEARCH_ROWS = 100
"""The number of leading rows in which the header is searched for."""
_NUMBER_LIKE = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?")


class HeaderMatch(NamedTuple):
    """The row that is most likely the header."""

    row_index: int
    has_target: bool


class Header(NamedTuple):
    """A table's column names and the extent of the rows before its data."""

    names: list[str]
    n_preamble_rows: int
    """The number of rows before the data, including the header."""
    is_in_file: bool
    """False if the file has no header, so that `names` are the positions from 1."""


def find_column(reader: Reader, name: str) -> str:
    """Return the entry of `reader.column_names` that the user's `name` refers to.

    An exact match takes precedence over a case-insensitive one. Without a match, "last" refers to
    the last column.
    """
    header_names = reader.schema.names
    aliases = {
        column_name: header_name or column_name
        for column_name, header_name in zip(reader.column_names, header_names, strict=True)
    }
    matches = [column for column, alias in aliases.items() if alias.strip() == name.strip()]
    if not matches:
        normalized = normalize_name(name)
        matches = [
            column for column, alias in aliases.items() if normalize_name(alias) == normalized
        ]
    if len(matches) > 1:
        raise ValueError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
    if matches:
        return matches[0]
    if name == "last":
        return reader.column_names[-1]

    listed_names = [repr(header_name) for header_name in header_names if header_name]
    if len(listed_names) > 60:
        listed_names[30:-30] = [f"({len(listed_names) - 60:,} more)"]
    message = f"No column is named {name!r}. The columns are {', '.join(listed_names)}."
    if name.isdigit() or any(map(_NUMBER_LIKE.fullmatch, header_names)):
        message += select_wording(
            " If the file has no header, read it with pandas and header=None.",
            " If the file has no header, pass --no-header and a position, from 1.",
        )
    raise ValueError(message)


def find_header(rows: Sequence[Sequence[Any]], target: str | None) -> HeaderMatch:
    """Return the header among a file's first `rows`: one with `target`, or the first wide one."""
    nonblank_rows = [[name for name in map(normalize_name, row) if name] for row in rows]
    widths = [len(names) for names in nonblank_rows]
    target_row_indices = [
        index
        for index, names in enumerate(nonblank_rows)
        if target and normalize_name(target) in names
    ]
    for index in target_row_indices:
        # A title may mention the target, but it is narrower than the header.
        is_narrow = widths[index] < max(widths) - 1
        if widths[index] < 2 or (is_narrow and index != target_row_indices[-1]):
            continue
        is_below_wide_row = max(widths[:index], default=0) >= widths[index] - 1 > 0
        has_numbers = any(map(_NUMBER_LIKE.fullmatch, nonblank_rows[index]))
        resembles_data = len(target_row_indices) > 1 or has_numbers
        if not (is_below_wide_row and resembles_data):
            return HeaderMatch(index, has_target=True)
    min_width = max(max(widths) - 1, min(max(widths), 2))
    first_wide_index = next(index for index, width in enumerate(widths) if width >= min_width)
    return HeaderMatch(first_wide_index, has_target=False)


def parse_header(rows: list[list[Any]], options: ReadOptions) -> Header:
    """Return the header of a file that starts with `rows`, or raise ValueError if it is unclear."""
    if options.has_header is False:
        index = next(index for index, row in enumerate(rows) if any(map(normalize_name, row)))
        return _make_positional_header(len(rows[index]), n_preamble_rows=index)

    index = find_header(rows, options.target).row_index
    names = [str(name).strip() for name in rows[index]]
    if not options.has_header and _is_data_row(names, rows[index + 1 :]):
        if options.target == "last" and index == 0:
            return _make_positional_header(len(names), n_preamble_rows=0)
        advice = select_wording(
            "If the file has no header and the target is its last column, pass "
            "target='last'. Otherwise read it with pandas, whose readers take a header argument.",
            "If the file has no header, pass --no-header, and --target as a position from "
            "1 or as last. Otherwise pass --header.",
        )
        raise ValueError(f"Row {index + 1} looks like data, not like a header. {advice}")
    if any(normalize_name(value) for row in rows[:index] for value in row):
        warnings.warn(f"The header is row {index + 1}; earlier rows are skipped.", stacklevel=2)
    return Header(names, n_preamble_rows=index + 1, is_in_file=True)


def _make_positional_header(n_columns: int, n_preamble_rows: int) -> Header:
    names = [str(position) for position in range(1, n_columns + 1)]
    return Header(names, n_preamble_rows, is_in_file=False)


def _is_data_row(header: list[str], later_rows: list[list[Any]]) -> bool:
    """Return whether `header` has numbers above numeric columns, and text that recurs below it."""
    rows = [[str(value).strip() for value in row] for row in later_rows if len(row) == len(header)]
    rows = [row for row in rows if row != header]
    numeric_names = []
    name_recurs = []  # For each text column, whether its name is also one of its values.
    for name, *values in zip(header, *rows, strict=True):
        present_values = [value.lower() for value in values if not is_missing_marker(value)]
        if not present_values:
            continue
        if not all(map(_NUMBER_LIKE.fullmatch, present_values)):
            name_recurs.append(name in values)
        elif _NUMBER_LIKE.fullmatch(name.lower()):
            numeric_names.append(name)
        elif not is_missing_marker(name) or name.isalpha():
            return False
    if not numeric_names:
        return sum(name_recurs) > len(name_recurs) / 2

    # Columns may be named by numbers, such as positions, years or wavelengths.
    numbers = [
        float(re.sub(r"[.,](?=.*[.,])", "", name).replace(",", ".")) for name in numeric_names
    ]
    steps = np.diff(numbers)
    if not name_recurs:
        is_consecutive = (steps == 1).all() and numeric_names[0].isdigit()
        return not is_consecutive
    is_distinct = len(set(numeric_names)) == len(numeric_names)
    is_distinct_integers = is_distinct and all(map(str.isdigit, numeric_names))
    is_monotonic_axis = min(numbers) >= 0 and abs(np.sign(steps).sum()) == len(steps)
    return any(name_recurs) or not (is_distinct_integers or is_monotonic_axis)


def check_no_repeated_header(
    table: pa.Table, header_names: list[str], row_numbers: np.ndarray
) -> None:
    """Raise ValueError if a row of `table` repeats the header, as in concatenated files.

    Such a row would otherwise become a class of its own.
    """
    last_named_index = max(index for index, name in enumerate(header_names) if name)
    if table[last_named_index].type != pa.string():
        return
    row_index = pc.index(table[last_named_index], header_names[last_named_index]).as_py()
    if row_index >= 0:
        row = [str(column[row_index].as_py() or "").strip("\ufeff ") for column in table.columns]
        if row == header_names:
            raise ValueError(f"Row {row_numbers[row_index]} repeats the header. Delete it.")


def check_no_totals_row(reader: Reader, last_chunks: list[RawChunk]) -> None:
    """Raise ValueError if the file's last row holds totals rather than data.

    Such a row starts with a word like "Total" that is unique in its column of `last_chunks`, and
    its label is missing or unique.
    """
    last_row = last_chunks[-1].take(np.array([len(last_chunks[-1].row_numbers) - 1]))
    values = reader.read_chunk(last_row).to_pylist()[0]
    first_name = next((name for name in values if normalize_name(values[name] or "")), None)
    if first_name is None:
        return
    first_value = values[first_name]
    if not re.fullmatch(r"(grand )?(totals?|sum|average):?", normalize_name(first_value)):
        return
    table = pa.concat_tables(map(reader.read_chunk, last_chunks))
    label_name = find_column(reader, reader.target) if reader.target else first_name
    labels = table[label_name].to_pylist()
    is_unique = table[first_name].to_pylist().count(first_value) == 1
    if is_unique and (labels[-1] is None or labels.count(labels[-1]) == 1):
        raise ValueError(
            f"Row {last_row.row_numbers[0]} starts with {first_value!r}, so it is not data. "
            "Delete it."
        )
