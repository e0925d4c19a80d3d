"""The sensitivity experiments' tables and figures, computed from their stored records."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from densel.evaluation.paper_metrics import compute_efficiency
from densel.study.experiments.sensitivity import EXPERIMENTS, FIGURES, WRAPPER_SVM
from densel.study.outputs.basis import describe_basis, get_dataset_title
from densel.study.outputs.digest import ACCURACY_METRICS, HEADINGS, PAPER_INDICES
from densel.study.outputs.figures import save_figure
from densel.study.outputs.markup import ResultTable
from densel.study.outputs.page import (
    GREY,
    MARKERS,
    METRIC_LABELS,
    create_figure,
    get_method_colours,
    use_figure_style,
)
from densel.study.protocol.reported_values import PAPER_DIRECTORY, read_paper_values
from densel.study.steps.records import SELECTION_KEYS

PaperMeans = dict[str, Any]
"""The paper's means, keyed by dataset (or "small"), then by method, then by metric."""


def list_stored_experiments(directory: Path) -> list[str]:
    """Return the experiments that have a Parquet file in `directory`."""
    return [name for name in EXPERIMENTS if Path(directory, f"{name}.parquet").exists()]


def write_report(experiment: str, directory: Path, figures_directory: Path) -> None:
    """Write the table of `experiment` and, if it has one, its figure."""
    write_table(experiment, directory)
    if experiment in FIGURES:
        write_figure(experiment, directory, figures_directory)


def make_table(
    experiment: str, directory: Path, paper_directory: Path = PAPER_DIRECTORY
) -> ResultTable:
    """Return the table of `experiment`, from its records in `directory`."""
    records, paper_means = _read_inputs(experiment, directory, paper_directory)
    return _TABLE_FUNCTIONS[experiment](records, paper_means)


def write_table(experiment: str, directory: Path, paper_directory: Path = PAPER_DIRECTORY) -> None:
    """Write the table of `experiment` beside its records in `directory`."""
    make_table(experiment, directory, paper_directory).write(Path(directory, experiment))


def write_figure(
    experiment: str,
    directory: Path,
    figures_directory: Path,
    paper_directory: Path = PAPER_DIRECTORY,
) -> None:
    """Plot the records of `experiment` in `directory`, and save to `figures_directory`."""
    Path(figures_directory).mkdir(parents=True, exist_ok=True)
    records, paper_means = _read_inputs(experiment, directory, paper_directory)
    with use_figure_style():
        figure = _PLOT_FUNCTIONS[experiment](records, paper_means)
    save_figure(figure, Path(figures_directory, experiment))


def _read_inputs(
    experiment: str, directory: Path, paper_directory: Path
) -> tuple[pd.DataFrame, PaperMeans]:
    records = pd.read_parquet(Path(directory, f"{experiment}.parquet"))
    return records, read_paper_values("reported", paper_directory)["means"]


def _compute_means(records: pd.DataFrame, group_columns: list[str]) -> pd.DataFrame:
    """Return the mean metrics by `group_columns`.

    As in the study, average over the classifiers, compute E, then average over folds and datasets.
    """
    keys = list(dict.fromkeys([*group_columns, *SELECTION_KEYS]))
    fold_means = records.groupby(keys, sort=False)[[*ACCURACY_METRICS, "rr", "hdc"]].mean()
    fold_means["e"] = compute_efficiency(fold_means["acc"], fold_means["rr"], fold_means["hdc"])
    return fold_means.groupby(group_columns, sort=False).mean()


def _make_classical_table(records: pd.DataFrame, paper_means: PaperMeans) -> ResultTable:
    """Return each method's means per rule and scaling, below the paper's values."""
    means = _compute_means(records, ["method", "rule", "features"])[PAPER_INDICES].reset_index()
    frames = []
    for method, variants in means.groupby("method", sort=False):
        paper_values = paper_means["small"][method]
        max_differences = (variants[PAPER_INDICES] - pd.Series(paper_values)).abs().max(axis=1)
        paper_row = {"method": method, "rule": "the paper's result"} | paper_values
        frames.append(pd.DataFrame([paper_row]))
        frames.append(variants.assign(gap=max_differences))
    return ResultTable(
        "The classical selectors under each rule and scaling",
        pd.concat(frames, ignore_index=True)[[*means.columns, "gap"]],
        describe_basis(records),
        "The study uses the authors' rules on unscaled features. CNN and ENN have one rule, both "
        "the published and the authors'. Gap: the largest difference from the paper on any index.",
        HEADINGS,
    )


def _make_mutation_table(records: pd.DataFrame, paper_means: PaperMeans) -> ResultTable:
    """Return F50's RR and HDC per mutation rate and generation count, in columns by dataset."""
    means = records.groupby(["rate", "generations", "dataset"], sort=False)[["rr", "hdc"]].mean()
    columns = {}
    headings = {}
    paper_notes = []
    for dataset in records["dataset"].unique():
        title = get_dataset_title(dataset)
        paper_values = paper_means[dataset]["F50"]
        paper_notes.append(f"RR {paper_values['rr']} and HDC {paper_values['hdc']} on {title}")
        for metric, values in means.xs(dataset, level="dataset").items():
            columns[f"{metric}_{dataset}"] = values
            headings[f"{metric}_{dataset}"] = f"{metric.upper()}, {title}"
    return ResultTable(
        "F50 on the large datasets, by mutation rate and generations",
        pd.DataFrame(columns).reset_index(),
        describe_basis(records),
        "The study uses 1/n, where n is the number of rows. "
        f"The paper has {'; '.join(paper_notes)}.",
        HEADINGS | headings,
    )


