"""Tests of `densel reduce`, and of the behaviour that all subcommands share."""

import gzip
import re
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import densel
from densel.preprocessing.encoding import TableEncoder
from densel.registry import REGISTRY


@pytest.fixture
def table(save_table):
    return save_table(90, decimals=2)


def test_reduce_writes_same_rows_as_library_and_prints_summary(table, run_command, tmp_path):
    status, stdout, stderr = run_command("reduce in.csv --target kind --size 0.1 -o out.csv")
    sampler = densel.RepresentativeSampler(random_state=0).fit(table.iloc[:, :3], table["kind"])
    indices = sampler.sample_indices_
    lines = (tmp_path / "in.csv").read_text().splitlines()
    assert (status, stderr) == (0, "")
    assert (tmp_path / "out.csv").read_text().splitlines() == [lines[i] for i in [0, *indices + 1]]
    hdc = 1 - densel.hellinger_matrix(table.iloc[:, :3], table["kind"], indices).mean()
    assert re.search(rf"Kept 9 of 90.*x +60 +6\ny +30 +3\nHDC {hdc:.3f}", stdout, re.DOTALL)


@pytest.mark.parametrize("method", REGISTRY)
def test_every_method_writes_input_rows(table, run_command, method):
    assert run_command(f"reduce in.csv --target kind --method {method} -o out.csv")[0] == 0
    written = pd.read_csv("out.csv")
    assert 0 < len(written) == len(written.merge(table))


@pytest.mark.parametrize("size", ["0.2", "20%", "18"])
@pytest.mark.parametrize("method", ["representative", "random", "greedy"])
def test_size_accepts_fraction_percentage_and_count(table, run_command, method, size):
    run_command(f"reduce in.csv --target kind --method {method} --size {size} -o out.csv")
    assert len(pd.read_csv("out.csv")) == 18


def test_output_is_deterministic_for_each_seed(table, run_command, tmp_path):
    for name, seed in (("a", ""), ("b", ""), ("c", "--seed 1")):
        run_command(f"reduce in.csv --target kind --method random {seed} -o {name}.csv")
    first, repeated, reseeded = ((tmp_path / f"{name}.csv").read_text() for name in "abc")
    assert first == repeated != reseeded


def test_ignored_column_is_written_but_does_not_affect_selection(table, run_command):
    run_command("reduce in.csv --target kind -o plain.csv")
    table.assign(noise=np.cos(np.arange(90))).to_csv("noisy.csv", index=False)
    run_command("reduce noisy.csv --target kind --ignore noise -o out.csv")
    assert pd.read_csv("out.csv").drop(columns="noise").equals(pd.read_csv("plain.csv"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv --target knid -o out.csv", "The columns are 'a', 'b', 'colour', 'kind'"),
        ("in.csv --target a -o out.csv --method cnn", "continuous"),
        ("gone.csv --target kind -o out.csv", "gone.csv: No such file"),
        ("in.json --target kind -o out.csv", "the extension must be"),
        ("in.csv --target kind -o out.json", "the extension must be"),
        ("in.csv --target kind -o in.csv", "never overwrites"),
        ("in.csv --target kind -o link.csv", "never overwrites"),
        ("in.csv --target kind -o nowhere/out.csv", "does not exist"),
        ("in.csv --target kind -o out.csv --report out.csv", "must end in .html"),
        ("in.csv --target kind -o out.csv --size 1.5", "neither a fraction"),
        ("in.csv --target kind -o out.csv --size 91", "the table has 90"),
        ("in.csv --target kind -o out.csv --size 0.1 --method enn", "not supported by enn"),
        ("in.csv --target kind -o out.csv --method best", "representative"),
        ("in.csv --target kind -o out.csv --encoding klingon", "klingon"),
        ("in.csv -o out.csv --method cnn", "--target"),
        ("in.csv --target kind --time a --time b -o out.csv", "--time: it takes one column"),
        ("in.csv in.csv -o out.csv", "named twice"),
        (". -o out.csv", "inside the input"),
        ("in.csv --target kind -o out.csv --weights A", "already has a column 'A'"),
        ("in.csv --target kind -o out.csv --balance --method enn", "--balance requires"),
        ("in.csv --target kind -o out.csv --size x=2 --size 3", "one size"),
        ("in.csv --target kind -o out.csv --size z=2", "['x', 'y']"),
        ("in.csv --target kind -o out.csv --task regression", "row 2, column 'kind'"),
        ("in.csv --target kind -o out.csv --jobs 0", "number of threads"),
        ("in.csv --target kind -o out.parquet.gz", "the extension must be"),
    ],
)
def test_error_is_one_line_and_modifies_no_file(table, run_command, tmp_path, arguments, message):
    (tmp_path / "link.csv").hardlink_to("in.csv")
    (tmp_path / "in.json").write_text("{}")
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, stdout, stderr = run_command(f"reduce {arguments}")
    assert status and not stdout
    assert stderr.startswith("densel: error: ") and stderr.count("\n") == 1 and message in stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files


