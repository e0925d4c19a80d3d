"""Build and write the study's tables. The summary and the paper's tables are defined here."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from densel.evaluation.classifiers import CLASSIFIERS
from densel.study.outputs import TABLES, comparisons
from densel.study.outputs.basis import describe_missing_datasets, format_count, get_dataset_title
from densel.study.outputs.digest import HEADINGS, PAPER_INDICES, PAPER_SEVEN, Digest
from densel.study.outputs.leaderboard import make_leaderboard_table
from densel.study.outputs.markup import ResultTable
from densel.study.outputs.significance import ALPHA, run_dunn_test, run_kruskal_wallis_test
from densel.study.protocol.catalog import is_large
from densel.study.results import Results

P_VALUE_TABLE_INDICES = {"table2": ("acc", "rr"), "table3": ("e", "hdc")}
"""For each table of p-values, the indices shown above and below the diagonal."""


def write_tables(results_directory: Path) -> None:
    """Write each of `TABLES` as .csv, .md and .tex.

    Parameters
    ----------
    results_directory : path-like
        The directory of a run, such as results/default. The tables are written into it.
    """
    results = Results(Path(results_directory))
    for stem in TABLES:
        make_table(stem, results).write(results.folder / stem)


def make_table(stem: str, results: Results) -> ResultTable:
    """Return one of the study's tables.

    Parameters
    ----------
    stem : str
        One of `TABLES`, such as "summary".
    results : Results
        The run to tabulate.

    Returns
    -------
    ResultTable
        The table, whose `values` is a DataFrame. A notebook displays it as Markdown.
    """
    return _TABLE_BUILDERS[stem](results)


def make_summary_table(digest: Digest) -> ResultTable:
    """Return the table of each method's mean metrics over the datasets of `digest`."""
    folds = digest.folds.groupby(["method", "dataset"]).size().groupby("method")
    values = digest.means[PAPER_INDICES].assign(
        datasets=folds.size(), folds=folds.min(), balanced_acc=digest.means["balanced_acc"]
    )
    has_large = any(map(is_large, digest.scores["dataset"].unique()))
    custom_classifiers = digest.classifiers[len(CLASSIFIERS) :]
    values = values.assign(
        **{f"acc_{name}": digest.by_dataset(name).mean() for name in custom_classifiers}
    )
    return ResultTable(
        "Mean results on the datasets" if has_large else "Mean results on the small datasets",
        values.loc[digest.list_methods()].rename_axis("method").reset_index(),
        digest.describe_basis(),
        "ACC: accuracy, the mean of the paper's seven classifiers. RR: reduction rate. HDC: "
        "Hellinger distance complement. E: the geometric mean of the three. Balanced ACC weighs "
        "every class alike.",
        HEADINGS | {f"acc_{name}": name for name in custom_classifiers},
        note_in_csv=False,
    )


def _make_datasets_table(results: Results) -> ResultTable:
    """Return table 1: the dimensions of each dataset."""
    rows = [
        [
            str(metadata["id"] or ""),
            get_dataset_title(name),
            metadata["n"],
            metadata["d"],
            metadata["c"],
        ]
        for name, metadata in results.run["datasets"].items()
    ]
    large = Digest.of(results, large=True)
    large_basis = Digest(large.scores).describe_basis().replace("dataset", "large dataset", 1)
    return ResultTable(
        "Table 1. The datasets",
        pd.DataFrame(rows, columns=["id", "dataset", "n", "d", "c"]),
        f"{Digest.of(results).describe_basis()} {large_basis if large.n_datasets else ''}".strip(),
        "n: complete rows. d: features. c: classes.",
        HEADINGS,
    )


