"""Written rows keep the bytes, values and types that they have in the input."""

import datetime
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import arff as scipy_arff
from table_fixtures import (
    GERMAN_CSV,
    STANDARD_CSV,
    read_encoded,
    read_file,
    read_first_sheet,
    write_workbook,
)

from densel.preprocessing.encoding import encode_table
from densel.tables.reading import read_xy
from densel.tables.writing import write_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_csv_rows_are_copied_byte_for_byte(write_file, tmp_path, encoding):
    lines = ["größe; note ;kind\r\n", '1,50;"two\nlines; ""x""";a\r\n', "2;;b\r\n", "007; NA;a"]
    table = read_file(write_file("".join(["Title\r\n", *lines]).encode(encoding)), "kind")
    write_rows(table, np.array([0, 2]), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == "".join(lines[:2] + lines[3:]).encode(encoding)


def test_guessed_encoding_allows_copying_but_not_conversion(write_file, tmp_path):
    path = write_file("a,kind\n1,мир\n2,мир\n".encode("cp1251"))
    write_rows(read_file(path, "kind"), np.arange(2), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == path.read_bytes()
    with pytest.raises(ValueError, match="--encoding"):
        write_rows(read_file(path, "kind"), np.arange(2), tmp_path / "out.parquet")
    write_rows(read_file(path, "kind", encoding="cp1251"), np.arange(2), tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["kind"].tolist() == ["мир", "мир"]


FORMATS = [".csv", ".tsv", ".parquet", ".xlsx", ".arff", ".dat"]


@pytest.mark.parametrize("second", FORMATS)
@pytest.mark.parametrize("first", FORMATS)
def test_conversion_preserves_encoded_features_and_labels(write_file, tmp_path, first, second):
    path = write_file(
        GERMAN_CSV if ".dat" in (first, second) else GERMAN_CSV.replace("DE", '"it\'s, ""a\\b"""')
    )
    expected = read_encoded(path)
    for name in (f"first{first}", f"second{second}"):
        write_rows(read_file(path, "kind"), np.arange(4), tmp_path / name)
        path = tmp_path / name
    assert read_encoded(path) == expected
    assert read_xy(path, "kind")[0]["zip"].iloc[1] == "00501"


def test_excel_output_does_not_interpret_text(write_file, tmp_path):
    texts = ["=1+1", "{=A1}", "http://example.org", "007"]
    lines = [f"{text},{i}.5,123456789012345678{i},x\n" for i, text in enumerate(texts)]
    output_path = tmp_path / "out.xlsx"
    write_rows(
        read_file(write_file("=a,b,c,kind\n" + "".join(lines)), "kind"), np.arange(4), output_path
    )
    rows = read_first_sheet(output_path)
    assert [row[0] for row in rows] == ["=a", *texts]
    assert rows[2][1:3] == [1.5, "1234567890123456781"]
    sheet = zipfile.ZipFile(output_path).read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet and b"hyperlink" not in sheet


def test_excel_output_preserves_value_types(tmp_path):
    rows = [["n", "day", "ok", "kind"], [1, datetime.date(2024, 1, 2), True, 1]]
    rows += [["n/a", datetime.date(2024, 3, 4), False, 1], [2.5, "", True, 2]]
    table = read_file(write_workbook(tmp_path / "in.xlsx", data=rows), "kind")
    write_rows(table, np.arange(3), tmp_path / "out.xlsx")
    assert read_first_sheet(tmp_path / "out.xlsx") == rows
    assert encode_table(table.X, table.y).features[:, 0].tolist() == [1, 1.75, 2.5]


def test_parquet_output_preserves_schema(tmp_path):
    stored = pa.table(
        {
            "big": pa.array([2**62 + 1, None, 3], pa.int64()),
            "small": pa.array([0.1, 0.2, None], pa.float32()),
            "day": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
            "ok": [True, None, False],
            "tags": [list(range(2000)), [], [2, 3]],
            "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        }
    )
    pq.write_table(stored, tmp_path / "in.parquet")
    table = read_file(tmp_path / "in.parquet", "kind")
    assert encode_table(table.X, table.y).features.shape == (3, 4)
    write_rows(table, np.array([0, 1]), tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.schema == pq.read_schema(tmp_path / "in.parquet")
    assert written.to_pylist() == stored.to_pylist()[:2]
    write_rows(table, np.array([0, 1]), tmp_path / "out.csv")
    text = (tmp_path / "out.csv").read_text()
    assert f"{2**62 + 1},0.1,2024-01-01,True" in text and " 1000, " in text


def test_scipy_reads_arff_output(write_file, tmp_path):
    table = read_file(write_file("a b,kind\n1.5,x\n,y\n"), "kind")
    write_rows(table, np.arange(2), tmp_path / "out.arff")
    data, _ = scipy_arff.loadarff(tmp_path / "out.arff")
    np.testing.assert_array_equal(data["a b"], [1.5, np.nan])
    assert data["kind"].tolist() == [b"x", b"y"]


def test_libsvm_output_requires_numeric_columns(write_file, tmp_path):
    write_rows(
        read_file(write_file("a,y,b\n0,1,2.5\n3,2,0\n"), "y"), np.arange(2), tmp_path / "o.svm"
    )
    assert (tmp_path / "o.svm").read_text() == "1 2:2.5\n2 1:3\n"
    with pytest.raises(ValueError, match="column 'kind'"):
        write_rows(read_file(write_file(STANDARD_CSV), "kind"), np.arange(2), tmp_path / "o.svm")
