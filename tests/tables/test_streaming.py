"""Input that is read in chunks: one large file, several files, or a directory."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from densel import CNN
from densel.cli import main
from densel.tables import reading, scanning
from densel.tables.formats import base
from densel.tables.formats.base import ReadOptions
from densel.tables.reading import read_xy
from densel.tables.writing import write_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N_ROWS = 3000


@pytest.fixture(autouse=True)
def small_memory_limits(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(base, "CHUNK_BYTES", 8192)
    monkeypatch.setattr(scanning, "MAX_IN_MEMORY_BYTES", 20_000)


@pytest.fixture
def frame():
    """A table sorted by class, whose last rows have a new class and a new category."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.normal(size=N_ROWS).round(6),
            "n": rng.integers(50, size=N_ROWS),
            "colour": [*rng.choice(["red", 'say "a",\nb'], N_ROWS - 5), *["late"] * 5],
            "label": np.repeat(["a", "b", "z"], [2000, 990, 10]),
        }
    )


def read_files(*paths, **options):
    return reading.read_table([*map(Path, paths)], ReadOptions(target="label", **options))


def concatenate_chunks(table):
    """Return the chunks of a table, which must be streamed, as one DataFrame."""
    chunks = list(table)
    assert table.is_streamed and len(chunks) > 2
    return pd.concat([X.assign(label=y) for X, y in chunks])


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_chunk_boundaries_do_not_change_rows(frame, tmp_path, newline, encoding, n_jobs):
    frame.to_csv("in.csv", index=False, lineterminator=newline, encoding=encoding, quoting=2)
    table = read_files("in.csv", n_jobs=n_jobs)
    actual = concatenate_chunks(table)
    assert actual.to_numpy().tolist() == frame.to_numpy().tolist()
    assert actual.index[-1] == 1 + N_ROWS + frame["colour"].str.contains("\n").sum()
    write_rows(table, np.arange(N_ROWS), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "in.csv").read_bytes()


@pytest.mark.parametrize(
    ("early_text", "late_text", "expected_first", "expected_last"),
    [
        ("", "red", np.nan, "red"),
        ("", "2.5", np.nan, 2.5),
        ("2", "more", "2", "more"),
        ("12345", "01234", "12345", "01234"),
        ("1.234", "1,5", 1234, 1.5),
        ("01/02/2024", "13/02/2024", *pd.to_datetime(["2024-02-01", "2024-02-13"], utc=True)),
        ("tea", "café", "tea", "café"),
    ],
)
def test_last_chunk_can_change_inferred_column_format(
    tmp_path, early_text, late_text, expected_first, expected_last
):
    lines = ["a;b;label\n", *[f"{early_text};1;x\n"] * 9000, f"{late_text};1;x\n"]
    (tmp_path / "in.csv").write_text("".join(lines), encoding="cp1252")
    values = concatenate_chunks(read_files("in.csv"))["a"]
    assert values.iloc[-1] == expected_last
    assert values.iloc[0] == expected_first or (pd.isna(expected_first) and pd.isna(values.iloc[0]))