def _make_p_value_table(stem: str, results: Results) -> ResultTable:
    """Return table 2 or 3: pairwise p-values for the indices `P_VALUE_TABLE_INDICES[stem]`."""
    upper, lower = P_VALUE_TABLE_INDICES[stem]
    title = f"Table {stem[-1]}. Pairwise p-values for {upper.upper()} and {lower.upper()}"
    digest = Digest.of(results)
    methods = digest.list_methods(PAPER_SEVEN)
    basis = digest.describe_basis(PAPER_SEVEN)
    if len(methods) < 2 or digest.n_datasets < 2:
        requirement = "The test needs two datasets and two of the paper's seven methods."
        return ResultTable(title, pd.DataFrame(columns=["method"]), f"{requirement} {basis}")
    upper_scores, lower_scores = (
        digest.by_dataset(index)[methods].dropna() for index in (upper, lower)
    )
    diagonal_offset = np.subtract.outer(range(len(methods)), range(len(methods)))
    p = (
        run_dunn_test(upper_scores)
        .where(diagonal_offset < 0, run_dunn_test(lower_scores))
        .mask(diagonal_offset == 0)
    )
    values = p.rename_axis(index="method", columns=None).reset_index()
    return ResultTable(
        title,
        values,
        basis,
        f"{upper.upper()} is above the diagonal and {lower.upper()} below it. Dunn's test on the "
        f"datasets' means, with Bonferroni's correction; bold is p < {ALPHA}. Kruskal-Wallis: "
        f"p = {run_kruskal_wallis_test(upper_scores):.2g} for {upper.upper()} and "
        f"p = {run_kruskal_wallis_test(lower_scores):.2g} for {lower.upper()}.",
        HEADINGS,
        bold=values[methods] < ALPHA,
    )


def _make_svm_table(results: Results) -> ResultTable:
    """Return table 4: the best grid point of each dataset's SVM parameter search."""
    best_rows = results.tuning[results.tuning["chosen"].astype(bool)]
    best_grid_points = {row.dataset: row for row in best_rows.itertuples()}
    rows = [
        [
            str(metadata["id"] or ""),
            get_dataset_title(name),
            *_get_exponents_and_accuracy(best_grid_points[name]),
        ]
        for name, metadata in results.run["datasets"].items()
        if name in best_grid_points
    ]
    basis = (
        f"Based on {format_count(len(rows), 'dataset')}, each searched once (1 repeat of 5 folds)."
    )
    if not rows:
        basis = "No grid search ran."
    return ResultTable(
        "Table 4. The SVM parameters that WSVM uses",
        pd.DataFrame(rows, columns=["id", "dataset", "log2_c", "log2_gamma", "accuracy"]),
        f"{basis} {describe_missing_datasets(results.run)}".strip(),
        "The best cell of the grid on the unscaled features, and its cross-validated accuracy.",
        HEADINGS | {"log2_c": "log2 C", "log2_gamma": "log2 gamma"},
    )


def _get_exponents_and_accuracy(grid_point: pd.Series) -> tuple[int, int, float]:
    return round(grid_point.log2_c), round(grid_point.log2_gamma), grid_point.accuracy


def _make_large_datasets_table(results: Results) -> ResultTable:
    """Return the table of each method's mean metrics on each large dataset."""
    digest = Digest.of(results, large=True)
    rows = []
    for name in results.run["datasets"]:
        dataset_digest = digest.select_datasets([name])
        folds = dataset_digest.folds["method"].value_counts()
        for method, means in dataset_digest.means.iterrows():
            rows.append(
                [
                    get_dataset_title(name),
                    method,
                    *means[PAPER_INDICES],
                    folds[method],
                    means["balanced_acc"],
                ]
            )
    return ResultTable(
        "The large datasets (the paper's section 6.2)",
        pd.DataFrame(rows, columns=["dataset", "method", *PAPER_INDICES, "folds", "balanced_acc"]),
        digest.describe_basis(["F50"])
        if rows
        else f"No large dataset ran. {digest.notice}".strip(),
        "ACC is the mean of seven classifiers; Full trains them on every row.",
        HEADINGS,
    )


_TABLE_BUILDERS: dict[str, Callable[[Results], ResultTable]] = {
    "summary": lambda results: make_summary_table(Digest.of(results)),
    "table1": _make_datasets_table,
    **{stem: partial(_make_p_value_table, stem) for stem in P_VALUE_TABLE_INDICES},
    "table4": _make_svm_table,
    "large": _make_large_datasets_table,
    "baseline": comparisons.make_baseline_table,
    "paired": comparisons.make_paired_table,
    "by_dataset": comparisons.make_per_dataset_table,
    "times": comparisons.make_times_table,
    "leaderboard": lambda results: make_leaderboard_table(Digest.of(results), results.selections),
}
