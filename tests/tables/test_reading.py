"""Format detection, type inference and error messages when a file is read."""

import csv
import gzip
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from table_fixtures import GERMAN_CSV, STANDARD_CSV, read_encoded, read_file, write_workbook
from xlsxwriter import Workbook

from densel.messages import use_command_wording
from densel.preprocessing.encoding import encode_table
from densel.tables.reading import read_xy
from densel.tables.writing import write_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROWS = list(csv.reader(STANDARD_CSV.splitlines()))
ROWS[1:] = [[*(float(field) if field else "" for field in row[:2]), *row[2:]] for row in ROWS[1:]]
INPUTS = Path(__file__).parent / "inputs"


def test_standard_csv_is_encoded_as_expected(write_file):
    features, labels = read_encoded(write_file(STANDARD_CSV))
    assert [row[:2] for row in features] == [[1.5, 1200.25], [-2.25, 80], [1.5, 15300], [4, 7.5]]
    assert [row[2:] for row in features[:2]] == [[1, 0, 0, 1, 0, 0], [0, 1, 0, 0, 1, 0]]
    assert labels == ["café", "tea", "café", "tea"]


CSV_VARIANTS = {
    "semicolons and decimal commas": GERMAN_CSV,
    "thousands points": GERMAN_CSV.replace("1200", "1.200").replace("15300", "15.300"),
    "thousands spaces": GERMAN_CSV.replace("1200", "1\u00a0200"),
    "thousands commas": STANDARD_CSV.replace("1200.25", '"1,200.25"').replace("15300", '"15,300"'),
    "currency": STANDARD_CSV.replace(",80", ",$80"),
    "a unit": STANDARD_CSV.replace(",0", " kg,0").replace(",9", " kg,9"),
    "thousands points among tabs": GERMAN_CSV.replace(";", "\t").replace("15300", "15.300"),
    "accountant's minus": STANDARD_CSV.replace("-2.25", "(2.25)"),
    "typographic minus": STANDARD_CSV.replace("-", "\u2212"),
    "tabs": STANDARD_CSV.replace(",", "\t"),
    "bars": STANDARD_CSV.replace(",", "|"),
    "byte-order mark": STANDARD_CSV.encode("utf-8-sig"),
    "utf-16": STANDARD_CSV.encode("utf-16"),
    "windows-1252": GERMAN_CSV.encode("cp1252"),
    "windows line endings": STANDARD_CSV.replace("\n", "\r\n"),
    "old mac line endings": STANDARD_CSV.replace("\n", "\r"),
    "no final newline": STANDARD_CSV.rstrip(),
    "blank rows": STANDARD_CSV.replace("tea\n", "tea\n\n  \n,,,,\n"),
    "title": "Drinks, by kind,,,,\n\n" + STANDARD_CSV,
    "title that names the target": "kind\ntarget,kind\n" + STANDARD_CSV,
    "group names": "a,a,b,b,c\n" + STANDARD_CSV,
    "sep line": "sep=;\n" + GERMAN_CSV,
    "stray spaces": STANDARD_CSV.replace(",", " , "),
    "trailing separator": STANDARD_CSV.replace("\n", ",\n"),
    "header in capitals": STANDARD_CSV.replace("kind", "KIND"),
    "decomposed accent": STANDARD_CSV.replace("é", "e\u0301", 1),
    "spaces": STANDARD_CSV.replace("\n,", "\nNA,").replace(",", "  "),
    "spaces and quotes": STANDARD_CSV.replace("\n,", "\nNA,")
    .replace(",", " ")
    .replace("tea", '"tea"'),
    "a space before a quote": STANDARD_CSV.replace(",", ", ").replace("tea", '"tea"'),
    "one trailing separator": STANDARD_CSV.replace("tea\n", "tea,\n", 1),
    "big-endian utf-16": ("\ufeff" + STANDARD_CSV).encode("utf-16-be"),
    "no-break spaces": STANDARD_CSV.replace("tea", "tea\u00a0", 1),
    "gzip": gzip.compress(STANDARD_CSV.encode()),
    "xz": lzma.compress(GERMAN_CSV.encode()),
    "NA for a number": STANDARD_CSV.replace("\n,", "\nNA,"),
}


