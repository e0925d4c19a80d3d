"""The study's tables and figures, generated from synthetic and stored results."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from matplotlib.text import Text
from scipy import stats
from synthetic_results import MEAN_SCORES, write_results

from densel.study.outputs import FIGURES, TABLES
from densel.study.outputs.basis import describe_missing_datasets
from densel.study.outputs.digest import NEWER_METHODS, PAPER_SEVEN, Digest
from densel.study.outputs.figures import make_figure, save_figure, write_figures
from densel.study.outputs.framework import RULES
from densel.study.outputs.replication import write_replication
from densel.study.outputs.tables import make_table, write_tables
from densel.study.results import Results

pytestmark = pytest.mark.filterwarnings("error")

SPECIAL_CHARACTER_NAME = r"=a_b|c $\x$ 5% <i>&{#"
MISSING_NOTICE = "This run has 6 of 7 datasets. Missing: wall-following. Put it in"


@pytest.fixture(scope="module")
def results_directory(tmp_path_factory):
    names = ["banana", "iris", "wine", "glass", "pima", SPECIAL_CHARACTER_NAME, "magic"]
    directory = tmp_path_factory.mktemp("results")
    write_results(directory, names, repeats=2, folds=2, missing=["wall-following"])
    write_tables(directory)
    return directory


def read_text_file(path):
    return path.read_text(encoding="utf-8")


def get_figure_text(figure):
    """Return all the text in `figure`, separated by single spaces."""
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def test_summary_averages_per_fold_efficiency_over_small_datasets(results_directory):
    summary = pd.read_csv(results_directory / "summary.csv")
    assert list(summary) == ["method", "acc", "rr", "hdc", "e", "datasets", "folds", "balanced_acc"]
    assert list(summary["method"]) == list(MEAN_SCORES)
    assert (summary[["datasets", "folds"]] == [6, 4]).all(axis=None)
    rows = Results(results_directory).scores.query("method == 'F50' and dataset != 'magic'")
    folds = rows[["acc", "rr", "hdc"]].to_numpy().reshape(-1, 7, 3).mean(axis=1)
    expected = [*folds.mean(axis=0), np.mean(folds.prod(axis=1) ** (1 / 3))]
    assert list(summary.iloc[1, 1:5]) == pytest.approx(expected, abs=1e-6)


def test_table_2_has_accuracy_above_diagonal_and_reduction_below(results_directory):
    table = pd.read_csv(results_directory / "table2.csv", index_col="method")
    assert tuple(table.index) == PAPER_SEVEN
    assert table.loc["F65", "CNN"] > 0.05 > table.loc["CNN", "WSVM"]
    assert table.loc["WSVM", "DROP3"] < 0.05 < table.loc["DROP3", "WSVM"]
    n_significant = (table[list(PAPER_SEVEN)] < 0.05).sum(axis=None)
    assert read_text_file(results_directory / "table2.tex").count(r"\textbf") == n_significant


def test_table_4_has_signed_exponents_and_large_table_has_large_datasets(results_directory):
    grid_points = pd.read_csv(results_directory / "table4.csv")
    assert (grid_points[["log2_c", "log2_gamma"]] == [3, -5]).all(axis=None)
    large = pd.read_csv(results_directory / "large.csv")
    assert large[["dataset", "method"]].to_numpy().tolist() == [["MGT", "Full"], ["MGT", "F50"]]


def test_baseline_table_reports_recovered_share_of_accuracy_loss(results_directory):
    table = pd.read_csv(results_directory / "baseline.csv", index_col=["measure", "method"])
    row = table.loc["ACC", "Representative"]
    assert (row["difference"], row["won_back"]) == pytest.approx((0.05, 0.5), abs=0.04)
    assert (row["wins"], row["p"]) == (6, pytest.approx(5 * 2 / 2**6))


def test_paired_per_dataset_and_times_tables_match_scores(results_directory):
    scores = Results(results_directory).scores.query("dataset != 'magic'")
    means = scores.pivot_table("balanced_acc", "dataset", "method")
    by_dataset = pd.read_csv(results_directory / "by_dataset.csv", index_col=["dataset", "method"])
    assert len(by_dataset) == 6 * len(MEAN_SCORES)
    assert by_dataset.loc[("Iris", "CNN"), "balanced_acc"] == pytest.approx(
        means["CNN"]["iris"], abs=1e-6
    )
    assert read_text_file(results_directory / "by_dataset.tex").count("(continued)") == 2
    paired = pd.read_csv(
        results_directory / "paired.csv", index_col=["measure", "method", "against"]
    )
    gain = paired.loc[("Balanced ACC", "F65", "Matched"), "difference"]
    assert gain == pytest.approx((means["F65"] - means["Matched"]).mean(), abs=1e-6)
    assert pd.read_csv(results_directory / "times.csv")["total"].tolist() == [0.6] * (
        len(MEAN_SCORES) - 1
    )


def test_leaderboard_is_sorted_by_gain_over_control(results_directory):
    table = pd.read_csv(results_directory / "leaderboard.csv", index_col="method")
    assert set(table.index) == set(MEAN_SCORES) - {"Full"}
    assert table["gain"].is_monotonic_decreasing
    rows = Results(results_directory).scores.query("method == 'CNN' and dataset != 'magic'")
    for prefix, metric in (("", "acc"), ("balanced_", "balanced_acc")):
        gains = (rows[metric] - rows[f"control_{metric}"]).groupby(rows["dataset"]).mean()
        expected = [gains.mean(), *stats.ttest_1samp(gains, 0).confidence_interval()]
        actual = table.loc["CNN", [f"{prefix}{name}" for name in ("gain", "low", "high")]]
        assert list(actual) == pytest.approx(expected, abs=1e-6)
    assert (table["seconds"] == 0.1).all()


def test_paper_tables_and_figures_exclude_newer_methods(results_directory):
    for stem in ("fig2", "fig3", "fig4", "fig5", "fig6", "fig7"):
        assert not set(NEWER_METHODS) & set(
            get_figure_text(
                make_figure(stem, Results(results_directory), results_directory)
            ).split()
        )
    assert not any(
        name in read_text_file(results_directory / f"table{n}.md")
        for name in NEWER_METHODS
        for n in range(1, 5)
    )
    assert set(NEWER_METHODS) <= set(
        get_figure_text(make_figure("reduction", Results(results_directory))).split()
    )


def test_custom_methods_appear_in_outputs_except_paper_tables(results_directory, tmp_path):
    scores = Results(results_directory).scores
    scores = pd.concat([scores, scores.query("method == 'ENN'").assign(method="Mine")])
    booster = scores.query("classifier == 'NB'").assign(classifier="Booster", acc=0.5)
    shutil.copytree(results_directory, tmp_path, dirs_exist_ok=True)
    pd.concat([scores, booster]).to_parquet(tmp_path / "scores.parquet")
    results = Results(tmp_path)
    summary = make_table("summary", results).values
    original_summary = make_table("summary", Results(results_directory)).values
    pd.testing.assert_frame_equal(summary.iloc[:-1, :-1], original_summary)
    assert summary.iloc[-1][["method", "acc_Booster"]].tolist() == ["Mine", 0.5]
    for stem in ("table2", "table3"):
        assert make_table(stem, results).to_markdown() == read_text_file(
            results_directory / f"{stem}.md"
        )
    for text in (
        make_table("baseline", results).to_markdown(),
        get_figure_text(make_figure("baseline", results)),
    ):
        assert "Booster" in text
        assert re.search(r"Mine keeps 7\d\.\d% of the rows, and Random 15", text)
    assert {"Mine", "Random"} <= set(get_figure_text(make_figure("fig2", results)).split())


def test_figure_1_names_existing_workflow_rules():
    rules = "".join(map(read_text_file, ROOT.glob("workflow/rules/*.smk")))
    assert RULES.keys() <= set(re.findall(r"^(?:rule|checkpoint) (\w+):", rules, re.MULTILINE))


def test_results_of_version_0_1_0_load_and_render(tmp_path, load_dataset):
    load_dataset("banana")
    results = Results(shutil.copytree(ROOT / "tests/data/results-0.1.0", tmp_path / "old"))
    assert (len(results.selections), len(results.scores)) == (62, 62 * 7)
    row = results.scores.query("dataset == 'iris' and method == 'F65'")
    assert len(results.kept("iris", 0, 0, "F65")) == row["n_selected"].iloc[0]
    write_tables(results.folder)
    summary = pd.read_csv(results.folder / "summary.csv")
    assert summary["acc"].notna().sum() == summary["balanced_acc"].isna().sum() == 20
    for stem in FIGURES:
        assert "Not drawn" not in get_figure_text(
            make_figure(stem, results, ROOT / "data/processed")
        )
    write_replication(results.folder, tmp_path / "page.md", ROOT / "data")
    assert "F65 against Random" in read_text_file(tmp_path / "page.md")


def test_results_of_version_0_3_0_load_and_report_missing_controls(tmp_path):
    # Version 0.2.0 wrote the same files.
    results = Results(shutil.copytree(ROOT / "tests/data/results-format-2", tmp_path / "old"))
    assert (len(results.selections), len(results.scores), len(results.answers)) == (63, 441, 21)
    write_tables(results.folder)
    assert read_text_file(results.folder / "summary.csv") == read_text_file(
        ROOT / "tests/data/results-format-2/summary.csv"
    )
    assert "hold no controls" in read_text_file(results.folder / "leaderboard.md")
    assert re.search("hold no controls", get_figure_text(make_figure("reduction", results)))


def test_mcnemar_test_pools_folds_within_each_repeat(results_directory):
    scores = Results(results_directory).scores.query("method == 'CNN' and dataset != 'magic'")
    # Pooled over two folds, 6 discordant rows (repeat 0) are significant, and 4 (repeat 1) are not.
    scores = scores.assign(only_full_right=3 - scores["repeat"], only_subset_right=0)
    assert list(Digest(scores).non_rejection_counts["LDA"]) == [0, 6]


@pytest.mark.parametrize("stem", TABLES)
def test_table_footnote_lists_coverage_and_missing_datasets(results_directory, stem):
    for suffix in (".md", ".tex") if stem == "summary" else (".md", ".tex", ".csv"):
        text = read_text_file(results_directory / f"{stem}{suffix}")
        assert MISSING_NOTICE in text
        assert all(phrase in text for phrase in ("Based on", "repeat", "folds"))


@pytest.mark.parametrize("stem", FIGURES)
def test_figure_footnote_lists_coverage_and_missing_datasets(results_directory, stem):
    text = get_figure_text(make_figure(stem, Results(results_directory), results_directory))
    assert MISSING_NOTICE in text
    assert ("1 repeat, 1 fold" if stem == "fig7" else "2 repeats, 4 folds") in text
    assert "Not drawn" not in text


def test_missing_dataset_notice_counts_large_datasets_separately():
    run = {"datasets": {"iris": {"large": False}}, "missing": {}}
    assert describe_missing_datasets(run) == ""
    run["missing"] = {"letter": "Fetch it."}
    assert (
        describe_missing_datasets(run)
        == "This run has 0 of 1 large datasets. Missing: letter. Fetch it."
    )


def test_dataset_name_is_escaped_in_every_table_format(results_directory):
    assert f"'{SPECIAL_CHARACTER_NAME}" in list(
        pd.read_csv(results_directory / "table1.csv")["dataset"]
    )
    assert r"=a\_b\|c \$\\x\$ 5% \<i\>\&{#" in read_text_file(results_directory / "table1.md")
    latex = r"=a\_b\textbar{}c \$\textbackslash{}x\$ 5\% \textless{}i\textgreater{}\&\{\#"
    assert latex in read_text_file(results_directory / "table1.tex")


def test_figure_text_is_not_parsed_as_mathtext(tmp_path):
    write_results(tmp_path, ["iris"], methods=["CNN"], missing=[SPECIAL_CHARACTER_NAME])
    figure = make_figure("baseline", Results(tmp_path))
    save_figure(figure, tmp_path / "figure")
    assert SPECIAL_CHARACTER_NAME in get_figure_text(figure)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_tables_compile_without_packages(results_directory):
    inputs = "".join(rf"\input{{{stem}}}" for stem in TABLES)
    document = rf"\documentclass{{article}}\begin{{document}}{inputs}\end{{document}}"
    (results_directory / "all.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "all.tex"]
    latex = subprocess.run(command, cwd=results_directory, capture_output=True, text=True)
    assert latex.returncode == 0, latex.stdout
    assert "Overfull" not in latex.stdout
    assert "too large" not in latex.stdout


@pytest.mark.parametrize(
    ("names", "methods"),
    [
        (["banana"], ["Full", "ENN"]),
        (["iris", "wine"], ["F65", "Random"]),
        (["iris"], ["F65", "Random", "Full"]),
        (["iris"], ["Full"]),
        (["magic"], ["Full", "F50"]),
    ],
)
def test_partial_run_produces_all_outputs(tmp_path, names, methods):
    results = Results(write_results(tmp_path, names, methods=methods))
    write_tables(tmp_path)
    for stem in TABLES:
        assert len(pd.read_csv(tmp_path / f"{stem}.csv").columns) > 1
    assert "needs two datasets and two of" in make_table("table2", results).to_markdown()
    figures = {stem: get_figure_text(make_figure(stem, results, tmp_path)) for stem in FIGURES}
    assert ("Not drawn: it needs Banana" in figures["fig6"]) == ("banana" not in names)
    assert ("Not drawn" in figures["baseline"]) == ("Random" not in methods)


def test_figure_files_are_complete_and_reproducible(tmp_path, monkeypatch):
    write_results(tmp_path, ["iris"], methods=["Full", "F65"])
    write_figures(tmp_path, tmp_path / "figures", tmp_path)
    expected = {f"{stem}.{suffix}" for stem in FIGURES for suffix in ("png", "pdf")}
    assert {path.name for path in (tmp_path / "figures").iterdir()} == expected
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    save_figure(make_figure("fig2", Results(tmp_path)), tmp_path / "fig2")
    for name in ("fig2.png", "fig2.pdf"):
        assert (tmp_path / name).read_bytes() == (tmp_path / "figures" / name).read_bytes()


def test_importing_outputs_package_does_not_import_numpy():
    code = "import sys, densel.study.outputs; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
