"""Files written by Spark, DuckDB, Delta Lake, R, pandas and Weka are read and written intact."""

import bz2
import datetime
import gzip
import lzma
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from densel.tables import source
from densel.tables.formats import base
from densel.tables.formats.base import ReadOptions
from densel.tables.reading import read_table, read_xy
from densel.tables.writing import write_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FRAME = pd.DataFrame({"x": np.cos(np.arange(40)).round(3), "label": ["oak", "elm"] * 20})
CSV = FRAME.to_csv(index=False).encode()


class ReduceResult(NamedTuple):
    stderr: str
    written: dict | str | None
    """The columns of a Parquet output, the text of any other, or None if the command failed."""


@pytest.fixture(autouse=True)
def input_directory(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "inputs", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["random", "representative"])
def reduce_all_rows(run_command, request):
    """A function that runs `densel reduce --size 1.0` and returns a `ReduceResult`."""

    def run_reduce(arguments, output_name="out.parquet"):
        options = f"--target label --size 1.0 --method {request.param} -o {output_name}"
        status, _, stderr = run_command(f"reduce {arguments} {options}")
        assert Path(output_name).exists() == (status == 0)
        if status:
            return ReduceResult(stderr, None)
        if "parquet" in output_name:
            return ReduceResult(stderr, pq.read_table(output_name).to_pydict())
        return ReduceResult(stderr, Path(output_name).read_text())

    return run_reduce


def write_parquet(path, frame=FRAME):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(path, index=False)