@pytest.mark.parametrize("name", CSV_VARIANTS)
def test_csv_variant_reads_like_standard_csv(write_file, name):
    assert read_encoded(write_file(CSV_VARIANTS[name])) == read_encoded(write_file(STANDARD_CSV))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,kind\n", "no rows"),
        ("kind\nx\nx\n", "no feature column"),
        (b"PK\x03\x04\0\0", "is not text"),
        (STANDARD_CSV.replace("kind", "sort"), "No column is named 'kind'.*'größe', 'pay', 'zip'"),
        ("Title\n" + GERMAN_CSV.replace("kind", "sort"), "The columns are 'größe', 'pay', 'zip'"),
        ("a,b,c\n1,2,kind\n3,4,kind\n", "The columns are 'a', 'b', 'c'"),
        (STANDARD_CSV.replace("land", "kind"), "2 columns are named"),
        (STANDARD_CSV + "1,2\n", "Row 6 has 2 fields"),
        (STANDARD_CSV + "1,5,2,3,DE,tea\n", "Row 6 has 6 fields"),
        (STANDARD_CSV.replace("DE", '"DE'), "Row 3 opens a quote"),
        (STANDARD_CSV + '1,2,3,DE,"tea', "Row 6 opens a quote"),
        (STANDARD_CSV + STANDARD_CSV, "Row 6 repeats the header"),
        (STANDARD_CSV + "Total,16587.75,,,\n", "Row 6 starts with 'Total'"),
        (
            STANDARD_CSV.replace("DE,tea", "DE,"),
            "missing or infinite in row 3 of the target column",
        ),
        ("a,kind\n1,0\n2,NA\n3,0\n", "missing or infinite in row 3"),
        (STANDARD_CSV.replace("DE,tea", "DE,#N/A"), "missing or infinite in row 3"),
        ("a;kind\n1.234;x\n987;x\n", "'1.234' could have decimals or thousands"),
        (STANDARD_CSV.replace("80", "inf"), "row 3, column 'pay': 'inf' is infinite"),
        ("a;kind\n1,234;x\n987;x\n", "row 2, column 'a': '1,234' could have decimals"),
        ("a,kind\n01/02/2024,x\n03/04/2024,x\n", "'01/02/2024' could have the day or the month"),
        ("a,kind\n1,0\n2,None\n3,1\n", "missing or infinite in row 3.*--drop-unlabelled"),
        ("a,kind\n2024-01-01,x\n2024-01-02,x\nsoon,x\n", "row 4, column 'a': 'soon' is not a time"),
        ("a,kind\n1,0\n2,-\n3,1\n", "missing or infinite in row 3"),
        ("a,kind\n1,x\n2,<NA>\n3,x\n", "missing or infinite in row 3"),
        (gzip.compress(STANDARD_CSV.encode())[:-12], "in.csv is corrupt or truncated"),
        ("a,kind\n1,ť\n".encode("cp1250"), "pass --encoding"),
        ("id,kind\n" + "".join(f"{1001 + i},{i % 2}\n" for i in range(12)), "No feature is left"),
        ("a,kind\n" + "".join(f"{i * i},x\n" for i in range(20)) + "old,x\n" * 4, "row 22.*'old'"),
        ("a,kind\n" + "".join(f"2024-02-{i + 10},x\n" for i in range(21)), "'2024-02-30' is not a"),
        ("a,kind\n" + "1,tea\n" * 9 + "2,Tea\n", "column 'kind', the label 'Tea' looks like 'tea'"),
    ],
)
def test_malformed_or_ambiguous_file_raises_with_the_cause(write_file, content, message):
    path = write_file(content)
    with use_command_wording(), pytest.raises(ValueError, match=message):
        read_encoded(path)
    with pytest.raises(ValueError) as error:
        read_encoded(path)
    assert " --" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("1.5,7,oak\n2.5,9,oak\n3.5,4,elm\n", "target='last'"),
        ("a,2019\n1,2\n", "header=None"),
        ('a,kind\n"1,x\n2,x\n', "quoting=csv.QUOTE_NONE"),
        ('a,kind\n"1,x\n2",x\n', "quoting=csv.QUOTE_NONE"),
        ("a,kind\n1,ť\n".encode("cp1250"), "encoding=..."),
        ("a;kind\n1,234;x\n987;x\n", "read it with pandas"),
    ],
)
def test_read_xy_error_suggests_a_python_alternative(write_file, content, advice):
    with pytest.raises(ValueError, match=advice) as error:
        read_xy(write_file(content), "kind")
    assert " --" not in str(error.value)


