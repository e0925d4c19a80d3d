"""Read Excel and OpenDocument workbooks, and write .xlsx files."""

import datetime
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np
import pyarrow as pa
lazy from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum
lazy from xlsxwriter import Workbook
lazy from xlsxwriter.exceptions import FileCreateError

from densel.messages import select_wording
from densel.preprocessing.label_checks import normalize_name
from densel.tables.conversion import format_value
from densel.tables.formats.base import OutputTable, RawChunk, Reader, ReadOptions
from densel.tables.formats.layout import (
    HEADER_SEARCH_ROWS,
    check_no_repeated_header,
    check_no_totals_row,
    find_header,
    parse_header,
)
from densel.tables.source import FileSource

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MAX_SHEET_ROWS = 2**20
_MAX_SHEET_COLUMNS = 2**14
_DATE_COLUMN_WIDTH = 19
_DATE_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class WorkbookReader(Reader):
    """A reader of one worksheet, as a single chunk. Only mixed-type columns are untyped."""

    def __init__(self, source: FileSource, options: ReadOptions) -> None:
        super().__init__(source, options)
        rows = _read_sheet(source, options)
        first_rows = [
            ["" if value == "" else _normalize_value(value) for value in row]
            for row in rows[:HEADER_SEARCH_ROWS]
        ]
        header = parse_header(first_rows, options)
        has_values = [any(map(normalize_name, row)) for row in rows[header.n_preamble_rows :]]
        row_indices = np.flatnonzero(has_values) + header.n_preamble_rows
        self._row_numbers = row_indices + 1
        column_values = [
            [_normalize_value(rows[row_index][column_index]) for row_index in row_indices]
            for column_index in range(len(header.names))
        ]
        columns, mixed_mask = zip(*map(_build_column, column_values), strict=True)
        self.schema = pa.table(list(columns), header.names).schema
        self._mixed_values = {
            name: column_values[index]
            for index, name in enumerate(self.column_names)
            if mixed_mask[index]
        }
        self.untyped_columns = list(self._mixed_values)
        self._table = pa.table(list(columns), self.column_names)
        check_no_repeated_header(self._table, header.names, self._row_numbers)

    def iter_chunks(self, columns: Sequence[str] | None = None) -> Iterator[RawChunk]:
        if len(self._row_numbers):
            chunk = RawChunk(self._row_numbers, self._table)
            check_no_totals_row(self, [chunk])
            yield chunk

    def get_mixed_values(self, chunk: RawChunk) -> dict[str, list[Any]]:
        indices = self._row_numbers.searchsorted(chunk.row_numbers)
        return {
            name: [values[index] for index in indices]
            for name, values in self._mixed_values.items()
        }


def _read_sheet(source: FileSource, options: ReadOptions) -> list[list[Any]]:
    """Return the rows of `options.sheet`, or of the sheet with the target, or of the longest."""
    try:
        with source.open() as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
            ]
            if options.sheet is not None and options.sheet not in names:
                raise ValueError(f"No sheet is named {options.sheet!r}. The sheets are {names}.")
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in ([options.sheet] if options.sheet else names)
            }
    except CalamineError as error:
        raise ValueError(f"{source} is not a readable workbook: {error}.") from None
    sheets = {name: rows for name, rows in sheets.items() if rows}
    if not sheets:
        raise ValueError(f"{source} is empty.")
    target_sheets = [
        name
        for name, rows in sheets.items()
        if find_header(rows[:HEADER_SEARCH_ROWS], options.target).has_target
    ]
    if len(target_sheets) > 1 or (options.target is None and len(sheets) > 1):
        advice = select_wording(
            "Read one with pandas.read_excel(path, sheet_name=...), or save it separately.",
            "Select one with --sheet.",
        )
        raise ValueError(
            f"Any of the sheets {target_sheets or list(sheets)} could be the table. {advice}"
        )
    if target_sheets:
        return sheets[target_sheets[0]]
    return max(sheets.values(), key=len)


def _normalize_value(value: Any) -> Any:
    """Return a whole number, which workbooks store as a float, as an int, and "" as None."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    return None if value == "" else value


def _build_column(values: list[Any]) -> tuple[pa.Array, bool]:
    """Return `values` as an array, and whether mixed types forced their conversion to text."""
    value_types = set(map(type, values)) - {type(None)}
    if value_types == {datetime.date, datetime.datetime}:
        return pa.array(np.array(values, dtype="M8[us]")), False
    if len(value_types) > 1 and value_types != {int, float}:
        return pa.array([None if value is None else str(value) for value in values]), True
    return pa.array(values), False


class _RoundTripFloat(float):
    """A float that formats as its repr. XlsxWriter prints 16 digits, but a float can need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