@pytest.mark.parametrize("output_name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_several_files_with_unlabelled_rows_form_one_table(frame, tmp_path, suffix, output_name):
    frame.loc[::7, "label"] = None
    parts = [frame[:1000], frame[1000:1000], frame[1000:].iloc[:, ::-1]]
    paths = [f"{index}{suffix}" for index in range(3)]
    for path, part in zip(paths, parts, strict=True):
        write_part = part.to_csv if suffix == ".csv" else part.to_parquet
        write_part(path, index=False)
    table = read_files(*paths, drop_unlabelled=True)
    labelled = frame.dropna()
    indices = np.arange(0, 2571, 10)
    assert concatenate_chunks(table)["x"].tolist() == labelled["x"].tolist()
    assert table.read_rows(indices)[0]["x"].tolist() == labelled["x"].iloc[indices].tolist()
    write_rows(table, indices, tmp_path / output_name)
    written = pd.read_csv(output_name) if output_name == "out.csv" else pd.read_parquet(output_name)
    assert written.to_numpy().tolist() == labelled.iloc[indices].to_numpy().tolist()


def test_newline_is_inserted_between_unterminated_files(tmp_path):
    for name in "12":
        (tmp_path / f"{name}.csv").write_text(f"a,label\n{name},x")
    write_rows(read_files("1.csv", "2.csv"), np.arange(2), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "a,label\n1,x\n2,x"


def test_partition_directories_become_columns(frame, tmp_path):
    frame = frame.assign(year=np.repeat([9, 10], 1500), shop=np.tile(["007", "a/b"], 1500))
    pq.write_to_dataset(pa.table(frame), "data", partition_cols=["year", "shop", "label"])
    (tmp_path / "data" / "_SUCCESS").touch()
    table = read_files("data")
    assert set(concatenate_chunks(table)["label"]) == {"a", "b", "z"}
    write_rows(table, np.arange(N_ROWS), tmp_path / "out.parquet")
    written = pd.read_parquet("out.parquet")[frame.columns]
    expected = frame.sort_values(["year", "shop", "label"], kind="stable")
    assert written.to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize(
    ("modify_frame", "message"),
    [
        (lambda frame: frame.drop(columns="n"), r"2.parquet is incompatible .*\['n'\]"),
        (lambda frame: frame.assign(n="many"), "2.parquet is incompatible .* n "),
        (lambda frame: frame.assign(x=np.inf), "2.parquet: In row 1, column 'x'"),
        (
            lambda frame: frame.assign(label=None),
            "2.parquet: The label is missing or infinite in row 1",
        ),
    ],
)
def test_error_names_the_invalid_file(frame, modify_frame, message):
    frame.to_parquet("1.parquet")
    modify_frame(frame).to_parquet("2.parquet")
    with pytest.raises(ValueError, match=message):
        list(read_files("1.parquet", "2.parquet"))


def test_streamed_table_exposes_uniform_sample(frame, monkeypatch):
    monkeypatch.setattr(reading, "MAX_SAMPLE_ROWS", 300)
    frame.to_parquet("in.parquet")
    table = read_files("in.parquet", time_column="n")
    assert (len(table.X), table.n_rows) == (300, N_ROWS) and 170 < (table.y == "a").sum() < 230
    assert table.read_column("n").tolist() == frame["n"][table.X.index - 1].tolist()
    assert len(read_xy("in.parquet", "label")[0]) == N_ROWS


def test_size_limit_stops_reading_early(frame, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(CNN, "max_rows", 500)
    (tmp_path / "in.csv").write_text(frame.to_csv(index=False) + "a broken row\n")
    assert main(["reduce", "in.csv", "--target", "label", "--method", "cnn", "-o", "o.csv"]) == 1
    assert "cnn takes at most 500 rows" in capsys.readouterr().err


@pytest.mark.parametrize("n_threads", [1, 2, 4])
def test_thread_map_preserves_order_and_bounds_read_ahead(n_threads):
    n_read = 0

    def iter_items():
        nonlocal n_read
        for item in range(20):
            n_read += 1
            yield item

    results = []
    for result in scanning._map_in_threads(str, iter_items(), n_threads):
        assert n_read == min(len(results) + n_threads, 20)
        results.append(result)
    assert results == [str(item) for item in range(20)]


def run_reduce(arguments):
    assert main(["reduce", *arguments.split()]) == 0


@pytest.mark.parametrize("method", ["representative", "random"])
def test_reduce_selects_exact_class_counts_when_streaming(frame, capsys, method):
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet")
    for name, n_jobs in (("csv", 1), ("parquet", 2)):
        run_reduce(f"in.{name} --target label --method {method} --jobs {n_jobs} -o out.{name}")
    for written in (pd.read_csv("out.csv"), pd.read_parquet("out.parquet")):
        assert written["label"].value_counts().to_dict() == {"a": 200, "b": 99, "z": 1}
        indices = frame.reset_index().merge(written)["index"]
        assert frame.iloc[indices].to_numpy().tolist() == written.to_numpy().tolist()
    expected_output = (
        "needs only the target" if method == "random" else "2 as numbers, 0 as times, 1 as cat"
    )
    assert expected_output in capsys.readouterr().out


@pytest.mark.parametrize("target", ["--target x", ""])
def test_reduce_streams_with_continuous_or_no_target(frame, target):
    frame.to_csv("in.csv", index=False)
    run_reduce(f"in.csv {target} --size 150 -o out.csv")
    written = pd.read_csv("out.csv")
    assert len(written) == 150 and abs(written["x"].mean()) < 0.2


def test_streamed_libsvm_handles_index_first_seen_in_last_row(tmp_path):
    lines = [f"{i % 2} {i % 7 + 1}:{i / 8}\n" for i in range(N_ROWS)] + ["2 900:1\n"]
    (tmp_path / "in.svm").write_text("".join(lines))
    run_reduce("in.svm --size 101 -o out.svm")
    written = (tmp_path / "out.svm").read_text().splitlines(keepends=True)
    assert len(written) == 101 and set(written) <= set(lines) and written[-1] == lines[-1]


def test_report_states_sample_size_of_streamed_table(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_SAMPLE_ROWS", 300)
    frame.to_parquet("in.parquet")
    run_reduce("in.parquet --target label --method random --models linear -o o.csv --report o.html")
    assert "a random 300 of the 3,000 rows" in (tmp_path / "o.html").read_text()