@pytest.mark.parametrize(("mark", "value"), [(",", 1.234), (".", 1234)])
def test_decimal_mark_option_resolves_ambiguous_number(write_file, mark, value):
    assert read_encoded(write_file("a;kind\n1,234;x\n987;x\n"), decimal_mark=mark)[0] == [
        [value],
        [987],
    ]


@pytest.mark.parametrize(
    "day",
    [
        "1970-01-31",
        "31.01.1970",
        "1/31/1970",
        "31 Jan 1970",
        '"Jan 31, 1970"',
        "31-JAN-70",
        "1970/1/31",
        '"Saturday, January 31st, 1970"',
        "1/31/1970 12:00 AM",
        "1970-01-31T01:00:00+01:00",
        "1970-01-31 00:00:00 UTC",
    ],
)
def test_date_formats_are_parsed_as_times(write_file, day):
    assert read_encoded(write_file(f"a,kind\n{day},x\n,x\n"))[0] == [[30 * 86400]] * 2


def test_integer_labels_are_numeric_and_na_can_be_a_class(write_file):
    assert read_encoded(write_file("a,kind\n1,10\n2,2\n3,2.0\n"))[1] == [10, 2, 2]
    assert read_encoded(write_file("a,kind\n1,NA\n2,EU\n3,NA\n"))[1] == ["NA", "EU", "NA"]


@pytest.mark.parametrize(("name", "step"), [("", 7), ("row", 1), ("PassengerId", 3)])
def test_id_column_is_dropped(write_file, name, step):
    lines = [f"{1 + i * step},{i * i},{i // 6}\n" for i in range(12)]
    with pytest.warns(UserWarning, match="is a row identifier"):
        X, _ = read_xy(write_file(f"{name},square,kind\n" + "".join(lines)), "kind")
    assert list(X.columns) == ["square"]


def test_id_column_is_dropped_when_other_features_are_categorical(write_file):
    lines = [f"{index},{'ab'[index % 2]},{index // 6}\n" for index in range(12)]
    with pytest.warns(UserWarning, match="is a row identifier"):
        X, _ = read_xy(write_file("row,colour,kind\n" + "".join(lines)), "kind")
    assert X.to_dict("list") == {"colour": ["a", "b"] * 6}