def _make_wsvm_table(records: pd.DataFrame, paper_means: PaperMeans) -> ResultTable:
    """Return the means per source of C and gamma, overall and for Banana and Balance."""
    group_columns = ["method", "cell"]
    subsets = {"All": records}
    for dataset in ("banana", "balance"):
        subsets[get_dataset_title(dataset)] = records[records["dataset"] == dataset]
    frames = []
    for title, subset in subsets.items():
        if subset.empty:
            continue
        accuracies = subset.pivot_table("acc", group_columns, "classifier")[["SVM", WRAPPER_SVM]]
        means = _compute_means(subset[subset["classifier"] != WRAPPER_SVM], group_columns)
        frame = means[PAPER_INDICES].join(accuracies.set_axis(["retuned_svm", "own_svm"], axis=1))
        frame = frame.reset_index()
        frame.insert(0, "dataset", title)
        frames.append(frame)
    paper_rr = paper_means["small"]["WSVM"]["rr"]
    return ResultTable(
        "WSVM under each Table 4, and scored by each SVM",
        pd.concat(frames, ignore_index=True),
        describe_basis(records),
        "The study uses our cells and the retuned SVM, which is tuned on the scaled subset. The "
        "own SVM is the wrapper's: that cell, on unscaled features. Random, at F65's size, is its "
        f"control. The paper has RR {paper_rr} for WSVM on all datasets.",
        HEADINGS | {"retuned_svm": "Retuned SVM", "own_svm": "Own SVM"},
    )


def _make_sizes_table(records: pd.DataFrame, _: PaperMeans) -> ResultTable:
    """Return each sampler's means per selected fraction."""
    means = _compute_means(records, ["variant", "share"])[[*ACCURACY_METRICS, "rr", "hdc"]]
    return ResultTable(
        "The samplers that take a size, at each size",
        means.rename_axis(["method", "share"]).reset_index(),
        describe_basis(records),
        "Share: the share of the training rows asked for. Every class keeps at least one row.",
        HEADINGS,
    )


def _plot_mutation(records: pd.DataFrame, paper_means: PaperMeans) -> Figure:
    """Plot RR and HDC against the generation count, with one curve per mutation rate."""
    note = "Each point is a whole run. The study's rate is 1/n. Grey: what rounds to the paper's."
    title = "F50 on the large datasets, by mutation rate and generations"
    figure = create_figure(title, f"{note} {describe_basis(records)}", 4.2)
    datasets = records["dataset"].unique()
    axes_grid = figure.subplots(2, len(datasets), sharex=True, squeeze=False)
    for metric, axes_row in zip(("rr", "hdc"), axes_grid, strict=True):
        for dataset, axes in zip(datasets, axes_row, strict=True):
            subset = records[records["dataset"] == dataset]
            curves = subset.pivot_table(metric, "generations", "rate", sort=False)
            for rate, marker in zip(curves, MARKERS, strict=False):
                axes.plot(curves[rate], marker=marker, markersize=3.5, lw=1, label=rate)
            paper_value = paper_means[dataset]["F50"][metric]
            axes.axhspan(paper_value - 0.005, paper_value + 0.005, color=GREY, alpha=0.15, lw=0)
            axes.set(xscale="log", ylabel=metric.upper())
            axes.set_xticks(curves.index, [f"{count:,}" for count in curves.index])
            axes.xaxis.set_minor_locator(NullLocator())
            if metric == "rr":
                axes.set_title(get_dataset_title(dataset))
            else:
                axes.set_xlabel("Generations")
    axes_grid[0, 0].legend(title="Mutation rate")
    return figure


def _plot_sizes(records: pd.DataFrame, _: PaperMeans) -> Figure:
    """Plot both accuracies against the selected fraction, with one curve per variant."""
    note = "Means over the seven classifiers and the datasets. Every class keeps at least one row."
    figure = create_figure("Accuracy against size", f"{note} {describe_basis(records)}", 3.3)
    means = _compute_means(records, ["method", "variant", "share"])
    colours = get_method_colours(records["method"].unique())
    fractions = records["share"].unique()
    for metric, axes in zip(ACCURACY_METRICS, figure.subplots(1, 2), strict=True):
        for (method, variant), curve in means[metric].groupby(["method", "variant"], sort=False):
            style = "o-" if variant == method else "s--"
            axes.plot(fractions, curve, style, color=colours[method], ms=3.5, lw=1.1, label=variant)
        axes.set(
            xscale="log", xlabel="Share of the training rows kept", title=METRIC_LABELS[metric]
        )
        axes.set_xticks(fractions, [f"{100 * fraction:g}%" for fraction in fractions])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid()
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=7)
    return figure


_TABLE_FUNCTIONS: dict[str, Callable[[pd.DataFrame, PaperMeans], ResultTable]] = {
    "classical": _make_classical_table,
    "mutation": _make_mutation_table,
    "wsvm": _make_wsvm_table,
    "sizes": _make_sizes_table,
}
_PLOT_FUNCTIONS = {"mutation": _plot_mutation, "sizes": _plot_sizes}
