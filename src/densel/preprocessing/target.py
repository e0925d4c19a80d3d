"""Target validation and task inference, from summaries of one or more partitions."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NoReturn

import numpy as np
lazy import pandas as pd

from densel.messages import select_wording
from densel.preprocessing.containers import (
    as_array,
    as_pandas,
    get_row_labels,
    is_pandas,
    is_sparse,
)
from densel.preprocessing.label_checks import check_label_spelling
from densel.preprocessing.text.missing import find_missing_labels, is_missing_marker

Task = Literal["auto", "classification", "regression"]

_MAX_UNAMBIGUOUS_CLASSES = 10
"""Up to this many distinct integers are always classes."""
_NEGLIGIBLE_SUBSET_SHARE = 0.01
"""If one row per distinct value is less than this share of a subset, it does not bias the mean."""


@dataclass(frozen=True)
class TargetSummary:
    """The statistics of a target, or of one partition, that `infer_task_and_classes` needs."""

    description: str
    is_numeric: bool
    values: np.ndarray
    """The distinct values, sorted. It is empty if the target can only be continuous."""
    counts: np.ndarray
    marker_rows: dict[str, Any] = field(default_factory=dict)
    """The first row of each label, such as "NA", that may be missing given the other labels."""


class Target:
    """A target `y` with one value for each of `n_rows` rows, none of them NaN or infinite.

    `start` is the index of a partition's first row, for error messages.
    """

    def __init__(self, y: Any, n_rows: int, start: int = 0) -> None:
        self._column, name = _as_column(y, n_rows)
        self._row_labels = get_row_labels(y, n_rows, start)
        self.description = describe_target(name)
        self.numbers = _extract_numbers(self._column)
        """The numeric values (n_rows,), or None for text, booleans and categoricals."""
        if self.numbers is not None:
            is_finite = np.isfinite(self.numbers)
            if not is_finite.all():
                raise_missing_label(self._row_labels[is_finite.argmin()], self.description)

    def summarize(self, task: str) -> TargetSummary:
        """Return the distinct values and their counts, unless the target must be continuous."""
        if self.numbers is not None and task != "classification":
            sample = np.unique(self.numbers[:1000])
            is_continuous = len(sample) > _MAX_UNAMBIGUOUS_CLASSES and _has_fractions(sample)
            if task == "regression" or is_continuous:
                return TargetSummary(
                    self.description, is_numeric=True, values=sample[:0], counts=sample[:0]
                )
        codes, values = self._factorized
        marker_rows = {}
        if values.dtype.kind in "OU":
            for code, label in enumerate(values):
                if isinstance(label, str) and is_missing_marker(label):
                    marker_rows[label] = self._row_labels[np.argmax(codes == code)]
        return TargetSummary(
            self.description,
            is_numeric=self.numbers is not None,
            values=values,
            counts=np.bincount(codes),
            marker_rows=marker_rows,
        )

    def encode(self, task: Task | None, classes: np.ndarray) -> tuple[np.ndarray, Any]:
        """Return each row's index in `classes`, and the float target (None unless regression)."""
        if task == "regression":
            labels = np.zeros(len(self._row_labels), dtype=np.int64)
            return labels, np.asarray(self.numbers, np.float64)
        codes, values = self._factorized
        if len(values) != len(classes):  # This partition lacks some classes.
            codes = classes.searchsorted(values)[codes]
        return codes, None

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, np.ndarray]:
        codes, values = _factorize_labels(self._column)
        if codes.min() < 0:
            raise_missing_label(self._row_labels[codes.argmin()], self.description)
        return codes, values


