"""Footnotes on the basis of an output: the datasets and folds that it covers, and those missing."""

from typing import Any

import pandas as pd

from densel.study.protocol.catalog import CATALOG, is_large


def describe_missing_datasets(run: dict[str, Any]) -> str:
    """Return a notice of the datasets missing from `Results.run` and how to supply them, or ""."""
    sentences = []
    for large, noun in ((False, "datasets"), (True, "large datasets")):
        n_run = sum(bool(metadata["large"]) == large for metadata in run["datasets"].values())
        missing = [name for name in run["missing"] if is_large(name) == large]
        if missing:
            sentences.append(f"This run has {n_run} of {n_run + len(missing)} {noun}.")
            sentences += [f"Missing: {name}. {run['missing'][name]}" for name in missing]
    return " ".join(sentences)


def describe_basis(scores: pd.DataFrame) -> str:
    """Return a sentence with the numbers of datasets, repeats and folds in `scores`."""
    if scores.empty:
        return "Based on 0 datasets."
    folds = scores[["dataset", "repeat", "fold"]].drop_duplicates().groupby("dataset")
    return (
        f"Based on {format_count(folds.ngroups, 'dataset')}, "
        f"{_format_count_range(folds['repeat'].nunique(), 'repeat')}, "
        f"{_format_count_range(folds.size(), 'fold')} per dataset in all."
    )


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular or plural of `noun`, as in "1 fold" and "5 folds"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def get_dataset_title(dataset: str) -> str:
    """Return the paper's title for `dataset`, or its name if it is a custom dataset."""
    return CATALOG[dataset].title if dataset in CATALOG else dataset


def _format_count_range(counts: pd.Series, noun: str) -> str:
    """Return the range of `counts`, as in "2 to 5 folds", or one count if all are equal."""
    prefix = "" if counts.min() == counts.max() else f"{counts.min()} to "
    return prefix + format_count(counts.max(), noun)