def test_empty_selection_is_an_error(table, run_command, tmp_path):
    pd.DataFrame({"a": np.arange(30) * 2, "kind": [0, 1] * 15}).to_csv("in.csv", index=False)
    status, _, stderr = run_command("reduce in.csv --target kind --method drop3 -o out.csv")
    assert status == 1 and "every row as noise" in stderr and not (tmp_path / "out.csv").exists()


def test_keyboard_interrupt_exits_without_traceback_or_output(
    table, run_command, monkeypatch, tmp_path
):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(TableEncoder, "fit_transform", raise_interrupt)
    assert run_command("reduce in.csv --target kind -o out.csv") == (
        130,
        "",
        "densel: interrupted\n",
    )
    assert not (tmp_path / "out.csv").exists()


def test_warning_is_printed_once_and_control_characters_are_escaped(table, run_command):
    table = table.assign(name=[f"n{i}" for i in range(90)]).replace({"x": "\x1b[2Jx"})
    table.to_csv("in.csv", index=False)
    _, stdout, stderr = run_command("reduce in.csv --target kind -o out.csv")
    assert stderr.count("\n") == 1 and "note: Column 'name'" in stderr
    assert "\x1b" not in stdout and r"\x1b[2Jx" in stdout


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "densel", "reduce", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(method in result.stdout for method in REGISTRY)
    assert not re.search("numpy|pandas|sklearn|numba", result.stderr)


def test_version_option_prints_version(run_command):
    assert run_command("--version") == (0, f"densel {densel.__version__}\n", "")


def test_summary_lists_inferred_column_kinds(table, run_command):
    days = pd.date_range("2024-01-01", periods=90)
    table.assign(day=days, row=range(1001, 1091), name=days.strftime("n%j")).to_csv(
        "in.csv", index=False
    )
    _, stdout, _ = run_command("reduce in.csv --target kind --method random -o out.csv")
    assert "Columns: 2 as numbers, 1 as times, 1 as categories; left out: 'row', 'name'." in stdout


def test_table_is_encoded_once(table, run_command, monkeypatch):
    calls = []
    original_fit_transform = TableEncoder.fit_transform

    def record_call(*args):
        calls.append(args)
        return original_fit_transform(*args)

    monkeypatch.setattr(TableEncoder, "fit_transform", record_call)
    assert "HDC 0." in run_command("reduce in.csv --target kind -o out.csv")[1]
    assert len(calls) == 1


def test_hdc_is_skipped_above_size_limit(table, run_command, monkeypatch):
    monkeypatch.setattr("densel.cli.reduce.MAX_HDC_VALUES", 100)
    status, stdout, _ = run_command("reduce in.csv --target kind -o out.csv")
    assert status == 0 and "HDC is not computed" in stdout and len(pd.read_csv("out.csv")) == 9


def test_class_without_selected_rows_is_an_error(table, run_command, tmp_path):
    table.loc[3, "kind"] = "rare"
    table.to_csv("in.csv", index=False)
    status, _, stderr = run_command("reduce in.csv --target kind --method enn -o out.csv")
    assert status == 1 and stderr.count("\n") == 1 and not (tmp_path / "out.csv").exists()
    assert "class 'rare'" in stderr and "--method representative" in stderr