def infer_task_and_classes(
    summaries: Sequence[TargetSummary], task: str, n_selected: float | None = None
) -> tuple[Task | None, np.ndarray]:
    """Validate a target, and return its task and sorted classes.

    `summaries` has one item per partition. It is empty without a target, and the task is then
    None. Unless the task is classification, the classes are `[None]`. `n_selected` is the subset
    size: infinite if sizes are set per class, and None if no size is set.
    """
    if task not in ("auto", "classification", "regression"):
        raise ValueError(f'task must be "auto", "classification" or "regression", not {task!r}.')
    if not summaries:
        if task != "auto":
            raise ValueError(
                select_wording(
                    "densel requires y to be passed, but the target y is None.",
                    f"A --target is required for {task}.",
                )
            )
        return None, np.array([None])
    description = summaries[0].description
    is_numeric = all(summary.is_numeric for summary in summaries)
    if task == "regression" and not is_numeric:
        setting = select_wording('task="regression"', "--task regression")
        raise ValueError(f"{setting} needs one number per row, but {description} is not numeric.")
    if is_numeric and not all(len(summary.values) for summary in summaries):
        return "regression", np.array([None])

    has_common_dtype = is_numeric or len({summary.values.dtype for summary in summaries}) == 1
    values = np.concatenate(
        [summary.values for summary in summaries], dtype=None if has_common_dtype else object
    )
    codes, classes = _factorize_labels(values)
    if task == "auto" and is_numeric and _is_continuous(classes, description, n_selected):
        return "regression", np.array([None])
    counts = np.bincount(codes, np.concatenate([summary.counts for summary in summaries]))
    if classes.dtype.kind in "OU":
        _check_missing_markers(summaries, classes)
        check_label_spelling(classes.tolist(), counts, description)
    _check_class_labels(classes, counts.astype(np.int64), description)
    return "classification", classes


def resolve_task(y: Any, task: str = "auto", n_selected: float | None = None) -> Task | None:
    """Return the task that `infer_task_and_classes` infers for an in-memory target `y`."""
    summaries = [] if y is None else [Target(y, len(y)).summarize(task)]
    return infer_task_and_classes(summaries, task, n_selected)[0]


def split_targets(y: Any, allow_one_hot: bool = True) -> list[Any]:
    """Return the columns of a multi-output `y`, or `[y]` for a single target.

    With `allow_one_hot`, a one-hot matrix is a single target.
    """
    if y is None or isinstance(y, str) or len(getattr(y, "shape", (0, 0))) != 2:
        return [y]
    table: Any = as_pandas(y.toarray() if is_sparse(y) else y)
    if not is_pandas(table):
        table = as_array(table)
    if table.ndim != 2 or table.shape[1] < 2 or (allow_one_hot and _is_one_hot(table)):
        return [table if is_sparse(y) else y]
    return [column for _, column in table.items()] if is_pandas(table) else list(table.T)


def describe_target(name: Any) -> str:
    """Return the phrase for the target column `name`, which may be None, in messages."""
    return "the target" if name is None else f"the target column {name!r}"


def raise_missing_label(row_label: Any, description: str) -> NoReturn:
    """Raise the ValueError for a missing label. `description` is from `describe_target`."""
    advice = select_wording(
        "Correct the label or drop the row.",
        "Correct the label, or drop such rows with --drop-unlabelled.",
    )
    raise ValueError(
        f"The label is missing or infinite in row {row_label} of {description}. {advice}"
    )


def _is_continuous(values: np.ndarray, description: str, n_selected: float | None) -> bool:
    """Return whether a target with the distinct numbers `values` is continuous.

    Class codes and counts can have the same histogram, so many distinct integers count as classes
    if they are far fewer than `n_selected`, and as continuous if they are more. Raise ValueError in
    between.
    """
    n_values = len(values)
    if _has_fractions(values):
        return n_values > _MAX_UNAMBIGUOUS_CLASSES or n_selected != np.inf
    if n_values <= _MAX_UNAMBIGUOUS_CLASSES:
        return False
    if n_selected and n_values < _NEGLIGIBLE_SUBSET_SHARE * n_selected:
        return False
    setting = select_wording('task="classification"', "--task classification")
    if n_selected is None or n_values <= n_selected:
        alternative = select_wording('task="regression"', "--task regression")
        raise ValueError(
            f"The {n_values:,} distinct integers of {description} may be classes or a continuous "
            f"target. Set {setting} or {alternative}."
        )
    warnings.warn(
        f"The {n_values:,} distinct integers of {description} outnumber the rows to select, so "
        f"they are treated as a continuous target. If they are classes, set {setting}.",
        stacklevel=2,
    )
    return True


