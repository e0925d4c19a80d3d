"""Describe a finished selection, whether an estimator or a function made it."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from densel.dependencies import PACKAGE_DIRECTORY
from densel.preprocessing.encoding import TableEncoder
from densel.preprocessing.target import Task
from densel.sampling.result import SelectionResult
from densel.sources.data_source import DataSource


@dataclass(frozen=True)
class SelectionSummary:
    """The values of a sampler's fitted attributes, for callers that may have no estimator."""

    indices: np.ndarray
    """The sorted indices of the selected rows, of shape (n_selected,)."""
    weights: np.ndarray | None
    """Their weights, or None for a sampler without `sample_weight_`."""
    task: Task | None
    classes: np.ndarray
    class_sizes: np.ndarray
    """The number of rows of each class in the table, of shape (n_classes,)."""
    class_counts: np.ndarray
    """The number of selected rows of each class, of shape (n_classes,)."""
    column_kinds: dict[Any, str]

    @classmethod
    def from_result(cls, source: DataSource, result: SelectionResult) -> SelectionSummary:
        """Summarize the `result` of `select_sized_subset` on `source`."""
        return cls(
            indices=result.indices,
            weights=result.weights,
            task=source.task,
            classes=source.classes,
            class_sizes=source.class_sizes,
            class_counts=np.bincount(result.labels, minlength=len(source.class_sizes)),
            column_kinds=get_column_kinds(source.encoder),
        )

    @classmethod
    def from_sampler(cls, sampler: Any) -> SelectionSummary:
        """Collect the attributes of a fitted `sampler`."""
        return cls(
            indices=sampler.sample_indices_,
            weights=getattr(sampler, "sample_weight_", None),
            task=getattr(sampler, "task_", "classification"),
            classes=sampler.classes_,
            class_sizes=sampler.class_sizes_,
            class_counts=sampler.class_counts_,
            column_kinds=sampler.column_kinds_,
        )


def get_column_kinds(encoder: TableEncoder) -> dict[Any, str]:
    """Return the inferred kind of each input column, keyed by its name or index."""
    return dict(zip(encoder.columns, encoder.kinds, strict=True))


def warn_missing_classes(sampler_name: str, class_names: list[str]) -> None:
    """Warn that the subset has no row of the classes in `class_names`, if there are any."""
    if class_names:
        warn_at_caller(f"{sampler_name} kept no row of class {', '.join(class_names)}.")


def warn_at_caller(message: str) -> None:
    """Issue a UserWarning that is attributed to the first stack frame outside this package."""
    warnings.warn(message, skip_file_prefixes=(f"{PACKAGE_DIRECTORY}{os.sep}",))