def test_sheet_with_target_column_is_selected(write_file, tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", notes=[["Notes"]], data=[["Title"], [], *ROWS])
    assert read_encoded(path) == read_encoded(write_file(STANDARD_CSV))
    assert read_xy(path, "kind")[1].index[0] == 4
    path = write_workbook(tmp_path / "b.xlsx", one=ROWS[:3], two=ROWS)
    with use_command_wording(), pytest.raises(ValueError, match="--sheet"):
        read_encoded(path)
    with pytest.raises(ValueError, match="sheet_name="):
        read_xy(path, "kind")
    assert read_encoded(path, sheet="two") == read_encoded(write_file(STANDARD_CSV))


KEEL_FILE = """% A comment
@relation test
@attribute A INTEGER [0,9]
@attribute B real[0,1]
@ATTRIBUTE 'C c' {1, 2, 3}
@attribute D real
@attribute kind{a,b}
@inputs A, B, 'C c'
@outputs kind
@data
1, 0.5, 1, 0, a
?, <null>, 2, 0, b

3,1.0,'1',1,a
"""


def test_keel_header_is_parsed_and_copied(write_file, tmp_path):
    path = write_file(KEEL_FILE, "in.dat")
    expected = [[1, 0.5, 1], [2, 0.75, 0], [3, 1, 1]]
    assert read_encoded(path) == (expected, ["a", "b", "a"])
    write_rows(read_file(path, "kind"), np.array([1]), tmp_path / "out.dat")
    header = KEEL_FILE[: KEEL_FILE.index("1, 0.5")]
    assert (tmp_path / "out.dat").read_text() == header + "?, <null>, 2, 0, b\n"


@pytest.mark.parametrize(
    ("name", "target", "shape"),
    [
        ("breast", "Class", (286, 9)),
        ("glass", "typeGlass", (214, 9)),
        ("hepatitis", "Class", (155, 19)),
    ],
)
def test_real_keel_files_have_expected_shape(shared_directory, name, target, shape):
    X, y = read_xy(shared_directory / "samples" / f"{name}.dat", target)
    assert X.shape == shape
    assert np.isfinite(encode_table(X, y).features).all()


def infer_column_kinds(path, target="label", **options):
    table = read_file(path, target, **options)
    return encode_table(table.X, table.y).encoder.kinds


@pytest.mark.parametrize(
    ("name", "kind", "row", "value"),
    [
        ("one_padded_age.csv", "numbers", 5, 5),
        ("one_bad_date.csv", "times", 0, 1706400000),
        ("far_date.csv", "times", 0, 253402214400),
        ("padded.arff", "numbers", 0, 270),
        ("declared_date.arff", "times", 1, 1580601600),
        ("comment.arff", "numbers", 3, 62),
        ("tabs_and_weights.arff", "numbers", 5, 79),
        ("spaces.txt", "numbers", 1, 77),
        ("other_types.parquet", "categories", 1, 1),
    ],
)
def test_second_feature_of_irregular_file_is_parsed(name, kind, row, value):
    table = encode_table(*read_xy(INPUTS / name, "label"))
    assert table.encoder.kinds == ["numbers", kind]
    assert table.values[row, 1] == value
    assert table.classes.tolist() == ["elm", "oak"]


def test_unknown_in_numeric_column_is_missing_unless_categorical(write_file):
    path = write_file(
        "a,kind\n" + "".join(f"{i * i if i % 8 else 'unknown'},x\n" for i in range(40)) * 2
    )
    assert read_xy(path, "kind")[0]["a"].isna().sum() == 10
    assert infer_column_kinds(path, "kind", categorical_columns=["A"]) == ["categories"]


def test_late_zero_padded_value_makes_column_categorical(write_file):
    codes = [10000 + i % 50 * 7 for i in range(500)] + ["02134"]
    path = write_file("zip,kind\n" + "".join(f"{code},x\n" for code in codes))
    with pytest.warns(UserWarning, match="codes such as '02134'"):
        assert infer_column_kinds(path, "kind") == ["categories"]


def test_declared_text_column_is_not_parsed_as_numbers(tmp_path):
    frame = pd.DataFrame({"code": [str(i % 20) for i in range(60)], "label": ["1", "1.0"] * 30})
    frame.to_parquet(tmp_path / "in.parquet")
    write_workbook(tmp_path / "in.xlsx", data=[frame.columns, *frame.to_numpy()])
    for name in ("in.parquet", "in.xlsx"):
        with pytest.warns(UserWarning, match="'code' is stored as text"):
            table = encode_table(*read_xy(tmp_path / name, "label"))
        assert (table.encoder.kinds, table.classes.tolist()) == (["categories"], ["1", "1.0"])


def test_unquoted_na_in_r_csv_is_a_missing_label():
    with use_command_wording(), pytest.raises(ValueError, match=r"row 8 .*--drop-unlabelled"):
        read_xy(INPUTS / "r_missing_label.csv", "label")
    table = read_file(INPUTS / "r_missing_label.csv", "label", drop_unlabelled=True)
    assert table.n_rows == 38
    assert set(table.y) == {"elm", "oak"}
    assert list(table.drop_id_columns(table.X)) == ["x"]


def test_headerless_file_uses_column_positions(write_file):
    path = write_file((INPUTS / "no_header.data").read_bytes())
    for target in ("oak", "3", None):
        with use_command_wording(), pytest.raises(ValueError, match="--no-header"):
            read_file(path, target)
    for target in ("3", "last"):
        table = read_file(path, target, has_header=False)
        assert (table.X.iloc[0].tolist(), table.y.iloc[0], table.n_rows) == ([-1.74, 27], "oak", 40)


@pytest.mark.parametrize("header", ["0,1,2", "2019,2021,kind", "400.5,410.5,kind", "7,3,kind"])
def test_numeric_column_names_are_accepted_as_header(write_file, header):
    X, _ = read_xy(write_file(f"{header}\n5,6,1\n7,9,0\n8,8,1\n"), header.split(",")[-1])
    assert X.to_numpy().tolist() == [[5, 6], [7, 9], [8, 8]]


def test_chart_sheet_is_skipped(write_file, tmp_path):
    with Workbook(tmp_path / "in.xlsx") as workbook:
        chart = workbook.add_chart({"type": "line"})
        chart.add_series({"values": "=data!$A$2:$A$3"})
        workbook.add_chartsheet().set_chart(chart)
        sheet = workbook.add_worksheet("data")
        for row_index, row in enumerate(ROWS):
            sheet.write_row(row_index, 0, row)
    assert read_encoded(tmp_path / "in.xlsx") == read_encoded(write_file(STANDARD_CSV))


@pytest.mark.parametrize(
    ("attribute", "row", "message"),
    [
        ("relational\n@attribute b real\n@end a", "'1',x", "a is relational"),
        ("numeric", "one,x", "row 5, column 'a': 'one'"),
        ("{p,q}", "r,x", "row 5, column 'a': 'r'"),
        ("numeric", "{0 1}", "sparse ARFF"),
    ],
)
def test_unsupported_or_invalid_arff_raises_value_error(write_file, attribute, row, message):
    text = f"@relation r\n@attribute a {attribute}\n@attribute kind {{x}}\n@data\n{row}\n"
    with pytest.raises(ValueError, match=message):
        read_encoded(write_file(text, "in.arff"))


@pytest.mark.parametrize("name", ["in.libsvm", "in.txt", "a9a", "a9a.t"])
def test_libsvm_is_read_as_sparse_and_written_back(write_file, tmp_path, name):
    table = read_file(write_file("# made up\n+1 1:0.5 4:2\n-1\n-1 2:1e3 # why\n", name), None)
    assert table.X.toarray().tolist() == [[0.5, 0, 0, 2], [0, 0, 0, 0], [0, 1000, 0, 0]]
    assert table.y.tolist() == [1, -1, -1]
    write_rows(table, np.array([0, 2]), tmp_path / "out.svm")
    assert (tmp_path / "out.svm").read_text() == "+1 1:0.5 4:2\n-1 2:1e3 # why\n"
    write_rows(table, np.array([0]), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "label,1,2,3,4\n+1,0.5,0,0,2\n"
    with pytest.raises(ValueError, match="Row 2 is not a libsvm row"):
        read_file(write_file("1 1:1\n1 2:x\n1 1:1\n", name), None)