def _check_missing_markers(summaries: Sequence[TargetSummary], classes: np.ndarray) -> None:
    """Raise ValueError for the first row whose text label marks a missing value."""
    missing_labels = find_missing_labels(classes.tolist())
    for summary in summaries:
        for label, row_label in summary.marker_rows.items():
            if label in missing_labels:
                raise_missing_label(row_label, summaries[0].description)


def _check_class_labels(classes: np.ndarray, counts: np.ndarray, description: str) -> None:
    """Raise ValueError if `classes`, with the row `counts`, are measurements or identifiers."""
    n_classes, n_rows = len(classes), counts.sum()
    is_all_distinct = n_classes == n_rows > 1
    if (n_classes > _MAX_UNAMBIGUOUS_CLASSES or is_all_distinct) and _has_fractions(classes):
        alternative = select_wording(
            'RepresentativeSampler with task="regression"',
            "--method representative with --task regression",
        )
        raise ValueError(
            f"Unknown label type: {description} is continuous ({n_classes:,} distinct values). "
            f"This method needs classes: bin the values, or use {alternative}."
        )
    if is_all_distinct or (n_classes > 20 and np.sum(counts == 1) > n_rows / 2):
        raise ValueError(
            f"Unknown label type: {description} has a class per row, or nearly ({n_classes:,} "
            f"classes in {n_rows:,} rows), like an id or a continuous value. This method needs "
            "classes."
        )


def _as_column(y: Any, n_rows: int) -> tuple[Any, Any]:
    """Return `y` as a Series or an array of shape (n_rows,), and its name or None."""
    if isinstance(y, str):
        raise ValueError(
            f"y must hold the labels, not a column name. Pass X.drop(columns={y!r}) and X[{y!r}]."
        )
    is_categorical = str(getattr(y, "dtype", "")) == "category"
    column: Any = y if is_pandas(y) or is_categorical else as_array(y)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column.iloc[:, 0] if is_pandas(y) else column[:, 0]
    if column.ndim == 2 and _is_one_hot(column):
        column = np.asarray(column).argmax(axis=1)
    if column.ndim != 1:
        raise ValueError(
            f"y must hold one label per row, but its shape is {column.shape}. "
            "Only RepresentativeSampler and StratifiedSampler take several targets."
        )
    if len(column) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows, but y has {len(column):,} labels.")
    return column, getattr(column, "name", getattr(y, "name", None))


def _is_one_hot(table: Any) -> bool:
    return bool(np.isin(table, (0, 1)).all() and (table.sum(axis=1) == 1).all())


def _extract_numbers(column: Any) -> np.ndarray | None:
    """Return `column` as a numeric array with NaN for missing values, or None if not numeric."""
    if column.dtype.kind not in "iufO" or str(column.dtype) in ("category", "str", "string"):
        return None
    values = np.asarray(column)
    if values.dtype.kind != "O":
        return values

    inferred_type = pd.api.types.infer_dtype(values)
    if inferred_type not in ("integer", "floating", "mixed-integer-float", "decimal"):
        return None
    return np.where(pd.isna(values), np.nan, values).astype(np.float64)


def _factorize_labels(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's int64 code, or -1 if its label is missing, and the sorted classes.

    Unlike `np.unique(values, return_inverse=True)`, it does not argsort the rows.
    """
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        values = np.asarray(values)
        if values.dtype.kind in "biu" and values.min() >= 0 and values.max() < 2**16:
            integers = values.astype(np.int64, copy=False)
            is_present = np.bincount(integers) > 0
            classes = np.flatnonzero(is_present).astype(values.dtype)
            return (np.cumsum(is_present, dtype=np.int64) - 1)[integers], classes
        classes = np.unique(values)
        return np.searchsorted(classes, values).astype(np.int64, copy=False), classes

    codes, distinct = pd.factorize(values)
    classes = np.asarray(distinct)
    try:
        order = np.argsort(classes)
    except TypeError:
        type_names = " and ".join(sorted({type(label).__name__ for label in classes}))
        raise ValueError(f"The labels mix {type_names}. Convert them to one type.") from None
    return np.append(np.argsort(order), -1)[codes].astype(np.int64, copy=False), classes[order]


def _has_fractions(values: np.ndarray) -> bool:
    """Return whether `values` are numeric and not all integers."""
    try:
        return bool(np.any(values.astype(np.float64) % 1))
    except TypeError, ValueError:
        return False