@pytest.mark.parametrize("input_paths", ["t", "t/data", "t/data/k=1", "t/data/k=1/0.parquet", "."])
@pytest.mark.parametrize(
    ("log", "name"),
    [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_table_with_transaction_log_raises_with_format_name(log, name, input_paths):
    write_parquet("t/data/k=1/0.parquet")
    Path("t", log).parent.mkdir()
    Path("t", log).write_text("{}")
    with pytest.raises(ValueError, match=f"a table in {name} format"):
        read_xy(input_paths, "label")


def test_directory_reads_all_parquet_files_and_rejects_other_data(reduce_all_rows):
    for name in ("jan.parquet", "feb.parquet.gzip", "mar.parq", "apr.parquet.snappy", "000_0"):
        write_parquet(f"t/{name}")
    for name in ("README.md", "_SUCCESS", ".jan.parquet.crc"):
        Path("t", name).write_text("notes")
    assert len(reduce_all_rows("t").written["x"]) == 200
    Path("t/may.csv").write_bytes(CSV)
    assert "may.csv is not Parquet" in reduce_all_rows("t", "other.parquet").stderr


@pytest.mark.parametrize("input_paths", ["t", "t/k= t/k=1", "t/k=/0.parquet t/k=1/0.parquet"])
def test_partition_column_is_added_for_directory_or_file_paths(reduce_all_rows, input_paths):
    write_parquet("t/k=/0.parquet")
    write_parquet("t/k=1/0.parquet")
    assert reduce_all_rows(input_paths).written["k"] == [None] * 40 + [1] * 40


def test_single_file_gets_no_partition_column(reduce_all_rows):
    write_parquet("run=3/in.parquet")
    assert list(reduce_all_rows("run=3/in.parquet").written) == ["x", "label"]


def test_int96_preserves_distant_dates_or_nanoseconds(reduce_all_rows):
    assert reduce_all_rows("spark_times.parquet").written["until"][0] == datetime.datetime(
        9999, 12, 31
    )
    nanosecond_frame = FRAME.assign(at=pd.Timestamp("2024-01-02 03:04:05.123456789"))
    nanosecond_frame.to_parquet("fine.parquet", use_deprecated_int96_timestamps=True)
    assert "2024-01-02 03:04:05.123456789" in reduce_all_rows("fine.parquet", "out.csv").written


@pytest.mark.parametrize("name", ["range_index.parquet", "unnamed.parquet"])
def test_selected_rows_preserve_range_index(run_command, name):
    FRAME.set_axis(range(900, 820, -2)).to_parquet("unnamed.parquet")
    assert run_command(f"reduce {name} --target label --size 8 -o out.parquet")[0] == 0
    written = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(written, pd.read_parquet(name).loc[written.index])


def test_pandas_periods_and_intervals_are_preserved(reduce_all_rows):
    months = pd.period_range("2024-02", periods=40, freq="M")
    frame = FRAME.assign(month=months, band=pd.interval_range(0, 40))
    write_parquet("in.parquet", frame)
    assert (
        reduce_all_rows("in.parquet", "out.csv").written.splitlines()[1] == '1,oak,2024-02,"(0, 1]"'
    )
    reduce_all_rows("in.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame)


@pytest.mark.parametrize("output_name", ["out.parquet", "out.csv"])
def test_type_that_arrow_cannot_write_is_rejected(reduce_all_rows, output_name):
    stderr, written = reduce_all_rows("interval.parquet", output_name)
    assert written is None and "Column 'wait'" in stderr and "Interval" in stderr


def test_infinite_date_is_rejected_for_text_output(reduce_all_rows):
    days = pa.array([2**31 - 1] * 40, pa.date32())
    pq.write_table(pa.table(FRAME).append_column("until", days), "in.parquet")
    assert "infinite or out of range" in reduce_all_rows("in.parquet", "out.csv").stderr


def test_libsvm_query_ids_are_preserved(reduce_all_rows):
    Path("in.svm").write_text("1 qid:7 1:0.5\n0 qid:7 2:2\n1 qid:8 1:1\n")
    assert (
        reduce_all_rows("in.svm", "out.csv").written
        == "label,qid,1,2\n1,7,0.5,0\n0,7,0,2\n1,8,1,0\n"
    )


def test_libsvm_output_warns_if_zero_index_is_lost(recwarn):
    Path("in.svm").write_text("1 0:1 2:1\n0 1:1 # 0:1\n1 2:3\n")
    table = read_table([Path("in.svm")], ReadOptions())
    write_rows(table, np.array([0, 1]), Path("out.svm"))
    assert not recwarn
    write_rows(table, np.array([1, 2]), Path("out.svm"))
    assert "zero_based=True" in str(recwarn.pop().message)


def compress_zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": lambda content: bz2.compress(content, 5),
    "xz": lzma.compress,
    "zst": compress_zstd,
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_all_compressed_members_are_read_and_corruption_is_an_error(reduce_all_rows, suffix):
    first = COMPRESSORS[suffix](CSV[:200])
    second = COMPRESSORS[suffix](CSV[200:])
    Path(f"in.csv.{suffix}").write_bytes(first + second)
    assert reduce_all_rows(f"in.csv.{suffix}", "out.csv").written == CSV.decode()
    for corrupt_member in (b"?" + second[1:], second[:-9], second[:4] + bytes(8) + second[12:]):
        Path(f"in.csv.{suffix}").write_bytes(first + corrupt_member)
        assert "corrupt or truncated" in reduce_all_rows(f"in.csv.{suffix}", "no.csv").stderr


def test_padding_between_xz_members_is_skipped(reduce_all_rows):
    assert len(reduce_all_rows("padded.csv.xz").written["label"]) == 40


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_output_round_trips(run_command, suffix):
    Path("in.csv").write_bytes(CSV)
    run_command(f"reduce in.csv --target label --size 1.0 -o out.csv.{suffix}")
    open_compressed = lzma.open if suffix == "xz" else pa.input_stream
    with open_compressed(f"out.csv.{suffix}") as file:
        assert file.read() == CSV


def test_zip_archive_must_contain_one_file(reduce_all_rows):
    with zipfile.ZipFile("in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("trees/all.csv", CSV)
        archive.writestr("__MACOSX/trees/._all.csv", "")
    assert reduce_all_rows("in.zip", "out.csv").written == CSV.decode()
    with zipfile.ZipFile("in.zip", "a") as archive:
        archive.writestr("more.csv", CSV)
    assert "contains 2 files" in reduce_all_rows("in.zip").stderr


@pytest.mark.parametrize(
    ("name", "row", "option", "column", "expected_value"),
    [
        ("spark_quotes.csv", 3, "backslash", "part", '3" bolt'),
        ("quoted_word.tsv", 2, "none", "note", '"Old" stock'),
        ("stray_quotes.tsv", 7, "none", "note", '"half said'),
    ],
)
def test_nonstandard_quoting_requires_quoting_option(
    reduce_all_rows, name, row, option, column, expected_value
):
    stderr, written = reduce_all_rows(name)
    assert written is None and f"Row {row} " in stderr and f"--quoting {option}" in stderr
    values = reduce_all_rows(f"{name} --quoting {option}").written[column]
    assert len(values) == 40 and values[row - 2] == expected_value
    copy = reduce_all_rows(f"{name} --quoting {option}", f"out{Path(name).suffix}").written
    assert copy == Path(name).read_text()


def test_explicit_double_quoting_accepts_row_like_lines_in_a_field(reduce_all_rows):
    values = reduce_all_rows("stray_quotes.tsv --quoting double").written["note"]
    assert len(values) == 36 and values[5].count("\n") == 4


def test_quote_inside_unquoted_field_is_literal(reduce_all_rows):
    Path("in.csv").write_text("part,label\n" + 2 * '3" bolt,oak\n"a,\n""b"",",oak\nsay "x",oak\n')
    assert reduce_all_rows("in.csv").written["part"] == ['3" bolt', 'a,\n"b",', 'say "x"'] * 2


@pytest.mark.parametrize("shift", range(3))
def test_quoted_crlf_survives_arrow_block_boundary(shift):
    values = ["z" * (2**20 - 12 - shift), "a" + "\r\n" * 9 + "b", "c"]
    pd.DataFrame({"note": values, "label": 1}).to_csv("in.csv", index=False)
    write_rows(
        read_table([Path("in.csv")], ReadOptions(target="label")), np.arange(3), Path("o.parquet")
    )
    assert pq.read_table("o.parquet")["note"].to_pylist() == values


def test_r_row_names_are_preserved_but_not_a_feature(reduce_all_rows):
    assert (
        reduce_all_rows("r_row_names.txt", "out.txt").written == Path("r_row_names.txt").read_text()
    )
    assert reduce_all_rows("r_row_names.txt", "out.csv").written.startswith(
        '"",x,z,label\n1,0.03,56,oak\n'
    )
    assert list(read_xy("r_row_names.txt", "label")[0]) == ["x", "z"]


def test_totals_check_applies_only_to_last_row(reduce_all_rows, monkeypatch):
    monkeypatch.setattr(base, "CHUNK_BYTES", 256)
    rows = "".join(f"{['good', 'average', 'poor'][i % 3]},{i / 7}\n" for i in range(302))
    Path("in.csv").write_text("grade,label\n" + rows)
    assert len(reduce_all_rows("in.csv").written["grade"]) == 302
    Path("in.csv").write_text("grade,label\n" + rows + "Total,6493.5\n")
    assert "Row 304 starts with 'Total'" in reduce_all_rows("in.csv", "no.csv").stderr


ARFF_HEADER = "@relation r\n@attribute x real\n@attribute label {no,yes}\n@data\n"


def test_arff_output_uses_row_weights():
    Path("in.arff").write_text(ARFF_HEADER + "1,yes\n2,'no' % why\r\n3,no, {4}")
    Path("in.csv").write_text("x,label\n1,yes\n2,no\n3,no\n")
    for name in ("in.arff", "in.csv"):
        table = read_table([Path(name)], ReadOptions(target="label"))
        write_rows(
            table,
            np.arange(3),
            Path(f"{name}.arff"),
            weight_column="w",
            weights=np.array([2, 0.5, 0.5]),
        )
    expected = ARFF_HEADER + "1,yes,{2.0}\n2,'no',{0.5} % why\r\n3,no,{2.0}"
    assert Path("in.arff.arff").read_bytes() == expected.encode()
    assert (
        Path("in.csv.arff")
        .read_text()
        .endswith("no}\n@data\n1,yes,{2.0}\n2,no,{0.5}\n3,no,{0.5}\n")
    )


def test_keel_output_preserves_categories_and_excludes_weights_from_inputs():
    Path("in.arff").write_text(ARFF_HEADER + "1,yes\n2,no\n3,no\n")
    table = read_table([Path("in.arff")], ReadOptions(target="label"))
    write_rows(table, np.arange(3), Path("out.dat"), weight_column="w", weights=np.ones(3))
    text = Path("out.dat").read_text()
    assert "label {no, yes}" in text and "@inputs x\n" in text


@pytest.mark.parametrize("read_features", [True, False])
@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
@pytest.mark.parametrize("replacement", [FRAME[::-1], FRAME.assign(x=FRAME.x.to_numpy()[::-1])])
def test_file_modified_between_passes_raises_value_error(name, replacement, read_features):
    def write_input(frame):
        if name == "in.csv":
            frame.to_csv(name, index=False)
        else:
            frame.to_parquet(name, index=False)

    write_input(FRAME)
    table = read_table([Path(name)], ReadOptions(target="label", read_features=read_features))
    write_input(replacement)
    with pytest.raises(ValueError, match=f"{name} changed while"):
        write_rows(table, np.arange(5), Path("out.csv"))
    assert not Path("out.csv").exists()


def test_dictionary_encoded_text_is_not_fully_materialized():
    strings = pa.array([f"{i} {'x' * 2000}" for i in range(50)])
    codes = pa.array(np.arange(500_000, dtype=np.int32) % 50)
    table = pa.table({"text": pa.DictionaryArray.from_arrays(codes, strings), "label": codes})
    pq.write_table(table, "in.parquet", store_schema=False)
    script = (
        "import sys, pyarrow; from densel.cli import main; main(sys.argv[1:]);"
        "print(pyarrow.default_memory_pool().max_memory())"
    )
    command_line = (
        "reduce in.parquet --target label --task classification --size 500 -o out.parquet"
    )
    stdout = subprocess.check_output([sys.executable, "-c", script, *command_line.split()])
    assert int(stdout.split()[-1]) < 300e6  # The text takes 1 GB.
    written = pq.read_table("out.parquet")
    assert written["text"].combine_chunks() == strings.take(written["label"].combine_chunks())


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of a file")
@pytest.mark.parametrize("max_file_bytes", [1_000, 30_000])
def test_write_failure_prints_one_line_and_leaves_no_file(max_file_bytes):
    pd.concat([FRAME] * 10).to_csv("in.csv", index=False)
    script = (
        "import resource, sys; from densel.cli import main; import xlsxwriter, densel.cli.reduce;"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({max_file_bytes},) * 2); sys.exit(main())"
    )
    command_line = "reduce in.csv --target label --method random --size 1.0 -o out.xlsx"
    process = subprocess.run(
        [sys.executable, "-c", script, *command_line.split()], capture_output=True
    )
    assert process.stderr.count(b"\n") == 1 and b"File too large" in process.stderr
    assert not Path("out.xlsx").exists()


def test_compressor_receives_small_interruptible_writes(monkeypatch):
    sizes = []
    original_write = lzma.LZMAFile.write

    def record_write(file, content):
        sizes.append(original_write(file, content))

    monkeypatch.setattr(lzma.LZMAFile, "write", record_write)
    with source.open_output(Path("out.csv.xz")) as sink:
        sink.write(bytes(10**6))
    assert sum(sizes) == 10**6 and max(sizes) < 10**5


def test_reading_does_not_change_csv_field_size_limit():
    script = (
        "import csv; limit = csv.field_size_limit(); from densel.tables.reading import read_xy;"
        "read_xy('spaces.txt', 'label'); assert csv.field_size_limit() == limit"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
