"""A small table in two CSV dialects, and helpers that write and read test files."""

from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from densel.preprocessing.encoding import encode_table
from densel.tables.formats.base import ReadOptions
from densel.tables.reading import read_table

STANDARD_CSV = """größe,pay,zip,land,kind
1.5,1200.25,01234,NA,café
-2.25,80,00501,DE,tea
,15300,01234,NA,café
4,7.5,99999,FR,tea
"""
GERMAN_CSV = STANDARD_CSV.replace(",", ";").replace(".", ",")


def read_file(path, target, **options):
    return read_table([path], ReadOptions(target=target, **options))


def read_encoded(path, **options):
    """Return the encoded features and the labels, from the column "kind", as lists."""
    table = read_file(path, "kind", **options)
    encoded = encode_table(table.X, table.y)
    return encoded.features.tolist(), encoded.classes[encoded.labels].tolist()


def write_workbook(path, **sheets):
    """Write a sheet for each keyword argument, whose value is its rows, and return `path`."""
    with Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows):
                sheet.write_row(row_index, 0, row)
    return path


def read_first_sheet(path):
    workbook = CalamineWorkbook.from_path(path)
    return workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()
