"""Tables beyond the paper's: the random baseline, paired tests, dataset means and run times."""

from itertools import product

import pandas as pd

from densel.study.outputs.basis import get_dataset_title
from densel.study.outputs.digest import ACCURACY_METRICS, HEADINGS, SAME_SIZE_METHODS, Digest
from densel.study.outputs.markup import ResultTable
from densel.study.outputs.significance import ALPHA
from densel.study.results import Results

_REFERENCE_METHODS = ("Full", "F65", "Random", "Matched")
_TEST_LEGEND = (
    "Low and High bound the gain's 95% interval over datasets. W, T, L: datasets won, tied and "
    "lost. p: Wilcoxon's signed-rank test, with Bonferroni's correction for the methods."
)


def make_baseline_table(results: Results) -> ResultTable:
    """Return paired tests against Random, for the methods of its size and custom methods."""
    digest = Digest.of(results)
    methods = [*SAME_SIZE_METHODS, *digest.custom_methods]
    parts = [
        digest.compare(methods, "Random", metric).assign(measure=HEADINGS.get(metric, metric))
        for metric in (*digest.accuracy_metrics, "hdc", "e", *digest.classifiers)
    ]
    values = pd.concat(parts, ignore_index=True).rename(columns={"reference": "random"})
    values.insert(0, "measure", values.pop("measure"))
    return ResultTable(
        "Against stratified random sampling at F65's size",
        values,
        digest.describe_basis(["Random", *SAME_SIZE_METHODS]),
        f"A classifier's name stands for its accuracy. {_TEST_LEGEND} Won back: the share of "
        "Random's loss of accuracy, against the full training set, that the method recovers. "
        + digest.describe_size_differences(),
        HEADINGS,
        bold=values[["p"]] < ALPHA,
    )


def make_paired_table(results: Results) -> ResultTable:
    """Return paired tests of every method's accuracy against each of `_REFERENCE_METHODS`."""
    digest = Digest.of(results)
    parts = [
        digest.compare(
            [name for name in digest.list_methods() if name != reference], reference, metric
        )
        .loc[:, ["method", "difference", "low", "high", "wins", "ties", "losses", "p"]]
        .assign(measure=HEADINGS[metric], against=reference)
        for metric, reference in product(digest.accuracy_metrics, _REFERENCE_METHODS)
    ]
    values = pd.concat(parts, ignore_index=True)
    values.insert(0, "measure", values.pop("measure"))
    values.insert(2, "against", values.pop("against"))
    return ResultTable(
        "Every method against Full, F65, Random and Matched, paired by dataset",
        values,
        digest.describe_basis(_REFERENCE_METHODS),
        f"{_TEST_LEGEND} The methods keep different numbers of rows: see the summary's RR.",
        HEADINGS,
        bold=values[["p"]] < ALPHA,
    )


def make_per_dataset_table(results: Results) -> ResultTable:
    """Return each method's mean metrics on each small dataset."""
    digest = Digest.of(results)
    order = list(product(results.run["datasets"], digest.list_methods()))
    means = digest.dataset_means.reindex(order).dropna(how="all").reset_index()
    return ResultTable(
        "Each method on each small dataset",
        means.assign(dataset=means["dataset"].map(get_dataset_title)),
        digest.describe_basis(),
        f"{' and '.join(HEADINGS[name] for name in ACCURACY_METRICS)} are means of seven "
        "classifiers.",
        HEADINGS,
    )


def make_times_table(results: Results) -> ResultTable:
    """Return each method's selection time per fold, summarized over the small datasets."""
    digest = Digest.of(results)
    seconds = digest.compute_median_seconds(results.selections)
    n_rows = digest.scores.groupby("dataset")["n_train"].max()
    rows = []
    for method in digest.list_methods():
        if method != "Full":
            times = seconds[method]
            rows.append([method, times.median(), times.sum(), times.get(n_rows.idxmax())])
    return ResultTable(
        "Processor seconds to select from one training fold",
        pd.DataFrame(rows, columns=["method", "median", "total", "largest"]),
        digest.describe_basis(),
        "A dataset's time is the median over its folds. The columns give the median and the total "
        "over the datasets, and the time on the one with most rows. The total includes loading "
        "compiled code, which a job's first dataset pays for. WSVM's grid search is left out.",
        HEADINGS,
    )