class _UnclosableBuffer(io.BytesIO):
    """A buffer that stays open, since an abandoned ZipFile writes to it when it is finalized."""

    def close(self) -> None:
        """Do nothing."""


def write_table(output: OutputTable, sink: IO[bytes]) -> None:
    """Write `output` as .xlsx, restoring the original types of mixed-type columns."""

    def iter_rows() -> Iterator[Sequence[Any]]:
        yield output.header_names
        for table, mixed_values in zip(output.tables, output.mixed_values, strict=True):
            columns = table.to_pydict() | mixed_values
            yield from zip(*columns.values(), strict=True)

    write_sheet(iter_rows(), sink)


def write_sheet(rows: Iterable[Sequence[Any]], sink: IO[bytes]) -> None:
    """Write `rows`, the first of which is the header, as .xlsx. Text never becomes a formula."""
    # The archive is built in memory: a ZipFile whose write fails would fail again when finalized.
    archive = _UnclosableBuffer()
    with TemporaryDirectory() as temp_directory:
        workbook = Workbook(archive, {"tmpdir": temp_directory, "constant_memory": True})
        _add_sheet(workbook, rows)
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None
    sink.write(archive.getbuffer())


def _add_sheet(workbook: Any, rows: Iterable[Sequence[Any]]) -> None:
    """Add a sheet of `rows`. A number or date that Excel would alter is written as text."""
    sheet = workbook.add_worksheet()
    date_styles = {
        date_type: workbook.add_format({"num_format": number_format})
        for date_type, number_format in _DATE_FORMATS.items()
    }
    header: Sequence[Any] = ()
    for row_index, row in enumerate(rows):
        if row_index == 0:
            header = row
        if row_index >= _MAX_SHEET_ROWS or len(row) > _MAX_SHEET_COLUMNS:
            raise ValueError(
                f"An Excel sheet has at most {_MAX_SHEET_ROWS:,} rows and {_MAX_SHEET_COLUMNS:,} "
                "columns. Write CSV instead."
            )
        for column_index, value in enumerate(row):
            date_type = next((type_ for type_ in date_styles if isinstance(value, type_)), None)
            if date_type and _can_store_as_date(value):
                sheet.write_datetime(row_index, column_index, value, date_styles[date_type])
                sheet.set_column(column_index, column_index, _DATE_COLUMN_WIDTH)
            elif value is None or isinstance(value, bool):
                sheet.write(row_index, column_index, value)
            elif _can_store_as_number(value):
                sheet.write_number(row_index, column_index, _RoundTripFloat(value))
            else:
                error_code = _write_text(sheet, row_index, column_index, format_value(value))
                if error_code:
                    raise ValueError(
                        f"A value in column {header[column_index]!r} exceeds Excel's limit of "
                        "32,767 characters. Write CSV instead."
                    )


def _write_text(sheet: Any, row_index: int, column_index: int, text: str) -> int:
    """Write `text` literally, and return XlsxWriter's error code, which is 0 on success."""
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would treat it as markup.
        return sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    return sheet.write_string(row_index, column_index, text)


def _can_store_as_date(value: Any) -> bool:
    """Return whether Excel represents the date, time or duration `value` exactly.

    Excel has no time zones, has millisecond resolution, and is off by a day before March 1900.
    """
    if isinstance(value, datetime.timedelta):
        is_submillisecond = value.microseconds % 1000 or getattr(value, "nanoseconds", 0)
        return value.days >= 0 and not is_submillisecond
    is_submillisecond = getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0)
    is_too_early = isinstance(value, datetime.date) and (value.year, value.month) < (1900, 3)
    return not (is_submillisecond or is_too_early or getattr(value, "tzinfo", None))


def _can_store_as_number(value: Any) -> bool:
    """Return whether `value` is a finite float, or an int or Decimal of at most 15 digits."""
    if isinstance(value, int | Decimal):
        return abs(float(value)) < 1e15 and Decimal(f"{float(value):.15g}") == value
    return isinstance(value, float) and math.isfinite(value)