@pytest.mark.parametrize("target", ["a", None])
def test_regression_and_unsupervised_rows_match_library(table, run_command, target):
    assert run_command(f"reduce in.csv {'--target a' if target else ''} -o out.csv")[0] == 0
    X, y = (table.drop(columns="a"), table["a"]) if target else (table, None)
    indices = densel.RepresentativeSampler(random_state=0).fit(X, y).sample_indices_
    assert pd.read_csv("out.csv").equals(table.iloc[indices].reset_index(drop=True))


@pytest.mark.parametrize("output_name", ["out.csv", "out.parquet"])
def test_weights_restore_class_proportions_after_balancing(table, run_command, output_name):
    run_command(f"reduce in.csv --target kind --balance --size 20 --weights w -o {output_name}")
    read_output = pd.read_csv if output_name == "out.csv" else pd.read_parquet
    written = read_output(output_name)
    assert written["kind"].value_counts().tolist() == [10, 10]
    assert written.groupby("kind")["w"].sum().tolist() == pytest.approx([40 / 3, 20 / 3])
    assert len(written.merge(table)) == 20


def test_weights_oversample_rare_class_and_are_suggested(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).normal(size=(4000, 2))
    y = np.arange(4000) % 40 == 0
    pd.DataFrame(X, columns=["a", "b"]).assign(fraud=np.where(y, "yes", "no")).to_csv(
        "in.csv", index=False
    )
    command_line = "reduce in.csv --target fraud -o out.csv"
    assert "--weights would keep about 100 rows of 'yes', not 10," in run_command(command_line)[1]
    assert (
        "probabilities of 'yes' come out up to 10.0 times too high"
        in run_command(f"{command_line} --balance")[1]
    )
    assert "--weights" not in run_command(f"{command_line} --weights w")[1]
    written = pd.read_csv("out.csv").groupby("fraud")["w"]
    assert written.size().tolist() == [300, 100] and written.nunique()["no"] > 1
    assert written.sum().tolist() == pytest.approx([390, 10])


@pytest.mark.parametrize("labels", [("x", "y"), (0, 1), (-1.5, 2.5), (False, True), ("a=b", "c")])
def test_per_class_size_leaves_other_classes_complete(table, run_command, labels):
    table.assign(kind=np.repeat(labels, [60, 30])).to_csv("in.csv", index=False)
    run_command(f"reduce in.csv --target kind --method random --size={labels[0]}=10% -o out.csv")
    assert pd.read_csv("out.csv")["kind"].tolist() == [labels[0]] * 6 + [labels[1]] * 30


def test_drop_unlabelled_removes_rows_with_missing_label(table, run_command):
    table.loc[[0, 1, 50, 89], "kind"] = None
    table.to_csv("in.csv", index=False)
    _, stdout, stderr = run_command(
        "reduce in.csv --target kind --drop-unlabelled --size 1.0 -o out.csv"
    )
    assert "86 of 86" in stdout and "left out: 4" in stderr
    assert pd.read_csv("out.csv").equals(table.dropna().reset_index(drop=True))


def test_gzip_standard_input_is_reduced_to_standard_output(table, run_command, tmp_path):
    run_command("reduce in.csv --target kind --method random -o out.csv.gz")
    command_line = "-m densel reduce - --target kind --method random -o -"
    compressed = gzip.compress((tmp_path / "in.csv").read_bytes())
    result = subprocess.run(
        [sys.executable, *command_line.split()], input=compressed, capture_output=True
    )
    assert result.stdout == gzip.decompress((tmp_path / "out.csv.gz").read_bytes())
    assert result.stdout.count(b"\n") == 10 and b"Kept 9 of 90" in result.stderr


def test_sigterm_during_write_leaves_no_file(table, tmp_path):
    program = (
        "import signal; from densel.cli import main; from densel.tables.formats import parquet;"
        "parquet.coalesce_tables = lambda *_: signal.raise_signal(signal.SIGTERM); main()"
    )
    command_line = "reduce in.csv --target kind --method random -o out.parquet"
    result = subprocess.run([sys.executable, "-c", program, *command_line.split()])
    assert result.returncode == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
