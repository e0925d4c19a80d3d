"""A conversion between any two formats either preserves every value or raises an error."""

import csv
import datetime
import json
import random
from decimal import Decimal
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_fixtures import read_file, read_first_sheet

from densel.tables.file_discovery import open_files
from densel.tables.formats.base import ReadOptions
from densel.tables.writing import write_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FORMATS = [".csv", ".tsv", ".csv.gz", ".parquet", ".xlsx", ".arff", ".dat"]
UNQUOTED_VALUES = [
    ["038.9", "008.45", "250.00", "250.0"],
    ["+100200300", "+100200301"],
    ["1.10", "1.1"],
    ["1E5", "2E3", "12E1"],
    ["007", "x", "NA", "None", "=1+1", "é", "日本", "_x000D_", "<r>a</r>"],
    [0.1 + 0.2, 1e-310, -1.5e300, 2.0, 1 / 3, None],
    [2**53 + 1, -(2**63), 7, None],
    [Decimal("1234567890123456780"), Decimal("1234567890123456781")],
    [True, False, None],
    [datetime.date(1900, 1, 1), datetime.date(9999, 12, 31), datetime.date(2024, 2, 29), None],
]
QUOTED_VALUES = [
    ["a\rb", "a\nb", "a\r\nb", " a ", "a\tb", 'a"b', '"', "a,b", "a;b", "it's", "a\\", "5%", "{a}"],
    ["?", "<null>", "a b", "% a", "@data", None],
    [[2**53 + 1], [None, 5], []],
    [datetime.datetime(2024, 1, 2, 3, 4, 5, 678901), datetime.datetime(1899, 1, 1, 1)],
]


def convert_file(input_path, output_path, ignored_columns=()):
    table = read_file(input_path, "label", ignored_columns=ignored_columns)
    write_rows(table, np.arange(table.n_rows), output_path)
    return output_path


def read_columns(path):
    """Return the file's columns as lists, using a third-party reader where one exists."""
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    if path.suffix == ".xlsx":
        rows = read_first_sheet(path)
    elif path.suffix in (".csv", ".tsv"):
        with path.open(encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t"))
    else:
        (reader,) = open_files([path], ReadOptions(target="label"))
        return pa.concat_tables(map(reader.read_chunk, reader.iter_chunks())).to_pydict()
    return {
        name: [value if value != "" else None for value in values]
        for name, *values in zip(*rows, strict=True)
    }


def is_same_value(expected, actual):
    """Return whether the values are equal, parsing `actual` if only it is a string."""
    if not isinstance(actual, str) or isinstance(expected, str | None):
        return expected == actual
    if isinstance(expected, list):
        return expected == json.loads(actual)
    if isinstance(expected, bool):
        return str(expected) == actual
    if isinstance(expected, datetime.date):
        return expected == type(expected).fromisoformat(actual)
    return expected == type(expected)(actual)


def assert_unchanged(columns, path):
    written = read_columns(path)
    assert list(written) == list(columns)
    for name, values in columns.items():
        for expected, actual in zip(values, written[name], strict=True):
            assert is_same_value(expected, actual), (path, name, written[name])


@pytest.mark.parametrize("seed", range(4))
def test_edge_case_values_survive_every_format_pair(tmp_path, seed):
    rng = random.Random(seed)
    needs_quoting = seed % 2 == 1
    pools = UNQUOTED_VALUES + QUOTED_VALUES if needs_quoting else UNQUOTED_VALUES
    columns = {}
    for index, pool in enumerate(rng.sample(pools, len(pools))):
        infix = " ,"[index % 2] if needs_quoting else ""
        columns[f"c{infix}{index}"] = rng.sample(pool * 13, 13)
    ignored_columns = list(columns)
    columns |= {
        "x": [rng.random() for _ in range(13)],
        "label": rng.choices(["oak", "elm"], k=13),
    }
    source = tmp_path / "source.parquet"
    pq.write_table(pa.table(columns), source)
    for first, second in product(FORMATS, repeat=2):
        if needs_quoting and ".dat" in (first, second):
            with pytest.raises(ValueError, match="KEEL has no quotes"):
                convert_file(source, tmp_path / "invalid.dat", ignored_columns)
            continue
        path = tmp_path / f"first{first}"
        if not path.exists():
            assert_unchanged(columns, convert_file(source, path, ignored_columns))
        assert_unchanged(columns, convert_file(path, tmp_path / f"second{second}", ignored_columns))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".xlsx", ".arff"])
def test_feature_columns_survive_conversion(tmp_path, suffix):
    source = Path(__file__).parent / "inputs" / "must_not_change.parquet"
    first = convert_file(source, tmp_path / f"first{suffix}")
    for path in (first, convert_file(first, tmp_path / "second.parquet")):
        assert_unchanged(read_columns(source), path)


@pytest.mark.parametrize(
    ("values", "expected_numbers"),
    [
        (["1", "NA", "-3"], [1, None, -3]),
        (["1.50", "2", "1e-05"], [1.5, 2, 1e-5]),
        (["1234567890123456780", "1", "2"], [1234567890123456780, 1, 2]),
        (["1.000000000000000056e-01", "0.5", "2"], [0.1, 0.5, 2]),
        (["1,2", "1,3", "2"], None),
        (["05", "1", "2"], None),
        (["+1", "3", "2"], None),
        (["1.0", "1", "2"], None),
        (["NA", "-", "2"], None),
        (["0.12345678901234567890123", "1", "2"], None),
        (["9007199254740993", "0.5", "2"], None),
        (["1e-400", "1", "2"], None),
    ],
)
@pytest.mark.parametrize("ignored_columns", [[], ["a"]])
def test_text_is_cast_to_numbers_only_if_lossless(
    tmp_path, values, expected_numbers, ignored_columns
):
    (tmp_path / "in.csv").write_text(
        "a,b,label\n" + "".join(f'"{value}",1,x\n' for value in values)
    )
    output_path = convert_file(tmp_path / "in.csv", tmp_path / "out.parquet", ignored_columns)
    assert read_columns(output_path)["a"] == (expected_numbers or values)
