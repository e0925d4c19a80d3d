"""The lines that `densel reduce` prints about its columns, rows and classes."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from densel.base.fit_params import FitParams, encode_groups, encode_strata
from densel.base.summary import SelectionSummary
from densel.cli.terminal import print_line, print_table
from densel.tables.reading import InputTable

MAX_LISTED_CLASSES = 50
_PRIOR_SHIFT_THRESHOLD = 1.2
"""--weights is suggested if the selection multiplies a class's proportion by this or more."""
_OVERSAMPLING_THRESHOLD = 2.5
"""It is also suggested if it would multiply a class's smoothed row count by this or more."""
_COUNT_SMOOTHING = 5
"""Added to the row count, so that a gain of a few rows does not trigger the suggestion."""


def print_column_kinds(table: InputTable, column_kinds: dict[Any, str]) -> None:
    """Print the number of columns of each inferred kind, and the names of the excluded columns."""
    if table.schema.sparse_indices:
        print_line(f"Columns: {len(table.schema.sparse_indices):,} as numbers, sparse.")
        return
    if not column_kinds:
        print_line("Columns: a random sample needs only the target.")
        return
    kind_counts = Counter(column_kinds.values())
    listed_kinds = ["numbers", "times", "categories"]
    if kind_counts["vectors"]:
        listed_kinds.append("vectors")
    counts_text = ", ".join(f"{kind_counts[kind]:,} as {kind}" for kind in listed_kinds)
    id_columns = [name for name, kind in column_kinds.items() if kind == "left out"]
    excluded_text = ", ".join(map(repr, [*table.roles.excluded, *id_columns])) or "none"
    print_line(f"Columns: {counts_text}; left out: {excluded_text}.")


def print_row_counts(
    selected_indices: np.ndarray, n_rows: int, fit_params: FitParams, keep_path: Path | None
) -> None:
    """Print the number of selected rows, and their groups, strata and required rows if any."""
    n_selected = len(selected_indices)
    print_line(f"Kept {n_selected:,} of {n_rows:,} rows ({n_selected / n_rows:.1%}).")
    if fit_params.groups is not None:
        groups = encode_groups(fit_params.groups, len(fit_params.groups))
        n_selected_groups = len(np.unique(groups[selected_indices]))
        print_line(f"They are {n_selected_groups:,} of {groups.max() + 1:,} groups, whole.")
    if fit_params.strata is not None:
        strata = encode_strata(fit_params.strata, len(fit_params.strata))
        counts = np.bincount(strata[selected_indices], minlength=strata.max() + 1)
        print_line(
            f"The {len(counts):,} strata have {counts.min():,} to {counts.max():,} rows each."
        )
    if fit_params.keep is not None:
        print_line(f"{len(fit_params.keep):,} of them are those of {keep_path}.")


def print_class_counts(summary: SelectionSummary) -> None:
    """Print the total and selected row counts of the first `MAX_LISTED_CLASSES` classes."""
    rows = [
        (str(label), f"{class_size:,}", f"{n_selected:,}")
        for label, class_size, n_selected in zip(
            summary.classes, summary.class_sizes, summary.class_counts, strict=True
        )
    ]
    print_table([("class", "rows", "kept"), *rows[:MAX_LISTED_CLASSES]])
    if len(rows) > MAX_LISTED_CLASSES:
        n_unlisted = len(rows) - MAX_LISTED_CLASSES
        min_count = summary.class_counts[MAX_LISTED_CLASSES:].min()
        print_line(f"{n_unlisted:,} more classes keep at least {min_count:,} each.")


def print_weighting_advice(
    summary: SelectionSummary, has_per_class_size: bool, weighted_class_counts: np.ndarray | None
) -> None:
    """Suggest --weights if it would correct shifted class priors or oversample a rare class.

    `weighted_class_counts`, of shape (n_classes,), holds the counts that --weights would give.
    """
    labels = summary.classes.tolist()
    counts = summary.class_counts
    if has_per_class_size:
        prior_shifts = counts / counts.sum() / (summary.class_sizes / summary.class_sizes.sum())
        index = prior_shifts.argmax()
        if prior_shifts[index] >= _PRIOR_SHIFT_THRESHOLD:
            print_line(
                f"Without --weights, a model's probabilities of {labels[index]!r} come out up to "
                f"{prior_shifts[index]:,.1f} times too high."
            )
    elif weighted_class_counts is not None:
        oversampling_ratios = weighted_class_counts / (counts + _COUNT_SMOOTHING)
        index = oversampling_ratios.argmax()
        if oversampling_ratios[index] >= _OVERSAMPLING_THRESHOLD:
            print_line(
                f"--weights would keep about {weighted_class_counts[index]:,} rows of "
                f"{labels[index]!r}, not {counts[index]:,}, for a model that takes weights."
            )
