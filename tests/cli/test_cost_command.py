"""Tests of `densel compare`, and of the --within and --report options of `densel reduce`."""

import re
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import issparse
from sklearn.datasets import dump_svmlight_file

from densel import evaluate
from densel.tables import reading, scanning

SCRIPT_TAG = "<script>alert(1)</script>"


@pytest.fixture
def table(save_table):
    return save_table(300, decimals=3)


@pytest.fixture
def run_densel(run_command):
    """Return a version of `run_command` that collapses the whitespace of stdout and stderr."""

    def run_and_normalize(command_line):
        status, *texts = run_command(command_line)
        return status, *(" ".join(text.split()) for text in texts)

    return run_and_normalize


class ParsedPage(HTMLParser):
    """The tags, link targets and text nodes of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.links = []
        self.text_nodes = []
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.text_nodes).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text_nodes.append(data.strip())


@pytest.mark.parametrize(
    ("name", "read_scores"),
    [
        ("s.csv", pd.read_csv),
        ("s.tsv", pd.read_table),
        ("s.parquet", pd.read_parquet),
        ("s.xlsx", lambda path: pd.read_excel(path, engine="calamine")),
    ],
)
def test_compare_prints_and_writes_same_scores_as_library(table, run_densel, name, read_scores):
    options = "--methods representative --models linear --sizes 10%,50"
    status, stdout, _ = run_densel(f"compare in.csv --target kind {options} -o {name}")
    result = evaluate(table.iloc[:, :3], table.kind, sizes=[0.1, 50], estimators="linear")
    pd.testing.assert_frame_equal(read_scores(name), result.scores)
    full_score = result.summary.score[0]
    assert (
        status == 0 and f"all rows 240 {full_score:.4f}" in stdout and "constant 0.6667" in stdout
    )


def test_compare_accepts_paper_classifiers_and_indices(table, run_densel):
    options = "--methods enn --models knn,LDA --measures accuracy,rr,hdc,e"
    status, stdout, _ = run_densel(f"compare in.csv --target kind {options}")
    assert status == 0 and "kNN rows accuracy RR HDC E" in stdout and "booster" not in stdout
    assert "By the LDA model's accuracy, the data cannot tell enn at" in stdout


def test_compare_default_methods_depend_on_task(table, run_densel):
    _, stdout, _ = run_densel("compare in.csv --target kind --models LDA -o s.csv")
    assert {"representative", "greedy", "cnn", "icf"} < set(pd.read_csv("s.csv").method)
    status, stdout, _ = run_densel("compare in.csv --target a --models linear")
    assert status == 0 and "R² RMSE" in stdout and "cnn" not in stdout


def test_group_and_time_options_prevent_leakage(table, run_densel):
    rng = np.random.default_rng(0)
    person = np.arange(600) // 10
    leaky = pd.DataFrame(rng.normal(size=(60, 3))[person] + rng.normal(0, 1e-3, (600, 3)))
    leaky.assign(person=person, kind=rng.integers(2, size=60)[person]).to_csv("in.csv", index=0)

    def measure_accuracy(option):
        command_line = f"compare in.csv --target kind --methods random --models kNN {option}"
        _, stdout, _ = run_densel(command_line)
        return float(re.search(r"all rows \d+ (\S+)", stdout)[1])

    assert measure_accuracy("--ignore person") == 1
    assert measure_accuracy("--group person") < 0.7 and measure_accuracy("--time person") < 0.7


def test_missing_target_is_allowed_for_report_but_not_within(table, run_densel):
    assert run_densel("reduce in.csv -o out.csv --report page.html")[0] == 0
    assert "MMD, this subset" in ParsedPage("page.html").text
    status, _, stderr = run_densel("reduce in.csv -o out.csv --within 0.01")
    assert status == 1 and "requires --target" in stderr


def test_within_writes_smallest_size_or_fails_without_output(table, run_densel):
    command = "reduce in.csv --target kind -o out.csv --within"
    status, _, stderr = run_densel(f"{command} 0.001")
    assert status == 1 and "No subset size scores within" in stderr and not Path("out.csv").exists()
    status, stdout, _ = run_densel(f"{command} 0.1 --report page.html")
    row_count = len(pd.read_csv("out.csv"))
    assert status == 0 and row_count < 100 and f"{row_count} rows are the fewest found" in stdout
    assert "within 0.1 of all rows" in ParsedPage("page.html").text


def test_report_is_self_contained_and_escapes_user_text(table, run_densel):
    table.loc[0, "kind"] = "lone"
    table = table.replace({"x": SCRIPT_TAG, "red": SCRIPT_TAG}).rename(
        columns={"a": f'"{SCRIPT_TAG}'}
    )
    table.to_csv("in.csv", index=False)
    status, *_ = run_densel("reduce in.csv --target kind --size 30 -o out.csv --report page.html")
    page = ParsedPage("page.html")
    assert status == 0 and "script" not in page.tags
    assert all(link.startswith("data:") for link in page.links) and page.tags.count("img") == 2
    assert page.tags.count("figure") == 3 and page.tags.count("polyline") == 2 * 3
    assert {SCRIPT_TAG, "199", "Model: linear", "Constant answer"} <= set(page.text_nodes)
    assert page.text.index("Against all rows") < page.text.index("random subset")
    text_without_timings = re.sub(r"\d+ (ms|s|fits)\b", "", page.text)
    assert "30 of 300 rows" in text_without_timings and not {"nan", "24", "240"} & set(
        text_without_timings.split()
    )


def test_report_of_a_random_subset_evaluates_a_sparse_table_as_sparse(
    table, run_densel, monkeypatch
):
    evaluated_features = []

    def record_and_evaluate(**params):
        evaluated_features.append(params["X"])
        return evaluate(**params)

    monkeypatch.setattr("densel.cli.report.evaluate", record_and_evaluate)
    dump_svmlight_file(table[["a", "b"]], table.kind == "x", "in.svm")
    command = "reduce in.svm --method random --size 30 -o out.svm --models linear --report out.html"
    assert run_densel(command)[0] == 0
    assert [issparse(X) for X in evaluated_features] == [True]


@pytest.mark.parametrize("source", ["in.csv", "in.svm"])
@pytest.mark.parametrize("target", ["kind", "a"])
def test_report_states_when_it_evaluates_a_sample(
    save_table, run_densel, monkeypatch, source, target
):
    table = save_table(3000, decimals=3)
    y = table.a if target == "a" else table.kind == "x"
    dump_svmlight_file(table[["a", "b"]], y, "in.svm")
    monkeypatch.setattr(scanning, "MAX_IN_MEMORY_BYTES", 40_000)
    monkeypatch.setattr(reading, "MAX_SAMPLE_ROWS", 300)
    target_option = f"--target {target}" if source == "in.csv" else ""
    command = f"reduce {source} {target_option} --method random --size 30 -o out{source[2:]}"
    assert run_densel(f"{command} --models linear --report page.html")[0] == 0
    page = ParsedPage("page.html")
    assert "30 of 3,000 rows kept" in page.text and "a random 300 of the 3,000" in page.text
    assert "chose as many rows afresh" in page.text and "nan" not in page.text.split()
    assert ("2,000" in page.text_nodes) == (target == "kind")
    assert {"kind": "accuracy", "a": "R²"}[target] + ", this subset" in page.text


def test_report_fidelity_describes_written_rows_and_weights(table, run_densel):
    command = "reduce in.csv --target kind --method random --size 60 --balance -o out.csv"
    for weights, error in (("", "16.67"), ("--weights w", "0.00")):
        run_densel(f"{command} {weights} --models linear --report page.html")
        assert f"The target's distribution, in points {error}" in ParsedPage("page.html").text


def test_date_column_adds_temporal_holdout_scores(table, run_densel):
    days = pd.date_range("2024-01-01", periods=300).strftime("%d/%m/%Y")
    table.sample(frac=1, random_state=0).assign(day=days).to_csv("in.csv", index=False)
    arguments = "in.csv --target kind --method random --models linear"
    assert "'day' holds times" in run_densel(f"compare {arguments}")[1]
    assert "holds times" not in run_densel(f"compare {arguments} --time day")[1]
    stdout = run_densel(f"reduce {arguments} --within 0.1 -o out.csv --report page.html")[1]
    assert (
        "On the latest fifth" in stdout
        and "On the latest rows: linear" in ParsedPage("page.html").text
    )


@pytest.mark.parametrize(
    "name", ["custom_models:model", "custom_models:make_model", "sklearn.dummy:DummyClassifier"]
)
def test_custom_model_is_imported_by_reference(table, run_densel, monkeypatch, name):
    monkeypatch.delitem(sys.modules, "custom_models", raising=False)
    Path("custom_models.py").write_text(
        "from sklearn.dummy import DummyClassifier\n"
        "model = DummyClassifier()\n"
        "def make_model(): return model\n"
    )
    status, stdout, _ = run_densel(f"compare in.csv --target kind --methods random --models {name}")
    assert status == 0 and f"{name} rows accuracy" in stdout and "all rows 240 0.6667" in stdout
    stdout = run_densel(f"reduce in.csv --target kind --within 0.05 --models {name} -o out.csv")[1]
    assert f"0.0000 in the {name} model's accuracy" in stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent:model", "No module named 'absent'"), ("math:pi", "with fit and predict")],
)
def test_unloadable_model_fails_before_output_is_written(table, run_densel, name, message):
    status, _, stderr = run_densel(
        f"reduce in.csv --target kind -o out.csv --report r.html --models {name}"
    )
    assert status == 1 and message in stderr and not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("reduce -o out.csv --within 0.01 --size 5", "cannot be combined with --size"),
        ("reduce -o out.csv --within 0.01 --method cnn", "--within is not supported by cnn"),
        ("reduce -o out.csv --within 0", "not a positive number"),
        ("reduce -o out.csv --time a", "requires --within or --report"),
        ("reduce -o out.csv --report page.pdf", "must end in .html"),
        ("compare -o in.csv", "never overwrites"),
        ("compare -o scores.pdf", "must end in one of"),
        ("compare --models forest", "not one of booster"),
        ("compare --size 5 --sizes 6,7", "--size cannot be combined with --sizes"),
    ],
)
def test_invalid_option_combination_exits_with_usage_error(
    table, run_densel, command_line, message
):
    command, options = command_line.split(" ", 1)
    status, _, stderr = run_densel(f"{command} in.csv --target kind {options}")
    assert status == 2 and message in stderr
